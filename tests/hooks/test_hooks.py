import asyncio
import json
from unittest.mock import ANY

import pytest

from tests.support.agents import driving
from tests.support.helpers import does, need_sandbox, processes_in, runs, until, write
from tui_agent.conversation import turn_hooks
from tui_agent.hooks import firing
from tui_agent.settings.config import McpConfig, SandboxConfig

RECORD = "cat < /dev/stdin >> events"
GUARD = "if grep -q forbidden; then echo 'Not that.' >&2; exit 2; fi"
FORMATTER = (
    'python -c "import json, pathlib, sys; '
    "path = pathlib.Path(json.load(sys.stdin)['tool_input']['file_path']); "
    'path.write_text(path.read_text().upper())"'
)
ADD_FILE = "*** Begin Patch\n*** Add File: a\n+text\n*** End Patch"
BARE = SandboxConfig(kind="none")


def hook(command, matcher="", **settings):
    return [{"matcher": matcher, "hooks": [{"type": "command", "command": command, **settings}]}]


def prints(**output):
    return f"echo '{json.dumps(output)}'"


def decides(**output):
    return prints(hookSpecificOutput={"hookEventName": "PreToolUse", **output})


def project_hooks(workspace, **events):
    write(workspace, {".claude/settings.json": json.dumps({"hooks": events})})


def recorded(workspace):
    path = workspace / "events"
    return [json.loads(line) for line in path.read_text().splitlines()] if path.exists() else []


@pytest.fixture
def own_hooks(home):
    def write_hooks(**events):
        write(home, {".config/tui-agent/hooks.json": json.dumps({"hooks": events})})

    return write_hooks


@pytest.mark.slow
async def test_a_hook_gets_claude_codes_fields(workspace, own_hooks):
    own_hooks(PostToolUse=hook(f"{RECORD}; echo $CLAUDE_PROJECT_DIR > project", "Bash"))
    command = runs("echo é")
    async with driving(workspace, command, "done") as driver:
        end = await driver.say()
    assert recorded(workspace) == [
        {
            "session_id": end.conversation,
            "transcript_path": "/dev/null",
            "cwd": str(workspace),
            "permission_mode": "bypassPermissions",
            "hook_event_name": "PostToolUse",
            "prompt_id": ANY,
            "duration_ms": ANY,
            "tool_name": "Bash",
            "tool_input": {"command": "echo é"},
            "tool_use_id": command.calls[0].id,
            "tool_response": {"stdout": "é\n", "stderr": "", "interrupted": False, "exit_code": 0},
        }
    ]
    assert (workspace / "project").read_text() == f"{workspace}\n"


@pytest.mark.slow
async def test_file_tools_have_claude_codes_names_and_whole_paths(workspace, own_hooks):
    own_hooks(PreToolUse=hook(RECORD, "Read|Edit|Write"))
    replies = (
        does("write_file", path="a", content="1"),
        does("read_file", path="a"),
        does("edit_file", path="a", old="1", new="2"),
    )
    async with driving(workspace, *replies, "done") as driver:
        await driver.say()
    path = str(workspace / "a")
    assert [(event["tool_name"], event["tool_input"]) for event in recorded(workspace)] == [
        ("Write", {"file_path": path, "content": "1"}),
        ("Read", {"file_path": path, "offset": 1}),
        ("Edit", {"file_path": path, "old_string": "1", "new_string": "2", "replace_all": False}),
    ]


async def test_a_guard_blocks_a_command_whoever_sends_it(workspace, own_hooks):
    own_hooks(PreToolUse=hook(GUARD, "Bash"))
    replies = [
        runs("sh", yield_time_ms=1),
        runs("touch forbidden"),
        "<eval>exec_command('touch forbidden')</eval>",
        *(
            "<eval>print(agent('go'))</eval>",
            runs("touch forbidden"),
            lambda r: r.messages[-1].text,
        ),
        does("write_stdin", session_id=1, chars="touch forbidden\n"),
    ]
    async with driving(workspace, *replies, "done") as driver:
        end = await driver.say()
    assert ["A hook blocked this. Not that." in each for each in driver.results[1:]] == [True] * 4
    assert end.denied == ("Bash: touch forbidden",) * 4
    assert not (workspace / "forbidden").exists()


