"""What the model is told when the user makes the files and its messages disagree."""

from collections.abc import Sequence

from tui_agent.base.text.visible import one_line
from tui_agent.base.text.words import first_of, plural
from tui_agent.history.entries import ChangeSummary, Entry
from tui_agent.history.spans import summaries_in

_MOST_LISTED = 20


def reverted(path: str, hunk: str | None) -> str:
    if hunk is None:
        return f"The user reverted your changes to {path}."
    return f"The user reverted one hunk of your changes to {path}: {hunk}"


def revert_taken_back(paths: Sequence[str]) -> str:
    return f"The user took back their revert of {first_of(paths, _MOST_LISTED)}."


def spared(paths: Sequence[str]) -> str:
    """News of what an undo left as it was. It is empty if there was none."""
    if not paths:
        return ""
    kept = first_of(paths, _MOST_LISTED)
    return f"The user undid some of your work, but kept these as they were: {kept}."


def files_restored(paths: Sequence[str], request: str) -> str:
    """News of files that went back while the messages stayed. It is empty if there were none."""
    if not paths:
        return ""
    return (
        "The user put these files back as they were before the message "
        f'"{one_line(request)}": {first_of(paths, _MOST_LISTED)}.'
    )


def files_kept(dropped: Sequence[Entry]) -> str:
    """News of turns that went while their changes stayed. It is empty if they made none."""
    changes = sum(summaries_in(dropped), ChangeSummary())
    if not changes.files:
        return ""
    return (
        "The user took back some later messages, but kept the changes that those led to, "
        f"in {plural(changes.files, 'file')}, among them {', '.join(changes.paths[:_MOST_LISTED])}."
    )
