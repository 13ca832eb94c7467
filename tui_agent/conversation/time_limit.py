"""Bounds the time from the user's message to the end of the work that it starts."""

import asyncio
import time

from tui_agent.base.observable import Signal
from tui_agent.base.text.words import duration


class TimeLimit:
    def __init__(self, seconds: float | None) -> None:
        self.deadline: float | None = None  # by `time.monotonic`
        self.expired: Signal[None] = Signal()
        self._seconds = seconds
        self._words = ""
        self._timer: asyncio.TimerHandle | None = None

    def restart(self) -> None:
        self.stop()
        self._words = ""
        if self._seconds:
            self.deadline = time.monotonic() + self._seconds
            self._timer = asyncio.get_running_loop().call_later(self._seconds, self._expire)

    def stop(self) -> None:
        if self._timer:
            self._timer.cancel()

    def reached(self) -> str:
        """Why the turn must sum up now, or nothing while it may go on."""
        return self._words

    def _expire(self) -> None:
        self._words = f"The time limit of {duration(self._seconds or 0)} is reached."
        self.expired.emit(None)
