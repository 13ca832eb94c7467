"""Finds the checks in a command line, and whether the line's exit code is theirs."""

import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from tui_agent.conversation.proof.runners import Runner, runner_of
from tui_agent.permissions.shell.invocations import UNKNOWN, Words, unwrapped, words_of
from tui_agent.permissions.shell.parsing import parse

if TYPE_CHECKING:
    from tree_sitter import Node

_SEQUENCES = ("program", "compound_statement", "subshell")
_PASSING_ON = ("cat", "head", "tail", "tee")
_INERT = "cd set export source . echo printf true cat head tail grep ls pwd which wc sleep".split()
_INERT_IN_GIT = ("status", "diff", "log", "show", "add", "commit")
_DEEPEST = 3


class FoundCheck(NamedTuple):
    runner: Runner
    is_hidden: bool  # the line can succeed although this check did not
    is_last: bool  # nothing that may change files follows it
    is_first: bool = True  # nor comes before it


def checks_in(line: str, folder: Path, configured: Sequence[str] = ()) -> list[FoundCheck]:
    """Lists the checks that a line runs when it is started in `folder`. It blocks."""
    known = [words for each in configured for _, words in _commands(each)]
    return _read(line, folder, [words for words in known if words[0] != "cd"], _DEEPEST)


def strictly(line: str, folder: Path) -> str:
    """Gives a script in which no `| tail` or later command hides a failure of `line`. It blocks."""
    hides_check = any(each.is_hidden for each in checks_in(line, folder))
    commands = list(_commands(line))
    is_passed_on = any(words[0] in _PASSING_ON and _ends_pipe(node) for node, words in commands)
    # Under `!`, as in `! make | grep warning`, one more failure would be a pass.
    is_negated = any(node.parent and node.parent.type == "negated_command" for node, _ in commands)
    if is_negated or not (hides_check or is_passed_on):
        return line
    stops = hides_check and "$?" not in line  # with which the line judges the code by itself
    return f"set -{'e' * stops}o pipefail\n{line}"


def _read(line: str, folder: Path, configured: Sequence[Words], depth: int) -> list[FoundCheck]:
    found: list[FoundCheck] = []
    options = ""  # what `set` has been given
    is_first = True
    moves = [(len(line.encode(errors="replace")), folder)]  # until which byte each folder holds
    for node, words in _commands(line):
        here = next(place for end, place in reversed(moves) if node.start_byte <= end)
        inner = []
        if words[0] == "set":
            options += " " + " ".join(words[1:])
        elif words[0] in ("cd", "pushd"):
            target = os.path.expanduser(words[-1] if words[1:] else "~")
            moves.append((_scope_of(node).end_byte, Path(os.path.normpath(here / target))))
        elif depth and (script := _shell_script(words)):
            inner = _read(script, here, configured, depth - 1)
        elif runner := runner_of(words, here, configured):
            inner = [FoundCheck(runner, is_hidden=False, is_last=True)]
        if inner:
            is_hidden = _is_hidden(node, options)
            found += [
                FoundCheck(runner, was_hidden or is_hidden, is_last, was_first and is_first)
                for runner, was_hidden, is_last, was_first in inner
            ]
        elif _may_write(node, words):
            is_first = False
            found = [each._replace(is_last=False) for each in found]
    return [each for each in found if UNKNOWN not in each.runner.name]


def _commands(line: str) -> Iterator[tuple["Node", Words]]:
    """Gives the simple commands in the order in which they are written."""
    nodes = [parse(line.replace("\\\n", "  "))]
    while nodes:
        node = nodes.pop()
        nodes += reversed(node.children)
        if node.type == "command" and (words := words_of(node)):
            yield node, words


def _shell_script(words: Words) -> str:
    """Gives the script of a command such as `timeout 9 bash -c SCRIPT`."""
    while inner := unwrapped(words):
        words = inner
    if os.path.basename(words[0]) not in ("bash", "sh", "zsh"):
        return ""
    for at, word in enumerate(words[1:-1], start=1):
        if re.fullmatch("-[a-z]*c", word):
            return f"set {' '.join(words[1 : at + 1])}\n{words[at + 1]}"
        if not (word.startswith("-") or words[at - 1].endswith("o")):
            break
    return ""


def _may_write(node: "Node", words: Words) -> bool:
    is_redirected = node.parent is not None and node.parent.type == "redirected_statement"
    is_inert = words[0] in _INERT or (words[0] == "git" and "".join(words[1:2]) in _INERT_IN_GIT)
    return is_redirected or not is_inert


def _ends_pipe(node: "Node") -> bool:
    return node.parent is not None and node.parent.type == "pipeline" and not node.next_sibling


def _scope_of(node: "Node") -> "Node":
    while node.parent and node.type not in ("subshell", "command_substitution"):
        node = node.parent
    return node


def _is_hidden(node: "Node", options: str) -> bool:
    """Whether the line may exit with 0 unless this command ran, and did so too."""
    stops_at_errors = bool(re.search(r" -[a-z]*e| errexit", options)) and " +" not in options
    keeps_pipe_errors = " pipefail" in options and " +" not in options
    while parent := node.parent:
        following = node.next_sibling
        later = [each for each in parent.named_children if each.start_byte >= node.end_byte]
        is_last = all(each.type == "comment" for each in later)
        if parent.type in _SEQUENCES:
            in_background = following is not None and following.type == "&"
            is_shown = (is_last or stops_at_errors) and not in_background
        elif parent.type == "list":
            is_shown = any(each.type == "&&" for each in parent.children)
            stops_at_errors &= is_last  # which does not hold to the left of &&
        elif parent.type == "pipeline":
            is_shown = is_last or keeps_pipe_errors
        elif parent.type == "redirected_statement":
            # The grammar puts what follows `<<EOF` on its line inside the redirection.
            rest = [part.type for each in later for part in each.children]
            is_shown = "pipeline" not in rest and "||" not in rest
        else:
            is_shown = False
        if not is_shown:
            return True
        node = parent
    return node.has_error
