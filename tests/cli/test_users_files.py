"""The files that people write for agents, through the command."""

import json

import pytest

from tests.support.background import cli
from tests.support.helpers import write

pytestmark = pytest.mark.slow

FILES = {
    "AGENTS.md": "Rules",
    ".claude/commands/fix.md": "---\r\nmodel: opus\r\n---\r\nFix issue $ARGUMENTS.\r\n",
    ".claude/skills/bad/SKILL.md": "",
    ".claude/settings.json": json.dumps({"hooks": {"PreCompact": [{"hooks": []}]}}),
    ".mcp.json": json.dumps({"db": {"command": "serve", "envFile": ".env"}}),
}
PROBLEMS = ("bad/SKILL.md is empty", "PreCompact hooks", "envFile")


def run(workspace, server, *arguments):
    return cli(workspace, *arguments, "--base-url", server.url, "-m", "scripted")


def test_run_takes_a_command_and_first_names_what_cannot_be_used(workspace, server):
    write(workspace, FILES)
    server.replies = ["done"]
    done = run(workspace, server, "run", "/fix 12")
    assert "Fix issue 12." in server.requests[-1].text
    assert [problem for problem in PROBLEMS if problem not in done.stderr] == []


def test_doctor_counts_the_files_and_names_all_that_has_no_effect(workspace, server):
    write(workspace, FILES)
    done = run(workspace, server, "doctor")
    assert "1 instruction file, 1 command, 1 MCP server" in done.stdout
    assert "fix.md: not supported: model." in done.stdout
    assert [problem for problem in PROBLEMS if problem not in done.stdout] == []
    assert done.returncode == 0
