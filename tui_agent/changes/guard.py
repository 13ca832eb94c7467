"""Takes back what a command has done to a file that other programs run: a write, or a deletion.

The guard learns of such files in two ways. The comparison of two checkpoints shows those in any
covered folder. It also looks for itself at those that matter most, which no checkpoint need cover:
the ones at the top of each writable folder, and each repository's config and hooks.
"""

import contextlib
import os
import re
import stat
from collections.abc import Collection, Iterable, Iterator, Mapping
from pathlib import Path

from tui_agent.base.errors import ToolError
from tui_agent.base.paths import from_workspace, real, route, within
from tui_agent.changes import guarded
from tui_agent.changes.checkpoints.checkpoints import Checkpoints
from tui_agent.changes.checkpoints.manifest import ABSENT, UNKNOWN, Checkpoint, State
from tui_agent.changes.checkpoints.objects import as_lines, read_sizes
from tui_agent.changes.checkpoints.restore import restore
from tui_agent.changes.git.state import STASH, git_in, root_of, stored
from tui_agent.changes.steps import Step
from tui_agent.sandbox.path_policy import PathPolicy
from tui_agent.workspace.checkouts import Checkout, checkout_at
from tui_agent.workspace.git import git, names

_COMMITS_SEARCHED = 1000
_WALK = ("rev-list", "--ignore-missing", "--stdin")
_EXEC_LINE = re.compile(rb"^\s*(?:exec|x)\s.*", re.MULTILINE)


