"""Works out how to take back a run of steps, and does it.

Each path is read as it is now, and its steps are taken off it, the last first. So what the user did
between or after them stays, and a step that has already gone back changes nothing.
"""

import contextlib
import os
import stat
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from tui_agent.base.errors import AgentError, ToolError
from tui_agent.base.paths import lineage
from tui_agent.changes.checkpoints.coverage import CACHES
from tui_agent.changes.checkpoints.manifest import ABSENT, UNKNOWN, State, folders_of
from tui_agent.changes.checkpoints.objects import ObjectStore
from tui_agent.changes.checkpoints.restore import restore
from tui_agent.changes.git import rollback as git_rollback
from tui_agent.changes.git.state import REMOTES, Repository, stored
from tui_agent.changes.git.words import what_goes_back
from tui_agent.changes.steps import Changes, GitStep, Step, without

CHANGED_SINCE = "changed again since"
IN_THE_WAY = "something else is in its way"
ONLY_COPY = "may have been moved out of what is not covered"
_MOVED_ON = "The files changed in the meantime, so nothing was restored. Try again."


class Item(NamedTuple):
    """A file or a repository that would change. A repository's path is that of its `.git`."""

    path: str
    effect: str
    doubt: str = ""  # why the change may be someone else's
    conflict: str = ""  # why taking it back would certainly cost later work

    @property
    def is_repository(self) -> bool:
        return os.path.basename(self.path) == ".git"


class Rollback(Struct, frozen=True):
    changes: Changes = Changes()  # from what is there now to what should be
    items: Sequence[Item] = ()
    lost: Sequence[str] = ()  # paths whose old copies are no longer kept
    remarks: Sequence[str] = ()

    def sparing(self, paths: Collection[str]) -> "Rollback":
        """Returns the rollback of all that can go back without touching these items."""
        holders = folders_of(paths)
        files = [
            step
            for step in self.changes.files
            if not any(each in paths for each in lineage(step.path))
            and (step.path not in holders or step.new.is_folder)
        ]
        others = [step for step in self.changes.repositories if _git_path(step.root) not in paths]
        left = {step.path for step in files} | {_git_path(step.root) for step in others}
        items = [item for item in self.items if item.path in left]
        return replace(self, changes=Changes(tuple(files), tuple(others)), items=items)


def plan_rollback(
    store: ObjectStore, changes: Changes, begun: Changes | None = None, uncovered_ns: int = 0
) -> Rollback:
    """Plans how to take back these changes. It blocks.

    `begun` is a rollback of them that was cut short. What that did is planned again, so that a redo
    can reverse the whole. `uncovered_ns` is when the changes began, if they also touched something
    of the user's that is not covered.
    """
    begun = begun or Changes()
    files = _plan_files(store, changes.by_path(), begun.files, uncovered_ns)
    earlier = {step.root: step for step in begun.repositories}
    parts = [files]
    for root, chain in changes.by_root().items():
        parts.append(_plan_repository(store, chain, earlier.get(root)))
    return Rollback(
        Changes.joined([part.changes for part in parts]),
        [item for part in parts for item in part.items],
        [path for part in parts for path in part.lost],
        [remark for part in parts for remark in part.remarks],
    )


def check_unchanged(store: ObjectStore, changes: Changes) -> None:
    """Refuses a plan if anything that it changes has changed since it was made. It blocks."""
    for step in changes.files:
        if not _is_on_the_way(store.keep(step.path), step):
            raise AgentError(_MOVED_ON)
    for git_step in changes.repositories:
        found, target = _ends(store, git_step)
        now = git_rollback.present_state(store, git_step.root, found or target)
        if not _repository_is_on_the_way(store, git_step, now):
            raise AgentError(_MOVED_ON)


def carry_out(store: ObjectStore, changes: Changes) -> dict[str, str]:
    """Makes the changes. Returns the paths that failed, each with the cause. It blocks."""
    failures = {}

    def change_repositories(steps: Iterator[GitStep]) -> None:
        for step in steps:
            try:
                git_rollback.carry_out(store, step)
            except (ToolError, OSError) as error:
                failures[_git_path(step.root)] = getattr(error, "strerror", None) or str(error)

    # A folder can go only after its `.git`, and comes back before it.
    change_repositories(step for step in reversed(changes.repositories) if not step.new)
    failures.update(restore(store, {step.path: step.new for step in changes.files}))
    change_repositories(step for step in changes.repositories if step.new)
    return failures


def in_the_way(store: ObjectStore, targets: Mapping[str, State]) -> Iterator[str]:
    """Gives the paths that cannot get their targets, since something else lies there or above."""
    blocked = {
        folder
        for folder in folders_of(path for path, target in targets.items() if target != ABSENT)
        if _is_no_folder(store.workspace / folder)
        and not targets.get(folder, UNKNOWN).is_folder
        and targets.get(folder) != ABSENT
    }
    for path, target in targets.items():
        if target == ABSENT:
            continue
        is_below_a_file = bool(blocked) and not blocked.isdisjoint(lineage(path)[1:])
        if is_below_a_file or (target.oid and _stays_a_folder(store, path, targets)):
            yield path


