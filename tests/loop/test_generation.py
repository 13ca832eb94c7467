"""The loop, through real gateways to a server that is as strict as three providers."""

import asyncio

import pytest

from tests.support.gateways import connect, connect_as
from tests.support.helpers import until
from tests.support.server import Raw, Say
from tui_agent import (
    AssistantMessage,
    Reply,
    RetryingGateway,
    ScriptedGateway,
    TextDelta,
    TextGenerationLoop,
    ToolResult,
    ToolSpec,
    Usage,
    UserMessage,
)
from tui_agent.loop.events import Notice
from tui_agent.loop.generation import CUT_OFF


class Probe:
    spec = ToolSpec("probe", "Does what it is told.", {"type": "object"})

    def __init__(self):
        self.ran = []

    async def run(self, call):
        action = call.parse().get("do", "")
        self.ran.append(action)
        if action == "hang":
            await asyncio.Event().wait()
        if action == "raise":
            raise KeyError("oops")
        return f"did {action}"


class Rig:
    """A loop with one tool, and the history that it adds to."""

    def __init__(self, server, gateway):
        self.server = server
        self.gateway = gateway
        self.probe = Probe()
        self.messages = [UserMessage("go")]

    def loop(self, *replies, **options):
        self.server.replies = list(replies)
        return TextGenerationLoop(self.gateway, [self.probe], **options)

    async def turn(self, *replies, **options):
        return await self.loop(*replies, **options).generate(self.messages)

    @property
    def results(self):
        return [message.text for message in self.messages if isinstance(message, ToolResult)]


@pytest.fixture(params=["anthropic", "openai", "mistral"])
async def rig(request, server):
    async with connect_as(server, request.param) as gateway:
        yield Rig(server, gateway)


def probes(*actions, **options):
    return Say(calls=[("probe", {"do": action}) for action in actions], **options)


async def test_calls_run_in_order_until_the_model_answers(rig):
    end = await rig.turn(probes("a", "b"), "all done")
    assert (end.reason, end.text, end.steps) == ("done", "all done", 2)
    assert rig.results == ["did a", "did b"]


async def test_usage_adds_up_over_the_steps(rig):
    end = await rig.turn(probes("a", input_tokens=10), Say("all done", input_tokens=20))
    assert end.usage == Usage(30, 20)


def test_every_count_of_usage_adds_up():
    assert Usage(10, 1) + Usage(20, 2, 5, 4) == Usage(30, 3, 5, 4)


async def test_streaming_gives_deltas_and_the_same_end(rig):
    loop = rig.loop("a reply long enough for several pieces")
    events = [event async for event in loop.stream(rig.messages)]
    streamed = "".join(event.text for event in events if isinstance(event, TextDelta))
    assert streamed == events[-1].text == rig.messages[-1].text


async def test_the_last_step_keeps_the_tools_but_forbids_them(rig):
    await rig.turn(probes("a"), "summary", max_steps=2)
    first, last = rig.server.requests
    assert last.body["tools"] == first.body["tools"]
    assert "tool_choice" not in first.body
    assert last.body["tool_choice"] in ("none", {"type": "none"})
    assert "Sum up" in last.text


async def test_no_call_of_the_last_step_runs(rig):
    end = await rig.turn(probes("a"), probes("late", text="summary"), max_steps=2)
    assert (end.reason, end.text, rig.probe.ran) == ("step_limit", "summary", ["a"])
    assert rig.results[-1] == "Not run: the step limit is reached."


async def test_bad_calls_become_results_that_say_how_to_mend_them(rig):
    too_deep = '{"do": ' + "[" * 200 + "]" * 200 + "}"
    arguments = ['{"do": ', "[]", too_deep, {"do": "raise"}]
    calls = [("nope", {}), *(("probe", each) for each in arguments)]
    assert (await rig.turn(Say(calls=calls), "ok")).reason == "done"
    unknown, broken, not_object, nested, raised = rig.results
    assert unknown == "There is no tool named 'nope'. The tools are: probe."
    assert "not valid JSON" in broken
    assert "one JSON object" in not_object
    assert "at most 100 deep" in nested
    assert "KeyError" in raised


async def test_an_interrupt_during_one_call_leaves_each_with_one_result(rig):
    loop = rig.loop(probes("hang", "b"), "next turn")
    turn = asyncio.create_task(loop.generate(rig.messages))
    await until(lambda: rig.probe.ran)
    loop.interrupt()
    assert (await turn).reason == "interrupted"
    _, reply, *results = rig.messages
    assert [result.call_id for result in results] == [call.id for call in reply.calls]
    assert rig.probe.ran == ["hang"]
    rig.messages.append(UserMessage("something else"))
    assert (await loop.generate(rig.messages)).text == "next turn"


