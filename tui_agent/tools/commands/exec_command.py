"""The tool that starts a command."""

import asyncio
import re
from functools import partial
from pathlib import Path
from typing import Annotated, Any, Literal

from msgspec import Meta, Struct
from msgspec.structs import replace

from tui_agent.base.errors import ToolError
from tui_agent.permissions import policy
from tui_agent.tools.arguments import Budget, WaitFor, as_number, command_line
from tui_agent.tools.claude import ClaudeForm
from tui_agent.tools.commands.output_limits import whole_or_error
from tui_agent.tools.commands.sessions import AgentSessions, interrupted
from tui_agent.tools.tool import Caller, Outcome, Tool, verb_and

_LONGEST_COMMAND = 130_000  # the kernel's limit for one argument is 131,072 bytes
_SLEEP = re.compile(r"(?:^|[;&|(]|\b(?:do|then|else))[ \t]*sleep ", re.MULTILINE)
_PATH = re.compile(r"[\w.@+-]*(?:/[\w.@+-]*)+|(?<=\bcd )[\w.@+-]+")
_SEARCHED_CHARACTERS = 1000


class ExecCommand(Struct):
    """Run a shell command on a PTY. Returns when it exits, waits for input, or yield_time_ms \
has passed."""

    cmd: str
    yield_time_ms: int = 10_000
    max_output_tokens: Budget | None = None
    workdir: str = ""
    shell: str = "bash"
    login: bool = False
    wait_for: WaitFor = ""
    notify: Annotated[bool, Meta(description="Start a new turn when it exits")] = False
    wake_on: Annotated[str, Meta(description="Regex; later output that matches wakes you")] = ""
    escalate: Literal["network", "full"] | None = None


def tool(sessions: AgentSessions) -> Tool[ExecCommand]:
    return Tool(
        "exec_command",
        ExecCommand,
        partial(_run, sessions),
        verb_and("Run", "cmd"),
        kind="command",
        subject="cmd",
        claude=ClaudeForm.renamed("Bash", command="cmd"),
        positional=("cmd", "yield_time_ms", "max_output_tokens", "workdir"),
        operation="run",
        script_defaults={"yield_time_ms": 120_000},
        aliases=(
            *("bash", "shell", "exec", "shell_command", "execute_bash", "execute_command"),
            *("run_command", "run_shell_command", "run_terminal_cmd"),
        ),
        synonyms={
            "cmd": ("command",),
            "workdir": ("cwd", "directory", "working_directory"),
            "yield_time_ms": ("timeout_ms",),
        },
        translate=_translate,
    )


async def _run(sessions: AgentSessions, arguments: ExecCommand, caller: Caller) -> Outcome:
    _check(arguments)
    wake_on = sessions.wake_pattern(arguments.notify, arguments.wake_on)
    wait = sessions.wait(
        arguments.yield_time_ms, arguments.wait_for, arguments.max_output_tokens, caller
    )
    window = sessions.manager.window(wait)  # first, since its pattern may be wrong
    shell = arguments.shell or "bash"
    command = policy.Command(arguments.cmd, shell, arguments.escalate, arguments.login)
    label = caller.mask(arguments.cmd)  # a script may have put a true value into it
    session = await sessions.machine.start(command, arguments.workdir, caller.gate, label)
    session.notify = arguments.notify
    session.watch.wake_on = wake_on
    sessions.note_start(session, caller)
    try:
        result = await sessions.manager.watch(session, window, wait)
    except asyncio.CancelledError:
        if caller.is_script:
            raise
        sessions.interrupt([session])
        await session.wait_for_exit(0.3)
        return await interrupted(session, wait.budget, "the command got Ctrl-C")
    outcome = replace(
        await sessions.outcome(result, session, caller),
        waited=bool(_SLEEP.search(arguments.cmd)),
        paths=_named_paths(arguments, sessions.machine.paths.workspace),
    )
    return whole_or_error(outcome, result, arguments.max_output_tokens)


def _check(arguments: ExecCommand) -> None:
    if "\0" in arguments.cmd or len(arguments.cmd.encode(errors="replace")) > _LONGEST_COMMAND:
        raise ToolError(
            f"A command may have {_LONGEST_COMMAND:,} bytes and no NUL. Put the text in a file."
        )


def _named_paths(arguments: ExecCommand, workspace: Path) -> tuple[Path, ...]:
    """Gives the command's folder, and those of its words that look like paths."""
    folder = workspace / arguments.workdir
    words = _PATH.findall(arguments.cmd[:_SEARCHED_CHARACTERS])
    named = tuple(folder / word for word in words)
    return (folder, *named) if arguments.workdir else named


def _translate(values: dict[str, Any]) -> None:
    if "cmd" in values:
        values["cmd"] = command_line(values["cmd"])
    if values.get("escalate") in ("", "none", False):
        del values["escalate"]
    if values.get("run_in_background") is True or values.get("is_background") is True:
        values.setdefault("yield_time_ms", 1000)
    if timeout := as_number(values.get("timeout")):
        # Some agents count it in seconds, and nobody means to wait for under a second.
        values.setdefault("yield_time_ms", timeout * 1000 if timeout < 1000 else timeout)
