"""Starts a program on a fresh PTY with `posix_spawn`, which is the quickest way where it works.

On Linux, the leader of a new session gains its controlling terminal by opening one. So the child
needs to run no code of ours, and the keeper need not be copied by a fork.
"""

import os
import signal
import sys
import termios
from shutil import which

from tui_agent.terminal import process_tree

INHERITED_IGNORES = (signal.SIGPIPE, signal.SIGXFSZ, signal.SIGINT, signal.SIGQUIT, signal.SIGHUP)
# A shell's exit hangs up on its background jobs, often before `nohup` has run. So where the keeper
# can find and end them later, a command goes on ignoring SIGHUP, as the keeper does.
RESET_FOR_COMMANDS = [
    number
    for number in INHERITED_IGNORES
    if not (number == signal.SIGHUP and process_tree.HAS_PROC)
]


def can_spawn() -> bool:
    """Whether `spawn_on_pty` works here. Portable builds of Python, such as conda's, cannot."""
    try:
        os.posix_spawn("/", ["/"], {}, setsid=True)
    except NotImplementedError:
        return False
    except OSError:  # a folder is no program, so it got as far as trying
        pass
    return sys.platform == "linux" and process_tree.HAS_PROC


def spawn_on_pty(
    program: str, argv: list[str], cwd: str, env: dict[str, str], size: tuple[int, int]
) -> tuple[int, list[int]]:
    """Gives the program's pid, and its terminal's master and slave, which the caller closes."""
    master, slave = os.openpty()
    try:
        termios.tcsetwinsize(master, size)
        wiring = [
            (os.POSIX_SPAWN_OPEN, 0, os.ttyname(slave), os.O_RDWR, 0),
            (os.POSIX_SPAWN_DUP2, 0, 1),
            (os.POSIX_SPAWN_DUP2, 0, 2),
        ]
        os.chdir(cwd)
        pid = os.posix_spawn(
            program, argv, env, file_actions=wiring, setsid=True, setsigdef=RESET_FOR_COMMANDS
        )
    except BaseException:
        os.close(master)
        os.close(slave)
        raise
    finally:
        os.chdir("/")
    return pid, [master, slave]


def find_program(name: str, cwd: str, env: dict[str, str]) -> str:
    """Gives the path of a program, as a shell in `cwd` would find it.

    It raises for a missing folder or program, which a forked child could only report as output.
    """
    os.stat(os.path.join(cwd, "."))
    if os.sep in name:
        name = os.path.join(cwd, name)
    folders = env.get("PATH", os.defpath).split(os.pathsep)
    program = which(name, path=os.pathsep.join(os.path.join(cwd, folder) for folder in folders))
    if program is None:
        raise FileNotFoundError("there is no such program")
    return program
