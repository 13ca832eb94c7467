"""The app runs a goal's check, and sends the model back until it passes."""

import asyncio
import os

import pytest

from tests.conversation.proof import shop
from tests.conversation.proof.shop import FIX, TEST
from tests.support.agents import driving, undo
from tests.support.helpers import does, need_sandbox, runs, until
from tui_agent.agent.task_run import TaskRun
from tui_agent.base.folders import state_folder
from tui_agent.engine import Goal
from tui_agent.loop.events import TurnEnd
from tui_agent.settings.config import LimitsConfig

pytestmark = pytest.mark.slow


async def test_a_claim_is_checked_in_the_sandbox(workspace):
    need_sandbox()
    async with driving(shop.make(workspace), "Done.", FIX, "Now done.", mode="auto") as driver:
        driver.engine.set_goal("Mend the price", TEST)
        end = await driver.say()
        assert driver.engine.status.goal == Goal("Mend the price", TEST, "met", 2)
        sessions = driver.engine.sessions.sessions.values()
        assert [(each.command, each.origin.confinement) for each in sessions] == [
            (TEST, "workspace")
        ] * 2
        await undo(driver)
        assert driver.engine.status.goal is None
    assert (end.reason, end.verdict, end.text, driver.asked) == ("done", "passed", "Now done.", [])
    assert f"the app runs `{TEST}`" in driver.sent(0)
    assert "exited with code 1.\n<output>\nwrong\n</output>" in driver.sent(1)


async def test_three_rounds_with_no_change_end_it(workspace):
    causes = {
        "no-such-check": "a command was not found",
        f"{TEST} | cat": "exited with code 1",
        "no-such-check | tail": "a command was not found",
        f"{TEST}\necho checked": "exited with code 1",
        "read answer": "exited with code 1",
    }
    async with driving(shop.make(workspace), *["Done."] * 3 * len(causes)) as driver:
        for command, cause in causes.items():
            driver.engine.set_goal("", command)
            end = await driver.say()
            assert (end.reason, end.verdict, end.steps) == ("unmet", "failed", 3), command
            assert cause in end.error, command
    assert "You have changed no file in this round." in driver.sent()


async def test_a_check_that_hangs_is_ended_and_has_failed(workspace):
    async with driving(workspace, *["Done."] * 3, limits=LimitsConfig(check_seconds=0.1)) as driver:
        driver.engine.set_goal("", "sleep 600")
        end = await driver.say()
        assert not driver.engine.sessions.live
    assert (end.reason, end.verdict) == (
        "unmet",
        "failed",
    ) and "was ended at its limit" in end.error


async def test_a_turn_that_a_job_starts_cannot_break_a_met_goal(workspace):
    job = runs("read line", yield_time_ms=0, notify=True)
    spoil = does("write_file", path="price.py", content="0")
    work = [job, FIX, "Done.", spoil, *["Done."] * 4]
    async with driving(shop.make(workspace), *work) as driver:
        driver.engine.set_goal("", TEST)
        assert (await driver.say()).reason == "done"
        await driver.engine.sessions.live[0].kill()
        await until(lambda: driver.engine.status.goal.state == "unmet")


async def test_a_job_that_ends_in_the_last_round_leaves_the_run_unmet(workspace):
    job = runs("until [ -e ../go ]; do sleep 0.02; done", yield_time_ms=0, notify=True)
    work = [job, "<eval>\ngive_up('No.')\n</eval>", "Sorry.", "The job has ended."]
    async with driving(workspace, *work) as driver:
        engine = driver.engine
        engine.set_goal("", "touch ../go; read line < ../end; false")
        os.mkfifo(workspace.parent / "end")
        run = asyncio.create_task(TaskRun(engine, print).follow(lambda: engine.submit("go")))
        await until(lambda: len(engine.sessions.sessions) == 2 and len(engine.sessions.live) == 1)
        await asyncio.to_thread((workspace.parent / "end").write_text, "\n")
        end = await run
    assert (end.reason, end.text) == ("unmet", "The job has ended.")


async def test_an_undo_does_not_bring_back_a_cleared_goal(workspace):
    async with driving(workspace, "One.", "Two.", max_steps=1) as driver:
        driver.engine.set_goal("", TEST)
        await driver.say()
        await driver.say()
        await driver.engine.change_goal("cleared")
        await undo(driver)
        assert driver.engine.status.goal.state == "cleared"


