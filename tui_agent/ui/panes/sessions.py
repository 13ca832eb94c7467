"""The Sessions pane: a list of sessions, and the selected one's terminal to watch or type in."""

from textual import events
from textual.app import ComposeResult
from textual.message import Message
from textual.reactive import var

from tui_agent.base.text.visible import one_line
from tui_agent.base.text.words import duration
from tui_agent.terminal.manager import MIN_COLUMNS, MIN_ROWS, SessionManager
from tui_agent.terminal.session import Session
from tui_agent.terminal.traffic import Traffic
from tui_agent.ui.listening import isolated
from tui_agent.ui.panes.keys import key_bytes, paste_bytes
from tui_agent.ui.panes.pane import Pane, listed_rows
from tui_agent.ui.panes.terminal import TerminalView
from tui_agent.ui.theme.palette import BOLD, PLAIN, Palette
from tui_agent.ui.transcript.blocks import NoticeBlock
from tui_agent.ui.view.lines import Line, Span, row, width_of
from tui_agent.ui.view.rows import ActivePalette, DrawnRows, FewRows

_SEPARATOR = " · "

_EMPTY = "Commands run here, in shared terminals."
_STATES = {
    "running": ("busy", "running"),
    "waiting": ("idle", "waiting for input"),
    "password": ("needs you", "wants a password"),
    "lost": ("bad", "lost"),
}


def state_of(session: Session) -> tuple[str, str]:
    """Gives the mood of a session's state, and its words."""
    if session.live and session.traffic.asking:
        return "needs you", f"wants {session.traffic.asking}"
    if session.live and session.state != "password" and session.watch.has_errors:
        return "bad", "unread errors"
    if session.state in _STATES:
        return _STATES[session.state]
    mood = "bad" if session.exit_code else "good"
    return mood, f"exit {session.exit_code}"


class SessionsPane(Pane):
    label = "Sessions"
    view: TerminalView
    selected: var[Session | None] = var(None, init=False)

    class TypingEnded(Message):
        pass

    def __init__(self, appearance: ActivePalette, manager: SessionManager) -> None:
        super().__init__(id="sessions")
        self.view = TerminalView(appearance)
        self.typing_in: Session | None = None
        self._manager = manager
        self._listing = DrawnRows(appearance, self._list_lines)
        self._choice: Session | None = None
        self._chose_ended = False
        self._newest = 0
        self._dismissed: set[int] = set()

    def compose(self) -> ComposeResult:
        yield self._listing
        yield self.view

    def on_mount(self) -> None:
        self._unsubscribe = self._manager.changed.subscribe(isolated(self.app, self._on_change))
        self.view.attach(None, NoticeBlock(_EMPTY, "hint"))
        self._refit()

    def on_unmount(self) -> None:
        self._unsubscribe()
        if self.typing_in:  # the session outlives this screen
            self.typing_in.set_user_typing(False)

    @property
    def live(self) -> list[Session]:
        return self._manager.live

    @property
    def sessions(self) -> list[Session]:
        return [
            session
            for session in self._manager.sessions.values()
            if session.id not in self._dismissed
        ]

    def watch_selected(self, session: Session | None) -> None:
        self.is_unused = session is None
        self.view.attach(session, NoticeBlock(_EMPTY, "hint"))

    def badge(self) -> str:
        live = self._manager.live
        if any(session.state == "password" for session in live):
            return "◆"
        return str(len(live)) if live else ""

    def choose(self, session: Session) -> None:
        """Selects a session. The choice holds until it ends, or else until another starts."""
        self._choice = session
        self._chose_ended = not session.live
        self._refit()

    def choose_next(self) -> None:
        """Selects the next among the live sessions and the latest few that have ended."""
        count = max(listed_rows(self.size.height), len(self._manager.live), 2)
        ring = self._ranked(count, with_selected=False)
        if ring and self.selected:
            later = (session for session in ring if session.id > self.selected.id)
            self.choose(next(later, ring[0]))

    def dismiss_selected(self) -> None:
        if self.selected:
            self._dismissed.add(self.selected.id)
            self._choice = None
            self._refit()

    def start_typing(self, session: Session) -> None:
        self.typing_in = session
        session.screen.wake()
        session.set_user_typing(True)
        self.view.top = None
        self.screen.set_focus(self.view)
        self.choose(session)

    def stop_typing(self) -> None:
        if session := self.typing_in:
            self.typing_in = None
            session.set_user_typing(False)
            session.resize(*self._manager.size)
            self._refit()

    def send(self, event: events.Key | events.Paste) -> None:
        if session := self.typing_in:
            self.view.top = None
            emulator = session.screen.emulator
            if isinstance(event, events.Paste):
                session.type(paste_bytes(event.text, bool(emulator and emulator.bracketed_paste)))
            else:
                session.type(key_bytes(event, bool(emulator and emulator.application_keys)))

    def tick(self) -> None:
        self._listing.update()

    def on_resize(self) -> None:
        self._refit()

    def on_descendant_blur(self) -> None:
        if not self.view.has_focus and self.app.app_focus:
            self.stop_typing()

    def on_few_rows_picked(self, picked: FewRows.Picked) -> None:
        self.stop_typing()
        for session in self._listed()[picked.index : picked.index + 1]:
            self.choose(session)

    def _on_change(self, session: Session) -> None:
        # The rest of a password whose prompt gave up must not land in the composer.
        if session is self.typing_in and not session.live and not session.discards_keys:
            self.typing_in = None
            self.post_message(self.TypingEnded())
        is_new = session.id > self._newest
        self._newest = max(session.id, self._newest)
        if self._choice and not self._choice.live and (is_new or not self._chose_ended):
            self._choice = None
        self._refit()

    def _refit(self) -> None:
        live = self._manager.live
        asking = [session for session in live if session.state == "password"]
        newest = next(reversed(asking or live or self.sessions), None)
        self.selected = self.typing_in or self._choice or newest
        self._listing.set_height(len(self._list_lines(80)))
        self.query_ancestor("#side").set_class(self.typing_in is not None, "-typing")
        self.view.update()
        self._resize(*self.size)

    def _resize(self, width: int, height: int) -> None:
        """Sizes the sessions. One fits the pane exactly only while the user types in it."""
        dark = self.view.appearance.palette.theme.dark
        if self.is_unused or not (width and height):  # its size says nothing
            self._manager.set_screen(self._manager.size, dark)
            return
        # The model's output is never squeezed.
        rows = height - listed_rows(height) - 1
        self._manager.set_screen((max(width, MIN_COLUMNS), max(rows, MIN_ROWS)), dark)
        if self.typing_in:
            self.typing_in.resize(max(width, 2), max(height - len(self._listed()), 1))
        elif self.selected and self.selected.live:
            self.selected.resize(*self._manager.size)

    def _ranked(self, count: int, with_selected: bool = True) -> list[Session]:
        """Gives the sessions that matter most, by id: the selected, the live, and the latest."""

        def rank(session: Session) -> tuple[bool, bool, int]:
            return with_selected and session is self.selected, session.live, session.id

        return sorted(sorted(self.sessions, key=rank)[-count:], key=lambda session: session.id)

    def _listed(self) -> list[Session]:
        return self._ranked(1 if self.typing_in else listed_rows(self.size.height))

    def _list_lines(self, width: int) -> list[Line]:
        palette = self.view.appearance.palette
        lines = [_list_line(each, each is self.selected, width, palette) for each in self._listed()]
        if len(lines) > 1:
            lines.append(Line([], [("─" * width, palette.border)]))
        return lines


