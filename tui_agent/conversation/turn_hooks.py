"""The hooks around a turn: at a conversation's start, for each message, and at each stop."""

import asyncio
from collections.abc import Callable, Coroutine, Mapping, Sequence
from typing import Any, Literal, TypeVar

from tui_agent.base.errors import AgentError, UnmetError
from tui_agent.base.observable import Signal
from tui_agent.base.text.visible import one_line
from tui_agent.conversation.incoming.inbox import Inbox
from tui_agent.hooks.firing import Hooks
from tui_agent.loop.events import Notice
from tui_agent.loop.messages import Message
from tui_agent.permissions.approvals import Approval, Approvals
from tui_agent.settings.hook_files import EVENTS

T = TypeVar("T")
Beginning = Literal["startup", "resume", "clear"]
MOST_STOP_BLOCKS = 8
IDLE_SECONDS = 60


class InterruptedWaitError(Exception):
    """The user interrupted the wait for a hook or a server."""


class StopHooks:
    """Decides whether an agent that has answered must go on."""

    def __init__(self, hooks: Hooks, notices: Signal[Notice], subagent: Mapping[str, str]) -> None:
        self._hooks = hooks
        self._notices = notices
        self._subagent = subagent
        self._blocks = 0

    def reset(self) -> None:
        self._blocks = 0

    async def objection(self, answer: str) -> str:
        """What the model must be told before it goes on; empty if it may stop."""
        event = "SubagentStop" if self._subagent else "Stop"
        if not self._hooks.exist_for(event):
            return ""
        fields = {"stop_hook_active": self._blocks > 0, "last_assistant_message": answer}
        name = self._subagent.get("agent_type", "")
        said = await self._hooks.fire(
            event, {**fields, **self._subagent}, lambda hook: hook.matches(name)
        )
        reasons = said.reasons
        if said.halt:
            self._notices.emit(Notice(f"A hook stopped the turn. {said.halt}", "warning"))
        if said.halt or not reasons:
            return ""
        if self._blocks == MOST_STOP_BLOCKS:
            warning = f"A {event} hook still objects after {self._blocks} tries, so the turn ends."
            if not self._subagent:
                raise UnmetError(f"{warning} {one_line(reasons)}")
            self._notices.emit(Notice(f"{warning} {one_line(reasons)}", "warning"))
            return ""
        self._blocks += 1
        self._notices.emit(Notice(f"A {event} hook sent the model back: {one_line(reasons)}"))
        return f"A hook says that you may not stop yet:\n{reasons}"


class TurnHooks:
    """Fires the main agent's hooks that concern no tool. `model` gives the model's name."""

    def __init__(
        self,
        hooks: Hooks,
        approvals: Approvals,
        notices: Signal[Notice],
        inbox: Inbox,
        beginning: Beginning,
        model: Callable[[], str],
    ) -> None:
        self.stop = StopHooks(hooks, notices, {})
        self._hooks = hooks
        self._approvals = approvals
        self._source: str = beginning  # why SessionStart is due; empty while it is not
        self._model = model
        self._inbox = inbox
        self._start_news: list[str] = []  # from the latest SessionStart
        self._work: asyncio.Task[Any] | None = None
        self._idle_timer: asyncio.TimerHandle | None = None
        self._was_waiting = False
        hooks.late_news.subscribe(inbox.tell)
        self._stop_watching = approvals.changed.subscribe(self._on_approvals_changed)

    def turn_began(self) -> None:
        self._hooks.turn_began()
        self.stop.reset()
        if self._idle_timer:
            self._idle_timer.cancel()

    def turn_ended(self) -> None:
        if self._approvals.user_present and self._hooks.exist_for("Notification"):
            message = "tui-agent is waiting for your input"
            loop = asyncio.get_running_loop()
            self._idle_timer = loop.call_later(IDLE_SECONDS, self._notify, "idle_prompt", message)

    def compacted(self) -> None:
        self._source = "compact"

    def after_undo(self, context: Sequence[Message]) -> None:
        """Repeats what the SessionStart hooks said, if it has gone with the undone turns."""
        for text in self._start_news:
            self._inbox.retract(text)  # a redo may have brought it back
            if not any(text in message.text for message in context):
                self._inbox.tell(text)

    async def start_news(self, _context: object) -> list[str]:
        """Fires SessionStart if it is due, and gives what its hooks say."""
        told = []
        if self._source and self._hooks.exist_for(*EVENTS):
            told = self._start_news = await self.interruptible(self._start_session(self._source))
        self._source = ""
        return told

    async def interruptible(self, work: Coroutine[Any, Any, T]) -> T:
        """Waits for `work`, or raises `InterruptedWaitError`. It is for waits outside the loop."""
        self._work = asyncio.create_task(work)
        try:
            result: T = await self._work
        except asyncio.CancelledError:
            task = asyncio.current_task()
            if task and task.cancelling():
                raise
            raise InterruptedWaitError from None
        return result

    def interrupt(self) -> None:
        if self._work and not self._work.cancelling():
            self._work.cancel()

    async def vet(self, prompt: str) -> list[str]:
        """Gives what hooks attach to a message. Raises `AgentError` if one blocks it."""
        if not self._hooks.exist_for("UserPromptSubmit"):
            return []
        said = await self.interruptible(self._hooks.fire("UserPromptSubmit", {"prompt": prompt}))
        if reasons := said.halt or said.reasons:
            raise AgentError(f"A hook blocked your message. {reasons}")
        return [f"<hook>\n{text}\n</hook>" for text in said.context]

    async def aclose(self) -> None:
        self._stop_watching()
        if self._idle_timer:
            self._idle_timer.cancel()
        await self._hooks.aclose()

    async def _start_session(self, source: str) -> list[str]:
        await self._hooks.ask_for_trust()
        fields = {"source": source, "model": self._model()}
        said = await self._hooks.fire("SessionStart", fields, lambda hook: hook.matches(source))
        return [f"A hook says: {text}" for text in said.context]

    def _on_approvals_changed(self, _: None) -> None:
        waiting = self._approvals.waiting
        if waiting and not self._was_waiting:
            self._notify("permission_prompt", _notification(waiting[0]))
        self._was_waiting = bool(waiting)

    def _notify(self, kind: str, message: str) -> None:
        if self._hooks.exist_for("Notification"):
            fields = {"message": message, "title": "tui-agent", "notification_type": kind}
            firing = self._hooks.fire("Notification", fields, lambda hook: hook.matches(kind))
            self._hooks.in_background(firing)


def _notification(approval: Approval) -> str:
    if approval.options is None:
        return f"tui-agent needs your permission: {approval.question}"
    return f"tui-agent needs your answer. {approval.question}"
