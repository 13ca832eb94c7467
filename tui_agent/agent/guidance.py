"""What the user has written for agents: instructions and skills. These functions block."""

import os
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from msgspec import Struct

from tui_agent.agent.user_files import read_text
from tui_agent.errors import ConfigError
from tui_agent.folders import config_folder
from tui_agent.safety.boundary import real
from tui_agent.workspace.git import repository_root

LARGEST_FILE = 64_000
_FRONT_MATTER = re.compile(r"\s*---[ \t]*\n(.*?)\n---[ \t]*(?:\n|\Z)(.*)", re.DOTALL)

INIT_PROMPT = (
    "Draft an AGENTS.md at the root of this workspace, or improve the one that is there. First look at the project: "
    "its README, build files, CI, layout and recent commits. Keep it under 60 lines, with only what a coding agent "
    "could not guess: the commands to build, test and lint (try them), the layout, the conventions and the traps."
)


class Skill(Struct, frozen=True):
    name: str
    description: str
    path: Path
    body: str

    def prompt(self, arguments: str) -> str:
        body = self.body.replace("$ARGUMENTS", arguments)
        return f'Follow this skill. Its files are in {self.path.parent}.\n<skill name="{self.name}">\n{body}\n</skill>'


@dataclass
class Guidance:
    instructions: list[tuple[Path, str]] = field(default_factory=list)
    skills: dict[str, Skill] = field(default_factory=dict)
    problems: list[str] = field(default_factory=list)


def read_guidance(workspace: Path, is_secret: Callable[[Path], bool]) -> Guidance:
    root = repository_root(workspace) or workspace
    project = [folder for folder in (*reversed(workspace.parents), workspace) if folder.is_relative_to(root)]
    found = Guidance()

    def read(path: Path, users_own: bool) -> str:
        # A repository must not be able to send a file from elsewhere to the model by linking to it.
        if not users_own and (is_secret(real(path)) or not real(path).is_relative_to(root)):
            raise ConfigError(f"{path} leads out of the project.")
        if path.stat().st_size > LARGEST_FILE:
            raise ConfigError(f"{path} is past the limit of {LARGEST_FILE // 1000} kB. Shorten it.")
        return read_text(path).strip()

    for folder in (config_folder(), *project):
        for path in [folder / name for name in ("AGENTS.md", "CLAUDE.md") if os.path.isfile(folder / name)][:1]:
            try:
                found.instructions.append((path, read(path, users_own=folder == config_folder())))
            except ConfigError as error:
                found.problems.append(f"Instructions skipped: {error}")
    for folder in dict.fromkeys((Path.home(), *project)):  # the nearest wins
        for path in _skill_files(folder):
            try:
                skill = _parse_skill(path, read(path, users_own=folder == Path.home()))
                found.skills[skill.name] = skill
            except ConfigError as error:
                found.problems.append(f"Skill skipped: {error}")
    return found


def _skill_files(folder: Path) -> Iterator[Path]:
    for owner in (".claude", ".agents"):
        yield from filter(os.path.isfile, sorted((folder / owner / "skills").glob("*/SKILL.md")))


def _parse_skill(path: Path, text: str) -> Skill:
    import yaml

    if (parts := _FRONT_MATTER.fullmatch(text)) is None:
        raise ConfigError(f"{path} must start with front matter between two lines of ---.")
    try:
        front = yaml.safe_load(parts[1])
    except (yaml.YAMLError, ValueError, RecursionError) as error:
        raise ConfigError(f"{path} has front matter that is not valid YAML: {' '.join(str(error).split())}") from error
    if not isinstance(front, dict) or not isinstance(front.get("description"), str):
        raise ConfigError(f"{path} needs a `description` in its front matter.")
    name = front.get("name") or path.parent.name
    if not isinstance(name, str):
        raise ConfigError(f"{path} needs a `name` that is text.")
    return Skill("-".join(name.split()), " ".join(front["description"].split())[:1024], path, parts[2].strip())
