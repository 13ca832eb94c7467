"""Finds the workspace's repository and its submodules: all that the user's own git would trust.

A folder that the user has made writable may be a repository too, and is then guarded alike.
"""

import contextlib
import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from msgspec import Struct

from tui_agent.base.errors import ToolError
from tui_agent.base.folders import repository_root
from tui_agent.base.paths import real
from tui_agent.workspace.checkouts import Checkout, checkout_at
from tui_agent.workspace.git import git

_GITLINK_MODE = 0o160000
_GIT_SECONDS = 30


class Survey(Struct, frozen=True):
    checkouts: tuple[Checkout, ...] = ()  # the workspace's own comes first
    # Each `.git`, and the folder of each submodule that is not checked out.
    entrances: tuple[Path, ...] = ()

    def at(self, root: Path | None) -> Checkout | None:
        return next((checkout for checkout in self.checkouts if checkout.root == root), None)


class Repository:
    """Gives the checkouts of a workspace, and of the folders that were `added` to it.

    It surveys again only when a `.git` or an index has changed, so it is cheap to ask often.
    """

    def __init__(self, workspace: Path, added: Sequence[Path] = ()) -> None:
        self._workspace = workspace
        self._added = added
        self._known: tuple[dict[str, object], Survey] | None = None

    def survey(self) -> Survey:
        known = self._known
        if known and all(_version(path) == version for path, version in known[0].items()):
            return known[1]
        surveyor = _Surveyor()
        root = repository_root(self._workspace)
        for folder in (self._workspace, *self._workspace.parents):
            surveyor.watch(folder / ".git")
            if folder == root:
                surveyor.visit(folder)
                break
        for folder in self._added:
            surveyor.watch(folder / ".git")
            if os.path.lexists(folder / ".git") and folder / ".git" not in surveyor.entrances:
                surveyor.visit(folder)
        survey = Survey(tuple(surveyor.checkouts), tuple(surveyor.entrances))
        self._known = (surveyor.versions, survey)
        return survey


class _Surveyor:
    def __init__(self) -> None:
        self.checkouts: list[Checkout] = []
        self.entrances: list[Path] = []
        self.versions: dict[str, object] = {}

    def watch(self, path: Path) -> None:
        self.versions[str(path)] = _version(str(path))

    def visit(self, root: Path) -> None:
        self.watch(root / ".git")
        if not os.path.lexists(root / ".git"):
            self.watch(root)
            self.entrances.append(root)
            return
        self.entrances.append(root / ".git")
        checkout = checkout_at(root)
        if checkout is None:
            return
        self.checkouts.append(checkout)
        self.watch(checkout.git_dir / "index")
        for folder in _submodules(checkout):
            if folder != root and real(folder) == folder:
                self.visit(folder)


def _submodules(checkout: Checkout) -> Iterator[Path]:
    """The index decides where `git status` descends, whatever `.gitmodules` says."""
    if not _may_have_submodules(checkout):
        return
    place = [f"--git-dir={checkout.git_dir}", f"--work-tree={checkout.root}"]
    with contextlib.suppress(ToolError):
        listing = git(checkout.root, *place, "ls-files", "--stage", "-z", seconds=_GIT_SECONDS)
        names = re.findall(rb"(?:^|\0)%o [^\t]*\t([^\0]+)" % _GITLINK_MODE, listing)
        yield from (checkout.root / os.fsdecode(name) for name in dict.fromkeys(names))


def _may_have_submodules(checkout: Checkout) -> bool:
    """Looks for a submodule's mode in the index's bytes, which spares most repositories a call."""
    mode = _GITLINK_MODE.to_bytes(4, "big")
    for index in (checkout.git_dir / "index", *checkout.git_dir.glob("sharedindex.*")):
        with contextlib.suppress(OSError):
            if index.is_file() and mode in index.read_bytes():
                return True
    return False


def _version(path: str) -> object:
    try:
        status = os.lstat(path)
    except OSError:
        return None
    return status.st_ino, status.st_ctime_ns, status.st_size
