"""The scripts of one conversation, from their first streamed character to their result."""

import asyncio
import contextlib
import os
import time
from functools import partial
from pathlib import Path
from typing import Any, Self

from msgspec import Struct, field

from tui_agent.base.errors import DeniedError, ToolError
from tui_agent.base.locks import RunFolder
from tui_agent.base.observable import Signal
from tui_agent.base.tasks import whole
from tui_agent.base.text.visible import encodable
from tui_agent.loop.events import Event, MessageAdded, Retry, ScriptDelta
from tui_agent.loop.messages import AssistantMessage, ToolResult
from tui_agent.scripting.process import Worker
from tui_agent.scripting.report import write_report
from tui_agent.scripting.run import Run, call_key
from tui_agent.scripting.script import Script
from tui_agent.scripting.source import Lookahead, tidy
from tui_agent.scripting.surroundings import Surroundings
from tui_agent.scripting.worker.functions import by_name
from tui_agent.scripting.worker_slot import WorkerSlot
from tui_agent.terminal.output.lines import readable

VARIABLES_GONE = "the worker restarted, so the variables of earlier scripts are gone"
_INTERRUPTED = "The user interrupted it."


class _Unfinished(Struct):
    run: Run
    lookahead: Lookahead = field(default_factory=Lookahead)
    is_whole: bool = False  # `run` has been called for it
    waiting: asyncio.Task[Any] | None = None  # for its turn, its approval or a worker


