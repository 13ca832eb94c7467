"""What each mode allows, and what "always" remembers."""

from pathlib import Path

import pytest

from tests.sandbox.rig import ASK, AUTO, BARE, Judge
from tests.support.helpers import commit_all, write
from tui_agent.permissions import policy
from tui_agent.permissions.policy import (
    NETWORK_RULE,
    Allowance,
    Command,
    Edit,
    Input,
    McpCall,
    PolicyContext,
    Read,
    Script,
)
from tui_agent.sandbox.guarantees import BUBBLEWRAP, LANDLOCK, NO_SANDBOX

INSIDE = Edit((), frozenset({"inside"}))
OUTSIDE = Edit((), frozenset({"inside", "outside"}))
PROTECTED = Edit((), frozenset({"inside", "protected"}))


@pytest.fixture
def judge(workspace, home):
    write(home, {".ssh/key": ""})
    (workspace / "link").symlink_to(home)
    return Judge(workspace)


READS = """\
ls 2>&1
ls -la src/*.py | wc -l
cat a 2>/dev/null || echo 'no; touch x'
cd src && git status
git diff HEAD~1 -- a
git --no-pager log --oneline -5
git branch -a
git branch --contains HEAD
git tag -l 'v*'
grep -rn "a b$" .
sed -n '1,20p' a
find . -name '*.py'
rg -n --glob='*.py' x
sort a | uniq -c
(ls; pwd)
git -C sub status
git --no-pager -C sub log""".splitlines()

DOES_MORE = r"""ls $(touch x)
ls `touch x`
ls "$(touch x)"
cat <(touch x)
echo hi > x
echo hi >> x
ls &> x
ls >& x
ls >/dev/null/../x
ls 2>&1 >x
X=1 ls
$X
./ls
find . -delete
find . -exec touch x {} +
find . -de\lete
find . '-del'ete
find . -{delete,}
find . 2>/dev/null -delete
find *
sort -o x a
sort -ro x
sort --out=x a
uniq a x
rg --pre sh x
sed -i s/a/b/ x
sed -n 'w x' a
sed -n 1p -i a
git diff --output=x
git -c core.pager=sh log
git branch new
git branch -l -D main
git grep -Osh x
git commit
date -s now
ls() { touch x; }; ls
ls 'open

git -C status commit
git -C sub -c core.pager=sh log
git -C s* status
git -C
git -C --no-pager commit status""".splitlines()
JOINTS = (" && ", "; ", " | ", " & ", "\n", " || ", "\r", " \\\n\ntouch y #\n")


def test_commands_known_to_read_run_unasked():
    assert [cmd for cmd in (*READS, "ls\npwd") if policy.judge(Command(cmd), ASK) != "allow"] == []


def test_anything_else_asks():
    others = [*DOES_MORE, *(f"ls{joint}touch x" for joint in JOINTS), "cat <<E\n$(touch x)\nE"]
    assert [cmd for cmd in others if policy.judge(Command(cmd), ASK) != "ask"] == []


@pytest.mark.parametrize(
    ("action", "sandboxed", "bare"),
    [
        (Command("ls"), "allow allow allow", "allow allow allow"),
        (Command("ls", shell="python"), "allow ask allow", "refuse ask ask"),
        (Command("cat ~/.ssh/key"), "allow allow allow", "refuse ask ask"),
        (Command("git -C link status"), "allow allow allow", "refuse ask ask"),
        (Command("make"), "allow ask allow", "refuse ask ask"),
        (Command("ls", escalate="network"), "refuse ask ask", "refuse ask ask"),
        (Script(), "allow ask allow", "refuse ask ask"),
        (INSIDE, "refuse ask allow", "refuse ask allow"),
        (OUTSIDE, "refuse ask ask", "refuse ask ask"),
        (PROTECTED, "refuse ask ask", "refuse ask ask"),
        (Read(Path("a"), "outside"), "allow allow allow", "allow allow allow"),
        (Read(Path("a"), "secret"), "refuse ask ask", "refuse ask ask"),
        (McpCall("s", "t"), "refuse ask ask", "refuse ask ask"),
        (Input(1, "ls\n", "read-only"), "allow ask allow", "refuse ask ask"),
        (Input(1, "ls\n", "workspace"), "refuse ask allow", "refuse ask ask"),
        (Input(1, "ls\n", "network"), "refuse ask ask", "refuse ask ask"),
        (Input(1, "ls\n", "git-programs"), "refuse ask ask", "refuse ask ask"),
        (Input(1, "ls\n", "none"), "refuse ask ask", "refuse ask ask"),
        (Input(1, "\x03", "none"), "allow allow allow", "allow allow allow"),
        (Input(1, "", "none"), "allow allow allow", "allow allow allow"),
    ],
)
def test_the_table_of_modes(judge, action, sandboxed, bare):
    def decide(now):
        if isinstance(action, Command):
            return judge(action.cmd, now, shell=action.shell, escalate=action.escalate)
        return policy.judge(action, now)

    for tier, expected in ((BUBBLEWRAP, sandboxed), (LANDLOCK, sandboxed), (NO_SANDBOX, bare)):
        decisions = [decide(PolicyContext(mode, tier)) for mode in ("plan", "ask", "auto", "full")]
        assert decisions == [*expected.split(), "allow"]


def test_a_command_that_was_not_inspected_is_not_trusted_without_a_sandbox():
    assert policy.judge(Command("ls"), BARE) == "ask"


