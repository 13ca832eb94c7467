"""Turns a program's bytes into the lines that a person would read.

It obeys the codes that redraw a line or a few lines, and drops all others. A line that is only
printed comes through exactly: tabs, trailing spaces and any length.
"""

import re

_STRINGS = r"\x1b[\]PX^_][^\x07\x1b\n]*(?:\x07|\x1b\\)?"
_OTHER_CODES = r"\x1b[ -/]*[0-Z\\-~]|[\x00-\x07\x0b\x0c\x0e-\x1a\x1c-\x1f\x7f-\x9f]"
# Between saving and restoring the cursor, programs such as apt draw a status line somewhere else.
_ELSEWHERE = r"\x1b7\x1b\[\d+;\d+[Hfr][^\n]{0,2000}?\x1b8"
_DROPPED = re.compile(rf"{_ELSEWHERE}|{_STRINGS}|\x1b\[[0-?]*[ -/]*[IL-OQ-~]|{_OTHER_CODES}")
_PIECES = re.compile(r"([^\r\x08\x1b]+)|\x1b\[([0-?]*)[ -/]*([@-~])|(.)", re.DOTALL)
_ANY_CODE = re.compile(r"\x1b\[[0-?]*[ -/]*[@-~]")
_UNFINISHED = re.compile(
    rb"(?:\x1b(?:\[[0-?]*|\][^\x07\x1b\n]*|[ -/]*)|[\xc2-\xf4]|[\xe0-\xf4][\x80-\xbf]|[\xf0-\xf4][\x80-\xbf]{2})\Z"
)
_FURTHEST_MOVE = 1000


def readable(data: bytes, columns: int = 0) -> str:
    text = _DROPPED.sub("", data.decode(errors="replace")).replace("\r\n", "\n")
    if "\r" not in text and "\x1b" not in text and "\x08" not in text:
        return text
    page = _Page(columns)
    for piece in _PIECES.finditer(text):
        printed, arguments, code, control = piece.groups()
        if printed:
            page.print(printed)
        elif code:
            page.obey(code, min(int(arguments[:6]), _FURTHEST_MOVE) if arguments.isdigit() else 0)
        else:
            page.control(control)
    return page.text()


def without_codes(data: bytes) -> str:
    """Every state of a redrawn line, each on a line of its own."""
    text = _ANY_CODE.sub("", _DROPPED.sub("", data.decode(errors="replace")))
    return text.replace("\r\n", "\n").replace("\r", "\n")


def unfinished_length(data: bytes | bytearray) -> int:
    """How many bytes at the end are the start of a character or a code."""
    match = _UNFINISHED.search(data, max(len(data) - 256, 0))
    return len(match[0]) if match else 0


class _Page:
    """The cursor's line is a list of characters, so that a write costs its own length and not the line's."""

    def __init__(self, columns: int) -> None:
        self._columns = columns
        self._lines = [""]
        self._line: list[str] = []
        self._row = self._column = 0

    def text(self) -> str:
        self._lines[self._row] = "".join(self._line)
        while len(self._lines) > self._row + 1 and not self._lines[-1]:
            self._lines.pop()
        return "\n".join(self._lines)

    def print(self, text: str) -> None:
        while True:
            line, newline, text = text.partition("\n")
            self._write(line)
            if not newline:
                return
            self._move(self._row + 1, 0)
            if self._row == len(self._lines) - 1 and not self._line:  # the rest overwrites nothing
                self._lines[self._row :] = text.split("\n")
                self._row, self._line = len(self._lines) - 1, list(self._lines[-1])
                self._column = len(self._line)
                return

    def control(self, character: str) -> None:
        if character == "\x08":
            self._move(self._row, self._column - 1)
        elif character == "\r":
            self._column = self._column - 1 if self._forces_wrap() else 0

    def obey(self, code: str, number: int) -> None:
        line, row, column, count = self._line, self._row, self._column, number or 1
        if code in "ABEF":
            self._move(row - count if code in "AF" else row + min(count, 100), column if code in "AB" else 0)
        elif code in "CDG":
            self._move(row, {"C": column + count, "D": column - count, "G": count - 1}[code])
        elif code == "K" and number == 1:
            line[:column] = " " * min(column, len(line))
        elif code == "K":
            del line[0 if number else column :]
        elif code == "J" and number == 0:
            del line[column:], self._lines[row + 1 :]
        elif code == "P":
            del line[column : column + count]
        elif code == "@":
            line[column:column] = " " * count
        elif code == "H":  # clearing the screen takes nothing from the model
            self._move(len(self._lines) - 1, 0)
            self._move(self._row + bool(self._line), 0)

    def _write(self, text: str) -> None:
        if text:
            self._line += " " * (self._column - len(self._line))
            self._line[self._column : self._column + len(text)] = text
            self._column += len(text)

    def _move(self, row: int, column: int) -> None:
        row, self._column = max(row, 0), max(column, 0)
        if row != self._row:
            self._lines[self._row] = "".join(self._line)
            self._lines += [""] * (row + 1 - len(self._lines))
            self._row, self._line = row, list(self._lines[row])

    def _forces_wrap(self) -> bool:
        """At the right edge, readline prints a space and a return to get onto the next row of the same line."""
        at_edge = self._columns > 1 and self._column > 1 and self._column % self._columns == 1
        return at_edge and self._line[self._column - 1 :] == [" "]
