"""One running command: its terminal, its output and its state."""

import asyncio
import contextlib
import signal
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Literal

from msgspec import Struct

from tui_agent.base.observable import Signal
from tui_agent.terminal.keeper.keeper import Child
from tui_agent.terminal.log_watch import LogWatch
from tui_agent.terminal.output.capture import Output
from tui_agent.terminal.output.lines import without_codes
from tui_agent.terminal.output.screen import Screen
from tui_agent.terminal.output.screen_text import ScreenText
from tui_agent.terminal.pty import CTRL_C, Pty
from tui_agent.terminal.traffic import Traffic
from tui_agent.terminal.typed_line import ENDS_LINE, TypedLine, erasing_keys
from tui_agent.terminal.waiting import LONGEST_PAUSE, Wait, can_inspect

_QUIET_AT_PROMPT = 0.3
_QUIET_WITHOUT_PROMPT = 3.0
_NO_PROMPT_ENDS = (b"\n", b"...", "…".encode())
_PROMPT_MARKS = (">", "$", "#", ":", "?", ")", "]")

SessionState = Literal["running", "waiting", "password", "exited", "lost"]

# The seconds between two looks at a program that is quiet.
_QUICKEST_LOOK = 0.02
_SLOWEST_LOOK = 2.0
_SHORTEST_BACKOFF = 0.25
_LONGEST_BACKOFF = 60.0


class Origin(Struct, frozen=True):
    """Who started a session, and under what confinement. Neither ever changes."""

    by_user: bool = False
    confinement: str = "none"


