"""Hands the user's terminal, or a prompt, to a host: one that runs, or else a new one.

Every attach waits for this module's imports, so the heavy ones are left to the host.
"""

import functools
import socket

from tui_agent.agent.flags import Flags
from tui_agent.base.errors import AgentError, ConfigError
from tui_agent.base.folders import state_folder
from tui_agent.host import registry
from tui_agent.host.client import launch, relay
from tui_agent.host.protocol import Channel
from tui_agent.host.registry import HostRecord


def open_screen(flags: Flags, prompt: str) -> int:
    terminal = launch.Terminal()
    if host := _find_host(flags):
        given = {} if flags.inherited else flags.spelled()
        terminal.attach(host, flags=given, prompt=prompt)
    terminal.start(functools.partial(_serve_app, flags), prompt=prompt)


def open_tour(flags: Flags) -> int:
    def serve(connection: socket.socket) -> None:
        from tui_agent.cli.hosted import serve_tour

        serve_tour(connection, flags)

    launch.Terminal().start(serve)


def start_in_background(flags: Flags, prompt: str) -> int:
    """Starts work on a prompt with no screen, and prints the conversation's id."""
    if not prompt.strip():
        raise ConfigError("--background needs a prompt. Say what the agent should do.")
    flags.require_no_picker()
    host = _find_host(flags)
    if host and (answer := launch.ask(host, "submit", flags=flags.spelled(), prompt=prompt)):
        return relay.report(answer)
    channel = launch.fork_host(functools.partial(_serve_app, flags))
    channel.send("submit", prompt=prompt)
    return _follow(channel)


def run_keeping_sessions(flags: Flags, prompt: str, as_json: bool) -> int:
    """Does `run` in a host, which prints on our streams, and stays while a session is live."""

    def serve(connection: socket.socket) -> None:
        from tui_agent.cli.hosted import serve_run

        serve_run(connection, flags, prompt, as_json)

    return _follow(launch.fork_host(serve, keep_streams=True))


def stop_conversation(conversation: str) -> int:
    host = registry.find(conversation)
    answer = host and launch.ask(host, "stop")
    if not answer:
        from tui_agent.history.database import holder_of

        if process := holder_of(state_folder(), conversation):
            raise AgentError(
                f"Conversation {conversation} is open in process {process}, which has no socket "
                f"in {registry.hosts_folder()}. `kill {process}` ends it."
            )
        raise ConfigError(
            f"Conversation {conversation} is not running. "
            "`tui-agent list --all` shows those that are."
        )
    return relay.report(answer)


def _find_host(flags: Flags) -> HostRecord | None:
    """The host that runs the conversation which `--resume` or `--continue` means, if one does."""
    if flags.resume:
        return registry.find(flags.resume)
    if not flags.latest:
        return None
    place = (str(flags.workspace), flags.worktree or "")
    for host in registry.running():
        is_here = place in ((host.checkout, host.worktree), (host.workspace, ""))
        # It has the store open, which saves us the imports.
        if is_here and (answer := launch.ask(host, "latest")):
            return registry.find(answer.get("conversation", ""))
    return None


def _serve_app(flags: Flags, connection: socket.socket) -> None:
    from tui_agent.cli.hosted import serve_app

    serve_app(connection, flags)


def _follow(channel: Channel) -> int:
    return relay.report(relay.Client(channel, modes=[]).follow())
