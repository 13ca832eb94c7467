"""Starts a command: inspects it, asks, confines it and spawns it."""

import asyncio
import contextlib
import os
from collections.abc import AsyncIterator, Collection, Mapping
from pathlib import Path
from typing import Protocol, get_args

from tui_agent.base.errors import ToolError
from tui_agent.base.text.words import first_of
from tui_agent.machine.confinements import Confinements
from tui_agent.network.network import Network
from tui_agent.permissions import policy
from tui_agent.permissions.approvals import Approval, Question
from tui_agent.permissions.gate import Gate
from tui_agent.permissions.git.history import cleans
from tui_agent.permissions.inspection import Inspection, Inspector, needs_inspection
from tui_agent.permissions.policy import Command
from tui_agent.sandbox.guarantees import WRITING_GIT, Confinement
from tui_agent.sandbox.path_policy import PathPolicy
from tui_agent.terminal.keeper.keeper import Keeper
from tui_agent.terminal.manager import Launch, SessionManager, shell_argv
from tui_agent.terminal.session import Origin, Session
from tui_agent.workspace.checkouts import Checkout

_MOST_NAMED = 5


class Watcher(Protocol):
    """Records what the agent's processes change, and guards the files that other programs run.

    A `gate` asks the user if there can be no checkpoint. With none, a process is only guarded.
    """

    async def before_process(self, confinement: Confinement, gate: Gate | None) -> None:
        """Is told of a process that runs until the end of the call under way."""

    def watching(
        self, confinement: Confinement, gate: Gate | None
    ) -> contextlib.AbstractAsyncContextManager[None]:
        """Encloses a process until it ends, or has become a session."""

    async def irreplaceable(self) -> list[str]:
        """Gives what checkpoints leave out, and no tool can make again."""


