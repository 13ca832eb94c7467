"""The panel that asks for an approval. It takes the focus only after a pause in typing, and never from a session."""

import time
from collections.abc import Callable

from textual import events
from textual.app import ComposeResult
from textual.containers import Vertical
from textual.content import Content
from textual.message import Message

from tui_agent.agent.gate import Answer, Approval, Gate
from tui_agent.text.visible import one_line
from tui_agent.ui.dialogs import Prompt
from tui_agent.ui.palette import BOLD, PLAIN, Palette
from tui_agent.ui.panes.pane import Listing
from tui_agent.ui.view.block import Block, Drawn
from tui_agent.ui.view.code import diff_block, highlight
from tui_agent.ui.view.lines import Line, Span, wrap, wrap_text
from tui_agent.ui.view.rows import Look
from tui_agent.ui.view.scroller import Scroller

PAUSE_SECONDS = 0.6
PAUSE_IN_A_DRAFT = 2.0
_ANSWERS = {"y": Answer("once"), "a": Answer("always"), "w": Answer("network"), "n": Answer("no")}


class ApprovalPanel(Vertical):
    class Left(Message):
        """The focus should go back to the composer, with `key` if the user was only typing on."""

        def __init__(self, key: str = "") -> None:
            super().__init__()
            self.key = key

    def __init__(self, look: Look, gate: Gate, pause_needed: Callable[[], float | None]) -> None:
        """`pause_needed` gives None while the focus must not be taken at all."""
        super().__init__(id="approval")
        self.view = Scroller(look)
        self.view.follows = False
        self.current: Approval | None = None
        self.last_key = 0.0
        self._key_hints = Listing(look, self._choice_lines)
        self._gate, self._pause_needed = gate, pause_needed
        self._wants_focus = False

    def compose(self) -> ComposeResult:
        yield self.view
        yield self._key_hints

    def on_mount(self) -> None:
        self._watcher = self.set_interval(0.1, self._try_focus, pause=True)

    def refresh_question(self) -> bool:
        """Shows the first approval that waits. True if it is a new one."""
        first = next((approval for approval in self._gate.pending if not approval.answer.done()), None)
        if first is self.current:
            return False
        if self.view.has_focus:
            self.post_message(self.Left())
        self.current, self.display, self._wants_focus = first, first is not None, first is not None
        if first:
            self.border_title = Content(one_line(first.question.title) + "?")
            self.view.show(_blocks(first), from_top=True)
            self._fit()
            self._watcher.resume()
        return first is not None

    def answer(self, answer: Answer) -> None:
        if self.current and not self.current.answer.done():
            self.current.answer.set_result(answer)
        self.refresh_question()

    def on_key(self, event: events.Key) -> None:
        if not (self.current and event.is_printable):
            return
        event.stop()
        if event.key == "r":
            self.run_worker(self._refuse_with_reason(self.current))
        elif event.key not in _ANSWERS:
            self._wants_focus = True
            self.post_message(self.Left(event.character or ""))
        elif event.key in dict(_choices(self.current)):
            self.answer(_ANSWERS[event.key])

    def on_descendant_focus(self) -> None:
        self._key_hints.update()

    def on_descendant_blur(self) -> None:
        self._key_hints.update()

    def on_resize(self) -> None:
        self._fit()

    def on_scroller_moved(self) -> None:
        self.border_subtitle = Content("↓ there is more: PgDn" if self.view.more_below else "")

    async def _refuse_with_reason(self, approval: Approval) -> None:
        reason = await self.app.push_screen_wait(Prompt("Why not? The model will be told"))
        if reason is not None and approval is self.current:
            self.answer(Answer("no", reason))

    def _try_focus(self) -> None:
        pause = self._pause_needed()
        if self.current is None:
            self._watcher.pause()
        elif self._wants_focus and pause is not None and time.monotonic() - self.last_key >= pause:
            self._wants_focus = False
            self.view.focus()

    def _fit(self) -> None:
        if self.current:
            width, palette = max(self.app.size.width - 4, 4), self.view.look.palette
            tallest, rows = max(self.app.size.height // 2, 1), 0
            for block in self.view.blocks:
                rows += len(block.lines(width, palette)) + (block.gap and rows > 0) if rows < tallest else 0
            self.view.styles.height = max(min(rows, tallest), 1)
            self._key_hints.set_height(len(self._choice_lines(width)))

    def _choice_lines(self, width: int) -> list[Line]:
        palette, approval = self.view.look.palette, self.current
        if approval is None:
            return []
        active = palette.accent + BOLD if self.view.has_focus else palette.muted
        spans: list[Span] = []
        for key, words in _choices(approval):
            spans += [(key, active), (f"\u00a0{words}   ", PLAIN if self.view.has_focus else palette.muted)]
        return [Line(), *wrap(spans, width)]


def _choices(approval: Approval) -> list[tuple[str, str]]:
    always = [("a", f"always: {', '.join(map(str, approval.always))}")] if approval.always else []
    network = [("w", "allow the network here for good")] if approval.offers_network else []
    return [("y", "once"), *always, *network, ("n", "no"), ("r", "no, and say why")]


def _blocks(approval: Approval) -> list[Block]:
    question = approval.question

    def text(width: int, palette: Palette) -> list[Line]:
        title = wrap_text(question.title, BOLD, width) if len(question.title) > width - 6 else []
        lines = highlight(question.text, question.language, palette) if question.text else ()
        return title + [row for spans, _ in lines for row in wrap(spans, width, words=False)]

    return [Drawn(text), *(diff_block(diff, gap=at > 0) for at, diff in enumerate(question.diffs))]
