"""Notices a model that repeats itself."""

import re
from collections import Counter

from msgspec.structs import replace

from tui_agent.loop.messages import ToolCall, ToolResult, news

NUDGE_AT = 3
STOP_AT = 5
SUM_UP_AT = 10
# What differs between two runs of the same thing.
_INCIDENTAL = re.compile(r"\d+(?:\.\d+)? ?(?:ms|s|seconds)\b|\b[Ss]cript \d+|Full output: .*")


class RepeatedFailures:
    """Notices one failing call that comes again and again, in a loop that does not persevere."""

    def __init__(self) -> None:
        self._call: tuple[str, str] | None = None
        self._failures = 0

    def note(self, call: ToolCall, result: ToolResult) -> ToolResult:
        """The result, with a nudge once the same call has failed several times in a row."""
        if self._call != (call.name, call.arguments) or not result.failed:
            self._failures = 0
        self._call = (call.name, call.arguments)
        if result.failed:
            self._failures += 1
        if self._failures < NUDGE_AT:
            return result
        nudge = (
            f"This same call has now failed {self._failures} times in a row. "
            "Do something else, or ask the user."
        )
        return replace(result, text=f"{result.text}\n\n{nudge}")

    @property
    def stuck(self) -> bool:
        return self._failures >= STOP_AT


class RepeatedResults:
    """Notices a model that goes round in circles, and leaves alone one that waits for something.

    A call counts when both it and its result have been seen before in the turn. Anything new starts
    every count afresh, so editing and running the same test again and again is no circle, while
    reading the same two files in turn is.
    """

    def __init__(self) -> None:
        self.limit = ""  # why the turn must end, once it must
        self._seen: set[int] = set()
        self._counts: Counter[int] = Counter()

    def note(self, call: ToolCall, result: ToolResult) -> ToolResult:
        """Counts a call. Gives its result, with a nudge if it has come too often."""
        if result.known.waited:
            return result
        key = hash((call.name, call.arguments, _INCIDENTAL.sub("", result.text), result.images))
        if key not in self._seen:
            self._seen.add(key)
            self._counts.clear()
        self._counts[key] += 1
        count = self._counts[key]
        if count < NUDGE_AT:
            return result
        fact = f"The same call has given the same result {count} times."
        if count >= SUM_UP_AT:
            self.limit = fact
        how_to_wait = "; to wait, put `until …; do sleep 1; done` in it"
        nudge = news(f"{fact} Do something else{how_to_wait if result.known.session else ''}.")
        return replace(result, text=f"{result.text}\n{nudge.text}")
