"""Undo, redo, rewind and review, from what the recorder has put in the journal.

Going back has two steps. `plan` works out what would change and whose work that may be, so that
the user can be asked. `carry_out` then does it, unless something has changed meanwhile.
"""

import asyncio
import contextlib
from collections.abc import Collection, Sequence

from msgspec import Struct
from msgspec.structs import replace

from tui_agent.base.errors import AgentError, ToolError
from tui_agent.base.text.visible import encodable
from tui_agent.base.text.words import first_of
from tui_agent.changes import rollback
from tui_agent.changes.branch import BranchBase
from tui_agent.changes.checkpoints.async_checkpoints import AsyncCheckpoints
from tui_agent.changes.checkpoints.checkpoints import Checkpoints, Difference
from tui_agent.changes.checkpoints.coverage import is_remade
from tui_agent.changes.checkpoints.manifest import UNKNOWN, Checkpoint
from tui_agent.changes.review import ChangedFile, changed_files, plan_revert
from tui_agent.changes.rollback import Item, Rollback
from tui_agent.changes.steps import Changes
from tui_agent.conversation.undo import news
from tui_agent.conversation.undo.recorder import Recorder
from tui_agent.conversation.undo.summary import summarise, uncovered_changes
from tui_agent.conversation.undo.unfinished import Unfinished
from tui_agent.history import spans
from tui_agent.history.entries import ChangeSummary, Entry, Redo, Scope, Snapshot, Undo, requests_in
from tui_agent.history.journal import Journal
from tui_agent.loop import messages

_LISTED_FILES = 200
_REVERT = Undo(turns=0, conversation=False)


class UndoPlan(Struct, frozen=True):
    """What an undo or a redo would do."""

    entry: Undo | Redo
    version: int  # of the journal that it was made for
    request: str  # the user's first message among those that go or come back
    rollback: Rollback
    uncovered: Sequence[str] = ()  # what changed too, and no checkpoint covers
    missed: bool = False  # whether something ran with no checkpoint
    is_resumed: bool = False  # whether an earlier try was cut short
    spared: Sequence[str] = ()

    @property
    def files(self) -> list[str]:
        """The paths that would change. A repository's is that of its `.git`."""
        return [encodable(item.path) for item in self.rollback.items]

    @property
    def listed(self) -> list[Item]:
        """What the user must see first. After a failure that is all, since it may fail again."""
        items = self.rollback.items
        listed = (item for item in items if item.doubt or item.conflict or self.is_resumed)
        return sorted(listed, key=lambda item: (not item.conflict, not item.is_repository))

    @property
    def conflicts(self) -> list[str]:
        """The paths at which going back would certainly cost later work."""
        return [item.path for item in self.rollback.items if item.conflict]

    def sparing(self, paths: Collection[str]) -> "UndoPlan":
        spared = [encodable(path) for path in sorted(paths)]
        return replace(self, rollback=self.rollback.sparing(paths), spared=spared)


class Review(Struct, frozen=True):
    """The files that differ from an earlier state."""

    scope: Scope
    files: Sequence[ChangedFile]
    base: BranchBase | None = None
    uncovered: Sequence[str] = ()  # what changed too, and cannot be shown


