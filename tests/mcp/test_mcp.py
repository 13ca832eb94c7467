import ast
import asyncio
import json
import os
import re
import socket
import subprocess
import sys

import httpx2
import pytest

from tests.support.agents import driving
from tests.support.helpers import (
    COMMAND,
    PATIENCE,
    ROOT,
    need_sandbox,
    processes_in,
    runs,
    until,
    write,
)
from tests.support.mcp_http import serving
from tui_agent.mcp import log
from tui_agent.mcp.services import services
from tui_agent.models.sign_in.callback import SignInError
from tui_agent.settings.config import Config, McpConfig

pytestmark = pytest.mark.slow

SERVER = (sys.executable, str(ROOT / "tests/support/mcp_server.py"))
STDIO = {"my-db": McpConfig(SERVER[0], SERVER[1:], env={"SETTING": "from env"})}
TOKENS = ".local/state/tui-agent/mcp/oauth.sqlite3"
MARKS_ITS_START = {"p": McpConfig("sh", ("-c", "touch started"))}
# Passes the requests on to the server, but only if the first is `initialize`.
STRICT = r"""
read -r first
case $first in *'"initialize"'*) exec "$@" < <(printf '%s\n' "$first"; cat);; esac
"""


def scripts(*sources):
    return [*(f"<eval>{source}</eval>" for source in sources), "done"]


GROWING = scripts("mcp.db.grow()") + scripts("print(mcp.db.sprout())")


def project_servers(workspace, **servers):
    write(workspace, {".mcp.json": json.dumps({"mcpServers": servers})})


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


@pytest.fixture
async def url():
    async with serving() as address:
        yield address


async def browse(url, problem=""):
    """A browser in which the user agrees at once."""
    async with httpx2.AsyncClient(follow_redirects=True, trust_env=False) as browser:
        (await browser.get(url)).raise_for_status()


async def browse_and_wait(url, problem):
    await browse(url)
    await asyncio.Event().wait()


async def test_tools_are_script_functions_and_failures_stay_in_the_script(workspace):
    replies = scripts(
        "help(mcp.my_db)\nprint(sum(mcp.my_db.list_rows(count=10_000)), mcp.my_db.setting())",
        *(f"mcp.my_db.misbehave(how={how!r})" for how in ("raise", "die", "detach", "hang")),
    )
    replies.insert(1, "<eval>mcp.my_db.nope()</eval>")

    def set_patience(script):
        driver.engine._servers._seconds = 0.3 if "hang" in script.source else 60

    async with driving(workspace, "idle", *replies, mcp=STDIO) as driver:
        await driver.say()
        assert driver.engine.mcp_servers[0].state == "not started"
        assert driver.requests[0].system.endswith("\n- mcp.my_db")
        driver.engine.scripts.changed.subscribe(set_patience)
        await driver.say()
    used, unknown, raised, died, detached, hung = driver.results
    assert "mcp.my_db.list_rows(count, start=…): Counts upwards." in used
    assert "Count before you drop.\n49995000 from env" in used
    assert "has no tool 'nope'" in unknown
    assert "ToolError" in raised
    assert "The MCP server my_db failed" in died
    assert "detached" in detached
    assert "no answer in 0.3 seconds" in hung
    await until(lambda: not processes_in(workspace))


async def test_results_keep_all_that_they_hold(workspace, url):
    project_servers(workspace, **{"21st": {"url": url}})
    replies = scripts(
        "mcp.x21st.import_()",
        "import json; r = mcp.x21st.weather(); print(r.text, r['degrees'], json.dumps(r)); r",
        "print(mcp.x21st.list_rows(count=2), mcp.x21st.list_rows(count=1))",
        "print([each['uri'] for each in mcp.x21st.list_resources()])",
        "print(mcp.x21st.read_resource(uri='rows://7'))",
    )
    async with driving(workspace, *replies, answers=["once"]) as driver:
        await driver.say()
    with_file, structured, plain, resources, resource = (each.output for each in driver.scripts)
    assert "FILE BODY\n" in with_file
    assert driver.requests[1].messages[-1].images[0].media_type == "image/png"
    assert structured == "Take a coat. 3 {\"degrees\": 3}\nTake a coat.\n{'degrees': 3}\n"
    assert plain == "[0, 1] [0]\n"
    assert resources == "['notes://today', 'rows://{number}']\n"
    assert resource == "ROW 7\n"


