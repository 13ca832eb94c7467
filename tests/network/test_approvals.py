"""The network as the user and the model meet it, through the whole agent."""

import json
import subprocess

import pytest

from tests.network.rig import LONG
from tests.support.agents import driving
from tests.support.helpers import COMMAND, need, need_sandbox, runs, until, write
from tests.support.server import Say
from tui_agent.base.errors import ConfigError
from tui_agent.engine import Answer
from tui_agent.machine.own_ports import reserved_ports
from tui_agent.permissions.policy import Allowance
from tui_agent.settings.config import Config, LimitsConfig, SandboxConfig, load_config

pytestmark = pytest.mark.slow

GET = "import urllib.request as u; u.urlopen('http://a.test/').read()"


@pytest.fixture(autouse=True)
def _names(internet, site):
    need_sandbox()
    need("curl")
    internet.add(site.port, "a.test", "b.test")


def curl(*hosts, **arguments):
    return runs(f"curl -s {' '.join(hosts)}", **{"yield_time_ms": LONG, **arguments})


def agent(workspace, *steps, **options):
    return driving(workspace, *steps, "done", **{"mode": "auto", **options})


async def test_the_question_names_the_host_and_any_host_lists_the_others(workspace):
    steps = (curl("a.test:8080"), curl("a.test", "b.test"))
    async with agent(workspace, *steps, answers=["once", "any host"]) as driver:
        await driver.say()
    approval, _ = driver.asked
    assert str(approval.question) == "Connect to a.test:8080: curl -s a.test:8080"
    assert approval.asker == "session 1" and approval.offers_any_host
    assert driver.results[0].endswith("hello")
    assert "Session 2 also reached b.test." in driver.notices


async def test_always_lasts_in_the_workspace_until_it_is_taken_back(workspace):
    async with agent(workspace, curl("a.test"), answers=["always"]) as driver:
        await driver.say()
    async with agent(workspace, curl("a.test"), "done", curl("a.test")) as driver:
        await driver.say()
        assert driver.asked == [] and list(map(str, driver.engine.grants)) == ["reach a.test"]
        await driver.engine.revoke(Allowance((), host="a.test"))
        await driver.say()
    assert len(driver.asked) == 1


async def test_always_settles_another_commands_question(workspace):
    script = """<eval>
from concurrent.futures import ThreadPoolExecutor
run = lambda _: exec_command("curl -s a.test", yield_time_ms=60000).output
list(ThreadPoolExecutor().map(run, range(2)))
</eval>"""
    async with agent(workspace, script, answers=["wait", "always"]) as driver:
        await driver.say()
    assert "['hello', 'hello']" in driver.results[0]


async def test_the_model_hears_the_users_reason_and_nothing_of_a_missing_network(workspace):
    command = "curl -sf a.test; echo failed to connect; false"
    step = runs(command, yield_time_ms=LONG)
    async with agent(workspace, step, answers=[Answer("no", "use the mirror")]) as driver:
        end = await driver.say()
    assert "a.test was refused. The user denied this. They say: use the mirror" in driver.results[0]
    assert "escalate" not in driver.results[0]
    assert end.denied == (f"Connect to a.test: {command}",)


@pytest.mark.parametrize("kind", ["bubblewrap", "landlock"])
@pytest.mark.parametrize("mode", ["auto", "plan"])
async def test_the_config_lists_hosts_and_ports(workspace, site, kind, mode):
    need_sandbox(kind)
    config = SandboxConfig(kind=kind, allow_hosts=("a.test",), host_ports=(site.port,))
    step = curl("a.test", f"127.0.0.1:{site.port}", "b.test")
    async with agent(workspace, step, sandbox=config, mode=mode) as driver:
        await driver.say()
    assert "hellohellob.test was refused" in driver.results[0]
    assert [approval.question.title for approval in driver.asked] == ["Connect to b.test"]


