"""Where the product keeps its files: the XDG folders, on macOS too."""

import os
import tempfile
from pathlib import Path

from platformdirs.unix import Unix

PACKAGE = Path(__file__).parents[1]  # where this code is installed
_FOLDERS = Unix("tui-agent")


def config_folder() -> Path:
    return _FOLDERS.user_config_path


def state_folder() -> Path:
    return _FOLDERS.user_state_path


def cache_folder() -> Path:
    return _FOLDERS.user_cache_path


def code_copies_folder() -> Path:
    """Where each running agent keeps its copy of this package."""
    return cache_folder() / "code"


def data_folder() -> Path:
    return _FOLDERS.user_data_path


def claude_folder() -> Path:
    """Where Claude Code keeps the user's own files."""
    return Path(os.environ.get("CLAUDE_CONFIG_DIR") or Path.home() / ".claude")


def codex_folder() -> Path:
    """Where Codex keeps the user's own files."""
    return Path(os.environ.get("CODEX_HOME") or Path.home() / ".codex")


def offline() -> bool:
    """Whether the app must make no request of its own accord."""
    return os.environ.get("TUI_AGENT_OFFLINE", "") not in ("", "0")


def private(folder: Path) -> Path:
    """Makes a folder that only the user can enter."""
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    return folder


def repository_root(folder: Path) -> Path | None:
    """Gives the nearest folder, from `folder` upwards, that has a `.git`."""
    for candidate in (folder, *folder.parents):
        if os.path.lexists(candidate / ".git"):
            return candidate
    return None


def project_root(workspace: Path) -> Path:
    """Gives the root of the workspace's repository, or the workspace if it is in none."""
    return repository_root(workspace) or workspace


def workspace_key(workspace: Path) -> str:
    """Gives the name under which a workspace's state and caches are kept."""
    import hashlib  # which an attach would otherwise wait for

    return hashlib.sha256(os.fsencode(workspace)).hexdigest()[:16]


def workspace_state(workspace: Path) -> Path:
    """Gives the folder for what is kept about one workspace, out of that workspace's reach."""
    return private(private(state_folder()) / "workspaces" / workspace_key(workspace))


def write_private(path: Path, data: bytes) -> None:
    """Replaces a file in one step with one that only the user can read."""
    target = path.resolve()
    descriptor, draft = tempfile.mkstemp(dir=private(target.parent))
    try:
        with open(descriptor, "wb") as file:
            file.write(data)
        os.replace(draft, target)
    except OSError:
        os.unlink(draft)  # it may hold a key
        raise
