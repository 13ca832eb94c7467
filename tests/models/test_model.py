"""What the model in use watches for: a cache that fails, a prompt that is cut, a spent limit."""

import asyncio
import json
import time

import pytest

from tests.models.support import configured, connected, say_hi
from tests.support.gateways import ask, failure, history, image
from tests.support.helpers import until
from tests.support.providers.prompt_cache import PromptCache
from tests.support.server import Raw, Say
from tui_agent import AssistantMessage, Request, UserMessage
from tui_agent.base.text import vocabulary
from tui_agent.base.text.words import clock_time
from tui_agent.loop.events import Notice
from tui_agent.models import cache_watch, usage_limit

LONG = history(AssistantMessage("ok"), UserMessage("word " * 6000))
PROSE = "The parser reads one line of the file, and checks it. "  # 12 tokens


@pytest.fixture
def model_named(server):
    config = configured(f'[providers.work]\nbase_url = "{server.url}"')
    return lambda name="m": connected(f"work/{name}", config)


def spent(seconds):
    error = {"type": "usage_limit_reached", "message": "Spent", "resets_in_seconds": seconds}
    return Raw(json.dumps({"error": error}), 429)


@pytest.mark.parametrize(
    ("name", "cache", "pause", "told_at"),
    [
        ("claude-sonnet-5-6", None, 0, [4]),
        ("claude-sonnet-5-6", PromptCache(), 0, []),
        ("claude-sonnet-5-6", None, 400, []),
        ("unheard-of", None, 0, []),
    ],
    ids=["broken", "working", "expired", "none expected"],
)
async def test_a_cache_that_is_never_read_is_told_of_once(
    name, cache, pause, told_at, model_named, server, monkeypatch
):
    monkeypatch.setattr(cache_watch, "monotonic", lambda: pause * len(server.requests))
    server.cache = cache
    server.fallback = Say("ok", input_tokens=7500)
    async with model_named(name) as model:
        events = [(await ask(model, LONG))[0] for _ in range(10)]
    assert [at for at, each in enumerate(events) if Notice in map(type, each)] == told_at


@pytest.mark.slow
@pytest.mark.parametrize("has_vocabulary", [True, False])
async def test_a_cut_prompt_is_told_even_if_the_server_hides_its_window(
    has_vocabulary, model_named, server, monkeypatch
):
    monkeypatch.setattr(vocabulary, "is_whole", lambda: has_vocabulary)
    server.fallback = Say("ok", input_tokens=4096)
    async with model_named() as model:
        _, reply = await ask(model, Request("", [UserMessage(PROSE * 341)]))
        error = await failure(model, Request("", [UserMessage(PROSE * 583)]))
    assert reply.message.text == "ok"
    assert "cut the prompt to its window of 4,096" in str(error)
    assert "OLLAMA_CONTEXT_LENGTH" in str(error)
    assert (error.overflow, model.window) == (True, 4096)


async def test_a_usage_limit_is_waited_out(model_named, server):
    server.replies = [spent(0.05), "back"]
    async with model_named() as model:
        model.limit_wait.may_wait = lambda seconds: True
        assert await say_hi(model) == "back"
    assert server.requests[1].arrived - server.requests[0].arrived >= 0.05


async def test_the_wait_goes_by_the_wall_clock(model_named, server, monkeypatch):
    monkeypatch.setattr(usage_limit, "_LOOK_SECONDS", 0.01)
    server.replies = [spent(7200), "back"]
    async with model_named() as model:
        model.limit_wait.may_wait = lambda seconds: True
        asking = asyncio.create_task(say_hi(model))
        end = await until(lambda: model.limit_wait.until)
        monkeypatch.setattr(time, "time", lambda: end)
        assert (await asking, model.limit_wait.until) == ("back", None)


@pytest.mark.parametrize("status", [400, 429])
async def test_with_no_leave_to_wait_it_fails_at_once_with_the_time(status, model_named, server):
    words = "You have reached your API usage limits. You will regain access on 2099-01-01 at 00:00"
    server.replies = [Raw(json.dumps({"error": f"{words} UTC."}), status)]
    async with model_named() as model:
        error = await failure(model, history(UserMessage("look", (image(),))))
    assert f"ends at {clock_time(4_070_908_800)}" in str(error)
    assert len(server.requests) == 1
