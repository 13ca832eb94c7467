"""/diff, /undo, /rewind and /fork, as the user drives them."""

import shlex

import pytest

from tests.support.helpers import COMMAND, commit_all, git, runs, until, write
from tests.support.screens import using

pytestmark = pytest.mark.slow

LINES = "".join(f"line {number}\n" for number in range(1, 41))
TWO_HUNKS = "sed -i 's/line 5$/five/; s/line 30$/thirty/' a.txt; echo new > b.txt"


@pytest.fixture
async def reviewing(workspace):
    """A user who has /diff open on two hunks in a.txt, and a new b.txt."""
    write(workspace, {"a.txt": LINES})
    async with using(workspace, runs(TWO_HUNKS), "done", "noted") as user:
        await user.ask()
        await user.send("/diff")
        await user.sees("hunk 1/3 · 2 files +3 −2", "› M a.txt", "A b.txt", "+ thirty")
        yield user


async def test_a_view_that_was_opened_in_mid_turn_catches_up_at_its_end(workspace, home):
    command = f"until test -e {home}/go; do sleep 0.02; done; echo late > b.txt"
    async with using(workspace, runs(command, yield_time_ms=60_000), "done") as user:
        await user.send("go")
        await until(lambda: user.sessions)
        await user.send("/diff")
        await user.sees("No file has changed")
        write(home, {"go": ""})
        await user.sees("A b.txt", "+ late")


async def told(user):
    """Closes the view, and returns what the model is sent next."""
    await user.press("escape")
    await user.ask("next")
    return "\n".join(message.text for message in user.gateway.requests[-1].messages)


async def test_reverting_a_hunk_leaves_the_rest_of_the_file(reviewing, workspace):
    await reviewing.burst("n", "r", "y")
    await reviewing.sees("Reverted a hunk of a.txt", "hunk 2/2", "› A b.txt")
    assert (workspace / "a.txt").read_text() == LINES.replace("line 5\n", "five\n")
    assert "reverted one hunk of your changes to a.txt: @@ -27,7 +27,7 @@" in await told(reviewing)


async def test_keys_typed_during_a_revert_wait_for_it(reviewing, workspace):
    await reviewing.burst("r", "y", "r", "y")
    await reviewing.sees("1 file +1 −0")
    assert (workspace / "a.txt").read_text() == LINES


async def test_reverting_a_file_takes_back_all_its_hunks(reviewing, workspace):
    await reviewing.press("R", "y")
    await reviewing.sees("Reverted a.txt", "1 file +1 −0")
    assert (workspace / "a.txt").read_text() == LINES
    assert "The user reverted your changes to a.txt." in await told(reviewing)


async def test_a_revert_needs_a_yes_and_a_file_that_is_still_as_it_was_shown(reviewing, workspace):
    await reviewing.press("r", "n", "y", "r", "escape", "y")
    await reviewing.sees("hunk 1/3", "r R revert")
    assert "five" in (workspace / "a.txt").read_text()
    write(workspace, {"a.txt": "the user's\n"})
    await reviewing.press("r", "y")
    await reviewing.sees("a.txt has changed since it was shown", "+1 −40")
    assert (workspace / "a.txt").read_text() == "the user's\n"


async def test_a_comment_quotes_the_hunk_and_the_review_goes_on_from_there(reviewing):
    await reviewing.press("n", "c")
    await until(lambda: reviewing.draft)
    assert reviewing.draft.startswith("a.txt:30\n```diff\n line 27\n")
    assert "-line 30\n+thirty\n" in reviewing.draft
    await reviewing.sees("+thirty")
    await reviewing.press("?", "f5")
    await reviewing.sees("hunk 2/3")
    await reviewing.press("/")
    await reviewing.sees("Go to a file")
    await reviewing.press("b", "enter")
    await reviewing.sees("› A b.txt", "hunk 3/3")
    await reviewing.press("c")
    await until(lambda: reviewing.draft.endswith("```\n?\n\nb.txt:1\n```diff\n+new\n```\n"))


async def test_a_lock_file_is_folded_until_it_is_asked_for(workspace):
    async with using(workspace, runs("seq 4240 4242 > uv.lock"), "done") as user:
        await user.ask()
        await user.sees("… generated")
        await user.send("/diff")
        await user.sees("generated; Enter shows its lines")
        await user.press("enter")
        await user.sees("+ 4241")


