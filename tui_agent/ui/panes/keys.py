"""Turns Textual's keys, pastes and clicks back into the bytes that an xterm would send."""

import re
from collections.abc import Collection

from textual.events import Key, MouseEvent, MouseMove, MouseScrollDown, MouseScrollUp, MouseUp

_LETTERS = {"up": "A", "down": "B", "right": "C", "left": "D", "home": "H", "end": "F"}
_LOW_FUNCTIONS = {"f1": "P", "f2": "Q", "f3": "R", "f4": "S"}
_NUMBERS = {"insert": 2, "delete": 3, "pageup": 5, "pagedown": 6} | {
    f"f{n}": code for n, code in enumerate((15, 17, 18, 19, 20, 21, 23, 24), 5)
}
_PLAIN = {"enter": "\r", "tab": "\t", "backspace": "\x7f", "escape": "\x1b", "space": " "}
_CONTROLLED = {
    "space": "@", "at": "@", "left_square_bracket": "[", "backslash": "\\", "right_square_bracket": "]",
    "circumflex_accent": "^", "underscore": "_", "slash": "_", "backspace": "H",
}  # fmt: skip
_MODIFIER_BITS = {"shift": 1, "alt": 2, "ctrl": 4}
_WHEEL: dict[type, int] = {MouseScrollUp: 64, MouseScrollDown: 65}
_DRAGS, _ALL_MOVES, _DECIMAL = 1002, 1003, 1006


def key_bytes(key: Key, application_keys: bool) -> bytes:
    *modifiers, name = key.key.split("+")
    code = 1 + sum(_MODIFIER_BITS.get(modifier, 0) for modifier in modifiers)
    if letter := _LETTERS.get(name) or _LOW_FUNCTIONS.get(name):
        plain = f"\x1b{'O' if application_keys or name in _LOW_FUNCTIONS else '['}{letter}"
        return (plain if code == 1 else f"\x1b[1;{code}{letter}").encode()
    if name in _NUMBERS:
        return f"\x1b[{_NUMBERS[name]}{f';{code}' if code > 1 else ''}~".encode()
    if key.key == "shift+tab":
        return b"\x1b[Z"
    base = _CONTROLLED.get(name, name.upper())
    if "ctrl" in modifiers and re.fullmatch(r"[@-_]", base):
        text = chr(ord(base) - 64)
    else:
        text = _PLAIN.get(name) or key.character or (name if len(name) == 1 else "")
    return (f"\x1b{text}" if "alt" in modifiers and text else text).encode(errors="replace")


def paste_bytes(text: str, bracketed: bool) -> bytes:
    data = text.replace("\r\n", "\r").replace("\n", "\r").encode(errors="replace")
    return b"\x1b[200~" + data.replace(b"\x1b", b"") + b"\x1b[201~" if bracketed else data


def mouse_bytes(event: MouseEvent, column: int, row: int, modes: Collection[int]) -> bytes:
    """`modes` are the mouse modes that the program has turned on. `column` and `row` count from zero."""
    is_move = isinstance(event, MouseMove)
    if is_move and not (_ALL_MOVES in modes or (_DRAGS in modes and event.button)):
        return b""
    button = _WHEEL.get(type(event)) or (event.button - 1) % 4 + 32 * is_move
    code = button + 4 * event.shift + 8 * event.meta + 16 * event.ctrl
    released = isinstance(event, MouseUp)
    if _DECIMAL in modes:
        return f"\x1b[<{code};{column + 1};{row + 1}{'m' if released else 'M'}".encode()
    return b"\x1b[M" + bytes(min(32 + number, 255) for number in (code | 3 * released, column + 1, row + 1))
