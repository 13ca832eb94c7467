"""What each provider and model needs of a request, as one table.

A row applies when its patterns match the provider's name and the model's. Later rows win, so the
general ones come first. A wrong or missing row is not fatal: `remedies.py` learns from a server's
refusal. `docs/models.md` gives the sources.
"""

import re
from typing import Any, Literal, NamedTuple, get_args

from msgspec import Struct
from msgspec.structs import replace

Effort = Literal["none", "minimal", "low", "medium", "high", "xhigh", "max"]
EFFORTS: tuple[str, ...] = get_args(Effort)
MEGABYTE = 1_000_000


class Search(NamedTuple):
    """A provider's own web search."""

    path: str  # of the one protocol in which it is offered
    tool: dict[str, Any]
    dollars: float = 0.01  # for each search, unless the provider reports the whole cost


class Quirks(Struct, frozen=True, kw_only=True):
    """What one model on one server needs. The defaults suit a server that we know nothing of."""

    efforts: tuple[str, ...] = EFFORTS
    omitted: frozenset[str] = frozenset()  # optional fields, as dotted paths in the request
    compact_at: int | None = None  # input tokens past which the price rises
    search: Search | None = None
    prefers_patches: bool = False  # it was trained to edit with `apply_patch`
    listed_prefix: str = ""  # stands before each name in the server's list of models

    # Prices
    price_list: str = ""  # the provider's name in genai-prices, where that is not ours
    reports_cost: bool = False

    # The prompt cache
    caches: bool = False  # and says so in its counts
    # Claude caches only what is marked. Not every server takes a mark on the whole request.
    cache_mark: Literal["request", "last block"] | None = None
    cache_key: bool = False  # in Chat Completions. Responses always has one.
    session_header: str = ""  # keeps a conversation on the machine that holds its cache

    # Anthropic Messages
    adaptive_thinking: bool = False
    eager_arguments: bool = False
    default_max_tokens: int = 32_000
    documents: bool = False  # other servers drop such a block without a word

    # Responses
    can_chain: bool = True
    developer_prompt: bool = False  # GPT-6.2 reads `instructions` last, and never caches them
    tool_namespace: str = ""

    # Chat Completions
    max_tokens_field: str = "max_tokens"  # Ollama ignores max_completion_tokens
    needs_reasoning_content: bool = False
    needs_thought_signature: bool = False
    alternating_roles: bool = False
    short_call_ids: bool = False

    # Learned from refusals alone
    max_tokens_limit: int | None = None
    stale_replies: frozenset[int] = frozenset()  # fingerprints of those whose seals were refused

    # Images. Sizes count base64, and leave room for the rest of the request.
    image_side: int = 2000  # Anthropic's limit once a request has over 20 images
    image_bytes: int = 5 * MEGABYTE
    all_image_bytes: int = 16 * MEGABYTE
    image_count: int = 100

    def nearest_effort(self, wanted: str | None) -> str | None:
        """The level closest to `wanted` that the model takes. Of two as close, the higher."""
        if not wanted or not self.efforts:
            return None
        if wanted not in EFFORTS:
            return wanted
        rank = EFFORTS.index(wanted)
        return min(reversed(self.efforts), key=lambda level: abs(EFFORTS.index(level) - rank))


class Row(NamedTuple):
    provider: str
    model: str
    needs: dict[str, Any]


def _row(provider: str = "", model: str = "", **needs: Any) -> Row:
    return Row(provider, model, needs)


_LOW_TO_HIGH = ("low", "medium", "high")
_LOW_TO_MAX = (*_LOW_TO_HIGH, "xhigh", "max")
_CURRENT_CLAUDE: dict[str, Any] = {
    "efforts": _LOW_TO_MAX,
    "adaptive_thinking": True,
    "eager_arguments": True,
    "default_max_tokens": 64_000,  # thinking counts against it
}
_OPENAI: dict[str, Any] = {"caches": True, "developer_prompt": True, "prefers_patches": True}
_ANTHROPIC_SEARCH = Search(
    "messages", {"type": "web_search_20250305", "name": "web_search", "max_uses": 2}
)
_OPENAI_SEARCH = Search("responses", {"type": "web_search"})
_OPENROUTER_SEARCH = Search("chat/completions", {"type": "openrouter:web_search"})

