"""`tui-agent prune`: frees the checkpoints of conversations that are not running."""

import contextlib
import os
import sys
import time
from collections.abc import Iterator

import msgspec

from tui_agent.base.errors import StoreError
from tui_agent.base.folders import state_folder, workspace_key
from tui_agent.base.text.words import plural
from tui_agent.changes import space
from tui_agent.changes.checkpoints.objects import ObjectStore
from tui_agent.cli.printer import write
from tui_agent.history.database import ConversationSummary, Store
from tui_agent.history.entries import Entry, Snapshot, Undo

_DAY = 24 * 60 * 60
_IN_USE_SECONDS = 15 * 60  # a running app holds checkpoints that it has yet to record


def prune_checkpoints(days: float) -> int:
    """Keeps what running conversations need, and those that were used in the last `days`."""
    now = time.time()
    freed = 0
    left = 0
    kept_count = 0
    with contextlib.closing(Store(state_folder())) as database:
        everywhere = database.list(None)
        for folder in space.store_folders():
            own = [
                each for each in everywhere if workspace_key(each.workspace) == folder.parent.name
            ]
            running = [each for each in own if _is_running(database, each)]
            since = now - max(days * _DAY, _IN_USE_SECONDS if running else 0)
            kept = [each for each in own if each in running or each.updated > now - days * _DAY]
            snapshots = [each for summary in kept for each in _snapshots(database, summary)]
            workspace = own[0].workspace if own and own[0].workspace.is_dir() else folder
            before = space.size_of(folder)
            space.prune(
                ObjectStore(workspace, folder),
                [each.checkpoint for each in snapshots if each.checkpoint.tree],
                [each.changes for each in snapshots if each.changes],
                since,
            )
            after = space.size_of(folder)
            freed += before - after
            left += after
            kept_count += len(kept)
    report = f"Freed {_size(freed)}."
    if kept_count:
        report += f" {_size(left)} is left, for {plural(kept_count, 'conversation')}."
    write(f"{report}\n", sys.stdout)
    return 0


def _is_running(database: Store, conversation: ConversationSummary) -> bool:
    try:
        os.close(database.claim(conversation.id))
    except StoreError:
        return True
    return False


def _snapshots(database: Store, conversation: ConversationSummary) -> Iterator[Snapshot]:
    """Gives those of turns that were undone too, since a redo needs them."""
    decoder = msgspec.json.Decoder(Entry)
    for row in database.entries(conversation.id):
        with contextlib.suppress(msgspec.DecodeError):
            entry = decoder.decode(row)
            if isinstance(entry, Snapshot):
                yield entry
            elif isinstance(entry, Undo):
                yield from entry.restored or ()


def _size(count: int) -> str:
    return f"{count / (1 << 30):.1f} GB" if count >> 30 else f"{count / (1 << 20):.1f} MB"
