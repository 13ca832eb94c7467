"""Runs git on the files of a checkout or a worktree. Everything here blocks.

This git is unconfined, and a filter or a merge driver could be a script that the model wrote. So
none runs but Git LFS.
"""

import contextlib
import os
import re
import subprocess
import tempfile
from collections.abc import Collection
from functools import cached_property
from pathlib import Path

from tui_agent.base.errors import ToolError
from tui_agent.workspace.git import git, git_command, git_environment, joined, names

_DRIVERS = r"^(filter\..*\.(clean|smudge|process)|merge\..*\.driver|branch\..*\.mergeoptions)$"
_GIT_LFS = re.compile(r"git-lfs( [\w%-]+)+")  # plain words, since a shell runs it
_TEXT_MERGE = "git merge-file %A %O %B"
UNTRACKED = "??"
IGNORED = "!!"


class WorkingTree:
    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def read(
        self, *arguments: str, stdin: bytes = b"", worst_code: int = 0, seconds: float | None = None
    ) -> str:
        """Gives git's output, without its last line end."""
        output = git(
            self.folder,
            *arguments,
            stdin=stdin,
            env=self._variables,
            worst_code=worst_code,
            seconds=seconds,
        )
        return os.fsdecode(output).removesuffix("\n")

    def paths(self, *arguments: str, stdin: bytes = b"", seconds: float | None = None) -> list[str]:
        """Gives the fields that a command with `-z` prints."""
        return self.read(*arguments, stdin=stdin, seconds=seconds).split("\0")[:-1]

    def change(self, *arguments: str, stdin: bytes = b"") -> str:
        """Runs a git that writes, and gives its output.

        It has a session of its own and no pipes, so it finishes even if the app is killed.
        """
        with contextlib.ExitStack() as files:
            given, output, errors = (files.enter_context(tempfile.TemporaryFile()) for _ in "012")
            given.write(stdin)
            given.seek(0)
            code = subprocess.call(
                git_command(*arguments),
                cwd=self.folder,
                env=git_environment(self._variables),
                stdin=given,
                stdout=output,
                stderr=errors,
                start_new_session=True,
            )
            output.seek(0)
            errors.seek(0)
            if code:
                words = (errors.read() or output.read()).decode(errors="replace")
                raise ToolError(f"git failed: {words.strip()[:500]}")
            return os.fsdecode(output.read()).strip()

    def commit(self, revision: str = "HEAD") -> str:
        """Gives the id that `revision` names, or nothing."""
        return self.read("rev-parse", "--quiet", "--verify", revision, worst_code=1)

    def branch(self) -> str:
        """Gives the branch that is checked out, or nothing if HEAD is detached."""
        return self.read("branch", "--show-current")

    def commits_between(self, old: str, new: str) -> int:
        """Counts the commits that `new` has and `old` lacks."""
        return int(self.read("rev-list", "--count", f"{old}..{new}"))

    def status(self, ignored: bool = False) -> dict[str, str]:
        """Gives git's two letters for each path that is not as HEAD has it."""
        flags = ["--ignored"] if ignored else []
        return self._status("-uall", "--ignore-submodules=dirty", *flags)

    def glance(self, seconds: float) -> dict[str, str]:
        """As `status`, but quick: only under this folder, and with a new folder as one path."""
        return self._status("--ignore-submodules=all", ".", seconds=seconds)

    def filtered(self, paths: Collection[str]) -> list[str]:
        """Gives those of `paths` that need a filter which does not run here."""
        if not paths or not self._settings:
            return []
        fields = self.paths("check-attr", "-z", "--stdin", "filter", stdin=joined(paths))
        pairs = zip(fields[::3], fields[2::3], strict=True)
        return [path for path, name in pairs if f"filter.{name}.required" in self._settings]

    def _status(self, *flags: str, seconds: float | None = None) -> dict[str, str]:
        entries = self.paths("status", "--porcelain", "-z", "--no-renames", *flags, seconds=seconds)
        return {entry[3:]: entry[:2] for entry in entries}

    @cached_property
    def _settings(self) -> dict[str, str]:
        """The settings that turn the repository's drivers off."""
        settings = {}
        listing = git(self.folder, "config", "-z", "--get-regexp", _DRIVERS, worst_code=1)
        for entry in names(listing):
            key, _, command = entry.partition("\n")
            if key.startswith("merge."):
                settings[key] = command if command == "true" else _TEXT_MERGE
            elif key.startswith("branch."):
                settings[key] = ""
            elif not _GIT_LFS.fullmatch(command):
                settings[key] = ""
                settings[f"{key.rpartition('.')[0]}.required"] = "false"
        return settings

    @property
    def _variables(self) -> dict[str, str]:
        # Who commits is often said by variables, as in CI.
        identity = ("GIT_AUTHOR_", "GIT_COMMITTER_")
        variables = {name: value for name, value in os.environ.items() if name.startswith(identity)}
        variables["GIT_CONFIG_COUNT"] = str(len(self._settings))
        for number, (key, value) in enumerate(self._settings.items()):
            variables[f"GIT_CONFIG_KEY_{number}"] = key
            variables[f"GIT_CONFIG_VALUE_{number}"] = value
        return variables
