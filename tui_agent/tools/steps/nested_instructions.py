"""Gives a model the instructions of the folders whose files it has read or changed."""

import asyncio
import os
from collections.abc import Sequence
from pathlib import Path

from tui_agent.base.observable import Signal
from tui_agent.loop.events import Notice
from tui_agent.loop.messages import Message, is_in_news
from tui_agent.settings.guidance import Guidance
from tui_agent.settings.instructions import Instruction
from tui_agent.settings.user_files import Findings
from tui_agent.tools.tool import Caller, Next, Outcome, Use


class NestedInstructions:
    """The step that notes the paths which one agent touches."""

    def __init__(self, guidance: Guidance, notices: Signal[Notice]) -> None:
        self._guidance = guidance
        self._notices = notices
        self._touched: set[Path] = set()
        self._reported: set[str] = set()

    async def __call__(self, use: Use, caller: Caller, proceed: Next) -> Outcome:
        outcome = await proceed(use, caller)
        if not caller.ahead:
            self._touched.update(outcome.paths)
        return outcome

    async def take_news(self, context: Sequence[Message]) -> list[str]:
        """The instructions for the paths touched since last time, less those in `context`."""
        touched = self._touched
        self._touched = set()
        if not touched:
            return []
        findings = Findings()
        found = await asyncio.to_thread(self._read, touched, findings)
        for problem in set(findings.problems) - self._reported:
            self._reported.add(problem)
            self._notices.emit(Notice(problem, "warning"))
        fresh = [each for each in found if not is_in_news(context, each.heading)]
        if not fresh:
            return []
        return ["These instructions apply to files that you touched.", *map(str, fresh)]

    def _read(self, touched: set[Path], findings: Findings) -> list[Instruction]:
        paths = [Path(os.path.realpath(path)) for path in touched if os.path.exists(path)]
        return self._guidance.instructions_for(paths, findings)