class UndoManager:
    def __init__(self, checkpoints: Checkpoints, recorder: Recorder, journal: Journal) -> None:
        self.workspace = checkpoints.workspace
        self.recorder = recorder
        self._journal = journal
        self._checkpoints = checkpoints
        self._store = checkpoints.store
        self._in_thread = AsyncCheckpoints(checkpoints).run
        self._unfinished = Unfinished(self.workspace, journal)

    async def begin_turn(self) -> None:
        """Starts a turn in the journal. An undo that was cut short is given up."""
        await self.recorder.begin_turn()
        with contextlib.suppress(OSError):
            self._unfinished.forget()

    async def warnings(self) -> list[str]:
        """Tells of each undo in this workspace that was cut short."""
        return await asyncio.to_thread(self._unfinished.warnings)

    async def rewind_points(self) -> list[spans.RewindPoint]:
        turns = self._journal.turns()
        summaries = await self._in_thread(lambda: [self._summary(turn) for turn in turns])
        return spans.rewind_points(self._journal, summaries)

    async def plan(self, entry: Undo | Redo) -> UndoPlan:
        """Works out what the undo or redo would do, and changes nothing."""
        await self.recorder.caught_up()
        journal = self._journal
        is_redo = isinstance(entry, Redo)
        if isinstance(entry, Undo):
            turns = journal.last_turns(entry.turns)
            if not turns:
                raise AgentError("There is nothing to undo.")
            snapshots = spans.snapshots_in(turns) if entry.files else []
        elif journal.undone:
            turns = journal.undone[-1].removed
            snapshots = spans.snapshots_to_redo(journal.undone[-1])
        else:
            raise AgentError("There is nothing to redo.")
        version = journal.version
        uncovered = [path for each in snapshots for path in each.outside]
        uncovered += sum(spans.summaries_in(snapshots), ChangeSummary()).uncovered
        begun = await self._in_thread(lambda: self._unfinished.changes(is_redo))
        planned = await self._in_thread(lambda: self._plan(snapshots, begun, uncovered))
        if is_redo:  # the user has already judged these, and so only what came since counts
            planned = replace(planned, items=[item._replace(doubt="") for item in planned.items])
            uncovered = []
        return UndoPlan(
            entry,
            version,
            next(iter(requests_in(turns)), ""),
            planned,
            uncovered,
            missed=spans.missed_checkpoint(snapshots),
            is_resumed=begun is not None,
        )

    async def carry_out(self, plan: UndoPlan) -> dict[str, str]:
        """Restores the files, and then the messages. Returns each path that failed, with the cause.

        If one fails, the messages stay, so that the next try is at the same turn.
        """
        entry = plan.entry
        if isinstance(entry, Undo):
            command = "/undo" if entry == Undo() else "/rewind"
            entry = replace(entry, note=self._news_of(entry, plan))
            return await self._apply(entry, plan.rollback.changes, command)
        was_revert = not self._journal.undone[-1].undo.turns
        failures = await self._apply(entry, plan.rollback.changes, "/redo")
        if was_revert and not failures:
            await self._journal.add(messages.news(news.revert_taken_back(plan.files)))
        return failures

    def fork(self, turns: int) -> Journal:
        """Returns a new conversation that lacks the last turns. The files stay as they are."""
        fork = self._journal.fork(turns)
        if note := news.files_kept(self._journal.last_turns(turns)):
            fork.append(messages.news(note))
        return fork

    async def review(self, scope: Scope, since: str = "", commit: str = "") -> Review:
        """Compares the workspace with the start of the turn, the conversation or the branch.

        For the branch, `since` and `commit` are as `BranchBase` takes them.
        """
        if scope == "branch":
            return await self._in_thread(lambda: self._review_branch(since, commit))
        snapshots = self._snapshots_of(scope)
        return await self._in_thread(lambda: self._review_since(scope, snapshots))

    async def revert(self, review: Review, file: ChangedFile, hunk: str | None = None) -> str:
        """Takes back the change to one file, or only the hunk that has the header `hunk`.

        Returns what the model should be told. A redo reverses it.
        """
        checkpoints = self._checkpoints
        changes = await self._in_thread(lambda: plan_revert(checkpoints, file, hunk, review.base))
        for path, cause in (await self._apply(_REVERT, changes)).items():
            raise AgentError(f"Cannot restore {path}: {cause}.")
        return news.reverted(file.diff.path, hunk)

    async def changed_so_far(self) -> str:
        """Names the files that have changed since the conversation began, for a summary."""
        start = spans.first_checkpoint(self._journal.entries)
        if start is None:
            return ""
        checkpoints = self._checkpoints
        try:
            files = await self._in_thread(
                lambda: list(checkpoints.changed_files(start.checkpoint, checkpoints.take()))
            )
        except AgentError:
            return ""
        return f"Files changed so far: {first_of(files, _LISTED_FILES)}" if files else ""

    def _plan(
        self, snapshots: Sequence[Snapshot], begun: Changes | None, uncovered: Sequence[str]
    ) -> Rollback:
        if not snapshots:
            return Rollback()
        changes = spans.changes_in(self._checkpoints, snapshots, self._checkpoints.take)
        workspace = self.workspace
        # The releases noted nothing of what they left out, and that was every ignored file.
        left_out = [
            path
            for each in snapshots
            if each.when == "before" and not each.checkpoint.git
            for path in self._checkpoints.manifest(each.checkpoint).uncovered
            if not (workspace / path).exists()
        ]
        may_have_moved = any(not is_remade(workspace, path) for path in (*uncovered, *left_out))
        began_ns = _first_run_ns(snapshots) if may_have_moved else 0
        return rollback.plan_rollback(self._store, changes, begun, began_ns)

    def _news_of(self, entry: Undo, plan: UndoPlan) -> str:
        if not entry.files:
            return news.files_kept(self._journal.last_turns(entry.turns))
        told = [news.spared(plan.spared), *plan.rollback.remarks]
        if not entry.conversation:
            told.insert(0, news.files_restored(plan.files, plan.request))
        return " ".join(filter(None, told))

    async def _apply(
        self, entry: Undo | Redo, changes: Changes, command: str = ""
    ) -> dict[str, str]:
        def work() -> tuple[tuple[Snapshot, ...], dict[str, str]]:
            if not changes:
                return (), {}
            rollback.check_unchanged(self._store, changes)
            record = Snapshot("edit", changes=self._store.write_record(changes))
            if command:
                self._unfinished.begin(command, changes)
            return (record,), rollback.carry_out(self._store, changes)

        async with self.recorder.paused(changes):
            restored, failures = await self._in_thread(work)
            if failures:
                self._checkpoints.distrust()
                return {encodable(path): encodable(cause) for path, cause in failures.items()}
            if isinstance(entry, Undo):
                entry = replace(entry, restored=restored)
            await self._journal.add_once_stored(entry)
            await self._in_thread(self._unfinished.forget)
        return {}

    def _snapshots_of(self, scope: Scope) -> list[Snapshot]:
        """Returns those of the conversation, or those from the last turn with changes on."""
        found: list[Snapshot] = []
        if scope == "conversation":
            return spans.snapshots_in(self._journal.entries)
        for turn in reversed(self._journal.turns()):
            snapshots = spans.snapshots_in(turn)
            found = snapshots + found
            start = spans.first_checkpoint(snapshots)
            ending = "end" if start and start.when == "start" else "after"
            end = next((each for each in snapshots if each.when == ending), None)
            if start and (not end or end.summary or end.checkpoint.tree != start.checkpoint.tree):
                return found
        return []

    def _review_since(self, scope: Scope, snapshots: Sequence[Snapshot]) -> Review:
        start = spans.first_checkpoint(snapshots)
        if start is None:
            return Review(scope, ())
        checkpoints = self._checkpoints
        now = checkpoints.take()
        differences = checkpoints.compare(start.checkpoint, now)
        # A file tool's edit is on record wherever the file lies.
        edits = [each for each in snapshots if each.when == "edit"]
        is_covered = checkpoints.manifest(now).covers
        for path, (old, _) in spans.changes_in(checkpoints, edits, checkpoints.take).net().items():
            is_elsewhere = path.startswith("/") or not is_covered(path)
            if is_elsewhere and (state := self._store.keep(path)) not in (old, UNKNOWN):
                differences[path] = Difference(old, state)
        uncovered = uncovered_changes(checkpoints, start.checkpoint, now, _first_run_ns(snapshots))
        files = changed_files(checkpoints, dict(sorted(differences.items())))
        return Review(scope, files, uncovered=[encodable(path) for path in uncovered])

    def _review_branch(self, since: str, commit: str) -> Review:
        base = BranchBase(self.workspace, since, commit)
        if commit:
            differences = base.compare_commits()
        else:
            differences = base.compare(self._checkpoints, self._checkpoints.take())
        return Review("branch", changed_files(self._checkpoints, differences, base), base=base)

    def _summary(self, turn: Sequence[Entry]) -> ChangeSummary:
        ends: list[Checkpoint] = [each.checkpoint for each in spans.snapshots_in(turn)[:2]]
        if len(ends) == 2 and all(each.tree and not each.manifest for each in ends):
            # The first release noted no summary. A turn is listed even if its checkpoints are lost.
            with contextlib.suppress(ToolError):
                pair = spans.snapshots_in(turn)[:2]
                changes = spans.changes_in(self._checkpoints, pair, self._checkpoints.take)
                return summarise(self._checkpoints, changes, ends[0], ends[1])
        return spans.turn_summary(turn)


def _first_run_ns(snapshots: Sequence[Snapshot]) -> int:
    return next((each.time_ns for each in snapshots if each.when == "before"), 0)
