"""One script as blocks: its source, its operations and its output."""

from tui_agent.base.text.visible import one_line
from tui_agent.base.text.words import plural
from tui_agent.scripting.script import Operation, Script
from tui_agent.scripting.session import ScriptSession
from tui_agent.ui.theme.palette import BOLD, PLAIN, Palette
from tui_agent.ui.view.block import Block, Drawn
from tui_agent.ui.view.code import GrowingCode
from tui_agent.ui.view.lines import Line, row, wrap_code, wrap_text

_OPERATION_MOODS = {"running": "busy", "done": "good", "failed": "bad"}


def script_sections(script: Script, session: ScriptSession) -> list[Block]:
    """Makes blocks that read the script whenever they are drawn. The last heads its changes."""
    code = GrowingCode("python", numbered=True)

    def source(width: int, palette: Palette) -> list[Line]:
        return code.lines(script.source.strip("\n"), width, palette, script.failed_line)

    def operations(width: int, palette: Palette) -> list[Line]:
        lines = []
        for operation in script.operations:
            lines += _operation_lines(operation, width, palette)
        return _section("operations", lines, width, palette)

    def output(width: int, palette: Palette) -> list[Line]:
        lines = []
        if printed := session.live_output(script).rstrip():
            for line in printed.replace("\r\n", "\n").split("\n"):
                lines += wrap_code([(line, PLAIN)], width, palette.muted)
        if script.error:
            lines += wrap_text(script.error, palette.error, width)
        return _section("output", lines, width, palette)

    def changes(width: int, palette: Palette) -> list[Line]:
        return [_heading("changes", width, palette)] if script.changes else []

    return [Drawn(source), Drawn(operations), Drawn(output), Drawn(changes)]


def _heading(title: str, width: int, palette: Palette) -> Line:
    rule = [("─ ", palette.border), (title, palette.muted), (" " + "─" * width, palette.border)]
    return Line([], rule)


def _section(title: str, lines: list[Line], width: int, palette: Palette) -> list[Line]:
    return [_heading(title, width, palette), *lines] if lines else []


def _operation_lines(operation: Operation, width: int, palette: Palette) -> list[Line]:
    target = one_line(operation.target, 300)
    if operation.folded:
        target = plural(operation.folded, "more time")
    mark = palette.mark(_OPERATION_MOODS[operation.state])
    left = [mark, (operation.kind, BOLD), (f" {target}", PLAIN)]
    steps = [row([(f"  {step}", palette.muted)], [], width) for step in operation.progress]
    return [row(left, [(operation.detail, palette.muted)], width), *steps]
