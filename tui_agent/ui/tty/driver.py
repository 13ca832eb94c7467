"""Runs a Textual app on any terminal, from the event loop alone.

Textual's own driver uses the process's standard streams and two threads, and waits for ever once
its terminal has gone or stalled.
"""

import asyncio
import codecs
import contextlib
import os
from collections.abc import Iterable
from typing import Any

from textual import constants, events
from textual.app import App
from textual.driver import Driver
from textual.geometry import Size
from textual.message import Message
from textual.message_pump import MessagePump

from tui_agent.ui.textual_internals import (
    KeyParser,
    forget_screens,
    quicken_timers,
    use_colours_of,
)
from tui_agent.ui.tty import modes as terminal_modes
from tui_agent.ui.tty import pastes
from tui_agent.ui.tty.tty import Tty

STALLED_PASTE_SECONDS = 5
_LONGEST_BACKLOG = 1 << 20
_FINISHING_SECONDS = 10


class TerminalDriver(Driver):
    """Textual's driver for a `Tty`. Use it through `show_on`."""

    tty: Tty

    def __init__(self, app: App[Any], **options: Any) -> None:
        super().__init__(app, **options)
        self._parser = KeyParser()
        self._decoder = codecs.getincrementaldecoder("utf-8")(errors="replace")
        self._escape_timer: asyncio.TimerHandle | None = None
        self._pastes = pastes.Pastes()
        self._is_started = False
        self._skipped_frames = False
        self.tty.on_drained = self._catch_up
        self.tty.on_resized = self._report_size

    @property
    def can_suspend(self) -> bool:
        return True

    def start_application_mode(self) -> None:
        self._is_started = True
        self._start_parsing()  # an editor may have read the rest of what came before it
        self.tty.start_reading(self._on_input)
        self.tty.write(terminal_modes.ENTER)
        if os.environ.get("TERM_PROGRAM") != "Apple_Terminal":  # which would print part of it
            self.tty.write(terminal_modes.ASK_FOR_SYNCHRONIZED_OUTPUT)
        self._report_size()

    def stop_application_mode(self) -> None:
        self.disable_input()  # first, so that nothing typed at the screen that follows is dropped
        if self._is_started:
            self._is_started = False
            self.tty.write(terminal_modes.LEAVE)
            self.tty.flush()

    def disable_input(self) -> None:
        self.tty.stop_reading()
        if self._escape_timer:
            self._escape_timer.cancel()

    def write(self, data: str) -> None:
        if not self._is_started:
            return
        if self.tty.backlog > _LONGEST_BACKLOG:
            self._skipped_frames = True
        else:
            self.tty.write(data)

    def send_message(self, message: Message) -> None:
        self._app.post_message(message)

    def _report_size(self) -> None:
        size = Size(*self.tty.size())
        self.send_message(events.Resize(size, size))

    def _catch_up(self) -> None:
        """Paints everything again, once a stalled terminal reads again."""
        if self._skipped_frames and self._is_started:
            self._skipped_frames = False
            self._app.refresh(layout=True)

    def _on_input(self, data: bytes) -> None:
        for piece in self._pastes.split(self._decoder.decode(data)):
            if isinstance(piece, Message):
                self._parser = KeyParser()  # it may hold the first piece of the paste's mark
                self.process_message(piece)
            elif piece:
                self._pass_on(self._parser.feed(piece))
        # A lone Esc is a key only once nothing has followed it for a while.
        if self._escape_timer:
            self._escape_timer.cancel()
        if self._pastes.is_open:
            # Its end mark may come in pieces, or never. Until it does, every key joins the paste.
            end = pastes.END.encode()
            self._escape_timer = self._loop.call_later(STALLED_PASTE_SECONDS, self._on_input, end)
            return
        self._escape_timer = self._loop.call_later(
            constants.ESCAPE_DELAY + 0.002, lambda: self._pass_on(self._parser.tick())
        )

    def _start_parsing(self) -> None:
        self._parser = KeyParser()
        self._pastes = pastes.Pastes()

    def _pass_on(self, messages: Iterable[Message]) -> None:
        try:
            for message in messages:
                self.process_message(message)
        except (ValueError, OverflowError):  # a garbled sequence has ended the parser
            self._start_parsing()


async def show_on(app: App[Any], tty: Tty, leaving: asyncio.Event) -> Any:
    """Runs `app` on `tty` until it exits or `leaving` is set, and returns its result."""
    started = asyncio.Event()

    async def on_started(_: object) -> None:
        started.set()

    async def exit_on_leaving() -> None:
        await started.wait()
        await leaving.wait()
        tty.stop_reading()
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(_FINISHING_SECONDS):
                await _let_finish(app)
        app.exit()

    app.driver_class = type("BoundDriver", (TerminalDriver,), {"tty": tty})
    use_colours_of(app)
    quicken_timers()
    exiting = asyncio.create_task(exit_on_leaving())
    try:
        return await app.run_async(size=tty.size(), auto_pilot=on_started)
    finally:
        exiting.cancel()
        forget_screens()


async def drained(pump: MessagePump) -> None:
    """Waits until a widget or an app has handled the messages that it has now."""
    reached = asyncio.Event()
    if pump.call_later(reached.set):
        await reached.wait()


async def _let_finish(app: App[Any]) -> None:
    """Waits for the keys that have come, and for the commands that they began.

    Exiting would cancel those, and half an undo is worse than none. One that has opened a dialog
    waits for the user, and is not waited for.
    """
    await drained(app)
    while any(not worker.is_finished for worker in app.workers):
        if len(app.screen_stack) > 1:
            return
        await asyncio.sleep(0.01)
