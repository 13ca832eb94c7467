"""The tool that searches files with a regular expression."""

import os
from functools import partial
from pathlib import Path
from typing import Any

from msgspec import Struct

from tui_agent.base.text.words import plural
from tui_agent.tools.claude import ClaudeForm
from tui_agent.tools.files.access import FileAccess
from tui_agent.tools.files.listing import listing
from tui_agent.tools.tool import Caller, Outcome, Tool, verb_and, without_scripts
from tui_agent.workspace.search import search


class Search(Struct):
    """Search files for a regular expression."""

    pattern: str
    path: str = "."
    glob: str | None = None


def tool(files: FileAccess) -> Tool[Search]:
    return Tool(
        "search",
        Search,
        partial(_run, files),
        verb_and("Search", "pattern"),
        kind="search",
        subject="path",
        claude=ClaudeForm.renamed("Grep", pattern="pattern", path="path", glob="glob"),
        offered=without_scripts,
        positional=("pattern", "path", "glob"),
        aliases=("grep", "grep_files", "search_files", "search_file_content"),
        synonyms={"pattern": ("regex", "query"), "glob": ("include", "file_pattern")},
        translate=_translate,
    )


async def _run(files: FileAccess, arguments: Search, caller: Caller) -> Outcome:
    path = await files.permit_read(arguments.path, caller)
    reader = partial(_matches, arguments, path, files)
    _, matches = await files.read(reader, arguments, path, caller)
    rows = (f"{name}:{line}:{text[:300]}" for name, line, text in matches)
    return await listing(matches, rows, plural(len(matches), "match"), caller, path)


def _matches(arguments: Search, path: Path, files: FileAccess) -> list[tuple[str, int, str]]:
    """Each match's path from the workspace, line number and text."""
    folder = path if path.is_dir() else path.parent
    prefix = "" if folder == files.workspace else os.path.join(files.shown(folder), "")
    glob = arguments.glob
    if glob and prefix and glob.startswith(prefix):  # from the workspace, as the matches' paths are
        glob = "./" + glob.removeprefix(prefix)
    secrets = files.secrets_under(folder)
    found = search(arguments.pattern, path, glob)
    names = {name for name, _, _ in found if not f"{name}/".startswith(secrets)}
    shown = set(files.readable_in(folder, names)) if path.is_dir() else names
    return [(prefix + name, line, text) for name, line, text in found if name in shown]


def _translate(values: dict[str, Any]) -> None:
    flags = [values.pop(name, False) for name in ("-i", "ignore_case", "case_insensitive")]
    if any(flags) and "pattern" in values:
        values["pattern"] = f"(?i){values['pattern']}"
