"""The widgets of the main screen, which show an engine, and what can be asked of them together."""

import asyncio
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, Literal

from textual.app import App, ComposeResult
from textual.containers import Horizontal
from textual.timer import Timer
from textual.widgets import Static

from tui_agent.base.errors import AgentError
from tui_agent.base.text.visible import encodable
from tui_agent.base.text.words import plural
from tui_agent.engine import (
    ApprovalsChanged,
    ConversationLoaded,
    Engine,
    EngineEvent,
    Status,
    StatusChanged,
)
from tui_agent.loop.events import Notice, TurnEnd
from tui_agent.models.sign_in.browser import open_page
from tui_agent.scripting.script import Script
from tui_agent.terminal.session import Session
from tui_agent.ui import approvals
from tui_agent.ui.actions import Action, how_to, keymap
from tui_agent.ui.alerts import Alerts
from tui_agent.ui.composer.clipboard import copy_with_programs
from tui_agent.ui.composer.completion import Completions
from tui_agent.ui.composer.composer import Composer
from tui_agent.ui.composer.history import load_history
from tui_agent.ui.listening import isolated
from tui_agent.ui.panes.layout import Panes
from tui_agent.ui.status import KeyHint, StatusLines, StatusRule, plan_lines
from tui_agent.ui.theme.styling import Styling
from tui_agent.ui.transcript.pictures import PictureBlock
from tui_agent.ui.transcript.proof import goal_lines
from tui_agent.ui.transcript.welcome import WelcomeBlock
from tui_agent.ui.tty.control import TerminalControl
from tui_agent.ui.view.lines import Line
from tui_agent.ui.view.rows import DrawnRows


