"""The Textual app: routes keys, and what the user sends, to actions."""

import functools
import inspect
import re
from collections.abc import Awaitable, Callable

from textual import events
from textual.app import ComposeResult
from textual.message import Message
from textual.screen import Screen

from tui_agent.base.errors import AgentError
from tui_agent.base.folders import PACKAGE
from tui_agent.engine import Engine
from tui_agent.ui.commands.catalog import ACTIONS, TOPICS
from tui_agent.ui.composer.composer import Composer
from tui_agent.ui.composer.history import add_to_history
from tui_agent.ui.hosting import Hosting, Unhosted
from tui_agent.ui.main_view import MainView
from tui_agent.ui.panes.conversation import ConversationView, Copy
from tui_agent.ui.textual_internals import QuietApp, mend_key_parser
from tui_agent.ui.theme.styling import wants_no_colour
from tui_agent.ui.transcript.pictures import PictureBlock
from tui_agent.ui.tty.keyboard import Keyboard
from tui_agent.ui.tty.pastes import PasteRefused

_ALIASES = {"exit": "quit", "clear": "new"}


class AgentApp(QuietApp[str], inherit_bindings=False):
    """A view of an engine. `opening` is done first, as if the user had typed it."""

    CSS = (PACKAGE / "ui/app.tcss").read_text()  # now, since an upgrade may replace it
    ENABLE_COMMAND_PALETTE = False
    ALLOW_SELECT = False  # our own views select by source text
    AUTO_FOCUS = "Input, Composer, Reader Scroller"

    def __init__(
        self, engine: Engine, opening: str = "", draft: str = "", hosting: Hosting | None = None
    ) -> None:
        super().__init__(ansi_color=True if wants_no_colour() else None)
        mend_key_parser()
        self.engine = engine
        self.main_view = MainView(self, engine, ACTIONS, self.perform)
        self.stylesheet.set_variables(self.get_css_variables())  # the theme has its own
        self._opening = opening
        self._first_draft = draft
        self._keyboard = Keyboard(self, self.main_view, self._on_entered)
        self._methods: dict[str, Callable[[str], object]] = {}
        for topic in TOPICS:
            commands = topic(self, self.main_view, hosting or Unhosted(engine))
            for action in topic.actions():
                self._methods[action.name] = functools.partial(action.method, commands)

    @property
    def draft(self) -> str:
        """What the user has written and not sent, even if this screen never started."""
        parts = (self._opening, self._first_draft, self.main_view.composer.text)
        return "\n".join(filter(None, parts))

    def get_default_screen(self) -> Screen[None]:
        return _MainScreen(id="_default")

    def compose(self) -> ComposeResult:
        yield from self.main_view.compose()

    async def on_mount(self) -> None:
        await self.main_view.attach()
        if self._first_draft:
            self.main_view.composer.restore([self._first_draft])
            self._first_draft = ""
        if self._opening:
            opening = functools.partial(self._interpret, self._opening)
            self._opening = ""
            self._attempt(opening)

    def on_unmount(self) -> None:
        self.main_view.detach()

    async def on_event(self, event: events.Event) -> None:
        if not isinstance(event, events.Key | events.Paste) or event.is_forwarded:
            await super().on_event(event)
            return
        self.app_focus = True
        self.engine.sessions.make_way_for_key()
        if not await self._keyboard.take(event):
            await super().on_event(event)
            await self._keyboard.finish(event)

    def post_message(self, message: Message) -> bool:
        if isinstance(message, events.Key) and message.is_forwarded:
            self._keyboard.give_back(message)
            return True
        return super().post_message(message)

    def perform(self, name: str, argument: str) -> None:
        """Does the action of that name, or else sends the skill of that name."""
        if method := self._methods.get(name):
            self._attempt(lambda: method(argument))
        else:
            self._attempt(lambda: self.main_view.send(f"/{name} {argument}".strip()))

    def on_composer_refused(self, refused: Composer.Refused) -> None:
        self.main_view.say(refused.text, "error")

    def on_paste_refused(self, refused: PasteRefused) -> None:
        self.main_view.say(refused.text, "error")

    def on_composer_folded(self) -> None:
        self.main_view.flash(f"{self.main_view.key_of('fold')} opens the paste")

    def on_composer_paged(self, paged: Composer.Paged) -> None:
        panes = self.main_view.panes
        pane = panes.front if panes.tabbed else panes.conversation
        pane.view.action_page(paged.direction)

    def on_copy(self, copy: Copy) -> None:
        self.main_view.copy(copy.text)

    def on_sessions_pane_typing_ended(self) -> None:
        self.main_view.focus_composer()

    def on_conversation_view_chosen(self, chosen: ConversationView.Chosen) -> None:
        panes = self.main_view.panes
        block = chosen.block
        if isinstance(block, PictureBlock):
            self._attempt(lambda: self.main_view.open_picture(block))
            return
        if block.script:
            panes.scripts.select(block.script)
        for session in panes.sessions.sessions:
            if session.id == block.session_id:
                panes.sessions.choose(session)
        self.main_view.refresh()

    def _on_entered(self, text: str) -> None:
        self.run_worker(lambda: add_to_history(self.engine.workspace, text), thread=True)
        self._attempt(lambda: self._interpret(text))

    def _interpret(self, text: str) -> Awaitable[object] | None:
        """Runs what the user entered: a command of their own, an action, or a message."""
        if text.startswith("!") and text[1:].strip():
            return self._run_for_user(text[1:].strip())
        command = re.fullmatch(r"/([\w:-]+)(?:\s+(.*))?", text, re.DOTALL)
        if command is None:
            self.main_view.send(text)
            return None
        name = _ALIASES.get(command[1], command[1])
        if name in self.main_view.slash_commands() or self.engine.knows_command(name):
            self.perform(name, command[2] or "")
        else:
            self.main_view.composer.restore([text])
            raise AgentError(
                f"There is no command /{name}. "
                "/help lists them; a space before it sends it as a message."
            )
        return None

    async def _run_for_user(self, command: str) -> None:
        session = await self.engine.run_command(command)
        self.main_view.show_latest()
        self.main_view.panes.sessions.choose(session)

    def _attempt(self, work: Callable[[], object]) -> None:
        """Runs `work`, and in the background what it returns. Expected errors become notices."""

        async def finish(rest: Awaitable[object]) -> None:
            try:
                await rest
            except AgentError as error:
                self.main_view.say(str(error), "error")
            self.main_view.refresh()

        try:
            if inspect.isawaitable(rest := work()):
                self._keyboard.expect(self.run_worker(finish(rest)))
        except AgentError as error:
            self.main_view.say(str(error), "error")
        self.main_view.refresh()


class _MainScreen(Screen[None], inherit_bindings=False):
    BLANK = True