class Machine:
    """Where commands run. It outlasts a conversation, so that `/new` kills no server.

    Call `open` before use, and `aclose` to end every process that it started.
    """

    watcher: Watcher  # the present conversation's

    def __init__(
        self,
        paths: PathPolicy,
        sessions: SessionManager,
        confinements: Confinements,
        network: Network,
        inspector: Inspector,
    ) -> None:
        self.paths = paths
        self.sessions = sessions
        self.confinements = confinements
        self.network = network
        self.terminal_variables: Mapping[str, str | None] = {}  # for the user's own commands
        self.user_commands: list[Session] = []  # whose results the model has yet to see
        self.exports: dict[Confinement, dict[str, str]] = {}  # from hooks, for the model's commands
        self._inspector = inspector

    async def open(self) -> list[str]:
        """Makes the sandbox ready. Gives what the user should know about it."""
        warnings, _ = await asyncio.gather(
            self.confinements.open(), asyncio.to_thread(self._inspector.note_repository)
        )
        return warnings

    async def start(self, command: Command, workdir: str, gate: Gate, label: str) -> Session:
        """Starts a command of the model's, as `label`. Raises `DeniedError` if it may not."""
        inspection = Inspection(command)
        if needs_inspection(command, gate.context):
            inspect = self._inspector.inspect
            inspection = await asyncio.to_thread(inspect, command, workdir, gate.context)
        action = inspection.action
        await gate.permit(action, _question(action, workdir, gate.context.sandboxed))
        if gate.mode == "auto" and cleans(command.cmd):
            await self._ask_before_cleaning(command, gate)
        confinement = policy.confinement_of(action, gate.context)
        keeper, variables = await self.enter_for_model(confinement)
        variables = self._inspector.environment(inspection, gate.context, variables)
        launch = Launch(keeper, variables, Origin(by_user=False, confinement=confinement))
        argv = shell_argv(command.shell, command.login, command.cmd)
        async with self.watcher.watching(confinement, gate):
            return await self.sessions.start(label, argv, workdir, launch)

    @contextlib.asynccontextmanager
    async def running(self, command: str, gate: Gate, label: str) -> AsyncIterator[Session]:
        """Runs a command that the user has named, confined as the model's own are.

        It asks nothing, is no news to the model, and ends with the block at the latest.
        """
        confinement = policy.confinement(gate.context)
        keeper, variables = await self.enter(confinement)
        launch = Launch(keeper, variables, Origin(by_user=False, confinement=confinement))
        async with self.watcher.watching(confinement, gate):
            session = await self.sessions.start(
                label, shell_argv("bash", False, command), "", launch
            )
            with session.attended():
                try:
                    yield session
                finally:
                    if session.live:
                        await asyncio.shield(session.kill())
                    session.exit_reported = True

    async def has_work(self, among: Collection[Confinement] = get_args(Confinement)) -> bool:
        """Whether a session of the agent's is live there, or something that one left running."""
        origins = [session.origin for session in self.sessions.live]
        if any(not origin.by_user and origin.confinement in among for origin in origins):
            return True
        ignored = set(get_args(Confinement)).difference(among)
        if any(origin.by_user for origin in origins):  # whose children are no jobs
            ignored.add("none")
        return await self.confinements.have_jobs(ignored)

    async def shielded_checkouts(self) -> tuple[Checkout, ...]:
        """Gives the repositories that nothing of the agent's which now runs can write."""
        if not self.confinements.guarantees.shields_git or await self.has_work(WRITING_GIT):
            return ()
        # A mount guards no link, and nothing that has appeared since it was made.
        first = self._inspector.first_checkouts
        return tuple(each for each in first if not (each.root / ".git").is_symlink())

    async def enter(self, confinement: Confinement) -> tuple[Keeper, dict[str, str]]:
        """Gives the keeper and the variables for a process that is about to start."""
        keeper = await self.confinements.keeper(confinement)
        return keeper, self.confinements.environment(confinement)

    async def enter_for_model(self, confinement: Confinement) -> tuple[Keeper, dict[str, str]]:
        """As `enter`, for a command or a script, which also gets what hooks have exported."""
        keeper, variables = await self.enter(confinement)
        return keeper, variables | self.exports.get(confinement, {})

    def export(self, variables: Mapping[str, str], from_sandbox: bool) -> None:
        """Adds to later commands' variables. One such as BASH_ENV must not leave the sandbox."""
        for confinement in get_args(Confinement):
            if not (from_sandbox and confinement in WRITING_GIT):
                self.exports.setdefault(confinement, {}).update(variables)

    async def warm_up(self, confinement: Confinement) -> None:
        """Starts a keeper before its first command. A failure is left for that command to tell."""
        with contextlib.suppress(ToolError, OSError):
            keeper = await self.confinements.keeper(confinement)
            keeper.start()

    async def run_for_user(self, command: str | None) -> Session:
        """Starts an unconfined session of the user's own.

        The model will see a command's result. With no command it is a shell, which stays private.
        """
        shell = os.environ.get("SHELL") or "bash"
        keeper = await self.confinements.keeper("none")
        changed = {**self.confinements.environment("none"), **self.terminal_variables}
        variables = {name: value for name, value in changed.items() if value is not None}
        launch = Launch(keeper, variables, Origin(by_user=True))
        if not command:
            return await self.sessions.start(Path(shell).name, [shell], None, launch)
        arguments = [shell, "-i", "-c", command]  # only an interactive shell has the user's aliases
        session = await self.sessions.start(command, arguments, None, launch)
        self.user_commands.append(session)
        return session

    async def _ask_before_cleaning(self, command: Command, gate: Gate) -> None:
        """`git clean` names nothing of what it deletes, so nobody may have thought of these."""
        if names := first_of(await self.watcher.irreplaceable(), _MOST_NAMED):
            title = f"Run a command that may delete what undo does not cover: {names}"
            await gate.ask(Approval(Question(title, command.cmd, "bash")))

    async def aclose(self) -> None:
        await self.confinements.aclose()
        await self.network.aclose()
        await self.sessions.aclose()


def _question(command: Command, workdir: str, sandboxed: bool) -> Question:
    how = policy.ESCALATION_WORDS[command.escalate] if sandboxed else " with no sandbox"
    if workdir:
        how += f" in {workdir}"
    if command.shell != "bash":
        how += f" with {command.shell}"
    if command.git and command.git.concerns:
        return Question(f"Run{how} a command that {command.git}", command.cmd, "bash")
    return Question(f"Run{how}", command.cmd, "bash", about="this command")
