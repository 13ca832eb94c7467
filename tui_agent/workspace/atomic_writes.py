"""Replaces files in one step, and leaves nothing in the workspace if the app is killed.

New contents go to a file that has no name yet (Linux's O_TMPFILE), made in the target's folder so
that it inherits that folder's group and ACL. It is then named in our state folder, and renamed
into place. Where that cannot be done, the name lies beside the target, and a link in the state
folder points to it, so that the next writer can remove what a crash left.

That state folder is also the lock that lets one instance write at a time.
"""

import contextlib
import os
import stat
from collections.abc import Callable, Iterator
from pathlib import Path

from tui_agent.base.folders import private, state_folder
from tui_agent.base.locks import locked

_PREFIX = ".tui-agent-"


class Drafts:
    """Spare names for files on their way in or out. `drafting` gives one, and cleans up."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def write(self, target: Path, data: bytes, mode: int | None, durable: bool = True) -> Path:
        """Writes a file that can be renamed to `target`, and gives it that file's owner.

        With no `mode`, it gets that of any new file.
        """
        try:
            flags = os.O_WRONLY | getattr(os, "O_TMPFILE", 0)
            descriptor = os.open(target.parent, flags, 0o666)
        except OSError:  # not Linux, or not this file system
            return self._write_named(target, data, mode, durable)
        try:
            _fill(descriptor, target, data, mode, durable)
            return self._name(target, lambda name: _link_descriptor(descriptor, name))
        except FileNotFoundError:  # there is no /proc
            return self._write_named(target, data, mode, durable)
        finally:
            os.close(descriptor)

    def link(self, target: Path, to: str) -> Path:
        """Makes a symbolic link that can be renamed to `target`."""
        name = self._beside(target)
        name.symlink_to(to)
        return name

    def keep(self, path: Path) -> Path:
        """Gives a file a spare name, from which it can be renamed back."""
        try:
            return self._name(path, lambda name: os.link(path, name, follow_symlinks=False))
        except OSError:  # a file system without hard links
            return path.rename(self._beside(path))

    def clear(self) -> None:
        """Removes every spare name."""
        for path in self._folder.iterdir():
            if path.suffix == ".beside":
                with contextlib.suppress(OSError):
                    path.readlink().unlink()
            path.unlink()

    def _write_named(self, target: Path, data: bytes, mode: int | None, durable: bool) -> Path:
        name = self._beside(target)
        descriptor = os.open(name, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o666)
        try:
            _fill(descriptor, target, data, mode, durable)
        finally:
            os.close(descriptor)
        return name

    def _name(self, target: Path, link: Callable[[Path], None]) -> Path:
        name = self._folder / os.urandom(6).hex()
        try:
            link(name)
        except OSError:  # the state folder is on another file system
            name = self._beside(target)
            link(name)
        return name

    def _beside(self, target: Path) -> Path:
        word = os.urandom(6).hex()
        name = target.with_name(_PREFIX + word)
        (self._folder / f"{word}.beside").symlink_to(name)
        return name


@contextlib.contextmanager
def drafting() -> Iterator[Drafts]:
    """Waits until no other instance is writing files."""
    folder = private(private(state_folder()) / "drafts")
    with locked(folder):
        drafts = Drafts(folder)
        drafts.clear()
        try:
            yield drafts
        finally:
            drafts.clear()


def remove_abandoned_drafts() -> None:
    with drafting():
        pass


def _fill(descriptor: int, target: Path, data: bytes, mode: int | None, durable: bool) -> None:
    with contextlib.suppress(FileNotFoundError, PermissionError):
        status = target.lstat()
        os.fchown(descriptor, status.st_uid, status.st_gid)
    with open(descriptor, "wb", closefd=False) as file:
        if mode is not None:
            os.fchmod(descriptor, stat.S_IMODE(mode) & 0o777)
        file.write(data)
    if mode is not None:  # writing clears the set-user-ID bit
        os.fchmod(descriptor, stat.S_IMODE(mode))
    if durable:
        os.fsync(descriptor)


def _link_descriptor(descriptor: int, name: Path) -> None:
    # Python calls linkat, which can follow the link in /proc, only when it is given a folder.
    os.link(f"/proc/self/fd/{descriptor}", name, src_dir_fd=descriptor, follow_symlinks=True)
