"""Runs the real command in a process of its own, without paying for its imports each time.

Those are most of a short command's time. So one parent imports the code, and forks for each run.
A test of the start itself, or of the standard streams as pipes, uses the installed command instead.
"""

import functools
import gc
import importlib
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

_PRELOADED = ("hosted", "history", "merge", "screen")


def run_forked(folder, arguments):
    """Runs `tui-agent` in `folder`, with this process's environment and no input."""
    parent = _parent()
    with tempfile.TemporaryDirectory() as scratch:
        outputs = [f"{scratch}/stdout", f"{scratch}/stderr"]
        request = [str(folder), list(map(str, arguments)), dict(os.environ), outputs]
        try:
            print(json.dumps(request), file=parent.stdin, flush=True)
            code = int(parent.stdout.readline())
        except BaseException:  # such as a timeout, after which the next test would get this answer
            parent.kill()
            _parent.cache_clear()
            raise
        texts = [Path(path).read_text() for path in outputs]
    return subprocess.CompletedProcess(arguments, code, *texts)


@functools.cache
def _parent():
    """Starts the parent, which ends when this process does."""
    command = [sys.executable, "-P", __file__]
    pipe = subprocess.PIPE
    return subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True, cwd="/")


def _serve():
    gc.disable()
    for name in _PRELOADED:
        importlib.import_module(f"tui_agent.cli.{name}")
    main = importlib.import_module("tui_agent.cli.main").main
    gc.freeze()
    gc.enable()
    for line in sys.stdin:
        if (child := os.fork()) == 0:
            _take_on(*json.loads(line))
            main()  # which exits
        _, status = os.waitpid(child, 0)
        print(os.waitstatus_to_exitcode(status), flush=True)


def _take_on(folder, arguments, environment, outputs):
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(environment)
    sys.argv = ["tui-agent", *arguments]
    for stream, path in enumerate([os.devnull, *outputs]):
        with open(path, "ab" if stream else "rb") as file:
            os.dup2(file.fileno(), stream)


if __name__ == "__main__":
    _serve()
