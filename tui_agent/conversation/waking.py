"""Decides when a turn is due although the user has sent no message."""

from tui_agent.terminal.log_watch import MOST_BATCHES
from tui_agent.terminal.manager import SessionManager
from tui_agent.terminal.session import Session


class Waking:
    """A turn is due for urgent news, for an exit with `notify`, and for a match of `wake_on`."""

    def __init__(self, sessions: SessionManager) -> None:
        self._sessions = sessions
        self._has_urgent_news = False
        self._matches_left = MOST_BATCHES  # that may start a turn, until the user next writes

    @property
    def is_due(self) -> bool:
        has_exit = any(session.notify for session in self._sessions.unreported_exits())
        return self._has_urgent_news or has_exit or self._matching_session() is not None

    def news_is_urgent(self) -> None:
        self._has_urgent_news = True

    def user_wrote(self) -> None:
        self._matches_left = MOST_BATCHES
        for session in self._sessions.live:
            session.watch.batches_told = 0

    def user_interrupted(self) -> None:
        self._matches_left = 0  # or a busy log would start the next turn at once

    def turn_began(self, by_user: bool) -> Session | None:
        """Gives the session whose match has started the turn, if one has."""
        self._has_urgent_news = False
        session = None if by_user else self._matching_session()
        if session:
            self._matches_left -= 1
        return session

    def _matching_session(self) -> Session | None:
        sessions = self._sessions.sessions.values() if self._matches_left else ()
        return next((each for each in sessions if each.watch.wakes and not each.calls), None)
