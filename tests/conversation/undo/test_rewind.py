"""Undo, redo, rewind and fork, through the engine."""

import shutil

import pytest

from tests.support.agents import driving, redo, undo
from tests.support.helpers import commit_all, git, runs, until, write
from tests.support.playing import playing
from tests.support.trees import tree_of
from tui_agent import AssistantMessage
from tui_agent.base.errors import AgentError, ConfigError
from tui_agent.changes.checkpoints import checkpoints

pytestmark = pytest.mark.slow

WAIT_FOR_GO = "until [ -e ../go ]; do sleep 0.01; done"


def texts(workspace):
    return {path.name: path.read_text() for path in workspace.iterdir()}


@pytest.mark.parametrize("repository", [True, False])
async def test_undo_and_redo_are_byte_for_byte(workspace, repository):
    write(workspace, {".gitattributes": "* text eol=lf\n", "crlf.txt": b"a\r\n\xe9"})
    write(workspace, {"gone": "x", "dir/inner": "y", "private": "z", "odd\n*name": "o"})
    (workspace / "private").chmod(0o600)
    if repository:
        commit_all(workspace)
        write(workspace, {"staged": "s"})
        git(workspace, "add", "staged")
    first = (
        "echo b >> crlf.txt; echo b >> private; rm -r gone dir odd*; "
        "echo file > dir; ln -s dir link; chmod +x crlf.txt"
    )
    replies = [runs(first), "one", "<eval>write_file('new/deep', 'n')</eval>", "two", "three"]
    states = [tree_of(workspace)]
    async with driving(workspace, *replies) as driver:
        for text in ("first", "latest"):
            await driver.say(text)
            states.append(tree_of(workspace))
        for step, expected in ((undo, 1), (undo, 0), (redo, 1), (redo, 2), (undo, 1)):
            assert not (await step(driver)).conflicts
            assert tree_of(workspace) == states[expected]
        assert not (workspace / "new").exists()
        assert driver.scripts == []
        await driver.say("third")
        assert "first" in driver.sent()
        assert "latest" not in driver.sent()
        with pytest.raises(AgentError, match="nothing to redo"):
            await redo(driver)
    async with driving(workspace, resume=driver.journal.id) as resumed:
        assert [(await undo(resumed)).request for _ in range(2)] == ["third", "first"]
    assert tree_of(workspace) == states[0]


AWKWARD = [
    "echo new > conf.json; echo conf.json >> .gitignore",
    "head -c 11000000 /dev/zero > conf.json",
    "chmod 666 private",
    "chmod 700 pkg; touch empty/file",
    "mv pkg/a.py b.py",
    "git init -q pkg; echo new > pkg/a.py",
]
AWKWARD_WITHOUT_GIT = [
    "rm pkg/a.py; echo pkg/ >> .gitignore",
    "rmdir empty; mkdir -p new/deep",
    "mv pkg/a.py b.py",
]


@pytest.mark.parametrize("repository", [True, False])
async def test_an_awkward_turn_is_undone_and_redone_unasked(workspace, repository):
    write(workspace, {".gitignore": "__pycache__/\n", "conf.json": "{}", "private": "secret"})
    write(workspace, {"pkg/a.py": "a", "pkg/__pycache__/a.pyc": ""})
    for name in ("private", "pkg/a.py"):
        (workspace / name).chmod(0o600)
    (workspace / "empty").mkdir()
    if repository:
        git(workspace, "init", "-q")
    before = tree_of(workspace)
    async with playing(workspace) as model:
        for cmd in AWKWARD if repository else AWKWARD_WITHOUT_GIT:
            await model.play(runs(cmd))
            after = tree_of(workspace)
            assert after != before, cmd
            for step, expected in ((undo, before), (redo, after), (undo, before)):
                assert (await step(model.driver)).conflicts == [], cmd
                assert tree_of(workspace) == expected, cmd


async def test_a_plan_from_before_another_turn_is_refused(workspace):
    async with driving(workspace, "one", "two") as driver:
        await driver.say()
        stale = await driver.engine.plan_undo()
        await driver.say()
        with pytest.raises(AgentError, match="moved on"):
            await driver.engine.apply_undo(stale)


