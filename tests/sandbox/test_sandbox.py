"""What both tiers hold, on folders and loopback servers that each test makes."""

import os
import pty
import shutil
import socket
import subprocess
import sys

import pytest

import tui_agent
from tests.sandbox.rig import OK, SECRET, escalated, meanwhile, python, results, titles, turn
from tests.support.agents import driving
from tests.support.helpers import does, git, need_sandbox, runs, write
from tui_agent.base.locks import RunFolder
from tui_agent.permissions.approvals import Answer
from tui_agent.sandbox import bubblewrap, sandbox
from tui_agent.sandbox.layout import Layout
from tui_agent.sandbox.path_policy import PathPolicy
from tui_agent.settings.config import SandboxConfig
from tui_agent.terminal.keeper.helper import helper_command, import_roots

pytestmark = pytest.mark.slow

REFUSAL = {"bubblewrap": "Read-only file system", "landlock": "Permission denied"}


async def test_only_the_workspace_and_a_few_named_folders_are_writable(workspace, home, kind):
    write(home, {"extra/keep": "", ".cache/browsers/ready": ""})
    package = os.path.dirname(tui_agent.__file__)
    cache = "${XDG_CACHE_HOME:-~/.cache}"
    allowed, *refused = await results(
        workspace,
        f"touch a ~/extra/b {cache}/mine $(mktemp) && ls {cache}/browsers/ready",
        "touch ~/planted",
        f"touch {cache}/browsers/planted",
        f"touch {sys.prefix}/planted || touch {package}/planted",
        "<eval>open('../planted', 'w')</eval>",
        kind=kind,
        writable=("~/extra",),
    )
    assert OK in allowed
    assert (workspace / "a").exists() and (home / "extra/b").exists()
    assert not (home / ".cache/mine").exists() and not (home / "planted").exists()
    for text in refused:
        assert REFUSAL[kind] in text and 'escalate="full"' in text


async def test_secrets_and_the_apps_own_files_can_be_neither_read_nor_written(
    workspace, home, monkeypatch, kind
):
    monkeypatch.setenv("CLAUDE_CONFIG_DIR", str(home / "work"))
    names = """
        .ssh/id .netrc .bash_history .claude/projects/a/b.jsonl .claude/backups/a
        .config/BraveSoftware/Cookies work/.credentials.json work/projects/a.jsonl
        .local/state/tui-agent/hosts/note private/note
    """.split()
    write(home, dict.fromkeys(names, SECRET))
    write(home, {".config/tui-agent/keys.toml": f"# {SECRET}", "plain": "seen"})
    write(home, {".npmrc": "registry=http://a.test"})
    shown, linked, read, searched, *written = await results(
        workspace,
        f"cd; cat plain .npmrc .config/tui-agent/keys.toml {' '.join(names)}",
        "ln ~/.ssh/id hard; ln -s ~/.ssh/id soft; cat hard soft",
        does("read_file", path="soft"),
        "<eval>search('SECRE.|see.', '~')</eval>",
        "echo x > ~/.ssh/config",
        "echo x > ~/.netrc",
        kind=kind,
        hidden=("~/private",),
    )
    assert "seenregistry=http://a.test" in shown and "[secret:" not in shown
    assert "seen" in searched and "denied" in read
    assert SECRET not in shown + linked + read + searched
    assert all(REFUSAL[kind] in text for text in written)
    assert os.listdir(home / ".ssh") == ["id"] and (home / ".netrc").read_text() == SECRET


async def test_a_secret_that_comes_later_is_hidden_from_later_commands(workspace, home, kind):
    def create():
        write(home, {".aws/credentials": SECRET, ".netrc": SECRET, "note": "seen"})

    def replace():
        shutil.rmtree(home / ".aws")
        write(home, {".aws/credentials": SECRET, "draft": SECRET})
        (home / "draft").replace(home / ".netrc")

    read = "cat ~/note ~/.aws/credentials ~/.netrc"
    _, *later = await results(
        workspace,
        "true",
        meanwhile(create, read),
        meanwhile(replace, read),
        f"<eval>import os; os.system('{read}')</eval>",
        kind=kind,
    )
    for text in later:
        assert "seen" in text and SECRET not in text


