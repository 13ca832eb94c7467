"""Counts tokens with tiktoken, or estimates on the safe side until its vocabulary is on disk."""

from __future__ import annotations

import os
import re
import threading
from typing import TYPE_CHECKING

from tui_agent.text import vocabulary

if TYPE_CHECKING:
    from tiktoken import Encoding

# tiktoken panics on very long runs of one character, so it gets text in pieces.
_PIECE = 8192
_SHORT_TOKEN = re.compile(rb" ?[a-z]{1,2}|[0-9]{1,3}| {1,4}|.", re.DOTALL)

_loading = threading.Lock()
_loaded: Encoding | None = None


def encoding() -> Encoding | None:
    """Loads on first use, which takes half a second: call it from a thread."""
    global _loaded
    with _loading:
        if _loaded is None and vocabulary.is_whole():
            _loaded = _load()
    return _loaded


def _load() -> Encoding:
    import tiktoken

    # The variable is the only way to tell tiktoken where the file is.
    chosen = os.environ.get("TIKTOKEN_CACHE_DIR")
    os.environ["TIKTOKEN_CACHE_DIR"] = str(vocabulary.path().parent)
    try:
        return tiktoken.get_encoding("o200k_base")
    finally:
        if not chosen:
            del os.environ["TIKTOKEN_CACHE_DIR"]


def estimate(text: str) -> int:
    return _SHORT_TOKEN.subn(b"", text.encode())[1]


def count(text: str) -> int:
    coder = encoding()
    if coder is None:
        return estimate(text)
    return sum(len(coder.encode_ordinary(text[at : at + _PIECE])) for at in range(0, len(text), _PIECE))


def surely_fits(text: str, budget: int) -> bool:
    """A token is at least a byte, so short text needs no tokenizer."""
    return len(text) <= budget and len(text.encode()) <= budget
