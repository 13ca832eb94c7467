"""Finds the instructions that the user and the project have written. These functions block.

Those of the user, and of each folder from the repository's root down to the workspace, go into
the system prompt. Those of other folders, and rules that name their `paths`, wait until the model
touches a file that they cover.
"""

import os
import re
from collections.abc import Iterable
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from tui_agent.base.errors import ConfigError
from tui_agent.base.folders import claude_folder, codex_folder, config_folder
from tui_agent.base.paths import without_braces
from tui_agent.settings.markdown_files import MarkdownReader, markdown_under
from tui_agent.settings.user_files import Findings

_CLAUDES_NAMES = ("CLAUDE.md", ".claude/CLAUDE.md", ".claude/AGENTS.md", "CLAUDE.local.md")
_CODE = re.compile(r"(?ms)^ *```.*?^ *```|`[^`\n]*`")
_CODE_OR_COMMENT = re.compile(r"(?ms)(^ *```.*?(?:^ *```|\Z))|(^<!--(?:(?!<!--).)*?-->\n?)")
_IMPORT = re.compile(r"(?<!\S)@(\S*\w)")
_DEEPEST_IMPORT = 20


class Instruction(Struct, frozen=True):
    """The text of one file of instructions."""

    path: Path
    text: str

    @property
    def heading(self) -> str:
        return f'<instructions from="{self.path}">'

    def __str__(self) -> str:
        return f"{self.heading}\n{self.text}\n</instructions>"


class PathRule(Struct, frozen=True):
    """Instructions for the files under `folder` that match one of `patterns`."""

    instruction: Instruction
    folder: Path
    patterns: tuple[str, ...]

    def covers_any(self, paths: Iterable[Path]) -> bool:
        from pathspec import GitIgnoreSpec

        try:
            spec = GitIgnoreSpec.from_lines(without_braces(self.patterns))
        except (ValueError, re.error):
            return True  # better too early than never
        inside = (path for path in paths if path.is_relative_to(self.folder))
        return any(spec.match_file(path.relative_to(self.folder)) for path in inside)


class InstructionCollector:
    """Collects instructions in order, each file once."""

    def __init__(self, already_read: Iterable[Instruction] = ()) -> None:
        self.instructions: list[Instruction] = []
        self.path_rules: list[PathRule] = []
        self._seen = {os.path.realpath(instruction.path) for instruction in already_read}
        self._followed = set(self._seen)  # the files whose imports have been read

    def add_users_own(self, reader: MarkdownReader, root: Path) -> None:
        self._add_beside(reader, config_folder(), ["CLAUDE.md"])
        self._add_beside(reader, codex_folder(), [])
        self._add_file(reader, claude_folder() / "CLAUDE.md", _DEEPEST_IMPORT)
        self._add_rules(reader, claude_folder() / "rules", root)

    def add_folder(self, reader: MarkdownReader, folder: Path) -> None:
        self._add_beside(reader, folder, _CLAUDES_NAMES)
        self._add_rules(reader, folder / ".claude/rules", folder)

    def _add_beside(self, reader: MarkdownReader, folder: Path, names: Iterable[str]) -> None:
        """Adds a folder's AGENTS.md, or its override, and then Claude Code's files."""
        override = folder / "AGENTS.override.md"
        usual = folder / "AGENTS.md"
        if _has_text(override) and _has_text(usual):
            reader.findings.remarks.append(f"{usual} is not read, since {override} is.")
        self._add_file(reader, override if _has_text(override) else usual, hops=0)
        for name in names:
            self._add_file(reader, folder / name, _DEEPEST_IMPORT)
        for each in self.instructions:
            if each.path == usual and self._has_unread_import(each):
                reader.findings.note_unsupported(usual, ["@ imports in AGENTS.md"])

    def _has_unread_import(self, source: Instruction) -> bool:
        return any(
            os.path.isfile(path) and os.path.realpath(path) not in self._seen
            for path in _imports(source)
        )

    def _add_file(self, reader: MarkdownReader, path: Path, hops: int) -> None:
        """Adds a file, and what it imports by at most `hops` steps."""
        if not _has_text(path) or os.path.realpath(path) in self._followed:
            return
        is_new = self._is_new(path)
        try:
            # What is wrong with a file is said at its first reading.
            text = (reader if is_new else replace(reader, findings=Findings())).text(path)
        except ConfigError as error:
            if is_new:
                reader.findings.problems.append(f"Instructions skipped: {error}")
            return
        is_copy = any(each.text == text for each in self.instructions if _is_beside(each, path))
        if hops:  # Claude Code's comments are for people
            text = _CODE_OR_COMMENT.sub(r"\1", text).strip()
        if is_new and not is_copy:
            self.instructions.append(Instruction(path, text))
        if hops:
            self._add_imports(reader, Instruction(path, text), hops)

    def _add_imports(self, reader: MarkdownReader, source: Instruction, hops: int) -> None:
        self._followed.add(os.path.realpath(source.path))
        for path in _imports(source):
            self._add_file(reader, path, hops - 1)

    def _add_rules(self, reader: MarkdownReader, rules_folder: Path, folder: Path) -> None:
        for path in filter(self._is_new, markdown_under(rules_folder)):
            try:
                document = reader.document(path, used=("paths", "description"))
            except ConfigError as error:
                reader.findings.problems.append(f"Instructions skipped: {error}")
                continue
            instruction = Instruction(path, document.body)
            if patterns := document.items("paths"):
                self.path_rules.append(PathRule(instruction, folder, tuple(patterns)))
            else:
                self.instructions.append(instruction)
                self._add_imports(reader, instruction, _DEEPEST_IMPORT)

    def _is_new(self, path: Path) -> bool:
        target = os.path.realpath(path)
        if target in self._seen:
            return False
        self._seen.add(target)
        return True


def _imports(source: Instruction) -> list[Path]:
    names = _IMPORT.findall(_CODE.sub("", source.text))
    return [source.path.parent / os.path.expanduser(name) for name in names]


def _has_text(path: Path) -> bool:
    return os.path.isfile(path) and path.stat().st_size > 0


def _is_beside(instruction: Instruction, path: Path) -> bool:
    return instruction.path.parent == path.parent
