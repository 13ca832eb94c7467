"""Choosing a model: on the first run, with /model, and after /login."""

import asyncio
from dataclasses import replace
from typing import Any, TypeVar

from textual.app import App

from tui_agent.base.errors import AgentError, GatewayError
from tui_agent.models import setup
from tui_agent.models.choosing import local_servers
from tui_agent.models.endpoint import ModelEndpoint
from tui_agent.models.provider_table import check_url
from tui_agent.models.sign_in.services import model_services
from tui_agent.settings.config import Config
from tui_agent.ui.dialogs.basic import Dialog, Prompt
from tui_agent.ui.dialogs.lists import Item, Picker
from tui_agent.ui.dialogs.sign_in import sign_in
from tui_agent.ui.hosting import TOUR
from tui_agent.ui.view.rows import ActivePalette

T = TypeVar("T")
_ANY_URL = "\0url"
_TYPE_IT = "\0type"
_WELCOME = (
    "No model is set up yet. Choose one here, or start tui-agent with a key such as "
    "ANTHROPIC_API_KEY, or with --model PROVIDER/NAME."
)
_AZURE_EXAMPLE = "https://RESOURCE.openai.azure.com/openai/v1"
_APIS: list[Item[setup.Api]] = [
    Item("chat", "Chat Completions", "most servers"),
    Item("responses", "OpenAI Responses"),
    Item("anthropic", "Anthropic Messages"),
]


