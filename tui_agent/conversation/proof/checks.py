"""Records each check that runs, with the state of the files, and gives the verdict on them."""

import asyncio
import contextlib
import os
import signal
from collections.abc import Callable, Mapping, Sequence

from msgspec import Struct

from tui_agent.base.errors import AgentError
from tui_agent.base.tasks import Tasks
from tui_agent.base.text.cut import Mask, both_ends
from tui_agent.base.text.visible import encodable
from tui_agent.changes.checkpoints.async_checkpoints import AsyncCheckpoints
from tui_agent.changes.checkpoints.checkpoints import Difference
from tui_agent.changes.checkpoints.manifest import UNKNOWN, Checkpoint
from tui_agent.conversation.proof.command_lines import FoundCheck, checks_in
from tui_agent.conversation.proof.project_files import is_source, is_test_file, usual_check
from tui_agent.conversation.proof.runners import Runner, may_hold_check, proves_nothing
from tui_agent.conversation.proof.running import CheckResult
from tui_agent.history import spans
from tui_agent.history.entries import CheckRecord, Proof
from tui_agent.history.journal import Journal
from tui_agent.loop.events import Notice, Verdict
from tui_agent.terminal.manager import SessionManager
from tui_agent.terminal.output.lines import readable
from tui_agent.terminal.session import Session
from tui_agent.tools.tool import Caller, Next, Outcome, Use

_KEPT_BYTES = 1 << 17  # of the output of a check that runs on after its call
_STORED_CHARACTERS = 20_000
_STOPPING = (signal.SIGHUP, signal.SIGINT, signal.SIGKILL, signal.SIGTERM)
_STOPPED_CODES = {code for number in _STOPPING for code in (-number, 128 + number)}


class _Run(Struct):
    command: str
    runners: list[Runner]  # those that no later run has covered
    exit_code: int | None
    output: str
    state: Checkpoint | None  # of the files that it checked; None if that is not known


