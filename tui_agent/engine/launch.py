"""Wires the agent together. Only this file knows everything; all else is given what it uses."""

import asyncio
import contextlib
import threading
from collections.abc import AsyncIterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from msgspec import Struct

from tui_agent.base.errors import ConfigError
from tui_agent.base.locks import RunFolder
from tui_agent.base.observable import Signal
from tui_agent.base.text import vocabulary
from tui_agent.browser.browser import Browser
from tui_agent.changes.checkpoints.async_checkpoints import AsyncCheckpoints
from tui_agent.changes.checkpoints.checkpoints import Checkpoints
from tui_agent.conversation import subagent
from tui_agent.conversation.agent import AgentLoop
from tui_agent.conversation.conversation import Conversation, ConversationEvent
from tui_agent.conversation.incoming.attachments import Attacher
from tui_agent.conversation.incoming.delivery import Delivery, NewsSource, as_task
from tui_agent.conversation.incoming.inbox import Inbox, QueuedMessage
from tui_agent.conversation.incoming.kept_skills import SkillKeeper
from tui_agent.conversation.incoming.session_news import SessionNews
from tui_agent.conversation.incoming.standing import Standing, worktree_news
from tui_agent.conversation.merging import Merger
from tui_agent.conversation.prompt import Prompts
from tui_agent.conversation.proof.checks import Checks
from tui_agent.conversation.proof.goals import Goals
from tui_agent.conversation.proof.output_schema import FinalReply
from tui_agent.conversation.proof.reviewer import Reviews
from tui_agent.conversation.proof.running import run_check
from tui_agent.conversation.time_limit import TimeLimit
from tui_agent.conversation.turn_hooks import Beginning, StopHooks, TurnHooks
from tui_agent.conversation.turns import Turns
from tui_agent.conversation.undo.known_files import KnownFiles
from tui_agent.conversation.undo.manager import UndoManager
from tui_agent.conversation.undo.recorder import Recorder
from tui_agent.engine.engine import Engine
from tui_agent.engine.models import Models
from tui_agent.engine.options import LaunchOptions
from tui_agent.history.async_store import AsyncStore
from tui_agent.history.journal import Journal
from tui_agent.hooks.firing import Hooks, subagent_fields
from tui_agent.hooks.trust import HookTrust
from tui_agent.loop.events import Event, Notice
from tui_agent.machine.confinements import Confinements
from tui_agent.machine.machine import Machine
from tui_agent.machine.own_ports import reserved_ports
from tui_agent.mcp.servers import McpServers
from tui_agent.models.model import Model
from tui_agent.models.provider_table import key_variables
from tui_agent.network.access import HostAccess
from tui_agent.network.hosts import HostPattern
from tui_agent.network.network import Network
from tui_agent.permissions.approvals import Approvals
from tui_agent.permissions.gate import Gate, Permissions
from tui_agent.permissions.host_approver import HostApprover
from tui_agent.permissions.inspection import Inspector
from tui_agent.permissions.rulings import Rulebook
from tui_agent.permissions.saved_answers import SavedAnswers
from tui_agent.sandbox import sandbox
from tui_agent.sandbox.path_policy import PathPolicy
from tui_agent.scripting.run import Limits, Run
from tui_agent.scripting.script import Operation
from tui_agent.scripting.session import ScriptSession
from tui_agent.secrets.sources import Secrets
from tui_agent.settings.project import Project, read_project
from tui_agent.settings.subagents import NamedSubagent
from tui_agent.settings.unsupported import unsupported_notice
from tui_agent.terminal.manager import SessionManager
from tui_agent.tools import (
    ask_user,
    eval_script,
    fetch,
    mcp,
    programs_tool,
    update_plan,
    web_search,
)
from tui_agent.tools import browser as browser_tools
from tui_agent.tools import subagent as subagent_tool
from tui_agent.tools.commands import (
    exec_command,
    kill_session,
    screenshot,
    subprocesses,
    write_stdin,
)
from tui_agent.tools.commands.sessions import AgentSessions
from tui_agent.tools.events import ToolEvent
from tui_agent.tools.files import (
    apply_patch,
    edit_file,
    list_files,
    outline,
    read_file,
    search,
    write_file,
)
from tui_agent.tools.files.access import FileAccess
from tui_agent.tools.script_surroundings import ScriptSurroundings
from tui_agent.tools.steps.hooks import ToolHooks
from tui_agent.tools.steps.masking import Masking
from tui_agent.tools.steps.near_names import suggest_names
from tui_agent.tools.steps.nested_instructions import NestedInstructions
from tui_agent.tools.steps.rules import keep_to_role, keep_to_rules
from tui_agent.tools.steps.slips import note_slips
from tui_agent.tools.steps.steering import stop_if_steered
from tui_agent.tools.tool import Step, Tool
from tui_agent.tools.toolbox import Toolbox

