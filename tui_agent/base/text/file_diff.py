"""A file's change as text. These records are stored, so fields are only ever added."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from msgspec import Struct

_HUNK_HEADER = re.compile(r"@@ -(\d+)(?:,(\d+))? \+(\d+)(?:,(\d+))? @@")
_GENERATED = re.compile(
    r"(?:\.lock|\.lockfile|[-.]lock\.(?:json|ya?ml|hcl)|\.min\.(?:js|css)|\.(?:js|css)\.map"
    r"|(?:\A|/)(?:go\.sum|go\.work\.sum|npm-shrinkwrap\.json|Package\.resolved))\Z"
)


class FileDiff(Struct, frozen=True):
    path: str
    action: str  # added, changed or removed
    text: str  # notes in parentheses, if any, and then the hunks, with no file header
    added: int = 0
    removed: int = 0

    @property
    def counts(self) -> str:
        return total_counts([self])

    @property
    def is_generated(self) -> bool:
        """Whether its name is that of a lock file or a bundle, which nobody reads line by line."""
        return bool(_GENERATED.search(self.path))

    @property
    def unified(self) -> str:
        old = "/dev/null" if self.action == "added" else Path("a", self.path)
        new = "/dev/null" if self.action == "removed" else Path("b", self.path)
        return f"--- {old}\n+++ {new}\n{self.text}"


class Hunk(NamedTuple):
    """One run of changes with its context. Each line starts with its sign, or is a remark."""

    header: str  # empty if the diff is only a remark, as that of a binary file is
    old_start: int
    new_start: int
    lines: list[str]


def split_hunks(diff: FileDiff) -> list[Hunk]:
    hunks: list[Hunk] = []
    if not diff.text:
        return hunks
    for line in diff.text.removesuffix("\n").split("\n"):
        if header := _HUNK_HEADER.match(line):
            hunks.append(Hunk(line, int(header[1]), int(header[3]), []))
        elif hunks:
            hunks[-1].lines.append(line)
        else:
            hunks.append(Hunk("", 0, 0, [line]))
    return hunks


def total_counts(diffs: Sequence[FileDiff]) -> str:
    return f"+{sum(diff.added for diff in diffs)} −{sum(diff.removed for diff in diffs)}"


def hunk_range(header: str) -> tuple[range, range]:
    """Returns the lines that a hunk spans in the old file and in the new, counted from 0."""
    numbers = _HUNK_HEADER.match(header)
    if numbers is None:
        raise ValueError("not a hunk's header")
    return _lines(numbers[1], numbers[2]), _lines(numbers[3], numbers[4])


def _lines(first: str, count: str | None) -> range:
    length = int(count or 1)
    # An empty range is named by the line before it.
    start = int(first) - 1 if length else int(first)
    return range(start, start + length)
