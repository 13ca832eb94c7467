"""/mcp: the MCP servers' states, tools and logs."""

from tui_agent.base.errors import AgentError
from tui_agent.base.text.words import plural
from tui_agent.engine import ServerStatus
from tui_agent.ui.actions import action
from tui_agent.ui.commands.base import Commands
from tui_agent.ui.dialogs.basic import Reader
from tui_agent.ui.dialogs.lists import Item
from tui_agent.ui.theme.palette import PLAIN
from tui_agent.ui.view.block import Drawn
from tui_agent.ui.view.lines import wrap_text

_GLYPHS = {"not started": "○", "starting": "◐", "running": "●", "needs sign-in": "!", "failed": "✗"}


class McpCommands(Commands):
    @action("mcp", "Show the MCP servers, and restart one")
    async def mcp(self, argument: str) -> None:
        match argument.split():
            case ["restart", name]:
                await self._restart(name)
            case []:
                if chosen := await self._pick_server():
                    await self._show(chosen)
            case [name] if name != "restart":
                await self._show(name)
            case _:
                raise AgentError("Write /mcp, /mcp NAME or /mcp restart NAME.")

    async def _pick_server(self) -> str | None:
        servers = self.engine.mcp_servers
        if not servers:
            self.main_view.say(
                "There are no MCP servers. Add one to mcp.json in the config folder, "
                "or to the project's .mcp.json, and then use /new."
            )
            return None
        items = [
            Item(server.name, f"{_GLYPHS[server.state]} {server.name}", _summary(server))
            for server in servers
        ]
        return await self.pick("MCP servers", items)

    async def _show(self, name: str) -> None:
        server = self.engine.mcp_server(name)
        verb = "starts" if server.state == "not started" else "restarts"
        report = Drawn(lambda width, _: wrap_text(server.report, PLAIN, width))
        reader = Reader(self.appearance, "MCP server", [report], f"r {verb} it", keys=["r"])
        if await self.app.push_screen_wait(reader) == "r":
            await self._restart(name)

    async def _restart(self, name: str) -> None:
        self.main_view.flash(f"Starting {name}")
        await self.engine.restart_mcp_server(name)
        tools = plural(len(self.engine.mcp_server(name).tools), "tool")
        self.engine.announce(f"The MCP server {name} is running, with {tools}.")


def _summary(server: ServerStatus) -> str:
    if server.state == "running":
        return f"running, {plural(len(server.tools), 'tool')}"
    return server.state
