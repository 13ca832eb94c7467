"""Answers an editor's requests. Each of its sessions is one conversation, with its own Engine."""

import asyncio
import contextlib
from collections.abc import Callable, Iterator, Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, cast, get_args

from acp import PROTOCOL_VERSION, Agent, Client, RequestError, run_agent, schema
from acp.connection import StreamDirection, StreamEvent
from msgspec.structs import replace

from tui_agent.acp.session import EditorSession
from tui_agent.base.errors import AgentError
from tui_agent.base.version import VERSION
from tui_agent.engine import LaunchOptions, Mode, open_engine, stored_conversations
from tui_agent.models.choosing import NO_MODEL
from tui_agent.models.model import Model
from tui_agent.settings.config import McpConfig

_MODES = {
    "plan": "Reads and plans, and changes nothing.",
    "ask": "Asks before each edit, script and command that does more than read.",
    "auto": "Works unasked in the workspace, and asks for the rest.",
    "full": "Never asks, and has no sandbox.",
}
_NEEDS_SIGN_IN = -32000
_NOT_FOUND = -32002
_INVALID_PARAMS = -32602
_FAILED = -32603

Servers = Sequence[Any] | None


class EditorAgent:
    """The agent's side of the protocol.

    `options` reads the command line and the config. The editor names each session's folder.
    """

    def __init__(self, options: Callable[[], LaunchOptions]) -> None:
        self._options = options
        self._sessions: dict[str, EditorSession] = {}

    def on_connect(self, conn: Client) -> None:
        self._editor = conn

    def on_message(self, event: StreamEvent) -> None:
        """An editor drops updates for a session until it has been told of that session."""
        result = event.message.get("result")
        if event.direction is not StreamDirection.OUTGOING or not isinstance(result, dict):
            return
        if session := self._sessions.get(result.get("sessionId", "")):
            session.announce_commands()

    async def initialize(
        self,
        protocol_version: int,
        client_capabilities: schema.ClientCapabilities | None = None,
        **_: Any,
    ) -> schema.InitializeResponse:
        capabilities = schema.AgentCapabilities(
            load_session=True,
            prompt_capabilities=schema.PromptCapabilities(image=True, embedded_context=True),
            mcp_capabilities=schema.McpCapabilities(http=True, sse=True),
            session_capabilities=schema.SessionCapabilities(
                list=schema.SessionListCapabilities(), close=schema.SessionCloseCapabilities()
            ),
        )
        return schema.InitializeResponse(
            protocol_version=PROTOCOL_VERSION,
            agent_capabilities=capabilities,
            agent_info=schema.Implementation(name="tui-agent", version=VERSION),
            auth_methods=[_set_up_method(client_capabilities)],
        )

    async def authenticate(self, method_id: str, **_: Any) -> schema.AuthenticateResponse:
        """Succeeds once the user has set up a model, which takes a terminal."""
        with _as_request_error():
            model = await _model_of(await asyncio.to_thread(self._options))
        await model.aclose()
        return schema.AuthenticateResponse()

    async def new_session(
        self, cwd: str, mcp_servers: Servers = None, **_: Any
    ) -> schema.NewSessionResponse:
        with _as_request_error():
            session = await self._open(cwd, mcp_servers, resume=None)
        return schema.NewSessionResponse(session_id=session.id, modes=_modes(session))

    async def load_session(
        self, cwd: str, session_id: str, mcp_servers: Servers = None, **_: Any
    ) -> schema.LoadSessionResponse:
        if session_id not in self._sessions:
            stored = await self.list_sessions(cwd)
            if session_id not in [each.session_id for each in stored.sessions]:
                raise RequestError(_NOT_FOUND, f"Session {session_id} was not found in {cwd}.")
            with _as_request_error():
                await self._open(cwd, mcp_servers, resume=session_id)
        session = self._session(session_id)
        await session.replay()
        return schema.LoadSessionResponse(modes=_modes(session))

    async def list_sessions(self, cwd: str | None = None, **_: Any) -> schema.ListSessionsResponse:
        with _as_request_error():
            stored = await stored_conversations(_workspace(cwd) if cwd else None)
        sessions = [
            schema.SessionInfo(
                session_id=each.id,
                cwd=cwd or str(each.workspace),
                title=each.title,
                updated_at=datetime.fromtimestamp(each.updated, UTC).isoformat(),
            )
            for each in stored
        ]
        return schema.ListSessionsResponse(sessions=sessions)

    async def set_session_mode(self, session_id: str, mode_id: str, **_: Any) -> None:
        if mode_id not in get_args(Mode):
            raise RequestError(_INVALID_PARAMS, f"The modes are {', '.join(_MODES)}.")
        self._session(session_id).engine.set_mode(cast(Mode, mode_id))

    async def prompt(self, session_id: str, prompt: list[Any], **_: Any) -> schema.PromptResponse:
        with _as_request_error():
            return await self._session(session_id).prompt(prompt)

    async def cancel(self, session_id: str, **_: Any) -> None:
        if session := self._sessions.get(session_id):
            session.cancel()

    async def close_session(self, session_id: str, **_: Any) -> None:
        session = self._session(session_id)
        del self._sessions[session_id]
        await session.aclose()

    async def aclose(self) -> None:
        await asyncio.gather(*(session.aclose() for session in self._sessions.values()))

    def _session(self, session_id: str) -> EditorSession:
        if session_id not in self._sessions:
            raise RequestError(_NOT_FOUND, f"Session {session_id} was not found. Load it first.")
        return self._sessions[session_id]

    async def _open(self, cwd: str, servers: Servers, resume: str | None) -> EditorSession:
        options = await asyncio.to_thread(self._options)  # a model may have been set up since
        config = options.config
        editors = {server.name: _server_config(server) for server in servers or ()}
        options = replace(
            options,
            workspace=_workspace(cwd),
            config=replace(config, mcp=editors | config.mcp),
            resume=resume,
            latest=False,
        )
        model = await _model_of(options)
        resources = contextlib.AsyncExitStack()
        engine = await resources.enter_async_context(
            open_engine(options, model, user_present=False)
        )
        engine.admit_user(can_type=False)
        session = EditorSession(engine, self._editor, resources)
        self._sessions[session.id] = session
        return session


