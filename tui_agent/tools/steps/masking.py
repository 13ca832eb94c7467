"""Masks the secrets in all that a call gives to the model, and keeps marks out of commands."""

import ast

import msgspec
from msgspec.structs import replace

from tui_agent.base.errors import ToolError
from tui_agent.scripting.source import parsed
from tui_agent.secrets.sources import Secrets
from tui_agent.tools.tool import Caller, Next, Outcome, Use

_NOTE = (
    "[The app shows a secret as a mark, [secret:…]. Files and commands have the true value. "
    "To edit a file, leave its marks as they are.]"
)
_EDITING_FUNCTIONS = ("edit_file", "write_file", "apply_patch")


class Masking:
    """The outermost step, for one agent. A script keeps true values, and its output is masked."""

    def __init__(self, secrets: Secrets) -> None:
        self._secrets = secrets
        self._masker = secrets.masker
        self._has_explained = False

    async def __call__(self, use: Use, caller: Caller, proceed: Next) -> Outcome:
        self._refuse_marks(use)
        caller = replace(caller, mask=self._masker.mask)
        if caller.is_script:
            return await proceed(use, caller)
        try:
            outcome = await proceed(use, caller)
        except ToolError as error:
            error.args = (await self._secrets.masked(str(error)),)
            raise
        text = await self._secrets.masked(outcome.text, outcome.paths)
        if "[secret:" in text and not self._has_explained:
            self._has_explained = True
            text = f"{text.rstrip()}\n{_NOTE}"
        return replace(outcome, text=text, summary=self._masker.mask(outcome.summary))

    def _refuse_marks(self, use: Use) -> None:
        """A mark is no value: a command would send it, or write it over the secret."""
        if use.tool.kind == "script":
            self._masker.refuse_marks(_outside_edits(use.arguments.code))
        elif use.tool.kind in ("command", "input", "mcp"):
            self._masker.refuse_marks(str(msgspec.to_builtins(use.arguments)))


def _outside_edits(source: str) -> str:
    """Gives a script without the texts that it hands straight to an editing function."""
    if "[secret:" not in source:
        return ""
    tree = parsed(source)
    if tree is None:
        return source
    for node in ast.walk(tree):
        if isinstance(node, ast.Call) and getattr(node.func, "id", "") in _EDITING_FUNCTIONS:
            node.args = []
            node.keywords = []
    return ast.unparse(tree)
