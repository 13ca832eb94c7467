"""A call runs as the model plainly meant it, and an error says what to send instead."""

import json
import os
import unicodedata

import pytest

from tests.support.agents import driving
from tests.support.helpers import does, write
from tests.support.playing import playing
from tui_agent import ToolCall
from tui_agent.history.export import as_markdown
from tui_agent.scripting.tags import EVAL_SPELLINGS


async def result_of(workspace, reply, **config):
    async with driving(workspace, reply, "Done.", **config) as driver:
        await driver.say()
    return driver.results[0]


async def test_a_command_runs_under_other_agents_names(workspace):
    cases = [
        ("bash", {"command": "echo meant", "timeout": 120, "description": "Say it"}),
        ("Bash", {"command": "echo meant", "timeout": 120_000}),
        ("shell", {"command": ["bash", "-lc", "echo meant"], "timeout_ms": 9000.5}),
        ("functions.exec_command", {"cmd": ["echo", "meant"], "login": "false"}),
        ("exec_command", {"cmd": "echo meant", "maxOutputTokens": "500", "escalate": "none"}),
    ]
    async with playing(workspace) as model:
        for name, arguments in cases:
            reply = does(name, **arguments)
            assert (await model.play(reply)).endswith("Output:\nmeant\n"), arguments
            assert str(model.driver.engine.describe(reply.calls[0])) == "Run echo meant"


async def test_an_edit_runs_under_other_agents_names(workspace):
    cases = [
        ("edit_file", {"file_path": "a", "old_string": "1", "new_string": "2"}),
        ("Edit", {"file_path": "a", "old_string": 1, "new_string": 2}),
        ("edit", {"path": "a", "oldText": "1", "newText": "2"}),
        ("Write", {"file_path": "a", "content": "x = 2\n"}),
    ]
    async with playing(workspace) as model:
        for name, arguments in cases:
            write(workspace, {"a": "x = 1\n"})
            await model.call("read_file", path="a")
            await model.play(does(name, **arguments))
            assert (workspace / "a").read_text() == "x = 2\n", arguments


async def test_a_read_runs_as_a_call(workspace):
    cases = [
        ("search", {"pattern": "def"}, "a.py:2:def f():"),
        ("Grep", {"pattern": "DEF", "-i": True}, "a.py:2:def f():"),
        ("search", {"pattern": "absent"}, "Nothing was found."),
        ("Glob", {"pattern": "*.py"}, "a.py"),
        ("outline", {"file_path": "a.py"}, "2\tdef f()"),
        ("Read", {"file_path": "a.py", "start_line": 3, "end_line": 3}, "3\t    pass\n"),
    ]
    write(workspace, {"a.py": "x = 1\ndef f():\n    pass\n"})
    async with playing(workspace) as model:
        for name, arguments, expected in cases:
            assert await model.play(does(name, **arguments)) == expected


async def test_another_name_passes_the_same_policy(workspace):
    result = await result_of(workspace, does("Write", file_path="a", content=""), mode="plan")
    assert result.startswith("Refused.")


async def test_an_object_is_written_to_a_json_file_as_json(workspace):
    await result_of(workspace, does("write_file", path="a.json", content={"é": 1}))
    assert json.loads((workspace / "a.json").read_text()) == {"é": 1}


async def test_wrong_arguments_get_the_signature(workspace):
    result = await result_of(workspace, does("edit", path="a"))
    assert result.endswith("Send edit_file(path, old, new, replace_all?).")


async def test_a_name_that_is_nearly_right_gets_the_true_one(workspace):
    cases = [
        ("src/helpers.py", "src/helper.py", "'src/helpers.py'"),
        ("source/main.py", "sources/main.py", "'source/main.py'"),
        ("deep/in/here.py", "here.py", "'deep/in/here.py'"),
        ("Shot 9.41\u202fAM.txt", "Shot 9.41 AM.txt", r"'Shot 9.41\u202fAM.txt'"),
        (unicodedata.normalize("NFD", "café.md"), "café.md", r"'cafe\u0301.md'"),
        ("notes.md ", "notes.md", "'notes.md '"),
    ]
    async with playing(workspace) as model:
        for real, asked, shown in cases:
            write(workspace, {real: "text"})
            result = await model.call("read_file", path=asked)
            assert result.endswith(f"No such file or directory. The nearest: {shown}.")


