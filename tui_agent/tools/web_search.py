"""The function that searches the web, through the provider of the model in use."""

from collections.abc import Callable
from functools import partial

from msgspec import Struct

from tui_agent.base.errors import GatewayError, ToolError
from tui_agent.base.text.app_tags import wrapped
from tui_agent.base.text.visible import one_line
from tui_agent.base.text.words import plural
from tui_agent.gateways.search import Found
from tui_agent.models.model import Model
from tui_agent.permissions import policy
from tui_agent.permissions.approvals import Question
from tui_agent.permissions.gate import Gate
from tui_agent.tools.claude import ClaudeForm
from tui_agent.tools.files.listing import listing
from tui_agent.tools.tool import Caller, Outcome, Tool, verb_and

_LONGEST_QUERY = 1000
_MOST_PAGES = 10
_EXCERPT_LENGTH = 600


class WebSearch(Struct):
    """Search the web. Gives titles, URLs and excerpts."""

    query: str


def tool(model: Callable[[], Model]) -> Tool[WebSearch]:
    return Tool(
        "web_search",
        WebSearch,
        partial(_run, model),
        verb_and("Search the web for", "query"),
        kind="fetch",
        subject="query",
        claude=ClaudeForm.renamed("WebSearch", query="query"),
        offered=lambda offer: offer.web_search and not offer.scripts,
        positional=("query",),
        aliases=("search_web",),
    )


async def _run(current: Callable[[], Model], arguments: WebSearch, caller: Caller) -> Outcome:
    model = current()
    query = caller.mask(arguments.query.strip())
    if not model.can_search:
        raise ToolError("There is no web search with this model. fetch(url) reads a known page.")
    if not 0 < len(query) <= _LONGEST_QUERY:
        raise ToolError(f"Give a query of 1 to {_LONGEST_QUERY:,} characters.")
    await _permit(query, caller.gate)
    if reached := model.cost_limit.reached():
        raise ToolError(f"Nothing was searched for. {reached}")
    try:
        found = await model.search(query)
    except GatewayError as error:
        raise ToolError(f"The web search failed. {error}") from error
    text = _as_text(found)
    return await listing(text, [text], plural(len(found.pages[:_MOST_PAGES]), "page"), caller)


async def _permit(query: str, gate: Gate) -> None:
    """Passes the gate. Any yes holds for the conversation, as the question says."""
    action = policy.WebSearch(query)
    asks = gate.needs_question(action)
    await gate.permit(action, Question("Search the web, now and later in this conversation", query))
    if asks and policy.WEB_SEARCHES not in gate.context.grants:
        await gate.permissions.grant([policy.WEB_SEARCHES])


def _as_text(found: Found) -> str:
    sections = []
    for number, page in enumerate(found.pages[:_MOST_PAGES], 1):
        excerpt = " ".join(" … ".join(page.excerpts).split())
        lines = (one_line(page.title), one_line(page.url, 2000), one_line(excerpt, _EXCERPT_LENGTH))
        sections.append(f"{number}. " + "\n".join(filter(None, lines)))
    if not found.pages:
        sections.append("The search found no page. Try other words.")
    if found.summary:
        sections.append(f"The model that searched wrote:\n{found.summary}")
    return wrapped("results", "\n\n".join(sections))
