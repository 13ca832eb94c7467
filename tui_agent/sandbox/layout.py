"""What a sandbox is built from, and the parts of it that both tiers lay out alike."""

import contextlib
import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from msgspec import Struct

from tui_agent.base.folders import claude_folder, repository_root
from tui_agent.base.paths import real, within
from tui_agent.sandbox import private_config
from tui_agent.sandbox.guarantees import Confinement
from tui_agent.sandbox.loopback import Loopback
from tui_agent.sandbox.package_stores import PackageStores
from tui_agent.sandbox.path_policy import (
    COPY_MARKS,
    SHARED_TEMPORARY,
    PathPolicy,
    identity,
    runtime_folders,
)

_SOCKET_VARIABLES = ("SSH_AUTH_SOCK", "GPG_AGENT_INFO", "DOCKER_HOST", "DBUS_SESSION_BUS_ADDRESS")
# Caches that tools write to. The user's others may hold browsers or environments, and stay visible.
_REWRITTEN_CACHES = (
    "pip uv go-build golangci-lint node node-gyp yarn pnpm deno black pylint ccache sccache zig"
).split()
# Tools that keep a cache in the project, where plan mode would make them fail.
_PROJECT_CACHES = {
    "RUFF_CACHE_DIR": "ruff",
    "MYPY_CACHE_DIR": "mypy",
    "COVERAGE_FILE": "coverage",
    "HYPOTHESIS_STORAGE_DIRECTORY": "hypothesis",
    "CARGO_TARGET_DIR": "cargo-target",
}

_MOST_HOME_ENTRIES = 300  # each is a mount, which slows the start
# Files that shells, editors and desktops make and replace all day, and that no command needs.
_PASSING_FILE = re.compile(
    r"\..*(history.*|\.(sw[a-p]x?|tmp|lock))|.*~|\.?#.*|\.(z|fasd)(\..*)?"
    r"|\.(zcompdump|Xauthority|ICEauthority|lesshs|wget-hsts|sudo_as_admin|goutputstream|nfs).*"
)
_LOG = re.compile(r"(?<![a-z])(logs?|audit)(?![a-z])")

Stamp = dict[str, object]  # what identifies the file at each path
HOME_ENTRIES = "~"  # the key in a stamp under which `home_entries` stand


class Layout(Struct, frozen=True):
    paths: PathPolicy
    confinement: Confinement
    imports: tuple[str, ...] = ()  # the folders that the keeper loads code from
    devices: tuple[str, ...] = ()  # paths or patterns
    ports: tuple[int, ...] = ()  # that commands may connect to, where the loopback is shared
    stores: PackageStores | None = None
    loopback: Loopback | None = None  # of an earlier sandbox, which this one joins

    @property
    def config_folder(self) -> Path | None:
        return private_config.folder_for(self.paths, self.confinement)

    @property
    def writable(self) -> list[Path]:
        return [] if self.confinement == "read-only" else self.paths.writable

    @property
    def writable_git_directories(self) -> list[Path]:
        if self.confinement not in ("git", "git-programs"):
            return []
        allowed = self.paths.git_paths
        checkouts = [each for each in self.paths.repository.survey().checkouts if each.owned]
        return [folder for each in checkouts for folder in each.directories if folder in allowed]

    @property
    def beside_guards(self) -> dict[Path, bool]:
        """What lies in Claude Code's folder, each with whether it is a log, which guards write."""
        if self.confinement != "guard" or not claude_folder().is_dir():
            return {}
        entries = (entry for entry in real(claude_folder()).iterdir() if not entry.is_symlink())
        return {entry: bool(_LOG.search(entry.name)) for entry in entries}

    @property
    def device_files(self) -> list[Path]:
        patterns = (os.path.expanduser(pattern).lstrip(os.sep) for pattern in self.devices)
        return [path for pattern in patterns if pattern for path in Path(os.sep).glob(pattern)]


