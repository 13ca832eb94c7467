"""The whole agent, held by a program."""

import asyncio
import subprocess
import sys

import pytest

from tests.support.background import executes
from tests.support.helpers import ROOT, commit_all, git, processes_in, until, write
from tests.support.server import Say
from tui_agent import Agent, TextDelta, ToolSpec, TurnEnd
from tui_agent.base.folders import data_folder
from tui_agent.engine import stored_conversations


def agent_on(server, workspace, **keywords):
    return Agent(workspace, model="scripted", base_url=server.url, **keywords)


class Echo:
    def __init__(self, name="echo"):
        schema = {"type": "object", "properties": {"someText": {"type": "string", "minLength": 1}}}
        self.spec = ToolSpec(name, "Repeats.", schema)

    async def run(self, call):
        return call.parse()["someText"]


@pytest.mark.parametrize(
    ("keywords", "error", "words"),
    [
        ({"max_step": 3}, TypeError, "Did you mean max_steps"),
        ({"mode": "yolo"}, Agent.Error, "mode cannot be 'yolo'"),
        ({"max_steps": 0}, Agent.Error, ">= 1"),
        ({"deny": "Bash(rm *)"}, Agent.Error, "Expected `array`"),
        ({"until": " "}, Agent.Error, "until is empty"),
        ({"add_dir": ["missing"]}, Agent.Error, "no folder missing"),
        ({"tools": [print]}, TypeError, "is no tool"),
        ({"worktree": "task"}, Agent.Error, "No model is set up"),
    ],
)
async def test_a_mistake_is_named_before_anything_starts(workspace, keywords, error, words):
    write(workspace, {"a.txt": ""})
    commit_all(workspace)
    with pytest.raises(error, match=words):
        async with Agent(workspace, **keywords):
            pass
    assert not data_folder().exists()


async def test_a_programs_tools_take_the_road_of_the_agents_own(server, workspace, monkeypatch):
    monkeypatch.setenv("SHOP_TOKEN", "kq83hf0a8Zx7Pw2mT5vB")
    calls = [("echo", {"someText": "kq83hf0a8Zx7Pw2mT5vB"}), ("echo", {}), ("shout", {})]
    server.replies = [Say(calls=calls), "Done.", "Again."]
    tools = [Echo(), Echo("shout")]
    async with agent_on(server, workspace, tools=tools, deny=["shout"]) as agent:
        end = await agent.run("go")
        events = [event async for event in agent.stream("once more")]

    assert (end.reason, end.steps, end.text) == ("done", 2, "Done.")
    offered = {
        each["function"]["name"]: each["function"] for each in server.requests[0].body["tools"]
    }
    assert offered["echo"]["parameters"] == tools[0].spec.parameters
    masked, failed, denied = (each["content"] for each in server.requests[1].body["messages"][-3:])
    assert masked.startswith("[secret:SHOP_TOKEN]")
    assert "KeyError" in failed
    assert denied.startswith("Refused")
    assert TextDelta("Again.") in events
    assert [event.steps for event in events if isinstance(event, TurnEnd)] == [1]
    with pytest.raises(Agent.Error, match="named read_file already"):
        await agent_on(server, workspace, tools=[Echo("read_file")]).__aenter__()


async def test_what_would_ask_goes_to_approve_or_is_denied(server, workspace):
    async def approve(question):
        if "broken" in question.text:
            raise KeyError("the program's own fault")
        return "yes" in question.text

    server.replies = [executes("touch yes-unasked"), "Denied."]
    async with agent_on(server, workspace, mode="ask") as agent:
        assert len((await agent.run("go")).denied) == 1

    server.replies = [
        executes("touch yes"),
        executes("touch no"),
        "Done.",
        executes("touch broken"),
    ]
    async with agent_on(server, workspace, mode="ask", approve=approve) as agent:
        assert len((await agent.run("go")).denied) == 1
        with pytest.raises(KeyError, match="own fault"):
            await agent.run("go on")
    assert [path.name for path in workspace.iterdir()] == ["yes"]


async def test_cancelling_one_or_leaving_its_block_ends_its_commands_alone(server, home):
    def sleepers(folder):
        names = (subprocess.getoutput(f"ps -o comm= {pid}") for pid in processes_in(folder))
        return sum(name == "sleep" for name in names)

    write(home, {"one/a": "", "two/a": ""})
    serves = executes("echo up; sleep 600", wait_for="up", notify=True)
    blocks = executes("sleep 600", wait_for="never", yield_time_ms=300_000)
    daemon = executes("setsid -f sleep 600 >/dev/null 2>&1")
    server.replies = [daemon, "It runs.", serves, blocks, "Still here."]
    async with agent_on(server, home / "two") as second:
        await second.run("start a daemon")
        async with agent_on(server, home / "one") as first:
            working = asyncio.create_task(first.run("go"))
            await until(lambda: sleepers(home / "one") == 2)
            with pytest.raises(Agent.Error, match="at work"):
                await first.run("another")
            working.cancel()
            await asyncio.wait([working])
            assert working.cancelled()
            assert (sleepers(home / "one"), sleepers(home / "two")) == (0, 1)
            assert (await first.run("hello")).text == "Still here."
        assert sleepers(home / "two") == 1
    assert not processes_in(home / "two")


async def test_a_merge_can_be_interrupted_and_stores_no_conversation_of_its_own(server, workspace):
    write(workspace, {"a.txt": "old"})
    commit_all(workspace)
    server.replies = [executes("echo new > a.txt"), "Done."]
    async with agent_on(server, workspace, worktree="task") as agent:
        await agent.run("Renew it\nin detail", until="grep new a.txt")
    assert "holds 1 uncommitted file" in agent.parting_words

    async with agent_on(server, workspace, worktree="task") as agent:
        merging = asyncio.create_task(agent.merge(until="touch began.pyc; sleep 600"))
        await until((agent.workspace / "began.pyc").exists)
        agent.interrupt()
        assert (await merging).reason == "interrupted"
        assert (workspace / "a.txt").read_text() == "old"
        (agent.workspace / "began.pyc").unlink()
        assert "The check passed" in (await agent.merge()).text  # that of the earlier goal
    assert git(workspace, "log", "-1", "--format=%B").strip() == "Renew it"
    assert len(await stored_conversations(None)) == 1


@pytest.mark.slow
def test_the_example_merges_the_fixes_that_pass(server, workspace, monkeypatch):
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")  # ours take a second for each run
    tests = "".join(
        f"def test_{name}():\n    assert open('{name}.txt').read() == 'right'\n" for name in "abc"
    )
    write(workspace, {"test_all.py": tests, **{f"{name}.txt": "wrong" for name in "abc"}})
    commit_all(workspace)
    steps = {
        "test_a": [executes("printf right > a.txt"), "Fixed."],
        "test_b": [executes("printf right > b.txt"), "Fixed."],
        "test_c": [executes('sed -i "/c.txt/s/right/wrong/" test_all.py'), "Fixed, in a way."],
    }
    server.fallback = lambda seen: next(
        steps[name] for name in steps if f"::{name}" in seen.text
    ).pop(0)
    command = [sys.executable, ROOT / "examples/fix_failing_tests.py", "scripted", server.url]

    done = subprocess.run(command, cwd=workspace, capture_output=True, text=True)

    assert (done.returncode, done.stderr) == (1, "")
    assert done.stdout.count("The check passed.") == 2
    assert "It changed a test." in done.stdout
    assert [(workspace / f"{name}.txt").read_text() for name in "abc"] == [
        "right",
        "right",
        "wrong",
    ]
    assert len(git(workspace, "worktree", "list").splitlines()) == 2
