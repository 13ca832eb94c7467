"""One conversation, as a list of entries that only grows.

Nothing stored is ever edited or removed: an undo, a redo and a compaction are entries too. The
journal applies each entry in turn, live or when it is loaded, and so works out two things.
`entries` is what the screen shows, which is all but the turns that were undone. `context` is what
the model is sent, which is the messages among those, from the last compaction on.

An undo moves turns from `entries` to a stack, and a redo moves them back. The snapshots in
`entries` always account for the files: an undo that leaves the files as they are also leaves
their snapshots, and one that restores only the files adds snapshots of its own.
"""

import os
from pathlib import Path
from typing import Self

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from tui_agent.base.errors import StoreError
from tui_agent.base.text.as_json import to_json
from tui_agent.base.text.visible import one_line
from tui_agent.history.async_store import AsyncStore
from tui_agent.history.database import ConversationSummary, Store
from tui_agent.history.entries import (
    Compaction,
    Entry,
    Goal,
    PromptRecord,
    Redo,
    ScreenRecord,
    ScriptRecord,
    Shortening,
    Snapshot,
    TurnStart,
    Undo,
    rebuilt,
    requests_in,
    transplanted,
)
from tui_agent.loop.messages import (
    AssistantMessage,
    Message,
    ToolCall,
    ToolResult,
    Usage,
    news,
)
from tui_agent.models.cost import Cost, UsageRecord
from tui_agent.scripting.script import Script


class Undone(Struct):
    """An undo that can be redone."""

    undo: Undo
    removed: list[Entry]
    left: list[Entry]  # the snapshots, and the note, that stand in their place