class Guard:
    """Compares the guarded files with how the user left them. Every method blocks."""

    def __init__(self, checkpoints: Checkpoints, paths: PathPolicy) -> None:
        self._checkpoints = checkpoints
        self._store = checkpoints.store
        self._workspace = checkpoints.workspace
        self._paths = paths
        self._known: dict[str, State] = {}
        self._latest: Checkpoint | None = None
        self._shielded: Collection[Checkout] = ()
        self._hook_folders: list[Path] = []
        self._included: list[Path] = []
        self._named: dict[Checkout, tuple[object, list[Path], list[Path]]] = {}
        # What the user has had may come back or move, as with `git stash pop`.
        self._accepted: set[tuple[str, str, bool]] = set()
        self._stashed_deletions: set[tuple[str, str]] = set()  # by path and contents
        self._tips: dict[str, set[str]] = {}  # of the latest checkpoint's repositories
        self._trusted_tips: dict[str, set[str]] = {}  # by the root of their repository
        self._agents_tips: set[str] = set()

    def arm(self, checkpoint: Checkpoint | None, shielded: Collection[Checkout]) -> None:
        """Takes all that is there now to be the user's, and all that happens in `shielded`."""
        self._shielded = shielded
        self._follow(checkpoint)
        self._hook_folders, self._included = self._named_by_configs()
        self._known = {
            path: self._store.keep(path)
            for path in self._watched(self._hook_folders, self._included)
        }
        self._accepted.update(_identity(path, state) for path, state in self._known.items())
        for root, tips in self._tips.items():
            self._trusted_tips.setdefault(root, set()).update(tips - self._agents_tips)

    def accept(self, states: Mapping[str, State]) -> None:
        """Notes what the user has agreed to."""
        for path, state in states.items():
            if self.covers(self._workspace / path):
                self._accepted.add(_identity(path, state))
                self._known[path] = state

    def covers(self, path: Path) -> bool:
        """Whether other programs run this file, by its name or through a link or a setting."""
        hook_folders, included = self._named_by_configs()
        if guarded.is_guarded(path) or path in included or path.parent in hook_folders:
            return True
        return self._name(path) in self._watched(hook_folders, included)

    def check(self, checkpoint: Checkpoint | None) -> tuple[list[Step], dict[str, str]]:
        """Takes back each change that does not pass. Returns those, and the paths that failed.

        With no checkpoint, only the files that it looks at for itself are checked.
        """
        if checkpoint and self._latest:
            for path, (old, _) in self._checkpoints.compare(self._latest, checkpoint).items():
                if old != UNKNOWN and guarded.is_guarded(self._workspace / path):
                    self._known.setdefault(path, old)
                    self._accepted.add(_identity(path, self._known[path]))
            self._follow(checkpoint)
        failures: dict[str, str] = {}
        known = dict(self._known)
        steps = self._not_passing()
        # A new link or setting changes how other files look, so those are judged again after it.
        if planted := [step for step in steps if _leads_on(step)]:
            failures = restore(self._store, _as_they_were(planted, known))
            self._known = dict(known)
            steps = [step for step in self._not_passing() if not _leads_on(step)]
        if steps:
            failures |= restore(self._store, _as_they_were(steps, known))
            planted += steps
        self._known |= {step.path: step.new for step in planted if step.path in failures}
        trusted = set().union(*self._trusted_tips.values())
        shielded = [each.root for each in self._shielded]
        for root, tips in self._tips.items():
            if root_of(self._workspace, root) not in shielded:
                self._agents_tips |= tips - trusted
        return planted, failures

    def _not_passing(self) -> list[Step]:
        """Gives the changes that must be taken back, and accepts the others."""
        steps = []
        for path in sorted({*self._known, *self._watched(self._hook_folders, self._included)}):
            step = Step(path, self._known.get(path, ABSENT), self._store.keep(path))
            if step.new != step.old and self._passes(step):
                self._known[path] = step.new
                if step.old == ABSENT and self._stash_deletes(self._workspace / path):
                    self._stashed_deletions.add((path, step.new.oid))
            elif step.new != step.old:
                steps.append(step)
        return steps

    def _passes(self, step: Step) -> bool:
        name = os.path.basename(step.path)
        whole = self._workspace / step.path
        if any(within(whole, (each.root / ".git", *each.directories)) for each in self._shielded):
            return True
        if not step.new.oid:
            is_popped = (step.path, step.old.oid) in self._stashed_deletions
            return is_popped or self._may_go(whole, step.old)
        if _identity(step.path, step.new) in self._accepted:
            return True
        if step.new == UNKNOWN:
            return False
        if name in guarded.GIT_POINTERS:
            return step.old == ABSENT and self._is_new_worktree_or_submodule(whole)
        if not step.new.is_link and step.path.endswith(guarded.GIT_TODO):
            old, new = (set(_EXEC_LINE.findall(self._text(each))) for each in (step.old, step.new))
            return new <= old
        if not step.new.is_link and name in guarded.GIT_CONFIGS and self._is_routine(step):
            return True
        return self._is_committed(whole, step.new)

    def _may_go(self, path: Path, old: State) -> bool:
        """Whether a deletion passes. One may turn off a hook or a rule of the user's."""
        if not old.oid or old == UNKNOWN:  # there is no file to put back
            return True
        if path.name in guarded.GIT_POINTERS or path.match(guarded.GIT_TODO):
            return True
        if guarded.is_orphaned(path, self._paths.writable) or not self.covers(path):
            return True
        for checkout, name, tips in self._repositories_of(path):
            with contextlib.suppress(ToolError):
                if _is_deleted_elsewhere(checkout, tips, name):  # as in a merge, or a cherry-pick
                    return self._is_committed(path, old)
                by_agent = checkout not in self._shielded and _is_beyond(checkout, tips, name)
                if not (by_agent or _blobs_at(checkout, name, ["HEAD"])):  # as after a switch
                    stashed = _blobs_at(checkout, name, (STASH, f"{STASH}^3"))
                    return old.oid in stashed or self._is_committed(path, old)
        return False

    def _stash_deletes(self, path: Path) -> bool:
        """Whether the latest stash holds the deletion of this file."""
        for checkout, name, _ in self._repositories_of(path):
            with contextlib.suppress(ToolError):
                if _blobs_at(checkout, name, [f"{STASH}^"]):
                    return not _blobs_at(checkout, name, [STASH])
        return False

    def _is_new_worktree_or_submodule(self, pointer: Path) -> bool:
        """Whether it leads to a git directory whose own files are checked."""
        if pointer.name == "commondir":
            return pointer.parents[1].name == "worktrees" and pointer.read_bytes() == b"../..\n"
        checkout = checkout_at(pointer.parent)
        own = self._paths.repository.survey().checkouts
        places = (self._workspace, *(each.common_dir for each in own if each.owned))
        return checkout is not None and checkout.owned and within(checkout.common_dir, places)

    def _is_routine(self, step: Step) -> bool:
        try:
            old, new = (self._settings(state) for state in (step.old, step.new))
        except ToolError:
            return False
        keys = {setting.partition("=")[0] for setting in old}
        added = (guarded.is_routine(each, each.partition("=")[0] not in keys) for each in new - old)
        return all(added) and all(map(guarded.may_be_unset, old - new))

    def _settings(self, state: State) -> set[str]:
        command = ("config", "--file", "-", "--list", "-z")
        listing = git(Path(os.sep), *command, stdin=self._text(state))
        return {entry.replace("\n", "=", 1) for entry in names(listing)}

    def _text(self, state: State) -> bytes:
        return self._store.read_blob(state.oid) if stat.S_ISREG(state.mode) else b""

    def _is_committed(self, path: Path, state: State) -> bool:
        """Whether a commit of the user's has these contents at this path."""
        for checkout, name, tips in self._repositories_of(path):
            with contextlib.suppress(ToolError):
                recent = git_in(checkout, *_WALK, f"-{_COMMITS_SEARCHED}", stdin=as_lines(tips))
                commits = tips.union(recent.decode().split())
                if checkout in self._shielded or not _is_beyond(checkout, tips):
                    commits.add("HEAD")
                if state.oid in _blobs_at(checkout, name, commits):
                    return True
        return False

    def _repositories_of(self, path: Path) -> Iterator[tuple[Checkout, str, set[str]]]:
        """Gives each checkout that a path lies in, with its name there and the user's tips."""
        for root, tips in self._trusted_tips.items():
            folder = root_of(self._workspace, root)
            if tips and path.is_relative_to(folder) and (checkout := checkout_at(folder)):
                yield checkout, str(path.relative_to(folder)), tips

    def _follow(self, checkpoint: Checkpoint | None) -> None:
        """Learns which repositories there are, and the commits at which their refs are."""
        if not (checkpoint and self._latest and checkpoint.git == self._latest.git):
            states = self._checkpoints.repositories(checkpoint) if checkpoint else {}
            self._tips = {root: self._tips_of(state) for root, state in states.items()}
        self._latest = checkpoint

    def _tips_of(self, state: str) -> set[str]:
        repository = stored(self._store, state)
        return repository.tips() | repository.stashed if repository else set()

    def _checkouts(self) -> list[Checkout]:
        nested = (checkout_at(root_of(self._workspace, root)) for root in self._tips)
        found = {*self._paths.repository.survey().checkouts, *filter(None, nested)}
        # A rewritten `.git` may point at another of the user's repositories.
        return [
            each for each in found if each.owned or within(each.common_dir, self._paths.writable)
        ]

    def _watched(self, hook_folders: list[Path], included: list[Path]) -> set[str]:
        """Gives the guarded files that exist, each link on the way to one, and each `.git`."""
        paths = self._paths
        checkouts = self._checkouts()
        tops = [*paths.writable, *([paths.home] if within(paths.home, paths.writable) else [])]
        files = [path for top in tops for path in _named_in(top, guarded.FILES)] + included
        folders = [path for top in tops for path in _named_in(top, guarded.FOLDERS)] + hook_folders
        for checkout in checkouts:
            files += [each / name for each in checkout.directories for name in guarded.GIT_CONFIGS]
            files += [checkout.git_dir / name for name in ("commondir", guarded.GIT_TODO)]
            folders.append(checkout.common_dir / "hooks")
            for module in _listing(checkout.common_dir / "modules"):  # checked out or not
                files.append(module / "config")
                folders.append(module / "hooks")
            for worktree in _listing(checkout.common_dir / "worktrees"):
                files += [worktree / "config.worktree", worktree / "commondir"]
        files += folders + [path for folder in folders for path in _listing(folder)]
        entrances = [root_of(self._workspace, root) / ".git" for root in self._tips]
        entrances += [each for each in paths.repository.survey().entrances if each.name == ".git"]
        open_to_commands = [*paths.writable, *(f for each in checkouts for f in each.directories)]
        present = (path for path in files if os.path.lexists(path) or path.parent.is_symlink())
        reached = {each for path in present for each in route(path)}
        found = (path for path in (*reached, *entrances) if within(path, open_to_commands))
        return set(map(self._name, found))

    def _named_by_configs(self) -> tuple[list[Path], list[Path]]:
        named = [self._named_by_config(checkout) for checkout in self._checkouts()]
        return [path for each in named for path in each[0]], [p for each in named for p in each[1]]

    def _named_by_config(self, checkout: Checkout) -> tuple[list[Path], list[Path]]:
        """Returns the folder of hooks that git's config names, and the files that it includes."""
        known = self._named.get(checkout)
        configs = [each / name for each in checkout.directories for name in guarded.GIT_CONFIGS]
        if known and known[0] == _versions([*configs, *known[2]]):
            return known[1], known[2]
        hook_folders = []
        included = []
        with contextlib.suppress(ToolError):
            fields = names(git_in(checkout, "config", "--list", "--show-origin", "-z"))
            for origin, entry in zip(fields[::2], fields[1::2], strict=True):
                key, _, value = entry.partition("\n")
                source = checkout.git_dir / origin.removeprefix("file:")
                if key == "core.hookspath" and origin.startswith("file:"):
                    hook_folders.append(real(checkout.root / os.path.expanduser(value)))
                elif re.fullmatch(r"include(if\..*)?\.path", key, re.DOTALL):
                    included.append(real(source.parent / os.path.expanduser(value)))
        self._named[checkout] = (_versions([*configs, *included]), hook_folders, included)
        return hook_folders, included

    def _name(self, path: Path) -> str:
        return from_workspace(self._workspace, path)


