"""Finds a working tree's git directory, without running git.

A `.git` file can point anywhere, and the model may have written it. So a folder counts only if it
looks like a git directory, and is `owned` only if it points back.
"""

import os
import re
from pathlib import Path

from msgspec import Struct

from tui_agent.base.folders import repository_root
from tui_agent.base.paths import real

_LONGEST_FILE = 1 << 16


class Checkout(Struct, frozen=True):
    """A working tree and its git directory. A linked worktree shares `common_dir` with others."""

    root: Path
    git_dir: Path
    common_dir: Path

    @property
    def is_linked(self) -> bool:
        """Whether it is a linked worktree, and not a repository's main one."""
        return self.git_dir != self.common_dir

    @property
    def directories(self) -> tuple[Path, ...]:
        return tuple(dict.fromkeys((self.git_dir, self.common_dir)))

    @property
    def settings(self) -> tuple[Path, ...]:
        """The files and folders that tell git which programs to run."""
        return (
            self.common_dir / "config",
            self.common_dir / "hooks",
            self.common_dir / "info/attributes",
            self.git_dir / "config.worktree",
            self.git_dir / "commondir",
        )

    @property
    def owned(self) -> bool:
        """Whether the git directory itself says that it belongs to this working tree."""
        if self.is_linked:
            backlink = self.git_dir / _first_line(self.git_dir / "gitdir")
            is_listed = self.git_dir.parent == self.common_dir / "worktrees"
            return is_listed and real(backlink) == self.root / ".git"
        if self.git_dir == self.root / ".git":
            return True
        named = re.search(r"^\s*worktree = (.+)$", _text(self.git_dir / "config"), re.MULTILINE)
        return named is not None and real(self.git_dir / named[1]) == self.root


def repository_at(folder: Path) -> Path | None:
    """Gives the place at which git, started in `folder`, would end its search for a repository."""
    for each in (folder, *folder.parents):
        has_objects = os.path.lexists(each / "objects") or os.path.lexists(each / "commondir")
        if has_objects and os.path.lexists(each / "HEAD"):
            return each / "HEAD"  # a bare repository, which is no checkout's root
        if os.path.lexists(each / ".git"):
            return each
    return None


def checkout_at(root: Path) -> Checkout | None:
    """Follows `root/.git`. Gives None if it does not lead to a git directory."""
    git_dir = real(root / ".git")
    if pointer := _first_line(git_dir):
        git_dir = real(root / pointer.removeprefix("gitdir: "))
    common_dir = real(git_dir / _first_line(git_dir / "commondir"))
    if os.path.lexists(git_dir / "HEAD") and os.path.isdir(common_dir / "objects"):
        return Checkout(root, git_dir, common_dir)
    return None


def checkout_around(folder: Path) -> Checkout | None:
    """Gives the checkout that `folder` lies in, if any."""
    root = repository_root(folder)
    return checkout_at(root) if root else None


def branch(folder: Path) -> str:
    """Returns the name of the branch that is checked out, or the start of a detached commit."""
    checkout = checkout_around(folder)
    head = _first_line(checkout.git_dir / "HEAD") if checkout else ""
    return head.removeprefix("ref: refs/heads/") if head.startswith("ref: ") else head[:8]


def _text(path: Path) -> str:
    if not os.path.isfile(path):
        return ""
    try:
        with open(path, "rb") as file:
            return os.fsdecode(file.read(_LONGEST_FILE)).replace("\0", "")
    except OSError:
        return ""


def _first_line(path: Path) -> str:
    return _text(path).partition("\n")[0].strip()
