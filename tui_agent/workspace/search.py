"""Lists and searches the files that git does not ignore, in a repository or not."""

import os
import re
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

from tui_agent.base.errors import ToolError
from tui_agent.base.folders import repository_root
from tui_agent.base.paths import lineage, without_braces
from tui_agent.workspace.files import decode
from tui_agent.workspace.git import (
    TooMuchOutputError,
    git,
    git_command,
    git_environment,
    make_bare,
    names,
    run_git,
)

LARGEST_RESULT = 32 << 20
_MOST_FORCED = 2000
_ROW = re.compile(r"([^\0]+)\0(\d+)\0([^\n]*)\n")


class Match(NamedTuple):
    path: str
    line: int
    text: str


def list_files(folder: Path, glob: str | None = None) -> list[str]:
    """Returns the files under a folder, sorted, with paths from that folder."""
    # git tags each row: "?" is untracked, "R" deleted, and "S" outside a sparse checkout.
    command = ("ls-files", "-z", "-t", "--stage", "--deleted", "--others", "--exclude-standard")
    if repository_root(folder):
        listing = git(folder, *command)
    else:
        with tempfile.TemporaryDirectory() as empty:
            make_bare(Path(empty))
            listing = git(folder, f"--git-dir={empty}", "--work-tree=.", *command)
    found = set()
    doubtful = set()
    for row in names(listing):
        is_untracked = row.startswith("?")
        name = row[2:] if is_untracked else row.partition("\t")[2]
        found.add(name)
        if row.startswith(("R", "S", "H 160000")) or name.endswith("/"):
            doubtful.add(name)
        elif is_untracked:  # its folder may have taken the place of a tracked file
            doubtful.update(lineage(name)[1:])
    for name in doubtful & found:
        path = folder / name
        if path.is_symlink() or (path.exists() and not path.is_dir()):
            continue
        found.remove(name)
        if (path / ".git").exists():  # git does not look into another repository
            found.update(os.path.join(name, inner) for inner in list_files(path))
    return _matching(sorted(found), glob)


def list_tracked(folder: Path) -> list[str]:
    """Returns the files that git's index has under a folder. It is quick, since it checks none."""
    if not repository_root(folder):
        return []
    return list(dict.fromkeys(names(git(folder, "ls-files", "-z"))))


def search(pattern: str, target: Path, glob: str | None = None) -> list[Match]:
    """Finds a Perl-compatible pattern in a file or under a folder, with paths from that folder."""
    if not target.exists():
        raise ToolError(f"{target} does not exist.")
    if not target.is_dir():
        return _grep(pattern, target.parent, "--", f":(literal){target.name}")
    wanted = ["--", *(f":(glob){each}" for each in _globs(glob))]
    if not repository_root(target):
        return _grep(pattern, target, "--exclude-standard", *wanted)
    # A tracked file is not ignored, whatever .gitignore says, but our grep reads no index.
    list_forced = ("ls-files", "-z", "--cached", "--ignored", "--exclude-standard", *wanted)
    with ThreadPoolExecutor(1) as pool:
        forced = pool.submit(git, target, *list_forced)
        matches = _grep(pattern, target, "--exclude-standard", *wanted)
    if not matches and git(target, "check-ignore", ".", worst_code=1):
        # Whoever names an ignored folder means it.
        return _grep(pattern, target, *wanted)
    tracked = [f":(literal){name}" for name in names(forced.result())[:_MOST_FORCED]]
    if not tracked:
        return matches
    return sorted({*matches, *_grep(pattern, target, "--", *tracked)})


def _globs(glob: str | None) -> list[str]:
    """Expands braces, and reads the rest as .gitignore does.

    So a pattern with no slash matches at any depth, and a folder stands for all that is in it.
    """
    if not glob:
        return []
    if glob.startswith("!"):
        raise ToolError("A glob cannot start with `!`. Filter the result in the script.")
    try:
        plain = without_braces([glob])
    except ValueError as error:
        raise ToolError(f"The glob cannot be used: {error}. Use `*` in their place.") from error
    globs = []
    for each in plain:
        pattern = os.path.normpath(each)
        if pattern == ".":
            return []
        if "/" not in each:
            pattern = f"**/{pattern}"
        globs += [pattern, f"{pattern}/**"]
    return globs


def _matching(paths: list[str], glob: str | None) -> list[str]:
    globs = _globs(glob)
    if not globs:
        return paths
    import pathspec  # which takes a tenth of a second

    spec = pathspec.PathSpec.from_lines("gitignore", [f"/{each}" for each in globs])
    return list(spec.match_files(paths))


def _grep(pattern: str, folder: Path, *scope: str) -> list[Match]:
    flags = ("-I", "-n", "-z", "-P", "--no-color", "--no-column", "--no-full-name", "--no-textconv")
    command = git_command(
        "grep", "--no-index", "--no-recurse-submodules", *flags, "-e", _for_crlf(pattern), *scope
    )
    rows = _ROW.findall(_run(command, folder))
    return [
        Match(path, int(line), text.removesuffix("\r").removeprefix("\ufeff"))
        for path, line, text in rows
    ]


def _for_crlf(pattern: str) -> str:
    """Lets `$` match before a carriage return, and `^` after a byte-order mark."""
    if pattern.startswith("^"):
        pattern = "^(?:\ufeff)?" + pattern[1:]
    return f"(*ANYCRLF){pattern}" if "$" in pattern else pattern


def _run(command: list[str], folder: Path) -> str:
    try:
        done = run_git(command, folder, git_environment(), most_bytes=LARGEST_RESULT)
    except TooMuchOutputError as error:
        raise ToolError(
            f"The matches take more than {LARGEST_RESULT >> 20} MB. Narrow the pattern or the path."
        ) from error
    if done.returncode not in (0, 1):
        raise ToolError(f"The search failed: {done.stderr[:500].decode(errors='replace').strip()}")
    return decode(done.stdout)
