"""Words the engine's status: the rule above the composer, the queue, and the footer."""

import time
from collections.abc import Callable, Sequence
from pathlib import Path

from textual.reactive import var

from tui_agent.base.text.visible import one_line
from tui_agent.base.text.words import clock_time, duration
from tui_agent.engine import Activity, PlanStep, Status
from tui_agent.terminal.session import Session
from tui_agent.ui.panes.sessions import SessionsPane
from tui_agent.ui.theme.palette import BOLD, PLAIN, Palette
from tui_agent.ui.view.lines import Line, Span, fit, row, safe, width_of
from tui_agent.ui.view.rows import ActivePalette, FewRows

_MOODS = {"completed": "good", "in_progress": "busy", "pending": "idle"}

KeyHint = tuple[str, str]  # a key, and what it does
_FLASH_SECONDS = 4
_QUEUE_ROWS = 3
_WIDE = 110


class StatusLines:
    """Draws those rows. `key_of` says how the user does an action."""

    def __init__(
        self, workspace: Path, key_of: Callable[[str], str], sessions: SessionsPane
    ) -> None:
        self._workspace = workspace
        self._key_of = key_of
        self._sessions = sessions
        self.waiting_elsewhere: Sequence[str] = ()  # the titles of other conversations
        self._flash = ""
        self._flash_until = 0.0

    @property
    def flashing(self) -> bool:
        return bool(self._flash) and time.monotonic() < self._flash_until

    def flash(self, text: str) -> None:
        """Shows a few words in the rule for a moment."""
        self._flash = text
        self._flash_until = time.monotonic() + _FLASH_SECONDS

    def needs_user(self, status: Status) -> str:
        """What the user is needed for, if anything."""
        for session in self._sessions.live:
            if session.state == "password" and not session.user_typing:
                steps = f"{self._key_of('type')} to type it"
                if session is not self._sessions.selected:
                    steps = f"{self._key_of('next')} to select it, then {steps}"
                return f"Session {session.id} wants a password: {steps}"
        if self._sessions.typing_in and self._sessions.typing_in.discards_keys:
            return "The password prompt has gone. Keys go nowhere until Enter"
        if status.awaits_answer:
            return "Waiting for your answer"
        return "Waiting for your approval" if status.awaits_approval else ""

    def rule(self, status: Status, width: int, palette: Palette) -> list[Line]:
        is_full = status.mode == "full"
        mode_style = palette.warning if is_full else palette.accent
        spans: list[Span] = [("─ ", palette.border), (status.mode, mode_style + BOLD)]
        caveat = "no sandbox" if is_full else status.sandbox.caveat
        if caveat:
            spans.append((f" ! {caveat}", palette.warning))
        if state := self._state(status, palette):
            spans += [(" ─ ", palette.border), *state]
        return [Line([*fit(safe(spans), width), (" " + "─" * width, palette.border)])]

    def queue(self, status: Status, width: int, palette: Palette) -> list[Line]:
        if status.activity and status.activity.has_just_begun:
            return []  # or every message would flash here, and move the panes twice
        hint = [("queued · Up takes it back ", palette.muted)]
        return [
            row([(" ↳ ", palette.accent), (one_line(text), PLAIN)], hint, width)
            for text in status.queued[-_QUEUE_ROWS:]
        ]

    def footer(
        self, status: Status, pane_keys: Sequence[KeyHint], width: int, palette: Palette
    ) -> list[Line]:
        """The place, some keys and the meter. When room is short, they give way in that order."""
        meter = safe(_meter(status, width, palette))
        hints = self._waiting(width, palette)
        for key, words in pane_keys or self._hints(self._sessions.selected, width):
            hints += [(key, PLAIN), (f" {words}   ", palette.muted)]
        room = width - width_of(meter) - width_of(hints) - 2
        return [row([(self._place(status.branch, room), palette.muted), *hints], meter, width)]

    def _waiting(self, width: int, palette: Palette) -> list[Span]:
        if not self.waiting_elsewhere:
            return []
        words = f"{len(self.waiting_elsewhere)} conversations need you"
        if len(self.waiting_elsewhere) == 1:
            words = f"“{one_line(self.waiting_elsewhere[0], width // 5)}” needs you"
        key = (f" {self._key_of('conversations')}   ", PLAIN)
        return [palette.mark("needs you"), (words, palette.warning), key]

    def _place(self, branch: str, room: int) -> str:
        for folder in (from_home(self._workspace), self._workspace.name):
            text = f" {folder}  {branch}".rstrip() + "    "
            if len(text) <= room:
                return text
        return " "

    def _hints(self, session: Session | None, width: int) -> list[KeyHint]:
        help_hint = (self._key_of("help"), "help")
        if session is None or not session.live:
            return [
                (self._key_of("palette"), "actions"),
                (self._key_of("pane"), "panes"),
                help_hint,
            ]
        if session.user_typing:
            return [(self._key_of("type"), f"leaves session {session.id}; other keys go to it")]
        command = one_line(session.command, 24 if width > _WIDE else 12)
        hints = [
            (self._key_of("stop"), f"stop {session.id} {command}"),
            (self._key_of("type"), "type in it"),
        ]
        if width > 100:
            hints.append(help_hint)
        return hints

    def _state(self, status: Status, palette: Palette) -> list[Span]:
        if self.flashing:
            return [(self._flash, PLAIN)]
        if needed := self.needs_user(status):
            return [palette.mark("needs you"), (needed, palette.warning)]
        if status.limited_until:
            return self._usage_limit(status.limited_until, palette)
        if status.activity:
            return self._activity(status.activity, palette)
        if awaited := [str(session.id) for session in self._sessions.live if session.notify]:
            return [(f"Goes on when session {', '.join(awaited)} exits", palette.muted)]
        return []

    def _usage_limit(self, until: float, palette: Palette) -> list[Span]:
        words = f"! Usage limit: goes on at {clock_time(until)}"
        ways_out = (
            f" · {self._key_of('interrupt')} stops · {self._key_of('model')} goes on with another"
        )
        return [(words, palette.warning), (ways_out, palette.muted)]

    def _activity(self, activity: Activity, palette: Palette) -> list[Span]:
        now = time.monotonic()
        if activity.retry_at and activity.retry_at > now:
            timing = f" · again in {duration(activity.retry_at - now + 1)}"
        else:
            timing = f" · {duration(now - activity.since)}"
        if activity.since - activity.turn_began >= 1:
            timing += f" · turn {duration(now - activity.turn_began)}"
        if not any(session.user_typing for session in self._sessions.live):
            timing += f" · {self._key_of('interrupt')} interrupts"
        if activity.retry_at:  # the reason is long, so it comes last
            details = f"{timing} · {activity.retry_reason}"
            return [(f"! {activity.words}", palette.warning), (details, palette.muted)]
        return [palette.mark("busy"), (activity.words, PLAIN), (timing, palette.muted)]


