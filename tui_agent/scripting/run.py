"""One run of one script: serves its calls, watches its limits, and gathers what it changed."""

import asyncio
import signal
from collections.abc import Awaitable, Callable, Mapping
from pathlib import Path
from typing import Any

from msgspec import Struct

from tui_agent.base.errors import AgentError
from tui_agent.base.paths import from_workspace
from tui_agent.base.tasks import Tasks
from tui_agent.base.text.visible import encodable
from tui_agent.loop.messages import Image
from tui_agent.network.access import Requester
from tui_agent.scripting.process import (
    Call,
    Content,
    Done,
    MoreReads,
    Observed,
    Report,
    Started,
    Worker,
)
from tui_agent.scripting.script import Operation, Script
from tui_agent.terminal.output.capture import Output

LARGEST_OUTPUT = 64 << 20
_GRACE_SECONDS = 1.0
_TICK = 0.1
_TAIL_BYTES = 8192
_TARGET_ARGUMENTS = (
    *("cmd", "pattern", "url", "query", "path", "glob", "prompt", "session_id", "server"),
    *("target", "key", "text", "js"),
)


class Function(Struct, frozen=True):
    """A function that the app gives to scripts."""

    call: Callable[[dict[str, Any], "Run", Operation], Awaitable[Any]]
    parameters: tuple[str, ...]  # those that may be given by position
    kind: str  # of the operation that lists a call

    def operation(self, arguments: Mapping[str, Any]) -> Operation:
        """The row for a call that has just begun."""
        given = (str(arguments[name]) for name in _TARGET_ARGUMENTS if arguments.get(name))
        target = next(given, "")
        if "server" in arguments and "tool" in arguments:
            target += f".{arguments['tool']}"
        return Operation(self.kind, encodable(target[:500]), "running")


class Limits(Struct, frozen=True):
    seconds: float = 120
    memory_mb: int = 2048


