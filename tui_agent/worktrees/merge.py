"""Brings a task home: the checkout's branch moves only to a commit that has passed the check."""

import asyncio
import contextlib
import os
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from typing import Literal

from msgspec import Struct

from tui_agent.base.errors import ToolError
from tui_agent.base.folders import workspace_state
from tui_agent.base.locks import try_lock
from tui_agent.base.tasks import whole
from tui_agent.base.text.visible import one_line
from tui_agent.worktrees.merge_steps import ConflictError, MergeSteps, listed
from tui_agent.worktrees.worktree import Worktree

# Runs a command in the worktree. It gives the exit code, the output, and words for how it ended.
RunCheck = Callable[[str], Awaitable[tuple[int, str, str]]]

_MOST_ROUNDS = 4
_LOCK_POLL_SECONDS = 0.1


class MergeEnd(Struct, frozen=True):
    """How a merge ended. Only "merged" has changed the checkout."""

    reason: Literal["merged", "nothing", "conflict", "failed", "refused", "interrupted"]
    text: str  # for the user
    output: str = ""  # of the check that failed

    @property
    def ok(self) -> bool:
        """Whether the branch now holds all of the task's work."""
        return self.reason in ("merged", "nothing")


async def merge(
    worktree: Worktree,
    message: str,
    checks: Sequence[str],
    run_check: RunCheck,
    say: Callable[[str], None],
) -> MergeEnd:
    """Merges a worktree. `message` is for the commit of what is left, and `say` tells progress."""
    try:
        async with _one_at_a_time(worktree, say):
            steps = await asyncio.to_thread(MergeSteps, worktree)
            return await _rounds(worktree.name, steps, message, checks, run_check, say)
    except ConflictError as paths:
        text = (
            f"{worktree.name} conflicts with {steps.branch} in {paths}. "
            f"Resolve that in {worktree.folder}, and `git add` the files."
        )
        return MergeEnd("conflict", text)
    except (ToolError, OSError) as error:
        return MergeEnd("refused", f"{worktree.name} was not merged. {error}")


async def _rounds(
    name: str,
    steps: MergeSteps,
    message: str,
    checks: Sequence[str],
    run_check: RunCheck,
    say: Callable[[str], None],
) -> MergeEnd:
    """Checks again for as long as the branch or the worktree changes under the check."""
    for _ in range(_MOST_ROUNDS):
        has_work = await whole(asyncio.to_thread(steps.prepare, message))
        left_out = f" Not committed: {listed(steps.left_out)}." if steps.left_out else ""
        if not has_work:
            return MergeEnd("nothing", f"{steps.branch} has all of {name} already.{left_out}")
        for command in checks:
            say(f"Checking {name} together with {steps.branch}: {one_line(command)}")
            code, output, how = await run_check(command)
            if code != 0:
                text = f"{name} was not merged. With {steps.branch} in it, `{command}` {how}."
                return MergeEnd("failed", text, output)
        try:
            change = await whole(asyncio.to_thread(steps.move_branch))
        except asyncio.CancelledError:
            if not steps.gained:  # or else the interrupt has come too late
                raise
        if steps.gained:
            proof = "The check passed." if checks else "No check ran: it has no goal or `checks`."
            text = f"Merged {name} into {steps.branch}: {steps.gained}. {proof}{left_out}"
            return MergeEnd("merged", text)
        say(change)
    raise ToolError(f"{change} The check ran {_MOST_ROUNDS} times, and each was overtaken.")


@contextlib.asynccontextmanager
async def _one_at_a_time(worktree: Worktree, say: Callable[[str], None]) -> AsyncIterator[None]:
    """Holds the checkout's merge lock, so that no check is spent on a branch about to move."""
    path = workspace_state(worktree.root) / "merge.lock"
    path.touch()
    lock = try_lock(path)
    if lock is None:
        say("Waiting for another merge to end.")
    while lock is None:  # polled, since a thread that waits could not be interrupted
        await asyncio.sleep(_LOCK_POLL_SECONDS)
        lock = try_lock(path)
    try:
        yield
    finally:
        os.close(lock)
