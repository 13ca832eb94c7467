"""What `read_file` shows: numbered lines within a budget, an image, a notebook or a folder."""

import base64
import codecs
import io
import itertools
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

from msgspec import Struct

from tui_agent.base.errors import ToolError
from tui_agent.base.text.cut import BYTES_PER_TOKEN, Mask, as_it_is, prefix
from tui_agent.base.text.visible import encodable
from tui_agent.base.text.words import plural
from tui_agent.loop.messages import Image
from tui_agent.workspace.files import LARGEST_FILE, decode, read_whole, refuse_utf16, regular_size
from tui_agent.workspace.notebook import notebook_text

LARGEST_IMAGE = 20_000_000  # it is scaled down to what the provider takes before it is sent
IMAGE_TYPES = {
    rb"\x89PNG\r\n": "image/png",
    rb"\xff\xd8\xff": "image/jpeg",
    rb"GIF8[79]a": "image/gif",
    rb"RIFF....WEBP": "image/webp",
}
_LONGEST_LINE = 4000
_MOST_ENTRIES = 10_000
_BLOCK = 1 << 20


class FilePage(Struct, frozen=True):
    text: str
    summary: str
    image: Image | None = None


def read_page(
    path: Path, offset: int, limit: int | None, budget: int, mask: Mask = as_it_is
) -> FilePage:
    """Reads at most `limit` lines, from the line `offset` on, within `budget` tokens."""
    if path.is_dir():
        return _folder(path, budget)
    size = regular_size(path)
    if path.suffix == ".ipynb" and (cells := notebook_text(read_whole(path))):
        rendered = cells.encode()
        return _numbered(io.BytesIO(rendered), offset, limit, budget, len(rendered), mask)
    with path.open("rb") as file:
        start = file.read(8192)
        for magic, media_type in IMAGE_TYPES.items():
            if re.match(magic, start, re.DOTALL):
                return _image(path, media_type, size)
        refuse_utf16(path, start)
        if b"\0" in start:
            raise ToolError(
                f"{path} is a binary file of {plural(size, 'byte')}. "
                "Look into it with a command or script."
            )
        if not start:
            return FilePage("The file is empty.", "empty")
        file.seek(len(codecs.BOM_UTF8) if start.startswith(codecs.BOM_UTF8) else 0)
        return _numbered(file, offset, limit, budget, size, mask)


def read_exact(path: Path, offset: int, limit: int | None) -> str:
    """Reads lines as they are, with their ends and any bytes that are not UTF-8."""
    if offset == 1 and limit is None:
        return decode(read_whole(path))
    regular_size(path)
    data = bytearray()
    with path.open("rb") as file:
        _skip_lines(file, offset - 1)
        lines = iter(lambda: file.readline(LARGEST_FILE + 1), b"")
        for line in itertools.islice(lines, limit):
            data += line
            if len(data) > LARGEST_FILE:
                raise ToolError(
                    f"Those lines of {path} are past the limit of {LARGEST_FILE >> 20} MB. "
                    "Ask for fewer."
                )
    return decode(bytes(data))


def _folder(path: Path, budget: int) -> FilePage:
    with os.scandir(path) as entries:
        names = [
            f"{entry.name}/" if entry.is_dir() else entry.name
            for entry in itertools.islice(entries, _MOST_ENTRIES)
        ]
    whole = encodable("".join(f"{name}\n" for name in sorted(names)))
    listing = prefix(whole, budget - 30)
    if listing != whole:
        listing += "…"
    return FilePage(f"This is a folder. It holds:\n{listing or 'nothing'}", "folder")


def _image(path: Path, media_type: str, size: int) -> FilePage:
    if size > LARGEST_IMAGE:
        raise ToolError(
            f"{path} has {size / 1e6:.1f} MB, and an image may have {LARGEST_IMAGE / 1e6:g} MB. "
            "Scale it down."
        )
    image = Image(media_type, base64.b64encode(path.read_bytes()).decode())
    return FilePage(f"The image {path.name} follows.", "image", image)


def _skip_lines(file: BinaryIO, count: int) -> None:
    """Skips by blocks, so that a line deep in a huge log costs no loop over its lines."""
    while count and (block := file.read(_BLOCK)):
        ends = block.count(b"\n")
        if ends >= count:
            rest = block.split(b"\n", count)[-1]
            file.seek(-len(rest), os.SEEK_CUR)
            return
        count -= ends


def _short_lines(file: BinaryIO) -> Iterator[str]:
    while line := file.readline(_LONGEST_LINE):
        text = encodable(decode(line)).removesuffix("\n").removesuffix("\r")
        if len(line) == _LONGEST_LINE and not line.endswith(b"\n"):
            _skip_lines(file, 1)
            text += "… [the line goes on; a script can read all of it]"
        yield text


def _numbered(
    file: BinaryIO, offset: int, limit: int | None, budget: int, size: int, mask: Mask
) -> FilePage:
    _skip_lines(file, offset - 1)
    rows = []
    room = budget * BYTES_PER_TOKEN
    for number, line in enumerate(itertools.islice(_short_lines(file), limit), offset):
        rows.append(f"{number}\t{line}\n")
        room -= len(rows[-1])
        if room < 0:
            break
    if not rows:
        raise ToolError(f"The file ends before line {offset}.")
    text = prefix(mask("".join(rows)), budget - 40)
    count = max(text.count("\n"), 1)
    if "\n" in text:
        text = text[: text.rindex("\n") + 1]
    if count < len(rows) or file.read(1):
        text += f"[There is more ({size:,} bytes in all). Go on with offset={offset + count}.]"
    return FilePage(text, plural(count, "line"))