class MainView:
    """Shows an engine between `attach` and `detach`. `perform` runs an action by its name."""

    def __init__(
        self,
        app: App[Any],
        engine: Engine,
        actions: Sequence[Action],
        perform: Callable[[str, str], None],
    ) -> None:
        self.engine = engine
        self.actions = actions
        self.perform = perform
        self.keys = keymap(actions, engine.config.keys)
        self.key_of = partial(how_to, keys=self.keys)
        self.styling = Styling(app, engine.config.theme)
        self.appearance = self.styling.appearance
        self.terminal = TerminalControl(app)
        self.panes = Panes(self.appearance, engine, self.key_of)
        self.status_lines = StatusLines(engine.workspace, self.key_of, self.panes.sessions)
        self.approvals = approvals.ApprovalPanel(
            self.appearance, engine, self.terminal, self._pause_needed, self.focus_composer
        )
        self.completions = Completions(self.appearance, engine.files, self.slash_commands)
        self.composer = Composer(self.completions, engine.take_back)
        self._app = app
        self._alerts = Alerts(self.terminal, engine.workspace.name, engine.config.notifications)
        self._plan = DrawnRows(self.appearance, self._plan_lines)
        self._queue = DrawnRows(self.appearance, self._queue_lines)
        self._rule = StatusRule(self.appearance, self.status_lines, engine.status)
        self._footer = DrawnRows(self.appearance, self._footer_lines, "footer")
        self._transcript = self.panes.conversation.transcript
        self._welcome = WelcomeBlock(engine, self.key_of)
        self._clock: Timer | None = None  # runs only while something on the screen tells the time
        self._subscriptions: list[Callable[[], None]] = []
        self._stop_following_scripts: Callable[[], None] = lambda: None

    @property
    def status(self) -> Status:
        return self._rule.status

    def compose(self) -> ComposeResult:
        yield from (self.panes, self._plan, self.approvals)
        yield from (self._queue, self.completions, self._rule)
        yield Horizontal(Static("›", id="caret"), self.composer, id="input")
        yield self._footer

    async def attach(self) -> None:
        """Shows all that the engine has so far, and follows it from now on."""
        self._subscriptions = [
            self.engine.events.subscribe(isolated(self._app, self._on_event)),
            self.engine.sessions.changed.subscribe(isolated(self._app, self._on_session)),
        ]
        self._app.watch(self._rule, "status", self.refresh, init=False)
        self._load()
        for problem in self.styling.problems:
            self.panes.conversation.follow(Notice(problem, "warning"))
        self.focus_composer()
        self._on_event(ApprovalsChanged())
        self._on_event(StatusChanged())
        self.composer.sent[:0] = await asyncio.to_thread(load_history, self.engine.workspace)

    def detach(self) -> None:
        while self._subscriptions:
            self._subscriptions.pop()()
        self._stop_following_scripts()
        self._stop_following_scripts = lambda: None

    def slash_commands(self) -> dict[str, str]:
        """The description of each action and skill, by name."""
        commands = {action.name: action.description for action in self.actions}
        for name, command in self.engine.commands.items():
            commands.setdefault(name, command.description)
        return commands

    def send(self, text: str) -> None:
        """Submits a message. One that cannot be sent goes back into the composer."""
        if not self.status.model:
            self.composer.restore([text])
            self.perform("model", "")
            return
        try:
            self.engine.submit(text)
        except AgentError:
            self.composer.restore([text])
            raise
        self.show_latest()

    def show_latest(self) -> None:
        """Brings the end of the conversation into view."""
        self.panes.conversation.view.top = None
        if self.panes.front is not self.panes.conversation and not self.panes.sessions.typing_in:
            self.panes.zoomed = False
            self.focus_composer()

    def interrupt(self) -> None:
        self.composer.restore(self.engine.take_back())
        self.engine.interrupt()

    def say(self, text: str, level: Literal["info", "warning", "error"] = "info") -> None:
        """Adds a notice to the conversation, and brings it into view."""
        self.engine.announce(text, level)
        self.show_latest()

    def flash(self, text: str) -> None:
        self.status_lines.flash(text)
        self.refresh()

    def show_waiting(self, titles: Sequence[str], ring: bool) -> None:
        """Names the other conversations that need the user."""
        if titles != self.status_lines.waiting_elsewhere:
            self.status_lines.waiting_elsewhere = titles
            self._footer.update()
        if ring:
            self.terminal.ring()

    def copy(self, text: str) -> None:
        if not text:
            self.flash("There is nothing to copy")
            return
        self._app.copy_to_clipboard(encodable(text))
        self._app.run_worker(lambda: copy_with_programs(text), thread=True)
        self.flash(f"Copied {plural(len(text), 'character')}")

    async def open_picture(self, picture: PictureBlock) -> None:
        """Opens a picture's real file on the desktop. Its path serves where there is none."""
        path = await asyncio.to_thread(picture.save, self.engine.sessions.logs)
        open_page(path.as_uri())
        self.engine.announce(f"The picture is {path}, until the app ends.")

    def focus_composer(self) -> None:
        self.panes.sessions.stop_typing()
        if not self.panes.zoomed:
            self.panes.bring(self.panes.conversation)
        self.composer.screen.set_focus(self.composer)
        self.refresh()

    def refresh(self) -> None:
        """Redraws what depends on the status, the sessions or the focus."""
        for rows in (self._rule, self._footer, self.panes.conversation.view):
            rows.update()
        self._plan.set_height(len(self._plan_lines(80)))
        self._queue.set_height(len(self._queue_lines(80)))
        self.panes.retitle()
        self.terminal.set_title(self._title())
        has_sessions = bool(self.engine.sessions.live)
        self._run_clock(self.status.busy or has_sessions or self.status_lines.flashing)

    def _on_event(self, event: EngineEvent) -> None:
        match event:
            case StatusChanged():
                self._rule.status = self.engine.status
                self._alerts.on_status(self.status)
                self._welcome.invalidate()
            case ApprovalsChanged():
                if approval := self.approvals.refresh_question():
                    self._alerts.on_approval(approval)
            case ConversationLoaded():
                self._load()
            case _:
                self.panes.conversation.follow(event)
        if isinstance(event, TurnEnd):
            self._alerts.on_turn_end(event, self.engine.status)
            if event.reason == "failed":
                self.composer.restore(self.engine.take_back())

    def _load(self) -> None:
        self._transcript.load(self.engine.transcript, self._welcome)
        self.panes.conversation.view.show(self._transcript.blocks)
        self.show_latest()
        self._stop_following_scripts()
        on_script = isolated(self._app, self._on_script)
        self._stop_following_scripts = self.engine.scripts.changed.subscribe(on_script)
        self.panes.scripts.show_scripts(self.engine.scripts)

    def _on_script(self, script: Script) -> None:
        self._transcript.follow_script(script)
        self.panes.conversation.view.update()
        self.panes.scripts.follow(script)

    def _on_session(self, session: Session) -> None:
        self._transcript.tick()
        self._alerts.on_session(session)
        self.refresh()

    def _title(self) -> str:
        title = f"{self.engine.workspace.name} · tui-agent"
        if self.status_lines.needs_user(self.status):
            return f"◆ needs you · {title}"
        return f"● working · {title}" if self.status.busy else title

    def _run_clock(self, wanted: bool) -> None:
        if self._clock is None:
            self._clock = self._app.set_interval(1, self._tick, pause=True)
        if wanted:
            self._clock.resume()
        else:
            self._clock.pause()

    def _tick(self) -> None:
        self._transcript.tick()
        self.panes.sessions.tick()
        self.refresh()

    def _plan_lines(self, width: int) -> list[Line]:
        status = self.status
        palette = self.appearance.palette
        steps = plan_lines(status, self._app.size.height, width, palette)
        return steps + goal_lines(status.goal, status.busy, width, palette)

    def _queue_lines(self, width: int) -> list[Line]:
        return self.status_lines.queue(self.status, width, self.appearance.palette)

    def _footer_lines(self, width: int) -> list[Line]:
        palette = self.appearance.palette
        return self.status_lines.footer(self.status, self._pane_keys(), width, palette)

    def _pane_keys(self) -> Sequence[KeyHint]:
        return next((pane.key_hints for pane in self.panes.all if pane.view.has_focus), ())

    def _pause_needed(self) -> float | None:
        """How long typing must have paused before an approval takes the focus. None is never."""
        if self.panes.sessions.typing_in or len(self._app.screen_stack) > 1:
            return None
        return approvals.PAUSE_IN_A_DRAFT if self.composer.text else approvals.PAUSE_SECONDS
