"""The state of the engine, as a front end shows it."""

import time
from collections.abc import Iterable
from pathlib import Path
from typing import Self

from msgspec import Struct

from tui_agent.base.text.visible import one_line
from tui_agent.history.entries import Goal, PlanStep
from tui_agent.loop import events
from tui_agent.loop.messages import Usage
from tui_agent.models.cost import Billing, Cost
from tui_agent.sandbox.guarantees import Guarantees
from tui_agent.settings.config import Mode
from tui_agent.settings.guidance import Guidance
from tui_agent.tools.events import Occupied
from tui_agent.tools.toolbox import Describe

_STARTING = "Starting"
_MOMENT_SECONDS = 0.5
_WORDS: dict[type, str] = {
    events.StepStart: "Waiting for the model",
    events.TextDelta: "Replying",
    events.ReasoningDelta: "Thinking",
    events.ScriptDelta: "Writing a script",
    events.CallDelta: "Writing a call",
    events.Compacting: "Compacting the context",
}


class Activity(Struct, frozen=True):
    """What a turn is doing. Times are those of `time.monotonic`."""

    words: str
    since: float
    turn_began: float
    retry_at: float | None = None
    retry_reason: str = ""

    @classmethod
    def starting(cls) -> Self:
        now = time.monotonic()
        return cls(_STARTING, since=now, turn_began=now)

    @property
    def has_just_begun(self) -> bool:
        """Whether the turn is in its first moment, before it has taken the user's message."""
        return self.words == _STARTING and time.monotonic() - self.since < _MOMENT_SECONDS

    def after(self, event: object, describe: Describe) -> "Activity":
        """The activity that follows an event, which is this very one if nothing has changed."""
        if isinstance(event, events.Retry):
            now = time.monotonic()
            words = f"Retry {event.attempt}"
            return Activity(words, now, self.turn_began, now + event.delay, event.reason)
        words = _words(event, describe)
        if words in ("", self.words):
            return self
        return Activity(words, time.monotonic(), self.turn_began)


class Status(Struct, frozen=True):
    conversation: str
    is_stored: bool
    activity: Activity | None  # None while idle
    queued: tuple[str, ...]
    awaits_approval: bool
    awaits_answer: bool  # the first of those is a question, and grants nothing
    mode: Mode
    sandbox: Guarantees
    plan: tuple[PlanStep, ...]
    branch: str
    model: str  # empty until one is chosen
    effort: str | None
    context_tokens: int
    window: int
    window_is_known: bool
    usage: Usage
    cost: Cost
    billing: Billing
    limited_until: float | None = None  # while it waits for a usage limit to end
    goal: Goal | None = None

    @property
    def busy(self) -> bool:
        return self.activity is not None


def early_end_words(end: events.TurnEnd, way_on: str) -> str:
    """Says why work ended early, or nothing. `way_on` tells the user how to go on past a limit."""
    if end.error:
        return end.error
    if end.limit or end.reason == "step_limit":
        limit = end.limit or "The step limit was reached."
        # A review belongs to no conversation, so nothing goes on with it.
        return f"{limit} {way_on if end.conversation else 'The review is incomplete.'}"
    return "Interrupted." if end.reason == "interrupted" else ""


def _words(event: object, describe: Describe) -> str:
    if isinstance(event, Occupied):
        return event.words
    if not isinstance(event, events.CallStart):
        return _WORDS.get(type(event), "")
    words = describe(event.call)
    return "Running a script" if words.kind == "script" else one_line(str(words), 40)


class Loaded(Struct, frozen=True):
    """What the agent has read from the user's and the project's files."""

    instructions: tuple[Path, ...]
    skills: tuple[str, ...]  # commands too
    mcp_servers: tuple[str, ...]

    @classmethod
    def of(cls, guidance: Guidance, servers: Iterable[str]) -> Self:
        return cls(
            instructions=tuple(instruction.path for instruction in guidance.instructions),
            skills=tuple(guidance.skills),
            mcp_servers=tuple(servers),
        )
