"""Cuts text to a token budget.

What stays is the head, the tail, and the lines between them that look like errors or like a
compiler's warnings. The parts are sized by their share of the budget, and the whole is then counted
and shrunk until it fits.
"""

import itertools
import math
import re
from collections.abc import Callable, Iterator, Sequence

from msgspec import Struct

from tui_agent.base.text import tokens
from tui_agent.base.text.visible import without_colour

BYTES_PER_TOKEN = 8
RESCUE_LIMIT = 100
_RESCUED_WIDTH = 300
_MOST_CANDIDATES = 500  # for each clue, so that a flood of them stays cheap
_EXACT_COUNT_LIMIT = 1 << 20
_SAMPLE = 32768

# Plain substring searches find candidates many times faster than the expression would.
_CLUES = (
    "rror",
    "RROR",
    "ERR!",
    "ail",
    "FAIL",
    "atal",
    "FATAL",
    "anic",
    "xception",
    "Traceback",
    " fault",
)
_ERROR = re.compile(
    r"(?<![\w/.-])(?<!\b0 )(?<!\bno )"
    r"(?i:error|fatal|panic|panicked|fail|failed|failure)(?![\w/-]|\.\w)"
    r"|\w(?:Error|Exception)(?::|$)|^Traceback |ERR!|Segmentation fault"
)
_WARNING_CLUES = ("warning:", "warning[", "warning ")
_WARNING = re.compile(r"(?:^|\s)warning(?:\[[\w-]+\]| [A-Z]+\d+)?: ")

NumberedLine = tuple[int, str]
Mask = Callable[[str], str]  # hides the secrets in a text


def as_it_is(text: str) -> str:
    return text


class Gap(Struct, frozen=True):
    """A stretch of a flood that was never held in memory, and the text that came after it."""

    size: int
    errors: Sequence[NumberedLine]
    tail: str
    tail_line: int


class Cut(Struct, frozen=True):
    text: str
    original_tokens: int | None = None  # set only when something was removed


class Limit(Struct, frozen=True):
    """Text of up to `whole` tokens is kept as it is, and longer text is cut to `cut` tokens."""

    whole: int
    cut: int
    mask: Mask = as_it_is  # comes first, so that no cut can leave a part of a secret


def error_lines(
    text: str, first_line: int, known: Sequence[NumberedLine] = ()
) -> list[NumberedLine]:
    """Finds the first lines that look like errors, with their numbers. Repeats are left out."""
    return _matching_lines(text, first_line, _CLUES, _ERROR, known)


def _matching_lines(
    text: str,
    first_line: int,
    clues: Sequence[str],
    pattern: re.Pattern[str],
    known: Sequence[NumberedLine] = (),
) -> list[NumberedLine]:
    found: list[NumberedLine] = []
    seen = {line for _, line in known}
    starts: set[int] = set()
    for clue in clues:
        starts.update(itertools.islice(_line_starts(text, clue), _MOST_CANDIDATES))
    number = first_line
    counted_to = 0
    for start in sorted(starts):
        raw = text[start : start + 4 * _RESCUED_WIDTH].partition("\n")[0]
        line = without_colour(raw).rstrip("\r")
        shown = line[:_RESCUED_WIDTH]
        if shown not in seen and pattern.search(line) and len(found) < RESCUE_LIMIT:
            number += text.count("\n", counted_to, start)
            counted_to = start
            found.append((number, shown))
        seen.add(shown)
    return found


def _line_starts(text: str, clue: str) -> Iterator[int]:
    at = text.find(clue)
    while at >= 0:
        yield text.rfind("\n", 0, at) + 1
        end = text.find("\n", at)
        if end < 0:
            return
        at = text.find(clue, end)


def cut(text: str, budget: int, first_line: int = 1, gap: Gap | None = None, whole: int = 0) -> Cut:
    """Fits `text`, followed by `gap`, into `budget` tokens and eight bytes for each of them.

    Text of up to `whole` tokens is spared. Where that is more than the budget, the cut is a deep
    one, and favours the tail, since that is where programs sum up.
    """
    whole = max(whole, budget)
    if gap is None and tokens.surely_fits(text, whole):
        return Cut(text)
    total = _count_all(text, gap)
    if gap is None and total <= whole and len(text.encode()) <= whole * BYTES_PER_TOKEN:
        return Cut(text)
    head_share = 0.2 if whole > budget else 0.5
    room = budget - cost(_marker(total)) - 2
    while room > 0:
        result = _assemble(text, room, head_share, total, first_line, gap)
        excess = cost(result) - budget
        if excess <= 0:
            return Cut(result, total)
        room -= excess
    return Cut(prefix(_marker(total), budget), total)


