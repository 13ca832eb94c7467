"""Everyday work runs in the sandbox, or its result says what is in the way."""

import os
import shutil
import socket
import tempfile
from pathlib import Path

import pytest

from tests.sandbox.rig import OK, SECRET, meanwhile, program, results
from tests.support.agents import driving
from tests.support.helpers import commit_all, does, runs, write
from tui_agent.sandbox.hints import denial_hint
from tui_agent.settings.config import SandboxConfig

pytestmark = pytest.mark.slow


async def test_prompts_ctrl_c_and_logs_work_inside(workspace, kind):
    def search_log(request):
        log = request.messages[-1].text.partition("Full output: ")[2].partition("\n")[0]
        return runs(f"grep -c . {log}")

    stop = does("write_stdin", session_id=1, chars="\x03", yield_time_ms=60_000)
    repl, stopped, _, counted = await results(
        workspace, "cat", stop, "seq 99999", search_log, kind=kind
    )
    assert "waiting for input" in repl and "code 130" in stopped and counted.endswith("99999\n")


async def test_pytest_passes_in_plan_mode(workspace, kind):
    write(workspace, {"test_a.py": "def test_a(tmp_path): pass"})
    command = "PYTEST_DISABLE_PLUGIN_AUTOLOAD=1 pytest -q -W error"
    (result,) = await results(workspace, command, kind=kind, mode="plan")
    assert OK in result and "1 passed in" in result
    assert os.listdir(workspace) == ["test_a.py"]


async def test_a_link_on_path_under_the_runtime_folder_is_kept(workspace, home, monkeypatch, kind):
    program(home / "versions/v1/bin/node", "echo the users own")
    (home / "runtime/shells").mkdir(parents=True)
    (home / "runtime/shells/1").symlink_to(home / "versions/v1")
    monkeypatch.setenv("XDG_RUNTIME_DIR", str(home / "runtime"))
    monkeypatch.setenv("PATH", f"{home}/runtime/shells/1/bin:{os.environ['PATH']}")
    (result,) = await results(workspace, "node --version", kind=kind)
    assert result.endswith("the users own\n")


async def test_a_tool_can_keep_its_config_and_sees_the_users_but_no_secret(workspace, home, kind):
    users = {"tool/rc": "mine", "chromium/Cookies": SECRET, "git/credentials": SECRET}
    write(home / ".config", users | {"pnpm/rc": SECRET})
    own = "cd $XDG_CONFIG_HOME && mkdir chromium new && cat tool/rc"
    made, searched, refused, later = await results(
        workspace,
        own,
        "grep -Rsh SECRE. $XDG_CONFIG_HOME/ ~/.config; true",
        "touch $XDG_CONFIG_HOME/tool/rc2 || mkdir ~/.config/new",
        meanwhile(lambda: write(home, {".config/new/rc": "later"}), "cat $XDG_CONFIG_HOME/new/rc"),
        kind=kind,
        hidden=("~/.config/pnpm/rc",),
    )
    assert made.endswith("mine") and later.endswith("later")
    assert SECRET not in searched and OK not in refused


async def test_config_that_a_command_plants_does_not_reach_git_work(repository):
    plant = "mkdir $XDG_CONFIG_HOME/git; printf '[user]\\nx=y' > $XDG_CONFIG_HOME/git/config"
    commit = "git commit -q --allow-empty -m a && git config --get user.x"
    planted, committed = await results(repository, f"{plant}; git config user.x", commit)
    assert planted.endswith("y\n") and not committed.endswith("y\n")


async def test_a_toolchain_under_tmp_finds_its_own_files(workspace, monkeypatch):
    with tempfile.TemporaryDirectory(dir="/tmp") as prefix:
        write(Path(prefix), {"lib/data": "found"})
        program(Path(prefix, "bin/tool"), 'cat "${0%/*}/../lib/data"')
        monkeypatch.setenv("PATH", f"{prefix}/bin:{os.environ['PATH']}")
        (result,) = await results(workspace, "tool")
    assert result.endswith("found")