def test_the_users_own_session_takes_no_input_in_any_mode():
    stop = Input(1, "\x03", "none", users_own=True)
    assert policy.judge(stop, PolicyContext("full", BUBBLEWRAP)) == "refuse"


@pytest.mark.parametrize(
    ("approved", "covered", "not_covered"),
    [
        ("git commit -m a", "git commit --amend", "git push"),
        ("git commit -m a", "git commit --amend", "git commit -F ~/.ssh/key"),
        ("git add . && git commit", "git commit; git add x", "git add . && cat ~/.ssh/key"),
        ("git add . | cat", "git add x | cat", "cat ~/.ssh/key"),
        ("git stash push", "git stash push -u", "git stash drop"),
        ("git rebase main", "git rebase other", "git rebase main --exec ./x"),
        ("git config user.name A", "git config user.name A", "git config core.fsmonitor ./x"),
        ("npm run build", "npm run build -- -w", "npm run deploy"),
        ("pytest -x", "pytest tests", "pytest > out"),
        ("pytest -x", "cd sub && pytest", "cd link && pytest"),
        ("rm old.txt", "rm old.txt", "rm old.txt -rf src"),
        ("git -C sub pull", "git -C sub pull", "git -C sub pull --other"),
        ("sort -o b a", "sort -o b a", "sort -o b --compress-program=./x a"),
        ("cat /etc/hosts", "cat /etc/hosts", "cat /etc/passwd"),
    ],
)
def test_always_is_a_prefix_rule_for_every_part_with_its_escalation(
    judge, approved, covered, not_covered
):
    now = judge.after_always(approved, ASK, escalate="network")
    assert judge(covered, now, escalate="network") == "allow"
    assert judge(not_covered, now, escalate="network") == "ask"
    assert judge(covered, now, escalate="full") == "ask"


@pytest.mark.parametrize(
    "cmd",
    [
        "bash",
        ".venv/bin/python3.11 x.py",
        "make && sh x",
        "sudo make",
        "uv run python x",
        "git submodule foreach make",
    ],
)
def test_shells_and_interpreters_get_no_rule(judge, cmd):
    assert judge.always(cmd, ASK) == ()


def test_a_command_that_names_a_secret_gets_no_rule(judge):
    assert judge.always("cat link/.ssh/key", BARE) == ()


def test_always_for_a_pipeline_makes_no_rule_for_its_filter(judge):
    now = judge.after_always("make test | tail -5", BARE)
    assert now.grants == (Allowance(("make", "test")),)
    assert judge("make test | tail -20", now) == "allow"
    assert judge("tail ~/.ssh/key", now) == "ask"


@pytest.mark.parametrize("cmd", ["tail ~/.ssh/key", "tail /etc/passwd", "rg --pre ./x a"])
def test_a_stored_rule_for_a_reading_program_opens_nothing(judge, cmd):
    stored = PolicyContext("auto", NO_SANDBOX, (Allowance(("tail",)), Allowance(("rg",))))
    assert judge(cmd, stored) == "ask"


@pytest.mark.parametrize(("now", "escalate"), [(ASK, None), (BARE, None), (AUTO, "full")])
@pytest.mark.parametrize("form", ["cd {} && make test", "make test && git status"])
def test_a_rule_covers_its_command_with_harmless_parts_around_it(workspace, now, escalate, form):
    commit_all(workspace)
    judge = Judge(workspace)
    granted = judge.after_always("make test", now, escalate=escalate)
    assert judge(form.format(workspace), granted, escalate=escalate) == "allow"


def test_the_network_can_be_allowed_for_good():
    install = Command("pip install x > log", escalate="network")
    contexts = [PolicyContext(mode, BUBBLEWRAP, [NETWORK_RULE]) for mode in ("plan", "ask", "auto")]
    assert [policy.judge(install, now) for now in contexts] == ["refuse", "ask", "allow"]
    assert policy.judge(Command("x", escalate="full"), contexts[-1]) == "ask"


@pytest.mark.parametrize(
    ("word", "decision"),
    [
        ("\"$(cat <<'EOF'\nFix (it)\n\nIt's done.\nEOF\n)\"", "allow"),
        ("\"$(cat <<'EOF'\na\nEOF\ntouch x\nEOF\n)\"", "ask"),
        ("\"$(cat <<'EOF'\n) `touch x`\nEOF\n)\"", "ask"),
        ('"$(cat <<\'EOF\'\nMake `a()` take "$b" (too)\nEOF\n)"', "allow"),
        ("\"$(cat <<'EOF'\n'(' ) `touch x`\nEOF\n)\"", "ask"),
        ("x -F - <<'EOF'\nMake `a` do $(b)\nEOF", "allow"),
        ("x -F - <<'EOF'\na\nEOF\ntouch x\nEOF", "ask"),
        ("x -F - <<EOF\n$(touch x)\nEOF", "ask"),
        ("x # -F - <<'EOF'\ntouch x\nEOF", "ask"),
        ('"$(cat <<EOF\n$(touch x)\nEOF\n)"', "ask"),
    ],
)
def test_a_rule_covers_a_message_in_a_quoted_here_document(judge, word, decision):
    now = judge.after_always("git commit -m one", AUTO, escalate="full")
    assert judge(f"git commit -m {word}", now, escalate="full") == decision
