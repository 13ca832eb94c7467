"""Leaving a conversation and coming back to it, in real terminals."""

import os
import pty
import shutil
import signal
import subprocess
import termios

import pytest

from tests.support.background import (
    RESTORED,
    app,
    cli,
    client_in,
    executes,
    flags,
    host_with,
    modes_of,
    no_hosts,
    only_shells_remain,
    waits_for,
)
from tests.support.helpers import COMMAND, ROOT, wait_until, write
from tests.support.server import Raw, Say
from tui_agent.host import registry

pytestmark = pytest.mark.slow

STUBBORN = "trap '' HUP TERM; setsid sleep 600 & echo up; wait"


def test_another_terminal_shows_everything_after_a_hang_up(tmux, server, workspace):
    server.replies = [
        executes("echo serving-$((6 * 7)); sleep 600", wait_for="serving-42"),
        "First a script.<eval>answer = 6 * 7</eval>",
        executes("touch approved"),
        "<eval>print('kept', answer)</eval>",
        "All done.",
    ]
    tmux.say(app(server, "the task", mode="ask"))
    for question in ("sleep 600", "answer = 6 * 7"):
        tmux.sees("y once", question)
        approve(tmux, server)
    tmux.sees("y once", "touch approved")
    tmux.hang_up()
    host_with(state="needs you", attached=False, sessions=1)

    second = tmux.another(120, 36)
    second.say(f"{COMMAND} -c")
    second.sees("the task", "First a script.", "answer = 6 * 7", "serving-42", "y once")
    approve(second, server)
    second.sees("y once", "print('kept', answer)")
    approve(second, server)
    second.sees("All done.")

    assert (workspace / "approved").exists()
    assert "kept 42" in server.requests[-1].last


def approve(terminal, server):
    asked = len(server.requests)
    # Until the question has the focus, a letter goes to the composer.
    terminal.wait_for(lambda shown: "y once" in shown and "Pause typing" not in shown)
    terminal.press("y")
    wait_until(lambda: len(server.requests) > asked)


def test_a_password_waits_for_a_terminal(tmux, server, workspace):
    server.replies = [executes('read -sp "Password: " word; echo "length ${#word}"'), "Done."]
    cli(workspace, "--background", *flags(server), "log in")
    host_with(state="needs you")

    tmux.say(f"{COMMAND} -c")
    tmux.sees("wants a password")
    tmux.press("C-t")
    tmux.say("secret")

    tmux.sees("Done.")
    assert "length 6" in server.requests[-1].last


def test_the_choice_about_a_plan_outlasts_its_turn_and_waits_too(tmux, server, workspace):
    server.replies = ["Mend it, then test it."]
    cli(workspace, "--background", *flags(server, "plan"), "plan it")
    host_with(state="needs you")
    tmux.say(f"{COMMAND} -c")
    tmux.sees("Mend it, then test it.", "Go ahead in auto")


def test_a_turn_ends_with_no_terminal_and_its_failure_and_draft_are_kept(tmux, server, workspace):
    server.replies = [waits_for("go-on"), Raw('{"error": {"message": "The key expired."}}', 401)]
    conversation = cli(workspace, "--background", *flags(server), "the task").stdout.strip()
    tmux.say(f"{COMMAND} -c")
    tmux.sees("│waiting")
    tmux.type("half a thought")
    tmux.sees("half a thought")
    tmux.hang_up()
    host_with(state="working", attached=False)
    (workspace / "go-on").touch()
    no_hosts()

    second = tmux.another(140, 40)
    second.say(app(server))
    second.sees("Describe a task")
    second.say(f"/resume {conversation}")
    second.sees("▌ the task", "failed while you were away", "expired", "› half a thought")


def test_a_newcomer_takes_over_in_its_own_colours_and_then_detaches(tmux, server):
    server.replies = [waits_for("never")]
    tmux.say(f"COLORTERM=truecolor {app(server, 'go')}")
    tmux.sees("│waiting")
    tmux.type("a draft")
    tmux.sees("› a draft")
    assert "8;2;" in tmux("capture-pane", "-pe")

    second = tmux.another(140, 40)
    joins = f"TERM=xterm-256color COLORTERM= {COMMAND} -c --mode plan --max-steps 7"
    second.say(f"before=$(stty -g); {joins}; [ $(stty -g) = $before ] && echo same-$?")
    second.sees("│waiting", "› a draft", "─ plan", "--max-steps was not applied")
    assert "8;2;" not in second("capture-pane", "-pe")
    tmux.sees("opened in another terminal")
    assert modes_of(tmux) == RESTORED

    second.say("\x03/detach")  # Ctrl-C clears the draft
    host = host_with(state="working", attached=False)
    second.sees(f"tui-agent --resume {host.conversation}", "same-0")
    assert modes_of(second) == RESTORED