async def test_a_secret_that_is_replaced_in_home_costs_no_variable_and_stays_unseen(
    workspace, home, kind
):
    def save_as_other_programs_do():
        write(home, {".claude.json.tmp": SECRET, ".claude.json.backup.2": SECRET, ".netrc": SECRET})
        (home / ".claude.json.tmp").replace(home / ".claude.json")
        passing = ".bash_history-01.tmp .netrc~ .zcompdump-pc .notes.swp .gitconfig.lock .z"
        write(home, dict.fromkeys(passing.split(), SECRET))

    def replace_an_open_file():
        write(home, {"draft": "newer"})
        (home / "draft").replace(home / ".toolrc")

    write(home, {".claude.json": SECRET, ".claude.json.backup.1": SECRET, ".toolrc": "first"})
    (home / "link").symlink_to(".toolrc")
    read = "cat ~/link ~/.netrc* ~/.claude.json* ~/.bash_history*"
    *_, script, session, replaced, removed = await results(
        workspace,
        f"read; {read}",
        "<eval>import os; kept = 6 * 7</eval>",
        meanwhile(save_as_other_programs_do, f"<eval>os.system('{read}'); f'{{kept}}!'</eval>"),
        does("write_stdin", session_id=1, chars="\n", yield_time_ms=60_000),
        meanwhile(replace_an_open_file, f"<eval>import os; os.system('{read}')</eval>"),
        meanwhile((home / ".toolrc").unlink, read),
        kind=kind,
    )
    assert "42!" in script and "first" in script and "first" in session
    assert "newer" in replaced and "variables of earlier scripts are gone" in replaced
    assert "newer" not in removed and SECRET not in script + session + replaced + removed


async def test_the_file_tools_hide_a_secrets_copies_too(workspace, home):
    write(home, {".claude.json.backup.1": SECRET, ".ssh.old/id": SECRET, ".sshd": "STAND-IN seen"})
    *read, searched = await results(
        workspace,
        does("read_file", path="~/.claude.json.backup.1"),
        does("read_file", path="~/.ssh.old/id"),
        does("search", pattern="STAND-IN", path=str(home)),
        answers=["no", "no"],
    )
    assert "seen" in searched and SECRET not in "".join(read) + searched


async def test_a_link_in_home_that_is_made_anew_leads_to_its_new_target(workspace, home):
    def relink():
        (home / ".toolrc").unlink()
        (home / ".toolrc").symlink_to("second")  # which often gets the same inode

    write(home, {"first": "one", "second": "two"})
    (home / ".toolrc").symlink_to("first")
    _, after = await results(workspace, "cat ~/.toolrc", meanwhile(relink, "cat ~/.toolrc"))
    assert after.endswith("two")


async def test_a_repository_in_home_is_found_from_the_workspace(workspace, home):
    write(home, {".netrc": SECRET})
    git(home, "init", "-q")
    (found,) = await results(workspace, "cat ~/.netrc; git rev-parse --show-toplevel")
    assert found.endswith(f"{home}\n") and SECRET not in found


async def test_the_folder_above_a_hidden_path_cannot_be_renamed(workspace, kind):
    write(workspace, {"config/prod/key": SECRET, "src/a": ""})
    moved, read, worked = await results(
        workspace,
        "mv config/prod config/old; mv config settings",
        "cat */*/key",
        "touch src/b",
        kind=kind,
        hidden=(str(workspace / "config/prod/key"),),
    )
    assert OK not in moved and SECRET not in read and OK in worked
    assert (workspace / "config/prod/key").read_text() == SECRET


@pytest.mark.parametrize("linked", [False, True])
async def test_with_home_as_the_workspace_the_config_cannot_be_replaced(home, kind, linked):
    folder = "dotfiles" if linked else ".config"
    write(home, {f"{folder}/tui-agent/config.toml": "# mine", ".ssh/id": SECRET})
    if linked:
        (home / ".config").symlink_to(folder)
    replace = "mv .config old; mv .ssh open; mkdir -p .config/tui-agent; cd .config/tui-agent"
    _, read = await results(
        home, f"{replace} && echo x > config.toml", "cat open/id .ssh/id", kind=kind
    )
    assert (home / ".config/tui-agent/config.toml").read_text() == "# mine"
    assert SECRET not in read


