"""Turns what the user typed into a message: `@path` attaches a file, and `/name` a skill."""

import asyncio
import os
import re
from collections.abc import Callable

from tui_agent.base.errors import ToolError
from tui_agent.base.paths import real
from tui_agent.base.text.app_tags import wrapped
from tui_agent.base.text.visible import encodable
from tui_agent.conversation.incoming.inbox import Enclosures, QueuedMessage
from tui_agent.conversation.turn_hooks import TurnHooks
from tui_agent.loop.messages import UserMessage
from tui_agent.mcp.servers import McpServers
from tui_agent.permissions.gate import Gate
from tui_agent.sandbox.path_policy import PathPolicy
from tui_agent.settings.guidance import INIT_PROMPT
from tui_agent.settings.skills import Skill
from tui_agent.workspace.read import FilePage, read_page

_MENTION = re.compile(r'(?<![^\s(])@(?:"([^"\n]+)"|((?:\\ |\S)+))')
_LINE_NUMBERS = re.compile(r"(:\d+|#L\d+)([-:]L?\d+)?\Z")


def mention(path: str) -> str:
    """How a message names a file."""
    return f'@"{path}"' if re.search(r"\s", path) else f"@{path}"


class Attacher:
    """Makes the main agent's messages, with all that files, hooks and MCP servers attach."""

    def __init__(
        self,
        paths: PathPolicy,
        skill_named: Callable[[str], Skill | None],
        servers: McpServers,
        gate: Gate,
        hooks: TurnHooks,
        budget: Callable[[], int],
    ) -> None:
        self._paths = paths
        self._skill_named = skill_named
        self._servers = servers
        self._gate = gate
        self._hooks = hooks
        self._budget = budget

    async def __call__(self, queued: QueuedMessage) -> tuple[UserMessage, list[str]]:
        """Gives the message, and warnings. Raises `AgentError` if it must not be sent."""
        texts = [*queued.enclosures.texts, *await self._hooks.vet(queued.text)]
        images = list(queued.enclosures.images)
        if self._servers.is_named_in(queued.text):
            fetching = self._servers.attachments(queued.text, self._gate, images)
            texts += await self._hooks.interruptible(fetching)
        message, warnings = await asyncio.to_thread(self._with_files, queued)
        return Enclosures(texts, images).added_to(message), warnings

    def _with_files(self, queued: QueuedMessage) -> tuple[UserMessage, list[str]]:
        """Gives the message, and a warning for each file that could not be attached. It blocks."""
        expansion = _expansion(queued.text, self._skill_named)
        parts = [expansion] if expansion else []
        images = []
        warnings = []
        attached_files = {real(path) for path in queued.enclosures.files}
        for name in _names_to_attach(queued.text, expansion, self._paths):
            path = self._paths.locate(name, confined=False)
            if path in attached_files:
                continue
            attached_files.add(path)
            try:
                page = _read(name, self._paths, self._gate, self._budget())
            except (ToolError, OSError) as error:
                warnings.append(f"{name} is not attached. {error}")
                parts.append(f"[{warnings[-1]}]")
                continue
            parts.append(wrapped("file", page.text, f'path="{name}"'))
            if page.image:
                images.append(page.image)
        if queued.piped:
            parts.append(wrapped("stdin", queued.piped))
        attached = encodable("\n".join(parts))
        return UserMessage(encodable(queued.text), tuple(images), attached=attached), warnings


def _expansion(text: str, skill_named: Callable[[str], Skill | None]) -> str:
    """The prompt that a slash command stands for, if the text is one."""
    command = re.match(r"/(\S+)\s*(.*)", text, re.DOTALL)
    if command is None:
        return ""
    name, arguments = command.groups()
    if skill := skill_named(name):
        return skill.prompt(arguments)
    return INIT_PROMPT if name == "init" else ""


def _names_to_attach(text: str, expansion: str, paths: PathPolicy) -> list[str]:
    names = _mentioned(text, paths)
    for name in _mentioned(expansion, paths):
        # The user did not type these, so they reach no further than the workspace's files.
        path = paths.locate(name, confined=False)
        if paths.zone(path) == "inside" and path.is_file():
            names.append(name)
    return names


def _read(name: str, paths: PathPolicy, gate: Gate, budget: int) -> FilePage:
    path = paths.locate(name, confined=False)
    if (rule := gate.rulebook.against_reading(path)) and rule.effect == "deny":
        raise ToolError(f"It matches the rule {rule}.")
    # The user may attach a secret by naming it, but a link in the project must not do it for them.
    if paths.zone(path) == "secret" and not name.startswith(("/", "~")):
        raise ToolError(f"It leads to {path}, in a secret folder. Give that path if you mean it.")
    return read_page(path, 1, None, budget)


def _mentioned(text: str, paths: PathPolicy) -> list[str]:
    names = (_existing(found, paths) for found in _MENTION.finditer(text))
    return [name for name in names if name]


def _existing(found: re.Match[str], paths: PathPolicy) -> str | None:
    """The file that a mention names, if any. A mention may end a sentence, or give a line."""
    name = found[1] or found[2].replace("\\ ", " ")
    if "\0" in name:
        return None
    bare = name.rstrip(".,;:!?)'\"")
    for candidate in (name, bare, _LINE_NUMBERS.sub("", bare)):
        if candidate and os.path.exists(paths.workspace / os.path.expanduser(candidate)):
            return candidate
    return None
