"""The flags of one command line. The thin client reads them, so nothing heavy is imported."""

from __future__ import annotations

import dataclasses
import os
from pathlib import Path
from typing import TYPE_CHECKING

from tui_agent.base.errors import ConfigError

if TYPE_CHECKING:
    from tui_agent.engine import Mode
    from tui_agent.gateways.providers import Api
    from tui_agent.settings.config import Effort

# These choose a conversation or a place, so they are neither compared nor passed on.
_CHOOSING = ("directory", "latest", "resume", "worktree", "inherited")


@dataclasses.dataclass(frozen=True)
class Flags:
    """The options that commands share. A field has the name of its option in `cli`."""

    directory: str | None = None
    worktree: str | None = None
    latest: bool = False
    resume: str | None = None  # empty asks the user to pick one
    inherited: bool = False
    model: str | None = None
    base_url: str | None = None
    api: Api | None = None
    context_window: int | None = None
    effort: Effort | None = None
    add_dir: tuple[str, ...] = ()
    allow_host: tuple[str, ...] = ()
    allow: tuple[str, ...] = ()
    deny: tuple[str, ...] = ()
    trust_project: bool = False
    mode: Mode | None = None
    max_steps: int | None = None
    max_cost: float | None = None
    max_time: float | None = None
    until: str | None = None
    output_schema: str | None = None
    scripts: str | None = None
    theme: str | None = None

    @property
    def workspace(self) -> Path:
        try:
            return Path(os.path.realpath(self.directory or Path.cwd()))
        except FileNotFoundError as error:
            raise ConfigError(
                "The current folder no longer exists. Change to one that does."
            ) from error

    def require_no_picker(self) -> None:
        """Refuses `--resume` with no id, where there is no screen to pick one on."""
        if self.resume == "":
            raise ConfigError("Give --resume an ID from `tui-agent list`, or use --continue.")

    def given(self) -> dict[str, object]:
        """The values that were given, by field, but for those that choose where to work."""
        values = dataclasses.asdict(self)
        return {name: value for name, value in values.items() if value and name not in _CHOOSING}

    def spelled(self) -> dict[str, object]:
        """The same, by the flag as it is typed, which is how a host is told of them."""
        return {
            f"--{name.replace('_', '-')}": list(value) if isinstance(value, tuple) else value
            for name, value in self.given().items()
        }
