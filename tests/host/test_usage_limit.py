"""A plan that is spent until a known time, as a user meets it."""

import json
import time

import pytest

from tests.support.background import cli, flags, host_with, listed, no_hosts
from tests.support.helpers import COMMAND, wait_until
from tests.support.server import Raw
from tui_agent.base.text.words import clock_time
from tui_agent.host import registry

pytestmark = pytest.mark.slow


def spent_until(moment):
    error = {"code": "subscription_sharing_v2_usage_limit_exceeded", "resets_at": moment}
    return Raw(json.dumps({"error": {**error, "message": "Usage limit reached"}}), 429)


@pytest.fixture
def later():
    return int(time.time()) // 60 * 60 + 7230  # in the middle of a minute


def test_a_conversation_in_the_background_waits_and_goes_on(server, workspace):
    server.replies = [lambda _: spent_until(int(time.time()) + 2), "Back at work."]
    conversation = cli(workspace, *flags(server), "--background", "go").stdout.strip()
    no_hosts()
    assert "Back at work." in cli(workspace, "export", conversation).stdout


def test_the_wait_is_shown_and_esc_or_another_model_ends_it(tmux, server, workspace, later):
    server.replies = [spent_until(later), spent_until(later), "The other one answers."]
    goes_on = f"goes on at {clock_time(later)}"
    cli(workspace, "--background", *flags(server), "go")
    tmux.say(f"{COMMAND} -c")
    tmux.sees(f"Usage limit: {goes_on}")
    wait_until(lambda: listed(workspace)[0]["limited_until"] == pytest.approx(later, abs=5))
    assert f"[usage limit, {goes_on}]" in cli(workspace, "list").stdout
    tmux.press("Escape")
    host_with(state="idle", limited_until=None)
    tmux.say("again")
    wait_until(lambda: registry.running()[0].limited_until)  # the screen may show the last wait
    tmux.sees(f"Usage limit: {goes_on}")
    tmux.say("/model other")
    tmux.sees("The other one answers.")
    assert server.requests[-1].body["model"] == "other"


def test_run_fails_at_once_with_the_time(server, workspace, later):
    server.replies = [spent_until(later)]
    done = cli(workspace, "run", *flags(server), "go")
    assert (done.returncode, len(server.requests)) == (1, 1)
    assert f"ends at {clock_time(later)}" in done.stderr