def test_the_editor_opens_at_the_hunk_and_its_change_shows(workspace, tmux, server):
    write(workspace, {"a.txt": LINES})
    commit_all(workspace)
    write(workspace, {"a.txt": LINES.replace("line 30", "thirty")})
    editor = """sh -c 'sed -i "${1#+}s/$/ by hand/" "$2"' editor"""
    command = ["env", f"EDITOR={editor}", COMMAND, "--base-url", server.url, "-m", "m"]
    tmux.say(shlex.join([*command, "/diff branch"]))
    tmux.sees("+ thirty")
    tmux.type("e")
    tmux.sees("30 + thirty by hand")


async def test_the_cursor_follows_the_scrolling(workspace):
    async with using(workspace, runs("seq 700 > a; seq 5 > b"), "done", size=(80, 24)) as user:
        await user.ask()
        await user.send("/diff")
        await user.sees("hunk 1/2")
        await user.press("end")
        await user.sees("hunk 2/2", " 700 + 700")
        await user.press("pageup")
        await user.sees("hunk 1/2", "› A a")


async def test_tab_goes_through_the_turn_the_conversation_and_the_branch(workspace):
    commit_all(workspace)
    git(workspace, "switch", "-qc", "topic")
    write(workspace, {"committed": "c\n"})
    commit_all(workspace)
    async with using(workspace, runs("touch first"), "one", runs("touch second"), "two") as user:
        await user.ask()
        await user.ask()
        await user.send("/diff")
        await user.sees("● Turn", "1 file ", "second (added)", "(empty)")
        await user.press("tab")
        await user.sees("● Conversation", "2 files")
        await user.press("tab")
        await user.sees("● Branch since main", "3 files")


async def test_the_view_says_why_it_is_empty_and_that_an_approval_waits_behind_it(workspace):
    async with using(workspace, runs("touch a"), mode="ask") as user:
        await user.send("/diff")
        await user.sees("No file has changed in this turn.")
        await user.press("n", "r", "c", "e", "right", "end", "shift+tab")
        await user.sees("not in a git repository")
        user.engine.submit("go")
        await user.sees("● Branch", "The agent needs you")


@pytest.fixture
async def after_two_turns(workspace):
    replies = [runs("echo 1 > a"), "Made a.", runs("echo 2 > b; echo 2 > a"), "Made b.", "Again."]
    async with using(workspace, *replies) as user:
        await user.ask("make a")
        await user.ask("make b")
        yield user


async def choose(user, label):
    await user.paste(label)
    await user.sees(f"│ › {label}")
    await user.press("enter")


async def rewind_to_the_first_message(user, choice):
    await user.send("/rewind")
    await user.sees("make b", "a and 1 more  +2 −1", "a  +1 −0")
    await choose(user, "make a")
    await user.sees("What should go back?")
    await choose(user, choice)
    if "files" in choice:
        await user.sees("Undo these changes?")
        await user.press("enter")
    await user.sees("Undid")


async def test_rewind_restores_both_or_either_and_can_be_redone(after_two_turns, workspace):
    user = after_two_turns
    await rewind_to_the_first_message(user, "The files and")
    assert (list(workspace.iterdir()), user.draft) == ([], "make a")
    assert "Made a." not in user.screen
    await user.send("/redo")
    await user.sees("Made a.", "Made b.", "Redid")
    assert (workspace / "a").read_text() == "2\n"

    await rewind_to_the_first_message(user, "Only the conversation")
    assert "Made a." not in user.screen
    assert (workspace / "b").exists()
    await user.send("/redo")
    await user.sees("Made a.", "Made b.", "Redid")

    await rewind_to_the_first_message(user, "Only the files")
    await user.sees("Made a.", "Made b.")
    assert list(workspace.iterdir()) == []


async def test_a_fork_names_the_way_back(after_two_turns):
    user = after_two_turns
    original = user.engine.status.conversation
    await user.send("/fork")
    await user.sees("From here")
    await choose(user, "make b")
    await user.sees(f"/resume {original}", "Made a.")
    assert ("Made b." in user.screen, user.draft) == (False, "make b")
    await user.send(f"/resume {original}")
    await user.sees("Made b.")


async def test_undo_at_once_lists_what_a_command_changed_and_names_the_rest(workspace):
    commit_all(workspace)
    command = "touch a b c; git add a; git commit -qm a; mkdir node_modules"
    async with using(workspace, runs(command), "All made.") as user:
        await user.send("go")
        await user.sees("All made.")
        await user.send("/undo")
        await user.sees("Undo these changes?", "● .git  main to", "● b  is deleted")
        await user.press("down", "down", "space")
        await user.sees("○ b  stays")
        await user.press("enter")
        await user.sees("Files: a, c. Git: main to", "Spared: b.", "not covered: node_modules/.")
    assert git(workspace, "status", "--short") == "?? b\n"
