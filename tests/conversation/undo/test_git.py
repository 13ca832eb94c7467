"""Git goes back with the files."""

import contextlib
import subprocess
from unittest import mock

import pytest

from tests.sandbox.rig import step, titles
from tests.support.agents import driving, redo, undo
from tests.support.helpers import commit_all, git, need_sandbox, runs, write
from tests.support.playing import playing
from tests.support.trees import git_state, tree_of
from tui_agent.changes.git import mirror
from tui_agent.settings.config import SandboxConfig

pytestmark = pytest.mark.slow

TIERS = ["bubblewrap", "landlock"]


@pytest.fixture
def project(workspace, home):
    """A repository with a remote, the branch `release`, a stash, and work that is not committed."""
    write(workspace, {"a": "one\n", ".gitignore": "*.local\n"})
    commit_all(workspace, "first")
    git(home, "clone", "-q", "--bare", workspace, "remote.git")
    git(workspace, "remote", "add", "origin", home / "remote.git")
    git(workspace, "fetch", "-q")
    git(workspace, "switch", "-qc", "release")
    write(workspace, {"a": "release\n", "only-there": ""})
    commit_all(workspace, "release")
    git(workspace, "switch", "-q", "main")
    write(workspace, {"a": "stashed\n"})
    git(workspace, "stash", "-q")
    write(workspace, {"draft": "untracked", "settings.local": "ignored"})
    return workspace


def everything(*folders):
    return tree_of(folders[0]), [git_state(folder) for folder in folders]


@contextlib.asynccontextmanager
async def after_turn(workspace, *commands, kind=None):
    config = {}
    if kind:
        need_sandbox(kind)
        config = {"mode": "auto", "sandbox": SandboxConfig(kind=kind)}
    async with driving(workspace, *map(step, commands), "done", **config) as driver:
        await driver.say()
        assert titles(driver) == []
        yield driver


async def check_undo_and_redo(folders, *commands, kind=None):
    """Returns what the turn's last line says of git."""
    before = everything(*folders)
    async with after_turn(folders[0], *commands, kind=kind) as driver:
        words = driver.journal.entries[-1].changes.git
        after = everything(*folders)
        assert after != before, driver.results
        assert (await undo(driver)).conflicts == []
        assert everything(*folders) == before
        assert (await redo(driver)).conflicts == []
        assert everything(*folders) == after
    return words


@pytest.mark.parametrize("kind", TIERS)
async def test_a_switch_and_a_commit_are_named_and_go_back(project, kind):
    commands = ("git switch release", "echo wrong > a", "git commit -am wrong")
    words = await check_undo_and_redo([project], *commands, kind=kind)
    assert words == f"switched to release, commit {git(project, 'rev-parse', 'HEAD')[:7]}"


@pytest.mark.parametrize("kind", TIERS)
async def test_what_discards_work_runs_unasked_and_comes_back(project, kind):
    write(project, {"a": "edited\n"})
    discards = "git reset --hard && git clean -fdx && git branch -D release && git stash drop"
    await check_undo_and_redo([project], "git mv a b", discards, kind=kind)
    assert git(project, "for-each-ref", "refs/heads/release", "refs/stash") == ""


async def test_a_clean_in_any_words_comes_back(project):
    first = 'cd "$PWD" && git --work-tree=. clean -fd >clean.log'
    await check_undo_and_redo([project], first, "bash -c 'git clean -fdx'", kind="bubblewrap")
    assert not (project / "settings.local").exists()


async def test_a_merge_that_was_half_resolved_comes_back(project):
    write(project, {"a": "main\n"})
    git(project, "commit", "-qam", "main")
    subprocess.run(["git", "merge", "release"], cwd=project, capture_output=True)
    write(project, {"a": "half resolved\n"})
    await check_undo_and_redo([project], "git merge --abort", kind="bubblewrap")


@pytest.mark.parametrize(
    ("kind", "cmd"),
    [("bubblewrap", "rm -rf api"), ("landlock", "cd api && git reset --hard origin/main")],
)
async def test_a_nested_checkouts_work_and_its_unpushed_commit_come_back(project, kind, cmd):
    git(project, "clone", "-q", "../remote.git", "api")
    write(project, {"api/unpushed": ""})
    commit_all(project / "api")
    write(project, {"api/a": "not committed"})
    await check_undo_and_redo([project, project / "api"], cmd, kind=kind)


