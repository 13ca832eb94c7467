"""Takes checkpoints of the workspace, and compares them.

Between checkpoints, the store keeps git's index and an inventory of the workspace. Taking one asks
git which files changed, reads only the folders that changed, and stores only the files that did.
In a large repository the first borrows from the user's index, which is only read.

If anyone else has touched the store, or git fails on it, the index and the inventory are made
afresh. That also stores again any object that has gone missing.
"""

import contextlib
import os
import shutil
import stat
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from tui_agent.base.errors import ToolError
from tui_agent.base.folders import repository_root, write_private
from tui_agent.base.locks import locked
from tui_agent.base.paths import within
from tui_agent.changes.checkpoints.borrow import UserIndex, borrow
from tui_agent.changes.checkpoints.coverage import LARGEST_IN_GIT, Coverage
from tui_agent.changes.checkpoints.ignored import ignored_among
from tui_agent.changes.checkpoints.inventory import Copied, Inventory, Scan, Watched, settled
from tui_agent.changes.checkpoints.manifest import (
    ABSENT,
    Checkpoint,
    Manifest,
    State,
    TreeEntry,
    differing,
    dump,
    load,
    released_manifest,
)
from tui_agent.changes.checkpoints.objects import ObjectStore
from tui_agent.changes.git import state as git_state
from tui_agent.workspace.git import names

FEWEST_BORROWED = 500
_BATCH = 4000
_MANIFESTS_KEPT = 8


class _CancelledError(ToolError):
    pass


class Difference(NamedTuple):
    old: State
    new: State

    @property
    def is_new_file(self) -> bool:
        return not self.old.oid


