"""Looks at the disk to learn the facts about a command that the pure policy needs.

Two things are learned. The *reach* of each part says how far it could go with no sandbox: it
decides what is known only to read, and what a rule may cover. And for git work in the workspace's
repository, the *concerns* say why the user would have to be asked.
"""

import os
import shlex
from collections.abc import Mapping

from msgspec import Struct
from msgspec.structs import replace

from tui_agent.base import programs
from tui_agent.base.folders import private
from tui_agent.base.paths import within
from tui_agent.permissions import policy
from tui_agent.permissions.git import history
from tui_agent.permissions.git import work as git_work
from tui_agent.permissions.git.programs import (
    UnreadableError,
    config_parameters,
    muzzled_environment,
)
from tui_agent.permissions.git.setups import GitSetups
from tui_agent.permissions.policy import Command, GitWork, PolicyContext
from tui_agent.permissions.shell import commands
from tui_agent.permissions.shell.located import Located, locate
from tui_agent.permissions.shell.reach import reach_of
from tui_agent.sandbox.path_policy import PathPolicy
from tui_agent.workspace.checkouts import Checkout, repository_at

_START_UP_FILES = ("BASH_ENV", "ENV")
# Git starts another git in each submodule, which obeys that submodule's config. This stands in for
# it, and refuses a repository that a running command has made since the inspection.
_GIT_STAND_IN = """\
#!/bin/sh
case "$TUI_AGENT_CHECKOUTS" in
*":$(pwd -P):"*) exec {git} "$@" ;;
esac
echo "fatal: $PWD is a repository that has only just appeared" >&2
exit 128
"""


class Inspection(Struct, frozen=True):
    action: Command
    # The settings under which git starts no other program, and where it is to work.
    muzzle: Mapping[str, str] = {}
    checkout: Checkout | None = None


def needs_inspection(command: Command, now: PolicyContext) -> bool:
    """Most commands need none, since the sandbox holds them whatever they do."""
    if now.mode == "full":
        return False
    if command.escalate or not now.sandboxed or now.mode == "ask":
        return True
    return now.mode == "auto" and "git" in command.cmd


class Inspector:
    def __init__(self, paths: PathPolicy, git_writes: bool) -> None:
        self._paths = paths
        self._git_writes = git_writes
        self.first_checkouts: tuple[Checkout, ...] = ()

    def note_repository(self) -> None:
        """Remembers the user's checkouts. One that appears later may be the model's work."""
        self.first_checkouts = self._paths.repository.survey().checkouts

    def inspect(self, command: Command, workdir: str, now: PolicyContext) -> Inspection:
        """Gives `command` with its facts filled in. It blocks."""
        try:
            start = self._paths.locate(workdir, confined=False)
            found = locate(policy.parts(command), start)
            setups = GitSetups(self._paths, self.first_checkouts)
            if not found:
                guessed = locate(history.loose_parts(command.cmd), start) or []
                return self._with_history(Inspection(command), guessed, setups, now)
            folders = [folder for located in found for folder in located.folders]
            stays = all(folder.is_relative_to(self._paths.workspace) for folder in folders)
            command = replace(command, in_workspace=stays)
            if command.escalate or not now.sandboxed:
                inspection = self._with_reach(command, found, setups)
            else:
                inspection = self._with_git_work(command, found, setups, now)
            return self._with_history(inspection, found, setups, now)
        except (UnreadableError, OSError, ValueError):  # what is not known is not trusted
            return Inspection(command)

    def environment(
        self, inspection: Inspection, now: PolicyContext, env: dict[str, str]
    ) -> dict[str, str]:
        """Narrows `env` where a command runs on the promise that it starts nothing else."""
        action = inspection.action
        confinement = policy.confinement_of(action, now)
        if confinement == "git-programs":
            # A clean-up would prune the worktrees that the sandbox does not show.
            tidy = config_parameters({"gc.auto": "0", "maintenance.auto": "false"})
            return env | {"GIT_CONFIG_PARAMETERS": tidy}
        is_bare_read = confinement == "none" and now.mode != "full" and not action.escalate
        if confinement != "git" and not (is_bare_read and policy.only_reads(action, now)):
            return env
        narrow = muzzled_environment(
            programs.environment(env), inspection.muzzle, inspection.checkout
        )
        for name in _START_UP_FILES:
            narrow.pop(name, None)
        if confinement == "git":
            return narrow | self._stand_in_variables()
        # Each program has been checked, and `which` must give the true answer.
        return narrow | {"PATH": env.get("PATH", os.defpath)}

    def _stand_in_variables(self) -> dict[str, str]:
        folder = private(self._paths.logs / "git")  # read-only in the sandbox
        script = folder / "git"
        if not script.exists():
            script.write_text(_GIT_STAND_IN.format(git=shlex.quote(programs.find("git") or "")))
            script.chmod(0o700)
        roots = [str(checkout.root) for checkout in self._paths.repository.survey().checkouts]
        return {"GIT_EXEC_PATH": str(folder), "TUI_AGENT_CHECKOUTS": f":{':'.join(roots)}:"}

    def _with_reach(self, command: Command, found: list[Located], setups: GitSetups) -> Inspection:
        muzzled = not command.escalate and all(commands.only_reads(each.part) for each in found)
        if muzzled and (command.login or found[0].finds_planted(command.shell)):
            return Inspection(command)
        reach = tuple(reach_of(located, self._paths, setups, muzzled) for located in found)
        return Inspection(replace(command, reach=reach), setups.muzzle())

    def _with_git_work(
        self, command: Command, found: list[Located], setups: GitSetups, now: PolicyContext
    ) -> Inspection:
        checkout = git_work.written_checkout(found, self._paths)
        if checkout is None:
            return Inspection(command)
        concerns = git_work.concerns(command, found, checkout, setups, self._git_writes)
        is_inside = all(within(folder, self._paths.writable) for folder in checkout.directories)
        work = git_work.placed(concerns, is_open=is_inside and not now.sandbox.shields_git)
        return Inspection(replace(command, git=work), setups.muzzle(), checkout)

    def _with_history(
        self, inspection: Inspection, found: list[Located], setups: GitSetups, now: PolicyContext
    ) -> Inspection:
        """Adds the concerns that hold in any repository, wherever the command runs."""
        action = inspection.action
        if action.git is None and now.sandbox.shields_git and action.escalate != "full":
            survey = self._paths.repository.survey()  # whose repositories it cannot write
            found = [each for each in found if not survey.at(repository_at(each.likeliest))]
        concerns = tuple(history.concerns(found, setups))
        if not concerns:
            return inspection
        work = action.git or GitWork("workspace")
        work = replace(work, concerns=(*concerns, *work.concerns))
        return replace(inspection, action=replace(action, git=work))
