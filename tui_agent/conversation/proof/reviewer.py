"""Has a fresh agent review a diff, and runs each finding's command to see whether it is real."""

import asyncio
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Annotated, Any, NamedTuple

from msgspec import Meta, Struct
from msgspec.structs import replace

from tui_agent.base.errors import AgentError, ToolError
from tui_agent.base.paths import from_workspace
from tui_agent.base.text.app_tags import wrapped
from tui_agent.base.text.cut import Mask, prefix
from tui_agent.base.text.file_diff import FileDiff
from tui_agent.base.text.visible import encodable, one_line
from tui_agent.changes.branch import BranchBase
from tui_agent.conversation import subagent
from tui_agent.conversation.agent import AgentLoop
from tui_agent.conversation.undo.manager import Review, UndoManager
from tui_agent.history.entries import Finding, ReviewRecord, Scope
from tui_agent.history.journal import Journal
from tui_agent.loop.events import CallStart, TurnEnd
from tui_agent.models.model import Model
from tui_agent.permissions.gate import Gate
from tui_agent.terminal.manager import SessionManager
from tui_agent.tools.arguments import checked
from tui_agent.tools.events import Occupied
from tui_agent.tools.tool import Caller, Outcome, Tool, verb_and
from tui_agent.tools.toolbox import Toolbox

REPRO_SECONDS = 120
_MOST_FINDINGS = 50
_MOST_LISTED = 2000  # files
_NOT_A_VERDICT = (None, 126, 127)  # it hung, or could not be started
_TASK = """\
Review the change below{since}, as its author's most careful colleague would. Look for what would \
really go wrong: wrong results, crashes, lost data, holes in security, broken callers. Read the \
code around it. Leave out style, and faults that were there before. You cannot change files.

Call report_finding once for each fault. Where you can, give it a `repro`: a shell command that \
fails because of that fault, and would succeed without it. The app runs it. Finding nothing is a \
good result for a good change. End with one or two sentences on the change as a whole.

{change}"""

# Builds a read-only agent with a fresh context, for a task and with more tools.
MakeAgent = Callable[[str, Sequence[Tool[Any]]], AgentLoop]


class Subject(NamedTuple):
    """Which change to review, as `UndoManager.review` takes it."""

    scope: Scope = "branch"
    since: str = ""
    commit: str = ""


class ReportFinding(Struct):
    """Report one fault. The same title again replaces it."""

    title: str
    body: str
    priority: Annotated[int, Meta(ge=0, le=3, description="0 blocks a release, 3 is minor")]
    path: str
    line: Annotated[int, Meta(description="In the new file")] = 0
    repro: Annotated[str | None, Meta(description="Command that fails because of it")] = None


class ReadDiff(Struct):
    """Read one file's diff, from its line `offset` on."""

    path: str
    offset: int = 0


class Reviews:
    """Runs a conversation's reviews, and stores what they find."""

    def __init__(
        self,
        undo: UndoManager,
        journal: Journal,
        make_agent: MakeAgent,
        sessions: SessionManager,
        gate: Gate,
        mask: Mask,
        emit: Callable[[ReviewRecord | Occupied], None],
    ) -> None:
        self._undo = undo
        self._journal = journal
        self._make_agent = make_agent
        self._sessions = sessions
        self._gate = gate
        self._mask = mask
        self._emit = emit

    @property
    def latest(self) -> ReviewRecord | None:
        """The last review, unless a turn has followed it, which may have outdated it."""
        entries = reversed(self._journal.last_turn() or self._journal.entries)
        return next((each for each in entries if isinstance(each, ReviewRecord)), None)

    async def run(self, subject: Subject, model: Model) -> TurnEnd:
        """Reviews a change. A failure and a cancellation are values, and keep what was found."""
        journal = self._journal
        usage_before = journal.usage
        cost_before = journal.cost
        model.cost_limit.restart()
        self._emit(Occupied("Reviewing"))
        findings: dict[tuple[str, str], Finding] = {}
        try:
            end = await self._review(await self._undo.review(*subject), findings, model.window)
        except asyncio.CancelledError:
            end = TurnEnd("interrupted")
        except AgentError as error:
            end = TurnEnd("failed", error=str(error))
        if findings or end.reason == "done":
            ranked = tuple(sorted(findings.values(), key=lambda each: each.priority))
            record = ReviewRecord(subject.scope, ranked, end.text)
            journal.append(record)
            self._emit(record)
        cost = journal.cost.since(cost_before)
        usage = journal.usage - usage_before
        return replace(
            end, usage=usage, cost=cost.dollars, unpriced_requests=cost.unpriced_requests
        )

    async def _review(
        self, review: Review, findings: dict[tuple[str, str], Finding], window: int
    ) -> TurnEnd:
        workspace = self._undo.workspace
        is_denied = self._gate.rulebook.against_reading
        diffs = [file.diff for file in review.files if not is_denied(workspace / file.path)]
        if not diffs:
            return TurnEnd("done", "There is no change to review.")
        if len(diffs) > _MOST_LISTED:
            raise AgentError(f"A review takes {_MOST_LISTED:,} files. Review less at a time.")
        desk = _ReviewTools(diffs, findings, workspace, self._sessions, self._mask)
        agent = self._make_agent(_task(diffs, review.base, window), desk.tools())
        desk.toolbox = agent.toolbox

        def show(event: object) -> None:
            if isinstance(event, CallStart):
                words = one_line(str(agent.toolbox.describe(event.call)), 40)
                self._emit(Occupied(f"Reviewing: {words}"))

        agent.events.subscribe(show)
        return await subagent.work(agent, asyncio.Semaphore())


