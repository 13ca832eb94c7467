"""Makes a task's worktree, and removes it. Everything here blocks.

A worktree has the name of its branch, and lives in the user's data folder, outside the repository.
It shares the rules and the trust of the checkout that it was made from.
"""

import fcntl
import filecmp
import os
import re
import shlex
import shutil
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Self

from msgspec import Struct

from tui_agent.base.errors import ConfigError, ToolError
from tui_agent.base.folders import (
    data_folder,
    private,
    repository_root,
    workspace_key,
    workspace_state,
)
from tui_agent.base.locks import locked, try_lock
from tui_agent.base.text.words import plural
from tui_agent.changes.checkpoints.coverage import CACHES, is_remade
from tui_agent.changes.checkpoints.manifest import folders_of
from tui_agent.workspace.git import git, names
from tui_agent.worktrees.working_tree import IGNORED, UNTRACKED, WorkingTree

_NAME = re.compile(r"\w[\w./-]{0,99}")
_INCLUDE = ".worktreeinclude"
_LARGEST_COUNTED = 10 << 20
# Files in a worktree's state folder, which outlasts it.
_MADE_THE_BRANCH = "made-the-branch"
_START = "start"  # holds the commit that the checkout was on when the worktree was made
_MERGED = "merged"  # it was removed, with all its work in the checkout's branch


class Size(Struct, frozen=True):
    """Counts of a change's files and lines."""

    files: int = 0
    added: int = 0
    removed: int = 0


