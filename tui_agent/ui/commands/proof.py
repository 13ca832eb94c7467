"""The commands that have the app check the work: /goal, /checks and /review."""

import re
import shlex

from tui_agent.base.errors import AgentError
from tui_agent.base.text.words import plural
from tui_agent.engine import Subject, TurnSummary
from tui_agent.ui.actions import action
from tui_agent.ui.commands.base import Commands
from tui_agent.ui.dialogs.basic import Reader
from tui_agent.ui.review.commands import scope_named
from tui_agent.ui.transcript.proof import check_blocks, goal_words

_UNTIL = re.compile(r"(?:^|\s)--until(?:[\s=]|$)")


class ProofCommands(Commands):
    @action("goal", "Work until a goal is met: TEXT --until COMMAND; or pause, resume, clear")
    async def goal(self, words: str) -> None:
        if not words:
            self._show_goal()
        elif words in ("pause", "clear"):
            await self.engine.change_goal("paused" if words == "pause" else "cleared")
        elif words == "resume":
            await self.engine.change_goal("active")
            if not self.engine.status.busy:
                self.engine.submit("Go on with the goal.")
        else:
            self._require_model()
            self.engine.pursue_goal(*split_until(words))

    @action("checks", "Show the output of the last turn's checks", key="f12")
    async def checks(self, _: str) -> None:
        summaries = (
            each for each in reversed(self.engine.transcript) if isinstance(each, TurnSummary)
        )
        proof = next((each.proof for each in summaries if each.proof.checks), None)
        if proof is None:
            raise AgentError("No turn has run a check yet.")
        await self.app.push_screen_wait(Reader(self.appearance, "Checks", check_blocks(proof)))

    @action("review", "Have a fresh agent review the branch, conversation or turn")
    async def review(self, scope: str) -> None:
        self._require_model()
        await self.engine.let_turn_end()
        usual = "branch" if self.engine.status.branch else "conversation"
        self.engine.start_review(Subject(scope_named(scope or usual, "review")))

    def _require_model(self) -> None:
        if not self.engine.status.model:
            raise AgentError("Choose a model first, with /model.")

    def _show_goal(self) -> None:
        goal = self.engine.status.goal
        if goal is None or goal.state == "cleared":
            self.main_view.say("There is no goal. /goal TEXT --until COMMAND sets one.")
        else:
            rounds = plural(goal.round, "round")
            self.main_view.say(f"Goal, {goal.state} after {rounds}: {goal_words(goal)}")


def split_until(words: str) -> tuple[str, str]:
    """Gives a goal's text and its command, which may be quoted as on a command line."""
    text, *rest = _UNTIL.split(words, maxsplit=1)
    until = "".join(rest).strip()
    if re.fullmatch(r"'[^']*'|\"(?:[^\"\\]|\\.)*\"", until):
        until = shlex.split(until)[0].strip()
    elif re.fullmatch("`[^`]*`", until):  # which a shell would run for its output
        until = until.strip("` ")
    if rest and not until:
        raise AgentError("--until needs a command, as in: /goal Fix the parser --until pytest")
    return text.strip(), until
