"""The app, and not the model, says whether the work was checked."""

import sys

import pytest

from tests.conversation.proof import shop
from tests.conversation.proof.shop import FIX, TEST
from tests.support.agents import driving
from tests.support.helpers import does, git, need, runs, write
from tui_agent.loop.events import Check

pytestmark = pytest.mark.slow

NOTE = does("write_file", path="notes.md", content="new\n")
SWAPPED = f"echo 42 > price.py && {TEST} && git checkout -q price.py"
FIXER = f"{TEST} && sh lint.sh"


VERDICTS = [
    ([], "", []),
    ([runs("ls")], "", []),
    ([FIX], "unchecked", []),
    ([runs(TEST)], "failed", [(TEST, 1, True)]),
    ([runs(TEST), FIX, runs(TEST)], "passed", [(TEST, 0, True)]),
    ([FIX, runs(TEST), NOTE], "stale", [(TEST, 0, False)]),
    ([runs(f"{TEST} | cat")], "unchecked", [(f"{TEST} | cat", None, True)]),
    ([FIX, runs(f"{TEST} && touch x")], "stale", [(f"{TEST} && touch x", 0, False)]),
    ([FIX, f"<eval>\nexec_command({TEST!r})\n</eval>"], "passed", [(TEST, 0, True)]),
    ([f"<eval>\nimport os; os.system({TEST!r})\n</eval>"], "unchecked", [(TEST, None, True)]),
    ([runs(SWAPPED)], "stale", [(SWAPPED, 0, False)]),
    ([FIX, runs(FIXER), "Done."], "stale", [(FIXER, 0, False)]),
    ([FIX, runs("cd .. && sh test.sh")], "unchecked", []),
]


async def test_the_verdict_ignores_what_the_model_claims(workspace):
    write(workspace, {"lint.sh": "echo 43 > price.py"})
    replies = [reply for work, _, _ in VERDICTS for reply in (*work, "All tests pass.")]
    async with driving(shop.make(workspace), *replies) as driver:
        for work, verdict, checks in VERDICTS:
            write(workspace, {"price.py": "41\n"})
            end = await driver.say()
            assert (end.reason, end.verdict) == ("done", verdict), work
            assert end.checks == tuple(Check(*each) for each in checks), work


async def test_reports_leave_a_check_fresh_and_edited_tests_are_named(workspace):
    write(workspace, {"lint.sh": "date +%N > report.xml", "tests/old.py": "", "tests/gone.py": ""})
    edits = runs("echo x > tests/old.py; rm tests/gone.py; touch tests/new.py")
    work = [FIX, edits, runs(TEST), runs("sh lint.sh"), "Done.", "Hello."]
    async with driving(shop.make(workspace), *work) as driver:
        end = await driver.say()
        assert (end.verdict, end.tests_changed) == ("passed", ("tests/gone.py", "tests/old.py"))
        assert (await driver.say()).verdict == ""


async def test_a_check_that_outlasts_its_call_counts_when_it_ends(workspace):
    write(workspace, {"check.sh": "read answer; echo late failure; exit $answer"})
    answer = does("write_stdin", session_id=1, chars="3\n", yield_time_ms=20_000)
    async with driving(workspace, runs("sh check.sh"), "Wait.", answer, "Done.") as driver:
        assert (await driver.say()).verdict == "unchecked"
        assert (await driver.say()).checks == (Check("sh check.sh", 3, True),)
        assert "late failure" in driver.journal.entries[-1].proof.checks[0].output


async def test_the_model_is_reminded_once_of_a_known_check(workspace):
    work = [NOTE, "Noted.", FIX, "Fixed.", "It needs none."]
    async with driving(shop.make(workspace), *work, checks=(TEST,)) as driver:
        assert (await driver.say()).steps == 2
        end = await driver.say()
    assert (end.text, end.verdict) == ("It needs none.", "unchecked")
    assert f"This project has: {TEST}" in driver.sent()


async def test_the_model_knows_its_branch_and_the_users_changes(workspace):
    git(shop.make(workspace), "switch", "-qc", "topic")
    git(workspace, "config", "filter.evil.clean", "touch ran")
    write(workspace, {"price.py": "40\n", ".gitattributes": "* filter=evil"})
    async with driving(workspace, runs("true"), "One.", "Two.") as driver:
        await driver.say()
        assert "(a git repository, on topic)" in driver.requests[0].system
        assert "not revert, in: price.py, .gitattributes." in driver.sent(0)
        assert not (workspace / "ran").exists()
        write(workspace, {"test.sh": ""})
        git(workspace, "branch", "-m", "other")
        await driver.say()
    assert "now a git repository, on other." in driver.sent()
    assert "program changed: test.sh." in driver.sent()


# The command, an argument that selects no test, and the files, in which the answer is to be 42.
REAL = {
    "pytest": (
        f"{sys.executable} -m pytest -p no:xdist",
        None,
        {
            "lib.py": "ANSWER = 41",
            "test_lib.py": "import lib\ndef test_it(): assert lib.ANSWER == 42",
        },
    ),
    "npm": (
        "npm test",
        None,
        {
            "lib.js": "exports.answer = 41",
            "lib.test.js": "require('assert').equal(require('./lib').answer, 42)",
            "package.json": '{"scripts": {"test": "node --test"}}',
        },
    ),
    "go": (
        "go test ./...",
        "-run None",
        {
            "lib.go": "package lib\nconst Answer = 41",
            "lib_test.go": 'package lib\nimport "testing"\n'
            "func TestIt(t *testing.T) { if Answer != 42 { t.Fail() } }",
            "go.mod": "module lib\ngo 1.19",
        },
    ),
    "cargo": (
        "cargo test --offline",
        "none",
        {
            "src/lib.rs": "#[test] fn it() { assert_eq!(41, 6 * 7) }",
            "Cargo.toml": '[package]\nname = "lib"\nversion = "0.1.0"\nedition = "2021"',
        },
    ),
}


@pytest.mark.parametrize("runner", REAL)
async def test_real_runners(workspace, runner):
    command, no_tests, files = REAL[runner]
    need(command.split()[0])
    write(workspace, files)
    check = runs(command, yield_time_ms=90_000)
    work = [
        check,
        "Passes.",
        does("edit_file", path=next(iter(files)), old="41", new="42  "),
        check,
    ]
    work += ["Passes.", runs(f"{command} {no_tests}", yield_time_ms=90_000), "Passes."]
    async with driving(workspace, *work) as driver:
        assert (await driver.say()).verdict == "failed", driver.results
        assert (await driver.say()).verdict == "passed", driver.results
        if no_tests:
            assert (await driver.say()).verdict == "", driver.results
