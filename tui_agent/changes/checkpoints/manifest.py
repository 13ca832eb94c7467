"""What a checkpoint is: two git trees, a manifest of what trees cannot say, and git's own state."""

import json
import os
import stat
from collections.abc import Iterable, Mapping
from typing import NamedTuple, TypeVar

import msgspec
from msgspec import Struct

from tui_agent.base.paths import lineage

T = TypeVar("T")


class Checkpoint(Struct, frozen=True, omit_defaults=True):
    """The workspace at one moment. This record is stored, so fields are only ever added."""

    tree: str
    # The first release kept these two here, and had no manifest.
    uncovered: tuple[str, ...] = ()
    modes: dict[str, int] = {}
    manifest: str = ""  # the id of a record
    copied: str = ""  # a second tree, of the ignored and the large files
    git: str = ""  # the id of a record that gives the id of each repository's state


class TreeEntry(NamedTuple):
    """A file in a tree. `mode` is git's, which tells links, programs and other files apart."""

    mode: int
    oid: str


class State(NamedTuple):
    """What one path holds. `mode` is as in `stat`, type included; a folder has no `oid`."""

    mode: int
    oid: str = ""

    @property
    def is_folder(self) -> bool:
        return stat.S_ISDIR(self.mode)

    @property
    def is_link(self) -> bool:
        return stat.S_ISLNK(self.mode)


ABSENT = State(0)
UNKNOWN = State(0, "unknown")  # something of which no copy is kept


class Manifest(Struct, frozen=True):
    """Checkpoints in which these are the same share one record, so a long list costs once."""

    uncovered: frozenset[str]  # a folder has a final slash
    modes: dict[str, int]  # of the files whose mode does not follow from `umask`
    umask: int
    folders: dict[str, int] | None = None  # with their permissions; None in the first release
    absent: frozenset[str] = frozenset()  # from the second release: uncovered, yet known to be gone

    def covers(self, path: str) -> bool:
        if path in self.absent or not self.uncovered:
            return True
        if path in self.uncovered:
            return False
        return self.uncovered.isdisjoint(f"{folder}/" for folder in lineage(path))

    def state(self, path: str, entry: TreeEntry | None) -> State:
        """Returns what `path` held, given its entry in a tree."""
        if entry and stat.S_ISLNK(entry.mode):
            return State(entry.mode, entry.oid)
        if entry:
            usual = usual_mode(bool(entry.mode & stat.S_IXUSR), self.umask)
            return State(self.modes.get(path, usual), entry.oid)
        if self.folders and path in self.folders:
            return State(stat.S_IFDIR | self.folders[path])
        return ABSENT if self.covers(path) else UNKNOWN


def released_manifest(checkpoint: Checkpoint, umask: int) -> Manifest:
    """Makes the manifest of a checkpoint from the first release, which kept only rare modes."""
    modes = {path: stat.S_IFREG | mode for path, mode in checkpoint.modes.items()}
    return Manifest(frozenset(checkpoint.uncovered), modes, umask)


def git_mode(mode: int) -> int:
    """Returns the mode that a tree has for a file or a link."""
    if stat.S_ISLNK(mode):
        return stat.S_IFLNK
    return usual_mode(bool(mode & stat.S_IXUSR), 0o022)


def usual_mode(executable: bool, umask: int) -> int:
    """Returns the whole mode, type included, that a new file gets."""
    permissions = 0o777 if executable else 0o666
    return stat.S_IFREG | permissions & ~umask


def folders_of(paths: Iterable[str]) -> set[str]:
    """Returns every folder that one of the paths lies in."""
    parents = {os.path.dirname(path.rstrip("/")) for path in paths}
    return {folder for parent in parents for folder in lineage(parent) if folder}


def differing(one: Mapping[str, T], other: Mapping[str, T]) -> set[str]:
    """Returns the keys whose values differ, or that only one of the two has."""
    return {key for key, _ in one.items() ^ other.items()}


def dump(record: object) -> bytes:
    """Encodes a record that holds paths. Unlike msgspec, `json` keeps names that are not UTF-8."""
    plain = msgspec.to_builtins(record, order="deterministic")
    return json.dumps(plain, separators=(",", ":")).encode()


def load(data: bytes, kind: type[T]) -> T:
    """Decodes what `dump` made. Raises `ValueError` if it is damaged."""
    try:
        return msgspec.convert(json.loads(data), kind)
    except msgspec.ValidationError as error:
        raise ValueError(str(error)) from error
