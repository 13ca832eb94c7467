"""A host: it serves one engine to the clients that connect, and decides when to end.

At most one terminal is attached, and a newcomer releases the one before it. With none, the host
lasts while it has work, or while a client that left it for another conversation holds its socket
open. Clients that wait for the end are answered once every process has gone.
"""

import asyncio
import contextlib
import os
import socket
from collections.abc import Coroutine
from typing import Any

from tui_agent.base.errors import AgentError
from tui_agent.base.tasks import Tasks, on_ending_signal
from tui_agent.base.text.visible import encodable
from tui_agent.engine import Engine, StatusChanged
from tui_agent.host import leftovers, registry
from tui_agent.host.attachment import Attachment, Departure, adopt_environment, log_crash
from tui_agent.host.clients import Clients
from tui_agent.host.link import Link
from tui_agent.host.origin import Origin
from tui_agent.host.protocol import Message
from tui_agent.host.publisher import Publisher
from tui_agent.host.screens import Screens, TourOpener
from tui_agent.loop.events import StepStart, TurnEnd
from tui_agent.terminal.keeper.process_tree import descendants

_REQUEST_SECONDS = 10  # how long a connection may stay silent
_BEGINNING_SECONDS = 10  # how long a client waits to hear that its task has begun
_JOB_CHECK_SECONDS = 2  # nothing tells of a job's end, so the host asks
_SETTLING_SECONDS = 0.05  # the exit of a session may be about to start a turn
_RELEASED = Departure("detach", text="This conversation was opened in another terminal.")


