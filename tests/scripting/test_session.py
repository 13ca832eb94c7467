import asyncio
import re

import pytest

from tests.support.helpers import PATIENCE, until, write
from tui_agent import ScriptSession
from tui_agent.scripting import run
from tui_agent.scripting.run import Limits
from tui_agent.scripting.session import VARIABLES_GONE


@pytest.fixture
async def scripts(workspace):
    async with ScriptSession(workspace) as session:
        yield session


async def test_states_result_and_lasting_variables(scripts):
    states = []
    scripts.changed.subscribe(lambda script: states.append(script.state))
    scripts.feed("a", "x = 2")
    await scripts.run("x = 20", "a")
    assert list(dict.fromkeys(states)) == ["generating", "running", "succeeded"]
    report = (await scripts.run("print('hi')\nx + 22")).report
    assert re.fullmatch(r"Script 2 succeeded in \d\.\d{3} seconds\nOutput:\nhi\n42", report)


FORGIVEN = {
    "    for n in 1, 2:\n        if n == 2: return n * 10\n    print('never')": "20\n",
    "import sys\nprint('bye')\nsys.exit(0)\nprint('never')": "bye\n",
    "def f(): return 'text'\nf()": "text\n",
    "import os, sys\nprint('a'); os.system('echo b'); _ = sys.stderr.write('c')": "a\nb\nc",
    "from dataclasses import dataclass\n@dataclass\nclass P: x: 'int'\nP(1)": "P(x=1)\n",
    "import importlib.util\nprint(importlib.util.find_spec('textual'))": "None\n",
}


async def test_what_models_write_is_forgiven(scripts):
    for source, output in FORGIVEN.items():
        script = await scripts.run(source)
        assert (script.state, script.output) == ("succeeded", output), source


async def test_an_open_file_is_flushed_and_a_replaced_stdout_harms_no_later_script(
    scripts, workspace
):
    first = await scripts.run(
        "import io, sys\nsys.stdout = io.TextIOWrapper(sys.stdout.buffer)\n"
        "f = open('k', 'w')\nf.write('new')"
    )
    assert (first.output, (workspace / "k").read_text(), first.changes[0].added) == (
        "3\n",
        "new",
        1,
    )
    await scripts.run("sys.stdout.close()")
    assert (await scripts.run("1 + 1")).output == "2\n"


async def test_a_traceback_has_only_the_scripts_own_frames(scripts):
    script = await scripts.run(
        "import json\nprint('before')\ndef load():\n    json.loads('{')\nload()"
    )
    assert (script.state, script.failed_line, script.output) == ("failed", 4, "before\n")
    assert re.findall(r'File "(.*)", line (\d)', script.report) == [
        ("<script 1>", "5"),
        ("<script 1>", "4"),
    ]
    assert "json.loads('{')" in script.report


async def test_a_script_that_does_not_compile_changes_nothing(scripts, workspace):
    for last in ("def (", "(yield)"):
        script = await scripts.run(f"open('x', 'w')\n{last}")
        assert (script.state, script.failed_line, list(workspace.iterdir())) == ("failed", 2, [])


async def test_workspace_modules_are_fresh_and_never_shadow_the_standard_ones(scripts, workspace):
    write(workspace, {"mine.py": "X = 1", "colorsys.py": "raise SystemExit(5)"})
    assert (await scripts.run("import mine, colorsys\nmine.X")).output == "1\n"
    write(workspace, {"mine.py": "X = 2"})
    assert (await scripts.run("import mine\nmine.X")).output == "2\n"
    assert not (workspace / "__pycache__").exists()


DEAF = "import signal; signal.signal(2, signal.SIG_IGN)\nwhile True: pass"
RUNAWAYS = [  # the source, its seconds, what is said of it, and whether the worker survives
    ("while True: pass", 0.2, "ran past the limit of 0.2 seconds", True),
    ("hog = []\nwhile True: hog.append(bytearray(10**7))", 60, "The limit is 200 MB", True),
    ("while True: print('x' * 100_000)", 60, "printed more than 4 MB", True),
    ("input('name? ')", 60, "a script has no input", True),
    ("import sys; sys.exit(3)", 60, "SystemExit: 3", True),
    ("import os; os._exit(9)", 60, "ended with code 9", False),
    ("import ctypes; ctypes.string_at(0)", 60, "ended with code 139", False),
    (DEAF, 0.2, "ran past the limit", False),
]


@pytest.mark.slow
async def test_a_runaway_ends_clearly_and_the_next_script_runs(scripts, monkeypatch):
    monkeypatch.setattr(run, "LARGEST_OUTPUT", 4 << 20)
    for source, seconds, words, survives in RUNAWAYS:
        monkeypatch.setattr(run, "_GRACE_SECONDS", PATIENCE if survives else 0.1)
        await scripts.run("kept = 'yes'")
        with monkeypatch.context() as patch:
            patch.setattr(scripts._surroundings, "limits", Limits(seconds, 200))
            script = await scripts.run(source)
        assert script.state == "failed" and words in script.report, source
        assert (VARIABLES_GONE in script.report) != survives, source
        kept = await scripts.run("'kept' in globals()")
        assert kept.output == f"{survives}\n", source


