"""The dialog that lists what an undo would change, where that may be the user's own work."""

from collections.abc import Sequence

from textual.app import ComposeResult
from textual.binding import Binding

from tui_agent.base.text.visible import one_line
from tui_agent.base.text.words import plural
from tui_agent.engine import UndoItem
from tui_agent.ui.dialogs.lists import MOST_ROWS, ListDialog
from tui_agent.ui.theme.palette import PLAIN
from tui_agent.ui.view.lines import Line, row
from tui_agent.ui.view.rows import ActivePalette


class Checklist(ListDialog[frozenset[str], UndoItem]):
    """Closes with the paths to spare. Those with a conflict are spared at first."""

    BINDINGS = [
        Binding("k", "move(-1)"),
        Binding("j", "move(1)"),
        Binding("space", "choose"),
        Binding("a", "toggle_all"),
        Binding("enter", "go_on"),
    ]

    def __init__(
        self, appearance: ActivePalette, title: str, items: Sequence[UndoItem], others: int
    ) -> None:
        hint = "Space spares · a all · Enter goes on · Esc cancels"
        super().__init__(appearance, title, hint, _note(items, others), items)
        self._spared = {item.path for item in items if item.conflict}
        self._list.can_focus = True

    def compose(self) -> ComposeResult:
        yield self.frame(self._notes, self._list)

    def action_choose(self) -> None:
        self._spared ^= {self._entries[self._at].path}
        self._list.update_now()

    def action_toggle_all(self) -> None:
        self._spared = set() if self._spared else {item.path for item in self._entries}
        self._list.update_now()

    def action_go_on(self) -> None:
        self.dismiss(frozenset(self._spared))

    def entry_line(self, entry: UndoItem, is_chosen: bool, width: int) -> Line:
        palette = self._appearance.palette
        is_spared = entry.path in self._spared
        left = [
            ("› " if is_chosen else "  ", palette.accent),
            ("○ ", palette.muted) if is_spared else ("● ", palette.accent),
            (one_line(entry.path, 1000), PLAIN),
            (f"  {'stays' if is_spared else one_line(entry.effect)}", palette.muted),
        ]
        right = [(f"◆ {entry.conflict}", palette.warning)] if entry.conflict else []
        return row(left, right, width, palette.band if is_chosen else PLAIN)


def _note(items: Sequence[UndoItem], others: int) -> str:
    doubts = dict.fromkeys(item.doubt for item in items if item.doubt)
    which = "These" if len(doubts) == 1 and all(item.doubt for item in items) else "Some"
    sentences = [f"{which} changed {doubt}, so they may be your own work." for doubt in doubts]
    if any(item.conflict for item in items):
        sentences.append("Those marked ◆ are spared unless you tick them.")
    if others:
        sentences.append(f"The rest ({plural(others, 'file')}) needs no look.")
    if len(items) > MOST_ROWS:
        sentences.append(f"The list has {len(items):,} rows.")
    return " ".join(sentences)
