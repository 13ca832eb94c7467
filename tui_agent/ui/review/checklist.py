"""The dialog that lists what an undo would change, where that may be the user's own work."""

from collections.abc import Sequence

from textual.app import ComposeResult
from textual.binding import Binding

from tui_agent.base.text.visible import encodable, one_line
from tui_agent.base.text.words import plural
from tui_agent.engine import UndoItem
from tui_agent.ui.dialogs import Dialog
from tui_agent.ui.panes.pane import DrawnRows
from tui_agent.ui.theme.palette import PLAIN
from tui_agent.ui.view.lines import BLANK, Line, row, wrap_text
from tui_agent.ui.view.rows import ActivePalette, FewRows

_MOST_ROWS = 14
_AROUND_LIST = 4  # rows: the border and some air


class Checklist(Dialog[frozenset[str]]):
    """Closes with the paths to spare. Those with a conflict are spared at first."""

    BINDINGS = [
        Binding("up,k,shift+tab", "move(-1)"),
        Binding("down,j,tab", "move(1)"),
        Binding("pageup", "move(-10)"),
        Binding("pagedown", "move(10)"),
        Binding("space", "toggle_one"),
        Binding("a", "toggle_all"),
        Binding("enter", "go_on"),
    ]

    def __init__(
        self, appearance: ActivePalette, title: str, items: Sequence[UndoItem], others: int
    ) -> None:
        super().__init__(title, "Space spares · a all · Enter goes on · Esc cancels")
        self._appearance = appearance
        self._items = items
        self._others = others
        self._spared = {item.path for item in items if item.conflict}
        self._at = 0
        self._top = 0
        self._notes = DrawnRows(appearance, self._note_lines)
        self._list = DrawnRows(appearance, self._item_lines, id="items")
        self._list.can_focus = True

    def compose(self) -> ComposeResult:
        yield self.frame(self._notes, self._list)

    def on_resize(self) -> None:
        notes = len(self._note_lines(self.text_width))
        self._notes.set_height(notes)
        room = self.size.height - notes - _AROUND_LIST
        self._list.set_height(max(min(len(self._items), _MOST_ROWS, room), 1))

    def on_few_rows_picked(self, picked: FewRows.Picked) -> None:
        if self._list.is_mouse_over and self._top + picked.index < len(self._items):
            self._at = self._top + picked.index
            self.action_toggle_one()

    def action_move(self, distance: int) -> None:
        self._at = max(min(self._at + distance, len(self._items) - 1), 0)
        self._list.update_now()

    def action_toggle_one(self) -> None:
        self._spared ^= {self._items[self._at].path}
        self._list.update_now()

    def action_toggle_all(self) -> None:
        self._spared = set() if self._spared else {item.path for item in self._items}
        self._list.update_now()

    def action_go_on(self) -> None:
        self.dismiss(frozenset(self._spared))

    def _note_lines(self, width: int) -> list[Line]:
        doubts = dict.fromkeys(item.doubt for item in self._items if item.doubt)
        sentences = [f"Some changed {doubt}, so they may be your own work." for doubt in doubts]
        if len(doubts) == 1 and all(item.doubt for item in self._items):
            sentences = [sentences[0].replace("Some", "These", 1)]
        if any(item.conflict for item in self._items):
            sentences.append("Those marked ◆ are spared unless you tick them.")
        if self._others:
            sentences.append(f"The rest ({plural(self._others, 'file')}) needs no look.")
        if len(self._items) > _MOST_ROWS:
            sentences.append(f"The list has {len(self._items):,} rows.")
        return [*wrap_text(" ".join(sentences), PLAIN, width), BLANK]

    def _item_lines(self, width: int) -> list[Line]:
        palette = self._appearance.palette
        height = self._list.size.height
        self._top = min(max(self._top, self._at - height + 1), self._at)
        lines = []
        for at, item in enumerate(self._items[self._top : self._top + height], self._top):
            is_spared = item.path in self._spared
            left = [
                ("› " if at == self._at else "  ", palette.accent),
                ("○ ", palette.muted) if is_spared else ("● ", palette.accent),
                (one_line(encodable(item.path), 1000), PLAIN),
                (f"  {'stays' if is_spared else one_line(encodable(item.effect))}", palette.muted),
            ]
            right = [(f"◆ {item.conflict}", palette.warning)] if item.conflict else []
            lines.append(row(left, right, width, palette.band if at == self._at else PLAIN))
        return lines
