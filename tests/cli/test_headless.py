"""The command, as a script would use it."""

import json
import os
import pty
import re
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.background import cli, flags, installed
from tests.support.helpers import (
    COMMAND,
    ROOT,
    commit_all,
    need_sandbox,
    processes_in,
    wait_until,
    write,
)
from tests.support.server import Raw, Say
from tui_agent import __version__

pytestmark = pytest.mark.slow


def shell(cmd, **arguments):
    return Say(calls=[("exec_command", {"cmd": cmd, "yield_time_ms": 60_000, **arguments})])


@pytest.fixture
def command(server, workspace):
    return [COMMAND, "run", *flags(server), "-C", str(workspace)]


def run(program, *arguments):
    """Runs a whole command line to its end, with no input."""
    assert program == COMMAND
    return cli(Path.home(), *arguments)


@pytest.mark.parametrize("api", ["chat", "responses", "anthropic"])
def test_a_task_by_command_and_by_script(command, server, workspace, api):
    server.replies = [
        shell("echo one > a"),
        "<eval>write_file('b', read_file('a'))</eval>made up",
        "All done.",
    ]
    done = run(*command, "--api", api, "do it")
    assert (done.returncode, done.stdout, (workspace / "b").read_text()) == (
        0,
        "All done.\n",
        "one\n",
    )
    assert "● Run echo one > a" in done.stderr and "made up" not in server.requests[-1].text


@pytest.mark.parametrize(
    ("replies", "options", "code", "words"),
    [
        ([Raw('{"error": "wrong key"}', 401)], [], 1, "401: wrong key. Check the key"),
        ([shell("true"), "summary"], ["--max-steps", "2"], 3, "step limit"),
        ([], ["--mode", "yolo"], 2, "is not one of"),
        ([], ["--continue"], 2, "no conversation"),
        ([], ["--resume", "nope"], 2, "no conversation 'nope'"),
    ],
)
def test_exit_codes_and_messages(command, server, replies, options, code, words):
    server.replies = replies
    done = run(*command, *options, "go")
    assert (done.returncode, words in done.stderr, "Traceback" in done.stderr) == (
        code,
        True,
        False,
    )


def test_commands_that_need_no_model(home):
    assert installed(home, "--version").stdout == f"tui-agent {__version__}\n"
    for arguments, words in (
        (["run", "hi"], "No model is set up"),
        (["demo"], "needs a terminal"),
        (["doctor"], "✗ model"),
    ):
        done = run(COMMAND, *arguments)
        assert done.returncode == 2 and words in done.stderr + done.stdout


def test_doctor_reports_what_is_in_use(server):
    done = run(COMMAND, "doctor", "--base-url", server.url)
    assert done.returncode == 0
    assert all(
        words in done.stdout
        for words in ("scripted at", "config.toml", "sandbox", "✓ tokenizer o200k_base")
    )


def names_in_table(heading):
    """The rows of a table in the manual. Each cell is the list of the names that it quotes."""
    page = (ROOT / "docs/headless.md").read_text()
    table = page[page.index(f"| {heading} |") :].partition("\n\n")[0]
    rows = [line.split("|")[1:-1] for line in table.splitlines()[2:]]
    return [[re.findall(r"`(\w+)`", cell) for cell in row] for row in rows]


def documented_fields():
    fields = {kind: set(names) for [kind], names, _ in names_in_table("type")}
    del fields["finding"]  # which only a review prints
    for names, _ in names_in_table("field of `turn_end`"):
        fields["turn_end"].update(names)
    return fields


