"""Which model to use, on which server, with which key."""

import asyncio
import contextlib
import os
from dataclasses import dataclass, field, replace
from typing import Any, Protocol, Self
from urllib.parse import urlsplit

import msgspec

from tui_agent.errors import ConfigError, GatewayError
from tui_agent.folders import offline
from tui_agent.gateways.catalog import list_models
from tui_agent.gateways.http import HttpGateway
from tui_agent.gateways.providers import (
    AZURE_ENDPOINT_ENV,
    HOSTED,
    LAST_RESORTS,
    LOCAL,
    OWN_KEY_ENV,
    Api,
    Provider,
)
from tui_agent.http_policy.proxies import is_loopback
from tui_agent.models.cost import Billing
from tui_agent.models.key_command import KeyCommand
from tui_agent.models.provider_table import address_variable, check_url
from tui_agent.models.provider_table import key_variables as key_variables
from tui_agent.models.provider_table import providers as providers
from tui_agent.settings.config import Config, config_path, saved_keys

PROBE_SECONDS = 2
NO_MODEL = (
    "No model is set up. Sign in with `tui-agent login`, set a key such as ANTHROPIC_API_KEY or "
    "OPENAI_API_KEY, pass --model PROVIDER/NAME or --base-url URL, or start `tui-agent` to choose "
    "one. `tui-agent demo` needs none."
)
SHORTEST_KEY = 8  # anything shorter is a stand-in, such as "none"
SAVED = "keys.toml"
SIGNED_IN = "your sign-in"
_FAMILIES = {"claude": "anthropic", "gpt": "openai", "gemini": "gemini", "deepseek": "deepseek"}


class RenewableKey(Protocol):
    """A key that is fetched when it is needed, and can be replaced."""

    async def get(self, refused: str = "") -> str:
        """The key to send, renewed if it is the `refused` one. Raises `GatewayError`."""


@dataclass(frozen=True)
class ModelEndpoint:
    """A model, its server and its key. `key_source` is empty when there is no key."""

    provider_name: str  # empty for a server given by its URL alone
    provider: Provider
    model: str
    key: str = field(default="", repr=False)
    key_source: str = ""
    renewable_key: RenewableKey | None = field(default=None, repr=False, compare=False)

    @property
    def label(self) -> str:
        if not self.provider_name:
            return self.model
        return f"{self.provider_name}/{self.model}"

    @property
    def hosted(self) -> bool:
        return self.provider_name in HOSTED

    @property
    def local(self) -> bool:
        return self.provider_name in LOCAL

    @property
    def on_plan(self) -> bool:
        """Whether a subscription pays for its requests, so that they have no price."""
        return self.key_source == SIGNED_IN

    @property
    def billing(self) -> Billing:
        if self.on_plan:
            return "plan"
        if self.hosted:
            return "metered"
        if self.local or is_loopback(urlsplit(self.provider.base_url).hostname or ""):
            return "local"
        return "metered"

    @property
    def lacks_key(self) -> bool:
        """Whether it is sure to be refused. Clearing `key_env` says that no key is needed."""
        if self.key_source or not self.hosted:
            return False
        if self.provider_name in LAST_RESORTS:
            # A config may have given this name to a server of the user's own.
            built_in = HOSTED[self.provider_name]
            moved_login = self.provider.login_url != built_in.login_url
            return moved_login or self.provider.base_url == built_in.base_url
        return bool(self.provider.key_env)

    def with_provider(self, **changes: Any) -> Self:
        return replace(self, provider=msgspec.structs.replace(self.provider, **changes))

    def credentials(self, key: str) -> tuple[str | None, dict[str, str]]:
        """How `key` is sent: as the protocol's own key, or in a header."""
        if self.provider.key_header:
            return None, {self.provider.key_header: key}
        if key and self.key_source == self.provider.bearer_env:
            return None, {"authorization": f"Bearer {key}"}
        return key, {}

    def gateway(self, **options: Any) -> HttpGateway:
        """Makes the gateway. Only the protocol in use is imported."""
        provider = self.provider
        api_key, headers = self.credentials(self.key)
        options.update(
            api_key=api_key,
            headers=headers,
            max_output_tokens=provider.max_output_tokens,
            provider=self.provider_name,
        )
        if provider.api == "responses":
            from tui_agent.gateways.responses import ResponsesGateway

            return ResponsesGateway(provider.base_url, self.model, chain=provider.chain, **options)
        if provider.api == "anthropic":
            from tui_agent.gateways.anthropic import AnthropicGateway

            return AnthropicGateway(provider.base_url, self.model, **options)
        from tui_agent.gateways.chat import ChatGateway

        return ChatGateway(provider.base_url, self.model, **options)

    async def models(self) -> list[str]:
        """The models that the server lists."""
        if self.renewable_key is None:
            return await self._models(self.key)
        key = await self.renewable_key.get()
        try:
            return await self._models(key)
        except GatewayError as error:
            if error.status != 401:
                raise
        return await self._models(await self.renewable_key.get(refused=key))

    async def _models(self, key: str) -> list[str]:
        async with contextlib.aclosing(replace(self, key=key).gateway()) as gateway:
            try:
                return await list_models(gateway)
            except GatewayError as error:
                hide_key(error, key)
                raise