async def test_an_interrupted_reply_keeps_its_text(server):
    server.replies = [Say("first piece, and more", chunk=11, pace=60)]
    messages = [UserMessage("go")]
    async with connect_as(server, "mistral") as gateway:
        loop = TextGenerationLoop(gateway)
        async for event in loop.stream(messages):
            if isinstance(event, TextDelta):
                loop.interrupt()
    assert (event.reason, messages[1:]) == ("interrupted", [AssistantMessage("first piece")])


async def test_no_call_of_a_cut_reply_runs(rig):
    assert (await rig.turn(probes("a", cut=True), "ok")).reason == "done"
    assert rig.probe.ran == []
    assert "cut off" in rig.results[0]


async def test_replies_that_are_always_cut_end_the_turn(rig):
    end = await rig.turn(*[Say("on and on", cut=True)] * 9)
    assert (end.reason, end.steps) == ("failed", 3)


async def test_a_paused_reply_is_sent_back_as_it_is(server):
    block = {"type": "text", "text": "so far"}
    paused = [
        {"type": "content_block_start", "index": 0, "content_block": block},
        {"type": "message_delta", "delta": {"stop_reason": "pause_turn"}},
        {"type": "message_stop"},
    ]
    async with connect(server, "anthropic") as gateway:
        end = await Rig(server, gateway).turn(Raw(paused), "end")
    assert end.text == "end"
    assert server.requests[1].body["messages"][-1] == {"role": "assistant", "content": [block]}


async def test_a_repeated_failure_gets_a_nudge_and_then_ends_the_turn(rig):
    end = await rig.turn(*[probes("raise")] * 9)
    assert (end.reason, end.steps) == ("failed", 5)
    assert ["in a row" in text for text in rig.results] == [False, False, True, True, True]


async def test_a_gateway_failure_is_a_value(rig):
    end = await rig.turn(Raw('"no luck"', 400))
    assert (end.reason, end.error) == ("failed", "The server answered 400: no luck.")


async def test_the_continuation_is_dropped_when_history_is_rebuilt():
    gateway = ScriptedGateway(Reply(AssistantMessage("r"), continuation=token) for token in "abc")
    loop = TextGenerationLoop(gateway)
    messages = [UserMessage("go")]
    await loop.generate(messages)
    await loop.generate(messages)
    messages[-1] = messages[-1].without_thinking()
    await loop.generate(messages)
    assert [request.continuation for request in gateway.requests] == [None, "a", None]


async def test_an_empty_reply_after_results_gets_a_nudge(rig):
    end = await rig.turn(probes("a"), Say(reasoning="hm"), "all done", persevere=True)
    assert end.text == "all done"
    assert "Your reply was empty" in rig.server.requests[2].text


async def test_a_second_empty_reply_ends_the_turn(rig):
    loop = rig.loop(probes("a"), Say(), Say(), persevere=True)
    *_, notice, end = [event async for event in loop.stream(rig.messages)]
    assert (end.reason, end.steps) == ("done", 3)
    assert notice == Notice("The model ended its turn without a reply.", "warning")


CALLS_AS_TEXT = [
    'Let me look.\n<tool_call>\n{"name": "probe", "arguments": {"do": a}}\n</tool_call>',
    "<tool_call>\n<function=probe>\n<parameter=do>a</parameter>\n</function>\n</tool_call>",
    "<tool_call>probe\n<arg_key>do</arg_key><arg_value>a</arg_value></tool_call>",
    '<function_calls>\n<invoke name="probe"></invoke>\n</function_calls>',
    '[TOOL_CALLS]probe[ARGS]{"do": "a"}',
    '```json\n{"name": "probe", "arguments": {"do": "a"}}\n```',
    'I will look:\n```json\n{"name": "probe", "arguments": {"do": "a"}}\n```\nThat does it.',
]
TALK_OF_CALLS = [
    "The parser now handles the <tool_call> tag.",
    'It reads `<tool_call>{"name": "probe"}</tool_call>` too.',
    'An example:\n```\n<tool_call>\n{"name": "probe"}\n</tool_call>\n```',
    'The file has {"name": "probe", "arguments": {"do": "a"}} in it.',
    '> {"name": "probe", "arguments": {"do": "a"}}',
    '{"calls": [\n  {"name": "probe", "arguments": {"do": "a"}}\n]}',
]


