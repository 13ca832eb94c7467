"""Replaces secrets with marks, and marks with the secrets that they stand for.

A value reaches us in pieces when a read ends in the middle of it, a terminal wraps it, or a test
runner shortens it. So a known value is also found by any random-looking piece of it, and followed
from there in both directions, across line breaks.
"""

import hashlib
import os
import re
from collections.abc import Collection, Iterator
from typing import Any, TypeVar

from msgspec import Struct
from msgspec.structs import replace

from tui_agent.base.errors import ToolError
from tui_agent.loop.messages import Image
from tui_agent.secrets.heuristics import is_random, is_secret_name, is_word, share_of_words
from tui_agent.secrets.shapes import Span, find_shapes

T = TypeVar("T")

_MARK = re.compile(r"\[secret:([\w.-]{1,100})\]")
_DIGEST = re.compile(r".+\.[0-9a-f]{4}")
_PIECE = 8  # a shorter piece of a value could be there by chance
_RUN = re.compile(rf"[A-Za-z0-9]{{{_PIECE},}}")
# What a terminal or a table puts between the two parts of a wrapped value.
_WRAP = re.compile(r"[ \t\r│┃|]{0,200}\n[ \t\r│┃|]{0,200}")
_LONGEST_WORD = 12
_LONGEST_VALUE = 4096
_MOST_LEARNED = 2000
_MOST_PIECES = 500_000


class Masker:
    """Masks the values that it has been given, and whatever has the shape of a secret.

    Names in `reveal` are never masked, and those in `always` count as secret. Threads may share it.
    """

    def __init__(self, reveal: Collection[str] = (), always: Collection[str] = ()) -> None:
        self._reveal = reveal
        self._always = always
        self._names: dict[str, str] = {}  # of each value, as its mark has it
        self._sought: tuple[str, ...] = ()  # the values that are looked for as they are
        self._guessable: dict[str, re.Pattern[str]] = {}  # and those that need their context
        self._pieces: dict[str, tuple[str, int]] = {}  # each with its value, and its place in it
        self._revealed: set[str] = set()

    def is_secret_name(self, name: str) -> bool:
        return name in self._always or is_secret_name(name)

    def add(self, name: str, value: str) -> None:
        """Masks this value from now on.

        One that could be an ordinary word is masked only after its name, or in a URL.
        """
        if name in self._reveal:
            self._revealed.add(value)
            return
        is_guessable = len(value) < _PIECE or (len(value) <= _LONGEST_WORD and is_word(value))
        if name in self._always and len(value) >= _PIECE // 2:
            is_guessable = False
        label = re.sub(r"[^\w-]", "_", name)[:80]
        if value not in self._names:
            is_taken = label in list(self._names.values())
            self._names[value] = _with_digest(label, value) if is_taken else label
        if is_guessable:
            self._guessable[f"{name}={value}"] = _in_context(name, value)
        elif value not in self._sought:
            self._sought += (value,)
            self._index(value)

    def mask(self, text: str) -> str:
        """Gives the text with a mark in place of each secret."""
        parts = []
        position = 0
        for span in self._spans(text):
            parts += [text[position : span.start], f"[secret:{span.name}]"]
            position = span.end
        return "".join([*parts, text[position:]]) if parts else text

    def mask_all(self, value: T) -> T:
        """Masks every text in a record, a list or a table."""
        masked: Any = value
        if isinstance(value, str):
            masked = self.mask(value)
        elif isinstance(value, list | tuple):
            masked = type(value)(map(self.mask_all, value))
        elif isinstance(value, dict):
            masked = {key: self.mask_all(each) for key, each in value.items()}
        elif isinstance(value, Struct) and not isinstance(value, Image):
            fields = {name: getattr(value, name) for name in value.__struct_fields__}
            masked = replace(value, **self.mask_all(fields))
        return masked  # type: ignore[no-any-return]

    def unmask(self, text: str, source: str) -> str:
        """Puts the true values back into `text`, which is to go into a file that holds `source`.

        Raises `ToolError` for a mark that does not come from there.
        """
        if not _MARK.search(text):
            return text
        values: dict[str, set[str]] = {}
        for span in self._spans(source):
            values.setdefault(span.name, set()).add(source[span.start : span.end])

        def true_value(mark: re.Match[str]) -> str:
            found = values.get(mark[1], set())
            if len(found) == 1:
                return next(iter(found))
            if mark[0] in source or not (values or self._stands_for_secret(mark)):
                return mark[0]  # it is only text, as in a manual
            raise ToolError(_refusal(mark))

        return _MARK.sub(true_value, text)

    def refuse_marks(self, text: str) -> None:
        """Raises `ToolError` if the text holds a mark that stands for a secret."""
        for mark in _MARK.finditer(text):
            if self._stands_for_secret(mark):
                raise ToolError(_refusal(mark))

    def _stands_for_secret(self, mark: re.Match[str]) -> bool:
        return mark[1] in list(self._names.values()) or bool(_DIGEST.fullmatch(mark[1]))

    def _spans(self, text: str) -> list[Span]:
        """Finds the secrets, in order. Those that overlap are joined."""
        shapes = list(self._shapes(text))  # first, so that what they teach is used at once
        found = [*self._known(text), *self._pieces_in(text), *shapes]
        if "[secret:" in text:  # a text may be masked twice: before a cut, and after it
            marked = {at for mark in _MARK.finditer(text) for at in range(*mark.span())}
            found = [span for span in found if span.start not in marked]
        joined: list[Span] = []
        for span in sorted(found, key=lambda span: (span.start, -span.end)):
            if joined and span.start < joined[-1].end:
                joined[-1] = joined[-1]._replace(end=max(span.end, joined[-1].end))
            else:
                joined.append(span)
        return joined

    def _shapes(self, text: str) -> Iterator[Span]:
        for span in find_shapes(text, self.is_secret_name):
            value = text[span.start : span.end]
            if span.name in self._reveal:
                self._revealed.add(value)
            if any(value in revealed for revealed in list(self._revealed)):
                continue
            if value not in self._names and len(self._names) < _MOST_LEARNED and is_random(value):
                self._names[value] = _with_digest(span.name, value)
                self._index(value)
            yield span._replace(name=self._names.get(value) or _with_digest(span.name, value))

    def _index(self, value: str) -> None:
        if len(value) > _LONGEST_VALUE or len(self._pieces) > _MOST_PIECES:
            return
        # The first two parts of a JSON web token are alike in most, and are no secret.
        public = value.rfind(".") + 1 if value.startswith("eyJ") else 0
        for run in _RUN.finditer(value, public):
            if len(run[0]) > _LONGEST_WORD or is_random(value) or run[0] == value:
                for start in range(run.start(), run.end() - _PIECE + 1):
                    piece = value[start : start + _PIECE]
                    if _is_telling(piece):
                        self._pieces.setdefault(piece, (value, start))

    def _known(self, text: str) -> Iterator[Span]:
        """Finds each given value by its two ends: whole, wrapped, or cut by an end of the text."""
        for value in self._sought:
            last = max(len(value) - _PIECE, 0)
            for place in {0} if value[last:] in self._pieces else {0, last}:
                for at in _occurrences(text, value[place : place + _PIECE]):
                    start, end, missing_before, missing_after = _follow(text, at, value, place)
                    if (start == 0 or not missing_before) and (
                        end == len(text) or not missing_after
                    ):
                        yield Span(start, end, self._names[value])
        for pattern in list(self._guessable.values()):
            for found in pattern.finditer(text):
                if found.lastgroup:
                    yield Span(*found.span(found.lastgroup), self._names[found[found.lastgroup]])

    def _pieces_in(self, text: str) -> Iterator[Span]:
        """Finds the parts of values. A part begins or ends a run of letters and digits."""
        pieces = self._pieces
        if not pieces:
            return
        covered = 0
        for run in _RUN.finditer(text):
            word = run[0]
            if run.start() < covered or not (word[:_PIECE] in pieces or word[-_PIECE:] in pieces):
                continue
            at = run.start() if word[:_PIECE] in pieces else run.end() - _PIECE
            value, place = pieces[text[at : at + _PIECE]]
            start, covered, _, _ = _follow(text, at, value, place)
            if start <= run.start() or covered >= run.end():
                yield Span(start, covered, self._names[value])


