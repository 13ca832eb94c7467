"""Turns Textual's keys, pastes and clicks back into the bytes that an xterm would send."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING

from textual.events import Key, MouseEvent, MouseMove, MouseScrollDown, MouseScrollUp, MouseUp

if TYPE_CHECKING:
    from tui_agent.terminal.emulator import MouseModes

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
_NO_BUTTON, _MOVED = 3, 32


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


def mouse_bytes(event: MouseEvent, column: int, row: int, mouse: MouseModes) -> bytes:
    """`column` and `row` count from zero."""
    is_move, is_release = isinstance(event, MouseMove), isinstance(event, MouseUp)
    if is_move and not (mouse.moves or (mouse.drags and event.button)):
        return b""
    button = _WHEEL.get(type(event)) or (event.button - 1 if event.button else _NO_BUTTON)
    flags = _MOVED * is_move + 4 * event.shift + 8 * event.meta + 16 * event.ctrl
    if mouse.decimal:
        return f"\x1b[<{button + flags};{column + 1};{row + 1}{'m' if is_release else 'M'}".encode()
    numbers = ((_NO_BUTTON if is_release else button) + flags, column + 1, row + 1)
    return b"\x1b[M" + bytes(min(32 + number, 255) for number in numbers)
