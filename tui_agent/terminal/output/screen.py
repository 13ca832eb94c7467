"""A session's screen.

Most commands only print lines, and loading the emulator takes 0.2 s. So output is kept in a backlog
until somebody looks, or the program does what needs a real terminal: it asks a question, places the
cursor, sets the form of its keys, or switches to the alternate screen.
"""

from __future__ import annotations

import asyncio
import importlib
import re
from collections.abc import Callable
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from tui_agent.terminal.output.emulator import Emulator

_BACKLOG_LIMIT = 1 << 20
_ENTER_ALTERNATE = rb"\x1b\[\?(?:1049|1047|47)h"
_LEAVE_ALTERNATE = rb"\x1b\[\?(?:1049|1047|47)l"
_QUERY = rb"\x1b\[(?:[>=]?0?c|\??[56]n|>0?q|\?\d+\$p)|\x1b\]1[01];\?"
_APPLICATION_KEYS = rb"\x1b\[\?1h"
_PLACING = rb"\x1b\[[\d;]*[Hfd]"
_NEEDS_TERMINAL = re.compile(b"|".join((_ENTER_ALTERNATE, _QUERY, _APPLICATION_KEYS, _PLACING)))
_CURSOR_KEY = re.compile(rb"\x1b[\[O](?=[ABCDHF])")  # the arrows, Home and End
_SWITCH = re.compile(rb"(%b)|%b" % (_ENTER_ALTERNATE, _LEAVE_ALTERNATE))
# Neither `clear` nor a status line that is drawn between saving and restoring the cursor makes a
# full-screen program.
_ABSOLUTE_MOVE = re.compile(
    rb"(?<!\x1b7)(?<!\x1b\[s)(?<!\x1b\[[23]J)\x1b\[[\d;]*[Hfd](?!\x1b\[[023]?J)"
)


class Screen:
    """What a program has drawn. `answer` gets the terminal's replies to its queries."""

    def __init__(
        self, columns: int, rows: int, dark: bool, answer: Callable[[bytes], None]
    ) -> None:
        self.columns = columns
        self.rows = rows
        self.dark = dark
        self.emulator: Emulator | None = None
        self._answer = answer
        self._backlog = bytearray()
        self._waking: asyncio.Task[Emulator] | None = None
        self._was_alternate = False
        self._lines_left = 0  # until a program that placed the cursor counts as plain again
        self._scrollback_rows = 0

    def feed(self, data: bytes) -> None:
        self._note_placing(data)
        if self.emulator:
            self.emulator.feed(data)
            return
        self._backlog += data
        # A code may be split over two reads, so the search starts a little earlier.
        start = self._backlog.find(b"\x1b", max(len(self._backlog) - len(data) - 16, 0))
        if start >= 0 and _NEEDS_TERMINAL.search(self._backlog, start):
            self.wake()
        if len(self._backlog) > 2 * _BACKLOG_LIMIT:
            del self._backlog[:-_BACKLOG_LIMIT]

    def _note_placing(self, data: bytes) -> None:
        """Notices a program such as top, which redraws the main screen.

        It is over once a screenful of plain lines has gone by.
        """
        moves = []
        if b"\x1b[" in data:
            moves = _ABSOLUTE_MOVE.findall(outside_alternate(data, self.alternate))
        if moves:
            self._lines_left = self.rows - data.count(b"\n", data.rindex(moves[-1]))
        elif self._lines_left > 0:
            self._lines_left -= data.count(b"\n")

    def wake(self) -> asyncio.Task[Emulator]:
        """Starts the emulator, if that has not been done."""
        if self._waking is None:
            self._waking = asyncio.create_task(self._start_emulator())
        return self._waking

    async def ready(self) -> None:
        """Waits for an emulator that is on its way."""
        if self._waking:
            await asyncio.shield(self._waking)

    @property
    def starting(self) -> bool:
        return self._waking is not None and self.emulator is None

    @property
    def alternate(self) -> bool:
        return self.emulator is not None and self.emulator.alternate

    @property
    def is_full_screen(self) -> bool:
        return self.alternate or self._lines_left > 0

    def resize(self, columns: int, rows: int) -> None:
        self.columns = columns
        self.rows = rows
        if self.emulator:
            self.emulator.resize(columns, rows)

    def with_its_keys(self, data: bytes) -> bytes:
        """Puts each arrow key in the form that the program has asked for."""
        wants_other = self.emulator is not None and self.emulator.application_keys
        return _CURSOR_KEY.sub(b"\x1bO" if wants_other else b"\x1b[", data)

    async def png(self) -> bytes:
        from tui_agent.terminal.output.picture import png_of  # Pillow is slow to import

        emulator = await asyncio.shield(self.wake())
        rows = emulator.styled_screen()
        cursor = emulator.visible_cursor
        return await asyncio.to_thread(png_of, rows, self.columns, cursor, self.dark)

    async def _start_emulator(self) -> Emulator:
        module = await asyncio.to_thread(
            importlib.import_module, "tui_agent.terminal.output.emulator"
        )
        emulator: Emulator = module.Emulator(self.columns, self.rows, self.dark, self._answer)
        emulator.feed(bytes(self._backlog))
        self.emulator = emulator
        self._backlog = bytearray()
        return emulator

    def without_drawing(self, unread: bytes) -> tuple[bytes, bool]:
        """Gives the lines to read in new output, and whether the rest drew a whole screen."""
        if self.emulator is None or not unread:
            return unread, False
        lines = outside_alternate(unread, self._was_alternate)
        self._was_alternate = self.emulator.alternate
        if self.emulator.alternate:
            return lines, True
        earlier_rows = self._scrollback_rows
        self._scrollback_rows = self.emulator.scrollback_rows
        runs = _ABSOLUTE_MOVE.split(lines)
        if len(runs) == 1 or runs[-1].count(b"\n") >= self.rows:
            return lines, False
        # Lines that scrolled off the top are not on the screen, so they are read as lines.
        has_long_run = any(run.count(b"\n") >= self.rows for run in runs)
        if has_long_run or self._scrollback_rows > earlier_rows:
            return b"\n".join(runs[:-1]), True
        return b"", True


def outside_alternate(data: bytes, inside: bool) -> bytes:
    """Drops what was drawn on the alternate screen. `inside` says that `data` starts there."""
    kept = []
    start = 0
    for switch in _SWITCH.finditer(data):
        if not inside:
            kept.append(data[start : switch.start()])
        inside = bool(switch[1])
        start = switch.end()
    if not inside:
        kept.append(data[start:])
    return b"".join(kept)
