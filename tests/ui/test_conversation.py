import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from rich.cells import cell_len

from tests.support.helpers import does, need_sandbox, runs, until, write
from tests.support.screens import Dripping, using
from tui_agent import GatewayError, TurnEnd
from tui_agent.ui import alerts
from tui_agent.ui.theme.files import load_themes
from tui_agent.ui.theme.palette import PLAIN, Palette
from tui_agent.ui.transcript.reply import ReplyBlocks
from tui_agent.ui.view.code import GrowingCode
from tui_agent.ui.view.lines import wrap

pytestmark = pytest.mark.slow

PALETTE = Palette(load_themes()[0]["dark"])
MARKDOWN = "# Title\n\nSome *text*\nmore.\n- a\n  - b\n- c\n\n"
MARKDOWN += "```py\nx = '''\n\n'''\n```\nAfter\n\n| a | b |\n|---|--:|\n| 1 | 22 |\n\n> q"


def rendered(*pieces):
    blocks = []
    reply = ReplyBlocks(blocks.append)
    for piece in pieces:
        reply.feed(piece)
        for block in blocks:
            block.lines(30, PALETTE)
    reply.close()
    rows = [
        [""] * block.gap
        + [line.strip(30, PLAIN).text.rstrip() for line in block.lines(30, PALETTE)]
        for block in blocks
    ]
    return [row for each in rows for row in each][1:]


def test_markdown_looks_the_same_however_it_streams():
    expected = [
        "Title",
        "",
        "Some text",
        "more.",
        "• a",
        "  • b",
        "• c",
        "",
        " x = '''",
        "",
        " '''",
        "",
        "After",
        "",
    ]
    assert (
        rendered(MARKDOWN)
        == [*expected, "a │  b", "──┼───", "1 │ 22", "", "│ q"]
        == rendered(*MARKDOWN)
    )


def test_growing_code_gets_the_colours_of_the_whole():
    source, growing = (
        'def f():\n    """a\n    if\n    """\n    return 1  # end',
        GrowingCode("python"),
    )
    for end in range(len(source) + 1):
        lines = growing.lines(source[:end], 40, PALETTE)
    whole = GrowingCode("python").lines(source, 40, PALETTE)
    assert [line.strip(40, PLAIN).simplify() for line in lines] == [
        line.strip(40, PLAIN).simplify() for line in whole
    ]


@settings(max_examples=300)
@given(st.text("ab 漢é"), st.integers(2, 12), st.booleans())
def test_wrapping_loses_nothing_and_fits(text, width, words):
    lines = wrap([(text[:3], PLAIN), (text[3:], PLAIN)], width, words=words)
    assert "".join(line.text for line in lines) == text
    assert all(cell_len(line.text.rstrip(" ")) <= width for line in lines)


async def test_outside_text_is_only_text(home):
    text = "[/tmp] b[red]\x1b[2Jy\x07"
    shown = "[/tmp] b[red]␛[2Jy␇"
    need_sandbox()
    workspace = home / text
    workspace.mkdir(parents=True)
    replies = does("read_file", path=text), text, runs("make", workdir=text), GatewayError(text)
    async with using(
        workspace, *replies, mode="ask", label=text.replace("/", ""), size=(200, 40)
    ) as user:
        await user.ask(text)
        await user.send("again")
        await user.sees(
            f"▌ {shown}", f"Read {shown}", f"│ {shown}", f"run this command in {shown}?"
        )
        await until(lambda: user.main_view.approvals.view.has_focus)
        await user.press("n")
        await user.sees(f"✗ {shown}")
        await user.send(f"!: {text}")
        await user.sees(f"1 : {shown}")
        assert not {"\x1b", "\x07"} & set(user.screen + user.main_view.terminal.title)


async def test_the_view_stays_put_when_scrolled_up_and_follows_again_at_the_bottom(workspace):
    async with using(workspace, gateway=Dripping()) as user:
        await user.send("go")
        user.gateway.pieces.put_nowait("".join(f"- item {n}\n" for n in range(80)))
        await user.sees("item 79")
        await user.press("pageup")
        await user.sees("more below")
        before = user.screen.split("\n")[:28]
        user.gateway.pieces.put_nowait("- the newest\n")
        await until(
            lambda: "newest" in user.main_view.panes.conversation.transcript.blocks[-1].source
        )
        await user.settle()
        assert user.screen.split("\n")[:28] == before
        await user.press("pagedown", "pagedown")
        user.gateway.pieces.put_nowait("- later still\n")
        await user.sees("later still")


