"""Merging a task: the branch moves only to what was checked, and nothing is ever lost."""

import asyncio
import os
import subprocess
import sys

import pytest

from tests.support.helpers import commit_all, git, until, write
from tui_agent.worktrees.merge import merge
from tui_agent.worktrees.worktree import Size, Worktree

pytestmark = pytest.mark.slow

LINES = "".join(f"{number}\n" for number in range(9))


@pytest.fixture
def checkout(workspace):
    write(workspace, {"a.txt": LINES, "b.txt": "b\n", ".gitignore": "*.log\n"})
    commit_all(workspace)
    return workspace


def task(checkout, files, name="task"):
    worktree = Worktree.named(name, checkout)
    os.close(worktree.make())
    write(worktree.workspace, files)
    return worktree


def commit(folder, files):
    write(folder, files)
    git(folder, "add", *files)
    git(folder, "commit", "-qm", f"Change {', '.join(files)}")


async def merged(worktree, *checks):
    async def run(command):
        done = await asyncio.to_thread(
            subprocess.run, command, shell=True, cwd=worktree.workspace, capture_output=True
        )
        return done.returncode, done.stdout.decode(), "failed"

    return await merge(worktree, "Do the task", checks, run, print)


def history(folder):
    return git(folder, "log", "--first-parent", "--format=%s").splitlines()[:-1]


async def test_what_is_left_is_committed_and_the_users_own_work_stays(checkout):
    write(checkout, {".worktreeinclude": "local.ini\n", "local.ini": "mine"})
    junk = {"__pycache__/a.pyc": "", ".env": "KEY=1", "node_modules/x/i.js": "", "out.log": ""}
    worktree = task(checkout, {"a.txt": "better\n", "é [1].txt": "new\n", **junk})
    git(worktree.folder, "add", ".env")
    write(checkout, {"b.txt": "staged\n"})
    git(checkout, "add", "b.txt")
    write(checkout, {"b.txt": "and more\n"})
    before = git(checkout, "status", "--porcelain")

    end = await merged(worktree, "grep better a.txt")

    assert end.text == (
        "Merged task into main: 2 files changed, 2 insertions(+), 9 deletions(-). "
        "The check passed. Not committed: .env, node_modules/."
    )
    assert history(checkout) == ["Do the task"]
    assert (checkout / "é [1].txt").read_text() == "new\n"
    assert git(checkout, "status", "--porcelain") == before
    assert git(checkout, "show", ":b.txt") == "staged\n"
    assert (await merged(worktree, "false")).reason == "nothing"


async def test_the_check_sees_both_sides_and_a_failure_moves_nothing(checkout):
    worktree = task(checkout, {"a.txt": "task\n", "c.txt": "c\n"})
    commit(checkout, {"b.txt": "moved\n"})

    end = await merged(worktree, "true", "cat a.txt b.txt; exit 3")
    assert (end.reason, end.output) == ("failed", "task\nmoved\n")
    assert history(checkout) == ["Change b.txt"]
    assert worktree.size() == Size(files=2, added=2, removed=9)

    assert (await merged(worktree, "mkdir .pytest_cache; touch .pytest_cache/x")).ok
    assert history(checkout) == ["Merge branch 'task'", "Change b.txt"]
    assert worktree.finish() == "The worktree task was merged, and has been removed."


@pytest.mark.parametrize("content", ["task\n", "\0task\n"])
async def test_a_conflict_waits_in_the_worktree_until_it_is_resolved(checkout, content):
    worktree = task(checkout, {"b.txt": content})
    commit(checkout, {"b.txt": "user\n"})

    for _ in range(2):
        end = await merged(worktree)
        assert end.reason == "conflict"
        assert "in b.txt" in end.text
    if "\0" not in content:  # added with its markers
        git(worktree.folder, "add", "b.txt")
        assert (await merged(worktree)).reason == "conflict"
    assert git(checkout, "status", "--porcelain") == ""
    assert history(checkout) == ["Change b.txt"]

    write(worktree.folder, {"b.txt": "both\n"})
    git(worktree.folder, "add", "b.txt")
    assert (await merged(worktree)).ok
    assert (checkout / "b.txt").read_text() == "both\n"


@pytest.mark.parametrize(
    "users_work", ["echo mine > a.txt", "rm a.txt", "echo mine > new", "echo mine > kept.log"]
)
async def test_uncommitted_work_in_the_way_stops_it_even_if_made_during_the_check(
    checkout, users_work
):
    git(checkout, "config", "merge.autoStash", "true")
    worktree = task(checkout, {"a.txt": "task\n", "new/c.txt": "c", "kept.log": "task"})
    git(worktree.folder, "add", "-f", "kept.log")

    end = await merged(worktree, f"cd {checkout} && {users_work}")

    assert end.reason == "refused"
    assert history(checkout) == []
    path = checkout / users_work.split()[-1]
    assert not path.exists() if "rm" in users_work else path.read_text() == "mine\n"


