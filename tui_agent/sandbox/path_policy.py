"""Says which paths are writable, protected and hidden.

The sandboxes and the file tools all read this one policy, so they hold the same lines. The closest
folder with a rule decides, as with mounts.
"""

import contextlib
import functools
import os
import sys
import unicodedata
from collections.abc import Iterable, Sequence
from pathlib import Path

from tui_agent.base.folders import (
    PACKAGE,
    cache_folder,
    code_copies_folder,
    config_folder,
    state_folder,
)
from tui_agent.base.paths import real, within
from tui_agent.sandbox.credentials import HIDDEN_IN_HOME, places_of
from tui_agent.sandbox.guarantees import Zone
from tui_agent.sandbox.repository import Repository

SHARED_TEMPORARY = Path("/tmp")
COPY_MARKS = ".~"  # in the home folder, a secret's name with one of these after it names a copy


def runtime_folders() -> list[Path]:
    """Gives the folders in which daemons and agents keep their sockets and tokens."""
    names = ("/run", "/var/tmp", os.environ.get("XDG_RUNTIME_DIR") or "/run")
    return [folder for folder in dict.fromkeys(map(real, names)) if folder.is_dir()]


class PathPolicy:
    """Sorts paths into zones, for one workspace.

    `temporary` is the sandbox's temporary folder, and `logs` can be read there.
    """

    def __init__(
        self,
        workspace: Path,
        temporary: Path,
        logs: Path,
        writable: Sequence[str] = (),
        hidden: Sequence[str] = (),
    ) -> None:
        self.workspace = workspace
        self.home = real("~")
        self.temporary = temporary
        self.logs = logs
        self.writable = [workspace, *map(real, writable)]
        self.repository = Repository(workspace, added=self.writable[1:])
        self.private_tmp = True  # whether `temporary` stands in for /tmp in the sandbox
        self.own_folders = [config_folder(), state_folder(), cache_folder()]
        # What is planted in these runs later, unconfined.
        self.installation = [real(path) for path in (sys.prefix, sys.base_prefix, PACKAGE)]
        self.code_copies = [real(code_copies_folder())] if code_copies_folder().is_dir() else []
        self.installation += self.code_copies
        self.linked_config = _link_targets(config_folder())
        names = [*places_of(HIDDEN_IN_HOME), *map(str, self.own_folders), *hidden]
        self._hidden_names = [os.path.expanduser(name) for name in names]
        self._hidden_identities: list[object] = []
        self._hidden: list[Path] = []
        self._unreadable: Sequence[Path] = ()
        self.unwritable: Sequence[Path] = ()

    @property
    def hidden(self) -> list[Path]:
        """The secrets, with links resolved. The list only grows: removing a link reveals none."""
        identities: list[object] = [identity(name) for name in self._hidden_names]
        if identities != self._hidden_identities:
            self._hidden = list(dict.fromkeys((*self._hidden, *map(real, self._hidden_names))))
            self._hidden_identities = identities
        return [*self._hidden, *self._unreadable]

    def deny(self, unreadable: Sequence[Path], unwritable: Sequence[Path]) -> None:
        """Sets the paths that the user's rules close, for the sandboxes that start from now on."""
        self._unreadable = unreadable
        self.unwritable = [path for path in unwritable if within(path, self.writable)]

    @property
    def secret(self) -> list[Path]:
        return [*self.hidden, Path("/proc")]  # outside the sandbox, /proc shows the app's own keys

    @property
    def git_paths(self) -> list[Path]:
        """The git directories and what leads to them. A `.git` that names a secret is ignored."""
        survey = self.repository.survey()
        found = [entrance for entrance in survey.entrances if not entrance.is_symlink()]
        for checkout in survey.checkouts:
            found += checkout.directories
        rules = self._fixed_rules()
        return [path for path in dict.fromkeys(found) if _closest(path, rules) != "secret"]

    @property
    def protected(self) -> list[Path]:
        rules = self._fixed_rules()
        linked = [path for path in self.linked_config if _closest(path, rules) == "inside"]
        return [*self.git_paths, *self.installation, *linked, *self.unwritable]

    def zone(self, path: Path) -> Zone:
        """Says which kind of place `path` is. Its links must be resolved. It may run git."""
        return self.zones([path])[0]

    def reading_zone(self, path: Path) -> Zone:
        """As `zone`, but a git directory counts as the folder around it. It never runs git."""
        installed: list[_Rule] = [(_folded(folder), "protected") for folder in self.installation]
        return _closest(path, self._fixed_rules() + installed)

    def hides(self, path: Path) -> bool:
        return self.reading_zone(path) == "secret"

    def zones(self, paths: Iterable[Path]) -> list[Zone]:
        """As `zone`, for many paths at the price of one."""
        protected: list[_Rule] = [
            (_folded(folder), "protected") for folder in (*self.protected, self.workspace / ".git")
        ]
        rules = self._fixed_rules() + protected
        return [_closest(path, rules) for path in paths]

    def holds_secret(self, folder: Path) -> bool:
        """Whether a walk down from `folder` would come to a secret."""
        start = _folded(folder)
        return any(_folded(path).startswith(start) for path in self.secret if os.path.exists(path))

    def secrets_under(self, folder: Path) -> tuple[str, ...]:
        """Gives the starts of the relative paths that a walk from `folder` must leave out."""
        start = _folded(folder)
        below = [path for path in self.secret if _folded(path.parent).startswith(start)]
        depth = len(folder.parts)
        return tuple(
            f"{Path(*path.parts[depth:])}{end}" for path in below for end in self._ends(path)
        )

    def locate(self, name: str, *, confined: bool, follow: bool = True) -> Path:
        """Gives the file that a command would mean by `name`. A confined one has its own /tmp."""
        path = self.workspace / os.path.expanduser(name)
        if confined and self.is_private_temporary(path):
            private = self.temporary / path.relative_to(SHARED_TEMPORARY)
            if os.path.lexists(private) or not os.path.lexists(path):
                path = private
        if follow or path.name in ("", ".."):
            return real(path)
        return real(path.parent) / path.name

    def is_private_temporary(self, path: Path) -> bool:
        """Whether `path` is under /tmp, and means another file in the sandbox than outside."""
        if not self.private_tmp or not path.is_relative_to(SHARED_TEMPORARY):
            return False

        def is_in(folders: Iterable[Path]) -> bool:
            return within(real(path), (folder for folder in folders if folder.parent != folder))

        # `protected` comes last, since it may run git.
        return not (is_in((*self.writable, *self.hidden, self.home)) or is_in(self.protected))

    def _fixed_rules(self) -> list["_Rule"]:
        rules: list[_Rule] = [
            (_folded(path).removesuffix(os.sep) + end, "secret")
            for path in self.secret
            for end in self._ends(path)
        ]
        rules += [(_text(folder), "inside") for folder in (*self.writable, self.temporary)]
        return [*rules, (_text(self.logs), "outside"), (os.sep, "outside")]

    def _ends(self, secret: Path) -> str:
        """Gives the characters that follow a secret's path in the paths that it hides."""
        return os.sep + COPY_MARKS if secret.parts[:-1] == self.home.parts else os.sep


