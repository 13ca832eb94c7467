"""Gathers the values of the user's secrets: from variables, dotenv files and credential files."""

import asyncio
import contextlib
import io
import os
import re
import threading
from collections.abc import Collection, Iterable, Iterator, Mapping
from pathlib import Path

from dotenv.parser import parse_stream

from tui_agent.base.errors import ToolError
from tui_agent.base.file_finder import FileFinder
from tui_agent.base.folders import config_folder, project_root, repository_root
from tui_agent.sandbox.credentials import CREDENTIAL_FILES, REGISTRY_FILES, places_of
from tui_agent.secrets.heuristics import is_identifier_name, is_random, is_setting
from tui_agent.secrets.masker import Masker
from tui_agent.secrets.shapes import passwords_in_urls
from tui_agent.settings.config import SecretsConfig
from tui_agent.settings.mcp_files import ServerEntry
from tui_agent.workspace.git import git, names

_DOTENV = re.compile(r"\.env(rc|\..+)?|.+\.env|\.dev\.vars|\.flaskenv")
_SAMPLE = re.compile(r"example|sample|template|dist|defaults")
_START_UP_FILES = (
    ".env .bashrc .bash_profile .profile .zshrc .zshenv .zprofile .config/fish/config.fish"
).split()
# A name and its value, as INI, JSON, YAML, XML, shell and .netrc files write them.
_FIELD = re.compile(
    r"(?<![\w-])([\w-]{3,60}+)[\"']?(?:[ \t]*[=:>][ \t]*|(?<=password)[ \t]+)"
    r"(?=\"([^\"\n]{1,4096})\"|'([^'\n]{1,4096})'|([^\s\"'<>{\[]{1,4096}))"
)
_LAST_OF_FIVE_FIELDS = re.compile(r"(?m)^(?:[^:\n]*:){4}(\S+)$")
_MOST_FOLDERS = 300
_LARGEST_FILE = 4 << 20


