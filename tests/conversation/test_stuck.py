"""A model that goes round in circles is stopped, and one that waits for something is not."""

import pytest

from tests.support.agents import driving
from tests.support.helpers import does, runs, write

pytestmark = pytest.mark.slow

NUDGE = "The same call has given the same result"


def nudged(driver):
    return [NUDGE in result for result in driver.results]


async def test_a_check_that_fails_six_times_is_nudged_and_goes_on(workspace):
    checks = [runs("test -e ready") for _ in range(6)]
    async with driving(workspace, *checks, "Still not there.") as driver:
        assert (await driver.say()).reason == "done"
    assert nudged(driver) == [False, False, True, True, True, True]


async def test_the_tenth_same_read_ends_in_a_summing_up(workspace):
    write(workspace, {"a": "1"})
    reads = [does("read_file", path="a") for _ in range(10)]
    async with driving(workspace, *reads, "I am stuck.") as driver:
        end = await driver.say()
    assert (end.reason, end.text) == ("step_limit", "I am stuck.")
    assert "10 times. Use no tools or scripts. Sum up" in driver.sent()


async def test_two_calls_in_turn_are_a_circle(workspace):
    write(workspace, {"a": "1"})
    rounds = [reply for _ in range(4) for reply in (does("read_file", path="a"), "<eval>1</eval>")]
    async with driving(workspace, *rounds, "Done.") as driver:
        await driver.say()
    assert nudged(driver)[-2:] == [True, True]


async def test_the_same_test_after_each_new_edit_is_no_circle(workspace):
    edits = [does("write_file", path="a", content=str(number)) for number in range(4)]
    rounds = [reply for edit in edits for reply in (edit, runs("false"))]
    async with driving(workspace, *rounds, "Done.") as driver:
        await driver.say()
    assert not any(nudged(driver))


async def test_waiting_never_counts(workspace, monkeypatch):
    monkeypatch.setattr("tui_agent.terminal.session.Session.begin_poll", lambda _, asked: asked)
    polls = [does("write_stdin", session_id=1, yield_time_ms=0) for _ in range(11)]
    naps = [runs("sleep 0; test -e ready") for _ in range(11)]
    async with driving(workspace, runs("cat"), *polls, *naps, "Done.") as driver:
        assert (await driver.say()).reason == "done"
    assert not any(nudged(driver))


@pytest.mark.parametrize(
    "reply",
    [
        lambda: does("edit_file", path="a", old="sleep(1)", new="sleep (2)"),
        lambda: runs("grep 'sleep ' a"),
        lambda: "<eval>edit_file('a', 'time.sleep(1)', '')</eval>",
    ],
)
async def test_a_call_that_only_mentions_sleep_is_not_waiting(workspace, reply):
    write(workspace, {"a": "1"})
    async with driving(workspace, reply(), reply(), reply(), "Done.") as driver:
        await driver.say()
    assert nudged(driver) == [False, False, True]


async def test_a_script_that_sleeps_is_waiting(workspace):
    scripts = ["<eval>import time; time.sleep(0)</eval>", "<eval>exec_command('sleep 0');</eval>"]
    async with driving(workspace, *scripts * 3, "Done.") as driver:
        await driver.say()
    assert not any(nudged(driver))
