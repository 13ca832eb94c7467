"""Dialogs that show a list with a cursor, and the one in which the user picks an item."""

import itertools
from collections.abc import Callable, Iterable, Sequence
from typing import Generic, NamedTuple, TypeVar

from textual.app import ComposeResult
from textual.binding import Binding
from textual.widgets import Input

from tui_agent.ui.dialogs.basic import NO_CONTROLS, Dialog
from tui_agent.ui.theme.palette import PLAIN
from tui_agent.ui.view.lines import BLANK, Line, row, wrap_text
from tui_agent.ui.view.rows import ActivePalette, DrawnRows, FewRows

T = TypeVar("T")
Entry = TypeVar("Entry")

MOST_ROWS = 14
_MOST_FOUND = 200


class Item(NamedTuple, Generic[T]):
    value: T
    label: str
    detail: str = ""


# A list to filter by the words typed, or a function of what is typed.
Items = Sequence[Item[T]] | Callable[[str], Iterable[Item[T]]]


class ListDialog(Dialog[T], Generic[T, Entry]):
    """Shows a note above a list that scrolls with its cursor. A subclass draws each entry."""

    BINDINGS = [
        Binding("up,shift+tab", "move(-1)"),
        Binding("down,tab", "move(1)"),
        Binding("pageup", "move(-10)"),
        Binding("pagedown", "move(10)"),
    ]
    ROWS_AROUND = 4  # the border and some air

    def __init__(
        self, appearance: ActivePalette, title: str, hint: str, note: str, entries: Sequence[Entry]
    ) -> None:
        super().__init__(title, hint)
        self._appearance = appearance
        self._note = note
        self._entries = entries
        self._at = 0
        self._top = 0
        self._notes = DrawnRows(appearance, self._note_lines)
        self._list = DrawnRows(appearance, self._list_lines, id="items")

    def entry_line(self, entry: Entry, is_chosen: bool, width: int) -> Line:
        raise NotImplementedError

    def action_choose(self) -> None:
        """Acts on the entry under the cursor."""
        raise NotImplementedError

    def rows_wanted(self) -> int:
        return len(self._entries)

    def on_resize(self) -> None:
        notes = len(self._note_lines(self.text_width))
        self._notes.set_height(notes)
        room = self.size.height - notes - self.ROWS_AROUND
        self._list.set_height(max(min(self.rows_wanted(), MOST_ROWS, room), 1))

    def on_few_rows_picked(self, picked: FewRows.Picked) -> None:
        if self._list.is_mouse_over and self._top + picked.index < len(self._entries):
            self._at = self._top + picked.index
            self.action_choose()

    def on_mouse_scroll_up(self) -> None:
        self.action_move(-1)

    def on_mouse_scroll_down(self) -> None:
        self.action_move(1)

    def action_move(self, distance: int) -> None:
        self._at = max(min(self._at + distance, len(self._entries) - 1), 0)
        self._list.update_now()

    def _note_lines(self, width: int) -> list[Line]:
        return [*wrap_text(self._note, PLAIN, width), BLANK] if self._note else []

    def _list_lines(self, width: int) -> list[Line]:
        height = self._list.size.height
        self._top = min(max(self._top, self._at - height + 1), self._at)
        shown = enumerate(self._entries[self._top : self._top + height], self._top)
        lines = [self.entry_line(entry, at == self._at, width) for at, entry in shown]
        return lines or [row([("  Nothing matches.", self._appearance.palette.muted)], [], width)]


class Picker(ListDialog[T, Item[T]]):
    """Lets the user search for one item, and pick it."""

    BINDINGS = [Binding("ctrl+r", "move(1)")]
    HINT = "↑↓ choose · Enter confirms · Esc cancels"
    ROWS_AROUND = 6  # with the line to search in

    def __init__(
        self,
        appearance: ActivePalette,
        title: str,
        items: Items[T],
        *,
        note: str = "",
        current: T | None = None,
        preview: Callable[[T], None] | None = None,
    ) -> None:
        super().__init__(appearance, title, self.HINT, note, _found(items, ""))
        self._items = items
        self._preview = preview
        self._input = Input(placeholder="Type to search", restrict=NO_CONTROLS, compact=True)
        self._input.cursor_blink = False
        self._put_cursor_on(current)

    @property
    def chosen(self) -> T | None:
        return self._entries[self._at].value if self._entries else None

    def compose(self) -> ComposeResult:
        yield self.frame(self._notes, self._input, self._list)

    def rows_wanted(self) -> int:
        """The list keeps its height while the user types."""
        return MOST_ROWS if callable(self._items) else len(self._items)

    def on_input_changed(self, changed: Input.Changed) -> None:
        self._entries = _found(self._items, changed.value)
        self._at = 0
        self.action_move(0)

    def on_input_submitted(self) -> None:
        self.action_choose()

    def action_choose(self) -> None:
        if self.chosen is not None:
            self.dismiss(self.chosen)

    def action_move(self, distance: int) -> None:
        super().action_move(distance)
        if self._preview and self.chosen is not None:
            self._preview(self.chosen)

    def replace_items(self, items: Sequence[Item[T]]) -> None:
        """Shows another list. The cursor stays on its item."""
        chosen = self.chosen
        self._items = items
        self._entries = _found(items, self._input.value)
        self._put_cursor_on(chosen)
        self.on_resize()
        self.action_move(0)

    def entry_line(self, entry: Item[T], is_chosen: bool, width: int) -> Line:
        palette = self._appearance.palette
        left = [("› " if is_chosen else "  ", palette.accent), (entry.label, PLAIN)]
        fill = palette.band if is_chosen else PLAIN
        return row(left, [(entry.detail, palette.muted)], width, fill)

    def _put_cursor_on(self, value: T | None) -> None:
        self._at = next((at for at, item in enumerate(self._entries) if item.value == value), 0)


def _found(items: Items[T], query: str) -> list[Item[T]]:
    """Searches. Of a list, the items with every word stay, and first those that start so."""
    if callable(items):
        return list(itertools.islice(items(query), _MOST_FOUND))
    words = query.lower().split()
    start = query.lower().lstrip("/")

    def matches(item: Item[T]) -> bool:
        text = f"{item.label} {item.detail}".lower()
        return all(word in text for word in words)

    def starts_otherwise(item: Item[T]) -> bool:
        return not item.label.lower().lstrip("/").startswith(start)

    return sorted(filter(matches, items), key=starts_otherwise)