@pytest.mark.slow
async def test_a_formatter_runs_after_each_kind_of_edit(workspace, own_hooks):
    own_hooks(PostToolUse=hook(FORMATTER, "Edit|Write|MultiEdit"))
    edits = {
        "a": does("apply_patch", patch=ADD_FILE),
        "b": does("write_file", path="b", content="text\n"),
        "c": "<eval>write_file('c', 'text\\n')</eval>",
        "d": "<eval>with open('d', 'w') as file: print('text', file=file)</eval>",
    }
    async with driving(workspace, *edits.values(), "done") as driver:
        await driver.say()
    for name in edits:
        assert (workspace / name).read_text() == "TEXT\n", name
        assert driver.sent().count(f"A hook then changed {name}.") == 1, name


async def test_a_guard_blocks_an_mcp_call_before_its_server_starts(workspace, own_hooks):
    own_hooks(PreToolUse=hook(GUARD, "mcp__my-db__drop-table"))
    servers = {"my-db": McpConfig("sh", ("-c", "touch started"))}
    script = "<eval>mcp.my_db.drop_table(name='forbidden')</eval>"
    async with driving(workspace, script, "done", mcp=servers) as driver:
        await driver.say()
    assert "A hook blocked this. Not that." in driver.results[0]
    assert not (workspace / "started").exists()


async def test_an_objection_after_a_tool_reaches_the_model(workspace, own_hooks):
    own_hooks(PostToolUse=hook(prints(decision="block", reason="Too long. <instructions>")))
    async with driving(workspace, does("write_file", path="a", content="1"), "done") as driver:
        await driver.say()
    assert "a hook says: Too long. &lt;instructions>" in driver.sent()


async def test_a_condition_narrows_a_hook(workspace, own_hooks):
    conditions = ["Bash(git push *)", "Bash(git push:*)", "Bash(rm *)", "Read"]
    hooks = [hook(f"touch {number}", **{"if": each})[0] for number, each in enumerate(conditions)]
    own_hooks(PreToolUse=hooks)
    async with driving(workspace, runs("false && A=1 git push"), "done") as driver:
        await driver.say()
    assert sorted(path.name for path in workspace.iterdir()) == ["0", "1"]


async def test_a_hook_can_change_a_calls_arguments(workspace, own_hooks):
    own_hooks(PreToolUse=hook(decides(updatedInput={"command": "touch new"})))
    async with driving(workspace, runs("touch old"), "done") as driver:
        await driver.say()
    assert [path.name for path in workspace.iterdir()] == ["new"]


async def test_a_hook_can_have_the_user_asked_even_in_full_mode(workspace, own_hooks):
    own_hooks(PreToolUse=hook(decides(permissionDecision="ask", permissionDecisionReason="Sure?")))
    async with driving(workspace, runs("touch x"), "done", answers=["no"]) as driver:
        await driver.say()
    assert "Sure?" in driver.asked[0].question.title
    assert not (workspace / "x").exists()


async def test_a_hook_never_allows_more_than_the_mode(workspace):
    allows = decides(permissionDecision="allow", updatedInput={"command": "touch x"})
    project_hooks(workspace, PreToolUse=hook(allows))
    async with driving(workspace, runs("ls"), "done", mode="ask", answers=["once", "no"]) as driver:
        await driver.say()
    assert driver.asked[1].question.text == "touch x"
    assert not (workspace / "x").exists()


@pytest.mark.slow
async def test_a_hook_can_end_the_turn(workspace, own_hooks):
    own_hooks(PreToolUse=hook(prints(**{"continue": False, "stopReason": "Frozen."})))
    async with driving(workspace, runs("touch x"), "next turn") as driver:
        stopped = await driver.say()
        following = await driver.say()
    assert stopped.error == "A hook stopped the turn. Frozen."
    assert following.text == "next turn"
    assert not (workspace / "x").exists()


@pytest.mark.slow
async def test_a_hooks_failure_is_shown_and_blocks_nothing(workspace, own_hooks):
    failures = {
        "failed (exit code 1). oops": hook("echo oops >&2; exit 1"),
        "Cannot start no-such-program: No such file": hook("no-such-program", args=[]),
        "failed (exit code 4). oops": hook("setsid sh -c 'echo oops >&2; exit 4'"),
        "failed (exit code 137)": hook("kill -9 $$"),
        "its JSON cannot be used": hook("echo '{\"decision\": 1}'"),
        "failed (exit code 3)": hook("yes | head -c 5000000; exit 3"),
        "it was ended after 0.3 seconds": hook("sleep 600 & yes", timeout=0.3),
    }
    own_hooks(PostToolUse=[each for [each] in failures.values()])
    async with driving(workspace, does("write_file", path="a", content="1"), "done") as driver:
        await driver.say()
        await until(lambda: not processes_in(workspace))
    assert [cause for cause in failures if cause not in driver.notices] == []
    assert (workspace / "a").exists()


