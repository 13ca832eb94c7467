"""What macOS gets. The helpers run with an empty /proc, and this process pretends to have none."""

import asyncio
import os
import subprocess
import sys

import pytest

from tests.support.helpers import need_sandbox, processes_in, until
from tui_agent import SessionManager
from tui_agent.terminal.keeper import process_tree
from tui_agent.terminal.keeper.helper import helper_command
from tui_agent.terminal.keeper.keeper import Keeper

pytestmark = pytest.mark.slow

LONG = 60_000
NO_PROC = "bwrap --dev-bind / / --tmpfs /proc --chdir /".split()
JOB = "trap '' HUP; sleep 600 &"  # as under nohup


@pytest.fixture
async def manager(workspace, monkeypatch):
    need_sandbox()
    monkeypatch.setattr(process_tree, "HAS_PROC", False)
    async with SessionManager(workspace) as made:
        made._keeper = Keeper(NO_PROC)
        yield made


async def test_a_quick_commands_output_is_whole(manager):
    result = await manager.exec_command("ls /proc; seq 3; exit 4", yield_time_ms=LONG)
    assert (result.output, result.exit_code) == ("1\n2\n3\n", 4)


async def test_a_repl_does_not_take_its_whole_window(manager):
    started = await manager.exec_command("python -q", yield_time_ms=LONG)
    answered = await manager.write_stdin(1, "6 * 7\n", yield_time_ms=LONG)
    assert started.notes == answered.notes == ("waiting for input",)
    assert answered.output == "6 * 7\n42\n>>> "
    assert started.wall_time + answered.wall_time < LONG / 1000


async def test_a_question_is_seen_by_its_mark(manager):
    result = await manager.exec_command("read -p 'Go on? [y/n] '", yield_time_ms=LONG)
    assert result.notes == ("waiting for input",)


async def test_a_password_prompt_is_seen(manager):
    result = await manager.exec_command("read -sp Password:", yield_time_ms=LONG)
    assert result.notes == ("waiting for a password, and no user is here to type it",)


async def test_a_quiet_program_with_no_prompt_is_not_waiting(manager):
    commands = (f"printf 'building{end}'; sleep 0.5" for end in ("\\n", "...", " 40%%"))
    ended = await asyncio.gather(
        *(manager.exec_command(cmd, yield_time_ms=LONG) for cmd in commands)
    )
    assert [result.exit_code for result in ended] == [0, 0, 0]


@pytest.mark.parametrize("cmd", [f"{JOB} echo up; wait", f"{JOB} echo up"])
async def test_a_kill_takes_the_process_group(manager, workspace, cmd):
    await manager.exec_command(cmd, wait_for="up", yield_time_ms=LONG)
    assert processes_in(workspace)
    await manager.kill_session(1)
    await until(lambda: not processes_in(workspace))


async def test_a_background_job_does_not_outlive_the_app(manager, workspace):
    assert (await manager.exec_command(JOB, yield_time_ms=LONG)).exit_code == 0
    assert processes_in(workspace)
    await manager.aclose()
    await until(lambda: not processes_in(workspace))


async def test_a_guarded_server_ends_when_the_app_dies(workspace):
    need_sandbox()
    server = ["sh", "-c", f"cd {workspace}; sleep 600 & echo up; wait"]
    guard = [*helper_command("tui_agent.terminal.keeper.guard_process"), *server]
    app = "import subprocess, sys; subprocess.Popen(sys.argv[1:]); input()"
    command = [*NO_PROC, sys.executable, "-S", "-c", app, *guard]
    pipe = subprocess.PIPE
    with subprocess.Popen(command, stdin=pipe, stdout=pipe) as running:
        assert running.stdout.readline() == b"up\n" and processes_in(workspace)
        running.stdin.write(b"\n")
    await until(lambda: not processes_in(workspace))


async def test_a_captured_program_that_is_cancelled_as_it_starts_is_killed(manager, workspace):
    keeper = manager._keeper
    for _ in range(20):
        starting = keeper.spawn_captured(["sleep", "600"], str(workspace), os.environ)
        task = asyncio.create_task(starting)
        await asyncio.sleep(0)  # the request goes out, and the kill will follow it at once
        task.cancel()
        await asyncio.wait([task])
    await until(lambda: not keeper.start()._running)
    await until(lambda: not processes_in(workspace))