def hide_key(error: GatewayError, key: str) -> None:
    """Takes the key out of an error's message. Some servers quote one that they refuse."""
    if len(key) >= SHORTEST_KEY:
        error.args = (str(error).replace(key, "[key]"),)


def with_key(name: str, provider: Provider, model: str = "") -> ModelEndpoint:
    """Finds a provider's key: by its command, in the environment, saved, or from a sign-in."""
    keyless = ModelEndpoint(name, provider, model)
    if provider.key_command:
        command = KeyCommand(name, provider.key_command)
        return replace(keyless, key_source="key_command", renewable_key=command)
    token = _variable(provider.bearer_env)
    by_token = replace(keyless, key=token, key_source=provider.bearer_env)
    # A token beside another address is meant for that server, which must not get the vendor's key.
    if token and provider.base_url != HOSTED[name].base_url:
        return by_token
    if key := _variable(provider.key_env):
        return replace(keyless, key=key, key_source=provider.key_env)
    if name and (key := saved_keys().get(name, "")):
        return replace(keyless, key=key, key_source=SAVED)
    if token:
        return by_token
    if name == "chatgpt":
        from tui_agent.models.sign_in.chatgpt import ChatGpt

        account = ChatGpt(provider)
        if account.signed_in():
            return replace(keyless, key_source=SIGNED_IN, renewable_key=account)
    return keyless


def _variable(name: str) -> str:
    return os.environ.get(name, "").strip()


async def choose(
    config: Config, model: str = "", base_url: str = "", api: Api | None = None
) -> ModelEndpoint | None:
    """Chooses by the flags, then the config, then whatever is found."""
    endpoint: ModelEndpoint | None
    if base_url:
        endpoint = with_key("", Provider(check_url(base_url), api, OWN_KEY_ENV), model)
    elif model or config.model:
        endpoint = named(config, model or config.model)
    else:
        endpoint = await _discover(config)
    if endpoint is None:
        return None
    check_url(endpoint.provider.base_url, address_variable(config, endpoint.provider_name))
    if api:
        endpoint = endpoint.with_provider(api=api)
    name = endpoint.model or endpoint.provider.default_model or await _first_served(endpoint)
    return replace(endpoint, model=name)


def named(config: Config, label: str) -> ModelEndpoint:
    """The endpoint for PROVIDER/NAME, or for a provider's or a model's name alone."""
    table = providers(config)
    name, _, model = label.partition("/")
    if name not in table or _means_a_model(config, label):
        name = _provider_of(config, label)
        model = label
    endpoint = with_key(name, table[name], model)
    if not endpoint.provider.base_url:
        setting = f"providers.{name}.base_url in {config_path()}"
        if name == "azure":
            setting = AZURE_ENDPOINT_ENV
        raise ConfigError(f"The provider {name} has no address. Set {setting}.")
    if endpoint.lacks_key:
        raise ConfigError(_how_to_get_in(name, endpoint.provider))
    return endpoint


