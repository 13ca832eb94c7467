import asyncio
import re
import stat

import pytest

from tests.support.helpers import processes_in, until
from tui_agent import ToolError
from tui_agent.terminal import pty
from tui_agent.terminal.manager import Launch, WaitOptions
from tui_agent.terminal.steering import Steering
from tui_agent.terminal.waiting import Wait, wait_state

LONG = 60_000  # a window that a test never waits out


async def test_the_result_has_its_fixed_shape(manager):
    done = await manager.exec_command("echo hi; exit 3")
    assert re.fullmatch(
        r"Wall time: \d+\.\d{3} seconds\nProcess exited with code 3\nOutput:\nhi\n", str(done)
    )
    assert "Process running with session ID 2\nNote: waiting for input\nOutput:\n" in str(
        await manager.exec_command("cat")
    )


@pytest.mark.parametrize(
    ("cmd", "output", "code"),
    [
        ("printf 'downloading 99%%\\rok\\033[K\\n'", "ok\n", 0),
        ("printf 'all:\\n\\tcc x.c  \\n'", "all:\n\tcc x.c  \n", 0),
        ("printf '\\033[31m%0500d\\033[0m\\n' 0", "0" * 500 + "\n", 0),
        ("kill -TERM $$", "", 143),
        ("clear; printf 'a\\tb\\n'", "a\tb\n", 0),
    ],
)
async def test_output_and_exit_code(manager, cmd, output, code):
    result = await manager.exec_command(cmd, yield_time_ms=LONG)
    assert (result.output, result.exit_code, result.session_id) == (output, code, None)


async def test_mistakes_say_how_to_mend_them(manager):
    await manager.exec_command("cat")
    for attempt, words in [
        (manager.exec_command("true", workdir="missing"), "missing is not a folder"),
        (manager.exec_command("true", shell="no-such-shell"), "Could not start no-such-shell"),
        (manager.exec_command("true", wait_for="("), "not a valid regular expression"),
        (manager.write_stdin(99), "There is no session 99. Live sessions:\n1: cat"),
        (manager.write_stdin(1, "x" * (9 << 20)), "More than 8 MB"),
    ]:
        with pytest.raises(ToolError, match=words):
            await attempt
    assert (await manager.exec_command("echo fine")).output == "fine\n"


async def test_output_between_calls_is_kept_and_the_exit_is_reported_once(manager, workspace):
    await manager.exec_command("until [ -e go ]; do sleep 0.01; done; echo late", yield_time_ms=0)
    (workspace / "go").touch()
    await until(manager.unreported_exits)
    result = await manager.write_stdin(1)
    assert (result.output, result.exit_code, manager.unreported_exits()) == ("late\n", 0, [])


@pytest.mark.slow
async def test_wait_for_outlasts_a_prompt_and_sees_through_colour(manager):
    cmd = "read -t 0.3; printf 'listening \\033[1mon\\033[0m 80\\n'; sleep 600"
    result = await manager.exec_command(cmd, wait_for=r"listening on \d+$", yield_time_ms=LONG)
    assert (result.output.rstrip(), result.session_id) == ("listening on 80", 1)


async def test_a_wait_for_that_backtracks_for_ever_is_given_up(manager):
    result = await manager.exec_command(
        "printf 'a%.0s' {1..999}; echo b; cat", wait_for=r"(a+)+(a+)+\1\2[cd]", yield_time_ms=LONG
    )
    assert any("too long" in note for note in result.notes)


@pytest.mark.slow
async def test_a_slow_program_is_not_taken_for_one_that_waits(manager):
    with_a_thread_on_stdin = (
        "import os, threading, time\n"
        "threading.Thread(target=os.read, args=(0, 1), daemon=True).start()\n"
        "time.sleep(1)"
    )
    commands = (
        "printf 'working: '; sleep 0.6; sleep 0.2 | cat; echo ok",
        f"python -c '{with_a_thread_on_stdin}'",
    )
    ended = await asyncio.gather(
        *(manager.exec_command(cmd, yield_time_ms=LONG) for cmd in commands)
    )
    assert [(each.output, each.exit_code) for each in ended] == [("working: ok\n", 0), ("", 0)]