class ModelSetup:
    """A series of dialogs: the provider, its address and key or sign-in, and then the model."""

    def __init__(self, app: App[Any], appearance: ActivePalette, config: Config) -> None:
        self._app = app
        self._appearance = appearance
        self._config = config
        self._services = model_services(config)
        self._confirmation = ""

    async def run(self, first_run: bool) -> str | None:
        """Saves the choice, and gives its label; or TOUR; or None if the user left."""
        found = {endpoint.provider_name for endpoint in await local_servers(self._config)}
        note = _WELCOME if first_run else ""
        while True:
            items = await asyncio.to_thread(self._items, found, first_run)
            name = await self._ask(Picker(self._appearance, "Set up a model", items, note=note))
            if name is None or name == TOUR:
                return name
            try:
                if label := await self.choose_from(name):
                    return label
            except AgentError as error:
                note = str(error)

    async def choose_from(self, provider_name: str) -> str | None:
        """As `run`, for one provider."""
        self._confirmation = ""
        if provider_name == _ANY_URL:
            endpoint = await self._own_server()
        else:
            endpoint = await self._provider(provider_name)
        if endpoint:
            endpoint = await self._with_model(endpoint)
        if endpoint is None:
            return None
        await asyncio.to_thread(setup.save_choice, self._config, endpoint)
        return endpoint.label

    async def _ask(self, dialog: Dialog[T]) -> T | None:
        return await self._app.push_screen_wait(dialog)

    def _items(self, found: set[str], with_tour: bool) -> list[Item[str]]:
        """The servers that were found come first, and the other local ones last."""
        first: list[Item[str]] = []
        middle: list[Item[str]] = []
        last: list[Item[str]] = []
        for name, endpoint in setup.known_endpoints(self._config).items():
            if name in found:
                first.append(Item(name, name, f"found at {endpoint.provider.base_url}"))
            elif endpoint.local:
                last.append(Item(name, name, self._state(endpoint)))
            else:
                middle.append(Item(name, name, self._state(endpoint)))
        if with_tour:
            first.append(Item(TOUR, "Take the tour", "no key needed"))
        sign_ins = [item for name in self._services for item in middle if item.value == name]
        by_key = [item for item in middle if item not in sign_ins]
        return [*first, *sign_ins, *by_key, *last, Item(_ANY_URL, "Any other server", "by its URL")]

    def _state(self, endpoint: ModelEndpoint) -> str:
        if endpoint.on_plan:
            return "signed in"
        if endpoint.key_source:
            return f"key in {endpoint.key_source}"
        if not endpoint.lacks_key:
            return endpoint.provider.base_url
        if endpoint.provider_name not in self._services:
            return "needs a key"
        if endpoint.provider.key_env:
            return "sign in, or enter a key"
        return "sign in, and use your plan"

    async def _known(self, name: str) -> ModelEndpoint:
        endpoints = await asyncio.to_thread(setup.known_endpoints, self._config)
        return endpoints[name]

    async def _provider(self, name: str) -> ModelEndpoint | None:
        endpoint = await self._known(name)
        if not endpoint.provider.base_url:
            example = _AZURE_EXAMPLE if name == "azure" else ""
            url = await self._ask(Prompt(f"The URL of {name}", example))
            if not url:
                return None
            endpoint = setup.with_address(endpoint, url)
        if not endpoint.lacks_key:
            return endpoint
        return await self._get_in(endpoint, f"Your key for {name}")

    async def _get_in(self, endpoint: ModelEndpoint, key_title: str) -> ModelEndpoint | None:
        """Signs in or asks for a key, whichever the provider offers and the user prefers."""
        service = self._services.get(endpoint.provider_name)
        if service is None:
            return await self._ask_key(endpoint, key_title)
        if endpoint.provider.key_env:
            ways = [Item(service.name, service.title, "in your browser")]
            ways.append(Item(_TYPE_IT, "Enter a key"))
            way = await self._ask(Picker(self._appearance, key_title, ways))
            if way is None:
                return None
            if way == _TYPE_IT:
                return await self._ask_key(endpoint, key_title)
        confirmation = await sign_in(self._app, self._appearance, service)
        if confirmation is None:
            return None
        self._confirmation = confirmation
        return await self._known(service.name)

    async def _own_server(self) -> ModelEndpoint | None:
        url = await self._ask(Prompt("The server's URL, such as http://127.0.0.1:8080/v1"))
        if not url:
            return None
        check_url(url)
        api = await self._ask(Picker[setup.Api](self._appearance, "Its protocol", _APIS))
        if not api:
            return None
        return await self._ask_key(setup.own_server(url, api), "Its key, if it needs one")

    async def _ask_key(self, endpoint: ModelEndpoint, title: str) -> ModelEndpoint | None:
        key = await self._ask(Prompt(f"{title} (saved where only you can read it)", secret=True))
        if key is None or (endpoint.hosted and not key):
            return None
        return setup.with_typed_key(endpoint, key)

    async def _with_model(self, endpoint: ModelEndpoint) -> ModelEndpoint | None:
        """Lists the server's models, which also tries the key, and has the user pick one."""
        note = self._confirmation
        try:
            models = await endpoint.models()
        except GatewayError as error:
            refused = error.status in (401, 403)
            if refused and setup.takes_typed_key(endpoint):
                retry = await self._get_in(endpoint, "That key was refused. Enter another")
                return await self._with_model(retry) if retry else None
            if refused or error.retryable or (endpoint.renewable_key and error.status is None):
                raise
            if error.status == 404 and (mended := await setup.with_version_path(endpoint)):
                return await self._with_model(mended)
            models = []
            note = f"The server lists no models. {error}"
        model = await self._pick_model(endpoint, models, note)
        return replace(endpoint, model=model) if model else None

    async def _pick_model(
        self, endpoint: ModelEndpoint, models: list[str], note: str
    ) -> str | None:
        items = [Item(model, model) for model in models]
        items.append(Item(_TYPE_IT, "Another name…"))
        title = f"A model at {endpoint.provider.base_url}"
        if endpoint.hosted:
            title = f"A model of {endpoint.provider_name}"
        usual = endpoint.provider.default_model
        model = await self._ask(Picker(self._appearance, title, items, note=note, current=usual))
        if model == _TYPE_IT:
            return await self._ask(Prompt("The model's name"))
        return model
