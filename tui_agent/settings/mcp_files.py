"""Lists the MCP servers in the config, `mcp.json` and `.mcp.json`. These functions block."""

import hashlib
import keyword
import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from tui_agent.base.errors import ConfigError
from tui_agent.base.folders import config_folder, project_root
from tui_agent.settings.config import McpConfig, config_path
from tui_agent.settings.user_files import Findings, parse_json_object, read_text

_WRAPPERS = ("mcpServers", "servers", "mcp_servers")
_ALIASES = {"transport": "type", "serverUrl": "url", "httpUrl": "url"}
_HTTP_ALIASES = ("streamable-http", "streamable_http", "streamableHttp")
_HARMLESS_KEYS = ("description", "comment", "_comment", "note", "name", "enabled", "disabled")
_SHORTEST_TIMEOUT = 1000
_VARIABLE = re.compile(r"\$\{(?:env:)?(\w+)(?::-([^}]*))?\}")
_PROJECT_VARIABLES = ("workspaceFolder", "CLAUDE_PROJECT_DIR")


class OAuthSettings(Struct, frozen=True, rename="camel"):
    """For a server whose sign-in needs a client that was registered beforehand."""

    client_id: str = ""
    client_secret: str = ""
    callback_port: Annotated[int, msgspec.Meta(ge=0, le=65535)] = 0
    scopes: str | tuple[str, ...] = ()
    grant: Literal["", "client_credentials"] = ""  # which needs no browser

    def __post_init__(self) -> None:
        if self.grant and not (self.client_id and self.client_secret):
            raise ValueError("A `grant` needs `clientId` and `clientSecret`")


class ServerSettings(Struct, frozen=True):
    """How to start or reach one server."""

    type: Literal["", "stdio", "http", "sse"] = ""
    command: str = ""
    args: tuple[str | int, ...] = ()
    env: dict[str, str | int | float | bool] = {}
    cwd: str = ""
    url: str = ""
    headers: dict[str, str] = {}
    oauth: OAuthSettings = OAuthSettings()
    timeout: Annotated[float, msgspec.Meta(gt=0)] | None = None  # for a call, in milliseconds

    def __post_init__(self) -> None:
        if bool(self.command) == bool(self.url):
            raise ValueError("Expected either `command` or `url`")


class ServerEntry(Struct, frozen=True):
    """One server, and where it was written."""

    name: str  # as it was written, which hooks match on
    settings: ServerSettings
    source: Path
    folder: Path  # where it runs, unless it has a `cwd`
    project_text: str = ""  # what the user must trust first

    @property
    def digest(self) -> str:
        """What the user's trust in the project's file is stored as."""
        return hashlib.sha256(self.project_text.encode()).hexdigest()

    def expand(self, value: object) -> str:
        """Fills in `${NAME}` and `${NAME:-default}`, as other agents do in these settings."""
        variables = {**os.environ, **dict.fromkeys(_PROJECT_VARIABLES, str(self.folder))}

        def fill(found: re.Match[str]) -> str:
            name, default = found.groups()
            if name not in variables and default is None:
                raise ConfigError(f"its settings use ${name}, which is not set")
            return variables.get(name, default)

        if not isinstance(value, str):
            return msgspec.json.encode(value).decode()
        return _VARIABLE.sub(fill, value)


def identifier(name: str) -> str:
    """Makes a name that a script can write after a dot."""
    plain = re.sub(r"\W", "_", name)
    if keyword.iskeyword(plain):
        return f"{plain}_"
    return plain if plain[:1].isalpha() else f"x{plain}"


def read_servers(
    configured: Mapping[str, McpConfig], workspace: Path, findings: Findings
) -> dict[str, ServerEntry]:
    """Gives the servers by their names in scripts. The user's own win over the project's."""
    project_file = workspace / ".mcp.json"
    if not os.path.isfile(project_file):
        project_file = project_root(workspace) / ".mcp.json"
    entries = _read_file(project_file, project_file.parent, findings, from_project=True)
    entries += _read_file(config_folder() / "mcp.json", workspace, findings, from_project=False)
    for name, server in configured.items():
        settings = msgspec.convert(server, ServerSettings, from_attributes=True)
        entries.append(ServerEntry(name, settings, config_path(), workspace))

    servers: dict[str, ServerEntry] = {}
    for entry in entries:
        if other := servers.get(identifier(entry.name)):
            findings.remarks.append(
                f"The server {other.name} in {other.source} is not used, "
                f"since {entry.source} has one of that name."
            )
        servers[identifier(entry.name)] = entry
    return servers


def _read_file(
    path: Path, folder: Path, findings: Findings, from_project: bool
) -> list[ServerEntry]:
    if not os.path.isfile(path):
        return []
    try:
        text = read_text(path)
        listed = _unwrapped(path, parse_json_object(path, text), findings)
    except ConfigError as error:
        findings.problems.append(f"MCP servers skipped: {error}")
        return []
    entries = []
    for name, values in listed.items():
        if settings := _parse_server(path, name, values, findings):
            entries.append(ServerEntry(name, settings, path, folder, text if from_project else ""))
    return entries


def _unwrapped(path: Path, values: dict[str, Any], findings: Findings) -> dict[str, Any]:
    """The servers of a file, which may have them under `mcpServers` or at its top."""
    values.pop("$schema", None)
    wrapper = next((key for key in _WRAPPERS if key in values), None)
    if wrapper is None:
        return values
    listed = values.pop(wrapper)
    if not isinstance(listed, dict):
        raise ConfigError(f"`{wrapper}` in {path} must be an object of servers by name.")
    findings.note_unsupported(path, (key for key, value in values.items() if value))
    return listed


def _parse_server(path: Path, name: str, values: Any, findings: Findings) -> ServerSettings | None:
    place = f"The server {name} in {path}"
    if not isinstance(values, dict):
        findings.problems.append(f"{place} is skipped: it must be an object.")
        return None
    if values.get("disabled") is True or values.get("enabled") is False:
        findings.remarks.append(f"{place} is turned off.")
        return None
    # An empty value, such as `"autoApprove": []`, asks for nothing.
    given = {_ALIASES.get(key) or str(key): value for key, value in values.items() if value}
    if given.get("type") in _HTTP_ALIASES:
        given["type"] = "http"
    try:
        settings = msgspec.convert(given, ServerSettings)
    except msgspec.ValidationError as error:
        findings.problems.append(f"{place} is skipped: {error}.")
        return None
    known = (*ServerSettings.__struct_fields__, *_HARMLESS_KEYS)
    unused = [key for key in given if key not in known]
    for key in given.get("oauth", ()):
        if key not in OAuthSettings.__struct_encode_fields__:
            unused.append(f"oauth.{key}")
    findings.note_unsupported(path, unused)
    if settings.timeout and settings.timeout < _SHORTEST_TIMEOUT:  # other clients mean seconds
        findings.note_unsupported(path, ["a timeout under 1000 ms"])
        return replace(settings, timeout=None)
    return settings
