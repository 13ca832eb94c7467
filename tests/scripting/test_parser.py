import itertools
import random

import pytest

from tests.support.helpers import call, does
from tui_agent import (
    AssistantMessage,
    Reply,
    Request,
    ScriptedGateway,
    TagParser,
    ToolResult,
    UserMessage,
)
from tui_agent.loop.events import ScriptDelta
from tui_agent.scripting.source import Lookahead, tidy
from tui_agent.scripting.tags import TagGateway, as_written


def parse(*chunks):
    parser = TagParser()
    pieces = [piece for chunk in chunks for piece in parser.feed(chunk)] + parser.close()
    joined = {}
    for kind, text in pieces:
        if kind == "restart":
            joined.clear()
        joined[kind] = joined.get(kind, "") + text
    return joined, parser.end


def script(source, text=None):
    return {**({"text": text} if text else {}), "open": "", "source": source, "close": ""}


CASES = [
    ('<eval>print("</eval>")</eval>', script('print("</eval>")')),
    (
        'Now: <eval type="python">1 < 2</eval> It printed 5. <eval>2</eval>',
        script("1 < 2", "Now: "),
    ),
    ("<eval>x = '''a\n</eval>\n'''\nx</eval>", script("x = '''a\n</eval>\n'''\nx")),
    ("<eval>x = 1 # it's done</eval>after", script("x = 1 # it's done")),
    ('<eval>print("a\\"</eval>")</eval>', script('print("a\\"</eval>")')),
    ('<eval>print("open</eval> a </eval> b', script('print("open</eval> a ')),
    ("<eval>print('open)</eval>\nThat's all", script("print('open)")),
    ("<eval>don't\nx</eval>", script("don't\nx")),
    ('<eval>open("x", "w")', {"open": "", "source": 'open("x", "w")'}),
    ("ends in <ev", {"text": "ends in <ev"}),
    ("<evaluate> <eval type='ruby'>", {"text": "<evaluate> <eval type='ruby'>"}),
    ("use `<eval>` or ``a ` <eval>``.", {"text": "use `<eval>` or ``a ` <eval>``."}),
    ("a stray ` then <eval>1</eval>", script("1", "a stray ` then ")),
    ("\\` <eval>`</eval>", script("`", "\\` ")),
    (
        "````\n```\n<eval>no</eval>\n````\n<eval>1</eval>",
        script("1", "````\n```\n<eval>no</eval>\n````\n"),
    ),
    (
        "- ~~~py\r\n  <eval>no</eval>\r\n  ~~~\r\n<eval>1</eval>",
        script("1", "- ~~~py\r\n  <eval>no</eval>\r\n  ~~~\r\n"),
    ),
    ("```code``` <eval>1</eval>", script("1", "```code``` ")),
    (
        "<think><eval>no</eval></think><eval>1</eval>",
        {"reasoning": "<eval>no</eval>", **script("1")},
    ),
    ("Cut the <think> off. <eval>'</think>'</eval>", script("'</think>'", "Cut the <think> off. ")),
    ("Okay. <think> Or <eval>no</eval>", {"text": "Okay. ", "reasoning": " Or <eval>no</eval>"}),
    ("Hm <think><eval>no</eval></think>ok", {"reasoning": "<eval>no</eval>", "text": "Hm ok"}),
    ("<think>cut <eval>no</eval>", {"reasoning": "cut <eval>no</eval>"}),
    ('<eval lang="py">1</eval>', script("1")),
    ("<eval>\n```python\nx\n```\n</eval>", script("\n```python\nx\n```\n")),
    ("I could run <eval>1</eval> but no.</think>Nothing.", {"restart": "", "text": "Nothing."}),
    ("Or <eval>1</eval> or <eval>2</eval> no</think> So", {"restart": "", "text": " So"}),
    ("Use <eval> here.\n</think><eval>2</eval> then", {"restart": "", **script("2")}),
    ("<eval>1</eval></think><eval>2</eval></think>", {"restart": "", **script("2")}),
    ("<eval>1</eval> It cuts `</think>` and the </think> mark.", script("1")),
    ("<eval>1</eval><think>next</think>", script("1")),
    ("<eval>'</think>' # </think>\n</eval>", script("'</think>' # </think>\n")),
]


@pytest.mark.parametrize(("reply", "expected"), CASES)
def test_a_reply_split_at_every_offset(reply, expected):
    assert parse(reply)[0] == expected
    assert all(parse(reply[:at], reply[at:]) == parse(reply) for at in range(len(reply)))
    assert parse(*reply) == parse(reply)


TAGS = ["<eval>", "</eval>", "<eval type='python'>", "<think>", "</think>", "<", "</ev"]
MARKS = [*TAGS, "`", "```", "~~~", "\n", '"', "'", '"""', "#", "\\", " ", "x", "- "]