def test_json_events_are_as_documented(command, server):
    need_sandbox()
    calls = [
        ("update_plan", {"plan": [{"step": "Push", "status": "in_progress"}]}),
        ("exec_command", {"cmd": "git push", "escalate": "full"}),
    ]
    first = Say("text\u2028", calls, reasoning="hm")
    server.replies = [
        Raw("", 503, {"retry-after": "0"}),
        first,
        Say("<eval>'x' * 9000</eval>", input_tokens=7500),
        "notes",
        "end",
    ]
    done = run(*command, "--json", "--mode", "auto", "--context-window", "8000", "go " * 1000)
    events = [json.loads(line) for line in done.stdout.splitlines()]
    assert {event["type"]: set(event) - {"type"} for event in events} == documented_fields()
    assert (events[-1]["type"], events[-1]["reason"], events[-1]["text"], events[-1]["steps"]) == (
        "turn_end",
        "done",
        "end",
        3,
    )
    assert (
        events[-1]["denied"] == ["Run outside the sandbox: git push"] and "git push" in done.stderr
    )
    assert "no user is here" in server.requests[2].last


def test_piped_input_is_attached_however_slow(command, server):
    server.fallback = "ok"
    pipeline = '(sleep 1; echo the diff) | timeout 60 "$@"'
    subprocess.run(["bash", "-c", pipeline, "-", *command, "review"])
    subprocess.run([*command, "-"], input="\ufeffthe prompt\r\n".encode())
    assert [seen.last for seen in server.requests] == [
        "review\n\n<stdin>\nthe diff\n</stdin>",
        "the prompt\n",
    ]


WITH_PATIENCE = "from tui_agent.cli import main, piped; piped._STRANGER_SECONDS = {}; main.main()"


def test_a_programs_input_is_waited_for_and_is_never_lost_in_silence(command, server):
    def start(prompt, seconds):
        program = [sys.executable, "-c", WITH_PATIENCE.format(seconds)]
        pipes = dict.fromkeys(("stdin", "stderr"), subprocess.PIPE)
        return subprocess.Popen([*program, *command[1:], prompt], text=True, **pipes)

    def answer(seen):
        if seen.last == "late":
            print("too late", file=late.stdin, flush=True)
        return "ok"

    server.replies = [answer] * 3
    with start("slow", 60) as slow, start("late", 0) as late, start("silent", 0) as silent:
        assert "Waiting" in slow.stderr.readline()
        slow.communicate("the diff")
        assert [each.wait(60) for each in (slow, late, silent)] == [0, 1, 0]
        assert "Input came on stdin after" in late.stderr.read()
    assert "slow\n\n<stdin>\nthe diff\n</stdin>" in [seen.last for seen in server.requests]


def test_no_escape_code_reaches_a_terminal(command, server):
    server.replies = [shell("echo '\x1b[2J'"), "a\x1b]0;title\x07b"]
    master, slave = pty.openpty()
    subprocess.run([*command, "go"], stdin=slave, stdout=slave, stderr=slave, check=True)
    shown = b""
    while b"b\r\n" not in shown:
        shown += os.read(master, 9999)
    os.close(master)
    os.close(slave)
    assert b"\x1b" not in shown and "a␛]0;title␇b".encode() in shown


def test_a_notify_session_that_asks_a_question_wakes_the_model_and_the_last_event_covers_the_run(
    command, server
):
    asks = shell("read -p 'Overwrite? ' a", yield_time_ms=0, notify=True)
    server.replies = [shell("true", escalate="full"), asks, "waiting", "I cannot answer"]
    need_sandbox()
    end = json.loads(run(*command, "--mode", "auto", "--json", "go").stdout.splitlines()[-1])
    assert (end["text"], end["steps"], len(end["denied"])) == ("I cannot answer", 4, 1)
    assert "Session 1 waits for input" in server.requests[-1].text