TABLE = (
    # Anthropic. A model that no row names is taken to be a new one.
    _row("anthropic", all_image_bytes=24 * MEGABYTE, **_CURRENT_CLAUDE),
    _row(model=r"claude", caches=True, cache_mark="last block", documents=True, **_CURRENT_CLAUDE),
    _row("anthropic", r"claude", cache_mark="request", search=_ANTHROPIC_SEARCH),
    _row("bedrock", price_list="aws"),
    _row(model=r"claude-\w+-4[-.]6", efforts=(*_LOW_TO_HIGH, "max")),
    _row(model=r"claude-(3|\w+-4(?![-.][6-9]\b))", efforts=(), adaptive_thinking=False),
    _row(model=r"claude-opus-4[-.]5", efforts=_LOW_TO_HIGH),
    _row(model=r"claude-opus-4(?![-.][5-9]\b)", default_max_tokens=32_000),
    # OpenAI
    _row(model=r"(^|/)(gpt-|o\d|codex)", prefers_patches=True),
    _row(model=r"gpt-[5-9]", **_OPENAI),
    _row("openai", prefers_patches=True),
    _row("openai", r"^(gpt-(?!oss)|o\d|codex)", search=_OPENAI_SEARCH, **_OPENAI),
    _row(model=r"\b(gpt-4|gpt-3)", efforts=(), omitted=frozenset({"reasoning", "include"})),
    _row(model=r"(^|/)o[134]\b|gpt-oss", efforts=_LOW_TO_HIGH),
    _row(model=r"gpt-5", efforts=("minimal", *_LOW_TO_HIGH)),
    _row(model=r"gpt-5\.1", efforts=("none", *_LOW_TO_HIGH)),
    _row(model=r"gpt-5\.[2-9]", efforts=("none", *_LOW_TO_HIGH, "xhigh")),
    _row(model=r"gpt-5\.[4-9]", compact_at=272_000),
    _row(model=r"gpt-6", efforts=_LOW_TO_MAX, compact_at=272_000),
    _row(model=r"gpt-6-sol|gpt-6[\d.]*-(terra|luna)", efforts=("none", *_LOW_TO_MAX)),
    _row("azure", image_count=50, **_OPENAI),
    _row(
        "chatgpt",
        omitted=frozenset({"max_output_tokens"}),
        can_chain=False,
        tool_namespace="agent",
        session_header="session-id",
        search=_OPENAI_SEARCH,
        price_list="openai",
        **_OPENAI,
    ),
    # Others. OpenRouter's own routers and presets may lead to Claude.
    _row("openrouter", session_header="x-session-id", search=_OPENROUTER_SEARCH, reports_cost=True),
    _row("openrouter", r"claude|anthropic/|^openrouter/|@preset/", cache_mark="request"),
    _row(
        "gemini",
        efforts=_LOW_TO_HIGH,
        needs_thought_signature=True,
        caches=True,
        listed_prefix="models/",
        price_list="google",
    ),
    _row("deepseek", needs_reasoning_content=True, caches=True),
    _row(model=r"stral|[mp]ixtral", alternating_roles=True, short_call_ids=True),
    _row(
        "mistral",
        efforts=("none", "high"),
        omitted=frozenset({"stream_options"}),
        alternating_roles=True,
        short_call_ids=True,
        image_count=8,
        caches=True,
        cache_key=True,
    ),
)

# For a server that is given by its address, or under a name of the user's own.
_PROVIDER_OF_DOMAIN = {
    "anthropic.com": "anthropic",
    "openai.com": "openai",
    "api.aws": "bedrock",
    "azure.com": "azure",
    "openrouter.ai": "openrouter",
    "googleapis.com": "gemini",
    "deepseek.com": "deepseek",
    "mistral.ai": "mistral",
}


def provider_of(host: str) -> str:
    """The provider whose own server this is, if any."""
    return _PROVIDER_OF_DOMAIN.get(".".join(host.split(".")[-2:]), "")


def quirks_of(provider: str, model: str, host: str = "") -> Quirks:
    """Applies each row that matches. `host` stands in for a provider's name that no row has."""
    if not provider or all(row.provider != provider for row in TABLE):
        provider = provider_of(host)
    quirks = Quirks()
    for row in TABLE:
        if row.provider in ("", provider) and re.search(row.model, model, re.IGNORECASE):
            omitted = quirks.omitted | row.needs.get("omitted", frozenset())
            quirks = replace(quirks, **{**row.needs, "omitted": omitted})
    return quirks
