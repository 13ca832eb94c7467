"""Decides whether a command gets the git directory writable, and why the user must be asked."""

import shlex
from collections.abc import Iterator, Sequence

from tui_agent.base.paths import within
from tui_agent.permissions.git.commands import GitCall
from tui_agent.permissions.git.setups import GitSetups
from tui_agent.permissions.policy import Command, Concern, GitWork, git_rule
from tui_agent.permissions.shell import commands
from tui_agent.permissions.shell.located import Located
from tui_agent.sandbox.path_policy import PathPolicy
from tui_agent.workspace.checkouts import Checkout, repository_at

# These change no file but those that they name, so they work from a workspace in a subfolder.
_KEEP_TO_THE_FOLDER = ("add", "commit", "branch", "tag", "rm", "mv", "clean", "restore")
_ONLY_ADD = ("add", "commit")


def written_checkout(line: Sequence[Located], paths: PathPolicy) -> Checkout | None:
    """Gives the checkout of the workspace's that a command's git calls write, if there is one."""
    calls = [call for located in line if (call := located.git_call)]
    writers = [call for call in calls if call.writes]
    if not writers or any(call.subcommand in ("init", "clone") for call in calls):
        return None
    # If a `cd` fails, git's environment still holds it to this checkout.
    roots = {repository_at(located.likeliest) for located in line if located.git_call}
    checkout = paths.repository.survey().at(roots.pop())
    if roots or checkout is None or not checkout.owned:
        return None
    # From a subfolder, a switch or a merge would fail halfway through the tree.
    is_whole = within(checkout.root, paths.writable)
    if is_whole or all(call.subcommand in _KEEP_TO_THE_FOLDER for call in writers):
        return checkout
    return None


def concerns(
    command: Command,
    line: Sequence[Located],
    checkout: Checkout,
    setups: GitSetups,
    git_writes: bool,
) -> list[Concern]:
    """Gives the reasons to ask. There are none for local work, which undo takes back."""
    found = list(_of_the_shell(command, line))
    for located in line:
        call = located.git_call
        if call is None or located.part.program != "git" or call.effect == "other":
            if not commands.only_reads(located.part):
                name = " ".join(located.part.words[:2]) if call else located.part.program
                found.append(Concern(name, starts_program=True))
            continue
        found += _of_its_words(located, call)
        found += _of_the_repository(located, call, checkout, setups)
        if call.writes and not git_writes:
            found.append(Concern("writes the repository", git_rule(f"git {call.subcommand}")))
    return list(dict.fromkeys(found))


def placed(found: Sequence[Concern], is_open: bool) -> GitWork:
    """Chooses where it runs. `is_open` says that any command can write the git directory."""
    effects = tuple(concern for concern in found if not concern.starts_program)
    if len(effects) == len(found):
        return GitWork("git", effects)
    if is_open:  # so the programs gain nothing, and only what git does to the work matters
        return GitWork("workspace", effects)
    return GitWork("git-programs", tuple(found))


def _of_the_shell(command: Command, line: Sequence[Located]) -> Iterator[Concern]:
    if command.login:  # whose start-up files may put the project's folders on PATH
        yield Concern("a login shell", starts_program=True)
    for name in ("git", command.shell):
        if any(located.finds_planted(name) for located in line):
            yield Concern(f"the project's own {name}", starts_program=True)


def _of_its_words(located: Located, call: GitCall) -> Iterator[Concern]:
    if call.effect == "publishes":
        yield Concern("publishes")
    if call.effect == "runs":
        yield Concern("runs a program")
    label = f"this git {call.subcommand}"
    if call.effect in ("publishes", "runs") or not _has_safe_globs(located, call):
        yield Concern(label, starts_program=True)
    elif call.effect == "unsure":
        # Only the very same words are remembered, since a flag could name any program.
        yield Concern(label, git_rule(shlex.join(located.part.words)), starts_program=True)


def _of_the_repository(
    located: Located, call: GitCall, checkout: Checkout, setups: GitSetups
) -> Iterator[Concern]:
    for program in setups.programs(checkout, call, muzzled=True):
        grant = git_rule(program.group) if program.group else None
        yield Concern(program.name, grant, starts_program=True)
    if call.writes and call.subcommand not in _ONLY_ADD and not setups.is_covered(checkout):
        yield Concern("changes a repository that undo does not cover")
    if call.subcommand == "add":
        for name in setups.of(checkout).nested_repositories(pathspecs(located, call)):
            yield Concern(f"the nested repository {name}", starts_program=True)


def _has_safe_globs(located: Located, call: GitCall) -> bool:
    """A file's name may look like a flag."""
    if not located.part.globs or commands.only_reads(located.part):
        return True
    return not call.folders and located.expansions() is not None


def pathspecs(located: Located, call: GitCall) -> list[str]:
    """Gives what `git add` names, as whole paths. None at all stands for the whole tree."""
    if located.part.globs or len(located.folders) > 1:
        return []
    if any(name.startswith((":", "~")) for name in call.operands):
        return []
    return [str(located.likeliest / name) for name in call.operands]