_Rule = tuple[str, Zone]
_STRICTNESS: list[Zone] = ["outside", "inside", "protected", "secret"]


def identity(path: str | Path) -> tuple[int, int] | None:
    """Tells one file from another that later takes its name. Gives None if there is none."""
    if not os.access(path, os.F_OK):  # most secrets are absent, and an exception costs more
        return None
    try:
        status = os.stat(path)
    except OSError:
        return None
    return status.st_dev, status.st_ino


def _closest(path: Path, rules: list[_Rule]) -> Zone:
    """A guard matches in any case, since some file systems ignore it. A permission does not."""
    exact = _text(path)
    folded = _folded(path)
    matching = [
        (folder.count(os.sep), _STRICTNESS.index(zone))
        for folder, zone in rules
        if (folded if zone in ("secret", "protected") else exact).startswith(folder)
    ]
    return _STRICTNESS[max(matching)[1]]


def _text(path: Path) -> str:
    return str(path).rstrip(os.sep) + os.sep


@functools.lru_cache(maxsize=256)
def _folded(path: Path) -> str:
    return unicodedata.normalize("NFD", _text(path)).casefold()


def _link_targets(folder: Path) -> list[Path]:
    """Config files are often links into a dotfiles repository, which may be the workspace."""
    with contextlib.suppress(OSError):
        return [real(entry) for entry in folder.iterdir() if entry.is_symlink()]
    return []
