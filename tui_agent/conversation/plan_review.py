"""The choice that ends a turn in plan mode."""

from collections.abc import Callable

from tui_agent.base.tasks import Tasks
from tui_agent.loop.events import TurnEnd
from tui_agent.permissions.approvals import Approval, Question
from tui_agent.permissions.gate import Permissions
from tui_agent.settings.config import Mode

_MODES: dict[str, Mode] = {"Go ahead in auto": "auto", "Go ahead in ask": "ask"}
_OPTIONS = (*_MODES, "Keep planning")


class PlanReview:
    """Asks what to do with a plan. `go_ahead` gets the mode, and a message for the model."""

    def __init__(self, permissions: Permissions, go_ahead: Callable[[Mode, str], None]) -> None:
        self._permissions = permissions
        self._approvals = permissions.approvals
        self._go_ahead = go_ahead
        self._asking = Tasks()

    def offer(self, end: TurnEnd) -> None:
        """Asks, if this turn has proposed a plan and a user is there."""
        is_plan = self._permissions.mode == "plan" and end.reason == "done" and end.text.strip()
        if is_plan and self._approvals.user_present:
            self._asking.start(self._ask(end.text))

    def withdraw(self) -> None:
        self._asking.cancel()

    async def _ask(self, plan: str) -> None:
        edited = None
        while True:
            # The model's own plan is in the conversation, just above the question.
            question = Question("Go ahead with the plan", edited or "", "prose")
            approval = Approval(question, options=_OPTIONS, editable=edited or plan)
            answer = await self._approvals.ask(approval)
            if answer.choice != "edited":
                break
            text = answer.reason.strip()
            edited = text if text and text != plan.strip() else None
        if answer.choice == "option" and answer.reason in _MODES:
            ending = f", as I have edited it:\n\n{edited}" if edited else "."
            self._go_ahead(_MODES[answer.reason], f"Go ahead with the plan{ending}")
