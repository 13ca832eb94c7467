"""A goal: each time the model stops, the app checks it, and sends the model back until it holds."""

from collections.abc import Awaitable, Callable, Sequence

from msgspec import Struct
from msgspec.structs import replace

from tui_agent.base.errors import AgentError, ToolError, UnmetError
from tui_agent.base.observable import Signal
from tui_agent.base.text.app_tags import wrapped
from tui_agent.base.text.cut import Mask
from tui_agent.base.text.visible import encodable, one_line
from tui_agent.base.text.words import first_of
from tui_agent.changes.checkpoints.manifest import Checkpoint
from tui_agent.conversation.proof.checks import Checks
from tui_agent.conversation.proof.running import CheckResult
from tui_agent.history.entries import Goal, GoalState, goal_in
from tui_agent.history.journal import Journal
from tui_agent.loop.events import Notice, Reason
from tui_agent.tools.events import Occupied
from tui_agent.tools.tool import Caller, Outcome, Tool, never, verb_and

MOST_IDLE_ROUNDS = 3
_MOST_NAMED = 100
_JUDGE = """\
Judge whether this goal is met in the workspace as it is now:
{goal}

The agent that worked on it changed these files: {files}. It says:
{claim}

Take nothing on its word: read the files, and run what would show it. You cannot change anything.
Say what is missing, if anything. End with a line that is only MET, or only NOT MET."""

# Gives a task to a read-only agent with a fresh context, and gives its reply.
AskJudge = Callable[[str], Awaitable[str]]


class GiveUp(Struct):
    reason: str


class _Shortfall(Struct):
    """Why a round did not meet the goal."""

    summary: str
    details: str


