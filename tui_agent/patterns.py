"""Regular expressions that are compiled at their first use, which spares every start that work."""

import re
from typing import AnyStr, cast


def compile_later(source: AnyStr, flags: int = 0) -> re.Pattern[AnyStr]:
    """Stands for `re.compile` in a module that every start loads. Only its methods can be used."""
    return cast(re.Pattern[AnyStr], _Uncompiled(source, flags))


class _Uncompiled:
    def __init__(self, source: str | bytes, flags: int) -> None:
        self._source = source
        self._flags = flags

    def __getattr__(self, name: str) -> object:
        found = getattr(re.compile(self._source, self._flags), name)
        setattr(self, name, found)  # so that later uses cost nothing more
        return found