class Host:
    """Serves an open engine. `origin` is None in the tour, which ends with its terminal."""

    def __init__(
        self, clients: Clients, engine: Engine, origin: Origin | None, open_tour: TourOpener
    ) -> None:
        self._clients = clients
        self._engine = engine
        self._origin = origin
        self._screens = Screens(engine, origin, open_tour)
        self._publisher = Publisher(clients.register(), engine, origin) if origin else None
        self._attachment: Attachment | None = None
        self._terminal_turn = asyncio.Lock()
        self._newest: Link | None = None  # of the clients that want the terminal
        self._draft = ""
        self._unseen_failure = ""
        self._holders: set[int] = set()  # the clients' process ids
        self._keeps_jobs = False
        self._jobs = 0
        self._requests = 0  # connections that are being served
        self._ending: Departure | None = None
        self._changed = asyncio.Event()
        self._tasks = Tasks()

    async def serve(self, first_request: Message | None) -> None:
        """Serves the client that forked this host, and then all others, until it is time to end.

        With no request, the first client was a `run`, and is let go once the host can be found.
        The processes that such a run left in the background then count as work.
        """
        self._keeps_jobs = first_request is None
        await self._count_jobs()
        loop = asyncio.get_running_loop()
        on_ending_signal(lambda number: self._end(Departure("quit", code=128 + number)))
        self._engine.events.subscribe(self._on_event)
        self._engine.sessions.changed.subscribe(lambda _: self._changed.set())
        await self._publish()
        if registration := self._clients.registration:
            registration.listener.setblocking(False)
            loop.add_reader(registration.listener, self._accept, registration.listener)
        if first_request:
            self._start_request(self._answer(self._clients.first, os.getppid(), first_request))
        else:
            self._clients.release(self._clients.first)
        self._tasks.start(self._screens.watch_for_upgrade())
        try:
            await self._run()
        finally:
            # Who connects now waits until the socket closes, and then finds the store free.
            if registration:
                loop.remove_reader(registration.listener)
            self._tasks.cancel()
            unsent = leftovers.joined(*self._engine.take_back(), self._draft)
            leftovers.keep(self._engine, "draft", unsent)
            leftovers.keep(self._engine, "failure", self._unseen_failure)

    async def _run(self) -> None:
        while True:
            self._changed.clear()
            await self._count_jobs()
            await self._publish()
            if self._ending and not self._requests:
                return
            if self._is_unneeded():
                await asyncio.sleep(_SETTLING_SECONDS)
                await self._count_jobs()
                if self._is_unneeded():
                    return
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(_JOB_CHECK_SECONDS if self._jobs else None):
                    await self._changed.wait()

    async def _count_jobs(self) -> None:
        if self._keeps_jobs:
            self._jobs = await self._engine.count_jobs()

    def _is_unneeded(self) -> bool:
        return not (self._requests or self._holders or self._has_work())

    def _has_work(self) -> bool:
        status = self._engine.status
        # A question can outlast its turn, as the choice about a plan does.
        if status.busy or status.awaits_approval:
            return True
        return bool(self._engine.sessions.live) or self._jobs > 0

    def _end(self, departure: Departure) -> None:
        self._ending = self._ending or departure
        if self._attachment:
            self._attachment.leave(departure)
        self._changed.set()

    def _on_event(self, event: object) -> None:
        if isinstance(event, StatusChanged):
            self._changed.set()
        elif isinstance(event, TurnEnd) and self._attachment is None:
            self._unseen_failure = event.error or ""
            leftovers.mark_unread(self._engine)

    async def _publish(self) -> None:
        if self._publisher:
            await self._publisher.publish(self._attachment is not None, self._jobs)

    # Requests

    def _accept(self, listener: socket.socket) -> None:
        try:
            connection, _ = listener.accept()
            peer = registry.peer_of(connection)
        except OSError:
            return
        link = Link(connection)
        if refusal := _refusal(peer):
            self._clients.tell(link, Departure("detach", code=1, error=refusal))
        elif self._ending:
            self._tasks.start(_hold_open(link))
        else:
            link.send("ready")
            self._start_request(self._receive(link, peer.process))

    def _start_request(self, request: Coroutine[Any, Any, None]) -> None:
        async def counted() -> None:
            try:
                await request
            finally:
                self._requests -= 1
                self._changed.set()

        self._requests += 1
        self._tasks.start(counted())

    async def _receive(self, link: Link, client: int) -> None:
        request = None
        with contextlib.suppress(TimeoutError):
            request = await asyncio.wait_for(link.receive(), _REQUEST_SECONDS)
        await self._answer(link, client, request or {})

    async def _answer(self, link: Link, client: int, request: Message) -> None:
        try:
            match request:
                case {"type": "attach"}:
                    await self._attach(link, client, request)
                case {"type": "submit"}:
                    await self._submit(link, request)
                case {"type": "latest"}:
                    link.send("latest", conversation=await self._latest())
                    link.close()
                case {"type": "stop"}:
                    self._clients.tell_at_end(link, Departure("quit"))
                    self._end(Departure("quit", text="This conversation was stopped."))
                case _:
                    raise AgentError("This conversation's host does not know that request.")
        except AgentError as error:
            self._clients.tell(link, Departure("detach", code=1, error=str(error), restored=True))
        except Exception as fault:  # it must not end the work
            words = f"The host failed ({fault!r}). The details are in {log_crash(fault)}."
            self._clients.tell(link, Departure("detach", code=1, error=words))

    async def _submit(self, link: Link, request: Message) -> None:
        await self._apply_flags(link, request)
        await self._begin(encodable(request["prompt"]))
        await self._publish()
        self._clients.tell(link, Departure("detach", text=self._engine.status.conversation))

    async def _apply_flags(self, link: Link, request: Message) -> None:
        """Acts on the flags of a client that joins. The first one's have made this host."""
        if self._origin and link is not self._clients.first:
            await self._origin.apply(self._engine, request.get("flags", {}))

    async def _begin(self, prompt: str) -> None:
        """Submits a prompt. Raises `AgentError` if its turn fails before the first request."""
        engine = self._engine
        outcomes: asyncio.Queue[str | None] = asyncio.Queue()

        def on_event(event: object) -> None:
            if isinstance(event, TurnEnd):
                outcomes.put_nowait(event.error)
            elif isinstance(event, StepStart) or engine.status.awaits_approval:
                outcomes.put_nowait(None)

        is_queued = engine.status.busy
        engine.submit(prompt)
        if is_queued:
            return
        with contextlib.ExitStack() as stack, contextlib.suppress(TimeoutError):
            stack.callback(engine.events.subscribe(on_event))
            if error := await asyncio.wait_for(outcomes.get(), _BEGINNING_SECONDS):
                raise AgentError(error)

    async def _latest(self) -> str:
        """The workspace's latest conversation. One with only a live session is not stored yet."""
        candidates = [(each.updated, each.id) for each in await self._engine.conversations()]
        for host in await asyncio.to_thread(registry.running):
            is_here = host.workspace == str(self._engine.workspace)
            if is_here and host.has_work and not host.title:
                candidates.append((host.updated, host.conversation))
        return max(candidates, default=(0, ""))[1]

    # The terminal

    async def _attach(self, link: Link, client: int, request: Message) -> None:
        descriptor = link.take_descriptor()
        if descriptor is None:
            raise AgentError("No terminal came with the request.")
        self._newest = link
        if self._attachment:
            self._attachment.leave(_RELEASED)
        async with self._terminal_turn:
            left = leftovers.collect(self._engine)
            draft = leftovers.joined(left, self._draft, request.get("draft", ""))
            self._attachment = attachment = Attachment(link, descriptor, draft)
            self._unseen_failure = ""
            self._changed.set()
            if self._ending or self._newest is not link:
                attachment.leave(self._ending or _RELEASED)
            try:
                self._engine.use_terminal(adopt_environment(request.get("environment", {})))
                await self._apply_flags(link, request)
                await self._screens.show(attachment, request.get("prompt", ""))
            finally:
                self._draft = attachment.draft
                departure = await attachment.close()
                self._attachment = None
            await self._let_go(link, client, departure)

    async def _let_go(self, link: Link, client: int, departure: Departure) -> None:
        """Tells a client whose screen has closed what to do next, and ends if that was all."""
        if self._ends_with(departure):
            self._clients.tell_at_end(link, departure)
            self._end(departure._replace(arguments=()))
        elif departure.arguments:
            await self._publish()
            is_new_holder = client not in self._holders
            self._clients.tell(link, departure, hold=is_new_holder)
            if is_new_holder:
                self._holders.add(client)
                self._tasks.start(self._stay_for(link, client))
        elif departure.text:  # another terminal takes over
            self._clients.tell(link, departure)
        elif self._has_work() or self._holders - {client} or self._requests > 1:
            await self._publish()
            conversation = self._engine.status.conversation
            text = f"It goes on in the background. To come back: tui-agent --resume {conversation}"
            self._clients.tell(link, departure._replace(text=text))
        else:
            self._clients.tell_at_end(link, departure)
            self._end(Departure("quit"))

    def _ends_with(self, departure: Departure) -> bool:
        if departure.kind == "quit" or self._origin is None:
            return True
        return departure.kind == "hangup" and self._engine.config.on_hangup == "end"

    async def _stay_for(self, link: Link, client: int) -> None:
        await _hold_open(link)
        self._holders.discard(client)
        self._changed.set()


async def _hold_open(link: Link) -> None:
    """Returns when the client has closed its end."""
    while await link.receive():
        pass
    link.close()


def _refusal(peer: registry.Peer) -> str:
    """Why a peer may not connect, or nothing. Whoever gets in can answer approvals."""
    if peer.user != os.getuid():
        return "That conversation belongs to another user."
    if peer.process in descendants(os.getpid()):
        return "A conversation cannot be opened or stopped by one of its own commands."
    return ""