def test_run_waits_for_a_notify_session_also_once_its_question_is_answered(
    command, server, workspace
):
    asks = shell(
        "read -p 'Go on? ' a; until [ -e go ]; do sleep 0.01; done", yield_time_ms=0, notify=True
    )
    answer = Say(
        calls=[
            (
                "write_stdin",
                {"session_id": 1, "chars": "y\n", "wait_for": "y", "yield_time_ms": 60_000},
            )
        ]
    )
    server.replies = [asks, "waiting", answer, "waiting again", "it is built"]
    pipe = subprocess.PIPE
    with subprocess.Popen(
        [*command, "go"], stdin=subprocess.DEVNULL, stdout=pipe, stderr=pipe
    ) as process:
        for _ in range(2):
            while b"Waiting for session 1" not in process.stderr.readline():
                assert process.poll() is None
        (workspace / "go").touch()
        assert process.communicate()[0] == b"it is built\n"
    assert len(server.requests) == 5


@pytest.mark.parametrize(
    ("mode", "ending"),
    [
        *(("full", ending) for ending in (None, signal.SIGHUP, signal.SIGKILL)),
        *(("auto", ending) for ending in (signal.SIGINT, signal.SIGKILL)),
    ],
)
def test_nothing_survives(command, server, workspace, home, mode, ending):
    need_sandbox()
    stubborn = 'trap "" HUP TERM INT; setsid sleep 600 & echo up; wait'
    server.replies = [
        shell(stubborn, wait_for="up"),
        "<eval>1</eval>",
        Raw(hang=True) if ending else "done",
    ]
    with subprocess.Popen([*command, "--mode", mode, "go"], stdin=subprocess.DEVNULL) as process:
        if ending:
            wait_until(lambda: len(server.requests) == 3 and len(processes_in(workspace)) == 3)
            process.send_signal(ending)
        assert process.wait() == {None: 0, signal.SIGKILL: -9}.get(ending, 130)
    wait_until(lambda: not processes_in(workspace))
    assert bool(list(home.glob(".cache/tui-agent/runs/*"))) == (ending == signal.SIGKILL)


def test_an_mcp_server_does_not_outlive_a_killed_app(command, server, workspace, home):
    script = ROOT / "tests/support/mcp_server.py"
    write(
        home, {".config/tui-agent/config.toml": f"[mcp.s]\ncommand = 'python'\nargs = ['{script}']"}
    )
    server.replies = ["<eval>mcp.s.misbehave(how='detach')</eval>", Raw(hang=True)]
    with subprocess.Popen([*command, "go"], stdin=subprocess.DEVNULL) as process:
        wait_until(lambda: len(server.requests) == 2)
        process.kill()
    assert "detached" in server.requests[1].last
    wait_until(lambda: not processes_in(workspace))


def test_list_export_and_continue(command, server, workspace):
    server.replies = ["<eval>'```'</eval>", "first answer", "second answer", "third answer"]
    run(*command, "older\nquestion")
    run(*command, "newer question")
    newer, older = (
        line.split(maxsplit=3) for line in run(COMMAND, "-C", workspace, "list").stdout.splitlines()
    )
    assert (newer[3], older[3]) == ("newer question  done", "older ⏎ question  done")
    run(*command, "--resume", older[0], "more")
    exported = run(COMMAND, "export", older[0]).stdout
    assert "````python\n'```'\n````" in exported and exported.endswith(
        "## User\n\nmore\n\n## Agent\n\nthird answer\n"
    )
    assert (
        "first answer" in server.requests[-1].text
        and "second answer" not in server.requests[-1].text
    )


def test_a_goal_decides_the_exit_code(command, server, workspace):
    server.replies = ["Done."] * 3
    done = run(*command, "--until", "test -f made", "go")
    assert (done.returncode, done.stdout) == (4, "")
    assert "tui-agent: Failed: test -f made\n" in done.stderr
    server.replies = ["Done.", shell("touch made"), "Done."]
    done = run(*command, "--until", "test -f made", "--json", "go")
    end = json.loads(done.stdout.splitlines()[-1])
    assert (done.returncode, end["verdict"]) == (0, "passed")
    assert end["checks"] == [{"command": "test -f made", "exit_code": 0, "fresh": True}]
    assert run(*command, "--until", " ", "go").returncode == 2


