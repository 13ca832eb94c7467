"""Undo takes back the agent's changes, keeps the user's, and lists what may be either's."""

import errno
import os
import re
import signal
import subprocess
import sys

import pytest

from tests.sandbox.rig import meanwhile, step
from tests.support.agents import driving, redo, undo
from tests.support.helpers import ROOT, does, runs, until, write
from tests.support.trees import tree_of
from tui_agent.base.errors import AgentError, StoreError
from tui_agent.changes.checkpoints.checkpoints import Checkpoints
from tui_agent.history.database import Store
from tui_agent.workspace.atomic_writes import Drafts

WAIT_FOR_GO = "until [ -e ../go ]; do sleep 0.01; done"
LINES = "".join(f"{number}\n" for number in range(10))


def texts(workspace):
    return {path.name: path.read_text() for path in workspace.iterdir()}


def listed(plan):
    return [item.path for item in plan.listed]


def full_disk(*_, **__):
    raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))


@pytest.mark.slow
async def test_what_the_user_edits_while_the_model_thinks_stays(workspace):
    write(workspace, {"a.txt": LINES, "b.txt": "b"})

    def edit():
        text = (workspace / "a.txt").read_text().replace("9\n", "user\n")
        write(workspace, {"a.txt": text, "b.txt": "user", "notes.md": "user"})

    first = does("edit_file", path="a.txt", old="0\n", new="agent\n")
    script = "<eval>open('by-script', 'w').write('x')</eval>"
    async with driving(workspace, first, runs("true"), meanwhile(edit, script), "done") as driver:
        await driver.say()
        assert driver.journal.entries[-1].changes.paths == ("a.txt", "by-script")
        after = texts(workspace)
        assert listed(await undo(driver)) == []
        merged = LINES.replace("9\n", "user\n")
        assert texts(workspace) == {"a.txt": merged, "b.txt": "user", "notes.md": "user"}
        await redo(driver)
    assert texts(workspace) == after


@pytest.mark.slow
async def test_what_changes_while_a_command_runs_is_listed_and_can_be_spared(workspace):
    edit = does("write_file", path="edited", content="1")
    command = step(f"touch ours; {WAIT_FOR_GO}")
    async with driving(workspace, edit, command, "done", "next") as driver:
        driver.engine.submit("go")
        await until((workspace / "ours").exists)
        write(workspace, {"notes.md": "user", "../go": ""})
        await driver.end()
        plan = await driver.engine.plan_undo()
        assert listed(plan) == ["notes.md", "ours"]
        await driver.engine.apply_undo(plan.sparing({"notes.md"}))
        await driver.say()
    assert texts(workspace) == {"notes.md": "user"}
    assert "kept these as they were: notes.md" in driver.sent()


@pytest.mark.slow
@pytest.mark.parametrize("how", ["{job}", "nohup sh -c '{job}' >/dev/null 2>&1 & sleep 0.1"])
async def test_what_a_job_does_after_the_turn_is_listed_with_it(workspace, how):
    write(workspace, {"a": "1"})
    job = runs(how.format(job=f"{WAIT_FOR_GO}; rm a"), yield_time_ms=300)
    async with driving(workspace, job, "done") as driver:
        await driver.say()
        write(workspace, {"../go": ""})
        await until(lambda: not (workspace / "a").exists() and not driver.engine.sessions.live)
        [item] = (await undo(driver)).listed
    assert (item.path, item.doubt) == ("a", "after the turn, while a session ran")
    assert texts(workspace) == {"a": "1"}


@pytest.mark.slow
async def test_an_undo_beside_a_live_session_is_not_taken_for_its_work(workspace):
    replies = [runs(WAIT_FOR_GO, yield_time_ms=0), "one", runs("touch a"), "two"]
    async with driving(workspace, *replies) as driver:
        await driver.say()
        await driver.say()
        assert (await undo(driver)).files == ["a"]
        assert (await undo(driver)).files == []


async def test_a_conflict_asks_and_redo_brings_back_what_was_overwritten(workspace):
    write(workspace, {"a": "0"})
    async with driving(workspace, does("write_file", path="a", content="1"), "done") as driver:
        await driver.say()
        write(workspace, {"a": "user"})
        assert (await undo(driver)).conflicts == ["a"]
        assert texts(workspace) == {"a": "0"}
        await redo(driver)
    assert texts(workspace) == {"a": "user"}


