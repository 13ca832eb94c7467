"""The weaker sandbox: Landlock with seccomp, for machines that forbid bubblewrap's namespaces.

This module decides which folders may be read and written. `landlock_process` applies that to
itself, and then becomes the keeper. Landlock makes no mounts, so /tmp, the loopback and the list of
processes are the machine's own, and a git directory in the workspace is as writable as the rest.
"""

import contextlib
import functools
import json
import os
from pathlib import Path

from tui_agent.base import programs
from tui_agent.base.folders import cache_folder, private, workspace_key
from tui_agent.base.paths import real, within
from tui_agent.sandbox import layout as common
from tui_agent.sandbox.guarantees import LANDLOCK
from tui_agent.sandbox.layout import Layout, Stamp
from tui_agent.sandbox.path_policy import runtime_folders
from tui_agent.terminal.keeper.helper import helper_command

LOWEST_ABI = 4  # the first that can deny TCP
HIGHEST_ABI = 6  # the last whose rights are used
_DEVICES = "null zero full random urandom tty ptmx pts".split()
# Dotfiles that tools read. The others are mostly histories, which are replaced all the time.
_SETTINGS_ENDINGS = ("rc", "config", "profile", ".toml", ".yml", ".yaml")


class Landlock:
    guarantees = LANDLOCK

    def problem(self) -> str | None:
        trial = [*_launcher({os.sep: "read"}, ports=()), "/bin/sh", "-c", ":"]
        complaint = programs.complaint_of(trial)
        if complaint is None:
            return None
        return f"Landlock does not work ({complaint}). It needs Linux 6.7 or later."

    def wrapper(self, layout: Layout) -> list[str]:
        _link_shared_caches(layout)
        rules = {str(path): access for path, access in _rules(layout).items()}
        return _launcher(rules, None if layout.confinement == "network" else layout.ports)

    def environment(self, layout: Layout, env: dict[str, str]) -> dict[str, str]:
        cache = _cache(layout)
        env = common.confined_environment(env, layout, layout.paths.temporary, cache)
        return env | {"XDG_CACHE_HOME": str(cache)}

    def stamp(self, layout: Layout) -> Stamp:
        """A folder above a secret is opened entry by entry, so a new entry needs new rules."""
        paths = layout.paths
        guarded = (*paths.hidden, *paths.unwritable)
        found = common.stamp_of(
            (*guarded, *paths.writable, *layout.writable_git_directories), paths
        )
        for folder in _split_folders(guarded, (paths.home, *paths.writable)):
            if folder == paths.home and found[common.HOME_ENTRIES] is not None:
                continue
            with contextlib.suppress(OSError), os.scandir(folder) as entries:
                found |= {entry.path: entry.inode() for entry in entries if _matters(entry)}
        return found

    def warnings(self, layout: Layout) -> list[str]:
        guarded = (*layout.paths.hidden, *layout.paths.linked_config, *layout.paths.unwritable)
        frozen = _split_folders(guarded, tuple(layout.paths.writable))
        if not frozen:
            return []
        return [
            f"A hidden path lies under {frozen[0]}. To keep it hidden, Landlock lets commands "
            "add, rename and remove nothing directly in the folders above it."
        ]


def _launcher(rules: dict[str, str], ports: tuple[int, ...] | None) -> list[str]:
    """The command that applies these rules.

    `ports` are those that may be connected to. None leaves the network open.
    """
    orders = {"rules": rules, "ports": ports, "abis": [LOWEST_ABI, HIGHEST_ABI]}
    return [*helper_command("tui_agent.sandbox.landlock_process"), json.dumps(orders)]


def _rules(layout: Layout) -> dict[Path, str]:
    """Where two rules are for one path, the later takes the place of the earlier."""
    paths = layout.paths
    closed = [folder for folder in runtime_folders() if folder != Path("/var/tmp")]
    needed = [real(path) for path in common.program_folders()]
    needed = [path for path in needed if within(path.parent, closed)]
    linked = [path for path in paths.linked_config if within(path, layout.writable)]
    rules = {Path(os.sep): "read", Path("/dev"): "none"}
    if (entries := common.home_entries(paths)) is not None:
        rules |= {paths.home: "none"} | dict.fromkeys(entries, "read")
    rules |= dict.fromkeys(closed, "none")
    rules |= {path: "read" for path in needed if paths.zone(path) != "secret"}
    rules |= dict.fromkeys(paths.writable, "read")
    rules |= dict.fromkeys((*layout.writable, *layout.writable_git_directories), "write")
    rules |= {Path("/dev", name): "device" for name in _DEVICES}
    rules |= dict.fromkeys(map(real, layout.device_files), "device")
    rules |= dict.fromkeys((*linked, *paths.unwritable), "read")
    rules |= {path: "write" for path, is_log in layout.beside_guards.items() if is_log}
    rules |= dict.fromkeys(paths.hidden, "none")
    for path in paths.installation:
        if not within(path, layout.writable):
            rules[path] = "read"
    rules |= dict.fromkeys((paths.logs, *paths.code_copies), "read")
    if layout.stores:
        rules[private(layout.stores.folder)] = "write"
    if layout.config_folder:
        rules[private(layout.config_folder)] = "write"
    # Python's multiprocessing keeps its locks in /dev/shm.
    scratch = (paths.temporary, real(private(_cache(layout))), real("/dev/shm"))
    return rules | dict.fromkeys(scratch, "write")


def _cache(layout: Layout) -> Path:
    return cache_folder() / "landlock" / workspace_key(layout.paths.workspace)


def _link_shared_caches(layout: Layout) -> None:
    """Commands get a cache of their own, with links to the user's browsers, models and the like."""
    ours = private(_cache(layout))
    for entry in common.shared_caches(cache_folder().parent):
        with contextlib.suppress(FileExistsError):
            (ours / entry.name).symlink_to(entry)


@functools.lru_cache(maxsize=8)
def _split_folders(secrets: tuple[Path, ...], tops: tuple[Path, ...]) -> list[Path]:
    """Gives the folders between any of `tops` and a secret below it, from the top down."""
    above = {folder for secret in secrets for folder in secret.parents}
    return sorted(folder for folder in above if within(folder, tops))


def _matters(entry: os.DirEntry[str]) -> bool:
    if not entry.name.startswith(".") or entry.name.endswith(_SETTINGS_ENDINGS):
        return True
    return entry.is_dir(follow_symlinks=False)