async def test_the_model_can_give_up(workspace):
    work = ["<eval>\ngive_up('The service is gone.')\n</eval>", "Sorry."]
    async with driving(shop.make(workspace), *work) as driver:
        driver.engine.set_goal("", TEST)
        end = await driver.say()
    assert (end.reason, end.text) == ("unmet", "Sorry.")
    assert end.error.endswith("gave up: The service is gone.")


async def test_a_goal_outlasts_its_limit_a_pause_a_resume_and_a_compaction(workspace):
    async with driving(shop.make(workspace), "Done.", "Half.", "Hello.", max_steps=2) as driver:
        driver.engine.set_goal("Mend the price", TEST)
        assert (await driver.say()).reason == "step_limit"
        await driver.engine.change_goal("paused")
        assert (await driver.say()).verdict == ""
        assert "set the goal aside" in driver.sent()
        await driver.engine.change_goal("active")
    async with driving(workspace, "A summary.", FIX, "Done.", resume=driver.journal.id) as driver:
        driver.engine.compact()
        await driver.engine.idle()
        assert "Your goal: Mend the price" in driver.journal.context[0].text
        assert (await driver.say()).verdict == "passed"
        assert driver.engine.status.goal.state == "met"


async def test_a_secret_in_the_command_is_used_but_neither_sent_nor_stored(workspace, monkeypatch):
    secret = "made-up-Zq81xLw0Pd73kTn5"
    monkeypatch.setenv("SHOP_TOKEN", secret)
    async with driving(workspace, "Done.") as driver:
        driver.engine.pursue_goal("", f"test $SHOP_TOKEN = {secret}")
        assert (await driver.end()).verdict == "passed"
        await driver.engine.change_goal("active")
    assert secret not in driver.sent()
    stored = b"".join(path.read_bytes() for path in state_folder().rglob("*") if path.is_file())
    assert b"= [secret:SHOP_TOKEN]" in stored and secret.encode() not in stored
    async with driving(workspace, "Done.", resume=driver.journal.id) as driver:
        end = await driver.say()
        assert not driver.engine.sessions.sessions
    assert end.reason == "unmet" and "the secret in it was not stored" in end.error


async def test_a_fresh_agent_that_cannot_write_judges_a_goal_with_no_command(workspace):
    need_sandbox()
    judge = [runs("touch judged"), "It is MET only in words.\nNOT MET"]
    work = ["Done.", *judge, FIX, "Done now.", "It holds.\n**MET**"]
    async with driving(shop.make(workspace), *work) as driver:
        driver.engine.set_goal("The price is right")
        end = await driver.say("private words")
        assert driver.engine.status.goal.state == "met"
    assert (end.reason, end.text) == ("done", "Done now.")
    assert "private words" not in driver.sent(1)
    assert "Read-only" in driver.sent(2)
    assert "only in words" in driver.sent(3)


async def test_an_interrupt_ends_the_check_and_keeps_the_goal(workspace):
    async with driving(workspace, "Done.") as driver:
        driver.engine.set_goal("", "sleep 600")
        driver.engine.submit("go")
        await until(lambda: driver.engine.sessions.live)
        driver.engine.interrupt()
        assert (await driver.end()).reason == "interrupted"
        assert driver.engine.status.goal.state == "active"
        assert not driver.engine.sessions.live


@pytest.mark.parametrize("notify", [False, True])
async def test_the_time_limit_ends_a_command_and_gets_a_summary(workspace, notify):
    job = runs("sleep 600", yield_time_ms=0 if notify else 600_000, notify=notify)
    work = [job, *["Waiting."] * notify, "Half done."]
    async with driving(workspace, *work, max_time=600) as driver:
        driver.engine.submit("go")
        await until(lambda: driver.engine.sessions.live and driver.engine.status.busy != notify)
        driver.engine._conversation._turns.time_limit._expire()
        await until(lambda: not driver.engine.sessions.live)
        end = await driver.end()
    assert (end.reason, end.text) == ("step_limit", "Half done.")
    assert end.limit == "The time limit of 10 min 0 s is reached."
    assert not driver.requests[-1].allow_calls


async def test_a_time_limit_that_comes_as_a_turn_ends_still_ends_its_job(workspace):
    job = runs("sleep 600", yield_time_ms=0, notify=True)
    async with driving(workspace, job, "Waiting.", "Half done.", max_time=600) as driver:
        limit = driver.engine._conversation._turns.time_limit
        driver.engine.events.subscribe(lambda each: isinstance(each, TurnEnd) and limit._expire())
        await driver.say()
        await until(lambda: len(driver.requests) == 3)
        assert (await driver.end()).reason == "step_limit"
