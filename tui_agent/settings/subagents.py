"""Named subagents: a role in a file, which a script starts with `agent(prompt, name=…)`."""

import re
from pathlib import Path

from msgspec import Struct

from tui_agent.base.errors import ConfigError
from tui_agent.base.text.visible import encodable
from tui_agent.settings.config import Mode
from tui_agent.settings.markdown_files import Document, MarkdownReader
from tui_agent.settings.patterns import Pattern, parse_pattern

_LONGEST_DESCRIPTION = 400
_FIELDS = ("name", "description", "tools", "disallowedTools", "permissionMode", "model", "color")
_MODES: dict[str, Mode] = {
    "plan": "plan",
    "default": "ask",
    "manual": "ask",
    "dontAsk": "ask",
    "acceptEdits": "auto",
    "auto": "auto",
    "bypassPermissions": "full",
}
_PATTERN = re.compile(r"[^\s,()]+(?:\((?:[^()]|\([^()]*\))*\))?|\S+")


class NamedSubagent(Struct, frozen=True):
    name: str
    description: str
    path: Path
    role: str
    tools: tuple[Pattern, ...] = ()  # none means all
    forbidden_tools: tuple[Pattern, ...] = ()
    mode: Mode = "full"  # the most that it may have; never more than the conversation has
    may_ask: bool = True
    model: str = ""

    @property
    def prompt(self) -> str:
        """What it adds to a subagent's system prompt."""
        text = f'<role name="{self.name}">\n{self.role}\n</role>' if self.role else ""
        if not self.may_run_anything:
            text += f"\nIn this role you can run no scripts, and {self._commands_in_words}."
        return encodable(text)

    @property
    def may_run_anything(self) -> bool:
        """Whether its file puts no bounds on its commands."""
        if any(each.tool in ("Bash", "*") and each.is_bare for each in self.forbidden_tools):
            return False
        listed = (each.tool in ("Bash", "*") and each.is_bare for each in self.tools)
        return not self.tools or any(listed)

    @property
    def _commands_in_words(self) -> str:
        allowed = ", ".join(each.text for each in self.tools if each.commands)
        return f"only these commands: {allowed}" if allowed else "no commands"


UNNAMED = NamedSubagent("general-purpose", "", Path(), "")  # a subagent with no role of its own


def read_subagent(reader: MarkdownReader, path: Path, workspace: Path) -> NamedSubagent:
    document = reader.document(path, _FIELDS)
    if not document.summary():
        raise ConfigError(f"{path} is empty.")
    mode = document.text("permissionMode") or "bypassPermissions"
    if mode not in _MODES:
        raise ConfigError(f"The permissionMode of {path} must be one of {', '.join(_MODES)}.")
    return NamedSubagent(
        name=document.text("name") or path.stem,
        description=document.summary()[:_LONGEST_DESCRIPTION],
        path=path,
        role=document.body,
        tools=_patterns(document, "tools", workspace),
        forbidden_tools=_patterns(document, "disallowedTools", workspace),
        mode=_MODES[mode],
        may_ask=mode != "dontAsk",
        model="" if document.text("model") == "inherit" else document.text("model"),
    )


def _patterns(document: Document, field: str, workspace: Path) -> tuple[Pattern, ...]:
    patterns = []
    for text in _PATTERN.findall(" ".join(document.items(field))):
        try:
            patterns += [parse_pattern(each, workspace) for each in _one_by_one(text)]
        except ValueError as error:
            raise ConfigError(
                f"Cannot parse {text!r} in the {field} of {document.path}: {error}."
            ) from error
    return tuple(patterns)


def _one_by_one(text: str) -> list[str]:
    """Splits `Bash(git diff, git log)`, which lists several commands in one pair of brackets."""
    if listed := re.fullmatch(r"Bash\((.*)\)", text):
        return [f"Bash({command})" for command in listed[1].split(", ")]
    return [text]
