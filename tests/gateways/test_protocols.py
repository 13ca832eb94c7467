"""What is particular to one protocol."""

import contextlib
import re

from tests.support.helpers import call
from tests.support.server import Raw, Say, chat_delta
from tui_agent import (
    AnthropicGateway,
    AssistantMessage,
    ChatGateway,
    Request,
    ResponsesGateway,
    TextGenerationLoop,
    ToolCall,
    ToolResult,
    Usage,
    UserMessage,
)


async def reply_of(gateway, *messages):
    async with contextlib.aclosing(gateway):
        return [event async for event in gateway.stream(Request("", messages or [UserMessage("hi")]))][-1]


def piece(**fields):
    function = {key: fields.pop(key) for key in ("name", "arguments") if key in fields}
    return chat_delta(tool_calls=[{**fields, "function": function}])


async def test_chat_calls_without_an_index_or_an_id_stay_apart(server):
    deltas = [piece(id="a", name="one", arguments='{"n"'), piece(arguments=": 1}"), piece(name="two", arguments="{}")]
    server.replies = [Raw([*deltas, chat_delta("stop"), "[DONE]"])]
    first, second = (await reply_of(ChatGateway(server.url, "m"))).message.calls
    assert [(first.name, first.parse()), (second.name, second.parse())] == [("one", {"n": 1}), ("two", {})]
    assert first.id == "a" and second.id


async def test_chat_text_with_an_empty_list_of_calls_ends_the_turn(server):
    server.replies = [Raw([chat_delta("tool_calls", content="hi", tool_calls=[]), "[DONE]"], hang=True)]
    async with contextlib.aclosing(ChatGateway(server.url, "m")) as gateway:
        end = await TextGenerationLoop(gateway).generate([UserMessage("hi")])
    assert (end.reason, end.text, end.steps) == ("done", "hi", 1)


async def test_chat_replays_the_extras_of_gemini_and_openrouter(server):
    signature = {"google": {"thought_signature": "sig"}}
    details = [{"type": "reasoning.text", "index": 0, "text": text} for text in ("one ", "thought")]
    thoughts = [chat_delta(reasoning_details=[detail]) for detail in details]
    server.replies = [
        Raw([*thoughts, piece(id="a", name="f", arguments="{}", extra_content=signature), "[DONE]"]),
        "ok",
    ]
    message = (await reply_of(ChatGateway(server.url, "m"))).message
    await reply_of(ChatGateway(server.url, "m"), message, ToolResult("a", "out"))
    sent = server.requests[1].body["messages"][0]
    assert sent["tool_calls"][0]["extra_content"] == signature
    assert sent["reasoning_details"] == [{"type": "reasoning.text", "index": 0, "text": "one thought"}]


async def test_responses_replays_in_full_unless_chaining_is_asked_for(server):
    for chain in (False, True):
        server.replies, server.requests = [Say(calls=[("f", {})]), "end"], []
        async with contextlib.aclosing(ResponsesGateway(f"{server.url}?api-version=1", "m", chain=chain)) as gateway:
            await TextGenerationLoop(gateway, system="rules").generate([UserMessage("hi")])
        first, second = (seen.body for seen in server.requests)
        assert server.requests[0].path == "/v1/responses?api-version=1"
        assert (second["store"], "previous_response_id" in second) == (chain, chain)
        assert (len(second["input"]), second["instructions"]) == (1 if chain else 3, "rules")
        assert first["prompt_cache_key"] == second["prompt_cache_key"]


async def test_anthropic_joins_results_before_text_and_caches(server):
    server.replies = ["ok"]
    calls = call("f"), call("g")
    results = (ToolResult(each.id, "out") for each in calls)
    await reply_of(
        AnthropicGateway(server.url, "m"), UserMessage("a"), AssistantMessage(" ", calls), *results, UserMessage("b")
    )
    body = server.requests[0].body
    kinds = [[block["type"] for block in message["content"]] for message in body["messages"]]
    assert kinds == [["text"], ["tool_use", "tool_use"], ["tool_result", "tool_result", "text"]]
    assert body["cache_control"] == {"type": "ephemeral"}


async def test_anthropic_gets_ids_and_an_effort_that_it_accepts(server):
    server.replies = ["ok"]
    step = AssistantMessage(calls=(ToolCall("f:0", "f"),)), ToolResult("f:0", "out")
    await reply_of(AnthropicGateway(server.url, "m", effort="minimal"), UserMessage("a"), *step, *step)
    assert re.findall(r'id": "(.*?)"', server.requests[0].text) == ["f_0_1", "f_0_1", "f_0_3", "f_0_3"]
    assert server.requests[0].body["output_config"] == {"effort": "low"}


async def test_a_reply_that_is_all_reasoning_up_to_the_limit_is_cut_not_empty(server):
    server.replies = [Raw([chat_delta("length", reasoning_content="hm"), "[DONE]"])]
    reply = await reply_of(ChatGateway(server.url, "m"))
    assert (reply.finish, reply.message.raw) == ("length", ())


async def test_anthropic_input_is_the_sum_and_later_counts_win(server):
    start = {"input_tokens": 1, "cache_read_input_tokens": 20, "cache_creation_input_tokens": 300}
    events = [
        {"type": "message_start", "message": {"usage": start}},
        {"type": "content_block_start", "index": 0, "content_block": {"type": "text", "text": "hi"}},
        {"type": "message_delta", "delta": {}, "usage": {"input_tokens": 5, "output_tokens": 7}},
        {"type": "message_stop"},
    ]
    server.replies = [Raw(events)]
    assert (await reply_of(AnthropicGateway(server.url, "m"))).message.usage == Usage(325, 7, 20, 300)
