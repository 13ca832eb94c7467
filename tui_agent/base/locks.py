"""Locks between processes, and a folder that lasts as long as its process holds one."""

import contextlib
import fcntl
import os
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path

from tui_agent.base.folders import cache_folder, private

_IN_USE = "in-use"


def _open_to_lock(path: Path) -> int:
    """NFS locks a file only if it is open for writing. It locks a folder on this machine alone."""
    return os.open(path, os.O_RDONLY if path.is_dir() else os.O_RDWR)


def try_lock(path: Path) -> int | None:
    """Locks `path` until the descriptor that it gives is closed, or the process dies.

    Gives None if another holds the lock.
    """
    descriptor = _open_to_lock(path)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        os.close(descriptor)
        return None
    return descriptor


@contextlib.contextmanager
def locked(path: Path) -> Iterator[None]:
    """Waits until no other process holds `path`."""
    descriptor = _open_to_lock(path)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
    finally:
        os.close(descriptor)


def mark_in_use(folder: Path) -> int:
    """Tells other machines that a new folder is in use, until the descriptor is closed."""
    descriptor = os.open(folder / _IN_USE, os.O_CREAT | os.O_RDWR, 0o600)
    fcntl.flock(descriptor, fcntl.LOCK_EX)
    return descriptor


def remove_unless_in_use(folder: Path) -> None:
    """Removes a folder that nobody here has locked, unless another machine has marked it."""
    with contextlib.suppress(OSError):  # an earlier version made no mark
        mark = try_lock(folder / _IN_USE)
        if mark is None:
            return
        os.close(mark)
    shutil.rmtree(folder, ignore_errors=True)


class RunFolder:
    """Logs and temporary files of one running agent. What a crash leaves, the next run removes."""

    def __init__(self, parent: Path | None = None) -> None:
        parent = private(parent or cache_folder() / "runs")
        self.path = Path(tempfile.mkdtemp(dir=parent)).resolve()
        self._lock = try_lock(self.path)
        self._mark = mark_in_use(self.path)
        self.logs = private(self.path / "logs")
        self.temporary = private(self.path / "tmp")

    def remove(self) -> None:
        if self._lock is not None:
            os.close(self._mark)  # first, since NFS cannot remove a file that is open
            shutil.rmtree(self.path, ignore_errors=True)
            os.close(self._lock)
            self._lock = None

    def remove_abandoned(self) -> None:
        # A run makes `logs` only once it holds its lock, so one that is starting is never taken.
        for logs in self.path.parent.glob("*/logs"):
            try:
                lock = try_lock(logs.parent)
            except FileNotFoundError:
                continue
            if lock is not None:
                remove_unless_in_use(logs.parent)
                os.close(lock)
