"""The function that reads a web page. It runs in the app, and asks about hosts as commands do."""

import asyncio
import contextlib
import time
from functools import partial
from urllib.parse import SplitResult, urljoin, urlsplit

from msgspec import Struct

from tui_agent.base.errors import HttpError, ToolError
from tui_agent.base.http import client as http_policy
from tui_agent.base.http.proxies import NO_PROXY_EXTENSION
from tui_agent.base.text.words import plural
from tui_agent.network.access import Requester, Route
from tui_agent.network.hosts import Destination
from tui_agent.network.network import Network
from tui_agent.tools.claude import ClaudeForm
from tui_agent.tools.files.listing import listing
from tui_agent.tools.tool import Caller, Outcome, Tool, verb_and, without_scripts

LARGEST_PAGE = 10_000_000
SECONDS = 30.0  # in all, but for the time that the user takes to answer
_MOST_REDIRECTS = 10
_PORTS = {"http": 80, "https": 443}
_ACCEPT = "text/markdown, text/html;q=0.9, text/*;q=0.8, application/json;q=0.8, */*;q=0.1"
_HTML = ("text/html", "application/xhtml+xml")
_TEXT_ENDINGS = ("json", "xml", "javascript", "yaml", "toml", "x-sh")


class Fetch(Struct):
    """Read a web page as Markdown."""

    url: str


def tool(network: Network) -> Tool[Fetch]:
    return Tool(
        "fetch",
        Fetch,
        partial(_run, network),
        verb_and("Fetch", "url"),
        kind="fetch",
        claude=ClaudeForm.renamed("WebFetch", url="url"),
        offered=without_scripts,
        positional=("url",),
        aliases=("web_fetch", "fetch_url"),
    )


async def _run(network: Network, arguments: Fetch, caller: Caller) -> Outcome:
    requester = caller.run.requester if caller.run else Requester("fetch")
    if caller.gate.ruling:  # a rule allows this page, or the user just has
        _, host, port = _split(arguments.url)
        with contextlib.suppress(ValueError):  # which is told below
            requester.allowed.add(Destination.of(host, port).pattern)
    url, answer = await _follow(arguments.url, requester, network)
    if answer.status >= 400:
        raise ToolError(f"{url} answered {answer.status} {answer.response.reason_phrase}.")
    text = await _text_of(answer, url)
    return await listing(text, [text], plural(len(text), "character"), caller)


async def _follow(
    url: str, requester: Requester, network: Network
) -> tuple[str, http_policy.WholeResponse]:
    """Gets a URL, and what it redirects to. Gives the last URL and its answer."""
    seconds = SECONDS
    for _ in range(_MOST_REDIRECTS + 1):
        parts, host, port = _split(url)
        route = await network.permit(host, port, requester, parts.scheme)
        began = time.monotonic()
        answer = await _get(parts, host, port, route, seconds)
        seconds -= time.monotonic() - began
        if not answer.response.has_redirect_location:
            return url, answer
        url = urljoin(url, answer.response.headers["location"])
    raise ToolError(f"There are more than {_MOST_REDIRECTS} redirects, the last to {url}.")


def _split(url: str) -> tuple[SplitResult, str, int]:
    """Gives a URL's parts, its host in ASCII, and its port."""
    try:
        parts = urlsplit(url.strip())
        host = (parts.hostname or "").encode("idna").decode()
        if host and parts.scheme in _PORTS:
            return parts, host, parts.port or _PORTS[parts.scheme]
    except ValueError as error:
        raise ToolError(f"{url!r} is not a URL: {error}.") from error
    raise ToolError(f"fetch takes a URL that starts with http:// or https://, not {url!r}.")


async def _get(
    parts: SplitResult, host: str, port: int, route: Route, seconds: float
) -> http_policy.WholeResponse:
    """Makes one request, to an address that was checked or through the user's own proxy."""
    authority = _authority(host, parts.port)
    headers = {"accept": _ACCEPT, "host": authority}
    targets = [authority] if route.proxy else [_authority(each, port) for each in route.addresses]
    extensions = {"sni_hostname": host, NO_PROXY_EXTENSION: not route.proxy}
    deadline = time.monotonic() + seconds
    while True:
        url = parts._replace(netloc=targets.pop(0)).geturl()
        try:
            return await http_policy.request(
                "GET",
                url,
                max_bytes=LARGEST_PAGE,
                seconds=max(round(deadline - time.monotonic()), 1),
                headers=headers,
                extensions=extensions,
            )
        except HttpError as error:
            if not (targets and error.retryable and time.monotonic() < deadline):
                raise ToolError(f"Cannot fetch from {authority}. {error}") from error


def _authority(host: str, port: int | None) -> str:
    if ":" in host:
        host = f"[{host}]"
    return f"{host}:{port}" if port else host


async def _text_of(answer: http_policy.WholeResponse, url: str) -> str:
    content_type = answer.response.headers.get("content-type", "text/plain")
    media_type = content_type.partition(";")[0].strip().lower()
    if media_type in _HTML:
        charset = answer.response.charset_encoding
        return await asyncio.to_thread(_as_markdown, answer.body, charset, url)
    if media_type.startswith("text/") or media_type.endswith(_TEXT_ENDINGS):
        return answer.text.removeprefix("\ufeff")
    raise ToolError(f"{url} is {media_type}, which is not text. Download it with a command.")


def _as_markdown(html: bytes, charset: str | None, url: str) -> str:
    from tui_agent.base.text.html import as_markdown  # its parser is slow to import

    return as_markdown(html, charset, url)
