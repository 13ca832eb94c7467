"""Notices a reply that would end the turn by mistake: an empty one, or a call written as text."""

from collections.abc import Container

from tui_agent.base.errors import AgentError
from tui_agent.loop.messages import AssistantMessage
from tui_agent.loop.written_calls import has_unread_call, shows_call

EMPTY = "Your reply was empty. Go on with the task, or say what you did if it is finished."
CALL_AS_TEXT = (
    "You wrote a tool call as text, so nothing ran. Make it a real call, or send only this line, "
    'with no code fence: {"name": TOOL, "arguments": {...}}'
)
MAX_CALLS_AS_TEXT = 3


class Lapses:
    """Counts one turn's lapses in a row."""

    def __init__(self) -> None:
        self._empty = 0
        self._calls_as_text = 0
        self._has_shown_call = False

    def nudge(self, reply: AssistantMessage, names: Container[str]) -> str:
        """What to tell the model about `reply`, if anything. Raises once nudges do not help."""
        if reply.calls:
            self._empty = 0
            self._calls_as_text = 0
        elif not reply.text.strip():
            self._empty += 1
            if self._empty == 1:
                return EMPTY
        elif names and has_unread_call(reply.text, names):
            self._calls_as_text += 1
            if self._calls_as_text == MAX_CALLS_AS_TEXT:
                raise AgentError(
                    "The model keeps writing tool calls as text, so they cannot run. Check that "
                    "the server parses this model's calls (for llama.cpp, --jinja), "
                    "or choose another model."
                )
            return CALL_AS_TEXT
        elif not self._has_shown_call and shows_call(reply.text, names):
            self._has_shown_call = True  # once only, since it may be meant as an example
            return CALL_AS_TEXT
        return ""
