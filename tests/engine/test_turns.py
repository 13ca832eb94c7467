import asyncio

from tests.support.agents import driving
from tests.support.helpers import does
from tui_agent import TurnEnd
from tui_agent.conversation import delivery
from tui_agent.engine import Enclosures


def turn_ends(driver):
    return [event.reason for event in driver.events if isinstance(event, TurnEnd)]


async def test_a_message_that_cannot_be_composed_fails_one_turn(workspace):
    async with driving(workspace, "Fine.") as driver:
        end = await driver.say("see @~\0")
        assert "Cannot attach" in end.error
        await driver.say("never mind")
    assert turn_ends(driver) == ["failed", "done"]


async def test_a_fault_before_the_first_request_fails_one_turn(workspace, monkeypatch):
    monkeypatch.setattr(delivery, "session_news", None)
    async with driving(workspace) as driver:
        await driver.say("keep this")
        assert driver.engine.take_back() == ["keep this"]
    assert turn_ends(driver) == ["failed"]


async def test_a_new_conversation_keeps_the_mode_but_not_the_grants(workspace):
    replies = (does("write_file", path="a", content="1"), "Done.")
    async with driving(workspace, *replies, mode="auto", answers=["always"]) as driver:
        driver.engine.set_mode("ask")
        await driver.say()
        assert driver.engine.grants == ("edits in the workspace",)
        await driver.engine.switch(None)
        assert (driver.engine.status.mode, driver.engine.grants) == ("ask", ())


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
