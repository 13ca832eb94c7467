"""Scrolls through blocks without measuring them all, so a long history costs what a short one does.

A `Position` is a block, and a line within it. A frame walks down from the top one, and
draws blocks only until the view is full. While the view follows the end, it has no position, and
walks up from the last block instead. Scrolling is the same walk, for so many rows. No total height
is ever known, which is why there is no scrollbar.

A selection is two positions, each with a column. Copying it walks the rows in between, so it can be
longer than the view.
"""

import itertools
import sys
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from rich.cells import cell_len
from rich.segment import Segment
from rich.style import Style
from textual import events
from textual.binding import Binding
from textual.message import Message
from textual.strip import Strip

from tui_agent.ui.view.block import Block
from tui_agent.ui.view.lines import BLANK, Line, characters_in, width_of
from tui_agent.ui.view.rows import ActivePalette, Rows

WHEEL_ROWS = 3
_GAP = -1  # the line number of the blank row above a block
_FOUND = Style(reverse=True)


class Position(NamedTuple):
    block: int
    line: int


class Point(NamedTuple):
    position: Position
    column: int


class Scroller(Rows, can_focus=True):
    MARGIN = 0
    BINDINGS = [
        Binding("up", "move(-1)"),
        Binding("down", "move(1)"),
        Binding("pageup", "page(-1)"),
        Binding("pagedown", "page(1)"),
        Binding("home", "jump(False)"),
        Binding("end", "jump(True)"),
    ]

    class Moved(Message):
        """The view has reached or left the end, or has moved while away from it."""

    def __init__(self, appearance: ActivePalette, id: str | None = None) -> None:
        super().__init__(appearance, id)
        self.blocks: Sequence[Block] = []
        self.top: Position | None = None  # None follows the end
        self.follows = True  # whether reaching the end starts to follow it
        self.more_below = False
        self.highlight = ""  # lower-case text to mark wherever it shows
        self.shown: list[tuple[Position, Line]] = []  # the rows of the last frame
        self._reported: tuple[Position | None, int] | None = None
        self._anchor: Point | None = None  # where the mouse button went down
        self._selection: tuple[Point, Point] | None = None

    @property
    def text_width(self) -> int:
        return max(self.size.width - self.MARGIN, 1)

    def show(self, blocks: Sequence[Block], from_top: bool = False) -> None:
        self.blocks = blocks
        self.top = Position(0, 0) if from_top else None
        self._selection = None
        self.update()

    def visible_strips(self, width: int, height: int) -> Sequence[Strip]:
        rows = []
        if self.top:
            rows = list(itertools.islice(self._downwards(self.top), height + 1))
        self.more_below = len(rows) > height
        if not self.more_below:
            rows = list(itertools.islice(self._upwards(None), height))[::-1]
            if self.follows:
                self.top = None
        self.shown = rows[:height]
        self._report_position()
        return [self.paint(position, line, width) for position, line in self.shown]

    def paint(self, position: Position, line: Line, width: int) -> Strip:
        """Paints one row, with what is found or selected in it."""
        palette = self.appearance.palette
        strip = line.strip(width, palette.base, self.MARGIN)
        if not (self.highlight or self._selection):
            return strip
        indent = self.MARGIN + width_of(line.gutter)
        if self.highlight and (index := line.text.lower().find(self.highlight)) >= 0:
            start = indent + cell_len(line.text[:index])
            strip = restyle(strip, start, start + cell_len(self.highlight), _FOUND)
        start, end = self._selected_columns(position)
        text_end = indent + width_of(line.body)
        return restyle(strip, max(start, indent), min(end, text_end), palette.selection)

    def scroll_rows(self, count: int) -> None:
        """Scrolls down by so many rows, or up if `count` is negative."""
        if not self.shown:
            return
        self.top = self.shown[0][0]
        rows = self._downwards(self.top) if count > 0 else self._upwards(self.top)
        for position, _ in itertools.islice(rows, abs(count) + 1):
            self.top = position
        self.update_now()

    def reveal(self, index: int, line: int = 0) -> None:
        """Scrolls to a line of a block, unless it is in view."""
        if all(position != (index, line) for position, _ in self.shown):
            self.top = Position(index, max(line - 2, 0))
        self.update_now()

    def action_move(self, direction: int) -> None:
        self.scroll_rows(direction)

    def action_page(self, direction: int) -> None:
        self.scroll_rows(direction * max(self.size.height - 2, 1))

    def action_jump(self, to_end: bool) -> None:
        self.top = None if to_end else Position(0, 0)
        self.update_now()

    def clicked(self, position: Position) -> None:
        """Takes a click that was no drag. A subclass may act on it."""

    def take_selection(self) -> str:
        """Ends the selection, and returns its text as it was written: unwrapped, and no gutters."""
        if self._selection is None:
            return ""
        first, last = self._selection
        parts = []
        for position, line in self._downwards(first.position):
            if position > last.position:
                break
            indent = self.MARGIN + width_of(line.gutter)
            start, end = self._selected_columns(position)
            start_index = characters_in(line.text, start - indent)
            end_index = characters_in(line.text, end - indent)
            parts.append(line.source(start_index, end_index))
            parts.append("" if line.wraps else "\n")
        self._selection = None
        self.update()
        return "".join(parts[:-1])

    def on_mouse_scroll_up(self) -> None:
        self.scroll_rows(-WHEEL_ROWS)

    def on_mouse_scroll_down(self) -> None:
        self.scroll_rows(WHEEL_ROWS)

    def on_mouse_down(self, event: events.MouseDown) -> None:
        self._anchor = self._point(event)
        self._selection = None
        self.capture_mouse()
        self.update()

    def on_mouse_move(self, event: events.MouseMove) -> None:
        if self._anchor is None:
            return
        y = event.get_content_offset_capture(self).y
        if y < 0:
            self.scroll_rows(-1)
        elif y >= self.size.height:
            self.scroll_rows(1)
        point = self._point(event)
        if point and (self._selection or point != self._anchor):
            self._selection = (min(self._anchor, point), max(self._anchor, point))
            self.update()

    def on_mouse_up(self, event: events.MouseUp) -> None:
        self.release_mouse()
        anchor = self._anchor
        self._anchor = None
        on_a_row = event.get_content_offset_capture(self).y < len(self.shown)
        if anchor and on_a_row and self._selection is None:
            self.clicked(anchor.position)

    def _report_position(self) -> None:
        report = (self.top, len(self.blocks)) if self.more_below else None
        if report != self._reported:
            self._reported = report
            self.post_message(self.Moved())

    def _point(self, event: events.MouseEvent) -> Point | None:
        """Finds the point under the mouse, in the nearest row that is shown."""
        if not self.shown:
            return None
        x, y = event.get_content_offset_capture(self)
        position, _ = self.shown[min(max(y, 0), len(self.shown) - 1)]
        return Point(position, x)

    def _selected_columns(self, position: Position) -> tuple[int, int]:
        """Gives the first selected column of a row, and the one after its last."""
        if self._selection is None:
            return 0, 0
        first, last = self._selection
        if not first.position <= position <= last.position:
            return 0, 0
        start = first.column if position == first.position else 0
        end = last.column + 1 if position == last.position else sys.maxsize
        return start, end

    def _rows_of(self, index: int) -> tuple[Sequence[Line], int]:
        """Gives a block's lines, and the number of its first row."""
        block = self.blocks[index]
        lines = block.lines(self.text_width, self.appearance.palette)
        has_gap = block.gap and index > 0 and lines
        first = _GAP if has_gap else 0
        return lines, first

    def _downwards(self, start: Position) -> Iterator[tuple[Position, Line]]:
        for index in range(start.block, len(self.blocks)):
            lines, first = self._rows_of(index)
            if index == start.block:
                first = max(start.line, first)
            for number in range(first, len(lines)):
                yield Position(index, number), _line(lines, number)

    def _upwards(self, start: Position | None) -> Iterator[tuple[Position, Line]]:
        """Walks up from `start`, or from the very end."""
        start = start or Position(len(self.blocks), 0)
        for index in reversed(range(min(start.block + 1, len(self.blocks)))):
            lines, first = self._rows_of(index)
            end = len(lines)
            if index == start.block:
                end = min(start.line + 1, end)
            for number in reversed(range(first, end)):
                yield Position(index, number), _line(lines, number)


def _line(lines: Sequence[Line], number: int) -> Line:
    return BLANK if number == _GAP else lines[number]


def restyle(strip: Strip, start: int, end: int, style: Style) -> Strip:
    """Lays a style over the columns from `start` up to `end`."""
    end = min(end, strip.cell_length)
    if start >= end:
        return strip
    middle = Strip(Segment.apply_style(strip.crop(start, end), post_style=style))
    return Strip.join([strip.crop(0, start), middle, strip.crop(end)])