async def test_what_a_formatting_hook_changes_goes_with_the_edit(workspace, home):
    hooks = '{"PostToolUse": [{"hooks": [{"type": "command", "command": "echo tidy > a"}]}]}'
    write(home, {".config/tui-agent/hooks.json": hooks})
    async with driving(workspace, does("write_file", path="a", content="1"), "done") as driver:
        await driver.say()
        assert texts(workspace) == {"a": "tidy\n"}
        assert (await undo(driver)).conflicts == []
    assert texts(workspace) == {}


@pytest.mark.slow
async def test_the_users_edits_between_turns_are_known(workspace):
    write(workspace, {".gitignore": "*.log"})
    replies = [runs("touch a"), "one", runs("touch b"), "two", "three", "four"]
    async with driving(workspace, *replies) as driver:
        await driver.say()
        await driver.say()
        write(workspace, {"mine": "", "debug.log": ""})
        await undo(driver)
        await driver.say()
        await driver.say()
    assert re.findall("program changed: (.*)", driver.sent()) == ["mine."]


@pytest.mark.slow
async def test_with_no_checkpoint_a_command_asks_first(workspace, monkeypatch):
    monkeypatch.setattr(Checkpoints, "take", full_disk)
    replies = [step("touch a"), step("touch b"), step("touch c"), "done"]
    async with driving(workspace, *replies, mode="auto", answers=["no", "once"]) as driver:
        await driver.say()
        assert (await undo(driver)).missed
    assert [each.question.text for each in driver.asked] == ["No space left on device"] * 2
    assert sorted(texts(workspace)) == ["b", "c"]


@pytest.mark.slow
@pytest.mark.parametrize("what", ["a file", "the store"])
async def test_after_a_full_disk_the_same_turn_is_undone(workspace, monkeypatch, what):
    def no_room(*_):
        raise StoreError("database or disk is full")

    write(workspace, {"a": "0"})
    replies = [runs("echo 1 > first"), "one", runs("echo 2 > a; echo 2 > b"), "two"]
    async with driving(workspace, *replies) as driver:
        await driver.say("one")
        before = texts(workspace)
        await driver.say("two")
        after = texts(workspace)
        plan = await driver.engine.plan_undo()
        with monkeypatch.context() as patch:
            if what == "a file":
                patch.setattr(Drafts, "write", full_disk)
                assert await driver.engine.apply_undo(plan) == {"a": "No space left on device"}
            else:
                patch.setattr(Store, "append", no_room)
                with pytest.raises(AgentError, match="disk is full"):
                    await driver.engine.apply_undo(plan)
        assert ((await undo(driver)).request, texts(workspace)) == ("two", before)
        await redo(driver)
    assert texts(workspace) == after


UNDO_AND_DIE = """
import asyncio, os, pathlib, signal, sys
from tests.support.agents import driving, undo

def die_halfway(event, arguments, renames=iter(range(50))):
    if event == "os.rename" and str(arguments[1]).endswith(".txt") and next(renames, None) is None:
        os.kill(os.getpid(), signal.SIGKILL)

async def main():
    async with driving(pathlib.Path(sys.argv[1]), resume=sys.argv[2]) as driver:
        sys.addaudithook(die_halfway)
        await undo(driver)

asyncio.run(main())
"""


@pytest.mark.slow
async def test_an_undo_that_was_killed_halfway_is_named_and_can_be_finished(workspace):
    write(workspace, {f"{number}.txt": "old" for number in range(100)})
    before = tree_of(workspace)
    command = step("for name in *.txt; do echo new > $name; done")
    async with driving(workspace, command, "done", user_present=False) as driver:
        conversation = (await driver.say()).conversation
    after = tree_of(workspace)
    killed = subprocess.run([sys.executable, "-c", UNDO_AND_DIE, workspace, conversation], cwd=ROOT)
    assert killed.returncode == -signal.SIGKILL
    assert list(texts(workspace).values()).count("old") == 50
    async with driving(workspace) as other:
        assert f"--resume {conversation}" in str(other.engine.transcript)
    async with driving(workspace, resume=conversation) as resumed:
        assert "The last /undo was cut short" in str(resumed.engine.transcript)
        await undo(resumed)
        assert tree_of(workspace) == before
        await redo(resumed)
    assert tree_of(workspace) == after