async def serve(
    options: Callable[[], LaunchOptions],
    reader: asyncio.StreamReader | None = None,
    writer: asyncio.StreamWriter | None = None,
) -> None:
    """Serves one editor until it closes its end. Without streams, it uses stdio."""
    async with contextlib.aclosing(EditorAgent(options)) as agent:
        # The package's type lists every method of the protocol, and most are optional.
        await run_agent(cast(Agent, agent), writer, reader, observers=[agent.on_message])


@contextlib.contextmanager
def _as_request_error() -> Iterator[None]:
    try:
        yield
    except AgentError as error:
        raise RequestError(_FAILED, str(error)) from error


def _set_up_method(
    editor: schema.ClientCapabilities | None,
) -> schema.TerminalAuthMethod | schema.AuthMethodAgent:
    """An editor that has a terminal runs the set-up there. Any other shows the description."""
    name = "Set up a model"
    if editor and editor.auth and editor.auth.terminal:
        description = "Choose a model and sign in, and then quit."
        return schema.TerminalAuthMethod(
            id="set-up", name=name, description=description, args=["--set-up"]
        )
    description = "Run `tui-agent` in a terminal, choose a model and sign in, and then come back."
    return schema.AuthMethodAgent(id="set-up", name=name, description=description)


async def _model_of(options: LaunchOptions) -> Model:
    model = await options.find_model()
    if model is None:
        raise RequestError(_NEEDS_SIGN_IN, NO_MODEL)
    return model


def _workspace(cwd: str) -> Path:
    if not (Path(cwd).is_absolute() and Path(cwd).is_dir()):
        raise RequestError(_INVALID_PARAMS, f"{cwd} is not the absolute path of a folder.")
    return Path(cwd).resolve()


def _modes(session: EditorSession) -> schema.SessionModeState:
    modes = [
        schema.SessionMode(id=mode, name=mode.capitalize(), description=description)
        for mode, description in _MODES.items()
    ]
    current = session.engine.status.mode
    return schema.SessionModeState(current_mode_id=current, available_modes=modes)


def _server_config(server: Any) -> McpConfig:
    if isinstance(server, schema.McpServerStdio) and server.command:
        env = {variable.name: variable.value for variable in server.env}
        return McpConfig(server.command, tuple(server.args), env)
    if isinstance(server, schema.HttpMcpServer | schema.SseMcpServer) and server.url:
        headers = {header.name: header.value for header in server.headers}
        return McpConfig(url=server.url, headers=headers, type=server.type)
    raise RequestError(_INVALID_PARAMS, f"The MCP server {server.name} needs a command or a URL.")
