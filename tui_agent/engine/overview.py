"""How each stored conversation stands, without opening it. Everything here blocks."""

import contextlib
import functools
import time
from collections.abc import Collection, Iterator
from pathlib import Path

import msgspec
from msgspec import Struct

from tui_agent.base.errors import ToolError
from tui_agent.base.folders import state_folder
from tui_agent.base.text.words import clock_time, plural
from tui_agent.history.database import ConversationSummary, Store
from tui_agent.history.entries import TurnSummary
from tui_agent.models.cost import Cost
from tui_agent.worktrees.worktree import Size, Worktree

_ENDINGS = {"step_limit": "limit"}


class Overview(Struct, frozen=True):
    summary: ConversationSummary
    worktree: str
    last_turn: TurnSummary | None  # None if that has not ended, or was undone
    size: Size  # of what a merge would bring, or outside a worktree of the last turn
    merged: bool


def overviews(checkout: Path, everywhere: bool, also: Collection[str]) -> Iterator[Overview]:
    """Gives the conversations of a checkout and its worktrees, or all, with the newest first.

    `also` are the ids of others that are wanted.
    """
    seen: set[Path] = set()
    worktree_at = functools.cache(lambda workspace: Worktree.containing(workspace, checkout))
    with contextlib.closing(Store(state_folder())) as store:
        for summary in store.list(None):
            worktree = worktree_at(summary.workspace)
            is_here = worktree or summary.workspace == checkout
            if not (is_here or everywhere or summary.id in also):
                continue
            last_turn = _last_turn(store, summary.id)
            size = Size()
            if last_turn:
                changes = last_turn.changes
                size = Size(changes.files, changes.added, changes.removed)
            merged = bool(worktree and worktree.was_merged_since(summary.updated))
            # What a worktree holds now is the work of its newest conversation.
            if worktree and worktree.exists and summary.workspace not in seen:
                with contextlib.suppress(ToolError, OSError):
                    size = worktree.size()
                    merged = not size.files and (merged or worktree.commits_are_merged())
            seen.add(summary.workspace)
            name = worktree.name if worktree else ""
            yield Overview(summary, name, last_turn, Size() if merged else size, merged)


def _last_turn(store: Store, conversation: str) -> TurnSummary | None:
    row = store.last_entry(conversation, "turn_summary", "turn", "undo")
    try:
        return msgspec.json.decode(row, type=TurnSummary) if row else None
    except msgspec.DecodeError:  # it is one of the other kinds
        return None


class ConversationRow(Struct, frozen=True):
    """A conversation in a list. `list --json` prints these, so fields are only ever added."""

    id: str
    title: str
    updated: float
    workspace: str
    worktree: str | None = None
    state: str | None = None  # None unless it is running
    sessions: int = 0
    attached: bool = False
    pid: int | None = None
    limited_until: float | None = None
    checkout: str = ""  # the workspace, or the one that its worktree was made from
    outcome: str | None = None  # the `reason` of its last turn
    verdict: str = ""
    unread: bool = False
    merged: bool = False
    files: int = 0
    added: int = 0
    removed: int = 0
    cost: float | None = None  # in dollars, of the requests that had a price

    @property
    def when(self) -> str:
        return time.strftime("%Y-%m-%d %H:%M", time.localtime(self.updated))

    @property
    def ending(self) -> str:
        """How its work ended, in a word or two."""
        if self.merged:
            return "merged"
        return _ENDINGS.get(self.outcome or "", self.outcome or "")

    @property
    def price(self) -> str:
        return "" if self.cost is None else Cost(self.cost).brief("metered")

    @property
    def limit_note(self) -> str:
        if self.limited_until is None:
            return ""
        return f"usage limit, goes on at {clock_time(self.limited_until)}"

    @property
    def notes(self) -> list[str]:
        """What else there is to know of one that is running."""
        notes = [plural(self.sessions, "live session")] if self.sessions else []
        return [*notes, self.limit_note] if self.limit_note else notes
