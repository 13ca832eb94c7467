"""Tells the user and the model of what the guard has set aside, and asks whether to keep it."""

import asyncio
import contextlib
import time
from collections.abc import Awaitable, Callable, Iterable, Sequence
from pathlib import Path

from tui_agent.base.errors import AgentError, ToolError
from tui_agent.base.folders import workspace_state, write_private
from tui_agent.base.tasks import Tasks
from tui_agent.base.text.visible import encodable
from tui_agent.base.text.words import first_of
from tui_agent.changes.checkpoints.checkpoints import Checkpoints, Difference
from tui_agent.changes.checkpoints.manifest import UNKNOWN, Checkpoint
from tui_agent.changes.checkpoints.restore import restore
from tui_agent.changes.guard import Guard
from tui_agent.changes.review import changed_files
from tui_agent.changes.steps import Step
from tui_agent.loop.events import Notice
from tui_agent.permissions.approvals import Approval, Question
from tui_agent.permissions.gate import Gate
from tui_agent.sandbox.path_policy import PathPolicy
from tui_agent.workspace.checkouts import Checkout

_MOST_NAMED = 10

# Makes these steps with a function that blocks, and records them as the agent's.
Keep = Callable[[list[Step], Callable[[], None]], Awaitable[None]]


class SetAside:
    """The guard, as one conversation uses it. Its caller sees to it that calls do not overlap."""

    def __init__(
        self,
        checkpoints: Checkpoints,
        paths: PathPolicy,
        gate: Gate,
        notify: Callable[[Notice], None],
        tell_model: Callable[[str], None],
        keep: Keep,
    ) -> None:
        self.is_armed = False
        self._guard = Guard(checkpoints, paths)
        self._checkpoints = checkpoints
        self._approvals = gate.permissions.approvals
        self._notify = notify
        self._tell_model = tell_model
        self._keep = keep
        self._questions = Tasks()
        self._last_trouble = ""

    def covers(self, path: Path) -> bool:
        """Whether other programs run this file. It blocks."""
        return self._guard.covers(path)

    async def arm(self, checkpoint: Checkpoint | None, shielded: Sequence[Checkout]) -> None:
        """Takes all that is there now to be the user's. Raises `ToolError` if it cannot."""
        try:
            await asyncio.to_thread(self._guard.arm, checkpoint, shielded)
        except OSError as error:
            raise ToolError(
                f"Cannot guard git's hooks and their like: {error.strerror}."
            ) from error
        self.is_armed = True

    def disarm(self) -> None:
        self.is_armed = False

    async def accept(self, steps: Sequence[Step]) -> None:
        if self.is_armed:
            await asyncio.to_thread(self._guard.accept, {step.path: step.new for step in steps})

    async def check(self, checkpoint: Checkpoint | None = None) -> bool:
        """Sets aside each change that does not pass. Returns whether there was any."""
        if not self.is_armed:
            return False
        try:
            planted, failures = await asyncio.to_thread(self._guard.check, checkpoint)
        except (ToolError, OSError) as error:
            if str(error) != self._last_trouble:
                self._last_trouble = str(error)
                self._notify(Notice(f"Cannot check git's hooks and their like: {error}", "error"))
            return False
        if failures:
            text = (
                f"A command changed {_names(failures)}, which other programs run, and that could "
                f"not be taken back ({next(iter(failures.values()))}). Look at it now."
            )
            self._notify(Notice(text, "error"))
        if steps := [step for step in planted if step.path not in failures]:
            await self._report(steps)
        return bool(planted)

    async def aclose(self) -> None:
        await self._questions.aclose()

    async def _report(self, steps: list[Step]) -> None:
        names = _names(step.path for step in steps)
        text = f"Set aside what was done to {names} while a command ran, as other programs run it."
        if written := [step for step in steps if step.new.oid and step.new != UNKNOWN]:
            with contextlib.suppress(ToolError, OSError):
                text += f" A copy is in {await asyncio.to_thread(self._save_copies, written)}."
        self._notify(Notice(encodable(text), "warning"))
        news = f"What a command did to {names} was taken back, since other programs run it. "
        if self._approvals.can_ask:
            self._tell_model(f"{news}The user is being asked whether to keep it.")
            self._questions.start(self._offer([step for step in steps if step.new != UNKNOWN]))
        else:
            self._tell_model(f"{news}Only the user can allow that.")

    def _save_copies(self, steps: list[Step]) -> Path:
        """What was set aside may be the user's own edit, so it outlasts the question."""
        store = self._checkpoints.store
        folder = workspace_state(store.workspace) / "set-aside" / f"{time.time_ns() // 10**6}"
        for step in steps:
            write_private(folder / step.path.lstrip("/"), store.read_blob(step.new.oid))
        return folder

    async def _offer(self, steps: list[Step]) -> None:
        if not steps:
            return
        names = _names(step.path for step in steps)
        store = self._checkpoints.store
        differences = {step.path: Difference(step.old, step.new) for step in steps}

        def put_back() -> None:
            for path, cause in restore(store, {step.path: step.new for step in steps}).items():
                raise ToolError(f"{path}: {cause}")

        try:
            files = await asyncio.to_thread(changed_files, self._checkpoints, differences)
            title = "Keep this change to what other programs run"
            question = Question(title, diffs=[file.diff for file in files])
            if (await self._approvals.ask(Approval(question))).choice == "no":
                return
            found = await asyncio.to_thread(lambda: [store.keep(step.path) for step in steps])
            if any(now.oid != step.old.oid for now, step in zip(found, steps, strict=True)):
                raise ToolError("it has changed again since")
            await self._keep(steps, put_back)
        except (AgentError, OSError) as error:
            self._notify(Notice(f"Could not put back the change to {names}: {error}.", "error"))
        else:
            self._notify(Notice(f"Kept the change to {names}."))
            self._tell_model(f"The user kept the change to {names}.")


def _names(paths: Iterable[str]) -> str:
    return first_of(list(paths), _MOST_NAMED)
