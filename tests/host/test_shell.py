"""Background conversations from a shell: --background, list, stop and run --keep-sessions."""

import contextlib
import json
import os
import re
import shutil
import signal
import sqlite3
import subprocess

import pytest

from tests.support.background import (
    cli,
    executes,
    flags,
    host_with,
    installed,
    listed,
    no_hosts,
    waits_for,
)
from tests.support.helpers import COMMAND, commit_all, need_sandbox, processes_in, wait_until
from tui_agent.base.folders import state_folder
from tui_agent.history.database import Store
from tui_agent.host import registry

pytestmark = pytest.mark.slow

SERVES = executes("echo up; sleep 600", wait_for="up")


def test_background_list_and_stop(server, workspace, home):
    server.replies = [waits_for("never")]
    started = installed(workspace, "--background", *flags(server), "a long task")
    assert re.fullmatch(r"[0-9a-f]{8}\n", started.stdout)
    conversation = started.stdout.strip()
    host_with(title="a long task", sessions=1)

    assert re.match(rf"{conversation} .* \[working\]  a long task\n", cli(workspace, "list").stdout)
    assert listed(home) == []
    [row] = listed(home, "--all")
    assert (row["id"], row["state"], row["workspace"]) == (conversation, "working", str(workspace))

    assert installed(home, "stop", conversation).returncode == 0
    assert registry.running() == []
    wait_until(lambda: not processes_in(workspace))
    assert [row["state"] for row in listed(workspace)] == [None]


def test_background_gives_a_running_conversation_more_to_do(server, workspace):
    server.replies = [SERVES, "It is up.", "Done too."]
    first = cli(workspace, "--background", *flags(server), "serve")
    host_with(state="idle", sessions=1)

    second = cli(workspace, "--background", "-c", "and more")

    assert second.stdout == first.stdout
    wait_until(lambda: "and more" in server.requests[-1].last)


def test_background_fails_if_its_task_cannot_be_stored(server, workspace):
    with contextlib.closing(Store(state_folder())) as store:
        path = store.path
    with contextlib.closing(sqlite3.connect(path)) as database:
        database.execute(
            "CREATE TRIGGER full BEFORE INSERT ON entries "
            "BEGIN SELECT RAISE(ABORT, 'database or disk is full'); END"
        )
    started = cli(workspace, "--background", *flags(server), "a task")
    assert (started.returncode, started.stdout) == (1, "") and "disk is full" in started.stderr
    no_hosts()


def test_stop_names_the_process_of_a_host_whose_folder_is_gone(server, workspace):
    server.replies = [waits_for("never")]
    conversation = cli(workspace, "--background", *flags(server), "a task").stdout.strip()
    host = host_with(sessions=1)
    shutil.rmtree(registry.hosts_folder())
    stopped = cli(workspace, "stop", conversation)
    os.kill(host.pid, signal.SIGTERM)
    assert stopped.returncode == 1 and f"`kill {host.pid}` ends it" in stopped.stderr
    wait_until(lambda: not processes_in(workspace))


def test_background_without_a_model_fails_at_once(workspace):
    done = cli(workspace, "--background", "--mode", "plan", "-m", "nowhere/model", "go")
    assert (done.returncode, done.stdout) == (2, "")
    assert done.stderr.startswith("tui-agent: ")
    assert registry.running() == []


def test_stop_names_an_id_that_is_not_running(workspace):
    done = cli(workspace, "stop", "0123abcd")
    assert done.returncode == 2
    assert "0123abcd is not running" in done.stderr


def test_a_sentence_that_begins_with_stop_is_a_task(server, workspace):
    server.replies = ["Done."]
    cli(workspace, "--background", *flags(server), "stop", "the", "crashes")
    no_hosts()
    assert "stop the crashes" in server.requests[0].last


def test_kept_sessions_outlast_the_run(server, workspace):
    server.replies = [SERVES, "It is up."]
    done = installed(workspace, "run", "--keep-sessions", "--json", *flags(server), "serve")
    end = json.loads(done.stdout.splitlines()[-1])

    assert (done.returncode, end["type"], end["text"]) == (0, "turn_end", "It is up.")
    assert f"tui-agent stop {end['conversation']}" in done.stdout
    [host] = registry.running()
    assert (host.conversation, host.sessions) == (end["conversation"], 1)


