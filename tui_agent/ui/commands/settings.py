"""Commands that change the mode, the model, the rules and the theme."""

import asyncio
import typing

from tui_agent.base.errors import AgentError
from tui_agent.engine import Grant, Mode
from tui_agent.models.sign_in.services import model_services
from tui_agent.settings.config import Effort, save_setting
from tui_agent.settings.rule_files import Rule
from tui_agent.ui.actions import action
from tui_agent.ui.commands.base import Commands
from tui_agent.ui.dialogs.lists import Item
from tui_agent.ui.dialogs.model_setup import ModelSetup
from tui_agent.ui.dialogs.sign_in import choose_service, sign_in
from tui_agent.ui.hosting import TOUR
from tui_agent.ui.theme.files import load_themes

_NEXT_MODE: dict[Mode, Mode] = {"plan": "ask", "ask": "auto", "auto": "plan", "full": "plan"}


class SettingsCommands(Commands):
    @action("mode", "The next of plan, ask and auto; or name one, full included", key="shift+tab")
    def mode(self, name: str) -> None:
        if not name:
            self.engine.set_mode(_NEXT_MODE[self.engine.status.mode])
        elif name in _NEXT_MODE:
            self.engine.set_mode(name)
        else:
            raise AgentError(f"There is no mode {name!r}. Modes: {', '.join(_NEXT_MODE)}.")

    @action("model", "Choose the model; or name one")
    async def model(self, label: str) -> None:
        if self.engine.status.limited_until is None:
            self.require_idle()
        setup = ModelSetup(self.app, self.appearance, self.engine.config)
        chosen = label or await setup.run(first_run=not self.engine.status.model)
        if chosen == TOUR:
            self.app.exit(TOUR)
        elif chosen:
            self.main_view.show_latest()
            await self.engine.choose_model(chosen)

    @action("login", "Sign in to ChatGPT or OpenRouter; or name one")
    async def login(self, name: str) -> None:
        self.require_idle()
        services = await self.engine.sign_ins()
        service = await choose_service(self.app, self.appearance, services, name)
        if service is None:
            return
        confirmation = await sign_in(self.app, self.appearance, service)
        if confirmation is None:
            return
        self.main_view.say(confirmation)
        if service.name not in model_services(self.engine.config):  # it is an MCP server
            return
        setup = ModelSetup(self.app, self.appearance, self.engine.config)
        if label := await setup.choose_from(service.name):
            await self.engine.choose_model(label)

    @action("effort", "Set the reasoning effort")
    async def effort(self, level: str) -> None:
        self.require_idle()
        levels = ("default", *typing.get_args(Effort))
        if self.engine.model.endpoint is None:
            raise AgentError("Choose a model first, with /model.")
        if level and level not in levels:
            raise AgentError(f"There is no effort {level!r}. Levels: {', '.join(levels)}.")
        items = [Item(name, name) for name in levels]
        current = self.engine.config.effort
        if chosen := level or await self.pick("Reasoning effort", items, current=current):
            self.main_view.show_latest()
            effort = None if chosen == "default" else typing.cast(Effort, chosen)
            await self.engine.set_effort(effort)

    @action("rules", "List the rules, and remove what is always allowed")
    async def rules(self, _: str) -> None:
        written: list[Item[Grant | Rule]] = [
            Item(rule, f"{rule.effect} {rule.pattern.text}", rule.source)
            for rule in self.engine.rules
        ]
        if not (written or self.engine.grants):
            self.main_view.say("There are no rules here. The answer `a` in an approval adds one.")
        while items := [*map(_grant_item, self.engine.grants), *written]:
            chosen = await self.pick("Rules", items, note="Enter removes what you always allowed.")
            if chosen is None:
                return
            if isinstance(chosen, Rule):
                self.main_view.say(f"To remove {chosen.pattern.text}, change {chosen.source}.")
                return
            await self.engine.revoke(chosen)

    @action("theme", "Preview and choose a theme")
    async def theme(self, name: str) -> None:
        """Chooses a theme. The files are read afresh, so one can be previewed as it is written."""
        styling = self.main_view.styling
        before = styling.name
        styling.themes, problems = await asyncio.to_thread(load_themes, name or before)
        for problem in problems:
            self.main_view.say(problem, "warning")
        items = [Item(each, each) for each in styling.themes]
        chosen = name or await self.pick("Theme", items, current=before, preview=styling.apply)
        if chosen is None or chosen not in styling.themes:
            styling.apply(before)
        else:
            styling.apply(chosen)
            await asyncio.to_thread(save_setting, ("theme",), chosen)


def _grant_item(grant: Grant) -> Item[Grant | Rule]:
    reach = "this conversation" if isinstance(grant, str) else "this workspace"
    return Item(grant, str(grant), f"always allowed, in {reach}")
