"""Makes every HTTP client, and names the cause when a request fails.

A client's transport chooses a route for each origin, so a redirect or a sign-in that moves to
another host is judged afresh.
"""

import asyncio
from collections.abc import Mapping
from types import ModuleType
from typing import Any

import httpx
from msgspec import Struct

from tui_agent.base.errors import HttpError
from tui_agent.base.http.proxies import proxy_for, server_of
from tui_agent.base.http.transport import Router
from tui_agent.base.version import VERSION

CONNECT_SECONDS = 5
USER_AGENT = f"tui-agent/{VERSION}"


class WholeResponse(Struct, frozen=True):
    """A response of any status, read to its end. `response` has the headers, and no body."""

    response: httpx.Response
    body: bytes

    @property
    def status(self) -> int:
        return self.response.status_code

    @property
    def text(self) -> str:
        return self.body.decode(self.response.encoding or "utf-8", errors="replace")


def new_client(*, idle_seconds: float = 30) -> httpx.AsyncClient:
    """Makes a client that follows no redirects. The caller closes it.

    `idle_seconds` is how long a server may be silent.
    """
    return httpx.AsyncClient(**client_options(httpx, idle_seconds=idle_seconds))


def client_options(
    library: ModuleType, *, headers: Mapping[str, str] | None = None, idle_seconds: float = 30
) -> dict[str, Any]:
    """The arguments that make an `AsyncClient` of httpx, or of a fork of it, follow our rules."""
    return {
        "headers": {"user-agent": USER_AGENT, "accept-encoding": "gzip", **(headers or {})},
        "timeout": library.Timeout(idle_seconds, connect=CONNECT_SECONDS),
        "transport": Router(library),
        "trust_env": False,
    }


async def request(
    method: str, url: str, *, max_bytes: int, seconds: float = 30, **options: Any
) -> WholeResponse:
    """Makes one request, and reads its whole answer within `seconds` and `max_bytes`.

    `options` are those of httpx, such as `headers`, `data` and `json`. Raises `HttpError`.
    """
    async with new_client(idle_seconds=seconds) as http:
        try:
            async with asyncio.timeout(seconds), http.stream(method, url, **options) as response:
                return WholeResponse(response, await read_body(response, max_bytes))
        except TimeoutError as error:
            message = f"{server_of(url)} did not answer within {seconds:g} seconds."
            raise HttpError(message, retryable=True) from error
        except (httpx.HTTPError, httpx.InvalidURL, UnicodeError) as error:
            raise failure(error, url, seconds) from error


async def read_body(response: httpx.Response, max_bytes: int) -> bytes:
    """Reads a streamed response. Raises `HttpError` once it passes `max_bytes`, unpacked."""
    body = bytearray()
    async for chunk in response.aiter_bytes():
        body += chunk
        if len(body) > max_bytes:
            server = server_of(str(response.url))
            raise HttpError(f"The answer of {server} is over the limit of {max_bytes:,} bytes.")
    return bytes(body)


def failure(error: BaseException, url: str, idle_seconds: float) -> HttpError:
    """Names the cause of an error from httpx, and says whether another try could help."""
    if isinstance(error, HttpError):
        return error
    unsendable = (httpx.LocalProtocolError, httpx.InvalidURL, httpx.UnsupportedProtocol)
    if isinstance(error, (*unsendable, UnicodeError)):
        # The error's own text would quote the header, key and all.
        return HttpError(
            "The request could not be sent. Check the URL, and the key for stray characters."
        )
    server = server_of(url)
    if isinstance(error, httpx.ConnectError | httpx.ConnectTimeout | httpx.ProxyError):
        cause = str(error) or "timed out"
        if proxy := proxy_for(url):
            return HttpError(
                f"Cannot connect to {server} through the proxy {server_of(proxy)} ({cause}). "
                "Check the proxy, or name the server in NO_PROXY.",
                retryable=not cause.startswith(("403", "407")),
            )
        message = (
            f"Cannot connect to {server} ({cause}). "
            "Check that the server runs and the URL is right."
        )
    elif isinstance(error, httpx.TimeoutException):
        message = f"{server} sent nothing for {idle_seconds:g} seconds."
    else:
        message = f"The connection to {server} broke off ({str(error) or type(error).__name__})."
    return HttpError(message, retryable=True)