class Session:
    """A command on a PTY, which the user and the model share.

    `printed` tells of its output, and `changed` of everything else.
    """

    def __init__(
        self,
        session_id: int,
        command: str,
        origin: Origin,
        child: Child,
        size: tuple[int, int],
        dark: bool,
        log_path: Path,
    ) -> None:
        self.id = session_id
        self.command = command
        self.origin = origin
        self.state: SessionState = "running"
        self.exit_code: int | None = None
        self.output = Output(log_path)
        self.screen = Screen(*size, dark, answer=self.send)
        self.screen_text = ScreenText(self.screen)
        self.printed: Signal[bytes] = Signal()
        self.changed: Signal[Session] = Signal()
        self.traffic = Traffic(lambda: self.changed.emit(self))
        self.watch = LogWatch(lambda: self.changed.emit(self))
        self.user_typing = False
        self.user_acts: set[str] = set()  # what the user did here that the model has yet to hear of
        self.notify = False
        self.exit_reported = False
        self.poll_windows: list[float] = []  # of the polls in a row
        self.calls = 0  # how many are waiting on it
        self.child = child
        master, slave = child.descriptors
        self._pty = Pty(master, slave, self._receive)
        self._started = time.monotonic()
        self._active = self._started  # when it last printed or was given input
        self._ended: float | None = None
        self._last_output = b""
        self._typed = TypedLine()
        self._password: bytes | None = None
        self._look: asyncio.TimerHandle | None = None
        self._next_look = 0.0
        self._look_in(_QUICKEST_LOOK)
        child.exited.add_done_callback(lambda exited: self._end(exited.result()))

    @property
    def live(self) -> bool:
        return self._ended is None

    @property
    def age(self) -> float:
        return (self._ended or time.monotonic()) - self._started

    @property
    def is_asking(self) -> bool:
        """Whether it surely needs input. A quiet build that listens for keys is only `waiting`."""
        blocked = self.state == "waiting" and self._pty.wait_state() is Wait.TERMINAL_ONLY
        return blocked or self.state == "password"

    @property
    def discards_keys(self) -> bool:
        """Whether the user is in the middle of a password whose prompt has gone."""
        return self._password is not None and not (self.live and self._pty.hides_line())

    @property
    def unsent_size(self) -> int:
        return self._pty.unsent_size

    @contextlib.contextmanager
    def attended(self) -> Iterator[None]:
        """Marks a call as waiting on it. That call will report an exit, so the news need not."""
        self.calls += 1
        try:
            yield
        finally:
            self.calls -= 1

    def begin_poll(self, asked: float) -> float:
        """Gives a poll's seconds. From the third in a row, each is at least twice the last."""
        earlier = self.poll_windows
        seconds = asked
        if len(earlier) >= 2:
            backoff = min(max(2 * earlier[-1], _SHORTEST_BACKOFF), _LONGEST_BACKOFF)
            seconds = max(asked, backoff)
        self.poll_windows = [*earlier[-1:], seconds]
        return seconds

    def reset_polls(self) -> None:
        self.poll_windows = []

    def send(self, data: bytes) -> None:
        """Sends bytes as they are. Input is never recorded; only what the program echoes is."""
        if self.live:
            self._pty.write(data)
            self._note_activity(line_ended=b"\r" in data or b"\n" in data)

    def write(self, data: bytes) -> None:
        """Sends the model's input, after erasing any line that the user left half typed."""
        if self._is_half_typed() and data != CTRL_C:
            self.send(erasing_keys(self._pty.is_canonical()))
            self.user_acts.add("line erased")
        self.user_acts.discard("left a line")
        self._typed.clear()
        self.send(data if self._pty.is_canonical() else self.screen.with_its_keys(data))

    def type(self, data: bytes) -> None:
        """Sends the user's keys.

        A password is held until its line ends, since its prompt may give up meanwhile.
        """
        self.user_acts.add("typed")
        if self._password is None:
            self._typed.note_keys(data)
            self.send(data)
        elif ENDS_LINE.search(data):
            line = b"" if self.discards_keys else self._password + data
            self._password = None
            self.send(line)
            self.changed.emit(self)
        else:
            self._password += data

    def interrupt(self) -> None:
        self._typed.clear()
        self.send(CTRL_C)

    async def kill(self) -> None:
        """Ends its processes, and any that an ended command left in the background."""
        await self.child.kill()

    def interrupt_by_user(self) -> None:
        """Sends Ctrl-C, and notes for the model that the user did."""
        self.user_acts.add("interrupted")
        self.interrupt()

    async def kill_by_user(self) -> None:
        """Kills the session, and notes for the model that the user did."""
        self.user_acts.add("killed")
        await self.kill()

    async def wait_for_exit(self, seconds: float) -> None:
        await asyncio.wait([self.child.exited], timeout=seconds)

    def resize(self, columns: int, rows: int) -> None:
        if (columns, rows) != (self.screen.columns, self.screen.rows):
            self.screen.resize(columns, rows)
            self._pty.resize(columns, rows)

    def pause_flood(self, seconds: float) -> None:
        """Stops reading a flood of output for a moment. The program waits, and nothing is lost."""
        self._pty.pause_flood(seconds)

    def set_user_typing(self, typing: bool) -> None:
        if self.user_typing and not typing:
            self.user_acts.add("handed back")
        self.user_acts.discard("left a line")
        if not typing and self._is_half_typed():
            self.user_acts.add("left a line")
        self.user_typing = typing
        self._password = b"" if typing and self.state == "password" else None
        self.changed.emit(self)

    def close(self) -> None:
        if self._look:
            self._look.cancel()
        self._pty.close()
        self.output.log.discard()

    def _is_half_typed(self) -> bool:
        if not self.live or self.screen.is_full_screen:
            return False
        return self._typed.is_unfinished(self._pty.is_canonical())

    def _receive(self, data: bytes) -> None:
        self.output.add(data)
        self.screen.feed(data)
        self._typed.note_output(data)
        if not (self.calls or self.origin.by_user or self.screen.is_full_screen):
            self.watch.feed(data)
        self._last_output = data
        self._note_activity(line_ended=True)
        self.printed.emit(data)

    def _note_activity(self, line_ended: bool) -> None:
        self._active = time.monotonic()
        if self._next_look > self._active + _QUICKEST_LOOK:
            self._look_in(_QUICKEST_LOOK)
        # A prompt stays one prompt while the password is typed.
        if line_ended or self.state != "password":
            self._set_state("running")

    def _look_in(self, seconds: float) -> None:
        if self._look:
            self._look.cancel()
        self._next_look = time.monotonic() + seconds
        self._look = asyncio.get_running_loop().call_later(seconds, self._look_at_program)

    def _look_at_program(self) -> None:
        """Updates the state, ever more rarely, so that an idle session costs next to nothing."""
        quiet = time.monotonic() - self._active
        if quiet < _QUICKEST_LOOK:
            self._look_in(_QUICKEST_LOOK - quiet)
            return
        self._look_in(min(max(quiet / 4, _QUICKEST_LOOK), _SLOWEST_LOOK))
        if not self.screen.starting:
            self.output.flush()
            state = _quiet_state(self._pty, quiet, self._last_output, self.screen.is_full_screen)
            # It may have printed, and then begun to wait, since the loop last read the terminal.
            if state == "running" or not self._pty.catch_up():
                self._set_state(state)

    def _set_state(self, state: SessionState) -> None:
        if state != self.state:
            self.state = state
            if state == "password" and self.user_typing:
                self._password = self._password or b""
            self.changed.emit(self)

    def _end(self, code: int | None) -> None:
        if code is None:  # without its keeper, nothing else would ever end it
            self._pty.signal_foreground(signal.SIGKILL)
        self._pty.abandon()
        if code is None:
            self._pty.close()
        if self._look:
            self._look.cancel()
        self.output.flush()
        self.exit_code = code
        self._ended = time.monotonic()
        self.user_typing = False
        self.watch.end_batch()
        self._set_state("lost" if code is None else "exited")


def _quiet_state(pty: Pty, seconds: float, last_output: bytes, full_screen: bool) -> SessionState:
    """Gives the state of a program that has been quiet for `seconds` after `last_output`."""
    wait = pty.wait_state()
    at_prompt = full_screen or _stops_in_a_line(last_output)
    if wait is Wait.NO or seconds < _seconds_needed(wait, at_prompt):
        return "running"
    if wait is not Wait.UNKNOWN:
        return "password" if pty.hides_line() else "waiting"
    if not at_prompt:
        return "running"
    if pty.hides_line():
        return "password"
    if not can_inspect() and (not pty.is_canonical() or _ends_like_a_prompt(last_output)):
        return "waiting"
    return "running"


def _seconds_needed(wait: Wait, at_prompt: bool) -> float:
    if wait is Wait.TERMINAL_ONLY:
        return 0
    if wait is Wait.BRIEFLY:
        return LONGEST_PAUSE
    return _QUIET_AT_PROMPT if at_prompt else _QUIET_WITHOUT_PROMPT


def _stops_in_a_line(output: bytes) -> bool:
    return bool(output) and not output.rstrip(b" ").endswith(_NO_PROMPT_ENDS)


def _ends_like_a_prompt(output: bytes) -> bool:
    return without_codes(output[-256:]).rstrip(" ").endswith(_PROMPT_MARKS)
