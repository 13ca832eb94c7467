"""The kinds of entry in a conversation. These records are stored, so fields are only ever added."""

from collections.abc import Sequence
from typing import Literal, TypeGuard, TypeVar

from msgspec import Struct
from msgspec.structs import replace

from tui_agent.base.text.cut import both_ends
from tui_agent.base.text.file_diff import FileDiff
from tui_agent.changes.checkpoints.manifest import Checkpoint
from tui_agent.loop.events import Check, Reason, Verdict
from tui_agent.loop.messages import AssistantMessage, Message, ToolResult, Usage, UserMessage
from tui_agent.loop.protocols import ToolSpec
from tui_agent.models.cost import Billing, Cost, UsageRecord
from tui_agent.scripting.script import Script

E = TypeVar("E")
Scope = Literal["turn", "conversation", "branch"]  # since whose start files are compared
GoalState = Literal["active", "paused", "met", "unmet", "cleared"]


class PromptRecord(Struct, frozen=True, tag="setup"):
    """What every request starts with, kept so that a resumed conversation sends the same bytes."""

    model: str
    system: str
    tools: tuple[ToolSpec, ...]
    by_address: bool = False  # its server was given by `--base-url`, so `model` names no provider


class TurnStart(Struct, frozen=True, tag="turn"):
    """Begins a turn, which runs to the next of these."""


class ChangeSummary(Struct, frozen=True):
    """How much a turn changed."""

    files: int = 0
    added: int = 0
    removed: int = 0
    paths: tuple[str, ...] = ()  # the first few
    git: str = ""  # what was done in the repositories, such as a commit or a switch
    uncovered: tuple[str, ...] = ()  # what changed too, and cannot be taken back

    def __bool__(self) -> bool:
        return bool(self.files or self.git or self.uncovered)

    def __add__(self, other: "ChangeSummary") -> "ChangeSummary":
        paths = tuple(dict.fromkeys(self.paths + other.paths))
        named_twice = len(self.paths) + len(other.paths) - len(paths)
        return ChangeSummary(
            self.files + other.files - named_twice,
            self.added + other.added,
            self.removed + other.removed,
            paths,
            ", ".join(filter(None, (self.git, other.git))),
            tuple(dict.fromkeys(self.uncovered + other.uncovered)),
        )


class Snapshot(Struct, frozen=True, tag="snapshot", omit_defaults=True):
    """A record of the workspace, from which undo learns who changed what.

    "start" and "end" enclose a turn, and "before" and "after" a time in which the agent's processes
    ran. "edit" has no checkpoint, but changes that are known to be the app's own. "missed" marks a
    turn in which something ran with no checkpoint.
    """

    when: Literal["start", "before", "edit", "after", "end", "missed"]
    checkpoint: Checkpoint = Checkpoint("")
    time_ns: int = 0
    summary: ChangeSummary | None = None  # of the turn that it ends
    changes: str = ""  # for an edit, the id of a record
    shielded: tuple[str, ...] = ()  # for "before", the repositories that no process can write
    own: tuple[str, ...] = ()  # the files that a script is known to have written since "before"
    outside: tuple[str, ...] = ()  # from the second release: edited files that it did not cover


class FilesChanged(Struct, frozen=True, tag="changed"):
    """What a command changed, for the screen. The model is not sent this."""

    call_id: str
    diffs: tuple[FileDiff, ...]


class JobRecord(Struct, frozen=True, tag="job", omit_defaults=True):
    """A session of the model's that ran on after its call, for the screen.

    One that ended is "collected" if a call was waiting for it, and "abandoned" if the app stopped.
    """

    session_id: int | None
    command: str
    state: Literal["running", "exited", "collected", "abandoned"]
    exit_code: int | None = None
    output: str = ""  # its last lines


class CheckRecord(Check, frozen=True):
    output: str = ""


class Proof(Struct, frozen=True):
    """The app's word on whether a turn's work was checked."""

    verdict: Verdict = ""
    checks: tuple[CheckRecord, ...] = ()
    tests_changed: tuple[str, ...] = ()
    changed_since: tuple[str, ...] = ()  # the files that make a check stale


class TurnSummary(Struct, frozen=True, tag="turn_summary"):
    """What a turn changed, took, cost and proved, for the screen."""

    changes: ChangeSummary
    seconds: float
    cost: Cost
    billing: Billing
    reason: Reason = "done"
    proof: Proof = Proof()
    total_cost: Cost | None = None  # of the conversation so far


class Finding(Struct, frozen=True, tag="finding"):
    """A fault that a review found. `tui-agent review --json` prints this as it is."""

    title: str
    body: str
    priority: int
    path: str
    line: int
    repro: str | None
    reproduced: bool | None  # whether `repro` failed; None if it did not come to an end
    output: str  # of `repro`


