"""The files that other programs run. What is planted in one runs later, outside the sandbox."""

import os
import re
from collections.abc import Container
from pathlib import Path

# Each is guarded in whichever folder it lies.
FILES = (
    *".envrc .mcp.json .gitconfig .config/git/config".split(),
    *".vscode/tasks.json .vscode/settings.json .vscode/mcp.json".split(),
    *".zed/tasks.json .zed/settings.json .cursor/mcp.json .cursor/hooks.json".split(),
    *".claude/settings.json .claude/settings.local.json .claude.json".split(),
    *".codex/config.toml .codex/hooks.json .gemini/settings.json .pi/settings.json".split(),
    *"opencode.json opencode.jsonc".split(),
    *".bashrc .bash_profile .bash_login .bash_logout .bash_aliases .profile".split(),
    *".zshrc .zshenv .zprofile .zlogin .config/fish/config.fish".split(),
)
FOLDERS = (".husky", ".claude/hooks", ".pi/extensions", ".opencode/plugins", ".config/fish/conf.d")
# In a git directory. The first two name programs, and the others lead git to more such files.
GIT_CONFIGS = ("config", "config.worktree")
GIT_TODO = "rebase-merge/git-rebase-todo"
GIT_POINTERS = (".git", "commondir")

_IN_TABLE = re.compile(
    rf"(^|/)(({'|'.join(map(re.escape, FILES))})$|({'|'.join(map(re.escape, FOLDERS))})/)",
    re.IGNORECASE,  # as some file systems do
)
_IN_GIT_DIRECTORY = re.compile(
    rf"(?P<folder>.*)/(config(\.worktree)?|commondir|hooks/[^/]+|{GIT_TODO})",
    re.IGNORECASE | re.DOTALL,
)
# Settings that name no program, and send nothing anywhere new.
_ROUTINE_SETTING = re.compile(
    r"core\.(repositoryformatversion|filemode|bare|logallrefupdates|ignorecase|precomposeunicode"
    r"|symlinks|autocrlf|eol|sparsecheckout(cone)?)=.*"
    r"|(user\.(name|email)|extensions\.(objectformat|refstorage|worktreeconfig))=.*"
    r"|(pull\.(rebase|ff)|push\.(default|autosetupremote)|init\.defaultbranch|gc\.auto)=.*"
    r"|branch\..+\.(merge|rebase|[\w-]+-merge-base)=.*|branch\..+\.remote=([\w-][\w.-]*|\.)"
    r"|(remote\..+\.(fetch|tagopt|promisor|partialclonefilter)|submodule\..+\.active)=.*"
    r"|lfs\.repositoryformatversion=.*"
)
# These are routine when they are first set, as by a clone.
_FIRST_SETTING = re.compile(r"((remote|submodule)\..+\.url|core\.worktree)=(?!.*::).*")
_PASSING_SECTIONS = ("branch.", "remote.", "submodule.")  # each goes with what it is about


def is_guarded(path: str | Path) -> bool:
    """Whether another program runs this file, or takes its orders from it. The path is absolute."""
    path = os.fspath(path)
    if _IN_TABLE.search(path) or os.path.basename(path).lower() == ".git":
        return True
    found = _IN_GIT_DIRECTORY.fullmatch(path)
    if found is None or path.endswith(".sample"):
        return False
    folder = found["folder"]
    return os.path.basename(folder).lower() == ".git" or os.path.lexists(f"{folder}/HEAD")


def is_orphaned(path: Path, tops: Container[Path]) -> bool:
    """Whether the folder or the repository that this guarded file was for has gone.

    An empty folder counts as gone, as after `git submodule deinit`, unless it is one of `tops`.
    """
    if found := _IN_TABLE.search(str(path)):
        folder = Path(str(path)[: found.start() + 1])
        try:
            return folder not in tops and not os.listdir(folder)
        except OSError:
            return not os.path.isdir(folder)
    return any(each.name == ".git" and not (each / "HEAD").exists() for each in path.parents)


def may_be_unset(setting: str) -> bool:
    """Whether git's `key=value` can go without turning off a hook, a filter or their like."""
    return setting.startswith(_PASSING_SECTIONS) or is_routine(setting, is_first=True)


def is_routine(setting: str, is_first: bool) -> bool:
    """Whether git's `key=value` is harmless. `is_first` says that the key had no value before."""
    return bool(
        _ROUTINE_SETTING.fullmatch(setting) or (is_first and _FIRST_SETTING.fullmatch(setting))
    )
