"""Reads what is piped to `run`, without hanging on a stdin that is only inherited."""

import contextlib
import os
import select
import stat
import sys

from tui_agent.errors import ConfigError

LARGEST = 8 << 20
_SIBLING_SECONDS, _STRANGER_SECONDS = 600, 0.2


def read_attachment() -> str:
    if sys.stdin is None or sys.stdin.isatty():
        return ""
    mode = os.fstat(0).st_mode
    if not (stat.S_ISREG(mode) or stat.S_ISFIFO(mode) or stat.S_ISSOCK(mode)):
        return ""
    if not select.select([0], [], [], _STRANGER_SECONDS)[0]:
        if not (stat.S_ISFIFO(mode) and _has_writing_sibling()):
            print("Nothing came on stdin, so nothing is attached.", file=sys.stderr)
            return ""
        print("Waiting for the piped input…", file=sys.stderr)
        if not select.select([0], [], [], _SIBLING_SECONDS)[0]:
            raise ConfigError("The command before the pipe printed nothing for ten minutes. Run it first, into a file.")
    return read_all()


def _has_writing_sibling() -> bool:
    """Whether this is a shell's pipeline with a slow first command: another child of our parent prints into it."""
    from tui_agent.terminal.family import children, descendants

    pipe = os.fstat(0)
    for sibling in set(children(os.getppid())) - {os.getpid()}:
        for pid in (sibling, *descendants(sibling)):
            with contextlib.suppress(OSError):
                if os.path.samestat(os.stat(f"/proc/{pid}/fd/1"), pipe):
                    return True
    return False


def read_all() -> str:
    data = sys.stdin.buffer.read(LARGEST + 1) if sys.stdin else b""
    if len(data) > LARGEST:
        raise ConfigError(
            f"More than {LARGEST >> 20} MB came on stdin. Save it as a file, and name that in the prompt."
        )
    if b"\0" in data:
        raise ConfigError("What came on stdin is binary, or text that is not UTF-8. Pipe UTF-8 text, or name a file.")
    return data.decode("utf-8-sig", errors="replace").replace("\r\n", "\n")
