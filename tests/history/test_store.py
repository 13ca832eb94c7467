import asyncio
import contextlib
import errno
import fcntl
import json
import os
import random
import shutil
import sqlite3
import subprocess
import time
from pathlib import Path

import pytest

from tests.support.agents import driving
from tests.support.helpers import COMMAND, runs, wait_until
from tests.support.server import Say
from tui_agent import ToolResult, UserMessage
from tui_agent.base.errors import StoreError
from tui_agent.base.folders import private, state_folder
from tui_agent.base.text.as_json import to_json
from tui_agent.history import database
from tui_agent.history.async_store import AsyncStore
from tui_agent.history.database import Store
from tui_agent.history.journal import Journal
from tui_agent.loop.events import MessageAdded

FIRST_FORMAT = Path(__file__).with_name("format-1.db")


def stored_types():
    with contextlib.closing(sqlite3.connect(state_folder() / "conversations.db")) as db:
        return [
            json.loads(row[0])["type"]
            for row in db.execute("SELECT json FROM entries ORDER BY position")
        ]


def without_new_fields(value, stored):
    """Drops the fields that were added to a record after `stored` was written."""
    if isinstance(stored, dict):
        return {key: without_new_fields(value[key], stored[key]) for key in stored}
    if isinstance(stored, list):
        return [without_new_fields(*pair) for pair in zip(value, stored, strict=True)]
    return value


def stored_messages():
    return [kind for kind in stored_types() if kind in ("user", "assistant", "tool")]


async def test_each_thing_is_stored_before_the_next_begins(workspace):
    seen = []

    def after_looking(reply):
        def answer(_):
            seen.append(stored_messages())
            return reply

        return answer

    log = state_folder() / "conversations.db-wal"
    count = f"grep -ac 'mark''er of the reply' {log} # marker of the reply"
    async with driving(workspace, after_looking(runs(count)), after_looking("done")) as driver:
        await driver.say()
    assert seen == [["user"], ["user", "assistant", "tool"]]
    assert "code 0" in driver.results[0]


async def test_a_result_is_stored_before_a_front_end_hears_of_it(workspace):
    seen = []

    def look(event):
        if isinstance(event, MessageAdded) and isinstance(event.message, ToolResult):
            seen.append(stored_messages())

    async with driving(workspace, runs("true"), "done") as driver:
        driver.engine.events.subscribe(look)
        await driver.say()
    assert seen == [["user", "assistant", "tool"]]


def test_only_the_user_can_read_the_store():
    with contextlib.closing(Store(state_folder())) as store:
        assert store.path.stat().st_mode & 0o077 == 0
        assert state_folder().stat().st_mode & 0o077 == 0


@pytest.mark.slow
def test_after_kill_9_at_any_moment_every_call_has_one_result(server, workspace):
    calls = [("exec_command", {"cmd": "echo a"}), ("write_file", {"path": "f", "content": "x"})]
    command = [COMMAND, "run", "--base-url", server.url, "-m", "m"]
    command += ["-C", workspace, "--mode", "full"]
    server.fallback = lambda _: Say(f"<eval>{len(server.requests)}</eval>", calls)
    chance = random.Random(7)
    attempts = range(int(os.environ.get("TUI_AGENT_TEST_ROUNDS", "2")))
    for attempt in attempts:
        target = len(server.requests) + chance.randint(1, 3)
        resume = ["-c"] if attempt else []
        arguments = [*command, *resume, f"message {attempt}"]
        with subprocess.Popen(arguments, stdin=subprocess.DEVNULL) as run:
            wait_until(lambda: len(server.requests) >= target)  # noqa: B023
            time.sleep(chance.random() * 0.03)  # not a wait: this picks the moment
            run.kill()
    server.fallback = "the end"
    assert subprocess.run([*command, "-c", "last"], stdin=subprocess.DEVNULL).returncode == 0
    messages = server.requests[-1].body["messages"]
    asked = [call["id"] for message in messages for call in message.get("tool_calls", ())]
    answered = [message["tool_call_id"] for message in messages if message["role"] == "tool"]
    assert asked
    assert asked == answered
    assert all(f"message {attempt}" in server.requests[-1].text for attempt in attempts)


async def test_two_instances_run_at_once_but_not_in_one_conversation(workspace):
    async with driving(workspace, "one") as first, driving(workspace, "two") as second:
        ends = await asyncio.gather(first.say(), second.say())
        with pytest.raises(StoreError, match="open in another tui-agent"):
            async with driving(workspace, resume=ends[0].conversation):
                pass
    async with driving(workspace, resume=ends[0].conversation) as resumed:
        assert [message.text for message in resumed.journal.context] == ["go", "one"]


