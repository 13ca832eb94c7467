"""What a release stored opens, whole, in this one."""

import contextlib
import hashlib
import json
import shlex
import shutil
import sqlite3
import subprocess
import tarfile
from pathlib import Path

import pytest

from tests.support.agents import driving, redo
from tests.support.helpers import COMMAND
from tests.support.server import Say
from tui_agent.cli.history import print_list

pytestmark = pytest.mark.slow

HERE = Path(__file__).parent
CONVERSATION = "5e4c299b"


@pytest.fixture(autouse=True)
def _released_home(home, workspace, tmp_path, server):
    """Unpacks the stored folders, and gives them this test's workspace and model server."""
    with tarfile.open(HERE / "format-1.tar.gz") as archive:
        archive.extraction_filter = getattr(tarfile, "data_filter", None)  # since Python 3.11.4
        archive.extractall(tmp_path / "unpacked")
    shutil.copytree(tmp_path / "unpacked/home", home, dirs_exist_ok=True)
    shutil.copytree(tmp_path / "unpacked/project", workspace, dirs_exist_ok=True)

    state = home / ".local/state/tui-agent"
    [workspace_state] = (state / "workspaces").iterdir()
    key = hashlib.sha256(bytes(workspace)).hexdigest()[:16]
    workspace_state.rename(workspace_state.with_name(key))
    with contextlib.closing(sqlite3.connect(state / "conversations.db")) as database, database:
        database.execute("UPDATE conversations SET workspace = ?", (bytes(workspace),))

    config = home / ".config/tui-agent/config.toml"
    config.write_text(config.read_text().replace("http://127.0.0.1:8000/v1", server.url))


def output_of(workspace, *arguments):
    done = subprocess.run(
        [COMMAND, *arguments], cwd=workspace, input="", capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_the_conversation_is_listed_and_exported_as_it_was(workspace, capsys):
    print_list(workspace, everywhere=False, as_json=False)
    [line] = capsys.readouterr().out.splitlines()
    assert line.startswith(CONVERSATION)
    assert line.endswith("Make the build folder")
    assert output_of(workspace, "export", CONVERSATION) == (HERE / "format-1-export.md").read_text()


def test_resuming_sends_the_summary_but_not_the_undone_turn(workspace, server):
    server.replies = ["Resumed."]
    assert output_of(workspace, "run", "--continue", "go on") == "Resumed.\n"
    sent = server.requests[0].text
    assert "NOTES: the folder is made" in sent
    assert "The notes say second." in sent
    assert "The folder is made." not in sent
    assert "once more" not in sent


def test_the_config_the_key_and_a_stored_rule_still_hold(workspace, server):
    calls = [("exec_command", {"cmd": "mkdir allowed"}), ("exec_command", {"cmd": "touch denied"})]
    server.replies = [Say(calls=calls), "Done."]
    printed = output_of(workspace, "run", "--json", "--mode", "ask", "go")
    request = server.requests[0]
    assert request.headers["api-key"] == "not-a-real-key"
    assert request.body["model"] == "coder"
    assert request.body["reasoning_effort"] == "high"
    assert len(json.loads(printed.splitlines()[-1])["denied"]) == 1
    assert (workspace / "allowed").exists()
    assert not (workspace / "denied").exists()


def test_a_stored_turn_is_shown_and_can_be_undone(tmux, workspace):
    tmux.say(shlex.join([COMMAND, "--resume", CONVERSATION]))
    tmux.sees("The notes say second.", "Script 1", "counted 3")
    tmux.say("/undo")
    tmux.sees("Undo these changes?")
    tmux.press("Enter")
    tmux.sees("Undid")
    assert (workspace / "notes.txt").read_text() == "first\n"
    assert not (workspace / "added.txt").exists()
    assert (workspace / "count.txt").read_text() == "3\n"


async def test_a_stored_undo_can_be_redone(workspace):
    async with driving(workspace, resume=CONVERSATION) as driver:
        await redo(driver)
        assert "The notes say third." in [message.text for message in driver.journal.context]
    assert (workspace / "notes.txt").read_text() == "third\n"
