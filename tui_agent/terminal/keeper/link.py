"""The app's end of the socket to one keeper process.

Both ends send one JSON object a line. A request has an id, and gets one reply with that id, which
may bring descriptors along. Unasked, the keeper reports exits and the ports that its commands
listen on. It shares the sandbox with those commands, so all that it sends is checked, and a keeper
that breaks the protocol is cut off.
"""

import asyncio
import itertools
import json
import os
import signal
import socket
import subprocess
import weakref
from collections.abc import Sequence
from typing import Annotated, Any

import msgspec
from msgspec import Meta, Struct

from tui_agent.base.errors import ToolError
from tui_agent.base.observable import Signal

_LONGEST_REPORT = 1 << 16
_MOST_DESCRIPTORS = 8  # with one report
_CHILD_DESCRIPTORS = {"terminal": 2, "piped": 2, "captured": 3}
_GRACE_SECONDS = 0.5


class Owner(Struct, frozen=True):
    """The process that holds a socket."""

    child: int | None  # the id of the command that started it, if that can still be told
    process: str  # its name and pid, in words


class ListeningPort(Struct, frozen=True):
    address: str
    port: Annotated[int, Meta(ge=1, le=65535)]
    child: int


class _Reply(Struct, tag="reply"):
    id: int
    error: str | None = None
    owner: Owner | None = None
    idle: bool = False
    jobs: int = 0
    count: int = 0  # of the descriptors that came along


class _Exit(Struct, tag="exit"):
    id: int
    code: int


class _Listeners(Struct, tag="listeners"):
    listeners: list[ListeningPort]


_decode = msgspec.json.Decoder(_Reply | _Exit | _Listeners).decode
_Delivery = tuple[_Reply, list[int]]  # with its descriptors, which the receiver must close


class Child:
    """A process that a keeper started. `exited` gives its exit code, or None if the keeper died."""

    def __init__(self, link: "KeeperLink", child_id: int) -> None:
        self.id = child_id
        self.descriptors: list[int] = []
        self.exited: asyncio.Future[int | None] = asyncio.get_running_loop().create_future()
        self._link = link

    def signal(self, number: int) -> None:
        """Sends SIGINT to its process group, or any other signal to all that it started."""
        self._link.send({"do": "signal", "id": self.id, "signal": number})

    async def kill(self) -> None:
        """Ends it and all that it started. SIGTERM comes first, so that a server can clean up."""
        self.signal(signal.SIGTERM)
        try:
            await asyncio.wait([self.exited], timeout=_GRACE_SECONDS)
        finally:
            self.signal(signal.SIGKILL)
        await asyncio.wait([self.exited], timeout=5)