class ScriptSession:
    """Runs scripts one at a time in a CPython worker, whose variables last.

    `opened` tells of each new script, and `changed` of every change to one.
    """

    def __init__(
        self, workspace: str | Path = ".", *, _surroundings: Surroundings | None = None
    ) -> None:
        self.scripts: list[Script] = []
        self.opened: Signal[Script] = Signal()
        self.changed: Signal[Script] = Signal()
        self._workspace = Path(workspace).resolve()
        self._surroundings = _surroundings or Surroundings()
        self._folder = None if self._surroundings.logs else RunFolder()
        self._unfinished: dict[int, _Unfinished] = {}  # by number
        self._last_number = 0
        self._workers = WorkerSlot(self._surroundings)
        self._running = asyncio.Lock()
        self._last_run: Run | None = None

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()

    async def aclose(self) -> None:
        await self._workers.aclose()
        await self._surroundings.aclose()
        if self._folder:
            self._folder.remove()

    def feed(self, call_id: str, text: str) -> Script:
        """Adds to the source of a script that is being written. No code runs before `run`."""
        unfinished = self._open(call_id)
        script = unfinished.run.script
        script.source += encodable(text)
        for name, positional, named in unfinished.lookahead.feed(text):
            if function := self._surroundings.functions.get(name):
                with contextlib.suppress(TypeError):
                    arguments = by_name(name, function.parameters, positional, named)
                    self._read_early(unfinished.run, name, arguments)
        self.changed.emit(script)
        return script

    async def run(self, source: str, call_id: str = "") -> Script:
        """Runs a script to its end. Its `report` is the text for the model.

        If the caller is cancelled, the script is stopped and reported, and then the
        cancellation goes on.
        """
        unfinished = self._open(call_id)
        unfinished.is_whole = True
        unfinished.run.script.source = tidy(encodable(source))
        stop = partial(self._stop, unfinished, _INTERRUPTED)
        return await whole(self._run_and_report(unfinished), stop)

    def cancel(self, script: Script) -> None:
        """Stops a script that has not finished. Its `run` returns it as cancelled."""
        if unfinished := self._unfinished.get(script.number):
            self._stop(unfinished, "The user cancelled it.")

    def abandon(self, call_id: str, reason: str) -> Script:
        """Ends a script that will never run."""
        run = self._open(call_id).run
        run.script.state = "cancelled"
        run.script.error = reason
        run.script.report = f"{run.script.headline}\nOutput:\n{reason}"
        return self._close(run)

    def abandon_all(self, reason: str) -> None:
        for script in self.unfinished():
            self.abandon(script.call_id, reason)

    def follow(self, event: Event) -> None:
        """Feeds scripts as a loop streams them, and ends those that will never run."""
        match event:
            case ScriptDelta(call_id, text):
                self.feed(call_id, text)
            case Retry():
                self.abandon_all("The reply broke off, and was asked for again.")
            case MessageAdded(AssistantMessage(calls=calls, verbatim=verbatim)) if verbatim:
                for script in self.unfinished():
                    if all(call.id != script.call_id for call in calls):
                        self.abandon(script.call_id, "The model only thought about it.")
            case MessageAdded(ToolResult(call_id, text)):
                if any(script.call_id == call_id for script in self.unfinished()):
                    self.abandon(call_id, text)

    def restore_lost(self, call_id: str, source: str, reason: str) -> None:
        """Lists a script that a crash left without a record."""
        script = Script(self._next_number(), call_id, tidy(source), "cancelled", error=reason)
        self.scripts.append(script)
        self.changed.emit(script)

    def take_run(self) -> Run:
        """Gives all that is known of the script that has just ended, once."""
        run = self._last_run
        assert run
        self._last_run = None
        return run

    def unfinished(self) -> list[Script]:
        return [unfinished.run.script for unfinished in self._unfinished.values()]

    def live_output(self, script: Script) -> str:
        """What a script has printed: the last of it while it runs, and then its `output`."""
        if unfinished := self._unfinished.get(script.number):
            return readable(unfinished.run.tail)
        return script.output

    def _next_number(self) -> int:
        """A number that no script has had, not even an undone one, which may be redone."""
        if self.scripts:
            self._last_number = max(self._last_number, self.scripts[-1].number)
        self._last_number += 1
        return self._last_number

    def _open(self, call_id: str) -> _Unfinished:
        """The script that is being written for this call, or else a new one."""
        for unfinished in self._unfinished.values():
            if unfinished.run.script.call_id == call_id and not unfinished.is_whole:
                return unfinished
        script = Script(self._next_number(), call_id)
        self.scripts.append(script)
        logs = self._folder.logs if self._folder else self._surroundings.logs
        assert logs
        log_path = logs / f"script-{script.number}-{os.urandom(2).hex()}.log"
        functions = self._surroundings.functions
        changed = partial(self._on_progress, script)
        run = Run(
            script, self._workspace, functions, log_path, changed, self._surroundings.forget_early
        )
        self._unfinished[script.number] = _Unfinished(run)
        if self._surroundings.may_start_early():
            self._workers.start()
        self.opened.emit(script)
        return self._unfinished[script.number]

    def _on_progress(self, script: Script) -> None:
        """Tells of a change. That a script has finished is told once, when its report is whole."""
        if not script.finished:
            self.changed.emit(script)

    def _close(self, run: Run) -> Script:
        script = run.script
        del self._unfinished[script.number]
        self._last_run = run
        self._surroundings.forget_early()
        never_reached = set(map(id, run.early.values()))
        script.operations = [each for each in script.operations if id(each) not in never_reached]
        self.changed.emit(script)
        return script

    def _stop(self, unfinished: _Unfinished, reason: str) -> None:
        unfinished.run.stop(reason, cancelled=True)
        if unfinished.waiting:
            unfinished.waiting.cancel()

    def _read_early(self, run: Run, name: str, arguments: dict[str, Any]) -> None:
        key = call_key(name, arguments)
        if key in run.early:
            return
        reading = self._surroundings.read_early(name, arguments, run)
        if reading is None:
            return
        operation = self._surroundings.functions[name].operation(arguments)
        run.early[key] = operation
        run.script.record(operation)

        def on_read(done: asyncio.Future[Any]) -> None:
            # A failure is told when the script gets there, if it ever does.
            has_read = not done.cancelled() and done.exception() is None
            if has_read and operation.state == "running":
                operation.state = "done"
            run.changed()

        reading.add_done_callback(on_read)

    async def _run_and_report(self, unfinished: _Unfinished) -> Script:
        """The body of `run`, in a task of its own that only `_stop` cancels."""
        run = unfinished.run
        script = run.script
        began = time.monotonic()
        unfinished.waiting = asyncio.current_task()
        try:
            if run.stop_reason:
                raise asyncio.CancelledError
            async with self._running:
                await self._surroundings.approve(run)
                began = time.monotonic()
                worker, lost_variables = await self._workers.acquire()
                unfinished.waiting = None
                if lost_variables:
                    run.notes.append(VARIABLES_GONE)
                await self._execute(run, worker)
        except ToolError as error:
            script.state = "denied" if isinstance(error, DeniedError) else "failed"
            script.error = str(error)
        except asyncio.CancelledError:
            script.state = "cancelled"
            script.error = run.stop_reason or _INTERRUPTED
        unfinished.waiting = None
        script.seconds = time.monotonic() - began
        self._surroundings.finish(run)
        await write_report(run, self._surroundings.budget(), self._surroundings.mask)
        return self._close(run)

    async def _execute(self, run: Run, worker: Worker) -> None:
        script = run.script
        script.state = "running"
        run.changed()
        self._surroundings.begin(run, worker.child)
        done = await run.execute(worker, self._surroundings.limits)
        if done is None:
            await self._workers.drop()
            if VARIABLES_GONE not in run.notes:
                run.notes.append(VARIABLES_GONE)
            exited = worker.child.exited
            code = exited.result() if exited.done() else None
            script.error = run.stop_reason or f"The worker process ended with code {code}."
        elif done.error:
            script.failed_line = done.line
            script.error = encodable(done.error)
            if done.cancelled and run.stop_reason:
                script.error = script.error.removesuffix("CancelledError") + run.stop_reason
        if not script.error:
            script.state = "succeeded"
        elif run.cancelled:
            script.state = "cancelled"
        else:
            script.state = "failed"
