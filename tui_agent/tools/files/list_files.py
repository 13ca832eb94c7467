"""The tool that lists the files that git does not ignore."""

from functools import partial
from pathlib import Path

from msgspec import Struct

from tui_agent.base.errors import ToolError
from tui_agent.base.text.words import plural
from tui_agent.tools.claude import ClaudeForm
from tui_agent.tools.files.access import FileAccess
from tui_agent.tools.files.listing import listing
from tui_agent.tools.tool import Caller, Outcome, Tool, verb_and, without_scripts
from tui_agent.workspace.search import list_files


class ListFiles(Struct):
    """List the files that git does not ignore."""

    glob: str | None = None
    path: str = "."  # a script's current folder


def tool(files: FileAccess) -> Tool[ListFiles]:
    return Tool(
        "list_files",
        ListFiles,
        partial(_run, files),
        verb_and("List", "glob"),
        kind="search",
        subject="path",
        claude=ClaudeForm.renamed("Glob", pattern="glob", path="path"),
        offered=without_scripts,
        positional=("glob",),
        operation="list",
        aliases=("glob", "find"),
        synonyms={"glob": ("pattern",)},
    )


async def _run(files: FileAccess, arguments: ListFiles, caller: Caller) -> Outcome:
    path = await files.permit_read(arguments.path, caller)
    _, names = await files.read(partial(_names, arguments, path, files), arguments, path, caller)
    return await listing(names, names, plural(len(names), "file"), caller, path)


def _names(arguments: ListFiles, path: Path, files: FileAccess) -> list[str]:
    if not path.is_dir():
        raise ToolError(f"{files.shown(path)} is not a folder.")
    secrets = files.secrets_under(path)
    names = list_files(path, arguments.glob)
    return files.readable_in(path, (name for name in names if not f"{name}/".startswith(secrets)))
