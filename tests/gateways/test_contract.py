"""What every gateway must do, against a real HTTP server."""

import asyncio
import contextlib
import itertools
import json
import socket
from pathlib import Path

import pytest

from tests.support.gateways import (
    GATEWAYS,
    HELLO,
    ask,
    connect,
    failure,
    history,
    joined,
)
from tests.support.server import Raw, Say
from tui_agent import Request, TextDelta, ToolResult, Usage, UserMessage
from tui_agent.gateways.protocols import http, stream
from tui_agent.loop.events import CallDelta, ReasoningDelta

RECORDINGS = Path(__file__).with_name("recordings")


@pytest.fixture(params=GATEWAYS)
def protocol(request):
    return request.param


@pytest.fixture
async def gateway(protocol, server):
    async with connect(server, protocol, api_key="secret", effort="high") as made:
        yield made


# For what the three protocols leave to the code that they share.
one_protocol = pytest.mark.parametrize("protocol", ["chat"])


def recording(protocol, case):
    name = "messages" if protocol == "anthropic" else protocol
    return Raw((RECORDINGS / f"{name}-{case}.sse").read_bytes())


TEXT = "a line\u2028separator, é"
EVERYTHING = Say(TEXT, [("exec_command", {"cmd": "ls"}), ("other", {})], reasoning="hmm")


async def test_a_reply_streams_as_deltas(gateway, server):
    server.replies = [EVERYTHING]
    events, _ = await ask(gateway)
    assert joined(events, TextDelta) == TEXT
    assert joined(events, ReasoningDelta) == "hmm"
    assert joined(events, CallDelta) == '{"cmd": "ls"}{}'


async def test_the_deltas_add_up_to_one_message(gateway, server):
    server.replies = [EVERYTHING]
    _, reply = await ask(gateway)
    message = reply.message
    assert (message.text, message.reasoning, message.usage) == (TEXT, "hmm", Usage(100, 10))
    assert [(call.name, call.parse()) for call in message.calls] == EVERYTHING.calls


async def test_no_sampling_option_is_sent(gateway, server):
    server.replies = ["hi"]
    await ask(gateway)
    assert not {"temperature", "stop", "stop_sequences"} & server.requests[0].body.keys()


async def test_each_request_carries_the_key_of_its_time(gateway, server):
    server.fallback = "hi"
    await ask(gateway)
    gateway.set_key("renewed")
    await ask(gateway)
    first, second = (str(seen.headers) for seen in server.requests)
    assert "secret" in first
    assert "renewed" in second and "secret" not in second


async def test_a_recorded_text(gateway, server, protocol):
    server.replies = [recording(protocol, "text")]
    events, reply = await ask(gateway)
    assert reply.message.text == joined(events, TextDelta) != ""
    assert reply.finish == "stop"


async def test_a_recorded_call(gateway, server, protocol):
    server.replies = [recording(protocol, "tool")]
    _, reply = await ask(gateway)
    assert reply.message.calls[0].parse() == {"cmd": "cat secret.txt"}
    assert (reply.message.usage.input_tokens, reply.message.usage.output_tokens) == (224, 34)


async def test_recorded_replies_that_were_cut(gateway, server, protocol):
    server.replies = [recording(protocol, "length"), recording(protocol, "tool-cut")]
    _, text = await ask(gateway)
    _, called = await ask(gateway)
    # On Responses llama.cpp reports no cut, but the broken arguments keep the call from running.
    assert text.finish == called.finish == ("stop" if protocol == "responses" else "length")
    assert called.message.calls[0].parse_or_empty() == {}


async def test_reasoning_is_replayed_to_its_own_model_alone(gateway, server, protocol):
    thought = Say("ok", [("exec_command", {})], reasoning="private thought")
    server.replies = [thought, "same", "other"]
    _, reply = await ask(gateway)
    request = history(reply.message, ToolResult(reply.message.calls[0].id, "out"))
    await ask(gateway, request)
    async with connect(server, protocol, "another") as other:
        await ask(other, request)
    _, to_same, to_other = (seen.text for seen in server.requests)
    assert "private thought" in to_same
    assert protocol == "chat" or "sealed" in to_same
    assert "private thought" not in to_other
    assert to_other.count("exec_command") == 2  # the tool, and the call


@pytest.mark.parametrize(
    "reply", [Say("cut short", drop_last=3), Say(), Raw("data: {nonsense\n\n"), Raw()]
)
async def test_a_broken_or_empty_stream_can_be_retried(gateway, server, reply):
    server.replies = [reply]
    assert (await failure(gateway)).retryable


@pytest.mark.parametrize(
    ("raw", "retryable", "words"),
    [
        (Raw('{"error": {"message": "bad key"}}', 401), False, "401: bad key. Check the key"),
        (Raw('[{"error": {"message": "slow down"}}]', 429), True, "429: slow down."),
        (Raw('{"error": {"message": "pay", "code": "insufficient_quota"}}', 429), False, "pay"),
        (Raw("<html><h1>Bad Gateway</h1></html>", 502), True, "502: Bad Gateway."),
        (Raw('"just text"', 500, {"x-should-retry": "false"}), False, "just text"),
        (Raw("", 307, {"location": "/elsewhere"}), False, "Redirects are not followed"),
        (Raw("<p>hi</p>", 200, {"Content-Type": "text/html"}), False, "no event stream"),
        (
            Raw([{"type": "error", "error": {"type": "overloaded_error", "message": "busy"}}]),
            True,
            "busy",
        ),
    ],
)
async def test_errors_name_their_cause(gateway, server, raw, retryable, words):
    server.replies = [raw]
    error = await failure(gateway)
    assert error.retryable == retryable and words in str(error)
    assert len(server.requests) == 1


