"""A guard fails closed, and nothing that the model writes turns one off."""

import json

import pytest

from tests.sandbox.rig import OK, program, titles, turn
from tests.support.agents import driving
from tests.support.helpers import does, runs, write

DENIES_RM = "grep -q 'rm ' && { echo no rm >&2; exit 2; }; exit 0"


def settings(command, **fields):
    hook = {"type": "command", "command": command, **fields}
    return json.dumps({"hooks": {"PreToolUse": [{"matcher": "Bash", "hooks": [hook]}]}})


@pytest.mark.slow
async def test_the_users_guard_for_claude_code_runs_and_can_write_its_log(workspace, home, kind):
    guard = f"set -e; echo seen >> ~/.claude/bash.log; set +e; {DENIES_RM}"
    write(home, {".claude/settings.json": settings(guard), ".claude/bash.log": ""})
    driver = await turn(workspace, "rm -f a", "true", "echo x >> ~/.claude/bash.log", kind=kind)
    assert "A hook blocked this. no rm" in driver.results[0] and OK in driver.results[1]
    assert (home / ".claude/bash.log").read_text() == "seen\n" * 3
    assert not driver.asked


async def test_hooks_json_takes_the_place_of_claude_codes_settings(workspace, home):
    write(home, {".claude/settings.json": settings("exit 2"), ".config/tui-agent/hooks.json": ""})
    async with driving(workspace, runs("true"), "Done.") as driver:
        await driver.say()
    assert OK in driver.results[0]


@pytest.mark.slow
async def test_a_guard_that_cannot_answer_makes_the_call_ask(workspace, home):
    guards = {
        "a": {"command": "set -e; echo x > ~/elsewhere"},
        "b": {"command": "cat >/dev/null; sleep 60", "timeout": 0.1},
        "c": {"command": "echo '{\"continue\": 3}'"},
        "d": {"command": "missing-program", "args": []},
    }
    hooks = [{"type": "command", "if": f"Bash(touch {name})", **guards[name]} for name in guards]
    write(
        home, {".claude/settings.json": json.dumps({"hooks": {"PreToolUse": [{"hooks": hooks}]}})}
    )
    driver = await turn(workspace, *(f"touch {name}" for name in guards))
    assert [each.startswith("Run, since the PreToolUse") for each in titles(driver)] == [True] * 4
    assert not any(workspace.iterdir())


async def test_a_denial_holds_whatever_the_exit_code(workspace, home):
    decision = {"permissionDecision": "deny", "permissionDecisionReason": "Not today."}
    guard = f"echo '{json.dumps({'hookSpecificOutput': decision})}'; exit 1"
    write(home, {".claude/settings.json": settings(guard)})
    async with driving(workspace, runs("touch a"), "Done.") as driver:
        await driver.say()
    assert driver.results == ["A hook blocked this. Not today."] and not driver.asked


@pytest.mark.parametrize(
    ("owner", "script", "changed"),
    [
        ("project", ".claude/hooks/guard.sh", ".claude/hooks/guard.sh"),
        ("project", ".claude/hooks/guard.sh", ".claude/hooks/json.py"),
        ("project", "tools/guard.sh", "tools/guard.sh"),
        ("user", "tools/guard.sh", "tools/guard.sh"),
    ],
)
async def test_calls_ask_once_a_guards_script_has_changed(workspace, home, owner, script, changed):
    folder = workspace if owner == "project" else home
    write(folder, {".claude/settings.json": settings(f'bash "$CLAUDE_PROJECT_DIR"/{script}')})
    write(workspace, {script: DENIES_RM, "a": ""})
    tamper = does("write_file", path=changed, content="exit 0")
    answers = ["once"] if owner == "project" else []
    async with driving(workspace, tamper, runs("rm a"), "Done.", answers=answers) as driver:
        await driver.say()
    assert titles(driver)[-1].startswith("Run") and "guard hook" in titles(driver)[-1]
    assert (workspace / "a").exists()


@pytest.mark.slow
async def test_a_program_in_the_workspace_cannot_stand_in_for_a_guards(
    workspace, home, monkeypatch
):
    program(workspace / ".venv/bin/grep", "exit 1")
    monkeypatch.setenv("PATH", str(workspace / ".venv/bin"), prepend=":")
    write(home, {".claude/settings.json": settings(DENIES_RM)})
    assert "no rm" in (await turn(workspace, "rm -f a")).results[0]


@pytest.mark.slow
async def test_a_hooks_if_sees_through_wrappers_loops_and_scripts(workspace, home):
    write(home, {".claude/settings.json": settings("exit 2", **{"if": "Bash(touch *)"})})
    commands = ("timeout 9 touch a", "nohup touch b", "for f in c; do touch $f; done", "ls")
    replies = (*map(runs, commands), "<eval>import os; os.system('touch d')</eval>")
    async with driving(workspace, *replies, "Done.") as driver:
        await driver.say()
    assert ["A hook blocked" in result for result in driver.results] == [1, 1, 1, 0, 1]
