"""Keeps the files as the model last knew them, so that it can be told what others have changed."""

from tui_agent.changes.checkpoints.async_checkpoints import AsyncCheckpoints
from tui_agent.changes.checkpoints.manifest import Checkpoint, State
from tui_agent.changes.steps import Changes
from tui_agent.history.journal import Journal
from tui_agent.history.spans import snapshots_in


class KnownFiles:
    def __init__(self, checkpoints: AsyncCheckpoints, journal: Journal) -> None:
        self._checkpoints = checkpoints
        self._journal = journal
        self._known: Checkpoint | None = None
        self._restored: dict[str, State] = {}  # by an undo, since then

    def turn_began(self, checkpoint: Checkpoint | None) -> None:
        """Takes a turn's first checkpoint, since one that only reads has no last."""
        self._known = self._known or checkpoint

    def turn_ended(self, checkpoint: Checkpoint) -> None:
        self._known = checkpoint
        self._restored = {}

    def undone(self, changes: Changes) -> None:
        self._restored |= {step.path: step.new for step in changes.files}

    async def changed_by_others(self) -> list[str]:
        """Returns the files that changed since the last turn ended, or since this was last asked.

        Those that git ignores are left out, and so are those that an undo restored.
        """
        taken = (each.checkpoint for each in reversed(snapshots_in(self._journal.entries)))
        known = self._known or next((each for each in taken if each.tree), None)
        if known is None:
            return []
        self._known = now = await self._checkpoints.take()
        restored, self._restored = self._restored, {}
        changed = await self._checkpoints.changed_files(known, now)
        return [path for path, (_, new) in changed.items() if new != restored.get(path)]
