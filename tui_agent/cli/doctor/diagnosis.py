"""One line of `tui-agent doctor`."""

from typing import NamedTuple

OK = "✓"
WARNING = "!"
BROKEN = "✗"


class Diagnosis(NamedTuple):
    mark: str
    topic: str
    text: str
