"""The result of a tool that gives rows: data for a script, and a bounded text for the model."""

import asyncio
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from tui_agent.base.text.cut import BYTES_PER_TOKEN, prefix
from tui_agent.tools.tool import Caller, Outcome

_BUDGET = 4000
_COUNTED_AT_A_GLANCE = 10  # rows; models miscount more


async def listing(
    value: Any, rows: Iterable[str], summary: str, caller: Caller, *paths: Path
) -> Outcome:
    if caller.is_script:
        return Outcome(value=value, summary=summary, paths=paths)
    whole = await asyncio.to_thread(_masked_start, rows, caller)
    text = await asyncio.to_thread(prefix, whole, caller.budget(_BUDGET))
    if text != whole:
        text += "[There is more. Ask for less, or filter it in a script.]"
    if isinstance(value, list) and len(value) > _COUNTED_AT_A_GLANCE:
        text += f"\n[{summary} in all]"
    return Outcome(text or "Nothing was found.", summary=summary, paths=paths)


def _masked_start(rows: Iterable[str], caller: Caller) -> str:
    """Masks before the cut, but not what lies far beyond it."""
    return caller.mask("\n".join(rows)[: 2 * _BUDGET * BYTES_PER_TOKEN])
