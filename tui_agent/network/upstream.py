"""Connects to a host by its route: directly, or through the user's own proxy."""

import asyncio
import base64
from typing import Any
from urllib.parse import SplitResult, unquote, urlsplit

from socksio import ProtocolError, socks5

from tui_agent.base.errors import HttpError
from tui_agent.base.http.tls import tls_context
from tui_agent.network.access import Route, resolve
from tui_agent.network.hosts import Destination
from tui_agent.network.streams import Stream, connect, is_whole_head

END_OF_HEAD = b"\r\n\r\n"
_PROXY_PORTS = {"http": 80, "https": 443, "socks5": 1080, "socks5h": 1080}
_HANDSHAKE_SECONDS = 30.0
_SOCKS_ADDRESS_SIZES = {1: 4, 4: 16}  # by type; a name comes with its length


def is_http_proxy(route: Route) -> bool:
    return route.proxy is not None and route.proxy.startswith("http")


def proxy_headers(route: Route) -> list[bytes]:
    """Gives the lines that sign a request in to the user's HTTP proxy."""
    credentials = _credentials(urlsplit(route.proxy or ""))
    if credentials is None:
        return []
    return [b"Proxy-Authorization: Basic " + base64.b64encode(b":".join(credentials))]


async def open_tunnel(destination: Destination, route: Route) -> Stream:
    """Gives a connection whose bytes reach the host. Raises `OSError` with the cause."""
    if route.proxy is None:
        return await Stream.over(await connect(route.addresses, destination.port))
    stream = await open_proxy(route)
    try:
        async with asyncio.timeout(_HANDSHAKE_SECONDS):
            if is_http_proxy(route):
                await _http_handshake(stream, destination, route)
            else:
                await _socks_handshake(stream, destination, urlsplit(route.proxy))
    except BaseException as error:
        stream.writer.transport.abort()
        if isinstance(error, EOFError):
            raise OSError("the user's own proxy gave no answer") from error
        raise
    return stream


async def open_proxy(route: Route) -> Stream:
    """Connects to the user's own proxy. Raises `OSError` with the cause."""
    try:
        proxy = urlsplit(route.proxy or "")
        host = proxy.hostname or ""
        port = proxy.port or _PROXY_PORTS[proxy.scheme]
        tls: dict[str, Any] = {}
        if proxy.scheme == "https":
            tls["ssl"] = await asyncio.to_thread(tls_context)
            tls["server_hostname"] = host
        return await Stream.over(await connect(await resolve(host), port), **tls)
    except (ValueError, KeyError) as error:
        raise OSError("the user's proxy setting is no HTTP or SOCKS 5 address") from error
    except (OSError, HttpError) as error:
        raise OSError(f"the user's own proxy cannot be reached: {error}") from error


async def _http_handshake(stream: Stream, destination: Destination, route: Route) -> None:
    authority = destination.authority.encode()
    lines = [b"CONNECT %b HTTP/1.1" % authority, b"Host: " + authority, *proxy_headers(route)]
    await stream.send(b"\r\n".join(lines) + END_OF_HEAD)
    head = await stream.read_head()
    if not is_whole_head(head):
        raise EOFError
    status = head.partition(b" ")[2][:3]
    if not status.startswith(b"2"):
        code = int(status) if status.isdigit() else "nonsense"
        raise OSError(f"the user's own proxy answered {code}")


async def _socks_handshake(stream: Stream, destination: Destination, proxy: SplitResult) -> None:
    socks = socks5.SOCKS5Connection()

    async def ask(request: Any, size: int) -> Any:
        socks.send(request)
        await stream.send(socks.data_to_send())
        reply = await stream.reader.readexactly(size)
        if isinstance(request, socks5.SOCKS5CommandRequest):
            # No further: what follows the reply is the server's.
            rest = _SOCKS_ADDRESS_SIZES.get(reply[3], reply[4] + 1) + 1
            reply += await stream.reader.readexactly(rest)
        return socks.receive_data(reply)

    credentials = _credentials(proxy)
    methods = [socks5.SOCKS5AuthMethod.NO_AUTH_REQUIRED]
    if credentials:
        methods.append(socks5.SOCKS5AuthMethod.USERNAME_PASSWORD)
    command = socks5.SOCKS5CommandRequest.from_address(
        socks5.SOCKS5Command.CONNECT, (destination.host, destination.port)
    )
    try:
        chosen = await ask(socks5.SOCKS5AuthMethodsRequest(methods), 2)
        if credentials and chosen.method == socks5.SOCKS5AuthMethod.USERNAME_PASSWORD:
            await ask(socks5.SOCKS5UsernamePasswordRequest(*credentials), 2)
        reply = await ask(command, 5)
    except ProtocolError as error:
        raise OSError("the user's own proxy refused the sign-in, or is not SOCKS 5") from error
    if reply.reply_code != socks5.SOCKS5ReplyCode.SUCCEEDED:
        cause = reply.reply_code.name.lower().replace("_", " ")
        raise OSError(f"the user's own proxy answered: {cause}")


def _credentials(proxy: SplitResult) -> tuple[bytes, bytes] | None:
    if proxy.username is None:
        return None
    return unquote(proxy.username).encode(), unquote(proxy.password or "").encode()