def _plan_files(
    store: ObjectStore, chains: dict[str, list[Step]], begun: Sequence[Step], uncovered_ns: int
) -> Rollback:
    earlier = {step.path: step for step in begun}
    removed = {step.old.oid for chain in chains.values() for step in chain}
    steps = {}
    conflicts = {}
    for path, chain in chains.items():
        found = store.keep(path)
        if path in earlier and _is_on_the_way(found, earlier[path]):
            found = earlier[path].old
        target = found
        for step in reversed(chain):
            if step.old == UNKNOWN:
                break
            state = without(store, step, target)
            if state is None:
                conflicts[path] = CHANGED_SINCE
            target = step.old if state is None else state
        if target != found:
            steps[path] = Step(path, found, target, max(step.doubt for step in chain))
        is_only_copy = target == ABSENT and found.oid and found.oid not in removed
        if is_only_copy and _is_older(store, path, uncovered_ns):
            conflicts[path] = ONLY_COPY

    kept = store.sizes(step.new.oid for step in steps.values() if step.new.oid)
    lost = [path for path, step in steps.items() if step.new.oid and step.new.oid not in kept]
    for path in lost:
        del steps[path]
    targets = {path: step.new for path, step in steps.items()}
    conflicts |= dict.fromkeys(in_the_way(store, targets), IN_THE_WAY)
    implied = folders_of([*steps, *(step.path for step in begun)])
    items = [
        Item(path, _effect(step), step.doubt, conflicts.get(path, ""))
        for path, step in steps.items()
        if step.old.oid or step.new.oid or path not in implied or path in conflicts
    ]
    for path in folders_of(steps).difference(steps):  # a restore unlocks these for a while
        state = earlier[path].old if path in earlier else store.keep(path)
        if state.is_folder and state.mode & stat.S_IRWXU != stat.S_IRWXU:
            steps[path] = Step(path, state, state)
    return Rollback(Changes(tuple(steps.values())), items, lost)


def _plan_repository(store: ObjectStore, chain: list[GitStep], begun: GitStep | None) -> Rollback:
    root = chain[0].root
    known = stored(store, chain[-1].new or chain[-1].old)
    found = git_rollback.present_state(store, root, known)
    if begun and _repository_is_on_the_way(store, begun, found):
        found = stored(store, begun.old)
    planner = git_rollback.GitPlanner(store, root, found)
    for step in reversed(chain):
        planner.take_back(step)
    target = planner.target
    if target == found:
        return Rollback(remarks=planner.pushed)
    if target and target.index.oid and not store.sizes([target.index.oid]):
        return Rollback(lost=[_git_path(root)])
    if target and found is None and not target.is_mirrored and not _has_objects(store, target):
        return Rollback(lost=[_git_path(root)])
    if target:
        kept = store.sizes(state.oid for state in target.spares.values() if state.oid)
        spares = {
            path: each for path, each in target.spares.items() if not each.oid or each.oid in kept
        }
        target = replace(target, spares=spares)
    old, new = (store.write_record(each) if each else "" for each in (found, target))
    effect = ", ".join(what_goes_back(found, target)) or "its remotes"
    conflict = CHANGED_SINCE if planner.has_conflict else ""
    item = Item(_git_path(root), effect, chain[-1].doubt, conflict)
    return Rollback(Changes((), (GitStep(root, old, new),)), [item], remarks=planner.pushed)


def _ends(store: ObjectStore, step: GitStep) -> tuple[Repository | None, Repository | None]:
    return stored(store, step.old), stored(store, step.new)


def _has_objects(store: ObjectStore, repository: Repository) -> bool:
    return (store.workspace / repository.common_dir / "objects").is_dir()


def _is_on_the_way(now: State, step: Step) -> bool:
    """Whether a path is at either end of a step, or as a restore leaves it in between."""
    if now in (step.old, step.new):
        return True
    if now == ABSENT:
        return step.old.is_folder != step.new.is_folder
    return now.is_folder and (step.old.is_folder or step.new.is_folder)


def _repository_is_on_the_way(store: ObjectStore, step: GitStep, now: Repository | None) -> bool:
    """Whether a repository holds no work but what one end of the step has."""
    ends = [each for each in _ends(store, step) if each]
    if now is None:
        return len(ends) < 2
    if not step.old and now.git_dir != now.common_dir:  # its refs are the main checkout's
        return True
    known_refs = {pair for each in ends for pair in each.refs.items()}
    moved = {name for name, _ in now.refs.items() - known_refs} - now.elsewhere
    return (
        all(name.startswith(REMOTES) for name in moved)
        and {entry for each in ends for entry in each.stash}.issuperset(now.stash)
        and (
            now.index == ABSENT
            or any(git_rollback.have_same_index(store, step.root, now, each) for each in ends)
        )
    )


def _is_older(store: ObjectStore, path: str, time_ns: int) -> bool:
    with contextlib.suppress(OSError):
        return (store.workspace / path).lstat().st_mtime_ns < time_ns
    return False


def _is_no_folder(path: os.PathLike[str]) -> bool:
    return os.path.islink(path) or (os.path.lexists(path) and not os.path.isdir(path))


def _stays_a_folder(store: ObjectStore, path: str, targets: Mapping[str, State]) -> bool:
    whole = store.workspace / path
    if os.path.realpath(whole) != str(whole) or not whole.is_dir():
        return False
    inside = (f"{path}/{name}" for name in os.listdir(whole) if name not in CACHES)
    return any(
        targets.get(each) != ABSENT or _stays_a_folder(store, each, targets) for each in inside
    )


def _effect(step: Step) -> str:
    if step.new == ABSENT:
        return "is deleted"
    return "comes back" if step.old == ABSENT else "goes back"


def _git_path(root: str) -> str:
    return os.path.normpath(f"{root}/.git")