async def test_what_is_printed_just_before_a_wait_is_in_the_result(manager, workspace, monkeypatch):
    def overtaken(master):
        (workspace / "go").touch()
        while (state := wait_state(master)) is not Wait.TERMINAL_ONLY:
            pass
        return state

    monkeypatch.setattr(pty, "wait_state", overtaken)
    result = await manager.exec_command(
        "until [ -e go ]; do sleep 0.01; done; echo ready; read", yield_time_ms=LONG
    )
    assert (result.output, result.notes) == ("ready\n", ("waiting for input",))


@pytest.mark.slow
async def test_a_poll_with_no_output_waits_out_its_window(manager):
    await manager.exec_command("cat")
    assert (await manager.write_stdin(1, yield_time_ms=200)).wall_time >= 0.19


async def test_polls_back_off_so_that_two_minutes_take_few_requests(manager):
    await manager.exec_command("sleep 120; echo done", yield_time_ms=0)
    session = manager.find(1)
    assert [session.begin_poll(1) for _ in range(9)] == [1, 1, 2, 4, 8, 16, 32, 60, 60]
    await manager.exec_command("true")
    assert session.begin_poll(1) == 1


async def test_ctrl_c_interrupts(manager):
    await manager.exec_command("echo up; sleep 600", wait_for="up")
    assert (await manager.write_stdin(1, "\x03", yield_time_ms=LONG)).exit_code == 130


@pytest.mark.slow
async def test_a_kill_takes_the_whole_process_tree(manager, workspace):
    await manager.exec_command(
        "trap '' HUP TERM; setsid sleep 600 & (sleep 600 &); echo up; wait", wait_for="up"
    )
    assert (await manager.kill_session(1)).exit_code == 137
    await until(lambda: not processes_in(workspace))


@pytest.mark.slow
@pytest.mark.parametrize(("trap", "code"), [(":", 143), ("trap '' TERM", 137)])
async def test_a_killed_shell_never_goes_on_to_its_next_command(manager, workspace, trap, code):
    cmd = f"{trap}; for _ in {{1..60}}; do sleep 600 & done; echo up; wait -n; : > next"
    started = await asyncio.gather(
        *(manager.exec_command(cmd, wait_for="up", yield_time_ms=LONG) for _ in range(6))
    )
    killed = await asyncio.gather(*(manager.kill_session(result.session_id) for result in started))
    assert [result.exit_code for result in killed] == [code] * 6
    assert not (workspace / "next").exists()


@pytest.mark.slow
async def test_a_kill_takes_what_a_detached_child_starts_when_asked_to_stop(manager, workspace):
    loop = """
        until [ -e trapped ]; do sleep 0.01; done
        trap : TERM
        echo up
        while :; do sleep 600; done
    """
    (workspace / "stubborn").write_text(loop)
    cmd = "(setsid bash stubborn & wait) & trap '' TERM; : > trapped; exec sleep 600"
    await manager.exec_command(cmd, wait_for="up", yield_time_ms=LONG)
    await manager.kill_session(1)
    await until(lambda: not processes_in(workspace))


async def test_a_background_child_outlives_its_command_until_it_is_killed(manager, workspace):
    await manager.exec_command("(until [ -e go ]; do sleep 0.01; done; touch alive; sleep 600) &")
    (workspace / "go").touch()
    await until((workspace / "alive").exists)
    await manager.kill_session(1)
    await until(lambda: not processes_in(workspace))


@pytest.mark.slow
async def test_wait_for_does_not_match_the_echo_of_the_input(manager):
    await manager.exec_command("bash --norc")
    result = await manager.write_stdin(
        1, "sleep 0.2; echo FINISHED\n", wait_for="FINISHED", yield_time_ms=LONG
    )
    assert result.output.count("FINISHED") == 2