@pytest.mark.slow
def test_every_way_of_splitting_gives_the_same_result():
    chance = random.Random(0)
    for _ in range(1500):
        reply = "".join(chance.choices(MARKS, k=chance.randint(0, 20)))
        edges = [0, *sorted(chance.choices(range(len(reply) + 1), k=4)), len(reply)]
        whole, end = parse(reply)
        chunks = [reply[start:stop] for start, stop in itertools.pairwise(edges)]
        assert parse(*chunks) == (whole, end), chunks
        assert parse(*reply) == (whole, end), reply
        assert end is None or reply[:end].endswith(whole.get("source", "") + "</eval>"), reply


def test_only_what_could_begin_a_tag_is_held_back():
    parser = TagParser()
    assert [piece.text for piece in parser.feed("a < b <ev")] == ["a < b "]
    assert [piece.text for piece in parser.feed("en")] == ["<even"]


async def through_tags(answer, chunk=3):
    gateway = TagGateway(ScriptedGateway([answer], chunk=chunk))
    *events, reply = [event async for event in gateway.stream(Request("", []))]
    return "".join(event.text for event in events if isinstance(event, ScriptDelta)), reply


TEXT = "Look.\n<eval>1 + 1</eval>\nIt is 3."
THINKING = {"type": "thinking", "thinking": "t"}
REAL_CALL = call("read_file", path="a")
WITH_A_TAG = AssistantMessage(TEXT, (REAL_CALL,), raw=(THINKING, {"type": "text", "text": TEXT}))


async def test_a_tag_becomes_a_call():
    source, reply = await through_tags(WITH_A_TAG)
    assert source == "1 + 1"
    assert reply.message.calls[0].parse() == {"code": "1 + 1"}
    assert reply.message.text == "Look.\n"


async def test_the_text_after_a_tag_is_dropped_everywhere():
    _, reply = await through_tags(Reply(WITH_A_TAG, continuation="id"))
    assert "It is 3" not in repr(reply.message)
    assert reply.continuation is None


async def test_a_tag_goes_back_as_it_was_written():
    _, reply = await through_tags(WITH_A_TAG)
    tag = reply.message.calls[0]
    history = [reply.message, ToolResult(tag.id, "script"), ToolResult(REAL_CALL.id, "file")]
    sent, *rest = as_written(history)
    assert sent.text == sent.raw[1]["text"] == "Look.\n<eval>1 + 1</eval>"
    assert sent.calls == (REAL_CALL,)
    assert rest == [ToolResult(REAL_CALL.id, "file"), UserMessage("script", kind="output")]


@pytest.mark.parametrize(
    "raw",
    [
        ({"type": "text", "text": TEXT}, {**THINKING, "signature": "sealed"}, {"type": "tool_use"}),
        ({"extra_content": {"google": {"thought_signature": "sealed"}}},),
    ],
)
async def test_no_signature_is_kept_over_text_that_was_dropped(raw):
    _, reply = await through_tags(AssistantMessage(TEXT, raw=raw))
    assert "sealed" not in repr(reply.message)


async def test_a_tag_before_a_lone_end_of_thought_is_reasoning():
    _, reply = await through_tags("I could run <eval>1</eval> but no.</think>Nothing to do.")
    assert reply.message.calls == ()
    assert reply.message.text == "Nothing to do."
    assert reply.message.reasoning == "I could run <eval>1</eval> but no."


@pytest.mark.parametrize("chunk", [1, 2, 5])
async def test_the_eval_tool_streams_its_source(chunk):
    code = 'print("é🙂\\n")\n\tx'
    source, _ = await through_tags(does("eval", code=code), chunk)
    assert source == code


@pytest.mark.parametrize(
    ("written", "source"),
    [
        ("\n    if x:\n        y\n  ", "if x:\n    y"),
        ("\n```python\n  x\n```\n", "x"),
        (" a = 1\nif a:\n    b", "a = 1\nif a:\n    b"),
        ('\n    s = """\nleft\n    kept\n"""\n    s', 's = """\nleft\n    kept\n"""\ns'),
    ],
)
def test_wrapping_is_forgiven(written, source):
    assert tidy(written) == source


@pytest.mark.parametrize(
    ("source", "reads"),
    [
        (
            "import re\na = read_file('a')\nprint(search(\n'x', glob='*.py'))\n",
            ["read_file", "search"],
        ),
        ("for hit in search('x'):\n    read_file('b')\n", ["search"]),
        ("read_file(name)\nlist_files()\n", ["list_files"]),
        ("write_file('a', 'x')\nread_file('a')\n", []),
        ("os.chdir('x') or outline('a')\n", []),
        ("read_file = open\nread_file('a')\n", []),
        ("import project\nread_file('a')\n", []),
        ("read_file('unfinished')", []),
    ],
)
def test_only_leading_literal_reads_start_early(source, reads):
    lookahead = Lookahead()
    assert [name for character in source for name, *_ in lookahead.feed(character)] == reads
