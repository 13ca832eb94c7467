"""The process that stays in the user's terminal while a host draws on it.

The terminal is not the host's controlling terminal. So the client passes on resizes and signals,
runs the programs that need the terminal, and puts the terminal's modes back if the host cannot.
It lasts as long as the screen, so it imports next to nothing.
"""

import contextlib
import json
import os
import select
import signal
import socket
import subprocess
import sys
import termios
from typing import Any

from tui_agent.host.protocol import Channel, Message
from tui_agent.terminal.keeper.process_tree import reap, terminate_with_parent
from tui_agent.ui.tty.modes import RESET

SIGNALS = (
    signal.SIGHUP,
    signal.SIGINT,
    signal.SIGTERM,
    signal.SIGWINCH,
    signal.SIGCHLD,
    signal.SIGALRM,
)
HOST_DIED = "The process that ran this conversation has died. `tui-agent -c` goes on with it."

_PATIENCE_SECONDS = 20  # for a host to answer a signal
_TERMINAL = 0


class Client:
    """Does in the terminal what its host asks.

    `modes` are the terminal's own, from before the host took it.
    """

    def __init__(self, channel: Channel, modes: list[Any]) -> None:
        self._channel = channel
        self._modes = modes
        self._program: subprocess.Popen[bytes] | None = None  # the one that has the terminal

    def follow(self) -> Message:
        """Serves the host until it lets go of the terminal, and returns its last message."""
        connection = self._channel.socket.fileno()
        signals = _signal_pipe()
        while True:
            is_open = True
            ready, _, _ = select.select([connection, signals], [], [])
            if connection in ready:
                is_open = self._channel.read()
            while self._channel.messages:
                message = self._channel.messages.popleft()
                if message["type"] in ("exit", "open"):
                    return message
                if message["type"] == "run":
                    self._start(message["command"], message.get("environment"))
            if not is_open:
                return {"type": "exit", "code": 1, "error": HOST_DIED}
            if signals in ready:
                for number in os.read(signals, 256):
                    if number == signal.SIGALRM:
                        return {"type": "exit", "code": 1, "error": "The host does not answer."}
                    self._on_signal(number)

    def take_back(self, restored: bool) -> None:
        """Ends the program that has the terminal, and mends what the host left."""
        if self._program is not None:
            self._program.send_signal(signal.SIGHUP)
            restored = False
        if not restored:
            with contextlib.suppress(OSError, termios.error):
                termios.tcsetattr(_TERMINAL, termios.TCSANOW, self._modes)
                os.write(1, RESET.encode())

    def _on_signal(self, number: int) -> None:
        if number == signal.SIGWINCH:
            self._channel.send("resize")
        elif number == signal.SIGCHLD:
            self._reap()
        elif number == signal.SIGINT and self._program is not None:
            pass  # that one was for the program
        else:
            self._channel.send("signal", number=number)
            signal.alarm(_PATIENCE_SECONDS)

    def _start(self, command: list[str], environment: dict[str, str] | None) -> None:
        # Ctrl-Z in the editor must stop us too, or the shell would not take over.
        signal.signal(signal.SIGTSTP, signal.SIG_DFL)
        try:
            self._program = subprocess.Popen(
                command, env=environment, preexec_fn=terminate_with_parent
            )
        except (OSError, ValueError) as error:
            signal.signal(signal.SIGTSTP, signal.SIG_IGN)
            self._channel.send("ran", error=str(error))

    def _reap(self) -> None:
        """Collects the program, and any host that we forked and that has ended."""
        for pid, code in reap():
            if self._program and pid == self._program.pid:
                self._program = None
                wait_for_foreground()
                signal.signal(signal.SIGTSTP, signal.SIG_IGN)
                self._channel.send("ran", code=code)


def wait_for_foreground() -> None:
    """Sets the terminal's modes to what they are, for which job control stops a background job."""
    with contextlib.suppress(termios.error):
        termios.tcsetattr(_TERMINAL, termios.TCSANOW, termios.tcgetattr(_TERMINAL))


def report(message: Message) -> int:
    """Prints what a host's `exit` says, and returns its code."""
    with contextlib.suppress(OSError):  # the terminal may be gone
        if text := message.get("text"):
            os.write(1, f"{text}\n".encode(errors="replace"))
        if error := message.get("error"):
            os.write(2, f"tui-agent: {error}\n".encode(errors="replace"))
    return int(message.get("code", 1))


def _signal_pipe() -> int:
    """A descriptor from which each signal that we get can be read, as a byte."""
    reader, writer = os.pipe()
    os.set_blocking(writer, False)
    signal.set_wakeup_fd(writer)
    for number in SIGNALS:
        signal.signal(number, lambda *_: None)
    signal.signal(signal.SIGTSTP, signal.SIG_IGN)  # the host would draw on over the shell
    signal.pthread_sigmask(signal.SIG_UNBLOCK, SIGNALS)
    return reader


def _open_another(message: Message, connection: socket.socket) -> None:
    """Becomes a new `tui-agent`. Signals wait until that one has a host to pass them to."""
    signal.pthread_sigmask(signal.SIG_BLOCK, SIGNALS)
    signal.signal(signal.SIGTSTP, signal.SIG_DFL)
    connection.set_inheritable(bool(message.get("hold")))
    os.execv(sys.executable, [sys.executable, "-P", "-m", "tui_agent", *message["arguments"]])


def main() -> None:
    """Takes the descriptor of the host's socket, and the terminal's modes, from the arguments."""
    with contextlib.suppress(OSError), open("/proc/self/comm", "w") as name:
        name.write("tui-agent")
    connection = socket.socket(fileno=int(sys.argv[1]))
    connection.set_inheritable(False)
    client = Client(Channel(connection), json.loads(sys.argv[2]))
    message = client.follow()
    client.take_back(bool(message.get("restored")))
    if message["type"] == "open":
        _open_another(message, connection)
    sys.exit(report(message))
