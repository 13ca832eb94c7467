"""Real package managers, from install to test, in the real sandbox, with one question each."""

import os
import subprocess
import sys

import pytest

from tests.network import indexes
from tests.network.rig import LONG
from tests.support.agents import driving
from tests.support.helpers import need, need_sandbox, runs, write
from tui_agent.settings.config import SandboxConfig

pytestmark = pytest.mark.slow

OK = "Process exited with code 0"
CARGO_PROJECT = {
    "Cargo.toml": '[package]\nname = "app"\nversion = "0.1.0"\nedition = "2021"\n'
    "[lib]\ndoctest = false\n",
    "src/lib.rs": '#[test] fn greets() { assert_eq!(greet::WORD, "hello"); }',
}
CARGO_CONFIG = '[registries.own]\nindex = "sparse+http://index.test/"\n'
MAVEN_SETTINGS = """<settings><mirrors><mirror>
<id>own</id><url>http://index.test/</url><mirrorOf>*</mirrorOf>
</mirror></mirrors></settings>"""


@pytest.fixture(autouse=True)
def _indexes(internet, site):
    internet.add(site.port, "index.test", "files.test")


@pytest.fixture(params=["bubblewrap", "landlock"])
def kind(request):
    need_sandbox(request.param)
    return request.param


async def work(workspace, *commands, kind="bubblewrap", answers=("any host",), **sandbox):
    """Runs commands that must all succeed. Gives the questions that were asked, and the results."""
    need_sandbox(kind)
    steps = [runs(cmd, yield_time_ms=LONG) for cmd in commands]
    config = SandboxConfig(kind=kind, **sandbox)
    async with driving(
        workspace, *steps, "done", mode="auto", answers=answers, sandbox=config
    ) as driver:
        await driver.say()
    for result in driver.results:
        assert OK in result and "Note:" not in result and "warning" not in result.lower(), result
    return [approval.question.title for approval in driver.asked], driver.results


def files_under(folder):
    return {path for path in folder.rglob("*") if path.is_file() and path.stat().st_size}


def as_the_user(workspace, site, cmd):
    """Runs a command outside the sandbox, with the test's server as its proxy."""
    site.pages |= {
        f"http://{host}.test{path}": page
        for host in ("index", "files")
        for path, page in site.pages.items()
    }
    proxy = f"export http_proxy=http://127.0.0.1:{site.port}; export https_proxy=$http_proxy"
    subprocess.run(
        ["bash", "-ec", f"{proxy}; {cmd}"], cwd=workspace, check=True, capture_output=True
    )


def credentials_sent(site):
    return {headers["Authorization"] for _, headers in site.requests}


async def test_pip_from_the_users_private_index_then_pytest(workspace, home, site):
    site.pages = indexes.python_index()
    settings = (
        "index-url = http://me:made-up@index.test/simple\ntrusted-host = index.test files.test"
    )
    write(home, {".config/pip/pip.conf": f"[global]\n{settings}\nextra-index-url =\n"})
    write(workspace, {"test_it.py": "import greet\ndef test_it(): assert greet.WORD == 'hello'"})
    asked, results = await work(
        workspace,
        "python -m pip install --root-user-action=ignore -t lib greet",
        "PYTHONPATH=lib PYTEST_DISABLE_PLUGIN_AUTOLOAD=1 pytest -q test_it.py",
    )
    assert asked == ["Connect to index.test"] and "1 passed" in results[1]
    assert "Basic bWU6bWFkZS11cA==" in credentials_sent(site)


@pytest.fixture
def uv(site, monkeypatch):
    need("uv")
    site.pages = indexes.python_index()
    monkeypatch.setenv("UV_DEFAULT_INDEX", "http://index.test/simple")
    monkeypatch.setenv("UV_NO_SYSTEM_CONFIG", "1")
    monkeypatch.setenv("UV_PYTHON", sys.executable)


async def test_uv_add_then_run_and_a_tool_of_its_own(workspace, home, uv, kind):
    project = '[project]\nname = "app"\nversion = "1"\nrequires-python = ">=3.11"\n'
    write(workspace, {"pyproject.toml": project})
    commands = ("uv add greet", "uv run greet", "uv tool run --refresh greet")
    asked, results = await work(workspace, *commands, kind=kind, answers=["any host"] * 2)
    assert asked == ["Connect to index.test"] * 2
    assert all("hello from the tool" in text for text in results[1:])
    assert not (home / ".local/share/uv").exists()


@pytest.fixture
def node_project(workspace, home, site):
    site.pages = indexes.npm_index() | indexes.npm_index("other")
    settings = "registry=http://index.test/\n//index.test/:_authToken=made-up\naudit=false\n"
    write(home, {".npmrc": settings})
    files = {
        "package.json": '{"scripts": {"test": "node test.js"}}',
        "test.js": "require('assert').equal(require('greet'), 'hello'); console.log('passed')",
    }
    write(workspace, files)


