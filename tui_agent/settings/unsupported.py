"""Names what the user has set up for Claude Code, and has no effect here. These functions block.

Each reader notes the fields that it does not know. This adds the files that no reader opens.
"""

import contextlib
import os
import re
from pathlib import Path
from typing import Any

from tui_agent.base.errors import ConfigError
from tui_agent.base.folders import (
    claude_folder,
    project_root,
    workspace_state,
    write_private,
)
from tui_agent.base.text.visible import one_line
from tui_agent.settings.user_files import Findings, read_json_object

# The user's other settings are about Claude Code's own screen and models.
_SETTINGS = (
    "env",
    "enabledPlugins",
    "claudeMdExcludes",
    "skillOverrides",
    "pluginConfigs",
    "autoMemoryDirectory",
    "allowedMcpServers",
    "deniedMcpServers",
    "disabledMcpjsonServers",
)
_SERVERS_TURNED_OFF = ("disabledMcpServers", "disabledMcpjsonServers")
_VARIABLES = ("MCP_TIMEOUT", "MCP_TOOL_TIMEOUT", "MAX_MCP_OUTPUT_TOKENS")
_MANAGED_FOLDERS = (Path("/etc/claude-code"), Path("/Library/Application Support/ClaudeCode"))


def note_unread_files(workspace: Path, findings: Findings) -> None:
    root = project_root(workspace)
    for folder in (*_MANAGED_FOLDERS, *root.parents):
        for path in (folder / "CLAUDE.md", folder / "CLAUDE.local.md", folder / "AGENTS.md"):
            if os.path.isfile(path):
                findings.note_unsupported(path, ["instructions above the repository"])
    for folder in _MANAGED_FOLDERS:
        for path in (folder / "managed-settings.json", folder / "managed-mcp.json"):
            if os.path.isfile(path):
                findings.note_unsupported(path, ["managed settings"])
    for name in filter(os.environ.get, _VARIABLES):
        findings.remarks.append(f"${name} has no effect here.")
    memory = claude_folder() / "projects" / re.sub(r"[^A-Za-z0-9]", "-", str(root)) / "memory"
    if os.path.isfile(memory / "MEMORY.md"):
        findings.note_unsupported(memory / "MEMORY.md", ["auto memory"])

    path = claude_folder() / "settings.json"
    findings.note_unsupported(path, filter(_object_in(path).get, _SETTINGS))
    path = Path(os.environ.get("CLAUDE_CONFIG_DIR") or Path.home()) / ".claude.json"
    state = _object_in(path)
    if _has(state, "mcpServers") or _has(state, "projects", str(root), "mcpServers"):
        findings.note_unsupported(path, ["mcpServers (copy them to mcp.json)"])
    turned_off = (key for key in _SERVERS_TURNED_OFF if _has(state, "projects", str(root), key))
    findings.note_unsupported(path, turned_off)


def unsupported_notice(findings: Findings, workspace: Path, remember: bool) -> str:
    """Gives one line about all of it. With `remember`, it is given again only after a change."""
    names = dict.fromkeys(name for each in findings.unsupported.values() for name in each)
    if not names:
        return ""
    told = workspace_state(workspace) / "unsupported"
    listing = ascii(sorted(findings.unsupported.items())).encode()
    with contextlib.suppress(OSError):  # at worst it is said again
        if told.exists() and told.read_bytes() == listing:
            return ""
        if remember:
            write_private(told, listing)
    listed = one_line(", ".join(names), 300)
    return f"Not supported here: {listed}. `tui-agent doctor` names the files."


def _object_in(path: Path) -> dict[str, Any]:
    with contextlib.suppress(ConfigError):
        return read_json_object(path)
    return {}


def _has(values: Any, *keys: str) -> bool:
    for key in keys:
        values = values.get(key) if isinstance(values, dict) else None
    return bool(values)
