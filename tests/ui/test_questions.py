"""The plan above the composer, the model's questions, and the choice that ends plan mode."""

import pytest

from tests.support.helpers import does, until
from tests.support.screens import using
from tui_agent.ui import approvals

pytestmark = pytest.mark.slow

ASK = does(
    "ask_user", question="Which [store]?", options=["Postgres", "SQLite, in one file for now"]
)


def plan(done, count=12):
    states = ["completed"] * done + ["in_progress"] + ["pending"] * count
    steps = [{"step": f"step number {n}.", "status": states[n]} for n in range(count)]
    return does("update_plan", plan=steps)


async def choose(user, key):
    await until(lambda: user.app.focused is user.main_view.approvals.view)
    await user.press(key)


async def test_the_steps_near_the_current_one_show_above_the_composer(workspace):
    async with using(workspace, plan(done=5), "Paused.") as user:
        await user.ask()
        await user.sees("✓ step number 4.", "● step number 5.", "○ step number 7.", "5 of 12 done")
        assert "step number 11." not in user.screen


async def test_a_finished_plan_goes_with_the_end_of_its_turn(workspace):
    async with using(workspace, plan(done=1, count=2), "Half.", plan(2, count=2), "All.") as user:
        await user.ask()
        await user.sees("1 of 2 done")
        await user.ask()
        await until(lambda: "of 2 done" not in user.screen)


async def test_a_digit_chooses_an_option_and_typing_answers_in_the_users_own_words(workspace):
    again = does("ask_user", question="Sure?", options=["Yes"])
    async with using(workspace, ASK, again, "Done.") as user:
        await user.send("go")
        await user.sees("The model asks", "Which [store]?", "1 Postgres", "2 SQLite, in one file")
        await choose(user, "2")
        await user.sees("1 Yes", "SQLite, in one file for now")  # which its row has whole
        await until(lambda: user.app.focused is user.main_view.approvals.view)
        await user.burst(*"no", "enter")
        await user.sees("Done.")
    answers = [request.messages[-1].text for request in user.gateway.requests[1:]]
    assert answers == ["The user chose: SQLite, in one file for now", "no"]


async def test_the_plan_is_edited_and_then_goes_ahead(workspace, monkeypatch):
    async def edit_text(_app, _terminal, text):
        return text.replace("Do it", "Do it well")

    monkeypatch.setattr(approvals, "edit_text", edit_text)
    async with using(workspace, "1. Do it.", "Done.", mode="plan") as user:
        await user.ask()
        await user.sees("Go ahead with the plan?", "1 Go ahead in auto", "3 Keep planning")
        await choose(user, "e")
        await user.sees("Do it well.")
        await choose(user, "1")
        await user.sees("Done.", "─ auto")
    assert user.gateway.requests[-1].messages[-1].text.endswith("1. Do it well.")