async def test_a_command_with_the_whole_network_keeps_the_users_proxy(workspace, monkeypatch):
    monkeypatch.setenv("https_proxy", "http://users.test:1")
    step = runs("echo $https_proxy $HTTP_PROXY", escalate="network")
    async with agent(workspace, step, answers=["once"]) as driver:
        await driver.say()
    assert driver.results[0].endswith("http://users.test:1\n")


async def test_an_answer_lasts_for_one_script(workspace):
    scripts = [f"<eval>{GET}; {GET}</eval>", f"<eval>{GET}</eval>"]
    async with agent(workspace, *scripts, answers=["any host", "no"]) as driver:
        await driver.say()
    assert [approval.asker for approval in driver.asked] == ["script 1", "script 2"]
    assert "b'hello'" in driver.results[0] and "a.test was refused" in driver.results[1]


async def test_a_scripts_time_limit_stands_still_while_the_user_is_asked(workspace):
    steps = ["<eval>import urllib.request</eval>", "done", f"<eval>{GET}</eval>"]
    async with agent(workspace, *steps, answers=["wait"]) as driver:
        await driver.say()
        host = driver.engine.scripts._surroundings
        host.limits = type(host.limits)(1, LimitsConfig().script_memory_mb)
        driver.engine.submit("go")
        (approval,) = await until(lambda: driver.engine.approvals)
        waited = await driver.engine.run_command("sleep 1.3")
        await until(lambda: not waited.live)
        driver.engine.answer(approval, Answer("once"))
        await driver.end()
    assert "b'hello'" in driver.results[1]


def test_no_port_where_the_app_looks_for_a_server_is_forwarded_to(monkeypatch):
    monkeypatch.setenv("OLLAMA_HOST", "0.0.0.0:5001")
    monkeypatch.setenv("HTTPS_PROXY", "localhost:5002")
    more = ["http://[::1]:5003/v1", "http://far.test:5004", "http://localhost:x"]
    assert reserved_ports(Config(), more) == {11434, 8080, 1234, 5001, 5002, 5003}


def test_a_bad_pattern_in_the_config_is_named(home):
    write(home, {".config/tui-agent/config.toml": '[sandbox]\nallow_hosts = ["https://a.test"]'})
    with pytest.raises(ConfigError, match=r"sandbox.allow_hosts: expected .* 'https://a.test'"):
        load_config()


def test_run_refuses_at_once_all_but_the_allowed_host(workspace, server, site):
    own = f"127.0.0.1:{site.port}"
    arguments = {"cmd": f"curl -sf --noproxy '' {own} a.test", "yield_time_ms": LONG}
    server.replies += [Say(calls=[("exec_command", arguments)]), "done"]
    flags = ["--base-url", server.url, "-m", "m", "--json", "--allow-host", own]
    done = subprocess.run(
        [COMMAND, "run", *flags, "go"], cwd=workspace, stdin=subprocess.DEVNULL, capture_output=True
    )
    events = [json.loads(line) for line in done.stdout.splitlines()]
    (result,) = [event for event in events if event["type"] == "call_end"]
    assert "hello" in str(result) and "--allow-host a.test" in str(result)
    assert events[-1]["denied"] == [f"Connect to a.test: curl -sf --noproxy '' {own} a.test"]


async def test_a_thread_that_outlives_its_script_is_asked_about_afresh(workspace):
    script = f"""<eval>
import os, threading, time
def later():
    while not os.path.exists("go"):
        time.sleep(0.01)
    {GET}
{GET}
threading.Thread(target=later).start()
</eval>"""
    async with agent(workspace, script, answers=["any host", "once"]) as driver:
        await driver.say()
        assert len(driver.asked) == 1
        (workspace / "go").touch()
        await until(lambda: len(driver.asked) == 2)


async def test_a_server_cannot_take_the_port_of_an_mcp_server_or_its_sign_in(workspace):
    own = {"url": "http://localhost:5005/mcp", "oauth": {"callbackPort": 5006}}
    write(workspace, {".mcp.json": json.dumps({"mcpServers": {"own": own}})})
    async with agent(workspace) as driver:
        assert {5005, 5006} <= driver.engine._machine.network._never_forwarded()
