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
from tui_agent.cli.doctor.diagnosis import BROKEN, OK, WARNING, Diagnosis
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
    async for diagnosis in _diagnoses(flags, live):
        line = f"{diagnosis.mark} {diagnosis.topic:<9} {_fit_to_share(diagnosis.text)}\n"
        write(line, sys.stdout)
        if diagnosis.mark == BROKEN and code == 0:
            code = 2 if diagnosis.topic in _USAGE_TOPICS else 1
    return code


def _fit_to_share(text: str) -> str:
    """Takes out what a URL may hide. The gateway has already taken out the key."""
    return _URL_SECRET.sub(r"\1[hidden]", _URL_PASSWORD.sub("[hidden]@", text))


async def _diagnoses(flags: Flags, live: bool) -> AsyncIterator[Diagnosis]:
    system = os.uname()
    versions = f"Python {platform.python_version()}, {system.sysname} {system.release}"
    yield Diagnosis(OK, "version", f"tui-agent {VERSION}, {versions}")
    try:
        options = launch_options(flags)
    except ConfigError as error:
        yield Diagnosis(BROKEN, "config", str(error))
    else:
        for diagnosis in (*_settings(options), *_agent_files(options)):
            yield diagnosis
        async for diagnosis in _model(options, live):
            yield diagnosis
    yield _sandbox()
    yield await asyncio.to_thread(_tokenizer)
    yield _git()
    yield _browser()
    yield await _store(flags.workspace)


def _settings(options: LaunchOptions) -> Iterator[Diagnosis]:
    if config_path().exists():
        yield Diagnosis(OK, "config", str(config_path()))
    else:
        yield Diagnosis(OK, "config", f"{config_path()} (not there yet; defaults apply)")
    _, problems = load_themes(options.config.theme)
    for problem in problems:
        yield Diagnosis(WARNING, "theme", problem)
    if not problems:
        yield Diagnosis(OK, "theme", options.config.theme)
    try:
        keymap(ACTIONS, options.config.keys)
    except ConfigError as error:
        yield Diagnosis(BROKEN, "config", str(error))


async def _model(options: LaunchOptions, live: bool) -> AsyncIterator[Diagnosis]:
    try:
        model = await options.find_model()
    except ConfigError as error:
        yield Diagnosis(BROKEN, "model", str(error))
        return
    if model is None or model.endpoint is None:
        yield Diagnosis(BROKEN, "model", NO_MODEL)
        return
    endpoint = model.endpoint
    yield Diagnosis(OK, "model", _describe(endpoint))
    if proxy := proxy_for(endpoint.provider.base_url):
        yield Diagnosis(OK, "proxy", proxy)
    async with contextlib.aclosing(model):
        server = await _server(endpoint)
        yield server
        if server.mark == BROKEN:
            return
        if live:
            async for diagnosis in LiveChecks(model, options.config).run():
                yield diagnosis
        # This comes last, since a local server knows its window only once it has loaded the model.
        await model.learn_window()
    yield _window(model)
    if endpoint.billing == "metered" and not await asyncio.to_thread(prices.is_priced, endpoint):
        yield Diagnosis(WARNING, "price", prices.how_to_price(endpoint))


def _describe(endpoint: ModelEndpoint) -> str:
    key = f"key from {endpoint.key_source}" if endpoint.key_source else "no key"
    protocol = endpoint.provider.api or "chat"
    return f"{endpoint.label} at {endpoint.provider.base_url} ({protocol}, {key})"


async def _server(endpoint: ModelEndpoint) -> Diagnosis:
    try:
        served = await endpoint.models()
    except GatewayError as error:
        # A server may work without listing its models.
        return Diagnosis(WARNING if error.status in (404, 405) else BROKEN, "server", str(error))
    return Diagnosis(OK, "server", f"answers, and lists {plural(len(served), 'model')}")


def _window(model: Model) -> Diagnosis:
    if not model.window_is_known:
        return Diagnosis(
            WARNING,
            "window",
            f"Unknown, so taken to be {model.window:,} tokens. "
            "Set context_window at the top of the config.",
        )
    if model.small_window_warning:
        return Diagnosis(WARNING, "window", model.small_window_warning)
    return Diagnosis(OK, "window", f"{model.window:,} tokens")


def _sandbox() -> Diagnosis:
    kind: sandbox.Kind = "auto"
    with contextlib.suppress(ConfigError):  # which has its own diagnosis
        kind = load_config().sandbox.kind
    choice = sandbox.choose(kind)
    name = choice.guarantees.name
    if choice.sandbox is None:
        return Diagnosis(WARNING, "sandbox", f"None. {choice.problem}")
    if choice.problem:
        return Diagnosis(WARNING, "sandbox", f"{name}, which is weaker. {choice.problem}")
    return Diagnosis(OK, "sandbox", f"{name} works")


def _tokenizer() -> Diagnosis:
    vocabulary.download()
    if vocabulary.is_whole():
        return Diagnosis(OK, "tokenizer", f"o200k_base, in {vocabulary.path()}")
    cause = "TUI_AGENT_OFFLINE is set" if offline() else "the download failed"
    return Diagnosis(
        WARNING,
        "tokenizer",
        f"Counts are estimates, since {cause}. Save {vocabulary.URL} as {vocabulary.path()}",
    )


def _git() -> Diagnosis:
    if git := programs.find("git"):
        return Diagnosis(OK, "git", git)
    return Diagnosis(BROKEN, "git", "Install it: search and undo need it.")


def _browser() -> Diagnosis:
    if problem := installation.problem():
        return Diagnosis(WARNING, "browser", problem)
    return Diagnosis(OK, "browser", installation.installed_program() or "Playwright's own Chromium")


async def _store(workspace: Path) -> Diagnosis:
    try:
        async with contextlib.aclosing(AsyncStore()) as store:
            path = await store.use(lambda database: database.path)
            conversations = await store.list(workspace)
    except AgentError as error:
        return Diagnosis(BROKEN, "store", str(error))
    return Diagnosis(OK, "store", f"{path} (conversations here: {len(conversations)})")


def _agent_files(options: LaunchOptions) -> Iterator[Diagnosis]:
    """Counts what would be used, and names what would not. It runs none of it."""
    try:
        project = read_project(options.workspace, options.config, options.rules, lambda _: False)
    except ConfigError as error:
        yield Diagnosis(BROKEN, "files", str(error))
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
    yield Diagnosis(
        OK, "files", ", ".join(found) or "no instructions, skills, hooks or MCP servers"
    )
    for problem in guidance.problems:
        yield Diagnosis(WARNING, "files", problem)
    for path, names in guidance.unsupported.items():
        yield Diagnosis(WARNING, "files", f"{path}: not supported: {', '.join(names)}.")
    for remark in guidance.remarks:
        yield Diagnosis(_REMARK, "files", remark)
