"""Notices a reply that would end the turn by mistake: an empty one, or a call written as text."""

from typing import Literal

from tui_agent.base.errors import AgentError
from tui_agent.loop.events import Reply
from tui_agent.loop.messages import AssistantMessage
from tui_agent.loop.written_calls import WrittenCalls

EMPTY = "Your reply was empty. Go on with the task, or say what you did if it is finished."
CALL_AS_TEXT = (
    "You wrote a tool call as text, so nothing ran. Make it a real call, or send only this line, "
    'with no code fence: {"name": TOOL, "arguments": {...}}'
)
CALL_IN_FENCE = (
    "You wrote a tool call as text, in a code fence, so nothing ran. "
    "If you send it again, it will run. If it was only an example, answer without it."
)
ONLY_FIRST_RAN = "Only your first call ran. Send the next one now, if it is still needed."
TEXT_CALL_SKIPPED = "The call that you wrote as text did not run. Send it now, if it is needed."
NO_SUCH_TOOL = (
    "Nothing ran, since there is no tool named {}. Use a tool that you have, such as a shell "
    "command. If that JSON was your answer, send it again."
)
MAX_CALLS_AS_TEXT = 3


class Lapses:
    """Counts one turn's lapses in a row."""

    def __init__(self) -> None:
        self._empty = 0
        self._calls_as_text = 0
        self._has_named_unknown_tool = False
        self._left_out = ""  # tells of the last reply's written calls that did not run
        self._fenced_calls: Literal["unseen", "asked about", "meant", "examples"] = "unseen"

    def as_meant(self, reply: Reply, written: WrittenCalls) -> Reply:
        """Gives the reply with a real call for one that it has as text."""
        meant = written.with_first(reply, self._fenced_calls in ("asked about", "meant"))
        if self._fenced_calls == "asked about":
            self._fenced_calls = "examples" if meant is reply else "meant"
        if meant is reply:
            self._left_out = TEXT_CALL_SKIPPED if written.outside_code else ""
        else:
            self._left_out = ONLY_FIRST_RAN if len(written.anywhere) > 1 else ""
        return meant

    def nudge(self, reply: AssistantMessage, written: WrittenCalls) -> str:
        """What to tell the model about `reply`, if anything. Raises once nudges do not help."""
        if reply.calls:
            self._empty = 0
            self._calls_as_text = 0
            return self._left_out
        if not reply.text.strip():
            self._empty += 1
            if self._empty == 1:
                return EMPTY
        elif written.outside_code or written.has_markup:
            self._calls_as_text += 1
            if self._calls_as_text == MAX_CALLS_AS_TEXT:
                raise AgentError(
                    "The model keeps writing tool calls as text, so they cannot run. Check that "
                    "the server parses this model's calls (for llama.cpp, --jinja), "
                    "or choose another model."
                )
            return CALL_AS_TEXT
        elif self._fenced_calls == "unseen" and written.anywhere:
            self._fenced_calls = "asked about"
            return CALL_IN_FENCE
        elif written.unknown_tool and not self._has_named_unknown_tool:
            self._has_named_unknown_tool = True  # once only, since the JSON may be the answer
            return NO_SUCH_TOOL.format(written.unknown_tool)
        return ""
