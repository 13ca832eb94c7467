"""An agent at work: the main one, or a subagent. They differ only in what they are given."""

import itertools
from collections.abc import Awaitable, Callable, Sequence

from tui_agent.base.errors import AgentError
from tui_agent.base.observable import Signal
from tui_agent.base.text.app_tags import APP_TAGS, escape_tags
from tui_agent.base.text.cut import Mask
from tui_agent.conversation import compaction
from tui_agent.conversation.incoming.delivery import Delivery
from tui_agent.conversation.prompt import Prompts
from tui_agent.conversation.turn_hooks import InterruptedWaitError
from tui_agent.history.entries import (
    Compaction,
    PlanRecord,
    PromptRecord,
    ScriptRecord,
    is_request,
    plan_in,
)
from tui_agent.history.journal import Journal
from tui_agent.loop.events import Event, MessageAdded, Notice, StepStart, TurnEnd
from tui_agent.loop.generation import TextGenerationLoop
from tui_agent.loop.messages import AssistantMessage, Message, ToolResult
from tui_agent.models.model import Model
from tui_agent.scripting.script import Script
from tui_agent.scripting.session import ScriptSession
from tui_agent.scripting.tags import EVAL_SPELLINGS, TagGateway
from tui_agent.tools.commands.sessions import AgentSessions
from tui_agent.tools.events import PlanUpdated, ScriptOpened, ToolEvent
from tui_agent.tools.toolbox import Toolbox

UNANSWERED = (
    "The app stopped before this call returned. "
    "It may have run in part: check before you repeat it."
)

# Gets the final reply. A sentence from it sends the model back to work.
StopCheck = Callable[[str], Awaitable[str]]
# Gives something that the app knows for certain, which a summary must not lose.
Fact = Callable[[], Awaitable[str]]


