"""How the product speaks HTTP: certificates, proxies, timeouts and size limits.

Every client comes from `client`. Its transport chooses a route for each origin, so a redirect or a
sign-in that moves to another host is judged afresh. httpx and the certificates are loaded on first
use, in a thread, and plain HTTP never loads the certificates at all.
"""

from __future__ import annotations

import asyncio
import contextlib
import importlib
from collections.abc import Mapping
from types import ModuleType
from typing import TYPE_CHECKING, Any

from msgspec import Struct

from tui_agent import __version__
from tui_agent.errors import HttpError
from tui_agent.http_policy.transport import Router, server_of

if TYPE_CHECKING:
    import httpx

CONNECT_SECONDS = 5
USER_AGENT = f"tui-agent/{__version__}"


class Answer(Struct, frozen=True):
    """A whole response, whatever its status. `response` has the headers, and no body."""

    response: httpx.Response
    body: bytes

    @property
    def status(self) -> int:
        return self.response.status_code

    @property
    def text(self) -> str:
        return self.body.decode(self.response.encoding or "utf-8", errors="replace")


async def client(
    *,
    headers: Mapping[str, str] | None = None,
    idle_seconds: float = 30,
    library: str = "httpx",
    **options: Any,
) -> httpx.AsyncClient:
    """Makes a client that follows the policy, and no redirects. The caller closes it.

    `idle_seconds` is how long a server may be silent. The MCP package needs `library="httpx2"`,
    which has the same interface. Other `options`, such as `auth`, go to the client as they are.
    """
    module = await asyncio.to_thread(_load, library)
    return client_of(module, headers=headers, idle_seconds=idle_seconds, **options)


def client_of(
    module: ModuleType,
    *,
    headers: Mapping[str, str] | None = None,
    idle_seconds: float = 30,
    **options: Any,
) -> httpx.AsyncClient:
    """Makes the same client at once, for a caller that has loaded its library."""
    try:
        made: httpx.AsyncClient = module.AsyncClient(
            headers={"user-agent": USER_AGENT, **(headers or {})},
            timeout=module.Timeout(idle_seconds, connect=CONNECT_SECONDS),
            transport=Router(module),
            trust_env=False,
            **options,
        )
    except UnicodeError as error:
        raise HttpError("A key or header holds a character that HTTP cannot carry.") from error
    return made


async def request(
    method: str, url: str, *, max_bytes: int, seconds: float = 30, **options: Any
) -> Answer:
    """Makes one request, and reads its whole answer within `seconds` and `max_bytes`.

    `options` are those of httpx, such as `headers`, `data` and `json`. Raises `HttpError`.
    """
    async with await client(idle_seconds=seconds) as http:
        import httpx

        try:
            async with asyncio.timeout(seconds), http.stream(method, url, **options) as response:
                return Answer(response, await read_body(response, max_bytes))
        except TimeoutError as error:
            message = f"{server_of(url)} did not answer within {seconds:g} seconds."
            raise HttpError(message, retryable=True) from error
        except (httpx.HTTPError, httpx.InvalidURL, UnicodeError) as error:
            from tui_agent.http_policy.failures import failure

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


def _load(library: str) -> ModuleType:
    # Otherwise the first request would import this on the event loop.
    with contextlib.suppress(ImportError):
        importlib.import_module("anyio._backends._asyncio")
    return importlib.import_module(library)
