"""Finds the programs that a repository would make git start, and turns them off.

Both are needed. Finding them lets the user be asked. Turning them off means that one which was
missed, or which a running command sets up a moment later, still does not run.
"""

import os
import re
import subprocess
from collections.abc import Iterator, Mapping
from pathlib import Path

from msgspec import Struct

from tui_agent.base import programs
from tui_agent.base.errors import ToolError
from tui_agent.base.paths import real, route, within
from tui_agent.permissions.git.commands import GitCall
from tui_agent.sandbox.path_policy import PathPolicy
from tui_agent.workspace.checkouts import Checkout
from tui_agent.workspace.git import run_git

_COMMIT_HOOKS = "pre-commit prepare-commit-msg commit-msg post-commit post-rewrite"
_MERGE_HOOKS = f"{_COMMIT_HOOKS} pre-merge-commit post-merge"
_PATCH_HOOKS = "applypatch-msg pre-applypatch post-applypatch"
_HOOKS = {
    **dict.fromkeys(("commit", "cherry-pick", "revert"), _COMMIT_HOOKS),
    **dict.fromkeys(("switch", "checkout", "restore"), "post-checkout"),
    "merge": _MERGE_HOOKS,
    "pull": f"{_MERGE_HOOKS} pre-rebase post-checkout",
    "rebase": f"{_COMMIT_HOOKS} {_PATCH_HOOKS} pre-rebase post-checkout",
    "am": _PATCH_HOOKS,
    "push": "pre-push",
}
_HOOKS_OF_EVERY_WRITE = "post-index-change reference-transaction"
_COMMITTING = ("commit", "merge", "rebase", "cherry-pick", "revert", "pull", "am")
_MERGING = ("merge", "rebase", "cherry-pick", "revert", "stash", "pull")
_READING_FILES = ("status", "diff", "blame", "describe", "ls-files")
_SHOWING_CONTENT = ("diff", "show", "blame")
_DRIVER_KEY = re.compile(
    r"(?P<kind>filter|diff|merge)\.(?P<name>.+)\."
    r"(?P<role>clean|smudge|process|command|textconv|driver)",
    re.DOTALL,
)
_SIGNING_KEYS = ("gpg.program", "gpg.openpgp.program", "gpg.x509.program", "gpg.ssh.program")
_USUAL_KEY = re.compile(
    r"core\.(repositoryformatversion|filemode|bare|logallrefupdates|ignorecase|precomposeunicode)"
    r"|user\.(name|email)|remote\..+\.(url|fetch)|branch\..+\.(remote|merge)"
)
_FALSE = ("", "false", "no", "off", "0")
# The other GIT_ variables name programs, or point git at other files.
_KEPT_VARIABLES = re.compile(
    r"GIT_(AUTHOR_\w+|COMMITTER_\w+|CONFIG_(GLOBAL|SYSTEM|NOSYSTEM|COUNT|KEY_\d+|VALUE_\d+))"
)
_ALWAYS_OFF = {
    "core.hooksPath": os.devnull,
    "core.fsmonitor": "false",
    "safe.bareRepository": "explicit",
    "status.submoduleSummary": "false",
    "gc.auto": "0",
    "maintenance.auto": "false",
}
_GIT_SECONDS = 30


class Program(Struct, frozen=True):
    name: str  # such as "the pre-commit hook"
    group: str  # what "always" would allow, such as "the repository's hooks"
    writable: bool = False  # whether it is a file that the model can change


class UnreadableError(Exception):
    """Git would not say how the repository is set up."""


