"""A yield window: how long one call waits on a session, and what ends it early.

A call does not poll. It sleeps on one event, which is set whenever something happens that could
matter: the session changes state, its output matches `wait_for`, the time runs out, or somebody
calls `end`. Each time that it wakes, `_is_over` weighs all of these afresh.

A window stays open, past its time, for as long as the session waits for the user: while they type
in it, at a password prompt, and while they are asked about a host.
"""

import asyncio
import contextlib

from tui_agent.terminal.log_watch import MATCH_SECONDS, compiled
from tui_agent.terminal.output.lines import without_codes
from tui_agent.terminal.session import Session

LONGEST_SECONDS = 3600.0
_MATCH_OVERLAP = 4096


class YieldWindow:
    """One call's wait. `notes` says why it ended, where the model could not tell."""

    def __init__(
        self,
        seconds: float,
        wait_for: str | None,
        *,
        poll: bool,
        user_present: bool,
        typed: str = "",
    ) -> None:
        self.notes: list[str] = []
        self._typed = typed  # the call's input, whose echo `wait_for` must not match
        self._seconds = min(max(seconds, 0), LONGEST_SECONDS)
        self._pattern = compiled(wait_for, "wait_for") if wait_for else None
        self._poll = poll
        self._user_present = user_present
        self._recent = b""
        self._ended = False
        self._matched = False
        self._expired = False
        self._timer: asyncio.TimerHandle | None = None
        self._woken = asyncio.Event()

    def end(self, note: str) -> None:
        """Ends the wait now, whatever the session does."""
        if not self._ended:
            self.notes.append(note)
        self._ended = True
        self._woken.set()

    async def wait(self, session: Session) -> None:
        """Returns when the window is over."""
        with contextlib.ExitStack() as stack:
            stack.callback(self._stop_clock)
            stack.callback(session.changed.subscribe(lambda _: self._woken.set()))
            if self._pattern:
                stack.callback(session.printed.subscribe(self._search))
                self._search(session.output.peek())
            while not self._is_over(session):
                # The time that the user takes over a host is not the command's.
                if session.traffic.asking:
                    self._stop_clock()
                elif self._timer is None:
                    self._timer = asyncio.get_running_loop().call_later(self._seconds, self._expire)
                self._woken.clear()
                await self._woken.wait()
        if self._pattern and not self._matched and session.live and not self.notes:
            self.notes.append("wait_for has not matched yet")

    async def wait_for_user(self, session: Session) -> bool:
        """Holds the model's input back while the user types. False if the window was ended."""
        unsubscribe = session.changed.subscribe(lambda _: self._woken.set())
        try:
            while session.user_typing and not self._ended:
                self._woken.clear()
                await self._woken.wait()
        finally:
            unsubscribe()
        return not self._ended

    def _expire(self) -> None:
        self._expired = True
        self._woken.set()

    def _stop_clock(self) -> None:
        if self._timer:
            self._timer.cancel()
        self._timer = None
        self._expired = False

    def _is_over(self, session: Session) -> bool:
        if not session.live or self._ended:
            return True
        if session.user_typing:
            return False
        if session.state == "password":
            # Once the user has been here and handed back, the prompt is the model's to deal with.
            return not self._user_present or "handed back" in session.user_acts
        if self._matched:
            return True
        if session.traffic.asking:
            return False
        if self._expired:
            return True
        has_news = not self._poll or session.output.unread_size > 0
        return session.state == "waiting" and self._pattern is None and has_news

    def _search(self, data: bytes) -> None:
        if self._matched or self._pattern is None:
            return
        self._recent = self._recent[-_MATCH_OVERLAP:] + data
        try:
            text = _without_echo(without_codes(self._recent), self._typed)
            self._matched = bool(self._pattern.search(text, timeout=MATCH_SECONDS))
        except TimeoutError:
            self._pattern = None
            self.end("wait_for takes too long to match; use a simpler expression")
        if self._matched:
            self._woken.set()


def _without_echo(text: str, typed: str) -> str:
    """Removes the echo of typed lines, so that `make && echo done` ends no wait for "done".

    A lone word is left, since it may be the answer itself.
    """
    for line in typed[:_MATCH_OVERLAP].splitlines():
        if " " not in line.strip():
            continue
        if line in text:
            text = text.replace(line, "", 1)
        else:
            text = _without_start_of(line, text)
    return text


def _without_start_of(line: str, text: str) -> str:
    """Removes, from the end of `text`, as much of an echo as has arrived."""
    for length in range(len(line), 1, -1):
        if text.endswith(line[:length]):
            return text[:-length]
    return text
