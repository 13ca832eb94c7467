"""Changes as a list of steps, each of which knows whether it is certainly the agent's.

A file tool says what it changes. What differs between the checkpoints around a command is the
command's, or that of anyone who was at work meanwhile. All else is the user's, and is no step.
"""

import os
import stat
from collections.abc import Collection, Iterable, Sequence
from typing import Self

from msgspec import Struct

from tui_agent.base.paths import from_workspace
from tui_agent.changes.checkpoints.checkpoints import Checkpoints, Difference
from tui_agent.changes.checkpoints.manifest import (
    ABSENT,
    UNKNOWN,
    Checkpoint,
    State,
    folders_of,
    usual_mode,
)
from tui_agent.changes.checkpoints.objects import ObjectStore
from tui_agent.workspace.diff import merged
from tui_agent.workspace.files import Change

_LARGEST_MERGED = 10 << 20
_UMASK = os.umask(0o022)  # which can be read only by setting it
os.umask(_UMASK)


class Step(Struct, frozen=True, array_like=True):
    """One change to one path. The path is from the workspace, if it lies there."""

    path: str
    old: State
    new: State
    doubt: str = ""  # why it may be someone else's


class GitStep(Struct, frozen=True, array_like=True):
    """One change to a repository. Each side is the id of a state, or empty if there was none."""

    root: str
    old: str
    new: str
    doubt: str = ""


class Changes(Struct, frozen=True):
    """Steps, in the order in which they were made. This record is stored."""

    files: tuple[Step, ...] = ()
    repositories: tuple[GitStep, ...] = ()

    def __bool__(self) -> bool:
        return bool(self.files or self.repositories)

    @classmethod
    def joined(cls, parts: Sequence["Changes"]) -> Self:
        files = (step for part in parts for step in part.files)
        return cls(tuple(files), tuple(step for part in parts for step in part.repositories))

    def by_path(self) -> dict[str, list[Step]]:
        """Returns each path's steps. Those with nobody's change between them become one."""
        chains: dict[str, list[Step]] = {}
        for step in self.files:
            chain = chains.setdefault(step.path, [])
            if chain and chain[-1].new == step.old != UNKNOWN:
                last = chain.pop()
                step = Step(step.path, last.old, step.new, step.doubt or last.doubt)
            if step.old != step.new:
                chain.append(step)
        return {path: chain for path, chain in sorted(chains.items()) if chain}

    def by_root(self) -> dict[str, list[GitStep]]:
        """As `by_path`, for the repositories."""
        chains: dict[str, list[GitStep]] = {}
        for step in self.repositories:
            chain = chains.setdefault(step.root, [])
            if chain and chain[-1].new == step.old:
                step = GitStep(step.root, chain.pop().old, step.new, step.doubt)
            if step.old != step.new:
                chain.append(step)
        return {root: chain for root, chain in sorted(chains.items()) if chain}

    def net(self) -> dict[str, Difference]:
        """Returns each path's first and last state."""
        ends = {path: (chain[0].old, chain[-1].new) for path, chain in self.by_path().items()}
        return {path: Difference(old, new) for path, (old, new) in ends.items() if old != new}


def steps_of(store: ObjectStore, changes: Sequence[Change]) -> list[Step]:
    """Returns the steps that a file tool is about to make, with both ends stored. It blocks."""
    steps = {}
    for change in changes:
        old = store.keep(change.path)
        new = ABSENT
        if change.after is not None:
            mode = old.mode if stat.S_ISREG(old.mode) else usual_mode(False, _UMASK)
            if change.before is None and change.mode is not None:
                mode = stat.S_IFREG | stat.S_IMODE(change.mode)
            new = State(mode, store.write_blob(change.after))
            for folder in change.path.parents:
                if folder.exists():
                    break
                steps[folder] = (ABSENT, State(stat.S_IFDIR | 0o777 & ~_UMASK))
        steps[change.path] = (old, new)
    return [Step(from_workspace(store.workspace, path), *ends) for path, ends in steps.items()]