@pytest.mark.parametrize("links", [True, False])
async def test_a_deleted_repository_comes_back(project, monkeypatch, links):
    if not links:  # as when the state folder is on another file system
        monkeypatch.setattr(mirror, "_link", lambda *_: False)
    reflog = git(project, "reflog") if (project / ".git/logs").exists() else ""
    before = everything(project)
    async with after_turn(project, "rm -rf .git && git init", kind="landlock") as driver:
        await undo(driver)
    assert everything(project) == before
    assert reflog.count("\n") <= git(project, "reflog").count("\n")
    git(project, "fsck")


async def test_an_undo_that_stops_before_the_last_object_is_finished_by_the_next(project):
    tree = git(project, "rev-parse", "release^{tree}").strip()
    lacking = mirror._lacking

    def all_but_a_tree(target, source):
        yield from (name for name in lacking(target, source) if name.name != tree[2:])
        if target == project / ".git":
            raise OSError("cut short")

    async with after_turn(project, "rm -rf .git") as driver:
        with mock.patch.object(mirror, "_lacking", all_but_a_tree):
            assert await driver.engine.apply_undo(await driver.engine.plan_undo())
        await undo(driver)
    git(project, "fsck")


async def test_a_submodule_comes_back(project):
    git(project, "-c", "protocol.file.allow=always", "submodule", "add", "../remote.git", "lib")
    before = everything(project, project / "lib")
    async with playing(project) as model:
        for cmd in ("git -C lib switch -c other", "rm -rf lib", "rm -rf .git"):
            await model.play(step(cmd))
            await undo(model.driver)
            assert everything(project, project / "lib") == before, cmd


async def test_a_new_repository_goes_unless_the_user_has_committed_there(workspace):
    write(workspace, {"a": ""})
    assert await check_undo_and_redo([workspace], "git init -q") == "made a repository"
    async with after_turn(workspace, "git init -q nested") as driver:
        commit_all(workspace / "nested")
        assert (await driver.engine.plan_undo()).conflicts == ["nested/.git"]


async def test_a_commit_that_was_pushed_stays_but_one_that_was_fetched_goes(project, home):
    commit = "git commit -q --allow-empty -m"
    async with after_turn(project, f"{commit} 1; git push -q origin main; {commit} 2") as driver:
        [remark] = (await undo(driver)).rollback.remarks
    pushed = git(project, "rev-parse", "origin/main")
    assert remark == f"Commit {pushed[:7]} has been pushed, so it stays on main."
    assert git(project, "rev-parse", "main") == pushed
    git(home, "clone", "-q", "remote.git", "colleague")
    commit_all(home / "colleague")
    git(home / "colleague", "push", "-q")
    async with after_turn(project, "git pull -q origin main") as driver:
        assert not (await undo(driver)).rollback.remarks
    assert git(project, "rev-parse", "main") == pushed != git(project, "rev-parse", "origin/main")


async def test_the_users_later_git_work_stays_or_is_asked_about(project):
    async with after_turn(project, "echo two > a; git commit -qam agent") as driver:
        git(project, "branch", "mine", "release")
        git(project, "add", "draft")
        await undo(driver)
        assert git(project, "status", "--short") == "A  draft\n"
        assert git(project, "log", "--format=%s", "main") == "first\n"
        git(project, "rev-parse", "mine")
        await redo(driver)
        git(project, "commit", "-qm", "user")
        plan = await driver.engine.plan_undo()
        assert plan.conflicts == [".git"]
        await driver.engine.apply_undo(plan.sparing(plan.conflicts))
    assert git(project, "log", "--format=%s") == "user\nagent\nfirst\n"


async def test_in_a_worktree_the_other_checkouts_commits_stay(project, home):
    git(project, "worktree", "add", "-q", home / "linked")
    commits = f"git commit --allow-empty -m a; git -C {project} commit --allow-empty -m b"
    async with after_turn(home / "linked", commits) as driver:
        await undo(driver)
    subjects = [git(project, "log", "-1", "--format=%s", name) for name in ("linked", "main")]
    assert subjects == ["first\n", "b\n"]


async def test_beside_a_server_that_cannot_write_git_the_users_git_work_is_theirs(project):
    server = runs("sleep 1000", yield_time_ms=0)
    async with after_turn(project, server, "git branch agents", kind="bubblewrap") as driver:
        git(project, "commit", "--allow-empty", "-m", "user")
        git(project, "config", "alias.s", "status")
        [item] = (await undo(driver)).listed
    assert (item.effect, driver.notices) == ("agents is removed", "")
    assert git(project, "log", "-1", "--format=%s") == "user\n"


async def test_a_refreshed_index_is_no_change(project):
    async with after_turn(project, "touch a; git status") as driver:
        assert (await undo(driver)).files == []
