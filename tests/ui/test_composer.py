import math
import threading

import pytest

from tests.support.helpers import PATIENCE, commit_all, runs, until, write
from tests.support.screens import Dripping, using
from tui_agent.engine import engine
from tui_agent.ui.commands import screen
from tui_agent.ui.composer.completion import fuzzy
from tui_agent.workspace.search import list_files

pytestmark = pytest.mark.slow


async def test_three_ways_to_a_new_line_and_history_across_runs(workspace):
    async with using(workspace, "ok") as user:
        await user.press("a", "shift+enter", "b", "ctrl+j", "c", "\\", "enter", "d", "enter")
        await user.sees("ok")
        assert user.gateway.requests[0].messages[-1].text == "a\nb\nc\nd"
    async with using(workspace) as user:
        await until(lambda: user.main_view.composer.sent)
        await user.press("x", "up")
        assert user.draft == "a\nb\nc\nd"
        await user.press("down")
        assert user.draft == "x"


async def test_keys_that_arrive_together_keep_their_order(workspace):
    async with using(workspace) as user:
        await user.burst(
            *"teh", "backspace", "backspace", *"he ct", "left", "a", "ctrl+d", "ctrl+a", ">"
        )
        await until(lambda: user.draft == ">the ca")
        await user.burst("ctrl+c", *"/usa", "tab")
        await until(lambda: user.draft == "/usage ")
        await user.burst("ctrl+c", "ctrl+p", *"usage", "enter")
        await user.sees("Context: 0 of")
        await user.burst("tab", "tab", *"hello")
        await until(lambda: user.draft == "hello")


async def test_the_conversation_comes_forward_for_a_message_and_on_esc(workspace):
    async with using(workspace, "the answer", size=(80, 24)) as user:
        await user.press("f2")
        await user.sees("Commands run here")
        await user.ask()
        await user.sees("the answer")
        await user.pilot.click(offset=(20, 0))
        await user.sees("Scripts appear here")
        await user.press("escape")
        await user.sees("the answer")


async def test_a_paste_is_refused_past_the_limit_and_else_is_one_editable_draft(workspace):
    async with using(workspace) as user:
        await user.paste("x" * 600_000)
        await user.sees("A paste may have 500,000 characters")
        for _ in range(2):  # the second opens the chip
            await user.paste("".join(f"line {n}\r\n" for n in range(500)))
        await user.press("backspace", "!")
        assert user.draft == "\n".join(f"line {n}" for n in range(500)) + "!"
        assert not user.engine.status.busy


async def test_tracked_files_are_offered_while_the_listing_is_slow(workspace, monkeypatch):
    write(workspace, {"note-tracked.txt": ""})
    commit_all(workspace)
    write(workspace, {"note-new.txt": ""})
    released = threading.Event()
    monkeypatch.setattr(
        engine, "list_files", lambda folder: released.wait(PATIENCE) and list_files(folder)
    )
    async with using(workspace) as user:
        await user.press(*"@note")
        await user.sees("@note-tracked.txt")
        assert "note-new" not in user.screen
        released.set()
        await user.sees("@note-tracked.txt", "@note-new.txt")


async def test_paths_and_commands_complete(workspace):
    write(
        workspace,
        {
            "src/my parser.py": "inside",
            "src/other.py": "",
            ".agents/skills/ship/SKILL.md": "---\ndescription: Ships\n---\nBODY",
        },
    )
    commit_all(workspace)
    async with using(workspace, "first", "second") as user:
        await user.press(*"@prsr")
        await user.sees('› @"src/my parser.py"')
        await user.press("tab")
        assert user.draft == '@"src/my parser.py" '
        await user.ask("explain")
        await user.press(*"/shi", "enter")
        await user.sees("second")
        await user.send("/nonsense")
        await user.sees("There is no command /nonsense")
        assert user.draft == "/nonsense"
    assert [
        "inside" in user.gateway.requests[0].messages[-1].attached,
        "BODY" in user.gateway.requests[1].messages[-1].attached,
    ] == [True, True]


def test_a_files_own_name_ranks_first():
    assert fuzzy("app", ["a/p/p.c", "app/util.py", "ui/app.py", "zzz", "x^]"], 9) == [
        "ui/app.py",
        "app/util.py",
        "a/p/p.c",
    ]
    assert fuzzy("^]", ["x^]", "y"], 9) == ["x^]"]


async def test_a_queued_message_can_be_taken_back_and_returns_on_an_interrupt(workspace):
    async with using(workspace, gateway=Dripping()) as user:
        await user.send("first")
        await user.sees("▌ first", "Waiting for the model")
        await user.send("second")
        await user.sees("↳ second", "queued")
        assert user.main_view.terminal.title == "● working · project · tui-agent"
        await user.press("up")
        assert (user.draft, list(user.engine.status.queued), user.engine.status.busy) == (
            "second",
            [],
            True,
        )
        await user.press("enter", "escape")
        await user.sees("Interrupted.")
        assert user.draft == "second"


async def test_a_users_alias_shows_its_output_where_the_sessions_are_hidden(workspace, home):
    write(home, {".bashrc": "case $- in *i*) ;; *) return;; esac\nalias gs='echo $((6 * 7))'\n"})
    async with using(workspace, size=(80, 24)) as user:
        await user.send("!gs")
        await user.sees("✓ You ran gs", "│ 42")


async def test_a_users_command_a_message_and_esc_lose_nothing(workspace):
    async with using(workspace, gateway=Dripping()) as user:
        await user.send("!sleep 600")
        await until(lambda: user.sessions)
        await user.send("hello")
        await user.press("escape")
        await user.engine.idle()
        assert user.draft == "hello" or user.journal.context[-1].text == "hello"
        assert user.sessions[1].live


async def test_ctrl_c_clears_then_interrupts_then_quits_and_ctrl_d_asks(workspace, monkeypatch):
    monkeypatch.setattr(screen, "_SECOND_PRESS_SECONDS", math.inf)
    async with using(
        workspace, runs("cat"), runs("echo up; sleep 600", yield_time_ms=60_000)
    ) as user:
        await user.send("go")
        await user.sees("2 echo up", "│up")
        await user.press("x", "ctrl+c")
        assert user.draft == "" and user.engine.status.busy
        await user.press("ctrl+c")
        await user.sees("Interrupted.", "exit 130")
        await user.press("ctrl+d")
        await user.sees("Quit, with work under way?")
        await user.press("escape", "ctrl+c")
        await user.sees("Ctrl-C again quits, and ends 1 session")
        user.app.perform("cancel", "")
        await until(lambda: user.app.return_code == 0)
