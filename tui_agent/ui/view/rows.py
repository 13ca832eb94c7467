"""Widgets that are a list of rows, with no border or padding, and repaint those that changed."""

import asyncio
import time
from collections.abc import Callable, Sequence
from typing import ClassVar

from textual import events
from textual.color import TRANSPARENT
from textual.geometry import Region, Size
from textual.message import Message
from textual.strip import Strip
from textual.widget import Widget

from tui_agent.ui.theme.palette import Palette
from tui_agent.ui.view.lines import BLANK, Line

_FRAME_SECONDS = 1 / 14
_ROW_SECONDS = 0.004  # of pause for each row that a frame changed, since each costs its painting
_SLOWEST_FRAME_SECONDS = 1 / 8  # however many rows have changed
_SHARE_OF_TIME = 0.1  # a frame that was slow to make puts the next one off, so that keys stay quick
_LONGEST_PAUSE_SECONDS = 0.3  # a frame may be slow only once, as when it loads a language's lexer


class ActivePalette:
    """The palette that every widget of one app shares."""

    def __init__(self, palette: Palette) -> None:
        self.palette = palette


class Rows(Widget):
    """A subclass says what to show in `visible_strips`, and calls `update` after a change."""

    ALLOW_SELECT: ClassVar[bool] = False

    def __init__(self, appearance: ActivePalette, id: str | None = None) -> None:
        super().__init__(id=id)
        self.appearance = appearance
        self._strips: Sequence[Strip] = ()
        self._drawn_size = Size()
        self._frame: asyncio.TimerHandle | None = None
        self._next_frame = 0.0

    def visible_strips(self, width: int, height: int) -> Sequence[Strip]:
        raise NotImplementedError

    def update(self) -> None:
        """Asks for a new frame. Frames are made on a timer, so this may come for every byte."""
        if self._frame is None and self.is_mounted:
            delay = self._next_frame - time.monotonic()
            # It goes through the widget's queue, so that a fault reaches the app.
            loop = asyncio.get_running_loop()
            self._frame = loop.call_later(delay, self.call_next, self.update_now)

    def update_now(self) -> None:
        """Makes a frame at once, as a key needs."""
        if self._frame:
            self._frame.cancel()
            self._frame = None
        began = time.monotonic()
        old = self._strips
        self._draw_rows()
        changed = [y for y, strip in enumerate(self._strips) if y >= len(old) or strip != old[y]]
        if changed:
            self.refresh(*(Region(0, y, self.size.width, 1) for y in changed))
        self._next_frame = began + _pause(time.monotonic() - began, len(changed))

    def render_lines(self, crop: Region) -> list[Strip]:
        if self._drawn_size != self.size:
            self._draw_rows()
        strips = self._strips[crop.y : crop.bottom]
        return [strip.crop(crop.x, crop.right) for strip in self._filtered(strips)]

    def on_resize(self) -> None:
        self.update_now()

    def on_show(self) -> None:
        self.update_now()

    def on_unmount(self) -> None:
        if self._frame:
            self._frame.cancel()

    def _draw_rows(self) -> None:
        """Makes a strip for each row of the widget."""
        width, height = self._drawn_size = self.size
        strips = self.visible_strips(width, height)[:height] if width and height else ()
        blank = BLANK.strip(width, self.appearance.palette.base)
        self._strips = [*strips, *[blank] * (height - len(strips))]

    def _filtered(self, strips: Sequence[Strip]) -> Sequence[Strip]:
        """Gives the strips in the colours that the terminal is to get."""
        for line_filter in self.get_line_filters():
            strips = [strip.apply_filter(line_filter, TRANSPARENT) for strip in strips]
        return strips


class FewRows(Rows):
    """A short list that does not scroll. A subclass gives its `lines`, and sets its height."""

    class Picked(Message):
        """The row at `index` was clicked."""

        def __init__(self, index: int) -> None:
            super().__init__()
            self.index = index

    def lines(self, width: int) -> Sequence[Line]:
        raise NotImplementedError

    def visible_strips(self, width: int, height: int) -> Sequence[Strip]:
        return [line.strip(width, self.appearance.palette.base) for line in self.lines(width)]

    def set_height(self, height: int) -> None:
        if self.styles.height is None or self.styles.height.value != height:
            self.styles.height = height
        self.update()

    def on_click(self, event: events.Click) -> None:
        offset = event.get_content_offset(self)
        if offset is not None:
            self.post_message(self.Picked(offset.y))


class DrawnRows(FewRows):
    """A short list that a function draws."""

    def __init__(
        self,
        appearance: ActivePalette,
        draw: Callable[[int], Sequence[Line]],
        id: str | None = None,
    ) -> None:
        super().__init__(appearance, id)
        self._draw = draw

    def lines(self, width: int) -> Sequence[Line]:
        return self._draw(width)


def _pause(spent: float, changed_rows: int) -> float:
    """Gives the time from one frame to the next. Text that rushes past gets fewer frames."""
    for_rows = min(changed_rows * _ROW_SECONDS, _SLOWEST_FRAME_SECONDS)
    return max(_FRAME_SECONDS, for_rows, min(spent / _SHARE_OF_TIME, _LONGEST_PAUSE_SECONDS))
