"""The connections under a client: direct or through a proxy, plain or with TLS."""

from __future__ import annotations

import asyncio
import os
from collections.abc import Iterator
from types import ModuleType
from typing import TYPE_CHECKING, Any, Self
from urllib.parse import urlsplit

from tui_agent.errors import HttpError
from tui_agent.http_policy.proxies import proxy_for

if TYPE_CHECKING:
    import ssl

    import httpx

# On a request to an address, for a name that NO_PROXY exempts: the address must not be proxied.
NO_PROXY_EXTENSION = "no_proxy"
_PROXY_SCHEMES = ("http", "https", "socks5", "socks5h")
_NOT_TLS = ("WRONG_VERSION_NUMBER", "RECORD_LAYER_FAILURE", "PACKET_LENGTH_TOO_LONG")


class Router:
    """A transport of httpx that keeps one pool of connections for each origin."""

    def __init__(self, library: ModuleType) -> None:
        self._library = library
        self._pools: dict[str, httpx.AsyncHTTPTransport] = {}
        self._over_socks: set[str] = set()
        self._opening = asyncio.Lock()

    async def handle_async_request(self, request: httpx.Request) -> httpx.Response:
        origin = f"{request.url.scheme}://{request.url.netloc.decode()}"
        async with self._opening:
            if origin not in self._pools:
                direct = request.extensions.get(NO_PROXY_EXTENSION, False)
                self._pools[origin] = await asyncio.to_thread(self._open, origin, direct)
        try:
            if origin in self._over_socks:
                return await self._send_over_socks(self._pools[origin], request)
            return await self._pools[origin].handle_async_request(request)
        except self._library.ConnectError as error:
            if named := _tls_failure(error, origin):
                raise named from error
            raise

    async def _send_over_socks(
        self, pool: httpx.AsyncHTTPTransport, request: httpx.Request
    ) -> httpx.Response:
        """Adds what httpcore lacks: a timeout for the handshake, and its own kind of error."""
        from socksio import SOCKSError

        seconds = request.extensions["timeout"]["connect"]
        deadline = asyncio.timeout(None)

        async def time_the_handshake(event: str, details: object) -> None:
            if event.endswith("setup_socks5_connection.started"):
                deadline.reschedule(asyncio.get_running_loop().time() + seconds)
            elif event.endswith("setup_socks5_connection.complete") and not deadline.expired():
                deadline.reschedule(None)

        request.extensions["trace"] = time_the_handshake
        try:
            async with deadline:
                return await pool.handle_async_request(request)
        except (TimeoutError, SOCKSError) as error:
            raise self._library.ProxyError("no answer in SOCKS 5") from error

    def _open(self, origin: str, direct: bool) -> httpx.AsyncHTTPTransport:
        try:
            urlsplit(origin).port  # noqa: B018 (httpx takes any number, and the socket then fails)
        except ValueError as error:
            raise self._library.InvalidURL(str(error)) from error
        verify = tls_context() if origin.startswith("https:") else False
        proxy = None if direct else self._proxy(origin)
        pool: httpx.AsyncHTTPTransport = self._library.AsyncHTTPTransport(
            verify=verify, proxy=proxy, trust_env=False
        )
        return pool

    def _proxy(self, origin: str) -> Any:
        url = proxy_for(origin)
        if url is None:
            return None
        if url.startswith("socks"):
            self._over_socks.add(origin)
        context = tls_context() if url.startswith("https:") else None
        try:
            return self._library.Proxy(url, ssl_context=context)
        except (ValueError, self._library.InvalidURL) as error:
            raise HttpError(
                "The proxy in HTTPS_PROXY, HTTP_PROXY or ALL_PROXY cannot be used. "
                f"Give a URL whose scheme is one of {', '.join(_PROXY_SCHEMES)}."
            ) from error

    async def aclose(self) -> None:
        for pool in self._pools.values():
            await pool.aclose()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *details: object) -> None:
        await self.aclose()


def tls_context() -> ssl.SSLContext:
    """Trusts the system's authorities, and those in `SSL_CERT_FILE` or else certifi's. Slow."""
    import ssl

    import certifi
    import truststore

    context = truststore.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    # A slim container has no authorities of its own.
    file = os.environ.get("SSL_CERT_FILE") or certifi.where()
    try:
        context.load_verify_locations(file, os.environ.get("SSL_CERT_DIR") or None)
    except OSError as error:
        raise HttpError(
            f"Cannot read certificates from {file} ({error.strerror}). "
            "SSL_CERT_FILE must name a PEM file."
        ) from error
    return context


def server_of(url: str) -> str:
    """A URL's host and port, without any password."""
    return urlsplit(url).netloc.rpartition("@")[2]


def _tls_failure(error: Exception, url: str) -> HttpError | None:
    """Explains a failed handshake that no retry would mend."""
    import ssl

    for cause in _causes(error):
        if isinstance(cause, ssl.SSLCertVerificationError):
            reason = getattr(cause, "verify_message", None) or str(cause)
            return HttpError(
                f"The certificate of {server_of(url)} is not trusted ({reason.rstrip('.')}). "
                "Add its authority to the system's store, or name it in SSL_CERT_FILE."
            )
        if isinstance(cause, ssl.SSLError) and getattr(cause, "reason", "") in _NOT_TLS:
            return HttpError(
                f"{server_of(url)} does not speak TLS. "
                "Check whether its URL should start with http://."
            )
    return None


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    while error:
        yield error
        error = error.__cause__ or error.__context__