class KeeperLink:
    """Runs `command`, which is a keeper, and talks to it until either end closes the socket."""

    def __init__(self, command: Sequence[str]) -> None:
        self.closed = False
        self.closing: Signal[None] = Signal()
        self.listeners_changed: Signal[list[ListeningPort]] = Signal()
        self._loop = asyncio.get_running_loop()
        self._socket, theirs = socket.socketpair()
        # Spawned from the loop's own thread: bubblewrap dies with the thread that started it.
        with theirs:
            self._process = subprocess.Popen(
                command,
                stdin=theirs.fileno(),
                stdout=subprocess.DEVNULL,
                stderr=subprocess.PIPE,
                env={},
                start_new_session=True,
            )
        self._socket.setblocking(False)
        self._loop.add_reader(self._socket, self._receive)
        self._ids = itertools.count(1)
        self._waiting: dict[int, asyncio.Future[_Delivery]] = {}
        self._running: dict[int, Child] = {}
        self._children = weakref.WeakValueDictionary[int, Child]()  # the ended ones too
        self._descriptors: list[int] = []
        self._unread = b""
        self._unsent = bytearray()
        self._reaping: asyncio.Future[None] | None = None

    @property
    def pid(self) -> int:
        """The id of the process that was started: the sandbox's, if there is one."""
        return self._process.pid

    def child(self, child_id: int | None) -> Child | None:
        """Finds a child by its id, if it runs or somebody still holds it."""
        return None if child_id is None else self._children.get(child_id)

    async def spawn(self, request: dict[str, Any]) -> Child:
        """Has the keeper start a program. Raises `ToolError` if it cannot."""
        child = Child(self, next(self._ids))
        self._running[child.id] = child
        self._children[child.id] = child
        try:
            reply, child.descriptors = await _claim(self._request(child.id, request))
        except asyncio.CancelledError:
            child.signal(signal.SIGKILL)
            raise
        if reply.error is None and len(child.descriptors) == _CHILD_DESCRIPTORS[request["do"]]:
            return child
        self._running.pop(child.id, None)
        _close_all(child.descriptors)
        raise ToolError(f"Could not start {request['argv'][0]}: {reply.error}")

    def open_socket(self, address: str, listen_on: int | None = None) -> "PendingSocket":
        """Has the keeper make a TCP socket in its network, of the family of `address`.

        With `listen_on` it listens on that port of the address. The request is sent at once, so the
        socket is there for any command that is started afterwards.
        """
        request = {"do": "socket", "address": address, "port": listen_on}
        return PendingSocket(self._request(next(self._ids), request))

    async def find_owner(self, client_port: int, server_port: int) -> Owner | None:
        """Asks which of the keeper's descendants made the connection between these ports."""
        request = {"do": "owner", "client": client_port, "server": server_port}
        return (await self._ask(request)).owner

    async def is_idle(self) -> bool:
        return (await self._ask({"do": "idle"})).idle

    async def count_jobs(self) -> int:
        return (await self._ask({"do": "jobs"})).jobs

    def watch_ports(self) -> None:
        """Has the keeper report the ports that its commands listen on, to `listeners_changed`."""
        self.send({"do": "watch"})

    def send(self, request: dict[str, Any]) -> None:
        if not self.closed:
            self._unsent += json.dumps(request).encode() + b"\n"
            self._flush()

    def close(self) -> None:
        """Closes the socket, which makes the keeper kill its descendants and exit."""
        if self.closed:
            return
        self.closed = True
        self._loop.remove_reader(self._socket)
        self._loop.remove_writer(self._socket)
        self._socket.close()
        _close_all(self._descriptors)
        error = f"the keeper process ended. {self._last_words()}".strip()
        for request_id, waiting in self._waiting.items():
            if not waiting.done():
                waiting.set_result((_Reply(request_id, error), []))
        for child in self._running.values():
            child.exited.set_result(None)
        self._waiting.clear()
        self._running.clear()
        self._reaping = self._loop.run_in_executor(None, self._reap)
        self.closing.emit(None)

    async def wait_closed(self) -> None:
        if self._reaping:
            await self._reaping

    async def _ask(self, request: dict[str, Any]) -> _Reply:
        """Makes a request whose reply needs no descriptors."""
        reply, descriptors = await _claim(self._request(next(self._ids), request))
        _close_all(descriptors)
        return reply

    def _request(self, request_id: int, request: dict[str, Any]) -> asyncio.Future[_Delivery]:
        waiting: asyncio.Future[_Delivery] = self._loop.create_future()
        if self.closed:
            waiting.set_result((_Reply(request_id, "the keeper process ended."), []))
        else:
            self._waiting[request_id] = waiting
            self.send({**request, "id": request_id})
        return waiting

    def _reap(self) -> None:
        try:
            self._process.communicate(timeout=3)
        except subprocess.TimeoutExpired:
            self._process.kill()
            self._process.wait()

    def _last_words(self) -> str:
        assert self._process.stderr
        os.set_blocking(self._process.stderr.fileno(), False)
        return (self._process.stderr.read(500) or b"").decode(errors="replace").strip()

    def _flush(self) -> None:
        try:
            sent = self._socket.send(self._unsent)
        except BlockingIOError:
            sent = 0
        except OSError:
            self.close()
            return
        del self._unsent[:sent]
        if self._unsent:
            self._loop.add_writer(self._socket, self._flush)
        else:
            self._loop.remove_writer(self._socket)

    def _receive(self) -> None:
        try:
            data, descriptors, _, _ = socket.recv_fds(
                self._socket, _LONGEST_REPORT, _MOST_DESCRIPTORS
            )
            self._descriptors += descriptors
            *lines, self._unread = (self._unread + data).split(b"\n")
            for line in lines:
                self._take(_decode(line))
        except BlockingIOError:
            return
        except (ConnectionError, msgspec.DecodeError, LookupError):
            self.close()
            return
        overlong = len(self._unread) > _LONGEST_REPORT
        if not data or overlong or len(self._descriptors) > _MOST_DESCRIPTORS:
            self.close()

    def _take(self, report: _Reply | _Exit | _Listeners) -> None:
        if isinstance(report, _Exit):
            self._running.pop(report.id).exited.set_result(report.code)
        elif isinstance(report, _Listeners):
            self.listeners_changed.emit(report.listeners)
        else:
            self._take_reply(report)

    def _take_reply(self, reply: _Reply) -> None:
        waiting = self._waiting.pop(reply.id)
        descriptors = self._descriptors[: reply.count]
        del self._descriptors[: reply.count]
        if waiting.cancelled():
            _close_all(descriptors)
        else:
            for descriptor in descriptors:
                os.set_inheritable(descriptor, False)
                os.set_blocking(descriptor, False)
            waiting.set_result((reply, descriptors))
        if reply.count:
            self.send({"do": "received", "id": reply.id})


class PendingSocket:
    """A socket that the keeper has been asked for."""

    def __init__(self, answer: asyncio.Future[_Delivery]) -> None:
        self._answer = answer

    async def get(self) -> socket.socket:
        """Waits for the socket. Raises `OSError` if the keeper could not make it."""
        reply, descriptors = await _claim(self._answer)
        try:
            if len(descriptors) != 1:
                raise OSError(reply.error)
            made = socket.socket(fileno=descriptors[0])
        except OSError:
            _close_all(descriptors)
            raise
        made.setblocking(False)
        return made


async def _claim(waiting: asyncio.Future[_Delivery]) -> _Delivery:
    """Waits for an answer, and closes its descriptors if the caller is cancelled as it arrives."""
    try:
        return await waiting
    except asyncio.CancelledError:
        if not waiting.cancelled():
            _close_all(waiting.result()[1])
        raise


def _close_all(descriptors: list[int]) -> None:
    while descriptors:
        os.close(descriptors.pop())