async def test_one_bad_server_spoils_no_other(workspace):
    project_servers(
        workspace,
        bad={"command": 1},
        unset={"command": "${NO_SUCH_VARIABLE}"},
        lost={"command": "true", "cwd": "nowhere"},
    )
    replies = scripts("help(mcp.unset)", "help(mcp.lost)")
    async with driving(workspace, *replies, answers=["once"]) as driver:
        await driver.say()
    assert "The server bad in" in driver.opening_notices[0]
    assert "$NO_SUCH_VARIABLE, which is not set" in driver.results[0]
    assert "nowhere, is not a folder" in driver.results[1]


async def lists_can_change(driver):
    await driver.say()
    await until(lambda: "mcp__db__late" in driver.engine.commands)
    await driver.say()
    assert driver.scripts[-1].output == "sprouted\n"


async def test_lists_can_change_and_a_tool_that_its_server_marks_asks_in_every_mode(workspace, url):
    replies = GROWING + scripts(*["print(mcp.db.pay())"] * 2)
    servers = {"db": McpConfig(url=url)}
    async with driving(workspace, *replies, mcp=servers, answers=["no", "once"]) as driver:
        await lists_can_change(driver)
        await driver.say()
    assert "The user denied this" in driver.results[-2]
    assert driver.scripts[-1].output == "paid\n"


async def test_the_user_can_send_prompts_and_attach_resources(workspace, url):
    servers = {"my-db": McpConfig(url=url)}
    async with driving(workspace, "one", "two", mcp=servers, mode="ask") as driver:
        await driver.say("/mcp__my-db__review a.py speed and style")
        await driver.say("Do @my-db:notes://today.")
        failed = await driver.say("/mcp__my-db__review")
        command = driver.engine.commands["mcp__my-db__review"]
    assert "Review a.py for speed and style." in driver.sent(0)
    assert '<resource uri="notes://today">\nWater the plants.\n' in driver.sent(1)
    assert failed.error == "The prompt review needs path after its name."
    assert (command.description, command.hint) == ("Reviews a file.", "PATH FOCUS")
    assert driver.asked == []


@pytest.mark.parametrize("kind", ["streamable-http", "sse"])
async def test_servers_on_http_get_their_headers(workspace, kind):
    async with serving(kind) as url:
        settings = {"url": url, "headers": {"x-setting": "from a header"}}
        project_servers(workspace, typed={**settings, "type": kind})
        replies = scripts("mcp.typed.setting()", "mcp.untyped.setting()")
        config = {"untyped": McpConfig(**settings)}
        async with driving(workspace, *replies, mcp=config, answers=["once"]) as driver:
            await driver.say()
    assert [script.output for script in driver.scripts] == ["from a header\n"] * 2


async def test_a_projects_servers_start_only_once_their_exact_text_is_trusted(workspace):
    server = {"type": "stdio", "command": "sh", "args": ["-c", "touch started; echo why >&2"]}
    text = json.dumps({"mcpServers": {"p": server}})
    for content, answer, asks, starts in (
        (text, "no", 1, False),
        (text, "once", 1, True),
        (text, "no", 0, True),
        (text + " ", "no", 1, False),
    ):
        write(workspace, {".mcp.json": content})
        (workspace / "started").unlink(missing_ok=True)
        async with driving(workspace, *scripts("help(mcp.p)"), answers=[answer]) as driver:
            await driver.say()
        assert [approval.question.text for approval in driver.asked] == [content] * asks
        assert (workspace / "started").exists() == starts
        assert ("It last wrote: why" in driver.results[0]) == starts


