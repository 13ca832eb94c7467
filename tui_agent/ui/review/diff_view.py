"""The diffs of many files as one scrolling view, with a cursor on one hunk."""

import bisect
import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial

from rich.segment import Segment
from textual.message import Message
from textual.strip import Strip
from textual.timer import Timer

from tui_agent.base.text.file_diff import Hunk, split_hunks
from tui_agent.engine import ChangedFile, Finding
from tui_agent.ui.theme.palette import Palette
from tui_agent.ui.transcript.proof import finding_lines
from tui_agent.ui.view.block import Block, Drawn
from tui_agent.ui.view.diff import HunkBlock, diff_heading
from tui_agent.ui.view.lines import Line, wrap_text
from tui_agent.ui.view.rows import ActivePalette
from tui_agent.ui.view.scroller import Position, Scroller

_LONGEST_BLOCK = 300  # lines; a longer hunk is drawn in parts, as they come into view
_PAUSE_SECONDS = 0.1  # with no key, after which the frame is surely out
_FOLDED = Hunk("", 0, 0, ["(generated; Enter shows its lines)"])


@dataclass(frozen=True)
class Section:
    """One hunk of one file. A file's first section begins with its heading."""

    file_index: int
    hunk: Hunk
    first_block: int

    @property
    def changed_line(self) -> int:
        """The number, in the file as it is now, of the first line that the hunk changes."""
        context = next((at for at, line in enumerate(self.hunk.lines) if line[:1] != " "), 0)
        return max(self.hunk.new_start + context, 1)


