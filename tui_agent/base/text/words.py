"""Puts counts, lists and times into words."""

import time
from collections.abc import Sequence

from tui_agent.base.text.visible import one_line


def plural(count: int, noun: str) -> str:
    """Writes a count with its noun, as in `1 file` or `2 matches`."""
    if count == 1:
        return f"1 {noun}"
    ending = "es" if noun.endswith("ch") else "s"
    return f"{count:,} {noun}{ending}"


def first_of(names: Sequence[str], most: int, width: int = 200) -> str:
    """Lists at most `most` names on one line, each cut to `width`, and counts the rest."""
    listed = ", ".join(one_line(name, width) for name in names[:most])
    return f"{listed} and {len(names) - most:,} more" if len(names) > most else listed


def duration(seconds: float) -> str:
    """Writes a length of time in its two largest units, as in `3 min 20 s`."""
    minutes, rest = divmod(int(seconds), 60)
    if minutes >= 60:
        return f"{minutes // 60} h {minutes % 60} min"
    return f"{minutes} min {rest} s" if minutes else f"{rest} s"


def clock_time(moment: float) -> str:
    """Writes seconds since 1970 in local time: `15:04`, or `15:04 on 2 Jan` for another day."""
    local = time.localtime(moment)
    clock = time.strftime("%H:%M", local)
    if local[:3] == time.localtime()[:3]:
        return clock
    return f"{clock} on {local.tm_mday} {time.strftime('%b', local)}"
