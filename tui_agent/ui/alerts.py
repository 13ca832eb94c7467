"""Rings the bell, and notifies the desktop, when the agent needs the user or is done."""

import time

from tui_agent.engine import Approval, Status
from tui_agent.loop.events import TurnEnd
from tui_agent.terminal.session import Session
from tui_agent.ui.tty.control import TerminalControl

LONG_TURN_SECONDS = 20
_ENDINGS = {
    "failed": "has failed",
    "unmet": "has not met its goal",
    "step_limit": "has reached a limit",
}


class Alerts:
    """Decides which events are worth an alert.

    `project` starts each notification, since several agents may be at work.
    """

    def __init__(self, terminal: TerminalControl, project: str, notifies: bool) -> None:
        self._terminal = terminal
        self._project = project
        self._notifies = notifies
        self._asking_for_password: set[int] = set()
        self._pursues_goal = False  # one that was met in an earlier turn is no news

    def on_approval(self, approval: Approval) -> None:
        self._alert(f"needs you. {approval.question.title}?")

    def on_status(self, status: Status) -> None:
        if status.goal and status.goal.state == "active":
            self._pursues_goal = True
        elif not status.busy:
            self._pursues_goal = False

    def on_turn_end(self, end: TurnEnd, status: Status) -> None:
        """Alerts after a long turn. After a short one, it only notifies a user who is elsewhere."""
        has_met_goal = self._pursues_goal and status.goal and status.goal.state == "met"
        self._pursues_goal = False
        if status.activity is None or end.reason == "interrupted":
            return
        news = _ENDINGS.get(end.reason, "is done")
        if end.reason == "done" and end.verdict == "failed":
            news = "is done, but a check fails"
        elif end.reason == "done" and has_met_goal:
            news = "has met its goal"
        if time.monotonic() - status.activity.turn_began >= LONG_TURN_SECONDS:
            self._alert(news)
        elif not self._terminal.has_focus:
            self._notify(news)

    def on_session(self, session: Session) -> None:
        """Alerts once for each password prompt, unless the user is already there."""
        if session.state != "password":
            self._asking_for_password.discard(session.id)
        elif session.id not in self._asking_for_password and not session.user_typing:
            self._asking_for_password.add(session.id)
            self._alert(f"needs you. Session {session.id} wants a password.")

    def _alert(self, news: str) -> None:
        self._terminal.ring()
        self._notify(news)

    def _notify(self, news: str) -> None:
        if self._notifies:
            self._terminal.notify(f"{self._project} {news}")
