"""`tui-agent doctor`: what is in use, and how to mend what is missing."""

import asyncio
import contextlib
import os
import platform
import re
import sys
from collections.abc import AsyncIterator, Iterator
from pathlib import Path

from tui_agent.agent.flags import Flags
from tui_agent.agent.options import launch_options
from tui_agent.base import programs
from tui_agent.base.errors import AgentError, ConfigError, GatewayError
from tui_agent.base.folders import offline
from tui_agent.base.http.proxies import proxy_for
from tui_agent.base.text import vocabulary
from tui_agent.base.text.words import plural
from tui_agent.base.version import VERSION
from tui_agent.browser import installation
from tui_agent.cli.doctor.findings import BROKEN, OK, WARNING, Finding
from tui_agent.cli.doctor.live import LiveChecks
from tui_agent.cli.printer import write
from tui_agent.engine.options import LaunchOptions
from tui_agent.history.async_store import AsyncStore
from tui_agent.models import prices
from tui_agent.models.choosing import NO_MODEL
from tui_agent.models.endpoint import ModelEndpoint
from tui_agent.models.model import Model
from tui_agent.sandbox import sandbox
from tui_agent.settings.config import config_path, load_config
from tui_agent.settings.project import read_project
from tui_agent.ui.actions import keymap
from tui_agent.ui.commands.catalog import ACTIONS
from tui_agent.ui.theme.files import load_themes

_REMARK = "-"

_USAGE_TOPICS = ("config", "model")
_URL_PASSWORD = re.compile(r"(?<=://)[^/\s]+@")
_URL_SECRET = re.compile(r"([?&](?!api-version=)[\w-]+=)[^&\s]+")


def examine(flags: Flags, live: bool) -> int:
    """Prints the report. Exits 0 if the agent can work, whatever the warnings."""
    programs.distrust([flags.workspace])
    return asyncio.run(_report(flags, live))


async def _report(flags: Flags, live: bool) -> int:
    code = 0
    async for finding in _findings(flags, live):
        line = f"{finding.mark} {finding.topic:<9} {_fit_to_share(finding.text)}\n"
        write(line, sys.stdout)
        if finding.mark == BROKEN and code == 0:
            code = 2 if finding.topic in _USAGE_TOPICS else 1
    return code


def _fit_to_share(text: str) -> str:
    """Takes out what a URL may hide. The gateway has already taken out the key."""
    return _URL_SECRET.sub(r"\1[hidden]", _URL_PASSWORD.sub("[hidden]@", text))


async def _findings(flags: Flags, live: bool) -> AsyncIterator[Finding]:
    system = os.uname()
    versions = f"Python {platform.python_version()}, {system.sysname} {system.release}"
    yield Finding(OK, "version", f"tui-agent {VERSION}, {versions}")
    try:
        options = launch_options(flags)
    except ConfigError as error:
        yield Finding(BROKEN, "config", str(error))
    else:
        for finding in (*_settings(options), *agent_files(options)):
            yield finding
        async for finding in _model(options, live):
            yield finding
    yield _sandbox()
    yield await asyncio.to_thread(_tokenizer)
    yield _git()
    yield _browser()
    yield await _store(flags.workspace)


def _settings(options: LaunchOptions) -> Iterator[Finding]:
    if config_path().exists():
        yield Finding(OK, "config", str(config_path()))
    else:
        yield Finding(OK, "config", f"{config_path()} (not there yet; defaults apply)")
    _, problems = load_themes(options.config.theme)
    for problem in problems:
        yield Finding(WARNING, "theme", problem)
    if not problems:
        yield Finding(OK, "theme", options.config.theme)
    try:
        keymap(ACTIONS, options.config.keys)
    except ConfigError as error:
        yield Finding(BROKEN, "config", str(error))


async def _model(options: LaunchOptions, live: bool) -> AsyncIterator[Finding]:
    try:
        model = await options.find_model()
    except ConfigError as error:
        yield Finding(BROKEN, "model", str(error))
        return
    if model is None or model.endpoint is None:
        yield Finding(BROKEN, "model", NO_MODEL)
        return
    endpoint = model.endpoint
    yield Finding(OK, "model", _describe(endpoint))
    if proxy := proxy_for(endpoint.provider.base_url):
        yield Finding(OK, "proxy", proxy)
    async with contextlib.aclosing(model):
        server = await _server(endpoint)
        yield server
        if server.mark == BROKEN:
            return
        if live:
            async for finding in LiveChecks(model, options.config).run():
                yield finding
        # This comes last, since a local server knows its window only once it has loaded the model.
        await model.learn_window()
    yield _window(model)
    if endpoint.billing == "metered" and not await asyncio.to_thread(prices.is_priced, endpoint):
        yield Finding(WARNING, "price", prices.how_to_price(endpoint))