def changes_between(
    checkpoints: Checkpoints,
    before: Checkpoint,
    after: Checkpoint,
    doubt: str,
    edits: Iterable[Step] = (),
    own: Collection[str] = (),
    shielded: Collection[str] = (),
) -> Changes:
    """Returns the steps from one checkpoint to another.

    `edits` are those that are known to lie between the two, and `own` are paths that the agent is
    known to have written in some other way. Every other step gets the `doubt`. A change to a
    repository whose root is `shielded` is the user's, and so no step.
    """
    differences = checkpoints.compare(before, after)
    reached = {path: difference.old for path, difference in differences.items()}
    ends = {path: difference.new for path, difference in differences.items()}
    is_covered = checkpoints.manifest(after).covers
    steps = [] if before.manifest else _new_folders(differences)

    def reach(path: str, state: State) -> None:
        if reached.get(path, state) not in (state, UNKNOWN):
            steps.append(Step(path, reached[path], state, "" if path in own else doubt))

    for edit in edits:
        reach(edit.path, edit.old)
        steps.append(edit)
        reached[edit.path] = edit.new
        if not edit.path.startswith("/") and is_covered(edit.path):
            ends.setdefault(edit.path, edit.old)  # if it is no different, the edit was reversed
    for path, state in ends.items():
        reach(path, state)
    git_steps = _git_steps(checkpoints, before, after, doubt)
    return Changes(tuple(steps), tuple(step for step in git_steps if step.root not in shielded))


def without(store: ObjectStore, step: Step, now: State) -> State | None:
    """Returns what a path would hold with one step taken back, or None if later work clashes."""
    old, new = step.old, step.new
    if now == old or (now == new != UNKNOWN):
        return old
    if UNKNOWN in (old, new, now) or stat.S_IFMT(now.mode) != stat.S_IFMT(new.mode):
        is_done = now.is_folder and old.is_folder
        return now if is_done else None
    is_same_kind = stat.S_IFMT(old.mode) == stat.S_IFMT(new.mode)
    mode = now.mode if is_same_kind and now.mode != new.mode else old.mode
    if now.oid == new.oid:
        return State(mode, old.oid)
    if not is_same_kind or now.is_link:
        return None
    if old.oid in (new.oid, now.oid):
        return State(mode, now.oid)
    oids = (new.oid, now.oid, old.oid)
    sizes = store.sizes(oids)
    if len(sizes) < len(oids) or max(sizes.values()) > _LARGEST_MERGED:
        return None
    data = merged(*map(store.read_blobs(oids).__getitem__, oids))
    return None if data is None else State(mode, store.write_blob(data))


def _git_steps(
    checkpoints: Checkpoints, before: Checkpoint, after: Checkpoint, doubt: str
) -> Iterable[GitStep]:
    if before.git == after.git or not before.git or not after.git:  # the releases kept none
        return
    old = checkpoints.repositories(before)
    new = checkpoints.repositories(after)
    for root in sorted(old.keys() | new.keys()):
        is_known = all(checkpoints.manifest(each).covers(root) for each in (before, after))
        was_damaged = old.get(root) == ""
        # The repository around the workspace drops out of sight when one is made inside it.
        is_out_of_sight = root.startswith("..") and (root in old) != (root in new)
        if is_known and not was_damaged and not is_out_of_sight and old.get(root) != new.get(root):
            yield GitStep(root, old.get(root, ""), new.get(root, ""), doubt)


def _new_folders(differences: dict[str, Difference]) -> list[Step]:
    """The first release knew no folders, and removed those that its undo had emptied."""
    emptied = folders_of(path for path, (old, _) in differences.items() if old == ABSENT)
    needed = folders_of(path for path, (old, _) in differences.items() if old != ABSENT)
    folder = State(stat.S_IFDIR | 0o755)
    return [Step(path, ABSENT, folder) for path in emptied - needed - differences.keys()]
