"""The model gets what its next step needs and a way to the rest. A script gets all."""

import json
import re
from pathlib import Path

import pytest

from tests.support.agents import driving
from tests.support.helpers import does, runs, until, write
from tui_agent.terminal import manager
from tui_agent.tools.commands import sessions


async def results_of(workspace, *replies):
    async with driving(workspace, *replies, "Done.") as driver:
        await driver.say()
    return driver.results


@pytest.mark.slow
async def test_an_edit_in_22_files_gives_counts_and_one_hunk(workspace):
    body = "".join(f"value_{n} = compute({n})\n" for n in range(10))
    write(workspace, {f"m{n}.py": f"{body}old_name(1)\n{body}old_name(2)\n" for n in range(22)})
    script = "<eval>for p in list_files(): edit_file(p, 'old_', 'new_', True)</eval>"
    async with driving(workspace, script, "Done.") as driver:
        await driver.say()
    (result,) = driver.results
    assert all(f"changed m{n}.py (+2 −2)" in result for n in range(22))
    assert result.count("+new_name(") == 1
    assert len(result.encode()) < 2500
    assert sum(diff.added for diff in driver.scripts[0].changes) == 44


@pytest.mark.slow
async def test_what_a_script_spelled_out_is_not_echoed(workspace):
    (result,) = await results_of(workspace, "<eval>write_file('a', '''one\ntwo\n''')</eval>")
    assert result.endswith("Changes:\nadded a (+2 −0)")


@pytest.mark.slow
async def test_a_script_gets_a_large_output_whole(workspace):
    write(workspace, {"big.json": json.dumps(list(range(32_000)))})
    script = "<eval>import json\nlen(json.loads(exec_command('cat big.json').output))</eval>"
    (result,) = await results_of(workspace, script)
    assert result.endswith("Output:\n32000")


@pytest.mark.slow
async def test_output_past_the_limit_raises_only_when_a_script_reads_it(workspace):
    script = "<eval>done = exec_command('seq 300000')\nprint(done.exit_code)\ndone.output</eval>"
    (result,) = await results_of(workspace, script)
    assert "Output:\n0\n" in result
    assert "ToolError: The output is past the limit of 1 MB. Read it from /" in result


async def test_a_long_failure_keeps_its_error_its_summary_and_its_log(workspace):
    command = "seq 9000; echo 'error: no semicolon'; seq 9000; echo '1 failed'; exit 1"
    async with driving(workspace, runs(command), "Done.") as driver:
        await driver.say()
        (result,) = driver.results
        log = Path(re.search(r"Full output: (.*)", result)[1]).read_text()
    assert "line 9001: error: no semicolon" in result
    assert result.endswith("1 failed\n")
    assert len(result) < 5000
    assert log.count("\n") == 18_002


@pytest.mark.parametrize(
    "reply", [runs("cat a"), runs("sh -c 'cat a'", max_output_tokens=9000)], ids=["read", "asked"]
)
async def test_output_that_the_model_asked_for_is_whole(workspace, reply):
    text = "".join(f"line {number}\n" for number in range(1400))
    write(workspace, {"a": text})
    (result,) = await results_of(workspace, reply)
    assert result.endswith(f"Output:\n{text}")


async def test_polls_that_name_no_window_wait_ever_longer(workspace, monkeypatch):
    windows = []

    class Recorded(manager.YieldWindow):
        def __init__(self, seconds, *arguments, **options):
            windows.append(seconds)
            super().__init__(0, *arguments, **options)

    monkeypatch.setattr(manager, "YieldWindow", Recorded)
    monkeypatch.setattr(sessions, "GRACE_SECONDS", 0)
    polls = [does("write_stdin", session_id=1) for _ in range(7)]
    await results_of(workspace, runs("sleep 600"), *polls)
    assert windows == [10, 5, 30, 60, 120, 240, 300, 300]


@pytest.mark.slow
async def test_the_news_of_an_exit_has_the_last_lines(workspace):
    job = runs("until [ -e go ]; do sleep 0.01; done; seq 100; exit 3", yield_time_ms=0)
    async with driving(workspace, job, "Waiting.", "Seen.") as driver:
        await driver.say()
        write(workspace, {"go": ""})
        await until(lambda: not driver.engine.sessions.live)
        await driver.say()
    assert re.search(r"exited with code 3\..*\n<output>\n86\n(\d+\n)+100\n", driver.sent())


async def test_the_news_that_the_user_typed_has_the_last_lines(workspace):
    async with driving(workspace, runs("tr a b"), "Waiting.", "Seen.") as driver:
        await driver.say()
        (session,) = driver.engine.sessions.live
        session.type(b"aaa\r")
        await until(lambda: b"bbb" in session.output.peek())
        await driver.say()
    assert "typed in this session. It printed:\n<output>\naaa\nbbb\n</output>" in driver.sent()


async def test_files_that_came_and_went_in_a_temporary_folder_are_no_changes(workspace):
    script = """<eval>
import tempfile
with tempfile.TemporaryDirectory(dir=".") as folder:
    exec_command(f"echo 1 > {folder}/made")
</eval>"""
    (result,) = await results_of(workspace, script)
    assert "succeeded" in result
    assert "Changes:" not in result
