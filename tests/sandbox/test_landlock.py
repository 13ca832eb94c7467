"""What is particular to Landlock: its seccomp filter, and how it says that it is weaker."""

import os
import socket
import subprocess
import sys
import tempfile

import pytest

from tests.sandbox.rig import OK, SECRET, python, results
from tests.support.agents import driving
from tests.support.helpers import does, need_sandbox, write
from tests.support.screens import using
from tui_agent.base.locks import RunFolder
from tui_agent.sandbox import bubblewrap, landlock, sandbox
from tui_agent.sandbox.layout import Layout
from tui_agent.sandbox.path_policy import PathPolicy
from tui_agent.settings.config import SandboxConfig

ATTEMPT = """\
import ctypes, fcntl, os, sys, termios
from socket import *
for attempt in sys.argv[1:]:
    try:
        eval(attempt)
        print("allowed")
    except PermissionError:
        print("denied")
"""


@pytest.fixture
def attempt(workspace):
    """Evaluates each expression under Landlock, and says for each whether it was allowed."""
    need_sandbox("landlock")
    folder = RunFolder()

    def run(*expressions, confinement="workspace", ports=()):
        paths = PathPolicy(workspace, folder.temporary, folder.logs)
        wrapper = landlock.Landlock().wrapper(Layout(paths, confinement, ports=ports))
        command = [*wrapper, sys.executable, "-S", "-c", ATTEMPT, *expressions]
        done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout.split()

    yield run
    folder.remove()


@pytest.fixture
def port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        yield server.getsockname()[1]


@pytest.mark.parametrize("abi", [4, 6])
def test_every_way_to_the_network_is_denied(attempt, port, monkeypatch, abi):
    monkeypatch.setattr(landlock, "HIGHEST_ABI", abi)
    ways = (
        f"socket().connect(('127.0.0.1', {port}))",
        f"socket().sendto(b'x', MSG_FASTOPEN, ('127.0.0.1', {port}))",
        f"socket().sendmsg([b'x'], [], MSG_FASTOPEN, ('127.0.0.1', {port}))",
        "socket().bind(('127.0.0.1', 0))",
        "socket().listen()",
        "socket(AF_INET, SOCK_STREAM, 262)",  # MPTCP
        "socket(AF_INET, SOCK_DGRAM)",
        "socket(AF_INET6, SOCK_DGRAM)",
        "socket(AF_UNIX)",
        "socketpair(AF_UNIX, SOCK_DGRAM)",
    )
    assert attempt(*ways) == ["denied"] * len(ways)


def test_a_listed_port_can_be_reached(attempt, port):
    connect = f"socket().connect(('127.0.0.1', {port}))"
    assert attempt(connect, "socketpair()", ports=(port,)) == ["allowed", "allowed"]


def test_the_network_escalation_opens_no_unix_socket(attempt):
    ways = ("create_server(('127.0.0.1', 0))", "socket(AF_INET, SOCK_DGRAM)", "socket(AF_UNIX)")
    assert attempt(*ways, confinement="network") == ["allowed", "allowed", "denied"]


def test_keys_cannot_be_pushed_into_a_terminal(attempt):
    assert attempt("fcntl.ioctl(0, termios.TIOCSTI, b'x')") == ["denied"]


def test_io_uring_and_system_v_ipc_seem_not_to_exist(attempt):
    libc = "ctypes.CDLL(None, use_errno=True)"
    calls = (f"{libc}.syscall(425, 0, None)", f"{libc}.shmget(0, 0, 0)")
    fails = "({}, ctypes.get_errno() == 38 or sys.exit('it exists'))"
    assert attempt(*map(fails.format, calls)) == ["allowed", "allowed"]


def test_a_file_outside_cannot_be_truncated_moved_or_removed(attempt, home, workspace):
    path = repr(str(home / ".gitconfig"))
    ways = (f"os.truncate({path}, 0)", f"os.rename({path}, '{workspace}/x')", f"os.remove({path})")
    assert attempt(*ways) == ["denied"] * 3


@pytest.mark.slow
async def test_the_machines_tmp_can_be_read_but_not_written(workspace):
    with tempfile.NamedTemporaryFile("w", dir="/tmp") as file:
        print("saved", file=file, flush=True)
        shown, read, refused = await results(
            workspace,
            f"cat {file.name}",
            does("read_file", path=file.name),
            f"echo x > {file.name}",
            kind="landlock",
        )
    assert "saved" in shown and "saved" in read
    assert OK not in refused and "$TMPDIR" in refused


async def test_the_file_tools_still_guard_the_git_directory(repository):
    hook = does("write_file", path=".git/hooks/pre-commit", content="")
    (result,) = await results(repository, hook, kind="landlock")
    assert "denied" in result and not (repository / ".git/hooks/pre-commit").exists()


async def test_auto_falls_back_to_it_and_says_that_it_is_weaker(workspace, monkeypatch):
    need_sandbox("landlock")
    monkeypatch.setattr(bubblewrap, "_program", lambda: None)
    async with driving(workspace, "done", mode="auto") as driver:
        (notice,) = driver.opening_notices
        await driver.say()
        assert driver.engine.status.sandbox.caveat == "Landlock: .git unguarded"
    assert "Landlock, which is weaker" in notice and "apt install bubblewrap" in notice
    assert "$TMPDIR (not /tmp)" in driver.requests[0].system


async def test_the_status_line_names_it(workspace):
    need_sandbox("landlock")
    async with using(workspace, mode="auto", sandbox=SandboxConfig(kind="landlock")) as user:
        await user.sees("auto ! Landlock: .git unguarded")


def test_a_kernel_that_is_too_old_means_no_sandbox(monkeypatch):
    monkeypatch.setattr(landlock, "LOWEST_ABI", 1000)
    choice = sandbox.choose("landlock")
    assert choice.sandbox is None and "Linux 6.7" in choice.problem


def test_a_hidden_path_in_the_workspace_gets_a_warning(workspace, home):
    write(workspace, {".env": SECRET})
    paths = PathPolicy(workspace, home / "tmp", home / "logs", hidden=[str(workspace / ".env")])
    (warning,) = landlock.Landlock().warnings(Layout(paths, "workspace"))
    assert os.fspath(workspace) in warning


@pytest.mark.slow
async def test_no_new_terminal_can_be_made(workspace):
    (result,) = await results(workspace, python("import os; os.openpty()"), kind="landlock")
    assert "PermissionError" in result


def test_newer_kernels_keep_signals_inside(attempt, monkeypatch):
    monkeypatch.setattr(landlock, "LOWEST_ABI", 6)
    monkeypatch.setattr(landlock, "HIGHEST_ABI", 6)
    if landlock.Landlock().problem():
        pytest.skip("this kernel is older than Linux 6.12")
    assert attempt(f"os.kill({os.getpid()}, 0)") == ["denied"]
