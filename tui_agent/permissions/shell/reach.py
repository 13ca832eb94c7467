"""Works out how far one part of a command could go with no sandbox. When unsure, it is unsafe."""

import os
from pathlib import Path

from tui_agent.permissions.git.commands import GitCall
from tui_agent.permissions.git.setups import GitSetups
from tui_agent.permissions.policy import Reach
from tui_agent.permissions.shell import commands
from tui_agent.permissions.shell.located import Located
from tui_agent.sandbox.path_policy import PathPolicy
from tui_agent.workspace.checkouts import repository_at


def reach_of(located: Located, paths: PathPolicy, setups: GitSetups, muzzled: bool) -> Reach:
    """Judges one part of a command line.

    `muzzled` says that git will run with its hooks and other programs turned off.
    """
    reads = commands.only_reads(located.part)
    call = located.git_call
    named = located.named_paths()
    if named is None:
        return "unsafe"
    if reads and not commands.opens_files(located.part) and not located.part.globs:
        named = []
    places = [*located.folders, *named]
    if "secret" in paths.zones(places):
        return "unsafe"
    if (reads or call) and located.finds_planted(located.part.program):
        return "unsafe"
    if reads and _may_wander(located, named, paths):
        return "unsafe"
    reaches: set[Reach] = set()
    if call:
        reaches = {_git_reach(call, folder, paths, setups, muzzled) for folder in located.folders}
    if "unsafe" in reaches:
        return "unsafe"
    stays = all(path.is_relative_to(paths.workspace) for path in places)
    return "workspace" if stays and "beyond" not in reaches else "beyond"


def _may_wander(located: Located, named: list[Path], paths: PathPolicy) -> bool:
    """Whether a reading command may come to a secret that none of its words names."""
    if commands.reads_indirectly(located.part):
        return True
    folders = [path for path in named if os.path.isdir(path)]
    if located.part.program == "diff":  # it follows the links in a folder
        return bool(folders)
    starts = (*located.folders, *folders)
    return commands.descends(located.part) and any(map(paths.holds_secret, starts))


def _git_reach(
    call: GitCall, folder: Path, paths: PathPolicy, setups: GitSetups, muzzled: bool
) -> Reach:
    if not call.subcommand:  # a flag such as --git-dir may lead anywhere
        return "unsafe"
    root = repository_at(folder)
    checkout = paths.repository.survey().at(root)
    if root and checkout is None:  # a nested repository, whose config the model can write
        return "unsafe"
    if root and call.effect == "reads" and paths.holds_secret(root):
        return "unsafe"
    found = setups.programs(checkout, call, muzzled)
    if any(program.writable for program in found):
        return "unsafe"
    if checkout and setups.is_newcomer(checkout) and (found or setups.of(checkout).is_unusual()):
        return "unsafe"
    return "beyond" if found else "workspace"
