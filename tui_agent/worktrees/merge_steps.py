"""The git work of a merge. Every method blocks.

All but the last step happen in the worktree. Each leaves a state that git itself knows, and from
which the next merge can go on, so a crash needs no record.
"""

import os
from collections.abc import Collection, Iterable

from tui_agent.base import programs
from tui_agent.base.errors import AgentError, ToolError
from tui_agent.base.text.visible import encodable
from tui_agent.base.text.words import first_of
from tui_agent.changes.checkpoints.manifest import folders_of
from tui_agent.permissions.git.history import secrets_among
from tui_agent.workspace.git import joined
from tui_agent.worktrees.working_tree import UNTRACKED, WorkingTree
from tui_agent.worktrees.worktree import Worktree

_UNMERGED = ("DD", "AU", "UD", "UA", "DU", "AA", "UU")
_UNDER_WAY = {
    "rebase-merge": "rebase",
    "rebase-apply": "rebase",
    "CHERRY_PICK_HEAD": "cherry-pick",
    "REVERT_HEAD": "revert",
    "BISECT_LOG": "bisect",
}
_SIGNERS = r"^gpg\.(.*\.)?program$"
_MOST_NAMED = 12


class ConflictError(AgentError):
    """The worktree has files that someone must merge by hand."""

    def __init__(self, paths: Iterable[str]) -> None:
        super().__init__(listed(paths))


