"""What the file tools share. They run outside the sandbox, so they keep to its limits here."""

import asyncio
import os
from collections.abc import Callable, Coroutine, Iterable, Sequence
from pathlib import Path
from typing import Any, Protocol, TypeVar

from msgspec.structs import replace

from tui_agent.base.errors import ToolError
from tui_agent.base.observable import Signal
from tui_agent.base.tasks import Tasks
from tui_agent.permissions import policy
from tui_agent.permissions.approvals import Approval, Question
from tui_agent.permissions.gate import Gate
from tui_agent.permissions.matching import ClaudeUse
from tui_agent.sandbox.path_policy import PathPolicy
from tui_agent.secrets.sources import Secrets
from tui_agent.tools.tool import Caller, Next, Outcome, Use
from tui_agent.workspace.files import Change, decode, read_if_there

T = TypeVar("T")
Version = tuple[int, int, int] | None  # None for a file that is not there


class EditRecorder(Protocol):
    """Keeps what undo needs of each edit."""

    async def edit(self, changes: Sequence[Change], write: Callable[[], None], gate: Gate) -> None:
        """Makes the changes with `write`, which blocks."""

    def is_guarded(self, path: Path) -> bool:
        """Whether other programs run this file. It blocks."""


class FileAccess:
    """Finds files, passes reads through the gate, and knows what one agent has seen of each."""

    def __init__(
        self, paths: PathPolicy, gate: Gate, recorder: EditRecorder, secrets: Secrets
    ) -> None:
        self.recorder = recorder
        self.masker = secrets.masker
        self.changed: Signal[Change] = Signal()
        self.editing = asyncio.Lock()
        self.workspace = paths.workspace
        self.paths = paths
        self._gate = gate
        self._secrets = secrets
        self._seen: dict[Path, Version] = {}  # each file as the model last knew it
        self._seen_exactly: set[Path] = set()  # with its line ends and byte-order mark
        self._calls_ahead = Tasks()
        self._reads_ahead: list[tuple[object, asyncio.Future[tuple[Version, Any]]]] = []

    def locate(self, name: str, follow: bool = True) -> Path:
        """The path that a command would reach by this name."""
        if "\0" in name:
            raise ToolError("A path cannot hold a NUL character.")
        confined = policy.confinement(self._gate.context) != "none"
        return self.paths.locate(name, confined=confined, follow=follow)

    def shown(self, path: Path) -> str:
        """The path from the workspace, if it lies there."""
        if path.is_relative_to(self.workspace):
            return str(path.relative_to(self.workspace))
        return str(path)

    def secrets_under(self, folder: Path) -> tuple[str, ...]:
        """The starts of the paths that a walk from `folder` must leave out."""
        if self._gate.mode == "full":
            return ()
        return self.paths.secrets_under(folder)

    def claude_uses(self, use: Use) -> list[ClaudeUse]:
        """Gives a use as hooks and rules know it, with the folder in which its paths start."""
        folder = self.workspace / os.path.expanduser(getattr(use.arguments, "workdir", ""))
        return [replace(each, folder=folder) for each in use.tool.claude_form.uses(use.arguments)]

    def readable_in(self, folder: Path, names: Iterable[str]) -> list[str]:
        """Leaves out of a search or a listing the files that a rule guards. It blocks."""
        rulebook = self._gate.rulebook
        if not rulebook.rules:
            return list(names)
        return [name for name in names if not rulebook.against_reading(folder / name)]

    def unmasked(self, text: str, path: Path) -> str:
        """Gives the model's text for a file, with the true value for each of that file's marks."""
        if "[secret:" not in text:
            return text
        return self.masker.unmask(text, decode(read_if_there(path) or b""))

    async def permit_read(self, name: str, caller: Caller) -> Path:
        path = self.locate(name)
        self._secrets.note_path(path)  # now, since an error may quote the file
        # A call may read more than it names, as a page in the browser does.
        if rule := caller.gate.rulebook.against_reading(path):
            question = Question("Read", str(path), about="this file").since(
                f"it matches the rule {rule}"
            )
            if rule.effect == "deny":
                raise caller.gate.denial(question, f"Refused, since {question.reason}.")
            if caller.gate.ruling is None:
                await caller.gate.ask(Approval(question))
        question = Question("Read in a secret folder", str(path))
        await caller.gate.permit(policy.Read(path, self.paths.reading_zone(path)), question)
        return path

    async def read(
        self, reader: Callable[[], T], arguments: object, path: Path, caller: Caller
    ) -> tuple[Version, T]:
        """Reads in a thread, or picks up the same read if it was made ahead and still holds."""
        ahead = next((entry for entry in self._reads_ahead if entry[0] == arguments), None)
        if ahead and not caller.ahead:
            self._reads_ahead.remove(ahead)
            read_at, value = await ahead[1]
            if read_at == version(path):
                return read_at, value
        reading = asyncio.create_task(asyncio.to_thread(lambda: (version(path), reader())))
        if not caller.ahead:
            return await reading
        # The script may never get that far, and then a failure is nobody's concern.
        reading.add_done_callback(lambda done: done.cancelled() or done.exception())
        self._reads_ahead.append((arguments, reading))
        return await asyncio.shield(reading)

    def call_ahead(self, call: Coroutine[Any, Any, Outcome]) -> asyncio.Task[Outcome]:
        """Begins a read that a script is about to ask for."""
        return self._calls_ahead.start(call)

    def forget_ahead(self) -> None:
        self._calls_ahead.cancel()
        self._reads_ahead.clear()

    async def keep_reads_fresh(self, use: Use, caller: Caller, proceed: Next) -> Outcome:
        """The step that drops the reads made ahead, before a tool may change what they read."""
        if not use.tool.only_reads and use.tool.kind != "script":
            self.forget_ahead()
        return await proceed(use, caller)

    def saw(self, path: Path, read_at: Version, exactly: bool) -> None:
        """Notes that the model has read this version of a file."""
        self._seen[path] = read_at
        if exactly:
            self._seen_exactly.add(path)
        else:
            self._seen_exactly.discard(path)

    def saw_changes(self, paths: Iterable[Path]) -> None:
        """Notes that the model changed these files by other means, so the user did not."""
        for path in paths:
            if path in self._seen:
                self.wrote(path)

    def wrote(self, path: Path) -> None:
        """Notes that the model knows the file as it is now."""
        self._seen[path] = version(path)

    def has_seen(self, path: Path) -> bool:
        return path in self._seen

    def is_stale(self, path: Path) -> bool:
        """Whether the file has changed since the model read it."""
        return path in self._seen and self._seen[path] != version(path)

    def was_seen_exactly(self, path: Path) -> bool:
        return path in self._seen_exactly


def version(path: Path) -> Version:
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_ino, status.st_size, status.st_mtime_ns
