"""`tui-agent list` and `tui-agent export`."""

import asyncio
import contextlib
import json
import sys
from pathlib import Path

import msgspec

from tui_agent.base.text.visible import one_line
from tui_agent.base.text.words import plural
from tui_agent.cli.printer import write
from tui_agent.engine import ConversationRow
from tui_agent.history.async_store import AsyncStore
from tui_agent.history.export import as_markdown
from tui_agent.history.journal import Journal
from tui_agent.host import listing
from tui_agent.models.provider_table import key_variables
from tui_agent.secrets.sources import Secrets
from tui_agent.settings.config import load_config


def print_list(workspace: Path, everywhere: bool, as_json: bool) -> int:
    """Lists the conversations of a workspace and its worktrees: those that run, then the rest."""
    rows = listing.running_rows(None if everywhere else workspace)
    try:
        rows = listing.with_stored(rows, workspace, everywhere)
    finally:
        # Even if the store cannot be read, as while an upgrade waits for these very hosts.
        for row in rows:
            line = json.dumps(msgspec.structs.asdict(row)) if as_json else _line(row, everywhere)
            write(f"{line}\n", sys.stdout)
    return 0


def print_export(conversation: str) -> int:
    async def export() -> str:
        async with contextlib.aclosing(AsyncStore()) as store:
            summary = await store.find(conversation)
            journal = await Journal.load(store, summary, claim=False)
        # What the user typed, and what an earlier release stored, has not been masked.
        config = load_config()
        secrets = Secrets(config.secrets, summary.workspace, key_variables(config))
        return await secrets.masked(as_markdown(journal))

    write(asyncio.run(export()), sys.stdout)
    return 0


def _line(row: ConversationRow, with_workspace: bool) -> str:
    columns = [row.id, row.when]
    if row.state:
        columns.append(f"[{row.limit_note or row.state}]")
    columns.append(row.title)
    if row.state == "idle" and row.sessions:
        columns.append(f"({plural(row.sessions, 'live session')})")
    if with_workspace:
        columns.append(one_line(row.workspace, 1000))
    elif row.worktree:
        columns.append(f"(worktree {row.worktree})")
    result = [
        row.ending,
        f"checks {row.verdict}" if row.verdict in ("passed", "failed", "stale") else row.verdict,
        f"{plural(row.files, 'file')} +{row.added} −{row.removed}" if row.files else "",
        row.price,
        "unread" if row.unread else "",
    ]
    if any(result):
        columns.append(" · ".join(filter(None, result)))
    return "  ".join(columns)
