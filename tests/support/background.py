"""What tests of background conversations share."""

import json
import shlex
import subprocess

from tests.support.forked import run_forked
from tests.support.helpers import COMMAND, processes_in, wait_until
from tests.support.server import Say
from tui_agent.host import registry
from tui_agent.terminal.keeper.process_tree import children

RESTORED = "0 0 1"


def flags(server, mode="full"):
    return ["--base-url", server.url, "-m", "scripted", "--mode", mode]


def app(server, *arguments, mode="full"):
    """The command line that opens the app."""
    return shlex.join([COMMAND, *flags(server, mode), *arguments])


def cli(workspace, *arguments):
    return run_forked(workspace, arguments)


def installed(workspace, *arguments):
    """As `cli`, from a cold start, and with pipes that must close before it returns."""
    command = [COMMAND, *map(str, arguments)]
    return subprocess.run(command, cwd=workspace, input="", capture_output=True, text=True)


def listed(workspace, *arguments):
    lines = cli(workspace, "list", "--json", *arguments).stdout.splitlines()
    return [json.loads(line) for line in lines]


def executes(cmd, **arguments):
    return Say(calls=[("exec_command", {"cmd": cmd, **arguments})], chunk=1000)


def waits_for(name):
    """A command that runs until the test makes the file `name`."""
    command = f"echo waiting; until [ -e {name} ]; do sleep 0.1; done"
    return executes(command, wait_for="nothing", yield_time_ms=300_000)


def host_with(**fields):
    """Waits until a host's record has these fields, and returns it."""

    def find():
        for host in registry.running():
            if all(getattr(host, name) == value for name, value in fields.items()):
                return host
        return None

    return wait_until(find)


def no_hosts():
    wait_until(lambda: not registry.running())


def client_in(terminal):
    [client] = children(int(terminal.tell("#{pane_pid}")))
    return client


def modes_of(terminal):
    """Whether the alternate screen, the mouse and the cursor are on."""
    return terminal.tell("#{alternate_on} #{mouse_any_flag} #{cursor_flag}")


def only_shells_remain(workspace, *terminals):
    """Waits until no process works in `workspace` but tmux and these terminals' shells."""
    allowed = set()
    for terminal in terminals:
        allowed.update(map(int, terminal.tell("#{pane_pid} #{pid}").split()))
    wait_until(lambda: set(processes_in(workspace)) <= allowed)
