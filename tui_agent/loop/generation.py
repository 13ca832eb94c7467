"""The loop: ask the model, run its calls, and repeat until it answers.

Every call gets exactly one result. Failure and interruption are values of `TurnEnd`, and raise
nothing.
"""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine, Sequence
from contextlib import aclosing
from typing import Any, TypeVar

from msgspec import Struct, field

from tui_agent.base.errors import AgentError, GatewayError, ToolError, UnmetError
from tui_agent.loop.events import (
    CallStart,
    Event,
    MessageAdded,
    Notice,
    Reason,
    Reply,
    Retry,
    StepStart,
    TextDelta,
    TurnEnd,
)
from tui_agent.loop.false_endings import Lapses
from tui_agent.loop.messages import AssistantMessage, Message, ToolCall, ToolResult, Usage, news
from tui_agent.loop.protocols import Gateway, Request, Tool, ToolSpec
from tui_agent.loop.repeats import STOP_AT, RepeatedFailures, RepeatedResults
from tui_agent.loop.written_calls import WrittenCalls

T = TypeVar("T")
Listener = Callable[[Event], Awaitable[None]]
# Gets the history, which it may change, and whether the last request overflowed the context.
StepHook = Callable[[list[Message], bool], Awaitable[None]]

STEP_LIMIT = "This turn's step limit is reached."
SUM_UP = "Use no tools or scripts. Sum up what is done and what is left."
CUT_OFF = (
    "Your reply was cut off at the output limit, and nothing in it ran. Go on, in smaller pieces."
)
ANSWER_CUT_OFF = (
    "Your reply was cut off at the output limit. Go on from its very last character, and repeat "
    "nothing: the parts will be joined."
)
MAX_CUT_REPLIES = 3
OUTAGE_SECONDS = 600


class _InterruptedError(Exception):
    pass


class _Turn(Struct):
    messages: list[Message]
    listener: Listener | None
    steps: int = 0
    usage: Usage = field(default_factory=Usage)
    text: str = ""
    streamed: list[str] = []
    cut_replies: int = 0
    answer_so_far: str = ""  # of replies that were cut off
    limit: str = ""  # why this step is the last, if it is
    failures: RepeatedFailures = field(default_factory=RepeatedFailures)
    results: RepeatedResults = field(default_factory=RepeatedResults)
    lapses: Lapses = field(default_factory=Lapses)

    async def emit(self, event: Event) -> None:
        if self.listener:
            await self.listener(event)

    def take_text(self, reply: Reply) -> None:
        """Makes a reply's text the turn's. It completes an answer that was cut off."""
        message = reply.message
        if message.calls:
            self.answer_so_far = ""
        self.text = self.answer_so_far + message.text
        if message.text and not message.calls:
            self.answer_so_far = self.text if reply.finish == "length" else ""

    async def add(self, message: Message) -> None:
        self.messages.append(message)
        await self.emit(MessageAdded(message))


