"""Tells the model where it stands: its branch, its worktree, and which changes are the user's."""

import asyncio
import contextlib
from collections.abc import Sequence
from pathlib import Path

from tui_agent.base.errors import AgentError, ToolError
from tui_agent.base.folders import repository_root
from tui_agent.base.text.app_tags import as_output, escape_tags
from tui_agent.base.text.visible import encodable
from tui_agent.base.text.words import first_of
from tui_agent.conversation.incoming.inbox import Inbox
from tui_agent.conversation.undo.known_files import KnownFiles
from tui_agent.history.entries import requests_in
from tui_agent.history.journal import Journal
from tui_agent.loop.messages import Message, is_in_news
from tui_agent.workspace.checkouts import branch, checkout_around
from tui_agent.worktrees.working_tree import WorkingTree
from tui_agent.worktrees.worktree import Worktree

_MOST_NAMED = 20
_CHECKOUT_IS = "The user's main checkout is"
_STATUS_SECONDS = 1  # past which the first request goes without it


class Standing:
    """A source of news, which speaks with the first message of each turn."""

    def __init__(self, workspace: Path, files: KnownFiles, journal: Journal, inbox: Inbox) -> None:
        self._workspace = workspace
        self._files = files
        self._journal = journal
        self._inbox = inbox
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
                files = await self._files.changed_by_others()
            else:
                words = "The user has uncommitted work, which you may edit but not revert, in"
                files = await asyncio.to_thread(_uncommitted, self._workspace)
            if files:
                told.append(f"{words}: {escape_tags(first_of(files, _MOST_NAMED))}.")
        return told


async def worktree_news(worktree: Worktree | None, context: Sequence[Message]) -> list[str]:
    """Tells what a worktree lacks, so that the model need not find out by failing."""
    if worktree is None or is_in_news(context, _CHECKOUT_IS):
        return []
    text = f"{_CHECKOUT_IS} {worktree.checkout}. Leave it as it is: the user merges your work."
    with contextlib.suppress(ToolError):
        if lacks := first_of(await asyncio.to_thread(worktree.lacks), _MOST_NAMED, width=80):
            text += (
                f" It has ignored files that this worktree lacks: {lacks}. Install or build "
                "what you need here, since its environments may load its code and not yours."
            )
    return [as_output(encodable(text))]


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
    status = WorkingTree(workspace).glance(_STATUS_SECONDS)
    return [path.removeprefix(f"{workspace.relative_to(root)}/") or "." for path in status]
