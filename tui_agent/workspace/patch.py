"""Works out the changes that a patch asks for."""

import re
import stat
from collections.abc import Callable
from pathlib import Path

from tui_agent.base.errors import ToolError
from tui_agent.workspace.edit import BOM, line_end, loosely, nearest, with_odd_bytes
from tui_agent.workspace.files import Change, decode, encode, read_if_there, split_lines
from tui_agent.workspace.patch_format import FilePatch, Hunk

Locate = Callable[[str, bool], Path]  # gives a name's path, following a last symlink or not
_WORD_EDGE = r"(?:(?<!\w)|(?!\w))"


class _Planned:
    """The files as they would be after the sections so far."""

    def __init__(self) -> None:
        self.changes: dict[Path, Change] = {}

    def content(self, path: Path) -> bytes | None:
        return self.changes[path].after if path in self.changes else read_if_there(path)

    def put(self, path: Path, after: bytes | None, mode: int | None = None) -> None:
        before = self.changes[path].before if path in self.changes else read_if_there(path)
        self.changes[path] = Change(path, before, after, mode)


def plan(files: list[FilePatch], locate: Locate) -> list[Change]:
    """Gives the changes, and writes nothing."""
    planned = _Planned()
    for file in files:
        _plan_file(file, planned, locate)
    return [change for change in planned.changes.values() if change.before != change.after]


def _plan_file(file: FilePatch, planned: _Planned, locate: Locate) -> None:
    stays = file.action != "Delete" and not file.move_to
    path = locate(file.path, stays)
    if file.move_to and path.is_symlink():
        raise ToolError(f"{file.path} is a symlink. Move it with a command.")
    content = planned.content(path)
    if content is None and file.action != "Add":
        raise ToolError(f"{file.path} does not exist.")
    if content is not None and file.action == "Add":
        raise ToolError(f"{file.path} exists already; update it instead.")
    if file.action == "Delete":
        planned.put(path, None)
        return
    after = encode(_patched(decode(content or b""), file))
    target = locate(file.move_to, True) if file.move_to else path
    if target == path:
        planned.put(path, after)
        return
    if planned.content(target) is not None:
        raise ToolError(f"{file.move_to} exists already, so {file.path} cannot move there.")
    mode = stat.S_IMODE(path.stat().st_mode) if path.exists() else None
    planned.put(path, None)
    planned.put(target, after, mode)


def _patched(text: str, file: FilePatch) -> str:
    """Applies a file's hunks. Its byte-order mark, or its lack of a last line end, stays."""
    mark = BOM if text.startswith(BOM) else ""
    text = text.removeprefix(mark)
    unterminated = bool(text) and not text.endswith("\n")
    if unterminated:
        text += line_end(text, len(text))
    lines = split_lines(text)
    position = 0
    for hunk in file.hunks:
        position = _apply(hunk, lines, position, file)
    result = "".join(lines)
    if unterminated:
        result = re.sub(r"\r?\n\Z", "", result)
    return mark + result


def _apply(hunk: Hunk, lines: list[str], position: int, file: FilePatch) -> int:
    """Changes `lines` in place, and gives the position after the hunk."""
    steps = list(hunk.lines)
    while steps and steps[-1][0] == "":  # a blank line that only separates
        steps.pop()
    old = [text for mark, text in steps if mark != "+"]
    start = _place(hunk, old, lines, position, file.path)
    end = line_end(lines[min(start, len(lines) - 1)]) if lines else "\n"
    found = iter(lines[start : start + len(old)])
    rewritten = []
    for mark, text in steps:
        is_new = mark == "+" or file.action == "Add"
        rewritten.append((mark, text + end if is_new else next(found)))
    removed = "".join(line for mark, line in rewritten if mark == "-")
    added = "".join(line for mark, line in rewritten if mark == "+")
    restored = iter(split_lines(with_odd_bytes(removed, added)))
    fresh = [next(restored) if mark == "+" else line for mark, line in rewritten if mark != "-"]
    lines[start : start + len(old)] = fresh
    return start + len(fresh)


def _place(hunk: Hunk, old: list[str], lines: list[str], position: int, name: str) -> int:
    """The index at which a hunk begins. `old` are the lines that it expects there."""
    anchor_lay_ahead = False
    for anchor in hunk.anchors:
        after_anchor = _after_anchor(anchor, lines, position, name)
        anchor_lay_ahead = after_anchor > position
        position = after_anchor
    if old:
        return _find(old, lines, position, hunk, name, take_first=anchor_lay_ahead)
    if hunk.numbered and lines:
        raise ToolError(
            f"A hunk for {name} has only line numbers to place it. Add a line of context."
        )
    return position if hunk.anchors else len(lines)


def _after_anchor(anchor: str, lines: list[str], position: int, name: str) -> int:
    """The index after an anchor's line.

    An anchor may be only part of its line. It may lie behind `position`, as does a class that an
    earlier hunk is in.
    """
    words = re.compile(_WORD_EDGE + re.escape(loosely(anchor)) + _WORD_EDGE)
    plain = [loosely(line).strip() for line in lines]
    for test in (words.fullmatch, words.match, words.search):
        if hits := [at for at, line in enumerate(plain) if test(line)]:
            return next((at for at in hits if at >= position), hits[-1]) + 1
    similar = nearest("".join(lines), anchor)
    raise ToolError(f"The anchor {anchor!r} is not in {name}.{similar}")


def _find(
    old: list[str], lines: list[str], position: int, hunk: Hunk, name: str, take_first: bool
) -> int:
    """Finds a hunk's lines. Unless `take_first` is set, there must be only one match."""
    wanted = list(map(loosely, old))
    have = list(map(loosely, lines))
    last = len(have) - len(wanted)
    first = position
    if hunk.at_end:
        first = last
    elif hunk.anchors:
        first -= 1  # models often repeat the anchor as context
    starts = (at for at in range(last + 1) if have[at] == wanted[0])
    anywhere = [at for at in starts if have[at : at + len(old)] == wanted]
    hits = [at for at in anywhere if at >= first]
    if not (hits or hunk.anchors or hunk.at_end):
        hits = anywhere
    if not hits:
        where = f"{name} after its anchor" if hunk.anchors else name
        similar = nearest("".join(lines), "\n".join(old))
        raise ToolError(f"A hunk does not match {where}.{similar}")
    if len(hits) > 1 and not take_first:
        numbers = ", ".join(str(at + 1) for at in hits[:20])
        raise ToolError(
            f"A hunk matches {name} at lines {numbers}. "
            "Add context or an @@ anchor, in the file's order."
        )
    return hits[0]
