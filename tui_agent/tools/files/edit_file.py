"""The tool that replaces a piece of a file."""

from functools import partial

from msgspec import Struct

from tui_agent.tools.claude import ClaudeForm
from tui_agent.tools.files.access import FileAccess
from tui_agent.tools.files.edits import make_edit
from tui_agent.tools.tool import PATH_SYNONYMS, Caller, Outcome, Tool, verb_and
from tui_agent.workspace import edit
from tui_agent.workspace.files import Change, decode, encode, read_whole, refuse_utf16


class EditFile(Struct):
    """Edit a file that you have read. Its text `old` must match once, unless replace_all."""

    path: str
    old: str
    new: str
    replace_all: bool = False


def tool(files: FileAccess) -> Tool[EditFile]:
    return Tool(
        "edit_file",
        EditFile,
        partial(_run, files),
        verb_and("Edit", "path"),
        kind="edit",
        subject="path",
        claude=ClaudeForm.renamed(
            "Edit", file_path="path", old_string="old", new_string="new", replace_all="replace_all"
        ),
        offered=lambda offer: not offer.patches,
        positional=("path", "old", "new", "replace_all"),
        operation="edit",
        aliases=("edit", "str_replace", "replace", "search_replace"),
        synonyms={
            "path": PATH_SYNONYMS,
            "old": ("old_string", "old_str", "old_text", "search"),
            "new": ("new_string", "new_str", "new_text", "replace"),
        },
    )


async def _run(files: FileAccess, arguments: EditFile, caller: Caller) -> Outcome:
    def plan() -> list[Change]:
        path = files.locate(arguments.path)
        before = read_whole(path)
        refuse_utf16(path, before)
        old = files.unmasked(arguments.old, path)
        new = files.unmasked(arguments.new, path)
        after = edit.replace(decode(before), old, new, arguments.replace_all)
        return [Change(path, before, encode(after))]

    return await make_edit([arguments.path], plan, files, caller)
