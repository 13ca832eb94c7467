"""Starts the first checkpoint of a large repository from what that repository already holds.

Hashing and compressing every file takes many seconds. But the user's index names the blob of
each file that has not changed since it was added. Those blobs are copied, still compressed, into
one pack of our own, so that they outlive the repository's `git gc`. Our index is then written
directly, and git never has to open the files.

The repository is only read, by commands that start none of its filters.
"""

import contextlib
import hashlib
import os
import re
import struct
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

from tui_agent.base.errors import ToolError
from tui_agent.changes.checkpoints.manifest import git_mode
from tui_agent.changes.checkpoints.objects import ObjectStore, as_lines
from tui_agent.workspace.checkouts import checkout_around
from tui_agent.workspace.git import git, joined, names

_INDEX_ROW = re.compile(
    r"\d+ ([0-9a-f]{40}) 0\t([^\0]+)\0"
    r"  ctime: (\d+):(\d+)\n  mtime: (\d+):(\d+)\n.*\n.*\n  size: (\d+)\t"
)
_INDEX_ENTRY = struct.Struct(">10I20sH")
_LOW_32_BITS = 0xFFFFFFFF
_NANOSECONDS = 10**9


class Tracked(NamedTuple):
    """A file in the user's index: its blob, and its status when git last read it."""

    oid: str
    ctime_ns: int
    mtime_ns: int
    size: int


class UserIndex:
    """What the workspace's own repository tracks. It is empty if there is none."""

    def __init__(self, workspace: Path) -> None:
        self.files: dict[str, Tracked] = {}
        self._written_ns = 0
        with contextlib.suppress(ToolError, OSError):
            self._read(workspace)

    def vouches_for(self, path: str, status: os.stat_result) -> bool:
        """Tells whether the file is just as it was when git last read it."""
        tracked = self.files.get(path)
        return (
            tracked is not None
            and tracked.ctime_ns == status.st_ctime_ns
            and tracked.mtime_ns == status.st_mtime_ns
            and tracked.size == status.st_size
            # A file as new as the index may have changed again within one tick of the clock.
            and tracked.mtime_ns < self._written_ns
        )

    def _read(self, workspace: Path) -> None:
        checkout = checkout_around(workspace)
        if checkout is None or not os.path.isfile(index := checkout.git_dir / "index"):
            return
        self._written_ns = index.stat().st_mtime_ns
        listing = os.fsdecode(git(workspace, "ls-files", "-z", "--stage", "--debug"))
        for row in _INDEX_ROW.finditer(listing):
            ctime = int(row[3]) * _NANOSECONDS + int(row[4])
            mtime = int(row[5]) * _NANOSECONDS + int(row[6])
            self.files[row[2]] = Tracked(row[1], ctime, mtime, int(row[7]))


def borrow(store: ObjectStore, user: UserIndex, files: Mapping[str, os.stat_result]) -> set[str]:
    """Makes the store's index from the user's. Returns the files that need no hashing now."""
    if not user.files:
        return set()
    oids = {path: user.files[path].oid for path in files if path in user.files}
    try:
        with ThreadPoolExecutor(1) as pool:
            copying = pool.submit(_copy_objects, store, set(oids.values()))
            unchanged = {path for path in oids if user.vouches_for(path, files[path])}
            unchanged -= _filtered(store.workspace, unchanged)
        sizes = copying.result()
    except ToolError:  # a partial clone, for one, may lack some blobs
        return set()
    # A blob whose line ends git converted has another size than its file.
    exact = {path for path in unchanged if sizes.get(oids[path]) == files[path].st_size}
    entries = [
        _index_entry(path, oids[path], files[path]) for path in sorted(exact, key=os.fsencode)
    ]
    content = b"".join([struct.pack(">4sII", b"DIRC", 2, len(entries)), *entries])
    store.index.write_bytes(content + hashlib.sha1(content).digest())
    return exact


def _copy_objects(store: ObjectStore, blobs: set[str]) -> dict[str, int]:
    """Packs the blobs that the store lacks, and the last commit's trees. Returns their sizes."""
    sizes = store.git_sizes(blobs) if any(store.folder.glob("objects/*/*")) else {}
    missing = blobs - sizes.keys()
    if not missing:
        return sizes
    trees: list[str] = []
    with contextlib.suppress(ToolError):  # there may be no commit yet
        rows = names(git(store.workspace, "ls-tree", "-r", "-d", "-z", "HEAD"))
        trees = [row.split()[2] for row in rows if row.split()[1] == "tree"]
    packs = store.folder / "objects/pack"
    packs.mkdir(exist_ok=True)
    # With the user's objects as an alternate, git writes even its temporary files in our store.
    source = git(store.workspace, "rev-parse", "--git-path", "objects").removesuffix(b"\n")
    flags = ("--quiet", "--window=0", "--compression=1", "--delta-base-offset")
    store.git(
        "pack-objects",
        *flags,
        str(packs / "pack"),
        stdin=as_lines([*missing, *trees]),
        alternate=store.workspace / os.fsdecode(source),
    )
    return sizes | store.git_sizes(missing)


def _filtered(workspace: Path, paths: set[str]) -> set[str]:
    """Returns the files whose blobs have passed through a filter or a change of encoding."""
    listing = git(workspace, "check-attr", "--all", "-z", "--stdin", stdin=joined(paths))
    fields = names(listing)
    return {
        path
        for path, attribute in zip(fields[::3], fields[1::3], strict=True)
        if attribute in ("filter", "ident", "working-tree-encoding")
    }


def _index_entry(path: str, oid: str, status: os.stat_result) -> bytes:
    """Encodes one entry in version 2 of git's index format."""
    name = os.fsencode(path)
    fixed = _INDEX_ENTRY.pack(
        *divmod(status.st_ctime_ns, _NANOSECONDS),
        *divmod(status.st_mtime_ns, _NANOSECONDS),
        status.st_dev & _LOW_32_BITS,
        status.st_ino & _LOW_32_BITS,
        git_mode(status.st_mode),
        status.st_uid,
        status.st_gid,
        status.st_size,
        bytes.fromhex(oid),
        min(len(name), 0xFFF),
    )
    padding = 8 - (len(fixed) + len(name)) % 8
    return fixed + name + bytes(padding)
