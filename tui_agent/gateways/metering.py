"""Tells of what each request used, one whose reply was empty included."""

from collections.abc import Awaitable, Callable
from contextlib import aclosing

from tui_agent.gateways.failures import EmptyReplyError
from tui_agent.loop.events import Reply
from tui_agent.loop.messages import Usage
from tui_agent.loop.protocols import Gateway, ReplyStream, Request


class MeteredGateway:
    """`account` may raise a `GatewayError`, which then stands in for the reply."""

    def __init__(self, inner: Gateway, account: Callable[[Usage], Awaitable[None]]) -> None:
        self._inner = inner
        self._account = account

    async def stream(self, request: Request) -> ReplyStream:
        try:
            async with aclosing(self._inner.stream(request)) as events:
                async for event in events:
                    if isinstance(event, Reply):
                        await self._account(event.message.usage)
                    yield event
        except EmptyReplyError as error:
            await self._account(error.usage)
            raise
