"""The Engine: all that a front end knows of the agent.

A front end calls methods, listens to `events`, and watches `scripts` and `sessions`. It keeps no
state that matters, so another can start at any moment from `transcript`, `status` and `approvals`.
"""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Literal

from msgspec.structs import replace

from tui_agent.base.errors import AgentError, ToolError
from tui_agent.base.observable import Signal
from tui_agent.base.text.cut import Mask
from tui_agent.changes.review import ChangedFile
from tui_agent.conversation.compaction import context_tokens
from tui_agent.conversation.conversation import Conversation
from tui_agent.conversation.incoming.inbox import Enclosures, QueuedMessage
from tui_agent.conversation.proof.reviewer import Subject
from tui_agent.conversation.undo.manager import Review, UndoPlan
from tui_agent.engine.event_log import EventLog
from tui_agent.engine.events import (
    ApprovalsChanged,
    ConversationLoaded,
    EngineEvent,
    McpChanged,
    StatusChanged,
    TranscriptEvent,
    UserCommandEnded,
    UserCommandStarted,
)
from tui_agent.engine.models import Models
from tui_agent.engine.status import Activity, Loaded, Status
from tui_agent.history.async_store import AsyncStore
from tui_agent.history.database import ConversationSummary
from tui_agent.history.entries import GoalState, Redo, ReviewRecord, Scope, Undo, plan_in
from tui_agent.history.journal import Journal
from tui_agent.history.spans import RewindPoint
from tui_agent.loop.events import MessageAdded, Notice, TurnEnd
from tui_agent.loop.messages import ToolCall
from tui_agent.machine.machine import Machine
from tui_agent.mcp.servers import McpServers, ServerStatus, SlashCommand
from tui_agent.models.model import Model
from tui_agent.permissions.approvals import Answer, Approval
from tui_agent.permissions.gate import Gate, Permissions
from tui_agent.permissions.policy import Grant
from tui_agent.scripting.session import ScriptSession
from tui_agent.settings.config import Config, Effort, Mode
from tui_agent.settings.project import Project
from tui_agent.settings.rule_files import Rule
from tui_agent.terminal.manager import SessionManager
from tui_agent.terminal.output.lines import readable
from tui_agent.terminal.output.screen import outside_alternate
from tui_agent.terminal.session import Session
from tui_agent.tools.events import PlanUpdated
from tui_agent.tools.toolbox import CallWords
from tui_agent.workspace.checkouts import branch
from tui_agent.workspace.search import list_files, list_tracked
from tui_agent.worktrees.merge import MergeEnd

if TYPE_CHECKING:
    from tui_agent.models.sign_in.services import Service

_SHOWN_BYTES = 8192  # of the output of a user's command


