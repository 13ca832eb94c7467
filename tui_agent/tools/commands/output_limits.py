"""How much of a command's output its caller gets.

Output of a modest size comes whole. Of more, the model would have to search the log anyway, so it
gets only what tells it where to look. A caller that names `max_output_tokens` gets that many.
"""

from collections.abc import Callable

from msgspec.structs import replace

from tui_agent.base.text.cut import Limit
from tui_agent.permissions.shell import commands
from tui_agent.terminal.result import ExecResult
from tui_agent.terminal.session import Session
from tui_agent.tools.tool import Caller, Outcome

LARGEST_FOR_SCRIPT = 1 << 20  # bytes, which is as much as a session keeps in memory
_READING = Limit(whole=10_000, cut=2500)  # the output is the very thing that was asked for
_FAILED = Limit(whole=4000, cut=2500)
_SUCCEEDED = Limit(whole=4000, cut=1000)
_STILL_RUNNING = Limit(whole=800, cut=500)


def output_limit(asked: int | None, caller: Caller) -> Callable[[Session], Limit]:
    """Gives the limit as a function of the session, which is asked once the wait is over."""

    def limit(session: Session) -> Limit:
        if caller.is_script:  # what a script gets does not go into the context
            return Limit(asked, asked) if asked else Limit(LARGEST_FOR_SCRIPT, _FAILED.cut)
        wanted = Limit(asked, asked) if asked else _default_limit(session)
        return Limit(caller.budget(wanted.whole), caller.budget(wanted.cut), caller.mask)

    return limit


def whole_or_error(outcome: Outcome, result: ExecResult, asked: int | None) -> Outcome:
    """Makes a script's `.output` raise if it was cut unasked, so that it is never taken as data."""
    if asked or result.original_token_count is None:
        return outcome
    error = (
        f"The output is past the limit of {LARGEST_FOR_SCRIPT >> 20} MB. "
        f"Read it from {result.log_path}, or send it to a file."
    )
    return replace(outcome, value={**outcome.value, "output_error": error})


def _default_limit(session: Session) -> Limit:
    if session.state == "running" and not session.screen.is_full_screen:
        return _STILL_RUNNING
    if session.live or session.exit_code:  # a live one waits for input, as a debugger does
        return _FAILED
    is_long = session.output.unread_size > _SUCCEEDED.whole
    return _READING if is_long and commands.line_only_reads(session.command) else _SUCCEEDED
