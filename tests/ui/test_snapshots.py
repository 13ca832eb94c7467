"""Pictures of real runs, with a scripted model and clock. `make snapshots` rewrites them."""

import re
from types import SimpleNamespace
from unittest.mock import AsyncMock

import pytest
from msgspec.structs import replace
from pytest_textual_snapshot import SVGImageExtension
from textual._context import visible_screen_stack

from tests.support.helpers import commit_all, does, need_sandbox, runs, until, write
from tests.support.screens import Dripping, using
from tui_agent import AssistantMessage, Usage
from tui_agent.engine import ConversationRow
from tui_agent.engine import status as engine_status
from tui_agent.terminal.session import Session
from tui_agent.ui import status
from tui_agent.ui.hosting import Unhosted
from tui_agent.ui.transcript import changes

pytestmark = pytest.mark.slow

FILES = {
    "api.py": "def get_user(user_id):\n    return USERS[user_id]\n",
    "views.py": "user = api.get_user(1)\n",
    "check": r"printf '\033[1mcollected 12 items\033[0m\n\n"
    r"tests/test_api.py   \033[32m.......\033[0m [ 58%%]\n"
    r"tests/test_views.py \033[32m..\033[0m'; sleep 600",
}
RENAME = """I'll rename it everywhere first.
<eval>
for hit in search(r"\\bget_user\\b"):
    edit_file(hit.path, "get_user", "find_user")
</eval>"""
REPORT = """## What I found

`get_user` has **two** callers:

| file | line | use |
| --- | --: | --- |
| `api.py` | 1 | definition |
| `views.py` | 1 | call |

```python
def get_user(user_id):  # raises KeyError
    return USERS[user_id]
```"""


@pytest.fixture
def shop(home, monkeypatch):
    need_sandbox()
    for module in (status, engine_status):
        monkeypatch.setattr(module, "time", SimpleNamespace(monotonic=lambda: 100.0))
    monkeypatch.setattr(Session, "age", 4.0)
    monkeypatch.setattr(changes, "duration", lambda _: "12 s")
    write(home / "shop", FILES)
    commit_all(home / "shop")
    return home / "shop"


@pytest.fixture
def looks_right(snapshot):
    async def compare(user, *texts, name=None):
        await user.sees(*texts)
        for script in user.engine.scripts.scripts:
            script.seconds = 0.02
        await user.settle()
        picture = re.sub(
            r"\s*@font-face \{.*?\}",
            "",
            user.app.export_screenshot(title="tui-agent"),
            flags=re.DOTALL,
        )
        assert picture == snapshot(extension_class=SVGImageExtension, name=name)

    return compare


def at_work(shop, **options):
    report = AssistantMessage(REPORT, reasoning="A search will find the callers.")
    check = replace(
        runs("sh check", yield_time_ms=60_000), text="Now the tests.", usage=Usage(15_200, 310)
    )
    return using(shop, report, RENAME, check, **{"mode": "auto", "size": (132, 38), **options})


async def start_work(user):
    await user.ask("Where is get_user used?")
    await user.send("Rename it to find_user and run the tests")
    await until(
        lambda: (
            user.sessions
            and user.sessions[1].output.total
            and user.sessions[1].screen.wake().done()
        )
    )


async def test_idle(shop, looks_right):
    async with using(shop, mode="auto") as user:
        await looks_right(user, "Describe a task")


async def test_three_panes_at_work(shop, looks_right):
    async with at_work(shop) as user:
        await start_work(user)
        await looks_right(user, "test_views.py")


async def test_theme(shop, looks_right):
    async with at_work(shop, theme="light") as user:
        await start_work(user)
        await looks_right(user, "test_views.py", name="light")
        for theme in ("high-contrast", "terminal"):
            user.main_view.styling.apply(theme)
            await looks_right(user, "test_views.py", name=theme)


async def test_narrow_with_a_queued_message(shop, looks_right):
    async with using(shop, gateway=Dripping(), mode="auto", size=(80, 24)) as user:
        await user.send("Where is get_user used?")
        user.gateway.pieces.put_nowait(REPORT + "\n")
        await user.sees("KeyError")
        await user.send("and rename it")
        await looks_right(user, "queued")


