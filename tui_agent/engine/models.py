"""Changes the model: at the user's wish, for a resumed conversation, or for a subagent."""

import asyncio
import contextlib
import dataclasses
from collections.abc import AsyncIterator

from msgspec.structs import replace

from tui_agent.base.errors import AgentError
from tui_agent.base.observable import Signal
from tui_agent.conversation.conversation import Conversation
from tui_agent.gateways.scripted import ScriptedGateway
from tui_agent.loop.events import Notice
from tui_agent.models.choosing import choose
from tui_agent.models.endpoint import ModelEndpoint
from tui_agent.models.model import Model
from tui_agent.models.prices import check_cost_limit
from tui_agent.models.provider_table import providers
from tui_agent.settings.config import Config, Effort, load_config

# The short names in Claude Code's files.
_CLAUDES = {
    "haiku": "claude-haiku-5-5",
    "sonnet": "claude-sonnet-5-6",
    "opus": "claude-opus-5-6",
    "fable": "claude-fable-5-2",
}


class Models:
    """Decides on the model of the conversation that it follows.

    `is_named` says that the user has named the model, so that a resumed conversation does not.
    """

    def __init__(self, config: Config, is_named: bool, notices: Signal[Notice]) -> None:
        self.config = config  # with the effort and the providers that the user has set since
        self.urls: set[str] = set()  # of every model that has been used
        self.changed: Signal[None] = Signal()
        self._is_named = is_named
        self._notices = notices
        self._warned_of_window = ""  # the label of that model

    @property
    def current(self) -> Model:
        return self._conversation.model

    def follow(self, conversation: Conversation) -> None:
        self._conversation = conversation
        self._note_server()

    async def choose(self, label: str) -> None:
        saved = await asyncio.to_thread(load_config)  # the user may just have added a provider
        self.config = replace(self.config, providers=saved.providers)
        await self.use(Model.connect(await self._endpoint(label), self.config))
        self._is_named = True
        self._notices.emit(Notice(f"The model is now {self.current.label}."))
        await self.current.learn_window()
        self.warn_of_small_window()
        self.changed.emit(None)

    async def set_effort(self, effort: Effort | None) -> None:
        if self.current.endpoint is None:
            raise AgentError("Choose a model first, with /model.")
        config = replace(self.config, effort=effort)
        await self.use(Model.connect(self.current.endpoint, config))
        self.config = config
        self._notices.emit(Notice(f"The reasoning effort is now {effort or 'default'}."))

    async def use(self, model: Model) -> None:
        previous = self.current
        if previous.limit_wait.until is None:
            self._conversation.require_idle()
        self._conversation.use(model)
        self._note_server()
        self.changed.emit(None)
        await previous.aclose()

    async def resume(self) -> None:
        """Changes to the model that the conversation last used, unless the user has named one."""
        setup = self._conversation.journal.setup
        if setup is None or self._is_named or setup.model == self.current.label:
            return
        if not setup.by_address:
            with contextlib.suppress(AgentError):
                await self.use(Model.connect(await self._endpoint(setup.model), self.config))
        self.warn_of_other_model()

    @contextlib.asynccontextmanager
    async def for_role(self, wanted: str) -> AsyncIterator[Model]:
        """Gives the model that a subagent's file names. What it spends counts as the main one's."""
        main = self.current
        label = _CLAUDES.get(wanted, wanted)
        is_elsewhere = label.startswith("claude-") and "claude-" not in main.label
        if main.endpoint is None or not label or is_elsewhere:  # it was written for Claude Code
            yield main
            return
        if label.startswith("claude-"):  # which a provider may name with a prefix of its own
            name = main.endpoint.model.partition("claude-")[0] + label
            endpoint = dataclasses.replace(main.endpoint, model=name)
        else:
            endpoint = await self._endpoint(label)
        async with contextlib.aclosing(Model.connect(endpoint, self.config)) as model:
            model.cost_limit = main.cost_limit
            model.limit_wait.may_wait = main.limit_wait.may_wait
            model.spent.subscribe(main.spent.emit)
            yield model

    def warn_of_other_model(self) -> None:
        """Warns if a resumed conversation goes on with another model, which nobody asked for."""
        setup = self._conversation.journal.setup
        label = self.current.label
        if setup and not self._is_named and label not in (setup.model, ""):
            words = f"This conversation used {setup.model}, which is not set up here."
            self._notices.emit(Notice(f"{words} It goes on with {label}.", "warning"))

    def warn_of_small_window(self) -> None:
        """Warns, once for each model, of a context window that is too small to work in."""
        model = self.current
        if model.small_window_warning and self._warned_of_window != model.label:
            self._warned_of_window = model.label
            self._notices.emit(Notice(model.small_window_warning, "warning"))

    async def _endpoint(self, label: str) -> ModelEndpoint:
        """Finds what `label` names. On a server given by URL, a bare name is another of its."""
        current = self.current.endpoint
        names_provider = label.partition("/")[0] in providers(self.config)
        if current and not current.provider_name and not names_provider:
            endpoint = dataclasses.replace(current, model=label)
        else:
            chosen = await choose(self.config, label)
            assert chosen
            endpoint = chosen
        await check_price(endpoint, self.config)
        return endpoint

    def _note_server(self) -> None:
        if self.current.endpoint:
            self.urls.add(self.current.endpoint.provider.base_url)


def no_model() -> Model:
    """Makes the stand-in for an engine that has no model yet, or needs none."""
    return Model(ScriptedGateway([]), "")


async def check_price(endpoint: ModelEndpoint, config: Config, insist: bool = False) -> None:
    """Refuses a model whose unknown price would void the cost limit."""
    if config.max_cost is not None:
        await asyncio.to_thread(check_cost_limit, endpoint, config.max_cost, insist)
