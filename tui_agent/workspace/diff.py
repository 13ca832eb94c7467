"""Unified diffs of file changes."""

import difflib
from collections.abc import Sequence

from msgspec import Struct

from tui_agent.workspace.files import split_lines

LARGEST_DIFFED = 2 << 20
_CONTEXT = 3
_MOST_COMPARED = 20_000  # lines; difflib is quadratic at worst


class FileDiff(Struct, frozen=True):
    path: str
    action: str  # added, changed or removed
    text: str  # the hunks, with no file header
    added: int = 0
    removed: int = 0

    @property
    def counts(self) -> str:
        return total_counts([self])

    @property
    def unified(self) -> str:
        old = "/dev/null" if self.action == "added" else f"a/{self.path}"
        new = "/dev/null" if self.action == "removed" else f"b/{self.path}"
        return f"--- {old}\n+++ {new}\n{self.text}"


def total_counts(diffs: Sequence[FileDiff]) -> str:
    return f"+{sum(diff.added for diff in diffs)} −{sum(diff.removed for diff in diffs)}"


def file_diff(path: str, before: bytes | None, after: bytes | None) -> FileDiff:
    action = "added" if before is None else "removed" if after is None else "changed"
    sides = (before or b"", after or b"")
    if any(len(side) > LARGEST_DIFFED or b"\0" in side for side in sides):
        return FileDiff(path, action, "(binary, or too large to compare)\n")
    rows = _hunks(*(split_lines(side.decode(errors="replace")) for side in sides))
    text = "".join(row if row.endswith("\n") else row + "\n\\ No newline at end of file\n" for row in rows)
    added, removed = (sum(row.startswith(mark) for row in rows) for mark in "+-")
    return FileDiff(path, action, text.replace("\r\n", "\n"), added, removed)


def _shared_length(old: list[str], new: list[str]) -> int:
    shared = next((at for at, (a, b) in enumerate(zip(old, new, strict=False)) if a != b), min(len(old), len(new)))
    return max(shared - _CONTEXT, 0)


def _hunks(old: list[str], new: list[str]) -> list[str]:
    skipped = _shared_length(old, new)
    old, new = old[skipped:], new[skipped:]
    if trailing := _shared_length(old[::-1], new[::-1]):
        old, new = old[:-trailing], new[:-trailing]
    rows = []
    for group in _groups(old, new):
        spans = (group[0][1], group[-1][2]), (group[0][3], group[-1][4])
        left, right = (f"{skipped + start + (end > start)},{end - start}" for start, end in spans)
        rows.append(f"@@ -{left} +{right} @@\n")
        for kind, old_start, old_end, new_start, new_end in group:
            rows += [(" " if kind == "equal" else "-") + line for line in old[old_start:old_end]]
            rows += [] if kind == "equal" else ["+" + line for line in new[new_start:new_end]]
    return rows


def _groups(old: list[str], new: list[str]) -> list[list[tuple[str, int, int, int, int]]]:
    if min(len(old), len(new)) > _MOST_COMPARED:
        return [[("replace", 0, len(old), 0, len(new))]]
    matcher = difflib.SequenceMatcher(None, old, new)
    return [list(group) for group in matcher.get_grouped_opcodes(_CONTEXT)]