@pytest.mark.parametrize(
    ("mode", "answers", "starts"),
    [("plan", [], False), ("auto", ["no"], False), ("auto", ["once"], True), ("full", [], True)],
)
async def test_starting_a_server_is_an_action(workspace, mode, answers, starts):
    need_sandbox()
    options = {"mcp": MARKS_ITS_START, "mode": mode, "answers": answers}
    async with driving(workspace, *scripts("help(mcp.p)"), **options) as driver:
        await driver.say()
    assert [each.question.text for each in driver.asked] == ["sh -c 'touch started'"] * len(answers)
    assert (workspace / "started").exists() == starts


async def test_always_for_a_call_does_not_cover_a_later_start(workspace):
    need_sandbox()
    options = {"mcp": MARKS_ITS_START, "mode": "auto", "answers": ["always", "no"]}
    async with driving(workspace, *scripts("mcp.p.go()", "mcp.p.go()"), **options) as driver:
        await driver.say()
    assert [approval.question.title for approval in driver.asked] == [
        "Call mcp.p.go, and start that server outside the sandbox",
        "Start the MCP server p outside the sandbox",
    ]


async def test_noise_goes_to_the_log_and_changed_settings_end_the_old_process(workspace, capfd):
    for folder in ("old", "new"):
        (workspace / folder).mkdir()
    server = {"command": SERVER[0], "args": SERVER[1:], "env": {"NOISE": "1"}}
    write(workspace, {".mcp.json": json.dumps({"p": {**server, "cwd": "old"}})})
    replies = scripts("print(mcp.p.whereabouts()['cwd'])") * 2
    async with driving(workspace, *replies, answers=["once", "once"]) as driver:
        await driver.say()
        running = driver.engine.mcp_servers[0]
        assert processes_in(workspace / "old")
        project_servers(workspace, p={"command": "touch", "args": ["started"], "cwd": "new"})
        await driver.engine.switch(None)
        await driver.say()
        assert (workspace / "new/started").exists()
        assert not processes_in(workspace / "old")
    assert len(driver.asked) == 2
    assert running.state == "running" and "whereabouts" in running.tools
    assert "Listening ␛[32mnow" in running.log
    assert capfd.readouterr().err == ""


async def test_signing_in_from_start_to_end(workspace, home):
    callback_port = free_port()
    replies = [
        *scripts("mcp.web.list_rows(count=1)", "mcp.keyed.list_rows(count=1)"),
        *scripts("mcp.web.expire_tokens()\nprint(mcp.web.list_rows(count=2))"),
        *scripts("mcp.web.list_rows(count=1)"),
        *scripts("print(mcp.registered.list_rows(count=3))"),
    ]
    async with serving(callback_port=callback_port) as url:
        servers = {
            "web": {"url": url},
            "keyed": {"url": url, "headers": {"Authorization": "Bearer stale"}},
            "registered": {
                "url": url,
                "oauth": {"clientId": "known", "callbackPort": callback_port},
            },
        }
        write(home, {".config/tui-agent/mcp.json": json.dumps(servers)})
        known = services(Config(), workspace)
        async with driving(workspace, *replies) as driver:
            await driver.say()
            assert driver.engine.mcp_servers[0].state == "needs sign-in"
            assert await log_in_from_a_shell("web", workspace) == "Signed in to the MCP server web."
            assert known["web"].signed_in()
            await driver.say()
            assert await known["web"].sign_out() == "Signed out of the MCP server web."
            await driver.say()
            await known["registered"].sign_in(browse_and_wait)
            await driver.say()
    before, keyed, _, after, _ = driver.results
    assert "`tui-agent login web`" in before
    assert "HTTP 401" in keyed and "`tui-agent login keyed`" in keyed
    assert driver.scripts[2].output == "[0, 1]\n"  # with a token that had to be renewed
    assert "`tui-agent login web`" in after
    assert driver.scripts[4].output == "[0, 1, 2]\n"
    assert (home / TOKENS).stat().st_mode & 0o777 == 0o600


