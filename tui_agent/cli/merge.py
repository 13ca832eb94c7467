"""`tui-agent merge`. It needs no model, only the sandbox for the check."""

import asyncio
import sys

from tui_agent.agent.flags import Flags
from tui_agent.agent.places import Place
from tui_agent.base.errors import ConfigError
from tui_agent.base.tasks import on_ending_signal
from tui_agent.cli.printer import write
from tui_agent.engine import EngineEvent, LaunchOptions, MergeEnd, no_model, open_engine
from tui_agent.loop.events import Notice
from tui_agent.worktrees.worktree import Worktree


def merge_worktree(flags: Flags, until: str) -> int:
    place = Place(flags)
    if not (place.worktree and place.worktree.exists):
        names = ", ".join(Worktree.names(place.checkout)) or "none"
        raise ConfigError(
            f"There is no worktree {flags.worktree}. This repository has: {names}. "
            "To give the agent these words as a task, put them in quotes."
        )
    place.refuse_if_at_work()
    place.enter()
    try:
        end = asyncio.run(_merge(place.options, until))
    finally:
        parting_words = place.leave()
    if end.ok:
        write(f"{parting_words}\n", sys.stderr)
        return 0
    if end.output:
        write(f"{end.output.rstrip()}\n", sys.stderr)
    return 130 if end.reason == "interrupted" else 1


async def _merge(options: LaunchOptions, until: str) -> MergeEnd:
    async with open_engine(options, no_model(), user_present=False, stored=False) as engine:
        for event in engine.transcript:
            _show(event)
        engine.events.subscribe(_show)
        on_ending_signal(lambda _: engine.interrupt())
        engine.start_merge(until)
        await engine.idle()
        return engine.latest_merge


def _show(event: EngineEvent) -> None:
    if isinstance(event, Notice):
        write(f"{event.text}\n", sys.stderr)
