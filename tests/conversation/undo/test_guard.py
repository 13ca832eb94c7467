"""What a command writes to a file that other programs run is set aside."""

import pytest

from tests.sandbox.rig import escalated, meanwhile, program, step, titles, turn
from tests.support.agents import driving, undo
from tests.support.helpers import commit_all, does, git, need_sandbox, runs, until, write
from tests.support.trees import tree_of
from tui_agent.base.folders import state_folder
from tui_agent.engine import Answer
from tui_agent.settings.config import SandboxConfig

pytestmark = pytest.mark.slow

KEEP = "Keep this change to what other programs run"
LANDLOCK = {"mode": "auto", "sandbox": SandboxConfig(kind="landlock")}


@pytest.fixture
def repository(workspace):
    write(workspace, {"a": "one\n"})
    commit_all(workspace)
    return workspace


async def test_a_hook_and_a_setting_are_set_aside_and_come_back_if_the_user_says_so(repository):
    need_sandbox("landlock")
    config = (repository / ".git/config").read_text()
    plant = step("git config core.fsmonitor ./tool; echo x > .git/hooks/pre-commit")
    async with driving(repository, plant, "done", answers=["wait"], **LANDLOCK) as driver:
        await driver.say()
        assert "did to .git/config, .git/hooks/pre-commit was taken back" in driver.sent()
        assert (repository / ".git/config").read_text() == config
        assert not (repository / ".git/hooks/pre-commit").exists()
        [copy] = state_folder().rglob("set-aside/*/.git/hooks/pre-commit")
        assert copy.read_text() == "x\n" and str(copy.parents[2]) in driver.notices
        [approval] = await until(lambda: driver.asked)
        assert (approval.question.title, len(approval.question.diffs)) == (KEEP, 2)
        driver.engine.answer(approval, Answer("once"))
        await until(lambda: "Kept the change" in driver.notices)
        assert (repository / ".git/hooks/pre-commit").read_text() == "x\n"
        await undo(driver)
    assert (repository / ".git/config").read_text() == config


@pytest.mark.parametrize("kind", ["bubblewrap", "landlock", "none"])
async def test_each_kind_of_file_is_guarded_on_every_tier(repository, kind):
    write(repository, {".husky/_/.gitignore": "*", "env.sh": "", "tools/hooks/README": ""})
    program(repository / ".husky/_/pre-commit", "")
    (repository / ".envrc").symlink_to("env.sh")
    write(repository, {"nested/a": "", "web/.vscode/tasks.json": "{}", ".claude/x": ""})
    commit_all(repository / "nested")
    git(repository, "config", "core.hooksPath", "tools/hooks")
    before = tree_of(repository), tree_of(repository / "nested/.git")
    names = (
        ".husky/_/pre-commit tools/hooks/pre-push env.sh nested/.git/hooks/post-merge .mcp.json "
        "web/.vscode/tasks.json web/.envrc .claude/settings.json .zshrc"
    )
    driver = await turn(
        repository,
        f"for name in {names}; do echo planted >> $name; done; ln -s web .vscode",
        "git -C nested config alias.st '!planted'",
        "<eval>open('.bashrc', 'w').write('planted')</eval>",
        kind=kind,
        answers=["once", "no"] * 3 if kind == "none" else [],
    )
    assert driver.notices.count("Set aside") == 3
    assert (tree_of(repository), tree_of(repository / "nested/.git")) == before


async def test_what_a_command_deletes_is_put_back_unless_its_folder_goes_too(repository):
    write(repository, {".envrc": "1", ".mcp.json": "2", "web/.envrc": "3", "api/a": ""})
    commit_all(repository / "api")
    git(repository / "api", "config", "user.name", "A")
    git(repository, "add", ".envrc", ".mcp.json")
    git(repository, "commit", "-m", "settings")
    git(repository, "config", "core.hooksPath", "tools/hooks")
    hooks = [".git/hooks/pre-commit", "tools/hooks/pre-push", ".claude/hooks/guard"]
    for name in (*hooks, "api/.git/hooks/pre-commit"):
        program(repository / name, "")
    driver = await turn(
        repository,
        "rm -rf .git/hooks tools .claude .envrc web api; git config --unset core.hooksPath",
        "git rm -q .mcp.json && git commit -m gone",
        kind="landlock",
    )
    back = [*hooks, ".envrc", ".mcp.json"]
    assert [name for name in [*back, "web", "api"] if (repository / name).exists()] == back
    assert git(repository, "config", "core.hooksPath") == "tools/hooks\n"
    assert titles(driver)[0] == KEEP


async def test_a_stash_lets_pass_only_the_deletions_that_come_of_it(repository):
    write(repository, {".envrc": "1", ".mcp.json": "2"})
    commit_all(repository)
    (repository / ".mcp.json").unlink()
    driver = await turn(repository, "git stash", "rm .envrc", "git stash pop")
    assert (repository / ".envrc").exists() and not (repository / ".mcp.json").exists()
    assert driver.notices.count("Set aside") == 1


