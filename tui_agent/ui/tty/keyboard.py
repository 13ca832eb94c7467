"""Decides where each key goes, and makes keys that arrive together act in the order typed.

Textual posts a key to the focused widget's queue, and looks for its binding only once the key has
bubbled back up to the app, behind every key that came with it. So Backspace could run after later
letters, and a second Enter could reach a dialog that the first had closed. Here the app takes no
key until the one before has had its effect.
"""

import asyncio
import contextlib
import time
from collections.abc import Callable
from typing import Any

from textual.app import App
from textual.events import Key, Paste
from textual.worker import Worker

from tui_agent.ui.main_view import MainView
from tui_agent.ui.textual_internals import run_binding
from tui_agent.ui.tty.driver import drained

_LONGEST_WAIT = 1  # seconds, for a slow command or a widget on its way out
_POLL_SECONDS = 0.002


class Keyboard:
    """Routes the keys of one app.

    `send` is given each message or slash command that the user enters.
    """

    def __init__(self, app: App[Any], main_view: MainView, send: Callable[[str], None]) -> None:
        self._app = app
        self._main_view = main_view
        self._send = send
        self._actions = {key: name for name, key in main_view.keys.items() if key}
        self._command: Worker[None] | None = None
        self._patient_until = 0.0
        self._unclaimed: Key | None = None

    def expect(self, command: Worker[None]) -> None:
        """Holds keys back for a moment, until a command has ended or has opened its dialog."""
        self._command = command
        self._patient_until = time.monotonic() + _LONGEST_WAIT

    def give_back(self, key: Key) -> None:
        """Takes a key that has bubbled up to the app, since no widget had a use for it."""
        self._unclaimed = key

    async def take(self, event: Key | Paste) -> bool:
        """Acts on a key or a paste. If it is for the focused widget, returns False instead.

        The caller then lets Textual deliver it, and calls `finish`.
        """
        await self._wait_for_command()
        if self._has_dialog:
            await self._focus_dialog()
            return False
        main_view = self._main_view
        if self._app.focused is None and not main_view.panes.sessions.typing_in:
            main_view.focus_composer()  # a click that hit no widget has dropped the focus
        action = self._action_of(event)
        if main_view.panes.sessions.typing_in and action != "type":
            main_view.panes.sessions.send(event)
        elif action:
            main_view.perform(action, "")
        elif self._answers_approval(event):
            return True
        elif self._is_for_composer(event):
            await self._type(event)
        else:
            return False
        main_view.approvals.last_key = time.monotonic()
        return True

    async def finish(self, event: Key | Paste) -> None:
        """Waits for the widgets to handle an event, and runs its binding if none of them did."""
        had_dialog = self._has_dialog
        await self._catch_up()
        if self._unclaimed is event and isinstance(event, Key):
            await run_binding(self._app, event.key)
            await self._catch_up()
        if had_dialog and self._command:  # which may go on to another dialog
            self.expect(self._command)

    @property
    def _has_dialog(self) -> bool:
        return len(self._app.screen_stack) > 1

    def _action_of(self, event: Key | Paste) -> str:
        if isinstance(event, Paste):  # some terminals paste an image as no text at all
            return "" if event.text else "paste-image"
        action = self._actions.get(event.key, "")
        if action == "quit" and self._main_view.composer.text:
            return ""  # in a draft, Ctrl-D deletes
        return action

    def _answers_approval(self, event: Key | Paste) -> bool:
        approvals = self._main_view.approvals
        has_focus = self._app.focused is approvals.view
        return has_focus and isinstance(event, Key) and approvals.take(event)

    def _is_for_composer(self, event: Key | Paste) -> bool:
        """Whether it has the focus, or this is text that the focused pane has no use for."""
        if self._app.focused is self._main_view.composer or isinstance(event, Paste):
            return True
        return event.is_printable and event.key not in self._app.screen.active_bindings

    async def _type(self, event: Key | Paste) -> None:
        main_view = self._main_view
        if self._app.focused is not main_view.composer:
            main_view.focus_composer()
        if held := main_view.approvals.give_back_key():
            main_view.composer.put(held)
        if entered := await main_view.composer.take(event):
            self._send(entered)

    async def _wait_for_command(self) -> None:
        while self._command and not self._command.is_finished and not self._has_dialog:
            if time.monotonic() > self._patient_until:
                return
            await asyncio.sleep(_POLL_SECONDS)

    async def _focus_dialog(self) -> None:
        """Waits for a dialog that has only just been opened, and sees that it has the focus."""
        dialog = self._app.screen
        if not dialog.is_mounted or dialog.focused is None:
            await self._catch_up()
        if dialog.focused is None:
            dialog.focus_next()

    async def _catch_up(self) -> None:
        """Waits until the focused widget, and each one around it, has handled its messages."""
        screen = self._app.screen
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(_LONGEST_WAIT):
                for node in (screen.focused or screen).ancestors_with_self:
                    if node is not self._app:
                        await drained(node)