class Journal:
    """Holds a conversation's entries, and saves them.

    With no store, the conversation is kept only in memory.
    """

    def __init__(self, store: AsyncStore | None, workspace: Path, conversation: str = "") -> None:
        self.id = conversation or os.urandom(4).hex()
        self.entries: list[Entry] = []
        self.undone: list[Undone] = []
        self.context: list[Message] = []
        self.setup: PromptRecord | None = None
        self.usage = Usage()
        self.cost = Cost()
        self.stored = 0
        self.version = 0  # grows with every entry
        self.moved_from: Path | None = None  # if its folder has been renamed since it was last open
        self._store = store
        self._workspace = workspace
        self._title_prefix = ""
        self._unsaved: list[Entry] = []
        self._lock: int | None = None

    @classmethod
    async def load(
        cls, store: AsyncStore, listing: ConversationSummary, claim: bool = True
    ) -> Self:
        """Reads a stored conversation. `claim` keeps other instances out of it until `close`."""
        journal = cls(store, listing.workspace, listing.id)
        try:
            await store.use(lambda database: journal._read(database, claim))
        except StoreError:
            journal.close()
            raise
        return journal

    def close(self) -> None:
        if self._lock is not None:
            os.close(self._lock)
            self._lock = None

    def append(self, entry: Entry) -> None:
        """Adds an entry, which is stored with the next `save`."""
        self._apply(entry)
        self._unsaved.append(entry)

    async def add(self, *entries: Entry) -> None:
        """Adds entries, and stores them."""
        for entry in entries:
            self.append(entry)
        await self.save()

    async def add_once_stored(self, entry: Entry) -> None:
        """Adds an entry only if it can be stored, so that a full disk leaves all as it was."""
        if self._store:
            self._unsaved.append(entry)
            try:
                await self.save()
            except StoreError:
                self._unsaved[:] = [each for each in self._unsaved if each is not entry]
                raise
        self._apply(entry)

    async def save(self) -> None:
        """Stores the new entries. If that fails, they are kept for the next try."""
        if self._store and self._unsaved:
            await self._store.use(self._write)

    def turns(self) -> list[list[Entry]]:
        """Returns the entries of each turn, oldest first."""
        turns: list[list[Entry]] = []
        for entry in self.entries:
            if isinstance(entry, TurnStart):
                turns.append([])
            if turns:
                turns[-1].append(entry)
        return turns

    def last_turns(self, count: int) -> list[Entry]:
        """Returns the entries of the last `count` turns."""
        start = len(self.entries)
        for at in reversed(range(start)):
            if count and isinstance(self.entries[at], TurnStart):
                start = at
                count -= 1
        return self.entries[start:]

    def last_turn(self) -> list[Entry]:
        return self.last_turns(1)

    def fork(self, turns_dropped: int) -> "Journal":
        """Returns a new conversation, not yet stored, that is this one less its last turns."""
        dropped = self.last_turns(turns_dropped)
        fork = Journal(self._store, self._workspace)
        fork._title_prefix = "Fork: "
        for entry in self.entries[: len(self.entries) - len(dropped)] + _snapshots(dropped):
            fork.append(entry)
        return fork

    def open_calls(self) -> list[ToolCall]:
        """Returns the calls of the last reply that have no result, as after a crash."""
        answered = set()
        for message in reversed(self.context):
            if isinstance(message, AssistantMessage):
                return [call for call in message.calls if call.id not in answered]
            if not isinstance(message, ToolResult):
                break
            answered.add(message.call_id)
        return []

    def scripts(self) -> list[Script]:
        """Returns each script in the last state in which it was stored."""
        latest = {}
        for entry in self.entries:
            if isinstance(entry, ScriptRecord):
                latest[entry.script.number] = entry.script
        return [latest[number] for number in sorted(latest)]

    def _apply(self, entry: Entry) -> None:
        self.version += 1
        match entry:
            case UsageRecord():
                self.usage += entry.usage
                self.cost = self.cost.add(entry)
            case Undo():
                self._undo(entry)
            case Redo():
                self._redo()
            case _:
                if requests_in([entry]):
                    self.undone.clear()
                elif isinstance(entry, TurnStart | Compaction | Shortening | Message):
                    for undone in self.undone:
                        undone.removed = transplanted(undone.removed)
                        undone.left = _snapshots(undone.left)  # a note is now part of history
                self._extend(entry)

    def _undo(self, undo: Undo) -> None:
        if not undo.conversation:
            undone = Undone(undo, [], list(undo.restored or ()))
        elif undo.files:
            undone = Undone(undo, self.last_turns(undo.turns), [])
        else:
            removed = self.last_turns(undo.turns)
            undone = Undone(undo, removed, _snapshots(removed))
        if undo.note:
            undone.left.append(news(undo.note))
        self.undone.append(undone)
        if undone.removed:
            self._replay(self.entries[: -len(undone.removed)])
        for entry in undone.left:
            self._extend(entry)

    def _redo(self) -> None:
        undone = self.undone.pop()
        left = set(map(id, undone.left))
        self._replay([entry for entry in self.entries if id(entry) not in left] + undone.removed)

    def _extend(self, entry: Entry) -> None:
        self.entries.append(entry)
        if isinstance(entry, PromptRecord):
            self.setup = entry
            self.context[:] = rebuilt(self.context)
        elif isinstance(entry, Compaction | Shortening):
            self.context[:] = entry.apply(self.context)
        # The loop adds its own messages to the context before it tells of them.
        elif isinstance(entry, Message) and not (self.context and self.context[-1] is entry):
            self.context.append(entry)

    def _replay(self, entries: list[Entry]) -> None:
        self.entries = []
        self.context.clear()
        self.setup = None
        for entry in entries:
            self._extend(entry)

    def _read(self, database: Store, claim: bool) -> None:
        if claim:
            self._lock = database.claim(self.id)
        decoder = msgspec.json.Decoder(Entry)
        try:
            for row in database.entries(self.id):
                self._apply(decoder.decode(row))
                self.stored += 1
        except (msgspec.DecodeError, IndexError) as error:
            raise StoreError(
                f"Conversation {self.id} in {database.path} is damaged ({error}). Start a new one."
            ) from error

    def _fit_to_store(self, entry: Entry) -> Entry:
        """Masks what only the app has used. What a model was sent is masked, and must stay."""
        assert self._store
        masker = self._store.masker
        if isinstance(entry, ToolResult):
            return replace(entry, details=masker.mask_all(entry.details))
        if isinstance(entry, ScreenRecord | ScriptRecord | Goal):
            return masker.mask_all(entry)
        return entry

    def _write(self, database: Store) -> None:
        batch = self._unsaved[:]
        if not batch:
            return
        if self._lock is None:
            self._lock = database.claim(self.id)
        requests = requests_in(batch)
        title = one_line(self._title_prefix + requests[0]) if requests else ""
        rows = [to_json(self._fit_to_store(entry)).decode() for entry in batch]
        database.append(self.id, self._workspace, title, self.stored, rows)
        self.stored += len(batch)
        del self._unsaved[: len(batch)]


def _snapshots(entries: list[Entry]) -> list[Entry]:
    return [entry for entry in entries if isinstance(entry, Snapshot)]