class GitSetup:
    """One checkout's settings, as git reads them. With no checkout, only the user's apply."""

    def __init__(self, checkout: Checkout | None, paths: PathPolicy) -> None:
        self._checkout = checkout
        self._paths = paths
        self._config: dict[str, str] = {}
        self._sources: dict[Path, None] = {}
        self._own_keys: list[str] = []
        self._read_config()

    def programs(self, call: GitCall, muzzled: bool) -> Iterator[Program]:
        """Gives what `call` would start. When `muzzled`, what is safely turned off is left out."""
        if call.writes:
            yield from self._hooks(f"{_HOOKS.get(call.subcommand, '')} {_HOOKS_OF_EVERY_WRITE}")
            yield from self._signing(call)
            yield from self._pending_commands(call)
        elif not muzzled:
            yield from self._hooks("post-index-change")
        monitor = self._config.get("core.fsmonitor", "")
        if not muzzled and monitor.lower() not in (*_FALSE, "true"):
            yield Program("the file system monitor", "the file system monitor", writable=True)
        yield from self._drivers(call)

    def _drivers(self, call: GitCall) -> Iterator[Program]:
        """Gives the filters and the diff and merge drivers in play, and what could add more."""
        kinds = _driver_kinds(call)
        if "diff" in kinds and call.subcommand == "diff" and self._config.get("diff.external"):
            yield Program("the external diff program", "the external diff program")
        for kind, name in dict.fromkeys((kind, name) for kind, name, _ in self._driver_keys()):
            if kind in kinds and self._has_attribute(kind, name):
                label = f"the filter {name}" if kind == "filter" else f"the {kind} driver {name}"
                yield Program(label, label)
        sources = list(self._sources)
        for source, zone in zip(sources, self._paths.zones(sources), strict=True):
            if zone == "inside":
                label = f"what {source} names"
                yield Program(label, label, writable=True)
        if any(key.startswith("includeif.onbranch:") for key in self._config) and call.writes:
            yield Program("what another branch's config names", "what a branch's config names")

    def muzzle(self) -> dict[str, str]:
        """Gives the settings under which git starts no program. A driver then fails loudly."""
        refuse = programs.find("false") or "/bin/false"
        settings = _ALWAYS_OFF | dict.fromkeys(_SIGNING_KEYS, refuse)
        if "diff.external" in self._config:
            settings["diff.external"] = refuse
        for kind, name, role in self._driver_keys():
            shows_as_it_is = programs.find("cat") if role == "textconv" else None
            settings[f"{kind}.{name}.{role}"] = shows_as_it_is or refuse
            if kind == "filter":
                settings[f"filter.{name}.required"] = "true"
        return settings

    def is_unusual(self) -> bool:
        """Whether the repository's own config has more than `git init` and `git clone` write."""
        return not all(map(_USUAL_KEY.fullmatch, self._own_keys))

    def nested_repositories(self, pathspecs: list[str]) -> list[str]:
        """Gives the untracked repositories that `git add` would take in."""
        listing = self.git("ls-files", "-z", "--others", "--exclude-standard", "--", *pathspecs)
        return [name.rstrip("/") for name in listing.split("\0") if name.endswith("/")]

    def _read_config(self) -> None:
        fields = self.git("config", "--list", "--show-origin", "-z").split("\0")
        for origin, entry in zip(fields[::2], fields[1::2], strict=False):
            key, has_value, value = entry.partition("\n")
            self._config[key] = value if has_value else "true"
            if not origin.startswith("file:"):
                continue
            source = Path(origin.removeprefix("file:"))
            self._sources[real(source)] = None
            if self._checkout and within(source, self._checkout.directories):
                self._own_keys.append(key)
            if re.fullmatch(r"include(if\..*)?\.path", key, re.DOTALL):  # it may not exist yet
                included = source.parent / os.path.expanduser(value)
                self._sources[self._paths.locate(str(included), confined=True)] = None
        if any("=" in name for _, name, _ in self._driver_keys()):  # it could not be turned off
            raise UnreadableError

    def _driver_keys(self) -> Iterator[tuple[str, str, str]]:
        for key, value in self._config.items():
            if value and (found := _DRIVER_KEY.fullmatch(key)):
                yield found["kind"], found["name"], found["role"]

    def _has_attribute(self, kind: str, name: str) -> bool:
        """Many users have git-lfs set up, and most of their repositories never use it."""
        if self._checkout is None:
            return False
        if not re.fullmatch(r"[A-Za-z0-9_-]+", name) or self._config.get("merge.default") == name:
            return True
        listing = ("ls-files", "--cached", "--others", "--exclude-standard")
        return bool(self.git(*listing, f":(attr:{kind}={name})"))

    def _hooks(self, names: str) -> Iterator[Program]:
        if self._checkout is None:
            return
        folder = self._checkout.common_dir / "hooks"
        if chosen := self._config.get("core.hookspath"):
            folder = self._checkout.root / os.path.expanduser(chosen)
        configured = {v for k, v in self._config.items() if re.fullmatch(r"hook\..+\.event", k)}
        for name in dict.fromkeys(names.split()):
            if name in configured or os.access(folder / name, os.X_OK):
                writable = "inside" in self._paths.zones(route(folder / name))
                yield Program(f"the {name} hook", "the repository's hooks", writable)

    def _signing(self, call: GitCall) -> Iterator[Program]:
        signs = self._config.get("commit.gpgsign", "").lower() not in _FALSE
        checks = self._config.get("merge.verifysignatures", "").lower() not in _FALSE
        signs = signs and call.subcommand in _COMMITTING and "--no-gpg-sign" not in call.arguments
        if signs or (checks and call.subcommand == "merge"):
            yield Program("the signing program", "the signing program")

    def _pending_commands(self, call: GitCall) -> Iterator[Program]:
        """A rebase that is under way may have `exec` lines left."""
        if self._checkout is None or call.subcommand != "rebase" or "--abort" in call.arguments:
            return
        todo = self._checkout.git_dir / "rebase-merge/git-rebase-todo"
        if todo.is_file() and re.search(rb"^\s*(exec|x)\s", todo.read_bytes(), re.MULTILINE):
            yield Program("the rebase's exec lines", "", writable=True)

    def git(self, *arguments: str) -> str:
        """Asks the repository something. It raises `UnreadableError` if git fails."""
        git = programs.find("git")
        if git is None:
            raise UnreadableError
        # The config is listed as it is. For the rest, nothing that it names may run.
        settings = {} if arguments[0] == "config" else _ALWAYS_OFF
        try:
            done = run_git(
                [git, *arguments],
                self._checkout.root if self._checkout else Path(os.sep),
                muzzled_environment(programs.environment(), settings, self._checkout),
                seconds=_GIT_SECONDS,
            )
        except (OSError, ToolError, subprocess.TimeoutExpired) as error:
            raise UnreadableError from error
        if done.returncode:
            raise UnreadableError
        return os.fsdecode(done.stdout)


