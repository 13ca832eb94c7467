"""Work that goes on in the background."""

import asyncio
import contextlib
import signal
from collections.abc import Callable, Coroutine
from typing import Any, TypeVar

T = TypeVar("T")


async def whole(work: Coroutine[Any, Any, T], hurry: Callable[[], None] = lambda: None) -> T:
    """Awaits work that must not be cut short. A cancellation takes effect once it has ended.

    `hurry` is called at a cancellation, and may ask the work to end by itself.
    """
    task = asyncio.create_task(work)
    try:
        return await asyncio.shield(task)
    except asyncio.CancelledError:
        hurry()
        while not task.done():
            with contextlib.suppress(asyncio.CancelledError):
                await asyncio.wait([task])
        raise


def on_ending_signal(handle: Callable[[int], object]) -> None:
    """Has the running loop call `handle` with each signal that would end this process."""
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        asyncio.get_running_loop().add_signal_handler(number, handle, number)


class Tasks:
    """Holds tasks until they end, which asyncio itself does only weakly. False while none runs."""

    def __init__(self) -> None:
        self._running: set[asyncio.Task[Any]] = set()

    def __bool__(self) -> bool:
        return bool(self._running)

    def start(self, work: Coroutine[Any, Any, T]) -> asyncio.Task[T]:
        task = asyncio.create_task(work)
        self._running.add(task)
        task.add_done_callback(self._running.discard)
        return task

    async def wait(self) -> None:
        """Waits until those that run now have ended, well or not. To cancel this cancels them."""
        await asyncio.gather(*self._running, return_exceptions=True)

    def cancel(self) -> None:
        for task in self._running:
            task.cancel()

    async def aclose(self) -> None:
        self.cancel()
        await self.wait()
