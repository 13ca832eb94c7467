"""Gathers what has been written for agents: instructions, skills, commands and subagents.

These functions block.
"""

import contextlib
import os
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from msgspec.structs import replace

from tui_agent.base.errors import ConfigError
from tui_agent.base.folders import claude_folder, codex_folder, project_root
from tui_agent.settings.instructions import Instruction, InstructionCollector, PathRule
from tui_agent.settings.markdown_files import MarkdownReader, markdown_under
from tui_agent.settings.skills import Skill, read_command, read_skill
from tui_agent.settings.subagents import NamedSubagent, read_subagent
from tui_agent.settings.user_files import Findings

INIT_PROMPT = (
    "Draft an AGENTS.md at the root of this workspace, or improve the one that is there. "
    "First look at the project: its README, build files, CI, layout and recent commits. "
    "Keep it under 60 lines, with only what a coding agent could not guess: the commands to "
    "build, test and lint (try them), the layout, the conventions and the traps."
)
# A dependency's instructions are for its own developers, and nobody here has vouched for them.
_INSTALLED = frozenset(("node_modules", "site-packages", ".git"))


class Guidance(Findings):
    """All that was found, and what could not be used."""

    root: Path = Path()  # of the project
    instructions: list[Instruction] = []
    skills: dict[str, Skill] = {}  # commands too
    subagents: dict[str, NamedSubagent] = {}
    path_rules: list[PathRule] = []
    folders: set[Path] = set()  # those that have been read
    project_reader: MarkdownReader | None = None

    def skill(self, name: str) -> Skill | None:
        """The skill or command that `/name` means. A skill also answers to its folder's name."""
        skills = (each for each in reversed(self.skills.values()) if not each.is_command)
        by_folder = (each for each in skills if each.path.parent.name == name)
        return self.skills.get(name) or next(by_folder, None)

    def instructions_for(self, paths: Sequence[Path], findings: Findings) -> list[Instruction]:
        """The instructions that cover these files or folders, and are not in the system prompt."""
        reader = self.project_reader
        if reader is None or reader.root is None:
            return []
        folders: set[Path] = set()
        for nearest in {path if path.is_dir() else path.parent for path in paths}:
            folders.update(_folders_down_to(nearest, reader.root))
        collector = InstructionCollector(already_read=self.instructions)
        for folder in sorted(folders - self.folders):
            if _INSTALLED.isdisjoint(folder.relative_to(reader.root).parts):
                collector.add_folder(replace(reader, findings=findings), folder)
                if os.path.isdir(skills := folder / ".claude/skills"):
                    findings.problems.append(
                        f"The skills in {skills} are used only when you start in {folder}."
                    )
        rules = (*self.path_rules, *collector.path_rules)
        covering = [rule.instruction for rule in rules if rule.covers_any(paths)]
        return collector.instructions + covering


def read_guidance(workspace: Path, is_secret: Callable[[Path], bool]) -> Guidance:
    """Reads the user's files, then the project's from its root down. The nearest name wins."""
    root = project_root(workspace)
    guidance = Guidance(root=root)
    users_reader = MarkdownReader(guidance)
    project_reader = MarkdownReader(guidance, root, is_secret)
    guidance.project_reader = project_reader

    collector = InstructionCollector()
    collector.add_users_own(users_reader, root)
    _add_commands(guidance, users_reader, codex_folder() / "prompts")
    _add_skills(guidance, users_reader, codex_folder() / "skills")
    _add_claude_folder(guidance, users_reader, claude_folder(), workspace)
    _add_skills(guidance, users_reader, Path.home() / ".agents/skills")
    for folder in _folders_down_to(workspace, root):
        guidance.folders.add(folder)
        collector.add_folder(project_reader, folder)
        if folder != Path.home():
            _add_skills(guidance, project_reader, folder / ".codex/skills")
            _add_claude_folder(guidance, project_reader, folder / ".claude", workspace)
            _add_skills(guidance, project_reader, folder / ".agents/skills")
    guidance.instructions = collector.instructions
    guidance.path_rules = collector.path_rules
    return guidance


def _folders_down_to(folder: Path, root: Path) -> list[Path]:
    return [each for each in (*reversed(folder.parents), folder) if each.is_relative_to(root)]


def _add_claude_folder(
    guidance: Guidance, reader: MarkdownReader, folder: Path, workspace: Path
) -> None:
    _add_commands(guidance, reader, folder / "commands")
    _add_skills(guidance, reader, folder / "skills")
    for path in markdown_under(folder / "agents"):
        if path.stem.upper() == "README":
            continue
        with _reporting(guidance, "Subagent"):
            subagent = read_subagent(reader, path, workspace)
            guidance.subagents[subagent.name] = subagent


def _add_commands(guidance: Guidance, reader: MarkdownReader, folder: Path) -> None:
    for path in markdown_under(folder):
        with _reporting(guidance, "Command"):
            _add(guidance, read_command(reader, path, folder, guidance.root))


def _add_skills(guidance: Guidance, reader: MarkdownReader, folder: Path) -> None:
    for path in markdown_under(folder, marker="SKILL.md"):
        with _reporting(guidance, "Skill"):
            _add(guidance, read_skill(reader, path, guidance.root))


def _add(guidance: Guidance, skill: Skill) -> None:
    other = guidance.skills.get(skill.name)
    if other and other.body != skill.body:
        guidance.remarks.append(f"{other.path} is not used, since {skill.path} has its name.")
    guidance.skills[skill.name] = skill


@contextlib.contextmanager
def _reporting(findings: Findings, kind: str) -> Iterator[None]:
    """Reports a file that cannot be used, and goes on to the next."""
    try:
        yield
    except ConfigError as error:
        findings.problems.append(f"{kind} skipped: {error}")
