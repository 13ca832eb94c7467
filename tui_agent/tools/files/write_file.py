"""The tool that writes a whole file."""

import json
from functools import partial
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from tui_agent.base.errors import ToolError
from tui_agent.base.text.cut import both_ends
from tui_agent.tools.claude import ClaudeForm
from tui_agent.tools.files.access import FileAccess
from tui_agent.tools.files.edits import make_edit
from tui_agent.tools.tool import PATH_SYNONYMS, Caller, Outcome, Tool, verb_and
from tui_agent.workspace import edit
from tui_agent.workspace.files import Change, decode, encode, read_if_there

_SHOWN_CHARACTERS = 1000
_UNREAD = "You had not opened this file. These lines are gone; put back any that should stay:"


class WriteFile(Struct):
    """Create a file, or replace all of it."""

    path: str
    content: str


def tool(files: FileAccess) -> Tool[WriteFile]:
    return Tool(
        "write_file",
        WriteFile,
        partial(_run, files),
        verb_and("Write", "path"),
        kind="edit",
        subject="path",
        claude=ClaudeForm.renamed("Write", file_path="path", content="content"),
        offered=lambda offer: not offer.patches,
        positional=("path", "content"),
        operation="write",
        aliases=("write", "create_file", "write_to_file"),
        synonyms={"path": PATH_SYNONYMS, "content": ("contents", "text", "file_text")},
        translate=_translate,
    )


async def _run(files: FileAccess, arguments: WriteFile, caller: Caller) -> Outcome:
    lost = ""

    def plan() -> list[Change]:
        nonlocal lost
        path = files.locate(arguments.path)
        before = read_if_there(path)
        if before is not None and files.is_stale(path):
            raise ToolError(
                f"{arguments.path} has changed since you read it. Read it again, then write."
            )
        content = files.unmasked(arguments.content, path)
        # A script that saw the file's line ends means the ones that it writes.
        if not (caller.is_script and files.was_seen_exactly(path)):
            content = edit.in_style_of(decode(before or b""), content)
        if before and not (caller.is_script or files.has_seen(path) or b"\0" in before):
            lost = _lost_lines(caller.mask(decode(before)), caller.mask(content))
        return [Change(path, before, encode(content))]

    outcome = await make_edit([arguments.path], plan, files, caller)
    return replace(outcome, text=f"{outcome.text}\n{_UNREAD}\n{lost}") if lost else outcome


def _lost_lines(before: str, after: str) -> str:
    kept = set(after.splitlines())
    lines = [line for line in before.splitlines() if line.strip() and line not in kept]
    return both_ends("\n".join(lines), _SHOWN_CHARACTERS)


def _translate(values: dict[str, Any]) -> None:
    content = values.get("content")
    if isinstance(content, dict | list) and str(values.get("path")).endswith(".json"):
        values["content"] = json.dumps(content, indent=2, ensure_ascii=False) + "\n"
