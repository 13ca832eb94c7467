"""Keys as a terminal sends them, several in one write too."""

import asyncio

import pytest
from textual import constants

from tests.ui.terminals import on_a_terminal
from tui_agent import ScriptedGateway
from tui_agent.ui.tty import driver as terminal_driver
from tui_agent.ui.tty import pastes

pytestmark = pytest.mark.slow

F1 = "\x1bOP"
CTRL_C = "\x03"
CTRL_P = "\x10"
DOWN = "\x1b[B"
BACKSPACE = "\x7f"
CLICK_OUTSIDE = "\x1b[<0;500;200M\x1b[<0;500;200m"
FOCUS_LOST = "\x1b[O"


@pytest.fixture
async def terminal(workspace):
    async with on_a_terminal(workspace, ScriptedGateway(["the reply"])) as opened:
        yield opened


async def types(terminal, keys, draft):
    await terminal.write(keys)
    await terminal.until(lambda: terminal.draft == draft)


async def test_keys_keep_their_order_as_dialogs_open_and_close(terminal):
    await types(terminal, F1 * 6 + "help", "help")  # held down, it opens and closes in turn
    await types(terminal, f"{CTRL_C}{CTRL_P}usage\r\rafter", "after")
    await terminal.sees("Context: 0 of")
    assert terminal.screen.count("Context: 0 of") == 1
    await terminal.write(f"{CTRL_P}{DOWN}rux{BACKSPACE}les\r")
    await terminal.sees("There are no rules")


async def test_keys_wait_for_the_dialog_of_a_slow_command_and_choose_in_it(terminal):
    await types(terminal, f"/theme\r{DOWN}{DOWN}\rafter", "after")
    assert terminal.main_view.styling.name == "light"
    await types(terminal, f"{CTRL_C}/theme\rdark\ragain", "again")
    assert terminal.main_view.styling.name == "dark"


async def test_a_click_beyond_the_screen_or_a_blur_loses_no_keys(terminal):
    for accident, name, shown in (
        (CLICK_OUTSIDE, "usage", "Context:"),
        (FOCUS_LOST, "rules", "no rules"),
    ):
        await terminal.write(CTRL_P)
        await terminal.sees("Type to search")
        await terminal.write(f"{accident}{name}\r")
        await terminal.sees(shown)
    await terminal.write(f"go{CLICK_OUTSIDE}\r")
    await terminal.sees("the reply")


async def test_a_paste_ends_though_it_is_split_huge_or_cut_short(terminal, monkeypatch):
    await terminal.write("\x1b[200~split\x1b[2")
    await asyncio.sleep(2 * constants.ESCAPE_DELAY)  # a slow link, past the wait for a lone Esc
    await types(terminal, "01~, typed", "split, typed")

    monkeypatch.setattr(pastes, "LARGEST", 5000)
    await types(terminal, f"{CTRL_C}before \x1b[200~{'x' * 5001}\x1b[201~after", "before after")
    await terminal.sees("A paste may have")

    monkeypatch.setattr(terminal_driver, "STALLED_PASTE_SECONDS", 0)
    await types(terminal, CTRL_C, "")
    await types(terminal, "\x1b[200~cut short", "cut short")
    await types(terminal, ", typed", "cut short, typed")


def test_a_paste_is_the_same_wherever_the_input_is_cut():
    text = "a\x1b[200~b\x1b[31m\x1b[201~c\x1b[200~\x1b[201~"
    for size in range(1, len(text)):
        splitter = pastes.Pastes()
        pieces = [text[at : at + size] for at in range(0, len(text), size)]
        found = [each for piece in pieces for each in splitter.split(piece)]
        assert [each.text for each in found if not isinstance(each, str)] == ["b\x1b[31m", ""]


async def test_keys_work_after_an_editor_has_taken_the_end_of_a_paste(terminal, monkeypatch):
    monkeypatch.setenv("EDITOR", "true")
    await terminal.write("\x07\x1b[200~its end is lost")
    await terminal.until(lambda: terminal.received.count(b"\x1b[>5u") == 2)
    await types(terminal, "typed", "typed")


async def test_the_codes_of_every_kind_of_keyboard_type_what_they_mean(terminal):
    assert terminal.received.count(b"\x1b[>") == terminal.received.count(b"\x1b[>5u") == 1
    typed = {
        "an input method": ("\x1b[0;;20320:22909:19990:30028:21834u", "你好世界啊"),
        "Alt-Enter in xterm and kitty": ("a\x1b\rb\x1b[13;3uc", "a\nb\nc"),
        "Ctrl-C on a Cyrillic layout": ("да\x1b[1089::99;5uнет\x1b[1089;5uвсё", "всё"),
        "tmux's line ends": ("\x1b[200~a\x1b[106;5ub\x1b[27;5;106~c\x1b[201~", "a\nb\nc"),
        "the keypad": ("\x1b[57400u\x1b[57410;129u\x1b[57409u\x1b[57358u", "1/."),
        "Shift still held": ("1.\x1b[127;2u\x1b[32;2ua\x1b[27;2;13~b", "1 a\nb"),
    }
    for keys, draft in typed.values():
        await types(terminal, keys, draft)
        await types(terminal, CTRL_C, "")
