"""What the panes share: a border with a title, and the length of the list at the top."""

from collections.abc import Sequence

from textual.containers import Vertical
from textual.content import Content
from textual.message import Message
from textual.reactive import var

from tui_agent.ui.view.scroller import Scroller


class Pane(Vertical):
    """A bordered part of the main screen. Its `view` takes the focus and scrolls."""

    label: str
    key_hints: Sequence[tuple[str, str]] = ()  # for the footer, while it has the focus
    view: Scroller
    is_unused = var(True, init=False)  # it has nothing to show but its hint
    _title = Content()

    class UseChanged(Message):
        """`is_unused` has changed."""

    def watch_is_unused(self) -> None:
        self.post_message(self.UseChanged())

    def set_title(self, title: Content) -> None:
        """Sets the title only if it differs, since Textual repaints the whole pane for it."""
        if not title.is_same(self._title):
            self._title = self.border_title = title

    def on_scroller_moved(self) -> None:
        subtitle = self.position() if self.view.more_below else ""
        if subtitle != (self.border_subtitle or ""):
            self.border_subtitle = Content(subtitle)

    def position(self) -> str:
        """Says where the view is, while it is away from the end."""
        return "↓ more below"

    def badge(self) -> str:
        """Gives the mark that its tab shows when the pane is hidden."""
        return ""


def listed_rows(pane_height: int) -> int:
    """Gives the length of the list at the top of a pane of that height."""
    if pane_height < 12:
        return 1
    if pane_height < 30:
        return 3
    return 5