async def test_copying_from_a_narrow_pane_gives_the_source(workspace):
    command = "curl " + " ".join(f"--option-{n}=value" for n in range(11))
    reply = f"Run **this**:\n\n```sh\n{command}\n```"
    async with using(workspace, reply, size=(50, 24)) as user:
        await user.ask()
        await user.settle()
        rows = user.screen.split("\n")
        top = next(y for y, row in enumerate(rows) if "curl" in row)
        await user.pilot.mouse_down(offset=(1, top))
        await user.pilot.hover(offset=(47, top + 4))
        await user.pilot.mouse_up(offset=(47, top + 4))
        await user.press("ctrl+c")
        assert user.app.clipboard == command
        await user.send("/copy")
        assert user.app.clipboard == reply
        await user.press("tab", "c")
        assert user.app.clipboard == command


async def test_search_unfolds_the_row_and_choosing_a_row_selects_it_in_its_pane(workspace):
    replies = (
        runs("echo nee''dle"),
        "<eval>'one'</eval>",
        runs("echo later"),
        "<eval>'two'</eval>",
        "done",
    )
    async with using(workspace, *replies) as user:
        await user.ask()
        await user.press("ctrl+f", *"needle", "enter")
        await user.sees("│ needle")
        await user.press("enter", "down", "enter")
        panes = user.main_view.panes
        assert (panes.sessions.selected.id, panes.scripts.selected.number) == (1, 1)
        await user.press("escape", "ctrl+o")
        await user.sees("│ later", "│ two")


async def test_undo_asks_before_it_overwrites_and_diff_reverts_one_file(workspace):
    async with using(workspace, runs("echo 1 > a; echo 2 > b"), "made them", "noted") as user:
        await user.ask("make")
        write(workspace, {"a": "mine"})
        await user.send("/undo")
        await user.sees("Undo these changes?", "○ a  stays", "◆ changed again since")
        await user.press("space", "enter")
        await user.sees("Undid a turn. Files: a, b.")
        assert "made them" not in user.screen and not list(workspace.iterdir())
        await user.send("/redo")
        await user.sees("made them")
        await user.send("/diff")
        await user.sees("2 files", "1 + 2")
        await user.press("right", "r")
        await user.sees("Delete b?")
        await user.press("enter")
        await user.sees("1 file ")
        await user.press("escape")
        await user.ask()
    assert [path.name for path in workspace.iterdir()] == ["a"]
    sent = user.gateway.requests[-1].messages
    assert any("The user reverted your changes to b" in message.text for message in sent)


async def test_new_and_the_resume_picker_restore_conversation_and_scripts(workspace):
    async with using(workspace, "<eval>6 * 7</eval>", "apples done", "pears done") as user:
        for topic in ("apples", "pears"):
            await user.ask(topic)
            await user.send("/new")
            await until(lambda: not user.journal.entries)
        await user.send("/resume")
        await user.sees("apples", "pears")
        await user.press(*"app", "enter")
        await user.sees("apples done", "1 6 * 7", "│42")


async def test_a_long_turn_rings_the_bell(workspace, monkeypatch):
    async with using(workspace, "quick", "long") as user:
        await user.ask()
        assert len(user.bells) == 0
        monkeypatch.setattr(alerts, "LONG_TURN_SECONDS", 0)
        ends = []
        user.engine.events.subscribe(
            lambda event: ends.append(event) if isinstance(event, TurnEnd) else None
        )
        await user.ask()
        assert len(user.bells) == len(ends) == 1


async def test_no_size_crashes_it(workspace):
    async with using(
        workspace,
        "<eval>write_file('a', '漢字')</eval>",
        runs("cat"),
        MARKDOWN,
        runs("make"),
        mode="full",
    ) as user:
        await user.ask()
        user.engine.set_mode("ask")
        await user.send("again")
        await user.press("ctrl+o")
        for key in ("f1", "ctrl+p", "f2"):
            await user.press(key)
            for size in ((1, 1), (5, 3), (12, 40), (130, 30), (80, 24)):
                await user.pilot.resize_terminal(*size)
            await user.press("escape" if key != "f2" else "f2")
        await user.sees("Conversation │ Scripts │ Sessions 1")
