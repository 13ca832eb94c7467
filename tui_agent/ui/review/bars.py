"""The rows above and below the diff."""

from tui_agent.base.text.words import plural
from tui_agent.engine import Review, Scope
from tui_agent.ui.theme.palette import BOLD, PLAIN, Palette
from tui_agent.ui.view.diff import count_spans
from tui_agent.ui.view.lines import Line, Span, row, width_of, wrap

SCOPES: tuple[Scope, ...] = ("turn", "conversation", "branch")
_KEYS = (
    ("n p", "hunk"),
    ("← →", "file"),
    ("r R", "revert"),
    ("e", "edit"),
    ("c", "comment"),
    ("Tab", "scope"),
    ("Esc", "close"),
    ("/", "find a file"),
)
_GAP = "  "


def header(review: Review, place: str, width: int, palette: Palette) -> Line:
    """Shows the three scopes, where the cursor is, and how much has changed."""
    tabs: list[Span] = []
    for scope in SCOPES:
        label = scope.capitalize()
        if scope != review.scope:
            tabs.append((f"○ {label}{_GAP}", palette.muted))
        elif review.base:
            tabs.append((f"● {label} since {review.base.name}{_GAP}", palette.accent + BOLD))
        else:
            tabs.append((f"● {label}{_GAP}", palette.accent + BOLD))
    if not review.files:
        return row(tabs, [], width)
    words = (f"{place} · {plural(len(review.files), 'file')} ", palette.muted)
    counts = count_spans([file.diff for file in review.files], palette)
    return row(tabs, [words, *counts], width)


def question(text: str, width: int, palette: Palette) -> list[Line]:
    asked = (f"◆ {text}", palette.warning + BOLD)
    return wrap([asked, (f"{_GAP}y yes · n no", palette.muted)], width)


def key_hints(width: int, palette: Palette, findings: int) -> Line:
    """Lists as many of the keys as fit."""
    hints: list[Span] = []
    sending = [("f", f"send {plural(findings, 'finding')}")] if findings else []
    for keys, meaning in (*sending, *_KEYS):
        hint = [(keys, PLAIN), (f" {meaning}{_GAP}", palette.muted)]
        if width_of([*hints, *hint]) <= width + len(_GAP):
            hints += hint
    return Line(hints)
