"""The options that several commands take. Most become a field of `Flags`."""

from collections.abc import Callable
from typing import Any

import click

from tui_agent.cli import completion

Command = Callable[..., Any]

_FOLDER = click.Path(exists=True, file_okay=False, resolve_path=True)
WORKSPACE = click.option("-C", "directory", type=_FOLDER, help="The workspace.")
THEME = click.option("--theme", metavar="NAME", help="The app's theme.")


def not_blank(_context: object, _option: object, value: str | None) -> str | None:
    """An unset variable in a CI job must not turn into no check at all."""
    if value is not None and not value.strip():
        raise click.BadParameter("It is empty.")
    return value


UNTIL = click.option(
    "--until", metavar="COMMAND", callback=not_blank, help="Work on until this command passes."
)
MODEL = (
    click.option(
        "-m",
        "--model",
        metavar="[PROVIDER/]NAME",
        shell_complete=completion.models,
        help="For example anthropic/claude-sonnet-5-6.",
    ),
    click.option(
        "--base-url",
        metavar="URL",
        help="Any other server, with /v1. Its key is TUI_AGENT_API_KEY.",
    ),
    click.option(
        "--api",
        type=click.Choice(["chat", "responses", "anthropic"]),
        help="That server's protocol.",
    ),
    click.option(
        "--context-window",
        type=click.IntRange(1024),
        metavar="N",
        help="The model's window, in tokens.",
    ),
    click.option(
        "--effort",
        type=click.Choice(["none", "minimal", "low", "medium", "high", "xhigh", "max"]),
        help="How hard the model thinks.",
    ),
    WORKSPACE,
)
ACCESS = (
    click.option(
        "--add-dir",
        type=_FOLDER,
        multiple=True,
        metavar="DIR",
        help="One more writable folder. It can be repeated.",
    ),
    click.option(
        "--allow-host",
        multiple=True,
        metavar="HOST",
        help="A host, or *.domain, that commands may reach unasked. It can be repeated.",
    ),
    click.option(
        "--mode",
        type=click.Choice(["plan", "ask", "auto", "full"]),
        help="What needs approval.",
    ),
)
AGENT = (
    *MODEL,
    click.option(
        "--worktree",
        metavar="NAME",
        shell_complete=completion.worktrees,
        help="Work in a git worktree on this branch, made on first use.",
    ),
    *ACCESS,
    click.option(
        "--allow",
        multiple=True,
        metavar="RULE",
        help="Do not ask about these calls, such as 'Bash(make *)'. It can be repeated.",
    ),
    click.option(
        "--deny",
        multiple=True,
        metavar="RULE",
        help="Refuse these calls, such as 'Read(./secrets/**)'. It can be repeated.",
    ),
    click.option(
        "--trust-project",
        is_flag=True,
        help="Trust the project's hooks and .mcp.json, for this run.",
    ),
    click.option(
        "-c",
        "--continue",
        "latest",
        is_flag=True,
        help="Go on with this workspace's latest conversation.",
    ),
    click.option(
        "--resume",
        is_flag=False,
        flag_value="",
        metavar="[ID]",
        shell_complete=completion.conversations,
        help="Go on with a chosen conversation.",
    ),
    click.option(
        "--max-steps",
        type=click.IntRange(1),
        metavar="N",
        help="Model requests in one turn (200).",
    ),
    click.option(
        "--max-cost",
        type=click.FloatRange(0, min_open=True),
        metavar="DOLLARS",
        help="What one turn may cost before it sums up.",
    ),
    click.option(
        "--max-time",
        type=click.FloatRange(0, min_open=True),
        metavar="SECONDS",
        help="How long one turn may take before it sums up.",
    ),
    click.option(
        "--scripts",
        type=click.Choice(["tag", "tool"]),
        help="How the model is told to send scripts.",
    ),
    THEME,
)
JSON_EVENTS = click.option("--json", "as_json", is_flag=True, help="Print one JSON event a line.")


def options(*decorators: Callable[[Command], Command]) -> Callable[[Command], Command]:
    """Makes one decorator that adds all these options, in this order."""

    def decorate(command: Command) -> Command:
        for decorator in reversed(decorators):
            command = decorator(command)
        return command

    return decorate
