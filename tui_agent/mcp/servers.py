"""The MCP servers that scripts can call, each started on its first use.

A server on stdio runs outside the sandbox, and its program may be a file that the model can
write. So the model never starts one unasked, except in full mode. One question is enough: about a
call, about trusting `.mcp.json`, or else about the start itself.
"""

from __future__ import annotations

import asyncio
import contextlib
import importlib
import json
import re
import shlex
from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from msgspec import Struct

from tui_agent.base.errors import ConfigError, ToolError
from tui_agent.base.observable import Signal
from tui_agent.base.paths import real
from tui_agent.base.text.app_tags import wrapped
from tui_agent.base.text.visible import visible
from tui_agent.loop.messages import Image
from tui_agent.permissions.approvals import Approval, Question
from tui_agent.permissions.gate import Gate
from tui_agent.permissions.policy import McpCall, McpStart
from tui_agent.permissions.saved_answers import SavedAnswers
from tui_agent.settings.config import Config
from tui_agent.settings.mcp_files import ServerEntry, identifier, read_servers
from tui_agent.settings.user_files import Findings

if TYPE_CHECKING:
    from tui_agent.mcp.connection import Connection
    from tui_agent.mcp.requests import Requests

_START_SECONDS = 60
_SHOWN_LOG_BYTES = 4000
_PROMPT = re.compile(r"(?s)/mcp__(\S+?)__(\S+)\s*(.*)")
_RESOURCE = re.compile(r"(?<!\S)@([\w.-]+):(\w[\w+.-]*:\S*[^\s.,;:!?)])")

ServerState = Literal["not started", "starting", "running", "needs sign-in", "failed"]


class ServerStatus(Struct, frozen=True):
    """One server, as /mcp shows it."""

    name: str
    state: ServerState
    source: Path
    problem: str = ""
    tools: tuple[str, ...] = ()
    prompts: tuple[str, ...] = ()  # as slash commands
    log: str = ""  # its end

    @property
    def report(self) -> str:
        """All of it, as plain text."""
        rows = [f"{self.name}: {self.state}", f"From {self.source}", self.problem]
        if self.tools:
            rows.append(f"Tools: {', '.join(self.tools)}")
        if self.prompts:
            rows.append(f"Prompts: {', '.join(f'/{name}' for name in self.prompts)}")
        if self.log:
            rows.append(f"Log:\n{self.log}")
        return visible("\n".join(filter(None, rows)))


class SlashCommand(Struct, frozen=True):
    description: str
    hint: str = ""  # how to write its arguments