def holds_mark(text: str) -> bool:
    return bool(_MARK.search(text))


def _is_telling(piece: str) -> bool:
    """Whether this piece of a value is unlikely to be in any other text."""
    is_varied = len(set(piece)) > _PIECE // 2
    return is_varied and not piece.isdigit() and share_of_words(piece) < 0.7


def _alike(text: str, wanted: str) -> int:
    """Counts the characters with which both begin."""
    return len(os.path.commonprefix([text, wanted]))  # noqa: RUF071


def _occurrences(text: str, part: str) -> Iterator[int]:
    at = text.find(part)
    while at >= 0:
        yield at
        at = text.find(part, at + len(part))


def _follow(text: str, at: int, value: str, place: int) -> tuple[int, int, int, int]:
    """Follows `value` both ways from where `text[at]` is `value[place]`.

    Gives its start and end in the text, and how much of it is missing before and after.
    """
    if at >= place and text.startswith(value, at - place):
        return at - place, at - place + len(value), 0, 0
    reach = 4 * len(value) + 400
    forward, missing_after = _reach(text[at : at + reach], value[place:])
    backward, missing_before = _reach(text[max(at - reach, 0) : at][::-1], value[:place][::-1])
    return at - backward, at + forward, missing_before, missing_after


def _reach(text: str, wanted: str) -> tuple[int, int]:
    """Gives how much of the start of `text` spells `wanted`, and how much of that is missing."""
    end = _alike(text, wanted)
    wanted = wanted[end:]
    while wanted and (wrap := _WRAP.match(text, end)):
        more = _alike(text[wrap.end() : wrap.end() + len(wanted)], wanted)
        if more < min(len(wanted), _PIECE // 2):
            break
        end = wrap.end() + more
        wanted = wanted[more:]
    return end, len(wanted)


def _in_context(name: str, value: str) -> re.Pattern[str]:
    """Gives a pattern for the value where it follows its name, or is the password in a URL."""
    name = re.escape(name)
    value = re.escape(value)
    assigned = rf"{name}[\"']?[ \t]*[=:>][ \t]*[\"']?(?P<assigned>{value})(?![\w(.])"
    return re.compile(rf"{assigned}|:(?P<in_url>{value})@")


def _with_digest(name: str, value: str) -> str:
    """Names a value by itself too, so that its mark is the same in every run."""
    digest = hashlib.sha256(value.encode(errors="replace")).hexdigest()
    return f"{name}.{digest[:4]}"


def _refusal(mark: re.Match[str]) -> str:
    name = mark[1].rpartition(".")[0] or mark[1]
    variable = name if name.isupper() else "NAME"
    return (
        f"{mark[0]} is a mark that stands for a secret, and it is good only in an edit of the file "
        f"that it came from. Commands have the true value, so refer to its variable (${variable}, "
        "after `set -a; . ./.env` if it is there), or copy it with a command or a script."
    )
