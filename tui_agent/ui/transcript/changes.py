"""What was changed, as the conversation shows it: under one call, and in a turn's last line."""

from collections.abc import Sequence

from tui_agent.base.text.file_diff import FileDiff
from tui_agent.base.text.visible import one_line
from tui_agent.base.text.words import duration, plural
from tui_agent.engine import TurnSummary
from tui_agent.ui.theme.palette import PLAIN, Palette
from tui_agent.ui.transcript.proof import verdict_lines
from tui_agent.ui.view.block import Block
from tui_agent.ui.view.diff import diff_body, diff_heading
from tui_agent.ui.view.lines import Line, Span, row

_FOLDED_LINES = 18  # shared by the files whose hunks are shown
_FOLDED_DIFFS = 3
_FOLDED_NAMES = 8
_UNFOLDED_LINES = 400  # of each file
_UNFOLDED_DIFFS = 50


def folded_changes(
    diffs: Sequence[FileDiff], named: bool, unfold_key: str, width: int, palette: Palette
) -> list[Line]:
    """Draws the first hunks of the first files, and then only names.

    `named` is false where the call's own row names its one file.
    """
    way_to_rest = f"{unfold_key} unfolds"
    limit = _FOLDED_LINES // min(len(diffs), _FOLDED_DIFFS)
    diffs = sorted(diffs, key=lambda diff: diff.is_generated)
    lines = []
    for index, diff in enumerate(diffs[:_FOLDED_NAMES]):
        if named:
            lines += diff_heading(diff, width, palette)
        if diff.is_generated:
            lines.append(row([(f"… generated; {way_to_rest}", palette.muted)], [], width))
        elif index < _FOLDED_DIFFS:
            lines += diff_body(diff, width, palette, limit, way_to_rest)
    return lines + _more_files(len(diffs) - _FOLDED_NAMES, way_to_rest, width, palette)


def unfolded_changes(
    diffs: Sequence[FileDiff], named: bool, width: int, palette: Palette
) -> list[Line]:
    """Draws every hunk, up to limits past which the review is the better place."""
    lines = []
    for diff in diffs[:_UNFOLDED_DIFFS]:
        if named:
            lines += diff_heading(diff, width, palette)
        lines += diff_body(diff, width, palette, _UNFOLDED_LINES)
    return lines + _more_files(len(diffs) - _UNFOLDED_DIFFS, "/diff shows all", width, palette)


def _more_files(count: int, way_to_rest: str, width: int, palette: Palette) -> list[Line]:
    if count <= 0:
        return []
    note = f"… {plural(count, 'more file')}; {way_to_rest}"
    return [row([(note, palette.muted)], [], width)]


class TurnSummaryBlock(Block):
    """A turn's last lines: its files, commits, time and cost, and the verdict."""

    gap = True

    def __init__(self, summary: TurnSummary, checks_key: str) -> None:
        self._checks_key = checks_key
        self._summary = summary

    def render(self, width: int, palette: Palette) -> Sequence[Line]:
        summary = self._summary
        changes = summary.changes
        spans: list[Span] = [("── ", palette.border)]
        hint: list[Span] = []
        if changes.files:
            spans += [
                (f"{plural(changes.files, 'file')} ", PLAIN),
                (f"+{changes.added:,} ", palette.success),
                (f"−{changes.removed:,}", palette.error),
                (" · ", palette.muted),
            ]
            hint = [("/diff · /undo", palette.muted)]
        if changes.git:
            spans += [(one_line(changes.git), PLAIN), (" · ", palette.muted)]
            hint = hint or [("/undo", palette.muted)]
        spans.append((duration(summary.seconds), palette.muted))
        if cost := summary.cost.brief(summary.billing):
            spans.append((f" · {cost}", palette.muted))
        lines = [row(spans, hint, width)]
        if changes.uncovered:
            names = one_line(", ".join(changes.uncovered))
            lines.append(row([(f"   Changed, and not covered: {names}", palette.muted)], [], width))
        return lines + verdict_lines(summary.proof, self._checks_key, width, palette)
