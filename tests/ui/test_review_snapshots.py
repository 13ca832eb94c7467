"""Pictures of the views for reviewing and going back. `make snapshots` rewrites them."""

import re

import pytest
from pytest_textual_snapshot import SVGImageExtension

from tests.support.helpers import commit_all, does, write
from tests.support.screens import using

pytestmark = pytest.mark.slow

API = '''"""The shop's users."""

USERS = {}


def get_user(user_id):
    return USERS[user_id]


def add_user(user):
    USERS[user.id] = user


def remove_user(user_id):
    del USERS[user_id]


def greeting(user_id):
    return f"Welcome back, {get_user(user_id).name}. You have 100 points, and free delivery."
'''
FILES = {
    "shop/api.py": API,
    "shop/legacy.py": "from shop.api import get_user as fetch\n",
    "shop/web/views.py": "from shop import api\n\nuser = api.get_user(1)\n",
}
RENAME = """*** Begin Patch
*** Update File: shop/api.py
-def get_user(user_id):
-    return USERS[user_id]
+def find_user(user_id):
+    return USERS.get(user_id)
@@ def greeting(user_id):
-    return f"Welcome back, {get_user(user_id).name}. You have 100 points, and free delivery."
+    return f"Welcome back, {find_user(user_id).name}. You have 100 points, and free delivery."
*** Delete File: shop/legacy.py
*** Update File: shop/web/views.py
-user = api.get_user(1)
+user = api.find_user(1)
*** Add File: tests/test_api.py
+def test_an_unknown_user_is_none():
+    assert find_user(404) is None
*** End Patch"""
REPLIES = [
    "It is in `shop/api.py`.",
    does("apply_patch", patch=RENAME),
    "Renamed.",
    does("write_file", path="NOTES.md", content="`get_user` is now `find_user`.\n"),
    "Noted.",
]
MESSAGES = ["Where is get_user?", "Rename it to find_user", "Note that for the team"]


@pytest.fixture(params=["80-dark", "160-light"])
async def user(request, workspace):
    columns, theme = request.param.split("-")
    write(workspace, FILES)
    commit_all(workspace)
    async with using(workspace, *REPLIES, size=(int(columns), 32), theme=theme) as user:
        for message in MESSAGES:
            await user.ask(message)
        yield user


async def picture(user):
    await user.settle()
    svg = user.app.export_screenshot(title="tui-agent")
    return re.sub(r"\s*@font-face \{.*?\}", "", svg, flags=re.DOTALL)


async def test_views(user, snapshot):
    pictures = snapshot.use_extension(SVGImageExtension)
    await user.send("/diff conversation")
    await user.sees("5 files")
    await user.press("n", "n")
    await user.sees("hunk 3/6")
    assert await picture(user) == pictures(name="diff")

    await user.press("escape")
    await user.send("/rewind")
    await user.sees("Go back to before a message", "no changes")
    # What lies behind the list has timings in it, and is another test's to picture.
    user.app.screen.styles.background = user.app.screen.styles.background.with_alpha(1)
    assert await picture(user) == pictures(name="rewind")
