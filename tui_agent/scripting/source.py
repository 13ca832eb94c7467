"""Forgives the ways in which models wrap a script, and spots the reads that can start early."""

import ast
import re
import sys
import textwrap
import warnings
from collections.abc import Iterator
from typing import Any

READS = ("search", "list_files", "outline", "read_file")
_HARMLESS_FUNCTIONS = ("print", "len", "sorted", "list", "set", "str", "repr")
_HARMLESS_METHODS = ("splitlines", "split", "strip", "count", "join")
_HARMLESS_MODULES = "re os sys json pathlib collections itertools textwrap shutil ast".split()
_OPENING_FENCE = re.compile(r"\A[ \t]*```+[\w-]*[ \t]*\n")
_LONGEST_STATEMENT = 2000

Read = tuple[str, list[Any], dict[str, Any]]


def tidy(source: str) -> str:
    """`source` without a code fence, blank lines around it, or a common indent."""
    source = re.sub(r"\A(?:[ \t]*\n)+", "", source.replace("\r\n", "\n")).rstrip()
    if _OPENING_FENCE.match(source):
        return tidy(re.sub(r"\n?[ \t]*```+\Z", "", _OPENING_FENCE.sub("", source)))
    if not source.startswith((" ", "\t")):
        return source
    dedented = textwrap.dedent(source)
    if not dedented.startswith((" ", "\t")):
        return dedented
    # The lines of a string, or all but a first line that follows the tag, start further left.
    block = parsed(f"if 1:\n{source}")
    if block is None or parsed(source.lstrip()):
        return source.lstrip()
    return _dedent_around_strings(source, block)


def _dedent_around_strings(source: str, block: ast.Module) -> str:
    """Removes the first line's indent. `block` is `source` parsed under one more line."""
    indent = source[: len(source) - len(source.lstrip())]
    in_strings: set[int] = set()
    for node in ast.walk(block):
        if isinstance(node, ast.Constant | ast.JoinedStr):
            in_strings.update(range(node.lineno + 1, (node.end_lineno or 0) + 1))
    lines = []
    for number, line in enumerate(source.split("\n"), 2):
        lines.append(line if number in in_strings else line.removeprefix(indent))
    return "\n".join(lines)


def parsed(source: str) -> ast.Module | None:
    """Gives the syntax tree, or None if it is not Python. No warning reaches the screen."""
    with warnings.catch_warnings(action="ignore"):
        try:
            return ast.parse(source)
        except (SyntaxError, ValueError, RecursionError, MemoryError):
            return None


class Lookahead:
    """Finds a streaming script's leading reads whose arguments are literals.

    It stops at the first statement that could do more than read.
    """

    def __init__(self) -> None:
        self._pending = ""
        self._statement = ""
        self._ended = False

    def feed(self, text: str) -> Iterator[Read]:
        if self._ended:
            return
        *lines, self._pending = (self._pending + text).split("\n")
        for line in lines:
            if not self._ended and not line.lstrip().startswith("```"):
                yield from self._line(line)
        if len(self._statement) + len(self._pending) > _LONGEST_STATEMENT:
            self._ended = True

    def _line(self, line: str) -> Iterator[Read]:
        self._statement = (self._statement + line + "\n").lstrip()
        if module := parsed(self._statement):
            self._statement = ""
            for statement in module.body:
                if not _is_harmless(statement):
                    self._ended = True
                    return
                yield from _reads(statement)
        elif module := parsed(self._statement + " pass"):
            # A loop's header runs before its body, which could do anything.
            self._ended = True
            header = module.body[0]
            if isinstance(header, ast.For) and _is_harmless(ast.Expr(header.iter)):
                yield from _reads(header.iter)


def _is_harmless(statement: ast.stmt) -> bool:
    if isinstance(statement, ast.Import):
        return all(
            alias.name in _HARMLESS_MODULES and alias.asname not in READS
            for alias in statement.names
        )
    if isinstance(statement, ast.ImportFrom):
        names = [alias.asname or alias.name for alias in statement.names]
        return statement.module in sys.stdlib_module_names and not {"*", *READS}.intersection(names)
    if isinstance(statement, ast.Assign | ast.Expr):
        return not any(map(_could_act, ast.walk(statement)))
    return False


def _could_act(node: ast.AST) -> bool:
    match node:
        case ast.Call(func=ast.Attribute(attr=method)):
            return method not in _HARMLESS_METHODS
        case ast.Call(func=ast.Name(id=function)):
            return function not in (*READS, *_HARMLESS_FUNCTIONS)
        case ast.Call() | ast.Lambda():
            return True
        case ast.Name(id=name, ctx=ast.Store()):
            return name in READS
    return False


def _reads(tree: ast.AST) -> Iterator[Read]:
    for node in ast.walk(tree):
        if isinstance(node, ast.Call) and isinstance(node.func, ast.Name) and node.func.id in READS:
            try:
                positional = [ast.literal_eval(argument) for argument in node.args]
                named = {str(each.arg): ast.literal_eval(each.value) for each in node.keywords}
            except (ValueError, TypeError):
                continue
            yield node.func.id, positional, named
