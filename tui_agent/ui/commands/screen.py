"""Commands on the screen itself: help, layout, searching, copying and leaving."""

import math
import time
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from textual.widget import Widget

from tui_agent.base.errors import AgentError
from tui_agent.base.text.visible import one_line
from tui_agent.base.text.words import plural
from tui_agent.ui.actions import action, key_label
from tui_agent.ui.commands.base import Commands
from tui_agent.ui.dialogs.basic import Reader
from tui_agent.ui.dialogs.lists import Item
from tui_agent.ui.theme.palette import PLAIN, Palette
from tui_agent.ui.transcript.blocks import CodeBlock, ProseBlock
from tui_agent.ui.transcript.pictures import PictureBlock
from tui_agent.ui.view.block import Block, Drawn
from tui_agent.ui.view.lines import BLANK, Line, wrap

_SECOND_PRESS_SECONDS = 2
_OTHER_KEYS = (
    ("Enter", "Send; while the agent works, at its next step"),
    ("Shift-Enter, Alt-Enter, Ctrl-J", "A new line; so is \\ and Enter"),
    ("Up, Down", "Take back a queued message; earlier messages"),
    ("PgUp, PgDn", "Scroll"),
    ("@path, /command, !command", "Attach a file; run an action or skill; run your own command"),
    ("y, a, n, r", "In an approval: once, always, no, no with a reason"),
    ("Up, Down, Enter, c", "In the conversation: move, unfold and select, copy"),
    ("Left, Right", "In the conversation: your previous or next message"),
    ("Left, Right, c, x", "In the scripts: choose, copy, cancel"),
)


class _Found(NamedTuple):
    block: Block
    query: str