async def test_a_config_file_that_links_into_the_workspace_is_read_only(workspace, home, kind):
    write(workspace, {"agent/config.toml": "# mine"})
    (home / ".config/tui-agent").mkdir(parents=True)
    (home / ".config/tui-agent/config.toml").symlink_to(workspace / "agent/config.toml")
    await results(
        workspace,
        "echo x > agent/config.toml; mv agent old; mkdir agent; echo x > agent/config.toml",
        does("write_file", path="agent/config.toml", content="x"),
        kind=kind,
    )
    assert (workspace / "agent/config.toml").read_text() == "# mine"


async def test_home_as_the_workspace_gets_a_warning(home):
    async with driving(home, mode="auto") as driver:
        notices = driver.opening_notices
    assert any("holds your home folder" in notice for notice in notices)


async def test_sockets_of_agents_and_the_runtime_folder_are_out_of_reach(
    workspace, home, monkeypatch, kind
):
    monkeypatch.chdir(home)  # a socket's path must be short
    monkeypatch.setenv("SSH_AUTH_SOCK", str(home / "agent"))
    monkeypatch.setenv("XDG_RUNTIME_DIR", str(home / "runtime"))
    write(home, {"runtime/token": SECRET})
    (home / ".local/state/tui-agent").mkdir(parents=True)
    connect = "import socket; socket.socket(socket.AF_UNIX).connect('../{}')"
    names = ("agent", ".local/state/tui-agent/socket")
    with socket.socket(socket.AF_UNIX) as agent, socket.socket(socket.AF_UNIX) as host:
        for server, name in zip((agent, host), names, strict=True):
            server.bind(name)
            server.listen()
        commands = [python(connect.format(name)) for name in names]
        variables, token, *connections = await results(
            workspace, "env", "cat ~/runtime/token", *commands, kind=kind
        )
    assert "SSH_AUTH_SOCK" not in variables
    assert OK not in token and SECRET not in token
    assert all("Traceback" in text for text in connections)


@pytest.mark.parametrize(
    ("kind", "mode"), [("bubblewrap", "auto"), ("landlock", "auto"), ("none", "full")]
)
async def test_keys_are_withheld_unless_passed_on(workspace, monkeypatch, kind, mode):
    monkeypatch.setenv("OPENAI_API_KEY", SECRET)
    monkeypatch.setenv("GEMINI_API_KEY", "passed-on")
    replies = ("env | grep API_KEY", "<eval>import os; dict(os.environ)</eval>")
    passed = ("GEMINI_API_KEY",)
    for text in await results(workspace, *replies, kind=kind, mode=mode, pass_env=passed):
        assert "[secret:GEMINI_API_KEY]" in text and "OPENAI_API_KEY" not in text


async def test_the_users_other_processes_and_terminals_are_out_of_reach(workspace, kind):
    master, slave = pty.openpty()
    os.set_blocking(master, False)
    name = os.ttyname(slave)
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE, env={"KEY": SECRET}) as other:
        path = f"/proc/{other.pid}/environ"
        shown, read, own, _, _ = await results(
            workspace,
            f"cat {path}",
            does("read_file", path=path),
            "echo mine > /dev/stdout && echo too > /dev/tty",
            f"echo x > {name}",
            f"<eval>open('{name}', 'w').write('x\\n')</eval>",
            kind=kind,
        )
    assert OK not in shown and "denied" in read and SECRET not in shown + read
    assert own.endswith("mine\ntoo\n")
    with pytest.raises(BlockingIOError):
        os.read(master, 1)
    os.close(master)
    os.close(slave)


