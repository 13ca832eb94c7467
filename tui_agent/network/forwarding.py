"""Lets the user's browser reach the servers in one sandbox.

The keeper reports the ports that its commands listen on. For each, the app listens on the user's
127.0.0.1, and joins every connection to a socket that the keeper made inside. Only bytes are
copied, so any protocol works, WebSockets included.
"""

import asyncio
import contextlib
import errno
import socket
from collections.abc import Callable, Collection

from tui_agent.base.tasks import Tasks
from tui_agent.network.streams import Room, Stream, connect_socket, join
from tui_agent.terminal.keeper.link import Child, KeeperLink, ListeningPort
from tui_agent.terminal.session import Session

_MOST_FORWARDS = 32
_RESTART_SECONDS = 5.0  # how long a forward waits for a server that reloads itself
_ANY_ADDRESS = {"0.0.0.0": "127.0.0.1", "::": "::1"}


class _Forward:
    """One port of a session, served on the socket `outside` until `close`."""

    def __init__(
        self,
        link: KeeperLink,
        listener: ListeningPort,
        session: Session,
        outside: socket.socket,
        room: Room,
        tasks: Tasks,
    ) -> None:
        self.listener = listener
        self.session = session
        self.expiry: asyncio.TimerHandle | None = None  # set while nothing listens inside
        self._link = link
        self._outside = outside
        self._serving = tasks.start(room.serve(outside, self._pass_in))
        self._serving.add_done_callback(lambda _: outside.close())  # even if it never began
        session.traffic.add_forward(listener.port, f"http://localhost:{outside.getsockname()[1]}")

    def cancel_expiry(self) -> None:
        if self.expiry:
            self.expiry.cancel()
            self.expiry = None

    def close(self) -> None:
        self.cancel_expiry()
        with contextlib.suppress(OSError):
            self._outside.shutdown(socket.SHUT_RDWR)  # frees the port at once, for a new server
        self._serving.cancel()
        self.session.traffic.remove_forward(self.listener.port)

    async def _pass_in(self, client: Stream) -> None:
        address = _ANY_ADDRESS.get(self.listener.address, self.listener.address)
        inside = await self._link.open_socket(address).get()
        await connect_socket(inside, address, self.listener.port)
        with await Stream.over(inside) as server:
            await join(client, server)


class Forwarder:
    """Forwards each port on which a sandbox's commands listen.

    `reserved` gives the ports on the user's side that a sandboxed server must never get.
    """

    def __init__(
        self,
        link: KeeperLink,
        session_of: Callable[[Child | None], Session | None],
        reserved: Callable[[], Collection[int]],
        room: Room,
        tasks: Tasks,
    ) -> None:
        self._link = link
        self._session_of = session_of
        self._reserved = reserved
        self._room = room
        self._tasks = tasks
        self._forwards: dict[int, _Forward] = {}  # by the port inside
        link.listeners_changed.subscribe(self._update)
        link.closing.subscribe(lambda _: self._close_all())
        link.watch_ports()

    def _update(self, listeners: list[ListeningPort]) -> None:
        by_port = {listener.port: listener for listener in listeners}
        for port, forward in list(self._forwards.items()):
            listener = by_port.get(port)
            if listener is None:
                self._await_restart(forward)
            elif listener.child == forward.listener.child:
                forward.listener = listener
                forward.cancel_expiry()
            else:
                self._close(forward)
        for port, listener in by_port.items():
            if port not in self._forwards and len(self._forwards) < _MOST_FORWARDS:
                self._open(listener)

    def _open(self, listener: ListeningPort) -> None:
        session = self._session_of(self._link.child(listener.child))
        if session is None or not _is_address(listener.address):
            return
        try:
            outside = _listen(listener.port, self._reserved())
        except OSError as error:
            session.traffic.note_failure(
                f"port {listener.port} cannot be forwarded: {error.strerror}"
            )
            return
        forward = _Forward(self._link, listener, session, outside, self._room, self._tasks)
        self._forwards[listener.port] = forward
        session.child.exited.add_done_callback(lambda _: self._close_if_idle(forward))

    def _await_restart(self, forward: _Forward) -> None:
        if not forward.session.live:
            self._close(forward)
        elif forward.expiry is None:
            loop = asyncio.get_running_loop()
            forward.expiry = loop.call_later(_RESTART_SECONDS, self._close, forward)

    def _close_if_idle(self, forward: _Forward) -> None:
        """Ends a forward with its session, unless a job in the background still listens."""
        if forward.expiry:
            self._close(forward)

    def _close(self, forward: _Forward) -> None:
        del self._forwards[forward.listener.port]
        forward.close()

    def _close_all(self) -> None:
        for forward in list(self._forwards.values()):
            self._close(forward)


def _is_address(text: str) -> bool:
    """The keeper's word is checked: a name here would be looked up outside the sandbox."""
    try:
        socket.inet_pton(socket.AF_INET6 if ":" in text else socket.AF_INET, text)
    except (OSError, ValueError):
        return False
    return True


def _listen(wanted: int, reserved: Collection[int]) -> socket.socket:
    """Listens on the user's 127.0.0.1: on the wanted port if that is free, or else on another."""
    if wanted not in reserved and not _is_taken_on_ipv6(wanted):
        with contextlib.suppress(OSError):
            return socket.create_server(("127.0.0.1", wanted))
    with contextlib.ExitStack() as passed_over:
        while True:
            listener = socket.create_server(("127.0.0.1", 0))
            if listener.getsockname()[1] not in reserved:
                return listener
            passed_over.enter_context(listener)


def _is_taken_on_ipv6(port: int) -> bool:
    """A browser tries ::1 first for `localhost`, and would find the user's own server there."""
    try:
        with socket.socket(socket.AF_INET6) as probe:
            probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            probe.bind(("::1", port))
    except OSError as error:
        return error.errno == errno.EADDRINUSE
    return False