async def test_an_empty_reply_is_no_error_where_one_is_allowed(gateway, server):
    server.replies = [Say(reasoning="only this")]
    _, reply = await ask(gateway, Request("", HELLO.messages, may_be_empty=True))
    assert (reply.message.text, reply.message.raw) == ("", ())
    assert reply.message.usage == Usage(100, 10)


async def test_overflow_is_recognised(gateway, server):
    server.replies = [Raw((RECORDINGS / "overflow.json").read_bytes(), 400)]
    assert (await failure(gateway)).overflow


async def test_the_next_request_uses_the_same_connection(gateway, server, monkeypatch):
    monkeypatch.setattr(stream, "_DRAIN_SECONDS", 600)
    server.fallback = "hi"
    await ask(gateway)
    await ask(gateway)
    assert server.requests[0].port == server.requests[1].port


async def test_a_prompt_that_is_not_utf8_is_sent(gateway, server):
    server.replies = ["hi"]
    await ask(gateway, Request("in caf\udce9", [UserMessage("at caf\udce9")]))
    assert "in caf\ufffd" in server.requests[0].text
    assert "at caf\ufffd" in server.requests[0].text


@one_protocol
async def test_a_refused_connection_names_the_server(protocol):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{unused.getsockname()[1]}"
        async with contextlib.aclosing(GATEWAYS[protocol](f"http://{address}/v1", "m")) as gateway:
            assert f"Cannot connect to {address}" in str(await failure(gateway))


@pytest.mark.slow
@one_protocol
async def test_silence_times_out_and_can_be_retried(protocol, server):
    server.replies = [Raw(hang=True)]
    async with connect(server, protocol, idle_seconds=0.5) as gateway:
        error = await failure(gateway)
    assert error.retryable and "sent nothing for 0.5 seconds" in str(error)


@one_protocol
async def test_an_endless_line_fails_at_a_limit(gateway, server):
    server.replies = [Raw(itertools.chain([b"data: "], itertools.repeat(b"x" * 500_000)))]
    error = await failure(gateway)
    assert "an event over the limit of 16 MB" in str(error)
    assert not error.retryable


@one_protocol
async def test_an_endless_error_is_cut_short(gateway, server):
    server.replies = [Raw(itertools.repeat(b"busy " * 10_000), 503)]
    assert "503: busy busy" in str(await failure(gateway))


@pytest.mark.parametrize(
    ("protocol", "keep_alive"),
    [("chat", b": waiting\n\n"), *((name, b'data: {"type": "ping"}\n\n') for name in GATEWAYS)],
)
async def test_keep_alives_for_ever_fail_at_a_limit(protocol, server, keep_alive, monkeypatch):
    def trickle():
        while not server.closing.wait(0.01):
            yield keep_alive

    monkeypatch.setattr(stream, "KEEP_ALIVE_FACTOR", 0.001)
    server.replies = [Raw(trickle())]
    async with connect(server, protocol, idle_seconds=100) as gateway:
        assert "nothing but keep-alives for 0.1 seconds" in str(await failure(gateway))


async def test_processing_for_ever_fails_at_the_same_limit(monkeypatch):
    async def stall(reader, writer):
        with contextlib.closing(writer):
            while not writer.is_closing():
                writer.write(b"HTTP/1.1 102 Processing\r\n\r\n")
                await asyncio.sleep(0.01)

    monkeypatch.setattr(http, "KEEP_ALIVE_FACTOR", 0.001)
    async with await asyncio.start_server(stall, "127.0.0.1") as listener:
        url = f"http://127.0.0.1:{listener.sockets[0].getsockname()[1]}/v1"
        async with contextlib.aclosing(GATEWAYS["chat"](url, "m", idle_seconds=100)) as gateway:
            assert "nothing but keep-alives for 0.1 seconds" in str(await failure(gateway))


@pytest.mark.parametrize(
    ("piece", "limit", "words"),
    [
        ({"function": {"arguments": "x"}}, ("REPLY_FACTOR", 0.001), "not ended after 0.1 seconds"),
        ({"function": {"arguments": " "}}, ("KEEP_ALIVE_FACTOR", 0.001), "for 0.1 seconds"),
        (None, ("MAX_CALLS", 3), "over the limit of 3 calls"),
    ],
)
async def test_a_call_that_never_ends_fails_at_a_limit(server, monkeypatch, piece, limit, words):
    def trickle():
        for count in itertools.count():
            new = {"index": count, "id": f"c{count}", "function": {"name": "read_file"}}
            call = {"index": 0, **piece} if piece and count else new
            event = {"choices": [{"delta": {"tool_calls": [call]}}]}
            yield f"data: {json.dumps(event)}\n\n".encode()
            if server.closing.wait(0.01):
                return

    monkeypatch.setattr(stream, *limit)
    server.replies = [Raw(trickle())]
    async with connect(server, "chat", idle_seconds=100) as gateway:
        assert words in str(await failure(gateway))


async def test_an_endless_reply_fails_at_a_limit(gateway, server, monkeypatch):
    monkeypatch.setattr(stream, "MAX_REPLY_CHARACTERS", 100_000)
    server.replies = [Say("x" * 2_000_000, chunk=50_000)]
    assert "a reply over the limit of 100,000 characters" in str(await failure(gateway))