@pytest.mark.parametrize("trouble", ["damaged", "newer", "another program"])
def test_a_database_that_cannot_be_used_is_left_as_it_is(trouble):
    path = private(state_folder()) / "conversations.db"
    if trouble == "damaged":
        path.write_bytes(b"not a database" * 999)
    else:
        with contextlib.closing(sqlite3.connect(path)) as db:
            db.execute(
                "PRAGMA user_version = 99" if trouble == "newer" else "CREATE TABLE other (x)"
            )
    before = path.read_bytes()
    with pytest.raises(StoreError, match=trouble):
        Store(state_folder())
    assert path.read_bytes() == before


async def test_a_full_disk_stops_the_turn_and_loses_nothing(workspace):
    async def limit_pages(count):
        pragma = f"PRAGMA max_page_count = {count}"
        await driver.journal._store.use(lambda store: store._db.execute(pragma).fetchall())

    async with driving(workspace, "one", "two") as driver:
        await driver.say("first")
        await limit_pages(1)
        end = await driver.say("big " * 9999)
        assert (end.reason, len(driver.requests)) == ("failed", 1)
        assert "disk is full" in end.error
        await limit_pages(99999)
        await driver.say("again")
    assert stored_types().count("user") == 3


async def test_a_message_that_is_not_utf_8_is_stored(workspace):
    async with driving(workspace, "half a pair: \ud83d") as driver:
        assert (await driver.say("caf\udce9")).reason == "done"


def test_a_migration_keeps_what_was_stored(monkeypatch):
    shutil.copy(FIRST_FORMAT, private(state_folder()) / "conversations.db")
    monkeypatch.setattr(
        database,
        "MIGRATIONS",
        (*database.MIGRATIONS, ("ALTER TABLE conversations ADD COLUMN later",)),
    )
    for _ in range(2):
        with contextlib.closing(Store(state_folder())) as store:
            assert store.find("f1000001").title == "Rename it"


async def test_the_first_format_opens_whole():
    """The fixture holds every kind of entry, and must never be made again."""
    shutil.copy(FIRST_FORMAT, private(state_folder()) / "conversations.db")
    async with contextlib.aclosing(AsyncStore()) as async_store:
        journal = await Journal.load(async_store, await async_store.find("f1000001"), claim=False)
        rows = await async_store.use(lambda store: store.entries("f1000001"))
    kept = [
        json.loads(row) for row in rows if json.loads(row)["type"] not in ("spent", "undo", "redo")
    ]
    read = [json.loads(to_json(entry)) for entry in journal.entries]
    assert without_new_fields(read, kept) == kept
    assert len({json.loads(row)["type"] for row in rows}) == 11 and journal.cost.dollars == 0.25
    assert isinstance(journal.context[0], UserMessage) and journal.context[0].kind == "summary"
    (script,) = journal.scripts()
    assert (script.operations[0].kind, script.changes[0].path, script.output) == (
        "edit",
        "a.py",
        "done\n",
    )


def test_a_migration_waits_until_older_processes_have_closed_the_store(monkeypatch, tmp_path):
    older = Store(tmp_path / "state")
    step = ("ALTER TABLE conversations ADD COLUMN later",)
    monkeypatch.setattr(database, "MIGRATIONS", (*database.MIGRATIONS, step))

    with pytest.raises(StoreError, match="must wait"):
        Store(tmp_path / "state")
    older.close()
    Store(tmp_path / "state").close()


def test_locks_are_taken_as_nfs_requires(tmp_path, monkeypatch):
    flock = fcntl.flock

    def as_on_nfs(file, operation):
        descriptor = file if isinstance(file, int) else file.fileno()
        access = fcntl.fcntl(descriptor, fcntl.F_GETFL) & os.O_ACCMODE
        refused = os.O_RDONLY if operation & fcntl.LOCK_EX else os.O_WRONLY
        if access == refused and not os.path.isdir(descriptor):  # a folder's lock is local
            raise OSError(errno.EBADF, "Bad file descriptor")
        flock(file, operation)

    monkeypatch.setattr(fcntl, "flock", as_on_nfs)
    with contextlib.closing(Store(tmp_path / "nfs")) as store:
        os.close(store.claim("abc"))
        store.append("abc", tmp_path, "title", 0, ["{}"])
        assert store.entries("abc") == ["{}"]


def test_a_second_machine_is_refused_until_the_first_has_closed(tmp_path, monkeypatch):
    with contextlib.closing(Store(tmp_path / "nfs")) as first:
        Store(tmp_path / "nfs").close()
        first.append("abc", tmp_path, "title", 0, ["{}"])
        monkeypatch.setattr("tui_agent.history.database._this_machine", lambda: b"another")
        with pytest.raises(StoreError, match="Another machine"):
            Store(tmp_path / "nfs")
    with contextlib.closing(Store(tmp_path / "nfs")) as second:
        assert second.entries("abc") == ["{}"]
