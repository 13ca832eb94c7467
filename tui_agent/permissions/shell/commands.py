"""What is known about programs: which only read, and how they come to the files that they read."""

import re
from collections.abc import Callable, Sequence

from tui_agent.permissions.git import commands as git_commands
from tui_agent.permissions.shell.flags import has_flag
from tui_agent.permissions.shell.parsing import SimpleCommand, parts

Words = Sequence[str]

# No flag makes any of these write a file or start a program.
_ALWAYS_READ = frozenset(
    (
        "basename cat cd cmp column comm cut df diff dirname du echo egrep false fgrep grep head "
        "id ls md5sum nl nproc od paste pwd readlink realpath rev seq sha1sum sha256sum sleep stat "
        "tac tail tr true uname wc which whoami"
    ).split()
)
_FIND_ACTIONS = ("-exec", "-ok", "-delete", "-fprint", "-fls")
# Their arguments are text, and never the names of files.
_OPEN_NO_FILES = frozenset("basename dirname echo false printf seq sleep tr true".split())
_GREPS = ("grep", "egrep", "fgrep")
# With these flags, short and long, a program follows links as it descends, or takes the names of
# files from another file. BSD's flags are among them.
_INDIRECT_FLAGS = {
    **dict.fromkeys(_GREPS, ("RS", "dereference-recursive")),
    **dict.fromkeys(("md5sum", "sha1sum", "sha256sum"), ("c", "check")),
    **dict.fromkeys(("wc", "sort"), ("", "files0-from")),
    "du": ("L", "dereference", "files0-from"),
    "file": ("fm", "files-from", "magic-file"),
    "ls": ("L", "dereference"),
    "rg": ("L", "follow"),
    "tree": ("l", "fromfile"),
}


def line_only_reads(line: str) -> bool:
    """Whether a line can be parsed, and each of its commands only reads."""
    found = parts(line)
    return bool(found and all(map(only_reads, found)))


def only_reads(part: SimpleCommand) -> bool:
    """Whether the command's own words make it write nothing and start nothing."""
    if part.program in _ALWAYS_READ:
        return True
    if part.program not in _READS_IF:
        return False
    # A file's name may look like a flag, and so change what the program does.
    if any(word[0] in "*?[-" for word in part.globs):
        return False
    if part.globs and part.program == "git" and "-C" in part.words:  # it may become two words
        return False
    return _READS_IF[part.program](part.arguments)


def opens_files(part: SimpleCommand) -> bool:
    return part.program not in _OPEN_NO_FILES


def reads_indirectly(part: SimpleCommand) -> bool:
    """Whether a reading command may open files that lie nowhere under what its words name."""
    if part.program == "find":
        return any(re.match(r"-[A-Z]*L|-follow$|-files0", word) for word in part.arguments)
    flags = _INDIRECT_FLAGS.get(part.program)
    return flags is not None and has_flag(part.arguments, *flags)


def descends(part: SimpleCommand) -> bool:
    """Whether a reading command may walk down from a folder."""
    if part.program in _GREPS:
        return has_flag(part.arguments, "rd", "recursive", "directories")
    if part.program == "ls":
        return has_flag(part.arguments, "R", "recursive")
    return part.program in ("diff", "du", "find", "git", "rg", "tree")


def _sed_reads(arguments: Words) -> bool:
    """Accepts only the printing of a range of lines, since sed's language can write and execute."""
    return (
        len(arguments) >= 2
        and arguments[0] == "-n"
        and bool(re.fullmatch(r"\d+(,(\d+|\$))?p", arguments[1]))
        and not any(word.startswith("-") for word in arguments[2:])
    )


def _lacks(short: str, *long: str) -> Callable[[Words], bool]:
    return lambda arguments: not has_flag(arguments, short, *long)


_READS_IF: dict[str, Callable[[Words], bool]] = {
    "git": lambda arguments: git_commands.parse(arguments).effect == "reads",
    "sed": _sed_reads,
    "find": lambda arguments: not any(word.startswith(_FIND_ACTIONS) for word in arguments),
    "uniq": lambda arguments: all(re.fullmatch(r"-[cdiu]+", word) for word in arguments),
    "date": lambda arguments: all(word.startswith("+") or word == "-u" for word in arguments),
    "printf": _lacks("v"),
    "rg": _lacks("z", "pre", "search-zip", "hostname-bin"),
    "sort": _lacks("oT", "output", "compress-program", "temporary-directory"),
    "tree": _lacks("oR"),
    "file": _lacks("CzZ", "compile", "uncompress"),
}
