"""Works out an edit's new text.

Nothing outside the matched span changes, nor any line in it that the edit leaves the same.
"""

import difflib
import itertools
import re
from collections.abc import Sequence

from tui_agent.base.errors import ToolError
from tui_agent.base.text.visible import encodable
from tui_agent.workspace.files import decode, split_lines

BOM = "\ufeff"
# Characters that models take for one another when they copy text. The first of each is the plain.
_ALIKE = ("'‘’‚‛", '"“”„‟', "-‐‑‒–—−", " \u00a0\u2007\u202f")
_PLAIN = str.maketrans({odd: group[0] for group in _ALIKE for odd in group[1:]})
# A byte that is not UTF-8, and the character that a model sees in its place.
_ODD = "[\ufffd\udc80-\udcff]"
_CLASSES = {member: f"[{re.escape(group)}]" for group in _ALIKE for member in group}
_CLASSES["\ufffd"] = _ODD
_ODD_BYTE = re.compile("[\udc80-\udcff]")
_NOT_ASCII = re.compile("[^\x00-\x7f\udc80-\udcff]")
_MOST_MATCHES = 20
_COMPARED_LINES = 20_000
_COMPARED_WIDTH = 300
_SHOWN_LINES = 30


def loosely(line: str) -> str:
    """A line without the differences that a match forgives."""
    return encodable(line).translate(_PLAIN).rstrip()


def line_end(text: str, position: int = 0) -> str:
    """The end of the line at `position`, or of the last line that has one."""
    at = text.find("\n", position)
    if at < 0:
        at = text.rfind("\n")
    return "\r\n" if at > 0 and text[at - 1] == "\r" else "\n"


def replace(text: str, old: str, new: str, replace_all: bool = False) -> str:
    """Replaces `old`, which must match exactly once unless `replace_all` is set."""
    if not old:
        raise ToolError(
            "`old` is empty. To add text, give the line before it as `old`, "
            "and that line with your text as `new`."
        )
    if old == new:
        raise ToolError("`old` and `new` are the same, so there is nothing to change.")
    pattern = next((pattern for pattern in _patterns(old) if pattern.search(text)), None)
    if pattern is None:
        raise ToolError(f"`old` is not in the file.{nearest(text, old)}")
    if not replace_all:
        _refuse_ambiguity(pattern, text)
    if "\r" in old and old in text:  # the caller spelled the line ends out, and means them
        return text.replace(old, new)

    def rewrite(match: re.Match[str]) -> str:
        return _keeping_lines(match[0], old, new, line_end(text, match.start()))

    return pattern.sub(rewrite, text)


def _patterns(old: str) -> tuple[re.Pattern[str], re.Pattern[str]]:
    """One pattern that forgives line ends, and one that forgives spaces and marks too."""
    lines = old.replace("\r\n", "\n").split("\n")
    exact = r"\r?\n".join(map(re.escape, lines))
    loose = r"[ \t]*\r?\n".join(map(_loose_line, lines))
    last = lines[-1]
    if last.endswith((" ", "\t")) and last.strip():
        loose += r"[ \t]*(?=\r?\n|\Z)"
    elif last.endswith((" ", "\t")):  # the start of the next line's indent, which must be there
        loose = exact
    return re.compile(exact), re.compile(loose)


def _loose_line(line: str) -> str:
    return "".join(_CLASSES.get(char) or re.escape(char) for char in line.rstrip(" \t"))


def _refuse_ambiguity(pattern: re.Pattern[str], text: str) -> None:
    # By their ends, since a match that begins with a line end can also begin inside it.
    starts: dict[int, int] = {}
    match = pattern.search(text)
    while match and len(starts) < _MOST_MATCHES:
        starts.setdefault(match.end(), match.start())
        match = pattern.search(text, match.start() + 1)
    if len(starts) > 1:
        lines = ", ".join(str(text.count("\n", 0, start) + 1) for start in starts.values())
        raise ToolError(
            f"`old` matches more than once, at lines {lines}. To change every match, send "
            "replace_all=true. To change one, put more of its line into `old`."
        )