class DiffView(Scroller):
    MARGIN = 1

    class CursorMoved(Message):
        pass

    def __init__(self, appearance: ActivePalette) -> None:
        super().__init__(appearance)
        self.follows = False
        self.sections: list[Section] = []
        self.cursor = 0
        self.unfolded: set[str] = set()  # the generated files whose lines the user has asked for
        self._pause: Timer | None = None

    @property
    def section(self) -> Section | None:
        return self.sections[self.cursor] if self.sections else None

    def show_files(self, files: Sequence[ChangedFile], findings: Sequence[Finding] = ()) -> None:
        """Shows the files. A finding follows its hunk, or the last one if its file has none."""
        blocks: list[Block] = []
        self.sections = []
        for file_index, file in enumerate(files):
            is_folded = file.diff.is_generated and file.diff.path not in self.unfolded
            hunks = [_FOLDED] if is_folded else split_hunks(file.diff)
            own = [each for each in findings if each.path == file.diff.path]
            for number, hunk in enumerate(hunks):
                self.sections.append(Section(file_index, hunk, len(blocks)))
                blocks.append(_separator() if number else _heading(file))
                blocks += [HunkBlock(file.diff.path, part) for part in _parts(hunk)]
                blocks += [_finding(each) for each in own if _nearest(hunks, each.line) is hunk]
        paths = {file.diff.path for file in files}
        blocks += [_finding(each) for each in findings if each.path not in paths]
        self.cursor = 0
        self.show(blocks, from_top=True)

    def show_note(self, text: str) -> None:
        self.sections = []
        self.cursor = 0
        note = Drawn(lambda width, palette: wrap_text(text, palette.muted, width))
        self.show([note], from_top=True)

    def go_to(self, index: int, to_top: bool = False) -> None:
        """Puts the cursor on a section, and scrolls to it unless all of it is in view."""
        if not self.sections:
            return
        self.cursor = max(min(index, len(self.sections) - 1), 0)
        if to_top or not self._is_in_full_view(self.cursor):
            self.top = Position(self.sections[self.cursor].first_block, 0)
        self.update_now()
        self.post_message(self.CursorMoved())

    def go_to_file(self, file_index: int) -> None:
        files = [section.file_index for section in self.sections]
        if file_index in files:
            self.go_to(files.index(file_index), to_top=True)

    def scroll_rows(self, count: int) -> None:
        """Scrolls, and takes the cursor along if its hunk leaves the view."""
        first_row = self.shown[0][0] if self.shown else None
        super().scroll_rows(count)
        if not (self.sections and self.shown):
            return
        if self.shown[0][0] == first_row:  # at either end, the cursor goes on alone
            self.go_to(self.cursor + (1 if count > 0 else -1))
            return
        first = self._section_at(self.shown[0][0])
        last = self._section_at(self.shown[-1][0])
        self._move_cursor(max(min(self.cursor, last), first))

    def action_jump(self, to_end: bool) -> None:
        super().action_jump(to_end)
        self._move_cursor(max(len(self.sections) - 1, 0) if to_end else 0)

    def clicked(self, position: Position) -> None:
        if self.sections:
            self._move_cursor(self._section_at(position))

    def visible_strips(self, width: int, height: int) -> Sequence[Strip]:
        if self._pause:
            self._pause.stop()
        self._pause = self.set_timer(_PAUSE_SECONDS, self._draw_ahead)
        return super().visible_strips(width, height)

    def paint(self, position: Position, line: Line, width: int) -> Strip:
        strip = super().paint(position, line, width)
        if position.block not in self._cursor_blocks():
            return strip
        palette = self.appearance.palette
        bar = Strip([Segment("▌", palette.base + palette.accent)])
        return Strip.join([bar, strip.crop(1)])

    def _cursor_blocks(self) -> range:
        """Gives the blocks that get the cursor's bar: its section's, but for the heading."""
        if not self.sections:
            return range(0)
        following = self.sections[self.cursor + 1 : self.cursor + 2]
        end = following[0].first_block if following else len(self.blocks)
        return range(self.sections[self.cursor].first_block + 1, end)

    def _draw_ahead(self) -> None:
        """Draws the next page while the user reads this one. All of that work is cached."""
        if self.shown:
            width, height = self.size
            base = self.appearance.palette.base
            rows = itertools.islice(self._downwards(self.shown[-1][0]), height)
            for _, line in rows:
                line.strip(width, base, self.MARGIN)

    def _move_cursor(self, index: int) -> None:
        if index != self.cursor:
            self.cursor = index
            self.update_now()
            self.post_message(self.CursorMoved())

    def _section_at(self, position: Position) -> int:
        after = bisect.bisect_right(
            self.sections, position.block, key=lambda each: each.first_block
        )
        return after - 1

    def _is_in_full_view(self, index: int) -> bool:
        if not self.shown:
            return False
        starts_in_view = self.shown[0][0] <= Position(self.sections[index].first_block, 0)
        ends_in_view = not self.more_below or self._section_at(self.shown[-1][0]) > index
        return starts_in_view and ends_in_view


def _heading(file: ChangedFile) -> Block:
    def draw(width: int, palette: Palette) -> list[Line]:
        lines = diff_heading(file.diff, width, palette)
        return [Line(line.body, line.gutter, palette.band, line.wraps) for line in lines]

    return Drawn(draw, gap=True)


def _finding(finding: Finding) -> Block:
    return Drawn(partial(finding_lines, finding), gap=True)


def _nearest(hunks: Sequence[Hunk], line: int) -> Hunk:
    def distance(hunk: Hunk) -> int:
        last = hunk.new_start + sum(each[:1] in " +" for each in hunk.lines) - 1
        return max(hunk.new_start - line, line - last, 0)

    return min(hunks, key=distance)


def _separator() -> Block:
    return Drawn(lambda _, palette: [Line([], [("    ⋮", palette.muted)])])


def _parts(hunk: Hunk) -> Iterator[Hunk]:
    old_start = hunk.old_start
    new_start = hunk.new_start
    for start in range(0, len(hunk.lines), _LONGEST_BLOCK):
        lines = hunk.lines[start : start + _LONGEST_BLOCK]
        yield Hunk(hunk.header, old_start, new_start, lines)
        old_start += sum(line[:1] in " -" for line in lines)
        new_start += sum(line[:1] in " +" for line in lines)
