"""The notes about the sandbox that go with a command's result."""

import asyncio
from collections.abc import Iterator

from tui_agent.machine.machine import Machine
from tui_agent.permissions import policy
from tui_agent.permissions.shell import commands
from tui_agent.sandbox import hints
from tui_agent.terminal.result import ExecResult
from tui_agent.terminal.session import Session
from tui_agent.tools.tool import Caller

_RENEWED = (
    "a new sandbox guards a new repository or secret, and could not join the old loopback: "
    "restart any server that you need to reach"
)
_SEARCHED_CHARACTERS = 4000


class SandboxNotes:
    """Finds the notes for one agent."""

    def __init__(self, machine: Machine) -> None:
        self._machine = machine
        self._knows_temporary_folder = False  # whether the agent was told where its /tmp is

    async def about(self, result: ExecResult, session: Session, caller: Caller) -> list[str]:
        confinements = self._machine.confinements
        notes = []
        if _may_have_failed_in_sandbox(result, session) and (
            hint := await asyncio.to_thread(self._failure_hint, result, session)
        ):
            notes.append(hint)
        if "/tmp/" in session.command and confinements.guarantees.private_tmp:
            notes += await asyncio.to_thread(list, self._temporary_notes(result, session, caller))
        others_live = any(other is not session for other in self._machine.sessions.live)
        if confinements.take_renewal() and others_live:
            notes.append(_RENEWED)
        return notes

    def _failure_hint(self, result: ExecResult, session: Session) -> str | None:
        """Says so if the sandbox seems to be why the command failed. It blocks."""
        confinements = self._machine.confinements
        sandbox = confinements.guarantees
        if result.exit_code or hints.tells_of_a_missing_file(result.output):
            text = (
                f"{result.output[-_SEARCHED_CHARACTERS:]}\n{session.command[:_SEARCHED_CHARACTERS]}"
            )
            if hint := hints.missing_hint(text, confinements.layout("workspace"), sandbox):
                return hint
        if session.traffic.has_failed:  # the proxy has already said why
            return None
        hint = hints.denial_hint(result.output, session.origin.confinement, sandbox=sandbox)
        if hint and result.exit_code == 0 and commands.line_only_reads(session.command):
            return None  # it is more likely quoting a failure
        return hint

    def _temporary_notes(
        self, result: ExecResult, session: Session, caller: Caller
    ) -> Iterator[str]:
        """Says where the sandbox's /tmp really is: once, and where that may explain a failure."""
        note = f"outside the sandbox, the sandbox's /tmp is {self._machine.paths.temporary}"
        if session.origin.confinement == "none":
            if result.exit_code and policy.confinement(caller.gate.context) != "none":
                yield note
        elif not caller.is_script and not self._knows_temporary_folder:
            layout = self._machine.confinements.layout("workspace")
            if hints.names_private_temporary(session.command, layout):
                self._knows_temporary_folder = True
                yield f"{note}, until the app quits; give the user that path"


def _may_have_failed_in_sandbox(result: ExecResult, session: Session) -> bool:
    """A pipe or a later command can hide a failure, as in `git add x 2>&1 | tail`."""
    may_hide = any(joint in session.command for joint in "|;\n")
    return session.origin.confinement != "none" and (result.exit_code != 0 or may_hide)
