"""What a ScriptSession is handed: functions, a place to run, and a say in whether a script may."""

import asyncio
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from tui_agent.scripting.run import Function, Limits, Run
from tui_agent.terminal.keeper.keeper import Child, Keeper


class Surroundings:
    """The surroundings of a session's scripts.

    This plain one gives no functions, and confines nothing.
    """

    functions: Mapping[str, Function] = {}
    limits = Limits()
    logs: Path | None = None

    def __init__(self) -> None:
        self._keeper = Keeper()

    def budget(self) -> int:
        return 10_000

    def mask(self, text: str) -> str:
        """Hides the secrets in what a script has printed."""
        return text

    async def worker_launch(self) -> tuple[Keeper, Mapping[str, str]]:
        return self._keeper, os.environ

    def python(self) -> Path | None:
        """The interpreter for scripts, if it is not the app's own."""
        return None

    def may_start_early(self) -> bool:
        """Whether a worker may start before a script has been approved."""
        return True

    async def approve(self, run: Run) -> None:
        """Raises `DeniedError` to keep the script from running."""

    def begin(self, run: Run, worker: Child) -> None:
        """Is told which process is about to run the script."""

    def read_early(
        self, name: str, arguments: dict[str, Any], run: Run
    ) -> asyncio.Future[Any] | None:
        return None

    def forget_early(self) -> None:
        pass

    def finish(self, run: Run) -> None:
        """May add notes for the model."""

    async def aclose(self) -> None:
        await self._keeper.aclose()
