"""The app's own git calls.

They run unconfined, so nothing that a repository configures may start a program.
"""

import io
import os
import select
import selectors
import subprocess
import time
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from tui_agent.base import programs
from tui_agent.base.errors import ToolError

_SETTINGS = (
    "core.hooksPath=/dev/null",
    "core.fsmonitor=false",
    "core.untrackedCache=false",
    "core.splitIndex=false",
    "safe.bareRepository=explicit",
    "protocol.allow=never",  # a partial clone would fetch what it lacks
    "gc.auto=0",
)
LARGEST_OUTPUT = 1 << 30  # a listing of several million files


class TooMuchOutputError(ToolError):
    """git printed more than it may, and was ended."""


def git_command(*arguments: str) -> list[str]:
    return [
        programs.find("git") or "/usr/bin/git",
        "--no-optional-locks",
        *(part for setting in _SETTINGS for part in ("-c", setting)),
        *arguments,
    ]


def git_environment(extra: Mapping[str, str] | None = None) -> dict[str, str]:
    """Gives an environment with no key, and nothing that points git at another repository."""
    inherited = programs.environment()
    kept = {name: value for name, value in inherited.items() if not name.startswith("GIT_")}
    # Unlike protocol.allow, this cannot be overridden by a repository's own config.
    return {**kept, "GIT_ALLOW_PROTOCOL": "", **(extra or {})}


def git(
    folder: Path,
    *arguments: str,
    stdin: bytes = b"",
    env: Mapping[str, str] | None = None,
    worst_code: int = 0,
    seconds: float | None = None,
) -> bytes:
    """Runs git in `folder` and returns its output. An exit code past `worst_code` is an error."""
    try:
        done = run_git(git_command(*arguments), folder, git_environment(env), stdin, seconds)
    except subprocess.TimeoutExpired as error:
        raise ToolError(f"git gave no answer in {folder} within {seconds:g} seconds.") from error
    except OSError as error:
        raise ToolError(
            f"Cannot run git in {folder} ({error.strerror}). Check that git is installed."
        ) from error
    if not 0 <= done.returncode <= worst_code:
        raise ToolError(f"git failed: {done.stderr.decode(errors='replace').strip()[:500]}")
    return done.stdout


def run_git(
    command: Sequence[str],
    folder: Path,
    env: Mapping[str, str],
    stdin: bytes = b"",
    seconds: float | None = None,
    most_bytes: int = LARGEST_OUTPUT,
) -> subprocess.CompletedProcess[bytes]:
    """Runs a command as `subprocess.run` does. Raises `TooMuchOutputError` past `most_bytes`."""
    pipe = subprocess.PIPE
    with subprocess.Popen(
        command, bufsize=0, cwd=folder, env=env, stdin=pipe, stdout=pipe, stderr=pipe
    ) as process:
        try:
            output, errors = _exchange(process, stdin, seconds, most_bytes)
            return subprocess.CompletedProcess(command, process.wait(seconds), output, errors)
        finally:
            process.kill()  # unless it has ended


def _exchange(
    process: subprocess.Popen[bytes], stdin: bytes, seconds: float | None, most_bytes: int
) -> tuple[bytes, bytes]:
    """Feeds a process, and gives its output and its errors."""
    assert process.stdin and process.stdout and process.stderr
    began = time.monotonic()
    unsent = memoryview(stdin)
    output = io.BytesIO()
    errors = io.BytesIO()
    with selectors.PollSelector() as pipes:
        pipes.register(process.stdin, selectors.EVENT_WRITE)
        pipes.register(process.stdout, selectors.EVENT_READ, output)
        pipes.register(process.stderr, selectors.EVENT_READ, errors)
        while pipes.get_map():
            left = None if seconds is None else began + seconds - time.monotonic()
            if left is not None and left <= 0:
                raise subprocess.TimeoutExpired(process.args, seconds or 0)
            for pipe, _ in pipes.select(left):
                if pipe.fileobj is process.stdin:
                    unsent = _send_some(pipe.fd, unsent)
                    if not unsent:
                        pipes.unregister(process.stdin)
                        process.stdin.close()
                elif not pipe.data.write(os.read(pipe.fd, 1 << 16)):
                    pipes.unregister(pipe.fileobj)
            if output.tell() + errors.tell() > most_bytes:
                raise TooMuchOutputError(
                    f"git printed over {most_bytes >> 20:,} MB, and was ended."
                )
    return output.getvalue(), errors.getvalue()


def _send_some(descriptor: int, data: memoryview) -> memoryview:
    """Writes what a ready pipe is sure to take, and gives the rest."""
    try:
        return data[os.write(descriptor, data[: select.PIPE_BUF]) :]
    except BrokenPipeError:  # its exit code will say why
        return data[:0]


def names(listing: bytes) -> list[str]:
    """Splits the output of a command that was given `-z`."""
    return os.fsdecode(listing).split("\0")[:-1]


def joined(paths: Iterable[str]) -> bytes:
    """Makes the input of a command that was given `-z --stdin`."""
    return os.fsencode("".join(f"{path}\0" for path in paths))


def make_bare(folder: Path) -> None:
    """Makes the least that git takes for a repository.

    `git init` would copy the user's templates, hooks and all.
    """
    for name in ("objects", "refs", "info"):
        (folder / name).mkdir(parents=True, exist_ok=True)
    if not (folder / "HEAD").exists():
        attributes = "* -text -eol -filter -ident -working-tree-encoding !diff\n"
        (folder / "info/attributes").write_text(attributes)
        (folder / "HEAD").write_text("ref: refs/heads/main\n")
