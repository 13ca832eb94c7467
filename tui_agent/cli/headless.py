"""`tui-agent run` and `review`: an `Agent` with no questions, whose events are printed."""

import asyncio
import sys
from collections.abc import Callable

from msgspec.structs import replace

from tui_agent.agent.agent import Agent
from tui_agent.agent.flags import Flags
from tui_agent.base import collector, installation
from tui_agent.base.errors import ConfigError
from tui_agent.base.tasks import on_ending_signal
from tui_agent.base.text.visible import one_line, visible
from tui_agent.cli import piped
from tui_agent.cli.printer import Printer
from tui_agent.engine import Engine, Subject
from tui_agent.loop.events import TurnEnd

EXIT_CODES = {"done": 0, "failed": 1, "step_limit": 3, "unmet": 4, "interrupted": 130}


def run_headless(flags: Flags, prompt: str, as_json: bool) -> int:
    """Runs the task, and gives the exit code."""
    task, attached = read_task(flags, prompt)
    return _print_work(
        Agent.from_flags(flags), lambda engine: engine.submit(task, attached), as_json
    )


def review_headless(flags: Flags, subject: Subject, as_json: bool) -> int:
    """Reviews a change, and gives the exit code. Findings are no failure."""
    agent = Agent.from_flags(flags, stored=False)
    return _print_work(agent, lambda engine: engine.start_review(subject), as_json)


def _print_work(agent: Agent, begin: Callable[[Engine], None], as_json: bool) -> int:
    async def run() -> int:
        async with agent:
            headless = HeadlessRun(agent, as_json)
            end = await headless.follow(lambda: begin(agent.engine))
            headless.name_ended_sessions()
        return headless.finish(end)

    try:
        with installation.kept_as_it_is():
            return asyncio.run(run())
    finally:
        if agent.parting_words:
            print(visible(agent.parting_words), file=sys.stderr)


def read_task(flags: Flags, prompt: str) -> tuple[str, str]:
    """Gives the prompt, and the text that was piped in beside it."""
    attached = ""
    if prompt == "-":
        prompt = piped.read_all()
    else:
        attached = piped.read_attachment()
    if not prompt.strip():
        raise ConfigError("The prompt is empty. Say what the agent should do.")
    flags.require_no_picker()
    return prompt, attached


class HeadlessRun:
    """Prints one task of an open agent. A signal, or a closed pipe, interrupts it."""

    def __init__(self, agent: Agent, as_json: bool) -> None:
        self._agent = agent
        self._printer = Printer(as_json, agent.engine.describe, on_closed_pipe=agent.interrupt)
        self._stop_printing: Callable[[], None] = lambda: None

    async def follow(self, begin: Callable[[], None]) -> TurnEnd:
        """Prints the work that `begin` starts, and gives its end."""
        collector.settle()
        on_ending_signal(lambda _: self._agent.interrupt())
        end = await self._agent.follow(begin, self._printer.show)
        # Notices still come, as from a hook at the end of the conversation.
        self._stop_printing = self._agent.engine.events.subscribe(self._printer.show)
        return end

    def name_ended_sessions(self) -> None:
        """Says on stderr which sessions are still live, and so end with the run."""
        for session in self._agent.engine.sessions.live:
            command = one_line(session.command, 60)
            self._printer.warn(
                f"Session {session.id} ({command}) ends with the run. --keep-sessions keeps it."
            )

    def finish(self, end: TurnEnd) -> int:
        """Prints the result, which is the last thing printed, and gives the exit code."""
        self._stop_printing()
        if end.reason == "done" and piped.came_late():
            end = replace(end, reason="failed", error=piped.LATE)
        self._printer.finish(end)
        return EXIT_CODES[end.reason]