def _as_they_were(steps: list[Step], known: Mapping[str, State]) -> dict[str, State]:
    """Gives the old state of each path, and for a folder, of the guarded files in it."""
    targets = {}
    for step in steps:
        # Half of a `.git` would be worse than none, and undo can bring back the whole.
        if step.old == UNKNOWN or (step.old.is_folder and step.path.endswith(".git")):
            targets[step.path] = ABSENT
            continue
        targets[step.path] = step.old
        if step.old.is_folder:
            targets |= {path: known[path] for path in known if path.startswith(f"{step.path}/")}
    return targets


def _is_beyond(checkout: Checkout, tips: set[str], *paths: str) -> bool:
    """Whether HEAD has a commit that the tips lack. With `paths`, it must change one of them."""
    ends = as_lines(["HEAD", *(f"^{tip}" for tip in tips)])
    pathspecs = (f":(top,literal){path}" for path in paths)
    return bool(git_in(checkout, *_WALK, "-1", "--", *pathspecs, stdin=ends))


def _is_deleted_elsewhere(checkout: Checkout, tips: set[str], path: str) -> bool:
    """Whether a commit that the tips have, and HEAD lacks, deletes this path."""
    only = ("--", f":(top,literal){path}")
    commits = git_in(checkout, *_WALK, *only, stdin=as_lines(["^HEAD", *tips]))
    deletions = ("diff-tree", "--stdin", "-r", "-m", "--diff-filter=D")
    return bool(commits and git_in(checkout, *deletions, *only, stdin=commits))


def _blobs_at(checkout: Checkout, path: str, commits: Iterable[str]) -> set[str]:
    """Gives the ids of what these commits hold at a path."""
    places = as_lines(f"{commit}:{path}" for commit in commits)
    return set(read_sizes(git_in(checkout, "cat-file", "--batch-check", stdin=places)))


def _identity(path: str, state: State) -> tuple[str, str, bool]:
    return os.path.basename(path), state.oid, bool(state.mode & stat.S_IXUSR)


def _leads_on(step: Step) -> bool:
    name = os.path.basename(step.path)
    return step.new.is_link or name in (*guarded.GIT_POINTERS, *guarded.GIT_CONFIGS)


def _named_in(top: Path, names: Iterable[str]) -> list[Path]:
    """Gives those of the paths whose first part exists."""
    return [top / name for name in names if os.path.lexists(f"{top}/{name.partition('/')[0]}")]


def _listing(folder: Path) -> list[Path]:
    try:
        return [folder / name for name in os.listdir(folder) if not name.endswith(".sample")]
    except OSError:
        return []


def _versions(paths: Iterable[Path]) -> object:
    return [path.stat().st_ctime_ns if path.exists() else 0 for path in paths]
