"""The app's end of one driver process."""

import asyncio
import contextlib
import itertools
import sys
from collections.abc import Awaitable, Callable, Mapping
from pathlib import Path
from typing import Self

import msgspec

from tui_agent.base.tasks import Tasks
from tui_agent.browser import installation
from tui_agent.browser.actions import Action
from tui_agent.browser.protocol import (
    LONGEST_MESSAGE,
    AwaitUser,
    Cancel,
    FromApp,
    FromDriver,
    MayRead,
    Request,
    Sight,
    YesOrNo,
)
from tui_agent.terminal.keeper.helper import helper_command
from tui_agent.terminal.keeper.keeper import Keeper
from tui_agent.terminal.keeper.piped import PipedChild

Judge = Callable[[MayRead | AwaitUser], Awaitable[bool]]

_LAST_WORDS = 1500  # bytes
_CLOSING_SECONDS = 3
_decode = msgspec.json.Decoder(FromDriver).decode


class DriverProcess:
    """`judge` answers the driver's questions."""

    def __init__(self, process: PipedChild, judge: Judge) -> None:
        self.child = process.child
        self._process = process
        self._judge = judge
        self._ids = itertools.count(1)
        self._waiting: dict[int, asyncio.Future[Sight]] = {}
        self._printed = b""
        self._tasks = Tasks()
        self._listening = self._tasks.start(self._listen())
        process.printed.subscribe(self._keep_last_words)

    @classmethod
    async def start(
        cls, keeper: Keeper, variables: Mapping[str, str], confinement: str, judge: Judge
    ) -> Self:
        command = helper_command("tui_agent.browser.driver.main", Path(sys.executable))
        command += [installation.installed_program() or "", confinement]
        process = await PipedChild.start(
            keeper, command, variables, LONGEST_MESSAGE, is_service=True
        )
        return cls(process, judge)

    @property
    def alive(self) -> bool:
        return not self._listening.done()

    def request(self, action: Action) -> asyncio.Future[Sight]:
        number = next(self._ids)
        self._waiting[number] = asyncio.get_running_loop().create_future()
        self._send(Request(number, action))
        return self._waiting[number]

    def cancel(self) -> None:
        self._send(Cancel())

    async def stop(self) -> None:
        """Lets the driver remove Chromium's files, and then kills what is left."""
        await self._tasks.aclose()
        await self._process.stop(_CLOSING_SECONDS)

    def _send(self, message: FromApp) -> None:
        self._process.send(msgspec.json.encode(message))

    async def _listen(self) -> None:
        with contextlib.suppress(ValueError, KeyError, ConnectionError, msgspec.DecodeError):
            async for line in self._process.messages():
                message = _decode(line)
                if isinstance(message, Sight):
                    self._waiting.pop(message.id).set_result(message)
                else:
                    self._tasks.start(self._answer(message))
        await asyncio.wait([self.child.exited], timeout=_CLOSING_SECONDS)
        self._process.drain()
        words = self._printed.decode(errors="replace").strip()
        for number, waiting in self._waiting.items():
            waiting.set_result(Sight(number, f"The browser has ended. {words}".strip()))

    async def _answer(self, question: MayRead | AwaitUser) -> None:
        self._send(YesOrNo(question.id, await self._judge(question)))

    def _keep_last_words(self, data: bytes) -> None:
        self._printed = (self._printed + data)[-_LAST_WORDS:]
