"""Tells the model where it stands: its branch, and which changes are the user's own."""

import asyncio
import contextlib
from collections.abc import Sequence
from pathlib import Path

from tui_agent.base.errors import AgentError
from tui_agent.base.folders import repository_root
from tui_agent.base.text.app_tags import escape_tags
from tui_agent.base.text.visible import encodable, one_line
from tui_agent.base.text.words import first_of
from tui_agent.conversation.inbox import Inbox
from tui_agent.conversation.undo.recorder import Recorder
from tui_agent.history.entries import requests_in
from tui_agent.history.journal import Journal
from tui_agent.workspace.checkouts import branch, checkout_around
from tui_agent.worktrees.working_tree import WorkingTree

_MOST_NAMED = 20
_STATUS_SECONDS = 1  # past which the first request goes without it


class Standing:
    """A source of news, which speaks with the first message of each turn."""

    def __init__(self, recorder: Recorder, journal: Journal, inbox: Inbox) -> None:
        self._recorder = recorder
        self._journal = journal
        self._inbox = inbox
        self._workspace = recorder.checkpoints.workspace
        self._place = ""  # as the model last heard it in the news

    async def __call__(self, _context: object) -> list[str]:
        journal = self._journal
        if not self._inbox.messages or requests_in(journal.last_turn()):
            return []
        told = []
        place = git_place(self._workspace)
        if f"({place})" not in (self._place or (journal.setup.system if journal.setup else "")):
            self._place = f"({place})"
            told.append(f"The workspace is now {place}.")
        with contextlib.suppress(AgentError):
            if requests_in(journal.entries):
                words = "Since your last turn, the user or a running program changed"
                files = await self._recorder.changed_by_user()
            else:
                words = "Keep the user's own uncommitted changes, in"
                files = await asyncio.to_thread(_uncommitted, self._workspace)
            if files:
                told.append(f"{words}: {_listed(files)}.")
        return told


def git_place(workspace: Path) -> str:
    """Says whether this is a repository or a worktree, and on which branch."""
    checkout = checkout_around(workspace)
    if checkout is None:
        return "not a git repository"
    kind = "worktree" if checkout.is_linked else "repository"
    return escape_tags(encodable(f"a git {kind}, on {branch(workspace)}"))


def _uncommitted(workspace: Path) -> list[str]:
    root = repository_root(workspace)
    if root is None:
        return []
    status = ("status", "--porcelain", "-z", "--no-renames", "--ignore-submodules=all", ".")
    rows = WorkingTree(workspace).read(*status, seconds=_STATUS_SECONDS).split("\0")[:-1]
    return [row[3:].removeprefix(f"{workspace.relative_to(root)}/") or "." for row in rows]


def _listed(files: Sequence[str]) -> str:
    return first_of([escape_tags(one_line(encodable(path))) for path in files], _MOST_NAMED)
