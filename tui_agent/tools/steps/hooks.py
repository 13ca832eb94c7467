"""Runs the user's hooks around each use of a tool."""

import asyncio
import contextlib
import functools
import time
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from msgspec.structs import asdict, replace

from tui_agent.base.errors import DeniedError, ToolError
from tui_agent.base.text.visible import one_line
from tui_agent.hooks.firing import Hooks
from tui_agent.hooks.output import Said
from tui_agent.permissions.approvals import Question, answer_times
from tui_agent.permissions.matching import ClaudeUse, fit, names_tool
from tui_agent.settings.hook_files import TOOL_EVENTS, Hook
from tui_agent.tools.arguments import checked
from tui_agent.tools.claude import Values
from tui_agent.tools.files.access import FileAccess, version
from tui_agent.tools.steps.responses import error_of, replaced, response_of
from tui_agent.tools.steps.rules import insist_on_asking
from tui_agent.tools.tool import Caller, Next, Outcome, Use

_LONGEST_CONTENT = 1 << 20
_PATH_FIELDS = ("file_path", "path")


class ToolHooks:
    """The step that runs one agent's hooks before and after each tool.

    `subagent` has the fields that hooks know a subagent by, and is empty for the main agent.
    """

    def __init__(self, hooks: Hooks, files: FileAccess, subagent: Mapping[str, str]) -> None:
        self._hooks = hooks
        self._files = files
        self._subagent = subagent
        self._news: list[str] = []

    async def __call__(self, use: Use, caller: Caller, proceed: Next) -> Outcome:
        self._hooks.check_halt()
        if not self._hooks.exist_for(*TOOL_EVENTS):
            return await proceed(use, caller)
        if caller.ahead:
            self._refuse_if_guarded(use)
            return await proceed(use, caller)
        use, caller = await self._before(use, caller)
        stopwatch = _Stopwatch()
        try:
            with stopwatch:
                outcome = await proceed(use, caller)
        except (ToolError, OSError) as error:
            if not isinstance(error, DeniedError):
                await self._after(use, Outcome(str(error), failed=True), caller, stopwatch.ms)
            raise
        return await self._after(use, outcome, caller, stopwatch.ms)

    async def take_news(self, _context: object) -> list[str]:
        """Gives what hooks have had to tell the model since last time."""
        self._hooks.check_halt()
        news = list(dict.fromkeys(self._news))
        self._news.clear()
        return news

    def _refuse_if_guarded(self, use: Use) -> None:
        """A hook must hear only of calls that are really made, so such a read cannot go ahead."""
        for each in self._claude_uses(use):
            applies = functools.partial(_concerns, each)
            if self._hooks.matching("PreToolUse", applies):
                raise DeniedError("A hook must see this first.")

    async def _before(self, use: Use, caller: Caller) -> tuple[Use, Caller]:
        """Gives the use and the caller to go on with. Raises `DeniedError` if it must not run."""
        for each in self._claude_uses(use):
            said = await self._fire("PreToolUse", each, caller)
            self._hooks.check_halt()
            if said.objections:
                blocked = f"A hook blocked this. {said.reasons}"
                raise caller.gate.denial(Question(each.name, each.subject), blocked)
            if said.updated_input is not None:
                use = self._updated(use, said.updated_input)
            if said.questions:
                about = replace(each, input=said.updated_input or each.input)
                caller = await insist_on_asking(use, about, caller, said.questions[0])
        return use, caller

    async def _after(self, use: Use, outcome: Outcome, caller: Caller, ms: int) -> Outcome:
        """Gives the outcome to go on with, which a hook may have replaced."""
        task = asyncio.current_task()
        if task and task.cancelling():  # an interrupted script still returns its report
            return outcome
        if use.tool.kind in ("input", "spawn"):  # its command has not ended
            return outcome
        if outcome.written:  # which a formatter should see too
            for each in await asyncio.to_thread(self._writes, outcome.written):
                await self._after_use(each, Outcome(), caller, ms)
        for each in self._claude_uses(use):
            if outcome.failed:
                fields = {"error": error_of(each, outcome), "is_interrupt": False}
                await self._fire("PostToolUseFailure", each, caller, duration_ms=ms, **fields)
            else:
                outcome = await self._after_use(each, outcome, caller, ms)
        return outcome

    async def _after_use(
        self, use: ClaudeUse, outcome: Outcome, caller: Caller, ms: int
    ) -> Outcome:
        files = self._files
        path = files.locate(use.input["file_path"]) if use.name in ("Edit", "Write") else None
        if path and not path.exists():  # it was removed, so there is nothing to format
            return outcome
        before = version(path) if path else None
        was_stale = path is not None and files.is_stale(path)
        response = response_of(use, outcome)
        said = await self._fire("PostToolUse", use, caller, tool_response=response, duration_ms=ms)
        if path and version(path) != before:
            if not was_stale:
                files.wrote(path)  # it was not the user, whose changes must not be overwritten
            self._news.append(f"A hook then changed {files.shown(path)}. Read it before you edit.")
        return replaced(use, outcome, said)

    async def _fire(self, event: str, use: ClaudeUse, caller: Caller, **more: Any) -> Said:
        fields = {"tool_name": use.name, "tool_input": use.input, "tool_use_id": caller.call_id}
        applies = functools.partial(_concerns, use)
        said = await self._hooks.fire(event, {**fields, **self._subagent, **more}, applies)
        self._news += [f"A hook says: {text}" for text in said.context]
        if said.objections and event != "PreToolUse":
            subject = one_line(use.subject, 100)
            self._news.append(f"After {use.name} {subject}, a hook says: {said.reasons}")
        return said

    def _claude_uses(self, use: Use) -> list[ClaudeUse]:
        """Translates a use. Claude Code's file tools have absolute paths."""
        uses = self._files.claude_uses(use)
        if use.tool.only_reads or use.tool.kind == "edit":
            for each in uses:
                for name in each.input.keys() & _PATH_FIELDS:
                    each.input[name] = str(self._files.locate(each.input[name]))
        return uses

    def _updated(self, use: Use, update: Values) -> Use:
        if updated := use.tool.claude_form.updated:
            return checked(use.tool, updated(asdict(use.arguments), update))
        self._hooks.warn(
            f"A hook's updatedInput is ignored, since {use.tool.name} cannot take one."
        )
        return use

    def _writes(self, paths: Iterable[Path]) -> list[ClaudeUse]:
        """Gives a use of Write for each of these files that lies in the workspace. It blocks."""
        uses = []
        for path in paths:
            # A script names the files that it wrote, so a link must not lead to a secret.
            if self._files.paths.zone(path.resolve()) == "inside" and path.is_file():
                with contextlib.suppress(OSError), path.open(errors="replace") as file:
                    content = file.read(_LONGEST_CONTENT)
                    uses.append(ClaudeUse("Write", {"file_path": str(path), "content": content}))
        return uses


class _Stopwatch:
    """Times a tool's work, less the time that the user took to answer."""

    def __enter__(self) -> None:
        self._answers: list[float] = []
        self._token = answer_times.set(self._answers)
        self._began = time.monotonic()

    def __exit__(self, *_: object) -> None:
        answer_times.reset(self._token)
        seconds = time.monotonic() - self._began - sum(self._answers)
        self.ms = max(round(seconds * 1000), 0)


def _concerns(use: ClaudeUse, hook: Hook) -> bool:
    """Whether a use fits the hook's matcher, and its `if`. In doubt, the hook runs."""
    if not any(map(hook.matches, use.names)):
        return False
    condition = hook.condition
    return condition is None or (names_tool(condition, use.name) and fit(condition, use) != "no")