# The role of a goal's judge, and of a reviewer.
_ONLOOKER = NamedSubagent("reviewer", "", Path(), "", mode="plan", may_ask=False)


@contextlib.asynccontextmanager
async def open_engine(
    options: LaunchOptions, model: Model, user_present: bool, stored: bool = True
) -> AsyncIterator[Engine]:
    """Opens an engine. On the way out it ends every process that was started."""
    choice = await asyncio.to_thread(sandbox.choose, options.config.sandbox.kind)
    async with (
        contextlib.aclosing(_WorkspaceWiring(options, choice, user_present)) as wiring,
        contextlib.aclosing(AsyncStore(wiring.secrets.masker)) as store,
    ):
        project = await wiring.read_project()
        await wiring.take_up(project)
        if options.trust_project:
            await asyncio.to_thread(wiring.trust_for_run, project)
        sandbox_warnings = await wiring.machine.open()
        journal = await options.open_journal(store) if stored else Journal(None, options.workspace)
        conversation = wiring.begin(project, journal, model, "startup")
        if options.until:
            conversation.goals.set("", options.until)
        engine = wiring.engine(conversation, store if stored else None)
        async with contextlib.aclosing(engine):
            await engine.warn_of_problems()
            if options.config.mode != "full":
                for warning in sandbox_warnings:
                    engine.announce(warning, "warning")
            telling = partial(unsupported_notice, project.guidance, options.workspace, user_present)
            if notice := await asyncio.to_thread(telling):
                engine.announce(notice)
            if journal.moved_from:
                engine.announce(f"This conversation has moved here from {journal.moved_from}.")
            wiring.models.warn_of_other_model()
            yield engine


