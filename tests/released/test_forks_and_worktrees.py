"""The conversation, the fork and the worktree that release 7a1d480 stored open whole."""

import contextlib
import hashlib
import json
import sqlite3
import tarfile
from pathlib import Path

import pytest

from tests.support.agents import driving
from tests.support.background import cli, flags
from tests.support.helpers import git
from tui_agent.cli.history import print_export

ORIGINAL = "74035de4"
FORK = "c2f66427"
IN_WORKTREE = "52463bec"
OLD_HOME = Path("/tmp/placeholder/home")


def key_of(workspace):
    return hashlib.sha256(bytes(workspace)).hexdigest()[:16]


def worktree_in(home):
    name = f"project-{key_of(home / 'project')[:6]}"
    return home / ".local/share/tui-agent/worktrees" / name / "feature"


@pytest.fixture(autouse=True)
def _released_home(home, workspace):
    """Unpacks the home folder, and changes what in it names its old place."""
    with tarfile.open(Path(__file__).with_name("7a1d480.tar.gz")) as archive:
        archive.extraction_filter = getattr(tarfile, "tar_filter", None)  # since Python 3.11.4
        archive.extractall(home.parent)
    worktree = worktree_in(home)
    (home / worktree_in(OLD_HOME).parent.relative_to(OLD_HOME)).rename(worktree.parent)
    (worktree / ".git").write_text(f"gitdir: {workspace}/.git/worktrees/feature\n")
    (workspace / ".git/worktrees/feature/gitdir").write_text(f"{worktree}/.git\n")

    state = home / ".local/state/tui-agent"
    states = state / "workspaces"
    moves = {OLD_HOME / "project": workspace, worktree_in(OLD_HOME): worktree}
    with contextlib.closing(sqlite3.connect(state / "conversations.db")) as database, database:
        for old, new in moves.items():
            (states / key_of(old)).rename(states / key_of(new))
            update = "UPDATE conversations SET workspace = ? WHERE workspace = ?"
            database.execute(update, (bytes(new), bytes(old)))
    shared_rules = states / key_of(worktree) / "rules.json"
    shared_rules.unlink()
    shared_rules.symlink_to(states / key_of(workspace) / "rules.json")


async def undo(workspace, conversation, turns=1):
    async with driving(workspace, resume=conversation) as driver:
        plan = await driver.engine.plan_undo(turns)
        assert (plan.conflicts, await driver.engine.apply_undo(plan)) == ([], {})


@pytest.mark.slow
def test_each_is_listed_and_exported_as_it_was(workspace, home, capsys):
    rows = map(json.loads, cli(workspace, "list", "--json").stdout.splitlines())
    assert [(row["id"], row["title"], row["worktree"]) for row in rows] == [
        (IN_WORKTREE, "Write the feature", "feature"),
        (FORK, "Fork: Change the notes", None),
        (ORIGINAL, "Change the notes", None),
    ]
    for conversation in (ORIGINAL, FORK, IN_WORKTREE):
        exported = (home.parent / f"{conversation}.md").read_text()
        print_export(conversation)
        assert capsys.readouterr().out == exported


async def test_a_commands_changes_are_undone_and_the_forks_later_file_stays(workspace):
    await undo(workspace, ORIGINAL)
    assert (workspace / "notes.txt").read_text() == "second\n"
    assert (workspace / "draft.txt").read_bytes() == b"the user's draft\r\n"
    assert (workspace / "run.sh").stat().st_mode & 0o100
    assert git(workspace, "status", "--porcelain", "--ignored").splitlines() == [
        " M notes.txt",
        "?? draft.txt",
        "?? forked.txt",
        "!! debug.log",
    ]


async def test_the_fork_goes_back_through_the_turns_that_it_inherited(workspace):
    await undo(workspace, FORK, turns=3)
    status = git(workspace, "status", "--porcelain", "--ignored")
    assert status.splitlines() == ["?? draft.txt", "!! debug.log"]


async def test_the_turn_in_the_worktree_is_undone_there(workspace, home):
    await undo(worktree_in(home), IN_WORKTREE)
    assert git(worktree_in(home), "status", "--porcelain") == ""
    assert (workspace / "notes.txt").read_text() == "third\n"


@pytest.mark.slow
def test_resuming_from_the_checkout_enters_the_worktree(workspace, server):
    server.replies = ["<eval>print(open('feature.txt').read().upper())</eval>", "Resumed."]
    done = cli(workspace, "run", *flags(server), "--resume", IN_WORKTREE, "go on")
    assert "The feature is written." in server.requests[0].text
    assert "A FEATURE" in server.requests[1].text
    assert "holds 2 uncommitted files" in done.stderr
