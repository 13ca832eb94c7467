"""The one way in which an object tells its observers of a change."""

import logging
from collections.abc import Callable
from typing import Generic, TypeVar

T = TypeVar("T")
_log = logging.getLogger(__name__)


class Signal(Generic[T]):
    def __init__(self) -> None:
        self._listeners: list[Callable[[T], object]] = []

    def subscribe(self, listener: Callable[[T], object]) -> Callable[[], None]:
        """Calls `listener` with each value, until the returned function is called."""
        self._listeners.append(listener)
        return lambda: self._listeners.remove(listener)

    def emit(self, value: T) -> None:
        """Calls each listener. A fault in one is logged, and stops neither sender nor others."""
        for listener in tuple(self._listeners):
            try:
                listener(value)
            except Exception:
                _log.exception("A listener failed on a %s.", type(value).__name__)
