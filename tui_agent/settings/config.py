"""The user's config file. A project cannot supply one, so it cannot widen its own rights."""

from pathlib import Path
from typing import Annotated, Any, Literal

from msgspec import Meta, Struct

from tui_agent.base.errors import ConfigError
from tui_agent.base.folders import config_folder, write_private
from tui_agent.gateways.providers import ProviderConfig
from tui_agent.gateways.quirks import Effort as Effort
from tui_agent.network.hosts import check_patterns
from tui_agent.settings.user_files import read_text, read_toml

Mode = Literal["plan", "ask", "auto", "full"]
Positive = Annotated[int, Meta(ge=1)]
Port = Annotated[int, Meta(ge=1, le=65535)]
Seconds = Annotated[float, Meta(gt=0)]


class Section(Struct, frozen=True, forbid_unknown_fields=True):
    """A table of the config file. An unknown key in it is an error."""


class SandboxConfig(Section, frozen=True):
    writable: tuple[str, ...] = ()
    hidden: tuple[str, ...] = ()
    pass_env: tuple[str, ...] = ()
    kind: Literal["auto", "bubblewrap", "landlock", "none"] = "auto"
    git_writes: bool = True
    devices: tuple[str, ...] = ()
    allow_hosts: tuple[str, ...] = ()
    host_ports: tuple[Port, ...] = ()
    forward_ports: bool = True


class PermissionsConfig(Section, frozen=True):
    allow: tuple[str, ...] = ()
    ask: tuple[str, ...] = ()
    deny: tuple[str, ...] = ()


class SecretsConfig(Section, frozen=True):
    reveal: tuple[str, ...] = ()
    mask: tuple[str, ...] = ()


class LimitsConfig(Section, frozen=True):
    script_seconds: Seconds = 120
    script_memory_mb: Annotated[int, Meta(ge=128)] = 2048
    subagents: Positive = 4
    idle_seconds: Seconds = 300
    mcp_seconds: Seconds = 120
    check_seconds: Seconds = 900


class McpConfig(Section, frozen=True):
    command: str = ""
    args: tuple[str, ...] = ()
    env: dict[str, str] = {}
    url: str = ""
    headers: dict[str, str] = {}
    cwd: str = ""
    type: Literal["", "stdio", "http", "sse"] = ""

    def __post_init__(self) -> None:
        if bool(self.command) == bool(self.url):
            raise ValueError("Expected either `command` or `url`")


class Config(Section, frozen=True):
    model: str = ""
    mode: Mode = "auto"
    theme: str = "dark"
    notifications: bool = True
    effort: Effort | None = None
    max_steps: Positive = 200
    max_cost: Annotated[float, Meta(gt=0)] | None = None
    max_time: Seconds | None = None
    checks: tuple[str, ...] = ()
    context_window: Annotated[int, Meta(ge=1024)] | None = None
    scripts: Literal["tag", "tool"] = "tag"
    on_hangup: Literal["detach", "end"] = "detach"
    providers: dict[str, ProviderConfig] = {}
    sandbox: SandboxConfig = SandboxConfig()
    permissions: PermissionsConfig = PermissionsConfig()
    secrets: SecretsConfig = SecretsConfig()
    limits: LimitsConfig = LimitsConfig()
    keys: dict[str, str] = {}
    mcp: dict[str, McpConfig] = {}


def config_path() -> Path:
    return config_folder() / "config.toml"


def load_config() -> Config:
    """Reads the config file. Without one, the defaults apply."""
    if not config_path().exists():
        return Config()
    config = read_toml(config_path(), Config)
    for key in ("writable", "hidden", "devices"):
        folders: tuple[str, ...] = getattr(config.sandbox, key)
        if relative := [folder for folder in folders if not folder.startswith(("/", "~"))]:
            raise ConfigError(
                f"{config_path()}: sandbox.{key}: expected a path from / or ~, got {relative[0]!r}."
            )
    check_patterns(config.sandbox.allow_hosts, f"{config_path()}: sandbox.allow_hosts")
    return config


def save_setting(key: tuple[str, ...], value: str | int) -> None:
    """Changes one value, and keeps the user's comments and layout."""
    import tomlkit

    try:
        text = read_text(config_path()) if config_path().exists() else ""
        document = tomlkit.parse(text)
        table: Any = document
        for name in key[:-1]:
            table = table.setdefault(name, {})
        table[key[-1]] = value
        write_private(config_path(), tomlkit.dumps(document).encode())
    except (OSError, tomlkit.exceptions.TOMLKitError) as error:
        raise ConfigError(f"Cannot save the choice in {config_path()}: {error}.") from error


def _keys_path() -> Path:
    return config_folder() / "keys.toml"


def saved_keys() -> dict[str, str]:
    """The keys that were entered in the app, by provider."""
    if not _keys_path().exists():
        return {}
    return read_toml(_keys_path(), dict[str, str])


def save_key(provider: str, key: str) -> None:
    """Saves a key in a file of its own, so that the config can go into a dotfiles repository."""
    _write_keys(saved_keys() | {provider: key})


def forget_key(provider: str) -> None:
    keys = saved_keys()
    if keys.pop(provider, None) is not None:
        _write_keys(keys)


def _write_keys(keys: dict[str, str]) -> None:
    import tomlkit

    try:
        write_private(_keys_path(), tomlkit.dumps(keys).encode())
    except OSError as error:
        raise ConfigError(f"Cannot save the key in {_keys_path()}: {error.strerror}.") from error