def cost(text: str) -> int:
    """Returns what `text` takes of a budget: its tokens, or more if they are unusually long."""
    return max(tokens.count(text), math.ceil(len(text.encode()) / BYTES_PER_TOKEN))


def _count_all(text: str, gap: Gap | None) -> int:
    """Counts the tokens of the whole, or for a long text estimates them from its two ends."""
    if gap is None and len(text) <= _EXACT_COUNT_LIMIT:
        return tokens.count(text)
    size = len(text)
    end = text
    if gap:
        size += gap.size + len(gap.tail)
        end = gap.tail or text
    sample = text[:_SAMPLE] + end[-_SAMPLE:]
    return round(tokens.count(sample) * size / max(len(sample), 1))


def _marker(removed: int) -> str:
    return f"…{removed} tokens truncated…"


def _assemble(
    text: str, room: int, head_share: float, total: int, first_line: int, gap: Gap | None
) -> str:
    """Joins the parts. Errors may take a quarter of the room; head and tail share the rest."""
    head, tail = _ends(text, gap, room * 3 // 4, head_share)
    rescued = _fit_errors(_errors_between(text, head, tail, first_line, gap), room // 4)
    if not rescued:
        head, tail = _ends(text, gap, room, head_share)
    removed = max(total - tokens.count(head) - tokens.count(tail), 1)
    if head and not head.endswith("\n"):
        head += "\n"
    return f"{head}{_marker(removed)}\n{rescued}{tail}"


def _ends(text: str, gap: Gap | None, room: int, head_share: float) -> tuple[str, str]:
    head = prefix(text, int(room * head_share))
    rest = gap.tail if gap else text[len(head) :]
    return head, _suffix(rest, int(room * (1 - head_share)))


def _errors_between(
    text: str, head: str, tail: str, first_line: int, gap: Gap | None
) -> list[NumberedLine]:
    """The errors that head and tail leave out, and then the warnings, which matter less."""
    after_head = first_line + head.count("\n")
    if gap is None:
        middle = text[len(head) : len(text) - len(tail)]
        return [*error_lines(middle, after_head), *_warning_lines(middle, after_head)]
    middle = text[len(head) :]
    before_tail = gap.tail[: len(gap.tail) - len(tail)]
    return [
        *error_lines(middle, after_head),
        *gap.errors,
        *error_lines(before_tail, gap.tail_line),
        *_warning_lines(middle, after_head),
        *_warning_lines(before_tail, gap.tail_line),
    ]


def _warning_lines(text: str, first_line: int) -> list[NumberedLine]:
    return _matching_lines(text, first_line, _WARNING_CLUES, _WARNING)


def _fit_errors(errors: Sequence[NumberedLine], room: int) -> str:
    """Lists each distinct line once, so that a repeated error cannot crowd out the others."""
    first_seen: dict[str, int] = {}
    for number, line in errors:
        first_seen.setdefault(line, number)
    rows = "".join(f"line {number}: {line}\n" for line, number in first_seen.items())
    listed = prefix(rows, room - 2)
    if ": " not in listed:  # not even the first row fits
        return ""
    return listed.removesuffix("\n") + "\n…\n"


def both_ends(text: str, length: int, marker: str = "…") -> str:
    """Gives `text` if it has at most `length` characters, and else its start and its end."""
    if len(text) <= length:
        return text
    half = length // 2
    head = text[:half]
    tail = text[len(text) - half :]
    # Each ends at a line's end where that loses little.
    if "\n" in head[half // 2 :]:
        head = head.rpartition("\n")[0]
    if "\n" in tail[: half // 2]:
        tail = tail.partition("\n")[2]
    return f"{head}\n{marker}\n{tail}"


def prefix(text: str, budget: int) -> str:
    """Returns a long start of `text` within `budget`, up to a line end if that loses little."""
    part = text[: _fitting_length(text, budget, from_end=False)]
    end = part.rfind("\n") + 1
    if len(part) < len(text) and end > len(part) // 2:
        return part[:end]
    return part


def _suffix(text: str, budget: int) -> str:
    part = text[len(text) - _fitting_length(text, budget, from_end=True) :]
    start = part.find("\n") + 1
    if len(part) < len(text) and start < len(part) // 2:
        return part[start:]
    return part


def _fitting_length(text: str, budget: int, from_end: bool) -> int:
    if tokens.surely_fits(text, budget):
        return len(text)
    length = min(len(text), max(budget, 0) * BYTES_PER_TOKEN)
    while length:
        spent = cost(text[-length:] if from_end else text[:length])
        if spent <= budget:
            break
        length = min(length - 1, length * budget // spent)
    return length
