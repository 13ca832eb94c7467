"""What is kept of a ChatGPT sign-in. It lies beside the keys, where no command can read it."""

import contextlib
import os
import time
from collections.abc import Iterator
from pathlib import Path

import msgspec
from msgspec import Struct

from tui_agent.base.errors import ConfigError, HttpError
from tui_agent.base.folders import config_folder, private, write_private
from tui_agent.base.locks import try_lock

LOCK_SECONDS = 90


class Tokens(Struct, frozen=True):
    access: str
    refresh: str
    expires_at: float
    renew_at: float


class Account(Struct, frozen=True):
    """A registration with ChatGPT, and its tokens while the user is signed in.

    All but `tokens` outlasts a sign-out, since the same account reuses its registration.
    """

    host_id: str = ""
    issuer: str = ""
    client_id: str = ""
    subject: str = ""
    email: str = ""
    tokens: Tokens | None = None


def path() -> Path:
    return config_folder() / "chatgpt.json"


def load() -> Account:
    """The stored account. A damaged file counts as signed out, and the next sign-in mends it."""
    try:
        return msgspec.json.decode(path().read_bytes(), type=Account)
    except (FileNotFoundError, NotADirectoryError, msgspec.DecodeError, UnicodeError):
        return Account()
    except OSError as error:
        raise ConfigError(f"Cannot read {path()}: {error.strerror}.") from error


def save(account: Account) -> None:
    """Replaces the stored account. Hold `locked` from the `load` that it is based on."""
    try:
        write_private(path(), msgspec.json.encode(account))
    except OSError as error:
        raise ConfigError(f"Cannot save the sign-in in {path()}: {error.strerror}.") from error


@contextlib.contextmanager
def locked() -> Iterator[None]:
    """Keeps other instances from changing the account. It blocks."""
    lock = path().with_suffix(".lock")
    try:
        private(lock.parent)
        lock.touch(0o600)
    except OSError as error:
        raise ConfigError(f"Cannot save the sign-in in {path()}: {error.strerror}.") from error
    # The holder may have been suspended, so the wait has a limit, which flock's own lacks.
    deadline = time.monotonic() + LOCK_SECONDS
    while (descriptor := try_lock(lock)) is None:
        if time.monotonic() > deadline:
            message = "Another tui-agent is still renewing the sign-in. Is it suspended?"
            raise HttpError(message, retryable=True)
        time.sleep(0.02)
    try:
        yield
    finally:
        os.close(descriptor)
