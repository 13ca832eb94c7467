"""What hooks ask for, by their exit codes and output, as Claude Code documents them."""

from typing import Any, Literal

import msgspec
from msgspec import Struct

from tui_agent.base.text.app_tags import APP_TAGS, escape_tags
from tui_agent.base.text.cut import both_ends
from tui_agent.base.text.visible import one_line
from tui_agent.hooks.running import Finished
from tui_agent.settings.hook_files import Hook

_BLOCKING_CODE = 2
_LONGEST_TEXT = 10_000
_CANNOT_BLOCK = ("SessionStart", "Notification")
_STOPS = ("Stop", "SubagentStop")
_WITHOUT_EFFECT = ("suppressOutput", "hookEventName")  # in Claude Code too
_OUTPUT_IS_CONTEXT = ("SessionStart", "UserPromptSubmit")


class _EventOutput(Struct, rename="camel"):
    permission_decision: Literal["allow", "deny", "ask", "defer"] | None = None
    permission_decision_reason: str | None = None
    updated_input: dict[str, Any] | None = None
    additional_context: str | None = None
    updated_tool_output: Any = None
    updated_mcp_output: Any = msgspec.field(default=None, name="updatedMCPToolOutput")


class _Output(Struct, rename="camel"):
    goes_on: bool = msgspec.field(default=True, name="continue")
    stop_reason: str | None = None
    system_message: str | None = None
    decision: str | None = None
    reason: str | None = None
    additional_context: str | None = None
    hook_specific_output: _EventOutput | None = None


class Said(Struct):
    """The sum of what one event's hooks said."""

    objections: list[str] = []  # why they block it
    questions: list[str] = []  # why the user must be asked, reading on from "since …"
    context: list[str] = []  # for the model
    warnings: list[str] = []  # for the user
    unsupported: list[str] = []  # the fields of their JSON that have no effect here
    updated_input: dict[str, Any] | None = None
    updated_output: Any = None
    updated_mcp_output: Any = None
    halt: str = ""  # why the turn must end

    @property
    def reasons(self) -> str:
        """All the objections, as one text."""
        return "\n".join(self.objections)

    def add(self, hook: Hook, finished: Finished) -> None:
        """Takes in the result of one hook."""
        text = finished.stdout.strip()
        is_json = text.startswith("{") and text.endswith("}")
        objections = len(self.objections)
        if is_json:
            self._add_json(hook, text)
        has_objected = len(self.objections) > objections
        if _blocks(hook, finished):
            if not has_objected:
                self.objections.append(_reason(finished.stderr))
        elif finished.code != 0 and not has_objected:
            said = one_line(_last_lines(finished.stderr.strip() or text), 400)
            self.add_failure(hook, f"exit code {finished.code}", said)
        elif not is_json:
            self._add_text(hook, text)

    def add_failure(self, hook: Hook, cause: str, said: str = "") -> None:
        """Notes that a hook gave no answer. If it is a guard, the user answers in its place."""
        failure = f"{hook.event} hook `{one_line(hook.command, 80)}` failed ({cause})"
        self.warnings.append(f"The {failure}. {said}".strip())
        if hook.on_failure == "block" and hook.event not in (*_CANNOT_BLOCK, *_STOPS):
            self.objections.append(_for_model(f"The {failure}. {said}".strip()))
        elif hook.is_guard and hook.on_failure != "continue":
            self.questions.append(f"the {failure}")

    def _add_text(self, hook: Hook, output: str) -> None:
        if output and hook.event in _OUTPUT_IS_CONTEXT:
            self.context.append(_for_model(output))

    def _add_json(self, hook: Hook, text: str) -> None:
        try:
            values = msgspec.json.decode(text)
            output = msgspec.convert(values, _Output)
        except (msgspec.DecodeError, RecursionError) as error:
            self.add_failure(hook, "its JSON cannot be used", f"{error}.")
            return
        specific = output.hook_specific_output or _EventOutput()
        self.unsupported += _unknown(values, _Output)
        self.unsupported += _unknown(values.get("hookSpecificOutput") or {}, _EventOutput)
        if not output.goes_on:
            self.halt = _reason(output.stop_reason)
        if output.system_message:
            self.warnings.append(_for_model(output.system_message))
        if context := specific.additional_context or output.additional_context:
            told = self.objections if hook.event in _STOPS else self.context
            told.append(_for_model(context))
        if specific.updated_input is not None:
            self.updated_input = specific.updated_input
        if specific.updated_tool_output is not None:
            self.updated_output = specific.updated_tool_output
        if specific.updated_mcp_output is not None:
            self.updated_mcp_output = specific.updated_mcp_output
        decision = specific.permission_decision or output.decision
        reason = _reason(specific.permission_decision_reason or output.reason)
        if decision in ("deny", "block"):
            self.objections.append(reason)
        elif decision in ("ask", "defer"):
            self.questions.append(f"a hook says: {one_line(reason)}")


def _blocks(hook: Hook, finished: Finished) -> bool:
    """Python exits with 2 when its script is missing, which no work of the model's would mend."""
    is_missing = not finished.stdout and "can't open file" in finished.stderr
    if hook.event in _CANNOT_BLOCK or (hook.event in _STOPS and is_missing):
        return False
    return finished.code == _BLOCKING_CODE


def _unknown(values: dict[str, Any], kind: type[Struct]) -> list[str]:
    known = (*kind.__struct_encode_fields__, *_WITHOUT_EFFECT)
    return [name for name in values if name not in known]


def _last_lines(text: str) -> str:
    """A traceback gives its cause last."""
    return "\n".join(text.rsplit("\n", 3)[-3:])


def _reason(text: str | None) -> str:
    return _for_model((text or "").strip()) or "It gave no reason."


def _for_model(text: str) -> str:
    """Makes a hook's words fit for the model. Both ends stay, since tests sum up last."""
    escaped = escape_tags(text, (*APP_TAGS, "hook"))
    return both_ends(escaped, _LONGEST_TEXT, f"[cut from {len(text):,} characters]")