def muzzled_environment(
    env: Mapping[str, str], settings: Mapping[str, str], checkout: Checkout | None = None
) -> dict[str, str]:
    """Gives `env` with `settings` in force. With a checkout, git cannot be led to another."""
    kept = {
        name: value
        for name, value in env.items()
        if not name.startswith("GIT_") or _KEPT_VARIABLES.fullmatch(name)
    }
    kept["GIT_CONFIG_PARAMETERS"] = config_parameters(settings)
    kept["GIT_ALLOW_PROTOCOL"] = ""  # a partial clone would fetch what it lacks
    kept["GIT_EDITOR"] = ":"  # git knows this one, and starts nothing
    kept["GIT_SEQUENCE_EDITOR"] = ":"
    if checkout:
        kept["GIT_DIR"] = str(checkout.git_dir)
        kept["GIT_WORK_TREE"] = str(checkout.root)
    return kept


def config_parameters(settings: Mapping[str, str]) -> str:
    """Words `settings` as `git -c` hands them to its children, which beats every file."""
    pairs = (f"{key}={value}".replace("'", "'\\''") for key, value in settings.items())
    return " ".join(f"'{pair}'" for pair in pairs)


def _driver_kinds(call: GitCall) -> set[str]:
    kinds = set()
    touches_files = call.writes and call.subcommand not in ("branch", "tag", "fetch")
    if touches_files or call.subcommand in _READING_FILES:
        kinds.add("filter")
    if call.subcommand in _MERGING and call.writes:
        kinds.add("merge")
    if call.subcommand in _SHOWING_CONTENT and "--no-ext-diff" not in call.arguments:
        kinds.add("diff")
    return kinds
