"""Starts commands on PTYs and polls them within yield windows."""

import asyncio
import contextlib
import itertools
import os
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Self

from msgspec import Struct

from tui_agent.base.errors import ToolError
from tui_agent.base.locks import RunFolder
from tui_agent.base.observable import Signal
from tui_agent.base.text import tokens
from tui_agent.base.text.visible import one_line
from tui_agent.terminal.keeper.keeper import Keeper
from tui_agent.terminal.output.screen_text import View
from tui_agent.terminal.result import Budget, ExecResult, collect
from tui_agent.terminal.session import Origin, Session
from tui_agent.terminal.steering import Steering
from tui_agent.terminal.yield_window import YieldWindow

MAX_LIVE = 64
MAX_INPUT = 8 << 20
MIN_COLUMNS = 120
MIN_ROWS = 24
_KEPT_ENDED = 32
_FLOOD = 1 << 18
_KEY_SECONDS = 0.02
_PAGERS = ("PAGER", "GIT_PAGER", "GH_PAGER", "MANPAGER", "SYSTEMD_PAGER", "PSQL_PAGER", "JJ_PAGER")
_FOR_THE_MODEL = {
    **dict.fromkeys(_PAGERS, "cat"),
    **dict.fromkeys(("AWS_PAGER", "BAT_PAGER"), ""),
    # Since 3.13 the usual one indents by itself, which breaks typed-in blocks.
    "PYTHON_BASIC_REPL": "1",
}
# These describe the user's own terminal, not the one that a session gets.
_OUTER_TERMINAL = (
    "COLUMNS",
    "LINES",
    "TMUX",
    "TMUX_PANE",
    "STY",
    "TERM_PROGRAM",
    "TERM_PROGRAM_VERSION",
    "TERMINFO",
)


class Launch(Struct, frozen=True):
    """How the agent wants a command started; a library user needs none."""

    keeper: Keeper | None = None
    env: Mapping[str, str] | None = None
    origin: Origin = Origin()


class WaitOptions(Struct, frozen=True):
    """How one call waits on a session, and how much of its output it takes."""

    milliseconds: int
    wait_for: str | None
    budget: Budget
    steering: Steering | None = None
    scripted: bool = False  # its polls cost no tokens, so they need not grow longer
    view: View = "plain"  # of a full-screen program
    grace_seconds: float = 0  # that a new command gets to end in, however soon the window does


