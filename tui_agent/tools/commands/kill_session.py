"""The tool that ends a session."""

from functools import partial

from msgspec import Struct
from msgspec.structs import replace

from tui_agent.permissions import policy
from tui_agent.permissions.approvals import Question
from tui_agent.tools.claude import Values
from tui_agent.tools.commands.sessions import AgentSessions
from tui_agent.tools.tool import Caller, Outcome, Tool


class KillSession(Struct):
    """End a session and all that it started."""

    session_id: int


def tool(sessions: AgentSessions) -> Tool[KillSession]:
    return Tool(
        "kill_session",
        KillSession,
        partial(_run, sessions),
        _describe,
        positional=("session_id",),
        operation="kill",
        synonyms={"session_id": ("session", "id")},
    )


async def _run(sessions: AgentSessions, arguments: KillSession, caller: Caller) -> Outcome:
    manager = sessions.manager
    session = manager.find(arguments.session_id)
    # Whoever may send a session Ctrl-C may also end it.
    action = policy.Input(session.id, "\x03", session.origin.confinement, session.origin.by_user)
    await caller.gate.permit(action, Question(f"Kill session {session.id}"))
    result = await manager.kill_session(session.id, max_output_tokens=caller.budget())
    return replace(await sessions.outcome(result, session, caller), summary="ended", failed=False)


def _describe(values: Values) -> tuple[str, str]:
    return "Kill", f"session {values.get('session_id', '?')}"
