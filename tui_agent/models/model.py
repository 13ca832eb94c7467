"""The model in use: its gateways, its context window and what each request costs."""

import asyncio
import contextlib
import re
from collections.abc import Awaitable, Callable
from typing import Self

from tui_agent.base.errors import GatewayError
from tui_agent.base.observable import Signal
from tui_agent.base.text import tokens, vocabulary
from tui_agent.base.text.visible import encodable
from tui_agent.gateways.catalog import served_window
from tui_agent.gateways.failures import BadReplyError
from tui_agent.gateways.image_budget import ImageBudget
from tui_agent.gateways.image_fallback import ImageFallback
from tui_agent.gateways.protocols.http import HttpGateway
from tui_agent.gateways.quirks import quirks_of
from tui_agent.gateways.retry import RetryingGateway
from tui_agent.gateways.search import Found, found_in, search_request, searches_in
from tui_agent.loop.events import Notice, Reply, Retry
from tui_agent.loop.messages import AssistantMessage, Usage, UserMessage
from tui_agent.loop.protocols import Gateway, ReplyStream, Request
from tui_agent.models import prices
from tui_agent.models.cache_watch import CacheWatch
from tui_agent.models.cost import Billing, CostLimit, UsageRecord
from tui_agent.models.endpoint import KeyedGateway, ModelEndpoint
from tui_agent.models.usage_limit import LimitWait
from tui_agent.settings.config import Config

ASSUMED_WINDOW = 128_000
SMALLEST_USEFUL_WINDOW = 16_000
_STATED_WINDOW = re.compile(r"context size \((\d+)|context length is (\d+)|> (\d+) maximum")
_HOW_TO_WIDEN = "Raise it on the server: OLLAMA_CONTEXT_LENGTH for Ollama, -c for llama.cpp."
_WORD_OR_SIGNS = re.compile(r"\w+|[^\w\s]+")  # each is about a token, or more
_USUAL_WINDOWS = [2**power for power in range(11, 19)]
_SURELY_MORE = 1.4  # two tokenizers' counts of one text differ by less than this


