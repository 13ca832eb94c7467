"""One client's terminal, for as long as a host draws on it."""

import asyncio
import contextlib
import os
import signal
import time
import traceback
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Literal, NamedTuple

from tui_agent.base.errors import ConfigError
from tui_agent.base.folders import state_folder, write_private
from tui_agent.host.link import Link
from tui_agent.host.protocol import Message
from tui_agent.ui.app import AgentApp
from tui_agent.ui.hosting import client_runner
from tui_agent.ui.tty.driver import show_on
from tui_agent.ui.tty.modes import POP_TITLE
from tui_agent.ui.tty.tty import Tty

# What belongs to the terminal rather than to the conversation, and so changes with each attach.
TERMINAL_VARIABLES = (
    "TERM COLORTERM TERM_PROGRAM TERM_PROGRAM_VERSION LC_TERMINAL KITTY_WINDOW_ID VTE_VERSION "
    "NO_COLOR TMUX TMUX_PANE STY DISPLAY WAYLAND_DISPLAY XAUTHORITY VISUAL EDITOR "
    "SSH_AUTH_SOCK SSH_CONNECTION SSH_TTY"
).split()

_CRASHES = 3  # this many, within these seconds, and the screen is given up
_CRASH_SECONDS = 30
_DRAIN_SECONDS = 1


class Departure(NamedTuple):
    """Why a screen closes, and what its client is told."""

    kind: Literal["detach", "hangup", "quit"]
    code: int = 0
    text: str = ""
    error: str = ""
    arguments: Sequence[str] = ()  # of the `tui-agent` that the client starts next
    restored: bool = False


class Attachment:
    def __init__(self, link: Link, descriptor: int, draft: str) -> None:
        self.link = link
        self.draft = draft
        self.app: AgentApp | None = None
        self._tty = Tty(descriptor, on_gone=self._hang_up)
        self._departure: Departure | None = None
        self._leaving = asyncio.Event()
        self._program: asyncio.Future[Message] | None = None
        self._crashes: list[float] = []
        self._listening = asyncio.create_task(self._listen())

    def leave(self, departure: Departure) -> None:
        """Closes the screen. The first reason counts, except that a quit outweighs the others."""
        if self._departure is None or (departure.kind == "quit" and self._departure.kind != "quit"):
            self._departure = departure
        self._leaving.set()
        self._end_program({"code": 1})

    async def show(
        self, make_app: Callable[[str], AgentApp], on_crash: Callable[[str], None]
    ) -> object:
        """Shows the app that `make_app` makes from a draft, and a new one after each crash.

        Returns the app's result. `on_crash` gets the words that tell the user of a crash.
        """
        client_runner.set(self._run_in_client)
        while True:
            result, fault = await self._show_once(make_app)
            if fault is None:
                return result
            if isinstance(fault, ConfigError):  # such as a key that is bound twice
                self.leave(Departure("detach", code=fault.exit_code, error=str(fault)))
                return None
            report = await asyncio.to_thread(log_crash, fault)
            words = f"The screen crashed ({fault!r}). The details are in {report}."
            on_crash(words)
            if self._crashes_too_often():
                self.leave(Departure("detach", code=1, error=words))
            if self.is_leaving:
                return None

    @property
    def is_leaving(self) -> bool:
        return self._departure is not None

    async def close(self) -> Departure:
        """Gives the terminal back. With no other reason to leave, the user has quit."""
        restored = await self._tty.drain(_DRAIN_SECONDS)
        self._tty.close()
        self._listening.cancel()
        return (self._departure or Departure("quit"))._replace(restored=restored)

    async def _run_in_client(self, command: Sequence[str], environment: Mapping[str, str]) -> int:
        """Has the client run a program, since only its children can control the terminal."""
        await self._tty.drain(_DRAIN_SECONDS)
        if self.is_leaving:
            return 1
        self._program = asyncio.get_running_loop().create_future()
        self.link.send("run", command=list(command), environment=dict(environment))
        outcome = await self._program
        if error := outcome.get("error"):
            raise OSError(error)
        return int(outcome.get("code", 1))

    async def _show_once(
        self, make_app: Callable[[str], AgentApp]
    ) -> tuple[object, Exception | None]:
        try:
            self.app = app = make_app(self.draft)
            try:
                result = await show_on(app, self._tty, self._leaving)
            finally:
                self.app = None
                self.draft = app.draft
                if app.main_view.terminal.title:
                    self._tty.write(POP_TITLE)
        except Exception as fault:  # whatever the screen does, the work goes on
            return None, fault
        return result, app.fault

    def _crashes_too_often(self) -> bool:
        now = time.monotonic()
        self._crashes = [when for when in self._crashes if now - when < _CRASH_SECONDS]
        self._crashes.append(now)
        return len(self._crashes) >= _CRASHES

    async def _listen(self) -> None:
        while message := await self.link.receive():
            if message["type"] == "resize":
                self._tty.on_resized()
            elif message["type"] == "ran":
                self._end_program(message)
            elif message["type"] == "signal" and message.get("number") == signal.SIGHUP:
                self._hang_up()
            elif message["type"] == "signal":
                self.leave(Departure("quit", code=128 + message.get("number", 0)))
        if self._tty.has_hung_up():
            self._hang_up()
        elif not self.is_leaving:  # the client was killed
            self.leave(Departure("quit", code=128 + signal.SIGKILL))

    def _hang_up(self) -> None:
        self.leave(Departure("hangup", code=128 + signal.SIGHUP))

    def _end_program(self, outcome: Message) -> None:
        if self._program and not self._program.done():
            self._program.set_result(outcome)


def adopt_environment(clients: Mapping[str, str]) -> dict[str, str | None]:
    """Takes the variables that describe the terminal from the client's, and gives them."""
    for name in TERMINAL_VARIABLES:
        if name in clients:
            os.environ[name] = clients[name]
        else:
            os.environ.pop(name, None)
    return {name: clients.get(name) for name in TERMINAL_VARIABLES}


def log_crash(fault: BaseException) -> Path:
    """Writes a traceback, without any local variable, and gives the file."""
    report = state_folder() / "crash.txt"
    with contextlib.suppress(OSError):
        write_private(report, "".join(traceback.format_exception(fault)).encode(errors="replace"))
    return report
