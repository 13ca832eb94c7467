"""The model's list of steps, its questions to the user, and the choice that ends plan mode."""

import json
import subprocess

import pytest

from tests.support.agents import driving
from tests.support.helpers import COMMAND, does, until
from tests.support.playing import playing
from tests.support.server import Say
from tui_agent.engine import Answer

PLAN = [
    {"step": "Read « cart.py »", "status": "completed"},
    {"step": "Fix <total> & test", "status": "in_progress"},
]


def steps(driver):
    return [{"step": each.step, "status": each.status} for each in driver.engine.status.plan]


def tool_names(request):
    return {tool.name for tool in request.tools}


async def test_the_plan_is_in_the_status(workspace):
    cases = [
        does("update_plan", plan=PLAN),
        does("update_plan", plan=json.dumps(PLAN)),
        does("TodoWrite", todos=[{"content": s["step"], "status": s["status"]} for s in PLAN]),
        f"<eval>update_plan({PLAN!r})</eval>",
    ]
    async with playing(workspace) as model:
        for reply in cases:
            await model.call("update_plan", plan=[])
            await model.play(reply)
            assert steps(model.driver) == PLAN, reply


async def test_the_plan_survives_compaction_word_for_word(workspace):
    replies = (does("update_plan", plan=PLAN), "Long talk. " * 99, "More talk.", "NOTES")
    async with driving(workspace, *replies) as driver:
        await driver.say()
        await driver.say()
        driver.engine.compact()
        await driver.engine.idle()
    summary = driver.journal.context[0].text
    assert summary.endswith("- [completed] Read « cart.py »\n- [in_progress] Fix <total> & test")


async def test_the_plan_is_resumed_and_undone_with_its_turn(workspace):
    async with driving(workspace, does("update_plan", plan=PLAN), "Done.") as driver:
        end = await driver.say()
    async with driving(workspace, resume=end.conversation) as resumed:
        assert steps(resumed) == PLAN
        await resumed.engine.apply_undo(await resumed.engine.plan_undo())
        assert steps(resumed) == []


@pytest.mark.slow
def test_run_prints_the_plan_and_offers_no_question(workspace, server):
    server.replies = [Say(calls=[("update_plan", {"plan": PLAN})]), "Done."]
    command = [COMMAND, "run", "--json", "--base-url", server.url, "--model", "m", "go"]
    done = subprocess.run(command, cwd=workspace, stdin=subprocess.DEVNULL, capture_output=True)
    assert {"type": "plan", "plan": PLAN} in map(json.loads, done.stdout.splitlines())
    assert "ask_user" not in json.dumps(server.requests[0].body["tools"])


async def test_the_user_chooses_an_option(workspace):
    ask = does("ask_user", question="Which?", options=["Postgres", "SQLite"])
    async with driving(workspace, ask, "Done.") as driver:
        driver.engine.submit("go")
        question = await driver.question()
        assert (question.question.text, question.options) == ("Which?", ("Postgres", "SQLite"))
        driver.engine.answer(question, Answer("option", "SQLite"))
        await driver.end()
    assert driver.results == ["The user chose: SQLite"]


async def test_a_message_answers_a_question(workspace):
    async with driving(workspace, does("ask_user", question="Which?"), "Done.") as driver:
        driver.engine.submit("go")
        await driver.question()
        await driver.say("Neither, use files.")
    assert driver.sent().endswith("in the next message.\nNeither, use files.")


@pytest.mark.slow
async def test_a_subagent_can_ask_nothing(workspace):
    replies = ("<eval>agent('x')</eval>", does("ask_user", question="Which?"), "Sub.", "Done.")
    async with driving(workspace, *replies) as driver:
        await driver.say()
    assert "ask_user" in tool_names(driver.requests[0])
    assert not {"ask_user", "update_plan"} & tool_names(driver.requests[1])
    assert "No user is here to ask." in driver.sent(2)


async def test_a_conversation_resumed_with_no_user_is_offered_no_question(workspace):
    async with driving(workspace, "Done.") as driver:
        end = await driver.say()
    async with driving(workspace, "Done.", resume=end.conversation, user_present=False) as resumed:
        await resumed.say()
    assert "ask_user" not in tool_names(resumed.requests[0])


@pytest.mark.parametrize("mode", ["auto", "ask"])
async def test_a_plan_goes_ahead_in_the_mode_that_the_user_chooses(workspace, mode):
    async with driving(workspace, "1. Do it.", "Done.", mode="plan") as driver:
        await driver.say()
        driver.engine.answer(await driver.question(), Answer("option", f"Go ahead in {mode}"))
        await until(lambda: len(driver.requests) == 2)
        assert driver.engine.status.mode == mode
    assert f"Mode: {mode}" in driver.sent()
    assert driver.sent().endswith("Go ahead with the plan.")


async def test_an_edited_plan_is_sent_as_the_user_left_it(workspace):
    async with driving(workspace, "1. Do it.", "Done.", mode="plan") as driver:
        await driver.say()
        question = await driver.question()
        assert question.editable == "1. Do it."
        driver.engine.answer(question, Answer("edited", "1. Do it well.\n"))
        driver.engine.answer(await driver.question(), Answer("option", "Go ahead in auto"))
        await until(lambda: len(driver.requests) == 2)
    assert driver.sent().endswith("as I have edited it:\n\n1. Do it well.")


@pytest.mark.parametrize("how", ["keep planning", "interrupt", "mode", "new conversation"])
async def test_the_choice_goes_away_and_starts_nothing(workspace, how):
    async with driving(workspace, "1. Do it.", mode="plan") as driver:
        engine = driver.engine
        await driver.say()
        question = await driver.question()
        if how == "keep planning":
            engine.answer(question, Answer("option", "Keep planning"))
        elif how == "interrupt":
            engine.interrupt()
        elif how == "mode":
            engine.set_mode("plan")
        else:
            await engine.switch(None)
        await until(lambda: not engine.approvals)
        assert (engine.status.mode, engine.status.busy) == ("plan", False)