class _WorkspaceWiring:
    """Builds what outlasts a conversation."""

    def __init__(self, options: LaunchOptions, choice: sandbox.Choice, user_present: bool) -> None:
        workspace = options.workspace
        self.config = config = options.config
        try:
            self.saved_answers = SavedAnswers(workspace)
            self._folder = RunFolder()
        except OSError as error:
            raise ConfigError(
                f"Cannot use {error.filename}: {error.strerror}. Check its space and owner."
            ) from error
        self._flags_rules = options.rules
        self.worktree = options.worktree
        self.output_schema = options.output_schema
        self.programs_tools = [programs_tool.tool(each) for each in options.tools]
        self.secrets = Secrets(config.secrets, workspace, key_variables(config))
        self.mask = self.secrets.masker.mask
        self.notices: Signal[Notice] = Signal()
        self.models = Models(config, bool(options.model or options.base_url), self.notices)
        self.approvals = Approvals(user_present)
        self.approvals.approver = options.approver
        self.permissions = Permissions(
            config.mode, choice.guarantees, self.saved_answers, self.approvals, self.notices
        )
        self.paths = PathPolicy(
            workspace,
            self._folder.temporary,
            self._folder.logs,
            config.sandbox.writable,
            config.sandbox.hidden,
        )
        self.servers = McpServers(config, workspace, self._folder.logs, self.saved_answers)
        self.machine = self._machine(choice)
        self.subagent_slots = asyncio.Semaphore(config.limits.subagents)
        threading.Thread(target=self._housekeep, daemon=True).start()

    async def read_project(self) -> Project:
        paths = self.paths
        await asyncio.to_thread(self.secrets.refresh)
        return await asyncio.to_thread(
            read_project, paths.workspace, self.config, self._flags_rules, paths.hides
        )

    async def take_up(self, project: Project) -> None:
        """Puts a project's rules and servers in place of the last one's."""
        self.permissions.begin_conversation(Rulebook(project.rules, self.paths.workspace))
        self.secrets.add_servers(project.servers)
        self.machine.exports.clear()
        await self.servers.use(project.servers)

    def trust_for_run(self, project: Project) -> None:
        HookTrust(self.saved_answers, self.approvals).give_for_run(project.hooks)
        for server in project.servers.values():
            self.saved_answers.trust_for_run(server.digest)

    def begin(
        self, project: Project, journal: Journal, model: Model, beginning: Beginning
    ) -> Conversation:
        beginning = "resume" if journal.entries else beginning
        conversation = _ConversationWiring(self, project, journal, beginning).conversation(model)
        self.models.follow(conversation)
        return conversation

    def engine(self, conversation: Conversation, store: AsyncStore | None) -> Engine:
        return Engine(
            conversation,
            self.read_project,
            self._switch,
            self.mask,
            self.models,
            self.machine,
            self.permissions,
            self.servers,
            store,
        )

    async def aclose(self) -> None:
        await asyncio.gather(self.servers.aclose(), self.machine.aclose())
        await asyncio.to_thread(self._folder.remove)

    async def _switch(self, project: Project, journal: Journal, model: Model) -> Conversation:
        await self.take_up(project)
        return self.begin(project, journal, model, "clear")

    def _machine(self, choice: sandbox.Choice) -> Machine:
        paths = self.paths
        settings = self.config.sandbox
        sessions = SessionManager(paths.workspace, logs=paths.logs)
        sessions.user_present = self.approvals.user_present
        allowed = [HostPattern.parse(text) for text in settings.allow_hosts]
        network = Network(
            HostAccess(allowed, HostApprover(Gate(self.permissions))),
            sessions,
            host_ports=settings.host_ports,
            forward_ports=settings.forward_ports,
            reserved_ports=self._reserved_ports,
        )
        network.problems.subscribe(lambda text: self.notices.emit(Notice(text, "warning")))
        withheld = key_variables(self.config).difference(settings.pass_env)
        confinements = Confinements(paths, choice, withheld, settings, network, self.permissions)
        inspector = Inspector(paths, settings.git_writes)
        return Machine(paths, sessions, confinements, network, inspector)

    def _reserved_ports(self) -> set[int]:
        return reserved_ports(self.config, [*self.models.urls, *self.servers.urls])

    def _housekeep(self) -> None:
        self._folder.remove_abandoned()
        vocabulary.download()


class _Kit(Struct, frozen=True):
    """What each agent has of its own, whether it is the main one or a subagent."""

    events: Signal[Event | ToolEvent]
    files: FileAccess
    sessions: AgentSessions
    toolbox: Toolbox
    scripts: ScriptSession
    prompts: Prompts
    news: Sequence[NewsSource]


