import asyncio
import gc
import os
import signal
import subprocess
import tracemalloc
from pathlib import Path

import pytest

from tests.support.helpers import processes_in, until
from tui_agent import ToolError
from tui_agent.terminal.keeper import process_tree
from tui_agent.terminal.keeper.helper import helper_command
from tui_agent.terminal.output import log

pytestmark = pytest.mark.slow

LONG = 280_000
ROUNDS = int(os.environ.get("TUI_AGENT_TEST_ROUNDS", "4"))


NOISE = "python -c 'import os, random; os.write(1, random.Random(0).randbytes(1_200_000))'"
RESETS = r"\033\\\033[?1049l\033[H\033[2J"  # these end what random bytes began


@pytest.mark.parametrize(
    ("source", "least_tokens"), [("yes", 9_000_000), ("yes | tr -d '\\n'", 1_200_000)]
)
async def test_a_flood_has_flat_memory_and_the_true_tail(manager, source, least_tokens):
    tracemalloc.start()
    # Without OPOST the kernel passes the bytes on several times faster.
    cmd = f"stty -opost -echo; {source} | head -c 12000000; echo END"
    result = await manager.exec_command(cmd, yield_time_ms=LONG)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert result.exit_code == 0 and result.output.rstrip().endswith("END")
    assert peak < 8 << 20 and len(result.output.encode()) <= 80_000
    assert least_tokens <= result.original_token_count <= 18_000_000


async def test_a_flood_of_random_bytes_has_the_true_tail(manager):
    cmd = f"stty -opost -echo; {NOISE}; printf '{RESETS}\\nEND\\n'"
    result = await manager.exec_command(cmd, yield_time_ms=LONG)
    assert result.exit_code == 0 and result.output.rstrip().endswith("END")
    assert len(result.output.encode()) <= 80_000


async def test_past_the_logs_limit_the_tail_and_the_errors_are_still_true(manager, monkeypatch):
    monkeypatch.setattr(log, "LOG_LIMIT", 1 << 20)
    result = await manager.exec_command(
        "seq 200000; echo 'fatal: deep'; seq 200000", yield_time_ms=LONG
    )
    assert "line 200001: fatal: deep" in result.output and result.output.endswith("\n200000\n")
    assert result.log_path.stat().st_size == 1 << 20 and "the log stops early" in result.notes[0]


async def test_the_65th_session_is_refused_with_the_list(manager):
    starts = (manager.exec_command("cat", yield_time_ms=LONG) for _ in range(65))
    started = await asyncio.gather(*starts, return_exceptions=True)
    assert sum(isinstance(result, ToolError) for result in started) == 1
    with pytest.raises(ToolError, match=r"(?s)limit.*\n1: cat.*\n64: cat"):
        await manager.exec_command("true")
    echoed = await manager.write_stdin(1, "alive\n", wait_for="alive\nalive\n", yield_time_ms=LONG)
    assert echoed.output == "alive\nalive\n"


async def test_many_commands_leak_nothing(manager):
    gc.collect()  # or a descriptor that an earlier test left could close between the counts

    async def held_after(commands):
        for _ in range(commands):
            await manager.exec_command("echo x")
        keeper = manager._keeper.start()._process.pid
        await until(lambda: not any(session._pty._master for session in manager.sessions.values()))
        with pytest.raises(
            ToolError
        ):  # its answer shows that the keeper has closed what it passed on
            await manager.exec_command("", workdir="missing")
        descriptors = [len(os.listdir(f"/proc/{pid}/fd")) for pid in (os.getpid(), keeper)]
        return (
            descriptors,
            len(process_tree.children(keeper)),
            len(manager.sessions),
            len(os.listdir(manager.logs)),
        )

    assert await held_after(35) == await held_after(10 * ROUNDS)


async def test_input_that_nobody_reads_blocks_nothing(manager):
    await manager.exec_command("echo up; sleep 600", wait_for="up")
    result = await manager.write_stdin(1, "a line\n" * 200_000)
    assert "the program is not reading" in result.notes[0]
    assert (await manager.exec_command("echo other")).output == "other\n"
    assert (await manager.write_stdin(1, "\x03", yield_time_ms=LONG)).exit_code == 130


async def test_a_dead_keeper_loses_its_sessions_and_the_next_command_works(manager, workspace):
    keeper = int(
        (await manager.exec_command("trap '' HUP; echo $PPID; sleep 600", wait_for=r"\d\n")).output
    )
    assert "python" in Path(f"/proc/{keeper}/comm").read_text()
    os.kill(keeper, signal.SIGKILL)
    assert "was lost" in str(await manager.write_stdin(1, yield_time_ms=LONG))
    await until(lambda: not processes_in(workspace))
    assert (await manager.exec_command("echo again")).output == "again\n"


async def test_a_flood_that_makes_way_for_keys_loses_nothing(manager):
    flood = asyncio.create_task(manager.exec_command("seq 100000", yield_time_ms=LONG))
    while not flood.done():
        manager.make_way_for_key()
        await asyncio.wait([flood], timeout=0.03)
    assert flood.result().log_path.read_text().split() == [str(n) for n in range(1, 100001)]


def guarded(cmd, log):
    guard = helper_command("tui_agent.terminal.keeper.guard_process")
    with log.open("ab") as errors:
        return subprocess.run([*guard, "sh", "-c", cmd], stdout=subprocess.PIPE, stderr=errors)


def test_a_servers_log_has_a_limit_and_keeps_its_end(tmp_path):
    done = guarded("head -c 20000000 /dev/zero >&2; echo last >&2; echo reply", tmp_path / "log")
    log = (tmp_path / "log").read_bytes()
    assert done.stdout == b"reply\n"
    assert len(log) <= 8 << 20 and log.startswith(b"[The log passed") and log.endswith(b"last\n")


def test_a_server_whose_message_never_ends_is_ended(tmp_path):
    assert len(guarded("cat /dev/zero", tmp_path / "log").stdout) <= 64 << 20
    assert (tmp_path / "log").read_text() == "Ended for a message of over 64 MB.\n"