class Model:
    """A gateway with retries, which meters its requests and learns its window from the server."""

    def __init__(
        self,
        gateway: Gateway,
        label: str,
        window: int | None = None,
        endpoint: ModelEndpoint | None = None,
    ) -> None:
        self.label = label
        self.endpoint = endpoint
        self.effort: str | None = None
        self.spent: Signal[UsageRecord] = Signal()
        self.cost_limit = CostLimit()
        self._known_window = window
        self._cache_watch = CacheWatch()
        self._server = gateway if isinstance(gateway, HttpGateway) else None
        self._window_task: asyncio.Task[None] | None = None
        self._keyed = KeyedGateway(self._server, endpoint) if self._server and endpoint else None
        metered = _MeteredGateway(
            self._keyed or gateway, self._account, self._account_for_lost_reply
        )
        sees_images = endpoint is None or endpoint.provider.images
        self._quirks = self._server.quirks if self._server else quirks_of("", label)
        fitted = ImageBudget(metered, self._quirks)
        self.limit_wait = LimitWait(ImageFallback(fitted, sees_images=sees_images))
        self._gateway = RetryingGateway(self.limit_wait)

    @classmethod
    def connect(cls, endpoint: ModelEndpoint, config: Config) -> Self:
        """Makes the model for an endpoint. Nothing is sent until the first request."""
        gateway = endpoint.gateway(effort=config.effort, idle_seconds=config.limits.idle_seconds)
        window = config.context_window or endpoint.provider.context_window
        model = cls(gateway, endpoint.label, window, endpoint)
        model.effort = config.effort
        model.cost_limit = CostLimit(config.max_cost)
        return model

    @property
    def billing(self) -> Billing:
        return self.endpoint.billing if self.endpoint else "local"

    @property
    def is_by_address(self) -> bool:
        """Whether its server was given by a URL alone, so that its label names no provider."""
        return not (self.endpoint and self.endpoint.provider_name)

    @property
    def window(self) -> int:
        return self._known_window or ASSUMED_WINDOW

    @property
    def window_is_known(self) -> bool:
        return self._known_window is not None

    @property
    def small_window_warning(self) -> str:
        if self.window >= SMALLEST_USEFUL_WINDOW:
            return ""
        return (
            f"A window of {self.window:,} tokens is too small to work in; "
            f"{SMALLEST_USEFUL_WINDOW:,} is the least. {_HOW_TO_WIDEN}"
        )

    @property
    def prefers_patches(self) -> bool:
        """Whether it was trained to edit with `apply_patch`."""
        return self._quirks.prefers_patches

    @property
    def can_search(self) -> bool:
        """Whether its provider has a web search, and the config allows it."""
        if not (self.endpoint and self.endpoint.provider.web_search):
            return False
        return self._server is not None and self._server.search is not None

    async def search(self, query: str) -> Found:
        """Searches the web, in a request of its own. Raises `GatewayError`."""
        events = [event async for event in self.stream(search_request(query))]
        assert isinstance(events[-1], Reply)
        return found_in(events[-1].message)

    async def learn_window(self) -> None:
        """Asks the server for the window, and else looks it up, unless it is known."""
        if self._known_window is not None or self.endpoint is None:
            return
        self._known_window = await self._served_window()
        if self._known_window is None and self.endpoint.hosted:
            self._known_window = await asyncio.to_thread(prices.known_window, self.endpoint)
        if compact_at := self._quirks.compact_at:
            self._known_window = min(self._known_window or compact_at, compact_at)

    async def stream(self, request: Request) -> ReplyStream:
        try:
            async with contextlib.aclosing(self._gateway.stream(request)) as events:
                async for event in events:
                    self._start_learning_window()
                    if isinstance(event, Reply) and self._quirks.caches:
                        for notice in self._cache_watch.notices(request, event.message.usage):
                            yield notice
                    yield event
        except GatewayError as error:
            if error.overflow and (stated := _STATED_WINDOW.search(str(error))):
                self._known_window = min(int(stated[stated.lastindex or 1]), self.window)
            raise

    async def aclose(self) -> None:
        if self._window_task:
            self._window_task.cancel()
            await asyncio.gather(self._window_task, return_exceptions=True)
        if self._server:
            await self._server.aclose()

    def _start_learning_window(self) -> asyncio.Task[None]:
        """Starts once. After a reply has begun it delays nothing, and Ollama has the model."""
        if self._window_task is None:
            self._window_task = asyncio.create_task(self.learn_window())
        return self._window_task

    async def _served_window(self) -> int | None:
        if not (self.endpoint and self._keyed and self._server):
            return None
        try:
            await self._keyed.authorize()
        except GatewayError:
            return None  # the next request will say why
        return await served_window(self._server, self.endpoint.model, self.endpoint.hosted)

    async def _account(self, request: Request, reply: AssistantMessage) -> None:
        usage = reply.usage
        dollars = None
        try:
            dollars = await self._price(usage, searches_in(reply))
        finally:
            # Esc may come during the look-up, and the tokens were used all the same.
            if dollars is not None or self.billing == "metered":
                self.cost_limit.count(dollars)
            self.spent.emit(UsageRecord(usage, dollars))
        if not (self.endpoint and self.endpoint.hosted):
            await self._check_for_silent_cut(request, usage.input_tokens)

    async def _price(self, usage: Usage, searches: int) -> float | None:
        if self.endpoint is None:
            return usage.reported_cost
        if self.endpoint.hosted:
            return await asyncio.to_thread(prices.dollars, self.endpoint, usage, searches)
        return prices.dollars(self.endpoint, usage, searches)  # it imports nothing

    def _account_for_lost_reply(self) -> None:
        """A provider charges for a reply that broke off, but never sent its counts."""
        self.spent.emit(UsageRecord(Usage()))

    async def _check_for_silent_cut(self, request: Request, counted: int) -> None:
        """Raises an overflow if the server has cut the prompt to its window, as Ollama does."""
        learning = self._start_learning_window()
        if not learning.done():
            await asyncio.wait([learning], timeout=1)
        fills_the_window = counted >= self.window - 1
        fills_some_window = (counted + 1) % 1024 <= 1  # windows come in multiples of 1,024
        if not counted or not (fills_the_window or fills_some_window):
            return
        served = await self._served_window()
        # A server that does not tell its window gives it away by counting far too little.
        usual = next((size for size in _USUAL_WINDOWS if 0 <= size - counted <= 1), None)
        if served is None and usual and await asyncio.to_thread(_fewest_tokens, request) > usual:
            served = usual
        if served is None:
            return
        self._known_window = min(served, self.window)
        if counted >= served - 1:
            raise GatewayError(
                f"The server cut the prompt to its window of {served:,} tokens. {_HOW_TO_WIDEN}",
                overflow=True,
            )


def _fewest_tokens(request: Request) -> float:
    """A count that any tokenizer would reach for this request. It blocks."""
    texts = [request.system, *(f"{tool.description} {tool.parameters}" for tool in request.tools)]
    for message in request.messages:
        texts.append(message.content if isinstance(message, UserMessage) else message.text)
    text = encodable("\n".join(texts))
    if vocabulary.is_whole():
        return tokens.count(text) / _SURELY_MORE
    return len(_WORD_OR_SIGNS.findall(text)) / _SURELY_MORE


class _MeteredGateway:
    """Calls `account` with each request and its reply, or `lost` if a reply began and never ended.

    `account` may raise a `GatewayError`, which then stands in for the reply.
    """

    def __init__(
        self,
        inner: Gateway,
        account: Callable[[Request, AssistantMessage], Awaitable[None]],
        lost: Callable[[], None],
    ) -> None:
        self._inner = inner
        self._account = account
        self._lost = lost

    async def stream(self, request: Request) -> ReplyStream:
        owing = False
        try:
            async with contextlib.aclosing(self._inner.stream(request)) as events:
                async for event in events:
                    if isinstance(event, Reply):
                        owing = False
                        await self._account(request, event.message)
                    elif not isinstance(event, Notice | Retry):
                        owing = True
                    yield event
        except BadReplyError as error:
            if error.usage is not None:
                owing = False
                await self._account(request, AssistantMessage(usage=error.usage))
            raise
        finally:
            if owing:
                self._lost()
