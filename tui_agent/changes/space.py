"""Bounds the disk that checkpoints take, and frees it when the user asks."""

import contextlib
import os
import shutil
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path

from tui_agent.base.errors import ToolError
from tui_agent.base.folders import state_folder, write_private
from tui_agent.base.locks import locked
from tui_agent.changes.checkpoints.checkpoints import inventory_file
from tui_agent.changes.checkpoints.inventory import Inventory
from tui_agent.changes.checkpoints.manifest import Checkpoint, load
from tui_agent.changes.checkpoints.objects import STORE_NAME, ObjectStore, as_lines
from tui_agent.changes.git.mirror import old_objects
from tui_agent.changes.git.state import Repository
from tui_agent.changes.steps import Changes

MOST_OLD_COPIES = 1 << 30
WORTH_PRUNING = 2 << 30
_BLOCK = 4096


def store_folders() -> list[Path]:
    return sorted(state_folder().glob(f"workspaces/*/{STORE_NAME}"))


def trim_copies(store: ObjectStore, running: Changes) -> None:
    """Deletes old copies until they fit their bound. It blocks.

    Those that the `running` turn needs stay, whatever they take. The first to go are those that it
    has made and replaced again, which no undo needs, and then the oldest.
    """
    steps = [step for chain in running.by_path().values() for step in chain]
    needed = {state.oid for step in steps for state in (step.old, step.new)}
    git_steps = [step for chain in running.by_root().values() for step in chain]
    needed |= _held_by_repositories(store, (end for s in git_steps for end in (s.old, s.new)))
    replaced = {step.new.oid for step in running.files} - needed
    with locked(store.folder):
        for oids, time in ((needed, None), (replaced, (0, 0))):
            for oid in filter(None, oids):
                with contextlib.suppress(FileNotFoundError):
                    os.utime(store.copies / oid, time)
        if not _is_due(store):
            return
        current = _current(store)
        if current is None:
            return
        old = [path for path in store.copies.iterdir() if path.name not in current]
        objects = list(old_objects(store))
        statuses = {path: path.lstat() for path in (*old, *objects)}
        excess = sum(max(each.st_size, _BLOCK) for each in statuses.values()) - MOST_OLD_COPIES
        # A kept object's change time is when its repository dropped the other link to it.
        free = [path for path in old if path.name not in needed] + ([] if git_steps else objects)
        free.sort(key=lambda path: (statuses[path].st_mtime_ns > 0, statuses[path].st_ctime_ns))
        for path in free:
            if excess <= 0:
                break
            path.unlink()
            excess -= max(statuses[path].st_size, _BLOCK)


def space_taken(store: ObjectStore) -> int:
    """Measures one store, and adds what the others took when they were last used. It blocks."""
    write_private(store.folder / "size", b"%d" % size_of(store.folder))
    total = 0
    for folder in store_folders():
        with contextlib.suppress(OSError, ValueError):
            total += int((folder / "size").read_bytes())
    return total


def size_of(folder: Path) -> int:
    """Returns the bytes that deleting a folder would free."""
    statuses = (status for _, status in _files(folder) if status.st_nlink == 1)
    return sum(max(status.st_size, _BLOCK) for status in statuses)


def prune(
    store: ObjectStore, checkpoints: Collection[Checkpoint], records: Collection[str], since: float
) -> None:
    """Deletes all but these checkpoints, these records of changes, and what is newer than `since`.

    It blocks.
    """
    with locked(store.folder):
        current = _current(store) if checkpoints or records else None
        needed = _held_by(store, checkpoints, records) | (current or set())
        candidates = [*_files(store.records), *_files(store.copies)]
        candidates += [
            each for folder in store.folder.glob("objects/??") for each in _files(folder)
        ]
        if not needed and all(status.st_mtime < since for _, status in candidates):
            shutil.rmtree(store.folder)
            return
        for path, status in candidates:
            is_needed = path.name in needed or path.parent.name + path.name in needed
            if not is_needed and status.st_mtime < since:
                path.unlink()
        if not any(each.git for each in checkpoints):
            for path in list(old_objects(store)):
                if path.lstat().st_ctime < since:
                    path.unlink()
        inventory_file(store).unlink(missing_ok=True)
        (store.folder / "size").unlink(missing_ok=True)


def _is_due(store: ObjectStore) -> bool:
    """Listing the copies takes a while, so it waits until enough have been added."""
    if store.bytes_copied < store.next_trim:
        return False
    store.next_trim = store.bytes_copied + MOST_OLD_COPIES // 16
    return True


def _current(store: ObjectStore) -> set[str] | None:
    """Returns the ids of the copies and records that the latest checkpoint holds, if known."""
    try:
        inventory = load(inventory_file(store).read_bytes(), Inventory)
    except (FileNotFoundError, ValueError):
        return None
    states = (each.state for each in inventory.repositories.values())
    return {each.oid for each in inventory.copied.values()} | _held_by_repositories(store, states)


def _held_by(
    store: ObjectStore, checkpoints: Iterable[Checkpoint], records: Iterable[str]
) -> set[str]:
    held = set(records)
    states: set[str] = set()
    trees: set[str] = set()
    for oid in records:
        with contextlib.suppress(ToolError):  # an earlier prune took it
            changes = store.read_record(oid, Changes)
            held.update(state.oid for step in changes.files for state in (step.old, step.new))
            states.update(end for step in changes.repositories for end in (step.old, step.new))
    for checkpoint in checkpoints:
        held.update((checkpoint.manifest, checkpoint.git))
        trees.update((checkpoint.tree, checkpoint.copied))
        if checkpoint.git:
            with contextlib.suppress(ToolError):
                states.update(store.read_record(checkpoint.git, dict[str, str]).values())
    if present := store.git_sizes(trees - {""}):
        listing = ("rev-list", "--objects", "--no-object-names", "--missing=print", "--stdin")
        held.update(store.git(*listing, stdin=as_lines(present)).decode().replace("?", "").split())
    return (held | _held_by_repositories(store, states)) - {""}


def _held_by_repositories(store: ObjectStore, states: Iterable[str]) -> set[str]:
    held = set(filter(None, states))
    for state in list(held):
        with contextlib.suppress(ToolError):
            held |= store.read_record(state, Repository).contents
    return held


def _files(top: Path) -> Iterator[tuple[Path, os.stat_result]]:
    for folder, _, names in os.walk(top):
        for name in names:
            with contextlib.suppress(FileNotFoundError):
                yield Path(folder, name), os.lstat(f"{folder}/{name}")