class ScreenCommands(Commands):
    _cancelled_at = -math.inf

    @action("help", "Show every action and key", key="f1")
    async def show_help(self, _: str) -> None:
        reader = Reader(self.appearance, "Help", [Drawn(self._help_lines)], keys=["f1", "q"])
        await self.app.push_screen_wait(reader)

    @action("palette", "Choose an action from a list", key="ctrl+p")
    async def palette(self, _: str) -> None:
        keys = self.main_view.keys
        items = [
            Item(name, f"/{name:<14} {about}", key_label(keys.get(name, "")))
            for name, about in self.main_view.slash_commands().items()
        ]
        if name := await self.pick("Actions", items):
            self.main_view.perform(name, "")

    @action("interrupt", "Close what is open, else interrupt the turn", key="escape")
    def interrupt(self, _: str) -> None:
        main_view = self.main_view
        if main_view.completions.choices:
            main_view.completions.close()
        elif self.app.focused is main_view.approvals.view:
            main_view.interrupt()
        elif self.panes.tabbed and self.panes.front is not self.panes.conversation:
            main_view.show_latest()
        elif self.app.focused is not main_view.composer:
            main_view.focus_composer()
        else:
            main_view.interrupt()

    @action(
        "cancel",
        "Copy the selection, else clear the draft, else interrupt, else quit",
        key="ctrl+c",
    )
    def cancel(self, _: str) -> None:
        main_view = self.main_view
        if selected := self._take_selection():
            main_view.copy(selected)
        elif main_view.composer.text:
            main_view.composer.write("")
        elif self.engine.status.busy:
            main_view.interrupt()
        elif time.monotonic() - self._cancelled_at < _SECOND_PRESS_SECONDS:
            self.app.exit()
        else:
            self._cancelled_at = time.monotonic()
            warning = f"{self.key('cancel')} again quits"
            if live := self.engine.sessions.live:
                warning += f", and ends {plural(len(live), 'session')}"
            main_view.flash(warning)

    @action("pane", "Move to the next pane", key="tab")
    def pane(self, _: str) -> None:
        main_view = self.main_view
        if self.app.focused is main_view.composer and main_view.composer.complete():
            return
        ring: list[Widget] = [main_view.composer]
        if main_view.approvals.display:
            ring.append(main_view.approvals.view)
        ring += [pane.view for pane in self.panes.all]
        target = ring[0]
        if self.app.focused in ring[:-1]:
            target = ring[ring.index(self.app.focused) + 1]
        owners = (pane for pane in self.panes.all if pane.view is target)
        self.panes.bring(next(owners, self.panes.conversation))
        self.app.screen.set_focus(target)

    @action("zoom", "Zoom the focused pane, or the sessions; or name one", key="f2")
    def zoom(self, name: str) -> None:
        panes = self.panes
        if name:
            found = [pane for pane in panes.all if pane.label.lower().startswith(name.lower())]
        else:
            found = [pane for pane in panes.all if pane.view.has_focus]
            found.append(panes.front if panes.zoomed else panes.sessions)
        if not found:
            raise AgentError(f"There is no pane {name!r}. Panes: conversation, scripts, sessions.")
        panes.toggle_zoom(found[0])

    @action("side", "Hide or show the side panes", key="f3")
    def side(self, _: str) -> None:
        self.panes.toggle_zoom(self.panes.conversation)

    @action("fold", "Open a paste in the draft, else fold or unfold all output", key="ctrl+o")
    def fold(self, _: str) -> None:
        composer = self.main_view.composer
        if self.app.focused is composer and composer.open_chip():
            return
        pane = self.panes.conversation
        pane.transcript.unfold_all(not pane.transcript.unfolded)
        pane.view.update_now()

    @action("copy", "Copy the last reply; `/copy code` for its last code block")
    def copy(self, what: str) -> None:
        blocks = reversed(self.panes.conversation.transcript.blocks)
        if what == "code":
            texts = (block.copied for block in blocks if isinstance(block, CodeBlock))
        else:
            texts = (block.whole_reply for block in blocks if isinstance(block, ProseBlock))
        self.main_view.copy(next(texts, ""))

    @action("picture", "Open the latest picture that the model saw", key="f7")
    async def picture(self, _: str) -> None:
        blocks = self.panes.conversation.transcript.blocks
        pictures = [block for block in blocks if isinstance(block, PictureBlock)]
        if not pictures:
            raise AgentError("The model has seen no picture yet.")
        await self.main_view.open_picture(pictures[-1])

    @action("find", "Search the conversation", key="ctrl+f")
    async def find(self, given: str) -> None:
        blocks = self.panes.conversation.transcript.blocks
        title = "Search the conversation, newest first"
        found = await self.pick(title, lambda typed: _matches(blocks, typed or given))
        if found and found.block in blocks:  # a retry may have taken it back
            self.panes.bring(self.panes.conversation)
            self.panes.conversation.view.go_to(blocks.index(found.block), found.query)

    def _take_selection(self) -> str:
        """Ends every selection, and returns the text of the first."""
        composer = self.main_view.composer
        views = [*(pane.view for pane in self.panes.all), self.main_view.approvals.view]
        texts = [*(view.take_selection() for view in views), composer.selected_text]
        composer.move_cursor(composer.cursor_location)
        return next(filter(None, texts), "")

    def _help_lines(self, width: int, palette: Palette) -> list[Line]:
        lines = []
        for keys, about in _OTHER_KEYS:
            lines += wrap([(about, palette.muted)], width, [(f"{keys:<31}", PLAIN)])
        lines.append(BLANK)
        for each in self.main_view.actions:
            key = key_label(self.main_view.keys[each.name])
            gutter = [(f"/{each.name:<16}", palette.accent), (f"{key:<14}", PLAIN)]
            lines += wrap([(each.description, palette.muted)], width, gutter)
        return lines


def _matches(blocks: Sequence[Block], query: str) -> Iterator[Item[_Found]]:
    """Gives an item for each block that holds the query, newest first."""
    if not query:
        return
    for block in reversed(blocks):
        start = block.source.lower().find(query.lower())
        if start >= 0:
            excerpt = block.source[max(start - 30, 0) : start + 200]
            yield Item(_Found(block, query), one_line(excerpt))
