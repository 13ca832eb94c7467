"""What a new host does, from the fork to its end: it opens an engine, and serves it."""

import asyncio
import contextlib
import shutil
import socket
import sys
import tempfile
from collections.abc import AsyncIterator, Awaitable, Callable
from pathlib import Path

from tui_agent.agent.agent import Agent
from tui_agent.agent.flags import Flags
from tui_agent.agent.options import config_of
from tui_agent.agent.places import Place
from tui_agent.base import collector, installation
from tui_agent.base.errors import AgentError, ConfigError
from tui_agent.base.folders import workspace_state
from tui_agent.base.text.visible import one_line, visible
from tui_agent.base.text.words import plural
from tui_agent.cli import headless, tour
from tui_agent.engine import Engine, LaunchOptions, no_model, open_engine
from tui_agent.gateways.scripted import ScriptedGateway
from tui_agent.host import registry
from tui_agent.host.attachment import Departure, log_crash
from tui_agent.host.client.launch import drop_streams
from tui_agent.host.clients import Clients
from tui_agent.host.host import Host
from tui_agent.host.origin import Origin
from tui_agent.host.protocol import Message
from tui_agent.models.choosing import NO_MODEL
from tui_agent.models.model import Model
from tui_agent.settings.config import Config


def serve_app(connection: socket.socket, flags: Flags) -> None:
    async def serve(clients: Clients, place: Place) -> None:
        options = place.options
        request = await clients.first.receive()
        if request is None:
            return
        model = await options.find_model()
        if model is None and request["type"] == "submit":
            raise ConfigError(NO_MODEL)
        if model is None or options.resume == "":
            opening = "/resume" if model else "/model"
            request |= {"prompt": opening, "draft": request.get("prompt", "")}
        model = model or no_model()
        async with open_engine(options, model, user_present=True) as engine:
            if others := await asyncio.to_thread(registry.still_running):
                engine.announce(f"{others}\n/conversations goes to one.")
            await _host(clients, engine, place, flags, request)

    async def serve_and_tell(clients: Clients) -> None:
        place = Place(flags)  # it blocks, but nothing else runs yet
        place.enter()
        try:
            await serve(clients, place)
        finally:
            if words := await asyncio.to_thread(place.leave):
                clients.farewell.append(words)
        if others := await asyncio.to_thread(registry.still_running):
            clients.farewell.append(others)

    _live(connection, serve_and_tell)


def serve_run(connection: socket.socket, flags: Flags, prompt: str, as_json: bool) -> None:
    async def serve(clients: Clients, agent: Agent) -> None:
        task, attached = headless.read_task(flags, prompt)
        async with agent:
            engine = agent.engine
            run = headless.HeadlessRun(agent, as_json)
            signalled = asyncio.create_task(_when_signalled(clients, agent.interrupt))
            end = await run.follow(lambda: engine.submit(task, attached))
            jobs = await engine.count_jobs()
            keeps = bool(engine.sessions.live or jobs) and not signalled.done()
            signalled.cancel()
            if keeps:
                engine.announce(_kept(engine, jobs))
            else:
                run.name_ended_sessions()
            clients.tell_at_end(clients.first, Departure("quit", run.finish(end)))
            if keeps:
                drop_streams()
                engine.admit_user()
                await _host(clients, engine, agent.place, flags, None)

    async def serve_and_tell(clients: Clients) -> None:
        agent = Agent.from_flags(flags)
        try:
            await serve(clients, agent)
        finally:
            if agent.parting_words:
                clients.farewell.append(agent.parting_words)
        if clients.is_waiting(clients.first):  # whose stdout is for the reply alone
            while clients.farewell:
                print(visible(clients.farewell.pop(0)), file=sys.stderr, flush=True)

    _live(connection, serve_and_tell)


def serve_tour(connection: socket.socket, flags: Flags) -> None:
    async def serve(clients: Clients) -> None:
        config = config_of(flags)
        if request := await clients.first.receive():
            async with _open_tour(config) as (engine, task):
                host = Host(clients, engine, None, lambda: _open_tour(config))
                await host.serve(request | {"prompt": task})

    _live(connection, serve)


def _live(connection: socket.socket, serve: Callable[[Clients], Awaitable[None]]) -> None:
    """Runs `serve`, and then has the last word with each client, whatever has happened."""

    async def live() -> None:
        clients = Clients(connection)
        try:
            await serve(clients)
        except AgentError as error:
            clients.fail(error.exit_code, str(error))
        except OSError as error:
            clients.fail(1, f"Cannot use {error.filename or 'stdout'}: {error.strerror}.")
        except Exception as fault:
            clients.fail(1, f"The host crashed ({fault!r}). The details are in {log_crash(fault)}.")
        finally:
            clients.close()

    sys.setswitchinterval(0.001)  # a busy thread gives way to the keyboard sooner
    collector.settle()
    with installation.kept_as_it_is():
        asyncio.run(live())


async def _host(
    clients: Clients, engine: Engine, place: Place, flags: Flags, request: Message | None
) -> None:
    worktree = place.worktree.name if place.worktree else ""
    origin = Origin(place.checkout, worktree, flags.spelled(), place.make_worktree)
    try:
        await Host(clients, engine, origin, lambda: _open_tour(engine.config)).serve(request)
    finally:
        if engine.status.is_stored:
            command = origin.resume_command(engine)
            clients.farewell.append(f"To go on with this conversation: {command}")


@contextlib.asynccontextmanager
async def _open_tour(config: Config) -> AsyncIterator[tuple[Engine, str]]:
    """The tour's engine, in a temporary workspace, and its task."""
    with tempfile.TemporaryDirectory(prefix="tour-") as folder:
        workspace = tour.make_project(Path(folder).resolve())
        model = Model(ScriptedGateway(tour.replies(), chunk=5, pace=0.02), tour.LABEL)
        options = LaunchOptions(
            workspace, Config(theme=config.theme, keys=config.keys), until=tour.check()
        )
        try:
            async with open_engine(options, model, user_present=True, stored=False) as engine:
                engine.announce(tour.NOTICE, "warning")
                yield engine, tour.TASK
        finally:
            shutil.rmtree(workspace_state(workspace), ignore_errors=True)


async def _when_signalled(clients: Clients, stop: Callable[[], None]) -> None:
    """Calls `stop` when the client of a run gets a signal that would end it, or dies."""
    while (message := await clients.first.receive()) and message["type"] != "signal":
        pass
    stop()


def _kept(engine: Engine, jobs: int) -> str:
    if live := engine.sessions.live:
        names = [f"{session.id} ({one_line(session.command, 60)})" for session in live]
        kept = f"{plural(len(live), 'session')} running: {', '.join(names)}"
    else:
        kept = f"{plural(jobs, 'background job')} running"
    return f"Kept {kept}. To end: tui-agent stop {engine.status.conversation}"