def test_the_size_mouse_clipboard_variables_and_editor_are_the_new_terminals(tmux, server, home):
    write(home, {"editor": 'read line < /dev/tty; echo "edited $line" > "$1"'})
    server.replies = [executes("echo up; sleep 600", wait_for="up"), "line\n\n" * 60 + "The end."]
    cli(home / "project", "--background", *flags(server), "the task")
    host_with(state="idle", sessions=1)

    tmux.say(f"EDITOR='sh {home}/editor' SSH_TTY=new OTHER=set {COMMAND} -c")
    tmux.sees("The end.")
    tmux.resize(111, 25)
    tmux.wait_for(lambda shown: "─" * 80 in shown.splitlines()[22])

    tmux.type("\x1b[<64;10;10M" * 60)  # the wheel
    tmux.sees("▌ the task")

    tmux.say("/copy")
    assert wait_until(lambda: tmux("list-buffers", "-F", "#{buffer_sample}")).startswith("line")

    tmux.say('!echo "[$SSH_TTY] [$OTHER]"')
    tmux.sees("[new] []")
    tmux.press("C-g")
    wait_until(lambda: modes_of(tmux) == RESTORED)
    tmux.say("here")
    tmux.sees("› edited here")


def test_a_hang_up_in_the_editor_ends_it_and_keeps_the_draft(tmux, server, workspace, home):
    write(home, {"editor": "echo editing; exec sleep 600"})
    tmux.say(f"EDITOR='sh {home}/editor' {app(server)}")
    tmux.sees("Describe a task")
    tmux.type("a draft\x07")
    tmux.sees("editing")
    second = tmux.another()

    tmux.hang_up()

    only_shells_remain(workspace, second)
    second.say(app(server))
    second.sees("› a draft")


@pytest.mark.parametrize("kind", ["bubblewrap", "landlock"])
def test_a_host_outlives_an_upgrade_and_restarts_on_the_new_code(tmux, server, home, kind):
    package = shutil.copytree(ROOT / "tui_agent", home / "installed/tui_agent")
    shutil.copytree(ROOT / "themes", package / "themes")
    write(home, {".config/tui-agent/config.toml": f'[sandbox]\nkind = "{kind}"\n'})
    server.replies = ["Ready.", "<eval>print(exec_command('echo $((6 * 7))'))</eval>", "Done."]
    tmux.say(f"PYTHONPATH={package.parent} {app(server, 'go', mode='auto')}")
    tmux.sees("Ready.")
    old = host_with(state="idle", title="go")
    wait_until(lambda: any(home.glob(".cache/tui-agent/code/*/tui_agent")))

    shutil.rmtree(package)
    write(package, {"__init__.py": "raise SystemExit('another version')"})
    second = tmux.another(140, 40)
    second.say(f"{COMMAND} -c")
    second.sees("Ready.", "was upgraded")
    second.say("/mode plan")  # whose sandbox has yet to start
    second.sees("─ plan")
    second.say("again")
    second.sees("Done.")
    assert "42" in server.requests[-1].last

    (copy,) = home.glob(".cache/tui-agent/code/*")
    second.say("/mode auto")
    second.say("/restart")
    second.wait_for(lambda shown: "Done." in shown and "upgraded" not in shown)
    assert host_with(conversation=old.conversation, attached=True).pid != old.pid
    assert not copy.exists()


def test_the_config_can_make_a_hang_up_end_the_work(tmux, server, workspace, home):
    write(home, {".config/tui-agent/config.toml": 'on_hangup = "end"\n'})
    server.replies = [executes(STUBBORN)]
    tmux.say(app(server, "go"))
    tmux.sees("│up")
    second = tmux.another()
    tmux.hang_up()
    only_shells_remain(workspace, second)


def test_a_terminal_that_reads_nothing_holds_nothing_up(tmux, server, workspace):
    """As behind an ssh link that has dropped, but has not timed out."""
    server.replies = [Say("word " * 4000, chunk=400, pace=0.001, calls=waits_for("never").calls)]
    master, slave = pty.openpty()
    termios.tcflow(slave, termios.TCOOFF)
    command = [COMMAND, *flags(server), "the task"]
    client = subprocess.Popen(command, cwd=workspace, stdin=slave, stdout=slave, stderr=slave)
    try:
        host_with(state="working", sessions=1, attached=True)
        tmux.say(f"{COMMAND} -c")
        tmux.sees("│waiting")
    finally:
        os.close(master)
        os.close(slave)
        client.wait()


@pytest.mark.parametrize("victim", ["client", "host"])
def test_kill_9_leaves_no_process_and_a_usable_terminal(tmux, server, workspace, victim):
    server.replies = [executes(STUBBORN)]
    tmux.say(app(server, "the task"))
    tmux.sees("│up")

    os.kill(client_in(tmux) if victim == "client" else host_with().pid, signal.SIGKILL)

    only_shells_remain(workspace, tmux)
    wait_until(lambda: modes_of(tmux) == RESTORED)
    server.replies = [waits_for("never")]
    cli(workspace, "--background", *flags(server), "-c", "more")  # past a dead host's socket
    host_with(title="the task", sessions=1)
    assert len(list(registry.hosts_folder().iterdir())) == 1