class Goals:
    """Keeps the conversation's goal. A goal's rounds are all one turn, so its limits hold."""

    def __init__(
        self,
        journal: Journal,
        checks: Checks,
        run_check: Callable[[str], Awaitable[CheckResult]],
        ask_judge: AskJudge,
        mask: Mask,
        emit: Callable[[Notice | Occupied], None],
    ) -> None:
        self.goal: Goal | None = goal_in(journal.entries)
        self.changed: Signal[None] = Signal()
        self._journal = journal
        self._checks = checks
        self._run_check = run_check
        self._ask_judge = ask_judge
        self._mask = mask
        self._emit = emit
        self._told = ""  # what the model last heard of the goal
        self._state: Checkpoint | None = None  # after the last round
        self._idle_rounds = 0
        self._has_passed = False  # in the last round
        self._given_up = ""  # the model's reason

    @property
    def active(self) -> Goal | None:
        return self.goal if self.goal and self.goal.state == "active" else None

    def set(self, text: str, until: str) -> None:
        """Replaces the goal. With no `text`, it is the user's task. It is stored with its turn."""
        if "\0" in until:
            raise AgentError("A goal's command cannot hold a NUL.")
        self.goal = Goal(encodable(text.strip()), encodable(until.strip()))
        self._start_over()
        self.changed.emit(None)

    async def change(self, state: GoalState) -> None:
        """Pauses, resumes or clears the goal."""
        if self.goal is None or self.goal.state == "cleared":
            raise AgentError("There is no goal. /goal TEXT --until COMMAND sets one.")
        self._put(replace(self.goal, state=state))
        self._start_over()
        if self._journal.stored:
            await self._journal.save()

    def turn_began(self, by_user: bool) -> None:
        """A turn that a job starts may break what has just been met, so the goal holds for it."""
        if not by_user and self.goal and self._has_passed:
            self.goal = replace(self.goal, state="active")
        else:
            self._start_over()
        if self.goal:
            self._put(self.goal)

    def turn_ended(self, reason: Reason) -> None:
        """Settles the goal. Only now is it met, since a later objection may have led to edits."""
        goal = self.active
        if goal and reason == "unmet":
            self._put(replace(goal, state="unmet"))
        elif goal and reason == "done" and self._has_passed:
            self._put(replace(goal, state="met"))
            self._emit(Notice(f"The goal is met, in round {goal.round}."))
        elif goal:
            self._put(goal)
        if not self.active:
            self._told = ""

    def history_replaced(self) -> None:
        """Takes the goal of the turns that are left, unless the user has set that one aside."""
        old = self.goal
        self.goal = goal = goal_in(self._journal.entries)
        is_same = old and goal and (old.text, old.until) == (goal.text, goal.until)
        if old and is_same and old.state in ("paused", "cleared"):
            self.goal = old
        self._told = ""
        self._start_over()
        self.changed.emit(None)

    async def briefing(self) -> str:
        """Words the goal for the model."""
        goal = self.active
        if goal is None:
            return ""
        test = f"runs `{goal.until}`" if goal.until else "has another agent judge that"
        return (
            f"Your goal: {goal.text or 'the task that the user gives'}\n"
            f"Each time you stop, the app {test}, and sends you back unless it passes. "
            "Mend the cause, and do not weaken the check. Wait for long jobs by polling. "
            "If it cannot be done, call give_up(reason) in a script."
        )

    async def news(self, _context: Sequence[object]) -> list[str]:
        briefing = await self.briefing()
        is_new = briefing != self._told
        self._told = briefing
        return [briefing or "The user has set the goal aside."] if is_new else []

    async def objection(self, reply: str) -> str:
        """The stop check that plays a round. Raises `UnmetError` if there is to be no other."""
        goal = self.active
        if goal is None:
            return ""
        now = await self._checks.state()
        changed = await self._checks.changed(self._state or self._checks.start, now)
        if self._has_passed and now and not changed:
            return ""
        goal = replace(goal, round=goal.round + 1)
        self._put(goal)
        if goal.until:
            shortfall, now = await self._run(goal, now)
        else:
            shortfall = await self._judge(goal, reply, now)
        if self.active is not goal:  # the user has changed it meanwhile
            return "The user has changed the goal." if self.active else ""
        self._state = now
        self._has_passed = shortfall is None
        if shortfall is None:
            return ""
        self._idle_rounds = 0 if changed else self._idle_rounds + 1
        if self._given_up:
            raise UnmetError(f"The goal is not met. The model gave up: {self._given_up}")
        if self._idle_rounds >= MOST_IDLE_ROUNDS:
            raise UnmetError(
                f"The goal is not met after {MOST_IDLE_ROUNDS} rounds that changed no file. "
                f"{shortfall.summary}"
            )
        self._emit(Notice(f"Round {goal.round}: {shortfall.summary} The model goes on.", "warning"))
        details = wrapped("output", shortfall.details)
        idle = "" if changed else "You have changed no file in this round. "
        advice = f"{idle}Find the cause, and mend it with your tools."
        return f"The goal is not met. {shortfall.summary}\n{details}\n{advice}"

    def give_up_tool(self) -> Tool[GiveUp]:
        """Builds `give_up`, of which the model hears only with a goal."""
        return Tool(
            "give_up",
            GiveUp,
            self._give_up,
            verb_and("Give up", "reason"),
            offered=never,
            positional=("reason",),
        )

    async def _give_up(self, arguments: GiveUp, _caller: Caller) -> Outcome:
        if self.active is None:
            raise ToolError("There is no goal to give up.")
        self._given_up = one_line(encodable(arguments.reason), 1000) or "it gave no reason."
        words = "Noted. Now tell the user what you found, and what is left."
        return Outcome(words, words)

    async def _run(
        self, goal: Goal, before: Checkpoint | None
    ) -> tuple[_Shortfall | None, Checkpoint | None]:
        """Runs the goal's command. Gives what is amiss, and the files as it left them."""
        shown = self._mask(goal.until)
        self._emit(Occupied(f"Checking {one_line(shown, 40)}"))
        result = await self._run_check(goal.until)
        after = await self._checks.state()
        await self._checks.record_goal(goal.until, result, before, after)
        if result.exit_code == 0:
            return None, after
        return _Shortfall(f"`{one_line(shown)}` {result.ending}.", result.output), after

    async def _judge(self, goal: Goal, reply: str, now: Checkpoint | None) -> _Shortfall | None:
        self._emit(Occupied("Judging the goal"))
        files = first_of(list(await self._checks.changed(self._checks.start, now)), _MOST_NAMED)
        task = _JUDGE.format(goal=goal.text, files=files or "none", claim=wrapped("output", reply))
        try:
            answer = await self._ask_judge(task)
        except ToolError as error:
            return _Shortfall("The judge gave no answer.", str(error))
        reasons, _, last_line = answer.strip().rpartition("\n")
        if last_line.strip("*_`#. ").upper() == "MET":
            return None
        return _Shortfall(f"The judge says: {one_line(reasons or answer)}", answer)

    def _put(self, goal: Goal) -> None:
        self.goal = goal
        if goal != goal_in(self._journal.entries):
            self._journal.append(goal)
        self.changed.emit(None)

    def _start_over(self) -> None:
        self._state = None
        self._idle_rounds = 0
        self._has_passed = False
        self._given_up = ""
