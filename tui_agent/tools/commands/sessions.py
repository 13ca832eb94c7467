"""What the tools that work on sessions share."""

from collections.abc import Sequence
from typing import Any

from msgspec.structs import replace

from tui_agent.base.errors import ToolError
from tui_agent.machine.machine import Machine
from tui_agent.terminal.log_watch import compiled
from tui_agent.terminal.manager import WaitOptions
from tui_agent.terminal.output.screen_text import View
from tui_agent.terminal.result import Budget, ExecResult, collect
from tui_agent.terminal.session import Session
from tui_agent.terminal.steering import Steering
from tui_agent.tools.commands.output_limits import output_limit
from tui_agent.tools.commands.sandbox_notes import SandboxNotes
from tui_agent.tools.events import CallAttached, Emit
from tui_agent.tools.tool import Caller, Outcome

# A quick command that came back as still running would cost the model a step, or confuse it.
GRACE_SECONDS = 0.15


class AgentSessions:
    """One agent's dealings with sessions.

    It knows those that this step started, which are the only ones that an interrupt reaches.
    `steering` lets the user's message end a wait. A subagent has none, and cannot be woken either.
    """

    def __init__(self, machine: Machine, emit: Emit, steering: Steering | None) -> None:
        self.machine = machine
        self.manager = machine.sessions
        self._emit = emit
        self._steering = steering
        self._notes = SandboxNotes(machine)
        self._call_of: dict[Session, str] = {}

    def note_start(self, session: Session, caller: Caller) -> None:
        self._call_of[session] = caller.call_id
        self.attach(session, caller)

    def started_by(self, call_id: str) -> list[Session]:
        return [session for session, call in self._call_of.items() if call == call_id]

    def interrupt(self, sessions: Sequence[Session] | None = None) -> None:
        """Sends Ctrl-C to these sessions, or to all that this step started, but never twice."""
        for session in list(self._call_of):
            if sessions is None or session in sessions:
                del self._call_of[session]
                session.notify = False
                session.interrupt()

    def end_step(self) -> None:
        self._call_of.clear()

    def attach(self, session: Session, caller: Caller) -> None:
        """Shows the session in the caller's row."""
        if caller.run and caller.operation:
            caller.operation.detail = f"session {session.id}"
            caller.run.changed()
        else:
            self._emit(CallAttached(caller.call_id, session.id))

    def wait(
        self,
        milliseconds: int,
        wait_for: str,
        tokens: int | None,
        caller: Caller,
        types: bool = False,
    ) -> WaitOptions:
        """Gives the wait that a call asks for. The user's message ends no script's."""
        limit = output_limit(tokens, caller)
        if caller.is_script:
            return WaitOptions(milliseconds, wait_for, limit, scripted=True, view="script")
        view: View = "changes" if types else "whole"
        return WaitOptions(
            milliseconds, wait_for, limit, self._steering, view=view, grace_seconds=GRACE_SECONDS
        )

    def wake_pattern(self, notify: bool, wake_on: str | None) -> Any:
        """Checks a call's wish to be woken, and gives its compiled pattern if it has one."""
        if (notify or wake_on) and self._steering is None:
            raise ToolError(
                "A subagent cannot be woken, so leave notify and wake_on out. "
                "Give a long yield_time_ms instead."
            )
        return compiled(wake_on, "wake_on") if wake_on else None

    async def outcome(self, result: ExecResult, session: Session, caller: Caller) -> Outcome:
        """Gives the result of a wait on a session, with hints about the sandbox."""
        hints = await self._notes.about(result, session, caller)
        result = replace(result, notes=(*result.notes, *hints))
        value = {
            "output": result.output,
            "exit_code": result.exit_code,
            "session_id": result.session_id,
            "wall_time": result.wall_time,
            "original_token_count": result.original_token_count,
            "text": str(result),
        }
        failed = bool(result.exit_code)
        return Outcome(str(result), value, result.summary, failed, session=session.id)


async def interrupted(session: Session, budget: Budget, effect: str) -> Outcome:
    """Gives the result of a wait that the user interrupted, which still has what was printed."""
    notes = [f"the user interrupted the turn, and {effect}"]
    result = await collect(session, budget, session.age, notes, user_present=True)
    return Outcome(str(result), None, result.summary, bool(result.exit_code), session=session.id)
