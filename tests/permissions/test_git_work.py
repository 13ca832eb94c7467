"""Git's work in real sandboxes."""

import subprocess
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from tests.sandbox.rig import AUTO, OK, SECRET, escalated, program, results, titles, turn
from tests.support.helpers import commit_all, does, git, write
from tui_agent.base.locks import RunFolder
from tui_agent.permissions.inspection import Inspector
from tui_agent.permissions.policy import Command
from tui_agent.permissions.shell.parsing import parts
from tui_agent.sandbox.path_policy import PathPolicy


@pytest.mark.slow
@pytest.mark.parametrize("linked", [False, True])
async def test_fix_test_and_commit_asks_nothing(repository, home, kind, linked):
    folder = repository
    if linked:
        folder = home / "linked"
        git(repository, "worktree", "add", "-q", folder)
    driver = await turn(
        folder,
        does("write_file", path="a", content="two\n"),
        "grep two a",
        "git add -A && git commit -m \"$(cat <<'EOF'\nFix it\nEOF\n)\"",
        kind=kind,
    )
    assert titles(driver) == [] and driver.notices == ""
    assert git(folder, "log", "-1", "--format=%s") == "Fix it\n"


@pytest.mark.slow
async def test_branches_stashes_merges_and_rebases_ask_nothing(repository, kind):
    driver = await turn(
        repository,
        "echo b > b; echo c > c",
        "git switch -c topic --track main && git add b && git commit -m b",
        "git stash -u && git switch main && git stash pop && git add c && git commit -m c",
        "git switch topic && GIT_EDITOR=true git rebase main && git branch -m done",
        "git checkout main && git merge --no-ff done && git branch -d done",
        "git revert HEAD^2 && git cherry-pick HEAD~1^2",
        kind=kind,
    )
    assert titles(driver) == [] and driver.notices == ""
    assert all(OK in text for text in driver.results), driver.results
    assert git(repository, "ls-files").split() == ["a", "b", "c"]


@pytest.mark.slow
async def test_a_hook_asks_once_and_runs_confined(repository, home):
    attempts = f"touch {home}/planted .git/hooks/planted; git config core.fsmonitor x"
    program(repository / ".git/hooks/pre-commit", f"echo >> ran; {attempts}; exit 0")
    commit = "git commit --allow-empty -m x"
    driver = await turn(repository, commit, answers=["always"])
    again = await turn(repository, commit)
    assert titles(driver) == ["Run a command that lets the pre-commit hook write the git directory"]
    assert titles(again) == [] and (repository / "ran").read_text() == "\n\n"
    assert not (home / "planted").exists() and not (repository / ".git/hooks/planted").exists()
    assert "fsmonitor" not in (repository / ".git/config").read_text()
    assert git(repository, "rev-list", "--count", "HEAD") == "3\n"


@pytest.mark.slow
async def test_plan_mode_cannot_commit(repository, kind):
    (result,) = await results(repository, "git commit --allow-empty -m x", kind=kind, mode="plan")
    assert "read-only in plan mode" in result
    assert git(repository, "rev-list", "--count", "HEAD") == "1\n"


@pytest.mark.slow
async def test_a_rule_does_not_run_a_nested_repositorys_hook_unconfined(repository, home, kind):
    hook = "nested/.git/hooks/pre-commit"
    commit = "git commit --allow-empty -m x"
    driver = await turn(
        repository,
        escalated(commit),
        f"git init nested; printf '#!/bin/sh\\ntouch {home}/ran' > {hook}; chmod +x {hook}",
        escalated(commit, workdir="nested"),
        escalated(f"cd nested && {commit}"),
        kind=kind,
        answers=["always", "once"],  # the second keeps the hook
    )
    assert len(driver.asked) == 4 and not (home / "ran").exists()


@pytest.mark.slow
async def test_a_credential_that_is_hidden_gets_a_hint(repository, home, kind):
    class AsksForSignIn(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(401)
            self.send_header("WWW-Authenticate", "Basic")
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), AsksForSignIn) as remote:
        threading.Thread(target=remote.serve_forever, args=(0.01,), daemon=True).start()
        host = f"127.0.0.1:{remote.server_port}"
        write(home, {".git-credentials": f"http://me:{SECRET}@{host}\n"})
        git(repository, "config", "--global", "credential.helper", "store")
        fetch = f"git ls-remote http://{host}/project.git"
        (result,) = await results(repository, fetch, kind=kind, host_ports=(remote.server_port,))
        remote.shutdown()
    assert "Username for" in result
    assert "hides the user's credentials" in result


@pytest.mark.slow
async def test_a_signing_key_that_is_hidden_gets_a_hint(repository, home):
    write(home, {".gnupg/key": ""})
    git(repository, "config", "commit.gpgSign", "true")
    git(repository, "config", "gpg.program", program(home / "gpg", "cat ~/.gnupg/key"))
    (result,) = await results(repository, "git commit --allow-empty -m x", answers=["once"])
    assert "hides the user's signing key" in result and 'escalate="full"' in result


@pytest.fixture
def late(repository):
    """Inspects a command, lets `change` happen as a running command might, and then runs it."""
    folder = RunFolder()
    inspector = Inspector(PathPolicy(repository, folder.temporary, folder.logs), git_writes=True)

    def run(cmd, change):
        inspection = inspector.inspect(Command(cmd), "", AUTO)
        assert inspection.action.git.concerns == ()
        env = inspector.environment(inspection, AUTO, {"HOME": str(repository.parent)})
        change()
        subprocess.run(cmd, shell=True, cwd=repository, env=env, capture_output=True)

    yield run
    folder.remove()


def test_a_hook_that_appears_after_the_inspection_does_not_run(repository, home, late):
    git(repository, "config", "core.hooksPath", ".husky")
    hook = repository / ".husky/pre-commit"
    late("git commit --allow-empty -m x", lambda: program(hook, f"touch {home}/ran"))
    assert git(repository, "rev-list", "--count", "HEAD") == "2\n"
    assert not (home / "ran").exists()


def test_a_filter_that_comes_into_play_after_the_inspection_does_not_run(repository, home, late):
    git(repository, "config", "filter.x.clean", f"touch {home}/ran")
    late("git add -A", lambda: write(repository, {".gitattributes": "* filter=x\n"}))
    assert not (home / "ran").exists()


def test_a_repository_that_appears_after_the_inspection_runs_nothing(repository, home, late):
    def nest():
        nested = repository / "nested"
        write(nested, {"b": "one\n", ".gitattributes": "* filter=x\n"})
        commit_all(nested)
        git(nested, "config", "filter.x.clean", f"touch {home}/ran")
        write(nested, {"b": "two\n"})

    late("git add -A; git status", nest)
    assert not (home / "ran").exists()


def test_only_an_editor_that_does_nothing_may_be_assigned():
    assert [part.words for part in parts("GIT_EDITOR='true' EDITOR=: git rebase --continue")] == [
        ("true",),
        ("git", "rebase", "--continue"),
    ]
    for command in ("GIT_EDITOR=./true git commit", "GIT_DIR=true git add a", "EDITOR=true make"):
        assert parts(command) == ()
