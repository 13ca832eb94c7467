"""The first screen: what is loaded, and the keys that matter most."""

from collections.abc import Callable, Sequence
from pathlib import Path

from tui_agent.base.text.words import first_of
from tui_agent.engine import Engine, Status
from tui_agent.ui.status import from_home
from tui_agent.ui.theme.palette import BOLD, PLAIN, Palette
from tui_agent.ui.view.block import Block
from tui_agent.ui.view.lines import BLANK, Line, Span, wrap

_HINT = "Describe a task, or use @file, !command or /action."
_KEYS = (
    ("interrupt", "Interrupts the agent"),
    ("mode", "Changes the mode"),
    ("help", "Lists every key and command"),
)
_MODES = {
    "plan": "changes nothing",
    "ask": "asks before each change",
    "auto": "works unasked inside the sandbox",
    "full": "never asks",
}
_LABEL_WIDTH = 14
_MOST_NAMED = 4


class WelcomeBlock(Block):
    """The block that opens a conversation. `key` says how the user does an action."""

    def __init__(self, engine: Engine, key: Callable[[str], str]) -> None:
        self._engine = engine
        self._key = key

    def render(self, width: int, palette: Palette) -> Sequence[Line]:
        lines = [Line([("tui-agent", palette.accent + BOLD)]), BLANK]
        for label, value, remark in self._facts():
            spans: list[Span] = [(value, PLAIN), (remark, palette.muted)]
            lines += wrap(spans, width, [(label.ljust(_LABEL_WIDTH), palette.muted)])
        lines.append(BLANK)
        for action, words in _KEYS:
            gutter = [(self._key(action).ljust(_LABEL_WIDTH), palette.accent)]
            lines += wrap([(words, PLAIN)], width, gutter)
        return [*lines, BLANK, *wrap([(_HINT, palette.muted)], width)]

    def _facts(self) -> list[tuple[str, str, str]]:
        """Gives a label, a value and a remark for each thing that is loaded."""
        status = self._engine.status
        loaded = self._engine.loaded
        instructions = [self._short_name(path) for path in loaded.instructions]
        return [
            ("Model", status.model, "" if status.model else "none; /model chooses one"),
            ("Mode", status.mode, f" {_meaning_of_mode(status)}"),
            ("Sandbox", *_sandbox(status)),
            ("Instructions", *_listed(instructions, "none; /init drafts an AGENTS.md")),
            ("Skills", *_listed(loaded.skills, "none")),
            ("MCP", *_listed(loaded.mcp_servers, "none")),
        ]

    def _short_name(self, path: Path) -> str:
        if path.is_relative_to(self._engine.workspace):
            return str(path.relative_to(self._engine.workspace))
        return from_home(path)


def _meaning_of_mode(status: Status) -> str:
    if status.mode == "auto" and not status.sandbox.confines:
        return "edits unasked, and asks before commands"
    return _MODES[status.mode]


def _sandbox(status: Status) -> tuple[str, str]:
    if status.mode == "full":
        return "", "off in this mode"
    if not status.sandbox.confines:
        return "", "none; `tui-agent doctor` says why"
    return status.sandbox.name, ""


def _listed(names: Sequence[str], if_none: str) -> tuple[str, str]:
    return (first_of(names, _MOST_NAMED), "") if names else ("", if_none)
