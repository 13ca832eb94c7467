"""What several tasks at once cost: as agents in one process, and as hosts."""

import contextlib
import os
import subprocess
import sys

from bench.rig import flags, fresh_workspace, memory_mb, now, tool
from tests.support.background import installed
from tests.support.helpers import commit_all, wait_until, write
from tests.support.hosts import end_hosts
from tests.support.server import ModelServer
from tui_agent.base.folders import state_folder
from tui_agent.host import registry
from tui_agent.worktrees.worktree import Worktree

_AGENTS = """
import asyncio, contextlib, sys
from tui_agent import Agent

async def main(workspace, url):
    async with contextlib.AsyncExitStack() as stack:
        agents = [
            await stack.enter_async_context(
                Agent(workspace, worktree=f"agent-{number}", base_url=url, model="scripted")
            )
            for number in range(10)
        ]
        ends = await asyncio.gather(*(agent.run("serve") for agent in agents))
        assert all(len(agent.engine.sessions.live) == 1 for agent in agents), ends
        print("ready", flush=True)
        await asyncio.to_thread(sys.stdin.read)

asyncio.run(main(*sys.argv[1:]))
"""


def tasks():
    """Each task has a worktree and a sandbox, has ended a turn, and keeps one live session."""
    with _project() as (workspace, server):
        command = [sys.executable, "-c", _AGENTS, workspace, server.url]
        with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as program:
            assert program.stdout.readline() == b"ready\n"
            agents_mb = memory_mb(program.pid)
    with _project() as (workspace, server):
        try:
            for number in range(3):
                place = ["--background", "--worktree", f"host-{number}"]
                installed(workspace, *flags(server, workspace, "auto"), *place, "serve")
            wait_until(
                lambda: [each.summary for each in registry.running()] == 3 * ["idle, 1 session"]
            )
            hosts_mb = sum(memory_mb(host.pid) for host in registry.running())
        finally:
            end_hosts(state_folder())
        worktree = Worktree.named("ready", workspace)
        os.close(worktree.make())
        write(worktree.folder, {"a.txt": "better\n"})
        began = now()
        assert installed(workspace, "merge", "ready", "--until", "true").returncode == 0
        merge_seconds = now() - began
    return {
        "ten agents in one process, MB": agents_mb,
        "three hosts, MB": hosts_mb,
        "`tui-agent merge`, less its check, s": merge_seconds,
    }


@contextlib.contextmanager
def _project():
    serves = tool("exec_command", cmd="echo up; sleep 600", wait_for="up")
    with fresh_workspace() as workspace, ModelServer() as server:
        write(workspace.parent, {".gitconfig": "[user]\nname = B\nemail = b@example.invalid\n"})
        write(workspace, {"a.txt": "a\n"})
        commit_all(workspace)
        server.fallback = lambda seen: "It is up." if "sleep 600" in seen.text else serves
        yield workspace, server
