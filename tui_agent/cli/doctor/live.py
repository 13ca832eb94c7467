"""`tui-agent doctor --live`: a few real requests, through the gateways that the agent uses.

Five share one system prompt and one tool, so all but the first can come from the prompt cache.
Nothing that the model writes is run.
"""

import ast
import asyncio
import base64
import contextlib
import io
import secrets
import time
from collections.abc import AsyncIterator

from tui_agent.base.errors import GatewayError
from tui_agent.base.text.visible import one_line
from tui_agent.base.text.words import plural
from tui_agent.cli.doctor.diagnosis import BROKEN, OK, WARNING, Diagnosis
from tui_agent.loop.events import Notice, Reply, Retry
from tui_agent.loop.messages import AssistantMessage, Image, Message, ToolResult, Usage, UserMessage
from tui_agent.loop.protocols import Request, ToolSpec
from tui_agent.models.cost import Cost, UsageRecord
from tui_agent.models.model import Model
from tui_agent.scripting.tags import EVAL, TagGateway
from tui_agent.settings.config import Config

_MOST_RETRIES = 2
_SYSTEM = "You are being checked by a program. Do exactly what each message asks, briefly."
# Some providers cache no prompt under 4,096 tokens.
_FILLER = "\n".join(f"Line {number} only makes this prompt long." for number in range(550))
_LOOK_UP = ToolSpec(
    "look_up",
    "Looks up a person's password.",
    {"type": "object", "properties": {"name": {"type": "string"}}, "required": ["name"]},
)
_PASSWORDS = ("walnut", "lantern", "pelican", "saffron", "glacier", "trombone")
_ASK_FOR_CALL = "Look up the password of Ada with the look_up tool, and then tell me what it is."
_ASK_FOR_SCRIPT = """\
To run a Python script, end your reply with it in an eval tag, outside any code fence. Example:
User: What is 2 + 3?
You: <eval>
print(2 + 3)
</eval>

Now use a script, and no tool: what is 1234 * 5678?"""
_QUERY = "Python asyncio documentation"
_ASK_FOR_COLOUR = "What colour is this image? Answer in one word, with no tool."


