"""What only bubblewrap holds: the git directory, and a /tmp, loopback and processes of its own."""

import os
import subprocess

import pytest

from tests.sandbox.rig import OK, SECRET, escalated, meanwhile, python, results, turn
from tests.support.helpers import commit_all, does, git, need_sandbox, runs, write
from tui_agent.base.locks import RunFolder
from tui_agent.sandbox.bubblewrap import Bubblewrap
from tui_agent.sandbox.layout import Layout
from tui_agent.sandbox.path_policy import PathPolicy

pytestmark = pytest.mark.slow


async def test_file_tools_and_commands_see_the_same_private_tmp(workspace):
    _, shown, read, outside = await results(
        workspace,
        does("write_file", path="/tmp/sandbox-note", content="from the tool"),
        "cat /tmp/sandbox-note; echo from the command > /tmp/sandbox-reply",
        does("read_file", path="/tmp/sandbox-reply"),
        escalated("cat /tmp/sandbox-note"),
        answers=["once"],
    )
    assert shown.endswith("from the tool") and read == "1\tfrom the command\n"
    assert "the sandbox's /tmp is " in outside
    assert not os.path.exists("/tmp/sandbox-reply")


async def test_hidden_names_other_processes_and_file_modes_are_guarded(workspace, home):
    write(home, {".ssh/id_work": SECRET})
    mode = (home / ".gitconfig").stat().st_mode
    listed, found, _ = await results(
        workspace,
        "ls -A ~/.ssh ~/.local/state/tui-agent",
        f"test -e /proc/{os.getpid()}",
        "chmod 777 ~/.gitconfig",
    )
    assert OK in listed and "id_work" not in listed and "conversations.db" not in listed
    assert OK not in found
    assert (home / ".gitconfig").stat().st_mode == mode


async def test_sessions_share_a_private_loopback_when_a_secret_appears_too(workspace, home):
    serve = "import socket; s = socket.create_server(('127.0.0.1', 8123)); print('up'); input()"
    connect = python("import socket; socket.create_connection(('127.0.0.1', 8123))")
    ask_proxy = "curl -s http://refused.test/"

    def appears(name):
        return meanwhile(
            lambda: write(home, {name: SECRET}), f"cat ~/{name}; {ask_proxy}; id -u; {connect}"
        )

    driver = await turn(
        workspace,
        python(serve),
        connect,
        appears(".config/chromium/Cookies"),
        appears(".codex/auth.json"),
        answers=["no", "no"],
        forward_ports=False,
    )
    for text in driver.results[1:]:
        assert OK in text and SECRET not in text and "loopback" not in text
    assert f"\n{os.getuid()}\n" in driver.results[-1]
    assert [approval.asker for approval in driver.asked] == ["session 3", "session 4"]


@pytest.mark.parametrize("linked", [False, True])
async def test_the_git_directory_is_read_only_to_ordinary_commands(repository, home, linked):
    folder = repository
    if linked:
        folder = home / "linked"
        git(repository, "worktree", "add", "-q", folder)
    hook = repository / ".git/hooks/planted"
    diff, *refused, edit, committed = await results(
        folder,
        "echo two > a; git diff",
        "sh -c 'git commit -am x'",
        "git config alias.s status",
        "mv .git moved",
        f"touch {hook}",
        does("write_file", path=str(hook), content=""),
        escalated("git commit -qam x"),
        answers=["no", "once"],
    )
    assert "+two" in diff and all("escalate" in text for text in refused)
    assert "a command of its own" in refused[0]
    assert "denied" in edit and OK in committed and not hook.exists()


async def test_a_repository_that_appears_later_is_protected_too(workspace):
    *_, planted = await results(
        workspace, runs("cat"), escalated("git init"), "touch .git/x", answers=["once"]
    )
    assert "Read-only" in planted


async def test_a_repository_in_a_covered_folder_is_seen_from_its_subfolder(tmp_path):
    root = tmp_path.resolve() / "repository"
    write(root, {"top": "above\n", "sub/a": ""})
    commit_all(root)
    seen, piped, quoted = await results(
        root / "sub",
        "git status --short && cat ../top",
        "touch ../x 2>&1 | tail",
        "echo ENOTFOUND | cat",
    )
    assert seen.endswith("above\n")
    assert OK in piped and 'escalate="full"' in piped
    assert "escalate" not in quoted


async def test_a_submodule_cannot_be_pointed_at_another_config(repository, home):
    write(home / "library", {"b": ""})
    commit_all(home / "library")
    for name in ("lib/used", "lib/unused"):
        add = ("submodule", "add", "-q", home / "library", name)
        git(repository, "-c", "protocol.file.allow=always", *add)
    commit_all(repository)
    git(repository, "submodule", "deinit", "-q", "lib/unused")
    pointer = (repository / "lib/used/.git").read_text()
    *refused, edit, worked = await results(
        repository,
        "echo 'gitdir: ../../mine' > lib/used/.git",
        "mv lib/used lib/old",
        "mv lib old",
        "mkdir lib/unused/.git",
        does("write_file", path="lib/used/.git", content="gitdir: ../../mine"),
        "touch lib/used/new lib/new",
    )
    assert not any(OK in text for text in refused)
    assert "denied" in edit and OK in worked
    assert (repository / "lib/used/.git").read_text() == pointer


@pytest.mark.parametrize("target", [".ssh/id", ".password-store/.git"])
async def test_a_git_file_that_names_a_secret_does_not_reveal_it(workspace, home, kind, target):
    write(home, {".ssh/id": SECRET, ".password-store/a": ""})
    commit_all(home / ".password-store", SECRET)
    write(workspace, {".git": f"gitdir: {home / target}\n"})
    shown, read = await results(
        workspace,
        "cat ~/.ssh/id ~/.password-store/.git/COMMIT_EDITMSG",
        does("read_file", path=f"~/{target}"),
        kind=kind,
    )
    assert SECRET not in shown and "denied" in read


async def test_sockets_terminals_and_shared_memory_work_and_are_private(workspace):
    code = (
        "import os, socket; os.openpty(); socket.socket(socket.AF_UNIX).bind('/tmp/s'); "
        "socket.socket(type=socket.SOCK_DGRAM).bind(('127.0.0.1', 0)); "
        "open('/dev/shm/sandbox-note', 'w'); print(os.listdir('/run/'))"
    )
    (result,) = await results(workspace, python(code))
    assert OK in result and not os.path.exists("/dev/shm/sandbox-note")
    assert "'lock'" not in result  # which every Linux has in /run


def test_the_apps_installation_is_read_only_even_in_the_workspace(workspace):
    need_sandbox()
    write(workspace, {"tools/venv/module.py": "mine"})
    folder = RunFolder()
    paths = PathPolicy(workspace, folder.temporary, folder.logs)
    paths.installation.append(workspace / "tools/venv")
    wrapper = Bubblewrap().wrapper(Layout(paths, "workspace"))
    attempt = f"cd {workspace}; touch ran; echo x > tools/venv/module.py; mv tools old"
    subprocess.run([*wrapper, "sh", "-c", attempt], capture_output=True)
    folder.remove()
    assert (workspace / "ran").exists()
    assert (workspace / "tools/venv/module.py").read_text() == "mine"
