"""Gives scripts their functions, their approval and their place to run."""

import asyncio
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from tui_agent.base.errors import ToolError
from tui_agent.base.text.visible import one_line
from tui_agent.browser.browser import Browser
from tui_agent.machine.machine import Machine
from tui_agent.permissions import policy
from tui_agent.permissions.approvals import Question
from tui_agent.permissions.gate import Gate
from tui_agent.sandbox import hints
from tui_agent.sandbox.guarantees import Confinement
from tui_agent.scripting.run import Function, Limits, Run
from tui_agent.scripting.script import Operation
from tui_agent.scripting.surroundings import Surroundings
from tui_agent.terminal.keeper.keeper import Child, Keeper
from tui_agent.tools.arguments import checked
from tui_agent.tools.commands.sessions import AgentSessions
from tui_agent.tools.files.access import FileAccess
from tui_agent.tools.tool import Caller, Tool
from tui_agent.tools.toolbox import Toolbox
from tui_agent.workspace.files import Change
from tui_agent.workspace.virtual_environment import project_python


class ScriptSurroundings(Surroundings):
    """The surroundings of one agent's scripts. Their functions are the tools in `toolbox`."""

    def __init__(
        self,
        toolbox: Toolbox,
        machine: Machine,
        gate: Gate,
        files: FileAccess,
        sessions: AgentSessions,
        browser: Browser,
        limits: Limits,
    ) -> None:
        super().__init__()
        self.logs = machine.paths.logs
        self.limits = limits
        self.functions = {
            name: Function(partial(self._call, tool), tool.positional, tool.operation or name)
            for name, tool in toolbox.tools.items()
            if tool.positional is not None
        }
        self._toolbox = toolbox
        self._machine = machine
        self._gate = gate
        self._files = files
        self._sessions = sessions
        self._browser = browser
        self._confinement: Confinement = "none"
        self._broken_python: Path | None = None

    def budget(self) -> int:
        return self._toolbox.budget()

    def mask(self, text: str) -> str:
        return self._files.masker.mask(text)

    async def worker_launch(self) -> tuple[Keeper, Mapping[str, str]]:
        self._confinement = policy.confinement(self._gate.context)
        if self.python():  # the project's own, which may run its code as it starts
            await self._machine.watcher.before_process(self._confinement, None)
        return await self._machine.enter_for_model(self._confinement)

    def python(self) -> Path | None:
        python = project_python(self._files.workspace)
        return None if python == self._broken_python else python

    def may_start_early(self) -> bool:
        """The project's interpreter is the project's code, so it waits for any approval."""
        return self.python() is None or not self._gate.needs_question(policy.Script())

    async def approve(self, run: Run) -> None:
        gate = self._gate
        script = run.script
        if gate.needs_question(policy.Script()):
            self.forget_early()  # the answer may be long in coming
            script.state = "awaiting approval"
            run.changed()
        title = f"Run script {script.number}"
        if not gate.context.sandboxed:
            title += " with no sandbox"
        await gate.permit(policy.Script(), Question(title, script.source, "python"))
        await self._machine.watcher.before_process(policy.confinement(gate.context), gate)

    def begin(self, run: Run, worker: Child) -> None:
        self._machine.network.assign(worker, run.requester)

    def read_early(
        self, name: str, arguments: dict[str, Any], run: Run
    ) -> asyncio.Future[Any] | None:
        tool = self._toolbox.tools[name]
        if not tool.only_reads:
            return None
        try:
            use = checked(tool, arguments)
        except ToolError:  # the script will be told when it gets there
            return None
        caller = replace(self._caller(run), gate=self._gate.without_questions(), ahead=True)
        return self._files.call_ahead(self._toolbox.use(use, caller))

    def forget_early(self) -> None:
        self._files.forget_ahead()

    def finish(self, run: Run) -> None:
        self._account_for_sessions(run)
        self._check_python(run)
        run.notes += run.requester.traffic.take_notes()
        run.requester.forget_answers()
        files = self._files
        files.saw_changes(run.changed_directly)
        for name in run.after.keys() & run.before.keys():
            if Path(name) in run.changed_directly:
                files.changed.emit(Change(Path(name), run.before[name], run.after[name]))
        sandbox = self._gate.context.sandbox
        hint = hints.denial_hint(run.script.error, self._confinement, True, sandbox)
        if hint and not run.requester.traffic.has_failed:
            run.notes.append(hint)

    async def aclose(self) -> None:
        await self._browser.aclose()
        await super().aclose()

    def _check_python(self, run: Run) -> None:
        """Falls back to the app's own interpreter if the project's did not get to the script."""
        if run.script.state == "failed" and not run.started and (python := self.python()):
            self._broken_python = python
            run.notes.append(
                f"{python} does not start, so nothing ran. "
                "Send the script again: it will have only the standard library"
            )

    def _account_for_sessions(self, run: Run) -> None:
        sessions = self._sessions.started_by(run.script.call_id)
        if run.cancelled:
            self._sessions.interrupt(sessions)
        elif live := [session for session in sessions if session.live]:
            names = (f"{session.id} ({one_line(session.command, 60)})" for session in live)
            run.notes.append(f"sessions left running: {', '.join(names)}")

    def _caller(self, run: Run) -> Caller:
        agent = self._toolbox.caller(run.script.call_id)
        return replace(agent, gate=self._gate.asking_as(f"script {run.script.number}"), run=run)

    async def _call(
        self, tool: Tool[Any], values: dict[str, Any], run: Run, operation: Operation
    ) -> Any:
        use = checked(tool, {**tool.script_defaults, **values})
        outcome = await self._toolbox.use(use, replace(self._caller(run), operation=operation))
        run.waited |= outcome.waited
        run.images += outcome.images
        operation.detail = outcome.summary or operation.detail
        if outcome.failed:
            operation.state = "failed"
        return outcome.value
