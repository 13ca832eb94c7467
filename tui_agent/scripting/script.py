"""One script and what it did. These records are stored, so fields are only ever added."""

from typing import Literal

from msgspec import Struct

from tui_agent.base.text.file_diff import FileDiff

ScriptState = Literal[
    "generating", "awaiting approval", "running", "succeeded", "failed", "denied", "cancelled"
]
LISTED_READS = 20
LISTED_OTHERS = 300
_ENDINGS = {"denied": "was denied", "cancelled": "was cancelled"}


class Operation(Struct, omit_defaults=True):
    kind: str  # such as read, write, rename or run
    target: str
    state: Literal["running", "done", "failed"] = "done"
    detail: str = ""
    folded: int = 0  # above zero, this row stands for that many more operations of its kind
    progress: list[str] = []  # a subagent's latest steps


class Script(Struct, omit_defaults=True):
    number: int
    call_id: str
    source: str = ""
    state: ScriptState = "generating"
    output: str = ""
    error: str = ""
    failed_line: int | None = None
    seconds: float = 0.0
    operations: list[Operation] = []
    changes: list[FileDiff] = []
    report: str = ""  # what the model was told

    @property
    def finished(self) -> bool:
        return self.state in ("succeeded", "failed", "denied", "cancelled")

    @property
    def headline(self) -> str:
        ending = _ENDINGS.get(self.state, self.state)
        return f"Script {self.number} {ending} in {self.seconds:.3f} seconds"

    def record(self, operation: Operation, count: int = 1) -> None:
        """Lists the operation, or once there are many of its kind, only counts it."""
        same_kind = [other for other in self.operations if other.kind == operation.kind]
        fold = next((other for other in same_kind if other.folded), None)
        most_listed = LISTED_READS if operation.kind == "read" else LISTED_OTHERS
        if fold:
            fold.folded += count
        elif count > 1 or len(same_kind) >= most_listed:
            self.operations.append(Operation(operation.kind, "", folded=count))
        else:
            self.operations.append(operation)