def _how_to_get_in(name: str, provider: Provider) -> str:
    if not provider.key_env:
        return f"You are not signed in to {name}. Run `tui-agent login {name}`, or /login."
    mend = f"There is no key for {name}. Set {provider.key_env}, or enter one under /model."
    if provider.login_url:
        mend += f" `tui-agent login {name}` gets you one."
    return mend


def _means_a_model(config: Config, label: str) -> bool:
    """`mistral` is also a model on local servers, and means that where one is the usual."""
    if label not in LAST_RESORTS or label in config.providers:
        return False
    usual = config.model.partition("/")[0]
    return usual not in HOSTED and usual in providers(config)


def _provider_of(config: Config, model: str) -> str:
    """The provider for a bare model name: its family's, the usual one, or one with a key."""
    table = providers(config)
    if "/" not in model:
        usual = config.model.partition("/")[0]
        if usual == "chatgpt" and model.startswith("gpt") and not _has_key(config, "openai"):
            return usual
        for start, owner in _FAMILIES.items():
            if model.startswith(start):
                return owner
        if usual in table:
            return usual
        if keyed := _keyed(config):
            return keyed[0].provider_name
    raise ConfigError(
        f"Name the provider of {model!r}, as PROVIDER/NAME. Providers: {', '.join(table)}."
    )


def _has_key(config: Config, name: str) -> bool:
    return bool(with_key(name, providers(config)[name]).key_source)


def _keyed(config: Config) -> list[ModelEndpoint]:
    """The providers that have an address and a key, with the last resorts last."""
    endpoints = [with_key(name, provider) for name, provider in providers(config).items()]
    usable = [each for each in endpoints if each.provider.base_url and each.key_source]
    return sorted(usable, key=lambda each: _is_last_resort(config, each))


def _is_last_resort(config: Config, endpoint: ModelEndpoint) -> bool:
    own = config.providers.get(endpoint.provider_name)
    if endpoint.provider_name in LAST_RESORTS:
        return not (own and own.default_model)
    provider = endpoint.provider
    if endpoint.key_source != provider.bearer_env:
        return False
    without_token = msgspec.structs.replace(provider, bearer_env="")
    return not with_key(endpoint.provider_name, without_token).key_source


async def _discover(config: Config) -> ModelEndpoint | None:
    """A provider with a key, else a local server, else a last resort."""
    keyed = [each for each in _keyed(config) if each.provider.default_model or each.on_plan]
    if keyed and not _is_last_resort(config, keyed[0]):
        return keyed[0]
    found = [*await local_servers(config), *keyed]
    return found[0] if found else None


async def _first_served(endpoint: ModelEndpoint) -> str:
    try:
        models = await endpoint.models()
    except GatewayError as error:
        raise ConfigError(
            f"Name a model with --model; the server did not list any. {error}"
        ) from error
    if not models:
        raise ConfigError(
            f"{endpoint.provider.base_url} has no model. Load one there, or name it with --model."
        )
    return models[0]


async def local_servers(config: Config) -> list[ModelEndpoint]:
    """The local servers that answer, each with its first model. OLLAMA_HOST comes last."""
    if offline():
        return []
    usual = providers(config, variables=False)
    candidates = [with_key(name, usual[name]) for name in LOCAL]
    moved = providers(config)["ollama"]
    if moved != usual["ollama"]:
        candidates.append(with_key("ollama", moved))
    answers = await asyncio.gather(*map(_probe, candidates))
    return [endpoint for endpoint in answers if endpoint]


async def _probe(endpoint: ModelEndpoint) -> ModelEndpoint | None:
    try:
        check_url(endpoint.provider.base_url)
        models = await asyncio.wait_for(endpoint.models(), PROBE_SECONDS)
    except (ConfigError, GatewayError, TimeoutError):
        return None
    for model in models:
        if "embed" not in model:
            return replace(endpoint, model=model)
    return None
