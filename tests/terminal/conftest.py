import pytest

from tui_agent import SessionManager


@pytest.fixture
async def manager(workspace):
    async with SessionManager(workspace) as made:
        yield made
