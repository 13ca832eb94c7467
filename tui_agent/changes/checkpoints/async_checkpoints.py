"""The checkpoints, kept off the event loop."""

import asyncio
from collections.abc import Callable
from typing import TypeVar

from tui_agent.base.errors import AgentError, ToolError
from tui_agent.base.text.visible import encodable
from tui_agent.changes.checkpoints.checkpoints import Checkpoints, Difference
from tui_agent.changes.checkpoints.manifest import Checkpoint

T = TypeVar("T")


class AsyncCheckpoints:
    """Works on the checkpoints in a thread. Each method raises `AgentError` if that fails."""

    def __init__(self, checkpoints: Checkpoints) -> None:
        self.workspace = checkpoints.workspace
        self._checkpoints = checkpoints

    async def take(self) -> Checkpoint:
        return await self.run(self._checkpoints.take)

    async def changed_files(self, old: Checkpoint, new: Checkpoint) -> dict[str, Difference]:
        return await self.run(lambda: self._checkpoints.changed_files(old, new))

    async def run(self, work: Callable[[], T]) -> T:
        try:
            return await asyncio.to_thread(work)
        except ToolError:
            self._checkpoints.distrust()
            raise
        except OSError as error:
            raise AgentError(f"Cannot use the checkpoints: {cause_of(error)}.") from error


def cause_of(error: Exception) -> str:
    """Words an error so that it can end a sentence."""
    if isinstance(error, OSError) and error.strerror:
        place = f"{error.filename}: " if error.filename else ""
        return encodable(place + error.strerror)
    return str(error).removesuffix(".")
