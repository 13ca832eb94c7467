"""The list of conversations, as a table that says how each task stands."""

from collections.abc import Awaitable, Callable, Sequence

from textual.app import ComposeResult
from textual.binding import Binding

from tui_agent.base.errors import AgentError
from tui_agent.base.text.visible import one_line
from tui_agent.base.text.words import plural
from tui_agent.engine import ConversationRow
from tui_agent.ui.dialogs.lists import Item, Picker
from tui_agent.ui.theme.palette import BOLD, PLAIN
from tui_agent.ui.view.lines import BLANK, Line, Span, fit, row, width_of
from tui_agent.ui.view.rows import ActivePalette, DrawnRows

# The conversation to go to, and the command to do there.
Choice = tuple[str, str]
# Waits until the list may have changed, and gives it anew.
NextRows = Callable[[], Awaitable[Sequence[ConversationRow]]]

_MOODS = {
    "working": "busy",
    "needs you": "needs you",
    "merged": "good",
    "passed": "good",
    "failed": "bad",
    "unmet": "bad",
    "limit": "bad",
}
_DETAIL_ROWS = 2
_GAP = 2
_WIDEST_CELL = 20
_NARROWEST_TITLE = 22


class Dashboard(Picker[Choice]):
    """`here` is the conversation that the screen shows."""

    BINDINGS = [Binding("f5", "go('diff')"), Binding("ctrl+g", "go('merge')")]
    HINT = "Enter opens · F5 diff · Ctrl-G merges · Esc closes"
    ROWS_AROUND = Picker.ROWS_AROUND + _DETAIL_ROWS

    def __init__(
        self,
        appearance: ActivePalette,
        title: str,
        rows: Sequence[ConversationRow],
        here: str,
        next_rows: NextRows,
    ) -> None:
        self._here = here
        self._next_rows = next_rows
        self._rows = {each.id: each for each in rows}
        self._complaint = ""
        self._widest: list[int] = []  # for each column but the title, its widest cell
        self._details = DrawnRows(appearance, self._detail_lines)
        super().__init__(appearance, title, list(map(_item, rows)), current=(self._first(), ""))

    def compose(self) -> ComposeResult:
        yield self.frame(self._input, self._list, self._details)

    def on_mount(self) -> None:
        self._details.set_height(_DETAIL_ROWS)
        self.run_worker(self._keep_fresh())

    def action_move(self, distance: int) -> None:
        super().action_move(distance)
        self._complain("")

    def action_go(self, command: str) -> None:
        chosen = self._chosen_row
        if chosen is None:
            return
        if command == "diff":
            self.dismiss((chosen.id, "/diff branch" if chosen.worktree else "/diff"))
        elif not chosen.worktree:
            self._complain("It works in your checkout, so there is nothing to merge.")
        elif chosen.state in ("working", "needs you"):
            self._complain("It is still at work. Merge it when it has ended.")
        elif chosen.merged:
            self._complain("It is merged already.")
        else:
            self.dismiss((chosen.id, "/merge"))

    def entry_line(self, entry: Item[Choice], is_chosen: bool, width: int) -> Line:
        palette = self._appearance.palette
        conversation = self._rows[entry.value[0]]
        spans: list[Span] = []
        for cell, room in zip(self._cells(conversation), self._widths(width), strict=True):
            if room:
                fitted = fit(cell, room)
                spans += [(" " * _GAP, PLAIN), *fitted, (" " * (room - width_of(fitted)), PLAIN)]
        spans[0] = ("› " if is_chosen else "  ", palette.accent)
        return row(spans, [], width, palette.band if is_chosen else PLAIN)

    @property
    def _chosen_row(self) -> ConversationRow | None:
        return self._rows[self.chosen[0]] if self.chosen else None

    def _first(self) -> str:
        """Enter alone goes where the user is most likely wanted."""
        others = [each for each in self._rows.values() if each.id != self._here]
        others.sort(key=lambda each: (each.state != "needs you", not each.unread))
        return others[0].id if others else self._here

    async def _keep_fresh(self) -> None:
        while True:
            try:
                fresh = {each.id: each for each in await self._next_rows()}
            except AgentError as error:
                self._complain(str(error))
                return
            # Rows keep their places, so that none moves away under a key.
            self._rows = {name: fresh[name] for name in (*self._rows, *fresh) if name in fresh}
            self._widest = []
            self.replace_items(list(map(_item, self._rows.values())))

    def _complain(self, words: str) -> None:
        self._complaint = words
        self._details.update_now()

    def _cells(self, conversation: ConversationRow) -> list[list[Span]]:
        """Gives the title, the worktree, the state, the verdict, the size and the cost."""
        palette = self._appearance.palette
        title: list[Span] = [(one_line(conversation.title), BOLD if conversation.unread else PLAIN)]
        if conversation.unread:
            title.insert(0, ("new ", palette.accent))
        elif conversation.id == self._here:
            title.insert(0, ("here ", palette.muted))
        size: list[Span] = []
        if conversation.files:
            size = [
                (f"+{conversation.added}", palette.success),
                (f" −{conversation.removed}", palette.error),
            ]
        return [
            title,
            [(conversation.worktree or "", palette.muted)],
            self._marked(_state(conversation)),
            self._marked(conversation.verdict),
            size,
            [(conversation.price, palette.muted)],
        ]

    def _marked(self, word: str) -> list[Span]:
        glyph, style = self._appearance.palette.mark(_MOODS.get(word, "idle"))
        return [(glyph + word, style)] if word else []

    def _widths(self, width: int) -> list[int]:
        """The title has what is left. If that is too little, other columns go."""
        if not self._widest:
            columns = zip(*map(self._cells, self._rows.values()), strict=True)
            self._widest = [max(map(width_of, column)) for column in columns][1:]
        widths = [min(each, _WIDEST_CELL) for each in self._widest]

        def left() -> int:
            return width - _GAP - sum(each + _GAP for each in widths if each)

        for expendable in (0, 4, 3):  # the worktree, the cost and the size
            if left() < _NARROWEST_TITLE:
                widths[expendable] = 0
        return [max(left(), 1), *widths]

    def _detail_lines(self, width: int) -> list[Line]:
        palette = self._appearance.palette
        chosen = self._chosen_row
        if self._complaint or chosen is None:
            return [BLANK, row([(f"  {self._complaint}", palette.warning)], [], width)]
        parts = [chosen.id, chosen.when, *chosen.notes]
        if chosen.attached and chosen.id != self._here:
            parts.append("in another terminal")
        if chosen.files:
            parts.append(plural(chosen.files, "file"))
        project = chosen.checkout.rpartition("/")[2]
        parts.append(f"{project}, worktree {chosen.worktree}" if chosen.worktree else project)
        return [BLANK, row([(f"  {' · '.join(filter(None, parts))}", palette.muted)], [], width)]


def _state(conversation: ConversationRow) -> str:
    if conversation.state in (None, "idle"):
        return conversation.ending or conversation.state or ""
    return conversation.state or ""


def _item(conversation: ConversationRow) -> Item[Choice]:
    """Its detail holds the words that a search finds it by."""
    words = [conversation.id, conversation.when, _state(conversation), conversation.verdict]
    words += [conversation.worktree or "", "new unread" if conversation.unread else ""]
    return Item((conversation.id, ""), conversation.title, " ".join(words))