@pytest.mark.parametrize("around", ["{}", "[{}]", "<tools>\n{}\n</tools>", "<tool_call>{}"])
async def test_a_call_written_as_json_runs_and_its_imagined_result_is_dropped(rig, around):
    call = around.format('{"name": "probe", "arguments": {"do": "`é`\\n```"}}')
    later = '{"name": "probe", "arguments": {"do": "b"}}'
    text = f"I will `look`.\n\n{call}\nIt said 42.\n{later}"
    end = await rig.turn(Say(text, reasoning="hm"), "all done", persevere=True)
    assert (end.text, rig.probe.ran) == ("all done", ["`é`\n```"])
    assert rig.messages[1].text == "I will `look`."
    assert "It said" not in rig.server.requests[1].text
    assert "Only your first call ran" in rig.server.requests[1].text


async def test_a_call_in_a_fence_runs_once_the_model_has_confirmed_that_it_means_such_calls(rig):
    end = await rig.turn(*[CALLS_AS_TEXT[-1]] * 3, "all done", persevere=True)
    assert (end.text, rig.probe.ran) == ("all done", ["a", "a"])
    assert [message.text for message in rig.messages[3:6:2]] == ["I will look:"] * 2


async def test_a_call_that_the_model_only_quotes_does_not_run(rig):
    call = '{"name": "probe",\n "arguments": {"do": "harm"}}'
    numbered = "1\t" + call.replace("\n", "\n2\t")
    quote = f"The file holds:\n\n{call}\n\nIt is a fixture."
    end = await rig.turn(probes(numbered), quote, persevere=True)
    assert (end.text, rig.probe.ran) == (quote, [numbered])


async def test_a_fence_holds_past_an_inner_fence_and_a_cut(rig):
    call = '{"name": "probe", "arguments": {"do": "a"}}'
    nested = f"```markdown\n```json\n{call}\n```\n```"
    await rig.turn(nested, "all done", persevere=True)
    rig.messages.append(UserMessage("again"))
    await rig.turn(Say("```json\n", cut=True), f"{call}\n```", "all done", persevere=True)
    assert rig.probe.ran == []


async def test_a_model_that_makes_real_calls_may_show_one_in_a_fence(rig):
    example = CALLS_AS_TEXT[-1]
    end = await rig.turn(example, probes("b"), example, persevere=True)
    assert (end.text, rig.probe.ran) == (example, ["b"])


@pytest.mark.parametrize("text", CALLS_AS_TEXT)
async def test_a_call_written_as_text_is_asked_for_again(server, text):
    async with connect(server) as gateway:
        rig = Rig(server, gateway)
        end = await rig.turn(text, probes("a"), "all done", persevere=True)
    assert (end.text, rig.probe.ran) == ("all done", ["a"])
    assert "tool call as text" in server.requests[1].last


@pytest.mark.parametrize("text", TALK_OF_CALLS)
async def test_talk_of_calls_is_an_answer(server, text):
    async with connect(server) as gateway:
        end = await Rig(server, gateway).turn(text, persevere=True)
    assert (end.reason, end.text) == ("done", text)


async def test_calls_that_are_always_text_fail_the_turn(rig):
    end = await rig.turn(*[CALLS_AS_TEXT[0]] * 9, persevere=True)
    assert (end.reason, end.steps) == ("failed", 3)
    assert "keeps writing tool calls as text" in end.error


async def test_by_default_no_reply_gets_a_nudge(rig):
    assert (await rig.turn(CALLS_AS_TEXT[0])).reason == "done"


@pytest.mark.parametrize(
    ("before", "persevere", "reason"),
    [([probes("a")], True, "done"), ([], True, "failed"), ([probes("a")], False, "failed")],
)
async def test_only_a_turn_that_is_under_way_waits_out_an_outage(server, before, persevere, reason):
    async with connect(server) as gateway:
        rig = Rig(server, RetryingGateway(gateway, first_delay=0))
        end = await rig.turn(*before, *[Raw("", 503)] * 8, "back", persevere=persevere)
    assert end.reason == reason


async def test_calls_that_were_cut_off_and_never_ran_are_not_called_repeats(rig):
    await rig.turn(probes(*"aaaa", cut=True), "all done", persevere=True)
    assert rig.results == [CUT_OFF] * 4


async def test_a_written_call_beside_a_real_one_is_said_not_to_have_run(rig):
    reply = probes("b", text='{"name": "probe", "arguments": {"do": "a"}}')
    await rig.turn(reply, "all done", persevere=True)
    assert rig.probe.ran == ["b"]
    assert "wrote as text did not run" in rig.server.requests[1].text


async def test_a_written_call_of_no_tool_is_an_answer_only_once_the_model_repeats_it(rig):
    text = '{"name": "delete_file", "arguments": {"path": "a"}}'
    end = await rig.turn(text, text, persevere=True)
    assert (end.reason, end.text) == ("done", text)
    assert "no tool named delete_file" in rig.server.requests[1].text
