"""The `tui-agent` command: picks a subcommand from the words, runs it and reports its errors."""

import os
import re
import sys
from collections.abc import Callable

import click

from tui_agent.base import collector
from tui_agent.base.errors import AgentError
from tui_agent.base.text.visible import visible
from tui_agent.cli import completion
from tui_agent.cli.commands import SUBCOMMANDS, app


def _has_sign_in(name: str) -> bool:
    from tui_agent.cli.login import is_service

    return is_service(name)


# These words are commands only with nothing after them, or one word that passes the test.
# So `tui-agent stop the server from crashing` is still a task.
_FITTING_ARGUMENT: dict[str, Callable[[str], object]] = {
    "stop": re.compile("[0-9a-f]{8}").fullmatch,
    "login": _has_sign_in,
    "logout": _has_sign_in,
    "acp": lambda _: False,
    "merge": re.compile(r"\S+").fullmatch,
    "review": lambda _: False,
    "completion": lambda word: word.endswith("sh"),
    "prune": lambda _: False,
}


def _split(arguments: list[str]) -> tuple[click.Command, list[str]]:
    """The command that the first word names, and its arguments. Any other word begins a prompt."""
    positions = _word_positions(arguments)
    if not positions:
        return app, arguments
    name, *rest = (arguments[position] for position in positions)
    command = next((command for command in SUBCOMMANDS if command.name == name), None)
    if command is None or not _fits(name, rest):
        return app, arguments
    return command, arguments[: positions[0]] + arguments[positions[0] + 1 :]


def _word_positions(arguments: list[str]) -> list[int]:
    """Where the arguments stand that are neither options nor their values, up to any `--`."""
    parameters = (each for command in (app, *SUBCOMMANDS) for each in command.params)
    options = (each for each in parameters if isinstance(each, click.Option))
    take_values = {name for option in options if not option.is_flag for name in option.opts}
    positions = []
    remaining = enumerate(arguments)
    for position, argument in remaining:
        if argument == "--":
            break
        if argument in take_values:
            next(remaining, None)
        elif not argument.startswith("-"):
            positions.append(position)
    return positions


def _fits(name: str, words: list[str]) -> bool:
    if name not in _FITTING_ARGUMENT or not words:
        return True
    return len(words) == 1 and bool(_FITTING_ARGUMENT[name](words[0]))


def _complain(problem: str) -> None:
    print(f"tui-agent: {visible(problem)}", file=sys.stderr)


def main() -> None:
    collector.hold_off()
    # httpx would load its own command line, with rich and pygments: an eighth of a run's start.
    sys.modules.setdefault("httpx._main", None)  # type: ignore[arg-type]
    command, arguments = _split(sys.argv[1:])
    name = "tui-agent" if command is app else f"tui-agent {command.name}"
    try:
        if completion.VARIABLE in os.environ:
            print(completion.answer(_split))
            code = 0
        else:
            code = command.main(arguments, name, standalone_mode=False)
        sys.stdout.flush()
    except click.ClickException as error:
        error.show()
        code = 2
    except (click.Abort, KeyboardInterrupt):
        code = 130
    except AgentError as error:
        _complain(str(error))
        code = error.exit_code
    except OSError as error:
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)  # or Python would try stdout again as it exits
        if not isinstance(error, BrokenPipeError):
            _complain(f"Cannot use {error.filename or 'stdout'}: {error.strerror}.")
        code = 1
    sys.exit(code)
