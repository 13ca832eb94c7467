"""The panel that asks for an approval.

An approval can appear while the user is typing, and a stray letter must not answer it. So the panel
takes the focus only after a pause, and never from a session. Even then a letter is held for a
moment: if another follows, the user was typing, and both go to the composer.
"""

import asyncio
import math
import time
from collections.abc import Callable

from textual import events
from textual.app import ComposeResult
from textual.containers import Vertical
from textual.content import Content

from tui_agent.base.errors import AgentError
from tui_agent.engine import Answer, Approval, Engine
from tui_agent.ui.approval_text import choice_lines, choices, question_blocks, title_of
from tui_agent.ui.dialogs.basic import Prompt
from tui_agent.ui.tty.control import TerminalControl
from tui_agent.ui.tty.external_programs import edit_text
from tui_agent.ui.view.lines import Line
from tui_agent.ui.view.rows import ActivePalette, DrawnRows
from tui_agent.ui.view.scroller import Scroller

PAUSE_SECONDS = 0.6
PAUSE_IN_A_DRAFT = 2.0
LONE_KEY_SECONDS = 0.25
_LASTING_ANSWERS = ("a", "w", "1", "2")  # these are held for twice as long
_ANSWERS = {
    "y": Answer("once"),
    "a": Answer("always"),
    "w": Answer("network"),
    "c": Answer("any host"),
    "n": Answer("no"),
}


class ApprovalPanel(Vertical):
    """Shows the first approval that waits, and takes its answer.

    `pause_needed` gives None while the focus must not be taken, and `leave` gives it back.
    """

    def __init__(
        self,
        appearance: ActivePalette,
        engine: Engine,
        terminal: TerminalControl,
        pause_needed: Callable[[], float | None],
        leave: Callable[[], None],
    ) -> None:
        super().__init__(id="approval")
        self.view = Scroller(appearance)
        self.view.follows = False
        self.current: Approval | None = None
        self.last_key = -math.inf
        self._key_hints = DrawnRows(appearance, self._choice_lines)
        self._engine = engine
        self._terminal = terminal
        self._pause_needed = pause_needed
        self._leave = leave
        self._held: tuple[str, asyncio.TimerHandle] | None = None
        self._wants_focus = False

    def compose(self) -> ComposeResult:
        yield self.view
        yield self._key_hints

    def on_mount(self) -> None:
        self._watcher = self.set_interval(0.1, self._try_focus, pause=True)

    def refresh_question(self) -> Approval | None:
        """Shows the first approval that waits, and returns it if it is a new one."""
        first = next(iter(self._engine.approvals), None)
        if first is self.current:
            return None
        self.give_back_key()  # it was an answer to the question that has gone
        if self.screen.focused is self.view:  # a dialog may be open above it
            self._leave()
        self.current = first
        self.display = self._wants_focus = first is not None
        if first:
            self.border_title = Content(title_of(first))
            self.view.show(question_blocks(first), from_top=True)
            self._fit()
            self._watcher.resume()
        return first

    def answer(self, answer: Answer) -> None:
        if self.current:
            self._engine.answer(self.current, answer)

    def take(self, key: events.Key) -> bool:
        """Holds a letter that would be an answer, and returns whether it did."""
        if self._held or self.current is None or key.key not in choices(self.current):
            return False
        seconds = LONE_KEY_SECONDS
        if key.key in _LASTING_ANSWERS:
            seconds *= 2
        timer = asyncio.get_running_loop().call_later(seconds, self.call_next, self._answer_by_key)
        self._held = (key.key, timer)
        return True

    def give_back_key(self) -> str:
        """Lets go of the letter that is held, if any, and returns it."""
        self._wants_focus = self.current is not None
        if self._held is None:
            return ""
        key, timer = self._held
        timer.cancel()
        self._held = None
        return key

    def _answer_by_key(self) -> None:
        key = self.give_back_key()
        self.last_key = -math.inf
        approval = self.current
        if not key or approval is None:
            return
        if key == "r":
            self.run_worker(self._refuse_with_reason(approval))
        elif key == "e":
            self.run_worker(self._edit(approval))
        elif approval.options:
            self.answer(Answer("option", choices(approval)[key]))
        else:
            self.answer(_ANSWERS[key])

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

    async def _edit(self, approval: Approval) -> None:
        try:
            edited = await edit_text(self.app, self._terminal, approval.editable)
        except AgentError as error:
            self._engine.announce(str(error), "error")
        else:
            self._engine.answer(approval, Answer("edited", edited))

    def _try_focus(self) -> None:
        pause = self._pause_needed()
        if self.current is None:
            self._watcher.pause()
        elif self._wants_focus and pause is not None and time.monotonic() - self.last_key >= pause:
            self._wants_focus = False
            self.view.focus()

    def _fit(self) -> None:
        """Takes the height that the question needs, up to two thirds of the screen."""
        if self.current is None:
            return
        width = max(self.app.size.width - 4, 4)
        hint_rows = len(self._choice_lines(width))
        tallest = max(self.app.size.height * 2 // 3 - hint_rows - 2, 1)
        rows = 0
        for block in self.view.blocks:
            if rows >= tallest:
                break
            lines = block.lines(width, self.view.appearance.palette)
            if rows and lines and block.gap:
                rows += 1
            rows += len(lines)
        self.view.styles.height = max(min(rows, tallest), 1)
        self._key_hints.set_height(hint_rows)

    def _choice_lines(self, width: int) -> list[Line]:
        if self.current is None:
            return []
        return choice_lines(self.current, self.view.has_focus, width, self.view.appearance.palette)