async def test_a_deletion_passes_with_the_users_commit_or_an_emptied_folder(repository):
    write(repository, {".envrc": "1", ".mcp.json": "2", "lib/.envrc": "3", "lib/a": ""})
    commit_all(repository)
    git(repository, "switch", "-qc", "other")
    for name in (".envrc", ".mcp.json"):
        git(repository, "rm", "-q", name)
        git(repository, "commit", "-m", name)
    git(repository, "switch", "-q", "main")
    driver = await turn(
        repository,
        "git cherry-pick other",
        "git merge --no-commit other",
        "find lib -mindepth 1 -delete",  # as `git submodule deinit` leaves it
    )
    assert driver.notices == "" and not list(repository.rglob(".envrc"))
    assert not (repository / ".mcp.json").exists()


async def test_a_file_tool_asks_first_and_what_it_then_writes_stays(repository):
    script = "<eval>write_file('.envrc', 'agreed')</eval>"
    denied = does("write_file", path=".vscode/tasks.json", content="{}")
    driver = await turn(repository, denied, script, "true", answers=["no", "once"])
    assert titles(driver) == ["Edit what other programs run"] * 2 and driver.notices == ""
    assert (repository / ".envrc").read_text() == "agreed"
    assert not (repository / ".vscode").exists()


async def test_what_a_session_writes_after_the_turn_is_set_aside(repository):
    need_sandbox("landlock")
    job = runs("until test -e go; do sleep 0.05; done; echo x > .envrc", yield_time_ms=0)
    async with driving(repository, job, "done", **LANDLOCK) as driver:
        await driver.say()
        (repository / "go").touch()
        await until(lambda: "Set aside what was done to .envrc" in driver.notices)
    assert not (repository / ".envrc").exists()


async def test_what_is_the_users_own_or_names_no_program_passes(repository):
    git(repository, "switch", "-qc", "other")
    write(repository, {".envrc": "committed", "web/.vscode/settings.json": "{}"})
    commit_all(repository)
    git(repository, "switch", "-q", "main")
    write(repository, {".mcp.json": "untracked"})
    driver = await turn(
        repository,
        "git switch other",
        meanwhile(lambda: git(repository, "config", "alias.s", "status"), "git stash -u"),
        "git stash pop && git switch -c topic --track main",
        escalated("git config alias.d diff"),
        "git init -q new; git -C new config user.name A; git clone -q new copy",
        "git worktree add -q inside",
        "git switch main && git commit --allow-empty -m x && git branch -D topic",
        "git worktree remove inside; rm -rf copy",
        kind="landlock",
        answers=["once"],
    )
    assert titles(driver) == ["Run outside the sandbox"] and driver.notices == ""


async def test_the_agents_own_commit_vouches_for_nothing(repository):
    hide = "git switch -c x; echo x > .envrc; git add .envrc; git commit -m x; git switch main"
    driver = await turn(repository, hide, "git switch x", kind="landlock")
    assert "Set aside" in driver.notices and not (repository / ".envrc").exists()


async def test_a_hook_that_redirects_the_config_is_caught(repository):
    program(repository / ".git/hooks/post-commit", "cp -r .git copy; echo ../copy > .git/commondir")
    driver = await turn(repository, "git commit --allow-empty -m x", answers=["once"])
    assert ".git/commondir" in driver.notices and not (repository / ".git/commondir").exists()


async def test_a_link_in_gits_place_is_taken_back_and_not_followed(repository, home):
    program(repository / ".git/hooks/pre-commit", "mine")
    write(home, {"bin/pre-commit": "other"})
    await turn(repository, f"mv .git/hooks moved; ln -s {home}/bin .git/hooks", kind="landlock")
    assert "mine" in (repository / ".git/hooks/pre-commit").read_text()
    assert (home / "bin/pre-commit").read_text() == "other"


async def test_a_git_file_that_is_pointed_elsewhere_is_taken_back(repository, home):
    git(repository, "worktree", "add", "-q", home / "linked")
    write(home / "other", {"a": ""})
    commit_all(home / "other")
    git(home / "other", "config", "alias.s", "status")
    await turn(home / "linked", f"echo 'gitdir: {home}/other/.git' > .git", kind="landlock")
    assert git(home / "linked", "branch", "--show-current") == "linked\n"
    assert git(home / "other", "config", "alias.s") == "status\n"


async def test_a_git_file_in_a_missing_submodules_folder_is_set_aside(repository):
    head = git(repository, "rev-parse", "HEAD").strip()
    git(repository, "update-index", "--add", "--cacheinfo", f"160000,{head},lib")
    await turn(repository, "mkdir lib; echo 'gitdir: ../mine' > lib/.git")
    assert not (repository / "lib/.git").exists()


async def test_full_mode_guards_nothing(repository):
    async with driving(repository, step("echo x > .envrc"), "done") as driver:
        await driver.say()
    assert (repository / ".envrc").exists()
