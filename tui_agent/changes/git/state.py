"""Reads what a repository holds besides its work tree: refs, the stash, the index and its files.

Refs are read through git, since the same ones may lie loose, packed or in a table.
"""

import contextlib
import hashlib
import os
import re
import stat
import time
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

from msgspec import Struct

from tui_agent.base.errors import ToolError
from tui_agent.base.paths import from_workspace
from tui_agent.changes.checkpoints.inventory import Watched, settled
from tui_agent.changes.checkpoints.manifest import ABSENT, UNKNOWN, State
from tui_agent.changes.checkpoints.objects import ObjectStore
from tui_agent.changes.git.mirror import Mirror
from tui_agent.workspace.checkouts import Checkout, checkout_at
from tui_agent.workspace.git import git

SYMBOLIC = "ref: "
BRANCHES = "refs/heads/"
REMOTES = "refs/remotes/"
STASH = "refs/stash"
# What a merge, a rebase, a bisection or the like keeps while it is under way.
UNDER_WAY = re.compile(
    r"MERGE_\w+|(CHERRY_PICK|REVERT|REBASE)_HEAD|AUTO_MERGE|SQUASH_MSG|BISECT_\w+"
    r"|rebase-merge|rebase-apply|sequencer"
)
_OWN_FILES = ("config.worktree", "commondir", "gitdir", "info/sparse-checkout")
_COMMON_FILES = "config hooks shallow info/exclude info/attributes objects/info/alternates".split()
_SPARE_FILES = ("logs/HEAD", "logs/refs/heads", "worktrees", "description")
_HOLD_REFS = ("HEAD", "refs", "packed-refs", "reftable", "logs/refs/stash")
_REF_FORMAT = "--format=%(refname)%00%(objectname)%00%(symref)%00%(worktreepath)%00"
_GIT_SECONDS = 60  # a pipe in place of one of its files would hold git for ever


class Repository(Struct, frozen=True):
    """One repository at one moment. Paths are from the workspace, if they lie in it."""

    git_dir: str
    common_dir: str
    refs: dict[str, str]  # HEAD too. A value is an id, or SYMBOLIC and a name.
    elsewhere: frozenset[str]  # the branches that other worktrees have checked out
    stash: tuple[str, ...]  # oldest first, each as an id and a message
    index: State
    files: dict[str, State]  # its settings, and what is under way
    spares: dict[str, State]  # reflogs and the like, for the case that the repository is lost
    is_mirrored: bool  # whether its objects are kept too

    @property
    def branch(self) -> str:
        """The ref that is checked out, which is HEAD itself if that is detached."""
        head = self.refs["HEAD"]
        return head.removeprefix(SYMBOLIC) if head.startswith(SYMBOLIC) else "HEAD"

    @property
    def commit(self) -> str:
        """The commit that is checked out. A new branch has none."""
        return self.refs.get(self.branch, "")

    @property
    def stashed(self) -> set[str]:
        """The ids of the stash's commits."""
        return {entry.split()[0] for entry in self.stash}

    @property
    def contents(self) -> set[str]:
        """The ids of all that the store keeps for this state."""
        states = (self.index, *self.files.values(), *self.spares.values())
        return {state.oid for state in states if state.oid}

    def tips(self, prefix: str = "") -> set[str]:
        """Returns the ids of the refs whose names start with `prefix`."""
        values = (value for name, value in self.refs.items() if name.startswith(prefix))
        return {value for value in values if not value.startswith(SYMBOLIC)}

    def checkout(self, workspace: Path, root: str) -> Checkout:
        return Checkout(
            root_of(workspace, root), workspace / self.git_dir, workspace / self.common_dir
        )


def root_of(workspace: Path, root: str) -> Path:
    return Path(os.path.normpath(workspace / root))


def stored(store: ObjectStore, state: str) -> Repository | None:
    """Gives the repository's state that has this id. An empty id stands for no repository."""
    return store.read_record(state, Repository) if state else None


def git_in(
    checkout: Checkout,
    *arguments: str,
    stdin: bytes = b"",
    env: Mapping[str, str] | None = None,
    worst_code: int = 0,
) -> bytes:
    """Runs git on a repository, whatever has become of the `.git` that leads to it."""
    command = (f"--git-dir={checkout.git_dir}", "--no-replace-objects", *arguments)
    return git(
        checkout.git_dir,
        *command,
        stdin=stdin,
        env=env,
        worst_code=worst_code,
        seconds=_GIT_SECONDS,
    )


def is_readable(checkout: Checkout) -> bool:
    try:
        git_in(checkout, "rev-parse", "--git-dir")
    except ToolError:
        return False
    return True


