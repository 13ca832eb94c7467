"""The screen that /diff opens: every changed file, and what can be done with each hunk."""

from collections import deque
from collections.abc import Awaitable, Callable
from typing import NamedTuple

from textual import events
from textual.app import ComposeResult
from textual.binding import Binding
from textual.containers import Container

from tui_agent.base.errors import AgentError
from tui_agent.base.text.markdown import fenced
from tui_agent.base.text.visible import one_line
from tui_agent.engine import (
    ApprovalsChanged,
    ChangedFile,
    EngineEvent,
    Finding,
    Review,
    Scope,
    finding_words,
)
from tui_agent.loop.events import TurnEnd
from tui_agent.ui.dialogs.basic import Dialog
from tui_agent.ui.dialogs.lists import Item, Picker
from tui_agent.ui.listening import isolated
from tui_agent.ui.main_view import MainView
from tui_agent.ui.review import bars
from tui_agent.ui.review.bars import SCOPES
from tui_agent.ui.review.diff_view import DiffView, Section
from tui_agent.ui.review.file_list import FileList
from tui_agent.ui.tty.external_programs import open_in_editor
from tui_agent.ui.view.lines import Line, Span, row, wrap
from tui_agent.ui.view.rows import DrawnRows, FewRows

_WIDE = 110  # columns; from here on the files are listed beside the diff, and not above it
_FILES_ABOVE = 3
_LARGE = 20  # files
_MEND = "A review found these. Check each, and mend those that are real."
_NOTHING = {
    "turn": "No file has changed in this turn. Tab shows the whole conversation.",
    "conversation": "No file has changed in this conversation. Tab shows the branch.",
    "branch": "No file differs from where the branch began.",
}


class Bookmark(NamedTuple):
    """A place in a review, which holds while the files change."""

    scope: Scope
    path: str = ""
    old_line: int = 0


class Quote(NamedTuple):
    """A hunk that the user wants to comment on."""

    text: str
    bookmark: Bookmark


class _Question(NamedTuple):
    text: str
    on_yes: Callable[[], Awaitable[None]]


