"""These fail when an upgrade of Textual moves a private name that the app relies on."""

import re

import pytest
from rich.style import Style
from textual import _xterm_parser
from textual.app import App
from textual.widgets import Label

from tests.support.helpers import ROOT, until
from tui_agent.ui.listening import isolated
from tui_agent.ui.textual_internals import (
    QuietApp,
    XTermParser,
    mend_key_parser,
    run_binding,
    write_to_terminal,
)


class Greeting(QuietApp):
    BINDINGS = [("x", "exit_with('bound')")]

    def action_exit_with(self, result):
        self.exit(result)

    def compose(self):
        yield Label("hello")


def test_the_names_that_are_overridden_exist():
    assert {"_handle_exception", "_fatal_error"} <= set(vars(App))
    assert "_MAX_SEQUENCE_SEARCH_THRESHOLD" in _xterm_parser.XTermParser.parse.__code__.co_names


def test_the_parser_takes_our_keys():
    mend_key_parser()
    assert [event.key for event in XTermParser().feed("\x1b\r")] == ["alt+enter"]


async def test_codes_reach_the_driver(monkeypatch):
    written = []
    async with Greeting().run_test() as pilot:
        monkeypatch.setattr("textual.drivers.headless_driver.HeadlessDriver.write", written.append)
        write_to_terminal(pilot.app, "\x07")
    assert written == ["\x07"]


async def test_a_binding_can_be_run():
    app = Greeting()
    async with app.run_test():
        await run_binding(app, "x")
    assert app.return_value == "bound"


async def test_a_fault_from_outside_ends_the_app():
    app = Greeting()
    with pytest.raises(KeyError):
        async with app.run_test():
            isolated(app, {}.pop)("absent")
            await until(lambda: app.fault)
    assert isinstance(app.fault, KeyError)


def test_a_style_remembers_its_codes_where_we_clear_them():
    style = Style(color="red")
    style.render("text")
    assert style._ansi == "31"


async def test_a_crash_is_kept_and_prints_no_variables(capfd):
    def fail(key="sk-secret"):
        raise ValueError(len(key))

    app = Greeting()
    with pytest.raises(ValueError):
        async with app.run_test() as pilot:
            app.call_later(fail)
            await pilot.pause()
    assert isinstance(app.fault, ValueError)
    assert capfd.readouterr() == ("", "")


def test_no_other_module_uses_a_private_name_of_textual():
    private = re.compile(r"textual[\w.]*(\.| import )_|\b(app|_app|screen)\._[a-z]")
    users = [
        path.name
        for path in (ROOT / "tui_agent/ui").rglob("*.py")
        if private.search(path.read_text())
    ]
    assert users == ["textual_internals.py"]
