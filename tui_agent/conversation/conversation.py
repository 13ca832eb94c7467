"""One conversation at work: takes messages, decides when a turn runs, and tells of every event."""

import asyncio
import contextlib
import time
from collections.abc import Callable, Coroutine
from typing import Any, Literal

from msgspec.structs import replace

from tui_agent.base.errors import AgentError, StoreError
from tui_agent.base.observable import Signal
from tui_agent.base.tasks import Tasks
from tui_agent.conversation.agent import AgentLoop
from tui_agent.conversation.incoming.inbox import Enclosures, Inbox, QueuedMessage
from tui_agent.conversation.jobs import Jobs
from tui_agent.conversation.merging import Merger
from tui_agent.conversation.plan_review import PlanReview
from tui_agent.conversation.proof.reviewer import Reviews, Subject
from tui_agent.conversation.turns import Turns
from tui_agent.conversation.undo.command_changes import CommandChanges
from tui_agent.conversation.undo.manager import UndoManager, UndoPlan
from tui_agent.conversation.waking import Waking
from tui_agent.history.entries import ScreenRecord
from tui_agent.history.journal import Journal
from tui_agent.loop.events import Event, MessageAdded, Notice, TurnEnd
from tui_agent.loop.messages import ToolResult, news
from tui_agent.models.cost import UsageRecord
from tui_agent.models.model import Model
from tui_agent.permissions.approvals import Answer
from tui_agent.permissions.gate import Permissions
from tui_agent.settings.config import Mode
from tui_agent.settings.project import Project
from tui_agent.terminal.manager import SessionManager
from tui_agent.terminal.session import Session
from tui_agent.tools.events import ToolEvent

ConversationEvent = Event | ToolEvent | ScreenRecord
_State = Literal["idle", "turn", "compacting", "reviewing", "merging", "undoing", "closed"]
_CANCELLED_OUTRIGHT = ("compacting", "reviewing", "merging")  # a turn ends by itself
RESUMED = (
    "This conversation was resumed. Its earlier sessions and script variables are gone, "
    "but for any listed as live."
)
_MODEL_CHANGED = (
    "A usage limit was reached, and the user interrupted only to change the model. Go on."
)
_CHARACTERS_PER_TOKEN = 4
_ENDING_SECONDS = 1


