"""Real terminals, on a tmux server that the test starts."""

import itertools
import os
import subprocess
import time

from tests.support.helpers import PATIENCE

# Each look starts a process, so the looks grow fewer as a wait goes on.
_FIRST_PAUSE = 0.03
_LONGEST_PAUSE = 0.15
_SERVER_COMMANDS = ("kill-server", "list-buffers", "load-buffer", "set-buffer", "show-buffer")
_numbers = itertools.count()


class Tmux:
    """One terminal with a shell in it. Calling it runs a tmux command on that terminal."""

    def __init__(self, folder, socket, columns=140, rows=40):
        self._folder = folder
        self._socket = socket
        self._name = f"terminal-{next(_numbers)}"
        size = ("-x", str(columns), "-y", str(rows))
        shell = "HISTFILE= exec bash --norc"  # it leaves no history in the home
        self._tmux("new-session", "-d", "-s", self._name, *size, "-c", folder, shell)

    def __call__(self, command, *arguments):
        if command in _SERVER_COMMANDS:
            return self._tmux(command, *arguments)
        return self._tmux(command, "-t", f"={self._name}:", *arguments)

    def another(self, columns=100, rows=30):
        """Opens one more terminal on the same server."""
        return Tmux(self._folder, self._socket, columns, rows)

    def hang_up(self):
        """Closes the terminal. The server stays, for the next one."""
        self._tmux("set-option", "-s", "exit-empty", "off")
        self("kill-session")

    def resize(self, columns, rows):
        self("resize-window", "-x", str(columns), "-y", str(rows))

    def type(self, text):
        self("send-keys", "-l", text)

    def say(self, text):
        self.type(text + "\r")

    def press(self, *keys):
        self("send-keys", *keys)

    def shows(self):
        return self("capture-pane", "-pJ").replace("\N{NO-BREAK SPACE}", " ")

    def sees(self, *texts):
        """Waits until the screen has all of `texts`, and returns it."""
        return self.wait_for(lambda shown: all(text in shown for text in texts), texts)

    def wait_for(self, condition, wanted="what was wanted"):
        """Waits until `condition` holds for the screen, and returns it."""
        deadline = time.monotonic() + PATIENCE
        pause = _FIRST_PAUSE
        while not condition(shown := self.shows()):
            assert time.monotonic() < deadline, f"{wanted} never showed on:\n{shown}"
            time.sleep(pause)
            pause = min(pause * 1.2, _LONGEST_PAUSE)
        return shown

    def tell(self, variables):
        return self("display", "-p", variables).strip()

    def _tmux(self, *arguments):
        command = ["tmux", "-u", "-f", os.devnull, "-S", self._socket, *arguments]
        return subprocess.run(command, capture_output=True, text=True, check=True).stdout
