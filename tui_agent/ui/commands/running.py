"""Commands on sessions and scripts."""

from tui_agent.base.errors import AgentError
from tui_agent.base.text.visible import one_line
from tui_agent.terminal.session import Session
from tui_agent.ui.actions import action
from tui_agent.ui.commands.base import Commands
from tui_agent.ui.dialogs.lists import Item
from tui_agent.ui.panes.sessions import state_of


class RunningCommands(Commands):
    @action("stop", "Send Ctrl-C to the selected session", key="ctrl+x")
    def stop(self, _: str) -> None:
        if session := self._live():
            session.interrupt_by_user()

    @action("kill", "Kill the selected session", key="f8")
    async def kill(self, _: str) -> None:
        if session := self._live():
            await session.kill_by_user()

    @action("next", "Select the next session", key="ctrl+n")
    def next_session(self, _: str) -> None:
        self.panes.sessions.choose_next()

    @action("type", "Type into the selected session, or return from it", key="ctrl+t")
    def type_in_session(self, _: str) -> None:
        if self.panes.sessions.typing_in:
            self.main_view.focus_composer()
        elif session := self._live():
            self._type_in(session)

    @action("shell", "Open a shell of your own", key="f4")
    async def shell(self, _: str) -> None:
        self._type_in(await self.engine.open_shell())

    @action("dismiss", "Take the selected session, once ended, off the list", key="f9")
    def dismiss(self, _: str) -> None:
        if (session := self.panes.sessions.selected) and session.live:
            self.main_view.flash(f"Session {session.id} is live; {self.key('kill')} kills it")
        else:
            self.panes.sessions.dismiss_selected()

    @action("session", "Select a session from a list; or give its id")
    async def session(self, number: str) -> None:
        sessions = {str(session.id): session for session in reversed(self.panes.sessions.sessions)}
        items = [
            Item(key, f"{key} {one_line(session.command)}", state_of(session)[1])
            for key, session in sessions.items()
        ]
        if chosen := await self._choose("session", number, items):
            self.panes.sessions.choose(sessions[chosen])
            self.panes.bring(self.panes.sessions)

    @action("script", "Select a script from a list; or give its number")
    async def script(self, number: str) -> None:
        scripts = {str(script.number): script for script in reversed(self.panes.scripts.scripts)}
        items = [
            Item(key, f"{key} {one_line(script.source)}", script.state)
            for key, script in scripts.items()
        ]
        if chosen := await self._choose("script", number, items):
            self.panes.scripts.select(scripts[chosen])
            self.panes.bring(self.panes.scripts)

    @action("cancel-script", "Cancel the script that is running")
    def cancel_script(self, _: str) -> None:
        scripts = self.engine.scripts
        if not scripts.unfinished():
            self.main_view.flash("No script is running")
        for script in scripts.unfinished():
            scripts.cancel(script)

    @action("copy-script", "Copy the selected script")
    def copy_script(self, _: str) -> None:
        script = self.panes.scripts.selected
        self.main_view.copy(script.source if script else "")

    async def _choose(self, noun: str, given: str, items: list[Item[str]]) -> str | None:
        if not items or (given and given not in (item.value for item in items)):
            raise AgentError(f"There is no {noun} {given or 'yet'}.")
        return given or await self.pick(f"Select a {noun}", items)

    def _live(self) -> Session | None:
        session = self.panes.sessions.selected
        if session and session.live:
            return session
        self.main_view.flash("No live session is selected")
        return None

    def _type_in(self, session: Session) -> None:
        self.panes.bring(self.panes.sessions)
        self.panes.sessions.start_typing(session)
