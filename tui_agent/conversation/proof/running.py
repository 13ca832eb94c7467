"""Runs a check that the user has named, in a session that they can watch."""

import asyncio
from typing import NamedTuple

from tui_agent.base.errors import UnmetError
from tui_agent.base.text.cut import Limit, Mask
from tui_agent.base.text.words import duration
from tui_agent.conversation.proof.command_lines import strictly
from tui_agent.machine.machine import Machine
from tui_agent.permissions.gate import Gate
from tui_agent.secrets.masker import holds_mark
from tui_agent.terminal.result import collect

_TIMED_OUT = 124  # as `timeout` has it
_NOT_FOUND = 127
_TOKENS = 3000


class CheckResult(NamedTuple):
    exit_code: int
    output: str  # masked, and cut to fit a request
    ending: str  # how it ended, as in "exited with code 1"
    script: str  # what ran: the command, made strict


async def run_check(
    machine: Machine, gate: Gate, command: str, seconds: float, mask: Mask
) -> CheckResult:
    """Runs `command` unasked, in the mode's sandbox, and ends it after `seconds`.

    Raises `UnmetError` if the command has lost a secret, as a stored one does.
    """
    if holds_mark(command):
        raise UnmetError(
            f"`{command}` cannot run, since the secret in it was not stored. "
            "Give it again with --until, and with a variable in the secret's place."
        )
    script = await asyncio.to_thread(strictly, command, machine.paths.workspace)
    # With a terminal as their input, vitest and its like would wait for changes for ever.
    async with machine.running(f"exec </dev/null\n{script}", gate, mask(command)) as session:
        await session.wait_for_exit(seconds)
        has_hung = session.live
    result = await collect(session, lambda _: Limit(_TOKENS, _TOKENS, mask), 0, [], False)
    code = _TIMED_OUT if has_hung or result.exit_code is None else result.exit_code
    ending = f"exited with code {code}"
    if has_hung:
        ending = f"was ended at its limit of {duration(seconds)} (limits.check_seconds)"
    elif code == _NOT_FOUND:
        ending += ", since a command was not found"
    return CheckResult(code, result.output, ending, script)
