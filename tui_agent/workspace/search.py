"""Lists and searches the files that git does not ignore, in a repository or not."""

import os
import subprocess
import tempfile
from pathlib import Path
from typing import NamedTuple

from tui_agent.errors import ToolError
from tui_agent.workspace.git import git, git_command, git_environment, make_bare, names, repository_root

LARGEST_RESULT = 32 << 20


class Match(NamedTuple):
    path: str
    line: int
    text: str


def _pathspecs(glob: str | None) -> list[str]:
    """As in .gitignore, a pattern with no slash matches at any depth. `{a,b}` stands for either."""
    if not glob:
        return []
    before, brace, rest = glob.partition("{")
    choices, closed, after = rest.partition("}")
    if brace and closed:
        return [spec for choice in choices.split(",") for spec in _pathspecs(before + choice + after)]
    return [f":(glob){glob}" if "/" in glob else f":(glob)**/{glob}"]


def list_files(folder: Path, glob: str | None = None) -> list[str]:
    arguments = ("ls-files", "-z", "--cached", "--others", "--exclude-standard", "--", *_pathspecs(glob))
    if repository_root(folder):
        listing = git(folder, *arguments)
    else:
        with tempfile.TemporaryDirectory() as empty:
            make_bare(Path(empty))
            listing = git(folder, f"--git-dir={empty}", "--work-tree=.", *arguments)
    found = []
    for name in set(names(listing)):
        if os.path.lexists(path := os.path.join(folder, name, ".git")):  # git does not look into another repository
            found += _nested(Path(path).parent, name.rstrip("/"), glob)
        elif os.path.lexists(os.path.join(folder, name)):
            found.append(name)
    return sorted(found)


def _nested(folder: Path, name: str, glob: str | None) -> list[str]:
    return [] if folder.is_symlink() else [f"{name}/{inner}" for inner in list_files(folder, glob)]


def search(pattern: str, target: Path, glob: str | None = None) -> list[Match]:
    """Matches in a file or under a folder, with paths from that folder. `pattern` is Perl-compatible."""
    is_folder = target.is_dir()
    if not is_folder and not target.exists():
        raise ToolError(f"{target} does not exist.")
    scope = ["--exclude-standard", "--", *_pathspecs(glob)] if is_folder else ["--", f":(literal){target.name}"]
    flags = ("-I", "-n", "-z", "-P", "--no-color", "--no-column", "--no-full-name", "--no-textconv")
    command = git_command("grep", "--no-index", "--no-recurse-submodules", *flags, "-e", _for_crlf(pattern), *scope)
    rows = _run(command, target if is_folder else target.parent)
    matches, at = [], 0
    while at < len(rows):
        name_end = rows.index("\0", at)
        number_end = rows.index("\0", name_end + 1)
        end = rows.index("\n", number_end)
        text = rows[number_end + 1 : end].removesuffix("\r").removeprefix("\ufeff")
        matches.append(Match(rows[at:name_end], int(rows[name_end + 1 : number_end]), text))
        at = end + 1
    return matches


def _for_crlf(pattern: str) -> str:
    """Lets `$` match before a carriage return, and `^` after a byte-order mark."""
    if pattern.startswith("^"):
        pattern = "^(?:\ufeff)?" + pattern[1:]
    return f"(*ANYCRLF){pattern}" if "$" in pattern else pattern


def _run(command: list[str], folder: Path) -> str:
    pipe = subprocess.PIPE
    with (
        tempfile.TemporaryFile() as errors,
        subprocess.Popen(
            command, cwd=folder, env=git_environment(), stdin=subprocess.DEVNULL, stdout=pipe, stderr=errors
        ) as process,
    ):
        assert process.stdout
        data = process.stdout.read(LARGEST_RESULT + 1)
        if len(data) > LARGEST_RESULT:
            process.kill()
            raise ToolError(f"The matches take more than {LARGEST_RESULT >> 20} MB. Narrow the pattern or the path.")
        if process.wait() > 1:
            errors.seek(0)
            raise ToolError(f"The search failed: {errors.read(500).decode(errors='replace').strip()}")
    return data.decode(errors="surrogateescape")