class Engine:
    """One workspace, and one conversation at a time in it. `open_engine` makes it."""

    def __init__(
        self,
        conversation: Conversation,
        read_project: Callable[[], Awaitable[Project]],
        open_conversation: Callable[[Project, Journal, Model], Awaitable[Conversation]],
        mask: Mask,
        models: Models,
        machine: Machine,
        permissions: Permissions,
        servers: McpServers,
        store: AsyncStore | None,
    ) -> None:
        self.events: Signal[EngineEvent] = Signal()
        self.workspace = machine.paths.workspace
        self._read_project = read_project
        self._open_conversation = open_conversation
        self._mask = mask
        self._machine = machine
        self._permissions = permissions
        self._servers = servers
        self._store = store
        self._models = models
        self._activity: Activity | None = None
        self._switching = asyncio.Lock()
        self._held: list[QueuedMessage] = []  # sent during a switch
        self._follow(conversation)
        models.changed.subscribe(lambda _: self.events.emit(StatusChanged()))
        permissions.notices.subscribe(self._publish)
        permissions.approvals.changed.subscribe(self._on_approvals_changed)
        servers.changed.subscribe(lambda _: self.events.emit(McpChanged()))

    # What there is to show

    @property
    def config(self) -> Config:
        return self._models.config

    @property
    def sessions(self) -> SessionManager:
        return self._machine.sessions

    @property
    def scripts(self) -> ScriptSession:
        """The conversation's scripts. After `ConversationLoaded` it may be another object."""
        return self._conversation.agent.scripts

    @property
    def transcript(self) -> Sequence[TranscriptEvent]:
        """The events that make up the conversation so far."""
        return self._log.events

    @property
    def approvals(self) -> Sequence[Approval]:
        """The approvals that wait for an answer, oldest first."""
        return self._permissions.approvals.waiting

    @property
    def model(self) -> Model:
        return self._conversation.model

    @property
    def status(self) -> Status:
        conversation = self._conversation
        journal = conversation.journal
        return Status(
            conversation=journal.id,
            is_stored=journal.stored > 0,
            activity=self._activity,
            queued=tuple(message.text for message in conversation.inbox.messages),
            awaits_approval=bool(self.approvals),
            awaits_answer=any(each.options is not None for each in self.approvals[:1]),
            mode=self._permissions.mode,
            sandbox=self._machine.confinements.guarantees,
            plan=self._plan,
            branch=self._branch,
            model=self.model.label,
            effort=self.model.effort,
            context_tokens=context_tokens(journal.context),
            window=self.model.window,
            window_is_known=self.model.window_is_known,
            usage=journal.usage,
            cost=journal.cost,
            billing=self.model.billing,
            limited_until=self.model.limit_wait.until,
            goal=conversation.goals.goal,
        )

    def describe(self, call: ToolCall) -> CallWords:
        """Puts a call into words for the user."""
        return self._conversation.agent.toolbox.describe(call)

    def announce(self, text: str, level: Literal["info", "warning", "error"] = "info") -> None:
        """Adds a notice to the transcript. The model does not see it."""
        self._publish(Notice(text, level))

    async def warn_of_problems(self, known: Sequence[str] = ()) -> None:
        """Announces what is wrong with the project's files, but for `known`, and with undo."""
        for problem in self._conversation.project.problems:
            if problem not in known:
                self.announce(problem, "warning")
        for warning in await self._conversation.undo.warnings():
            self.announce(warning, "warning")

    # Turns

    def submit(self, text: str, piped: str = "", enclosures: Enclosures | None = None) -> None:
        """Starts a turn with a message, or queues it for the next step of the turn that runs."""
        if self._switching.locked():
            self._held.append(QueuedMessage(text, piped, enclosures or Enclosures()))
        else:
            self._conversation.submit(text, piped, enclosures)

    def take_back(self) -> list[str]:
        """Empties the queue, and gives the messages that were in it."""
        return self._conversation.take_back()

    def tell(self, text: str, at_once: bool = False) -> None:
        """Adds news to the model's next request. `at_once` starts a turn for it."""
        self._conversation.tell(text, at_once)

    def interrupt(self) -> None:
        self._conversation.interrupt()

    async def idle(self) -> None:
        """Returns when no turn runs."""
        await self._conversation.idle()

    async def let_turn_end(self) -> None:
        """Gives a turn whose reply has just appeared the time to store itself."""
        await self._conversation.let_turn_end()

    def compact(self, focus: str = "") -> None:
        """Summarises the older steps. `focus` says what the summary should keep."""
        if not self._conversation.journal.context:
            raise AgentError("There is nothing to compact yet.")
        self._conversation.compact(focus)

    # Proof

    def set_goal(self, text: str, until: str = "") -> None:
        """Sets the goal that turns work towards. It starts none."""
        self._conversation.goals.set(text, until)

    def pursue_goal(self, text: str, until: str) -> None:
        """Sets a goal, and sends it as the user's message."""
        self.submit(text or f"Make this pass: {self._mask(until)}")
        self.set_goal(text, until)

    async def change_goal(self, state: GoalState) -> None:
        await self._conversation.goals.change(state)

    def start_review(self, subject: Subject) -> None:
        """Has a fresh agent review a change. It is work like a turn, and ends as one does."""
        self._conversation.review(subject)

    @property
    def latest_review(self) -> ReviewRecord | None:
        return self._conversation.reviews.latest

    def start_merge(self, until: str = "", hand_over: bool = False) -> None:
        """Merges the worktree. `hand_over` gives a conflict or a failed check to the model."""
        self._conversation.merge(until, hand_over)

    @property
    def latest_merge(self) -> MergeEnd:
        return self._conversation.merger.latest

    # What is allowed

    def answer(self, approval: Approval, answer: Answer) -> None:
        self._permissions.approvals.answer(approval, answer)

    def admit_user(self, can_type: bool = True) -> None:
        """From now on approvals wait for an answer, in an engine that was opened with no user.

        `can_type` says whether that user can also type in sessions, such as a password.
        """
        self._permissions.approvals.user_present = True
        self.sessions.user_present = can_type

    async def count_jobs(self) -> int:
        """Counts the processes that ended commands and scripts left running, such as daemons.

        While a session is live it gives 0, since that session's own cannot be told from them.
        """
        return 0 if self.sessions.live else await self._machine.confinements.count_jobs()

    def set_mode(self, mode: Mode) -> None:
        self._conversation.set_mode(mode)

    @property
    def grants(self) -> Sequence[Grant]:
        """What is always allowed: rules for the workspace, and strings for the conversation."""
        return tuple(self._permissions.context.grants)

    @property
    def rules(self) -> Sequence[Rule]:
        """The rules that are written in files and flags."""
        return self._permissions.rulebook.rules

    async def revoke(self, grant: Grant) -> None:
        await self._permissions.revoke(grant)

    # The model

    async def choose_model(self, label: str) -> None:
        """Switches to the model that `label` names, as `--model` would."""
        await self._models.choose(label)

    async def set_effort(self, effort: Effort | None) -> None:
        """Sets the reasoning effort. None leaves it to the provider."""
        await self._models.set_effort(effort)

    async def use_model(self, model: Model) -> None:
        """Changes the model between turns, or while a turn waits for a usage limit to end."""
        await self._models.use(model)

    # Conversations

    async def conversations(self) -> Sequence[ConversationSummary]:
        """The stored conversations of this workspace, newest first."""
        return await self._store.list(self.workspace) if self._store else ()

    async def switch(self, conversation: str | None) -> None:
        """Goes to a stored conversation, or to a new one. Sessions live on."""
        async with self._holding_messages():
            if conversation and self._store:
                journal = await Journal.load(self._store, await self._store.find(conversation))
            else:
                journal = Journal(self._store, self.workspace)
            await self._switch_to(journal)
            await self._models.resume()

    async def fork(self, turns: int = 0) -> None:
        """Goes to a copy of this conversation that lacks its last turns."""
        self._conversation.require_idle()
        journal = self._conversation.undo.fork(turns)
        async with self._holding_messages():
            await journal.save()
            await self._switch_to(journal)

    @contextlib.asynccontextmanager
    async def _holding_messages(self) -> AsyncIterator[None]:
        """Keeps what the user sends during a switch for the conversation that it ends in."""
        async with self._switching:
            try:
                yield
            finally:
                while self._held:
                    message = self._held.pop(0)
                    self._conversation.submit(message.text, message.piped, message.enclosures)

    async def _switch_to(self, journal: Journal) -> None:
        try:
            project = await self._read_project()
        except AgentError:
            journal.close()
            raise
        previous = self._conversation
        await previous.aclose()
        for session in self.sessions.sessions.values():
            session.notify = False  # the conversation that asked for it is closed
        self._follow(await self._open_conversation(project, journal, previous.model))
        await self.warn_of_problems(known=previous.project.problems)
        self._held[:0] = previous.inbox.messages  # which its last turn never took

    # Changes to files

    async def rewind_points(self) -> list[RewindPoint]:
        """The user's messages, newest first, each with what it changed."""
        return await self._conversation.undo.rewind_points()

    async def plan_undo(
        self, turns: int = 1, files: bool = True, conversation: bool = True
    ) -> UndoPlan:
        """Works out what taking back the last turns would do. `apply_undo` does it."""
        return await self._conversation.undo.plan(Undo(turns, files, conversation))

    async def plan_redo(self) -> UndoPlan:
        return await self._conversation.undo.plan(Redo())

    async def apply_undo(self, plan: UndoPlan) -> dict[str, str]:
        """Restores what `plan` says. If a path fails, it gives the cause, and the turns stay."""
        failures = await self._conversation.apply_undo(plan)
        self._reload()
        return failures

    async def review(self, scope: Scope) -> Review:
        """The files that differ from the start of the turn, the conversation or the branch."""
        return await self._conversation.undo.review(scope)

    async def revert(self, review: Review, file: ChangedFile, hunk: str | None = None) -> None:
        """Takes back a file's change, or the hunk with the header `hunk`, and tells the model."""
        conversation = self._conversation
        await conversation.tell_lastingly(await conversation.undo.revert(review, file, hunk))

    # The project

    @property
    def loaded(self) -> Loaded:
        return Loaded.of(self._conversation.project.guidance, self._servers.names)

    @property
    def commands(self) -> dict[str, SlashCommand]:
        """The slash commands of skills, command files and the MCP servers that have started."""
        own = {
            name: SlashCommand(skill.description, skill.hint)
            for name, skill in self._conversation.project.guidance.skills.items()
            if skill.in_menu
        }
        return self._servers.commands | own

    def knows_command(self, name: str) -> bool:
        """Whether `/name` can be submitted. A server's prompts can, before it has started."""
        skill = self._conversation.project.guidance.skill(name)
        return skill is not None or self._servers.is_named_in(f"/{name}")

    @property
    def mcp_servers(self) -> list[ServerStatus]:
        return [self.mcp_server(name) for name in self._servers.names]

    def mcp_server(self, name: str) -> ServerStatus:
        return self._servers.status(name)

    async def sign_ins(self) -> "dict[str, Service]":
        """The providers and the MCP servers that can be signed in to, by name."""
        from tui_agent.mcp.services import services

        return await asyncio.to_thread(services, self.config, self.workspace)

    async def restart_mcp_server(self, name: str) -> None:
        """Starts a server afresh, with the settings that its JSON file has now."""
        await self._servers.restart(name, Gate(self._permissions))

    async def files(self, roughly: bool = False) -> list[str]:
        """The files that a message can mention. The list is empty if it cannot be made.

        `roughly` gives only what git tracks, which is far quicker in a large repository.
        """
        try:
            return await asyncio.to_thread(list_tracked if roughly else list_files, self.workspace)
        except (ToolError, OSError):
            return []

    async def run_command(self, command: str) -> Session:
        """Runs a command of the user's own, unconfined. The model will see its result."""
        session = await self._machine.run_for_user(command)
        self._follow_user_command(session)
        return session

    def use_terminal(self, variables: Mapping[str, str | None]) -> None:
        """Gives the user's own commands the variables of a new terminal. None unsets one."""
        self._machine.terminal_variables = variables

    async def open_shell(self) -> Session:
        """Starts a shell of the user's own, of which the model is not told."""
        return await self._machine.run_for_user(None)

    async def aclose(self) -> None:
        await self._conversation.aclose()
        await self.model.aclose()

    def _follow(self, conversation: Conversation) -> None:
        self._conversation = conversation
        self._conversation.events.subscribe(self._publish)
        self._conversation.changed.subscribe(self._on_conversation_changed)
        self._reload()

    def _follow_user_command(self, session: Session) -> None:
        def on_change(_: Session) -> None:
            if not session.live:
                unsubscribe()
                printed = outside_alternate(session.output.peek(), inside=False)
                output = readable(printed[-_SHOWN_BYTES:])
                self._publish(UserCommandEnded(session.id, session.exit_code, output))

        self._publish(UserCommandStarted(session.id, session.command))
        unsubscribe = session.changed.subscribe(on_change)
        on_change(session)

    def _reload(self) -> None:
        self._log = EventLog(self._conversation.journal)
        self._plan = plan_in(self._conversation.journal.entries)
        self._branch = branch(self.workspace)
        self.events.emit(ConversationLoaded())
        self.events.emit(StatusChanged())

    def _publish(self, event: TranscriptEvent) -> None:
        if isinstance(event, Notice):  # which may quote a hook, a server or a script's command
            event = replace(event, text=self._mask(event.text))
        elif isinstance(event, TurnEnd):
            denied = tuple(map(self._mask, event.denied))
            event = replace(event, error=self._mask(event.error), denied=denied)
        self._log.record(event)
        self.events.emit(event)
        before = self._activity
        if before:
            self._activity = before.after(event, self.describe)
        if isinstance(event, PlanUpdated):
            self._plan = event.plan
        if isinstance(event, TurnEnd):
            self._activity = Activity.starting()  # for a turn that follows at once
            self._branch = branch(self.workspace)
            self._models.warn_of_small_window()
        if self._activity is not before or isinstance(event, MessageAdded | PlanUpdated):
            self.events.emit(StatusChanged())

    def _on_conversation_changed(self, _: None) -> None:
        if not self._conversation.busy:
            self._activity = None
        elif self._activity is None:
            self._activity = Activity.starting()
        self.events.emit(StatusChanged())

    def _on_approvals_changed(self, _: None) -> None:
        self.events.emit(ApprovalsChanged())
        self.events.emit(StatusChanged())
