"""Keeps a host's record in the registry true."""

import asyncio
import contextlib
import os
import time

from tui_agent.base.errors import StoreError
from tui_agent.engine import Engine
from tui_agent.host.origin import Origin
from tui_agent.host.registry import IDLE, NEEDS_YOU, WORKING, HostRecord, Registration


class Publisher:
    def __init__(self, registration: Registration, engine: Engine, origin: Origin) -> None:
        self._registration = registration
        self._engine = engine
        self._publishing = asyncio.Lock()
        self._record = HostRecord(
            name=registration.name,
            pid=os.getpid(),
            workspace=str(engine.workspace),
            checkout=str(origin.checkout),
            worktree=origin.worktree,
        )

    async def publish(self, attached: bool, jobs: int) -> None:
        """Writes the record, if it has changed."""
        async with self._publishing:
            record = self._record._replace(
                title=await self._title(),
                conversation=self._engine.status.conversation,
                state=_state_of(self._engine),
                sessions=len(self._engine.sessions.live),
                attached=attached,
                jobs=jobs,
                limited_until=self._engine.status.limited_until,
                cost=self._engine.status.cost.dollars,
            )
            last = self._record
            if (record.conversation, record.state) != (last.conversation, last.state):
                record = record._replace(updated=time.time())
            if record != last:
                with contextlib.suppress(OSError):  # a full disk must not end the work
                    await asyncio.to_thread(self._registration.publish, record)
                    self._record = record

    async def _title(self) -> str:
        status = self._engine.status
        if not status.is_stored:
            return ""
        if self._record.title and self._record.conversation == status.conversation:
            return self._record.title
        with contextlib.suppress(StoreError):
            for summary in await self._engine.conversations():
                if summary.id == self._engine.status.conversation:
                    return summary.title
        return ""


def _state_of(engine: Engine) -> str:
    wants_password = any(session.state == "password" for session in engine.sessions.live)
    if engine.status.awaits_approval or wants_password:
        return NEEDS_YOU
    awaits_job = any(session.notify for session in engine.sessions.live)
    return WORKING if engine.status.busy or awaits_job else IDLE
