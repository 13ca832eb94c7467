"""A tool's outcome in the shape that Claude Code gives to hooks, and the way back."""

import json
from typing import Any

from msgspec.structs import replace

from tui_agent.base.text.cut import both_ends
from tui_agent.hooks.output import Said
from tui_agent.permissions.matching import ClaudeUse
from tui_agent.tools.tool import Outcome

_LONGEST_REPLACEMENT = 40_000  # characters that reach a model; a script gets them all
_OUTPUT_HEADING = "\nOutput:\n"


def response_of(use: ClaudeUse, outcome: Outcome) -> Any:
    """Gives a hook's `tool_response`."""
    value = outcome.text if outcome.value is None else outcome.value
    if use.name == "Bash":
        result = value if isinstance(value, dict) else {"output": value}
        return {
            "stdout": result["output"],  # a terminal mixes the two streams
            "stderr": "",
            "interrupted": False,
            "exit_code": result.get("exit_code"),
        }
    if use.name in ("Edit", "Write"):
        return {"filePath": use.input["file_path"], "success": True}
    return value


def error_of(use: ClaudeUse, outcome: Outcome) -> str:
    """Gives a hook's `error`."""
    if use.name == "Bash" and isinstance(outcome.value, dict):
        return f"Exit code {outcome.value['exit_code']}\n{outcome.value['output']}"
    return outcome.text


def replaced(use: ClaudeUse, outcome: Outcome, said: Said) -> Outcome:
    """Gives the outcome after a hook's `updatedToolOutput`, for a model and for a script."""
    is_mcp = use.name.startswith("mcp__")
    output = said.updated_output
    if output is None and is_mcp:
        output = said.updated_mcp_output
    if output is None:
        return outcome
    text = _text_of(output)
    shown = both_ends(text, _LONGEST_REPLACEMENT, f"[cut from {len(text):,} characters]")
    if use.name == "Bash" and isinstance(outcome.value, dict):
        shown = outcome.text.partition(_OUTPUT_HEADING)[0] + _OUTPUT_HEADING + shown
        output = outcome.value | {"output": text, "text": shown}
    elif is_mcp:
        structure = output.get("value") if isinstance(output, dict) else None
        output = {"text": text, "value": structure, "same": False}
    return replace(outcome, text=shown, value=output, images=())


def _text_of(output: Any) -> str:
    match output:
        case str():
            return output
        case {"stdout": str(stdout)}:
            return stdout + str(output.get("stderr") or "")
        case {"text": str(text)} | {"file": {"content": str(text)}}:
            return text
        case {"content": [*blocks]} | [*blocks] if all(isinstance(each, dict) for each in blocks):
            return "\n".join(map(_text_of, blocks))
    return json.dumps(output, ensure_ascii=False)