class ReviewRecord(Struct, frozen=True, tag="review"):
    """The result of a review, for the screen. The model hears of it only from the user."""

    scope: Scope
    findings: tuple[Finding, ...]
    summary: str


class Goal(Struct, frozen=True, tag="goal"):
    """The conversation's goal, which replaces any earlier one."""

    text: str  # empty if it is the user's task
    until: str  # the command that must pass; with none, an agent judges
    state: GoalState = "active"
    round: int = 0  # how often it has been checked


class ScriptRecord(Struct, frozen=True, tag="script"):
    """A script that has ended."""

    script: Script


class PlanStep(Struct, frozen=True):
    step: str
    status: Literal["pending", "in_progress", "completed"]


class PlanRecord(Struct, frozen=True, tag="plan"):
    """The model's list of steps, which replaces any earlier one."""

    steps: tuple[PlanStep, ...]


class Compaction(Struct, frozen=True, tag="compaction"):
    """From here on the model gets `summary` in place of all but the last `kept` messages."""

    summary: UserMessage
    kept: int

    def apply(self, context: Sequence[Message]) -> list[Message]:
        return [self.summary, *rebuilt(context[len(context) - self.kept :])]


class Shortening(Struct, frozen=True, tag="shortening"):
    """From here on, results before the last `spared` messages have at most `length` characters."""

    spared: int
    length: int

    def apply(self, context: Sequence[Message]) -> list[Message]:
        start = len(context) - self.spared
        reads = read_results(context)
        older = [self._shortened(each, at in reads) for at, each in enumerate(context[:start])]
        return rebuilt([*older, *context[start:]])

    def _shortened(self, message: Message, is_read: bool) -> Message:
        if not isinstance(message, ToolResult):
            return message
        if is_read and self.spared and len(message.text) > self.length:  # its ends say nothing
            return replace(message, text="[removed to make room; read it again if need be]")
        text = both_ends(message.text, self.length, "[shortened to make room]")
        if message.images and self.spared:  # the model has seen them
            return replace(message, text=f"{text}\n[image removed to make room]", images=())
        return replace(message, text=text)


class Undo(Struct, frozen=True, tag="undo", omit_defaults=True):
    """Takes back the last turns: their files, their messages, or both. A revert has no turns."""

    turns: int = 1
    files: bool = True
    conversation: bool = True
    # What it did to the files. The first release did not keep this.
    restored: tuple[Snapshot, ...] | None = None
    note: str = ""  # news for the model, if only the files or only the messages went back


class Redo(Struct, frozen=True, tag="redo"):
    """Reverses the latest undo that has not been reversed."""


ScreenRecord = FilesChanged | JobRecord | TurnSummary | ReviewRecord
Entry = (
    Message
    | PromptRecord
    | TurnStart
    | Snapshot
    | ScreenRecord
    | ScriptRecord
    | PlanRecord
    | Goal
    | Compaction
    | Shortening
    | Undo
    | Redo
    | UsageRecord
)


def rebuilt(messages: Sequence[Message]) -> list[Message]:
    """Returns the messages without their thinking and token counts.

    Those hold only while all that came before them is unchanged.
    """
    return [_rebuilt(message) for message in messages]


def transplanted(turns: Sequence[Entry]) -> list[Entry]:
    """Makes undone turns fit to be redone after a history that has moved on without them."""
    return [_rebuilt(entry) for entry in turns if not isinstance(entry, Compaction | Shortening)]


def read_results(messages: Sequence[Message]) -> set[int]:
    """Returns the indexes of the results that hold a file's text, which can be had again."""
    indexes = set()
    reads: set[str] = set()
    for index, message in enumerate(messages):
        if isinstance(message, AssistantMessage):
            reads = {call.id for call in message.calls if call.name.lower().startswith("read")}
        elif isinstance(message, ToolResult) and message.call_id in reads:
            indexes.add(index)
    return indexes


def plan_in(entries: Sequence[Entry]) -> tuple[PlanStep, ...]:
    """Returns the latest plan."""
    return next((each.steps for each in reversed(entries) if isinstance(each, PlanRecord)), ())


def goal_in(entries: Sequence[Entry]) -> Goal | None:
    """Returns the latest goal."""
    return next((each for each in reversed(entries) if isinstance(each, Goal)), None)


def is_request(entry: Entry) -> TypeGuard[UserMessage]:
    """Whether the user typed it. News and summaries also go under the user's role."""
    return isinstance(entry, UserMessage) and entry.kind == "request"


def requests_in(entries: Sequence[Entry]) -> list[str]:
    """Returns what the user typed."""
    return [entry.text for entry in entries if is_request(entry)]


def _rebuilt(entry: E) -> E | AssistantMessage:
    if isinstance(entry, AssistantMessage):
        return replace(entry.without_thinking(), usage=Usage())
    return entry
