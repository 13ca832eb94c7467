"""Makes tool calls fit to go back to a server."""

import json
import os

import msgspec

from tui_agent.loop.messages import ToolCall


def new_call_id() -> str:
    return f"call_{os.urandom(8).hex()}"


def is_whole(arguments: str) -> bool:
    try:
        msgspec.json.decode(arguments, type=dict)
    except (ValueError, msgspec.DecodeError):
        return False
    return True


def replayable_arguments(call: ToolCall) -> str:
    """Servers parse the calls in a history, and refuse the whole request over a broken one."""
    return call.arguments if is_whole(call.arguments) else json.dumps(call.parse_or_empty())
