"""The Scripts pane: the conversation's scripts, and all about the chosen one."""

from collections.abc import Sequence

from textual.app import ComposeResult
from textual.binding import Binding
from textual.reactive import var

from tui_agent.base.text.visible import one_line
from tui_agent.scripting.script import Script, ScriptState
from tui_agent.scripting.session import ScriptSession
from tui_agent.ui.panes.conversation import Copy
from tui_agent.ui.panes.pane import Pane, listed_rows
from tui_agent.ui.panes.script_sections import script_sections
from tui_agent.ui.theme.palette import BOLD, PLAIN, Palette
from tui_agent.ui.transcript.blocks import NoticeBlock
from tui_agent.ui.transcript.calls import script_mood
from tui_agent.ui.view.block import Block
from tui_agent.ui.view.diff import diff_block
from tui_agent.ui.view.lines import Line, row
from tui_agent.ui.view.rows import ActivePalette, DrawnRows, FewRows
from tui_agent.ui.view.scroller import Position, Scroller

_EMPTY = "Scripts appear here as they are written."
_LONGEST_DIFF = 1000  # lines


class ScriptsPane(Pane):
    label = "Scripts"
    key_hints = (("←→", "choose"), ("c", "copy"), ("x", "cancel"), ("Esc", "back"))
    BINDINGS = [
        Binding("left", "step(-1)"),
        Binding("right", "step(1)"),
        Binding("c", "copy"),
        Binding("x", "cancel"),
    ]
    # A script changes in place, so choosing the same one again must show it afresh.
    selected: var[Script | None] = var(None, init=False, always_update=True)
    selected_state: var[ScriptState | None] = var(None, init=False)

    def __init__(self, appearance: ActivePalette) -> None:
        super().__init__(id="scripts")
        self.view = Scroller(appearance)
        self._listing = DrawnRows(appearance, self._list_lines)
        self._session: ScriptSession | None = None
        self._live: list[Block] = []

    def compose(self) -> ComposeResult:
        yield self._listing
        yield self.view

    @property
    def scripts(self) -> Sequence[Script]:
        return self._session.scripts if self._session else ()

    def show_scripts(self, session: ScriptSession) -> None:
        """Shows a conversation's scripts, with the latest one chosen."""
        self._session = session
        self.select(session.scripts[-1] if session.scripts else None)

    def follow(self, script: Script) -> None:
        """Shows a change to a script. A new one is chosen, unless the user is reading here."""
        if script is self.selected:
            self.selected_state = script.state
            for block in self._live:
                block.invalidate()
            self.view.update()
        elif self.selected is None or (script.state == "generating" and not self.view.has_focus):
            self.select(script)
        self._listing.update()

    def badge(self) -> str:
        return "●" if self.scripts and not self.scripts[-1].finished else ""

    def select(self, script: Script | None) -> None:
        self.selected = script

    def watch_selected(self, script: Script | None) -> None:
        self.set_reactive(ScriptsPane.selected_state, script.state if script else None)
        self._show(script)

    def watch_selected_state(self) -> None:
        """Shows a script afresh once it has ended, with its changes or its failed line."""
        if self.selected and self.selected.finished:
            self._show(self.selected)

    def _show(self, script: Script | None) -> None:
        self.is_unused = script is None
        self.on_resize()
        if script is None or self._session is None:
            self._live = []
            self.view.show([NoticeBlock(_EMPTY, "hint")])
            return
        self._live = script_sections(script, self._session)
        diffs = [diff_block(diff, _LONGEST_DIFF) for diff in script.changes]
        self.view.show([*self._live, *diffs])
        if script.failed_line:
            self.view.top = Position(0, max(script.failed_line - 3, 0))
        elif script.changes:  # the conversation has those, so the source matters more here
            self.view.top = Position(0, 0)
        self.view.follows = self.view.top is None  # else the pane's height would decide

    def on_resize(self) -> None:
        self._listing.set_height(len(self._listed()))

    def action_step(self, direction: int) -> None:
        if self.selected:
            self.select(self.scripts[(self._index() + direction) % len(self.scripts)])

    def action_copy(self) -> None:
        if self.selected:
            self.post_message(Copy(self.selected.source))

    def action_cancel(self) -> None:
        if self._session and self.selected:
            self._session.cancel(self.selected)

    def on_few_rows_picked(self, picked: FewRows.Picked) -> None:
        for script in self._listed()[picked.index : picked.index + 1]:
            self.select(script)

    def _index(self) -> int:
        for index in reversed(range(len(self.scripts))):
            if self.scripts[index] is self.selected:
                return index
        return 0

    def _listed(self) -> Sequence[Script]:
        count = listed_rows(self.size.height)
        start = max(min(self._index() - count // 2, len(self.scripts) - count), 0)
        return self.scripts[start : start + count]

    def _list_lines(self, width: int) -> list[Line]:
        palette = self.view.appearance.palette
        return [
            _list_line(script, script is self.selected, width, palette) for script in self._listed()
        ]


def _list_line(script: Script, chosen: bool, width: int, palette: Palette) -> Line:
    state: str = script.state
    if script.finished:
        state += f" · {script.seconds:.2f} s"
    mark = palette.mark(script_mood(script))
    name = f"Script {script.number}"
    if chosen:
        return row([mark, (name, BOLD)], [(state, palette.muted)], width, palette.band)
    first_line = one_line(script.source[:300].strip().partition("\n")[0])
    left = [mark, (name, PLAIN), (f" {first_line}", palette.muted)]
    return row(left, [(state, palette.muted)], width)
