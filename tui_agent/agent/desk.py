"""Everything that one running program has open: the workbench, the store, a model and one conversation."""

import asyncio
import contextlib
from collections.abc import AsyncIterator

from tui_agent.agent.agent import Agent
from tui_agent.agent.archive import Archive
from tui_agent.agent.journal import Journal
from tui_agent.agent.model import Model
from tui_agent.agent.start import Start
from tui_agent.agent.workbench import Workbench
from tui_agent.loop.events import Notice


class Desk:
    def __init__(self, archive: Archive | None, agent: Agent, notices: list[Notice]) -> None:
        self.archive, self.agent, self.bench, self.notices = archive, agent, agent.bench, notices

    async def switch(self, conversation: str | None) -> None:
        """To a stored conversation, or a new one. Sessions live on."""
        if conversation and self.archive:
            journal = await Journal.load(self.archive, await self.archive.find(conversation))
        else:
            journal = Journal(self.archive, self.bench.workspace)
        await self.agent.aclose()
        for session in self.bench.sessions.sessions.values():
            session.notify = False  # the conversation that asked for it is closed
        await asyncio.to_thread(self.bench.read_project)
        old, self.agent = self.agent, Agent(self.bench, journal, self.agent.model)
        for text in old.take_back():  # sent while it was closing
            self.agent.submit(text)

    async def use(self, model: Model) -> None:
        old = self.agent.model
        self.agent.use(model)
        await old.aclose()


@contextlib.asynccontextmanager
async def open_desk(start: Start, model: Model, user_present: bool, stored: bool = True) -> AsyncIterator[Desk]:
    """On the way out it ends every process that was started."""
    async with contextlib.AsyncExitStack() as stack:
        archive = await stack.enter_async_context(contextlib.aclosing(Archive()))
        bench = await stack.enter_async_context(contextlib.aclosing(Workbench(start.workspace, start.config)))
        opening = asyncio.create_task(bench.open(user_present))
        try:
            journal = await start.open_journal(archive) if stored else Journal(None, start.workspace)
        finally:
            notices = await opening
        desk = Desk(archive if stored else None, Agent(bench, journal, model), notices)
        stack.push_async_callback(lambda: desk.agent.model.aclose())
        stack.push_async_callback(lambda: desk.agent.aclose())
        yield desk
