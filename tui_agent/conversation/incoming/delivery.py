"""Moves what waits for the model into the journal: first the news, then the user's messages."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence

from msgspec.structs import replace

from tui_agent.base.errors import AgentError
from tui_agent.base.text.cut import Mask
from tui_agent.conversation.incoming.inbox import Inbox, QueuedMessage
from tui_agent.history.journal import Journal
from tui_agent.loop.events import Event, MessageAdded, Notice
from tui_agent.loop.messages import AssistantMessage, Message, ToolResult, UserMessage, news
from tui_agent.secrets.sources import Secrets

# Gets the context, and gives what the model has yet to hear. An `AgentError` ends the turn.
NewsSource = Callable[[Sequence[Message]], Awaitable[list[str]]]
# Gives the message for the model, and warnings for the user. An `AgentError` keeps it back.
Compose = Callable[[QueuedMessage], Awaitable[tuple[UserMessage, list[str]]]]


async def as_task(mask: Mask, queued: QueuedMessage) -> tuple[UserMessage, list[str]]:
    """Composes a subagent's task, into which a script may have put a true value."""
    return UserMessage(await asyncio.to_thread(mask, queued.text)), []


class Delivery:
    def __init__(
        self,
        inbox: Inbox,
        journal: Journal,
        sources: Sequence[NewsSource],
        compose: Compose,
        secrets: Secrets,
        emit: Callable[[Event], None],
    ) -> None:
        self._inbox = inbox
        self._journal = journal
        self._sources = sources
        self._compose = compose
        self._secrets = secrets
        self._emit = emit

    async def deliver(self, begins_turn: bool = False) -> None:
        """Empties the inbox. Raises `AgentError` if that leaves a new turn nothing to answer."""
        self._inbox.steering.has_cut = False
        try:
            await self._deliver_news()
        except AgentError:
            self.drop_queue()
            raise
        await self._deliver_messages(begins_turn)
        await self._journal.save()

    def drop_queue(self) -> None:
        """Gives up the messages that no hook has passed, which would only start another turn."""
        for text in self._inbox.take_back():
            self._emit(Notice(f"Not sent: {text}", "warning"))

    async def _deliver_news(self) -> None:
        inbox = self._inbox
        for source in self._sources:
            inbox.tell(*await source(self._journal.context))
        if inbox.messages and self._ends_with_script_output():
            inbox.tell("The user's message follows.")
        if told := inbox.take_news():
            self._add(news(await self._secrets.masked("\n".join(told))))

    async def _deliver_messages(self, begins_turn: bool) -> None:
        """Composes each message, which stays in the queue, to be taken back, until that is done."""
        inbox = self._inbox
        while inbox.messages:
            queued = inbox.messages[0]
            try:
                message, warnings = await self._compose(queued)
            except AgentError as error:
                inbox.remove(queued)
                if begins_turn and not inbox.messages:
                    raise
                self._emit(Notice(str(error), "error"))
                continue
            if message.attached:
                message = replace(message, attached=await self._secrets.masked(message.attached))
            if inbox.remove(queued):
                self._add(message)
                for warning in warnings:
                    self._emit(Notice(warning, "warning"))
            begins_turn = False

    def _ends_with_script_output(self) -> bool:
        """Whether the last message is a tag's result, which providers see in the user's role."""
        context = self._journal.context
        if not (context and isinstance(context[-1], ToolResult)):
            return False
        reply = next(each for each in reversed(context) if isinstance(each, AssistantMessage))
        return any(call.tag for call in reply.calls)

    def _add(self, message: Message) -> None:
        self._journal.append(message)
        self._emit(MessageAdded(message))
