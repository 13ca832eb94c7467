"""A gateway whose replies are written in advance, for tests and the demo."""

import asyncio
from collections.abc import Callable, Iterable, Iterator

from tui_agent.base.errors import GatewayError
from tui_agent.loop.events import CallDelta, ReasoningDelta, Reply, TextDelta
from tui_agent.loop.messages import AssistantMessage
from tui_agent.loop.protocols import ReplyStream, Request

ScriptedReply = str | AssistantMessage | Reply | GatewayError


class ScriptedGateway:
    """Streams one answer for each request, `chunk` characters every `pace` seconds.

    `requests` holds the requests that it has had.
    """

    def __init__(
        self,
        answers: Iterable[ScriptedReply | Callable[[Request], ScriptedReply]],
        *,
        chunk: int = 16,
        pace: float = 0,
    ) -> None:
        self.requests: list[Request] = []
        self._answers = iter(answers)
        self._chunk = chunk
        self._pace = pace

    async def stream(self, request: Request) -> ReplyStream:
        self.requests.append(request)
        planned = next(self._answers, GatewayError("The scripted model has no reply left."))
        answer = planned(request) if callable(planned) else planned
        if isinstance(answer, GatewayError):
            raise answer
        if isinstance(answer, str):
            answer = AssistantMessage(answer)
        reply = answer if isinstance(answer, Reply) else Reply(answer)
        for delta in self._deltas(reply.message):
            yield delta
            await asyncio.sleep(self._pace)
        yield reply

    def _deltas(
        self, message: AssistantMessage
    ) -> Iterator[ReasoningDelta | TextDelta | CallDelta]:
        yield from map(ReasoningDelta, self._pieces(message.reasoning))
        yield from map(TextDelta, self._pieces(message.text))
        for call in message.calls:
            for piece in self._pieces(call.arguments):
                yield CallDelta(call.id, call.name, piece)

    def _pieces(self, text: str) -> Iterator[str]:
        return (text[at : at + self._chunk] for at in range(0, len(text), self._chunk))