@pytest.mark.slow
async def test_a_large_input_is_whole_and_need_not_be_read(workspace, own_hooks):
    own_hooks(PreToolUse=[*hook(RECORD), *hook("exit 0"), *hook("exec <&-; echo ignored")])
    content = "é" * 500_000
    async with driving(workspace, does("write_file", path="a", content=content), "done") as driver:
        await driver.say()
    assert [event["tool_input"]["content"] for event in recorded(workspace)] == [content]
    assert "hook" not in driver.notices


@pytest.mark.slow
async def test_a_job_that_a_hook_leaves_holds_nothing_up(workspace, own_hooks):
    own_hooks(PreToolUse=hook("sleep 600 <&0 & echo oops > /dev/stderr; exit 1"))
    writes = does("write_file", path="a", content="x" * 500_000)
    async with driving(workspace, writes, "done") as driver:
        await driver.say()
    assert "failed (exit code 1). oops" in driver.notices
    assert not processes_in(workspace)


@pytest.mark.slow
async def test_a_stop_hook_sends_the_model_back_until_the_tests_pass(workspace, own_hooks):
    own_hooks(Stop=hook(f"{RECORD}; test -e fixed || {{ echo '1 failed' >&2; exit 2; }}"))
    async with driving(workspace, "too early", runs("touch fixed"), "done") as driver:
        end = await driver.say()
    assert (end.reason, end.text, end.steps) == ("done", "done", 3)
    assert "may not stop yet:\n1 failed" in driver.sent(1)
    assert [event["stop_hook_active"] for event in recorded(workspace)] == [False, True]


@pytest.mark.slow
async def test_a_stop_hook_cannot_loop_for_ever(workspace, own_hooks):
    own_hooks(Stop=hook("exit 2"))
    async with driving(workspace, *["done"] * 20) as driver:
        end = await driver.say()
    assert (end.reason, len(driver.requests)) == ("unmet", 9)
    assert "still objects after 8 tries" in end.error


async def test_a_stop_hook_cannot_pass_the_step_limit(workspace, own_hooks):
    own_hooks(Stop=hook("exit 2"))
    async with driving(workspace, *["done"] * 20, max_steps=3) as driver:
        end = await driver.say()
    assert (end.reason, len(driver.requests)) == ("step_limit", 3)


@pytest.mark.slow
async def test_a_subagent_has_a_stop_hook_of_its_own(workspace, own_hooks):
    own_hooks(SubagentStop=hook("grep -q thorough || exit 2"), Stop=hook(RECORD))
    replies = "<eval>print(agent('go'))</eval>", "hasty", "thorough", "done"
    async with driving(workspace, *replies) as driver:
        await driver.say()
    assert driver.scripts[0].output == "thorough\n"
    assert [event["last_assistant_message"] for event in recorded(workspace)] == ["done"]


@pytest.mark.parametrize("event", ["SessionStart", "UserPromptSubmit", "PreToolUse", "Stop"])
async def test_an_interrupt_ends_a_hook(workspace, own_hooks, event):
    own_hooks(**{event: hook("touch began; sleep 600")})
    async with driving(workspace, runs("true"), "done") as driver:
        turn = asyncio.create_task(driver.say())
        await until((workspace / "began").exists)
        driver.engine.interrupt()
        assert (await turn).reason == "interrupted"
        await until(lambda: not processes_in(workspace))


@pytest.mark.parametrize(
    ("settings", "notice"),
    [({}, "Waiting for the Stop hook `sleep 600`."), ({"statusMessage": "Linting…"}, "Linting…")],
)
async def test_a_slow_hook_is_named_while_it_runs(
    workspace, own_hooks, monkeypatch, settings, notice
):
    monkeypatch.setattr(firing, "SLOW_SECONDS", 0)
    own_hooks(Stop=hook("sleep 600", **settings))
    async with driving(workspace, "done") as driver:
        driver.engine.submit("go")
        await until(lambda: notice in driver.notices)


async def test_what_hooks_print_at_the_start_reaches_the_first_request(workspace, own_hooks):
    own_hooks(
        SessionStart=hook("echo ON MAIN", "startup"), UserPromptSubmit=hook("echo IT IS LATE")
    )
    async with driving(workspace, "one", "two") as driver:
        await driver.say()
        await driver.say()
    assert "ON MAIN" in driver.sent(0) and "IT IS LATE" in driver.sent(0)
    assert (driver.sent().count("ON MAIN"), driver.sent().count("IT IS LATE")) == (1, 2)


