"""Fires one conversation's hooks.

All the hooks that match an event run side by side, where the mode's commands would run. A hook can
block an action, or have the user asked, but it never allows what the mode would not.
"""

import asyncio
import contextlib
import os
import tempfile
import uuid
from collections.abc import Callable, Coroutine, Mapping
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from tui_agent.base import programs
from tui_agent.base.errors import DeniedError, ToolError
from tui_agent.base.observable import Signal
from tui_agent.base.tasks import Tasks
from tui_agent.base.text.visible import one_line
from tui_agent.hooks.output import Said
from tui_agent.hooks.running import READ_EXPORTS, Finished, exports_in, run_hook
from tui_agent.hooks.trust import HookTrust, scripts_digest
from tui_agent.loop.events import Notice
from tui_agent.machine.machine import Machine
from tui_agent.permissions import policy
from tui_agent.permissions.gate import Gate
from tui_agent.sandbox.guarantees import Confinement
from tui_agent.settings.hook_files import Hook, HookSettings

_PERMISSION_MODES = {
    "plan": "plan",
    "ask": "default",
    "auto": "acceptEdits",
    "full": "bypassPermissions",
}
SLOW_SECONDS = 3
_CLOSING_SECONDS = 2
_SANDBOX_WORDS = ("Read-only file system", "No such file or directory", "Permission denied")
_SANDBOX_HINT = 'That hook ran in the sandbox. "sandbox": false lifts that.'
# What these change, as a formatter does, is undone with the turn.
_PART_OF_THE_WORK = ("PostToolUse", "PostToolUseFailure", "Stop", "SubagentStop")


