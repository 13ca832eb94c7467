"""Turns the engine's events into the protocol's session updates."""

import itertools
import re
from collections.abc import Iterator, Sequence
from typing import Any, Literal

from acp import schema

from tui_agent.base.text.file_diff import FileDiff, Hunk, split_hunks
from tui_agent.base.text.markdown import fenced
from tui_agent.base.text.visible import visible
from tui_agent.engine import (
    CallWords,
    Engine,
    PlanStep,
    PlanUpdated,
    ScriptOpened,
    result_output,
)
from tui_agent.loop.events import (
    CallStart,
    Compacting,
    MessageAdded,
    Notice,
    ReasoningDelta,
    Retry,
    StepStart,
    TextDelta,
)
from tui_agent.loop.messages import AssistantMessage, ToolCall, ToolResult, UserMessage
from tui_agent.scripting.script import Script

Update = Any  # one of the many kinds in `acp.schema`
Kind = Literal["read", "edit", "search", "execute", "think", "fetch", "other"]

_KINDS: dict[str, Kind] = {
    "read": "read",
    "search": "search",
    "edit": "edit",
    "command": "execute",
    "input": "execute",
    "script": "execute",
    "plan": "think",
    "fetch": "fetch",
}


class Translator:
    """Follows one conversation. It gives each call an id of its own, since models reuse theirs."""

    def __init__(self, engine: Engine) -> None:
        self.running: str | None = None  # the id of the call that runs now
        self._engine = engine
        self._numbers = itertools.count(1)
        self._calls: dict[str, tuple[str, ToolCall]] = {}  # by the model's ids
        self._scripts: dict[str, Script] = {}
        self._streamed = False  # some of this step's text
        self._separator = ""  # what must come before more text

    def new_id(self) -> str:
        return f"call-{next(self._numbers)}"

    def begin_turn(self) -> None:
        self._separator = ""

    def live(self, event: object) -> Iterator[Update]:
        match event:
            case StepStart():
                self._streamed = False
            case TextDelta(text):
                yield self._text(text if self._streamed else self._separator + text)
                self._streamed = True
            case ReasoningDelta(text):
                yield schema.AgentThoughtChunk(content=text_block(text))
            case Retry(attempt, delay, reason):
                yield self.aside(f"{reason} Retry {attempt} follows in {delay:.0f} s.")
            case Notice(text):
                yield self.aside(text)
            case PlanUpdated(plan):
                yield plan_update(plan)
            case Compacting():
                yield self.aside("Compacting the context.")
            case CallStart(call) if call.id in self._calls:
                self.running = self._calls[call.id][0]
                yield schema.ToolCallProgress(tool_call_id=self.running, status="in_progress")
            case MessageAdded(AssistantMessage() as message):
                if message.text and not self._streamed:
                    yield self._text(self._separator + message.text)
                yield from map(self._opened, message.calls)
            case _:
                yield from self._either_way(event)

    def stored(self, event: object) -> Iterator[Update]:
        """Gives the updates for an event of a conversation that is shown again."""
        match event:
            case MessageAdded(UserMessage(kind="request") as message):
                self.begin_turn()
                yield schema.UserMessageChunk(content=text_block(message.text))
            case MessageAdded(AssistantMessage() as message):
                if message.reasoning:
                    yield schema.AgentThoughtChunk(content=text_block(message.reasoning))
                if message.text:
                    yield self._text(self._separator + message.text)
                yield from map(self._opened, message.calls)
            case _:
                yield from self._either_way(event)

    def aside(self, text: str) -> Update:
        """Words of the app's, set apart from the model's."""
        self._streamed = False
        return self._text(f"{self._separator}> {_as_plain_markdown(text)}")

    def diffs(self, diffs: Sequence[FileDiff]) -> list[Any]:
        """One entry for each hunk. The protocol takes old and new text, and no unified diff."""
        content: list[Any] = []
        for diff in diffs:
            path = str(self._engine.workspace / diff.path)
            hunks = [hunk for hunk in split_hunks(diff) if hunk.header]
            if not hunks:  # binary, or empty
                content.append(plain(f"{diff.path}: {diff.action} {diff.text}".strip()))
            for hunk in hunks:
                old = None if diff.action == "added" else _side(hunk, " -")
                new = _side(hunk, " +")
                content.append(
                    schema.FileEditToolCallContent(path=path, old_text=old, new_text=new)
                )
        return content

    def _either_way(self, event: object) -> Iterator[Update]:
        match event:
            case ScriptOpened(script):
                self._scripts[script.call_id] = script
            case MessageAdded(ToolResult() as result) if result.call_id in self._calls:
                yield self._finished(result)

    def _text(self, text: str) -> Update:
        self._separator = "\n\n"
        return schema.AgentMessageChunk(content=text_block(text))

    def _opened(self, call: ToolCall) -> Update:
        call_id = self.new_id()
        self._calls[call.id] = (call_id, call)
        self._separator = ""
        words = self._engine.describe(call)
        kind = _KINDS.get(words.kind, "other")
        subject = words.subject
        locations = []
        if kind in ("read", "edit") and subject:
            locations.append(schema.ToolCallLocation(path=str(self._engine.workspace / subject)))
        return schema.ToolCallStart(
            tool_call_id=call_id,
            title=str(words),
            kind=kind,
            status="pending",
            content=_source(words),
            locations=locations,
            raw_input=call.parse_or_empty(),
        )

    def _finished(self, result: ToolResult) -> Update:
        call_id, call = self._calls.pop(result.call_id)
        self.running = None
        script = self._scripts.pop(result.call_id, None)
        words = self._engine.describe(call)
        content = _source(words)
        changes = script.changes if script else result.known.diffs
        output = result_output(result)
        if output and (result.failed or words.kind != "edit" or not changes):
            content.append(plain(output))
        content += self.diffs(changes)
        status: Literal["failed", "completed"] = "failed" if result.failed else "completed"
        return schema.ToolCallProgress(tool_call_id=call_id, status=status, content=content)


def plan_update(plan: Sequence[PlanStep]) -> Update:
    entries = [
        schema.PlanEntry(content=each.step, status=each.status, priority="medium") for each in plan
    ]
    return schema.AgentPlanUpdate(entries=entries)


def text_block(text: str) -> schema.TextContentBlock:
    return schema.TextContentBlock(text=text)


def plain(text: str, language: str = "") -> schema.ContentToolCallContent:
    """Text that an editor must not read as Markdown."""
    return schema.ContentToolCallContent(content=text_block(fenced(visible(text), language)))


def _as_plain_markdown(text: str) -> str:
    return re.sub(r"([\\`*_\[\]<>])", r"\\\1", visible(text)).replace("\n", "\n> ")


def _source(words: CallWords) -> list[Any]:
    """A script's code, which its title has only the first line of."""
    return [plain(words.subject, "python")] if words.kind == "script" else []


def _side(hunk: Hunk, marks: str) -> str:
    return "".join(f"{line[1:]}\n" for line in hunk.lines if line and line[0] in marks)
