"""Keeps one worker alive for a ScriptSession, and knows when its variables were lost."""

import asyncio
from collections.abc import Mapping

from tui_agent.scripting.process import Worker
from tui_agent.scripting.surroundings import Surroundings


class WorkerSlot:
    def __init__(self, surroundings: Surroundings) -> None:
        self._surroundings = surroundings
        self._worker: Worker | None = None
        self._starting: asyncio.Task[Worker] | None = None
        self._environment: Mapping[str, str] = {}  # the worker's
        self._has_variables = False
        self._lost_variables = False

    def start(self) -> asyncio.Task[Worker]:
        """Makes a worker ready in the background."""
        if self._starting is None or self._starting.done():
            self._starting = asyncio.create_task(self._fitting_worker())
            # Nobody may ever wait for it, and then its failure is nobody's concern.
            self._starting.add_done_callback(lambda task: task.cancelled() or task.exception())
        return self._starting

    async def acquire(self) -> tuple[Worker, bool]:
        """Gives the worker for the next script, and whether earlier variables have been lost."""
        await asyncio.shield(self.start())
        # Once more, since the mode may have changed after that start began.
        worker = await asyncio.shield(self.start())
        lost = self._lost_variables
        self._lost_variables = False
        self._has_variables = True
        return worker, lost

    async def drop(self) -> None:
        """Ends the worker. The next script gets a new one."""
        worker = self._worker
        self._worker = None
        self._has_variables = False
        if worker:
            await worker.stop()

    async def aclose(self) -> None:
        if self._starting:
            await asyncio.gather(self._starting, return_exceptions=True)
        await self.drop()

    async def _fitting_worker(self) -> Worker:
        """The worker that there is, unless it has died, or would now start in another way."""
        keeper, variables = await self._surroundings.worker_launch()
        python = self._surroundings.python()
        worker = self._worker
        fits = worker and worker.keeper is keeper and worker.python == python
        if worker and not (worker.alive and fits and variables == self._environment):
            self._lost_variables |= self._has_variables
            await self.drop()
        if self._worker is None:
            self._worker = await Worker.start(keeper, variables, python)
            self._environment = variables
        return self._worker
