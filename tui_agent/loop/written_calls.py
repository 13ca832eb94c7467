"""Finds the tool calls that a model has written in its text, as small models often do.

One in JSON that starts a line is plainly meant, and becomes a real call. One in a code fence may be
an example, so it counts only where the caller knows better.
"""

import json
import os
import re
from collections.abc import Container

from msgspec.structs import replace

from tui_agent.loop.events import Reply
from tui_agent.loop.messages import ToolCall

_CODE = re.compile(r"(?ms)^ *(```+|~~~+).*?(^ *\1|\Z)|`[^`\n]*`")
_JSON_CALL = re.compile(
    r"^(?:(?:<\|?\w+\|?>|```\w*)\s*)?(?:\[\s*)?"
    r'\{\s*"name":\s*"(?P<name>[\w.]+)",\s*"(?:arguments|parameters)":\s*',
    re.MULTILINE,
)
# The forms in which models are trained to call, which a server should have parsed.
_CALL_MARKUP = re.compile(
    r"<\|?(\w+:)?(tool_calls?|function_calls?)\|?>\s*([{\[<]|\w+\s*[<({]|call:)"
    r"|<function=\w+>|<invoke name=\"|\[TOOL_CALLS\]\s*(\[|\w+(\[ARGS\]|\{))"
    r"|<\|tool_calls?_(section_)?begin\|>|<.tool.calls.begin.>|<.DSML.\w+"
)


def with_written_call(reply: Reply, names: Container[str], in_fences: bool) -> Reply:
    """Makes a real call of the first JSON call in a reply that has no other.

    The text after it is dropped, since the model wrote that without the result.
    """
    message = reply.message
    if message.calls or reply.finish == "pause":
        return reply
    calls = json_calls(message.text if in_fences else _prose(message.text), names)
    if not calls:
        return reply
    found = calls[0]
    try:
        _, end = json.JSONDecoder(strict=False).raw_decode(message.text, found.end())
    except (ValueError, RecursionError):
        return reply
    call = ToolCall(f"call_{os.urandom(8).hex()}", found["name"], message.text[found.end() : end])
    text = message.text[: found.start()].rstrip()
    # The provider's own blocks and continuation would bring back the text as it was.
    return Reply(replace(message, text=text, calls=(call,), verbatim="", raw=()))


def has_unread_call(text: str, names: Container[str]) -> bool:
    """Whether the text has what is meant as a call, outside any code."""
    prose = _prose(text)
    return bool(json_calls(prose, names) or _CALL_MARKUP.search(prose))


def json_calls(text: str, names: Container[str]) -> list[re.Match[str]]:
    """Finds the start of each JSON call, in a code fence too."""
    return [each for each in _JSON_CALL.finditer(text) if each["name"] in names]


def _prose(text: str) -> str:
    """Blots out the code, and leaves all else in its place."""
    return _CODE.sub(lambda code: "#" * len(code[0]), text)
