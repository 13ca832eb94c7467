"""Prints a headless run: progress on stderr, and the final reply or JSON events on stdout."""

import re
import sys
from collections.abc import Callable
from typing import Any, TextIO

import msgspec

from tui_agent.base.text.as_json import to_json
from tui_agent.base.text.visible import one_line, visible
from tui_agent.engine import (
    Describe,
    EngineEvent,
    Finding,
    PlanUpdated,
    Proof,
    ReviewRecord,
    TurnSummary,
    early_end_words,
    finding_words,
    tests_words,
    verdict_words,
)
from tui_agent.loop.events import (
    CallDelta,
    CallStart,
    Compacting,
    Event,
    MessageAdded,
    Notice,
    Retry,
    TurnEnd,
)
from tui_agent.loop.messages import AssistantMessage, Message, ToolCall, ToolResult

_Printed = Event | PlanUpdated | Finding
# These are legal in JSON, but are controls to a terminal or line ends to a reader.
_RAW_IN_JSON = re.compile("[\x7f-\x9f\u2028\u2029]")


def write(text: str, stream: TextIO) -> None:
    """Writes at once: to a terminal without control characters, and to a pipe as it is."""
    stream.buffer.write((visible(text) if stream.isatty() else text).encode(errors="replace"))
    stream.buffer.flush()


def _documented(event: _Printed) -> dict[str, Any]:
    """The documented form of an event, which omits what is a provider's or the screen's."""
    if isinstance(event, MessageAdded):
        return _message(event.message)
    if isinstance(event, CallStart):
        return {"type": "call_start", **_call(event.call)}
    return dict(msgspec.to_builtins(event))


def _json_line(event: _Printed) -> str:
    text = to_json(_documented(event)).decode()
    return _RAW_IN_JSON.sub(lambda found: f"\\u{ord(found[0]):04x}", text) + "\n"


def _call(call: ToolCall) -> dict[str, Any]:
    return {"call_id": call.id, "name": call.name, "arguments": call.parse_or_empty()}


def _message(message: Message) -> dict[str, Any]:
    if isinstance(message, ToolResult):
        return {
            "type": "call_end",
            "call_id": message.call_id,
            "text": message.text,
            "failed": message.failed,
        }
    if isinstance(message, AssistantMessage):
        return {
            "type": "reply",
            "text": message.text,
            "calls": list(map(_call, message.calls)),
            "usage": message.usage,
        }
    return {"type": "input", "kind": message.kind, "text": message.text}


class Printer:
    def __init__(
        self, json_events: bool, describe: Describe, on_closed_pipe: Callable[[], None]
    ) -> None:
        self._on_closed_pipe = on_closed_pipe
        self._json = json_events
        self._describe = describe
        self._held: TurnEnd | None = None
        self._proof = Proof()

    def show(self, event: EngineEvent) -> None:
        """Prints an event. A turn's end is held back until we know if it ends the run too."""
        if isinstance(event, TurnSummary):
            self._proof = event.proof
        elif isinstance(event, ReviewRecord):
            for finding in event.findings:
                self._print(finding)
        if not isinstance(event, _Printed):
            return
        if self._held and not isinstance(event, Notice):
            self._print(self._held)
            self._held = None
        if isinstance(event, TurnEnd):
            self._held = event
        elif not isinstance(event, CallDelta):
            self._print(event)

    def finish(self, end: TurnEnd) -> None:
        if self._json:
            self._print(end)
        elif end.text.strip() and end.reason in ("done", "step_limit"):
            self._write(end.text.strip() + "\n", sys.stdout)
        for words in filter(None, (verdict_words(self._proof), tests_words(self._proof))):
            self._write(f"tui-agent: {visible(words)}\n", sys.stderr)
        if ending := early_end_words(end, "Go on with --continue."):
            self._write(f"tui-agent: {visible(ending)}\n", sys.stderr)

    def warn(self, text: str) -> None:
        """Prints a line on stderr alone. It is no event."""
        self._write(f"{visible(text)}\n", sys.stderr)

    def _print(self, event: _Printed) -> None:
        if self._json:
            self._write(_json_line(event), sys.stdout)
        elif isinstance(event, Finding):
            self._write(f"{finding_words(event)}\n\n", sys.stdout)
        if isinstance(event, Notice) or not self._json:
            line = _progress(event, self._describe)
            if line:
                self._write(visible(line) + "\n", sys.stderr)

    def _write(self, text: str, stream: TextIO) -> None:
        try:
            write(text, stream)
        except OSError:  # nobody is reading any more
            self._on_closed_pipe()


def _progress(event: _Printed, describe: Describe) -> str:
    match event:
        case CallStart(call):
            return f"● {describe(call)}"
        case MessageAdded(AssistantMessage(text=text, calls=calls)) if calls:
            return text.strip()
        case MessageAdded(ToolResult() as result):
            outcome = result.known.summary or one_line(result.text.partition("\n")[0])
            return f"  {'✗' if result.failed else '✓'} {outcome}"
        case Retry(attempt, delay, reason):
            return f"{reason} Retry {attempt} in {delay:.1f} s."
        case Compacting():
            return "Compacting the context…"
        case Notice(text) | TurnEnd(text=text):
            return text
    return ""
