"""What the command line asked for, and the model and the conversation that it comes to."""

import asyncio
import contextlib
import os
from collections.abc import Sequence
from pathlib import Path

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from tui_agent.base import programs
from tui_agent.base.errors import ConfigError, StoreError
from tui_agent.changes.checkpoints.checkpoints import adopt_checkpoints
from tui_agent.conversation.proof.output_schema import OutputSchema
from tui_agent.engine.models import check_price
from tui_agent.gateways.providers import Api
from tui_agent.history.async_store import AsyncStore
from tui_agent.history.database import ConversationSummary
from tui_agent.history.entries import PromptRecord
from tui_agent.history.journal import Journal
from tui_agent.loop.protocols import Tool
from tui_agent.models.choosing import choose
from tui_agent.models.endpoint import ModelEndpoint
from tui_agent.models.model import Model
from tui_agent.models.provider_table import key_variables
from tui_agent.permissions.approvals import Approver
from tui_agent.settings.config import Config, PermissionsConfig
from tui_agent.worktrees.worktree import Worktree


class LaunchOptions(Struct, frozen=True):
    workspace: Path
    config: Config
    model: str = ""
    base_url: str = ""
    api: Api | None = None
    resume: str | None = None  # empty asks the user to pick one
    latest: bool = False
    max_cost_is_flag: bool = False
    rules: PermissionsConfig = PermissionsConfig()  # for this run alone
    trust_project: bool = False
    worktree: Worktree | None = None  # the one that holds `workspace`
    until: str = ""  # the command of the first conversation's goal
    output_schema: OutputSchema | None = None
    tools: Sequence[Tool] = ()  # a program's own
    approver: Approver | None = None

    def __post_init__(self) -> None:
        distrust_writable(self.workspace, self.config)

    async def find_model(self) -> Model | None:
        """The model to start with, or None if none is set up."""
        endpoint = None if self.model else await self._conversations_endpoint()
        endpoint = endpoint or await choose(self.config, self.model, self.base_url, self.api)
        if endpoint is None:
            return None
        await check_price(endpoint, self.config, self.max_cost_is_flag)
        return Model.connect(endpoint, self.config)

    async def _conversations_endpoint(self) -> ModelEndpoint | None:
        """The model that the conversation to resume last used, if that is still set up."""
        if not (self.resume or self.latest):
            return None
        async with contextlib.aclosing(AsyncStore()) as store:
            if self.resume:
                summary = await store.find(self.resume)
            elif summaries := await store.list(self.workspace):
                summary = summaries[0]
            else:
                return None
            row = await store.use(lambda database: database.last_entry(summary.id, "setup"))
        # A damaged entry is reported when the conversation is opened.
        with contextlib.suppress(ConfigError, msgspec.DecodeError):
            setup = msgspec.json.decode(row, type=PromptRecord) if row else None
            if setup and setup.by_address == bool(self.base_url):
                return await choose(self.config, setup.model, self.base_url, self.api)
        return None

    async def open_journal(self, store: AsyncStore) -> Journal:
        """Loads the conversation that was asked for, or begins a new one."""
        # Listed in any case, so that a broken store is reported before the user has typed.
        summaries = await store.list(self.workspace)
        if self.resume:
            summary = await store.find(self.resume)
            if summary.workspace != self.workspace:
                if summary.workspace.resolve() == self.workspace or not summary.workspace.exists():
                    return await _load_relocated(store, summary, self.workspace)
                raise ConfigError(
                    f"Conversation {summary.id} belongs to {summary.workspace}. "
                    "Add -C with that folder."
                )
            return await Journal.load(store, summary)
        if not self.latest:
            return Journal(store, self.workspace)
        if not summaries:
            raise ConfigError(
                f"There is no conversation in {self.workspace} to continue. Start a new one."
            )
        return await Journal.load(store, summaries[0])


def distrust_writable(workspace: Path, config: Config) -> None:
    """Keeps the app from running what a model could have written, before there is a sandbox.

    Choosing a model may run its `key_command`, and entering a worktree runs git.
    """
    added = [Path(os.path.expanduser(folder)) for folder in config.sandbox.writable]
    programs.distrust([workspace, *added], key_variables(config))


async def stored_conversations(workspace: Path | None) -> Sequence[ConversationSummary]:
    """The conversations of one workspace, or of all, newest first. It needs no engine."""
    async with contextlib.aclosing(AsyncStore()) as store:
        return await store.list(workspace)


async def _load_relocated(store: AsyncStore, summary: ConversationSummary, to: Path) -> Journal:
    """Loads the conversation as one of the workspace `to`, with its checkpoints.

    Rules and trust stay behind: nothing proves that this folder is the one they were given to.
    """
    journal = await Journal.load(store, replace(summary, workspace=to))
    try:
        await asyncio.to_thread(adopt_checkpoints, summary.workspace, to)
        await store.use(lambda database: database.move(summary.id, to))
    except OSError as error:
        journal.close()
        raise StoreError(f"Cannot carry the checkpoints over to {to}: {error}.") from error
    journal.moved_from = summary.workspace
    return journal
