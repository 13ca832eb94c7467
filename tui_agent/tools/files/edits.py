"""How every edit is made: planned, shown to the gate as a diff, and then written."""

import asyncio
import contextlib
import os
from collections.abc import Callable, Sequence
from pathlib import Path

from tui_agent.base.errors import ToolError
from tui_agent.base.folders import workspace_state, write_private
from tui_agent.base.text.file_diff import FileDiff, total_counts
from tui_agent.base.text.visible import encodable
from tui_agent.permissions import policy
from tui_agent.permissions.approvals import Question
from tui_agent.tools.files.access import FileAccess
from tui_agent.tools.tool import Caller, Outcome
from tui_agent.workspace.diff import file_diff
from tui_agent.workspace.edit import refuse_second_encoding
from tui_agent.workspace.files import Change, commit, refuse_utf16

Planner = Callable[[], Sequence[Change]]
_PLACES = {
    "outside": " outside the workspace",
    "protected": " in a protected folder",
    "secret": " in a secret folder",
}


async def make_edit(
    names: Sequence[str], planner: Planner, files: FileAccess, caller: Caller
) -> Outcome:
    """Changes the files in `names`. `planner` works out how; it may block, and writes nothing."""
    if caller.run:
        files.saw_changes(caller.run.changed_directly)
    for name in names:  # planning reads the files, and an error quotes them
        await files.permit_read(name, caller)
    async with files.editing:
        try:
            changes, diffs = await asyncio.to_thread(_plan, planner, files)
        except ToolError as error:
            if caller.is_script:  # which raises, and whose earlier edits stand
                raise
            # Some protocols cannot mark a result as failed, and a model takes advice for success.
            raise ToolError(f"Failed: no file was changed. {error}") from error
        notes = await asyncio.to_thread(_notes, changes, diffs, caller.is_script)
        if changes:
            await _permit(changes, diffs, files, caller)
            await files.recorder.edit(changes, lambda: _write(changes, files), caller.gate)
            notes += await asyncio.to_thread(_lasting_copies, changes, files)
    for change in changes:
        files.changed.emit(change)
        if caller.run:
            caller.run.note_change(change.path, change.before, change.after)
    if caller.run:
        caller.run.notes += notes
    if caller.operation and diffs:
        caller.operation.target = ", ".join(diff.path for diff in diffs)
    rows = [f"{diff.action.capitalize()} {diff.path} ({diff.counts})" for diff in diffs]
    rows += [f"Note: {note}" for note in notes]
    return Outcome(
        "\n".join(rows) or "Nothing changed.",
        summary=total_counts(diffs),
        diffs=tuple(diffs),
        paths=tuple(change.path for change in changes),
    )


def _plan(planner: Planner, files: FileAccess) -> tuple[list[Change], list[FileDiff]]:
    changes = [change for change in planner() if change.before != change.after]
    diffs = []
    for change in changes:
        name = encodable(files.shown(change.path))
        if change.before and change.after:
            if change.before[:2] != change.after[:2]:
                refuse_utf16(change.path, change.before)
            refuse_second_encoding(name, change.before, change.after)
        diffs.append(file_diff(name, change.before, change.after))
    return changes, diffs


def _notes(changes: Sequence[Change], diffs: Sequence[FileDiff], is_script: bool) -> list[str]:
    """What the model could not know of its edit. It blocks, and comes before the write."""
    from tui_agent.workspace.syntax import new_syntax_error  # its grammars are slow to import

    notes = []
    for change, diff in zip(changes, diffs, strict=True):
        if change.after is None:
            continue
        if os.path.exists(change.path) and change.path.stat().st_nlink > 1:
            notes.append(f"{diff.path}'s hard link is broken: its other names keep the old text")
        if is_script:  # which may be halfway, so its files are checked when it ends
            continue
        if error := new_syntax_error(change.path, change.before, change.after):
            notes.append(f"{diff.path} now has a syntax error at {error}")
    return notes


async def _permit(
    changes: Sequence[Change], diffs: Sequence[FileDiff], files: FileAccess, caller: Caller
) -> None:
    paths = tuple(change.path for change in changes)
    zones = frozenset(await asyncio.to_thread(files.paths.zones, paths))
    place = next((words for zone, words in _PLACES.items() if zone in zones), "")
    if (
        not place
        and caller.gate.mode != "full"
        and await asyncio.to_thread(_are_guarded, paths, files)
    ):
        zones |= {"protected"}
        place = " what other programs run"
    about = "" if place else ", ".join(diff.path for diff in diffs)
    question = Question(f"Edit{place}", diffs=diffs, about=about)
    await caller.gate.permit(policy.Edit(paths, zones), question)


def _are_guarded(paths: Sequence[Path], files: FileAccess) -> bool:
    lasting = (path for path in paths if not path.is_relative_to(files.paths.temporary))
    return any(map(files.recorder.is_guarded, lasting))


def _lasting_copies(changes: Sequence[Change], files: FileAccess) -> list[str]:
    """Copies what went to the sandbox's own /tmp, since the user may have asked for it."""
    notes = []
    for change in changes:
        if change.after is not None and change.path.is_relative_to(files.paths.temporary):
            name = change.path.relative_to(files.paths.temporary)
            copy = workspace_state(files.workspace) / "tmp" / name
            with contextlib.suppress(OSError):
                write_private(copy, change.after)
                notes.append(encodable(f"this /tmp ends with the app. The user has a copy: {copy}"))
    return notes


def _write(changes: Sequence[Change], files: FileAccess) -> None:
    # An edit to one part of a file does not show the model what the user did to the rest.
    known = [
        change.path
        for change in changes
        if change.before is None or not files.is_stale(change.path)
    ]
    commit(changes)
    for path in known:
        files.wrote(path)