def home_entries(paths: PathPolicy) -> dict[Path, object] | None:
    """Identifies the entries of the home folder that a sandbox opens one by one.

    Shells and other agents replace the secrets there all day, and leave copies such as
    `.claude.json.tmp` beside them. A sandbox that never opens the folder itself sees none of that.
    A change to an open entry takes a new sandbox, which costs scripts their variables and their
    browser, so passing files are left out too. Gives None where the folder must be opened whole.
    """
    home = paths.home
    hidden = paths.hidden
    is_shared = home in (Path(os.sep), SHARED_TEMPORARY) or within(home, runtime_folders())
    root = repository_root(paths.workspace)
    is_in_repository = root is not None and within(home, [root])  # git stops at another device
    if is_shared or is_in_repository or within(home, (*paths.writable, *hidden)):
        return None
    secrets = [path.name for path in hidden if path.parts[:-1] == home.parts]
    copies = tuple(name + mark for name in secrets for mark in COPY_MARKS)
    try:
        with os.scandir(home) as listing:
            # With a dot after its name, a secret counts among its own copies.
            others = (entry for entry in listing if not f"{entry.name}.".startswith(copies))
            opened = [entry for entry in others if not _is_passing(entry)]
    except OSError:
        return None
    if len(opened) > _MOST_HOME_ENTRIES:
        return None
    return {Path(entry): _identity_of(entry) for entry in opened}


def _is_passing(entry: os.DirEntry[str]) -> bool:
    return bool(_PASSING_FILE.fullmatch(entry.name)) and not entry.is_dir(follow_symlinks=False)


def _identity_of(entry: os.DirEntry[str]) -> object:
    """A link is known by its target: no mount holds its inode, so the next link may get that."""
    if entry.is_symlink():
        with contextlib.suppress(OSError):
            return os.readlink(entry)
    return entry.inode()


def stamp_of(files: Iterable[Path], paths: PathPolicy) -> Stamp:
    """Identifies these files, and what is opened in the home folder."""
    entries = home_entries(paths)
    stamp: Stamp = {}
    for path in files:
        if found := identity(path):
            is_left_out = entries is not None and path.parent == paths.home and path not in entries
            if not is_left_out:
                stamp[str(path)] = found
    return stamp | {HOME_ENTRIES: entries}


def program_folders() -> list[Path]:
    """Gives the folders on PATH, and the other places that programs need under /run."""
    names = (*os.get_exec_path(), "/etc/resolv.conf", "/run/current-system")
    return [Path(name) for name in names if os.path.isabs(name) and os.path.exists(name)]


def named_sockets() -> Iterator[Path]:
    """Gives the sockets of the agents and daemons that the environment names."""
    for name in _SOCKET_VARIABLES:
        found = re.search(r"/[^,:;]*", os.environ.get(name, ""))
        if found and real(found[0]).is_socket():
            yield real(found[0])


def shared_caches(users: Path) -> Iterator[Path]:
    """Gives the folders in the user's cache that commands see, read-only."""
    for entry in users.iterdir():
        if entry.name not in _REWRITTEN_CACHES and entry.is_dir() and not entry.is_symlink():
            yield entry


def confined_environment(
    env: dict[str, str], layout: Layout, temporary: Path, cache: Path
) -> dict[str, str]:
    """Drops the names of sockets from `env`, and points tools at folders that they can write."""
    dropped = (*_SOCKET_VARIABLES, "XDG_RUNTIME_DIR")
    kept = {name: value for name, value in env.items() if name not in dropped}
    kept["TMPDIR"] = str(temporary)
    kept["npm_config_cache"] = str(cache / "npm")
    if layout.config_folder:
        kept["XDG_CONFIG_HOME"] = str(layout.config_folder)
    if layout.confinement == "read-only":
        kept |= {name: str(temporary / f".{folder}") for name, folder in _PROJECT_CACHES.items()}
        # pytest expands the variable itself, so the folder's name needs no quoting.
        option = "-o cache_dir=$TMPDIR/.pytest"
        kept["PYTEST_ADDOPTS"] = f"{env.get('PYTEST_ADDOPTS', '')} {option}".strip()
    return kept
