"""Keeps a running agent on the code that it started with, whatever is installed meanwhile.

Late imports, helper processes, themes and styles are all read long after the start. So a process
that lasts makes a copy of the package, and reads them from there.
"""

import contextlib
import shutil
import sys
import threading
from collections.abc import Iterator
from pathlib import Path

from tui_agent.base.folders import PACKAGE, code_copies_folder, private
from tui_agent.base.locks import RunFolder

_NAME = PACKAGE.name
_DELAY_SECONDS = 1  # the start has better things to do, and a short run needs no copy


def package_folder() -> Path:
    """Gives the folder from which this process now reads the package."""
    return Path(sys.modules[_NAME].__path__[0])


def themes_folder() -> Path:
    """Gives the built-in themes: inside the package in a wheel, and beside it in a clone."""
    inside = package_folder() / "themes"
    return inside if inside.is_dir() else PACKAGE.parent / "themes"


@contextlib.contextmanager
def kept_as_it_is() -> Iterator[None]:
    """Within this, an upgrade changes nothing for the process. Enter it before any sandbox."""
    ended = threading.Event()
    with contextlib.suppress(OSError):  # whatever needs the disk next will say so
        private(code_copies_folder())
    thread = threading.Thread(target=_use_copy_until, args=(ended,), daemon=True)
    thread.start()
    try:
        yield
    finally:
        ended.set()
        thread.join()


def _use_copy_until(ended: threading.Event) -> None:
    if ended.wait(_DELAY_SECONDS):
        return
    # With no room for a copy, the installed files still serve.
    with contextlib.suppress(OSError), contextlib.ExitStack() as stack:
        folder = RunFolder(code_copies_folder())
        stack.callback(folder.remove)
        draft = shutil.copytree(PACKAGE, folder.path / "draft")
        if not (draft / "themes").is_dir():
            shutil.copytree(themes_folder(), draft / "themes")
        _import_from(draft.rename(folder.path / _NAME))
        stack.callback(_import_from, PACKAGE)
        folder.remove_abandoned()
        ended.wait()


def _import_from(folder: Path) -> None:
    for name, module in sys.modules.copy().items():
        top, *below = name.split(".")
        if top == _NAME and "__path__" in vars(module):
            module.__path__ = [str(folder.joinpath(*below))]
