"""Turns Textual's keys back into the bytes that an xterm would send."""

import re

from textual.events import Key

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
