"""What every dialog shares, and the two plain ones: to enter a line, and to read."""

from collections.abc import Sequence
from typing import TypeVar

from rich.console import RenderableType
from textual import events
from textual.app import ComposeResult
from textual.await_complete import AwaitComplete
from textual.binding import Binding
from textual.containers import Vertical
from textual.content import Content
from textual.renderables.background_screen import BackgroundScreen
from textual.screen import ModalScreen
from textual.widget import Widget
from textual.widgets import Input

from tui_agent.base.text.visible import one_line
from tui_agent.ui.view.block import Block
from tui_agent.ui.view.rows import ActivePalette
from tui_agent.ui.view.scroller import Scroller

T = TypeVar("T")
NO_CONTROLS = r"[^\x00-\x1f\x7f-\x9f]*"
_WIDTH = 96


class Dialog(ModalScreen[T | None]):
    """A box over the main screen, with a title above and a hint of its keys below.

    Esc closes it with None.
    """

    BINDINGS = [Binding("escape,ctrl+c", "dismiss(None)", priority=True)]

    def __init__(self, title: str, hint: str) -> None:
        super().__init__()
        self._heading = title
        self._hint = hint

    @property
    def text_width(self) -> int:
        return max(min(self.size.width, _WIDTH) - 4, 4)

    def frame(self, *children: Widget) -> Vertical:
        box = Vertical(*children, classes="dialog")
        box.border_title = Content(one_line(self._heading))
        box.border_subtitle = Content(self._hint)
        return box

    def render(self) -> RenderableType:
        """Dims the screen below.

        Textual takes that from what its latest paint left over, and keeps the result. So a dialog
        that is first drawn between two paints would get a blank, or another screen.
        """
        stack = self.app.screen_stack
        if self in stack[1:] and self.styles.background.a < 1:
            return BackgroundScreen(stack[stack.index(self) - 1], self.styles.background)
        return super().render()

    def dismiss(self, result: T | None = None) -> AwaitComplete:
        """Closes the dialog, if it is on top. Textual would close whichever screen is."""
        if self.app.screen_stack[-1:] != [self]:
            return AwaitComplete()
        return super().dismiss(result)

    def set_focus(
        self, widget: Widget | None, scroll_visible: bool = True, from_app_focus: bool = False
    ) -> None:
        """Moves the focus, but never away: Textual drops it on a click that hits no widget."""
        if widget is not None:
            super().set_focus(widget, scroll_visible, from_app_focus)


class Prompt(Dialog[str]):
    """Asks for one line."""

    def __init__(self, title: str, value: str = "", secret: bool = False) -> None:
        super().__init__(title, "Enter confirms · Esc cancels")
        self._input = Input(
            value, password=secret, restrict=NO_CONTROLS, compact=True, select_on_focus=False
        )
        self._input.cursor_blink = False

    def compose(self) -> ComposeResult:
        yield self.frame(self._input)

    def on_input_submitted(self, submitted: Input.Submitted) -> None:
        self.dismiss(submitted.value.strip())


class Reader(Dialog[str]):
    """Shows blocks to scroll through. It closes with one of `keys`, which `hint` explains."""

    def __init__(
        self,
        appearance: ActivePalette,
        title: str,
        blocks: Sequence[Block],
        hint: str = "",
        keys: Sequence[str] = (),
    ) -> None:
        super().__init__(title, " · ".join(filter(None, ("↑↓ scroll", hint, "Esc closes"))))
        self._keys = keys
        self._view = Scroller(appearance)
        self._view.follows = False
        self._view.show(blocks, from_top=True)

    def compose(self) -> ComposeResult:
        yield self.frame(self._view)

    def on_key(self, event: events.Key) -> None:
        if event.key in self._keys:
            event.stop()
            self.dismiss(event.key)
