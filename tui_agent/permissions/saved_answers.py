"""What the user has allowed for good in one workspace. It is stored outside that workspace."""

import contextlib
from collections.abc import Iterator
from pathlib import Path

import msgspec

from tui_agent.base.errors import ConfigError
from tui_agent.base.folders import private, workspace_key, workspace_state, write_private
from tui_agent.base.locks import locked
from tui_agent.permissions.policy import Allowance


class _Stored(msgspec.Struct):
    rules: tuple[Allowance, ...] = ()
    trusted: tuple[str, ...] = ()  # digests of the project's .mcp.json, and of its hooks
    trusted_in: dict[str, str] = {}  # for those that were trusted in a worktree, its key


class SavedAnswers:
    """A workspace's rules and trust. A worktree's file is a link to that of its checkout."""

    def __init__(self, workspace: Path) -> None:
        self._path = workspace_state(workspace) / "rules.json"
        self._worktree = workspace_key(workspace) if self._path.is_symlink() else ""
        self._stored = self._load()
        self._trusted_for_run: set[str] = set()

    @property
    def rules(self) -> tuple[Allowance, ...]:
        return self._stored.rules

    def trusts(self, digest: str) -> bool:
        return digest in self._stored.trusted or digest in self._trusted_for_run

    def trusts_a_version_of(self, digest: str) -> bool:
        trusted = (*self._stored.trusted, *self._trusted_for_run)
        return any(_kind(other) == _kind(digest) for other in trusted)

    def trust_for_run(self, digest: str) -> None:
        self._trusted_for_run.add(digest)

    def add(self, rule: Allowance) -> None:
        with self._changing() as stored:
            if rule not in stored.rules:
                stored.rules += (rule,)

    def remove(self, rule: Allowance) -> None:
        with self._changing() as stored:
            stored.rules = tuple(other for other in stored.rules if other != rule)

    def trust(self, digest: str) -> None:
        """Trusts this version in place of the last of its kind that was trusted here.

        A checkout and its worktrees may each have a version of their own.
        """
        with self._changing() as stored:
            kept = []
            for other in stored.trusted:
                is_ours = stored.trusted_in.get(other, "") == self._worktree
                if other == digest or (is_ours and _kind(other) == _kind(digest)):
                    stored.trusted_in.pop(other, None)
                else:
                    kept.append(other)
            stored.trusted = (*kept, digest)
            if self._worktree:
                stored.trusted_in[digest] = self._worktree

    def _load(self) -> _Stored:
        try:
            return msgspec.json.decode(self._path.read_bytes(), type=_Stored)
        except FileNotFoundError:
            return _Stored()
        except (OSError, msgspec.DecodeError) as error:
            raise ConfigError(
                f"Cannot read the rules in {self._path} ({error}). Mend or delete the file."
            ) from error

    @contextlib.contextmanager
    def _changing(self) -> Iterator[_Stored]:
        """Reads the file afresh and saves it under a lock, as other instances change it too."""
        try:
            with locked(private(self._path.resolve().parent)):
                stored = self._load()
                yield stored
                write_private(self._path, msgspec.json.format(msgspec.json.encode(stored)))
        except OSError as error:
            raise ConfigError(
                f"Cannot save the rules in {self._path}: {error.strerror}."
            ) from error
        self._stored = stored


def _kind(digest: str) -> str:
    return digest.rpartition(":")[0]
