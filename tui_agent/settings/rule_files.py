"""Reads the rules that allow, ask about and deny calls: ours, Claude Code's and Codex's.

Those of other agents only tighten, so they need no trust. A rule that cannot be read is an error,
since its writer counts on it. These functions block.
"""

import ast
import itertools
import os
import re
import shlex
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Literal

import msgspec
from msgspec import Struct

from tui_agent.base.errors import ConfigError
from tui_agent.base.folders import (
    claude_folder,
    codex_folder,
    config_folder,
    project_root,
)
from tui_agent.settings.config import PermissionsConfig, config_path
from tui_agent.settings.patterns import CommandPattern, Pattern, parse_pattern
from tui_agent.settings.user_files import Findings, parse_json_object, read_text

Effect = Literal["deny", "ask", "allow"]

_MANAGED = Path(
    "/Library/Application Support/ClaudeCode" if sys.platform == "darwin" else "/etc/claude-code"
)
_CODEX_EFFECTS: dict[str, Effect] = {"forbidden": "deny", "prompt": "ask"}
_MOST_ALTERNATIVES = 1000
_TOOLS = (
    "Bash Read Edit Write Grep Glob WebFetch WebSearch Agent TodoWrite AskUserQuestion eval"
).split()


class Rule(Struct, frozen=True):
    effect: Effect
    pattern: Pattern
    source: str  # a file, or a flag

    def __str__(self) -> str:
        return f"{self.effect} {self.pattern.text} in {self.source}"


class _CodexRule(Struct):
    pattern: list[str | list[str]]
    decision: Literal["allow", "prompt", "forbidden"] = "allow"


def read_rules(
    workspace: Path, config: PermissionsConfig, flags: PermissionsConfig, findings: Findings
) -> tuple[Rule, ...]:
    """Gives every rule. Raises `ConfigError` for one that cannot be parsed."""
    rules = []
    for lists, source in ((flags, "the flags"), (config, str(config_path()))):
        for effect in ("deny", "ask", "allow"):
            rules += [_rule(effect, text, source, workspace) for text in getattr(lists, effect)]
    for rule in rules:
        if rule.pattern.tool not in _TOOLS and not re.search("[_*]", rule.pattern.tool):
            findings.problems.append(f"The rule {rule} names no tool. Tools: {', '.join(_TOOLS)}.")
    root = project_root(workspace)
    for path, anchor in _claude_files(workspace, root).items():
        rules += _claude_rules(path, workspace, anchor)
    for folder in dict.fromkeys((codex_folder(), root / ".codex", workspace / ".codex")):
        for path in sorted(folder.glob("rules/*.rules")):
            rules += _codex_rules(path)
    return tuple(rules)


def _rule(
    effect: Any, text: object, source: str, workspace: Path, root: Path | None = None
) -> Rule:
    try:
        if not isinstance(text, str):
            raise ValueError("expected a string")
        return Rule(effect, parse_pattern(text, workspace, root), source)
    except ValueError as error:
        raise ConfigError(f"Cannot parse the rule {text!r} in {source}: {error}.") from error


def _claude_files(workspace: Path, root: Path) -> dict[Path, Path]:
    """Gives each settings file, with the folder at which its paths with one slash start."""
    files = {_MANAGED / "managed-settings.json": workspace}
    files[claude_folder() / "settings.json"] = claude_folder()
    files[config_folder() / "hooks.json"] = claude_folder()  # which may be a copy of those
    for folder in (root, workspace):
        files.setdefault(folder / ".claude/settings.json", folder)
        files[folder / ".claude/settings.local.json"] = workspace
    return {path: anchor for path, anchor in files.items() if os.path.isfile(path)}


def _claude_rules(path: Path, workspace: Path, anchor: Path) -> Iterator[Rule]:
    text = read_text(path)
    if not re.search(r'"(deny|ask|PreToolUse)"', text):  # then a fault in it lifts no guard
        return
    permissions = parse_json_object(path, text).get("permissions") or {}
    if not isinstance(permissions, dict):
        raise ConfigError(f"`permissions` in {path} must be an object.")
    for effect in ("deny", "ask"):
        listed = permissions.get(effect) or []
        for entry in listed if isinstance(listed, list) else [listed]:
            yield _rule(effect, entry, str(path), workspace, anchor)


def _codex_rules(path: Path) -> Iterator[Rule]:
    """The file is Starlark, of which Python's parser reads all that such files use."""
    text = read_text(path)
    try:
        statements = ast.parse(text).body
    except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
        raise ConfigError(f"Cannot parse the rules in {path}: {error}.") from error
    for statement in statements:
        written = ast.unparse(statement)
        if "prefix_rule" not in written or not re.search("forbidden|prompt|decision=\\w", written):
            continue
        try:
            rule = _codex_rule(statement)
        except (ValueError, TypeError) as error:
            raise ConfigError(
                f"Cannot parse the rule {written!r} in {path}: {error}. "
                "Write it as one prefix_rule(…), with plain strings."
            ) from error
        choices = [[word] if isinstance(word, str) else word for word in rule.pattern]
        for words in itertools.islice(itertools.product(*choices), _MOST_ALTERNATIVES):
            if effect := _CODEX_EFFECTS.get(rule.decision):
                shown = f"Bash({shlex.join(words)} *)"
                pattern = Pattern(shown, "Bash", commands=CommandPattern.starting(words))
                yield Rule(effect, pattern, str(path))


def _codex_rule(statement: ast.stmt) -> _CodexRule:
    match statement:
        case ast.Expr(ast.Call(ast.Name("prefix_rule"), positional, named)):
            nodes = dict(zip(("pattern", "decision"), positional, strict=False))
            nodes |= {each.arg: each.value for each in named if each.arg in ("pattern", "decision")}
            values = {name: ast.literal_eval(node) for name, node in nodes.items()}
            return msgspec.convert(values, _CodexRule)
    raise ValueError("it is computed")
