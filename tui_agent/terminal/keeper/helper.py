"""The command line of a helper process, such as the keeper or the script worker."""

import sys
from importlib.util import find_spec
from pathlib import Path

from tui_agent.base.installation import package_folder


def import_roots() -> list[str]:
    """Gives the folders that a helper imports from."""
    spec = find_spec("ptyprocess")
    others = [Path(spec.origin).parent] if spec and spec.origin else []
    return [str(folder.parent) for folder in (package_folder(), *others)]


def helper_command(module: str, python: Path | None = None) -> list[str]:
    """Gives the command that runs a module's `main`.

    Python is isolated and has no site-packages, so nothing from the workspace or the environment
    runs in it. `python` is another interpreter to use, with its packages, and so with their code.
    """
    statements = [
        "import sys",
        "n = len(sys.path)",
        f"sys.path += {import_roots()!r}",
        f"from {module} import main",
        "del sys.path[n:]",
        "main()",
    ]
    if python is None:
        return [sys.executable, "-I", "-S", "-X", "utf8", "-c", "; ".join(statements)]
    # Among its packages may be another version of this one, so ours is loaded first.
    own_root = import_roots()[0]
    first = [
        "import sys",
        f"sys.path.insert(0, {own_root!r})",
        "import tui_agent",
        "del sys.path[0]",
    ]
    return [str(python), "-I", "-B", "-X", "utf8", "-c", "; ".join(first + statements)]
