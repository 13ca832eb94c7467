"""Reads hooks, which are written in Claude Code's JSON. These functions block."""

import os
import re
import shlex
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Struct

from tui_agent.base.errors import ConfigError
from tui_agent.base.folders import claude_folder, config_folder, project_root
from tui_agent.settings.patterns import Pattern, parse_pattern
from tui_agent.settings.user_files import Findings, read_json_object

EVENTS = (
    "SessionStart",
    "UserPromptSubmit",
    "PreToolUse",
    "PostToolUse",
    "PostToolUseFailure",
    "Notification",
    "Stop",
    "SubagentStop",
)
TOOL_EVENTS = ("PreToolUse", "PostToolUse", "PostToolUseFailure")
_WITHOUT_MATCHER = ("UserPromptSubmit", "Stop")
_PROJECT_FILES = (".claude/settings.json", ".claude/settings.local.json")
_USED_KEYS = ("hooks", "$schema", "disableAllHooks", "permissions")
_HARMLESS_KEYS = ("description", "name", "once")  # `once` counts only in a skill
_USUAL_SECONDS = 600
_PROMPT_SECONDS = 30
_RENAMED = {
    "background": "async",
    "condition": "if",
    "status": "statusMessage",
    "on_failure": "onFailure",
}
_DASH_OUTSIDE_BRACKETS = re.compile(r"-(?![^\[]*\])")
_ABSENT_INPUT = re.compile(
    r"""(?<=[.'"])(?:(?:agent_)?transcript_path|scratchpad_dir|effort|mcp_server|session_title"""
    r"|background_tasks|session_crons)\b"
)
_LIST_OF_NAMES = re.compile(r"[\w\s|,-]+")


OnFailure = Literal["", "continue", "block"]


class _Handler(Struct, rename=_RENAMED):
    command: Annotated[str, msgspec.Meta(min_length=1, pattern=r"^[^\x00]*$")]
    args: tuple[str, ...] | None = None
    type: str = "command"
    timeout: Annotated[float, msgspec.Meta(gt=0)] | None = None
    background: bool = False
    condition: str = ""
    sandbox: bool = True
    shell: Literal["bash"] = "bash"
    status: str = ""
    on_failure: OnFailure = ""


class _Group(Struct):
    hooks: list[dict[str, Any]]
    matcher: str | None = None


class Hook(Struct, frozen=True):
    """One command, and when it runs."""

    event: str
    command: str
    args: tuple[str, ...] | None = None  # with these, `command` is a program and no shell runs
    matcher: str = ""
    condition: Pattern | None = None
    seconds: float = _USUAL_SECONDS
    background: bool = False
    sandbox: bool = True
    from_project: bool = False
    status: str = ""  # what the user is told while it is slow
    on_failure: OnFailure = ""

    @property
    def is_guard(self) -> bool:
        """Whether a call waits for its word."""
        return self.event == "PreToolUse" and not self.background

    def __str__(self) -> str:
        condition = self.condition.text if self.condition else ""
        when = " ".join(filter(None, (self.event, self.matcher, condition)))
        if self.args is None:
            return f"# {when}\n{self.command}"
        return f"# {when}\n{shlex.join((self.command, *self.args))}"

    def matches(self, subject: str) -> bool:
        """Whether its matcher fits `subject`, which for a tool's event is the tool's name."""
        if self.matcher in ("", "*"):
            return True
        if _fits(self.matcher, subject):
            return True
        # Scripts write a dash in an MCP tool's name as `_`, and a guard must not miss that.
        undashed = _DASH_OUTSIDE_BRACKETS.sub("_", self.matcher)
        return subject.startswith("mcp__") and _fits(undashed, subject.replace("-", "_"))


def _fits(matcher: str, subject: str) -> bool:
    if _LIST_OF_NAMES.fullmatch(matcher):
        return subject in re.split(r"[\s|,]+", matcher)
    try:
        return re.search(matcher, subject) is not None
    except re.error:  # it needed its dashes
        return False


class HookSettings(Struct):
    """The hooks of the user and of the project."""

    project: Path
    hooks: list[Hook] = []

    @property
    def project_text(self) -> str:
        """The project's hooks, as the user is asked to trust them."""
        return "\n".join(str(hook) for hook in self.hooks if hook.from_project)


def read_hooks(workspace: Path, findings: Findings) -> HookSettings:
    settings = HookSettings(_project_folder(workspace))
    own_path = config_folder() / "hooks.json"
    own = _read(own_path, findings)
    own.pop("permissions", None)  # it may be a copy of Claude Code's whole settings
    # The user's own file may leave out the `hooks` around its events.
    settings.hooks += _parse(
        own_path, own.get("hooks", own), findings, settings.project, from_project=False
    )
    if not own_path.exists():
        settings.hooks += _claudes_guards(own_path, findings, settings.project)

    files = {name: _read(settings.project / name, findings) for name in _PROJECT_FILES}
    for name, values in files.items():
        path = settings.project / name
        findings.note_unsupported(path, (key for key in values if key not in _USED_KEYS))
        if isinstance(permissions := values.get("permissions"), dict):
            unused = sorted(permissions.keys() - {"deny", "ask"})
            findings.note_unsupported(path, (f"permissions.{key}" for key in unused))
    for name, values in files.items():
        if values.get("disableAllHooks"):
            findings.remarks.append(f"{settings.project / name} turns the project's hooks off.")
            return settings
    for name, values in files.items():
        path = settings.project / name
        settings.hooks += _parse(
            path, values.get("hooks") or {}, findings, settings.project, from_project=True
        )
    return settings


