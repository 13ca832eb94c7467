"""The app's end of a worker process. What a worker sends is checked, since scripts run in it."""

import asyncio
import contextlib
import json
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, Literal, Self

import msgspec
from msgspec import Struct

from tui_agent.terminal.keeper.helper import helper_command
from tui_agent.terminal.keeper.keeper import Keeper
from tui_agent.terminal.keeper.piped import PipedChild

_LONGEST_MESSAGE = 256 << 20


class Started(Struct, tag="started"):
    pass


class Call(Struct, tag="call"):
    id: int
    name: str
    arguments: dict[str, Any]


class Observed(Struct, tag="operation"):
    kind: Literal["read", "write", "rename", "remove", "run"]
    target: str
    source: str = ""


class MoreReads(Struct, tag="reads"):
    count: int


class Content(Struct, tag="content"):
    when: Literal["before", "after"]
    path: str
    data: str | None


class Done(Struct, tag="done"):
    error: str = ""
    line: int | None = None
    cancelled: bool = False


Report = Started | Call | Observed | MoreReads | Content | Done


class Worker:
    def __init__(self, keeper: Keeper, python: Path | None, process: PipedChild) -> None:
        self.keeper = keeper
        self.python = python  # None for the app's own
        self.child = process.child
        self.on_output: Callable[[bytes], None] | None = None
        self.on_report: Callable[[Report], None] | None = None
        self._process = process
        process.printed.subscribe(self._pass_output)
        self.listening = asyncio.create_task(self._listen())

    @classmethod
    async def start(cls, keeper: Keeper, env: Mapping[str, str], python: Path | None) -> Self:
        command = helper_command("tui_agent.scripting.worker.main", python)
        return cls(keeper, python, await PipedChild.start(keeper, command, env, _LONGEST_MESSAGE))

    @property
    def alive(self) -> bool:
        return not (self.listening.done() or self.child.exited.done())

    def send(self, message: dict[str, Any]) -> None:
        self._process.send(json.dumps(message).encode())

    def drain(self) -> None:
        """Reads the output that is still in the pipe when the report of a script's end has come."""
        self._process.drain()

    async def stop(self) -> None:
        self.listening.cancel()
        await self._process.stop()

    def _pass_output(self, data: bytes) -> None:
        if self.on_output:
            self.on_output(data)

    async def _listen(self) -> None:
        with contextlib.suppress(
            ValueError, RecursionError, ConnectionError, msgspec.ValidationError
        ):
            async for line in self._process.messages():
                report = msgspec.convert(json.loads(line), Report)
                if self.on_report:
                    self.on_report(report)
                elif isinstance(report, Call):
                    self.send(
                        {"id": report.id, "error": "The script that started this thread has ended."}
                    )
                await asyncio.sleep(0)  # a full buffer of reports must not starve the screen
