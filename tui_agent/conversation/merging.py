"""Merges the conversation's worktree, with the task's own check."""

import contextlib
from collections.abc import Awaitable, Callable, Sequence

from tui_agent.base.errors import AgentError
from tui_agent.base.text.app_tags import wrapped
from tui_agent.base.text.cut import Mask
from tui_agent.base.text.visible import one_line
from tui_agent.conversation.incoming.inbox import Inbox, QueuedMessage
from tui_agent.conversation.proof.running import CheckResult
from tui_agent.history.async_store import AsyncStore
from tui_agent.history.entries import Entry, goal_in, requests_in
from tui_agent.history.journal import Journal
from tui_agent.loop.events import Notice
from tui_agent.tools.events import Occupied
from tui_agent.worktrees.merge import MergeEnd, merge
from tui_agent.worktrees.worktree import Worktree

_SUBJECT_LENGTH = 72
_INTERRUPTED = MergeEnd("interrupted", "The merge was interrupted.")
_TASKS = {
    "conflict": "Resolve the merge's conflicts, keeping what both sides meant.",
    "failed": "Make the check pass on the merged code, without weakening it.",
}


class Merger:
    """`configured` are the checks for a task that has no goal with a command."""

    def __init__(
        self,
        worktree: Worktree | None,
        journal: Journal,
        inbox: Inbox,
        configured: Sequence[str],
        run_check: Callable[[str], Awaitable[CheckResult]],
        mask: Mask,
        emit: Callable[[Notice | Occupied], None],
    ) -> None:
        self.worktree = worktree
        self.latest = _INTERRUPTED
        self._journal = journal
        self._inbox = inbox
        self._configured = configured
        self._run_check = run_check
        self._mask = mask
        self._emit = emit

    def expect(self) -> None:
        """Raises `AgentError` if there is nothing to merge."""
        if self.worktree is None:
            raise AgentError("This conversation works in the checkout, so it has nothing to merge.")
        self.latest = _INTERRUPTED

    async def run(self, until: str, hand_over: bool) -> None:
        """`hand_over` gives a conflict, or a failed check, to the model as its next task."""
        assert self.worktree
        self._emit(Occupied("Merging"))
        try:
            self.latest = await self._merge(self.worktree, until)
        except AgentError as error:
            self.latest = MergeEnd("refused", str(error))
        finally:
            self._report(self.latest, hand_over)

    async def _merge(self, worktree: Worktree, until: str) -> MergeEnd:
        entries = await self._entries_of_task(worktree)
        goal = goal_in(entries)
        if goal and goal.state != "cleared":
            until = until or goal.until
        request = next(iter(requests_in(entries)), "").strip() or f"Finish {worktree.name}"
        subject = one_line(self._mask(request.splitlines()[0]), _SUBJECT_LENGTH)
        checks = [until] if until else self._configured
        return await merge(worktree, subject, checks, self._check, self._say)

    async def _entries_of_task(self, worktree: Worktree) -> Sequence[Entry]:
        """Gives this conversation, or if it has not begun, the last one that worked here."""
        if requests_in(self._journal.entries):
            return self._journal.entries
        async with contextlib.aclosing(AsyncStore()) as store:
            for summary in await store.list(worktree.workspace):
                if summary.title:
                    return (await Journal.load(store, summary, claim=False)).entries
        return ()

    async def _check(self, command: str) -> tuple[int, str, str]:
        result = await self._run_check(command)
        return result.exit_code, result.output, result.ending

    def _say(self, text: str) -> None:
        self._emit(Notice(text))

    def _report(self, end: MergeEnd, hand_over: bool) -> None:
        task = _TASKS.get(end.reason)
        output = f"\n{wrapped('output', end.output)}" if end.output else ""
        if end.reason == "merged" or task:
            self._inbox.tell(f"The user asked the app to merge this worktree. {end.text}{output}")
        if task and hand_over:
            self._emit(Notice(f"{end.text} It goes to the agent; then /merge again.", "warning"))
            self._inbox.put(QueuedMessage(task))
        else:
            self._emit(Notice(end.text, "info" if end.ok else "warning"))
