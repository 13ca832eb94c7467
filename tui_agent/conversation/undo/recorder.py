"""Records who changes what, so that undo takes back the agent's work and not the user's.

A file tool's edit is noted as it is made. What a process does is known only from the checkpoints
before and after it. The time between those two is a *span*, which lasts for as long as a call that
started a process is under way, or one of the agent's processes is alive.
"""

import asyncio
import contextlib
import os
import time
from collections.abc import AsyncIterator, Callable, Collection, Coroutine, Sequence
from pathlib import Path
from typing import Any, TypeVar

from tui_agent.base.errors import StoreError, ToolError
from tui_agent.base.paths import from_workspace
from tui_agent.base.tasks import Tasks
from tui_agent.base.text.file_diff import FileDiff
from tui_agent.base.text.visible import encodable
from tui_agent.changes import space
from tui_agent.changes.checkpoints.async_checkpoints import cause_of
from tui_agent.changes.checkpoints.checkpoints import Checkpoints
from tui_agent.changes.checkpoints.manifest import Checkpoint
from tui_agent.changes.review import changed_files
from tui_agent.changes.steps import Changes, Step, changes_between, steps_of
from tui_agent.conversation.undo.known_files import KnownFiles
from tui_agent.conversation.undo.set_aside import SetAside
from tui_agent.conversation.undo.summary import irreplaceable
from tui_agent.conversation.undo.turn_record import TurnRecord
from tui_agent.history.entries import Snapshot, TurnStart
from tui_agent.history.journal import Journal
from tui_agent.history.spans import IN_A_COMMAND, snapshots_in
from tui_agent.loop.events import Notice
from tui_agent.machine.machine import Machine
from tui_agent.permissions.gate import Gate
from tui_agent.sandbox.guarantees import WRITING_GIT, Confinement
from tui_agent.terminal.session import Session
from tui_agent.tools.tool import Caller, Next, Outcome, Use
from tui_agent.workspace.checkouts import Checkout
from tui_agent.workspace.files import Change

T = TypeVar("T")
_POLL_SECONDS = 2
_MOST_DIFFS = 500  # of one command's, for the screen


