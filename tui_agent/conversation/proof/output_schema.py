"""Holds the final reply to a JSON Schema, on any provider."""

import asyncio
import json
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import msgspec

from tui_agent.base.errors import AgentError, ConfigError
from tui_agent.base.text.visible import one_line
from tui_agent.settings.user_files import read_text

MOST_RETRIES = 2
_LONGEST_SCHEMA = 100_000  # characters
_FENCED = re.compile(r"^```\w*\n(.*?)\n```\s*\Z", re.DOTALL | re.MULTILINE)
_CALLS_KEY = re.compile('"(arguments|parameters)"')
_DATA = ("const", "enum", "default", "examples")


class OutputSchema:
    """A schema that is known to be valid. Making one raises `ConfigError` if it is not."""

    def __init__(self, schema: Any, source: str = "The output schema") -> None:
        import jsonschema
        import referencing
        import referencing.exceptions
        import referencing.jsonschema

        self.text = json.dumps(schema, separators=(",", ":"))
        if not isinstance(schema, dict) or not isinstance(schema.get("$schema", ""), str):
            raise ConfigError(f"{source} is not a JSON Schema: expected an object.")
        if len(self.text) > _LONGEST_SCHEMA:
            raise ConfigError(f"{source} is past the limit of {_LONGEST_SCHEMA:,} characters.")
        kind = jsonschema.validators.validator_for(schema, jsonschema.Draft202012Validator)
        registry: referencing.Registry[Any] = referencing.Registry()  # so nothing is fetched
        try:
            kind.check_schema(schema)
            draft = referencing.jsonschema.DRAFT202012
            resolver = registry.resolver_with_root(
                referencing.Resource.from_contents(schema, draft)
            )
            for reference in _references(schema):
                resolver.lookup(reference)
        except jsonschema.SchemaError as error:
            place = error.json_path
            raise ConfigError(f"{source} is not valid, at {place}: {error.message}.") from error
        except referencing.exceptions.Unresolvable as error:
            raise ConfigError(f"{source} refers to {error.ref}, which it does not hold.") from error
        self._validator = kind(schema, registry=registry)

    @classmethod
    def read(cls, path: Path) -> "OutputSchema":
        try:
            return cls(json.loads(read_text(path)), str(path))
        except (ValueError, RecursionError) as error:
            raise ConfigError(f"{path} is not JSON: {error}.") from error

    def parse(self, reply: str) -> Any:
        """Gives a reply's value. Raises `ValueError` with what is wrong with it. It blocks."""
        fenced = _FENCED.search(reply)
        try:
            value = msgspec.json.decode(fenced[1] if fenced else reply)
            faults = list(self._validator.iter_errors(value))
        except (msgspec.DecodeError, RecursionError) as error:
            raise ValueError(f"it is not JSON ({error})") from error
        if faults:
            raise ValueError("; ".join(one_line(f"{e.json_path}: {e.message}") for e in faults[:5]))
        return value


class FinalReply:
    """Tells the model of the schema, if there is one, and keeps the value that fits it."""

    def __init__(self, schema: OutputSchema | None) -> None:
        self.value: Any = None
        self.fits = False
        self._schema = schema
        self._retries = 0
        self._is_told = False

    def turn_began(self) -> None:
        self.value = None
        self.fits = False
        self._retries = 0
        self._is_told = False

    async def briefing(self) -> str:
        if self._schema is None:
            return ""
        return f"Your final reply must be only JSON that fits this schema: {self._schema.text}"

    async def news(self, _context: Sequence[object]) -> list[str]:
        is_due = self._schema and not self._is_told
        self._is_told = True
        return [await self.briefing()] if is_due else []

    async def only_looks_like_call(self, reply: str) -> bool:
        """Whether the schema itself asks for JSON in the form of a call, and this reply fits it."""
        if self._schema is None or not _CALLS_KEY.search(self._schema.text):
            return False
        try:
            await asyncio.to_thread(self._schema.parse, reply)
        except ValueError:
            return False
        return True

    async def objection(self, reply: str) -> str:
        """The stop check. Raises `AgentError` when the model has had its tries."""
        if self._schema is None:
            return ""
        try:
            self.value = await asyncio.to_thread(self._schema.parse, reply)
        except ValueError as fault:
            self._retries += 1
            if self._retries > MOST_RETRIES:
                raise AgentError(f"The final reply does not fit the schema: {fault}.") from fault
            return f"That reply does not fit the schema: {fault}. Send only the JSON."
        self.fits = True
        return ""


def _references(schema: Any) -> Iterator[str]:
    if isinstance(schema, list):
        for each in schema:
            yield from _references(each)
    elif isinstance(schema, dict):
        if isinstance(schema.get("$ref"), str):
            yield schema["$ref"]
        yield from _references([value for key, value in schema.items() if key not in _DATA])