class Worktree(Struct, frozen=True):
    """The worktree `name` for the workspace `checkout`, which lies in the repository at `root`."""

    name: str
    checkout: Path
    root: Path

    @classmethod
    def named(cls, name: str, checkout: Path) -> Self:
        root = repository_root(checkout)
        if root is None:
            raise ConfigError(f"A worktree needs a git repository, and {checkout} is in none.")
        if not _NAME.fullmatch(name) or ".." in name:
            raise ConfigError(
                f"{name!r} cannot name a worktree. Use letters, digits and . _ - /, "
                "as for a branch."
            )
        return cls(name, checkout, root)

    @classmethod
    def containing(cls, workspace: Path, checkout: Path) -> Self | None:
        """The worktree of `checkout` whose workspace is `workspace`, even if it was removed."""
        root = repository_root(checkout)
        if root is None or not workspace.is_relative_to(_home(root)) or workspace == _home(root):
            return None
        name = workspace.relative_to(_home(root)).parts[0].replace("+", "/")
        worktree = cls(name, checkout, root)
        return worktree if worktree.workspace == workspace else None

    @classmethod
    def names(cls, checkout: Path) -> list[str]:
        """The names of the worktrees that `checkout` has now."""
        root = repository_root(checkout)
        found = _home(root).glob("*/.git") if root else ()
        return sorted(path.parent.name.replace("+", "/") for path in found)

    @property
    def exists(self) -> bool:
        return (self.folder / ".git").exists()

    @property
    def folder(self) -> Path:
        return _home(self.root) / self.name.replace("/", "+")

    @property
    def workspace(self) -> Path:
        """The folder in the worktree that stands where `checkout` does in the repository."""
        return self.folder / self.checkout.relative_to(self.root)

    def make(self) -> int:
        """Makes the worktree and its branch, unless they are there already.

        Returns a descriptor that keeps others from removing the worktree while it is open.
        """
        try:
            with locked(private(self.folder.parent)):
                if not self.exists:
                    self._check_out()
                    self._copy_included()
                self.workspace.mkdir(parents=True, exist_ok=True)
                self._share_rules()
                in_use = os.open(self.folder, os.O_RDONLY)
                fcntl.flock(in_use, fcntl.LOCK_SH)
                return in_use
        except (ToolError, OSError) as error:
            raise ConfigError(f"Cannot make the worktree {self.name}: {error}") from error

    def finish(self) -> str:
        """Removes the worktree if it holds no work. Says what became of it, or how to merge."""
        try:
            with locked(self.folder.parent):
                unused = try_lock(self.folder)
                if unused is None:
                    return f"Another conversation still works in the worktree {self.name}."
                os.close(unused)
                return self._finish()
        except (ToolError, OSError) as error:
            return f"The worktree {self.name} stays in {self.folder}: {error}"

    def new_files(self, status: Mapping[str, str]) -> tuple[set[str], set[str]]:
        """Sorts the untracked paths in `status`, less caches and included copies.

        Gives the task's own files, and the folders that a tool made, such as `node_modules`.
        """
        new = {path for path, state in status.items() if state == UNTRACKED and not _in_cache(path)}
        if new:
            new.difference_update(self._included(self.folder))
        remade = self._remade_folders(new)
        return {path for path in new if not path.startswith(remade)}, set(remade)

    def size(self) -> Size:
        """Measures what a merge would bring, committed or not."""
        if not self.exists:
            return Size()
        tree = WorkingTree(self.folder)
        tips = (WorkingTree(self.root).commit(), "HEAD", tree.commit("MERGE_HEAD"))
        base = tree.read("merge-base", *filter(None, tips))
        rows = tree.paths("diff-index", "--numstat", "-z", "--ignore-submodules=dirty", base)
        counts = [row.replace("-", "0").split("\t")[:2] for row in rows]  # "-" is for a binary
        new, _ = self.new_files(tree.status())
        added = sum(int(each[0]) for each in counts)
        added += sum(_lines(self.folder / each) for each in new)
        return Size(len(counts) + len(new), added, sum(int(each[1]) for each in counts))

    def commits_are_merged(self) -> bool:
        """Whether it has commits of its own, and the checkout has them all."""
        start = self._marker(_START)
        if not (self.exists and start.exists()) or self._unmerged_commits():
            return False
        since_start = ("--ignore-missing", "HEAD", f"^{start.read_text()}")
        return bool(git(self.folder, "rev-list", "-1", *since_start))

    def was_merged_since(self, moment: float) -> bool:
        """Whether it was removed after `moment`, with all its work merged."""
        marker = self._marker(_MERGED)
        return marker.exists() and marker.stat().st_mtime >= moment

    def lacks(self) -> list[str]:
        """Gives the checkout's ignored files and folders that are not here, but for caches."""
        flags = (
            "--others",
            "--ignored",
            "--exclude-standard",
            "--directory",
            "--no-empty-directory",
        )
        ignored = names(git(self.checkout, "ls-files", "-z", *flags))
        return [
            path
            for path in sorted(ignored, key=lambda path: (path.count("/", 0, -1), path))
            if not _in_cache(path) and not os.path.lexists(self.workspace / path)
        ]

    def _marker(self, name: str) -> Path:
        return workspace_state(self.folder) / name

    def _check_out(self) -> None:
        checkout = WorkingTree(self.root)
        start = checkout.commit()
        if not start:
            raise ToolError("the repository has no commit yet. Make one first.")
        if not checkout.commit(f"refs/heads/{self.name}"):
            checkout.change("worktree", "add", "-q", "-b", self.name, str(self.folder))
            self._marker(_MADE_THE_BRANCH).touch()
        else:
            if self._is_registered():  # its folder was deleted by hand
                checkout.change("worktree", "remove", str(self.folder))
            checkout.change("worktree", "add", "-q", str(self.folder), self.name)
        self._marker(_START).write_text(start)

    def _is_registered(self) -> bool:
        listing = os.fsdecode(git(self.root, "worktree", "list", "--porcelain"))
        return f"worktree {self.folder}" in listing.splitlines()

    def _copy_included(self) -> None:
        """Copies the untracked files that `.worktreeinclude` names, such as `.env`."""
        for name in self._included(self.root):
            copy = self.folder / name
            is_repository = name.endswith("/")
            leaves_worktree = not copy.resolve().is_relative_to(self.folder)
            if not (is_repository or leaves_worktree or os.path.lexists(copy)):
                copy.parent.mkdir(parents=True, exist_ok=True)
                shutil.copy2(self.root / name, copy, follow_symlinks=False)

    def _included(self, folder: Path) -> list[str]:
        patterns = self.root / _INCLUDE
        if not patterns.is_file():
            return []
        return names(git(folder, "ls-files", "-z", "--others", "--ignored", "-X", str(patterns)))

    def _remade_folders(self, paths: Iterable[str]) -> tuple[str, ...]:
        """Gives the folders around these paths that a tool can make again."""
        return tuple(f"{each}/" for each in folders_of(paths) if is_remade(self.folder, each))

    def _share_rules(self) -> None:
        link = workspace_state(self.workspace) / "rules.json"
        if not os.path.lexists(link):
            link.symlink_to(workspace_state(self.checkout) / "rules.json")

    def _finish(self) -> str:
        changed, ignored = self._own_files()
        commits = self._unmerged_commits()
        if not (commits or changed or ignored):
            was_merged = self.commits_are_merged()
            self._remove()
            if not was_merged:
                return f"The worktree {self.name} held no work, and was removed."
            self._marker(_MERGED).touch()
            return f"The worktree {self.name} was merged, and has been removed."

        folder = shlex.quote(str(self.folder))
        in_checkout = f"git -C {shlex.quote(str(self.root))}"
        counts = {"commit": commits, "uncommitted file": changed, "ignored file": ignored}
        holds = ", ".join(plural(count, noun) for noun, count in counts.items() if count)
        lines = [f"The worktree {self.name} holds {holds}, in {self.folder}"]
        if changed or commits:
            merge = ["tui-agent", "merge", self.name, "-C", str(self.checkout)]
            lines.append(f"To merge:  {shlex.join(merge)}")
        lines.append(f"To remove: {in_checkout} worktree remove {folder}")
        return "\n".join(lines)

    def _own_files(self) -> tuple[int, int]:
        """Counts the uncommitted and the ignored files, but not copies or what tools make."""
        status = WorkingTree(self.folder).status(ignored=True)
        remade = self._remade_folders(path for path, state in status.items() if state == IGNORED)

        def is_spare(path: str) -> bool:
            if status[path] not in (UNTRACKED, IGNORED):
                return False
            is_made = _in_cache(path) or (status[path] == IGNORED and path.startswith(remade))
            return is_made or _is_copy(self.folder / path, self.root / path)

        states = [state for path, state in status.items() if not is_spare(path)]
        ignored = states.count(IGNORED)
        return len(states) - ignored, ignored

    def _unmerged_commits(self) -> int:
        merged = git(self.root, "rev-parse", "HEAD").decode().strip()
        return int(git(self.folder, "rev-list", "--count", f"{merged}..HEAD"))

    def _remove(self) -> None:
        # Forced, since git would refuse over the copies. It still refuses a locked worktree.
        git(self.root, "worktree", "remove", "--force", str(self.folder))
        marker = self._marker(_MADE_THE_BRANCH)
        if marker.exists():
            git(self.root, "branch", "--delete", self.name, worst_code=1)  # only if it is merged
            marker.unlink()


def _home(root: Path) -> Path:
    return data_folder().resolve() / "worktrees" / f"{root.name}-{workspace_key(root)[:6]}"


def _in_cache(path: str) -> bool:
    return not CACHES.isdisjoint(path.split("/"))


def _lines(path: Path) -> int:
    """Counts a new text file's lines."""
    if path.is_symlink() or not path.is_file() or path.stat().st_size > _LARGEST_COUNTED:
        return 0
    data = path.read_bytes()
    return 0 if b"\0" in data else len(data.splitlines())


def _is_copy(path: Path, original: Path) -> bool:
    if path.is_symlink():
        return original.is_symlink() and path.readlink() == original.readlink()
    return path.is_file() and original.is_file() and filecmp.cmp(path, original, shallow=False)