class Checks:
    """The checks since the user's last message. `configured` are the config's own."""

    def __init__(
        self,
        checkpoints: AsyncCheckpoints,
        journal: Journal,
        sessions: SessionManager,
        configured: Sequence[str],
        mask: Mask,
        notify: Callable[[Notice], None],
    ) -> None:
        self._checkpoints = checkpoints
        self._journal = journal
        self._sessions = sessions
        self._configured = configured
        self._mask = mask
        self._notify = notify
        self._workspace = checkpoints.workspace
        self._runs: list[_Run] = []
        self._reports: set[str] = set()  # the files that checks have written
        self._turns = 0
        self._has_reminded = False
        self._waiting = Tasks()  # for the checks that run on
        self._recording = asyncio.Lock()  # so that no verdict misses a check that has just ended

    def turn_began(self, by_user: bool) -> None:
        """Starts afresh for a message. A turn that a session starts goes on with the same work."""
        if by_user:
            self.forget()
        self._turns += 1

    def forget(self) -> None:
        self._runs = []
        self._reports = set()
        self._turns = 0
        self._has_reminded = False

    async def aclose(self) -> None:
        await self._waiting.aclose()

    async def watch(self, use: Use, caller: Caller, proceed: Next) -> Outcome:
        """The step that records a command, if it runs a check."""
        if use.tool.kind not in ("command", "spawn"):
            return await proceed(use, caller)
        command = use.arguments.cmd
        found = await self._find(command, use.arguments.workdir)
        if not found:
            return await proceed(use, caller)
        before = await self.state()
        outcome = await proceed(use, caller)
        session = self._sessions.sessions.get(outcome.session or 0)
        output = outcome.value["output"] if outcome.value else ""
        if session and session.live:
            self._waiting.start(self._follow(session, command, found, output, before))
        else:  # a program that a script starts by itself has no session, and so no exit code
            await self._record(command, found, _exit_code(session), output, before)
        return outcome

    async def record_goal(
        self, command: str, result: CheckResult, before: Checkpoint | None, after: Checkpoint | None
    ) -> None:
        """Notes a run of a goal's command, whose whole line is a check."""
        found = [each._replace(is_last=True) for each in await self._find(result.script)]
        found.append(FoundCheck(Runner(self._workspace, f"goal: {command}"), False, is_last=True))
        await self._record(command, found, result.exit_code, result.output, before, after)

    async def reminder(self, _reply: str) -> str:
        """The stop check that sends the model back, once, if it has not checked its last edit."""
        if self._has_reminded or self.start is None:
            return ""
        known = [*self._configured, *(run.command for run in self._runs[-1:])]
        check = known[-1] if known else await asyncio.to_thread(usual_check, self._workspace)
        if not check:
            return ""
        async with self._recording:
            now = await self.state()
            ended = [run.state for run in self._runs if run.exit_code is not None and run.state]
            for state in (self.start, *ended):
                if not any(map(is_source, await self.changed(state, now))):
                    return ""
        self._has_reminded = True
        self._notify(Notice("The last edits are not checked, so the model was reminded."))
        return (
            f"No check has ended since your last edit. This project has: {check}\n"
            "Run one now with exec_command, with no pipe or `|| true` to hide its exit code. "
            "If none applies, say so."
        )

    async def proof(self) -> Proof:
        """Gives the verdict. Call it once the turn's last checkpoint has been taken."""
        async with self._recording:
            start = self.start
            if start is None and not self._runs:
                return Proof()
            snapshots = spans.snapshots_in(self._journal.last_turn())
            ends = [each.checkpoint for each in snapshots if each.when == "end"]
            now = ends[-1] if ends else await self.state()
            records = []
            changed_since: dict[str, None] = {}
            for run in self._runs:
                changed = await self.changed(run.state, now)
                is_fresh = bool(run.state and now) and not changed
                records.append(CheckRecord(run.command, run.exit_code, is_fresh, run.output))
                changed_since |= dict.fromkeys(map(encodable, changed))
            tests = _edited_tests(await self.changed(start, now))
        entries = self._journal.last_turns(self._turns)
        has_changes = any(each.files for each in spans.summaries_in(entries))
        verdict = _verdict(records, has_changes)
        return Proof(verdict, tuple(records), tests, tuple(changed_since))

    @property
    def start(self) -> Checkpoint | None:
        """The files as they were before the work, once it has done more than read."""
        first = spans.first_checkpoint(self._journal.last_turns(self._turns))
        return first.checkpoint if first else None

    async def state(self) -> Checkpoint | None:
        try:
            return await self._checkpoints.take()
        except AgentError:  # the recorder tells the user, and here it means that nothing is fresh
            return None

    async def changed(
        self, old: Checkpoint | None, new: Checkpoint | None
    ) -> dict[str, Difference]:
        """Gives the files that differ, but for ignored ones and the checks' own reports."""
        if old is None or new is None or old == new:
            return {}
        try:
            changed = await self._checkpoints.changed_files(old, new)
        except AgentError:
            return {"(unknown files)": Difference(UNKNOWN, UNKNOWN)}
        return {path: each for path, each in changed.items() if path not in self._reports}

    async def _find(self, command: str, workdir: str = "") -> list[FoundCheck]:
        """Lists the workspace's checks in a command line."""
        if not (self._configured or may_hold_check(command)):
            return []

        def read() -> list[FoundCheck]:
            folder = (self._workspace / os.path.expanduser(workdir)).resolve()
            found = checks_in(command, folder, self._configured)
            return [each for each in found if each.runner.folder.is_relative_to(self._workspace)]

        return await asyncio.to_thread(read)

    async def _record(
        self,
        command: str,
        found: Sequence[FoundCheck],
        exit_code: int | None,
        output: str,
        before: Checkpoint | None,
        after: Checkpoint | None = None,
        ran_alone: bool = True,
    ) -> None:
        """Notes a line of checks that has ended. `ran_alone` says that the model waited for it."""
        if all(proves_nothing(each.runner, exit_code, output) for each in found):
            return
        state = before
        if exit_code is not None:
            state = await self._checked(found, before, after, ran_alone)
        output = await asyncio.to_thread(self._mask, encodable(output))
        shown = both_ends(output, _STORED_CHARACTERS)
        for is_hidden in (True, False):
            if runners := [each.runner for each in found if each.is_hidden == is_hidden]:
                code = None if is_hidden else exit_code
                self._add(_Run(self._mask(encodable(command)), runners, code, shown, state))

    async def _checked(
        self,
        found: Sequence[FoundCheck],
        before: Checkpoint | None,
        after: Checkpoint | None,
        ran_alone: bool,
    ) -> Checkpoint | None:
        """Gives the state of the files that a line's checks saw, and learns which they write."""
        is_first = all(each.is_first for each in found)
        if not all(each.is_last for each in found):
            return before if is_first else None  # as in `git stash && pytest && git stash pop`
        after = after or await self.state()
        changed = await self.changed(before, after) if is_first else {}
        for path, difference in changed.items():
            # Unless the check ran alone, the model may have edited an old file meanwhile.
            if not (is_source(path) or is_test_file(path)) and (
                ran_alone or difference.is_new_file
            ):
                self._reports.add(path)
        edits_source = any(is_source(path) and not changed[path].is_new_file for path in changed)
        if edits_source and any(each.runner.runs_tests for each in found):
            return before  # tests edit no source, so that was a fixer on their line, or the user
        return after if ran_alone else before

    def _add(self, run: _Run) -> None:
        """Puts a run in place of those that it repeats. A hidden result overrules no other."""
        for earlier in self._runs:
            earlier.runners = [
                old
                for old in earlier.runners
                if not any(
                    new == old or (run.exit_code is not None and new.covers(old))
                    for new in run.runners
                )
            ]
        self._runs = [*(each for each in self._runs if each.runners), run]

    async def _follow(
        self,
        session: Session,
        command: str,
        found: Sequence[FoundCheck],
        output: str,
        before: Checkpoint | None,
    ) -> None:
        """Records a check that has outlasted its call: as having no result yet, and at its end."""
        tail = bytearray(session.output.peek())

        def keep(data: bytes) -> None:
            tail.extend(data)
            del tail[:-_KEPT_BYTES]

        with contextlib.ExitStack() as stack:
            stack.callback(session.printed.subscribe(keep))
            await self._record(command, found, None, output, before, ran_alone=False)
            await asyncio.wait([session.child.exited])
        async with self._recording:
            output += await asyncio.to_thread(readable, bytes(tail))
            await self._record(command, found, _exit_code(session), output, before, ran_alone=False)


def _edited_tests(changed: Mapping[str, Difference]) -> tuple[str, ...]:
    """Lists the tests that were changed or removed. A new one weakens nothing."""
    old = (path for path, difference in changed.items() if not difference.is_new_file)
    return tuple(encodable(path) for path in sorted(old) if is_test_file(path))


def _exit_code(session: Session | None) -> int | None:
    """A check that was stopped has neither passed nor failed."""
    return None if session is None or session.exit_code in _STOPPED_CODES else session.exit_code


def _verdict(checks: Sequence[CheckRecord], has_changes: bool) -> Verdict:
    if any(each.exit_code for each in checks):
        return "failed"
    if not checks:
        return "unchecked" if has_changes else ""
    if any(each.exit_code is None for each in checks):
        return "unchecked"
    return "passed" if all(each.fresh for each in checks) else "stale"
