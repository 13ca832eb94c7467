"""Sums up what a turn changed, for its last line. Every function blocks."""

from collections.abc import Sequence

from tui_agent.base.text.visible import encodable
from tui_agent.changes.checkpoints.checkpoints import Checkpoints
from tui_agent.changes.checkpoints.coverage import is_remade, touched_since
from tui_agent.changes.checkpoints.manifest import UNKNOWN, Checkpoint
from tui_agent.changes.git.state import stored
from tui_agent.changes.git.words import what_was_done
from tui_agent.changes.review import changed_files
from tui_agent.changes.steps import Changes
from tui_agent.history.entries import ChangeSummary

_MOST_NAMED = 20
_MOST_COMPARED = 500  # of the files whose lines git cannot count


def summarise(
    checkpoints: Checkpoints,
    changes: Changes,
    start: Checkpoint,
    end: Checkpoint,
    uncovered: Sequence[str] = (),
) -> ChangeSummary:
    """Counts the files and lines of these changes, which lie between the two checkpoints."""
    store = checkpoints.store
    files = {path: each for path, each in changes.net().items() if each.old.oid or each.new.oid}
    counts = []
    others = dict(files)
    if files and start.tree != end.tree:
        lines = store.line_counts(start.tree, end.tree)
        for path, (old, new) in store.differences(start.tree, end.tree).items():
            oids = (old.oid if old else "", new.oid if new else "")
            if path in files and oids == (files[path].old.oid, files[path].new.oid):
                counts.append(lines[path])
                del others[path]
    for file in changed_files(checkpoints, others, most_compared=_MOST_COMPARED):
        counts.append((file.diff.added, file.diff.removed))
    return ChangeSummary(
        files=sum(each.old != UNKNOWN for each in files.values()),
        added=sum(added for added, _ in counts),
        removed=sum(removed for _, removed in counts),
        paths=tuple(map(encodable, list(files)[:_MOST_NAMED])),
        git=encodable(", ".join(_git_words(checkpoints, changes))),
        uncovered=tuple(map(encodable, uncovered[:_MOST_NAMED])),
    )


def uncovered_changes(
    checkpoints: Checkpoints, start: Checkpoint, end: Checkpoint, since_ns: int
) -> list[str]:
    """Returns what has changed since that time, of all that either checkpoint leaves out."""
    if not since_ns:
        return []
    paths = checkpoints.manifest(end).uncovered
    if start.git:  # the releases left out much that is covered now
        paths |= checkpoints.manifest(start).uncovered
    hidden = {str(path.relative_to(checkpoints.workspace)) for path in checkpoints.hidden}
    shown = (path for path in paths if path.rstrip("/") not in hidden)
    return touched_since(checkpoints.workspace, shown, since_ns)


def irreplaceable(checkpoints: Checkpoints, checkpoint: Checkpoint) -> list[str]:
    """Returns the files and folders that were left out for their size."""
    workspace = checkpoints.workspace
    return [
        path
        for path in sorted(checkpoints.manifest(checkpoint).uncovered)
        if (path.endswith("/") and not is_remade(workspace, path)) or (workspace / path).is_file()
        if workspace / path not in checkpoints.hidden
    ]


def _git_words(checkpoints: Checkpoints, changes: Changes) -> list[str]:
    words = []
    for root, chain in changes.by_root().items():
        old, new = (stored(checkpoints.store, each) for each in (chain[0].old, chain[-1].new))
        if known := new or old:
            place = "" if root.partition("/")[0] in (".", "..") else f" in {root}"
            done = what_was_done(known.checkout(checkpoints.workspace, root), old, new)
            words += [each + place for each in done]
    return words
