"""The functions that scripts have. Each asks the app, which holds the policy and does the work."""

import builtins
import os
import re
import types
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from tui_agent.scripting.worker.channel import Channel

_PATCHED_PATH = re.compile(r"(?m)^(\*\*\* (?:\w+ File|Move to): )(.*)")


class ToolError(Exception):
    """A function could not do what it was asked."""


ToolError.__module__ = "builtins"  # so that a traceback shows its name alone


class Match(NamedTuple):
    path: str
    line: int
    text: str


class Result:
    """What a command gave. Printing it shows what the model's own call would have got."""

    def __init__(self, value: dict[str, Any]) -> None:
        self.exit_code: int | None = value["exit_code"]
        self.session_id: int | None = value["session_id"]
        self.wall_time: float = value["wall_time"]
        self.original_token_count: int | None = value["original_token_count"]
        self.text: str = value["text"]
        self._output: str = value["output"]
        self._output_error: str | None = value.get("output_error")

    @property
    def output(self) -> str:
        if self._output_error:
            raise ToolError(self._output_error)
        return self._output

    def __repr__(self) -> str:
        return self.text


def by_name(
    name: str, parameters: Sequence[str], positional: Sequence[Any], named: dict[str, Any]
) -> dict[str, Any]:
    """Names the arguments of a call. `parameters` are those that may be given by position."""
    if len(positional) > len(parameters):
        raise TypeError(f"{name}({', '.join(parameters)}) takes any other arguments by name")
    return dict(zip(parameters, positional, strict=False)) | named


def _ask(channel: Channel, name: str, arguments: dict[str, Any]) -> Any:
    answer = channel.call(name, arguments)
    if answer.get("errno"):
        raise OSError(answer["errno"], answer["error"], answer["filename"])
    if "error" in answer:
        raise ToolError(answer["error"])
    return answer["value"]


def _from_folder(folder: str, name: str, arguments: dict[str, Any]) -> dict[str, Any]:
    """Makes paths start at `folder`, so that after `os.chdir` they mean what they do to `open`."""

    def joined(path: Any) -> str:
        return os.path.join(folder, os.path.expanduser(path or "."))

    if name == "apply_patch":
        patch = arguments.get("patch", "")
        return {"patch": _PATCHED_PATH.sub(lambda found: found[1] + joined(found[2]), patch)}
    key = "workdir" if name == "exec_command" else "path"
    return arguments | {key: joined(arguments.get(key))}


def _match(row: list[Any], workspace: str) -> Match:
    path, line, text = row
    if os.getcwd() != workspace:
        path = os.path.relpath(os.path.join(workspace, path))
    return Match(path, line, text)


def _function(
    channel: Channel, name: str, parameters: Sequence[str], workspace: str
) -> Callable[..., Any]:
    def function(*positional: Any, **named: Any) -> Any:
        arguments = by_name(name, parameters, positional, named)
        if os.getcwd() != workspace:
            arguments = _from_folder(os.getcwd(), name, arguments)
        value = _ask(channel, name, arguments)
        if name == "search":
            return [_match(row, workspace) for row in value]
        if name in ("exec_command", "write_stdin", "kill_session"):
            return Result(value)
        return value

    function.__name__ = function.__qualname__ = name
    function.__doc__ = f"{name}({', '.join(parameters)})"
    return function


class _WithText:
    """A structured result that also has the text which came beside it."""

    text = ""
    adds_nothing = True  # the text only spells out the structure

    def __repr__(self) -> str:
        structure = super().__repr__()
        return structure if self.adds_nothing else f"{self.text}\n{structure}"


class McpDict(_WithText, dict[str, Any]):
    pass


class McpList(_WithText, list[Any]):
    pass


def _mcp_result(answer: dict[str, Any]) -> Any:
    """Gives the structured result if there is one, and else the text."""
    value = answer["value"]
    if value is None:
        return answer["text"]
    if not isinstance(value, dict | list):
        return value
    result = McpDict(value) if isinstance(value, dict) else McpList(value)
    result.text = answer["text"]
    result.adds_nothing = answer["same"]
    return result


class _Mcp:
    """`mcp`, `mcp.SERVER` or `mcp.SERVER.TOOL`, by the length of its path."""

    def __init__(self, channel: Channel, path: tuple[str, ...] = ()) -> None:
        self._channel = channel
        self._path = path

    def __getattr__(self, name: str) -> "_Mcp":
        if name.startswith("_") or len(self._path) == 2:
            raise AttributeError(name)
        return _Mcp(self._channel, (*self._path, name))

    def __call__(self, /, *positional: Any, **arguments: Any) -> Any:
        if positional or len(self._path) != 2:
            raise TypeError("call mcp.SERVER.TOOL(name=value); help(mcp.SERVER) lists the tools")
        server, tool = self._path
        call = {"server": server, "tool": tool, "arguments": arguments}
        return _mcp_result(_ask(self._channel, "mcp", call))

    def __repr__(self) -> str:
        return str(
            _ask(self._channel, "mcp_help", dict(zip(("server", "tool"), self._path, strict=False)))
        )


class _Browser(types.SimpleNamespace):
    def __repr__(self) -> str:
        return str(self.help())


def _help(thing: object = "help") -> None:
    import pydoc

    print(
        repr(thing) if isinstance(thing, _Mcp | _Browser) else pydoc.plain(pydoc.render_doc(thing))
    )


def _input(_prompt: object = "") -> str:
    raise EOFError("a script has no input; to talk to a program, use exec_command and write_stdin")


def install(channel: Channel, signatures: dict[str, list[str]], workspace: str) -> None:
    """Makes the functions builtins, so that a variable of the same name hides one only for now."""
    provided = {
        name: _function(channel, name, parameters, workspace)
        for name, parameters in signatures.items()
        if not name.startswith("mcp") and name != "subprocess"
    }
    if of_browser := [name for name in provided if name.startswith("browser.")]:
        methods = {name.partition(".")[2]: provided.pop(name) for name in of_browser}
        vars(builtins).update(browser=_Browser(**methods))
    vars(builtins).update(
        provided, mcp=_Mcp(channel), help=_help, input=_input, ToolError=ToolError
    )
