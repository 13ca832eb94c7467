"""The blocks that a conversation's text is shown as."""

from collections.abc import Sequence

from rich.style import Style

from tui_agent.base.text.visible import one_line
from tui_agent.base.text.words import plural
from tui_agent.engine import JobRecord
from tui_agent.ui.theme.palette import BOLD, PLAIN, Palette
from tui_agent.ui.view.block import Block
from tui_agent.ui.view.code import GrowingCode
from tui_agent.ui.view.lines import Line, row, safe, wrap, wrap_code, wrap_text
from tui_agent.ui.view.markdown import markdown_lines
from tui_agent.ui.view.padding import tightened

_FOLDED_MESSAGE_LINES = 24
_ITALIC = Style(italic=True)


def shortened(text: str, count: int) -> str:
    """Keeps `count` lines of a long text: the first few, and the last."""
    lines = text.split("\n")
    if len(lines) <= count + 1:
        return text
    head = count // 4
    note = f"… {plural(len(lines) - count, 'more line')}"
    return "\n".join([*lines[:head], note, *lines[head - count :]])


def output_lines(text: str, width: int, palette: Palette) -> list[Line]:
    """Draws what a program printed, muted and behind a bar."""
    if not text:
        return []
    bar = [("│ ", palette.border)]
    rows = []
    for line in text.replace("\r\n", "\n").split("\n"):
        spans = safe([(line, palette.muted)])
        if fitted := tightened(spans, width - 2):
            rows.append(fitted)
        else:
            rows += wrap_code(spans, width - 2, palette.muted)
    return [each.behind(bar) for each in rows]


class UserBlock(Block):
    """A message of the user's. Only a long one folds."""

    gap = True

    def __init__(self, text: str) -> None:
        self.source = text
        if text.count("\n") > _FOLDED_MESSAGE_LINES:
            self.unfolded = False

    def render(self, width: int, palette: Palette) -> Sequence[Line]:
        text = self.source
        if self.unfolded is False:
            text = shortened(text, _FOLDED_MESSAGE_LINES)
        return wrap_text(text, PLAIN, width, [("▌ ", palette.accent)], palette.band)


class ProseBlock(Block):
    """A piece of a reply. `reply` is the whole, for copying."""

    def __init__(self, reply: list[str], gap: bool) -> None:
        self.reply = reply
        self.gap = gap

    @property
    def whole_reply(self) -> str:
        return "".join(self.reply).strip()

    @property
    def copied(self) -> str:
        return self.whole_reply

    def render(self, width: int, palette: Palette) -> Sequence[Line]:
        return markdown_lines(self.source, width, palette)


class CodeBlock(ProseBlock):
    """Fenced code in a reply."""

    def __init__(self, reply: list[str], language: str) -> None:
        super().__init__(reply, gap=True)
        self._code = GrowingCode(language)

    @property
    def copied(self) -> str:
        return self.source.removesuffix("\n")

    def render(self, width: int, palette: Palette) -> Sequence[Line]:
        return self._code.lines(self.copied, width, palette)


class FoldedBlock(Block):
    """One muted row that unfolds into its text, such as a summary."""

    gap = True

    def __init__(self, title: str, text: str = "", unfolded: bool = False) -> None:
        self.title = title
        self.source = text
        self.unfolded = unfolded

    def preview(self) -> str:
        """Gives what follows the title while the block is folded."""
        return ""

    def render(self, width: int, palette: Palette) -> Sequence[Line]:
        style = palette.muted + _ITALIC
        if not self.unfolded:
            spans = [(f"▸ {self.title}  ", palette.muted), (self.preview(), style)]
            return [row(spans, [], width)]
        body = wrap_text(self.source.strip(), style, width, [("  ", PLAIN)])
        return [row([(f"▾ {self.title}", palette.muted)], [], width), *body]


class ReasoningBlock(FoldedBlock):
    """The model's reasoning. Folded, it shows its last line."""

    def __init__(self, unfolded: bool) -> None:
        super().__init__("Reasoning", unfolded=unfolded)

    def preview(self) -> str:
        last_line = self.source[-300:].strip().rpartition("\n")[2]
        return last_line.strip("*# ")


class NoticeBlock(Block):
    """Something that the app says. `level` is info, warning, error or hint."""

    gap = True

    def __init__(self, text: str, level: str = "info") -> None:
        self.source = text
        self._level = level

    def render(self, width: int, palette: Palette) -> Sequence[Line]:
        marks = {
            "error": ("✗ ", palette.error),
            "warning": ("! ", palette.warning),
            "hint": ("", palette.muted),
        }
        glyph, style = marks.get(self._level, ("· ", palette.muted))
        lines = []
        for text in self.source.split("\n"):
            lines += wrap([(text, style)], width, [(glyph, style)])
        return lines


class JobBlock(Block):
    """The end of a session that ran in the background. A failure opens to its last lines."""

    gap = True

    def __init__(self, job: JobRecord) -> None:
        self.source = f"{job.command}\n{job.output}"
        self.unfolded = bool(job.exit_code)
        self._job = job

    def render(self, width: int, palette: Palette) -> Sequence[Line]:
        job = self._job
        if job.state == "abandoned":
            mood = "idle"
            ending = "was ended when the app stopped"
        elif job.exit_code is None:
            mood = "bad"
            ending = "was lost"
        else:
            mood = "bad" if job.exit_code else "good"
            ending = f"exited with code {job.exit_code}"
        name = f"Session {job.session_id}" if job.session_id else "A command"
        spans = [
            palette.mark(mood),
            (f"{name} {ending}", BOLD),
            (f" {one_line(job.command)}", PLAIN),
        ]
        output = output_lines(job.output, width - 2, palette) if self.unfolded else []
        return [row(spans, [], width), *(line.behind([("  ", PLAIN)]) for line in output)]
