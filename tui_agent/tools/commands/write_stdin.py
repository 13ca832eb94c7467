"""The tool that types into a session, or polls it."""

import asyncio
import json
from functools import partial

from msgspec import Struct
from msgspec.structs import replace

from tui_agent.base.errors import ToolError
from tui_agent.permissions import policy
from tui_agent.permissions.approvals import Question
from tui_agent.permissions.matching import ClaudeUse
from tui_agent.terminal.session import Session
from tui_agent.tools.arguments import Budget, WaitFor
from tui_agent.tools.claude import ClaudeForm, Values
from tui_agent.tools.commands.output_limits import whole_or_error
from tui_agent.tools.commands.sessions import AgentSessions, interrupted
from tui_agent.tools.tool import Caller, Outcome, Tool

# A window also ends when the program exits, or waits for input.
_SCRIPT_MS = 250
_INPUT_MS = 3000
_FIRST_POLL_MS = 5000  # it may be only a look at a server's log
_LATER_POLL_MS = 30_000
_LONGEST_POLL_MS = 300_000


class WriteStdin(Struct):
    """Type into a session and get its new output. End lines with \\n. Empty chars polls; \
\\u0003 is Ctrl-C."""

    session_id: int
    chars: str = ""
    yield_time_ms: int | None = None
    max_output_tokens: Budget | None = None
    wait_for: WaitFor = ""
    notify: bool = False
    wake_on: str | None = None  # an empty one ends the watch


def tool(sessions: AgentSessions) -> Tool[WriteStdin]:
    return Tool(
        "write_stdin",
        WriteStdin,
        partial(_run, sessions),
        _describe,
        kind="input",
        claude=ClaudeForm("Bash", _claude_uses),
        positional=("session_id", "chars", "yield_time_ms", "max_output_tokens"),
        operation="input",
        synonyms={"session_id": ("session", "id"), "chars": ("input", "text", "stdin", "data")},
    )


async def _run(sessions: AgentSessions, arguments: WriteStdin, caller: Caller) -> Outcome:
    session = sessions.manager.find(arguments.session_id)
    wake_on = sessions.wake_pattern(arguments.notify, arguments.wake_on)
    if session.origin.by_user and (arguments.notify or wake_on):
        raise ToolError(f"Session {session.id} is the user's own, so it cannot wake you.")
    sessions.attach(session, caller)
    origin = session.origin
    action = policy.Input(session.id, arguments.chars, origin.confinement, origin.by_user)
    await caller.gate.permit(action, _question(session, arguments.chars))
    session.notify |= arguments.notify
    ends_watch = arguments.wake_on == "" and session.watch.wake_on
    if arguments.wake_on is not None:
        session.watch.wake_on = wake_on
    milliseconds = _window_ms(arguments, session, caller)
    wait = sessions.wait(
        milliseconds, arguments.wait_for, arguments.max_output_tokens, caller, bool(arguments.chars)
    )
    try:
        result = await sessions.manager.send(session, arguments.chars, wait)
    except asyncio.CancelledError:
        if caller.is_script or session.user_typing:
            raise
        return await interrupted(session, wait.budget, "any input had been sent")
    if ends_watch:
        result = replace(result, notes=(*result.notes, "wake_on is now off"))
    outcome = await sessions.outcome(result, session, caller)
    outcome = replace(outcome, waited=session.live and not arguments.chars)
    return whole_or_error(outcome, result, arguments.max_output_tokens)


def _claude_uses(arguments: WriteStdin) -> list[ClaudeUse]:
    """Input counts as a command, or a shell would be a way round every guard."""
    if arguments.chars in ("", "\x03"):
        return []
    return [ClaudeUse("Bash", {"command": arguments.chars})]


def _window_ms(arguments: WriteStdin, session: Session, caller: Caller) -> int:
    """How long to wait. Each poll costs a request, so polls in a row wait ever longer."""
    if arguments.yield_time_ms is not None:
        return arguments.yield_time_ms
    if arguments.wait_for:
        return _LATER_POLL_MS
    if caller.is_script:
        return _SCRIPT_MS
    if arguments.chars:
        return _INPUT_MS
    if not session.poll_windows:
        return _FIRST_POLL_MS
    doubled = round(2000 * session.poll_windows[-1])
    return min(max(doubled, _LATER_POLL_MS), _LONGEST_POLL_MS)


def _question(session: Session, chars: str) -> Question:
    title = f"Type into session {session.id}"
    if session.origin.confinement == "none":
        title += " (not sandboxed)"
    escaped = json.dumps(chars, ensure_ascii=False)[1:-1]  # so that control keys can be seen
    lines = escaped.replace('\\"', '"').replace("\\n", "\\n\n")
    return Question(title, lines.rstrip("\n"))


def _describe(values: Values) -> tuple[str, str]:
    if typed := str(values.get("chars") or ""):
        return "Type", typed.rstrip() or "⏎"
    return "Wait", f"for session {values.get('session_id', '?')}"
