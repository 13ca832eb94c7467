"""Turns a conversation's events into blocks."""

import itertools
import json
from collections.abc import Callable, Iterable, Sequence

from tui_agent.base.observable import Signal
from tui_agent.engine import (
    CallAttached,
    Describe,
    EngineEvent,
    FilesChanged,
    JobRecord,
    ReviewRecord,
    ScriptOpened,
    TurnSummary,
    UserCommandEnded,
    UserCommandStarted,
    early_end_words,
)
from tui_agent.loop import events
from tui_agent.loop.messages import AssistantMessage, Details, Image, Message, ToolCall, ToolResult
from tui_agent.scripting.script import Script
from tui_agent.terminal.manager import SessionManager
from tui_agent.ui.transcript.blocks import (
    FoldedBlock,
    JobBlock,
    NoticeBlock,
    ReasoningBlock,
    UserBlock,
)
from tui_agent.ui.transcript.calls import CallBlock
from tui_agent.ui.transcript.changes import TurnSummaryBlock
from tui_agent.ui.transcript.pictures import PictureBlock
from tui_agent.ui.transcript.proof import ReviewBlock
from tui_agent.ui.transcript.reply import ReplyBlocks
from tui_agent.ui.view.block import Block


class Transcript:
    """The blocks that show one conversation. `key_of` says how the user does an action."""

    def __init__(
        self, sessions: SessionManager, describe: Describe, key_of: Callable[[str], str]
    ) -> None:
        self.blocks: list[Block] = []
        self.open_calls: dict[str, CallBlock] = {}
        self.unfolded = False
        self.shows_tails = False
        self.redrawn: Signal[None] = Signal()  # a block has changed, though no event came
        self._sessions = sessions
        self._describe = describe
        self._key_of = key_of
        self._welcome: Block | None = None
        self._user_commands: dict[int, CallBlock] = {}  # that still run, by session
        self._streamed: list[Block] = []  # of the reply that is arriving, which a retry takes back
        self._reply: ReplyBlocks | None = None
        self._reasoning: ReasoningBlock | None = None

    @property
    def running(self) -> list[CallBlock]:
        """The rows of the calls, and the user's commands, that wait on a session."""
        rows = (*self.open_calls.values(), *self._user_commands.values())
        return [block for block in rows if block.session]

    def load(self, history: Iterable[EngineEvent], welcome: Block) -> None:
        """Starts afresh from the events so far. `welcome` shows until the first message."""
        self._take_back([])
        self._welcome = welcome
        self.blocks[:] = [welcome]
        self.open_calls.clear()
        self._user_commands.clear()
        for event in history:
            self.follow(event)

    def follow(self, event: EngineEvent) -> None:
        match event:
            case events.TextDelta(text):
                self._say(text)
            case events.ReasoningDelta(text):
                self._think(text)
            case events.CallDelta(call_id, name, text):
                block = self._call(ToolCall(call_id, name))
                block.written += len(text)
                block.invalidate()
            case ScriptOpened(script):
                self._call(ToolCall(script.call_id, "eval")).script = script
                self.follow_script(script)
            case CallAttached(call_id, session_id) if call_id in self.open_calls:
                self._attach(self.open_calls[call_id], session_id)
            case events.Retry():
                self._retry(event)
            case _:
                self._follow_settled(event)

    def follow_script(self, script: Script) -> None:
        if block := self.open_calls.get(script.call_id):
            block.invalidate()

    def tick(self) -> None:
        """Redraws the rows that show a session's age, state and last lines."""
        for block in self.running:
            block.shows_tail = self.shows_tails
            block.invalidate()

    def unfold_all(self, unfolded: bool) -> None:
        self.unfolded = unfolded
        for block in self.blocks:
            block.fold(unfolded)

    def _follow_settled(self, event: EngineEvent) -> None:
        match event:
            case events.MessageAdded(message):
                self._add_message(message)
            case events.Notice(text, level):
                self.blocks.append(NoticeBlock(text, level))
            case events.TurnEnd():
                self._end_turn(event)
            case UserCommandStarted():
                self._start_user_command(event)
            case UserCommandEnded():
                self._end_user_command(event)
            case FilesChanged():
                self._add_changes(event)
            case JobRecord(state="exited" | "abandoned"):
                self._add_job(event)
            case TurnSummary():
                self.blocks.append(TurnSummaryBlock(event, self._key_of("checks")))
            case ReviewRecord():
                self.blocks.append(ReviewBlock(event, self._key_of("diff")))

    def _attach(self, block: CallBlock, session_id: int) -> None:
        block.session = self._sessions.sessions.get(session_id)
        block.session_id = session_id
        block.invalidate()

    def _start_user_command(self, started: UserCommandStarted) -> None:
        call = ToolCall("", "exec_command", json.dumps({"cmd": started.command}))
        block = CallBlock(call, self._describe, True, self.unfolded, self._key_of("fold"))
        block.by_user = True
        self._attach(block, started.session_id)
        self._user_commands[started.session_id] = block
        self.blocks.append(block)

    def _end_user_command(self, ended: UserCommandEnded) -> None:
        if block := self._user_commands.pop(ended.session_id, None):
            details = Details(f"exit {ended.exit_code}").stored()
            block.finish(ToolResult("", ended.output, bool(ended.exit_code), details=details))

    def _add_changes(self, changed: FilesChanged) -> None:
        """Finds the call among those that have ended: some servers use one id at every step."""
        for block in reversed(self.blocks):
            if isinstance(block, CallBlock) and block.result and block.call.id == changed.call_id:
                block.add_changes(changed.diffs)
                self._leave_gap_after(block)
                return

    def _leave_gap_after(self, call: CallBlock) -> None:
        """Parts a diff from the row that follows it, if that is already there."""
        if not call.diffs:
            return
        for later, earlier in itertools.pairwise(reversed(self.blocks)):
            if earlier is call:
                later.gap = True
            if call in (later, earlier):
                return

    def _add_pictures(self, call: CallBlock, images: Sequence[Image]) -> None:
        if images:
            below = self.blocks.index(call) + 1
            self.blocks[below:below] = [
                PictureBlock(image, self._key_of("picture"), lambda: self.redrawn.emit(None))
                for image in images
            ]

    def _add_job(self, job: JobRecord) -> None:
        """Adds a job's end above the reply that is arriving, so as not to split it."""
        self.blocks.insert(len(self.blocks) - len(self._streamed), JobBlock(job))

    def _retry(self, retry: events.Retry) -> None:
        self._take_back(self._streamed)
        if retry.attempt == 1:
            self.blocks.append(NoticeBlock(f"{retry.reason} Trying again.", "warning"))

    def _stream(self, block: Block) -> None:
        self.blocks.append(block)
        self._streamed.append(block)

    def _say(self, text: str) -> None:
        self._reply = self._reply or ReplyBlocks(self._stream)
        self._reply.feed(text)

    def _think(self, text: str) -> None:
        if self._reasoning is None and text.strip():
            self._reasoning = ReasoningBlock(self.unfolded)
            self._stream(self._reasoning)
        if self._reasoning:
            self._reasoning.source += text
            self._reasoning.invalidate()

    def _call(self, call: ToolCall) -> CallBlock:
        """Gives the row of an open call, and adds it if it is new."""
        if call.id not in self.open_calls:
            last = self.blocks[-1] if self.blocks else None
            gap = not isinstance(last, CallBlock) or bool(last.diffs)
            self.open_calls[call.id] = CallBlock(
                call, self._describe, gap, self.unfolded, self._key_of("fold")
            )
            self._stream(self.open_calls[call.id])
        return self.open_calls[call.id]

    def _add_message(self, message: Message) -> None:
        if isinstance(message, AssistantMessage):
            self._finish_reply(message)
        elif isinstance(message, ToolResult):
            if block := self.open_calls.pop(message.call_id, None):
                block.finish(message)
                self._add_pictures(block, message.images)
                self._leave_gap_after(block)
        elif message.kind == "request":
            if self.blocks[:1] == [self._welcome]:
                del self.blocks[0]
            self.blocks.append(UserBlock(message.text))
        elif message.kind == "summary":
            title = "The context was compacted"
            self.blocks.append(FoldedBlock(title, message.text, self.unfolded))

    def _finish_reply(self, message: AssistantMessage) -> None:
        if self._reply and "".join(self._reply.pieces).strip() != message.text.strip():
            self._take_back(self._streamed)  # some of it has turned out to be reasoning
        if self._reasoning is None:
            self._think(message.reasoning)
        if self._reply is None:
            self._say(message.text)
        for call in message.calls:
            block = self._call(call)
            block.call = call
            block.invalidate()
        made = {call.id for call in message.calls}
        dropped = [block for call_id, block in self.open_calls.items() if call_id not in made]
        self._take_back(dropped)

    def _end_turn(self, end: events.TurnEnd) -> None:
        """Says why the turn ended early, if it did, above its last line."""
        self._take_back(list(self.open_calls.values()))
        if words := early_end_words(end, "Send a message to go on."):
            notice = NoticeBlock(words, "error" if end.error else "info")
            has_summary = bool(self.blocks) and isinstance(self.blocks[-1], TurnSummaryBlock)
            self.blocks.insert(-1 if has_summary else len(self.blocks), notice)

    def _take_back(self, blocks: Sequence[Block]) -> None:
        """Removes these blocks, and ends the reply that was arriving."""
        if self._reply:
            self._reply.close()
        if blocks:
            gone = set(blocks)
            self.blocks[:] = [block for block in self.blocks if block not in gone]
            self.open_calls = {
                call_id: block for call_id, block in self.open_calls.items() if block not in gone
            }
        self._streamed = []
        self._reply = None
        self._reasoning = None
