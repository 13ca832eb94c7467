"""Where a path leads, what it lies in, and the paths that a pattern stands for."""

import os
import re
from collections.abc import Iterable
from pathlib import Path

_MOST_LINKS = 40  # the kernel's own limit
_CHOICES = re.compile(r"\{([^{}]*)\}")
_MOST_EXPANSIONS = 1000


def real(path: str | Path) -> Path:
    """Gives the absolute path, with `~` and every link resolved."""
    return Path(os.path.realpath(os.path.expanduser(path)))


def route(path: str | Path) -> list[Path]:
    """Gives each link that the kernel follows to reach an absolute `path`, and then its end."""
    links: list[Path] = []
    reached = os.sep
    left = os.fspath(path).split(os.sep)
    while left:
        step = os.path.normpath(os.path.join(reached, left.pop(0)))
        try:
            target = os.readlink(step)
        except OSError:
            reached = step
            continue
        links.append(Path(step))
        if len(links) > _MOST_LINKS:
            break
        if os.path.isabs(target):
            reached = os.sep
        left[:0] = target.split(os.sep)
    return [*links, Path(reached)]


def within(path: Path, folders: Iterable[str | Path]) -> bool:
    """Whether `path` is one of the folders, or under one. All are absolute and normalised.

    It compares text, since `is_relative_to` took milliseconds from each call of git.
    """
    starts = tuple(os.path.join(folder, "") for folder in folders)
    return os.path.join(path, "").startswith(starts)


def from_workspace(workspace: Path, path: str | Path) -> str:
    """Names a path from the workspace if it lies there, and else whole."""
    return str(path).removeprefix(os.path.join(workspace, ""))


def lineage(path: str) -> list[str]:
    """Returns the path itself, and each folder that it lies in."""
    parts = path.rstrip("/").split("/")
    return ["/".join(parts[:length]) for length in range(len(parts), 0, -1)]


def without_braces(patterns: Iterable[str]) -> list[str]:
    """Turns `*.{ts,tsx}` into `*.ts` and `*.tsx`, since git's patterns have no braces.

    Raises `ValueError` if they stand for too many.
    """
    plain = []
    for pattern in patterns:
        waiting = [pattern]
        expansions = 0
        while waiting:
            before, *rest = _CHOICES.split(waiting.pop(), maxsplit=1)
            if not rest:
                plain.append(before)
                continue
            choices = rest[0].split(",")
            expansions += len(choices)
            if expansions > _MOST_EXPANSIONS:
                raise ValueError(f"its braces stand for over {_MOST_EXPANSIONS:,} patterns")
            waiting += [before + choice + rest[1] for choice in reversed(choices)]
    return plain
