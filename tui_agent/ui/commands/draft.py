"""Commands that fill the composer: from the history, the clipboard or an editor."""

import asyncio
from collections.abc import Iterator

from tui_agent.base.text.visible import one_line
from tui_agent.base.text.words import plural
from tui_agent.ui.actions import action
from tui_agent.ui.commands.base import Commands
from tui_agent.ui.composer.clipboard import save_clipboard_image
from tui_agent.ui.dialogs.lists import Item
from tui_agent.ui.tty.external_programs import edit_text

_CONTEXT = 30  # characters before a match that lies deep in a message


class DraftCommands(Commands):
    @action("history", "Search your earlier messages", key="ctrl+r")
    async def history(self, _: str) -> None:
        composer = self.main_view.composer
        newest_first = list(dict.fromkeys(reversed(composer.sent)))

        def search(query: str) -> Iterator[Item[str]]:
            words = query.lower().split()
            return (_item(text, words) for text in newest_first if _holds_all(text, words))

        if chosen := await self.pick("Earlier messages, newest first", search):
            self.main_view.focus_composer()
            composer.write(chosen)

    @action("paste-image", "Attach the image on the clipboard", key="ctrl+v")
    async def paste_image(self, _: str) -> None:
        path = await asyncio.to_thread(save_clipboard_image)
        self.main_view.focus_composer()
        self.main_view.composer.put_image(path)

    @action("editor", "Write the draft in $EDITOR", key="ctrl+g")
    async def editor(self, _: str) -> None:
        composer = self.main_view.composer
        edited = await edit_text(self.app, self.main_view.terminal, composer.text)
        if edited != composer.text:
            composer.write(edited)


def _holds_all(text: str, words: list[str]) -> bool:
    lower = text.lower()
    return all(word in lower for word in words)


def _item(text: str, words: list[str]) -> Item[str]:
    """Labels a message with its start, or with the place of the first word if that is far in."""
    start = text.lower().find(words[0]) - _CONTEXT if words else 0
    label = one_line("…" + text[start:]) if start > _CONTEXT else one_line(text)
    lines = text.count("\n") + 1
    return Item(text, label, plural(lines, "line") if lines > 1 else "")
