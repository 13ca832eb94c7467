"""Reads the files that users write, and says exactly what is wrong with one."""

import difflib
import json
import os
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any, TypeVar

import msgspec
from msgspec import Struct, inspect

from tui_agent.base.errors import ConfigError

T = TypeVar("T")

_LONGEST_FILE = 64 << 20  # Claude Code's own settings can hold megabytes of history


class Findings(Struct):
    """What could not be used in the user's files. Each sentence names the file and the cause."""

    problems: list[str] = []  # shown at the start, and by `doctor`
    remarks: list[str] = []  # harmless, so only `doctor` shows them
    unsupported: dict[Path, list[str]] = {}  # by file: what other agents act on, and this does not

    def note_unsupported(self, path: Path, names: Iterable[str]) -> None:
        for name in names:
            if name not in self.unsupported.setdefault(path, []):
                self.unsupported[path].append(name)


def read_text(path: Path) -> str:
    """Reads a UTF-8 file, with any line ends and with or without a byte-order mark."""
    try:
        with path.open(encoding="utf-8-sig") as file:
            text = file.read(_LONGEST_FILE + 1)
    except UnicodeDecodeError as error:
        raise ConfigError(f"{path} is not UTF-8 text. Save it as UTF-8.") from error
    except OSError as error:
        raise ConfigError(f"Cannot read {path}: {error.strerror}.") from error
    if len(text) > _LONGEST_FILE:
        raise ConfigError(f"{path} is over the limit of {_LONGEST_FILE >> 20} MB.")
    return text


def parse_json_object(path: Path, text: str) -> dict[str, Any]:
    """Parses `text`, which was read from `path`. A blank file is an empty object."""
    if not text.strip():
        return {}
    try:
        value = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise ConfigError(f"{path} is not valid JSON: {error}.") from error
    if not isinstance(value, dict):
        raise ConfigError(f"{path} must hold a JSON object.")
    return value


def read_json_object(path: Path) -> dict[str, Any]:
    """Reads a JSON file. One that is missing is an empty object."""
    return parse_json_object(path, read_text(path)) if os.path.isfile(path) else {}


def read_toml(path: Path, kind: type[T]) -> T:
    """Reads a TOML file as a `kind`. An error names the first wrong key."""
    import tomllib

    try:
        values = tomllib.loads(read_text(path))
        return msgspec.convert(values, kind)
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise ConfigError(f"{path} is not valid TOML: {error}.") from error
    except msgspec.ValidationError as error:
        raise ConfigError(f"{path}: {_mistake(values, kind)}.") from error


def _mistake(value: Any, kind: Any, key: str = "") -> str | None:
    """Names the first wrong key, and what was expected. msgspec hides the names of tables."""
    complaint = _complaint(value, kind)
    if complaint is None:
        return None
    if isinstance(value, dict):
        prefix = f"{key}." if key else ""
        if inner := _mistake_in_table(value, kind, prefix):
            return inner
    if choices := _literal_values(kind):
        complaint = f"Expected one of {', '.join(choices)}, got {value!r}"
    return f"{key or 'the file'}: {complaint[0].lower()}{complaint[1:]}"


def _complaint(value: Any, kind: Any) -> str | None:
    """Says, in TOML's words, why `value` is not a `kind`."""
    try:
        msgspec.convert(value, kind)
    except msgspec.ValidationError as error:
        without_place = re.sub(r" - at `.*", "", str(error))
        return without_place.replace("`object`", "a table").replace(" | null", "")
    return None


def _literal_values(kind: Any) -> list[str]:
    info = inspect.type_info(kind)
    options = info.types if isinstance(info, inspect.UnionType) else (info,)
    values: list[str] = []
    for option in options:
        if isinstance(option, inspect.LiteralType):
            values += map(str, option.values)
    return values


def _mistake_in_table(table: dict[str, Any], kind: Any, prefix: str) -> str | None:
    info = inspect.type_info(kind)
    if isinstance(info, inspect.DictType):
        kinds = dict.fromkeys(table, kind.__args__[1])
    elif isinstance(info, inspect.StructType):
        kinds = {known.name: known.type for known in msgspec.structs.fields(info.cls)}
    else:
        return None
    for name, value in table.items():
        if name not in kinds:
            return f"{prefix}{name}: unknown key; expected {_likely_keys(name, list(kinds))}"
        if found := _mistake(value, kinds[name], prefix + name):
            return found
    return None


def _likely_keys(wrong: str, keys: list[str]) -> str:
    if close := difflib.get_close_matches(wrong, keys, n=2, cutoff=0.7):
        return " or ".join(close)
    return f"one of {', '.join(keys)}"
