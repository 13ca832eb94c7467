"""Takes back changes to a repository, and keeps what has been done there since.

Each ref, each entry of the stash and of the index, and each file goes back by itself, unless it has
changed again. What other worktrees have checked out stays, and so does what has been pushed.
"""

import contextlib
import os
import shutil
import tempfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import TypeVar

from msgspec.structs import replace

from tui_agent.base.errors import ToolError
from tui_agent.base.paths import from_workspace
from tui_agent.changes.checkpoints.manifest import ABSENT, UNKNOWN, State, differing
from tui_agent.changes.checkpoints.objects import ObjectStore, as_lines, read_sizes
from tui_agent.changes.checkpoints.restore import restore
from tui_agent.changes.git import state as git_state
from tui_agent.changes.git.mirror import Mirror
from tui_agent.changes.git.state import (
    BRANCHES,
    REMOTES,
    STASH,
    SYMBOLIC,
    Repository,
    git_in,
    stored,
)
from tui_agent.changes.steps import GitStep, Step, without
from tui_agent.workspace.checkouts import Checkout, checkout_at
from tui_agent.workspace.git import joined, names

V = TypeVar("V")
_Entries = dict[str, tuple[str, ...]]  # an index's rows, by path. A file in conflict has several.
_REASON = "tui-agent: undo"
_AUTHOR = {"GIT_COMMITTER_NAME": "tui-agent", "GIT_COMMITTER_EMAIL": "tui-agent@localhost"}


def present_state(store: ObjectStore, root: str, known: Repository | None) -> Repository | None:
    """Reads a repository, where it was `known` to lie if its `.git` no longer leads anywhere."""
    checkout = checkout_at(git_state.root_of(store.workspace, root))
    if checkout is None and known:
        checkout = known.checkout(store.workspace, root)
    return git_state.read(store, checkout) if checkout else None


