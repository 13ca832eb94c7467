"""Finds the tool calls that a model has written in its text, as small models often do.

One in JSON that starts a line is plainly meant, and becomes a real call. One in a code fence may be
an example, so it counts only where the caller knows better. One that stands in a result or in the
user's message is a quote, and never counts.
"""

import json
import os
import re
from collections.abc import Collection, Sequence

from msgspec.structs import replace

from tui_agent.loop.events import Reply
from tui_agent.loop.messages import Message, ToolCall, ToolResult, UserMessage

_BLOT = "#"
# A fence with a language after it closes nothing.
_CODE = re.compile(r"(?ms)^ *(```++|~~~++).*?(^ *\1(?![`~]*+\w)|\Z)|`[^`\n]*`")
_LAYOUT = re.compile(r"[\s\d\\]+")  # what a quote may lose: indents, line numbers and escapes
_JSON_CALL = re.compile(
    r"^(?:(?:<\|?\w+\|?>|```\w*)\s*)?(?P<call>(?:\[\s*)?"
    r'\{\s*"name":\s*"(?P<name>[\w.]+)",\s*"(?:arguments|parameters)":\s*)',
    re.MULTILINE,
)
# The forms in which models are trained to call, which a server should have parsed.
_CALL_MARKUP = re.compile(
    r"<\|?(\w+:)?(tool_calls?|function_calls?)\|?>\s*([{\[<]|\w+\s*[<({]|call:)"
    r"|<function=\w+>|<invoke name=\"|\[TOOL_CALLS\]\s*(\[|\w+(\[ARGS\]|\{))"
    r"|<\|tool_calls?_(section_)?begin\|>|<.tool.calls.begin.>|<.DSML.\w+"
)


class WrittenCalls:
    """The calls in one reply's text, which goes on from `before` if an answer was cut off."""

    def __init__(
        self, text: str, names: Collection[str], history: Sequence[Message], before: str
    ) -> None:
        own = _without_quotes(text, history)
        prose = _CODE.sub(lambda code: _BLOT * len(code[0]), before + own)[len(before) :]
        opening = _JSON_CALL.match(prose.lstrip())
        is_invented = opening and names and opening["name"] not in names
        self.unknown_tool = opening["name"] if opening and is_invented else ""
        self.anywhere = [each for each in _JSON_CALL.finditer(own) if each["name"] in names]
        self.outside_code = [each for each in _JSON_CALL.finditer(prose) if each["name"] in names]
        self.has_markup = bool(names and _CALL_MARKUP.search(prose))

    def with_first(self, reply: Reply, in_fences: bool) -> Reply:
        """Makes a real call of the first JSON call in a reply that has no other.

        The text after it is dropped, since the model wrote that without the result.
        """
        message = reply.message
        calls = self.anywhere if in_fences else self.outside_code
        if message.calls or reply.finish == "pause" or not calls:
            return reply
        found = calls[0]
        arguments = _arguments(message.text, found)
        if not arguments:
            return reply
        call = ToolCall(f"call_{os.urandom(8).hex()}", found["name"], arguments)
        text = message.text[: found.start()].rstrip()
        # The provider's own blocks and continuation would bring back the text as it was.
        return Reply(replace(message, text=text, calls=(call,), verbatim="", raw=()))


def _arguments(text: str, found: re.Match[str]) -> str:
    """Gives a call's arguments as they are written, or nothing if they are no JSON."""
    try:
        _, end = json.JSONDecoder(strict=False).raw_decode(text, found.end())
    except (ValueError, RecursionError):
        return ""
    return text[found.end() : end]


def _without_quotes(text: str, history: Sequence[Message]) -> str:
    """Blots out each call that the model has read somewhere, and leaves all else in its place."""
    calls = list(_JSON_CALL.finditer(text))
    if not calls:
        return text
    read = [each.text for each in history if isinstance(each, ToolResult)]
    messages = (each for each in history if isinstance(each, UserMessage))
    read += [each.content for each in messages if each.kind == "request"]
    sources = _LAYOUT.sub("", "".join(each for each in read if '"name' in each))
    if not sources:
        return text
    own = list(text)
    for found in calls:
        end = found.end() + len(_arguments(text, found))
        if end > found.end() and _LAYOUT.sub("", text[found.start("name") : end]) in sources:
            own[found.start("call") : end] = _BLOT * (end - found.start("call"))
    return "".join(own)