async def test_a_plan_from_before_another_edit_is_refused(workspace):
    async with driving(workspace, runs("touch a"), "done") as driver:
        await driver.say()
        stale = await driver.engine.plan_undo()
        write(workspace, {"a": "user"})
        with pytest.raises(AgentError, match="changed in the meantime"):
            await driver.engine.apply_undo(stale)
    assert texts(workspace) == {"a": "user"}


async def test_a_turn_whose_last_checkpoint_is_missing_lists_all_that_changed(workspace):
    async with driving(workspace, runs("touch a"), "done") as driver:
        await driver.say()
        entries = driver.journal.entries
        entries[:] = [each for each in entries if getattr(each, "when", "") not in ("after", "end")]
        assert [item.path for item in (await undo(driver)).listed] == ["a"]
        assert texts(workspace) == {}


async def test_redo_outlasts_a_turn_that_the_user_did_not_start(workspace):
    build = runs(WAIT_FOR_GO, yield_time_ms=0, notify=True)
    thinking = {"type": "thinking", "signature": "over the old history"}
    thought = AssistantMessage("two", raw=(thinking,))
    async with driving(workspace, build, "one", runs("echo 2 > two"), thought, "built") as driver:
        await driver.say()
        await driver.say()
        await undo(driver)
        (workspace.parent / "go").touch()
        await until(lambda: len(driver.requests) == 5)
        await driver.end()
        await redo(driver)
        last = driver.journal.context[-1]
    assert ((workspace / "two").read_text(), last.text, last.raw) == ("2\n", "two", ())


@pytest.fixture
async def three_turns(workspace):
    """The first turn makes a, the second b, and the third changes a."""
    turns = [runs("echo 1 > a"), "one", runs("echo 2 > b"), "two", runs("echo 3 > a"), "three"]
    async with driving(workspace, *turns, "next", "last") as driver:
        for text in ("first", "middle", "third"):
            await driver.say(text)
        yield driver


async def test_rewinding_only_the_messages_tells_the_model_what_stays(three_turns, workspace):
    await undo(three_turns, 2, files=False)
    await three_turns.say()
    assert texts(workspace) == {"a": "3\n", "b": "2\n"}
    assert "middle" not in three_turns.sent()
    assert "kept the changes that those led to, in 2 files, among them b, a." in three_turns.sent()
    assert (await undo(three_turns, 2)).conflicts == []  # with which what was kept goes too
    assert texts(workspace) == {}


async def test_each_message_is_listed_and_rewinding_only_the_files_tells(three_turns, workspace):
    points = await three_turns.engine.rewind_points()
    assert [(point.text, point.turns, point.changes.paths) for point in points] == [
        ("third", 1, ("a",)),
        ("middle", 2, ("b",)),
        ("first", 3, ("a",)),
    ]
    assert (points[0].changes.added, points[0].changes.removed) == (1, 1)

    await undo(three_turns, 2, conversation=False)
    await three_turns.say()
    assert texts(workspace) == {"a": "1\n"}
    assert "third" in three_turns.sent()
    assert 'as they were before the message "middle": a, b.' in three_turns.sent()


async def test_a_rewind_can_be_redone_after_a_restart(three_turns, workspace):
    context = [message.text for message in three_turns.journal.context]
    conversation = three_turns.engine.status.conversation
    for what in ({}, {"files": False}, {"conversation": False}):
        await undo(three_turns, 3, **what)
        await three_turns.engine.switch(None)
        await three_turns.engine.switch(conversation)
        assert (await redo(three_turns)).conflicts == [], what
        assert texts(workspace) == {"a": "3\n", "b": "2\n"}, what
        assert [message.text for message in three_turns.journal.context] == context, what


async def test_an_edit_between_two_rewound_turns_is_asked_about(workspace):
    async with driving(workspace, runs("echo 1 > a"), "one", runs("echo 2 >> a"), "two") as driver:
        await driver.say()
        write(workspace, {"a": "user", "other": "user"})
        await driver.say()
        plan = await driver.engine.plan_undo(2)
    assert (plan.files, plan.conflicts) == (["a"], ["a"])


