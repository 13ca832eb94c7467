"""Hooks together with other agents' tool names, plans, questions, fetch, undo and the guard."""

import pytest

from tests.hooks.test_hooks import GUARD, RECORD, hook, project_hooks, recorded
from tests.support.agents import driving
from tests.support.helpers import commit_all, does, need_sandbox, until
from tui_agent.engine import Answer
from tui_agent.settings.config import SandboxConfig

TRUSTING = {"answers": ["once"]}


async def test_a_guard_sees_a_call_that_comes_under_another_name(workspace):
    project_hooks(workspace, PreToolUse=hook(GUARD, "Bash|Write"))
    replies = [
        does("Bash", command="touch forbidden"),
        does("shell", command=["bash", "-lc", "touch forbidden"]),
        does("Write", file_path="forbidden", content=""),
    ]
    async with driving(workspace, *replies, "done", **TRUSTING) as driver:
        await driver.say()
    assert ["A hook blocked this." in result for result in driver.results] == [True] * 3
    assert not (workspace / "forbidden").exists()


@pytest.mark.slow
async def test_a_plan_has_claude_codes_name_and_shape(workspace):
    project_hooks(workspace, PostToolUse=hook(RECORD, "TodoWrite"))
    reply = does("update_plan", plan=[{"step": "Read", "status": "in_progress"}])
    async with driving(workspace, reply, "done", **TRUSTING) as driver:
        await driver.say()
    [event] = recorded(workspace)
    assert event["tool_input"] == {"todos": [{"content": "Read", "status": "in_progress"}]}


async def ask_and_answer(workspace):
    """Runs a turn with one question, which is answered once a hook has recorded it."""
    reply = does("ask_user", question="Which?", options=["Red"])
    async with driving(workspace, reply, "done", **TRUSTING) as driver:
        driver.engine.submit("go")
        await until(lambda: any("Which?" in str(event) for event in recorded(workspace)))
        driver.engine.answer(await driver.question(), Answer("option", "Red"))
        await driver.end()


async def test_a_question_has_claude_codes_name_and_shape(workspace):
    project_hooks(workspace, PreToolUse=hook(RECORD, "AskUserQuestion"))
    await ask_and_answer(workspace)
    [event] = recorded(workspace)
    question = {"question": "Which?", "options": [{"label": "Red"}]}
    assert event["tool_input"] == {"questions": [question]}


async def test_a_notification_does_not_call_a_question_a_permission(workspace):
    project_hooks(workspace, Notification=hook(RECORD, "permission_prompt"))
    await ask_and_answer(workspace)
    messages = [event["message"] for event in recorded(workspace)]
    assert "tui-agent needs your answer. The model asks: Which?" in messages


@pytest.mark.parametrize("redo", [False, True])
async def test_what_a_hook_said_at_the_start_outlasts_an_undo(workspace, redo):
    project_hooks(workspace, SessionStart=hook("echo USE TABS"))
    async with driving(workspace, "one", "two", **TRUSTING) as driver:
        engine = driver.engine
        await driver.say()
        await engine.apply_undo(await engine.plan_undo())
        if redo:
            await engine.apply_undo(await engine.plan_redo())
        await driver.say()
    assert driver.sent().count("USE TABS") == 1


@pytest.mark.slow
async def test_what_a_hook_writes_to_gits_config_is_set_aside(workspace):
    need_sandbox("landlock")
    project_hooks(workspace, Stop=hook("git config alias.s status"))
    commit_all(workspace)
    sandbox = SandboxConfig(kind="landlock")
    async with driving(workspace, "done", mode="auto", sandbox=sandbox, **TRUSTING) as driver:
        await driver.say()
    assert "Set aside what was done to .git/config" in driver.notices
