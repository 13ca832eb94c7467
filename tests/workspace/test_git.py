"""The app's own git calls."""

import pytest

from tui_agent.base.errors import ToolError
from tui_agent.workspace.git import git, git_command, git_environment, run_git

LINES = b"line\n" * 400_000


def test_more_than_a_pipe_holds_goes_in_and_comes_out(workspace):
    assert git(workspace, "stripspace", stdin=LINES) == LINES
    assert git(workspace, "version", stdin=LINES).startswith(b"git version")


@pytest.mark.parametrize("command", ["yes", "yes >&2"])
def test_a_git_that_prints_without_end_is_ended(workspace, command):
    flood = git_command("-c", f"alias.flood=!{command}", "flood")
    with pytest.raises(ToolError, match="printed over 1 MB"):
        run_git(flood, workspace, git_environment(), most_bytes=1 << 20)


def test_a_git_that_hangs_is_ended(workspace):
    with pytest.raises(ToolError, match="gave no answer"):
        git(workspace, "-c", "alias.hang=!while echo; do sleep 0.1; done", "hang", seconds=0.05)