class Checkpoints:
    """The checkpoints of one workspace. Every method blocks: call it from a thread."""

    def __init__(self, workspace: Path, hidden: Sequence[Path] = ()) -> None:
        self.workspace = workspace
        self.store = ObjectStore(workspace)
        self.hidden = [path for path in hidden if path != workspace and within(path, [workspace])]
        self._inventory: tuple[Inventory, object] | None = None  # and the version of its file
        self._manifests: dict[str, Manifest] = {}
        self._umask = 0o022
        self._has_taken = False
        self._cancelled = False

    def cancel(self) -> None:
        """Makes a long `take` give up soon."""
        self._cancelled = True

    def take(self) -> Checkpoint:
        """Stores the workspace as it is now."""
        self.store.create()
        with locked(self.store.folder):
            if inventory := self._load_inventory():
                try:
                    return self._update(inventory)
                except _CancelledError:
                    raise
                except ToolError:
                    pass
            self.store.reset()
            return self._update(Inventory())

    def distrust(self) -> None:
        """Has the next checkpoint start afresh, since an object could not be read."""
        inventory_file(self.store).unlink(missing_ok=True)

    def manifest(self, checkpoint: Checkpoint) -> Manifest:
        oid = checkpoint.manifest
        if not oid:
            return released_manifest(checkpoint, self._umask)
        manifest = self._manifests.get(oid) or self.store.read_record(oid, Manifest)
        self._remember(oid, manifest)
        return manifest

    def entries(self, checkpoint: Checkpoint) -> dict[str, TreeEntry]:
        """Returns every file that the checkpoint holds."""
        return self.store.entries(checkpoint.tree) | self.store.entries(checkpoint.copied)

    def repositories(self, checkpoint: Checkpoint) -> dict[str, str]:
        """Returns the id of each repository's state, by its root. One that is damaged has none."""
        return self.store.read_record(checkpoint.git, dict[str, str]) if checkpoint.git else {}

    def compare(self, old: Checkpoint, new: Checkpoint) -> dict[str, Difference]:
        """Returns the files and folders that differ. One side of a difference may be UNKNOWN."""
        if replace(old, git=new.git) == new:
            return {}
        before = self.manifest(old)
        after = self.manifest(new)
        entries = self.store.differences(old.tree, new.tree)
        for path, (was, now) in self.store.differences(old.copied, new.copied).items():
            was_in_git, now_in_git = entries.get(path, (None, None))
            entries[path] = (was or was_in_git, now or now_in_git)
        if before.folders is None or after.folders is None:  # one is from the first release
            before = replace(before, folders=None)
            after = replace(after, folders=None)
        elif old.manifest != new.manifest:
            chmodded = differing(before.modes, after.modes).difference(entries)
            if chmodded or before.umask != after.umask:
                for path, entry in self.entries(new).items():
                    if path in chmodded or before.umask != after.umask:
                        entries.setdefault(path, (entry, entry))
            for path in differing(before.folders, after.folders):
                entries.setdefault(path, (None, None))
        found = {}
        for path, (old_entry, new_entry) in sorted(entries.items()):
            difference = Difference(before.state(path, old_entry), after.state(path, new_entry))
            if difference.old != difference.new:
                found[path] = difference
        return found

    def changed_files(self, old: Checkpoint, new: Checkpoint) -> dict[str, Difference]:
        """Returns the files that differ, but for those that git ignores."""
        differences = self.compare(old, new)
        files = [path for path, (was, now) in differences.items() if was.oid or now.oid]
        ignored = ignored_among(self.store, files, self.repositories(new))
        return {path: differences[path] for path in files if path not in ignored}

    def _load_inventory(self) -> Inventory | None:
        known = self._inventory
        self._inventory = None  # a scan that fails leaves it half changed
        try:
            if known and known[1] == self._inventory_version():
                inventory = known[0]
            else:
                inventory = load(inventory_file(self.store).read_bytes(), Inventory)
        except (FileNotFoundError, ValueError):
            return None
        return inventory if inventory.fingerprint == self.store.fingerprint() else None

    def _inventory_version(self) -> object:
        status = inventory_file(self.store).stat()
        return status.st_ino, status.st_mtime_ns, status.st_size

    def _update(self, inventory: Inventory) -> Checkpoint:
        checkpoint = self._scan_and_store(inventory)
        self._inventory = (inventory, self._inventory_version())
        self._umask = inventory.umask or 0
        self._has_taken = True
        return checkpoint

    def _scan_and_store(self, inventory: Inventory) -> Checkpoint:
        coverage = Coverage(self.workspace, self.hidden)
        scan = Scan(self.workspace, inventory, coverage)
        if not self._has_taken:
            scan.reconsider()
        with ThreadPoolExecutor(1) as pool:
            changed = pool.submit(self._list_changed) if inventory.indexed is None else None
            scan.find_changes()
            scan.finish(changed.result() if changed else ())
            watched = self._watch_repositories(inventory)
            if not scan.has_news and watched == inventory.repositories:
                return inventory.checkpoint
            to_copy = self._choose_copied(scan, inventory, coverage)
            scan.note_indexed(to_copy)
            tree = pool.submit(self._store_in_git, scan, inventory, to_copy, set(inventory.copied))
            copied = self._store_copies(scan, inventory, to_copy)
            manifest = inventory.checkpoint.manifest
            if scan.has_news:
                manifest = self._store_manifest(inventory)
            checkpoint = Checkpoint(
                tree.result(),
                manifest=manifest,
                copied=copied,
                git=self.store.write_record({root: each.state for root, each in watched.items()}),
            )
        inventory.repositories = watched
        inventory.checkpoint = checkpoint
        inventory.fingerprint = self.store.fingerprint()
        write_private(inventory_file(self.store), dump(inventory))
        return checkpoint

    def _list_changed(self) -> list[str]:
        return names(self.store.git("diff-files", "-z", "--name-only", index=self.store.index))

    def _choose_copied(self, scan: Scan, inventory: Inventory, coverage: Coverage) -> set[str]:
        """Returns the files, of those found, that go among the copies and not into git."""
        large = {path for path, status in scan.found.items() if status.st_size > LARGEST_IN_GIT}
        others = scan.found.keys() - large
        if len(others) >= FEWEST_BORROWED:
            others -= coverage.tracked
        return large | ignored_among(self.store, others, inventory.nested_roots, even_tracked=True)

    def _store_in_git(
        self, scan: Scan, inventory: Inventory, to_copy: set[str], were_copied: set[str]
    ) -> str:
        """Brings git's index up to date. Returns its tree."""
        tree = inventory.checkpoint.tree
        pending = {path: status for path, status in scan.found.items() if path not in to_copy}
        dropped = (scan.gone | (to_copy - scan.new)) - were_copied
        if tree and not pending and not dropped:
            return tree
        borrowed: set[str] = set()
        if not tree and len(pending) >= FEWEST_BORROWED:
            borrowed = borrow(self.store, UserIndex(self.workspace), pending)
        if dropped:
            self.store.set_entries(self.store.index, dict.fromkeys(dropped, ABSENT))
        ordered = sorted(pending.keys() - borrowed)
        for start in range(0, len(ordered), _BATCH):
            if start:
                self._stop_if_cancelled()
            self.store.update_index(ordered[start : start + _BATCH])
        return self.store.write_tree(self.store.index)

    def _store_copies(self, scan: Scan, inventory: Inventory, to_copy: set[str]) -> str:
        """Copies these files, and forgets those that are copied no more. Returns their tree."""
        states = {}
        for path in inventory.copied.keys() & (scan.gone | (scan.found.keys() - to_copy)):
            del inventory.copied[path]
            states[path] = ABSENT
        for count, path in enumerate(to_copy):
            if count >= FEWEST_BORROWED:
                self._stop_if_cancelled()
            status = scan.found[path]
            changed_ns = settled(status, time.time_ns())
            state = self.store.keep(path, lasting=False)
            if not stat.S_ISREG(state.mode) and not state.is_link:  # it has gone this moment
                state = ABSENT
                changed_ns = 0
            inventory.copied[path] = Copied(changed_ns, status.st_size, state.oid)
            states[path] = state
        if not states:
            return inventory.checkpoint.copied
        self.store.set_entries(self.store.copied_index, states)
        return self.store.write_tree(self.store.copied_index) if inventory.copied else ""

    def _watch_repositories(self, inventory: Inventory) -> dict[str, Watched]:
        roots = inventory.nested_roots
        if own := repository_root(self.workspace):
            roots.add(os.path.relpath(own, self.workspace))
        known = inventory.repositories
        return {root: git_state.watch(self.store, root, known.get(root)) for root in roots}

    def _stop_if_cancelled(self) -> None:
        if self._cancelled:
            raise _CancelledError("the app is closing")

    def _store_manifest(self, inventory: Inventory) -> str:
        folders = {path: folder.mode for path, folder in inventory.folders.items() if path}
        manifest = Manifest(
            inventory.left_out, dict(inventory.modes), inventory.umask or 0, folders
        )
        oid = inventory.checkpoint.manifest
        if manifest != self._manifests.get(oid):
            oid = self.store.write_record(manifest)
            self._remember(oid, manifest)
        return oid

    def _remember(self, oid: str, manifest: Manifest) -> None:
        if len(self._manifests) >= _MANIFESTS_KEPT:
            self._manifests = {}
        self._manifests[oid] = manifest


def inventory_file(store: ObjectStore) -> Path:
    """The second release's file has another name, since it may still run beside this one."""
    return store.folder / "inventory-2.json"


def adopt_checkpoints(old_workspace: Path, workspace: Path) -> None:
    """Gives a workspace the checkpoints that were taken before its folder was renamed."""
    source = ObjectStore(old_workspace).folder
    store = ObjectStore(workspace)
    store.create()

    def link(old: str, new: str) -> None:
        with contextlib.suppress(FileExistsError):
            os.link(old, new)

    with locked(store.folder):
        for target in (store.folder / "objects", store.records, store.copies, store.mirrors):
            if (source / target.name).is_dir():
                shutil.copytree(
                    source / target.name, target, copy_function=link, dirs_exist_ok=True
                )
