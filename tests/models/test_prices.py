"""What one request costs, and how a sum shows what it does not know."""

import pytest

from tests.models.support import configured
from tui_agent import Usage
from tui_agent.gateways.providers import HOSTED
from tui_agent.models import prices
from tui_agent.models.choosing import choose
from tui_agent.models.cost import Cost, UsageRecord
from tui_agent.models.endpoint import SIGNED_IN, ModelEndpoint


def hosted(label, **fields):
    name, _, model = label.partition("/")
    return ModelEndpoint(name, HOSTED[name], model, **fields)


def test_the_providers_own_figure_wins():
    assert prices.dollars(hosted("openai/gpt-6-luna"), Usage(9, 9, reported_cost=0.25)) == 0.25


def test_a_provider_may_say_that_a_request_was_free():
    assert prices.dollars(hosted("openrouter/a:free"), Usage(9, 9, reported_cost=0)) == 0


def test_cache_reads_and_writes_have_their_own_rates():
    usage = Usage(100_000, 1000, cache_read_tokens=70_000, cache_write_tokens=20_000)
    expected = (10_000 * 1 + 70_000 * 0.1 + 20_000 * 1.25 + 1000 * 5) / 1e6
    assert prices.dollars(hosted("anthropic/claude-haiku-4-5"), usage) == pytest.approx(expected)


@pytest.mark.parametrize(("tokens", "rate"), [(200_000, 2), (300_000, 4)])
def test_a_long_prompt_has_the_higher_rate(tokens, rate):
    cost = prices.dollars(hosted("openai/gpt-6.2-sol"), Usage(tokens))
    assert cost == pytest.approx(tokens * rate / 1e6)


@pytest.mark.parametrize("name", [name for name in HOSTED if HOSTED[name].default_model])
def test_every_default_model_has_a_price(name):
    assert prices.is_priced(hosted(f"{name}/{HOSTED[name].default_model}"))


@pytest.mark.parametrize(
    ("endpoint", "usage"),
    [
        (hosted("anthropic/unheard-of"), Usage(9, 9)),
        (hosted("gemini/gemma-3"), Usage(9, 9)),
        (hosted("openai/gpt-6-luna"), Usage()),
        (hosted("chatgpt/gpt-6-luna", key_source=SIGNED_IN), Usage(9, 9)),
    ],
    ids=["no-entry", "no-rates", "no-counts", "plan"],
)
def test_an_unknown_cost_is_not_zero(endpoint, usage):
    assert prices.dollars(endpoint, usage) is None


async def test_the_config_gives_any_model_a_price():
    config = configured('[providers.ollama.prices."m-1.5"]\ninput = 2\noutput = 10\ncache_read = 1')
    usage = Usage(1000, 10, cache_read_tokens=500, cache_write_tokens=100)
    cost = prices.dollars(await choose(config, "ollama/m-1.5"), usage)
    assert cost == pytest.approx((500 * 2 + 500 * 1 + 10 * 10) / 1e6)


@pytest.mark.parametrize(
    ("requests", "brief", "in_words"),
    [
        ([], "", "nothing yet"),
        ([1, 0.2], "$1.20", "$1.2000"),
        ([0], "$0.00", "$0.0000"),
        ([0.0012], "$0.0012", "$0.0012"),
        ([None, None], "$?", "unknown"),
        ([1.2, None], "≥$1.20", "at least $1.2000; that of 1 request is unknown"),
    ],
)
def test_a_sum_says_what_it_does_not_know(requests, brief, in_words):
    cost = Cost()
    for dollars in requests:
        cost = cost.add(UsageRecord(Usage(1, 1), dollars))
    assert (cost.brief("metered"), cost.in_words("metered")) == (brief, in_words)