def _list_line(session: Session, chosen: bool, width: int, palette: Palette) -> Line:
    mood, words = state_of(session)
    state = [
        (words, palette.warning if mood == "needs you" else palette.muted),
        (f" · {duration(session.age)}", palette.muted),
    ]
    if not (session.live and session.watch.has_errors):  # an address could crowd those words out
        state = _with_traffic(state, session.traffic, width, palette)
    mark = palette.mark(mood)
    command = one_line(session.command)
    if chosen:
        return row([mark, (f"{session.id} ", BOLD), (command, PLAIN)], state, width, palette.band)
    return row([mark, (f"{session.id} ", PLAIN), (command, palette.muted)], state, width)


def _with_traffic(state: list[Span], traffic: Traffic, width: int, palette: Palette) -> list[Span]:
    """Adds to a row's `state` the addresses that the user can open, or else the hosts reached.

    They have half of the row. An address comes before the state, which the row's mark also shows.
    """
    room = width // 2 - width_of(state) - len(_SEPARATOR)
    separator = (_SEPARATOR, palette.muted)
    if traffic.urls:
        urls = _urls(traffic)
        if len(urls) > room:
            return [(urls, palette.accent)]
        return [(urls, palette.accent), separator, *state]
    for hosts in _ways_to_name(traffic.hosts):
        if len(hosts) <= room:
            return [(hosts, palette.muted), separator, *state]
    return state


def _urls(traffic: Traffic) -> str:
    # The lowest port is the likeliest to be the page, and not a debugger's or a test's.
    first, *others = [traffic.urls[port] for port in sorted(traffic.urls)]
    ports = [":" + url.rpartition(":")[2] for url in others]
    return " ".join([first, *ports])


def _ways_to_name(hosts: list[str]) -> list[str]:
    """Gives them from the fullest to the shortest."""
    if len(hosts) < 2:
        return hosts
    return [", ".join(hosts), f"{hosts[0]} +{len(hosts) - 1}", f"{len(hosts)} hosts"]