async def test_network_escalation_opens_the_network_and_keeps_files_confined(
    workspace, home, server, kind
):
    port = server.url.rpartition(":")[2].partition("/")[0]
    connect = python(f"import socket; socket.create_connection(('127.0.0.1', {port})); print(1)")
    blocked, allowed, again = await results(
        workspace,
        connect,
        escalated(f"{connect}; touch ~/planted", "network"),
        escalated(connect, "network"),
        kind=kind,
        answers=[Answer("network")],
    )
    assert OK not in blocked and 'escalate="network"' in blocked
    assert "Output:\n1\n" in allowed and not (home / "planted").exists()
    assert again.endswith("1\n")


async def test_a_session_keeps_the_confinement_that_it_started_with(workspace, kind):
    def plan(_):
        driver.engine.set_mode("plan")
        return does("write_stdin", session_id=1, chars="touch late\n")

    need_sandbox(kind)
    replies = (
        runs("bash --norc"),
        "<eval>x = 1</eval>",
        plan,
        runs("touch new"),
        "<eval>open('s', 'w')</eval>",
        "done",
    )
    config = SandboxConfig(kind=kind)
    async with driving(workspace, *replies, mode="auto", sandbox=config) as driver:
        await driver.say()
    *_, typed, command, script = driver.results
    assert "Plan mode" in typed and "read-only in plan mode" in command
    assert REFUSAL[kind] in script and "variables of earlier scripts are gone" in script
    assert not os.listdir(workspace) and "Mode: plan" in driver.sent()


async def test_an_approved_command_still_runs_in_the_sandbox(workspace, home, kind):
    driver = await turn(workspace, "touch a ~/planted", kind=kind, mode="ask", answers=["once"])
    assert titles(driver) == ["Run"]
    assert (workspace / "a").exists() and not (home / "planted").exists()


def test_it_works_for_a_user_who_is_not_root(workspace, home, kind):
    """As root, an outer bubblewrap makes the test an ordinary user with no capabilities."""
    need_sandbox(kind)
    outer = []
    if os.getuid() == 0:
        need_sandbox()
        outer = "bwrap --dev-bind / / --unshare-user --uid 1234 --gid 1234 --cap-drop ALL".split()
    write(home, {".ssh/id": SECRET})
    folder = RunFolder()
    paths = PathPolicy(workspace, folder.temporary, folder.logs)
    tier = sandbox.choose(kind).sandbox
    confined = [*outer, *tier.wrapper(Layout(paths, "workspace", tuple(import_roots())))]
    check = f"id -u; touch {workspace}/mine {sys.prefix}/planted; cat {home}/.ssh/id"
    shell = subprocess.run([*confined, "/bin/sh", "-c", check], capture_output=True, text=True)
    assert int(shell.stdout) != 0 and (workspace / "mine").exists()
    assert REFUSAL[kind] in shell.stderr and not os.path.exists(f"{sys.prefix}/planted")
    ours, theirs = socket.socketpair()
    with ours, theirs:
        ours.shutdown(socket.SHUT_WR)
        keeper = [*confined, *helper_command("tui_agent.terminal.keeper.process")]
        assert subprocess.run(keeper, stdin=theirs).returncode == 0
    folder.remove()


def test_a_forbidden_bubblewrap_names_the_mend(monkeypatch):
    monkeypatch.setattr(bubblewrap, "_program", lambda: shutil.which("false"))
    problem = sandbox.choose("bubblewrap").problem
    assert problem.index("bwrap-userns-restrict") < problem.index("restrict_unprivileged_userns=0")


async def test_a_named_kind_that_does_not_work_means_no_sandbox(workspace, home, monkeypatch):
    monkeypatch.setattr(bubblewrap, "_program", lambda: None)
    (workspace / "link").symlink_to(home / ".ssh/id")
    replies = (runs("ls"), runs("touch x"), runs("cat link"), "done")
    config = SandboxConfig(kind="bubblewrap")
    async with driving(workspace, *replies, mode="auto", sandbox=config) as driver:
        (notice,) = driver.opening_notices
        await driver.say()
    assert "apt install bubblewrap" in notice and "no sandbox" in driver.requests[0].system
    questions = [str(approval.question) for approval in driver.asked]
    assert questions == ["Run with no sandbox: touch x", "Run with no sandbox: cat link"]
