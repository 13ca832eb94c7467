"""One turn's first and last checkpoint, and what is known to have changed between them."""

import asyncio
from collections.abc import Callable
from typing import TypeVar

from tui_agent.base.errors import ToolError
from tui_agent.base.tasks import Tasks
from tui_agent.changes.checkpoints.async_checkpoints import cause_of
from tui_agent.changes.checkpoints.checkpoints import Checkpoints
from tui_agent.changes.checkpoints.manifest import Checkpoint
from tui_agent.changes.steps import Changes
from tui_agent.conversation.undo.summary import summarise, uncovered_changes
from tui_agent.history.entries import Snapshot
from tui_agent.history.journal import Journal
from tui_agent.loop.events import Notice
from tui_agent.permissions.approvals import Approval, Question
from tui_agent.permissions.gate import Gate
from tui_agent.workspace.atomic_writes import remove_abandoned_drafts

T = TypeVar("T")
_QUIET_SECONDS = 3  # of waiting for a checkpoint, before the user is told


class TurnRecord:
    """A turn that only reads puts nothing in the journal."""

    def __init__(
        self, checkpoints: Checkpoints, journal: Journal, notify: Callable[[Notice], None]
    ) -> None:
        self.is_running = False
        self.start: Checkpoint | None = None  # once it has acted
        self.first_run_ns = 0  # when its first span began
        self.changes: list[Changes] = []
        self.trouble = ""  # why the last checkpoint failed
        self.is_missed = False  # it goes on although one did
        self._checkpoints = checkpoints
        self._journal = journal
        self._notify = notify
        self._preparing: asyncio.Task[Checkpoint | None] | None = None

    def prepare(self, tasks: Tasks) -> asyncio.Task[Checkpoint | None]:
        """Begins the first checkpoint, unless that has been done."""

        def take_first() -> Checkpoint:
            remove_abandoned_drafts()
            return self._checkpoints.take()

        self._preparing = self._preparing or tasks.start(self.attempt(take_first))
        return self._preparing

    async def wait_for_start(self, tasks: Tasks) -> None:
        if self.start or not self.is_running:
            return
        preparing = self.prepare(tasks)
        done, _ = await asyncio.wait([preparing], timeout=_QUIET_SECONDS)
        if not done:
            self._notify(Notice("Waiting for the checkpoint that lets /undo take this turn back."))
        if checkpoint := await asyncio.shield(preparing):
            self.start_at(checkpoint)

    def start_at(self, checkpoint: Checkpoint) -> None:
        if self.is_running and not self.start:
            self.start = checkpoint
            self._journal.append(Snapshot("start", checkpoint))

    async def go_on_uncovered(self, gate: Gate) -> None:
        """Asks once whether to go on with no checkpoint. Raises `DeniedError` if not."""
        if self.is_missed:
            return
        if gate.mode != "full":
            title = "Go on with no checkpoint, so that /undo cannot take this turn back"
            await gate.ask(Approval(Question(title, self.trouble)))
        self.is_missed = True
        self._journal.append(Snapshot("missed"))
        self._notify(Notice(f"/undo will not cover all of this turn: {self.trouble}.", "warning"))

    async def end_at(self, end: Checkpoint) -> None:
        """Notes the last checkpoint, with a summary of the changes."""
        start = self.start or end
        changes = Changes.joined(self.changes)

        def sum_up() -> Snapshot:
            uncovered = uncovered_changes(self._checkpoints, start, end, self.first_run_ns)
            summary = summarise(self._checkpoints, changes, start, end, uncovered)
            return Snapshot("end", end, summary=summary or None)

        self._journal.append(await self.attempt(sum_up) or Snapshot("end", end))

    async def attempt(self, work: Callable[[], T]) -> T | None:
        """Runs blocking work. A failure does not end the turn, and is told if it matters."""
        try:
            return await asyncio.to_thread(work)
        except (ToolError, OSError) as error:
            self.trouble = cause_of(error)
            return None