class Conversation:
    """Does one thing at a time: a turn, a compaction, a review, a merge or an undo."""

    def __init__(
        self,
        project: Project,
        journal: Journal,
        inbox: Inbox,
        agent: AgentLoop,
        turns: Turns,
        undo: UndoManager,
        reviews: Reviews,
        merger: Merger,
        permissions: Permissions,
        sessions: SessionManager,
        events: Signal[ConversationEvent],
    ) -> None:
        self.project = project
        self.journal = journal
        self.inbox = inbox
        self.agent = agent
        self.undo = undo
        self.events = events
        self.changed: Signal[None] = Signal()  # in being busy, or in its mode, queue or cost
        self.goals = turns.goals
        self.reviews = reviews
        self.merger = merger
        self._time_limit = turns.time_limit
        self._recorder = undo.recorder
        self._turns = turns
        self._permissions = permissions
        self._approvals = permissions.approvals
        self._sessions = sessions
        self._state: _State = "idle"
        self._work: asyncio.Task[TurnEnd | None] | None = None  # an undo has none
        self._plan_review = PlanReview(permissions, self._go_ahead)
        self._waking = Waking(sessions)
        self._jobs = Jobs(sessions, journal, agent.toolbox.describe, events.emit)
        self._changes = CommandChanges(undo.recorder, journal, agent.scripts, events.emit)
        self._stop_following = self._follow(agent.model)
        self._stop_watching = sessions.changed.subscribe(self._on_session_changed)
        agent.events.subscribe(self._on_event)
        self._stopping = Tasks()
        turns.goals.changed.subscribe(self.changed.emit)
        turns.time_limit.expired.subscribe(self._on_time_limit)
        agent.answer_open_calls()
        if journal.entries:
            inbox.tell(RESUMED)
        if sessions.live:
            inbox.tell(sessions.listing())

    @property
    def model(self) -> Model:
        return self.agent.model

    @property
    def busy(self) -> bool:
        return self._work is not None

    def require_idle(self) -> None:
        if self._state != "idle":
            raise AgentError("The agent is working. Wait, or interrupt it.")

    def submit(self, text: str, piped: str = "", enclosures: Enclosures | None = None) -> None:
        """Starts a turn with a message, or queues it for the next step of the turn that runs."""
        enclosures = enclosures or Enclosures()
        size = sum(map(len, (text, piped, *enclosures.texts)))
        limit = self.model.window * _CHARACTERS_PER_TOKEN
        if size > limit:
            raise AgentError(
                f"The message has {size:,} characters, and this model takes {limit:,}. "
                "Use a file instead."
            )
        if self._approvals.take_reply(text):
            return
        self.inbox.put(QueuedMessage(text, piped, enclosures))
        self._waking.user_wrote()
        self._approvals.close_questions(Answer("message"))
        self._wake()
        self.changed.emit(None)

    def take_back(self) -> list[str]:
        """Empties the queue, and gives the messages that were in it."""
        texts = self.inbox.take_back()
        self.changed.emit(None)
        return texts

    def set_mode(self, mode: Mode) -> None:
        self._plan_review.withdraw()
        self._permissions.mode = mode
        self.changed.emit(None)

    def interrupt(self) -> None:
        self._plan_review.withdraw()
        if self._work:
            self._waking.user_interrupted()
            self._turns.interrupt()
            if self._state in _CANCELLED_OUTRIGHT and not self._work.cancelling():
                self._work.cancel()

    def tell(self, text: str, at_once: bool = False) -> None:
        """Adds news to the model's next request. `at_once` starts a turn for it."""
        self.inbox.tell(text)
        if at_once and not self.busy:
            self._waking.news_is_urgent()
            self._wake()

    def compact(self, focus: str = "") -> None:
        """Compacts the context: at once if idle, and else before the next step."""
        self.agent.ask_for_compaction(focus)
        self._wake()

    def review(self, subject: Subject) -> None:
        """Starts a review. It ends with a `ReviewRecord` and a `TurnEnd`."""
        self.require_idle()
        self._start("reviewing", self._review(subject))

    def merge(self, until: str, hand_over: bool) -> None:
        """Starts to merge the worktree. `merger.latest` then says how that ended."""
        self.require_idle()
        self.merger.expect()
        self._start("merging", self.merger.run(until, hand_over))

    def use(self, model: Model) -> None:
        """Sets the model for later turns. Work that waits for a usage limit goes on with it."""
        if self.model.limit_wait.until is not None:
            if self._state == "turn":
                self.inbox.tell(_MODEL_CHANGED)
                self._waking.news_is_urgent()
            self.interrupt()
        self._stop_following()
        self.agent.model = model
        self._stop_following = self._follow(model)

    async def apply_undo(self, plan: UndoPlan) -> dict[str, str]:
        """Restores the files and messages in `plan`. No turn starts until it is done.

        Returns each path that could not be restored, with the cause. Then the turns stay.
        """
        if self._state != "idle" or plan.version != self.journal.version:
            raise AgentError(
                "The conversation moved on in the meantime, so nothing was changed. Try again."
            )
        self._plan_review.withdraw()
        self._state = "undoing"
        try:
            failures = await self.undo.carry_out(plan)
        finally:
            self._settle()
            self._wake()
        self._turns.history_replaced()
        self._jobs.after_undo()
        return failures

    async def tell_lastingly(self, text: str) -> None:
        """Adds news that, between turns, is stored at once, so that it outlasts a restart."""
        if self._state != "idle":
            self.inbox.tell(text)
        else:
            await self.journal.add(news(text))

    async def idle(self) -> None:
        """Returns when no turn runs."""
        while self._work:
            await asyncio.wait([self._work])

    async def let_turn_end(self) -> None:
        """Gives a turn whose reply has just appeared the time to store itself."""
        if work := self._work:
            await asyncio.wait([work], timeout=_ENDING_SECONDS)
            if self._recorder.is_ending_turn:
                await asyncio.wait([work])

    async def aclose(self) -> None:
        """Interrupts the turn, ends the script worker and stores what is left."""
        if self._state == "closed":
            return
        self.interrupt()
        self._state = "closed"
        self.agent.ask_for_compaction(None)
        self._stop_watching()
        await self.idle()
        await self._turns.aclose()
        self._stop_following()
        await self._jobs.aclose()
        await asyncio.gather(self.agent.scripts.aclose(), self._recorder.aclose())
        with contextlib.suppress(StoreError):  # the turn has already said so
            await self.journal.save()
        self.journal.close()

    def _follow(self, model: Model) -> Callable[[], None]:
        """Meters a model, and decides on its waits. Gives what stops that."""
        model.limit_wait.may_wait = self._may_wait
        following = contextlib.ExitStack()
        following.callback(model.spent.subscribe(self._record_usage))
        following.callback(model.limit_wait.changed.subscribe(self.changed.emit))
        return following.close

    def _may_wait(self, seconds: float) -> bool:
        """With no user, a wait would seem a hang, unless a deadline leaves room for it."""
        deadline = self._time_limit.deadline
        if deadline is None:
            return self._approvals.user_present
        return time.monotonic() + seconds < deadline

    def _on_time_limit(self, _: None) -> None:
        """Ends the work. The exit of a job that was awaited starts the turn that sums up."""
        if self._state in ("turn", "reviewing"):
            self.interrupt()
        elif self._state == "idle":
            for session in self._sessions.live:
                if session.notify:
                    self._stopping.start(session.kill())

    def _record_usage(self, record: UsageRecord) -> None:
        self.journal.append(record)
        self.changed.emit(None)

    def _on_event(self, event: Event | ToolEvent) -> None:
        if isinstance(event, MessageAdded):
            self._jobs.on_message(event.message)
            # Only a screen shows them.
            if isinstance(event.message, ToolResult) and self._approvals.user_present:
                self._changes.after(event.message)
        self.events.emit(event)

    def _on_session_changed(self, session: Session) -> None:
        self._jobs.on_session(session)
        if session.notify or session.watch.wakes:
            self._wake()

    def _needs_turn(self) -> bool:
        return self._state != "closed" and (bool(self.inbox.messages) or self._waking.is_due)

    def _wake(self) -> None:
        """Starts the work that is waiting, unless some is under way."""
        if self._state != "idle":
            return
        if self._needs_turn():
            self._start("turn", self._turn())
        elif self.agent.wants_compaction:
            self._start("compacting", self._compact())

    def _start(self, state: _State, work: Coroutine[Any, Any, TurnEnd | None]) -> None:
        self._state = state
        self._work = asyncio.create_task(work)
        self._plan_review.withdraw()
        self.agent.expect_turn()
        self._work.add_done_callback(self._on_work_done)
        self.changed.emit(None)

    def _settle(self) -> None:
        if self._state != "closed":
            self._state = "idle"

    def _on_work_done(self, work: asyncio.Task[TurnEnd | None]) -> None:
        self._work = None
        self._settle()
        end = None
        if work.cancelled():
            self.agent.ask_for_compaction(None)
        elif fault := work.exception():
            error = f"Internal error: {fault!r}"
            end = TurnEnd("failed", error=error, conversation=self.journal.id)
            self.events.emit(end)
        else:
            end = work.result()
        # What kept a turn from its first request is still there, and would fail the next one too.
        never_began = end is not None and end.reason == "failed" and end.steps == 0
        if not never_began:
            self._wake()
        if end and end.reason == "done" and not self.busy and self._time_limit.reached():
            self._on_time_limit(None)  # it came while the turn was being stored
        if end and self._state == "idle":
            self._plan_review.offer(end)
        self.changed.emit(None)

    def _go_ahead(self, mode: Mode, message: str) -> None:
        self.set_mode(mode)
        self.inbox.put(QueuedMessage(message))
        self._wake()

    async def _turn(self) -> TurnEnd | None:
        if not self._needs_turn():  # the message was taken back before this task began
            return None
        if session := self._waking.turn_began(by_user=bool(self.inbox.messages)):
            self.events.emit(Notice(f"Session {session.id} woke the model."))
        end = await self._turns.run()
        self.events.emit(end)
        return end

    async def _review(self, subject: Subject) -> None:
        time_limit = self._time_limit
        time_limit.restart()
        end = await self.reviews.run(subject, self.model)
        if end.reason == "interrupted" and time_limit.reached():
            end = replace(end, reason="step_limit", limit=time_limit.reached())
        self.events.emit(end)

    async def _compact(self) -> None:
        try:
            await self.agent.compact()
        except AgentError as error:
            self.events.emit(Notice(str(error), "error"))
