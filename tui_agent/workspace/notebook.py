"""A Jupyter notebook as text: its cells and their output, without the pictures' bytes."""

import codecs
from typing import Any

import msgspec
from msgspec import Struct

from tui_agent.base.text.visible import without_colour

_LONGEST_OUTPUT = 2000
Lines = str | list[str]  # the format allows either for any text


class _Output(Struct):
    text: Lines = ""
    data: dict[str, Any] = {}
    ename: str = ""
    evalue: str = ""


class _Cell(Struct):
    cell_type: str
    source: Lines = ""
    outputs: list[_Output] = []


class _Notebook(Struct):
    cells: list[_Cell]


def notebook_text(data: bytes) -> str | None:
    """Renders a notebook's cells, numbered as a script would index them. None if it is not one."""
    try:
        notebook = msgspec.json.decode(data.removeprefix(codecs.BOM_UTF8), type=_Notebook)
    except (msgspec.DecodeError, UnicodeError):
        return None
    parts = ["[A notebook's cells. The file is JSON: change it with a script.]"]
    for index, cell in enumerate(notebook.cells):
        parts.append(f"[cell {index}: {cell.cell_type}]")
        parts.append("".join(cell.source).rstrip("\n"))
        parts += [f"[output] {_output_text(output)}" for output in cell.outputs]
    return "\n".join(parts) + "\n"


def _output_text(output: _Output) -> str:
    if output.ename:
        text = f"{output.ename}: {output.evalue}"
    elif pictures := [kind for kind in output.data if kind.startswith("image/")]:
        text = f"({pictures[0]})"
    else:
        text = "".join(map(str, output.text or output.data.get("text/plain") or ""))
    text = without_colour(text).rstrip()
    if len(text) > _LONGEST_OUTPUT:
        return f"{text[:_LONGEST_OUTPUT]}… [{len(text):,} characters in all]"
    return text
