"""The hosts that are running.

Each has a folder under the state folder, which the sandbox hides. The folder holds the host's
socket and a record of its state, and the host keeps it locked. So the list needs no answer from a
busy host, and a folder that is not locked was left by a dead one, and is removed.
"""

import contextlib
import fcntl
import json
import os
import shutil
import socket
import struct
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from tui_agent.base.folders import private, state_folder, write_private
from tui_agent.base.locks import mark_in_use, remove_unless_in_use
from tui_agent.base.text.visible import one_line
from tui_agent.base.text.words import clock_time, plural

WORKING = "working"
NEEDS_YOU = "needs you"
IDLE = "idle"

_RECORD = "host.json"
_SOCKET = "socket"
_LONGEST_ADDRESS = 100
_SOL_LOCAL = 0  # macOS
_LOCAL_PEERCRED = 1
_LOCAL_PEERPID = 2


class HostRecord(NamedTuple):
    """What a host says of itself. Other versions read it, so fields are only ever added."""

    name: str = ""  # of its folder
    pid: int = 0
    conversation: str = ""
    workspace: str = ""
    checkout: str = ""  # the workspace, or for a worktree the one that it was made from
    worktree: str = ""
    title: str = ""
    state: str = IDLE
    sessions: int = 0  # that are live
    attached: bool = False
    updated: float = 0  # when its state last changed
    jobs: int = 0  # processes that a kept run left in the background
    limited_until: float | None = None  # while its turn waits for a usage limit to end
    cost: float | None = None  # of the conversation so far, in dollars

    @property
    def label(self) -> str:
        return self.title or "(no message yet)"

    @property
    def summary(self) -> str:
        if self.limited_until:
            return f"usage limit, goes on at {clock_time(self.limited_until)}"
        if self.sessions:
            return f"{self.state}, {plural(self.sessions, 'session')}"
        if self.jobs:
            return f"{self.state}, {plural(self.jobs, 'background job')}"
        return self.state

    @property
    def has_work(self) -> bool:
        return self.state != IDLE or self.sessions > 0 or self.jobs > 0


class Peer(NamedTuple):
    user: int
    process: int


def hosts_folder(state: Path | None = None) -> Path:
    return (state or state_folder()) / "hosts"


def running(state: Path | None = None) -> list[HostRecord]:
    """The live hosts, with the one that was last active first."""
    records = []
    for path in hosts_folder(state).glob(f"*/{_RECORD}"):
        with contextlib.suppress(OSError, ValueError):
            if _is_locked(path.parent):
                records.append(_read(path))
            else:
                remove_unless_in_use(path.parent)
    return sorted(records, key=lambda record: record.updated, reverse=True)


def find(conversation: str) -> HostRecord | None:
    return next((record for record in running() if record.conversation == conversation), None)


def still_running() -> str:
    """Names the work that goes on where nobody sees it. Nothing if there is none."""
    lines = [
        f"  {host.conversation}  {host.summary}  {one_line(host.label, 60)}"
        for host in running()
        if host.has_work and not host.attached and host.pid != os.getpid()
    ]
    return "\n".join(["Still running in the background:", *lines]) if lines else ""


def connect(record: HostRecord) -> socket.socket | None:
    """A connection to a host, or None if it has gone."""
    connection = socket.socket(socket.AF_UNIX)
    try:
        with _address(hosts_folder() / record.name) as address:
            connection.connect(address)
    except (FileNotFoundError, ConnectionError):
        connection.close()
        return None
    return connection


def peer_of(connection: socket.socket) -> Peer:
    """Who is at the other end, by the kernel's word."""
    if sys.platform == "linux":
        credentials = connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12)
        process, user, _ = struct.unpack("iII", credentials)
    else:
        credentials = connection.getsockopt(_SOL_LOCAL, _LOCAL_PEERCRED, 128)
        _, user = struct.unpack_from("II", credentials)
        process = connection.getsockopt(_SOL_LOCAL, _LOCAL_PEERPID)
    return Peer(user, process)


class Registration:
    """This process's own entry in the registry, and its listening socket."""

    def __init__(self) -> None:
        private(state_folder())
        private(hosts_folder())
        self.name = os.urandom(4).hex()
        self._folder = private(hosts_folder() / self.name)
        # Others look only at folders that have a record, and that is written after the lock.
        self._lock = os.open(self._folder, os.O_RDONLY)
        fcntl.flock(self._lock, fcntl.LOCK_EX)
        self._mark = mark_in_use(self._folder)
        self.listener = socket.socket(socket.AF_UNIX)
        with _address(self._folder) as address:
            self.listener.bind(address)
        (self._folder / _SOCKET).chmod(0o600)
        self.listener.listen()

    def publish(self, record: HostRecord) -> None:
        write_private(self._folder / _RECORD, json.dumps(record._asdict()).encode())

    def close(self) -> None:
        os.close(self._mark)
        shutil.rmtree(self._folder, ignore_errors=True)
        self.listener.close()
        os.close(self._lock)


def _read(path: Path) -> HostRecord:
    fields = json.loads(path.read_bytes())
    return HostRecord(**{name: fields[name] for name in HostRecord._fields if name in fields})


def _is_locked(folder: Path) -> bool:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        # Shared, so that two who look at once do not take each other for the host.
        fcntl.flock(descriptor, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except BlockingIOError:
        return True
    finally:
        os.close(descriptor)
    return False


@contextlib.contextmanager
def _address(folder: Path) -> Iterator[str]:
    """The address of the socket in `folder`. On Linux, too long a path gets a short alias."""
    path = folder / _SOCKET
    if len(bytes(path)) <= _LONGEST_ADDRESS or sys.platform != "linux":
        yield str(path)
        return
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        yield f"/proc/self/fd/{descriptor}/{_SOCKET}"
    finally:
        os.close(descriptor)