class Secrets:
    """Keeps a masker supplied with the secrets of one workspace.

    `keys` are the variables that hold providers' keys.
    """

    def __init__(self, config: SecretsConfig, workspace: Path, keys: Collection[str] = ()) -> None:
        self.masker = Masker(config.reveal, config.mask)
        self._workspace = workspace
        self._finder = FileFinder(workspace, _is_dotenv, _MOST_FOLDERS)
        self._credential_files = places_of((*CREDENTIAL_FILES, *REGISTRY_FILES, *_START_UP_FILES))
        self._credential_files += [str(workspace / ".npmrc"), str(config_folder() / "mcp.json")]
        self._named_dotenvs: set[Path] = set()  # which the finder may not reach
        self._versions: dict[str, tuple[int, int]] = {}
        self._reading = threading.Lock()
        for name, value in os.environ.items():
            self._add_variable(name, value, is_key=name in keys)

    def add_variables(self, variables: Mapping[str, str]) -> None:
        for name, value in variables.items():
            self._add_variable(name, value)

    def add_servers(self, servers: Mapping[str, ServerEntry]) -> None:
        for entry in servers.values():
            settings = entry.settings
            fields = {**settings.env, **settings.headers, "url": settings.url}
            fields["client_secret"] = settings.oauth.client_secret
            for name, value in fields.items():
                self._add_variable(name, re.sub(r"^(Bearer|Basic|[Tt]oken) ", "", str(value)))
            self.masker.mask("=".join(map(str, settings.args)))  # which learns what has a shape

    def note_path(self, path: Path) -> None:
        """Has the next `refresh` read this file, if it is a dotenv file."""
        if _is_dotenv(str(path)):
            self._named_dotenvs.add(path)

    async def masked(self, text: str, touched: Iterable[Path] = ()) -> str:
        """Masks a text, with the secrets that there are now."""

        def work() -> str:
            self.refresh(touched)
            return self.masker.mask(text)

        return await asyncio.to_thread(work)

    def refresh(self, touched: Iterable[Path] = ()) -> None:
        """Reads the files that are new or have changed. It blocks.

        `touched` are the paths that a call was about, in which there may be more.
        """
        with self._reading:
            if not self._versions:
                self._named_dotenvs.update(_dotenvs_above(self._workspace))
            for named in touched:
                self.note_path(named)
            for path in self._credential_files:
                if (text := self._new_text(path)) is not None:
                    self._add_credentials(Path(path).name, text)
            self._add_saved_keys()
            found = (*self._finder.find(), *sorted(self._named_dotenvs))
            texts = {path: text for path in found if (text := self._new_text(str(path)))}
            tracked = self._tracked(texts)
            for dotenv, text in texts.items():
                if dotenv not in tracked:
                    self._add_dotenv(text)

    def _new_text(self, path: str) -> str | None:
        """Gives a file's text, unless it is missing, too large, or was read as it is."""
        if not os.access(path, os.R_OK):  # most are absent, and an exception costs more
            return None
        try:
            status = os.stat(path)
            version = (status.st_ctime_ns, status.st_size)
            if self._versions.get(path) == version:
                return None
            self._versions[path] = version
            if not os.path.isfile(path) or status.st_size > _LARGEST_FILE:
                return None
            return Path(path).read_text(encoding="utf-8-sig", errors="replace")
        except OSError:
            return None

    def _tracked(self, paths: Iterable[Path]) -> set[Path]:
        """Gives the files that have been committed, and so hold nothing of the user's own."""
        inside = [str(path) for path in paths if path.is_relative_to(self._workspace)]
        if not inside or not repository_root(self._workspace):
            return set()
        try:
            arguments = ("--literal-pathspecs", "ls-tree", "-z", "--name-only", "HEAD", "--")
            listing = git(self._workspace, *arguments, *inside)
        except ToolError:
            return set()
        return {self._workspace / name for name in names(listing)}

    def _add_saved_keys(self) -> None:
        for path in (config_folder() / "keys.toml", *config_folder().glob("*.json")):
            for name, value in _fields(self._new_text(str(path)) or ""):
                self._add_variable(name, value, is_key=path.name == "keys.toml")

    def _add_dotenv(self, text: str) -> None:
        """Here any long random value is a secret, whatever its name."""
        for binding in parse_stream(io.StringIO(text)):
            name = binding.key or ""
            value = binding.value or ""
            is_key = len(value) >= 16 and not is_identifier_name(name) and _is_token(value)
            self._add_variable(name, value, is_key)

    def _add_credentials(self, file_name: str, text: str) -> None:
        label = file_name.lstrip(".")
        for name, value in _fields(text):
            self._add_variable(name, value)
        if label == "pgpass":
            for password in _LAST_OF_FIVE_FIELDS.findall(text):
                self.masker.add(label, password)
        elif label.endswith("token") and text.strip():
            self.masker.add(label, text.strip())
        self._add_passwords(label, text)

    def _add_variable(self, name: str, value: str, is_key: bool = False) -> None:
        if not value or is_setting(value) or self._add_passwords(name, value):
            return
        if "PRIVATE KEY" in value:
            self.masker.mask(value)  # which learns it line by line
        elif (is_key or self.masker.is_secret_name(name)) and not _is_path(value):
            for line in filter(None, map(str.strip, value.splitlines())):
                self.masker.add(name, line)

    def _add_passwords(self, name: str, text: str) -> bool:
        """Adds the passwords of the URLs in a text, whose hosts can then still be shown."""
        spans = list(passwords_in_urls(text))
        for span in spans:
            self.masker.add(name, text[span.start : span.end])
        return bool(spans)


def _is_dotenv(path: str) -> bool:
    name = os.path.basename(path)
    return bool(_DOTENV.fullmatch(name)) and not _SAMPLE.search(name) and os.path.isfile(path)


def _dotenvs_above(workspace: Path) -> Iterator[Path]:
    """Yields those of the folders between the workspace and its repository's root."""
    root = project_root(workspace)
    for folder in workspace.parents:
        if folder.is_relative_to(root):
            with contextlib.suppress(OSError):
                yield from (path for path in folder.iterdir() if _is_dotenv(str(path)))


def _fields(text: str) -> Iterator[tuple[str, str]]:
    for found in _FIELD.finditer(text):
        yield found[1], found[2] or found[3] or found[4]


def _is_token(value: str) -> bool:
    return not re.search(r"\s|://|[,@]|\.[a-z]{2,4}\b", value) and is_random(value)


def _is_path(value: str) -> bool:
    return value.startswith(("/", "~/", "./", "../")) and not is_random(value)