def watch(store: ObjectStore, root: str, known: Watched | None) -> Watched:
    """Stores a repository's state, unless none of its files has changed since it was `known`."""
    checkout = checkout_at(root_of(store.workspace, root))
    # A `.git` file can point at any repository of the user's.
    if checkout is None or not (checkout.owned or checkout.git_dir.is_relative_to(store.workspace)):
        return Watched("", "")
    signature = _signature(checkout)
    if known and signature and signature == known.signature:
        return known
    repository = read(store, checkout)
    return Watched(signature, store.write_record(repository)) if repository else Watched("", "")


def read(store: ObjectStore, checkout: Checkout) -> Repository | None:
    """Keeps what a repository holds now. Gives None if it is gone, or git cannot read it."""
    try:
        refs, elsewhere = _read_refs(checkout)
        top = refs.pop(STASH, None)
        stash = _read_stash(checkout) or (top,) if top else ()  # its log may have expired
    except ToolError:
        return None
    # What lies outside the workspace cannot be deleted from the sandbox.
    is_inside = checkout.common_dir.is_relative_to(store.workspace)
    spares = [checkout.common_dir / name for name in _SPARE_FILES] if is_inside else []
    return Repository(
        git_dir=from_workspace(store.workspace, checkout.git_dir),
        common_dir=from_workspace(store.workspace, checkout.common_dir),
        refs=refs,
        elsewhere=elsewhere,
        stash=stash,
        index=store.keep(checkout.git_dir / "index", lasting=False),
        files=_keep_all(store, _files_of(checkout), lasting=True),
        spares=_keep_all(store, [*spares, *checkout.git_dir.glob("sharedindex.*")], lasting=False),
        is_mirrored=is_inside and Mirror(store, checkout.common_dir).update(),
    )


def _files_of(checkout: Checkout) -> Iterator[Path]:
    if checkout.git_dir != checkout.root / ".git":
        yield checkout.root / ".git"
    yield from (checkout.git_dir / name for name in _OWN_FILES)
    yield from (checkout.common_dir / name for name in _COMMON_FILES)
    with contextlib.suppress(OSError):
        yield from (path for path in checkout.git_dir.iterdir() if UNDER_WAY.fullmatch(path.name))


def _keep_all(store: ObjectStore, tops: Iterable[Path], lasting: bool) -> dict[str, State]:
    states = {path: store.keep(path, lasting) for path, _ in _walk(tops)}
    return {
        from_workspace(store.workspace, path): state
        for path, state in states.items()
        if state not in (ABSENT, UNKNOWN)
    }


def _signature(checkout: Checkout) -> str:
    """Sums up when the repository's files last changed. It is empty if one has only just."""
    now = time.time_ns()
    tops = [*_files_of(checkout), checkout.git_dir / "index"]
    tops += [folder / name for folder in checkout.directories for name in _HOLD_REFS]
    times = {path: settled(status, now) for path, status in _walk(tops)}
    for folder in (*checkout.directories, checkout.common_dir / "objects/pack"):
        with contextlib.suppress(OSError):
            times[str(folder)] = settled(folder.lstat(), now)
    return hashlib.sha1(ascii(times).encode()).hexdigest() if all(times.values()) else ""


def _walk(tops: Iterable[Path]) -> Iterator[tuple[str, os.stat_result]]:
    """Gives these paths and all that lies under them, but for git's locks."""
    pending = list(map(str, tops))
    while pending:
        path = pending.pop()
        with contextlib.suppress(OSError):
            status = os.lstat(path)
            yield path, status
            if stat.S_ISDIR(status.st_mode):
                names = sorted(name for name in os.listdir(path) if not name.endswith(".lock"))
                pending += [f"{path}/{name}" for name in names]


def _read_refs(checkout: Checkout) -> tuple[dict[str, str], frozenset[str]]:
    branch = os.fsdecode(git_in(checkout, "symbolic-ref", "-q", "HEAD", worst_code=1)).strip()
    if branch:
        refs = {"HEAD": SYMBOLIC + branch}
    else:
        refs = {"HEAD": git_in(checkout, "rev-parse", "HEAD").decode().strip()}
    elsewhere = set()
    for row in os.fsdecode(git_in(checkout, "for-each-ref", _REF_FORMAT)).split("\0\n")[:-1]:
        name, oid, target, worktree = row.split("\0")
        refs[name] = SYMBOLIC + target if target else oid
        if worktree and name != branch:
            elsewhere.add(name)
    return refs, frozenset(elsewhere)


def _read_stash(checkout: Checkout) -> tuple[str, ...]:
    listing = git_in(checkout, "log", "-g", "-z", "--no-show-signature", "--format=%H %gs", STASH)
    return tuple(reversed(os.fsdecode(listing).split("\0")[:-1]))
