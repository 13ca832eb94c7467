"""The stronger sandbox: bubblewrap, with mounts, processes and a network of its own.

The whole file system is mounted read-only, and further mounts open or cover parts of it. They are
applied from the shallowest to the deepest, so the closest rule wins however the folders nest.

A mount follows its file when that is renamed, and the next sandbox would then guard an empty name.
But a mount point cannot be renamed, so each writable folder above a guarded path is mounted too.
"""

import contextlib
import os
import stat
from collections.abc import Iterable, Iterator
from pathlib import Path

from tui_agent.base import programs
from tui_agent.base.folders import (
    cache_folder,
    claude_folder,
    private,
    repository_root,
    workspace_key,
)
from tui_agent.base.paths import real, route, within
from tui_agent.sandbox import layout as common
from tui_agent.sandbox.guarantees import BUBBLEWRAP
from tui_agent.sandbox.layout import Layout, Stamp
from tui_agent.sandbox.path_policy import SHARED_TEMPORARY, PathPolicy, runtime_folders

_BASE = "--ro-bind / / --dev /dev --proc /proc".split()
_ISOLATION = (
    "--unshare-user --unshare-pid --unshare-ipc --as-pid-1 --cap-drop ALL --die-with-parent"
).split()
_SCRATCH = (Path("/var/tmp"), Path("/run/postgresql"))  # covers that programs expect to write to

Mount = tuple[Path, list[str]]


class Bubblewrap:
    guarantees = BUBBLEWRAP

    def problem(self) -> str | None:
        program = _program()
        if program is None:
            return (
                "bubblewrap is not installed. "
                "Install it, for example with `sudo apt install bubblewrap`."
            )
        complaint = programs.complaint_of([program, *_BASE, *_ISOLATION, "--unshare-net", "true"])
        if complaint is None:
            return None
        return (
            f"bubblewrap may not make its namespaces ({complaint}). On Ubuntu 24.04 and later, "
            "enable the AppArmor profile bwrap-userns-restrict from the package apparmor-profiles, "
            "or else run `sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0`. "
            "In a container, allow user namespaces."
        )

    def wrapper(self, layout: Layout) -> list[str]:
        mounts = _mounts(layout)
        flags: list[str] = []
        seals: list[str] = []
        for path in sorted(mounts, key=lambda path: len(path.parts)):
            flags += mounts[path]
            # A write to a cover must fail. Otherwise it would seem to work, and be thrown away.
            if mounts[path][0] == "--tmpfs" and path not in _SCRATCH:
                seals += ["--remount-ro", str(path)]
        network = [] if layout.confinement == "network" else ["--unshare-net"]
        start = [_program() or "/usr/bin/bwrap"]
        if layout.loopback:  # in whose user namespace, every user is root
            start = [*layout.loopback.entrance, *start]
            network = ["--uid", str(os.getuid()), "--gid", str(os.getgid())]
        return [*start, *_BASE, *flags, *seals, *_ISOLATION, *network, "--chdir", "/"]

    def environment(self, layout: Layout, env: dict[str, str]) -> dict[str, str]:
        cache = cache_folder().parent
        return common.confined_environment(env, layout, SHARED_TEMPORARY, cache)

    def stamp(self, layout: Layout) -> Stamp:
        survey = layout.paths.repository.survey()
        found = [*layout.paths.hidden, *layout.paths.linked_config, *survey.entrances]
        found += [*layout.paths.unwritable, *layout.paths.writable]
        for checkout in survey.checkouts:
            found += checkout.directories
        return common.stamp_of(found + _read_only_settings(layout), layout.paths)

    def warnings(self, layout: Layout) -> list[str]:
        return []


def _program() -> str | None:
    return programs.find("bwrap")


def _mounts(layout: Layout) -> dict[Path, list[str]]:
    """Where two mounts are for one path, the later takes the place of the earlier."""
    paths = layout.paths
    protected = [path for path in paths.protected if path.exists()]
    settings = [path for path in _read_only_settings(layout) if path.exists()]
    hidings = list(_hidings(paths))
    mounts = dict((*_covers(paths), *_caches(paths), *_stores(layout)))
    for folder in paths.writable:
        if folder.exists():
            mounts.update([_bind(folder, writable=folder in layout.writable)])
    if layout.confinement == "guard" and claude_folder().is_dir():
        mounts.update([_bind(real(claude_folder()), writable=True)])
        mounts.update(_bind(path, writable=is_log) for path, is_log in layout.beside_guards.items())
    if layout.writable:
        mounts.update(_pins(paths, [*protected, *(path for path, _ in hidings)]))
        mounts.update(_frozen_folders(paths))
    mounts.update(_bind(path, writable=False) for path in protected)
    mounts.update(_bind(path, writable=True) for path in layout.writable_git_directories)
    mounts.update(_bind(path, writable=False) for path in settings if not path.is_symlink())
    mounts.update(_keeper_imports(layout))
    mounts.update((path, ["--dev-bind", str(path), str(path)]) for path in layout.device_files)
    mounts.update(hidings)
    mounts.update([_bind(paths.logs, writable=False), _bind(paths.temporary, writable=True)])
    return mounts


def _bind(path: Path, *, writable: bool, source: Path | None = None) -> Mount:
    return path, ["--bind" if writable else "--ro-bind", str(source or path), str(path)]


