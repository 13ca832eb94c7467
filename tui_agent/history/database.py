"""One SQLite database of conversations, each a list of entries that is only ever added to.

The store knows nothing of what an entry means. Its methods block: call them from one thread at a
time.
"""

import contextlib
import fcntl
import itertools
import os
import sqlite3
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import BinaryIO

from msgspec import Struct

from tui_agent.base.errors import StoreError
from tui_agent.base.folders import private
from tui_agent.base.locks import locked, try_lock

APPLICATION_ID = 0x74756961

# Entry N takes a database from version N to N + 1. A released entry never changes.
MIGRATIONS: tuple[tuple[str, ...], ...] = (
    (
        f"PRAGMA application_id = {APPLICATION_ID}",
        """CREATE TABLE conversations (
            id TEXT PRIMARY KEY, workspace BLOB NOT NULL, title TEXT NOT NULL, updated REAL NOT NULL
        )""",
        "CREATE INDEX conversations_by_workspace ON conversations (workspace, updated)",
        """CREATE TABLE entries (
            conversation TEXT NOT NULL REFERENCES conversations,
            position INTEGER NOT NULL,
            json TEXT NOT NULL,
            PRIMARY KEY (conversation, position)
        )""",
    ),
)

_UPSERT_CONVERSATION = """
    INSERT INTO conversations (id, workspace, title, updated) VALUES (?, ?, ?, ?)
    ON CONFLICT (id) DO UPDATE SET
        updated = excluded.updated,
        title = CASE title WHEN '' THEN excluded.title ELSE title END
"""
_SELECT_VERSION = """
    SELECT user_version, application_id, (SELECT count(*) FROM sqlite_master)
    FROM pragma_user_version, pragma_application_id
"""


class ConversationSummary(Struct, frozen=True):
    id: str
    workspace: Path
    title: str
    updated: float

    @property
    def when(self) -> str:
        return time.strftime("%Y-%m-%d %H:%M", time.localtime(self.updated))


def holder_of(folder: Path, conversation: str) -> int | None:
    """Gives the id of the process that has a conversation open, if one does."""
    path = folder / "locks" / conversation
    with contextlib.suppress(OSError, ValueError):
        lock = try_lock(path)
        if lock is None:
            return int(path.read_bytes())
        os.close(lock)
    return None


def _this_machine() -> bytes:
    """Identifies the running kernel. Outside Linux, all machines count as one."""
    try:
        return Path("/proc/sys/kernel/random/boot_id").read_bytes()
    except OSError:
        return b"unknown"


def _keep_to_this_machine(path: Path) -> BinaryIO:
    """Keeps other machines out while the file that it gives is open.

    SQLite's write-ahead log is indexed in shared memory, so two machines on NFS would damage it.
    """
    machine = _this_machine()
    with contextlib.ExitStack() as on_failure:
        file = on_failure.enter_context(path.open("a+b", buffering=0))
        with contextlib.suppress(BlockingIOError):  # it is in use, and names its machine
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            if path.read_bytes() != machine:
                file.truncate(0)
                file.write(machine)
        fcntl.flock(file, fcntl.LOCK_SH)
        if path.read_bytes() != machine:
            raise StoreError(
                f"Another machine is using the conversations in {path.parents[1]}. "
                "End tui-agent there, or set XDG_STATE_HOME to a folder of this machine's own."
            )
        on_failure.pop_all()
    return file