@pytest.mark.parametrize("how", ["interrupt", "cancel"])
async def test_cancelling_keeps_earlier_variables(scripts, monkeypatch, how):
    monkeypatch.setattr(run, "_GRACE_SECONDS", PATIENCE)
    await scripts.run("kept = 1")
    running = asyncio.create_task(scripts.run("print('spinning')\nwhile True: pass"))
    await until(lambda: scripts.live_output(scripts.scripts[-1]) == "spinning\n")
    running.cancel() if how == "interrupt" else scripts.cancel(scripts.scripts[-1])
    await asyncio.wait([running])
    assert running.cancelled() == (how == "interrupt")
    assert scripts.scripts[-1].report.startswith("Script 2 was cancelled in")
    assert (await scripts.run("kept")).output == "1\n"


async def test_a_timeout_around_a_script_is_raised(scripts):
    with pytest.raises(TimeoutError):
        async with asyncio.timeout(0.2):
            await scripts.run("import time\ntime.sleep(600)")
    assert [script.state for script in scripts.scripts] == ["cancelled"]


async def test_gathered_scripts_each_get_their_own_output(scripts):
    first, second = await asyncio.gather(scripts.run("print('a')"), scripts.run("print('b')"))
    assert (first.output, second.output) == ("a\n", "b\n")


async def test_a_script_that_is_cancelled_while_it_waits_its_turn_never_runs(scripts, workspace):
    first = asyncio.create_task(scripts.run("import time\ntime.sleep(600)"))
    second = asyncio.create_task(scripts.run("open('ran', 'w')"))
    await until(lambda: scripts.scripts and scripts.scripts[0].state == "running")
    scripts.cancel(scripts.scripts[1])
    assert (await second).state == "cancelled"
    scripts.cancel(scripts.scripts[0])
    await first
    assert not (workspace / "ran").exists()


@pytest.mark.slow
async def test_a_script_that_goes_straight_into_a_long_call_into_c_can_be_cancelled(
    scripts, monkeypatch
):
    monkeypatch.setattr(run, "_GRACE_SECONDS", 0.1)
    running = asyncio.create_task(scripts.run("sum(range(10**13))", "call"))
    await until(lambda: scripts._unfinished and scripts._unfinished[1].run.started)
    scripts.cancel(scripts.scripts[-1])
    assert (await running).state == "cancelled"
    assert (await scripts.run("1")).output == "1\n"


async def test_plain_python_shows_as_operations_and_changes(scripts, workspace):
    write(workspace, {"a.txt": "one\ntwo\n", "old.txt": "moved\n", "tree/leaf": "x\n", "same": "s"})
    source = """
        import pathlib, shutil, subprocess
        path = pathlib.Path('a.txt')
        path.write_text(path.read_text().replace('two', '2'))
        shutil.move('old.txt', 'new.txt')
        shutil.rmtree('tree')
        open('same', 'a').close()
        subprocess.run(['touch', 'by a command'])
    """
    script = await scripts.run(source)
    assert [(op.kind, op.target) for op in script.operations] == [
        *(
            ("read", "a.txt"),
            ("write", "a.txt"),
            ("rename", "old.txt → new.txt"),
            ("remove", "tree/leaf"),
        ),
        *(("remove", "tree"), ("write", "same"), ("run", "touch 'by a command'")),
    ]
    changes = script.report.partition("Changes:\n")[2]
    assert changes.startswith(
        "changed a.txt (+1 −1)\nremoved old.txt (+0 −1)\nadded new.txt (+1 −0)\nremoved tree/leaf"
    )
    assert (
        "--- a/a.txt\n+++ b/a.txt\n@@ -1,2 +1,2 @@\n one\n-two\n+2\n" in changes
        and "command" not in changes
    )


@pytest.mark.slow
async def test_ten_thousand_reads_fold_into_a_count(scripts, workspace):
    write(workspace, {"a": "x"})
    operations = (await scripts.run("for _ in range(10_000): open('a').close()")).operations
    assert (len(operations), operations[-1].folded) == (21, 9980)


@pytest.mark.slow
async def test_output_and_diff_share_the_budget(scripts):
    script = await scripts.run(
        "text = '\\n'.join(map(str, range(50_000)))\nopen('big', 'w').write(text)\ntext"
    )
    assert script.report.count("tokens truncated") == 1 and "(a sample; " in script.report
    assert len(script.report) < 40_000
    assert script.changes[0].added == 50_000
