"""The commands that show changes and go back: /diff, /undo, /redo, /rewind and /fork."""

import re
from collections.abc import Sequence

from tui_agent.base.errors import AgentError
from tui_agent.base.text.visible import one_line
from tui_agent.base.text.words import first_of, plural
from tui_agent.engine import ChangeSummary, RewindPoint, Scope, UndoPlan
from tui_agent.ui.actions import action
from tui_agent.ui.commands.base import Commands
from tui_agent.ui.dialogs.lists import Item
from tui_agent.ui.review.checklist import Checklist
from tui_agent.ui.review.screen import Bookmark, ReviewScreen

_MOST_NAMED = 8
_LONGEST_QUOTE = 20_000  # characters; a longer hunk becomes a chip
_SCOPES: dict[str, Scope] = {
    "turn": "turn",
    "conversation": "conversation",
    "all": "conversation",
    "branch": "branch",
}
_CODE_BLOCK = re.compile(r"^(`{3,})\w*\n.*?^\1$", re.DOTALL | re.MULTILINE)


class ReviewCommands(Commands):
    _left_at: Bookmark | None = None  # where the user left the review, to write a comment

    @action("diff", "Review the changes of the turn, conversation or branch", key="f5")
    async def diff(self, scope: str) -> None:
        review = self.engine.latest_review
        usual = review.scope if review and review.findings else "turn"
        composer = self.main_view.composer
        start = Bookmark(scope_named(scope or usual, "diff"))
        if self._left_at and composer.text and not scope:  # the comments are not yet sent
            start = self._left_at
        quote = await self.app.push_screen_wait(ReviewScreen(self.main_view, start))
        self._left_at = quote.bookmark if quote else None
        if quote:
            self.main_view.focus_composer()
            composer.move_cursor(composer.document.end)
            composer.put("\n\n" if composer.text else "")
            put = composer.put if len(quote.text) <= _LONGEST_QUOTE else composer.put_paste
            put(quote.text.removesuffix("\n"))
            composer.put("\n")
            self.main_view.flash(f"Write your comment. {self.key('diff')} returns to the diff")

    @action("undo", "Take back the last turn, files and conversation")
    async def undo(self, _: str) -> None:
        await self._require_ended()
        plan = await self.engine.plan_undo()
        if await self._apply(plan, "Undid a turn.") and plan.request:
            self.main_view.composer.sent.append(plan.request)  # so that Up brings it back

    @action("redo", "Reverse the last undo or rewind")
    async def redo(self, _: str) -> None:
        await self._require_ended()
        await self._apply(await self.engine.plan_redo(), "Redid what was undone.", verb="Redo")

    @action("rewind", "Go back to an earlier message: files, conversation or both")
    async def rewind(self, _: str) -> None:
        await self._require_ended()
        point = await self.pick("Go back to before a message", await self._points())
        if point is None:
            return
        choices = [
            Item((True, True), "The files and the conversation"),
            Item((False, True), "Only the conversation", "the files stay as they are"),
            Item((True, False), "Only the files", "the messages stay"),
        ]
        note = f"Back to before: {_label(point.text)}"
        choice = await self.pick("What should go back?", choices, note=note)
        if choice is None:
            return
        files, conversation = choice
        await self._require_ended()
        plan = await self.engine.plan_undo(point.turns, files, conversation)
        what = "" if files and conversation else f"the {'files' if files else 'messages'} of "
        done = f"Undid {what}{plural(point.turns, 'turn')}; /redo reverses that."
        if await self._apply(plan, done) and conversation:
            self._offer_again(point.text)

    @action("fork", "Branch the conversation, here or at an earlier message")
    async def fork(self, _: str) -> None:
        await self._require_ended()
        here = Item(RewindPoint("", 0, ChangeSummary()), "From here, with every message")
        note = "The fork starts before the message that you choose. The files stay as they are."
        point = await self.pick("Fork the conversation", [here, *await self._points()], note=note)
        if point is None:
            return
        original = self.engine.status.conversation
        await self.engine.fork(point.turns)
        self.main_view.say(f"This is a fork. /resume {original} returns to the original.")
        if point.text:
            self._offer_again(point.text)

    async def _require_ended(self) -> None:
        await self.engine.let_turn_end()
        self.require_idle()

    def _offer_again(self, message: str) -> None:
        """Puts a message in the composer, selected, so that typing anything else replaces it."""
        composer = self.main_view.composer
        had_draft = bool(composer.text)
        composer.restore([message])
        composer.sent.append(message)
        if not had_draft:
            composer.select_all()

    async def _points(self) -> list[Item[RewindPoint]]:
        points = await self.engine.rewind_points()
        if not points:
            raise AgentError("There is no message to go back to yet.")
        return [Item(point, _label(point.text), _summary(point.changes)) for point in points]

    async def _apply(self, plan: UndoPlan, done: str, verb: str = "Undo") -> bool:
        """Carries out the plan and reports on it. Returns False if that was not done."""
        if listed := plan.listed:
            others = len(plan.files) - len(listed)
            question = Checklist(self.appearance, f"{verb} these changes?", listed, others)
            spared = await self.app.push_screen_wait(question)
            if spared is None:
                return False
            plan = plan.sparing(spared)
        if failures := await self.engine.apply_undo(plan):
            causes = _some([f"{path} ({cause})" for path, cause in failures.items()])
            raise AgentError(
                f"Could not restore {causes}. Mend that and try again, or spare it then."
            )
        self.main_view.say(" ".join([done, *_report(plan)]))
        for warning in _shortfalls(plan):
            self.main_view.say(warning, "warning")
        return True


def scope_named(name: str, command: str) -> Scope:
    if name not in _SCOPES:
        raise AgentError(f"/{command} takes turn, conversation or branch, not {name!r}.")
    return _SCOPES[name]


def _report(plan: UndoPlan) -> list[str]:
    """Says what was restored."""
    items = plan.rollback.items
    files = [item.path for item in items if not item.is_repository]
    sentences = [f"Files: {_some(files)}." if files else "No file was touched."]
    for item in items:
        if item.is_repository:
            place = "" if item.path == ".git" else f" ({item.path})"
            sentences.append(one_line(f"Git{place}: {item.effect}.", 400))
    if plan.spared:
        sentences.append(f"Spared: {_some(plan.spared)}.")
    return sentences


def _shortfalls(plan: UndoPlan) -> list[str]:
    """Says what could not be restored."""
    warnings = list(plan.rollback.remarks)
    if lost := plan.rollback.lost:
        warnings.append(f"The old copies of these are no longer kept: {_some(lost)}.")
    if plan.uncovered:
        warnings.append(f"These changed too, and are not covered: {_some(plan.uncovered)}.")
    if plan.missed:
        warnings.append("Something ran with no checkpoint, so what it did to the files stays.")
    return warnings


def _label(message: str) -> str:
    """Puts a message on one line, without the code that it quotes."""
    return one_line(" ".join(_CODE_BLOCK.sub("…", message).split()))


def _summary(changes: ChangeSummary) -> str:
    if not changes.files:
        return one_line(changes.git, 40) or "no changes"
    files = one_line(changes.paths[0].rpartition("/")[2], 30)
    if changes.files > 1:
        files += f" and {changes.files - 1:,} more"
    return f"{files}  +{changes.added} −{changes.removed}"


def _some(names: Sequence[str]) -> str:
    return first_of(names, _MOST_NAMED)
