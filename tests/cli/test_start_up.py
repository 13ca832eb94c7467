"""What a start pays for. Nearly all the time before the first request goes on imports."""

import subprocess
import sys

import pytest

from tests.support.helpers import ROOT

# It prints the loaded modules as the first connection is about to be made, and leaves.
UNTIL_FIRST_REQUEST = """
import os, sys

def leave(event, arguments):
    if event == "socket.connect" and isinstance(arguments[1], tuple):
        print(*sys.modules, flush=True)
        os._exit(0)

sys.addaudithook(leave)
from tui_agent.cli.main import main
main()
"""
UNUSED_LIBRARIES = (
    "PIL acp bs4 genai_prices jwt markdown_it markdownify mcp pydantic pyghostty "
    "pygments regex rich textual tiktoken tomlkit tree_sitter yaml"
).split()
UNUSED_PARTS = (
    "acp environment.mcp_client gateways.anthropic gateways.responses host models.sign_in "
    "terminal.emulator ui workspace.outline workspace.worktrees"
).split()
MOST_OWN_MODULES = 248  # a few more than today; 30 of them cost about 2% of the start


@pytest.fixture
def loaded(server, workspace):
    flags = ["--base-url", server.url, "-m", "scripted", "-C", workspace]
    done = subprocess.run(
        [sys.executable, "-c", UNTIL_FIRST_REQUEST, "run", *flags, "go"],
        cwd=ROOT,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        check=True,
    )
    return set(done.stdout.split())


def test_the_first_request_waits_for_nothing_that_it_does_not_use(loaded):
    assert "tui_agent.gateways.chat" in loaded
    unused = {*UNUSED_LIBRARIES, *(f"tui_agent.{part}" for part in UNUSED_PARTS)}
    assert sorted(loaded & unused) == []
    own = [name for name in loaded if name.startswith("tui_agent")]
    assert len(own) <= MOST_OWN_MODULES
