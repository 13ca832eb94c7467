"""Gives a model back the skills that it was following, once making room has taken their text."""

import asyncio
from collections.abc import Callable, Iterable, Sequence

from tui_agent.base.text.app_tags import wrapped
from tui_agent.history.entries import Compaction, Entry, Shortening
from tui_agent.history.journal import Journal
from tui_agent.loop.messages import AssistantMessage, Message, ToolResult, UserMessage
from tui_agent.settings.skills import Skill

_CHARACTERS_PER_TOKEN = 3
_SHARE_OF_WINDOW = 8  # skills may take an eighth


class SkillKeeper:
    """The source of that news, for one agent. `window` gives its model's, in tokens."""

    def __init__(
        self, skills: Iterable[Skill], journal: Journal, window: Callable[[], int]
    ) -> None:
        self._skills = [skill for skill in skills if not skill.is_command]
        self._journal = journal
        self._window = window

    async def __call__(self, context: Sequence[Message]) -> list[str]:
        """Tells of each skill that was used and is no longer in `context`, the latest first."""
        entries = self._journal.entries
        if not (self._skills and _has_just_made_room(entries)):
            return []
        room = self._window() // _SHARE_OF_WINDOW * _CHARACTERS_PER_TOKEN
        told = []
        for skill in await asyncio.to_thread(_used, self._skills, entries[:]):
            heading = f"You used the skill in {skill.path}."
            if any(_holds(message, skill, heading) for message in context):
                continue
            if len(skill.body) > room:
                told.append(f"{heading} Read it again if it still applies.")
            else:
                room -= len(skill.body)
                body = wrapped("skill", skill.body)
                told.append(f"{heading} Follow it where it still applies.\n{body}")
        return told


def _has_just_made_room(entries: Sequence[Entry]) -> bool:
    kinds = (Compaction, Shortening, AssistantMessage)
    latest = next((entry for entry in reversed(entries) if isinstance(entry, kinds)), None)
    return isinstance(latest, Compaction | Shortening)


def _used(skills: Sequence[Skill], entries: Sequence[Entry]) -> list[Skill]:
    """The skills that the user named, or whose file a call was about, the latest first."""
    failed = {each.call_id for each in entries if isinstance(each, ToolResult) and each.failed}
    used = []
    for entry in reversed(entries):
        if isinstance(entry, UserMessage):
            used += [each for each in skills if f'<skill name="{each.name}">' in entry.attached]
        elif isinstance(entry, AssistantMessage):
            calls = str([call.parse_or_empty() for call in entry.calls if call.id not in failed])
            used += [each for each in skills if "/".join(each.path.parts[-2:]) in calls]
    return list(dict.fromkeys(used))


def _holds(message: Message, skill: Skill, heading: str) -> bool:
    """Whether a message has the skill's text, perhaps with line numbers, or its news."""
    text = message.content if isinstance(message, UserMessage) else message.text
    # A line with a placeholder was filled in.
    lines = [line for line in skill.body.splitlines() if line.strip() and "$" not in line]
    return heading in text or (bool(lines) and all(line in text for line in lines))
