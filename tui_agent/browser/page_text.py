"""Puts a page into words for the model: whole at first, and from then on what has changed."""

import re
from collections import Counter

from tui_agent.base.text.app_tags import wrapped
from tui_agent.base.text.cut import prefix
from tui_agent.base.text.visible import one_line, visible
from tui_agent.base.text.words import plural
from tui_agent.browser.protocol import Sight

_REF = re.compile(r"\[ref=(\w+)\]")
_NOISE = " [cursor=pointer]"  # on every link and button
_LONGEST_ADDRESS = 300


class PageText:
    """Remembers the page as it was last told."""

    def __init__(self) -> None:
        self._address = ""
        self._lines: list[str] = []

    def element(self, target: str) -> str:
        """Names the element that a ref stands for, such as `button "Save"`."""
        line = next((line for line in self._lines if f"[ref={target}]" in line), "")
        return one_line(line.partition(" [")[0].lstrip(" -'"), 60)

    def tell(self, sight: Sight, whole: bool, budget: int | None) -> str:
        """Gives the events, and then the page or its changes. It may block, to count tokens."""
        parts = notes(sight)
        if sight.tree is None:
            self._address = ""
            parts.append("No page is open.")
        else:
            parts += self._page(sight, sight.tree, whole)
        text = visible("\n".join(parts))
        if budget and (kept := prefix(text, budget)) != text:
            more = plural(text.count("\n", len(kept)) + 1, "more line")
            text = f"{kept.rstrip()}\n[{more}. browser.snapshot() gives all, to filter.]"
        return wrapped("page", text) if text else ""

    def _page(self, sight: Sight, tree: str, whole: bool) -> list[str]:
        address = f"{one_line(sight.url, _LONGEST_ADDRESS)} {one_line(sight.title)}".strip()
        lines = tree.replace(_NOISE, "").split("\n")
        heading = [address] if address != self._address else []
        changes = _changes(self._lines, lines)
        self._address = address
        self._lines = lines
        if whole or changes is None or len(changes) > len(lines):
            return [address, *lines]
        return heading + changes


def notes(sight: Sight) -> list[str]:
    """Gives what has happened, with each further line indented so that it starts no note."""
    return ["Note: " + visible(event).replace("\n", "\n ") for event in sight.events]


def failure(sight: Sight) -> str:
    """Says why an action failed, with what happened meanwhile."""
    headline, *details = visible(sight.error).split("\n")
    details += notes(sight)
    return "\n".join([headline, wrapped("page", "\n".join(details))]) if details else headline


def _changes(old: list[str], new: list[str]) -> list[str] | None:
    """Gives the lines that differ, or None if the others have changed their order."""
    added, kept = _split(new, old)
    removed, kept_before = _split(old, new)
    if kept != kept_before:
        return None
    changed_refs = {ref for line in added for ref in _REF.findall(line)}
    gone = [line for line in removed if changed_refs.isdisjoint(_REF.findall(line))]
    sections = {"New or changed:": added, "Gone:": gone}
    return [line for title, lines in sections.items() if lines for line in (title, *lines)]


def _split(lines: list[str], others: list[str]) -> tuple[list[str], list[str]]:
    """Parts `lines` into those that `others` lacks, and those that it has."""
    left = Counter(others)
    lacked: list[str] = []
    shared: list[str] = []
    for line in lines:
        (shared if left[line] > 0 else lacked).append(line)
        left[line] -= 1
    return lacked, shared