async def test_no_name_in_a_secret_folder_is_suggested(workspace, home):
    write(home, {".ssh/key": "secret"})
    assert "nearest" not in await result_of(workspace, does("read_file", path="~/.sshh/key"))


@pytest.mark.slow
async def test_a_new_syntax_error_is_told_with_its_line(workspace):
    cases = [
        ("a.py", "x = 1\ny = f(2)\n", "x = 1\ny = f(2\n", 2),
        ("a.py", "def f():\n    return 1\n", "def f():\nreturn 1\n", 2),
        ("a.ts", "let a = 1;\nlet b = 2;\n", "let a = 1;\nlet b = = 2;\n", 2),
        ("a.rs", "fn a() {}\nfn b() { 1 }\n", "fn a() {}\nfn b() { 1 + }\n", 2),
        ("a.json", '{\n"a": 1\n}\n', '{\n"a": ?\n}\n', 2),
    ]
    async with playing(workspace) as model:
        for name, before, after, line in cases:
            script = f"<eval>open({name!r}, 'w').write({after!r})</eval>"
            for reply in (does("write_file", path=name, content=after), script):
                write(workspace, {name: before})
                await model.call("read_file", path=name)
                assert f"{name} now has a syntax error at line {line}" in await model.play(reply)


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("x = (\ny = 1\n", "x = (\ny = 2\n"),
        ("x = 1\n", "type Pair[T] = tuple[T, T]\n"),
        ("\ufeffx = 1\r\n", "x = 'é'\n"),
    ],
    ids=["an old error", "newer Python", "as saved on Windows"],
)
async def test_no_syntax_error_is_blamed_on_an_edit_that_made_none(workspace, before, after):
    write(workspace, {"a.py": before})
    assert "syntax" not in await result_of(
        workspace, does("write_file", path="a.py", content=after)
    )


async def test_utf8_is_not_added_to_a_file_in_another_encoding(workspace):
    saved = "café = 1\nname = x\n".encode("cp1252")
    write(workspace, {"a": saved})
    result = await result_of(workspace, does("edit_file", path="a", old="x", new="ação"))
    assert "a is not UTF-8" in result
    assert (workspace / "a").read_bytes() == saved


async def test_an_edit_says_that_it_broke_a_hard_link(workspace):
    write(workspace, {"a": "1"})
    os.link(workspace / "a", workspace / "b")
    result = await result_of(workspace, does("edit_file", path="a", old="1", new="2"))
    assert "a's hard link is broken" in result


async def test_a_notebook_is_read_as_its_cells(workspace):
    plot = {"data": {"image/png": "QUJD" * 20_000, "text/plain": ["<Figure>"]}}
    cells = [{"cell_type": "code", "source": [f"plot({n})"], "outputs": [plot]} for n in range(8)]
    write(workspace, {"a.ipynb": json.dumps({"cells": cells, "nbformat": 4})})
    result = await result_of(workspace, does("read_file", path="a.ipynb"))
    assert all(f"[cell {n}: code]" in result and f"plot({n})" in result for n in range(8))
    assert result.count("(image/png)") == 8
    assert "QUJD" not in result


async def test_the_tag_gateway_knows_every_name_of_the_script_tool(workspace):
    async with driving(workspace) as driver:
        kinds = {driver.engine.describe(ToolCall("", name)).kind for name in EVAL_SPELLINGS}
    assert kinds == {"script"}


async def test_a_script_under_another_name_is_shown_as_a_script(workspace):
    async with driving(workspace, does("Eval", code="print(6 * 7)"), "Done.") as driver:
        activities = []
        driver.engine.events.subscribe(lambda _: activities.append(driver.engine.status.activity))
        await driver.say()
        assert "```python\nprint(6 * 7)\n```" in as_markdown(driver.journal)
    assert {"Writing a script", "Running a script"} <= {each.words for each in activities if each}
    assert [script.output for script in driver.scripts] == ["42\n"]


@pytest.mark.parametrize("path", ["absent", "a.txt"])
async def test_listing_what_is_no_folder_says_so(workspace, path):
    write(workspace, {"a.txt": ""})
    result = await result_of(workspace, does("glob", pattern="*", path=path))
    assert result == f"{path} is not a folder."


@pytest.mark.parametrize("count", [137, 900])
async def test_a_long_listing_says_how_many_there_are(workspace, count):
    write(workspace, {"a.log": "an error, and some words on it\n" * count})
    result = await result_of(workspace, does("grep", pattern="error"))
    assert result.endswith(f"\n[{count} matches in all]")