async def test_zoomed_session_being_typed_in(shop, looks_right):
    async with at_work(shop, size=(80, 24)) as user:
        await start_work(user)
        await user.press("ctrl+t")
        await looks_right(user, "test_views.py", "leaves session 1")


async def test_script_generating(shop, looks_right):
    async with using(shop, gateway=Dripping(), mode="auto") as user:
        await user.send("Rename get_user to find_user")
        user.gateway.pieces.put_nowait(RENAME[:-20])
        await looks_right(user, "✓ search")


async def test_script_failed(shop, looks_right):
    script = "<eval>\nnames = list_files('*.py')\nprint(names)\nnames[2]\n</eval>"
    async with using(shop, script, "There are only two.", mode="auto", size=(120, 36)) as user:
        await user.ask("Show the third file")
        await looks_right(user, "only two")


@pytest.mark.parametrize(
    "action",
    [
        runs("npm install left-pad", escalate="network"),
        does("edit_file", path="api.py", old="[user_id]", new=".get(user_id)"),
    ],
    ids=["command", "edit"],
)
async def test_approval(shop, looks_right, action):
    async with using(shop, action, mode="ask", size=(100, 28)) as user:
        await user.send("Go ahead")
        await until(lambda: user.main_view.approvals.view.has_focus)
        await looks_right(user, "and say why")


async def test_dialog(shop, looks_right):
    steps = {
        "help": (["f1"], "Help"),
        "palette": (["escape", "ctrl+p"], "Actions"),
        "completion": (["escape", *"/co"], "/compact"),
        "set-up": (["ctrl+c", *"/model", "enter"], "Take the tour"),
        "prompt": ([*"openai", "enter", *"sk-1"], "••••"),
    }
    async with using(shop, mode="auto", label="", size=(100, 30)) as user:
        for name, (keys, words) in steps.items():
            await user.burst(*keys)
            await looks_right(user, words, name=name)


@pytest.mark.parametrize("width", [120, 70])
async def test_dashboard(shop, looks_right, monkeypatch, width):
    def task(number, title, worktree, **fields):
        place = {"workspace": str(shop), "checkout": str(shop), "worktree": worktree}
        return ConversationRow(f"5e1f0c0{number}", title, 0, **place, **fields)

    passed = {"outcome": "done", "verdict": "passed", "files": 3, "added": 48, "removed": 7}
    unmet = {"outcome": "unmet", "verdict": "failed", "files": 9, "added": 212, "removed": 180}
    rows = [
        task(1, "Cache the price list", "prices", state="working", files=1, added=12, cost=0.08),
        task(2, "Fix the redirect after login", "login", state="idle", unread=True, **passed),
        task(3, "Drop the old tables", "tables", state="needs you", sessions=1, cost=0.11),
        task(4, "Upgrade the dependencies, and run the tests", "deps", cost=1.9, **unmet),
        task(5, "Rename get_user", "rename", merged=True, verdict="passed", cost=0.21),
        task(6, "What does the checkout do?", None, outcome="done", cost=0.02),
    ]
    monkeypatch.setattr(Unhosted, "conversations", AsyncMock(return_value=rows))
    monkeypatch.setattr(ConversationRow, "when", "2026-03-02 14:05")
    async with using(shop, mode="auto", size=(width, 20)) as user:
        await user.press("f6")
        await looks_right(user, "Ctrl-G merges")
        await user.press("ctrl+g")
        await user.sees("It is still at work")


async def test_confirmation(shop, looks_right):
    async with using(shop, mode="auto", size=(100, 24)) as user:
        await user.send("!sh check")
        await user.sees("test_views.py")
        await user.press("ctrl+d")
        await looks_right(user, "Quit, with work under way?")


PRICES = """\
TAX_RATE = 0.19


def total(items, discount=0):
    net = sum(item.price * item.count for item in items)
    return round(net * (1 - discount) * (1 + TAX_RATE), 2)  # in the currency of the shop, 100 = 1
"""


