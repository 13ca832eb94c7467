"""What has happened to sessions that no call has told the model."""

from collections.abc import Callable

from tui_agent.base.text.app_tags import wrapped
from tui_agent.base.text.visible import one_line
from tui_agent.conversation.incoming.inbox import Inbox
from tui_agent.machine.machine import Machine
from tui_agent.terminal.log_watch import MOST_BATCHES
from tui_agent.terminal.output.lines import readable
from tui_agent.terminal.output.screen import outside_alternate
from tui_agent.terminal.result import collect, user_notes
from tui_agent.terminal.session import Session

_LAST_LINES = 15
_LAST_CHARACTERS = 1500


class SessionNews:
    """Tells the main agent of sessions: its own, and those of the user's `!` commands."""

    def __init__(self, machine: Machine, inbox: Inbox, budget: Callable[[], int]) -> None:
        self._machine = machine
        self._inbox = inbox
        self._budget = budget

    async def __call__(self, _context: object) -> list[str]:
        told = []
        if self._inbox.messages:
            told += await _user_command_news(self._machine, self._budget())
        return told + _session_news(self._machine)


def _session_news(machine: Machine) -> list[str]:
    """Tells, once, of watched lines, exits, and what the user did in the model's sessions."""
    told = []
    for session in machine.sessions.sessions.values():
        session.watch.scan()  # a server may have logged the cause of what the last call saw
        if not session.calls and (session.watch.wakes or (session.live and session.watch.has_news)):
            told.append(_watched_lines(session))
    for session in machine.sessions.unreported_exits():
        if session in machine.user_commands:
            continue
        session.exit_reported = True
        if not session.origin.by_user:
            facts = "; ".join([_ending(session), *user_notes(session)])
            told.append(f"{_name(session)} {facts}.{_last_lines(session)}")
    for session in machine.sessions.live:
        if session.origin.by_user or session.calls:
            continue
        if notes := user_notes(session):
            told.append(f"{_name(session)}: {'; '.join(notes)}.{_last_lines(session)}")
    for session in machine.sessions.sessions.values():
        if not session.calls:
            told += [f"{_name(session)}: {note}." for note in session.traffic.take_notes()]
    return told


async def _user_command_news(machine: Machine, budget: int) -> list[str]:
    """Gives the results of the user's `!` commands. One that still runs is told of as it prints."""
    told = []
    for session in list(machine.user_commands):
        if session.live and session.output.total and not session.output.unread_size:
            continue
        session.user_acts.clear()
        result = await collect(session, budget, session.age, [], user_present=True)
        told.append(
            f"The user ran `{session.command}` themselves:\n{wrapped('output', str(result))}"
        )
        if result.session_id is None:
            machine.user_commands.remove(session)
    return told


def _watched_lines(session: Session) -> str:
    watch = session.watch
    if watch.was_too_slow:
        watch.take()
        return f"{_name(session)}: wake_on took too long to match, and is off. Use a simpler one."
    what = "lines that match wake_on" if watch.wake_on else "errors"
    lines = wrapped("output", "\n".join(watch.take()))
    more = "Poll it for the rest."
    if watch.batches_told >= MOST_BATCHES:
        more += " You will hear no more from it until the user writes."
    return f"{_name(session)} printed {what}. {more}\n{lines}"


def _name(session: Session) -> str:
    return f"Session {session.id} ({one_line(session.command, 80)})"


def _ending(session: Session) -> str:
    if session.state == "lost":
        return "was lost when its keeper died"
    return f"exited with code {session.exit_code}"


def _last_lines(session: Session) -> str:
    """The end of the unread output, which often spares the model a poll."""
    unread = session.output.peek()
    recent = unread[-8 * _LAST_CHARACTERS :]
    text = readable(outside_alternate(recent, inside=False)).strip("\n")
    shown = "\n".join(text[-_LAST_CHARACTERS:].split("\n")[-_LAST_LINES:])
    if not unread or not shown.strip():
        return ""
    if shown == text and recent == unread:
        return f" It printed:\n{wrapped('output', shown)}"
    return f" Poll it with write_stdin for its unread output. It ends:\n{wrapped('output', shown)}"
