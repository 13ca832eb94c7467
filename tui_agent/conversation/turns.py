"""What surrounds each turn of the main agent: its checkpoints, hooks, limits and verdict."""

import asyncio
import time
from collections.abc import Callable

from msgspec.structs import replace

from tui_agent.base.errors import AgentError
from tui_agent.base.tasks import Tasks
from tui_agent.base.text.as_json import to_json
from tui_agent.conversation.agent import AgentLoop
from tui_agent.conversation.incoming.inbox import Inbox
from tui_agent.conversation.proof.checks import Checks
from tui_agent.conversation.proof.goals import Goals
from tui_agent.conversation.proof.output_schema import FinalReply
from tui_agent.conversation.time_limit import TimeLimit
from tui_agent.conversation.turn_hooks import TurnHooks
from tui_agent.conversation.undo.manager import UndoManager
from tui_agent.history.entries import Proof, TurnSummary
from tui_agent.history.journal import Journal
from tui_agent.history.spans import turn_summary
from tui_agent.loop.events import Check, MessageAdded, Reason, StepStart, TurnEnd
from tui_agent.loop.messages import UserMessage
from tui_agent.machine.machine import Machine
from tui_agent.models.cost import Cost
from tui_agent.permissions import policy
from tui_agent.permissions.gate import Permissions

_INTERRUPTED = "The user interrupted your last turn."
_SUM_UP_SECONDS = 15  # past the time limit
_HEAD_START_SECONDS = 0.05  # for a request to go out, before other work competes with it


class Turns:
    def __init__(
        self,
        agent: AgentLoop,
        journal: Journal,
        inbox: Inbox,
        undo: UndoManager,
        hooks: TurnHooks,
        machine: Machine,
        permissions: Permissions,
        checks: Checks,
        goals: Goals,
        reply: FinalReply,
        time_limit: TimeLimit,
        emit: Callable[[TurnSummary], None],
    ) -> None:
        self.goals = goals
        self.time_limit = time_limit
        self._checks = checks
        self._reply = reply
        self._agent = agent
        self._journal = journal
        self._inbox = inbox
        self._undo = undo
        self._hooks = hooks
        self._machine = machine
        self._permissions = permissions
        self._emit = emit
        self._warming = Tasks()
        agent.events.subscribe(self._on_event)

    async def run(self) -> TurnEnd:
        """Runs a turn for what is in the inbox, and stores it."""
        journal = self._journal
        usage_before = journal.usage
        cost_before = journal.cost
        began = time.monotonic()
        await self._begin()
        end = await self._work()
        self._hooks.turn_ended()
        self.goals.turn_ended(end.reason)
        self._warming.cancel()
        if end.reason == "interrupted":
            self._inbox.tell(_INTERRUPTED)
        try:
            await self._undo.recorder.end_turn()
            proof = await self._checks.proof()
            end = _with_proof(end, proof)
            if end.steps:
                seconds = time.monotonic() - began
                self._sum_up(seconds, journal.cost.since(cost_before), end.reason, proof)
            await journal.save()
        except AgentError as error:
            end = replace(end, reason="failed", error=str(error))
        cost = journal.cost.since(cost_before)
        return replace(
            end,
            usage=journal.usage - usage_before,  # subagents and compaction included
            cost=cost.dollars,
            unpriced_requests=cost.unpriced_requests,
            denied=tuple(self._permissions.denied),
            conversation=journal.id,
        )

    def interrupt(self) -> None:
        self._agent.interrupt()
        self._hooks.interrupt()

    def history_replaced(self) -> None:
        self._agent.history_replaced()
        self._checks.forget()
        self.goals.history_replaced()
        self._inbox.retract(_INTERRUPTED)
        self._hooks.after_undo(self._journal.context)

    async def aclose(self) -> None:
        self.time_limit.stop()
        await self._checks.aclose()
        await self._hooks.aclose()

    async def _work(self) -> TurnEnd:
        is_in_time = not self.time_limit.reached()
        end = await self._agent.work()
        if is_in_time and end.reason == "interrupted" and self.time_limit.reached():
            return await self._end_at_time_limit(end)
        if end.reason == "done" and self._reply.fits:
            return replace(end, text=to_json(self._reply.value).decode(), output=self._reply.value)
        return end

    async def _end_at_time_limit(self, cut_short: TurnEnd) -> TurnEnd:
        """Gives the model one short request in which to sum up."""
        self._inbox.tell("The app interrupted that, and not the user.")
        self._agent.expect_turn()
        timer = asyncio.get_running_loop().call_later(_SUM_UP_SECONDS, self.interrupt)
        end = await self._agent.work()
        timer.cancel()
        steps = cut_short.steps + end.steps
        return TurnEnd("step_limit", end.text, steps, limit=self.time_limit.reached())

    async def _begin(self) -> None:
        by_user = bool(self._inbox.messages)
        if by_user:  # a turn that a session starts goes on with the same allowance
            self._agent.model.cost_limit.restart()
            self.time_limit.restart()
        self._permissions.denied.clear()
        self._machine.sessions.reset_polls()
        self._agent.answer_open_calls()
        await self._undo.begin_turn()
        self._hooks.turn_began()
        self._checks.turn_began(by_user)
        self.goals.turn_began(by_user)
        self._reply.turn_began()

    def _sum_up(self, seconds: float, cost: Cost, reason: Reason, proof: Proof) -> None:
        changes = turn_summary(self._journal.last_turn())
        billing = self._agent.model.billing
        total = self._journal.cost
        summary = TurnSummary(changes, round(seconds, 1), cost, billing, reason, proof, total)
        self._journal.append(summary)
        self._emit(summary)

    def _on_event(self, event: object) -> None:
        match event:
            case StepStart(step=1):
                self._warming.start(self._warm_up())
            case MessageAdded(UserMessage(kind="summary")):
                self._hooks.compacted()

    async def _warm_up(self) -> None:
        """Makes ready what the first action needs, while the first request is out."""
        await asyncio.sleep(_HEAD_START_SECONDS)
        self._undo.recorder.prepare()
        await self._machine.warm_up(policy.confinement(self._permissions.context))


def _with_proof(end: TurnEnd, proof: Proof) -> TurnEnd:
    checks = tuple(Check(each.command, each.exit_code, each.fresh) for each in proof.checks)
    return replace(end, verdict=proof.verdict, checks=checks, tests_changed=proof.tests_changed)
