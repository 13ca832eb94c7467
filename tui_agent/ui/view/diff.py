"""Diffs as rows: highlighted, numbered, and with the changed words marked.

The old and the new side of a hunk are highlighted apart, so that a quote which one side opens
cannot colour the other.
"""

import itertools
from collections.abc import Sequence
from pathlib import PurePath

from rich.style import Style

from tui_agent.base.text.file_diff import FileDiff, Hunk, split_hunks
from tui_agent.base.text.words import plural
from tui_agent.ui.theme.palette import BOLD, PLAIN, Palette
from tui_agent.ui.view.block import Block, Drawn
from tui_agent.ui.view.changed_words import Range, pair_lines
from tui_agent.ui.view.code import highlight
from tui_agent.ui.view.lines import Line, Span, divide, row, text_of, wrap, wrap_code

_OLD_SIDE = (" ", "-")
_NEW_SIDE = (" ", "+")
_LEAST_HIDDEN = 4  # lines; a fold that hides fewer saves no room
_CHARACTERS_A_LINE = 40  # that one long line may have, for each line of a limit
_LONGEST_LINE = 2000


class HunkBlock(Block):
    """One hunk, which is highlighted only when it comes into view."""

    def __init__(self, path: str, hunk: Hunk, gap: bool = False) -> None:
        self.path = path
        self.hunk = hunk
        self.gap = gap
        self.source = "\n".join(hunk.lines)

    def render(self, width: int, palette: Palette) -> Sequence[Line]:
        return hunk_lines(self.path, self.hunk, width, palette)


def diff_block(diff: FileDiff, limit: int | None = None, gap: bool = False) -> Block:
    """Makes one block of a file's heading and its first `limit` lines."""

    def draw(width: int, palette: Palette) -> list[Line]:
        return [*diff_heading(diff, width, palette), *diff_body(diff, width, palette, limit)]

    return Drawn(draw, diff.text, gap)


def count_spans(diffs: Sequence[FileDiff], palette: Palette) -> list[Span]:
    """Counts the added and the removed lines of all of `diffs`."""
    added = sum(diff.added for diff in diffs)
    removed = sum(diff.removed for diff in diffs)
    return [(f"+{added} ", palette.success), (f"−{removed}", palette.error)]


def diff_heading(diff: FileDiff, width: int, palette: Palette) -> list[Line]:
    """Names the file, with what happened to it and its counts."""
    spans = [(diff.path, BOLD)]
    if diff.action != "changed":
        spans.append((f" ({diff.action})", palette.muted))
    return wrap([*spans, ("  ", PLAIN), *count_spans([diff], palette)], width)


def diff_body(
    diff: FileDiff,
    width: int,
    palette: Palette,
    limit: int | None = None,
    way_to_rest: str = "/diff shows all",
) -> list[Line]:
    """Draws a file's hunks. Past `limit` lines, one row counts the rest and says how to see it.

    A limit also cuts very long lines, such as those of minified code.
    """
    hunks = split_hunks(diff)
    shown = hunks if limit is None else first_hunks(hunks, limit)
    rows: list[Line] = []
    for hunk in shown:
        if rows:
            rows.append(Line([], [("    ⋮", palette.muted)]))
        if limit is not None:
            hunk = _with_short_lines(hunk, min(limit * _CHARACTERS_A_LINE, _LONGEST_LINE))
        rows += hunk_lines(diff.path, hunk, width, palette)
    if hidden := line_count(hunks) - line_count(shown):
        note = f"… {plural(hidden, 'more line')}; {way_to_rest}"
        rows.append(row([(note, palette.muted)], [], width))
    return rows


def line_count(hunks: Sequence[Hunk]) -> int:
    return sum(len(hunk.lines) for hunk in hunks)


def first_hunks(hunks: Sequence[Hunk], limit: int) -> Sequence[Hunk]:
    """Takes the whole hunks that fit in about `limit` lines, or else the start of the first."""
    if line_count(hunks) < limit + _LEAST_HIDDEN:
        return hunks
    totals = itertools.accumulate(len(hunk.lines) for hunk in hunks)
    fitting = sum(total <= limit for total in totals)
    return hunks[:fitting] or [hunks[0]._replace(lines=hunks[0].lines[:limit])]


def hunk_lines(path: str, hunk: Hunk, width: int, palette: Palette) -> list[Line]:
    """Draws one hunk. A removed line has its old number, and any other its new one."""
    spans = _highlighted(path, hunk.lines, palette)
    _mark_changed_words(hunk.lines, spans, palette)
    looks = {
        "+": (palette.success, palette.added),
        "-": (palette.error, palette.removed),
        " ": (PLAIN, PLAIN),
    }
    old_numbers = itertools.count(hunk.old_start)
    new_numbers = itertools.count(hunk.new_start)
    rows = []
    for index, line in enumerate(hunk.lines):
        sign = line[:1]
        if sign not in looks:
            rows += wrap([(line, palette.muted)], width)
            continue
        if sign in _OLD_SIDE:
            number = next(old_numbers)
        if sign in _NEW_SIDE:
            number = next(new_numbers)
        sign_style, fill = looks[sign]
        gutter = [(f"{number:>4} ", palette.muted), (f"{sign} ", sign_style)]
        rows += wrap_code(spans[index], width, palette.muted, gutter, fill)
    return rows


def _with_short_lines(hunk: Hunk, longest: int) -> Hunk:
    lines = []
    for line in hunk.lines:
        lines.append(line[:longest])
        if len(line) > longest:
            lines.append(f"(the line has {plural(len(line) - longest, 'more character')})")
    return hunk._replace(lines=lines)


def _highlighted(path: str, lines: Sequence[str], palette: Palette) -> dict[int, list[Span]]:
    """Gives the spans of each line of code, by its index in the hunk."""
    language = "." + PurePath(path).name.rpartition(".")[2]
    spans = {}
    for side in (_OLD_SIDE, _NEW_SIDE):
        indexes = [index for index, line in enumerate(lines) if line[:1] in side]
        code = "\n".join(lines[index][1:] for index in indexes)
        for index, (coloured, _) in zip(indexes, highlight(code, language, palette), strict=False):
            spans[index] = coloured
    return spans


def _mark_changed_words(
    lines: Sequence[str], spans: dict[int, list[Span]], palette: Palette
) -> None:
    for is_context, run in itertools.groupby(range(len(lines)), lambda at: lines[at][:1] == " "):
        if is_context:
            continue
        indexes = list(run)
        removed = [index for index in indexes if lines[index][:1] == "-"]
        added = [index for index in indexes if lines[index][:1] == "+"]
        old_texts = [text_of(spans[index]) for index in removed]
        new_texts = [text_of(spans[index]) for index in added]
        for pair in pair_lines(old_texts, new_texts):
            old = removed[pair.old_index]
            new = added[pair.new_index]
            spans[old] = _marked(spans[old], pair.old_ranges, palette.removed_words)
            spans[new] = _marked(spans[new], pair.new_ranges, palette.added_words)


def _marked(spans: Sequence[Span], ranges: Sequence[Range], mark: Style) -> list[Span]:
    edges = [0, *itertools.chain(*ranges), len(text_of(spans))]
    lengths = [end - start for start, end in itertools.pairwise(edges)]
    marked = []
    for group, extra in zip(divide(spans, lengths), itertools.cycle([PLAIN, mark])):
        marked += [(text, style + extra) for text, style in group]
    return marked
