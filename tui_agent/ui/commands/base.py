"""What commands can reach."""

from typing import Any, TypeVar

from textual.app import App

from tui_agent.base.errors import AgentError
from tui_agent.ui.actions import Action
from tui_agent.ui.dialogs.lists import Items, Picker
from tui_agent.ui.hosting import Hosting
from tui_agent.ui.main_view import MainView

T = TypeVar("T")


class Commands:
    """The actions on one topic. A subclass declares each with `@action`."""

    def __init__(self, app: App[Any], main_view: MainView, hosting: Hosting) -> None:
        self.app = app
        self.hosting = hosting
        self.main_view = main_view
        self.engine = main_view.engine
        self.panes = main_view.panes
        self.appearance = main_view.appearance

    @classmethod
    def actions(cls) -> list[Action]:
        return [member for member in vars(cls).values() if isinstance(member, Action)]

    def key(self, action: str) -> str:
        """How the user does an action, for a message."""
        return self.main_view.key_of(action)

    def require_idle(self) -> None:
        if self.engine.status.busy:
            raise AgentError(
                f"The agent is working. Wait, or interrupt it with {self.key('interrupt')}."
            )

    async def pick(self, title: str, items: Items[T], **options: Any) -> T | None:
        return await self.app.push_screen_wait(Picker(self.appearance, title, items, **options))
