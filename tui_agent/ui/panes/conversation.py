"""The Conversation pane."""

from textual.app import ComposeResult
from textual.binding import Binding
from textual.message import Message
from textual.strip import Strip

from tui_agent.engine import CallAttached, EngineEvent, UserCommandStarted
from tui_agent.ui.panes.pane import Pane
from tui_agent.ui.transcript.blocks import UserBlock
from tui_agent.ui.transcript.calls import CallBlock
from tui_agent.ui.transcript.changes import TurnSummaryBlock
from tui_agent.ui.transcript.pictures import PictureBlock
from tui_agent.ui.transcript.transcript import Transcript
from tui_agent.ui.view.block import Block
from tui_agent.ui.view.lines import Line
from tui_agent.ui.view.rows import ActivePalette
from tui_agent.ui.view.scroller import Position, Scroller

_CURSOR = "›"
_TAIL_SECONDS = 0.2


class Copy(Message):
    def __init__(self, text: str) -> None:
        super().__init__()
        self.text = text


class ConversationView(Scroller):
    """Shows the transcript's blocks.

    With the focus, a cursor moves from block to block in the margin.
    """

    MARGIN = 1
    FOCUS_ON_CLICK = False
    BINDINGS = [
        Binding("enter,space", "choose"),
        Binding("c", "copy"),
        Binding("left", "message(-1)"),
        Binding("right", "message(1)"),
    ]

    class Chosen(Message):
        def __init__(self, block: CallBlock | PictureBlock) -> None:
            super().__init__()
            self.block = block

    def __init__(self, appearance: ActivePalette) -> None:
        super().__init__(appearance)
        self.cursor: int | None = None

    @property
    def message_indexes(self) -> list[int]:
        """Where the user's messages are among the blocks."""
        return [index for index, block in enumerate(self.blocks) if isinstance(block, UserBlock)]

    def paint(self, position: Position, line: Line, width: int) -> Strip:
        strip = super().paint(position, line, width)
        if position != (self.cursor, 0) or not self.has_focus:
            return strip
        palette = self.appearance.palette
        cursor = Line([(_CURSOR, palette.accent)]).strip(1, palette.base)
        return Strip.join([cursor, strip.crop(1)])

    def on_focus(self) -> None:
        """Puts the cursor on the lowest block in view that has something to copy or unfold."""
        self.update_now()  # the last frame may be from before the newest blocks
        if self.cursor is None and self.shown:
            bottom, _ = self.shown[-1]
            self.cursor = bottom.block
            if isinstance(self._block_at(self.cursor), TurnSummaryBlock):
                self.cursor = max(self.cursor - 1, 0)
        self.update()

    def on_blur(self) -> None:
        if self.screen.is_active:
            self.cursor = None
            self.highlight = ""
        self.update()

    def go_to(self, index: int, query: str) -> None:
        """Unfolds a block, and shows its first line that holds `query`."""
        self.cursor = index
        self.highlight = query.lower()
        block = self.blocks[index]
        block.fold(True)
        lines = block.lines(self.text_width, self.appearance.palette)
        found = (at for at, line in enumerate(lines) if self.highlight in line.text.lower())
        self.reveal(index, next(found, 0))
        self.focus()

    def action_move(self, direction: int) -> None:
        if self.blocks:
            self.cursor = min(max((self.cursor or 0) + direction, 0), len(self.blocks) - 1)
            self.reveal(self.cursor)

    def action_message(self, direction: int) -> None:
        """Goes to the user's previous or next message, and puts it at the top."""
        cursor = self.cursor or 0
        ahead = [index for index in self.message_indexes if (index - cursor) * direction > 0]
        if ahead:
            self.cursor = min(ahead, key=lambda index: abs(index - cursor))
            self.top = Position(self.cursor, 0)
            self.update_now()

    def action_jump(self, to_end: bool) -> None:
        self.cursor = len(self.blocks) - 1 if to_end else 0
        super().action_jump(to_end)

    def action_choose(self) -> None:
        if block := self._block_at(self.cursor):
            self._choose(block)

    def action_copy(self) -> None:
        if block := self._block_at(self.cursor):
            self.post_message(Copy(block.copied))

    def clicked(self, position: Position) -> None:
        """Chooses a block on a click on its first row, or any row if it is folded or a picture."""
        block = self._block_at(position.block)
        is_whole = block and (block.unfolded is False or isinstance(block, PictureBlock))
        if block and (position.line == 0 or (position.line > 0 and is_whole)):
            self._choose(block)

    def _block_at(self, index: int | None) -> Block | None:
        if index is None or not 0 <= index < len(self.blocks):
            return None
        return self.blocks[index]

    def _choose(self, block: Block) -> None:
        if block.unfolded is not None:
            if self.top is None and self.shown:  # so that the row stays where it is
                self.top, _ = self.shown[0]
            block.toggle()
        if isinstance(block, CallBlock | PictureBlock):
            self.post_message(self.Chosen(block))
        self.update_now()


class ConversationPane(Pane):
    label = "Conversation"
    key_hints = (
        ("↑↓", "move"),
        ("←→", "message"),
        ("Enter", "unfold"),
        ("c", "copy"),
        ("Esc", "back"),
    )
    view: ConversationView

    def __init__(self, appearance: ActivePalette, transcript: Transcript) -> None:
        super().__init__(id="conversation")
        self.transcript = transcript
        self.view = ConversationView(appearance)
        self.view.blocks = transcript.blocks
        transcript.redrawn.subscribe(lambda _: self.view.update())

    def compose(self) -> ComposeResult:
        yield self.view

    def on_mount(self) -> None:
        self._tail_timer = self.set_interval(_TAIL_SECONDS, self._redraw_tails)

    def follow(self, event: EngineEvent) -> None:
        self.transcript.follow(event)
        self.view.update()
        if isinstance(event, CallAttached | UserCommandStarted):
            self._tail_timer.resume()

    def show_tails(self, wanted: bool) -> None:
        """Sets whether a running command's row has its last lines under it."""
        if wanted != self.transcript.shows_tails:
            self.transcript.shows_tails = wanted
            self._redraw_tails()
            self._tail_timer.resume()

    def position(self) -> str:
        """Says which of the user's messages the view is in, and how far down it is."""
        top = self.view.top.block if self.view.top else 0
        messages = self.view.message_indexes
        share = f"{top / max(len(self.view.blocks), 1):.0%} · {super().position()}"
        if len(messages) < 2:
            return share
        number = max(sum(index <= top for index in messages), 1)
        return f"message {number} of {len(messages)} · {share}"

    def _redraw_tails(self) -> None:
        self.transcript.tick()
        self.view.update()
        if not (self.transcript.shows_tails and self.transcript.running):
            self._tail_timer.pause()