class AgentLoop:
    """Runs turns on one journal: what goes in before each step, and what is stored as it goes."""

    def __init__(
        self,
        model: Model,
        journal: Journal,
        toolbox: Toolbox,
        scripts: ScriptSession,
        sessions: AgentSessions,
        prompts: Prompts,
        delivery: Delivery,
        events: Signal[Event | ToolEvent],
        mask: Mask,
        max_steps: int,
        stop_checks: Sequence[StopCheck],
        facts: Sequence[Fact] = (),
        limit: Callable[[], str] = lambda: "",
        is_answer: Callable[[str], Awaitable[bool]] | None = None,
    ) -> None:
        self.model = model
        self.toolbox = toolbox
        self.scripts = scripts
        self.events = events
        self._journal = journal
        self._sessions = sessions
        self._prompts = prompts
        self._delivery = delivery
        self._mask = mask
        self._max_steps = max_steps
        self._stop_checks = stop_checks
        self._facts = facts
        self._limit = limit
        self._is_answer = is_answer
        self._compaction_focus: str | None = None  # set while a compaction is asked for
        self._is_interrupted = False
        self._has_reply = False  # in the turn that runs
        self._loop: TextGenerationLoop | None = None
        self._loop_made_for: tuple[Model, PromptRecord] | None = None
        events.subscribe(self._store_plan)
        scripts.opened.subscribe(lambda script: events.emit(ScriptOpened(script)))
        scripts.changed.subscribe(self._store_script)
        self.history_replaced()

    @property
    def wants_compaction(self) -> bool:
        return self._compaction_focus is not None

    def ask_for_compaction(self, focus: str | None) -> None:
        """Has the context compacted before the next step. None withdraws the wish."""
        self._compaction_focus = focus

    def history_replaced(self) -> None:
        self.scripts.scripts = self._journal.scripts()

    def expect_turn(self) -> None:
        """Forgets earlier interrupts. A later one ends the next turn, even before it has begun."""
        self._is_interrupted = False

    async def work(self) -> TurnEnd:
        """Runs a turn for what is in the inbox. A failure is a value, and raises nothing."""
        try:
            loop = self._current_loop()
            await self._delivery.deliver(begins_turn=True)
            if self._is_interrupted:
                return TurnEnd("interrupted")
            return await loop.generate(self._journal.context, self._on_event)
        except InterruptedWaitError:
            self._delivery.drop_queue()
            return TurnEnd("interrupted")
        except AgentError as error:
            return TurnEnd("failed", error=str(error))
        except Exception as fault:  # even a fault of ours must not cost the turn its checkpoint
            return TurnEnd("failed", error=f"Internal error: {fault!r}")
        finally:
            self._has_reply = False
            self.scripts.abandon_all("The turn ended before it could run.")
            self._sessions.end_step()

    def interrupt(self) -> None:
        self._is_interrupted = True
        if self._loop:
            self._loop.interrupt()
        self._sessions.interrupt()

    async def compact(self) -> None:
        """Replaces the older steps with a summary."""
        journal = self._journal
        focus = self._compaction_focus or ""
        self._compaction_focus = None
        requests = list(filter(is_request, journal.entries))
        handover = compaction.Handover(requests, await self._known(), focus, self._has_reply)
        entries = await compaction.compact(journal.context, self.model, handover, self._on_event)
        await journal.add(*entries)
        if isinstance(entries[0], Compaction):
            self.events.emit(MessageAdded(entries[0].summary))

    def answer_open_calls(self) -> None:
        """Gives a result to each call that a crash left without one."""
        since_reply = itertools.takewhile(
            lambda entry: not isinstance(entry, AssistantMessage), reversed(self._journal.entries)
        )
        recorded = {each.script.call_id for each in since_reply if isinstance(each, ScriptRecord)}
        for call in self._journal.open_calls():
            if call.name in EVAL_SPELLINGS and call.id not in recorded:
                source = str(call.parse_or_empty().get("code", ""))
                self.scripts.restore_lost(call.id, source, UNANSWERED)
            self._journal.append(ToolResult(call.id, UNANSWERED, failed=True))

    async def _known(self) -> str:
        facts = [self._sessions.manager.listing(), self._prompts.access()]
        facts += [await fact() for fact in self._facts]
        if plan := plan_in(self._journal.entries):
            facts += ["Your plan:", *(f"- [{each.status}] {each.step}" for each in plan)]
        # Commands, names and steps may repeat what a file or a page said.
        return escape_tags(self._mask("\n".join(filter(None, facts))), (*APP_TAGS, "request"))

    def _current_loop(self) -> TextGenerationLoop:
        prompt = self._prompts.update(self._journal, self.model)
        if self._loop is None or self._loop_made_for != (self.model, prompt):
            self._loop_made_for = (self.model, prompt)
            self._loop = TextGenerationLoop(
                TagGateway(self.model),
                self.toolbox.for_loop,
                system=prompt.system,
                max_steps=self._max_steps,
                offered=prompt.tools,
                before_step=self._before_step,
                persevere=True,
                limit=lambda: self._limit() or self.model.cost_limit.reached(),
                before_stop=self._objection,
                is_answer=self._is_answer,
            )
        return self._loop

    async def _before_step(self, messages: list[Message], overflowed: bool) -> None:
        await self._delivery.deliver()
        if overflowed:
            await self.compact()
        elif await compaction.is_nearly_full(messages, self.model):
            await self._make_room(messages)
        elif self.wants_compaction:
            try:
                await self.compact()
            except AgentError as error:  # the turn does not need it
                self.events.emit(Notice(str(error), "warning"))
        else:
            return
        await self._delivery.deliver()  # hooks may have something to say after a compaction

    async def _make_room(self, messages: list[Message]) -> None:
        shortening = compaction.shorten_old_results(messages, self.model.window)
        if shortening and not self.wants_compaction:
            await self._journal.add(shortening)
            self.events.emit(Notice("Older results were shortened for the model, to make room."))
        else:
            await self.compact()

    async def _objection(self, reply: str) -> str:
        for check in self._stop_checks:
            if objection := await check(reply):
                return self._mask(objection)
        return ""

    async def _on_event(self, event: Event) -> None:
        self.scripts.follow(event)
        if isinstance(event, StepStart):
            self._sessions.end_step()
        try:
            if isinstance(event, MessageAdded):
                self._has_reply |= isinstance(event.message, AssistantMessage)
                await self._journal.add(event.message)  # what is shown must outlast a crash
        finally:
            self.events.emit(event)

    def _store_plan(self, event: object) -> None:
        if isinstance(event, PlanUpdated):
            self._journal.append(PlanRecord(event.plan))

    def _store_script(self, script: Script) -> None:
        if script.finished:
            self._journal.append(ScriptRecord(script))
