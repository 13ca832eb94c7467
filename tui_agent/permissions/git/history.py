"""Finds the git work that undo cannot make good, in whichever repository and words.

That is a commit which adds a secret, and rewriting a commit that has been pushed.
"""

import contextlib
import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from tui_agent.base.text.words import first_of
from tui_agent.permissions.git.commands import GitCall
from tui_agent.permissions.git.programs import GitSetup, UnreadableError
from tui_agent.permissions.git.setups import GitSetups
from tui_agent.permissions.git.work import pathspecs
from tui_agent.permissions.policy import Concern
from tui_agent.permissions.shell.flags import has_flag
from tui_agent.permissions.shell.located import Located
from tui_agent.permissions.shell.parsing import SimpleCommand
from tui_agent.workspace.checkouts import Checkout, checkout_at, repository_at

_SECRET_NAME = re.compile(
    r".*\.env|\.env\.(?!(.*\.)?(example|sample|template|dist|defaults?|schema)$).*"
    r"|id_(rsa|dsa|ecdsa|ed25519)|.*\.(p12|pfx|jks|keystore)"
    r"|\.netrc|\.pgpass|\.pypirc|\.git-credentials|credentials\.json",
    re.IGNORECASE,
)
_SECRET_START = re.compile(rb"-----BEGIN [A-Z ]*PRIVATE KEY|_authToken\s*=\s*[\w-]")
_BYTES_READ = 1024
_MOST_READ = 5000
_MOST_NAMED = 5
_LOOSE_COMMAND = re.compile(r"(?<![\w./-])(?:git|cd)[ \t][^;&|<>()\n]*")
_CONTINUING = ("continue", "abort", "skip", "quit", "edit-todo")


def loose_parts(cmd: str) -> list[SimpleCommand]:
    """Picks out what looks like a `git` or a `cd`, from a command that cannot be read for sure."""
    found = _LOOSE_COMMAND.findall(re.sub("[\"']", "", cmd))
    parts = [SimpleCommand(tuple(text.split())) for text in found]
    return [part for part in parts if part.program == "git" or _is_simple_cd(part)]


def cleans(cmd: str) -> bool:
    """Whether a command seems to have a `git clean` that is no dry run."""
    calls = (part.arguments for part in loose_parts(cmd) if part.program == "git")
    return any("clean" in words and not has_flag(words, "n", "dry-run") for words in calls)


def concerns(line: Sequence[Located], setups: GitSetups) -> list[Concern]:
    """Gives the reasons to ask. It blocks."""
    found: list[str] = []
    added: dict[Checkout, set[str]] = {}
    tips: dict[Checkout, str] = {}  # where an earlier part has switched to
    for located in line:
        call = located.git_call
        root = repository_at(located.likeliest) if call and call.writes else None
        checkout = checkout_at(root) if root else None
        if call is None or checkout is None:
            continue
        with contextlib.suppress(UnreadableError):  # then the command will fail too
            setup = setups.of(checkout)
            if call.subcommand == "add":
                added.setdefault(checkout, set()).update(_untracked(setup, located, call))
            elif call.subcommand == "commit":
                new = added.get(checkout, set()).union(_staged(setup))
                if secrets := sorted(secrets_among(checkout.root, new)):
                    found.append(f"commits {first_of(secrets, _MOST_NAMED)}")
            elif call.subcommand in ("switch", "checkout") and len(call.arguments) == 1:
                tips[checkout] = "@{-1}" if call.arguments == ("-",) else call.arguments[0]
            if _rewrites_pushed(setup, call, tips.get(checkout, "HEAD")):
                found.append("rewrites a commit that has been pushed")
            if call.subcommand == "commit":
                tips[checkout] = ""  # a new commit, which nobody else has
    return list(map(Concern, dict.fromkeys(found)))


def _is_simple_cd(part: SimpleCommand) -> bool:
    return len(part.arguments) == 1 and not re.search(r"\.\.|^-|\$", part.arguments[0])


def _untracked(setup: GitSetup, located: Located, call: GitCall) -> list[str]:
    if has_flag(call.arguments, "un", "update", "dry-run"):
        return []
    rules = [] if has_flag(call.arguments, "f", "force") else ["--exclude-standard"]
    places = pathspecs(located, call)
    if located.part.globs and (expansions := located.expansions()) is not None:
        places = [str(located.likeliest / name) for name in (*call.operands, *expansions)]
    if any("$" in place for place in places):
        places = []
    return setup.git("ls-files", "-z", "--others", *rules, "--", *places).split("\0")[:-1]


def _staged(setup: GitSetup) -> list[str]:
    flags = ("--cached", "--name-only", "--no-renames", "--ita-visible-in-index", "--diff-filter=A")
    return setup.git("diff", "-z", *flags).split("\0")[:-1]


def secrets_among(root: Path, names: set[str]) -> Iterator[str]:
    """Gives the files that hold secrets, by their names or their first bytes."""
    for count, name in enumerate(sorted(names, key=len)):
        path = root / name
        if _SECRET_NAME.fullmatch(path.name):
            yield name
        elif count < _MOST_READ and os.path.isfile(path) and not path.is_symlink():
            with contextlib.suppress(OSError), path.open("rb") as file:
                if _SECRET_START.search(file.read(_BYTES_READ)):
                    yield name


def _rewrites_pushed(setup: GitSetup, call: GitCall, tip: str) -> bool:
    """Whether the call takes a commit off its branch that a remote has."""
    operands = call.operands
    if call.subcommand == "commit" and has_flag(call.arguments, "", "amend"):
        dropped = [f"{tip}^!"] if tip else []
    elif call.subcommand == "reset" and len(operands) == 1 and "--" not in call.arguments:
        dropped = [f"{operands[0]}..{tip}"] if tip else []
    elif call.subcommand == "rebase" and not has_flag(call.arguments, "", *_CONTINUING):
        dropped = _rebased(setup, call, tip)
    else:
        return False
    if not dropped:
        return False
    count = ("rev-list", "--count", *dropped)
    return setup.git(*count, "--") != setup.git(*count, "--not", "--remotes", "--")


def _rebased(setup: GitSetup, call: GitCall, tip: str) -> list[str]:
    """Returns the range of commits that a rebase would make anew."""
    valued = ("--onto", "-X", "-s", "-x", "--exec", "--strategy", "--strategy-option")
    pairs = zip(("", *call.arguments), call.arguments, strict=False)
    operands = [word for last, word in pairs if not word.startswith("-") and last not in valued]
    if "--root" in call.arguments:
        return [operands[0] if operands else tip or "HEAD"]
    base = operands[0] if operands else "@{upstream}"
    tip = operands[1] if len(operands) > 1 else tip or "HEAD"
    is_plain = len(operands) == len(call.arguments)
    if is_plain and not setup.git("rev-list", "-1", f"{tip}..{base}", "--"):
        return []  # it is up to date
    return [f"{base}..{tip}"]
