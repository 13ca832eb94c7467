"""Random turns are undone and redone. TUI_AGENT_TEST_SEEDS runs more of them."""

import os

import pytest

from tests.support.agents import driving, redo, undo
from tests.support.histories import History

pytestmark = pytest.mark.slow

TURNS = 3


@pytest.mark.parametrize("seed", range(int(os.environ.get("TUI_AGENT_TEST_SEEDS", 2))))
async def test_undo_leaves_the_start_with_the_users_edits(workspace, seed):
    history = History(workspace, seed)
    replies = [reply for _ in range(TURNS) for reply in history.turn()]
    async with driving(workspace, *replies) as driver:
        for _ in range(TURNS):
            await driver.say()
            history.edit_as_user()
        done = history.snapshot()
        counts = [TURNS] if seed % 2 else [1] * TURNS
        for count in counts:
            await undo(driver, count)
        assert history.snapshot() == history.snapshot(history.twin)
        for _ in counts:
            await redo(driver)
        assert history.snapshot() == done