def _project_folder(workspace: Path) -> Path:
    """The workspace if it has settings of its own, or else the repository's root."""
    if any(os.path.exists(workspace / name) for name in _PROJECT_FILES):
        return workspace
    return project_root(workspace)


def _claudes_guards(own_path: Path, findings: Findings, project: Path) -> list[Hook]:
    """Gives the user's own PreToolUse hooks from Claude Code, on which they may rely."""
    path = claude_folder() / "settings.json"
    values = _read(path, Findings())
    events = values.get("hooks")
    if values.get("disableAllHooks") or not isinstance(events, dict):
        return []
    guards = {"PreToolUse": events.pop("PreToolUse", None)}
    if others := [event for event, groups in events.items() if groups]:
        findings.problems.append(
            f"The {', '.join(others)} hooks in {path} do not run here. To use them, copy that "
            f"file to {own_path}, which then takes its place."
        )
    return _parse(path, guards, findings, project, from_project=False)


def _read(path: Path, findings: Findings) -> dict[str, Any]:
    try:
        return read_json_object(path)
    except ConfigError as error:
        findings.problems.append(f"Hooks skipped: {error}")
        return {}


def _parse(
    path: Path, events: Any, findings: Findings, project: Path, from_project: bool
) -> list[Hook]:
    if not isinstance(events, dict):
        findings.problems.append(f"Hooks skipped: `hooks` in {path} must be an object of events.")
        return []
    hooks = []
    for event, groups in events.items():
        if not groups:
            continue
        if event not in EVENTS:
            findings.note_unsupported(path, [f"{event} hooks"])
            continue
        parser = _EventParser(event, path, findings, project, from_project)
        for group in groups if isinstance(groups, list) else [groups]:
            hooks += parser.parse_group(group)
    return hooks


class _EventParser(Struct, frozen=True):
    """Parses one event's hooks. One that is wrong spoils no other."""

    event: str
    path: Path
    findings: Findings
    project: Path
    from_project: bool

    def parse_group(self, values: Any) -> list[Hook]:
        try:
            group = msgspec.convert(values, _Group)
            matcher = "" if self.event in _WITHOUT_MATCHER else group.matcher or ""
            if matcher != "*":
                re.compile(matcher)
        except msgspec.ValidationError as error:
            self._report(f"is skipped: {error}.")
            return []
        except re.error as error:
            self._report(f"is skipped: its matcher is not a regular expression ({error}).")
            return []
        hooks = [self._parse_handler(handler, matcher) for handler in group.hooks]
        return [hook for hook in hooks if hook]

    def _parse_handler(self, values: dict[str, Any], matcher: str) -> Hook | None:
        if values.get("type", "command") != "command":
            self._report(f"is skipped: its type is {values['type']}, and only command is run.")
            return None
        try:
            handler = msgspec.convert(values, _Handler, strict=False)
        except msgspec.ValidationError as error:
            self._report(f"is skipped: {error}.")
            return None
        known = (*_Handler.__struct_encode_fields__, *_HARMLESS_KEYS)
        # Installers mark their own hooks with keys such as `_owner`.
        unknown = (key for key in values if key not in known and not key.startswith("_"))
        self.findings.note_unsupported(self.path, unknown)
        absent = _ABSENT_INPUT.findall(handler.command)
        self.findings.note_unsupported(self.path, (f"{name} in a hook's input" for name in absent))
        if handler.condition and self.event not in TOOL_EVENTS:
            self._report("never runs, since only a tool's hook can have an `if`.")
            return None
        usual_seconds = _PROMPT_SECONDS if self.event == "UserPromptSubmit" else _USUAL_SECONDS
        if self.from_project and not handler.sandbox:
            self._report("stays in the sandbox: only your own hooks can leave it.")
        return Hook(
            self.event,
            handler.command,
            handler.args,
            matcher,
            self._condition(handler.condition),
            seconds=handler.timeout or usual_seconds,
            background=handler.background or values.get("asyncRewake") is True,
            sandbox=handler.sandbox or self.from_project,
            from_project=self.from_project,
            status=handler.status,
            on_failure=handler.on_failure,
        )

    def _condition(self, text: str) -> Pattern | None:
        try:
            return parse_pattern(text, self.project) if text else None
        except ValueError as error:
            self._report(f"runs for every call, since its `if`, {text!r}, is wrong: {error}.")
            return None

    def _report(self, what: str) -> None:
        self.findings.problems.append(f"A {self.event} hook in {self.path} {what}")
