import gc
import os
import sys
import tempfile
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from tests.support.helpers import PATIENCE, need, vocabulary_bytes
from tests.support.hosts import end_hosts
from tests.support.server import ModelServer
from tests.support.tmux import Tmux
from tui_agent.base import programs
from tui_agent.base.text import vocabulary
from tui_agent.models import endpoint

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")

_KEPT = (
    "PATH",
    "CI",
    "PYTEST_",
    "TUI_AGENT_TEST_",
    "TIKTOKEN_CACHE_DIR",
    "TEXTUAL_SNAPSHOT",
    "LD_LIBRARY_PATH",
)
# These load the MCP package or the vendors' own, which takes seconds.
_WITH_SLOW_IMPORTS = (
    "test_mcp.py",
    "test_mcp_command.py",
    "test_providers.py",
    "test_search.py",
    "test_strict_servers.py",
)
_RUST_TOOLCHAINS = os.environ.get("RUSTUP_HOME") or str(Path.home() / ".rustup")


def pytest_configure():
    """Collects garbage seldom. At Python's own pace, that takes much of a screen test's time."""
    gc.set_threshold(100_000)


def pytest_xdist_auto_num_workers():
    """Gives three for two cores. Fewer leave cores idle, and more only repeat the imports."""
    return (os.cpu_count() or 1) * 3 // 2


def pytest_collection_modifyitems(items):
    """Puts the tests with slow imports first, so that one worker is dealt them all."""
    items.sort(key=lambda item: item.path.name not in _WITH_SLOW_IMPORTS)


def pytest_collection_finish():
    gc.freeze()  # the modules and the tests, which live to the end


def pytest_sessionfinish():
    gc.collect()
    gc.freeze()  # or pytest would search all that the tests left five times more


@pytest.fixture(scope="session", autouse=True)
def _vocabulary(tmp_path_factory):
    os.environ["TIKTOKEN_CACHE_DIR"] = str(tmp_path_factory.mktemp("tiktoken"))
    vocabulary.path().write_bytes(vocabulary_bytes())


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    """Each test has a home of its own, and none of the user's keys, proxies or settings."""
    for name in [name for name in os.environ if not name.startswith(_KEPT)]:
        monkeypatch.delenv(name)
    folder = tmp_path.resolve() / "home"
    folder.mkdir()
    (folder / ".gitconfig").write_text("[user]\nname = Test\nemail = test@example.invalid\n")
    environment = {
        "HOME": str(folder),
        "LANG": "C.UTF-8",
        "SHELL": "/bin/bash",
        "TUI_AGENT_OFFLINE": "1",
        "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}",
        "RUSTUP_HOME": _RUST_TOOLCHAINS,
    }
    for name, value in environment.items():
        monkeypatch.setenv(name, value)
    return folder


@pytest.fixture(autouse=True)
def _patient_deadlines(monkeypatch):
    """The product gives up on these after two seconds, which a busy machine can outlast."""
    monkeypatch.setattr(endpoint, "PROBE_SECONDS", PATIENCE)


@pytest.fixture(autouse=True)
def _nothing_distrusted(monkeypatch):
    """Forgets the folders of earlier tests, as a new process would. Each one slows every git."""
    monkeypatch.setattr(programs, "_writable", frozenset())
    monkeypatch.setattr(programs, "_keys", frozenset())


@pytest.fixture(autouse=True)
def _no_host_stays(home):
    """An app whose terminal closes runs on in the background."""
    yield
    end_hosts(home / ".local/state/tui-agent")


@pytest.fixture(autouse=True)
def _no_listener_fails(caplog):
    """A fault in a listener is only logged, which a test must not let pass."""
    yield
    logged = [each for each in caplog.get_records("call") if each.name.startswith("tui_agent")]
    assert not logged, logged[0].exc_text


@pytest.fixture
def workspace(home):
    (home / "project").mkdir()
    return home / "project"


@pytest.fixture
def server():
    with ModelServer() as running:
        yield running


@pytest.fixture
def tmux(workspace):
    need("tmux")
    with tempfile.TemporaryDirectory() as folder:
        terminal = Tmux(workspace, f"{folder}/socket")
        yield terminal
        terminal("kill-server")
