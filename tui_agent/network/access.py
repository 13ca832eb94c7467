"""Decides whether a command may reach a host, and at which addresses.

The user is asked before the name is looked up, since a look-up already sends the name out. The name
is then resolved once, and the caller connects to the very addresses that were checked.
"""

import asyncio
import contextlib
import socket
import time
from collections.abc import Sequence
from typing import Literal, Protocol

from msgspec import Struct

from tui_agent.base.errors import DeniedError, ToolError
from tui_agent.base.http.proxies import is_loopback, proxy_for
from tui_agent.network.hosts import Destination, HostPattern, local_kind
from tui_agent.terminal.traffic import Traffic

Scope = Literal["host", "any host"]  # what an answer allows for the rest of the command

_LOOKUP_KEPT_SECONDS = 30.0
_LOOKUP_BEHIND_PROXY_SECONDS = 2.0


class Requester:
    """One command or script, and the answers that last as long as it does.

    `name` says who asks, such as "session 3". What it reaches and is refused goes into `traffic`.
    """

    def __init__(self, name: str, command: str = "", traffic: Traffic | None = None) -> None:
        self.name = name
        self.command = command
        self.traffic = traffic or Traffic(lambda: None)
        self.any_host = False
        self.allowed: set[str] = set()
        self.refused: dict[str, str] = {}  # with the reason
        self.turn_to_ask = asyncio.Lock()  # one answer may settle its other questions

    def forget_answers(self) -> None:
        """Ends what was allowed, for a script whose threads or children live on."""
        self.any_host = False
        self.allowed.clear()
        self.refused.clear()


class Approver(Protocol):
    """The user, and what they have allowed before."""

    def check(self, destination: Destination) -> None:
        """Raises `DeniedError` if a rule forbids it."""

    def allows(self, destination: Destination) -> bool:
        """Whether the mode or a stored rule allows it unasked."""

    async def ask(self, destination: Destination, requester: Requester) -> Scope:
        """Asks the user. Raises `DeniedError` if they refuse, or if there is none."""

    def announce(self, destination: Destination, requester: Requester) -> None:
        """Tells the user of a host that was reached only by their answer "any host"."""


class Route(Struct, frozen=True):
    """How to reach a host: at one of `addresses`, or by name through the user's own `proxy`."""

    addresses: Sequence[str] = ()
    proxy: str | None = None


async def resolve(host: str) -> Sequence[str]:
    """Looks a name up as the system does. Raises `OSError` if it has no address."""
    found = await asyncio.get_running_loop().getaddrinfo(host, None, type=socket.SOCK_STREAM)
    return list(dict.fromkeys(str(entry[4][0]) for entry in found))


class HostAccess:
    """Lets commands reach the hosts that are `allowed`, and asks `approver` about the others."""

    def __init__(self, allowed: Sequence[HostPattern], approver: Approver) -> None:
        self._allowed = allowed
        self._approver = approver
        self._lookups: dict[str, tuple[float, asyncio.Future[Sequence[str]]]] = {}

    async def permit(
        self, destination: Destination, requester: Requester, scheme: str = "https"
    ) -> Route:
        """Gives the route to a host, once the user allows it.

        Raises `DeniedError` if it is refused, and `ToolError` if the name has no address.
        """
        self._approver.check(destination)
        if not self._is_listed(destination):
            _refuse_unasked(destination)
        if not self._is_allowed(destination, requester):
            await self._ask(destination, requester)
        route = await self._route(destination, scheme)
        if not self._is_allowed(destination, requester):
            requester.allowed.add(destination.pattern)
            self._approver.announce(destination, requester)
        requester.traffic.add_host(str(destination))
        return route

    def _is_listed(self, destination: Destination) -> bool:
        return any(pattern.covers(destination) for pattern in self._allowed)

    def _is_allowed(self, destination: Destination, requester: Requester) -> bool:
        return (
            destination.pattern in requester.allowed
            or self._is_listed(destination)
            or self._approver.allows(destination)
        )

    async def _ask(self, destination: Destination, requester: Requester) -> None:
        """Asks about each host once, however many connections wait for it or try again."""
        pattern = destination.pattern
        async with requester.turn_to_ask:
            if pattern in requester.refused:
                raise DeniedError(requester.refused[pattern])
            if self._is_allowed(destination, requester):
                return
            if requester.any_host and not destination.is_own_machine:
                return
            try:
                with requester.traffic.waiting_for_user(str(destination)):
                    scope = await self._approver.ask(destination, requester)
            except DeniedError as error:
                requester.refused[pattern] = f"{destination} was refused. {error}"
                raise DeniedError(requester.refused[pattern]) from error
            requester.allowed.add(pattern)
            if scope == "any host":
                requester.any_host = True

    async def _route(self, destination: Destination, scheme: str) -> Route:
        proxy = proxy_for(f"{scheme}://{destination.authority}")
        if destination.address:
            return Route([destination.host], proxy)
        addresses: Sequence[str] = []
        if proxy:
            # Behind a proxy, names outside often do not resolve at all.
            with contextlib.suppress(OSError):
                async with asyncio.timeout(_LOOKUP_BEHIND_PROXY_SECONDS):
                    addresses = await self._look_up(destination.host)
        else:
            try:
                addresses = await self._look_up(destination.host)
            except OSError as error:
                cause = error.strerror or error
                raise ToolError(f"Cannot find {destination.host}: {cause}.") from error
        if kind := local_kind(addresses):
            raise _local_refusal(destination, kind)
        return Route(addresses, proxy)

    async def _look_up(self, host: str) -> Sequence[str]:
        """Shares one look-up among an install's connections, since each would take a thread."""
        now = time.monotonic()
        for known, (began, _) in list(self._lookups.items()):
            if now - began > _LOOKUP_KEPT_SECONDS:
                del self._lookups[known]
        if host not in self._lookups:
            lookup = asyncio.ensure_future(resolve(host))
            lookup.add_done_callback(lambda done: self._forget_failure(host, done))
            self._lookups[host] = (now, lookup)
        return await asyncio.shield(self._lookups[host][1])

    def _forget_failure(self, host: str, lookup: asyncio.Future[Sequence[str]]) -> None:
        if lookup.cancelled() or lookup.exception():
            self._lookups.pop(host, None)


def _refuse_unasked(destination: Destination) -> None:
    """Raises for what no answer could allow. A spelled-out loopback address may be asked."""
    if destination.is_own_machine:
        return
    if destination.address and (kind := local_kind([destination.host])):
        raise _local_refusal(destination, kind)
    if is_loopback(destination.host):
        raise _local_refusal(destination, "loopback")


def _local_refusal(destination: Destination, kind: str) -> DeniedError:
    message = f"{destination} was refused, since it leads to a {kind} address."
    if kind == "loopback":
        message += " The user can pass a port of their own machine in with sandbox.host_ports."
    return DeniedError(message)
