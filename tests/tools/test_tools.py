import asyncio
import os

import pytest

from tests.support.agents import driving
from tests.support.helpers import PATIENCE, PNG, call, does, need_sandbox, runs, until, write
from tui_agent import AssistantMessage, GatewayError, Reply, ToolCall
from tui_agent.engine import Answer
from tui_agent.permissions.policy import Allowance
from tui_agent.permissions.saved_answers import SavedAnswers
from tui_agent.tools.commands import sessions


async def results(workspace, *replies, **options):
    async with driving(workspace, *replies, "done", **options) as driver:
        assert (await driver.say()).reason == "done"
    return driver.results


async def test_arguments_are_taken_loosely_and_mistakes_are_explained(workspace):
    loose, missing, no_file, workdir = await results(
        workspace,
        runs("echo ok", yield_time_ms="30000", tty=True, workdir=None),
        does("edit_file", path="a"),
        does("read_file", path="nope"),
        runs("ls", workdir="nope"),
    )
    assert (
        loose.endswith("Output:\nok\n")
        and "`old`. Send edit_file(path, old, new, replace_all?)." in missing
    )
    assert (
        no_file == f"{workspace}/nope: No such file or directory." and "is not a folder" in workdir
    )


@pytest.mark.slow
async def test_a_budget_is_at_most_a_quarter_of_the_window(workspace):
    (text,) = await results(workspace, runs("seq 99999", max_output_tokens=10**6), window=40_000)
    assert 15_000 < len(text) < 30_000


async def test_writes_keep_mode_symlink_and_saving_habits(workspace):
    write(workspace, {"real": "\ufeffa\r\n"})
    (workspace / "real").chmod(0o640)
    (workspace / "link").symlink_to("real")
    await results(
        workspace,
        does("write_file", path="link", content="b\nc\n"),
        does("edit_file", path="link", old="c", new="d"),
    )
    assert (workspace / "link").is_symlink() and (
        workspace / "real"
    ).read_bytes() == b"\xef\xbb\xbfb\r\nd\r\n"
    assert (workspace / "real").stat().st_mode & 0o777 == 0o640 and sorted(
        os.listdir(workspace)
    ) == ["link", "real"]


@pytest.mark.slow
async def test_write_file_does_not_overwrite_what_the_user_changed(workspace):
    def user_edits(_):
        write(workspace, {"a": "start\nthe user's line\n"})
        return does("edit_file", path="a", old="start", new="begin")

    write(workspace, {"a": "start\n"})
    overwrite, read = does("write_file", path="a", content="mine"), does("read_file", path="a")
    *_, refused, shown, written = await results(
        workspace, read, user_edits, overwrite, read, overwrite
    )
    assert (
        "changed since you read it" in refused
        and "the user's line" in shown
        and written == "Changed a (+1 −2)"
    )


@pytest.mark.slow
async def test_one_script_does_a_whole_rename(workspace):
    write(workspace, {"a.py": "def get_user(): ...\r\n", "b.py": "get_user()\n", "i.png": PNG})
    source = """
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
with ThreadPoolExecutor() as pool:
    hits = search("get_user", glob="*.py")
    list(pool.map(lambda hit: edit_file(hit.path, "get_user", "user"), hits))
print(list_files("*.py"), repr(read_file(Path("a.py"))), outline("a.py"))
done, live = exec_command("echo hi; exit 2"), exec_command("cat")
echoed = write_stdin(live.session_id, "echo\\n", yield_time_ms=60_000)
print(done.output, done.exit_code, echoed.output)
read_file("i.png")
try:
    read_file("nope")
except FileNotFoundError:
    edit_file("a.py", "absent", "x")
"""
    async with driving(
        workspace,
        AssistantMessage(f"<eval>{source}</eval>", (call("read_file", path="b.py"),)),
        "ok",
    ) as d:
        await d.say()
    script, read_after = d.results
    assert (
        "['a.py', 'b.py'] 'def user(): ...\\r\\n' 1\tdef user()\n" in script
        and "hi\n 2 echo\necho\n" in script
    )
    assert (
        "ToolError: `old` is not in the file" in script
        and "Note: sessions left running: 2 (cat)" in script
    )
    assert "-get_user()\n+user()" in script and read_after == "1\tuser()\n"
    assert d.requests[1].messages[-1].images
    assert [
        (op.kind, op.state) for op in d.scripts[0].operations if op.kind in ("search", "run")
    ] == [*(("search", "done"), ("run", "failed"), ("run", "done"))]


