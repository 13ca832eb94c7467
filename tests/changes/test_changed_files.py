"""The diffs of a review, and reverting from them."""

import random

import pytest

from tests.support.helpers import commit_all, git, write
from tui_agent.base.errors import AgentError
from tui_agent.base.text.file_diff import split_hunks
from tui_agent.changes.branch import BranchBase
from tui_agent.changes.checkpoints.checkpoints import Checkpoints
from tui_agent.changes.review import changed_files, plan_revert
from tui_agent.changes.rollback import carry_out
from tui_agent.workspace.diff import Versions, file_diff, file_diffs, without_hunk


class Reviewer:
    """Compares with the workspace as it was when this was made, or with the branch's base."""

    def __init__(self, workspace, of_branch=False):
        self.checkpoints = Checkpoints(workspace)
        self.base = BranchBase(workspace) if of_branch else None
        self.since = self.checkpoints.take()

    def files(self):
        now = self.checkpoints.take()
        if self.base:
            differences = self.base.compare(self.checkpoints, now)
        else:
            differences = self.checkpoints.compare(self.since, now)
        return {file.path: file for file in changed_files(self.checkpoints, differences, self.base)}

    def texts(self):
        return {path: file.diff.text for path, file in self.files().items()}

    def revert(self, path, hunk=None):
        changes = plan_revert(self.checkpoints, self.files()[path], hunk, self.base)
        assert carry_out(self.checkpoints.store, changes) == {}


@pytest.mark.parametrize("length", [40, 2000])  # a long file goes to git, a short one to difflib
@pytest.mark.parametrize("seed", range(3))
def test_reverting_every_hunk_gives_back_the_bytes(seed, length):
    chance = random.Random(seed)
    kinds = [b"crlf\r\n", b"caf\xe9\n", b"caf\xe8\n", b"\n", b"lone\rreturn\n", b"@@ -1 +1 @@\n"]
    old = [chance.choice([b"line %d\n" % number, *kinds]) for number in range(length)]
    new = list(old)
    for _ in range(4):
        at = chance.randrange(len(new))
        new[at : at + chance.randint(0, 2)] = chance.choices(kinds, k=chance.randint(0, 2))
    before = b"\xef\xbb\xbf" + b"".join(old) + chance.choice([b"", b"no end"])
    after = b"".join(new)
    for hunk in reversed(split_hunks(file_diff("f", before, after))):
        after = without_hunk(before, after, hunk.header)
    assert after == before


def test_many_files_compared_at_once_each_get_their_own_diff():
    body = b"diff --git a/a/1 b/b/1\n" * 600
    files = [Versions(str(number), body, body + b"%d\n" % number) for number in range(12)]
    assert [diff.text.splitlines()[-1] for diff in file_diffs(files)] == [
        f"+{number}" for number in range(12)
    ]


def test_what_has_no_lines_is_put_in_words(workspace):
    write(workspace, {"binary": b"\0a", "script": "x\n", "linked": "x\n"})
    (workspace / "script").chmod(0o644)
    reviewer = Reviewer(workspace)
    write(workspace, {"binary": b"\0b", "empty": ""})
    (workspace / "script").chmod(0o755)
    (workspace / "linked").unlink()
    (workspace / "linked").symlink_to("script")
    assert reviewer.texts() == {
        "binary": "(binary, or too large to compare)\n",
        "empty": "(empty)\n",
        "linked": "(now a link)\n@@ -1 +1 @@\n-x\n+-> script\n",
        "script": "(mode 644 → 755)\n",
    }


def test_an_attribute_cannot_hide_a_change(workspace):
    reviewer = Reviewer(workspace)
    write(workspace, {".gitattributes": "* -diff\n", "a": "text\n"})
    assert reviewer.texts()["a"] == "@@ -0,0 +1 @@\n+text\n"


def test_reverting_a_new_file_removes_only_the_folders_that_came_with_it(workspace):
    (workspace / "old").mkdir()
    reviewer = Reviewer(workspace)
    write(workspace, {"old/new/deep/a": "a"})
    reviewer.revert("old/new/deep/a")
    assert list(workspace.rglob("*")) == [workspace / "old"]


def test_a_revert_removes_nothing_that_is_in_its_way(workspace):
    write(workspace, {"a": "file"})
    reviewer = Reviewer(workspace)
    (workspace / "a").unlink()
    write(workspace, {"a/inner": "work"})
    with pytest.raises(AgentError, match="is in the way of a"):
        reviewer.revert("a")


@pytest.mark.slow
def test_a_branch_has_its_commits_and_what_is_not_committed(workspace):
    write(workspace, {"edited": "1\n", "gone": "1\n", "same": "1\n"})
    commit_all(workspace)
    git(workspace, "branch", "topic")
    write(workspace, {"on main since": ""})
    commit_all(workspace)
    git(workspace, "switch", "-q", "topic")
    git(workspace, "rm", "-q", "gone")
    commit_all(workspace)
    write(workspace, {"edited": "2\n", "untracked": "1\n"})
    reviewer = Reviewer(workspace, of_branch=True)
    assert (reviewer.base.name, list(reviewer.files())) == ("main", ["edited", "gone", "untracked"])
    reviewer.revert("gone")
    assert (workspace / "gone").read_text() == "1\n"


def test_on_the_main_branch_what_is_not_pushed_counts(workspace):
    commit_all(workspace)
    git(workspace, "update-ref", "refs/remotes/origin/main", "HEAD")
    write(workspace, {"sub/a": "1\n", "outside": ""})
    commit_all(workspace)
    reviewer = Reviewer(workspace / "sub", of_branch=True)
    assert (reviewer.base.name, list(reviewer.files())) == ("origin/main", ["a"])


def test_before_the_first_commit_every_file_is_new(workspace):
    git(workspace, "init", "-q")
    write(workspace, {"a": "1\n"})
    assert Reviewer(workspace, of_branch=True).texts() == {"a": "@@ -0,0 +1 @@\n+1\n"}


@pytest.mark.slow
def test_line_ends_that_git_converts_are_no_change_on_a_branch(workspace):
    write(workspace, {".gitattributes": "*.bat text eol=crlf\n"})
    write(workspace, {"same.bat": b"a\r\n", "edited.bat": b"a\r\nb\r\n"})
    commit_all(workspace)
    write(workspace, {"edited.bat": b"a\r\nc\r\n"})
    reviewer = Reviewer(workspace, of_branch=True)
    assert reviewer.texts() == {"edited.bat": "@@ -1,2 +1,2 @@\n a\n-b\n+c\n"}
    reviewer.revert("edited.bat")
    assert (workspace / "edited.bat").read_bytes() == b"a\r\nb\r\n"


@pytest.mark.slow
def test_a_branch_review_runs_no_filter_and_reverts_no_filtered_file(workspace):
    write(workspace, {".gitattributes": "data filter=store\n", "data": "1\n"})
    commit_all(workspace)
    for direction in ("clean", "smudge"):
        git(workspace, "config", f"filter.store.{direction}", f"touch {workspace.parent}/ran")
    write(workspace, {"data": "2\n"})
    reviewer = Reviewer(workspace, of_branch=True)
    assert "through a filter" in reviewer.texts()["data"]
    with pytest.raises(AgentError, match="git restore"):
        reviewer.revert("data")
    assert not (workspace.parent / "ran").exists()
