"""Finds the `<eval>` tag in a reply as it streams.

The parser is a state machine with no I/O. `feed` and `close` return pieces, and joined up they are
the same however the stream was split. It holds back only what may yet turn out to be a mark. It
reads nothing twice, with one exception: a backtick that is never closed was no code span, so the
rest of its line is read again.

A tag does not count in a code span, a fence or a `<think>` block, and `</eval>` does not count in a
Python string. Some chat templates write the opening `<think>` themselves, so a reply may hold only
`</think>`. All that came before it was then reasoning, and the parser starts afresh.
"""

import re
from collections.abc import Callable
from typing import Literal, NamedTuple

_CLOSE = "</eval>"
_THINK = "<think>"
_END_THINK = "</think>"
_OPEN = re.compile(
    r"""<eval(?:[ \t]{1,8}(?:type|lang|language)=["']?py(?:thon3?)?["']?)?[ \t]{0,8}>"""
)
_COULD_OPEN = re.compile(r"""<(?:e|ev|eva|eval(?:[ \t][ \ta-z3="']{0,40})?)?\Z""")
# The last character before a tag that is no space, and the first one after it.
_IN_A_SENTENCE = re.compile(r"""[\w,("'][ ,.;:)"']""")
_PROSE_MARK = re.compile(r"[<`~\n\\]")
_FENCE_PREFIX = re.compile(r"[ \t>]*(?:[-*+] +|\d{1,9}[.)] +)?")
_CODE_MARK = re.compile(r"""[<#"']""")
_BARE_NEWLINE = re.compile(r"(?<!\\)\n")
_LONGEST_SPAN = 2000
_LONGEST_LINE_START = 200
_LONGEST_JOINED_PIECE = 1000

PieceKind = Literal["text", "reasoning", "open", "source", "close", "restart"]
_State = Callable[[], bool]


class Piece(NamedTuple):
    """A part of a reply.

    `open` and `close` mark the script's start and end, and `source` is what lies between them.
    `restart` says that every earlier piece was reasoning, so an earlier script must not run.
    """

    kind: PieceKind
    text: str = ""


