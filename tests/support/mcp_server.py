"""An MCP server made with the SDK. With a port and a transport as its arguments it serves HTTP, and otherwise stdio."""

import os
import subprocess
import sys
import time

from mcp.server import MCPServer
from mcp.server.mcpserver import Context, Image
from mcp.types import EmbeddedResource, TextResourceContents

server = MCPServer("test")


@server.tool(name="list-rows")
def list_rows(count: int, start: int = 0) -> list[int]:
    """Counts upwards."""
    return list(range(start, start + count))


@server.tool()
def setting(context: Context) -> str:
    return os.environ.get("SETTING") or context.request_context.request.headers["x-setting"]


@server.tool(name="import", structured_output=False)
def fetch() -> list:
    body = TextResourceContents(uri="file:///a", text="FILE BODY")
    return [EmbeddedResource(type="resource", resource=body), Image(data=b"picture", format="png")]


@server.tool()
def misbehave(how: str) -> str:
    if how == "die":
        os._exit(1)
    if how == "hang":
        time.sleep(600)
    if how == "detach":
        subprocess.Popen(["sleep", "600"], start_new_session=True)
        return "detached"
    raise ValueError(how)


if len(sys.argv) > 1:
    server.run(sys.argv[2], host="127.0.0.1", port=int(sys.argv[1]))
else:
    server.run()