class ReviewScreen(Dialog[Quote]):
    AUTO_FOCUS = "DiffView"
    BINDINGS = [Binding("escape,ctrl+c", "back", priority=True)]

    def __init__(self, main_view: MainView, start: Bookmark) -> None:
        super().__init__("Changes", "")
        self._main_view = main_view
        self._engine = main_view.engine
        self._start = start
        self._review = Review(start.scope, ())
        self._question: _Question | None = None
        self._remark: Span | None = None  # shown in place of the keys, until the next one
        self._is_working = False
        self._is_stale = False  # a turn has ended since the files were compared
        self._stop_following: Callable[[], None] = lambda: None
        self._typed: deque[str | None] = deque()
        self._view = DiffView(main_view.appearance)
        self._files = FileList(main_view.appearance)
        self._header = DrawnRows(main_view.appearance, self._header_lines, "review-header")
        self._footer = DrawnRows(main_view.appearance, self._footer_lines)

    def compose(self) -> ComposeResult:
        body = Container(self._files, self._view, id="review-body")
        yield self.frame(self._header, body, self._footer)

    def on_mount(self) -> None:
        self._view.show_note("Comparing…")
        self._work(self._open)
        self._stop_following = self._engine.events.subscribe(
            isolated(self.app, self._on_engine_event)
        )

    def on_unmount(self) -> None:
        self._stop_following()

    def on_resize(self) -> None:
        self._arrange()
        self._redraw()

    def on_diff_view_cursor_moved(self) -> None:
        self._redraw()

    def on_few_rows_picked(self, picked: FewRows.Picked) -> None:
        if self._files.is_mouse_over:
            self._view.go_to_file(self._files.first_shown + picked.index)

    def on_key(self, event: events.Key) -> None:
        """Takes every key here, so that keys which come together keep their order."""
        event.stop()
        self._typed.append(event.character if event.is_printable else event.key)
        self._take_keys()

    def action_back(self) -> None:
        """Copies what is selected, or else answers a question with no, or else closes."""
        if selected := self._view.take_selection():
            self._main_view.copy(selected)
        elif self._question is None:
            self.dismiss(None)
        self._question = None
        self._redraw()

    def _on_engine_event(self, event: EngineEvent) -> None:
        if isinstance(event, ApprovalsChanged):
            self._header.update()
        elif isinstance(event, TurnEnd):
            self._is_stale = True
            self._take_keys()

    def _take_keys(self) -> None:
        """Acts on what has been typed. A key waits while the one before it is still at work."""
        while self._typed and not self._is_working and self.is_current:
            key = self._typed.popleft()
            question = self._question
            self._question = None
            self._remark = None
            if question is None:
                self._act_on(key)
            elif key in ("y", "enter"):
                self._work(question.on_yes)
        if self._is_stale and not (self._is_working or self._question) and self.is_current:
            self._is_stale = False
            self._work(lambda: self._load(self._bookmark()))
        self._redraw()

    def _act_on(self, key: str | None) -> None:
        view = self._view
        scope = SCOPES.index(self._review.scope)
        match key:
            case "down" | "j":
                view.action_move(1)
            case "up" | "k":
                view.action_move(-1)
            case "pagedown" | " ":
                view.action_page(1)
            case "pageup" | "b":
                view.action_page(-1)
            case "home" | "g" | "end" | "G":
                view.action_jump(to_end=key in ("end", "G"))
            case "n" | "p":
                view.go_to(view.cursor + (1 if key == "n" else -1))
            case "tab" | "shift+tab":
                step = 1 if key == "tab" else -1
                self._work(lambda: self._load(Bookmark(SCOPES[(scope + step) % len(SCOPES)])))
            case "f" if self._findings:
                listed = "\n\n".join(map(finding_words, self._findings))
                self._work(lambda: self._send(f"{_MEND}\n\n{listed}"))
            case "q":
                self.dismiss(None)
            case _:
                if view.section:
                    self._act_on_section(key, view.section)

    def _act_on_section(self, key: str | None, section: Section) -> None:
        file = self._review.files[section.file_index]
        match key:
            case "right" | "]":
                self._view.go_to_file(section.file_index + 1)
            case "left" | "[":
                self._view.go_to_file(section.file_index - 1)
            case "enter" if file.diff.is_generated:
                self._view.unfolded ^= {file.diff.path}
                self._view.show_files(self._review.files, self._findings)
                self._view.go_to_file(section.file_index)
            case "/":
                self._pick_file()
            case "r" if section.hunk.header and file.diff.action == "changed":
                self._ask("Revert this hunk?", file, section.hunk.header)
            case "r" | "R":
                verb = "Delete" if file.diff.action == "added" else "Revert all of"
                self._ask(f"{verb} {file.diff.path}?", file, None)
            case "e":
                self._work(lambda: self._edit(file, section))
            case "c":
                self.dismiss(Quote(_quoted(file, section), self._bookmark()))

    def _ask(self, text: str, file: ChangedFile, hunk: str | None) -> None:
        review = self._review
        bookmark = self._bookmark()

        async def revert() -> None:
            try:
                await self._engine.revert(review, file, hunk)
            finally:
                await self._load(bookmark)
            what = f"a hunk of {file.diff.path}" if hunk else file.diff.path
            done = f"Reverted {what}. The model will be told, and /redo reverses it."
            self._engine.announce(done)
            self._remark = (f"✓ {done}", self._main_view.appearance.palette.success)

        self._question = _Question(text, revert)

    async def _edit(self, file: ChangedFile, section: Section) -> None:
        if file.diff.action == "removed":
            raise AgentError(f"{file.diff.path} was removed, so there is nothing to edit.")
        path = self._engine.workspace / file.path
        await open_in_editor(self.app, self._main_view.terminal, path, section.changed_line)
        await self._load(self._bookmark())

    @property
    def _findings(self) -> tuple[Finding, ...]:
        review = self._engine.latest_review
        return review.findings if review else ()

    async def _send(self, message: str) -> None:
        self._engine.submit(message)
        self.dismiss(None)

    async def _open(self) -> None:
        """Starts at the first finding, or for a large change, with a list of its files."""
        await self._load(self._start)
        paths = [diff.path for diff in self._files.diffs]
        if self._start.path or self._typed or not self.is_current:
            return
        if found := [each.path for each in self._findings if each.path in paths]:
            self._view.go_to_file(paths.index(found[0]))
        elif len(paths) > _LARGE:
            self._pick_file()

    def _pick_file(self) -> None:
        def go(index: int | None) -> None:
            if index is not None:
                self._view.go_to_file(index)

        self._typed.clear()
        diffs = self._files.diffs
        items = [Item(index, diff.path, diff.counts) for index, diff in enumerate(diffs)]
        self.app.push_screen(Picker(self._main_view.appearance, "Go to a file", items), go)

    async def _load(self, bookmark: Bookmark) -> None:
        """Compares afresh, and goes to the bookmark's hunk, or else to the one after it."""
        try:
            self._review = await self._engine.review(bookmark.scope)
            note = _NOTHING[bookmark.scope]
        except AgentError as error:
            self._review = Review(bookmark.scope, ())
            note = str(error)
        files = self._review.files
        self._files.diffs = [file.diff for file in files]
        self._arrange()
        if not files:
            self._view.show_note(note)
            return
        self._view.show_files(files, self._findings)
        earlier = sum(
            (files[section.file_index].path, section.hunk.old_start) < bookmark[1:]
            for section in self._view.sections
        )
        self._view.go_to(earlier, to_top=True)

    def _bookmark(self) -> Bookmark:
        section = self._view.section
        if section is None:
            return Bookmark(self._review.scope)
        path = self._review.files[section.file_index].path
        return Bookmark(self._review.scope, path, section.hunk.old_start)

    def _work(self, work: Callable[[], Awaitable[None]]) -> None:
        """Runs a slow action. An expected error shows in the footer."""

        async def run() -> None:
            try:
                await work()
            except AgentError as error:
                self._remark = (f"✗ {error}", self._main_view.appearance.palette.error)
            finally:
                self._is_working = False
            self._take_keys()

        self._is_working = True
        # The app's worker, since closing this screen must not cut a revert short.
        self.app.run_worker(run())

    def _arrange(self) -> None:
        """Places the file list. This lays out the whole screen, so keys must not do it."""
        if not self.is_attached:
            return
        is_wide = self.size.width >= _WIDE
        self.set_class(is_wide, "-wide")
        self._files.display = bool(self._files.diffs)
        self._files.styles.height = None if is_wide else min(len(self._files.diffs), _FILES_ABOVE)

    def _redraw(self) -> None:
        if not self.is_attached:
            return
        section = self._view.section
        self._files.current = section.file_index if section else 0
        self._header.set_height(max(len(self._header_lines(self.size.width)), 2))
        self._footer.set_height(len(self._footer_lines(max(self.size.width - 4, 1))))
        for rows in (self._header, self._files, self._footer):
            rows.update_now()

    def _header_lines(self, width: int) -> list[Line]:
        palette = self._main_view.appearance.palette
        place = f"hunk {self._view.cursor + 1}/{len(self._view.sections)}"
        lines = [bars.header(self._review, place, width, palette)]
        if self._review.uncovered:
            names = one_line(", ".join(self._review.uncovered))
            lines.append(row([(f"Changed, and not covered: {names}", palette.muted)], [], width))
        if self._engine.status.awaits_approval:
            lines.append(Line([("◆ The agent needs you. Esc shows why.", palette.warning)]))
        return lines

    def _footer_lines(self, width: int) -> list[Line]:
        palette = self._main_view.appearance.palette
        if self._question:
            return bars.question(self._question.text, width, palette)
        if self._remark:
            return wrap([self._remark], width)
        return [bars.key_hints(width, palette, len(self._findings))]


def _quoted(file: ChangedFile, section: Section) -> str:
    """Words a hunk as the start of a message: its place, and its lines in a code block."""
    block = fenced("\n".join(section.hunk.lines), "diff")
    return f"{file.diff.path}:{section.changed_line}\n{block}\n"
