"""What the conversation shows of changes to files, of jobs, and of a turn as a whole."""

import re
import subprocess

import pytest

from tests.support.background import cli
from tests.support.helpers import COMMAND, does, runs, until, write
from tests.support.screens import using
from tests.support.server import Say
from tui_agent.engine import FilesChanged

pytestmark = pytest.mark.slow

LONG = "".join(f"row_{number} = 0\n" for number in range(1, 61))
WAITS_FOR_GO = "until test -e ../go; do sleep 0.02; done; echo port in use; exit 1"


async def test_each_call_shows_its_own_changes_and_the_turn_their_sum_also_when_resumed(workspace):
    write(workspace, {"a.py": "limit = 1\n", "b.py": "size = 1\n"})
    replies = does("edit_file", path="a.py", old="1", new="2"), runs("sed -i s/1/3/ b.py"), "Done."
    shown = ("1 - limit = 1", "1 + limit = 2", "b.py  +1 −1", "1 + size = 3", "── 2 files +2 −2")
    async with using(workspace, *replies) as user:
        await user.ask()
        await user.sees(*shown)
        assert re.search(r"── 2 files \+2 −2 · \d+ s +/diff · /undo", user.screen)
        (changed,) = (each for each in user.engine.transcript if isinstance(each, FilesChanged))
        assert [diff.path for diff in changed.diffs] == ["b.py"]
        conversation = user.engine.status.conversation
    async with using(workspace, resume=conversation) as user:
        await user.sees(*shown)


async def test_a_long_diff_is_folded_until_it_is_unfolded(workspace):
    edit = does("write_file", path="a.py", content=LONG)
    async with using(workspace, edit, "Done.") as user:
        await user.ask()
        await user.sees("18 + row_18", "… 42 more lines; Ctrl-O unfolds")
        await user.press("ctrl+o")
        await user.sees("60 + row_60")


async def test_a_script_shows_each_change_once_whoever_made_it(workspace):
    script = "<eval>\nwrite_file('a.py', 'own\\n')\nexec_command('echo child > b.py')\n</eval>"
    async with using(workspace, script, "Done.", size=(80, 30)) as user:
        await user.ask()
        await user.sees("1 + own", "1 + child", "2 files  +2 −0")
        assert user.screen.count("1 + own") == 1


async def test_many_changed_files_fold_to_their_names_and_a_huge_one_is_stored_cut(workspace):
    command = runs("for n in $(seq 10 29); do echo x > f$n; done; seq 50000 > f10")
    async with using(workspace, command, "Done.") as user:
        await user.ask()
        await user.sees("f17 (added)", "… 12 more files; Ctrl-O unfolds")
        (changed,) = (each for each in user.engine.transcript if isinstance(each, FilesChanged))
        assert changed.diffs[0].added == 50_000
        assert len(changed.diffs[0].text) < 21_000


async def test_the_model_hears_of_an_exit_again_after_an_undo(workspace, home):
    start = runs(WAITS_FOR_GO, yield_time_ms=1)
    async with using(workspace, start, "Started.", "Heard.", "Heard again.") as user:
        await user.ask()
        (home / "go").touch()
        await user.sees("exited with code 1")
        await user.ask("taken back")
        await user.send("/undo")
        await user.sees("Undid")
        await user.ask("third")
        sent = "\n".join(message.text for message in user.gateway.requests[-1].messages)
        assert sent.count("exited with code 1") == 1
        assert "taken back" not in sent


async def test_a_resumed_conversation_says_once_that_its_job_was_ended(workspace):
    async with using(workspace, runs("sleep 600", yield_time_ms=1), "Started.") as user:
        await user.ask()
        conversation = user.engine.status.conversation
    for _ in range(2):
        async with using(workspace, resume=conversation) as user:
            await user.sees("Session 1 was ended when the app stopped sleep 600")
            assert user.screen.count("was ended") == 1


async def test_a_job_that_fails_gets_a_row_and_is_not_later_said_to_have_been_ended(
    workspace, home
):
    async with using(workspace, runs(WAITS_FOR_GO, yield_time_ms=1), "Started.") as user:
        await user.ask()
        (home / "go").touch()
        await user.sees("✗ Session 1 exited with code 1", "│ port in use")
        conversation = user.engine.status.conversation
    async with using(workspace, resume=conversation) as user:
        await user.sees("exited with code 1")
        assert "was ended" not in user.screen


async def test_the_jobs_of_an_app_that_was_killed_are_said_to_have_been_ended(workspace, server):
    left_running = {"cmd": "sleep 600", "yield_time_ms": 1}
    waited_for = {"command": "touch up; sleep 700", "timeout": 600_000}  # as other agents say it
    server.replies = [
        Say(calls=[("exec_command", left_running)]),
        Say(calls=[("Bash", waited_for)]),
    ]
    command = [COMMAND, "run", "--base-url", server.url, "-m", "scripted", "--mode", "full", "go"]
    with subprocess.Popen(command, cwd=workspace, stdin=subprocess.DEVNULL) as app:
        try:
            await until((workspace / "up").exists)
        finally:
            app.kill()
    listed = cli(workspace, "list").stdout
    async with using(workspace, resume=listed.split()[0]) as user:
        await user.sees(
            "Session 1 was ended when the app stopped sleep 600",
            "A command was ended when the app stopped touch up; sleep 700",
        )


async def test_a_failed_command_gets_one_row_with_its_rule_shortened_to_fit(workspace):
    async with using(
        workspace, runs(f"echo {' FAILED ':=^120}; exit 1"), "No.", size=(80, 24)
    ) as user:
        await user.ask()
        await user.sees(f"│ {' FAILED ':=^72} │", "No.")
        assert "exited with code" not in user.screen