async def test_npm_install_from_the_users_private_registry(workspace, site, node_project):
    need("npm")
    asked, results = await work(
        workspace, "npm install greet", "npm test; npm config get update-notifier"
    )
    assert asked == ["Connect to index.test"] and "passed" in results[1]
    assert results[1].rstrip().endswith("false")  # or it would ask about a host of its own accord
    assert "Bearer made-up" in credentials_sent(site)


async def test_pnpm_add_after_the_users_own_install(workspace, home, site, node_project):
    need("pnpm")
    as_the_user(workspace, site, "npm_config_update_notifier=false pnpm add other")
    before = files_under(home / ".local/share")
    asked, results = await work(workspace, "pnpm add greet && node test.js")
    assert asked == ["Connect to index.test"] and "passed" in results[0]
    assert set(os.listdir(workspace)) == {
        "node_modules",
        "package.json",
        "pnpm-lock.yaml",
        "test.js",
    }
    assert files_under(home / ".local/share") == before


async def test_go_uses_the_users_modules_and_fetches_the_rest(workspace, home, site, kind):
    need("go")
    site.pages = indexes.go_index("greet", "other")
    settings = "GOPROXY=http://index.test\nGOSUMDB=off\nGOFLAGS=-modcacherw\n"
    write(home, {".config/go/env": settings})
    write(workspace, {"go.mod": "module app\n"})
    as_the_user(workspace, site, "go get example.test/other")
    site.pages = indexes.go_index("greet")
    before = files_under(home / "go")
    source = 'package app\nimport ("example.test/greet"; "example.test/other")\n'
    write(workspace, {"a.go": f"{source}const Both = greet.Word + other.Word\n"})
    asked, _ = await work(workspace, "go get example.test/greet", "go build", kind=kind)
    assert asked == ["Connect to index.test"] and files_under(home / "go") == before
    assert set(os.listdir(workspace)) == {"a.go", "go.mod", "go.sum"}


@pytest.fixture
def cargo(workspace, home, site):
    need("cargo")
    site.pages = indexes.cargo_index("greet", "other")
    write(home, {".cargo/config.toml": CARGO_CONFIG})
    write(workspace, CARGO_PROJECT)


async def test_cargo_add_then_test(workspace, home, cargo, kind):
    before = files_under(home / ".cargo")
    cmd = "cargo add --registry own greet && cargo test"
    asked, results = await work(workspace, cmd, kind=kind)
    assert asked == ["Connect to index.test"] and "1 passed" in results[0]
    assert files_under(home / ".cargo") == before


async def test_the_crates_that_the_user_has_are_neither_fetched_nor_built_again(
    workspace, home, site, cargo
):
    as_the_user(workspace, site, "cargo add --registry own greet; cargo check")
    before = files_under(home / ".cargo")
    asked, results = await work(
        workspace, "cargo check", "cargo add --registry own other && cargo fetch"
    )
    assert "Finished" in results[0] and "Checking" not in results[0]
    assert asked == ["Connect to index.test"] and files_under(home / ".cargo") == before


async def test_a_store_that_the_user_made_writable_is_used_itself(workspace, home, cargo):
    await work(workspace, "cargo add --registry own greet && cargo fetch", writable=("~/.cargo",))
    assert list(home.glob(".cargo/registry/cache/*/greet-1.0.0.crate"))


async def test_a_first_maven_run_uses_what_the_user_has_and_fetches_the_rest(workspace, home, site):
    need("mvn")
    site.pages = indexes.maven_index(parent="mine")
    users = {
        ".m2/settings.xml": MAVEN_SETTINGS,
        ".m2/repository/test/mine/1/mine-1.pom": indexes.maven_pom("mine"),
    }
    write(home, users)
    write(workspace, {"pom.xml": indexes.maven_pom("app", parent="greet")})
    # Java takes the home folder from the system, not from HOME.
    cmd = 'MAVEN_OPTS+=" -Duser.home=$HOME -XX:TieredStopAtLevel=1" mvn -B validate'
    asked, results = await work(workspace, cmd, answers=["once"])
    assert asked == ["Connect to index.test"] and "BUILD SUCCESS" in results[0]
    assert files_under(home / ".m2") == {home / name for name in users}


async def test_a_workspace_inside_cargos_store_stays_itself(home):
    crate = home / ".cargo/registry/src/index/greet-1.0.0"
    write(crate, {"Cargo.toml": ""})
    await work(crate, "touch edited")
    assert (crate / "edited").exists()


async def test_what_is_hidden_in_a_store_is_not_shown_by_its_links(workspace, home):
    write(home, {".cargo/git/checkouts/own/1/file": "SECRET"})
    write(workspace, {"Cargo.toml": ""})
    cmd = "grep -Rs SECRE. ~/.cargo /run/tui-agent; true"
    _, results = await work(workspace, cmd, hidden=("~/.cargo/git/checkouts/own",))
    assert "SECRET" not in results[0]
