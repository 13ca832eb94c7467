"""What a conversation is made of. These records are stored, so fields are only ever added."""

import json
from collections.abc import Sequence
from typing import Any, Literal

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from tui_agent.base.errors import ToolError
from tui_agent.base.text.app_tags import escape_tags
from tui_agent.base.text.file_diff import FileDiff

ProviderBlock = dict[str, Any]
BETWEEN_MESSAGES = "\n\n"  # in the text of a reply that the provider sent as several messages
MAX_NESTING = 100  # of JSON from a server, well short of where parsers run out of stack
_THINKING_BLOCKS = ("thinking", "redacted_thinking")
_REASONING_BLOCKS = (*_THINKING_BLOCKS, "reasoning")


class Usage(Struct, frozen=True):
    """What requests used. `input_tokens` includes those read from and written to the cache.

    `reported_cost` is the provider's own figure in dollars, where it sends one. In a sum, it covers
    only the requests that had one.
    """

    input_tokens: int = 0
    output_tokens: int = 0
    cache_read_tokens: int = 0
    cache_write_tokens: int = 0
    reported_cost: float | None = None

    def __add__(self, other: "Usage") -> "Usage":
        return self._combine(other, 1)

    def __sub__(self, other: "Usage") -> "Usage":
        return self._combine(other, -1)

    def _combine(self, other: "Usage", sign: int) -> "Usage":
        cost = self.reported_cost
        if other.reported_cost is not None:
            cost = (cost or 0) + sign * other.reported_cost
        return Usage(
            self.input_tokens + sign * other.input_tokens,
            self.output_tokens + sign * other.output_tokens,
            self.cache_read_tokens + sign * other.cache_read_tokens,
            self.cache_write_tokens + sign * other.cache_write_tokens,
            cost,
        )


class Image(Struct, frozen=True):
    media_type: str
    base64: str

    @property
    def url(self) -> str:
        return f"data:{self.media_type};base64,{self.base64}"


class ToolCall(Struct, frozen=True, omit_defaults=True):
    id: str
    name: str
    arguments: str = "{}"  # JSON as the model wrote it, which may be broken
    tag: bool = False  # written as a tag in the reply's text, so the provider knows of no call

    def parse(self) -> dict[str, Any]:
        """The arguments. Raises a `ToolError` that tells the model what to send instead."""
        try:
            values = json.loads(self.arguments.strip() or "{}", strict=False)
        except (ValueError, RecursionError) as error:
            raise ToolError(
                f"The arguments are not valid JSON ({error}). Send the call again."
            ) from error
        if not isinstance(values, dict):
            raise ToolError("The arguments must be one JSON object. Send the call again.")
        if is_too_deep(values):
            raise ToolError(f"The arguments may be nested at most {MAX_NESTING} deep.")
        return values

    def parse_or_empty(self) -> dict[str, Any]:
        try:
            return self.parse()
        except ToolError:
            return {}


class UserMessage(Struct, frozen=True, omit_defaults=True, tag="user"):
    text: str
    images: tuple[Image, ...] = ()
    # "output" is a script's result on its way to a provider, and is never stored.
    kind: Literal["request", "news", "summary", "output"] = "request"
    # Files or piped input: sent after the text, but not shown as the user's words.
    attached: str = ""

    @property
    def content(self) -> str:
        return f"{self.text}\n\n{self.attached}" if self.attached else self.text


class AssistantMessage(Struct, frozen=True, omit_defaults=True, tag="assistant"):
    text: str = ""
    calls: tuple[ToolCall, ...] = ()
    reasoning: str = ""
    verbatim: str = ""  # the text as written, where `text` leaves out tags
    # The provider's own blocks, which are replayed only to the same `origin`.
    raw: tuple[ProviderBlock, ...] = ()
    origin: str = ""
    usage: Usage = Usage()

    def without_thinking(self) -> "AssistantMessage":
        """This reply less the thinking that is signed over a history which has since changed."""
        kept = [block for block in self.raw if block.get("type") not in _THINKING_BLOCKS]
        return replace(self, raw=tuple(map(_without_signed_details, kept)))

    def cut_at(self, length: int) -> "AssistantMessage":
        """This reply less its text after `length` characters, in the provider's blocks too."""
        blocks, _ = _cut_blocks(self.raw, length)
        return replace(self, text=self.text[:length], raw=without_trailing_reasoning(blocks))


