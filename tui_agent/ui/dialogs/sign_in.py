"""Signing in from the app."""

import asyncio
from collections.abc import Mapping
from typing import Any

from textual.app import App, ComposeResult
from textual.binding import Binding
from textual.widgets import Input

from tui_agent.base.errors import AgentError
from tui_agent.models.sign_in.browser import open_page
from tui_agent.models.sign_in.callback import SignInCancelledError
from tui_agent.models.sign_in.services import Service
from tui_agent.ui.composer.clipboard import copy_with_programs
from tui_agent.ui.dialogs.basic import Dialog
from tui_agent.ui.dialogs.lists import Item, Picker
from tui_agent.ui.theme.palette import PLAIN
from tui_agent.ui.view.lines import Line, wrap_text
from tui_agent.ui.view.rows import ActivePalette, DrawnRows

_FRAME_ROWS = 3  # two borders, and the line to paste in
_OPEN = "Finish in your browser. If none opened, open this address:"
_PASTE = "If the browser is on another machine, paste the address of the page that does not load."


class SignInDialog(Dialog[str]):
    """Shows the page to open, and closes with the address that the user pastes."""

    BINDINGS = [Binding("ctrl+y", "copy", priority=True)]

    def __init__(self, appearance: ActivePalette, title: str, url: str, problem: str) -> None:
        super().__init__(title, "Ctrl-Y copies the address · Esc cancels")
        self._appearance = appearance
        self._url = url
        self._remark = problem
        self._text = DrawnRows(appearance, self._lines)
        self._input = Input(placeholder="Waiting for the browser…", compact=True)
        self._input.cursor_blink = False

    def compose(self) -> ComposeResult:
        yield self.frame(self._text, self._input)

    def on_mount(self) -> None:
        self.on_resize()

    def on_resize(self) -> None:
        width, height = self.app.size
        self._text.set_height(max(min(len(self._lines(width)), height - _FRAME_ROWS), 1))

    def on_input_submitted(self, submitted: Input.Submitted) -> None:
        if submitted.value.strip():
            self.dismiss(submitted.value)

    async def action_copy(self) -> None:
        self.app.copy_to_clipboard(self._url)
        self._remark = "The address is copied."
        self.on_resize()
        self._text.update_now()
        await asyncio.to_thread(copy_with_programs, self._url)

    def _lines(self, width: int) -> list[Line]:
        palette = self._appearance.palette
        return [
            *wrap_text(_OPEN, PLAIN, width),
            Line(),
            *wrap_text(self._url, palette.accent, width, words=False),
            Line(),
            *wrap_text(_PASTE, palette.muted, width),
            *wrap_text(self._remark, palette.warning, width),
        ]


async def choose_service(
    app: App[Any], appearance: ActivePalette, services: Mapping[str, Service], name: str
) -> Service | None:
    """The service that `name` names, or else the one that the user picks."""
    if name and name not in services:
        raise AgentError(f"There is no sign-in for {name!r}. There is for: {', '.join(services)}.")
    items = [
        Item(each.name, each.title, "signed in" if each.signed_in() else "")
        for each in services.values()
    ]
    chosen: str | None = name
    if not name:
        chosen = await app.push_screen_wait(Picker(appearance, "Sign in", items))
    return services[chosen] if chosen else None


async def sign_in(app: App[Any], appearance: ActivePalette, service: Service) -> str | None:
    """Signs in, and returns the sentence that confirms it; or None if the user left."""

    async def ask(url: str, problem: str) -> str | None:
        if not problem:
            open_page(url)
        dialog = SignInDialog(appearance, service.title, url, problem)
        closed: asyncio.Queue[str | None] = asyncio.Queue()
        app.push_screen(dialog, closed.put_nowait)
        try:
            return await closed.get()
        except asyncio.CancelledError:
            if dialog.is_active:
                dialog.dismiss(None)
            raise

    try:
        return await service.sign_in(ask)
    except SignInCancelledError:
        return None
