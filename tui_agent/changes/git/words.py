"""Puts a change to a repository in a few words."""

import contextlib
import os

from tui_agent.base.errors import ToolError
from tui_agent.base.text.words import plural
from tui_agent.changes.checkpoints.manifest import differing
from tui_agent.changes.git.state import BRANCHES, REMOTES, UNDER_WAY, Repository, git_in
from tui_agent.workspace.checkouts import Checkout


def what_was_done(checkout: Checkout, old: Repository | None, new: Repository | None) -> list[str]:
    """Names a switch and new commits, for a turn's last line."""
    if new is None:
        return ["deleted the repository"]
    words = [] if old else ["made a repository"]
    if old and old.branch != new.branch:
        words.append(f"switched to {_place(new)}")
    if old and new.commit not in ("", old.commit):
        known = [f"^{tip}" for tip in old.tips() | new.tips(REMOTES) - {new.commit}]
        made = 0
        with contextlib.suppress(ToolError):
            listing = ("rev-list", "--count", "--ignore-missing", "--stdin")
            made = int(git_in(checkout, *listing, stdin="\n".join([new.commit, *known]).encode()))
        if made:
            words.append(f"commit {new.commit[:7]}" if made == 1 else plural(made, "commit"))
        elif old.branch == new.branch:
            words.append(f"moved {_place(new)} to {new.commit[:7]}")
    return words


def what_goes_back(found: Repository | None, target: Repository | None) -> list[str]:
    """Names each part of a repository that an undo or a redo changes."""
    if found is None:
        return ["the repository comes back"]
    if target is None:
        return ["the repository is removed"]
    words = [f"switch to {_place(target)}"] if found.refs["HEAD"] != target.refs["HEAD"] else []
    for name in sorted((found.refs.keys() | target.refs.keys()) - {"HEAD"}):
        value = target.refs.get(name)
        if value != found.refs.get(name) and not name.startswith(REMOTES):
            short = name.removeprefix(BRANCHES).removeprefix("refs/")
            words.append(f"{short} to {value[:7]}" if value else f"{short} is removed")
    files = differing(found.files, target.files)
    under_way = {path for path in files if any(map(UNDER_WAY.fullmatch, path.split(os.sep)))}
    parts = {
        "the index": found.index != target.index,
        "the stash": found.stash != target.stash,
        "the merge or rebase under way": bool(under_way),
        "its settings": files != under_way,
    }
    return words + [part for part, has_changed in parts.items() if has_changed]


def _place(repository: Repository) -> str:
    if repository.branch == "HEAD":
        return repository.commit[:7]
    return repository.branch.removeprefix(BRANCHES)