@pytest.mark.slow
async def test_functions_follow_chdir_and_a_script_can_convert_line_ends(workspace):
    write(workspace, {"a": "root", "sub/a": "x\r\n"})
    source = "import os; os.chdir('sub')\nwrite_file('a', read_file('a').replace('\\r', ''))\n"
    (report,) = await results(
        workspace,
        f"<eval>{source}list_files(), search('x')[0].path, exec_command('ls').output</eval>",
    )
    assert "(['a'], 'a', 'a\\n')" in report
    assert [(workspace / name).read_bytes() for name in ("a", "sub/a")] == [b"root", b"x\n"]


async def test_reads_start_while_the_script_is_written_and_are_never_stale(workspace):
    write(workspace, {"a": "old", "b": "old"})
    async with driving(workspace) as driver:
        scripts, source = driver.engine.scripts, "hits = search('old')\nb = read_file('b')\n"
        script = scripts.feed("id", source)
        await until(lambda: [op.state for op in script.operations] == ["done", "done"])
        write(workspace, {"a": "new", "b": "newer"})
        await scripts.run(source + "print(len(hits), b, len(search('old')))", "id")
    assert script.output == "2 newer 0\n" and len(script.operations) == 3


@pytest.mark.parametrize(
    ("reply", "words"),
    [
        ('<eval>open("x", "w")', "ended before </eval>"),
        (Reply(AssistantMessage('<eval>open("x", "w")</eval>'), "length"), "cut off"),
        (
            AssistantMessage(calls=(ToolCall("a", "eval", "{\"code\": \"open('x', 'w')"),)),
            "not valid JSON",
        ),
    ],
)
async def test_a_script_that_is_not_whole_has_no_effect(workspace, reply, words):
    async with driving(workspace, reply, "done") as driver:
        await driver.say()
    assert words in driver.sent() and not os.listdir(workspace)
    assert [script.state for script in driver.scripts] == ["cancelled"]


async def test_a_thread_that_outlives_its_script_is_refused(workspace):
    source = """<eval>
import os, threading, time
def late():
    while not os.path.exists("go"): time.sleep(0.01)
    try: write_file("x", "")
    except ToolError: os.rename("go", "refused")
threading.Thread(target=late).start()</eval>"""
    async with driving(workspace, source, "done") as driver:
        await driver.say()
        (workspace / "go").touch()
        await until((workspace / "refused").exists)
    assert not (workspace / "x").exists()


@pytest.mark.slow
@pytest.mark.parametrize(
    "typing",
    [
        does("write_stdin", session_id=1, chars="touch x\n"),
        '<eval>write_stdin(1, "touch x\\n")</eval>',
    ],
)
async def test_input_to_an_approved_shell_asks(workspace, typing):
    need_sandbox()
    answers = ["once"] * (1 + isinstance(typing, str))
    async with driving(
        workspace, runs("bash --norc"), typing, "done", mode="ask", answers=answers
    ) as driver:
        end = await driver.say()
    assert end.denied == ("Type into session 1: touch x\\n",) and driver.asked[0].always == ()
    assert not (workspace / "x").exists()


async def test_an_edit_through_a_symlink_that_leads_out_asks(workspace, home):
    write(home, {"outside": "old"})
    (workspace / "link").symlink_to(home / "outside")
    edit, answers = does("edit_file", path="link", old="old", new="new"), [Answer("no", "leave it")]
    async with driving(workspace, edit, "done", mode="auto", answers=answers) as driver:
        await driver.say()
    assert str(driver.asked[0].question) == f"Edit outside the workspace: {home}/outside"
    assert (
        driver.results == ["The user denied this. They say: leave it"]
        and (home / "outside").read_text() == "old"
    )


@pytest.mark.slow
async def test_always_lasts_for_the_workspace_for_commands_and_the_conversation_for_edits(
    workspace,
):
    for asked in (2, 1):
        writes = [does("write_file", path=f"{name}{asked}", content="x") for name in "ab"]
        async with driving(
            workspace,
            runs("touch a"),
            runs("touch b"),
            *writes,
            "ok",
            mode="ask",
            answers=["always"] * 2,
        ) as d:
            await d.say()
        assert len(d.asked) == asked
    rules = SavedAnswers(workspace)
    assert rules.rules == (Allowance(("touch",)),) and not any(
        "rules" in name for name in os.listdir(workspace)
    )
    rules.remove(rules.rules[0])
    assert SavedAnswers(workspace).rules == ()