class GitPlanner:
    """Works out what one repository should hold. It changes nothing there, and it blocks."""

    def __init__(self, store: ObjectStore, root: str, found: Repository | None) -> None:
        self.target = found
        self.has_conflict = False
        self.pushed: list[str] = []  # a sentence for each commit that stays
        self._store = store
        self._root = root

    def take_back(self, step: GitStep) -> None:
        old = stored(self._store, step.old)
        new = stored(self._store, step.new)
        now = self.target
        if old is None:
            self._remove(now, new)
        elif now is None:
            self.has_conflict |= new is not None
            self.target = old
        elif new is None and now.git_dir != os.path.normpath(f"{self._root}/.git"):
            # Only the `.git` that led to it was deleted, as with a submodule's folder.
            self.target = replace(now, files=old.files | now.files)
        else:
            self.has_conflict |= new is None and now.refs != old.refs
            self.target = self._merge(now, old, new or now)

    def _remove(self, now: Repository | None, made: Repository | None) -> None:
        if now and made:
            is_worktree = now.git_dir != now.common_dir
            has_new_work = (now.refs, now.stash) != (made.refs, made.stash) and not is_worktree
            self.has_conflict |= has_new_work or not (now.is_mirrored or is_worktree)
        self.target = None

    def _merge(self, now: Repository, old: Repository, new: Repository) -> Repository:
        checkout = now.checkout(self._store.workspace, self._root)
        exists = git_state.is_readable(checkout)  # or else the plan brings it back
        is_lost = not exists or bool(old.commit and _missing(checkout, [old.commit]))
        # Any repository will do to read an index.
        reader = checkout if exists else Checkout(checkout.root, *[self._store.folder] * 2)
        return replace(
            now,
            refs=self._merge_refs(checkout, now, old, new, is_lost),
            stash=_merge_stash(now.stash, old.stash, new.stash),
            index=self._merge_index(reader, now, old, new),
            files=self._merge_files(now.files, old.files, new.files),
            spares=now.spares | old.spares if is_lost else now.spares,
        )

    def _merge_refs(
        self, checkout: Checkout, now: Repository, old: Repository, new: Repository, is_lost: bool
    ) -> dict[str, str]:
        wanted = dict(new.refs)
        elsewhere = now.elsewhere | old.elsewhere | new.elsewhere
        for name in differing(old.refs, new.refs):
            value = old.refs.get(name)
            was_deleted = name not in new.refs
            # A remote's refs say what it holds, which no undo changes.
            if (name in elsewhere or name.startswith(REMOTES)) and not (is_lost or was_deleted):
                continue
            if name.startswith(BRANCHES) and not (was_deleted or is_lost):
                value = self._sparing_pushed(checkout, name, now, old, new)
            _put(wanted, name, value)
        refs, clashes = _taken_back(now.refs, wanted, new.refs)
        for name in clashes:
            _put(refs, name, wanted.get(name))
        branch = refs["HEAD"].removeprefix(SYMBOLIC)
        loses_its_branch = branch in now.refs and branch not in refs and branch != old.branch
        self.has_conflict |= bool(clashes) or loses_its_branch
        return refs

    def _sparing_pushed(
        self, checkout: Checkout, branch: str, now: Repository, old: Repository, new: Repository
    ) -> str | None:
        """Returns where a branch goes back to: where it was, or the last commit that was pushed."""
        before = old.refs.get(branch)
        if not now.tips(REMOTES) or new.refs[branch].startswith(SYMBOLIC):
            return before
        known = old.tips(REMOTES) | old.tips(branch if before else "")

        def commits(*others: Iterable[str]) -> list[str]:
            ends = [new.refs[branch], *(f"^{tip}" for tip in known.union(*others))]
            listing = ("rev-list", "--topo-order", "--ignore-missing", "--stdin")
            return git_in(checkout, *listing, stdin=as_lines(ends)).decode().split()

        made = commits()
        if not made:
            return before
        # A commit that is on a remote may have been fetched from there, and may then go.
        pushes = ("log", "-g", "--no-show-signature", "--format=%H", "--grep-reflog=update by push")
        pushed_tips = git_in(checkout, *pushes, "--remotes", worst_code=128).decode().split()
        pushed = set(made).difference(commits(pushed_tips))
        pushed |= set(commits(new.tips(REMOTES))).difference(commits(now.tips(REMOTES)))
        last = next((commit for commit in made if commit in pushed), None)
        if last:
            name = branch.removeprefix(BRANCHES)
            self.pushed.append(f"Commit {last[:7]} has been pushed, so it stays on {name}.")
        return last or before

    def _merge_files(
        self, now: dict[str, State], old: dict[str, State], new: dict[str, State]
    ) -> dict[str, State]:
        files, clashes = _taken_back(now, old, new)
        for path in clashes:
            step = Step(path, old.get(path, ABSENT), new.get(path, ABSENT))
            state = without(self._store, step, now.get(path, ABSENT))
            self.has_conflict |= state is None
            files[path] = step.old if state is None else state
        return {path: state for path, state in files.items() if state != ABSENT}

    def _merge_index(
        self, checkout: Checkout, now: Repository, old: Repository, new: Repository
    ) -> State:
        """Compares entries, since even `git status` rewrites the file."""
        if old.index in (new.index, now.index) or UNKNOWN in (old.index, new.index, now.index):
            return now.index
        if old.index.oid and not self._store.sizes([old.index.oid]):
            return old.index  # which is then named as lost
        indexes = (old.index, new.index, now.index)
        before, after, present = (_entries(self._store, checkout, each) for each in indexes)
        # What the user has staged since stays staged.
        wanted, _ = _taken_back(present, before, after)
        if wanted == present:
            return now.index
        if wanted == before:
            return old.index
        changed = differing(present, wanted)
        no_object = "0" * len(now.commit or old.commit or "0" * 40)
        rows = [f"0 {no_object}\t{path}" for path in changed]
        rows += [f"{row}\t{path}" for path in changed for row in wanted.get(path, ())]
        with _index_file(self._store, now.index) as index:
            _git_on_index(checkout, index, "update-index", "-z", "--index-info", stdin=joined(rows))
            return State(now.index.mode or old.index.mode, self._store.keep(index).oid)