async def test_a_fork_leaves_the_original_whole(three_turns, workspace):
    engine = three_turns.engine
    original = three_turns.journal
    await engine.fork(2)
    await three_turns.say("instead")
    assert "first" in three_turns.sent()
    assert "middle" not in three_turns.sent()
    assert [each.title for each in await engine.conversations()] == ["Fork: first", "first"]
    await engine.switch(original.id)
    assert len(three_turns.journal.entries) == len(original.entries)
    assert (await undo(three_turns)).conflicts == []
    assert texts(workspace) == {"a": "1\n", "b": "2\n"}
    await engine.fork(2)  # from before the first message, so it takes its title later
    await three_turns.say("afresh")
    assert (await engine.conversations())[0].title == "Fork: afresh"


async def test_a_conversation_goes_on_in_its_renamed_folder(workspace):
    async with driving(workspace, runs("echo 1 > a"), "one") as driver:
        conversation = (await driver.say()).conversation
    renamed = workspace.rename(workspace.with_name("renamed"))
    async with driving(renamed, "two", resume=conversation) as driver:
        await driver.say()
        assert f"The workspace {workspace} is now {renamed}." in driver.sent()
        assert [each.id for each in await driver.engine.conversations()] == [conversation]
        assert (await undo(driver, 2)).conflicts == []
    assert texts(renamed) == {}


async def test_a_conversation_is_not_taken_from_a_folder_that_still_exists(workspace, home):
    async with driving(workspace, "one") as driver:
        conversation = (await driver.say()).conversation
    (home / "other").mkdir()
    with pytest.raises(ConfigError, match="Add -C"):
        async with driving(home / "other", resume=conversation):
            pass


async def test_a_revert_can_be_reversed_and_is_no_conflict_for_a_later_undo(workspace):
    write(workspace, {"a": "".join(f"{number}\n" for number in range(30))})
    before = texts(workspace)
    async with driving(workspace, runs("sed -i '2d; 28d' a"), "done") as driver:
        await driver.say()
        review = await driver.engine.review("turn")
        [file] = review.files
        after = texts(workspace)
        await driver.engine.revert(review, file)
        await redo(driver)
        assert texts(workspace) == after
        await driver.engine.revert(review, file, file.diff.text.partition("\n")[0])
        assert (await undo(driver)).conflicts == []
    assert texts(workspace) == before


async def test_the_model_is_told_of_a_revert_after_a_restart(three_turns):
    engine = three_turns.engine
    review = await engine.review("conversation")
    assert {file.path: file.diff.counts for file in review.files} == {"a": "+1 −0", "b": "+1 −0"}
    await engine.revert(review, review.files[1])
    conversation = engine.status.conversation
    await engine.switch(None)
    await engine.switch(conversation)
    await three_turns.say()
    assert "The user reverted your changes to b." in three_turns.sent()


@pytest.mark.parametrize("cmd", ["echo 2 > a", "echo 2 > a; mkdir folder"])
async def test_deleted_checkpoints_are_named_and_new_turns_are_covered(workspace, cmd):
    write(workspace, {"a": "1\n"})
    async with driving(workspace, runs(cmd), "done") as driver:
        await driver.say("old")
    shutil.rmtree(checkpoints.Checkpoints(workspace).store.folder)
    expected = tree_of(workspace)
    replies = [runs("echo 3 > a"), "done"]
    async with driving(workspace, *replies, resume=driver.journal.id) as resumed:
        await resumed.say("new")
        await undo(resumed)
        for attempt in (resumed.engine.plan_undo(), resumed.engine.review("conversation")):
            with pytest.raises(AgentError, match="checkpoint of that turn was deleted"):
                await attempt
        assert [point.text for point in await resumed.engine.rewind_points()] == ["old"]
        assert (await undo(resumed, files=False)).request == "old"
    assert tree_of(workspace) == expected