async def test_an_interrupt_withdraws_an_approval(workspace):
    async with driving(
        workspace,
        "<eval>open('x', 'w')</eval>",
        GatewayError("unused"),
        mode="ask",
        answers=["wait"],
    ) as d:
        turn = asyncio.create_task(d.say())
        await until(lambda: d.engine.approvals)
        assert d.scripts[0].state == "awaiting approval"
        d.engine.interrupt()
        assert (await turn).reason == "interrupted"
    assert (d.engine.approvals, d.scripts[0].state, os.listdir(workspace)) == (
        [],
        "cancelled",
        [],
    )


async def test_a_patch_is_taken_in_the_shapes_that_models_know_from_elsewhere(workspace):
    def adds(name):
        return f"*** Begin Patch\n*** Add File: {name}\n+x\n*** End Patch"

    as_command = runs(
        f"applypatch <<'EOF'\n{adds('a')}\nEOF", workdir=str(workspace), escalate="none"
    )
    async with driving(
        workspace, as_command, does("apply_patch", input=adds("b")), "done"
    ) as driver:
        await driver.say()
    assert driver.results == ["Added a (+1 −0)", "Added b (+1 −0)"]


async def test_utf_16_is_never_rewritten_as_something_else(workspace):
    write(workspace, {"a": (data := "a=1\r\n".encode("utf-16"))})
    edits = (
        does("write_file", path="a", content="a=2\n"),
        does("edit_file", path="a", old="a=1", new="a=2"),
    )
    async with driving(workspace, *edits, "done") as driver:
        await driver.say()
    assert (
        all("is UTF-16" in result for result in driver.results)
        and (workspace / "a").read_bytes() == data
    )


async def test_a_searchs_glob_may_start_at_the_workspace(workspace):
    write(workspace, {"src/a.py": "x", "src/p/b.py": "x"})
    globs = ("src/*.py", "src/p/*.py", "p/*.py")
    source = f"[[hit.path for hit in search('x', 'src', glob)] for glob in {globs}]"
    async with driving(workspace, f"<eval>{source}</eval>", "done") as driver:
        await driver.say()
    assert driver.scripts[0].output == "[['src/a.py'], ['src/p/b.py'], ['src/p/b.py']]\n"


async def test_a_read_that_fails_has_not_seen_the_file(workspace):
    write(workspace, {"f.txt": "one\n"})

    def after_the_user_edits(_request):
        write(workspace, {"f.txt": "the user's\n"})
        return does("read_file", path="f.txt", offset=9)

    read = does("read_file", path="f.txt")
    overwrite = does("write_file", path="f.txt", content="mine")
    async with driving(workspace, read, after_the_user_edits, overwrite, "Done.") as driver:
        await driver.say()
    assert "has changed since you read it" in driver.results[2]
    assert (workspace / "f.txt").read_text() == "the user's\n"


@pytest.mark.parametrize("hasty", [{"yield_time_ms": 0}, {"wait_for": "found"}])
async def test_a_quick_command_gets_time_to_end(workspace, monkeypatch, hasty):
    monkeypatch.setattr(sessions, "GRACE_SECONDS", PATIENCE)
    call = does("exec_command", cmd="echo found; sleep 0.05; exit 3", **hasty)
    async with driving(workspace, call, "Done.") as driver:
        await driver.say()
    assert "exited with code 3" in driver.results[0]


async def test_a_write_over_a_file_that_was_never_read_shows_what_is_gone(workspace):
    write(workspace, {"a.py": "def half(x):\n    pass\n", "b.py": "old\n"})
    replies = [
        does("write_file", path="a.py", content="def double(x):\n    pass\n"),
        does("read_file", path="b.py"),
        does("write_file", path="b.py", content="new\n"),
    ]
    async with driving(workspace, *replies, "Done.") as driver:
        await driver.say()
    assert driver.results[0].endswith("put back any that should stay:\ndef half(x):")
    assert driver.results[2] == "Changed b.py (+1 −1)"