def have_same_index(store: ObjectStore, root: str, one: Repository, other: Repository) -> bool:
    """Compares the entries, where git can read them in the first of the two."""
    if one.index == other.index or UNKNOWN in (one.index, other.index):
        return True
    checkout = one.checkout(store.workspace, root)
    return _entries(store, checkout, one.index) == _entries(store, checkout, other.index)


def carry_out(store: ObjectStore, step: GitStep) -> None:
    """Brings a repository from one state to another. Doing it again does no harm.

    Raises `ToolError` or `OSError`.
    """
    found = stored(store, step.old)
    target = stored(store, step.new)
    if target is None:
        if found:
            _delete(found.checkout(store.workspace, step.root))
        return
    checkout = target.checkout(store.workspace, step.root)
    lock = checkout.git_dir / "index.lock"
    if lock.exists():
        raise ToolError(f"another git is at work there; if none is, delete {lock}")
    before = found.files | found.spares if found else {}
    wanted = target.files | target.spares
    files = {path: wanted.get(path, ABSENT) for path in differing(before, wanted)}
    if found is None:  # what is there is of a main checkout that lives on
        files = {path: files[path] for path in files if not os.path.lexists(store.workspace / path)}
        files |= _skeleton(store, checkout, target)
    index = from_workspace(store.workspace, checkout.git_dir / "index")
    if target.index != (found.index if found else ABSENT):
        files[index] = target.index
    for path, cause in restore(store, files).items():
        raise ToolError(f"{path}: {cause}")
    if files.get(index, ABSENT).oid:
        # Git trusts what an index says of files that are older than it. Now it checks them all.
        os.utime(store.workspace / index, (1, 1))
    _put_back_objects(store, checkout, target)
    _set_refs(store, checkout, found, target)


def _delete(checkout: Checkout) -> None:
    """Removes a `.git`, and a linked worktree's entry. A submodule's own directory stays."""
    entrance = checkout.root / ".git"
    if checkout.git_dir != checkout.common_dir and checkout.owned:
        shutil.rmtree(checkout.git_dir)
    if entrance.is_symlink() or not entrance.is_dir():
        entrance.unlink(missing_ok=True)
    else:
        shutil.rmtree(entrance)


def _skeleton(store: ObjectStore, checkout: Checkout, target: Repository) -> dict[str, State]:
    """Returns what is missing of the least that git takes for a repository."""
    folder = State(0o40755)
    head = State(0o100644, store.write_blob(as_lines([target.refs["HEAD"]])))
    least = {checkout.common_dir / name: folder for name in ("objects", "refs")}
    config = target.files.get(os.path.join(target.common_dir, "config"))
    if config and b"refstorage = reftable" in store.read_blob(config.oid).lower():
        least |= {each / "reftable": folder for each in checkout.directories}
    least[checkout.git_dir / "HEAD"] = head
    return {
        from_workspace(store.workspace, path): state
        for path, state in least.items()
        if not os.path.lexists(path)
    }


def _put_back_objects(store: ObjectStore, checkout: Checkout, target: Repository) -> None:
    if not checkout.common_dir.is_relative_to(store.workspace):
        return
    needed = target.tips() | target.stashed
    for rows in _read_index(checkout, checkout.git_dir / "index").values():
        needed.update(row.split()[1] for row in rows if not row.startswith("160000"))
    mirror = Mirror(store, checkout.common_dir)
    if mirror.is_half_put_back or _missing(checkout, needed):
        mirror.put_back()


