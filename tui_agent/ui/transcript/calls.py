"""The block that shows one call: a row, what it changed, and its output when unfolded."""

import re
from collections.abc import Sequence

from tui_agent.base.text.file_diff import FileDiff, total_counts
from tui_agent.base.text.visible import one_line
from tui_agent.base.text.words import duration, plural
from tui_agent.engine import Describe, result_output
from tui_agent.loop.messages import ToolCall, ToolResult
from tui_agent.scripting.script import Script
from tui_agent.terminal.output.lines import readable
from tui_agent.terminal.session import Session
from tui_agent.ui.theme.palette import BOLD, PLAIN, Palette
from tui_agent.ui.transcript.blocks import output_lines, shortened
from tui_agent.ui.transcript.changes import folded_changes, unfolded_changes
from tui_agent.ui.view.block import Block
from tui_agent.ui.view.lines import Line, row, wrap_code

_SCRIPT_MOODS = {
    "succeeded": "good",
    "failed": "bad",
    "awaiting approval": "needs you",
    "denied": "idle",
    "cancelled": "idle",
}
_OPENING_BLANKS = re.compile(r"\A\s*\n")
_INDENT = "  "
_GLIMPSED_LINES = 12
_UNFOLDED_LINES = 2000
_TAIL_ROWS = 5
_TAIL_BYTES = 4096
_MOST_NAMED = 12  # of a script's files or operations
_LEAST_COUNTED = 200  # characters of a call that is being written


def script_mood(script: Script) -> str:
    return _SCRIPT_MOODS.get(script.state, "busy")


class CallBlock(Block):
    """One call, from its first streamed character to its result.

    A failure, or a command of the user's own, opens by itself to a *glimpse* of its output.
    """

    def __init__(
        self, call: ToolCall, describe: Describe, gap: bool, unfolded: bool, unfold_key: str
    ) -> None:
        self.call = call
        self.gap = gap
        self.unfolded = unfolded
        self.result: ToolResult | None = None
        self.session: Session | None = None  # only while it runs, so that old ones can be let go
        self.session_id: int | None = None
        self.script: Script | None = None
        self.diffs: list[FileDiff] = []
        self.written = 0  # characters, while its arguments stream
        self.by_user = False
        self.shows_tail = False
        self._describe = describe
        self._unfold_key = unfold_key
        self._is_edit = False
        self._is_glimpse = False

    @property
    def subject(self) -> str:
        return self._describe(self.call).subject

    @property
    def copied(self) -> str:
        if self._is_edit:
            return "".join(diff.unified for diff in self.diffs)
        return self.subject

    def finish(self, result: ToolResult) -> None:
        self.result = result
        self.source = f"{self.subject}\n{result.text}"
        self.session = None
        if (result.failed or self.by_user) and not self.unfolded:
            self._is_glimpse = True
            self.unfolded = True
        edits = result.known.diffs
        self._is_edit = bool(edits) and not self.script
        self.add_changes(self.script.changes if self.script else edits)

    def add_changes(self, diffs: Sequence[FileDiff]) -> None:
        self.diffs += diffs
        self.source += "".join(f"\n{diff.path}\n{diff.text}" for diff in diffs)
        self.invalidate()

    def fold(self, unfolded: bool) -> None:
        super().fold(unfolded)
        self._is_glimpse = False

    def toggle(self) -> None:
        """Folds or unfolds it. A glimpse that leaves something out unfolds further."""
        has_more = bool(self.diffs) or self._output().count("\n") > _GLIMPSED_LINES
        self.fold(not self.unfolded or (self._is_glimpse and has_more))

    def render(self, width: int, palette: Palette) -> Sequence[Line]:
        verb, target = self._title()
        left = [palette.mark(self._mood()), (verb, BOLD), (f" {target}", PLAIN)]
        heading = row(left, [(self._summary(), palette.muted)], width)
        room = width - len(_INDENT)
        body: list[Line] = []
        if self.unfolded and not self.script and self.subject not in heading.text:
            for line in self.subject.splitlines():
                body += wrap_code([(line, PLAIN)], room, palette.muted)
        body += self._output_lines(room, palette)
        body += self._change_lines(heading.text, room, palette)
        return [heading, *(line.behind([(_INDENT, PLAIN)]) for line in body)]

    def _title(self) -> tuple[str, str]:
        if self.script:
            return f"Script {self.script.number}", _gist(self.script)
        words = self._describe(self.call)
        return "You ran" if self.by_user else words.verb, words.target

    def _mood(self) -> str:
        if self.script:
            return script_mood(self.script)
        if self.result:
            return "bad" if self.result.failed else "good"
        if self.session and self.session.state == "password":
            return "needs you"
        return "busy"

    def _summary(self) -> str:
        if self.script:
            changes = self.diffs or self.script.changes
            return _counts(changes) if changes else self.script.state
        if self.result:
            summary = self.result.known.summary
            if summary == "exit 0":  # the row's mark says as much
                summary = ""
            if self.diffs and not summary:
                return _counts(self.diffs)
            return summary
        if self.session:
            return f"session {self.session.id} · {duration(self.session.age)}"
        if self.written > _LEAST_COUNTED:
            return f"{self.written:,} characters"
        return ""

    def _output(self) -> str:
        if self.script:
            return f"{self.script.output}{self.script.error}".rstrip()
        if self.result and not self._is_edit:
            return result_output(self.result)
        return ""

    def _output_lines(self, width: int, palette: Palette) -> list[Line]:
        if self.session and self.shows_tail and not self.session.screen.is_full_screen:
            tail = readable(self.session.output.peek()[-_TAIL_BYTES:]).rstrip()
            last_lines = "\n".join(tail.split("\n")[-_TAIL_ROWS:])
            return output_lines(last_lines, width, palette)[-_TAIL_ROWS:]
        if not self.unfolded:
            return []
        limit = _GLIMPSED_LINES if self._is_glimpse else _UNFOLDED_LINES
        output = _OPENING_BLANKS.sub("", self._output())
        if self._is_glimpse:  # its few rows are for what was said
            output = "\n".join(line for line in output.split("\n") if line.strip())
        return output_lines(shortened(output, limit), width, palette)

    def _change_lines(self, heading: str, width: int, palette: Palette) -> list[Line]:
        if not self.diffs:
            return []
        row_names_it = self._is_edit and len(self.diffs) == 1 and self.diffs[0].path in heading
        if self.unfolded and not self._is_glimpse:
            return unfolded_changes(self.diffs, not row_names_it, width, palette)
        return folded_changes(self.diffs, not row_names_it, self._unfold_key, width, palette)


def _counts(diffs: Sequence[FileDiff]) -> str:
    return f"{plural(len(diffs), 'file')}  {total_counts(diffs)}"


def _gist(script: Script) -> str:
    """Names the files that a script changed, or else what it is doing, or else what it did."""
    if script.changes:
        return ", ".join(diff.path.rpartition("/")[2] for diff in script.changes[:_MOST_NAMED])
    running = [operation for operation in script.operations if operation.state == "running"]
    listed = (running or script.operations)[:_MOST_NAMED]
    return one_line(", ".join(f"{each.kind} {each.target}" for each in listed if not each.folded))
