"""Works out where each part of a command line may run, and which files its words may name."""

import glob
import itertools
import os
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from msgspec import Struct

from tui_agent.base import programs
from tui_agent.base.paths import real
from tui_agent.permissions.git import commands as git_commands
from tui_agent.permissions.shell.parsing import SimpleCommand

_MOST_FOLDERS = 8
_MOST_NAMES = 2000


class Located(Struct, frozen=True):
    """A simple command, and every folder that it may run in."""

    part: SimpleCommand
    folders: tuple[Path, ...]
    likeliest: Path  # where it runs if every `cd` works

    @property
    def git_call(self) -> git_commands.GitCall | None:
        if os.path.basename(self.part.program) != "git":
            return None
        return git_commands.parse(self.part.arguments)

    def finds_planted(self, program: str) -> bool:
        """Whether that name may lead to a program that the model could have written."""
        if os.sep in program:
            return not programs.is_trusted(program)
        for entry in os.get_exec_path():
            places = {os.path.join(folder, entry, program) for folder in self.folders}
            found = [path for path in places if os.path.isfile(path) and os.access(path, os.X_OK)]
            if found:
                return not os.path.isabs(entry) or not programs.is_trusted(found[0])
        return False

    def named_paths(self) -> list[Path] | None:
        """Gives each file that an argument may mean, with links resolved, or None if unsure."""
        expansions = self.expansions()
        if expansions is None:
            return None
        names = [name for word in self.part.arguments for name in _readings(word)]
        names = list(dict.fromkeys(names + expansions))
        if len(names) > _MOST_NAMES:
            return None
        return [real(folder / name) for folder in self.folders for name in names]

    def expansions(self) -> list[str] | None:
        """Gives what the globs expand to, or None if unsure or if one would pass for a flag."""
        # Bash reads brackets differently from Python, and in older versions `.*` matches `..`.
        for word in self.part.globs:
            if "[" in word or any(map(_may_match_parent, word.split(os.sep))):
                return None
        matches = itertools.chain.from_iterable(
            glob.iglob(pattern, root_dir=folder)
            for folder in self.folders
            for word in self.part.globs
            for pattern in {word, os.path.expanduser(word)}
        )
        found = list(itertools.islice(matches, _MOST_NAMES + 1))
        if len(found) > _MOST_NAMES or any(name.startswith("-") for name in found):
            return None
        return found


def locate(parts: Sequence[SimpleCommand], workdir: Path) -> list[Located] | None:
    """Follows `cd` and `git -C` through a command line. Gives None if it cannot.

    A `cd` may fail, or be in a subshell, so the folders from before it remain possible.
    """
    folders: tuple[Path, ...] = (workdir,)
    likeliest = workdir
    found: list[Located] = []
    for part in parts:
        located = Located(part, folders, likeliest)
        if part.program == "cd":
            if not _is_plain_cd(part):
                return None
            folders = tuple(dict.fromkeys((*folders, *_moved(folders, part.arguments[0]))))
            likeliest = _moved([likeliest], part.arguments[0])[-1]
        elif call := located.git_call:
            for name in call.folders:
                possible = _moved(located.folders, name)
                located = Located(part, possible, _moved([located.likeliest], name)[-1])
        if max(len(folders), len(located.folders)) > _MOST_FOLDERS:
            return None
        found.append(located)
    return found


def _is_plain_cd(part: SimpleCommand) -> bool:
    if len(part.arguments) != 1 or part.globs:
        return False
    target = part.arguments[0]
    if os.environ.get("CDPATH") and not target.startswith(("/", "./", "~")):
        return False
    # The shell takes `..` by the path that it came by, and not by where links have led.
    return not target.startswith(("-", "~-", "~+")) and ".." not in target.split(os.sep)


def _moved(folders: Iterable[Path], name: str) -> tuple[Path, ...]:
    names = dict.fromkeys((name, os.path.expanduser(name)))  # the tilde may have been quoted
    return tuple(dict.fromkeys(real(folder / each) for folder in folders for each in names))


def _readings(word: str) -> Iterator[str]:
    """Gives each name that `word` may hold: itself, or the value that is joined to a flag."""
    readings = [word]
    if "=" in word:
        readings.append(word.partition("=")[2])
    if word.startswith("-") and not word.startswith("--"):
        letters = len(word.partition(os.sep)[0][:64])
        readings += [word[start:] for start in range(2, letters + 1)]
    for reading in filter(None, readings):
        yield reading
        if reading.startswith("~"):
            expanded = os.path.expanduser(reading)
            yield expanded if expanded != reading else os.sep  # such as `~-`, which is unknown


def _may_match_parent(name: str) -> bool:
    return name.startswith(".") and name[1:].strip("*?.") == "" and name not in (".", "..")
