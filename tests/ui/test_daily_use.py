import os

import pytest

from tests.support.helpers import PNG, does, need_sandbox, runs, until, write
from tests.support.screens import showing, using
from tests.ui.terminals import on_a_terminal
from tui_agent import ScriptedGateway
from tui_agent.ui import alerts
from tui_agent.ui.view import rows

pytestmark = pytest.mark.slow

SKILL = "---\ndescription: Ships\n---\nBODY"
EDIT = does("write_file", path="a.py", content="new\n")
FOCUS_LOST = "\x1b[O"


def has_row(user, *cells):
    return any(" ".join(cells) in " ".join(row.split()) for row in user.screen.splitlines())


@pytest.fixture
def clipboard(home, monkeypatch):
    """A stand-in for the desktop's clipboard, which holds whatever is in this file."""
    write(home, {"bin/wl-paste": f"#!/bin/sh\ncat {home}/clipboard\n"})
    (home / "bin/wl-paste").chmod(0o755)
    monkeypatch.setenv("PATH", f"{home}/bin:{os.environ['PATH']}")
    monkeypatch.setenv("WAYLAND_DISPLAY", "none")
    return home / "clipboard"


async def test_the_first_screen_says_what_is_loaded(workspace):
    need_sandbox()
    servers = '{"mcpServers": {"tracker": {"command": "true"}}}'
    files = {"AGENTS.md": "Be brief.", ".agents/skills/ship/SKILL.md": SKILL, ".mcp.json": servers}
    write(workspace, files)
    async with using(workspace, mode="auto", keys={"interrupt": "ctrl+b"}) as user:
        await user.sees("Describe a task")
        assert has_row(user, "Model", "scripted")
        assert has_row(user, "Mode", "auto")
        assert has_row(user, "Sandbox", "bubblewrap")
        assert has_row(user, "Instructions", "AGENTS.md")
        assert has_row(user, "Skills", "ship")
        assert has_row(user, "MCP", "tracker")
        assert has_row(user, "Ctrl-B", "Interrupts")
        await user.send("/mode plan")
        await user.sees("plan changes nothing")


async def test_the_side_panes_take_room_only_once_they_are_used(workspace):
    async with using(workspace, size=(160, 40)) as user:
        panes = user.main_view.panes
        await user.sees("Conversation", "Scripts", "Sessions")
        assert panes.conversation.size.width > 125
        await user.send("!true")
        await until(lambda: panes.sessions.size.width > 60 and panes.scripts.size.height == 1)


async def test_a_narrow_screen_shows_the_tail_of_the_running_command(workspace):
    command = runs("seq 101 120; sleep 600", yield_time_ms=60_000)
    async with using(workspace, command, size=(80, 24)) as user:
        await user.send("go")
        await user.sees("│ 116", "│ 120")
        assert "115" not in user.screen
        await user.pilot.resize_terminal(160, 24)
        await until(lambda: "│ 120" not in user.screen)


async def test_the_history_can_be_searched(workspace):
    async with using(workspace, "a", "b") as user:
        await user.ask("fix the parser\nand its tests")
        await user.ask("write the docs")
        await user.burst("ctrl+r", *"TESTS pars", "enter")
        await until(lambda: user.draft == "fix the parser\nand its tests")
        await user.burst("ctrl+c", "ctrl+r", "ctrl+r", "enter")  # the second goes further back
        await until(lambda: user.draft == "fix the parser\nand its tests")


async def test_a_pasted_image_reaches_the_model(workspace, clipboard):
    gateway = ScriptedGateway(["A dot."])
    async with on_a_terminal(workspace, gateway, mode="auto") as terminal:
        clipboard.write_text("only text")
        await terminal.write("\x16")
        await terminal.sees("The clipboard holds no image")
        clipboard.write_bytes(PNG)
        await terminal.write("\x1b[200~\x1b[201~")  # as some terminals paste an image
        await terminal.sees("› [Image 1]")
        await terminal.write("\x03what is\x16")
        await terminal.sees("what is [Image 2]")
        await terminal.write("\r")
        await terminal.sees("A dot.")
    assert len(gateway.requests[0].messages[-1].images) == 1


async def test_the_pane_says_where_one_is_in_a_long_conversation(workspace):
    async with using(workspace, *["word\n\n" * 30] * 3) as user:
        for number in range(3):
            await user.ask(f"question {number}")
        await user.sees("── ")
        await user.press("tab", "left", "left")
        await user.sees("▌ question 1", "message 2 of 3 · 33%")


async def test_the_cursor_starts_at_the_end_though_the_last_frame_is_old(workspace, monkeypatch):
    monkeypatch.setattr(rows, "_FRAME_SECONDS", 3600)
    async with using(workspace, "first", "last") as user:
        await user.ask()
        await user.ask()
        await user.press("tab")
        view = user.main_view.panes.conversation.view
        assert view.blocks[view.cursor].copied == "last"


async def test_an_approval_says_who_asks(workspace):
    need_sandbox()
    outside = does("write_file", path="../a.py", content="")
    scripts = ["<eval>write_file('../a.py', '')</eval>", "<eval>agent('write it')</eval>"]
    async with using(workspace, outside, *scripts, outside, mode="auto") as user:
        await user.send("go")
        for asker in ("the model", "script 1", "a subagent"):
            await user.sees(f"Allow {asker} to edit")
            await user.answer("no")


async def test_the_desktop_hears_that_the_agent_needs_the_user(workspace):
    async with on_a_terminal(workspace, ScriptedGateway([EDIT]), mode="ask") as terminal:
        await terminal.write("go\r")
        await terminal.until(lambda: b"\x1b]9;tui-agent: project needs you." in terminal.received)


async def test_the_desktop_hears_of_a_short_turn_only_if_the_user_is_elsewhere(workspace):
    async with on_a_terminal(workspace, ScriptedGateway(["First.", "Second."])) as terminal:
        await terminal.write("go\r")
        await terminal.sees("First.", "── ")
        assert b"\x1b]9;" not in terminal.received
        await terminal.write(f"go\r{FOCUS_LOST}")
        await terminal.until(lambda: b"\x1b]9;tui-agent: project is done" in terminal.received)


async def test_the_desktop_hears_how_a_goal_ended_and_only_once(workspace):
    heard = []
    replies = [*["No."] * 3, "Yes.", "More."]
    async with using(workspace, *replies) as user:
        user.app.app_focus = False
        user.main_view.terminal.notify = heard.append
        for until_passes in ("false", "true"):
            user.app.perform("goal", f"--until {until_passes}")
            await until(lambda: user.engine.status.busy)
            await user.engine.idle()
        async with showing(user.engine) as later:
            later.app.app_focus = False
            later.main_view.terminal.notify = heard.append
            user.engine.submit("go on")
            await user.engine.idle()
    news = ["has not met its goal", "has met its goal", "is done", "is done"]
    assert heard == [f"project {each}" for each in news]


async def test_notifications_can_be_turned_off(workspace, monkeypatch):
    monkeypatch.setattr(alerts, "LONG_TURN_SECONDS", 0)
    async with using(workspace, "Done.", notifications=False) as user:
        notified = []
        user.main_view.terminal.notify = notified.append
        await user.ask()
        assert (user.bells, notified) == (["rang"], [])