class TagParser:
    def __init__(self) -> None:
        self.end: int | None = None  # where the closing tag ends in the reply, once it is read
        self.reasoning_end = 0  # where the `</think>` of a `restart` begins in the reply
        self._state: _State = self._prose
        self._buffer = ""
        self._at = 0  # in `_buffer`
        self._dropped = 0  # how much of the reply came before `_buffer`
        self._closed = False
        self._may_restart = True
        self._pieces: list[Piece] = []
        self._line = ""  # the start of the current line, as far as a fence cares
        self._last_said = ""  # that line's last character that is no space
        self._in_word = False  # whether the very last character said is a letter or digit
        self._mark = ""  # what opened the current fence or string
        self._doubtful: list[str] = []  # from a `</eval>` in a string on, until that string ends

    def feed(self, text: str) -> list[Piece]:
        """Reads more of the reply, and returns the pieces that are now certain."""
        self._dropped += self._at
        self._buffer = self._buffer[self._at :] + text
        self._at = 0
        while self._at < len(self._buffer) and self._state():
            pass
        pieces = self._pieces
        self._pieces = []
        return pieces

    def close(self) -> list[Piece]:
        """Ends the reply. A script that has an `open` piece and no `close` was cut off."""
        self._closed = True
        self._pieces = self.feed("")
        if self._doubtful:
            # The string never ended, so its last `</eval>` was the real one.
            held = "".join(self._doubtful)
            self._doubtful = []
            source = held[: held.rindex(_CLOSE)]
            self._add("source", source)
            self._end_script(self._at - len(held) + len(source) + len(_CLOSE))
        return self.feed("")

    # Each state reads on from `_at`, and returns False if it needs more input to decide.

    def _prose(self) -> bool:
        mark = _PROSE_MARK.search(self._buffer, self._at)
        if mark is None:
            return self._say(len(self._buffer))
        if mark.start() > self._at:
            return self._say(mark.start())
        if mark[0] == "<":
            return self._angle()
        if mark[0] == "\\":
            if self._buffer[self._at + 1 : self._at + 2] in ("`", "\\"):
                return self._say(self._at + 2)
            return self._has(2) and self._say(self._at + 1)
        if mark[0] == "\n":
            return self._say(self._at + 1)
        return self._run_of(mark[0])

    def _angle(self) -> bool:
        if tag := _OPEN.match(self._buffer, self._at):
            self._add("open")
            return self._enter(self._code, tag.end())
        if self._buffer.startswith(_THINK, self._at):
            return self._has(len(_THINK) + 1) and self._think()
        if self._at_lone_end_of_thought():
            return self._has(len(_END_THINK) + 1) and self._end_of_thought_in_prose()
        could_open = not self._closed and _COULD_OPEN.match(self._buffer, self._at)
        if could_open or self._could_begin(_THINK) or self._could_begin(_END_THINK):
            return False
        return self._say(self._at + 1)

    def _think(self) -> bool:
        end = self._at + len(_THINK)
        if self._is_spoken_of(end):
            return self._say(end)
        self._may_restart = False
        return self._enter(self._thinking, end)

    def _end_of_thought_in_prose(self) -> bool:
        end = self._at + len(_END_THINK)
        if self._is_spoken_of(end) and not self._in_word:
            return self._say(end)
        return self._restart()

    def _restart(self) -> bool:
        self.end = None
        self.reasoning_end = self._dropped + self._at
        self._may_restart = False
        self._line = self._last_said = ""
        self._add("restart")
        return self._enter(self._prose, self._at + len(_END_THINK))

    def _run_of(self, character: str) -> bool:
        """Reads backticks or tildes, which may open a span or a fence."""
        end = _position(f"[^{character}]", self._buffer, self._at)
        if end == len(self._buffer) and not self._closed:
            return False
        run = self._buffer[self._at : end]
        opens_fence = len(run) >= 3 and _FENCE_PREFIX.fullmatch(self._line)
        if character == "`":
            # A span ends on its own line. Three backticks that are closed there are a span too.
            rest, newline, _ = self._buffer[end : end + _LONGEST_SPAN].partition("\n")
            closing = re.search(rf"(?<!`){run}(?!`)", rest)
            decided = newline or self._closed or len(rest) == _LONGEST_SPAN
            if closing and (decided or closing.end() < len(rest)):
                return self._say(end + closing.end())
            if not decided:
                return False
        self._say(end)
        if opens_fence:
            self._mark = run
            self._line = "open"  # so that this line cannot close the fence too
            self._state = self._fenced
        return True

    def _fenced(self) -> bool:
        newline = _find_any(self._buffer, self._at, "\n")
        if newline > self._at:
            return self._say(newline)
        line = self._line.lstrip(" \t>").rstrip()
        if line.startswith(self._mark) and not line.strip(self._mark[0]):
            self._state = self._prose
        return self._say(self._at + 1)

    def _thinking(self) -> bool:
        end = self._buffer.find(_END_THINK, self._at)
        if end >= 0:
            self._emit("reasoning", end)
            return self._enter(self._prose, end + len(_END_THINK))
        self._emit("reasoning", self._before_start_of(_END_THINK))
        return False

    def _code(self) -> bool:
        mark = _CODE_MARK.search(self._buffer, self._at)
        if mark is None:
            return self._emit("source", len(self._buffer))
        if mark.start() > self._at:
            return self._emit("source", mark.start())
        if mark[0] == "<":
            if self._at_lone_end_of_thought():
                return self._restart()
            return not self._could_begin(_END_THINK) and self._closing_or_source()
        if mark[0] == "#":
            return self._enter(self._comment, self._at)
        if not self._has(3):
            return False
        triple = mark[0] * 3
        self._mark = triple if self._buffer.startswith(triple, self._at) else mark[0]
        self._state = self._string
        return self._emit("source", self._at + len(self._mark))

    def _comment(self) -> bool:
        end = _find_any(self._buffer, self._at, "<\n")
        if end > self._at:
            return self._emit("source", end)
        if self._buffer[end] == "<":
            return self._closing_or_source()
        return self._enter(self._code, end)

    def _closing_or_source(self) -> bool:
        if self._buffer.startswith(_CLOSE, self._at):
            end = self._at + len(_CLOSE)
            self._end_script(end)
            return self._enter(self._prose if self._may_restart else self._ignored, end)
        return not self._could_begin(_CLOSE) and self._emit("source", self._at + 1)

    def _string(self) -> bool:
        end = _find_any(self._buffer, self._at, "<\\\n" + self._mark[0])
        if end > self._at:
            return self._in_string(end)
        character = self._buffer[end]
        if character == "\\":
            if self._buffer.startswith("<", end + 1):
                return self._in_string(end + 1)
            return self._has(2) and self._in_string(end + 2)
        if character == "<":
            if self._buffer.startswith(_CLOSE, end):
                self._doubtful.append("")
            elif self._could_begin(_CLOSE):
                return False
            return self._in_string(end + 1)
        if character == "\n":
            # Python ends a one-line string here. A tag in it may have been the real end.
            if len(self._mark) == 1 and not self._doubtful:
                self._state = self._code
            return self._in_string(end + 1)
        return self._has(len(self._mark)) and self._quote()

    def _quote(self) -> bool:
        if not self._buffer.startswith(self._mark, self._at):
            return self._in_string(self._at + 1)
        held = "".join(self._doubtful)
        if len(self._mark) == 1 and _BARE_NEWLINE.search(held):
            return self._in_string(self._at + 1)  # a quote on a later line cannot end the string
        self._add("source", held)
        self._doubtful = []
        self._state = self._code
        return self._emit("source", self._at + len(self._mark))

    def _in_string(self, end: int) -> bool:
        if not self._doubtful:
            return self._emit("source", end)
        self._doubtful.append(self._buffer[self._at : end])
        self._at = min(end, len(self._buffer))
        return True

    def _ignored(self) -> bool:
        return self._enter(self._ignored, len(self._buffer))

    def _enter(self, state: _State, at: int) -> bool:
        self._state = state
        self._at = at
        return True

    def _has(self, count: int) -> bool:
        return self._closed or len(self._buffer) - self._at >= count

    def _at_lone_end_of_thought(self) -> bool:
        return self._may_restart and self._buffer.startswith(_END_THINK, self._at)

    def _is_spoken_of(self, end: int) -> bool:
        """Whether the tag up to `end` is a word of a sentence: "strip the <think> prefix"."""
        return bool(_IN_A_SENTENCE.fullmatch(self._last_said + self._buffer[end : end + 1]))

    def _could_begin(self, mark: str) -> bool:
        """Whether the rest of the buffer could grow into `mark`."""
        return self._before_start_of(mark) == self._at

    def _before_start_of(self, mark: str) -> int:
        """The end of the buffer, less any tail that could grow into `mark`."""
        start = self._buffer.rfind("<", max(self._at, len(self._buffer) - len(mark) + 1))
        if start >= 0 and not self._closed and mark.startswith(self._buffer[start:]):
            return start
        return len(self._buffer)

    def _end_script(self, end: int) -> None:
        if self.end is None:
            self._add("close")
            self.end = self._dropped + end

    def _say(self, end: int) -> bool:
        _, newline, last_line = self._buffer[self._at : end].rpartition("\n")
        if newline:
            self._line = self._last_said = ""
        self._line = (self._line + last_line)[:_LONGEST_LINE_START]
        self._last_said = last_line.rstrip()[-1:] or self._last_said
        self._in_word = last_line[-1:].isalnum()
        return self._emit("text", end)

    def _emit(self, kind: PieceKind, end: int) -> bool:
        self._add(kind, self._buffer[self._at : end])
        self._at = min(end, len(self._buffer))
        return True

    def _add(self, kind: PieceKind, text: str = "") -> None:
        """Adds a piece. What follows the script is read only for a `</think>`, and is dropped."""
        if self.end is not None:
            return
        last = self._pieces[-1] if self._pieces else None
        if text and last and last.kind == kind and len(last.text) < _LONGEST_JOINED_PIECE:
            self._pieces[-1] = Piece(kind, last.text + text)
        elif text or kind in ("open", "close", "restart"):
            self._pieces.append(Piece(kind, text))


def _find_any(text: str, start: int, characters: str) -> int:
    return _position(f"[{re.escape(characters)}]", text, start)


def _position(pattern: str, text: str, start: int) -> int:
    """Where `pattern` next matches, or else the end of `text`."""
    found = re.compile(pattern).search(text, start)
    return found.start() if found else len(text)
