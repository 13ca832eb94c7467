import asyncio

import pytest

from tests.support.agents import driving
from tests.support.helpers import does, write
from tui_agent import TurnEnd
from tui_agent.base.errors import AgentError
from tui_agent.conversation.incoming import session_news
from tui_agent.engine import Enclosures, LaunchOptions
from tui_agent.settings.config import Config


def turn_ends(driver):
    return [event.reason for event in driver.events if isinstance(event, TurnEnd)]


async def test_a_mention_that_no_file_could_have_is_plain_text(workspace):
    async with driving(workspace, "Fine.") as driver:
        assert (await driver.say("see @~\0")).reason == "done"


async def test_a_listener_that_raises_is_logged_and_the_turn_goes_on(workspace, caplog):
    async with driving(workspace, does("write_file", path="a", content="1"), "Done.") as driver:
        stop = driver.engine.events.subscribe(lambda _: 1 / 0)
        end = await driver.say()
        stop()
    assert (end.reason, end.text, (workspace / "a").read_text()) == ("done", "Done.", "1")
    assert "ZeroDivisionError" in caplog.text
    caplog.clear()


async def test_an_effort_that_is_refused_leaves_the_old_one(workspace, server):
    options = LaunchOptions(workspace, Config(effort="low"), model="x", base_url=server.url)
    server.replies = ["Done."]
    async with driving(workspace, model=await options.find_model(), effort="low") as driver:
        driver.engine.submit("go")
        with pytest.raises(AgentError, match="is working"):
            await driver.engine.set_effort("high")
        await driver.end()
        await driver.engine.choose_model("y")
        assert driver.engine.status.effort == "low"


async def test_a_fault_before_the_first_request_fails_one_turn(workspace, monkeypatch):
    monkeypatch.setattr(session_news, "_session_news", None)
    async with driving(workspace) as driver:
        await driver.say("keep this")
        assert driver.engine.take_back() == ["keep this"]
    assert turn_ends(driver) == ["failed"]


@pytest.mark.slow
async def test_a_new_conversation_keeps_the_mode_but_not_the_grants(workspace):
    replies = (does("write_file", path="a", content="1"), "Done.")
    async with driving(workspace, *replies, mode="auto", answers=["always"]) as driver:
        driver.engine.set_mode("ask")
        await driver.say()
        assert driver.engine.grants == ("edits in the workspace",)
        await driver.engine.switch(None)
        assert (driver.engine.status.mode, driver.engine.grants) == ("ask", ())


@pytest.mark.slow
async def test_an_approval_names_the_script_that_asks(workspace):
    replies = ("<eval>write_file('a', '1')</eval>", "Done.")
    async with driving(workspace, *replies, mode="ask", answers=["once", "once"]) as driver:
        await driver.say()
    assert [approval.asker for approval in driver.asked] == ["", "script 1"]


async def test_a_message_sent_during_a_switch_keeps_what_is_attached(workspace):
    async with driving(workspace, "Read it.") as driver:
        switching = asyncio.create_task(driver.engine.switch(None))
        await asyncio.sleep(0)  # which lets the old conversation begin to close
        driver.engine.submit("see this", "piped text", Enclosures(["from the editor"]))
        await switching
        await driver.engine.idle()
    sent = driver.requests[0].messages[-1].content
    assert "piped text" in sent
    assert "from the editor" in sent


@pytest.mark.slow
async def test_a_subagents_own_model_gets_the_effort_that_was_set_since(workspace, server):
    role = "---\nname: scout\ndescription: Looks\nmodel: small\n---\nLook."
    write(workspace, {".claude/agents/scout.md": role})
    options = LaunchOptions(workspace, Config(), model="large", base_url=server.url)
    server.replies = ["<eval>agent('look', name='scout')</eval>", "Seen.", "Done."]
    async with driving(workspace, model=await options.find_model()) as driver:
        await driver.engine.set_effort("high")
        await driver.say()
    asked = server.requests[1].body
    assert (asked["model"], asked["reasoning_effort"]) == ("small", "high")