async def test_the_sandbox_hides_the_tokens(workspace, home):
    need_sandbox()
    write(home, {TOKENS: "SECRET"})
    async with driving(workspace, runs(f"cat ~/{TOKENS}"), "done", mode="auto") as driver:
        await driver.say()
    assert "No such file" in driver.results[0]


async def log_in_from_a_shell(name, workspace):
    pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE}
    login = await asyncio.create_subprocess_exec(COMMAND, "login", name, cwd=workspace, **pipes)
    printed = await login.stdout.readuntil(b"press Enter.\n")
    await browse(re.search(r"http\S+", printed.decode())[0])
    output, _ = await login.communicate()
    return output.decode().strip()


async def test_a_sign_in_sends_no_variable_to_an_untrusted_projects_server(workspace):
    project_servers(workspace, web={"url": f"http://127.0.0.1:{free_port()}/${{HOME}}"})
    with pytest.raises(SignInError, match="First trust that file"):
        await services(Config(), workspace)["web"].sign_in(browse_and_wait)


def test_the_packages_session_still_logs_under_a_name_that_we_catch():
    from mcp.client import session

    assert session.logger.name.partition(".")[0] in log.LOGGERS


def test_nothing_private_is_imported_from_the_package():
    imported = []
    for path in (ROOT / "tui_agent").rglob("*.py"):
        if "from mcp" in (source := path.read_text()):
            for node in ast.walk(ast.parse(source)):
                if isinstance(node, ast.ImportFrom) and node.module.split(".")[0] == "mcp":
                    imported += [f"{node.module}.{each.name}" for each in node.names]
    assert imported
    assert [name for name in imported if "._" in name] == []


async def test_an_older_server_can_ask_take_its_time_change_its_lists_and_exit(
    workspace, monkeypatch
):
    monkeypatch.setenv("HTTPS_PROXY", "http://127.0.0.1:9")
    # It must be started twice, the second time with `initialize`.
    older = {"db": McpConfig("bash", ("-c", STRICT, "-", *SERVER), env={"OLDER_PROTOCOL": "1"})}
    replies = scripts("print(mcp.db.order(), mcp.db.order())")
    replies += scripts("print(mcp.db.surroundings())") + GROWING
    replies += scripts("print(mcp.db.whereabouts()['pid'])")
    async with driving(workspace, *replies, mcp=older) as driver:
        engine = driver.engine
        engine.submit("go")
        shown = []
        for typed in ("0", "3", "Plum (the default)", "yes", "Decline the request"):
            shown.append(await driver.question())
            engine.submit(typed)
        await driver.end()
        engine._servers._seconds = 0.6
        await driver.say()
        engine._servers._seconds = PATIENCE
        await lists_can_change(driver)
        await driver.say()
        os.kill(int(driver.scripts[-1].output), 9)
        await until(lambda: engine.mcp_servers[0].state == "failed")
    assert shown[0].question.title == "The MCP server db asks"
    assert "does not fit" in shown[1].question.text
    assert driver.scripts[0].output == "jars=3 label='Plum' gift=True decline\n"
    assert driver.scripts[1].output == f"{workspace.as_uri()} {workspace} http://127.0.0.1:9\n"
    assert "Decline the request" not in driver.sent()


async def test_scopes_that_a_call_lacked_are_asked_for_at_the_next_sign_in(workspace, home):
    pages = []

    async def give_up(url, problem):
        pages.append(httpx2.URL(url).params["scope"])

    async with serving(callback_port=free_port()) as url:
        write(home, {".config/tui-agent/mcp.json": json.dumps({"web": {"url": url}})})
        web = services(Config(), workspace)["web"]
        await web.sign_in(browse_and_wait)
        async with driving(workspace, *scripts("mcp.web.needs_admin()")) as driver:
            await driver.say()
        with pytest.raises(SignInError, match="cancelled"):
            await web.sign_in(give_up)
    assert "needs wider access" in driver.results[0]
    assert pages == ["admin"]