def _keeping_lines(found: str, old: str, new: str, end: str) -> str:
    """Gives `new`, but a line that is the same in `old` keeps the bytes that `found` has for it."""
    old_lines = split_lines(old.replace("\r\n", "\n"))
    new_lines = split_lines(new.replace("\r\n", "\n"))
    found_lines = split_lines(found)
    fresh = [line.replace("\n", end) for line in new_lines]
    if len(found_lines) != len(old_lines):
        return with_odd_bytes(found, "".join(fresh))
    parts = []
    opcodes = difflib.SequenceMatcher(None, old_lines, new_lines).get_opcodes()
    for kind, start, stop, new_start, new_stop in opcodes:
        part = "".join(found_lines[start:stop])
        if kind != "equal":
            part = with_odd_bytes(part, "".join(fresh[new_start:new_stop]))
        parts.append(part)
    return "".join(parts)


def with_odd_bytes(replaced: str, fresh: str) -> str:
    """Puts back the bytes that are not UTF-8, where the model wrote the U+FFFD that it saw."""
    odd = re.findall(_ODD, replaced)
    if "\ufffd" not in fresh or set(odd) <= {"\ufffd"}:
        return fresh
    if fresh.count("\ufffd") != len(odd):
        raise ToolError(
            "These lines hold bytes that are not UTF-8, which would be lost. Edit around them."
        )
    pieces = zip(fresh.split("\ufffd"), [*odd, ""], strict=True)
    return "".join(itertools.chain.from_iterable(pieces))


def refuse_second_encoding(name: str, before: bytes, after: bytes) -> None:
    """Raises if an edit would put UTF-8 into a file that stays in another encoding."""
    if before.isascii():
        return
    old = decode(before)
    new = decode(after)
    old_count = len(_NOT_ASCII.findall(old))
    is_utf8 = len(_ODD_BYTE.findall(old)) <= old_count  # or so it is for the most part
    if not is_utf8 and _ODD_BYTE.search(new) and len(_NOT_ASCII.findall(new)) > old_count:
        raise ToolError(
            f"{name} is not UTF-8 (perhaps cp1252), and this edit would add UTF-8 to it. "
            "Write ASCII, or use a script's open(path, encoding=...)."
        )


def in_style_of(existing: str, content: str) -> str:
    """Gives `content` the byte-order mark, line ends and odd bytes of the file that it replaces."""
    mark = BOM if existing.startswith(BOM) else ""
    existing = existing.removeprefix(mark)
    content = content.removeprefix(mark)
    if "\r\n" in content:  # the caller spelled the line ends out, and means them
        return mark + content
    lines = existing.count("\n")
    crlf_lines = existing.count("\r\n")
    end = "\r\n" if crlf_lines * 2 > lines else "\n"
    if 0 < crlf_lines < lines or encodable(existing) != existing:
        return mark + _keeping_lines(existing, encodable(existing), content, end)
    return mark + content.replace("\n", end)


def nearest(text: str, wanted: str) -> str:
    """The numbered lines of `text` that are most like `wanted`, as the end of an error message."""
    lines = text.split("\n")
    stripped = [line.strip()[:_COMPARED_WIDTH] for line in lines[:_COMPARED_LINES]]
    sought = [line.strip() for line in wanted.strip("\n").split("\n")]
    longest = max(sought, key=len)
    close = difflib.get_close_matches(longest[:_COMPARED_WIDTH], set(stripped), n=1, cutoff=0.5)
    if not close and len(lines) > _SHOWN_LINES:
        return " Nothing like it is there either; read the file again."
    if not close:
        return f" The whole file:\n{_numbered(split_lines(text), 1)}"
    offset = sought.index(longest)
    starts = [max(at - offset, 0) for at, line in enumerate(stripped) if line == close[0]]
    start = max(starts, key=lambda at: _agreement(stripped[at : at + len(sought)], sought))
    shown = lines[start : start + min(len(sought), _SHOWN_LINES)]
    return f" The nearest lines:\n{_numbered(shown, start + 1)}"


def _numbered(lines: Sequence[str], first: int) -> str:
    shown = (line.rstrip("\r\n")[:_COMPARED_WIDTH] for line in lines)
    return "\n".join(f"{number}\t{line}" for number, line in enumerate(shown, first))


def _agreement(lines: Sequence[str], sought: Sequence[str]) -> int:
    return sum(line == other for line, other in zip(lines, sought, strict=False))