class MergeSteps:
    """Merges a worktree into the branch that its checkout is on now."""

    def __init__(self, worktree: Worktree) -> None:
        self._worktree = worktree
        self._task = WorkingTree(worktree.folder)
        self._checkout = WorkingTree(worktree.root)
        self.branch = self._checkout.branch()
        if not self.branch:
            raise ToolError(f"{worktree.root} is on no branch. Switch to the one to merge into.")
        self.left_out: set[str] = set()  # of the commit: secrets, and folders that a tool made
        self.gained = ""  # in git's words, once the branch has moved
        self._ref = f"refs/heads/{self.branch}"
        self._base = ""  # the branch's tip, as the worktree last took it in
        self._own = ""  # the worktree's commit before that
        self._candidate = ""  # and after it
        self._made_by_check: set[str] = set()
        self._status: dict[str, str] = {}  # of the worktree, as the check began

    def prepare(self, message: str) -> bool:
        """Commits what is left, and takes in the branch. False if the branch would gain nothing."""
        self._refuse_work_under_way()
        self._commit_rest(message)
        self._own = self._task.commit()
        self._base = self._task.commit(self._ref)
        if not self._base:
            raise ToolError(f"{self.branch} has no commit yet.")
        if not self._task.commits_between(self._base, self._own):
            return False
        self._take_in_branch()
        self._candidate = self._task.commit()
        self._refuse_markers()
        self._refuse_to_touch_users_work()
        self._status = self._task.status()
        return True

    def move_branch(self) -> str:
        """Moves the branch to the commit that was checked. Or else says what has changed since."""
        status = self._task.status()
        self._made_by_check |= status.keys() - self._status.keys()
        edited = [path for path, state in status.items() if state != UNTRACKED]
        if edited or self._task.commit() != self._candidate:
            return f"The worktree changed during the check ({listed(edited) or 'a commit'})."
        if self._checkout.branch() != self.branch:
            raise ToolError(f"{self._worktree.root} left {self.branch} during the check.")
        if not self._branch_has_moved():
            self._refuse_to_touch_users_work()
            size = self._task.read("diff-tree", "-r", "--shortstat", self._base, self._candidate)
            flags = ("--quiet", "--ff-only", "--no-autostash", "--no-overwrite-ignore")
            try:
                self._checkout.change("merge", *flags, self._candidate)
                self.gained = size.strip() or "no file changed"
                return ""
            except ToolError:
                if not self._branch_has_moved():
                    raise
        # If the user has amended or dropped a commit, our merge of it would bring it back.
        self._task.change("reset", "--quiet", "--keep", self._own)
        return f"{self.branch} moved during the check."

    def _branch_has_moved(self) -> bool:
        return self._task.commit(self._ref) != self._base

    def _commit_rest(self, message: str) -> None:
        status = self._task.status()
        self._refuse_conflicts(status)
        merging = self._task.commit("MERGE_HEAD")
        new, remade = self._worktree.new_files(status)
        new -= self._made_by_check
        if nested := [path for path in new if path.endswith("/")]:
            raise ToolError(
                f"The worktree holds another repository, {listed(nested)}. Move it, or ignore it."
            )
        staged = {path for path, state in status.items() if "A" in state and not merging}
        secrets = set(secrets_among(self._task.folder, new | staged))
        new -= secrets
        self.left_out = secrets | remade
        edited = [path for path, state in status.items() if state[1] not in " ?"]
        _refuse_filters(self._task, [*new, *edited])

        self._task.change("update-index", "-z", "--force-remove", "--stdin", stdin=joined(secrets))
        self._task.change("add", "--update")
        self._task.change("update-index", "-z", "--add", "--replace", "--stdin", stdin=joined(new))
        if merging:
            self._conclude(merging)
        elif self._task.paths("diff-index", "--cached", "--name-only", "-z", "HEAD"):
            self._commit(message, self._task.commit())

    def _take_in_branch(self) -> None:
        if self._task.commits_between(self._own, self._base):
            _refuse_filters(self._task, self._differing(self._own, self._base))
            flags = ("--quiet", "--no-commit", "--no-ff", "--no-autostash", "--no-overwrite-ignore")
            try:
                self._task.change("merge", *flags, "--no-rerere-autoupdate", self._ref)
            except ToolError:
                self._refuse_conflicts(self._task.status())
                raise
            self._base = self._task.commit("MERGE_HEAD")  # which may have moved a moment ago
            self._conclude(self._base)
        line = self._task.read("rev-list", "--first-parent", "--parents", f"{self._base}..HEAD")
        if line.splitlines()[-1].split()[1:2] != [self._base]:  # the task merged it by itself
            self._commit(self._merge_message, self._base, self._task.commit())

    def _conclude(self, merging: str) -> None:
        """Commits a merge. The branch is the first parent, so that its history stays its own."""
        parents = [self._task.commit(), merging]
        if self._task.commits_between(self._ref, merging):
            self._commit(f"Merge {merging[:10]}", *parents)
        elif self._task.commits_between("HEAD", merging):  # or a crash came after the commit
            self._commit(self._merge_message, *reversed(parents))
        elif self._task.paths("diff-index", "--cached", "--name-only", "-z", "HEAD"):
            self._commit(self._merge_message, parents[0])
        self._task.change("merge", "--quit")

    @property
    def _merge_message(self) -> str:
        return f"Merge branch '{self._worktree.name}'"

    def _commit(self, message: str, *parents: str) -> None:
        """Commits the index, and moves HEAD there."""
        head = self._task.commit()
        tree = self._task.change("write-tree")
        flags = [word for parent in parents for word in ("-p", parent)]
        text = encodable(message).replace("\0", "").encode() + b"\n"
        commit = self._task.change("commit-tree", *self._signing(), *flags, tree, stdin=text)
        self._task.change("update-ref", "-m", "tui-agent merge", "HEAD", commit, head)

    def _signing(self) -> list[str]:
        if self._task.read("config", "--bool", "commit.gpgSign", worst_code=1) != "true":
            return []
        for line in self._task.read("config", "--get-regexp", _SIGNERS, worst_code=1).splitlines():
            program = line.partition(" ")[2]
            if (os.sep in program and not os.path.isabs(program)) or not programs.find(program):
                raise ToolError(
                    f"Commits are signed by {program}, which is missing, or which the model can "
                    "change. Merge with git."
                )
        return ["-S"]

    def _differing(self, old: str, new: str, *flags: str) -> list[str]:
        return self._task.paths("diff-tree", "-r", "--name-only", "-z", *flags, old, new)

    def _refuse_work_under_way(self) -> None:
        for tree in (self._task, self._checkout):
            git_directory = tree.read("rev-parse", "--absolute-git-dir")
            marks = _UNDER_WAY if tree is self._task else _UNDER_WAY | {"MERGE_HEAD": "merge"}
            for mark, work in marks.items():
                if os.path.lexists(os.path.join(git_directory, mark)):
                    raise ToolError(f"A {work} is under way in {tree.folder}. Finish it first.")

    def _refuse_conflicts(self, status: dict[str, str]) -> None:
        if unmerged := [path for path, state in status.items() if state in _UNMERGED]:
            raise ConflictError(unmerged)

    def _refuse_markers(self) -> None:
        """`git add` takes a file for resolved, whatever it holds."""
        marker = f">>>>>>> {self._ref}"
        for path in self._differing(self._base, self._candidate, f"-S{marker}", "--diff-filter=AM"):
            if marker in self._task.read("cat-file", "blob", f"HEAD:{path}").splitlines():
                raise ConflictError([path])

    def _refuse_to_touch_users_work(self) -> None:
        incoming = set(self._differing(self._base, self._candidate))
        uncommitted = {path.removesuffix("/") for path in self._checkout.status()}
        in_the_way = uncommitted & (incoming | folders_of(incoming))
        if in_the_way:
            raise ToolError(
                f"The merge would change {listed(in_the_way)}, where you have uncommitted work in "
                f"{self._worktree.root}. Commit that, or stash it."
            )
        _refuse_filters(self._task, incoming)


def _refuse_filters(tree: WorkingTree, paths: Collection[str]) -> None:
    """Without its filter, a file that is to be encrypted would be committed as it is."""
    if filtered := tree.filtered(paths):
        raise ToolError(
            f"A git filter applies to {listed(filtered)}, and the app runs none but Git LFS. "
            "Merge with git."
        )


def listed(paths: Iterable[str]) -> str:
    return first_of(sorted(paths), _MOST_NAMED)