class McpServers:
    """Knows the servers of the user and of the project, and holds those that run."""

    def __init__(self, config: Config, workspace: Path, logs: Path, rules: SavedAnswers) -> None:
        self.entries: Mapping[str, ServerEntry] = {}  # by their names in scripts
        self.changed: Signal[None] = Signal()  # a server's state or lists
        self._configured = config.mcp
        self._workspace = workspace
        self._roots = [workspace, *map(real, config.sandbox.writable)]
        self._logs = logs
        self._rules = rules
        self._seconds = config.limits.mcp_seconds
        self._connections: dict[str, Connection] = {}
        self._starting: dict[str, asyncio.Lock] = defaultdict(asyncio.Lock)
        self._trusting = asyncio.Lock()

    @property
    def names(self) -> list[str]:
        return list(self.entries)

    @property
    def urls(self) -> list[str]:
        """The addresses of the servers, and those to which their sign-ins come back."""
        urls = []
        for entry in self.entries.values():
            if port := entry.settings.oauth.callback_port:
                urls.append(f"localhost:{port}")
            with contextlib.suppress(ConfigError):  # a variable is missing, so it cannot be reached
                urls.append(entry.expand(entry.settings.url))
        return urls

    async def use(self, entries: Mapping[str, ServerEntry]) -> None:
        """Takes new settings. What runs later is the very text that was read for them."""
        self.entries = entries
        await self._end_outdated()

    async def _end_outdated(self) -> None:
        """Ends the servers whose settings have changed or gone since they started."""
        outdated = [
            name for name, old in self._connections.items() if old.entry != self.entries.get(name)
        ]
        await asyncio.gather(*(self._connections.pop(name).close() for name in outdated))

    async def aclose(self) -> None:
        await asyncio.gather(*(connection.close() for connection in self._connections.values()))

    # For scripts

    async def call(
        self,
        gate: Gate,
        images: list[Image],
        server: str,
        tool: str,
        arguments: dict[str, Any],
    ) -> dict[str, Any]:
        """Calls a tool, as `Requests.call` does. The result's pictures are added to `images`."""
        entry = self._entry(server)
        action = McpCall(server, tool)
        title = f"Call mcp.{server}.{tool}"
        starts = bool(entry.settings.command) and not self._running(server)
        if starts:
            title += ", and start that server outside the sandbox"
        user_is_asked = gate.needs_question(action)
        shown = json.dumps(arguments, indent=2, ensure_ascii=False)
        await gate.permit(action, Question(title, shown, "json"))
        connection = await self._start(server, gate, approved=starts and user_is_asked)
        if connection.needs_approval(tool) and not user_is_asked:
            question = Question(f"Call mcp.{server}.{tool}", shown, "json")
            await gate.ask(Approval(question.since("its server wants each call approved")))
        return await self._requests(connection, images).call(tool, arguments)

    async def describe(self, gate: Gate, server: str = "", tool: str = "") -> str:
        """Lists the servers or one server's tools, or describes one tool."""
        if not server:
            return f"MCP servers: {self._listed()}. help(mcp.SERVER) lists a server's tools."
        connection = await self._start(server, gate)
        return await self._requests(connection, []).describe(tool)

    def full_name(self, server: str, tool: str) -> str:
        """Claude Code's name for a tool. Until its server runs, a dash in it shows as `_`."""
        connection = self._connections.get(server)
        if connection and identifier(tool) in connection.tools:
            tool = connection.tools[identifier(tool)].name
        if server in self.entries:
            server = self.entries[server].name
        return f"mcp__{server}__{tool}"

    # For the user

    @property
    def commands(self) -> dict[str, SlashCommand]:
        """The prompts of the servers that have been started, by their slash commands."""
        commands = {}
        for connection in self._connections.values():
            for name, prompt in connection.prompts.items():
                hint = " ".join(each.name.upper() for each in prompt.arguments or ())
                about = " ".join((prompt.description or name).split())
                commands[_command_name(connection, name)] = SlashCommand(about, hint)
        return commands

    def is_named_in(self, text: str) -> bool:
        """Whether a message is the slash command of a server's prompt, or names a resource."""
        servers = [server for server, _ in _RESOURCE.findall(text)]
        if command := _PROMPT.fullmatch(text):
            servers.append(command[1])
        return any(identifier(server) in self.entries for server in servers)

    async def attachments(self, text: str, gate: Gate, images: list[Image]) -> list[str]:
        """Fetches the prompt and the resources that a message of the user's names."""
        parts = []
        if command := _PROMPT.fullmatch(text):
            server, name, typed = command.groups()
            connection = await self._start(identifier(server), gate, by_user=True)
            prompt = await self._requests(connection, images).prompt(name, typed)
            parts.append(wrapped("prompt", prompt, f'from="{server}"'))
        for server, uri in dict.fromkeys(_RESOURCE.findall(text)):
            if identifier(server) in self.entries:
                connection = await self._start(identifier(server), gate, by_user=True)
                content = await self._requests(connection, images).read_resource(uri)
                parts.append(wrapped("resource", content, f'uri="{uri}"'))
        return parts

    async def restart(self, name: str, gate: Gate) -> None:
        """Reads the settings again, and starts a server for the user. One that runs is ended."""
        findings = Findings()
        entries = await asyncio.to_thread(read_servers, self._configured, self._workspace, findings)
        await self.use(entries)
        name = identifier(name)
        if name not in self.entries and findings.problems:
            raise ToolError(" ".join(findings.problems))
        if connection := self._connections.pop(name, None):
            await connection.close()
        await self._start(name, gate, by_user=True)

    def status(self, name: str) -> ServerStatus:
        name = identifier(name)
        source = self._entry(name).source
        connection = self._connections.get(name)
        if connection is None:
            return ServerStatus(name, "not started", source)
        return ServerStatus(
            name,
            _state(connection),
            source,
            connection.failure,
            tuple(connection.tools),
            tuple(_command_name(connection, prompt) for prompt in connection.prompts),
            connection.log_tail(_SHOWN_LOG_BYTES),
        )

    def _entry(self, name: str) -> ServerEntry:
        if name not in self.entries:
            raise ToolError(f"There is no MCP server {name!r}. Servers: {self._listed()}.")
        return self.entries[name]

    def _listed(self) -> str:
        return ", ".join(self.entries) or "none"

    def _running(self, name: str) -> bool:
        connection = self._connections.get(name)
        if connection is None or connection.ended:
            return False
        return connection.entry == self.entries.get(name)

    def _requests(self, connection: Connection, images: list[Image]) -> Requests:
        from tui_agent.mcp.requests import Requests

        return Requests(connection, _own_seconds(connection.entry) or self._seconds, images)

    async def _start(
        self, name: str, gate: Gate, approved: bool = False, by_user: bool = False
    ) -> Connection:
        """Returns once the server runs. `approved` says that the user has agreed to its start."""
        entry = self._entry(name)
        async with self._starting[name]:
            if not self._running(name):
                if by_user:
                    await self._trust(entry, gate)
                else:
                    await self._permit_start(entry, gate, approved)
                await self._connect(name, entry, gate)
            connection = self._connections[name]
        await connection.wait_until_ready(
            max(_own_seconds(entry), min(self._seconds, _START_SECONDS))
        )
        return connection

    async def _permit_start(self, entry: ServerEntry, gate: Gate, approved: bool) -> None:
        settings = entry.settings
        if gate.mode != "plan" or not settings.command:  # no use in trusting what cannot start
            approved |= await self._trust(entry, gate)
        if settings.command and (gate.mode == "plan" or not approved):
            command = shlex.join([settings.command, *map(str, settings.args)])
            title = f"Start the MCP server {entry.name} outside the sandbox"
            await gate.permit(McpStart(entry.name), Question(title, command, "bash"))

    async def _trust(self, entry: ServerEntry, gate: Gate) -> bool:
        """Has the user trust the project's file, if they have not. Gives whether it asked."""
        async with self._trusting:
            if not entry.project_text or self._rules.trusts(entry.digest):
                return False
            title = "Trust this .mcp.json until it changes, and run its servers outside the sandbox"
            await gate.ask(Approval(Question(title, entry.project_text, "json")))
            await asyncio.to_thread(self._rules.trust, entry.digest)
            return True

    async def _connect(self, name: str, entry: ServerEntry, gate: Gate) -> None:
        await asyncio.to_thread(importlib.import_module, f"{__package__}.requests")
        from tui_agent.mcp.connection import Connection

        await self._end_outdated()
        if ended := self._connections.get(name):
            await ended.close()
        log = self._logs / f"mcp-{name}.log"
        self._connections[name] = Connection(
            entry, self._roots, gate.permissions.approvals, log, lambda: self.changed.emit(None)
        )
        self.changed.emit(None)


def _own_seconds(entry: ServerEntry) -> float:
    return (entry.settings.timeout or 0) / 1000


def _command_name(connection: Connection, prompt: str) -> str:
    return f"mcp__{connection.entry.name.replace(' ', '_')}__{prompt}"


def _state(connection: Connection) -> ServerState:
    if connection.needs_sign_in:
        return "needs sign-in"
    if connection.ended:
        return "failed"
    return "running" if connection.ready else "starting"
