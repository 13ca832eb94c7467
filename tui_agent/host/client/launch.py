"""What `tui-agent` does before it becomes a thin client: it finds a host, or forks one."""

import json
import os
import signal
import socket
import sys
import termios
from collections.abc import Callable
from typing import NoReturn

from tui_agent.base.errors import AgentError, ConfigError
from tui_agent.host import registry
from tui_agent.host.client import relay
from tui_agent.host.protocol import Channel, Message
from tui_agent.host.registry import HostRecord
from tui_agent.terminal.keeper.helper import helper_command

ANSWER_SECONDS = 30


def fork_host(serve: Callable[[socket.socket], None], keep_streams: bool = False) -> Channel:
    """Starts a host, in a session of its own, that calls `serve` with its end of our connection.

    Call this before the heavy imports and before any thread starts. The host is a copy of this
    process, so it has the environment of the terminal that started it.
    """
    ours, theirs = socket.socketpair()
    if os.fork():
        theirs.close()
        return Channel(ours)
    try:
        os.setsid()
        ours.close()
        # Among these are the connections by which the client holds other hosts.
        os.closerange(3, theirs.fileno())
        os.closerange(theirs.fileno() + 1, os.sysconf("SC_OPEN_MAX"))
        if not keep_streams:
            drop_streams()
        signal.pthread_sigmask(signal.SIG_UNBLOCK, relay.SIGNALS)
        serve(theirs)
    except Exception as fault:  # such as a broken installation
        Channel(theirs).send("exit", code=1, error=f"The host failed ({fault!r}).")
    finally:
        os._exit(0)


def drop_streams() -> None:
    """Lets go of the standard streams, so that no terminal or pipe waits for this process."""
    nothing = os.open(os.devnull, os.O_RDWR)
    for stream in (0, 1, 2):
        os.dup2(nothing, stream)
    if nothing > 2:
        os.close(nothing)


def ask(host: HostRecord, kind: str, **fields: object) -> Message | None:
    """Sends a host one request, and returns its answer. None if the host has gone."""
    channel = _greeted_by(host)
    if channel is None:
        return None
    with channel.socket:
        channel.send(kind, None, **fields)
        return _answer(channel, host)


class Terminal:
    """The user's terminal, on its way to a host."""

    def __init__(self) -> None:
        if not (os.isatty(0) and os.isatty(1)):
            raise ConfigError(
                "The app needs a terminal. In a script or a pipe, use `tui-agent run PROMPT`."
            )
        relay.wait_for_foreground()
        self._modes = termios.tcgetattr(0)

    def attach(self, host: HostRecord, **request: object) -> None:
        """Becomes the client of a running host. It returns only if that host has gone."""
        if channel := _greeted_by(host):
            self._offer(channel, request)
            self._become_client(channel)

    def start(self, serve: Callable[[socket.socket], None], **request: object) -> NoReturn:
        """Becomes the client of a new host."""
        channel = fork_host(serve)
        self._offer(channel, request)
        self._become_client(channel)

    def _offer(self, channel: Channel, request: dict[str, object]) -> None:
        # From here on, dying of a signal would look like kill -9, and would end the host.
        signal.pthread_sigmask(signal.SIG_BLOCK, relay.SIGNALS)
        descriptor = _reopen_terminal()
        channel.send("attach", descriptor, environment=dict(os.environ), **request)
        os.close(descriptor)

    def _become_client(self, channel: Channel) -> NoReturn:
        """Replaces this process with a fresh Python, which sheds the command line's memory."""
        channel.socket.settimeout(None)
        channel.socket.set_inheritable(True)
        modes = json.dumps(self._modes, default=ord)
        command = [*helper_command(relay.__name__), str(channel.socket.fileno()), modes]
        os.execv(sys.executable, command)


def _reopen_terminal() -> int:
    """A descriptor of our own, so that making it non-blocking does not touch the shell's."""
    flags = os.O_RDWR | os.O_NOCTTY | os.O_NONBLOCK
    try:
        return os.open(os.ttyname(0), flags)
    except OSError:  # after `su`, the device belongs to another user
        return os.open("/dev/tty", flags)


def _greeted_by(host: HostRecord) -> Channel | None:
    """A connection to a host that is ready for a request. None if the host has gone."""
    connection = registry.connect(host)
    if connection is None:
        return None
    channel = Channel(connection)
    greeting = _answer(channel, host)
    if greeting and greeting["type"] == "ready":
        return channel
    connection.close()
    if greeting:
        raise AgentError(greeting.get("error", "The host refused the connection."))
    return None


def _answer(channel: Channel, host: HostRecord) -> Message | None:
    channel.socket.settimeout(ANSWER_SECONDS)
    try:
        return channel.receive()
    except TimeoutError:
        raise AgentError(
            f"Conversation {host.conversation} does not answer. `kill -9 {host.pid}` ends it."
        ) from None