@pytest.mark.parametrize(
    "cmd",
    [
        r"printf 'a\033[1;1H'; seq 3000; printf '\033[1;1Hc'",
        r"seq 35; printf '\033[40;1H'; seq 101 135",
    ],
)
async def test_a_cursor_move_loses_no_line(manager, cmd):
    assert "\n2\n3\n4\n" in (await manager.exec_command(cmd, max_output_tokens=20_000)).output


@pytest.mark.slow
async def test_a_cut_rescues_the_error_and_names_a_private_log(manager):
    result = await manager.exec_command(
        "seq 50000; echo 'error: boom'; seq 50000; exit 1", yield_time_ms=LONG
    )
    assert result.output.startswith("1\n2\n") and result.output.endswith("49999\n50000\n")
    assert "line 50001: error: boom\n" in result.output
    assert (
        f"(original token count: {result.original_token_count})\nFull output: {result.log_path}\n"
        in str(result)
    )
    assert result.log_path.read_text().split("\n")[50000] == "error: boom"
    assert stat.S_IMODE(result.log_path.stat().st_mode) == 0o600
    await manager.aclose()
    assert not result.log_path.exists()


async def test_a_long_line_arrives_whole(manager):
    await manager.exec_command("wc -c")
    result = await manager.write_stdin(
        1, "x" * 10_000 + "\n\x04", yield_time_ms=LONG, wait_for=r"\d+\n"
    )
    assert result.output.split()[-1] == "10001"


async def test_a_password_prompt_waits_for_the_user_and_records_nothing(manager):
    session = await manager.start(
        "", ["bash", "-c", 'read -rsp "Password: " p; echo ${#p}'], None, Launch()
    )
    await until(lambda: session.state == "password")
    manager.user_present = True
    steering = Steering(lambda: False)
    waiting = asyncio.create_task(manager.send(session, "", WaitOptions(0, None, 1000, steering)))
    await until(lambda: any(window._expired for window in steering._windows) or waiting.done())
    assert not waiting.done()
    session.set_user_typing(True)
    session.type(b"hunter2\r")
    result = await waiting
    assert (result.output, result.notes) == ("Password: 7\n", ("the user typed in this session",))
    assert session.output.log.cite().read_text() == "Password: 7\n"


async def test_half_a_password_never_reaches_the_program_that_reads_next(manager):
    prompt = "sh -c 'echo $$ > pid; stty -echo; printf Password:; read p'"
    cmd = f"{prompt}; stty echo; echo next; read a; echo got $a"
    session = await manager.start("", ["bash", "-c", cmd], None, Launch())
    await until(lambda: session.state == "password")
    session.set_user_typing(True)
    session.type(b"hun")
    await manager.exec_command("kill -9 $(cat pid)")
    await until(lambda: b"next" in session.output.peek())
    for keys in (b"ter2", b"\r", b"plain\r"):
        session.type(keys)
    assert (await manager.write_stdin(1, yield_time_ms=LONG)).output.endswith(
        "next\nplain\ngot plain\n"
    )


async def test_with_no_user_a_password_prompt_returns_at_once(manager):
    result = await manager.exec_command(
        "python -c 'import getpass; getpass.getpass()'", yield_time_ms=LONG
    )
    assert result.notes == ("waiting for a password, and no user is here to type it",)


async def test_the_models_input_waits_while_the_user_types(manager):
    await manager.exec_command("stty -echo -icanon; cat")
    session = manager.find(1)
    session.set_user_typing(True)
    writing = asyncio.create_task(
        manager.write_stdin(1, "model\n", yield_time_ms=LONG, wait_for="model\n")
    )
    await until(lambda: session.calls)
    session.type(b"user\n")
    await until(lambda: session.output.unread_size)
    session.set_user_typing(False)
    assert (await writing).output == "user\nmodel\n"