class LiveChecks:
    def __init__(self, model: Model, config: Config) -> None:
        assert model.endpoint
        self._model = model
        self._endpoint = model.endpoint
        self._seconds = config.limits.idle_seconds
        # A server on this machine caches a prompt of any length, and is slow to read a long one.
        self._is_padded = model.billing != "local"
        self._system = f"{_SYSTEM}\n\n{_FILLER}" if self._is_padded else _SYSTEM
        self._records: list[UsageRecord] = []
        self._remarks: list[str] = []
        self._history: list[Message] = []
        model.spent.subscribe(self._records.append)

    async def run(self) -> AsyncIterator[Diagnosis]:
        checks = (
            ("reply", self._reply),
            ("tool call", self._tool_call),
            ("2nd step", self._second_step),
            ("script", self._script),
            ("image", self._image),
            ("search", self._search),
        )
        for topic, check in checks:
            try:
                mark, text = await check()
            except GatewayError as error:
                mark = WARNING if topic in ("image", "search") else BROKEN
                text = str(error)
            yield Diagnosis(mark, topic, text)
            while self._remarks:
                yield Diagnosis(WARNING, topic, self._remarks.pop(0))
            if mark == BROKEN and topic == "reply":
                return
        yield self._cache()
        yield self._cost()

    async def _reply(self) -> tuple[str, str]:
        began = time.monotonic()
        answer = await self._ask([UserMessage("Say hello, with no tool.")])
        return OK, f"{_quote(answer)} after {time.monotonic() - began:.1f} s"

    async def _tool_call(self) -> tuple[str, str]:
        question = UserMessage(_ASK_FOR_CALL)
        answer = await self._ask([question])
        calls = [call for call in answer.calls if call.name == _LOOK_UP.name]
        if not calls:
            return BROKEN, (
                f"It called no tool, and answered {_quote(answer)}. Choose a model that was "
                "trained for tools. On a local server, check that its chat template has them."
            )
        self._history = [question, answer]
        if "ada" not in str(calls[0].parse_or_empty().get("name")).lower():
            arguments = one_line(calls[0].arguments, 80)
            return BROKEN, f"Its arguments were wrong: {arguments}. Choose a stronger model."
        return OK, f"look_up({one_line(calls[0].arguments, 80)})"

    async def _second_step(self) -> tuple[str, str]:
        if not self._history:
            return WARNING, "Not checked, since there was no call to answer."
        password = secrets.choice(_PASSWORDS)
        called = self._history[-1]
        assert isinstance(called, AssistantMessage)
        results = [ToolResult(call.id, f"The password is {password}.") for call in called.calls]
        answer = await self._ask([*self._history, *results])
        if password in answer.text.lower():
            return OK, "it read the tool's result"
        return WARNING, (
            f"The tool's result was “{password}”, but the model answered {_quote(answer)}. "
            "Check that the chat template shows results, or choose a stronger model."
        )

    async def _script(self) -> tuple[str, str]:
        answer = await self._ask([UserMessage(_ASK_FOR_SCRIPT)])
        scripts = [call for call in answer.calls if call.name == EVAL]
        if not scripts:
            return WARNING, f"It wrote no <eval> tag, but {_quote(answer)}. Try --scripts tool."
        source = str(scripts[0].parse_or_empty().get("code", "")).strip()
        try:
            ast.parse(source)
        except (SyntaxError, ValueError, RecursionError):
            return WARNING, f"Its script is not Python: {one_line(source, 80)}. Try another model."
        return OK, one_line(source, 80)

    async def _image(self) -> tuple[str, str]:
        if not self._endpoint.provider.images:
            return OK, "not checked, since the config says images = false"
        picture = await asyncio.to_thread(_yellow_square)
        answer = await self._ask([UserMessage(_ASK_FOR_COLOUR, (picture,))])
        if "yellow" in answer.text.lower():
            return OK, "it named the colour"
        return WARNING, (
            f"It did not see a yellow image, and answered {_quote(answer)}. If this model has "
            "no vision, set images = false for its provider."
        )

    async def _search(self) -> tuple[str, str]:
        if not self._model.can_search:
            return OK, "not checked, since no web search is offered with this model"
        name = self._endpoint.provider_name or "NAME"
        mend = f"To do without it, set web_search = false under [providers.{name}]."
        try:
            async with asyncio.timeout(self._seconds):
                found = await self._model.search(_QUERY)
        except TimeoutError:
            return WARNING, f"It took over {self._seconds:g} seconds. {mend}"
        except GatewayError as error:
            return WARNING, f"{error} {mend}"
        if not found.pages:
            return WARNING, f"It found no page for “{_QUERY}”. {mend}"
        return OK, f"{plural(len(found.pages), 'page')}, such as {one_line(found.pages[0].url, 80)}"

    def _cache(self) -> Diagnosis:
        later = [record.usage for record in self._records[1:]]
        best = max(later, key=lambda usage: usage.cache_read_tokens, default=Usage())
        if best.cache_read_tokens:
            counts = f"{best.cache_read_tokens:,} of {best.input_tokens:,}"
            return Diagnosis(OK, "cache", f"a later request read {counts} input tokens from it")
        if self._is_padded:
            mend = "Long tasks will cost more. Check that the model, and any gateway, has one."
        else:
            mend = "A server on this machine may have one, and not say so."
        return Diagnosis(WARNING, "cache", f"No request reported reading from a cache. {mend}")

    def _cost(self) -> Diagnosis:
        cost = Cost()
        usage = Usage()
        for record in self._records:
            cost = cost.add(record)
            usage += record.usage
        used = (
            f"{len(self._records)} requests, {usage.input_tokens:,} tokens in "
            f"and {usage.output_tokens:,} out"
        )
        billing = self._model.billing
        if cost.dollars is None and billing == "local":
            return Diagnosis(OK, "cost", f"{used}, on this machine")
        mark = WARNING if cost.unpriced_requests and billing != "plan" else OK
        return Diagnosis(mark, "cost", f"{used}: {cost.in_words(billing)}")

    async def _ask(self, messages: list[Message]) -> AssistantMessage:
        """Makes one request, with few retries. What the gateways had to mend becomes a remark."""
        stream = TagGateway(self._model).stream(Request(self._system, messages, [_LOOK_UP]))
        try:
            async with asyncio.timeout(self._seconds), contextlib.aclosing(stream) as events:
                async for event in events:
                    if isinstance(event, Reply):
                        return event.message
                    if isinstance(event, Notice):
                        self._remarks.append(event.text)
                    elif isinstance(event, Retry):
                        self._note_retry(event)
        except TimeoutError as error:
            raise GatewayError(f"The reply took over {self._seconds:g} seconds.") from error
        raise GatewayError("The server sent no reply.")

    def _note_retry(self, retry: Retry) -> None:
        if retry.attempt > _MOST_RETRIES:
            self._remarks.clear()
            raise GatewayError(retry.reason)
        self._remarks.append(f"It was tried again. {retry.reason}")


def _quote(answer: AssistantMessage) -> str:
    if answer.calls and not answer.text.strip():
        return f"a call of {one_line(answer.calls[0].name, 60)}"
    return f"“{one_line(answer.text.strip(), 60)}”"


def _yellow_square() -> Image:
    import PIL.Image

    file = io.BytesIO()
    PIL.Image.new("RGB", (128, 128), "yellow").save(file, "PNG")
    return Image("image/png", base64.b64encode(file.getvalue()).decode())
