"""Draws what the app itself says of the work: a verdict, checks, a goal and a review."""

from collections.abc import Sequence

from tui_agent.base.text.visible import one_line
from tui_agent.base.text.words import plural
from tui_agent.engine import (
    Finding,
    Goal,
    Proof,
    ReviewRecord,
    finding_heading,
    finding_words,
    tests_words,
    verdict_words,
)
from tui_agent.ui.theme.palette import BOLD, PLAIN, Palette
from tui_agent.ui.transcript.blocks import output_lines, shortened
from tui_agent.ui.view.block import Block, Drawn
from tui_agent.ui.view.lines import Line, row, width_of, wrap, wrap_text

_VERDICT_MOODS = {"passed": "good", "failed": "bad"}
_GOAL_MOODS = {"active": "busy", "met": "good", "unmet": "bad"}
_REPRO_LINES = 6


def verdict_lines(proof: Proof, checks_key: str, width: int, palette: Palette) -> list[Line]:
    """Gives the verdict in one row, or in more if the pane is too narrow for it."""
    if not proof.verdict:
        return []
    style = PLAIN if proof.checks else palette.muted
    mark = [("   ", PLAIN), palette.mark(_VERDICT_MOODS.get(proof.verdict, "idle"))]
    spans = [(verdict_words(proof), style)]
    if tests := tests_words(proof):
        spans += [(" · ", palette.muted), (tests, palette.warning)]
    hint = [(f"{checks_key} output", palette.muted)] if proof.checks else []
    if width_of([*mark, *spans, *hint]) + 2 <= width:
        return [row([*mark, *spans], hint, width)]
    return wrap([*spans, *([(" · ", palette.muted), *hint] if hint else [])], width, mark)


def check_blocks(proof: Proof) -> list[Block]:
    """Gives each check with its output, those that failed first."""

    def draw(width: int, palette: Palette) -> list[Line]:
        lines: list[Line] = []
        for check in sorted(proof.checks, key=lambda each: not each.exit_code):
            mood = {None: "idle", 0: "good"}.get(check.exit_code, "bad")
            ending = "no exit code" if check.exit_code is None else f"exit {check.exit_code}"
            if not check.fresh:
                ending += ", before the last edit"
            heading = [(one_line(check.command, 1000), BOLD), (f"  {ending}", palette.muted)]
            lines += wrap(heading, width, [palette.mark(mood)])
            lines += [*output_lines(check.output.strip(), width, palette), Line([])]
        return lines[:-1]

    return [Drawn(draw)]


def goal_lines(goal: Goal | None, busy: bool, width: int, palette: Palette) -> list[Line]:
    """Gives the row of a goal that is still open."""
    if goal is None or goal.state in ("met", "cleared"):
        return []
    mood = _GOAL_MOODS.get(goal.state, "idle") if busy or goal.state != "active" else "idle"
    left = [(" ", PLAIN), palette.mark(mood), (one_line(goal_words(goal)), PLAIN)]
    state = f"round {max(goal.round, 1)}" if goal.state == "active" else goal.state
    return [row(left, [(f"goal · {state} ", palette.muted)], width)]


def goal_words(goal: Goal) -> str:
    if goal.text and goal.until:
        return f"{goal.text}, until `{goal.until}` passes"
    return goal.text or f"Until `{goal.until}` passes"


def finding_lines(finding: Finding, width: int, palette: Palette) -> list[Line]:
    """Draws a finding whole, with its command and what that printed."""
    mark = palette.mark("bad" if finding.reproduced else "idle")
    indent = [("  ", PLAIN)]
    lines = wrap([(one_line(finding_heading(finding), 400), BOLD)], width, [mark])
    lines += wrap_text(finding.body.strip(), PLAIN, width, indent)
    if finding.repro:
        ran = f"$ {finding.repro}\n{shortened(finding.output.strip(), _REPRO_LINES)}".strip()
        lines += [line.behind(indent) for line in output_lines(ran, width - 2, palette)]
    return lines


class ReviewBlock(Block):
    """A review's findings, and its last word."""

    gap = True

    def __init__(self, review: ReviewRecord, diff_key: str) -> None:
        self.source = "\n\n".join([*map(finding_words, review.findings), review.summary])
        self._review = review
        self._diff_key = diff_key

    def render(self, width: int, palette: Palette) -> Sequence[Line]:
        findings = self._review.findings
        words = f"Review: {plural(len(findings), 'finding')}"
        hint = []
        if findings:
            words += f", {sum(each.reproduced is True for each in findings)} reproduced"
            hint = [(f"{self._diff_key} diff", palette.muted)]
        lines = [row([("── ", palette.border), (words, PLAIN)], hint, width)]
        for finding in findings:
            lines += finding_lines(finding, width, palette)
        return lines + wrap_text(self._review.summary.strip(), PLAIN, width)
