"""Several conversations at once, in real terminals."""

import re

import pytest

from tests.support.background import (
    app,
    cli,
    executes,
    flags,
    host_with,
    listed,
    no_hosts,
    only_shells_remain,
    waits_for,
)
from tests.support.helpers import COMMAND, commit_all, git, wait_until, write
from tui_agent.base.folders import state_folder
from tui_agent.host import registry

pytestmark = pytest.mark.slow


def switch(terminal, words):
    terminal.press("F6")
    terminal.sees("Conversations")
    terminal.type(words)
    terminal.wait_for(lambda shown: re.search(f"│ › .*{words}", shown), words)
    terminal.press("Enter")


def test_new_during_a_turn_leaves_it_running(tmux, server, workspace):
    server.replies = [waits_for("go-on"), "Second answer.", "First answer."]
    tmux.say(app(server, "first task"))
    tmux.sees("│waiting")

    tmux.say("/new")
    tmux.sees("Still running in the background", "─ full")
    tmux.say("second task")
    tmux.sees("Second answer.")
    (workspace / "go-on").touch()
    first = host_with(title="first task", state="idle")

    switch(tmux, "first task")
    tmux.sees("First answer.")
    assert host_with(title="first task", attached=True).pid == first.pid

    tmux.press("C-d")  # the second was idle, and only this client kept it
    only_shells_remain(workspace, tmux)


def test_new_when_idle_keeps_the_host_and_its_sessions(tmux, server, workspace):
    server.replies = [executes("echo up; sleep 600", wait_for="up"), "It is up."]
    cli(workspace, "--background", *flags(server), "serve")
    before = host_with(title="serve", state="idle", sessions=1)
    tmux.say(f"{COMMAND} -c")
    tmux.sees("It is up.")
    tmux.say("/new")
    assert host_with(title="", sessions=1).pid == before.pid


def test_one_that_waits_for_a_job_is_not_idle_and_then_is_unread(server, workspace):
    job = executes("echo up; until [ -e go-on ]; do sleep 0.1; done", wait_for="up", notify=True)
    server.replies = [job, "I will wait.", "It has ended."]
    cli(workspace, "--background", *flags(server), "build")
    wait_until(lambda: len(server.requests) == 2 and list(state_folder().rglob("*.unread")))
    assert [(row["state"], row["outcome"]) for row in listed(workspace)] == [("working", None)]
    (workspace / "go-on").touch()
    no_hosts()
    assert len(server.requests) == 3
    assert cli(workspace, "list").stdout.endswith("build  done · unread\n")


def test_one_that_needs_the_user_shows_in_the_footer_and_rings(tmux, server, workspace):
    server.replies = [executes("touch approved"), "Approved."]
    tmux.say(app(server))
    tmux.sees("Describe a task")

    cli(workspace, "--background", *flags(server, "ask"), "other task")

    assert "other task" in tmux.sees("needs you").splitlines()[-1]
    wait_until(lambda: tmux.tell("#{window_bell_flag}") == "1")
    switch(tmux, "other task")
    tmux.sees("touch approved", "y once", "─ ask")  # it keeps its own mode


def test_quitting_with_work_under_way_asks(tmux, server, workspace):
    server.replies = [waits_for("never")]
    cli(workspace, "--background", *flags(server), "go")
    for keys, lives in ((["Enter"], True), (["Down", "Enter"], False)):
        tmux.say(f"clear; {COMMAND} -c; echo {lives}-$?")
        tmux.sees("│waiting")
        tmux.press("C-d")
        tmux.sees("Keep it running", "End it", "Stay")
        tmux.press(*keys)
        tmux.sees(f"{lives}-0")
        assert bool(registry.running()) == lives