def _without_signed_details(block: ProviderBlock) -> ProviderBlock:
    """Drops Claude's thinking in the form in which OpenRouter passes it on."""
    signed = any(
        detail.get("signature") or str(detail.get("format")).startswith("anthropic")
        for detail in block.get("reasoning_details") or ()
    )
    return _without(block, "reasoning_details", "reasoning") if signed else block


def _without(block: ProviderBlock, *names: str) -> ProviderBlock:
    return {name: value for name, value in block.items() if name not in names}


def _cut_blocks(blocks: Sequence[ProviderBlock], room: int) -> tuple[list[ProviderBlock], int]:
    """Keeps `room` characters of text. Also returns the room left, which is negative after a cut.

    No signature may be replayed over text that was cut, so those that follow it go too.
    """
    kept = []
    for block in blocks:
        kind = block.get("type")
        if kind in ("text", "output_text"):
            text = block.get("text") or ""
            if text and room > 0:
                kept.append({**block, "text": text[:room]})
            room -= len(text)
        elif kind == "message":
            parts, room = _cut_blocks(block.get("content") or (), room)
            if parts:
                kept.append({**block, "content": parts})
            if parts and room > 0:
                room = max(room - len(BETWEEN_MESSAGES), 0)
        elif room >= 0 or kind not in _THINKING_BLOCKS:
            kept.append(_without(block, "extra_content"))  # Gemini's signature over the text
    return kept, room


def without_trailing_reasoning(blocks: Sequence[ProviderBlock]) -> tuple[ProviderBlock, ...]:
    """Drops reasoning that led to nothing, as in a cut reply. Providers refuse it in a history."""
    kept = list(blocks)
    while kept and kept[-1].get("type") in _REASONING_BLOCKS:
        kept.pop()
    return tuple(kept)


def is_too_deep(value: Any, spare: int = 0) -> bool:
    """Whether decoded JSON is nested more than `MAX_NESTING` and `spare` levels deep."""
    level = [value]
    for _ in range(MAX_NESTING + spare):
        below: list[Any] = []
        for each in level:
            if isinstance(each, dict):
                below += each.values()
            elif isinstance(each, list):
                below += each
        if not below:
            return False
        level = below
    return True


class Details(Struct, frozen=True, omit_defaults=True):
    """What the app knows of a result. It is never sent to the model."""

    summary: str = ""  # for the call's row
    diffs: tuple[FileDiff, ...] = ()  # of an edit
    session: int | None = None  # the one that the call waited on
    waited: bool = False  # the call waits for something, however often it comes

    def stored(self) -> dict[str, Any]:
        return dict(msgspec.to_builtins(self))


class ToolResult(Struct, frozen=True, omit_defaults=True, tag="tool"):
    call_id: str
    text: str
    failed: bool = False
    images: tuple[Image, ...] = ()
    details: dict[str, Any] = {}  # `Details`, as they are stored

    @property
    def known(self) -> Details:
        return msgspec.convert(self.details, Details)


Message = UserMessage | AssistantMessage | ToolResult


def news(text: str) -> UserMessage:
    """Something that the model should know, which the user did not say."""
    return UserMessage(f"<news>\n{escape_tags(text, ('news',))}\n</news>", kind="news")


def is_in_news(context: Sequence[Message], words: str) -> bool:
    """Whether the model has been told this. So a resume, an undo or a compaction needs no care."""
    told = (each for each in context if isinstance(each, UserMessage) and each.kind == "news")
    return any(words in each.text for each in told)