def _set_refs(
    store: ObjectStore, checkout: Checkout, found: Repository | None, target: Repository
) -> None:
    now = git_state.read(store, checkout)
    if now is None:
        raise ToolError("git cannot read the repository")
    if found:
        changed = differing(found.refs, target.refs) & differing(now.refs, target.refs)
    else:
        changed = target.refs.keys() - now.refs.keys() | {"HEAD"}
    values = {name: target.refs[name] for name in changed if name in target.refs}
    symbolic = {name for name, value in values.items() if value.startswith(SYMBOLIC)}
    updates = {name: f"update {name} {values[name]}" for name in values.keys() - symbolic}
    # Apart, since HEAD may lead to one of the others, and one name may be a folder of another.
    _update_refs(checkout, [updates.pop("HEAD")] if "HEAD" in updates else [])
    _update_refs(checkout, [f"delete {name}" for name in changed - values.keys()])
    _update_refs(checkout, list(updates.values()))
    for name in symbolic:
        link = (name, values[name].removeprefix(SYMBOLIC))
        git_in(checkout, "symbolic-ref", "-m", _REASON, *link, env=_AUTHOR)
    has_changed = found.stash != target.stash if found else not now.stash
    if has_changed and now.stash != target.stash:
        _update_refs(checkout, [f"delete {STASH}"])
        for entry in target.stash:
            oid, _, message = entry.partition(" ")
            flags = ("--create-reflog", "-m", message) if message else ()
            git_in(checkout, "update-ref", *flags, STASH, oid, env=_AUTHOR)


def _update_refs(checkout: Checkout, orders: list[str]) -> None:
    if orders:
        flags = ("--no-deref", "-m", _REASON, "--stdin")
        git_in(checkout, "update-ref", *flags, stdin=as_lines(orders), env=_AUTHOR)


def _entries(store: ObjectStore, checkout: Checkout, state: State) -> _Entries:
    with _index_file(store, state) as index:
        return _read_index(checkout, index)


@contextlib.contextmanager
def _index_file(store: ObjectStore, state: State) -> Iterator[Path]:
    with tempfile.TemporaryDirectory() as scratch:
        index = Path(scratch).resolve() / "index"
        if state.oid:
            index.write_bytes(store.read_blob(state.oid))
        yield index


def _read_index(checkout: Checkout, index: Path) -> _Entries:
    entries: _Entries = {}
    for row in names(_git_on_index(checkout, index, "ls-files", "-z", "--stage")):
        summary, _, path = row.partition("\t")
        entries[path] = (*entries.get(path, ()), summary)
    return entries


def _git_on_index(checkout: Checkout, index: Path, *arguments: str, stdin: bytes = b"") -> bytes:
    """The work tree is an empty one, so that git finds no file to put through a filter."""
    with tempfile.TemporaryDirectory() as empty:
        env = {"GIT_INDEX_FILE": str(index), "GIT_WORK_TREE": empty}
        return git_in(checkout, *arguments, stdin=stdin, env=env)


def _missing(checkout: Checkout, oids: Iterable[str]) -> set[str]:
    wanted = set(oids)
    listing = git_in(checkout, "cat-file", "--batch-check", stdin=as_lines(wanted), worst_code=128)
    return wanted - read_sizes(listing).keys()


def _merge_stash(now: Sequence[str], old: Sequence[str], new: Sequence[str]) -> tuple[str, ...]:
    kept = [entry for entry in old if entry in now or entry not in new]
    return (*kept, *(entry for entry in now if entry not in old and entry not in new))


def _taken_back(
    now: Mapping[str, V], old: Mapping[str, V], new: Mapping[str, V]
) -> tuple[dict[str, V], set[str]]:
    """Returns `now` without the changes from `old` to `new`, and the keys that changed again."""
    result = dict(now)
    clashes = set()
    for key in differing(old, new):
        if now.get(key) == new.get(key):
            _put(result, key, old.get(key))
        elif now.get(key) != old.get(key):
            clashes.add(key)
    return result, clashes


def _put(values: dict[str, V], key: str, value: V | None) -> None:
    if value is None:
        values.pop(key, None)
    else:
        values[key] = value