class SessionManager:
    """Runs commands, each on a PTY of its own, and keeps them as sessions.

    Use it with `async with`, or call `aclose`: that ends every process that it started. Their
    output goes to files in `logs`, or else in a folder that is removed then.
    """

    def __init__(self, workspace: str | Path = ".", *, logs: Path | None = None) -> None:
        self.sessions: dict[int, Session] = {}
        self.changed: Signal[Session] = Signal()
        self.user_present = False
        self.size = (MIN_COLUMNS, 40)
        self.dark = True
        self._workspace = Path(workspace).resolve()
        self._folder = None if logs else RunFolder()
        self.logs = self._folder.logs if self._folder else Path(logs or "")
        self._keeper = Keeper()
        self._ids = itertools.count(1)
        self._starting = 0

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()

    async def aclose(self) -> None:
        await self._keeper.aclose()
        for session in self.sessions.values():
            session.close()
        if self._folder:
            self._folder.remove()

    @property
    def live(self) -> list[Session]:
        return [session for session in self.sessions.values() if session.live]

    async def exec_command(
        self,
        cmd: str,
        *,
        yield_time_ms: int = 10_000,
        max_output_tokens: int = 10_000,
        workdir: str | Path | None = None,
        shell: str = "bash",
        login: bool = False,
        wait_for: str | None = None,
        notify: bool = False,
    ) -> ExecResult:
        """Starts a command, and gives what it prints within the window."""
        wait = WaitOptions(yield_time_ms, wait_for, max_output_tokens)
        window = self.window(wait)
        session = await self.start(cmd, shell_argv(shell, login, cmd), workdir, Launch())
        session.notify = notify
        return await self.watch(session, window, wait)

    async def write_stdin(
        self,
        session_id: int,
        chars: str = "",
        *,
        yield_time_ms: int = 250,
        max_output_tokens: int = 10_000,
        wait_for: str | None = None,
    ) -> ExecResult:
        """Types into a session, or with no `chars` polls it, and gives its new output."""
        wait = WaitOptions(yield_time_ms, wait_for, max_output_tokens)
        return await self.send(self.find(session_id), chars, wait)

    async def kill_session(self, session_id: int, *, max_output_tokens: int = 10_000) -> ExecResult:
        """Ends a session and all that it started, and gives its last output."""
        began = time.monotonic()
        session = self.find(session_id)
        window = YieldWindow(0, None, poll=True, user_present=False)
        with session.attended():
            await window.wait_for_user(session)
            await session.kill()
        return await collect(
            session, max_output_tokens, time.monotonic() - began, [], self.user_present
        )

    async def start(
        self, label: str, argv: list[str], workdir: str | Path | None, launch: Launch
    ) -> Session:
        """Starts a session without waiting on it. `label` is the command as it is shown."""
        folder = self._workspace / os.path.expanduser(workdir or ".")
        if len(self.live) + self._starting >= MAX_LIVE:
            raise ToolError(
                f"{MAX_LIVE} sessions are live, which is the limit. Kill one first. "
                + self.listing()
            )
        self._starting += 1
        size = self.size
        try:
            keeper = launch.keeper or self._keeper
            child = await keeper.spawn_terminal(argv, folder, _environment(launch, folder), *size)
        except ToolError as error:
            if str(folder) in str(error) and not os.path.isdir(folder):
                raise ToolError(
                    f"The workdir {folder} is not a folder. Create it, or leave workdir out."
                ) from error
            raise
        finally:
            self._starting -= 1
        number = next(self._ids)
        session = Session(
            number,
            label,
            launch.origin,
            child,
            size,
            self.dark,
            self.logs / f"session-{number}.log",
        )
        self.sessions[number] = session
        session.changed.subscribe(self.changed.emit)
        self._forget_old()
        if not launch.origin.by_user:
            self.reset_polls()
        self.changed.emit(session)
        return session

    def window(self, wait: WaitOptions) -> YieldWindow:
        """Gives the window for a command that is about to start."""
        seconds = wait.milliseconds / 1000
        return YieldWindow(seconds, wait.wait_for, poll=False, user_present=self.user_present)

    async def send(self, session: Session, chars: str, wait: WaitOptions) -> ExecResult:
        """Types into a session, or with no `chars` polls it, and waits."""
        seconds = wait.milliseconds / 1000
        data = chars.encode(errors="surrogateescape")
        if len(data) + session.unsent_size > MAX_INPUT:
            raise ToolError(
                f"More than {MAX_INPUT >> 20} MB of input would be queued. "
                "Write it to a file instead."
            )
        if chars:
            session.reset_polls()
        elif not wait.scripted:
            seconds = session.begin_poll(seconds)
        window = YieldWindow(
            seconds, wait.wait_for, poll=not chars, user_present=self.user_present, typed=chars
        )
        return await self.watch(session, window, wait, data)

    async def watch(
        self, session: Session, window: YieldWindow, wait: WaitOptions, data: bytes = b""
    ) -> ExecResult:
        """Sends a session `data`, and gives what it prints within the window."""
        began = time.monotonic()
        steering = wait.steering
        with session.attended(), contextlib.ExitStack() as stack:
            stack.callback(session.printed.subscribe(_tokenizer_loader(session)))
            with steering.over(window, session) if steering else contextlib.nullcontext():
                if data and await window.wait_for_user(session) and session.live:
                    session.write(data)
                elif data:
                    window.notes.append("the input was not sent")
                await window.wait(session)
                if (rest := wait.grace_seconds - session.age) > 0:
                    await YieldWindow(rest, None, poll=False, user_present=False).wait(session)
            return await collect(
                session,
                wait.budget,
                time.monotonic() - began,
                window.notes,
                self.user_present,
                wait.view,
            )

    def find(self, session_id: int) -> Session:
        if session_id not in self.sessions:
            raise ToolError(f"There is no session {session_id}. {self.listing()}")
        return self.sessions[session_id]

    def listing(self) -> str:
        """Lists the model's live sessions, for the model."""
        models = [session for session in self.live if not session.origin.by_user]
        if not models:
            return "No session is live."
        rows = [f"{session.id}: {one_line(session.command, 80)}" for session in models]
        return "\n".join(["Live sessions:", *rows])

    def unreported_exits(self) -> list[Session]:
        """Gives the ended sessions of which the model has not heard, and no call will tell."""
        return [session for session in self._unattended_ended() if not session.exit_reported]

    def set_screen(self, size: tuple[int, int], dark: bool) -> None:
        """Sets the size and the background that new sessions start with."""
        self.size = size
        self.dark = dark

    def make_way_for_key(self) -> None:
        """Pauses floods of output for one frame.

        A key takes some twenty turns of the event loop to reach the screen, and in a flood each
        turn would also handle a slice of output.
        """
        for session in self.live:
            if not session.user_typing:
                session.pause_flood(_KEY_SECONDS)

    def reset_polls(self) -> None:
        for session in self.live:
            session.reset_polls()

    def _unattended_ended(self) -> list[Session]:
        ended = [session for session in self.sessions.values() if not session.live]
        return [session for session in ended if not session.calls]

    def _forget_old(self) -> None:
        reported = [session for session in self._unattended_ended() if session.exit_reported]
        # One that left a server in the background must stay to be seen and killed.
        done = [session for session in reported if not session.traffic.urls]
        for session in done[:-_KEPT_ENDED]:
            self.sessions.pop(session.id).output.log.discard()


def shell_argv(shell: str, login: bool, command: str) -> list[str]:
    return [shell, "-lc" if login else "-c", command]


def _tokenizer_loader(session: Session) -> Callable[[bytes], None]:
    """Gives a listener that loads the tokenizer once a flood begins, since that will be cut."""

    def on_output(data: bytes) -> None:
        if session.output.unread_size - len(data) < _FLOOD <= session.output.unread_size:
            asyncio.get_running_loop().run_in_executor(None, tokens.count, "")

    return on_output


def _environment(launch: Launch, folder: Path) -> dict[str, str]:
    inherited = os.environ if launch.env is None else launch.env
    env = {name: value for name, value in inherited.items() if name not in _OUTER_TERMINAL}
    env |= {"TERM": "xterm-256color", "COLORTERM": "truecolor", "PWD": str(folder)}
    if not launch.origin.by_user:
        env |= _FOR_THE_MODEL
    return env