def from_home(folder: Path) -> str:
    """Writes a path in the home folder with a tilde."""
    if folder.is_relative_to(Path.home()):
        return str("~" / folder.relative_to(Path.home()))
    return str(folder)


def _meter(status: Status, width: int, palette: Palette) -> list[Span]:
    """The model, how full the context is, and the cost."""
    name = one_line(status.model.rpartition("/")[2] or "no model", 28)
    if status.effort:
        name += f" {status.effort}"
    spans = [(name, palette.muted)]
    if status.model:
        share = status.context_tokens / status.window
        fullness = f"{share:.0%}"
        if status.context_tokens and width > _WIDE:
            fullness += f" of {status.window / 1000:,.0f}k context"
        spans.append((f"  {fullness}", palette.warning if share > 0.75 else palette.muted))
    if cost := status.cost.brief(status.billing):
        spans.append((f"  {cost}", palette.muted))
    return [*spans, (" ", palette.muted)]


class StatusRule(FewRows):
    status: var[Status] = var(None, init=False)  # type: ignore[arg-type]  # set in __init__

    def __init__(self, appearance: ActivePalette, words: StatusLines, status: Status) -> None:
        super().__init__(appearance, id="rule")
        self._words = words
        self.set_reactive(StatusRule.status, status)

    def watch_status(self) -> None:
        self.update()

    def lines(self, width: int) -> list[Line]:
        return self._words.rule(self.status, width, self.appearance.palette)


def plan_lines(status: Status, screen_height: int, width: int, palette: Palette) -> list[Line]:
    """Gives a row for each step near the current one. A finished plan goes when its turn ends."""
    plan = status.plan
    done = sum(each.status == "completed" for each in plan)
    if done == len(plan) and not status.busy:
        return []
    lines: list[Line] = []
    for each in _near_current(plan, count=max(screen_height // 8, 1)):
        style = PLAIN if each.status == "in_progress" else palette.muted
        left = [(" ", PLAIN), palette.mark(_MOODS[each.status]), (one_line(each.step), style)]
        progress = "" if lines else f"plan · {done} of {len(plan)} done "
        lines.append(row(left, [(progress, palette.muted)], width))
    return lines


def _near_current(plan: Sequence[PlanStep], count: int) -> Sequence[PlanStep]:
    unfinished = (at for at, each in enumerate(plan) if each.status != "completed")
    start = next(unfinished, len(plan))
    if count > 2:
        start -= 1  # the step that was just done
    start = max(min(start, len(plan) - count), 0)
    return plan[start : start + count]
