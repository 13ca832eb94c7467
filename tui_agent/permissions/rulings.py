"""Applies the user's written rules. Deny beats ask, and ask beats allow."""

import glob
import re
from collections.abc import Sequence
from pathlib import Path

from msgspec import Struct

from tui_agent.base.file_finder import FileFinder
from tui_agent.base.paths import real
from tui_agent.permissions.matching import ClaudeUse, covers, fit, host_fits, path_fits
from tui_agent.settings.patterns import PathPattern
from tui_agent.settings.rule_files import Effect, Rule

_MOST_FOLDERS = 20_000
_MOST_DENIED_PATHS = 500  # each is a mount


class Ruling(Struct, frozen=True):
    effect: Effect
    reason: str = ""  # reads on from "since …"


class Rulebook:
    """The rules of one conversation."""

    def __init__(self, rules: Sequence[Rule], workspace: Path) -> None:
        self.rules = rules
        self._tightening = [rule for rule in rules if rule.effect != "allow"]
        self._allowing = [rule.pattern for rule in rules if rule.effect == "allow"]
        self._workspace = workspace
        self._finders: dict[PathPattern, FileFinder] = {}

    def judge(self, uses: Sequence[ClaudeUse], confined: bool) -> Ruling | None:
        """Gives what the rules say of one call, if anything. It blocks."""
        fits = [(rule, fit(rule.pattern, use)) for rule in self._tightening for use in uses]
        for effect in ("deny", "ask"):
            for rule, how in fits:
                if how == "yes" and rule.effect == effect:
                    return Ruling(rule.effect, f"it matches the rule {rule}")
        for rule, how in fits:
            if how == "maybe":
                return Ruling("ask", f"it cannot be read, and may match the rule {rule}")
        if uses and all(covers(self._allowing, use, confined) for use in uses):
            return Ruling("allow")
        return None

    def against_reading(self, path: Path) -> Rule | None:
        """Gives a rule that keeps this file from being read in passing, as by a search."""
        for rule in self._tightening:
            pattern = rule.pattern
            if pattern.tool == "Read" and pattern.path and path_fits(pattern.path, path):
                return rule
        return None

    def against_host(self, host: str, effect: Effect) -> Rule | None:
        """Gives a rule about a domain, which holds for commands and redirects too."""
        for rule in self._tightening:
            is_about_hosts = rule.pattern.tool == "WebFetch" and rule.pattern.detail
            if is_about_hosts and rule.effect == effect and host_fits(rule.pattern.detail, host):
                return rule
        return None

    def allows_server(self, name: str) -> bool:
        """Whether a rule allows a tool of this MCP server, and so its start."""
        start = f"mcp__{name}__".replace("-", "_")
        return any(f"{each.tool}__".replace("-", "_").startswith(start) for each in self._allowing)

    def denied_paths(self) -> tuple[list[Path], list[Path]]:
        """Gives what may not be read, and what may not be written, as it is now. It blocks."""
        return self._denied("Read"), self._denied("Edit")

    def _denied(self, tool: str) -> list[Path]:
        found: list[Path] = []
        for rule in self._tightening:
            if rule.effect == "deny" and rule.pattern.tool == tool and rule.pattern.path:
                found += self._existing(rule.pattern.path)
        return list(dict.fromkeys(map(real, found)))[:_MOST_DENIED_PATHS]

    def _existing(self, pattern: PathPattern) -> list[Path]:
        # All in a folder is as good as that folder.
        line = re.sub(r"(/\*\*?)+/?\Z", "", pattern.line)
        is_anchored = "/" in pattern.line.rstrip("/")
        if is_anchored and "**" not in line:
            names = glob.glob(line.strip("/") or ".", root_dir=pattern.base, include_hidden=True)
            return [pattern.base / name for name in names]
        if pattern not in self._finders:
            # A pattern for the whole machine is looked for only where commands mostly work.
            top = self._workspace if self._workspace.is_relative_to(pattern.base) else pattern.base
            wanted = PathPattern(pattern.base, line or "*")
            self._finders[pattern] = FileFinder(
                top, lambda path: path_fits(wanted, Path(path)), _MOST_FOLDERS
            )
        return self._finders[pattern].find()