class _ReviewTools:
    """The tools that only a reviewer has."""

    toolbox: Toolbox  # the reviewer's own

    def __init__(
        self,
        diffs: Sequence[FileDiff],
        findings: dict[tuple[str, str], Finding],
        workspace: Path,
        sessions: SessionManager,
        mask: Mask,
    ) -> None:
        self._diffs = {diff.path: diff for diff in diffs}
        self._findings = findings
        self._workspace = workspace
        self._sessions = sessions
        self._mask = mask

    def tools(self) -> list[Tool[Any]]:
        return [
            Tool(
                "report_finding",
                ReportFinding,
                self._report,
                verb_and("Report", "title"),
                positional=("title", "body", "priority", "path", "line", "repro"),
            ),
            Tool("read_diff", ReadDiff, self._read, verb_and("Diff", "path"), positional=("path",)),
        ]

    async def _read(self, arguments: ReadDiff, caller: Caller) -> Outcome:
        diff = self._diffs.get(self._relative(arguments.path))
        if diff is None:
            raise ToolError(f"{arguments.path} is not among the changed files.")

        def page() -> str:
            rest = "\n".join(self._mask(diff.unified).split("\n")[arguments.offset :])
            shown = prefix(rest, caller.budget())
            following = arguments.offset + max(shown.count("\n"), 1)
            return shown if shown == rest else f"{shown}\n[more from offset={following}]"

        text = await asyncio.to_thread(page)
        return Outcome(text, text)

    async def _report(self, arguments: ReportFinding, caller: Caller) -> Outcome:
        title = one_line(self._clean(arguments.title))
        path = self._clean(self._relative(arguments.path))
        if len(self._findings) >= _MOST_FINDINGS and (path, title) not in self._findings:
            raise ToolError(f"A review has at most {_MOST_FINDINGS} findings. Sum up.")
        repro = (arguments.repro or "").strip()
        reproduced, output = await self._reproduce(repro, caller) if repro else (None, "")
        self._findings[path, title] = Finding(
            title,
            self._clean(arguments.body),
            arguments.priority,
            path,
            arguments.line,
            self._clean(repro) or None,
            reproduced,
            self._clean(output),
        )
        outcomes = {True: "failed", False: "succeeded, so it shows nothing", None: "could not run"}
        words = "Reported."
        if repro:
            words += (
                f" Its repro {outcomes[reproduced]}. See that this is for your reason:\n{output}"
            )
        return Outcome(words, words)

    async def _reproduce(self, command: str, caller: Caller) -> tuple[bool | None, str]:
        """Runs it as the reviewer's own command, so that its sandbox and all rules hold."""
        call = {"cmd": command, "yield_time_ms": REPRO_SECONDS * 1000, "max_output_tokens": 1000}
        use = checked(self.toolbox.tools["exec_command"], call)
        try:
            outcome = await self.toolbox.use(use, self.toolbox.caller(caller.call_id))
        except (ToolError, OSError) as error:
            return None, str(error)
        result = outcome.value or {"exit_code": None, "session_id": None, "output": ""}
        if result["session_id"] is not None:
            await self._sessions.kill_session(result["session_id"])
        code = result["exit_code"]
        return (None if code in _NOT_A_VERDICT else code != 0), result["output"]

    def _relative(self, path: str) -> str:
        return from_workspace(self._workspace, path).removeprefix("./")

    def _clean(self, text: str) -> str:
        return self._mask(encodable(text))


def _task(diffs: Sequence[FileDiff], base: BranchBase | None, window: int) -> str:
    whole = "".join(map(_shown, diffs))
    change = wrapped("output", whole)
    if len(whole) > window:  # a character for each token is about a quarter of the window
        rows = "\n".join(f"{diff.path} ({diff.action}) {diff.counts}" for diff in diffs)
        change = f"It is large, so read it with read_diff, file by file:\n{wrapped('output', rows)}"
    since = f" (since {base.name})" if base else ""
    if base and base.until:
        since = f" (commit {base.until}; the files may have changed again since)"
    return _TASK.format(since=since, change=change)


def _shown(diff: FileDiff) -> str:
    if diff.is_generated:
        return f"{diff.path} is generated, and left out here: {diff.counts}\n"
    return diff.unified