class Hooks:
    """The hooks as they were when the conversation began. Its subagents share them."""

    def __init__(
        self,
        settings: HookSettings,
        trust: HookTrust,
        machine: Machine,
        gate: Gate,
        notices: Signal[Notice],
        conversation: str,
    ) -> None:
        self.late_news: Signal[str] = Signal()  # for the model, from a hook in the background
        self.exported: Signal[Mapping[str, str]] = Signal()  # variables, by a SessionStart hook
        self._machine = machine
        self._notices = notices
        self._gate = gate
        self._conversation = conversation
        self._settings = settings
        self._trust = trust
        self._halt = ""  # set once a hook has asked for the turn to end
        self._prompt_id = ""  # of the latest turn
        self._background = Tasks()
        self._said_off_in_plan = False
        self._said_unsupported: set[str] = set()
        self._own_scripts = ""  # the digest of what the user's guards ran at first

    def exist_for(self, *events: str) -> bool:
        return any(hook.event in events for hook in self._settings.hooks)

    def matching(self, event: str, applies: Callable[[Hook], bool]) -> list[Hook]:
        return [hook for hook in self._settings.hooks if hook.event == event and applies(hook)]

    def turn_began(self) -> None:
        self._halt = ""
        self._prompt_id = str(uuid.uuid4())

    def check_halt(self) -> None:
        """Raises `DeniedError` if a hook has asked for the turn to end."""
        if self._halt:
            raise DeniedError(f"A hook stopped the turn. {self._halt}")

    async def ask_for_trust(self) -> None:
        """Asks about the project's hooks, unless the user has answered for this version."""
        self._own_scripts = self._own_scripts or await self._own_scripts_now()
        if self._settings.project_text and not self._is_bare_plan():
            confined = policy.confinement(self._gate.context) != "none"
            self.warn(await self._trust.obtain(self._settings, confined))

    async def fire(
        self,
        event: str,
        fields: Mapping[str, Any],
        applies: Callable[[Hook], bool] = lambda _: True,
    ) -> Said:
        """Runs the hooks of `event` for which `applies` holds, and shows their warnings."""
        said = Said()
        hooks = await self._trustworthy(self.matching(event, applies), event, said)
        stdin = {
            "session_id": self._conversation,
            "transcript_path": os.devnull,
            "cwd": str(self._machine.paths.workspace),
            "permission_mode": _PERMISSION_MODES[self._gate.mode],
            "hook_event_name": event,
            **fields,
        }
        if self._prompt_id:
            stdin["prompt_id"] = self._prompt_id
        async with asyncio.TaskGroup() as running:
            for hook in _without_repeats(hooks):
                if hook.background:
                    self.in_background(self._run_late(hook, stdin))
                else:
                    running.create_task(self._run_in_view(hook, stdin, said))
        self._tell_user(event, said)
        self._halt = self._halt or said.halt
        return said

    def warn(self, *warnings: str) -> None:
        for warning in filter(None, warnings):
            self._notices.emit(Notice(warning, "warning"))

    def in_background(self, work: Coroutine[Any, Any, object]) -> None:
        """Runs `work` until it ends, or the conversation does."""
        self._background.start(work)

    async def aclose(self) -> None:
        """Gives the hooks in the background a moment, and then ends them."""
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(self._background.wait(), _CLOSING_SECONDS)

    def _tell_user(self, event: str, said: Said) -> None:
        self.warn(*said.warnings)
        if fresh := sorted(set(said.unsupported) - self._said_unsupported):
            self._said_unsupported.update(fresh)
            self.warn(f"Not supported in a {event} hook's output: {one_line(', '.join(fresh))}.")

    def _is_bare_plan(self) -> bool:
        """Whether the mode forbids writing, but nothing could keep a hook from it."""
        return self._gate.mode == "plan" and policy.confinement(self._gate.context) == "none"

    async def _trustworthy(self, hooks: list[Hook], event: str, said: Said) -> list[Hook]:
        """Gives the hooks that may run. In place of a guard that may not, the user is asked."""
        own = [hook for hook in hooks if not hook.from_project]
        projects = [hook for hook in hooks if hook.from_project]
        if projects and not await self._project_may_run(event):
            if self._trust.was_given and any(hook.is_guard for hook in projects):
                said.questions.append("the project's guard hook cannot run as you trusted it")
            projects = []
        if (
            any(hook.is_guard for hook in own)
            and self._own_scripts != await self._own_scripts_now()
        ):
            said.questions.append("the script of your guard hook has changed")
            own = []
        return own + projects

    async def _own_scripts_now(self) -> str:
        own = [hook for hook in self._settings.hooks if not hook.from_project]
        return await asyncio.to_thread(scripts_digest, own, self._settings.project)

    async def _project_may_run(self, event: str) -> bool:
        if self._is_bare_plan():
            if not self._said_off_in_plan:
                self._said_off_in_plan = True
                self.warn("With no sandbox, the project's hooks do not run in plan mode.")
            return False
        if event != "Notification":  # it tells of a question, so it must not raise one
            await self.ask_for_trust()
        return await self._trust.is_given(self._settings)

    async def _run(self, hook: Hook, stdin: Mapping[str, Any], said: Said) -> None:
        confinement = policy.confinement(self._gate.context) if hook.sandbox else "none"
        if hook.event == "PreToolUse" and not hook.from_project and confinement != "none":
            confinement = "guard"
        try:
            if hook.event == "SessionStart":
                finished = await self._run_taking_exports(hook, stdin, confinement)
            else:
                finished = await self._run_in(confinement, hook, stdin)
        except (ToolError, OSError) as error:
            said.add_failure(hook, str(error).rstrip("."))
        else:
            said.add(hook, finished)
            if confinement != "none" and not hook.from_project and _blames_sandbox(finished):
                said.warnings.append(_SANDBOX_HINT)

    async def _run_in(
        self, confinement: Confinement, hook: Hook, stdin: Mapping[str, Any], **more: str
    ) -> Finished:
        keeper, variables = await self._machine.enter(confinement)
        variables = variables | more
        if hook.is_guard:
            variables["PATH"] = _trusted_first(variables.get("PATH", ""))
        network = self._machine.network
        gate = self._gate if hook.event in _PART_OF_THE_WORK else None
        async with self._machine.watcher.watching(confinement, gate):
            return await run_hook(hook, stdin, keeper, variables, self._settings.project, network)

    async def _run_taking_exports(
        self, hook: Hook, stdin: Mapping[str, Any], confinement: Confinement
    ) -> Finished:
        """Runs a hook, and gives later commands what it has exported in `$CLAUDE_ENV_FILE`."""
        paths = self._machine.paths
        is_confined = confinement != "none"
        # What is read outside the sandbox must lie where nothing inside can write.
        folder = paths.temporary if is_confined else paths.logs
        with tempfile.TemporaryDirectory(dir=folder, ignore_cleanup_errors=True) as scratch:
            file = Path(scratch, "env")
            file.touch()
            finished = await self._run_in(confinement, hook, stdin, CLAUDE_ENV_FILE=str(file))
            if file.stat().st_size:
                reader = replace(hook, command=READ_EXPORTS, args=None)
                read = await self._run_in(confinement, reader, stdin, CLAUDE_ENV_FILE=str(file))
                if complaint := one_line(read.stderr, 400):
                    self.warn(f"A hook's CLAUDE_ENV_FILE says: {complaint}")
                exports = exports_in(read.stdout)
                self.exported.emit(exports)
                self._machine.export(exports, is_confined)
        return finished

    async def _run_in_view(self, hook: Hook, stdin: Mapping[str, Any], said: Said) -> None:
        """Runs a hook that holds the agent up, and says so if that takes a while."""
        waiting = f"Waiting for the {hook.event} hook `{one_line(hook.command, 80)}`."
        notice = Notice(one_line(hook.status) or waiting)
        loop = asyncio.get_running_loop()
        timer = loop.call_later(SLOW_SECONDS, self._notices.emit, notice)
        try:
            await self._run(hook, stdin, said)
        finally:
            timer.cancel()

    async def _run_late(self, hook: Hook, stdin: Mapping[str, Any]) -> None:
        said = Said()
        await self._run(hook, stdin, said)
        self._tell_user(hook.event, said)
        for text in (*said.objections, *said.context):
            self.late_news.emit(f"A {hook.event} hook says: {text}")


def subagent_fields(name: str, identity: str) -> dict[str, str]:
    """Gives what a hook's input says of the subagent that it fires in."""
    return {"agent_type": name, "agent_id": identity}


def _trusted_first(search_path: str) -> str:
    """Orders PATH so that the model cannot stand in for a guard's `jq` or `python`."""
    folders = search_path.split(os.pathsep)
    return os.pathsep.join(sorted(folders, key=programs.is_trusted, reverse=True))


def _blames_sandbox(finished: Finished) -> bool:
    return finished.code != 0 and any(words in finished.stderr for words in _SANDBOX_WORDS)


def _without_repeats(hooks: list[Hook]) -> list[Hook]:
    """A command that several matchers name runs once."""
    plain = (replace(hook, matcher="", condition=None) for hook in hooks)
    return list(dict.fromkeys(plain))