class TextGenerationLoop:
    """Runs one turn at a time.

    `offered` is the tool list that the model sees; by default, all of `tools`. With `persevere`, a
    turn that is under way waits out an outage, a call written as JSON is run, a model that stops
    by mistake is nudged, and one that goes round in circles is told to sum up.
    `limit` is asked before each step. A sentence from it ends the turn as the step limit does.
    `before_stop` is given the final reply. A sentence from it sends the model back to work.
    `is_answer` is given a reply that seems to hold a written call, and may say that it holds none.
    """

    def __init__(
        self,
        gateway: Gateway,
        tools: Sequence[Tool] = (),
        *,
        system: str = "",
        max_steps: int = 200,
        offered: Sequence[ToolSpec] | None = None,
        before_step: StepHook | None = None,
        persevere: bool = False,
        limit: Callable[[], str] = lambda: "",
        before_stop: Callable[[str], Coroutine[Any, Any, str]] | None = None,
        is_answer: Callable[[str], Awaitable[bool]] | None = None,
    ) -> None:
        self._gateway = gateway
        self._tools = {tool.spec.name: tool for tool in tools}
        self._system = system
        self._max_steps = max_steps
        self._offered = [tool.spec for tool in tools] if offered is None else offered
        self._before_step = before_step
        self._persevere = persevere
        self._limit = limit
        self._before_stop = before_stop
        self._is_answer = is_answer
        self._last_reply: Reply | None = None
        self._interrupted = False
        self._work: asyncio.Task[Any] | None = None

    async def generate(self, messages: list[Message], on_event: Listener | None = None) -> TurnEnd:
        """Runs a turn, adding to `messages`. The turn waits for `on_event` at each event."""
        turn = _Turn(messages, on_event)
        error = ""
        self._interrupted = False
        try:
            while (reason := await self._step(turn)) is None:
                pass
        except _InterruptedError:
            reason = "interrupted"
            if partial := "".join(turn.streamed).strip():
                turn.text = partial
                await turn.add(AssistantMessage(partial))
        except AgentError as failure:
            reason = "unmet" if isinstance(failure, UnmetError) else "failed"
            error = str(failure)
        limit = turn.limit if reason == "step_limit" and turn.limit != STEP_LIMIT else ""
        return TurnEnd(reason, turn.text, turn.steps, turn.usage, error, limit=limit)

    async def stream(self, messages: list[Message]) -> AsyncIterator[Event]:
        """The same turn as events, of which the last is the `TurnEnd`."""
        events: asyncio.Queue[Event | None] = asyncio.Queue()
        turn = asyncio.create_task(self.generate(messages, events.put))
        turn.add_done_callback(lambda _: events.put_nowait(None))
        try:
            while event := await events.get():
                yield event
            yield turn.result()
        finally:
            if not turn.done():
                self.interrupt()
                await turn

    def interrupt(self) -> None:
        if not self._interrupted and self._work:
            self._work.cancel()
        self._interrupted = True

    async def _step(self, turn: _Turn) -> Reason | None:
        """Makes one request and runs its calls. Returns why the turn ends, if it does."""
        await self._prepare(turn, overflowed=False)
        if turn.steps + 1 >= self._max_steps:
            turn.limit = STEP_LIMIT
        else:
            turn.limit = turn.results.limit or self._limit()
        last = bool(turn.limit)
        reply = await self._reply(turn, last)
        written = await self._written_calls(turn, reply) if self._persevere and not last else None
        if written:
            reply = turn.lapses.as_meant(reply, written)
        message = reply.message
        turn.usage += message.usage
        turn.take_text(reply)
        await turn.add(message)
        for call in message.calls:
            if last:
                which = "step limit" if turn.limit == STEP_LIMIT else "turn's limit"
                result = ToolResult(call.id, f"Not run: the {which} is reached.", failed=True)
            elif reply.finish == "length":
                result = ToolResult(call.id, CUT_OFF, failed=True)
            else:
                watch = turn.results if self._persevere else turn.failures
                result = watch.note(call, await self._result(turn, call))
            await turn.add(result)
        if self._interrupted:
            return "interrupted"
        if last:
            return "step_limit"
        if turn.failures.stuck:
            raise AgentError(
                f"The model sent the same failing call {STOP_AT} times. Give it a hint, and go on."
            )
        return None if await self._goes_on(turn, reply, written) else "done"

    async def _written_calls(self, turn: _Turn, reply: Reply) -> WrittenCalls | None:
        """Finds the calls in a reply's text. Gives None for an answer that has their form."""
        text = reply.message.text
        written = WrittenCalls(text, self._tools, turn.messages, turn.answer_so_far)
        is_like_call = written.anywhere or written.unknown_tool
        if is_like_call and self._is_answer and await self._is_answer(text):
            return None
        return written

    async def _goes_on(self, turn: _Turn, reply: Reply, written: WrittenCalls | None) -> bool:
        """Whether another step follows `reply`. Tells the model why, where no result does."""
        message = reply.message
        if reply.finish == "length":
            turn.cut_replies += 1
            if turn.cut_replies >= MAX_CUT_REPLIES:
                raise AgentError(
                    "The model's replies keep hitting its output limit. "
                    "Ask for less at a time, or lower /effort."
                )
            if not message.calls:
                await turn.add(news(ANSWER_CUT_OFF if message.text.strip() else CUT_OFF))
            return True
        turn.cut_replies = 0
        if written and (nudge := turn.lapses.nudge(message, written)):
            await turn.add(news(nudge))
            return True
        if message.calls or reply.finish == "pause":
            return True
        if self._before_stop:
            objection = await self._interruptible(self._before_stop(turn.text))
            if objection:
                await turn.add(news(objection))
                return True
        if self._persevere and not turn.text.strip():
            await turn.emit(Notice("The model ended its turn without a reply.", "warning"))
        return False

    async def _reply(self, turn: _Turn, last: bool) -> Reply:
        if last:
            await turn.add(news(f"{turn.limit} {SUM_UP}"))
        turn.steps += 1
        await turn.emit(StepStart(turn.steps))
        try:
            return await self._interruptible(self._request(turn, last))
        except GatewayError as error:
            if not (error.overflow and self._before_step):
                raise
            turn.streamed.clear()
            await turn.emit(Retry(1, 0, str(error)))
        await self._prepare(turn, overflowed=True)
        return await self._interruptible(self._request(turn, last))

    async def _prepare(self, turn: _Turn, overflowed: bool) -> None:
        async def hook() -> None:
            if self._before_step:
                await self._before_step(turn.messages, overflowed)

        await self._interruptible(hook())

    async def _request(self, turn: _Turn, last: bool) -> Reply:
        under_way = self._persevere and turn.steps > 1
        request = Request(
            self._system,
            tuple(turn.messages),
            self._offered,
            allow_calls=not last,
            continuation=self._continuation(turn),
            may_be_empty=under_way,
            patience=OUTAGE_SECONDS if under_way else 0,
        )
        async with aclosing(self._gateway.stream(request)) as events:
            async for event in events:
                if isinstance(event, Reply | Retry):
                    turn.streamed.clear()
                if isinstance(event, Reply):
                    self._last_reply = event
                    return event
                if isinstance(event, TextDelta):
                    turn.streamed.append(event.text)
                await turn.emit(event)
        raise GatewayError("The gateway ended its stream without a Reply.")

    def _continuation(self, turn: _Turn) -> str | None:
        """The last reply's token, while that very message is still the history's last reply."""
        replies = (each for each in reversed(turn.messages) if isinstance(each, AssistantMessage))
        if self._last_reply and self._last_reply.message is next(replies, None):
            return self._last_reply.continuation
        return None

    async def _result(self, turn: _Turn, call: ToolCall) -> ToolResult:
        if self._interrupted:
            return ToolResult(call.id, "Not run: the user interrupted.", failed=True)
        await turn.emit(CallStart(call))
        try:
            return await self._interruptible(self._run(call))
        except _InterruptedError:
            return ToolResult(call.id, "The user interrupted this call.", failed=True)

    async def _run(self, call: ToolCall) -> ToolResult:
        try:
            if call.name not in self._tools:
                names = ", ".join(spec.name for spec in self._offered) or "none"
                raise ToolError(f"There is no tool named {call.name!r}. The tools are: {names}.")
            outcome = await self._tools[call.name].run(call)
        except ToolError as error:
            return ToolResult(call.id, str(error), failed=True)
        except Exception as error:  # a fault in one tool must not cost the whole turn
            return ToolResult(call.id, f"{call.name} failed: {error!r}", failed=True)
        return ToolResult(call.id, outcome) if isinstance(outcome, str) else outcome

    async def _interruptible(self, work: Coroutine[Any, Any, T]) -> T:
        """Runs `work` as the task that `interrupt` cancels."""
        self._work = task = asyncio.create_task(work)
        if self._interrupted:
            task.cancel()
        try:
            return await task
        except asyncio.CancelledError:
            if self._interrupted:
                raise _InterruptedError from None
            raise
        finally:
            self._work = None
