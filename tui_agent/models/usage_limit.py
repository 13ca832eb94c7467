"""Waits for the end of a usage limit, when a plan or a key is spent until a known time."""

import asyncio
import itertools
import time
from collections.abc import Callable
from contextlib import aclosing

from tui_agent.base.errors import GatewayError
from tui_agent.base.observable import Signal
from tui_agent.base.text.words import clock_time
from tui_agent.gateways.failures import ServerError
from tui_agent.loop.events import Retry
from tui_agent.loop.protocols import Gateway, ReplyStream, Request

_MOST_WAITS = 8  # for one request
_LATE_SECONDS = 15  # for each time that a limit has outlasted its stated end, as clocks differ
_LOOK_SECONDS = 10


class LimitWait:
    """A gateway that waits out a usage limit, or else fails with the time of its end.

    `may_wait` is asked with the seconds that a wait would take. By default none may.
    """

    def __init__(self, inner: Gateway) -> None:
        self.may_wait: Callable[[float], bool] = lambda seconds: False
        self.changed: Signal[None] = Signal()
        self._inner = inner
        self._ends: list[float] = []  # one for each request that waits, subagents' too

    @property
    def until(self) -> float | None:
        """When the wait ends, in seconds since 1970. None while no request waits."""
        return max(self._ends, default=None)

    async def stream(self, request: Request) -> ReplyStream:
        for attempt in itertools.count(1):
            try:
                async with aclosing(self._inner.stream(request)) as events:
                    async for event in events:
                        yield event
                return
            except ServerError as error:
                if error.spent_until is None:
                    raise
                seconds = max(error.spent_until - time.time(), _LATE_SECONDS * (attempt - 1))
                reason = f"The usage limit ends at {clock_time(error.spent_until)}. {error}"
                if attempt > _MOST_WAITS or not self.may_wait(seconds):
                    raise GatewayError(reason, status=error.status) from error
            yield Retry(attempt, seconds, reason)
            await self._wait_until(time.time() + seconds)

    async def _wait_until(self, end: float) -> None:
        self._ends.append(end)
        self.changed.emit(None)
        try:
            # It goes by the wall clock, since a timer stands still while the machine sleeps.
            while (left := end - time.time()) > 0:  # noqa: ASYNC110
                await asyncio.sleep(min(left, _LOOK_SECONDS))
        finally:
            self._ends.remove(end)
            self.changed.emit(None)