class Run:
    """What is known of a script only until it has ended. `changed` tells its observers."""

    def __init__(
        self,
        script: Script,
        workspace: Path,
        functions: Mapping[str, Function],
        log_path: Path,
        changed: Callable[[], None],
        on_side_effect: Callable[[], None],
    ) -> None:
        self.script = script
        self.output = Output(log_path)
        self.changed = changed
        self.requester = Requester(f"script {script.number}")  # what it may reach on the network
        self.notes: list[str] = []
        self.must_tell: list[str] = []  # of pages' errors, whether or not the script prints them
        self.images: list[Image] = []
        self.early: dict[str, Operation] = {}  # reads that began while the script was being written
        self.before: dict[str, bytes | None] = {}
        self.after: dict[str, bytes | None] = {}
        self.changed_directly: set[Path] = set()  # with `open` and the like, not by our functions
        self.tail = b""
        self.stop_reason = ""
        self.cancelled = False
        self.waited = False  # one of its calls waited for something
        self.workspace = workspace
        self.started = False
        self._functions = functions
        self._on_side_effect = on_side_effect
        self._calls = Tasks()
        self._done: Done | None = None
        self._woken = asyncio.Event()

    def stop(self, reason: str, cancelled: bool = False) -> None:
        """Asks the script to stop. One that does so in time keeps its variables."""
        if not self.stop_reason:
            self.stop_reason = reason
            self.cancelled = cancelled
            self._woken.set()

    def note_change(self, path: Path, before: bytes | None, after: bytes | None) -> None:
        self.before.setdefault(str(path), before)
        self.after[str(path)] = after

    def shown(self, path: str) -> str:
        """The path from the workspace, if it lies there."""
        return encodable(from_workspace(self.workspace, path))

    async def execute(self, worker: Worker, limits: Limits) -> Done | None:
        """Runs the script in `worker`. None means that the worker died, or has to be killed."""
        worker.on_output = self._print
        worker.on_report = lambda report: self._take(worker, report)
        signatures = {name: function.parameters for name, function in self._functions.items()}
        worker.send(
            {
                "source": self.script.source,
                "number": self.script.number,
                "workspace": str(self.workspace),
                "functions": signatures,
                "memory": limits.memory_mb << 20,
            }
        )
        try:
            await self._wait(worker, limits)
        finally:
            await self._calls.aclose()
            worker.drain()
            worker.on_output = None
            worker.on_report = None
        return self._done

    async def _wait(self, worker: Worker, limits: Limits) -> None:
        clock = asyncio.get_running_loop().time
        spent = 0.0
        deadline: float | None = None
        signalled = False
        while self._done is None and not worker.listening.done():
            if self.stop_reason:
                deadline = deadline or clock() + _GRACE_SECONDS
            if self.stop_reason and self.started and not signalled:
                worker.child.signal(signal.SIGINT)
                signalled = True
            if worker.child.exited.done():  # a child that it forked may keep its socket open
                deadline = deadline or clock() + _TICK
            if deadline and clock() > deadline:
                return
            began = clock()
            was_computing = not (self._calls or self.requester.traffic.asking)
            await self._nap()
            if was_computing and not self._calls:  # waiting for our functions is free
                spent += clock() - began
            if spent > limits.seconds:
                self.stop(
                    f"It ran past the limit of {limits.seconds:g} seconds. "
                    "Run long work with exec_command."
                )

    async def _nap(self) -> None:
        timer = asyncio.get_running_loop().call_later(_TICK, self._woken.set)
        try:
            await self._woken.wait()
        finally:
            timer.cancel()
            self._woken.clear()

    def _print(self, data: bytes) -> None:
        self.output.add(data)
        self.tail = (self.tail + data)[-_TAIL_BYTES:]
        if self.output.total > LARGEST_OUTPUT:
            self.stop(f"It printed more than {LARGEST_OUTPUT >> 20} MB.")
        self.changed()

    def _take(self, worker: Worker, report: Report) -> None:
        match report:
            case Started():
                self.started = True
                self._woken.set()
            case Call():
                self._calls.start(self._serve(worker, report))
            case Observed():
                self._record_observed(report)
            case MoreReads(count):
                self.script.record(Operation("read", ""), count)
            case Content():
                self._record_content(report)
            case Done():
                self._done = report
                self._woken.set()
        self.changed()

    def _record_observed(self, observed: Observed) -> None:
        target = self.shown(observed.target)
        if observed.kind == "rename":
            target = f"{self.shown(observed.source)} → {target}"
        self.script.record(Operation(observed.kind, target[:500]))
        if observed.kind != "read":
            self._on_side_effect()

    def _record_content(self, content: Content) -> None:
        data = None if content.data is None else content.data.encode("latin-1")
        if content.when == "after":
            self.after[content.path] = data
        else:
            self.before.setdefault(content.path, data)
            self.changed_directly.add(Path(content.path))

    async def _serve(self, worker: Worker, call: Call) -> None:
        function = self._functions.get(call.name)
        if function is None:
            worker.send({"id": call.id, "error": f"There is no function {call.name} here."})
            return
        operation = self.early.pop(call_key(call.name, call.arguments), None)
        if operation is None:
            operation = function.operation(call.arguments)
            self.script.record(operation)
        answer: dict[str, Any] = {"error": "The script was stopped."}
        try:
            answer = {"value": await function.call(call.arguments, self, operation)}
        except OSError as error:
            answer = {
                "error": error.strerror or str(error),
                "errno": error.errno,
                "filename": str(error.filename),
            }
        except AgentError as error:
            answer = {"error": str(error)}
        except Exception as error:  # the script must get an answer, or it would wait for ever
            answer = {"error": f"{call.name} failed: {error!r}"}
        finally:
            if "error" in answer:
                operation.state = "failed"
                operation.detail = encodable(answer["error"].partition("\n")[0][:200])
            elif operation.state == "running":
                operation.state = "done"
            worker.send({"id": call.id, **answer})
            self.changed()


def call_key(name: str, arguments: Mapping[str, Any]) -> str:
    """What two calls share if they ask for the same thing."""
    return repr((name, sorted(arguments.items())))
