"""A crash of the screen costs no work."""

import shlex

import pytest

from tests.support.background import RESTORED, app, flags, host_with, modes_of, waits_for
from tests.support.helpers import wait_until, write

pytestmark = pytest.mark.slow

# Starts the app with faults. A file in the workspace, named for a method, makes that one fail.
_FAULTY = """
import os
from tui_agent.cli.main import main
from tui_agent.ui.transcript.transcript import Transcript
from tui_agent.ui.view.rows import Rows

def plant(owner, name):
    working = getattr(owner, name)
    def faulty(*arguments):
        if os.path.exists(f"{name}.once"):
            os.remove(f"{name}.once")
            raise RuntimeError(f"planted in {name}")
        if os.path.exists(f"{name}.always"):
            raise RuntimeError("planted for good")
        return working(*arguments)
    setattr(owner, name, faulty)

plant(Rows, "render_lines")
plant(Transcript, "follow")
main()
"""


def test_a_new_screen_follows_a_crash_and_one_that_keeps_crashing_detaches(
    tmux, server, workspace, home
):
    server.replies = [waits_for("one"), waits_for("two"), "Done."]
    write(home, {"faulty.py": _FAULTY})
    tmux.say(shlex.join(["python", f"{home}/faulty.py", *flags(server), "go"]))
    tmux.sees("│waiting")
    tmux.type("a draft")
    tmux.sees("› a draft")

    write(workspace, {"render_lines.once": ""})
    tmux.sees("The screen crashed", "crash.txt", "in render_lines", "› a draft")
    write(workspace, {"follow.once": "", "one": ""})
    tmux.sees("in follow", "until [ -e two ]", "› a draft")
    assert "planted in follow" in (home / ".local/state/tui-agent/crash.txt").read_text()

    write(workspace, {"render_lines.always": ""})
    assert "Traceback" not in tmux.sees("The screen crashed", "goes on in the background")
    assert modes_of(tmux) == RESTORED
    host_with(state="working", attached=False)
    write(workspace, {"two": ""})
    wait_until(lambda: len(server.requests) == 3)


def test_a_wrong_key_in_the_config_is_no_crash(tmux, server, home):
    write(home, {".config/tui-agent/config.toml": '[keys]\nhelp = "?"\n'})
    tmux.say(f"{app(server)}; echo code-$?")
    assert "crashed" not in tmux.sees("keys.help", "code-2")
