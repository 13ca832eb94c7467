"""The git settings that bear on one command: its checkout's, and those of the submodules in it."""

from collections.abc import Collection

from tui_agent.base.folders import repository_root
from tui_agent.permissions.git.commands import GitCall
from tui_agent.permissions.git.programs import GitSetup, Program
from tui_agent.sandbox.path_policy import PathPolicy
from tui_agent.workspace.checkouts import Checkout


class GitSetups:
    """Reads each checkout's settings once. `first` are the checkouts that the app started with."""

    def __init__(self, paths: PathPolicy, first: Collection[Checkout]) -> None:
        self._paths = paths
        self._first = first
        self._read: dict[Checkout | None, GitSetup] = {}

    def of(self, checkout: Checkout | None) -> GitSetup:
        if checkout not in self._read:
            self._read[checkout] = GitSetup(checkout, self._paths)
        return self._read[checkout]

    def is_newcomer(self, checkout: Checkout) -> bool:
        """Whether it may be the model's work, config and hooks included."""
        return checkout not in self._first

    def is_covered(self, checkout: Checkout) -> bool:
        """Whether checkpoints hold its state. That of a folder that the user added is not held."""
        workspace = self._paths.workspace
        return checkout.root == repository_root(workspace) or workspace in checkout.root.parents

    def programs(self, checkout: Checkout | None, call: GitCall, muzzled: bool) -> list[Program]:
        """Gives what `call` would start in `checkout`, or on its way through a submodule."""
        found = list(self.of(checkout).programs(call, muzzled))
        look = GitCall("reads", "status")  # which is what git runs in a submodule
        for other in self._paths.repository.survey().checkouts:
            if checkout and checkout.root in other.root.parents:
                found += self.of(other).programs(look, muzzled)
        return found

    def muzzle(self) -> dict[str, str]:
        """Gives the settings under which git starts no program in any checkout read so far."""
        settings: dict[str, str] = {}
        for setup in self._read.values():
            settings |= setup.muzzle()
        return settings