async def test_a_file_in_the_users_tmp_is_explained(workspace):
    with tempfile.NamedTemporaryFile("w", dir="/tmp", suffix=".log") as file:
        print("saved", file=file, flush=True)
        read, *failed = await results(
            workspace,
            does("read_file", path=file.name),
            f"tail {file.name}",
            f"cat {file.name} | wc -l",
        )
    assert "saved" in read
    assert all(f"{file.name} is in the user's /tmp" in text for text in failed)


async def test_a_file_written_to_tmp_is_shown_where_the_user_will_find_it(workspace):
    def read_as_the_user(request):
        folder = request.messages[-1].text.partition("/tmp is ")[2].partition(",")[0]
        assert Path(folder, "report").read_text() == "one\n"
        seen.append(folder)
        return does("write_file", path="/tmp/note", content="two")

    seen = []
    _, written, again = await results(
        workspace, "echo one > /tmp/report", read_as_the_user, "cat /tmp/report"
    )
    assert f"{seen[0]}/note" in written and "Note:" not in again
    assert not os.path.exists(seen[0])


def can_open(device):
    try:
        os.close(os.open(device, os.O_RDONLY))
    except OSError:
        return False
    return True


async def test_a_missing_device_names_the_setting(workspace, kind):
    device = next(filter(can_open, ("/dev/fuse", "/dev/kmsg")), None)
    if device is None:
        pytest.skip("this machine has no spare device")
    (hidden,) = await results(workspace, f"true < {device}", kind=kind)
    (passed,) = await results(workspace, f"true < {device}", kind=kind, devices=(f"{device}*",))
    assert f"hides {device}" in hidden and "sandbox.devices" in hidden
    assert OK in passed


async def test_a_missing_socket_names_the_setting(workspace, home, monkeypatch):
    (home / "runtime/db").mkdir(parents=True)
    monkeypatch.setenv("XDG_RUNTIME_DIR", str(home / "runtime"))
    monkeypatch.chdir(home)  # a socket's path must be short
    look = f"ls {home}/runtime/db/socket"
    with socket.socket(socket.AF_UNIX) as server:
        server.bind("runtime/db/socket")
        hidden, covered = await results(workspace, look, f"touch {home}/runtime/db/own.lock")
        (passed,) = await results(workspace, look, writable=("~/runtime/db",))
    assert f"covers {home}/runtime/db;" in covered
    assert "hides the socket" in hidden and "sandbox.writable" in hidden
    assert OK in passed


@pytest.mark.parametrize(
    ("output", "blamed"),
    [
        ("ERROR: Could not find a version that satisfies six (from versions: none)", True),
        ("Error: getaddrinfo ENOTFOUND example.invalid", True),
        ("ERROR:dbus/bus.cc:405] Failed to connect to the bus", False),
        ("FileNotFoundError: a", False),
        ("ModuleNotFoundError: No module named 'a'", False),
        ('✘ [ERROR] Could not resolve "./missing"', False),
    ],
)
def test_only_a_missing_network_is_blamed_on_the_sandbox(output, blamed):
    assert ('escalate="network"' in (denial_hint(output, "workspace") or "")) is blamed
    assert denial_hint(output, "network") is None


def test_a_hidden_credential_gets_a_hint():
    output = "fatal: could not read Username for 'https://example.invalid': No such device"
    assert "hides the user's credentials" in denial_hint(output, "git-programs")


@pytest.mark.parametrize(
    "output", ["mkdir /opt/a: read-only file system", " ERR_PNPM_UNEXPECTED_STORE  Unexpected"]
)
def test_other_tools_words_get_a_hint(output):
    assert 'escalate="full"' in denial_hint(output, "workspace")


@pytest.mark.parametrize(
    ("kind", "mode"), [("bubblewrap", "auto"), ("landlock", "auto"), ("none", "full")]
)
async def test_work_goes_on_in_a_workspace_that_was_deleted_and_made_again(workspace, kind, mode):
    script = "<eval>print(open('name').read(), read_file('name'))</eval>"
    replies = [runs("cat name && touch made"), script, "done"] * 2
    sandbox = SandboxConfig(kind=kind)
    async with driving(workspace, *replies, mode=mode, sandbox=sandbox) as driver:
        for name in ("old", "new"):
            shutil.rmtree(workspace)
            write(workspace, {"name": name})
            commit_all(workspace)
            await driver.say()
            assert (workspace / "made").exists()
            assert driver.results[-1].count(name) == 2