class Recorder:
    """Watches one conversation's work. `gate` is the main agent's."""

    def __init__(
        self,
        checkpoints: Checkpoints,
        known_files: KnownFiles,
        machine: Machine,
        journal: Journal,
        gate: Gate,
        notify: Callable[[Notice], None],
        tell_model: Callable[[str], None],
    ) -> None:
        self.is_ending_turn = False
        self._checkpoints = checkpoints
        self._known_files = known_files
        self._guard = SetAside(checkpoints, machine.paths, gate, notify, tell_model, self._keep)
        self._machine = machine
        self._journal = journal
        self._gate = gate
        self._notify = notify
        self._lock = asyncio.Lock()  # held by whatever takes a checkpoint and records it
        self._work = Tasks()
        self._polling = Tasks()
        self._calls = 0  # under way, which keep the span open
        self._processes = 0  # that are no sessions, or not yet
        self._span: Snapshot | None = None  # its "before"
        self._shielded: tuple[Checkout, ...] = ()  # from all that runs
        self._edits: list[Step] = []  # in the span
        self._written: set[str] = set()  # in the span, by scripts
        self._unshown = Changes()
        self._has_measured = False
        self._turn = TurnRecord(self._checkpoints, journal, notify)
        self._stop_watching = machine.sessions.changed.subscribe(self._on_session_changed)
        self._taking_over = self._work.start(self._locked(self._take_over()))

    # The turn

    async def begin_turn(self) -> None:
        """Puts the turn's start in the journal. What sessions did before it is the last turn's."""
        await self.caught_up()
        async with self._lock:
            checkpoint = await self._end_span()
            self._journal.append(TurnStart())
            self._turn = TurnRecord(self._checkpoints, self._journal, self._notify)
            self._turn.is_running = True
            if checkpoint:
                await self._begin_span(checkpoint)
            elif self._guard.is_armed:
                await self._watch(is_recorded=True, is_guarded=True)

    def prepare(self) -> None:
        """Begins the turn's first checkpoint. Call it when the first request is out."""

        def note(first: asyncio.Task[Checkpoint | None]) -> None:
            if not first.cancelled():
                self._known_files.turn_began(first.result())

        self._turn.prepare(self._work).add_done_callback(note)

    async def end_turn(self) -> None:
        """Takes the turn's last checkpoint, and notes what the turn changed."""
        self.is_ending_turn = True
        try:
            async with self._lock:
                turn = self._turn
                turn.is_running = False
                was_open = self._span is not None
                checkpoint = await self._end_span()
                if turn.start:
                    checkpoint = checkpoint or await self._take()
                    if checkpoint:
                        await self._note_end(checkpoint)
                if was_open:
                    await self._begin_span(checkpoint)
                    await self._settle(looks=False)
        finally:
            self.is_ending_turn = False

    async def aclose(self) -> None:
        self._stop_watching()
        self._polling.cancel()
        if not self._span:
            self._checkpoints.cancel()
            self._notify = lambda _: None
        async with self._lock:
            await self._end_span()
            await self._guard.check()
            await self._guard.aclose()
        await self._work.wait()

    # What processes and file tools report

    async def record_changes(self, use: Use, caller: Caller, proceed: Next) -> Outcome:
        """The step that ends the span once a call is over, and with it has the guard look."""
        if caller.ahead:
            return await proceed(use, caller)
        runs = use.tool.kind in ("command", "input", "script")
        self._calls += 1
        try:
            outcome = await proceed(use, caller)
            workspace = self._checkpoints.workspace
            self._written.update(from_workspace(workspace, path) for path in outcome.written)
            return outcome
        finally:
            self._calls -= 1
            if self._calls and runs:  # a script's call, after which the script goes on
                await self._locked(self._guard.check())
            elif self._is_watching:
                await self._locked(self._settle(looks=runs))

    @contextlib.asynccontextmanager
    async def watching(self, confinement: Confinement, gate: Gate | None) -> AsyncIterator[None]:
        """As `before_process`, for a process that ends or becomes a session within the block."""
        self._processes += 1
        try:
            await self.before_process(confinement, gate)
            yield
        finally:
            self._processes -= 1
            if self._is_watching and not self._is_held:
                await self._locked(self._settle(looks=False))

    async def before_process(self, confinement: Confinement, gate: Gate | None) -> None:
        """Returns once what a process is about to do can be taken back.

        If it cannot be, `gate` asks the user. With no gate the process is only guarded.
        """
        if confinement == "read-only":
            return
        context = self._gate.context
        is_approved = confinement == "none" and context.sandboxed
        is_guarded = context.mode != "full" and not is_approved
        is_recorded = gate is not None and self._turn.is_running
        if is_recorded:
            await self._turn.wait_for_start(self._work)
        await self._locked(self._watch(is_recorded, is_guarded, confinement in WRITING_GIT))
        if gate and is_recorded and not self._span:
            await self._turn.go_on_uncovered(gate)

    async def edit(self, changes: Sequence[Change], write: Callable[[], None], gate: Gate) -> None:
        """Makes a file tool's changes with `write`, which blocks, and records them."""
        temporary = self._machine.paths.temporary
        lasting = [change for change in changes if not change.path.is_relative_to(temporary)]
        await self._turn.wait_for_start(self._work)
        try:
            steps = await asyncio.to_thread(steps_of, self._checkpoints.store, lasting)
        except (ToolError, OSError) as error:
            self._turn.trouble = cause_of(error)
            await self._turn.go_on_uncovered(gate)
            steps = []
        await self._locked(self._write(steps, write))

    async def irreplaceable(self) -> list[str]:
        """Gives what checkpoints leave out, and no tool can make again."""
        await self._turn.wait_for_start(self._work)
        checkpoint = await self._take()
        if checkpoint is None:
            return []
        return await self._turn.attempt(lambda: irreplaceable(self._checkpoints, checkpoint)) or []

    def is_guarded(self, path: Path) -> bool:
        """Whether other programs run this file. It blocks."""
        return self._guard.covers(path)

    # For undo, and the screen

    async def caught_up(self) -> None:
        """Returns once the journal has all that has been seen so far."""
        await asyncio.shield(self._taking_over)
        await self._locked(self._settle(looks=False))

    async def new_diffs(self, skip: Collection[str]) -> list[FileDiff]:
        """Returns what processes have changed since the last call."""
        async with self._lock:
            unshown, self._unshown = self._unshown.net(), Changes()
            wanted = {path: each for path, each in unshown.items() if path not in skip}
            if not wanted:
                return []
            files = await self._turn.attempt(
                lambda: changed_files(self._checkpoints, wanted, most_compared=_MOST_DIFFS)
            )
            return [file.diff for file in files or ()]

    @contextlib.asynccontextmanager
    async def paused(self, changes: Changes) -> AsyncIterator[None]:
        """Keeps the changes that an undo makes from being taken for a running session's."""
        async with self._lock:
            was_open = self._span is not None
            await self._end_span()
            try:
                yield
                if self._turn.is_running:  # a revert
                    self._turn.changes.append(changes)
            finally:
                self._known_files.undone(changes)
                if was_open:
                    await self._begin_span(await self._take())
                if self._guard.is_armed:
                    await self._arm()

    # Spans. What changes one needs the lock.

    @property
    def _is_watching(self) -> bool:
        return self._span is not None or self._guard.is_armed

    @property
    def _is_held(self) -> bool:
        """Whether something may run that the machine does not know as work."""
        return bool(self._processes or (self._calls and (self._span or self._turn.is_missed)))

    async def _locked(self, work: Coroutine[Any, Any, T]) -> T:
        """Does work under the lock, and to its end, even if the caller is interrupted."""

        async def run() -> T:
            async with self._lock:
                return await work

        return await asyncio.shield(self._work.start(run()))

    async def _watch(self, is_recorded: bool, is_guarded: bool, writes_git: bool = False) -> None:
        if writes_git:
            shielded: tuple[Checkout, ...] = ()
        elif self._is_watching:
            shielded = self._shielded
        else:
            shielded = await self._machine.shielded_checkouts()
        begins_span = is_recorded and not self._span
        begins_guard = is_guarded and not self._guard.is_armed
        if begins_span or begins_guard or shielded != self._shielded:
            await self._start_afresh(is_recorded, is_guarded, shielded)

    async def _start_afresh(
        self, is_recorded: bool, is_guarded: bool, shielded: tuple[Checkout, ...]
    ) -> None:
        self._shielded = shielded
        await self._guard.check()
        if is_recorded or self._span:
            await self._begin_span(await self._end_span() or await self._take())
        if is_guarded or self._guard.is_armed:
            await self._arm()
        self._keep_polling()

    async def _arm(self) -> None:
        await self._guard.arm(self._span.checkpoint if self._span else None, self._shielded)

    async def _settle(self, looks: bool = True) -> None:
        """Ends the watch once nothing runs. Until then, it `looks` at what has changed."""
        if self._is_held or not self._is_watching:
            return
        # In this order, so that nothing can change between the last look and the end of the watch.
        has_work = await self._machine.has_work()
        shielded = await self._machine.shielded_checkouts() if has_work else self._shielded
        if shielded != self._shielded:
            await self._start_afresh(is_recorded=False, is_guarded=False, shielded=shielded)
        elif self._span and (looks or not has_work):
            checkpoint = await self._end_span()
            if has_work:
                await self._begin_span(checkpoint)
        else:
            await self._guard.check()
        if not has_work:
            self._guard.disarm()

    async def _begin_span(self, checkpoint: Checkpoint | None) -> None:
        if checkpoint is None:
            return
        turn = self._turn
        turn.start_at(checkpoint)
        workspace = self._checkpoints.workspace
        roots = tuple(encodable(os.path.relpath(each.root, workspace)) for each in self._shielded)
        before = Snapshot("before", checkpoint, time.time_ns(), shielded=roots)
        try:
            await self._journal.add(before)
        except StoreError as error:
            turn.trouble = cause_of(error)
            return
        self._span = before
        turn.first_run_ns = turn.first_run_ns or before.time_ns
        self._keep_polling()

    async def _end_span(self) -> Checkpoint | None:
        """Returns the checkpoint at which the span ended, if one was open."""
        before = self._span
        if before is None:
            return None
        checkpoint = await self._take()
        if await self._guard.check(checkpoint):
            checkpoint = await self._take()
        edits, written = self._edits, self._written
        self._span, self._edits, self._written = None, [], set()
        if checkpoint is None:  # the next checkpoint will stand in for it
            return None
        own = tuple(sorted(map(encodable, written)))
        self._journal.append(Snapshot("after", checkpoint, own=own))
        if checkpoint == before.checkpoint and not edits:
            return checkpoint
        with contextlib.suppress(StoreError):  # it is kept for the next try
            await self._journal.save()
        span = (self._checkpoints, before.checkpoint, checkpoint, IN_A_COMMAND)
        changes = await self._turn.attempt(
            lambda: changes_between(*span, edits, own, before.shielded)
        )
        if changes:
            self._turn.changes.append(changes)
            if self._turn.is_running:
                unknown = tuple(step for step in changes.files if step.doubt)
                self._unshown = Changes.joined([self._unshown, Changes(unknown)])
        so_far = Changes.joined(self._turn.changes)
        await self._turn.attempt(lambda: space.trim_copies(self._checkpoints.store, so_far))
        return checkpoint

    async def _write(self, steps: list[Step], write: Callable[[], None]) -> None:
        """The record comes first, since undo passes over a step that never happened."""
        await self._note(steps)
        try:
            await asyncio.to_thread(write)
        except (ToolError, OSError):
            await self._note([Step(step.path, step.new, step.old) for step in steps])
            raise
        await self._guard.accept(steps)

    async def _keep(self, steps: list[Step], write: Callable[[], None]) -> None:
        await self._locked(self._write(steps, write))

    async def _note(self, steps: list[Step]) -> None:
        if not steps:
            return
        changes = Changes(tuple(steps))
        record = await asyncio.to_thread(self._checkpoints.store.write_record, changes)
        if self._span:
            self._edits += steps
        else:
            self._turn.changes.append(changes)
        await self._journal.add(Snapshot("edit", changes=record))

    def _keep_polling(self) -> None:
        if not self._polling:
            self._polling.start(self._poll())

    async def _poll(self) -> None:
        """A session may write a guarded file at any time, and no event tells of a daemon's end."""
        while self._is_watching:
            await asyncio.sleep(_POLL_SECONDS)
            await self._locked(self._guard.check() if self._is_held else self._settle(looks=False))

    def _on_session_changed(self, session: Session) -> None:
        if not session.live and not session.origin.by_user and self._is_watching:
            self._work.start(self._locked(self._settle()))

    async def _take_over(self) -> None:
        """Ends a span that a crash left open, and guards the sessions of another conversation."""
        taken = [each for each in snapshots_in(self._journal.entries) if each.checkpoint.tree]
        if taken and taken[-1].when == "before" and (checkpoint := await self._take()):
            self._journal.append(Snapshot("end", checkpoint))
            with contextlib.suppress(StoreError):
                await self._journal.save()
        if self._gate.mode != "full" and await self._machine.has_work():
            await self._watch(is_recorded=False, is_guarded=True)

    async def _note_end(self, checkpoint: Checkpoint) -> None:
        self._known_files.turn_ended(checkpoint)
        self._unshown = Changes()
        await self._turn.end_at(checkpoint)
        if not self._has_measured:
            self._has_measured = True
            self._work.start(self._suggest_pruning())

    async def _suggest_pruning(self) -> None:
        taken = await self._turn.attempt(lambda: space.space_taken(self._checkpoints.store))
        if taken and taken > space.WORTH_PRUNING:
            size = f"{taken / (1 << 30):.1f} GB"
            self._notify(Notice(f"Checkpoints take {size}. `tui-agent prune` frees them."))

    async def _take(self) -> Checkpoint | None:
        return await self._turn.attempt(self._checkpoints.take)
