"""What the current git branch has changed, committed or not.

`git diff` would run the repository's filters on the working files. So the commit where the branch
began is compared with a checkpoint instead, and the repository is only asked what it has stored.
"""

import os
import stat
from collections.abc import Iterable
from pathlib import Path

from tui_agent.base.errors import AgentError, ConfigError
from tui_agent.base.folders import data_folder, repository_root
from tui_agent.base.paths import lineage
from tui_agent.changes.checkpoints.borrow import UserIndex
from tui_agent.changes.checkpoints.checkpoints import Checkpoints, Difference
from tui_agent.changes.checkpoints.ignored import ignored_among
from tui_agent.changes.checkpoints.manifest import (
    ABSENT,
    UNKNOWN,
    Checkpoint,
    State,
    TreeEntry,
    differing,
)
from tui_agent.changes.checkpoints.objects import (
    as_lines,
    read_batch,
    read_sizes,
    read_tree,
)
from tui_agent.workspace.git import git, joined, names

_TRUNKS = ("origin/HEAD", "origin/main", "origin/master", "main", "master")
_CHECKOUT = "main-worktree/HEAD"  # what a task in a worktree is merged into


class BranchBase:
    """The commit at which the branch left the main one. Every method blocks.

    `since` names another branch to have left. `commit` makes it the parent of that one commit.
    """

    def __init__(self, workspace: Path, since: str = "", commit: str = "") -> None:
        if repository_root(workspace) is None:
            raise AgentError("This folder is not in a git repository, so it has no branch.")
        self._workspace = workspace
        self.until = self._resolve(commit) if commit else ""
        if commit:
            self.name = f"{self.until[:8]}^"
            self._commit = self._commit_named(f"{self.until}^")
        elif since == "HEAD":
            self.name = since
            self._commit = self._commit_named(since)
        elif since:
            self.name = since
            shared = self._git("merge-base", "HEAD", self._resolve(since), worst_code=1)
            self._commit = shared.decode().strip()
            if not self._commit:
                raise AgentError(f"HEAD and {since} share no commit. Fetch their whole history.")
        else:
            self.name, self._commit = self._find()

    def compare_commits(self) -> dict[str, Difference]:
        """Returns the files that the commit `until` changed."""
        old = self._tree(self._commit)
        new = self._tree(self.until)
        return {
            path: Difference(_state(old.get(path), ABSENT), _state(new.get(path), ABSENT))
            for path in sorted(differing(old, new))
        }

    def compare(self, checkpoints: Checkpoints, now: Checkpoint) -> dict[str, Difference]:
        """Returns the files that differ from this commit, of those that it could hold."""
        old = self._tree(self._commit)
        new = checkpoints.entries(now)
        manifest = checkpoints.manifest(now)
        changed = differing(old, new)
        roots = checkpoints.repositories(now)
        untracked = changed - old.keys()
        changed -= {path for path in untracked if not roots.keys().isdisjoint(lineage(path))}
        changed -= ignored_among(checkpoints.store, untracked & changed, roots)
        changed -= self._only_converted(changed, old, new)
        found = {}
        for path in sorted(changed):
            state = manifest.state(path, new.get(path))
            if state != UNKNOWN:
                found[path] = Difference(_state(old.get(path), state), state)
        return found

    def sizes(self, oids: Iterable[str]) -> dict[str, int]:
        return read_sizes(self._git("cat-file", "--batch-check", stdin=as_lines(oids)))

    def read_blobs(self, oids: Iterable[str]) -> dict[str, bytes]:
        return read_batch(self._git("cat-file", "--batch", stdin=as_lines(oids)))

    def conversions(self, paths: Iterable[str]) -> dict[str, str]:
        """Tells how git converts each of these files on checkout: by "filter", or "eol"."""
        paths = list(paths)
        autocrlf = self._git("config", "core.autocrlf", worst_code=1).strip()
        found = dict.fromkeys(paths, "eol") if autocrlf in (b"true", b"input") else {}
        fields = names(self._git("check-attr", "--all", "-z", "--stdin", stdin=joined(paths)))
        for path, attribute, value in zip(fields[::3], fields[1::3], fields[2::3], strict=True):
            if value != "unset" and attribute in ("text", "eol"):
                found.setdefault(path, "eol")
            elif value != "unset" and attribute in ("filter", "working-tree-encoding"):
                found[path] = "filter"
        return found

    def _find(self) -> tuple[str, str]:
        """Of the main branch's local and remote copies, the one that was left last counts."""
        best = ("HEAD", "")
        is_task = self._workspace.is_relative_to(data_folder().resolve() / "worktrees")
        current = os.fsdecode(self._git("branch", "--show-current")).strip()
        for trunk in (_CHECKOUT,) if is_task else _TRUNKS:
            commit = self._git("merge-base", "HEAD", trunk, worst_code=128).decode().strip()
            is_this_branch = trunk == current
            if commit and not (is_this_branch and best[1]) and self._is_after(commit, best[1]):
                best = (trunk, commit)
        head = self._commit_named("HEAD")
        if not best[1] or best[1] == head:
            return "HEAD", head
        short = self._git("rev-parse", "--abbrev-ref", best[0])
        return os.fsdecode(short).strip(), best[1]

    def _tree(self, commit: str) -> dict[str, TreeEntry]:
        return read_tree(self._git("ls-tree", "-r", "-z", commit)) if commit else {}

    def _commit_named(self, name: str) -> str:
        verify = ("rev-parse", "--quiet", "--verify", "--end-of-options")
        return self._git(*verify, f"{name}^{{commit}}", worst_code=1).decode().strip()

    def _resolve(self, name: str) -> str:
        if commit := self._commit_named(name):
            return commit
        raise ConfigError(f"This repository has no branch or commit {name!r}. Fetch it first.")

    def _is_after(self, commit: str, other: str) -> bool:
        return not other or bool(self._git("rev-list", "-1", commit, f"^{other}"))

    def _only_converted(
        self, paths: set[str], old: dict[str, TreeEntry], new: dict[str, TreeEntry]
    ) -> set[str]:
        """Returns the files that git holds to be unchanged, though their bytes are not a blob's."""
        candidates = [path for path in paths if path in old and path in new]
        if not candidates:
            return set()
        user = UserIndex(self._workspace)
        return {
            path
            for path in candidates
            if path in user.files
            and user.files[path].oid == old[path].oid != new[path].oid
            and user.vouches_for(path, os.lstat(self._workspace / path))
        }

    def _git(self, *arguments: str, stdin: bytes = b"", worst_code: int = 0) -> bytes:
        return git(self._workspace, *arguments, stdin=stdin, worst_code=worst_code)


def _state(entry: TreeEntry | None, current: State) -> State:
    """A commit knows only the executable bit, so the other permissions are taken as unchanged."""
    if entry is None:
        return ABSENT
    same_kind = stat.S_IFMT(entry.mode) == stat.S_IFMT(current.mode)
    if same_kind and not (entry.mode ^ current.mode) & stat.S_IXUSR:
        return State(current.mode, entry.oid)
    return State(entry.mode, entry.oid)
