"""What requests cost. An unknown price is never counted as zero."""

from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from tui_agent.base.text.words import plural
from tui_agent.loop.messages import Usage

# How a model's requests are paid for. "local" is a server on this machine.
Billing = Literal["metered", "plan", "local"]


class UsageRecord(Struct, frozen=True, tag="spent"):
    """One request. `dollars` is None if it has no known price, or broke off before its counts."""

    usage: Usage
    dollars: float | None = None


class Cost(Struct, frozen=True):
    """A sum of requests. `dollars` covers those with a price, and is None if none had one."""

    dollars: float | None = None
    unpriced_requests: int = 0
    priced_requests: int = 0

    def add(self, record: UsageRecord) -> "Cost":
        if record.dollars is None:
            return replace(self, unpriced_requests=self.unpriced_requests + 1)
        dollars = (self.dollars or 0) + record.dollars
        return replace(self, dollars=dollars, priced_requests=self.priced_requests + 1)

    def since(self, earlier: "Cost") -> "Cost":
        """The cost of the requests that were added after `earlier`."""
        priced = self.priced_requests - earlier.priced_requests
        unpriced = self.unpriced_requests - earlier.unpriced_requests
        if not priced:
            return Cost(unpriced_requests=unpriced)
        return Cost(round((self.dollars or 0) - (earlier.dollars or 0), 10), unpriced, priced)

    def brief(self, billing: Billing) -> str:
        """For a status line: `$1.20`, `≥$1.20` if some is unknown, `$?`, `plan` or nothing."""
        if self.dollars is None:
            if billing == "plan":
                return "plan"
            return "$?" if billing == "metered" and self.unpriced_requests else ""
        if 0 < self.dollars < 0.005:
            amount = f"${max(self.dollars, 0.0001):.4f}"
        else:
            amount = f"${self.dollars:.2f}"
        return f"≥{amount}" if self.unpriced_requests else amount

    def in_words(self, billing: Billing) -> str:
        if self.dollars is None:
            if billing == "plan":
                return "paid by your plan"
            return "unknown" if self.unpriced_requests else "nothing yet"
        if not self.unpriced_requests:
            return f"${self.dollars:.4f}"
        requests = plural(self.unpriced_requests, "request")
        return f"at least ${self.dollars:.4f}; that of {requests} is unknown"


class CostLimit:
    """Counts what was spent since the user last started a turn, against `max_cost`."""

    def __init__(self, dollars: float | None = None) -> None:
        self.dollars = dollars
        self._spent = 0.0
        self._blind = False

    def restart(self) -> None:
        self._spent = 0.0
        self._blind = False

    def count(self, dollars: float | None) -> None:
        """Adds the cost of a request that was answered."""
        if dollars is None:
            self._blind = True
        else:
            self._spent += dollars

    def reached(self) -> str:
        """Why the turn must sum up now, or nothing while it may go on."""
        if self.dollars is None:
            return ""
        if self._spent >= self.dollars:
            return f"This turn's cost limit of ${self.dollars:g} is reached."
        if self._blind:
            return "The server did not say what a request used, so the cost limit cannot be kept."
        return ""