class _ConversationWiring:
    """Builds one conversation, with its main agent and its subagents."""

    def __init__(
        self, shared: _WorkspaceWiring, project: Project, journal: Journal, beginning: Beginning
    ) -> None:
        machine = shared.machine
        self._shared = shared
        self._project = project
        self._journal = journal
        self._gate = gate = Gate(shared.permissions)
        self._inbox = inbox = Inbox()
        self._events: Signal[ConversationEvent] = Signal()
        emit = self._events.emit

        trust = HookTrust(shared.saved_answers, shared.approvals)
        self._hooks = Hooks(project.hooks, trust, machine, gate, shared.notices, journal.id)
        self._hooks.exported.subscribe(shared.secrets.add_variables)
        self._turn_hooks = TurnHooks(
            self._hooks,
            shared.approvals,
            shared.notices,
            inbox,
            beginning,
            lambda: self._main.model.label,
        )
        checkpoints = Checkpoints(shared.paths.workspace, shared.paths.hidden)
        self._known_files = KnownFiles(AsyncCheckpoints(checkpoints), journal)
        self._recorder = Recorder(
            checkpoints, self._known_files, machine, journal, gate, emit, inbox.tell
        )
        machine.watcher = self._recorder
        self._undo = UndoManager(checkpoints, self._recorder, journal)
        self._checks = Checks(
            AsyncCheckpoints(checkpoints),
            journal,
            machine.sessions,
            shared.config.checks,
            shared.mask,
            emit,
        )

    def conversation(self, model: Model) -> Conversation:
        shared = self._shared
        config = shared.config
        machine = shared.machine
        mask = shared.mask
        journal = self._journal
        inbox = self._inbox
        emit = self._events.emit
        if journal.moved_from:
            inbox.tell(f"The workspace {journal.moved_from} is now {shared.paths.workspace}.")
        seconds = config.limits.check_seconds
        check = partial(run_check, machine, self._gate, seconds=seconds, mask=mask)
        goals = Goals(journal, self._checks, check, self._judge, mask, emit)
        reply = FinalReply(shared.output_schema)
        time_limit = TimeLimit(config.max_time)
        self._main: AgentLoop = self._main_agent(model, goals, reply, time_limit)
        turns = Turns(
            self._main,
            journal,
            inbox,
            self._undo,
            self._turn_hooks,
            machine,
            shared.permissions,
            self._checks,
            goals,
            reply,
            time_limit,
            emit,
        )
        return Conversation(
            self._project,
            journal,
            inbox,
            self._main,
            turns,
            self._undo,
            Reviews(self._undo, journal, self._reviewer, machine.sessions, self._gate, mask, emit),
            Merger(shared.worktree, journal, inbox, config.checks, check, mask, emit),
            shared.permissions,
            machine.sessions,
            self._events,
        )

    def _main_agent(
        self, model: Model, goals: Goals, reply: FinalReply, time_limit: TimeLimit
    ) -> AgentLoop:
        shared = self._shared
        journal = self._journal
        inbox = self._inbox
        hooks = self._turn_hooks
        own_tools: list[Tool[Any]] = [goals.give_up_tool(), *shared.programs_tools]
        kit = self._kit(self._gate, journal, inbox, None, own_tools)
        budget = kit.toolbox.budget
        news: list[NewsSource] = [
            hooks.start_news,
            *kit.news,
            Standing(shared.paths.workspace, self._known_files, journal, inbox),
            goals.news,
            reply.news,
            SessionNews(shared.machine, inbox, budget),
        ]
        compose = Attacher(
            shared.paths, self._project.guidance.skill, shared.servers, self._gate, hooks, budget
        )
        checks = self._checks
        return AgentLoop(
            model,
            journal,
            kit.toolbox,
            kit.scripts,
            kit.sessions,
            kit.prompts,
            Delivery(inbox, journal, news, compose, shared.secrets, kit.events.emit),
            kit.events,
            shared.mask,
            shared.config.max_steps,
            stop_checks=[hooks.stop.objection, goals.objection, checks.reminder, reply.objection],
            facts=[self._undo.changed_so_far, goals.briefing, reply.briefing],
            limit=time_limit.reached,
            is_answer=reply.only_looks_like_call,
        )

    async def _run_subagent(
        self, task: str, role: NamedSubagent, run: Run, operation: Operation
    ) -> str:
        async with self._shared.models.for_role(role.model) as model:
            agent, journal, kit = self._subagent(task, role, model)
            kit.files.changed.subscribe(
                lambda each: run.note_change(each.path, each.before, each.after)
            )
            subagent.show_progress(agent, run, operation)
            return await subagent.answer(agent, journal, self._shared.subagent_slots)

    async def _judge(self, task: str) -> str:
        agent, journal, _ = self._subagent(task, _ONLOOKER, self._main.model)
        return await subagent.answer(agent, journal, self._shared.subagent_slots)

    def _reviewer(self, task: str, tools: Sequence[Tool[Any]]) -> AgentLoop:
        agent, _, _ = self._subagent(task, _ONLOOKER, self._main.model, tools)
        return agent

    def _subagent(
        self, task: str, role: NamedSubagent, model: Model, tools: Sequence[Tool[Any]] = ()
    ) -> tuple[AgentLoop, Journal, _Kit]:
        shared = self._shared
        journal = Journal(None, shared.paths.workspace)
        inbox = Inbox()
        inbox.put(QueuedMessage(task))
        gate = Gate(shared.permissions, "a subagent", role.may_ask, role.mode)
        kit = self._kit(gate, journal, inbox, role, tools)
        stop_hooks = StopHooks(self._hooks, shared.notices, subagent_fields(role.name, journal.id))
        compose = partial(as_task, shared.mask)
        agent = AgentLoop(
            model,
            journal,
            kit.toolbox,
            kit.scripts,
            kit.sessions,
            kit.prompts,
            Delivery(inbox, journal, kit.news, compose, shared.secrets, kit.events.emit),
            kit.events,
            shared.mask,
            shared.config.max_steps,
            stop_checks=[stop_hooks.objection],
        )
        return agent, journal, kit

    def _kit(
        self,
        gate: Gate,
        journal: Journal,
        inbox: Inbox,
        role: NamedSubagent | None,
        own_tools: Sequence[Tool[Any]],
    ) -> _Kit:
        shared = self._shared
        machine = shared.machine
        guidance = self._project.guidance
        events: Signal[Event | ToolEvent] = Signal()
        steering = None if role else inbox.steering
        files = FileAccess(shared.paths, gate, self._recorder, shared.secrets)
        sessions = AgentSessions(machine, events.emit, steering)
        browser = Browser(machine.enter, machine.network)
        hooks = ToolHooks(
            self._hooks, files, subagent_fields(role.name, journal.id) if role else {}
        )
        instructions = NestedInstructions(guidance, shared.notices)

        tools: list[Tool[Any]] = [  # a model is told of those that it is offered, in this order
            exec_command.tool(sessions),
            write_stdin.tool(sessions),
            kill_session.tool(sessions),
            subprocesses.tool(),
            read_file.tool(files),
            edit_file.tool(files),
            write_file.tool(files),
            apply_patch.tool(files),
            update_plan.tool(events.emit),
            ask_user.tool(shared.approvals, steering),
            search.tool(files),
            list_files.tool(files),
            outline.tool(files),
            screenshot.tool(machine.sessions),
            *browser_tools.tools(browser, files),
            fetch.tool(machine.network),
            web_search.tool(lambda: self._main.model),
            subagent_tool.tool(guidance.subagents, None if role else self._run_subagent),
            mcp.call_tool(shared.servers),
            mcp.help_tool(shared.servers),
            *own_tools,
        ]
        steps: list[Step] = [
            Masking(shared.secrets),
            partial(stop_if_steered, inbox.steering),
            partial(apply_patch.patch_in_command, files),
            partial(keep_to_role, role, files),
            self._recorder.record_changes,
            hooks,
            partial(keep_to_rules, files),
            instructions,
            files.keep_reads_fresh,
            partial(suggest_names, files),
            partial(note_slips, self._checks.state),
        ]
        if role is not _ONLOOKER:  # whose commands may fail for want of writing, or on purpose
            steps.append(self._checks.watch)
        toolbox = Toolbox(tools, steps, gate, lambda: self._main.model.window)

        limits = Limits(shared.config.limits.script_seconds, shared.config.limits.script_memory_mb)
        surroundings = ScriptSurroundings(toolbox, machine, gate, files, sessions, browser, limits)
        scripts = ScriptSession(shared.paths.workspace, _surroundings=surroundings)
        toolbox.add(eval_script.tool(scripts))
        by_tag = shared.config.scripts == "tag"
        prompts = Prompts(
            self._project, shared.paths, gate, toolbox.tools.values(), shared.mask, by_tag, role
        )
        news: list[NewsSource] = [
            hooks.take_news,
            instructions.take_news,
            partial(prompts.access_news, journal),
            partial(worktree_news, shared.worktree),
            SkillKeeper(guidance.skills.values(), journal, lambda: self._main.model.window),
        ]
        return _Kit(events, files, sessions, toolbox, scripts, prompts, news)