def test_a_worktree_keeps_a_task_apart(tmux, server, workspace):
    write(workspace, {"a.txt": "old\n", "web/b": "", ".gitignore": ".venv\n*.db\n__pycache__\n"})
    write(workspace, {".venv/bin/python": "", "web/local.db": "", "__pycache__/a.pyc": ""})
    commit_all(workspace)
    server.replies = [executes("echo new > a.txt; git commit -qam Change"), "Committed."]
    tmux.say(app(server))
    tmux.sees("Describe a task")

    tmux.say("/worktree -bad")
    tmux.sees("cannot name a worktree")
    tmux.say("/worktree side-task --stop and change it")
    assert "side-task" in tmux.sees("Committed.").splitlines()[-1]
    assert "--stop and change it" in server.requests[0].text
    assert f"main checkout is {workspace}" in server.requests[0].text
    assert "lacks: .venv/, web/local.db." in server.requests[0].text
    tmux.press("C-d")

    tmux.sees("holds 1 commit", "tui-agent merge side-task")
    no_hosts()
    assert (workspace / "a.txt").read_text() == "old\n"
    assert git(workspace, "show", "side-task:a.txt") == "new\n"
    assert [row["worktree"] for row in listed(workspace)] == ["side-task"]

    refused = cli(workspace, "merge", "side-task", "--until", "cat a.txt; false")
    assert (refused.returncode, refused.stderr.splitlines()[-1]) == (1, "new")
    assert cli(workspace, "merge", "no-such-task").returncode == 2
    assert (workspace / "a.txt").read_text() == "old\n"
    write(workspace.parent, {".config/tui-agent/config.toml": 'checks = ["grep new a.txt"]'})
    merged = cli(workspace, "merge", "side-task")
    assert "The check passed.\nThe worktree side-task was merged, and" in merged.stderr
    assert (merged.returncode, (workspace / "a.txt").read_text()) == (0, "new\n")
    assert [(row["outcome"], row["merged"]) for row in listed(workspace)] == [("done", True)]


def test_three_tasks_are_started_watched_reviewed_and_merged_from_the_app(tmux, server, workspace):
    write(workspace, {"shared.txt": "start\n"})
    commit_all(workspace)
    go_on = workspace / ".git/go-on"
    steps = {
        "Add apples": [executes("echo apples >> shared.txt"), "Apples are in."],
        "Add pears": [
            executes("echo pears >> shared.txt"),
            "Pears are in.",
            executes("sed -i '/^[<=>]/d' shared.txt"),
            executes("git add shared.txt"),
            "Both are kept.",
        ],
        "Add plums": [waits_for(go_on), executes("echo plums > own.txt"), "Plums are in."],
    }
    server.fallback = lambda seen: next(steps[task] for task in steps if task in seen.text).pop(0)

    def choose(words, key):
        tmux.press("F6")
        tmux.sees("Ctrl-G merges")
        tmux.type(words)
        tmux.wait_for(lambda shown: re.search(f"│ › .*{words}", shown), words)
        tmux.press(key)

    def row_shows(pattern):
        tmux.wait_for(lambda shown: re.search(pattern, shown), pattern)

    tmux.say(app(server, mode="auto"))
    tmux.sees("Describe a task")
    for fruit, sign in [("plums", "│waiting"), ("apples", "goal is met"), ("pears", "Pears are")]:
        tmux.say(f"/worktree {fruit} Add {fruit} --until grep -q {fruit} *.txt")
        tmux.sees(f"Add {fruit}", sign)
    host_with(worktree="pears", state="idle")

    tmux.press("F6")
    row_shows(r"Add plums +plums +● working")
    go_on.touch()
    row_shows(r"new Add plums +plums +○ done +✓ passed +\+1 −0")
    tmux.press("Escape")
    tmux.wait_for(lambda shown: "Ctrl-G merges" not in shown)

    choose("apples", "F5")
    tmux.sees("shared.txt", "revert")
    tmux.press("q")
    choose("apples", "C-g")
    tmux.sees("Merged apples into main")
    choose("pears", "C-g")
    tmux.sees("conflicts with main in shared.txt", "Both are kept.")
    host_with(worktree="pears", state="idle")
    tmux.say("/merge")
    tmux.sees("Merged pears into main")
    tmux.say("/merge plums")
    tmux.sees("Merged plums into main", "grep -q plums")

    assert (workspace / "shared.txt").read_text() == "start\npears\napples\n"
    assert (workspace / "own.txt").read_text() == "plums\n"
    rows = [row for row in listed(workspace) if row["worktree"]]
    assert [(row["merged"], row["unread"]) for row in rows] == 3 * [(True, False)]
    tmux.press("C-d")
    tmux.sees("The worktree plums was merged")
