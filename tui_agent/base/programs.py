"""Finds the programs that the app starts for itself, and gives them an environment.

These programs (git, an editor, a clipboard tool) run unconfined. PATH often starts with a folder
of the project's, such as `.venv/bin`, where the model can write a `git` of its own. So a program
is never taken from a folder that the model can write, and it never sees a provider's key.

What is distrusted holds for the whole process, and only grows.
"""

import os
import subprocess
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from tui_agent.base.paths import real, route, within

_SYSTEM_FOLDERS = ("/usr/bin", "/bin")
_TRIAL_SECONDS = 10
_KEY_ENDINGS = ("_API_KEY", "_AUTH_TOKEN")
# A program loads code from the places that these name.
_SEARCH_PATHS = (
    "PATH",
    "LD_LIBRARY_PATH",
    "LD_PRELOAD",
    "DYLD_LIBRARY_PATH",
    "PYTHONPATH",
    "PERL5LIB",
    "RUBYLIB",
    "NODE_PATH",
)

_writable: frozenset[Path] = frozenset()
_keys: frozenset[str] = frozenset()


def distrust(folders: Iterable[Path], keys: Iterable[str] = ()) -> None:
    """Adds folders that the model can write, and the names of variables that hold keys."""
    global _writable, _keys
    _writable |= {real(folder) for folder in folders}
    _keys |= set(keys)


def find(name: str) -> str | None:
    """Gives the absolute path of a program, or None if no trusted folder has it."""
    if os.sep in name:
        candidates = [os.path.abspath(os.path.expanduser(name))]
    else:
        folders = (*os.get_exec_path(), *_SYSTEM_FOLDERS)
        candidates = [os.path.join(folder, name) for folder in folders]
    for path in candidates:
        if os.access(path, os.X_OK) and os.path.isfile(path) and is_trusted(path):
            return path
    return None


def environment(base: Mapping[str, str] | None = None) -> dict[str, str]:
    """Gives `base`, or else the app's environment, with no key and no untrusted search path."""
    source = os.environ if base is None else base
    env = {
        name: value
        for name, value in source.items()
        if name not in _keys and not name.endswith(_KEY_ENDINGS)
    }
    for name in _SEARCH_PATHS:
        trusted = [entry for entry in env.pop(name, "").split(os.pathsep) if is_trusted(entry)]
        if trusted:
            env[name] = os.pathsep.join(trusted)
    env.setdefault("PATH", os.pathsep.join(_SYSTEM_FOLDERS))
    return env


def complaint_of(command: Sequence[str]) -> str | None:
    """Tries a short command, and gives why it failed, or None if it did not. It blocks."""
    try:
        done = subprocess.run(
            command,
            env=environment(),
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=_TRIAL_SECONDS,
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        return str(error)
    return done.stderr.decode(errors="replace").strip() if done.returncode else None


def is_trusted(path: str) -> bool:
    """Whether the model can change neither `path` nor a link on the way to it."""
    return os.path.isabs(path) and not any(map(_is_writable, route(path)))


def _is_writable(path: Path) -> bool:
    if within(path, _SYSTEM_FOLDERS):  # trusted even when the workspace is `/`
        return False
    return within(path, _writable)