JOB = "sh -c 'until [ -e go ]; do sleep 0.1; done; echo printed && touch survived'"


@pytest.mark.parametrize(
    "mode, starts",
    [
        ("full", executes(f"{JOB} &")),
        ("auto", executes(f"setsid -f {JOB}")),
        ("full", f"<eval>import subprocess; subprocess.Popen({JOB!r}, shell=True)</eval>"),
    ],
    ids=["a job", "a sandboxed daemon", "a script's child"],
)
def test_a_background_job_outlasts_the_run_until_it_ends(server, workspace, mode, starts):
    if mode == "auto":
        need_sandbox()
    server.replies = [starts, "It is up."]
    done = cli(workspace, "run", "--keep-sessions", *flags(server, mode), "serve")
    assert re.search(r"Kept \d background jobs? running", done.stderr)
    assert "background job" in registry.still_running()

    (workspace / "go").touch()
    wait_until((workspace / "survived").exists)
    no_hosts()


def test_a_daemon_outlasts_the_kept_session_that_started_it(server, workspace):
    starts = f"echo up; until [ -e detach ]; do sleep 0.1; done; setsid -f {JOB}"
    server.replies = [executes(starts, wait_for="up"), "It is up."]
    cli(workspace, "run", "--keep-sessions", *flags(server), "serve")
    (workspace / "detach").touch()
    host = host_with(sessions=0)
    assert host.has_work

    cli(workspace, "stop", host.conversation)
    wait_until(lambda: not processes_in(workspace))


def test_a_script_that_has_ended_is_nothing_to_keep(server, workspace):
    leaves_a_zombie = """
import os, subprocess
child = subprocess.Popen("true")
os.waitid(os.P_PID, child.pid, os.WEXITED | os.WNOWAIT)
"""
    server.replies = [f"<eval>{leaves_a_zombie}</eval>", "Done."]
    done = cli(workspace, "run", "--keep-sessions", *flags(server), "go")
    assert "succeeded" in server.requests[-1].last
    assert (done.returncode, done.stdout) == (0, "Done.\n") and "Kept" not in done.stderr
    wait_until(lambda: not processes_in(workspace))


def test_a_killed_run_keeps_nothing(server, workspace):
    server.replies = [executes("touch began; sleep 600")]
    command = [COMMAND, "run", "--keep-sessions", *flags(server), "go"]
    with subprocess.Popen(command, cwd=workspace, stdin=subprocess.DEVNULL) as run:
        wait_until((workspace / "began").exists)
        os.kill(run.pid, signal.SIGKILL)
    wait_until(lambda: not processes_in(workspace))


def test_a_plain_run_names_the_sessions_that_it_ends(server, workspace):
    server.replies = [SERVES, "It is up."]
    done = cli(workspace, "run", *flags(server), "serve")
    assert re.search(r"sleep 600.*--keep-sessions", done.stderr)


def test_a_conversation_resumes_after_its_worktree_was_removed(server, workspace):
    commit_all(workspace)
    server.replies = ["Nothing to do.", executes("git branch --show-current"), "Done."]
    first = cli(workspace, "run", "--worktree", "side", *flags(server), "look")
    assert first.stdout == "Nothing to do.\n"
    assert "held no work, and was removed" in first.stderr

    [row] = listed(workspace)
    cli(workspace, "run", "--resume", row["id"], *flags(server), "again")

    assert server.requests[-1].last.endswith("side\n")


def test_a_kept_run_asks_once_it_is_a_host(server, workspace):
    need_sandbox()
    server.replies = [SERVES, "It is up.", executes("true", escalate="full")]
    cli(workspace, "run", "--keep-sessions", *flags(server, "auto"), "serve")
    cli(workspace, "--background", "-c", "and more")
    assert host_with(state="needs you").sessions == 1


def test_list_shows_running_hosts_when_the_store_is_of_another_version(server, workspace):
    server.replies = [waits_for("never")]
    conversation = cli(workspace, "--background", *flags(server), "go").stdout.strip()
    host_with(sessions=1)
    with contextlib.closing(sqlite3.connect(state_folder() / "conversations.db")) as database:
        database.execute("PRAGMA user_version = 999")

    assert cli(workspace, "list").stdout.startswith(conversation)
    assert cli(workspace, "stop", conversation).returncode == 0
