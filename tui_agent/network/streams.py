"""Accepts connections, and copies bytes between two of them."""

import asyncio
import contextlib
import itertools
import resource
import socket
import struct
import time
from collections.abc import Awaitable, Callable, Sequence
from typing import Any, Self

from tui_agent.base.tasks import Tasks

_CHUNK = 1 << 18
_LONGEST_HEAD = 1 << 18
_MOST_CONNECTIONS = 2000  # in one room
# A connection takes two, so two rooms leave a third to the rest of the app.
_DESCRIPTORS_A_PLACE = 6
_ABANDONED_SECONDS = 2.0
_LOOK_SECONDS = 0.25
_CONNECT_SECONDS = 30.0
_NEXT_ADDRESS_SECONDS = 0.25


class _Reader(asyncio.StreamReader):
    """A reader that tells of the peer's hang-up without being read."""

    hung_up = False

    def feed_eof(self) -> None:
        self.hung_up = True
        super().feed_eof()

    def set_exception(self, error: Exception) -> None:
        self.hung_up = True
        super().set_exception(error)


class Stream:
    """One TCP connection. As a context manager, it is closed at the end."""

    def __init__(self, reader: _Reader, writer: asyncio.StreamWriter) -> None:
        self.reader = reader
        self.writer = writer
        self._last_sent = time.monotonic()

    @classmethod
    async def over(cls, connected: socket.socket, **tls: Any) -> Self:
        """Takes over a connected socket. `tls` are the options of `create_connection`."""
        loop = asyncio.get_running_loop()
        # asyncio does this only for sockets that were made with the protocol named.
        with contextlib.suppress(OSError):
            connected.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        reader = _Reader(limit=_CHUNK)
        protocol = asyncio.StreamReaderProtocol(reader)
        transport, _ = await loop.create_connection(lambda: protocol, sock=connected, **tls)
        return cls(reader, asyncio.StreamWriter(transport, protocol, reader, loop))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        if kind is None:
            self.writer.close()
        elif issubclass(kind, OSError):
            self.reset()
        else:
            self.writer.transport.abort()

    def reset(self) -> None:
        """Breaks it off, so that the peer does not take a cut answer for a whole one."""
        with contextlib.suppress(OSError):
            connection = self.writer.get_extra_info("socket")
            if connection is not None:
                connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        self.writer.transport.abort()

    @property
    def seems_abandoned(self) -> bool:
        """Whether the peer has hung up, and is sent nothing. It may yet be waiting to read."""
        return self.reader.hung_up and time.monotonic() - self._last_sent > _ABANDONED_SECONDS

    @property
    def ports(self) -> tuple[int, int]:
        """The peer's port, and ours. Raises `OSError` if the peer left before it was accepted."""
        peer = self.writer.get_extra_info("peername")
        if peer is None:
            raise ConnectionResetError
        return peer[1], self.writer.get_extra_info("sockname")[1]

    async def send(self, data: bytes) -> None:
        self._last_sent = time.monotonic()
        self.writer.write(data)
        await self.writer.drain()

    async def read_head(self) -> bytes:
        """Reads an HTTP head. If the stream ends first, or it is too long, gives what was read."""
        head = bytearray()
        try:
            while not is_whole_head(head) and len(head) < _LONGEST_HEAD:
                head += await self.reader.readuntil(b"\n")
        except asyncio.IncompleteReadError as error:
            head += error.partial
        except asyncio.LimitOverrunError:  # the long line is left to be read
            pass
        return bytes(head)


def is_whole_head(head: bytes | bytearray) -> bool:
    """Whether it ends in an empty line. Programs that are written by hand end lines with LF."""
    return head.endswith((b"\n\r\n", b"\n\n"))