def _cover(folder: Path) -> Mount:
    return folder, ["--tmpfs", str(folder)]


def _read_only_settings(layout: Layout) -> list[Path]:
    """Git's config and hooks stay read-only, but git alone may note what a branch tracks."""
    opened = layout.writable_git_directories
    if not opened:
        return []
    checkouts = layout.paths.repository.survey().checkouts
    settings = [path for each in checkouts for path in each.settings if within(path, opened)]
    if layout.confinement == "git":
        return [path for path in settings if path.name != "config"]
    return settings


def _covers(paths: PathPolicy) -> Iterator[Mount]:
    """A socket under a read-only mount can still be reached, so its folder is covered."""
    emptied = runtime_folders()
    shared = real(SHARED_TEMPORARY)
    covered = [*emptied, shared]
    above = repository_root(paths.workspace.parent)
    shown = [paths.home, *([above] if above else [])]
    shown = [path for path in shown if path.exists() and within(path.parent, covered)]
    shown = [path for path in shown if path not in covered and paths.zone(path) != "secret"]
    yield from (_bind(path, writable=False) for path in shown)
    yield from _home(paths)  # before the covers, since one of them may be for an entry there
    yield from map(_cover, emptied)
    yield from (_cover(folder) for folder in _SCRATCH if real(folder) == folder and folder.is_dir())
    yield _bind(shared, writable=True, source=paths.temporary)

    def is_covered(path: Path) -> bool:
        mounted = (*covered, *shown, *paths.writable, *paths.installation)
        above = [folder for folder in path.parents if folder in mounted]
        return path not in mounted and bool(above) and above[0] in covered

    for folder in common.program_folders():
        *links, end = route(folder)
        if is_covered(end) and paths.zone(end) != "secret":
            yield _bind(end, writable=False)
            is_toolchain = end.name == "bin" and (end.parent / "lib").is_dir()
            if is_toolchain and is_covered(end.parent) and not within(end, emptied):
                yield _bind(end.parent, writable=False)
        for link in filter(is_covered, links):
            if within(link, emptied):
                yield link, ["--symlink", str(link.readlink()), str(link)]
            elif paths.zone(real(link)) != "secret" and not paths.holds_secret(real(link)):
                # The private /tmp outlasts a sandbox, so the next could not make the link again.
                yield _bind(link, writable=False)


def _home(paths: PathPolicy) -> Iterator[Mount]:
    """Rebuilds the home folder, since a mount over a secret falls off when that is replaced."""
    entries = common.home_entries(paths)
    if entries is None:
        return
    yield _cover(paths.home)
    for entry in entries:
        with contextlib.suppress(OSError):  # it has gone, or is a mount whose server has
            if stat.S_ISLNK(entry.lstat().st_mode):
                yield entry, ["--symlink", os.readlink(entry), str(entry)]
            else:
                yield entry, ["--ro-bind-try", str(entry), str(entry)]


def _caches(paths: PathPolicy) -> Iterator[Mount]:
    """Gives commands a cache of their own. Plan mode has it too: it is no part of the work."""
    users = real(private(cache_folder()).parent)
    ours = private(cache_folder() / "sandbox" / workspace_key(paths.workspace))
    yield _bind(users, writable=True, source=ours)
    for entry in common.shared_caches(users):
        mount_point = ours / entry.name
        if not (mount_point.is_symlink() or mount_point.is_file()):
            yield _bind(entry, writable=False)


def _stores(layout: Layout) -> Iterator[Mount]:
    if layout.config_folder:
        yield _bind(private(layout.config_folder), writable=True)
    if layout.stores:
        for store in layout.stores.mounts():
            yield _bind(store.users, writable=True, source=store.private)
            if store.original:
                yield _bind(store.original, writable=False, source=store.users)
        yield _bind(layout.stores.folder, writable=True)


def _pins(paths: PathPolicy, guarded: Iterable[Path]) -> Iterator[Mount]:
    users_cache = real(cache_folder().parent)  # which has mounts of its own
    above = {folder for path in guarded for folder in path.parents}
    candidates = sorted(above - {users_cache, real(SHARED_TEMPORARY)})
    for folder, zone in zip(candidates, paths.zones(candidates), strict=True):
        if zone == "inside":
            yield _bind(folder, writable=True)


def _frozen_folders(paths: PathPolicy) -> Iterator[Mount]:
    """A link cannot be pinned. If one leads to the app's own files, its folder is read-only."""
    links = [link for folder in paths.own_folders for link in route(folder)[:-1]]
    folders = {link.parent for link in links if paths.zone(link.parent) == "inside"}
    for folder in folders:
        yield _bind(folder, writable=False)
        for entry in folder.iterdir():
            if not entry.is_symlink() and entry not in (*folders, real(cache_folder().parent)):
                yield _bind(entry, writable=True)


def _keeper_imports(layout: Layout) -> Iterator[Mount]:
    for root in map(real, layout.imports):
        if layout.paths.zone(root) != "inside" and (root / "ptyprocess").is_dir():
            yield _bind(root / "ptyprocess", writable=False)


def _hidings(paths: PathPolicy) -> Iterator[Mount]:
    empty = paths.logs / "empty"
    empty.touch()
    for path in (*paths.hidden, *common.named_sockets()):
        if path.is_dir():
            yield _cover(path)
        elif path.exists():
            yield _bind(path, writable=False, source=empty)
