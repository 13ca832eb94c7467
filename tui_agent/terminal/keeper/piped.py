"""A helper process under a keeper, with which the app exchanges messages of one line each."""

import asyncio
import os
import socket
from collections.abc import AsyncIterator, Mapping, Sequence
from typing import Self

from tui_agent.base.observable import Signal
from tui_agent.terminal.keeper.keeper import Child, Keeper

_LARGEST_DRAIN = 1 << 20


class PipedChild:
    """Messages go over a socket. What the process prints comes apart from them, to `printed`."""

    def __init__(
        self, child: Child, reader: asyncio.StreamReader, writer: asyncio.StreamWriter
    ) -> None:
        self.child = child
        self.printed: Signal[bytes] = Signal()
        self._reader = reader
        self._writer = writer
        self._output: int | None = child.descriptors[1]
        asyncio.get_running_loop().add_reader(self._output, self._read_output)

    @classmethod
    async def start(
        cls,
        keeper: Keeper,
        command: Sequence[str],
        env: Mapping[str, str],
        longest_message: int,
        is_service: bool = False,
    ) -> Self:
        child = await keeper.spawn_piped(command, env, is_service)
        connection = socket.socket(fileno=child.descriptors[0])
        return cls(child, *await asyncio.open_connection(sock=connection, limit=longest_message))

    def send(self, message: bytes) -> None:
        if not self._writer.is_closing():
            self._writer.write(message + b"\n")

    def messages(self) -> AsyncIterator[bytes]:
        """Yields until the process hangs up. Raises `ValueError` for one that is too long."""
        return aiter(self._reader)

    def drain(self) -> None:
        """Reads the output that is in the pipe now."""
        drained = 0
        while drained < _LARGEST_DRAIN and (size := self._read_output()):
            drained += size

    async def stop(self, seconds: float = 0) -> None:
        """Hangs up, gives the process `seconds` to end by itself, and kills what is left."""
        self._writer.close()
        if seconds:
            await asyncio.wait([self.child.exited], timeout=seconds)
        self.drain()
        self._close_output()
        await self.child.kill()

    def _read_output(self) -> int:
        try:
            data = b"" if self._output is None else os.read(self._output, 1 << 16)
        except BlockingIOError:
            return 0
        if data:
            self.printed.emit(data)
        else:
            self._close_output()
        return len(data)

    def _close_output(self) -> None:
        if self._output is not None:
            asyncio.get_running_loop().remove_reader(self._output)
            os.close(self._output)
            self._output = None