@pytest.fixture
def every_look_right(looks_right):
    """Compares a view at 80 and 160 columns, in a dark and a light theme."""

    async def compare(user, *texts):
        for width in (80, 160):
            await user.pilot.resize_terminal(width, user.app.size.height)
            for theme in ("dark", "light"):
                user.main_view.styling.apply(theme)
                await looks_right(user, *texts, name=f"{width}-{theme}")

    return compare


async def test_first_screen(shop, every_look_right):
    skill = "---\ndescription: Ships\n---\nRun make release."
    write(shop, {"AGENTS.md": "Be brief.", ".agents/skills/ship/SKILL.md": skill})
    async with using(shop, mode="auto", size=(80, 24)) as user:
        await user.press(*"Why did this fail? ")
        await user.paste("Traceback\n" * 40)
        await every_look_right(user, "opens the paste")


async def test_changes_in_the_conversation(shop, every_look_right):
    write(shop, {"prices.py": PRICES})
    replies = (
        does("edit_file", path="prices.py", old="(1 - discount)", new="(1 - min(discount, 0.5))"),
        runs("sed -i s/get_user/find_user/ *.py; seq -f 'SKU-%g' 30 > zones.txt"),
        "The discount is capped, and the rename is done.",
    )
    async with using(shop, *replies, mode="auto", size=(80, 40)) as user:
        await user.ask("Cap the discount at half, and rename get_user")
        await every_look_right(user, "zones.txt (added)", "/undo")


async def test_command_at_work(shop, every_look_right):
    async with at_work(shop, size=(80, 32)) as user:
        await start_work(user)
        await every_look_right(user, "test_views.py")


async def test_history_search(shop, every_look_right):
    async with using(shop, mode="auto", size=(80, 24)) as user:
        user.main_view.composer.sent += ["Fix the parser\nand its tests", "!make", "Run the tests"]
        await user.press("ctrl+r", *"tests")
        await every_look_right(user, "2 lines")


async def test_a_goal_and_its_verdict(shop, looks_right):
    write(shop, {"test.sh": "grep -q find_user api.py || { echo 'api.py: no find_user'; exit 1; }"})
    replies = ["Renamed. All tests pass.", "It is not done."]
    async with using(shop, *replies, mode="auto", max_steps=2, size=(100, 30)) as user:
        await user.ask("/goal Rename get_user --until 'sh test.sh'")
        await looks_right(user, "Failed: sh test.sh", "goal · round 1", name="open")
        await user.press("f12")
        await looks_right(user, "exit 1", name="checks")
        await user.press("escape")
        await user.send("/goal pause")
        await user.sees("goal · paused")


async def test_a_review(shop, looks_right):
    write(shop, {"api.py": "def get_user(user_id):\n    return USERS[user_id + 1]\n"})
    finding = does(
        "report_finding",
        title="The id is off by one",
        body="Each caller gets the next user.",
        priority=0,
        path="api.py",
        line=2,
        repro="! grep '+ 1' api.py",
    )
    async with using(shop, finding, "One fault.", "I will.", mode="auto", size=(100, 26)) as user:
        await user.send("/review")
        await until(lambda: user.engine.latest_review and not user.engine.status.busy)
        await looks_right(user, "1 reproduced", name="listed")
        await user.press("f5")
        await looks_right(user, "send 1 finding", name="in the diff")
        await user.press("f")
        await user.sees("A review found these", "I will.")


async def test_a_large_change_opens_on_its_files(shop, looks_right):
    write(shop, {f"pages/page_{number:02}.py": "pass\n" * number for number in range(1, 22)})
    async with using(shop, mode="auto", size=(100, 26)) as user:
        await user.send("/diff branch")
        await looks_right(user, "Go to a file")
        picture = user.app.export_screenshot()
        for left_over in ([], user.app.screen_stack[:1]):  # by an earlier paint
            visible_screen_stack.set(left_over)
            user.app.screen.refresh()
            assert "pass" in user.screen
            assert user.app.export_screenshot() == picture
