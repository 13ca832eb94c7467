"""Has a subagent do one task: another agent with a fresh context, under the same policy."""

import asyncio

from tui_agent.base.errors import ToolError
from tui_agent.base.tasks import whole
from tui_agent.base.text.words import plural
from tui_agent.conversation.agent import AgentLoop
from tui_agent.conversation.handover_transcript import transcript
from tui_agent.history.entries import is_request
from tui_agent.history.journal import Journal
from tui_agent.loop.events import CallStart, StepStart, TurnEnd
from tui_agent.scripting.run import Run
from tui_agent.scripting.script import Operation

_SHOWN_STEPS = 5
_FINDINGS_BUDGET = 2000  # tokens


async def work(subagent: AgentLoop, slots: asyncio.Semaphore) -> TurnEnd:
    """Waits for a free slot, and has the subagent do the task in its inbox.

    If it is cancelled, the subagent's turn ends as at an interrupt.
    """
    async with slots, subagent.scripts:
        if reached := subagent.model.cost_limit.reached():
            raise ToolError(f"No subagent was started. {reached}")
        return await whole(subagent.work(), subagent.interrupt)


async def answer(subagent: AgentLoop, journal: Journal, slots: asyncio.Semaphore) -> str:
    """Gives the subagent's reply to its task. Raises `ToolError` if it fails."""
    end = await work(subagent, slots)
    if end.reason == "failed":
        raise ToolError(f"The subagent failed: {end.error}{await _work_so_far(journal)}")
    return end.text


async def _work_so_far(journal: Journal) -> str:
    """What a subagent had found, so that its parent need not pay for that again."""
    steps = [message for message in journal.context if not is_request(message)]
    if not steps:
        return ""
    text = await asyncio.to_thread(transcript, steps, _FINDINGS_BUDGET)
    return f"\nIts work until then:\n{text}"


def show_progress(subagent: AgentLoop, run: Run, operation: Operation) -> None:
    """Shows a subagent's steps in the row of the script that started it."""

    def follow(event: object) -> None:
        if isinstance(event, StepStart):
            operation.detail = plural(event.step, "step")
            run.changed()
        elif isinstance(event, CallStart):
            step = str(subagent.toolbox.describe(event.call))
            operation.progress = [*operation.progress, step][-_SHOWN_STEPS:]
            run.changed()

    operation.detail = "waiting"
    subagent.events.subscribe(follow)