class Room:
    """Bounds the connections of several listeners, which would use up the app's descriptors.

    When it is full, abandoned connections give way. If there are none, `on_full` is told its size,
    and newcomers wait in their listener's backlog.
    """

    def __init__(self, on_full: Callable[[int], None] = lambda _: None) -> None:
        descriptors, _ = resource.getrlimit(resource.RLIMIT_NOFILE)
        self._size = min(descriptors // _DESCRIPTORS_A_PLACE, _MOST_CONNECTIONS)
        self._on_full = on_full
        self._attending: dict[asyncio.Task[None], Stream] = {}
        self._places = asyncio.Semaphore(self._size)

    async def serve(
        self, listener: socket.socket, handle: Callable[[Stream], Awaitable[None]]
    ) -> None:
        """Handles each connection to `listener`. When cancelled, it closes them all, and it."""
        loop = asyncio.get_running_loop()
        connections = Tasks()
        listener.setblocking(False)
        try:
            while True:
                try:
                    connected, _ = await loop.sock_accept(listener)
                    client = await Stream.over(connected)
                except OSError:  # the app is out of descriptors, or the client has already gone
                    await asyncio.sleep(0.1)
                    continue
                try:
                    await self._wait_for_place()
                except asyncio.CancelledError:
                    client.reset()
                    raise
                task = connections.start(_attend(client, handle))
                self._attending[task] = client
                task.add_done_callback(self._free_place)
        finally:
            listener.close()
            await connections.aclose()

    async def _wait_for_place(self) -> None:
        for looks in itertools.count(1):
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(_LOOK_SECONDS):
                    await self._places.acquire()
                return
            for task, client in self._attending.items():
                if client.seems_abandoned:
                    client.reset()
                    task.cancel()
            if looks * _LOOK_SECONDS > 2 * _ABANDONED_SECONDS:
                self._on_full(self._size)

    def _free_place(self, task: asyncio.Task[None]) -> None:
        self._attending.pop(task).writer.close()  # even if it never began
        self._places.release()


async def _attend(client: Stream, handle: Callable[[Stream], Awaitable[None]]) -> None:
    with contextlib.suppress(OSError), client:
        await handle(client)


async def connect(addresses: Sequence[str], port: int) -> socket.socket:
    """Connects to the first of these addresses that answers. Raises `OSError` if none does.

    Each gets a short head start, so a family of addresses that is broken costs little.
    """
    attempts = [
        asyncio.create_task(_connect_after(index * _NEXT_ADDRESS_SECONDS, address, port))
        for index, address in enumerate(addresses)
    ]
    winner: socket.socket | None = None
    errors: list[OSError] = []
    try:
        async with asyncio.timeout(_CONNECT_SECONDS):
            for attempt in asyncio.as_completed(attempts):
                try:
                    winner = await attempt
                except OSError as error:
                    errors.append(error)
                else:
                    return winner
        raise errors[0]
    finally:
        for task in attempts:
            if not task.cancel() and not task.exception() and task.result() is not winner:
                task.result().close()


async def _connect_after(seconds: float, address: str, port: int) -> socket.socket:
    await asyncio.sleep(seconds)
    family = socket.AF_INET6 if ":" in address else socket.AF_INET
    return await connect_socket(socket.socket(family), address, port)


async def connect_socket(fresh: socket.socket, address: str, port: int) -> socket.socket:
    """Connects a socket, and closes it if that fails."""
    try:
        fresh.setblocking(False)
        await asyncio.get_running_loop().sock_connect(fresh, (address, port))
    except BaseException:
        fresh.close()
        raise
    return fresh


async def copy(source: Stream, target: Stream) -> None:
    """Copies until `source` ends, and passes that end on. Raises `OSError` if either breaks."""
    while data := await source.reader.read(_CHUNK):
        await target.send(data)
    if target.writer.can_write_eof():
        target.writer.write_eof()


async def join(client: Stream, server: Stream) -> None:
    """Copies both ways, until both have ended."""
    await exchange(client, server, copy(server, client))


async def exchange(client: Stream, server: Stream, download: Awaitable[None]) -> None:
    """Copies what the client sends, while `download` passes on what the server does."""

    async def upload() -> None:
        # A server may answer and close before it has read all. That answer must still arrive.
        with contextlib.suppress(OSError):
            await copy(client, server)
        if client.reader.exception():
            server.reset()

    uploading = asyncio.create_task(upload())
    try:
        await download
        await uploading
    finally:
        uploading.cancel()
