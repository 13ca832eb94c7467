"""The driver's main loop. Descriptor 0 is a socket to the app.

Its arguments are the browser's program, which is empty for Playwright's own, and the confinement.
"""

import asyncio
import contextlib
import itertools
import os
import re
import socket
import sys
import tempfile
from pathlib import Path

import msgspec
from playwright.async_api import BrowserContext, Error, Route, async_playwright

from tui_agent.base.text.visible import encodable
from tui_agent.browser import actions
from tui_agent.browser.driver.acting import act
from tui_agent.browser.driver.launch import open_context
from tui_agent.browser.driver.tabs import Tabs
from tui_agent.browser.protocol import (
    LONGEST_MESSAGE,
    AwaitUser,
    Cancel,
    FromApp,
    FromDriver,
    MayRead,
    Request,
    Sight,
    YesOrNo,
)
from tui_agent.terminal.keeper import process_tree

_ANSWER_SECONDS = 2  # for a page to show that it is alive
_LONGEST_TEXT = 4 << 20  # characters, of a tree or a value
_ERROR_LINES = 12
_NAME_OF_CALL = re.compile(r"^\w+\.\w+: ")
_decode = msgspec.json.Decoder(FromApp).decode


class _Driver:
    def __init__(self, context: BrowserContext, writer: asyncio.StreamWriter) -> None:
        self._context = context
        self._writer = writer
        self._tabs = Tabs(context)
        self._ids = itertools.count(1)
        self._questions: dict[int, asyncio.Future[bool]] = {}
        self._work: asyncio.Task[None] | None = None
        self._turn = asyncio.Lock()

    async def serve(self, reader: asyncio.StreamReader) -> None:
        await self._context.route(re.compile("^file:"), self._load_file)
        async with asyncio.TaskGroup() as answers:
            while line := await reader.readline():
                match message := _decode(line):
                    case Request():
                        answers.create_task(self._answer(message))
                    case YesOrNo():
                        self._questions.pop(message.id).set_result(message.yes)
                    case Cancel() if self._work:
                        self._work.cancel()
            if self._work:
                self._work.cancel()

    async def _answer(self, request: Request) -> None:
        async with self._turn:
            sight = Sight(request.id)
            self._work = asyncio.create_task(self._act_and_look(request.action, sight))
            await asyncio.wait([self._work])
            if self._work.cancelled():
                sight.error = "The browser has ended."  # the app ignores this if it cancelled
                await self._close_if_stuck()
            else:
                self._work.result()
            sight.events = list(map(encodable, self._tabs.take_events()))
            self._send(sight)

    async def _act_and_look(self, action: actions.Action, sight: Sight) -> None:
        tabs = self._tabs
        tabs.begin_action()
        if isinstance(action, actions.Click):
            tabs.answer = action.answer
        try:
            if tabs.current is None and isinstance(action, actions.Open):
                await self._context.new_page()
            if tabs.current is None:
                raise Error("No page is open. Call browser.open(url).")
            try:
                await act(action, tabs.current, sight)
            except Error:
                await tabs.settle()  # or an error page that is on its way would cut the next short
                raise
            await self._settle()
            await self._look(sight)
        except Error as error:
            sight.error = _in_words(error)
        except (OSError, ValueError, RecursionError) as error:  # a missing file; a circular value
            sight.error = encodable(str(error))
        sight.value = encodable(sight.value[:_LONGEST_TEXT])

    async def _settle(self) -> None:
        while loading := await self._tabs.settle():
            if not await self._ask(AwaitUser(next(self._ids))):
                self._tabs.note(f"Still loading: {' '.join(loading[:3])}")
                return

    async def _look(self, sight: Sight) -> None:
        if page := self._tabs.current:
            tree = await page.aria_snapshot(mode="ai", timeout=0)
            sight.tree = encodable(tree[:_LONGEST_TEXT])
            sight.title = encodable(await page.title())
            sight.url = page.url

    async def _close_if_stuck(self) -> None:
        """Closes a tab whose script never ends, or whose server never answers."""
        if page := self._tabs.current:
            with contextlib.suppress(Error):
                try:
                    await asyncio.wait_for(page.evaluate("0"), _ANSWER_SECONDS)
                except TimeoutError:
                    self._tabs.note("The page did not answer, and its tab was closed.")
                    await page.close()

    async def _load_file(self, route: Route) -> None:
        is_allowed = await self._ask(MayRead(next(self._ids), route.request.url))
        with contextlib.suppress(Error):  # its page may have gone
            await (route.continue_() if is_allowed else route.abort("accessdenied"))

    async def _ask(self, question: MayRead | AwaitUser) -> bool:
        self._questions[question.id] = asyncio.get_running_loop().create_future()
        self._send(question)
        return await asyncio.shield(self._questions[question.id])

    def _send(self, message: FromDriver) -> None:
        self._writer.write(msgspec.json.encode(message) + b"\n")


def _in_words(error: Error) -> str:
    """Gives Playwright's message, without the lines that each of its retries repeats."""
    lines = (line.strip(" -") for line in _NAME_OF_CALL.sub("", error.message).splitlines())
    distinct = dict.fromkeys(re.sub(r"^\d+ × ", "", line) for line in lines if line)
    return encodable("\n".join(list(distinct)[:_ERROR_LINES]))


def _why_not_started(error: Error) -> str:
    """Gives Playwright's headline, and what Chromium printed."""
    printed = dict.fromkeys(re.findall(r"\[err\] (.*)", error.message))
    return "\n".join([error.message.partition("\n")[0], *list(printed)[:_ERROR_LINES]])


async def _run(connection: socket.socket, program: str, confinement: str) -> None:
    reader, writer = await asyncio.open_connection(sock=connection, limit=LONGEST_MESSAGE)
    with tempfile.TemporaryDirectory(prefix="browser-", ignore_cleanup_errors=True) as folder:
        async with async_playwright() as playwright:
            try:
                context = await open_context(
                    playwright, program or None, Path(folder), confinement != "none"
                )
            except Error as error:
                sys.exit(_why_not_started(error))
            assert context.browser
            context.browser.on("disconnected", lambda _: reader.feed_eof())
            await _Driver(context, writer).serve(reader)


def main() -> None:
    os.setsid()
    process_tree.adopt_orphans()  # so that Chromium's daemons still count as the browser
    connection = socket.socket(fileno=os.dup(0))
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    asyncio.run(_run(connection, *sys.argv[1:]))
