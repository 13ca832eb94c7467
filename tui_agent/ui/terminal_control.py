"""The user's own terminal: its title and its bell."""

import contextlib
from collections.abc import Iterator
from typing import Any

from textual.app import App

from tui_agent.text.visible import one_line

_PUSH_TITLE, POP_TITLE = "\x1b[22;0t", "\x1b[23;0t"


class TerminalControl:
    def __init__(self, app: App[Any]) -> None:
        self.title = ""
        self._app = app
        self.is_lent = False

    def set_title(self, title: str) -> None:
        if (title := one_line(title, 80)) != self.title:
            self._write(f"{'' if self.title else _PUSH_TITLE}\x1b]0;{title}\x07")
            self.title = title

    def ring(self) -> None:
        self._write("\x07")

    @contextlib.contextmanager
    def lent(self) -> Iterator[None]:
        """While another program has the terminal."""
        self.is_lent = True
        try:
            yield
        finally:
            self.is_lent = False

    def _write(self, codes: str) -> None:
        if self._app._driver and self._app.is_running and not self.is_lent:
            self._app._driver.write(codes)
