"""A gateway that has sent earlier requests sends the same bytes as a new one."""

import json
import random

import pytest
from msgspec.structs import replace

from tui_agent import AnthropicGateway, ChatGateway, ResponsesGateway
from tui_agent.gateways import item_cache
from tui_agent.gateways.item_cache import ItemCache
from tui_agent.gateways.quirks import Quirks
from tui_agent.loop.messages import AssistantMessage, Image, ToolCall, ToolResult, UserMessage
from tui_agent.loop.protocols import Request

PICTURE = Image("image/png", "AAAA")


def some_messages(chance):
    text = chance.choice(["", " ", f"text {chance.random()}"])
    images = chance.choice([(), (), (PICTURE,)])
    call = ToolCall(f"call{chance.randrange(9)}", "read_file")
    return chance.choice(
        [
            [UserMessage(text, images)],
            [AssistantMessage(text)],
            [AssistantMessage(text, (call,)), ToolResult(call.id, text, images=images)],
        ]
    )


@pytest.mark.parametrize("protocol", [ChatGateway, ResponsesGateway, AnthropicGateway])
def test_a_request_does_not_depend_on_the_requests_before_it(protocol, monkeypatch):
    chance = random.Random(1)
    used = protocol("http://127.0.0.1/v1", "model")
    plain = used.quirks
    odd = replace(plain, alternating_roles=True, omitted=frozenset({"messages.content"}))
    short = replace(plain, short_call_ids=True)
    quirks = plain
    history = []
    for _ in range(300):
        history += some_messages(chance)
        if chance.random() < 0.05:
            del history[chance.randrange(len(history)) :]
        elif chance.random() < 0.05:
            history[chance.randrange(len(history))] = UserMessage("changed")
        elif chance.random() < 0.05:
            quirks = chance.choice([plain, odd, short])
        request = Request("system", history, ())
        uncached = protocol("http://127.0.0.1/v1", "model")
        with monkeypatch.context() as patch:
            patch.setattr(item_cache, "_start_of_last_step", lambda _: 0)  # all in one piece
            expected = uncached._encode(request, quirks)
        assert used._encode(request, quirks) == expected


def test_a_step_is_translated_at_most_twice_however_long_the_run():
    translated = []

    def translate(messages, quirks):
        translated.extend(messages)
        return [{"text": message.text} for message in messages]

    cache = ItemCache("origin")
    history = [UserMessage("go")]
    for step in range(50):
        history += [AssistantMessage(f"step {step}"), ToolResult("call", f"result {step}")]
        assert len(cache.items(history, Quirks(), translate)) == len(history)
    assert max(map(translated.count, history)) == 2


@pytest.mark.parametrize("protocol", [ChatGateway, ResponsesGateway, AnthropicGateway])
def test_a_prompt_that_is_not_utf8_is_sent_with_the_history(protocol):
    gateway = protocol("http://127.0.0.1/v1", "model")
    request = Request("in caf\udce9", [UserMessage("at caf\udce9")], ())
    sent = str(json.loads(gateway._encode(request, gateway.quirks)))
    assert "in caf\ufffd" in sent
    assert "at caf\ufffd" in sent