def _describe(endpoint: ModelEndpoint) -> str:
    key = f"key from {endpoint.key_source}" if endpoint.key_source else "no key"
    protocol = endpoint.provider.api or "chat"
    return f"{endpoint.label} at {endpoint.provider.base_url} ({protocol}, {key})"


async def _server(endpoint: ModelEndpoint) -> Finding:
    try:
        served = await endpoint.models()
    except GatewayError as error:
        # A server may work without listing its models.
        return Finding(WARNING if error.status in (404, 405) else BROKEN, "server", str(error))
    return Finding(OK, "server", f"answers, and lists {plural(len(served), 'model')}")


def _window(model: Model) -> Finding:
    if not model.window_is_known:
        return Finding(
            WARNING,
            "window",
            f"Unknown, so taken to be {model.window:,} tokens. "
            "Set context_window at the top of the config.",
        )
    if model.small_window_warning:
        return Finding(WARNING, "window", model.small_window_warning)
    return Finding(OK, "window", f"{model.window:,} tokens")


def _sandbox() -> Finding:
    kind: sandbox.Kind = "auto"
    with contextlib.suppress(ConfigError):  # which has its own finding
        kind = load_config().sandbox.kind
    choice = sandbox.choose(kind)
    name = choice.guarantees.name
    if choice.sandbox is None:
        return Finding(WARNING, "sandbox", f"None. {choice.problem}")
    if choice.problem:
        return Finding(WARNING, "sandbox", f"{name}, which is weaker. {choice.problem}")
    return Finding(OK, "sandbox", f"{name} works")


def _tokenizer() -> Finding:
    vocabulary.download()
    if vocabulary.is_whole():
        return Finding(OK, "tokenizer", f"o200k_base, in {vocabulary.path()}")
    cause = "TUI_AGENT_OFFLINE is set" if offline() else "the download failed"
    return Finding(
        WARNING,
        "tokenizer",
        f"Counts are estimates, since {cause}. Save {vocabulary.URL} as {vocabulary.path()}",
    )


def _git() -> Finding:
    if git := programs.find("git"):
        return Finding(OK, "git", git)
    return Finding(BROKEN, "git", "Install it: search and undo need it.")


def _browser() -> Finding:
    if problem := installation.problem():
        return Finding(WARNING, "browser", problem)
    return Finding(OK, "browser", installation.installed_program() or "Playwright's own Chromium")


async def _store(workspace: Path) -> Finding:
    try:
        async with contextlib.aclosing(AsyncStore()) as store:
            path = await store.use(lambda database: database.path)
            conversations = await store.list(workspace)
    except AgentError as error:
        return Finding(BROKEN, "store", str(error))
    return Finding(OK, "store", f"{path} (conversations here: {len(conversations)})")


def agent_files(options: LaunchOptions) -> Iterator[Finding]:
    """Counts what would be used, and names what would not. It runs none of it."""
    try:
        project = read_project(options.workspace, options.config, options.rules, lambda _: False)
    except ConfigError as error:
        yield Finding(BROKEN, "files", str(error))
        return
    guidance = project.guidance
    commands = sum(skill.is_command for skill in guidance.skills.values())
    counts = {
        "instruction file": len(guidance.instructions) + len(guidance.path_rules),
        "skill": len(guidance.skills) - commands,
        "command": commands,
        "subagent": len(guidance.subagents),
        "hook": len(project.hooks.hooks),
        "MCP server": len(project.servers),
        "rule": len(project.rules),
    }
    found = [plural(count, noun) for noun, count in counts.items() if count]
    yield Finding(OK, "files", ", ".join(found) or "no instructions, skills, hooks or MCP servers")
    for problem in guidance.problems:
        yield Finding(WARNING, "files", problem)
    for path, names in guidance.unsupported.items():
        yield Finding(WARNING, "files", f"{path}: not supported: {', '.join(names)}.")
    for remark in guidance.remarks:
        yield Finding(_REMARK, "files", remark)