class Store:
    """The database in `folder`, which is made or migrated as it is opened."""

    def __init__(self, folder: Path) -> None:
        self.path = folder / "conversations.db"
        self._locks = folder / "locks"
        self._in_use: BinaryIO | None = None
        with self._errors():
            private(folder)
            if not self.path.exists():  # SQLite gives its other files the same mode
                os.close(os.open(self.path, os.O_CREAT | os.O_RDWR, 0o600))
            self._machine_lock = _keep_to_this_machine(private(self._locks) / "machine")
            self._db = sqlite3.connect(
                self.path, timeout=10, isolation_level=None, check_same_thread=False
            )
            try:
                self._migrate()
            except BaseException:
                self.close()
                raise

    def close(self) -> None:
        self._db.close()
        self._machine_lock.close()
        if self._in_use:
            self._in_use.close()

    def list(self, workspace: Path | None) -> Sequence[ConversationSummary]:
        """Returns the conversations of one workspace, or of all, newest first."""
        if workspace is None:
            return self._summaries("TRUE")
        return self._summaries("workspace = ?", os.fsencode(workspace))

    def find(self, conversation: str) -> ConversationSummary | None:
        return next(iter(self._summaries("id = ?", conversation)), None)

    def entries(self, conversation: str) -> Sequence[str]:
        query = "SELECT json FROM entries WHERE conversation = ? ORDER BY position"
        with self._errors():
            return [row[0] for row in self._db.execute(query, (conversation,))]

    def last_entry(self, conversation: str, *tags: str) -> str | None:
        """Returns the latest entry that is of one of these kinds, without reading earlier ones."""
        kinds = " OR ".join("json LIKE ?" for _ in tags)
        query = f"""
            SELECT json FROM entries WHERE conversation = ? AND ({kinds})
            ORDER BY position DESC LIMIT 1
        """
        starts = (f'{{"type":"{tag}"%' for tag in tags)
        with self._errors():
            row = self._db.execute(query, (conversation, *starts)).fetchone()
        return row[0] if row else None

    def append(
        self, conversation: str, workspace: Path, title: str, position: int, entries: Sequence[str]
    ) -> None:
        """Adds all the entries or none. The first title stays."""
        with self._errors(), self._transaction():
            self._db.execute(
                _UPSERT_CONVERSATION,
                (conversation, os.fsencode(workspace), title, time.time()),
            )
            rows = ((conversation, at, entry) for at, entry in enumerate(entries, position))
            self._db.executemany("INSERT INTO entries VALUES (?, ?, ?)", rows)

    def move(self, conversation: str, workspace: Path) -> None:
        """Gives a conversation to another workspace."""
        statement = "UPDATE conversations SET workspace = ? WHERE id = ?"
        with self._errors():
            self._db.execute(statement, (os.fsencode(workspace), conversation))

    def claim(self, conversation: str) -> int:
        """Returns a descriptor that keeps other instances out of the conversation while open."""
        with self._errors():
            path = private(self._locks) / conversation
            path.touch()
            lock = try_lock(path)
        if lock is None:
            raise StoreError(
                f"Conversation {conversation} is open in another tui-agent. "
                f"Close it there first, or end it with `tui-agent stop {conversation}`."
            )
        with contextlib.suppress(OSError):  # it only serves `holder_of`
            path.write_text(str(os.getpid()))
        return lock

    def _summaries(self, condition: str, *values: str | bytes) -> Sequence[ConversationSummary]:
        query = (
            "SELECT id, workspace, title, updated FROM conversations "
            f"WHERE {condition} ORDER BY updated DESC"
        )
        with self._errors():
            rows = self._db.execute(query, values).fetchall()
        return [
            ConversationSummary(conversation, Path(os.fsdecode(workspace)), title, updated)
            for conversation, workspace, title, updated in rows
        ]

    def _version(self) -> int:
        version, owner, tables = self._db.execute(_SELECT_VERSION).fetchone()
        if version > len(MIGRATIONS):
            raise StoreError(
                f"{self.path} was written by a newer tui-agent, and is left as it is. "
                "Upgrade this one."
            )
        if tables and owner != APPLICATION_ID:
            raise sqlite3.DatabaseError("it is another program's database")
        return int(version)

    def _migrate(self) -> None:
        # Two instances that switch a new database to WAL at once fail, whatever the busy timeout.
        with locked(self.path.parent):
            version = self._version()
            self._mark_in_use(alone=0 < version < len(MIGRATIONS))
            self._db.execute("PRAGMA journal_mode = WAL")
            self._db.execute("PRAGMA synchronous = NORMAL")
            if version < len(MIGRATIONS):
                with self._transaction():
                    for statement in itertools.chain(*MIGRATIONS[version:]):
                        self._db.execute(statement)
                    self._db.execute(f"PRAGMA user_version = {len(MIGRATIONS)}")

    def _mark_in_use(self, alone: bool) -> None:
        """Takes a shared lock until `close`. A migration must find no other that holds one."""
        self._in_use = (private(self._locks) / "store").open("a+b")  # NFS needs both, to lock it
        if alone:
            try:
                fcntl.flock(self._in_use, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise StoreError(
                    "This version changes how conversations are stored, and must wait until those "
                    "that run an older one have ended. `tui-agent list --all` shows them; "
                    "attach and quit, or use `tui-agent stop ID`."
                ) from None
        fcntl.flock(self._in_use, fcntl.LOCK_SH)

    @contextlib.contextmanager
    def _transaction(self) -> Iterator[None]:
        self._db.execute("BEGIN IMMEDIATE")
        with self._db:
            yield

    @contextlib.contextmanager
    def _errors(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.OperationalError, OSError) as error:
            raise StoreError(
                f"Cannot use {self.path}: {error}. "
                "Check that its disk has space and that you may write there."
            ) from error
        except sqlite3.DatabaseError as error:
            raise StoreError(
                f"{self.path} is damaged ({error}), and is left as it is. "
                "Restore it, or move it away to start afresh."
            ) from error
