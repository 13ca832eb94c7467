"""Short labels that stand in a draft for long pastes and images.

A chip is ordinary text in the composer, so undo and wrapping need to know nothing of it. It is
recognised by its exact label, and replaced with what it stands for when the draft is read.
"""

import re
from collections.abc import Iterator
from pathlib import Path

from tui_agent.base.text.words import plural

_LABEL = re.compile(r"\[(?:Paste|Image) \d+[^][]*\]")
_MOST_LINES = 10  # a paste within both limits stays text
_MOST_CHARACTERS = 2000


def is_long(text: str) -> bool:
    return len(text) > _MOST_CHARACTERS or len(text.splitlines()) > _MOST_LINES


class Chips:
    def __init__(self) -> None:
        self._contents: dict[str, str] = {}  # kept for good, since an undo can bring any back

    def add_paste(self, text: str) -> str:
        """Makes a chip for a paste, and returns its label."""
        lines = len(text.splitlines())
        size = plural(lines, "line") if lines > 1 else plural(len(text), "character")
        return self._add(f"[Paste {len(self._contents) + 1}: {size}]", text)

    def add_image(self, path: Path) -> str:
        """Makes a chip that attaches an image file, and returns its label."""
        return self._add(f"[Image {len(self._contents) + 1}]", f'@"{path}"')

    def expand(self, text: str) -> str:
        """Replaces each chip with what it stands for."""
        if not self._contents:
            return text
        return _LABEL.sub(lambda label: self._contents.get(label[0], label[0]), text)

    def find(self, line: str) -> Iterator[tuple[int, int]]:
        """Gives the first column of each chip in a line, and the one after its last."""
        if self._contents:
            for label in _LABEL.finditer(line):
                if label[0] in self._contents:
                    yield label.span()

    def _add(self, label: str, contents: str) -> str:
        self._contents[label] = contents
        return label
