"""The tool that runs a script. A tag in a reply becomes a call of it."""

import ast
import asyncio
import contextlib
from functools import partial

from msgspec import Struct

from tui_agent.scripting.session import ScriptSession
from tui_agent.scripting.source import parsed
from tui_agent.tools.claude import Values
from tui_agent.tools.tool import Caller, Outcome, Tool

UNCLOSED = "The reply ended before </eval>, so nothing ran. Send the whole script again."


class Eval(Struct):
    """Run a Python script."""

    code: str
    unclosed: bool = False


def tool(scripts: ScriptSession) -> Tool[Eval]:
    return Tool(
        "eval",
        Eval,
        partial(_run, scripts),
        _describe,
        kind="script",
        subject="code",
        offered=lambda offer: offer.eval_tool,
    )


async def _run(scripts: ScriptSession, arguments: Eval, caller: Caller) -> Outcome:
    script = scripts.feed(caller.call_id, "")
    if arguments.unclosed:
        scripts.abandon(caller.call_id, UNCLOSED)
    else:
        # An interrupt cancels the call, whose result still tells the model what the script did.
        with contextlib.suppress(asyncio.CancelledError):
            await scripts.run(arguments.code, caller.call_id)
    run = scripts.take_run()
    read = [each.target for each in script.operations if each.kind == "read" and each.target]
    written = tuple(sorted(run.changed_directly))
    return Outcome(
        script.report,
        failed=script.state != "succeeded",
        images=tuple(run.images),
        waited=run.waited or _sleeps(script.source),
        paths=(*written, *(run.workspace / name for name in read)),
        written=written,
    )


def _sleeps(source: str) -> bool:
    """Whether a script calls `sleep`, and does not merely quote it."""
    tree = parsed(source) if "sleep" in source else None
    if tree is None:
        return False
    called = (node.func for node in ast.walk(tree) if isinstance(node, ast.Call))
    return any(getattr(name, "attr", getattr(name, "id", "")) == "sleep" for name in called)


def _describe(values: Values) -> tuple[str, str]:
    first_line = str(values.get("code", "")).strip().partition("\n")[0]
    return "Script", first_line
