"""Keeps a screen's listeners apart from the engine, which outlives the screen."""

import contextvars
from collections.abc import Callable
from typing import Any, TypeVar

from textual.app import App

T = TypeVar("T")


def isolated(app: App[Any], listener: Callable[[T], object]) -> Callable[[T], None]:
    """Wraps a listener of `app` for one of the engine's signals.

    A fault in it crashes the screen, and not the turn that sent the signal. And it runs in the
    context in which it was wrapped: Textual finds a widget's app through a context variable, and
    the turn may carry that of an earlier screen.
    """
    context = contextvars.copy_context()

    def listen(value: T) -> None:
        if not app.is_running:
            return
        try:
            context.copy().run(listener, value)
        except Exception as fault:
            app.call_later(_raise, fault)  # among the app's own handlers, where it ends the app

    return listen


def _raise(fault: Exception) -> None:
    raise fault
