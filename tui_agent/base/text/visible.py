"""Makes outside text harmless to print, and always encodable."""

import re

# C0 and C1 controls but tab and newline, the marks that reorder text, and undecodable bytes.
_HIDDEN = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
_SURROGATES = re.compile("[\ud800-\udfff]")
_COLOUR = re.compile(r"\x1b\[[0-9;:]*[mK]")


def _picture(match: re.Match[str]) -> str:
    code = ord(match[0])
    if code < 0x20:
        return chr(0x2400 + code)
    if code == 0x7F:
        return "␡"
    if 0xD800 <= code <= 0xDFFF:
        return "\ufffd"
    return f"<U+{code:04X}>"


def visible(text: str) -> str:
    """Shows each control character as a symbol. Newlines and tabs stay."""
    return _HIDDEN.sub(_picture, text)


def without_colour(text: str) -> str:
    return _COLOUR.sub("", text)


def one_line(text: str, limit: int = 200) -> str:
    """Makes text fit for a title or a row."""
    line = visible(text.strip()[: limit + 1]).replace("\n", " ⏎ ").replace("\t", " ")
    return line if len(line) <= limit else line[: limit - 1] + "…"


def encodable(text: str) -> str:
    """Replaces bytes that were not UTF-8, so that the text can go into JSON."""
    return text if text.isascii() else _SURROGATES.sub("\ufffd", text)