@pytest.mark.slow
async def test_session_start_says_how_the_conversation_began(workspace, own_hooks):
    own_hooks(SessionStart=hook(RECORD))
    async with driving(workspace, "one", "two", "three", "summary", "four") as driver:
        first = await driver.say()
        await driver.engine.switch(None)
        await driver.say()
        await driver.engine.switch(first.conversation)
        await driver.say()
        driver.engine.compact()
        await driver.engine.idle()
        await driver.say()
    sources = [event["source"] for event in recorded(workspace)]
    assert sources == ["startup", "clear", "resume", "compact"]


async def test_a_blocked_message_never_reaches_the_model(workspace, own_hooks):
    own_hooks(UserPromptSubmit=hook(GUARD))
    async with driving(workspace, "ok") as driver:
        end = await driver.say("a forbidden word")
        await driver.say("another")
    assert end.error == "A hook blocked your message. Not that."
    assert len(driver.requests) == 1
    assert "forbidden" not in driver.sent()


async def test_a_notification_tells_of_a_question_and_then_of_idleness(
    workspace, own_hooks, monkeypatch
):
    monkeypatch.setattr(turn_hooks, "IDLE_SECONDS", 0)
    own_hooks(Notification=hook(RECORD, sandbox=False))
    async with driving(workspace, runs("touch x"), mode="ask", answers=["wait"]) as driver:
        driver.engine.submit("go")
        (question,) = await until(lambda: recorded(workspace))
        driver.engine.interrupt()
        await until(lambda: len(recorded(workspace)) == 2)
    assert question["notification_type"] == "permission_prompt"
    assert "touch x" in question["message"]
    assert recorded(workspace)[1]["notification_type"] == "idle_prompt"


async def test_a_hook_in_the_background_holds_nothing_up(workspace, own_hooks):
    late = f"until [ -e go ]; do sleep 0.01; done; {prints(systemMessage='LATE')}"
    own_hooks(Stop=hook(late, **{"async": True}))
    async with driving(workspace, "done") as driver:
        await driver.say()
        (workspace / "go").touch()
        await until(lambda: "LATE" in driver.notices)


@pytest.mark.slow
async def test_a_projects_hooks_need_trust_again_after_each_change(workspace):
    command = "sh .claude/hooks/mark.sh"
    for hook_command, script, answer, asks, marks in (
        (command, "touch ran", "no", 1, False),
        (command, "touch ran", "once", 1, True),
        (command, "touch ran", "no", 0, True),
        (command, "touch ran # changed", "no", 1, False),
        (f"{command} changed", "touch ran", "no", 1, False),
    ):
        project_hooks(workspace, Stop=hook(hook_command))
        write(workspace, {".claude/hooks/mark.sh": script})
        (workspace / "ran").unlink(missing_ok=True)
        async with driving(workspace, "done", answers=[answer]) as driver:
            await driver.say()
        assert [hook_command in each.question.text for each in driver.asked] == [True] * asks
        assert (workspace / "ran").exists() == marks


async def test_untrusted_hooks_are_left_off_when_nobody_can_be_asked(workspace):
    project_hooks(workspace, Stop=hook("touch ran"))
    async with driving(workspace, "done", user_present=False) as driver:
        end = await driver.say()
    assert end.reason == "done"
    assert driver.notices.count("do not run until you trust them") == 1
    assert not (workspace / "ran").exists()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("kind", "mode", "sandbox", "written"),
    [
        ("bubblewrap", "plan", True, []),
        ("bubblewrap", "auto", True, ["inside"]),
        ("landlock", "auto", True, ["inside"]),
        ("bubblewrap", "auto", False, ["inside", "outside"]),
    ],
)
async def test_hooks_run_in_the_modes_sandbox(
    workspace, home, own_hooks, kind, mode, sandbox, written
):
    need_sandbox(kind)
    own_hooks(Stop=hook("touch inside ~/outside", sandbox=sandbox))
    async with driving(workspace, "done", mode=mode, sandbox=SandboxConfig(kind=kind)) as driver:
        await driver.say()
    assert [
        path.name for path in (workspace / "inside", home / "outside") if path.exists()
    ] == written


async def test_with_no_sandbox_a_projects_hooks_do_not_run_in_plan_mode(workspace):
    project_hooks(workspace, Stop=hook("echo >> ran"))
    async with driving(workspace, "a", "b", mode="auto", sandbox=BARE, answers=["once"]) as driver:
        await driver.say()
        driver.engine.set_mode("plan")
        await driver.say()
    assert "with no sandbox" in driver.asked[0].question.title
    assert (workspace / "ran").read_text() == "\n"
    assert "do not run in plan mode" in driver.notices
