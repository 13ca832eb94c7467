import pytest

from tui_agent.ui import approvals


@pytest.fixture(autouse=True)
def _short_pauses(monkeypatch):
    monkeypatch.setattr(approvals, "PAUSE_SECONDS", 0)
    monkeypatch.setattr(approvals, "LONE_KEY_SECONDS", 0)