async def test_a_branch_that_moves_during_the_check_is_checked_again(checkout, home):
    worktree = task(checkout, {"a.txt": "task\n"})
    commit(checkout, {"oops.txt": "dropped\n"})
    amend = f"cd {checkout}; git rm -q oops.txt; echo 2 > b.txt; git commit -qam Amended --amend"
    check = f"cat b.txt >> ~/seen; touch report.xml; grep -q 2 b.txt || ({amend})"

    assert (await merged(worktree, check)).ok

    assert (home / "seen").read_text() == "b\n2\n"
    assert git(checkout, "ls-files").split() == [".gitignore", "a.txt", "b.txt"]
    assert "oops" not in git(checkout, "log", "--format=%s")


async def test_only_files_that_the_check_left_alone_are_merged(checkout):
    worktree = task(checkout, {"a.txt": "task\n"})
    assert "each was overtaken" in (await merged(worktree, "echo more >> a.txt")).text
    assert history(checkout) == []
    assert (await merged(worktree, "echo formatted > a.txt")).ok
    assert (checkout / "a.txt").read_text() == "formatted\n"


async def test_two_at_once_take_turns_and_the_second_checks_both(checkout, home):
    first = task(checkout, {"a.txt": LINES.replace("0", "first")}, "first")
    second = task(checkout, {"a.txt": LINES.replace("8", "second")}, "second")
    check = "grep -c '[a-z]' a.txt >> ~/seen"

    ends = await asyncio.gather(merged(first, check), merged(second, check))

    assert [end.reason for end in ends] == ["merged", "merged"]
    assert (home / "seen").read_text() == "1\n2\n"


async def test_no_program_of_the_project_runs_and_no_filter_is_skipped(checkout, home):
    commit(checkout, {".gitattributes": "a.txt merge=own\n*.key filter=crypt\n"})
    for key in ("merge.own.driver", "filter.crypt.clean"):
        git(checkout, "config", key, f"touch {home}/ran")
    worktree = task(checkout, {"a.txt": LINES.replace("0", "task"), "my.key": "plain"})
    commit(checkout, {"a.txt": LINES.replace("8", "user")})

    assert "filter applies to my.key" in (await merged(worktree)).text
    (worktree.folder / "my.key").unlink()
    assert (await merged(worktree)).ok

    assert (checkout / "a.txt").read_text() == LINES.replace("0", "task").replace("8", "user")
    assert not (home / "ran").exists()


@pytest.mark.parametrize("check", ["git switch -qc other", "git switch -q --detach"])
async def test_a_checkout_that_leaves_its_branch_is_not_merged_into(checkout, check):
    worktree = task(checkout, {"a.txt": "task\n"})
    assert "left main" in (await merged(worktree, f"cd {checkout} && {check}")).text
    assert (checkout / "a.txt").read_text() == LINES


# Kills its whole process group just after it has started its Nth git that changes something.
KILLED = """
import asyncio, os, subprocess, sys
from pathlib import Path
from tui_agent.worktrees.merge import merge
from tui_agent.worktrees.worktree import Worktree

left = int(sys.argv[1])
def call(command, **options):
    global left
    process = subprocess.Popen(command, **options)
    left -= any(word in command for word in ("add", "update-ref", "merge"))
    if not left:
        print(process.pid, flush=True)
        os.killpg(0, 9)
    return process.wait()
subprocess.call = call
asyncio.run(merge(Worktree.named(sys.argv[2], Path.cwd()), "Do it", [], None, print))
"""


async def test_a_merge_that_is_killed_at_any_step_is_finished_by_the_next(checkout):
    for step in range(1, 99):
        name = f"task-{step}"
        worktree = task(checkout, {name: "task\n"}, name)
        commit(checkout, {"b.txt": name})
        command = [sys.executable, "-c", KILLED, str(step), name]
        killed = await asyncio.to_thread(
            subprocess.run, command, cwd=checkout, capture_output=True, start_new_session=True
        )
        if killed.returncode == 0:
            break
        await until(lambda pid=int(killed.stdout): has_ended(pid))
        assert git(checkout, "status", "--porcelain") == ""
        assert (await merged(worktree)).ok
        assert ((checkout / name).read_text(), (checkout / "b.txt").read_text()) == ("task\n", name)
        assert history(checkout)[:2] == [f"Merge branch '{name}'", "Change b.txt"]
    assert step > 6


def has_ended(pid):
    state = subprocess.run(["ps", "-o", "stat=", str(pid)], capture_output=True).stdout
    return state.strip()[:1] in (b"", b"Z")