def test_the_time_limit_ends_a_run(command, server, workspace):
    server.replies = ["Half done."] * 2
    done = run(*command, "--max-time", "0.5", "--until", "sleep 600", "go")
    assert (done.returncode, "time limit" in done.stderr) == (3, True)
    assert not processes_in(workspace)


def test_the_reply_is_held_to_a_schema(command, server, tmp_path):
    schema = tmp_path / "schema.json"
    schema.write_text('{"required": ["é"], "type": "object"}\r\n', encoding="utf-8-sig")
    command += ["--output-schema", schema]
    server.replies = ["It is 1.", "{}", '```json\n{"é": 1}\n```']
    done = run(*command, "go")
    assert (done.returncode, done.stdout) == (0, '{"é":1}\n')
    assert "is a required property" in server.requests[-1].text
    server.replies = ['{"é": 2}']
    assert json.loads(run(*command, "--json", "go").stdout.splitlines()[-1])["output"] == {"é": 2}
    server.replies = ["NaN"] * 3
    done = run(*command, "go")
    assert (done.returncode, done.stdout, "does not fit" in done.stderr) == (1, "", True)


def test_an_answer_whose_schema_has_the_form_of_a_call_does_not_run(command, server, tmp_path):
    schema = tmp_path / "schema.json"
    schema.write_text('{"required": ["name", "arguments"]}')
    answer = '{"name":"search","arguments":{"pattern":"a"}}'
    server.replies = [answer]
    done = run(*command, "--output-schema", schema, "go")
    assert (done.returncode, done.stdout) == (0, f"{answer}\n")


@pytest.mark.parametrize("text", ["{", "[]", '{"type": "text"}', '{"items": {"$ref": "URL/x"}}'])
def test_a_wrong_schema_is_refused_before_any_request(command, server, tmp_path, text):
    (tmp_path / "schema.json").write_text(text.replace("URL", server.url))
    done = run(*command, "--output-schema", tmp_path / "schema.json", "go")
    assert (done.returncode, "schema.json" in done.stderr, server.requests) == (2, True, [])


def test_a_review_prints_its_findings(command, server, workspace):
    need_sandbox()
    write(workspace, {"a.py": "1\n"})
    commit_all(workspace)
    write(workspace, {"a.py": "2\n"})
    finding = {
        "title": "t",
        "body": "b",
        "priority": 1,
        "path": "a.py",
        "line": 1,
        "repro": "false",
    }
    server.replies = [Say(calls=[("report_finding", finding)]), "One fault."] * 2
    review = [COMMAND, "review", "--base", "HEAD", *command[2:]]
    done = run(*review, "--json")
    first, last = map(json.loads, done.stdout.splitlines())
    assert first == {"type": "finding", **finding, "reproduced": True, "output": ""}
    assert (done.returncode, last["type"], last["reason"]) == (0, "turn_end", "done")
    assert run(*review).stdout.startswith("P1 t (a.py:1; reproduced)\nb\n")
    server.replies = [Raw(hang=True)]
    done = run(*review, "--max-time", "0.1")
    assert done.returncode == 3
    assert done.stderr.endswith("is reached. The review is incomplete.\n")


def test_only_added_folders_become_writable_and_they_must_exist(server, workspace, home):
    need_sandbox()
    for name in ("one", "two", "three"):
        (home / name).mkdir()
    server.replies = [shell("touch ../one/made ../two/made ../three/made"), "Done."]
    adding = ["run", *flags(server, "auto"), "go", "--add-dir"]
    cli(workspace, *adding, "../one", "--add-dir", home / "two")
    assert sorted(path.parent.name for path in home.glob("*/made")) == ["one", "two"]
    done = cli(workspace, *adding, "missing")
    assert (done.returncode, "'missing' does not exist" in done.stderr) == (2, True)
