import os

import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from tests.support.helpers import write
from tui_agent import ToolError
from tui_agent.workspace import edit, patch, patch_format
from tui_agent.workspace.diff import file_diff
from tui_agent.workspace.files import Change, commit, decode, encode


def edited(data, old, new, everywhere=False):
    return encode(edit.replace(decode(data), old, new, everywhere))


@pytest.mark.parametrize(
    ("before", "old", "new", "after"),
    [
        (b"one\r\ntwo\r\n", "one", "1\n2", b"1\r\n2\r\ntwo\r\n"),
        (b"x=1\ncaf\xe9\n", "x=1", "x=2", b"x=2\ncaf\xe9\n"),
        (b"x=1\ncaf\xe9\n", "x=1\ncaf\ufffd", "x=2\ncaf\ufffd", b"x=2\ncaf\xe9\n"),
        (b"caf\xe9 = 1", "caf\ufffd = 1", "caf\ufffd = 2", b"caf\xe9 = 2"),
        (b"\xef\xbb\xbfa\nb", "a\nb", "c\nb", b"\xef\xbb\xbfc\nb"),
        (b"keep  \na  \nb\t\nkeep  \n", "a\nb", "a\nc", b"keep  \na  \nc\t\nkeep  \n"),
        ("“x”\nsay(“hi”)\n".encode(), 'say("hi")', 'say("yo")', '“x”\nsay("yo")\n'.encode()),
        (b"a\r\nb\nc\r\n", "a\nb\nc", "a\nb\nC", b"a\r\nb\nC\r\n"),
        (b"a\r\nb\r\n", "\nb", "\nc", b"a\r\nc\r\n"),
        (b"a\r\nb\r\n", "a\r\n", "a\n", b"a\nb\r\n"),
        (b"a.b", "a.b", r"\1\g<0>", rb"\1\g<0>"),
    ],
)
def test_an_edit_keeps_what_it_was_not_asked_to_change(before, old, new, after):
    assert edited(before, old, new) == after


@pytest.mark.slow
@settings(max_examples=300)
@given(st.binary(), st.text("ab \n'", min_size=1), st.text("cd \n"), st.binary())
def test_an_edit_changes_nothing_outside_its_span(head, old, new, tail):
    head, tail, old = head + b"|", b"|" + tail, f"<{old}>"
    assume(b"<" not in head + tail)
    result = edited(head + old.encode() + tail, old, new)
    assert result.startswith(head) and result.endswith(tail)
    assert result[len(head) : -len(tail)].replace(b"\r\n", b"\n") == new.encode()


def test_no_match_gets_the_nearest_lines_and_several_get_their_numbers():
    text = b"import os\n\ndef total(items):\n    return sum(items)\nx\nx\n"
    with pytest.raises(
        ToolError, match=r"nearest lines:\n3\tdef total\(items\):\n4\t    return sum\(items\)"
    ):
        edited(text, "def total(things):\n    return sum(things)", "")
    with pytest.raises(ToolError, match=r"The whole file:\n1\timport os\n(.*\n)*6\tx$"):
        edited(text, "8080", "9000")
    with pytest.raises(ToolError, match="read the file again"):
        edited(text * 9, "8080", "9000")
    with pytest.raises(ToolError, match="at lines 5, 6"):
        edited(text, "x\n", "y\n")
    assert edited(text, "x\n", "y\n", everywhere=True).endswith(b"y\ny\n")


def apply(workspace, body):
    files = patch_format.parse(f"*** Begin Patch\n{body}\n*** End Patch\n")
    commit(
        patch.plan(
            files, lambda name, follow: (workspace / name).resolve() if follow else workspace / name
        )
    )
    return {
        str(p.relative_to(workspace)): p.read_bytes() for p in workspace.rglob("*") if p.is_file()
    }


def test_a_patch_adds_updates_moves_and_deletes(workspace):
    write(
        workspace,
        {
            "a.py": b"\xef\xbb\xbfdef f():\r\n  x\r\ndef g():\r\n  x\r\n# caf\xe9",
            "gone": "x",
            "run": "a\n",
        },
    )
    (workspace / "run").chmod(0o750)
    body = "*** Update File: a.py\n@@ def g():\n-  x\n+  y\n+  z\n"
    body += "*** Delete File: gone\n*** Add File: d/new\n+1\n+\n+2\n"
    assert apply(
        workspace, body + "*** Update File: run\n*** Move to: bin/run\n@@\n a\n+b\n*** End of File"
    ) == {
        "a.py": b"\xef\xbb\xbfdef f():\r\n  x\r\ndef g():\r\n  y\r\n  z\r\n# caf\xe9",
        "d/new": b"1\n\n2\n",
        "bin/run": b"a\nb\n",
    }
    assert (workspace / "bin/run").stat().st_mode & 0o777 == 0o750


@pytest.mark.parametrize(
    ("second", "words"),
    [
        ("*** Update File: b\n-three\n+3", "does not match b"),
        ("*** Update File: b\n-two\n+2", "at lines 1, 2"),
        ("*** Update File: b\n@@ nowhere\n+2", "anchor 'nowhere'"),
        ("*** Update File: b\n@@ tw\n+2", "anchor 'tw'"),
        ("*** Update File: b\n-  two\n+2", "does not match b"),
        ("*** Update File: b\n@@ -1,0 +2,1 @@\n+2", "only line numbers"),
        ("*** Update File: c\n-x", "c does not exist"),
        ("*** Add File: b\n+x", "b exists already"),
        ("*** Update File: b\nno mark", "must start with"),
    ],
)
def test_a_patch_that_fails_anywhere_changes_nothing(workspace, second, words):
    write(workspace, {"a": "one\n", "b": "two\ntwo\n"})
    with pytest.raises(ToolError, match=words):
        apply(workspace, f"*** Update File: a\n-one\n+1\n{second}")
    assert (workspace / "a").read_text() == "one\n"


def test_anchors_pick_the_nearest_match_and_may_repeat(workspace):
    write(workspace, {"a": b"class A:\n def a():\n  r \n def b():\n  r\n x = '\xe9'\n"})
    (workspace / "dangling").symlink_to("nowhere")
    body = "*** Update File: a\n@@ class A:\n@@ def a\n-  r\n+  s\n"
    body += "@@ class A:\n- x = '\ufffd'\n+ y = '\ufffd'"
    assert apply(workspace, body + "\n*** Delete File: dangling") == {
        "a": b"class A:\n def a():\n  s\n def b():\n  r\n y = '\xe9'\n"
    }
    assert os.listdir(workspace) == ["a"]


def test_hunks_out_of_order_land_where_they_say_or_nowhere(workspace):
    source = "async def f():\n  None\ndef g():\n  0\ndef h():\n  None\n"
    later = "*** Update File: a\n@@ def g(): @@\n-  0\n+  1\n"
    write(workspace, {"a": source})
    with pytest.raises(ToolError, match="at lines 2, 6"):
        apply(workspace, later + "@@ def f():\n-  None\n+  F")
    edited = apply(workspace, later + "@@ def f\n+  doc\n@@ def h\n+  x\n@@\n-def g():\n+def G():")
    assert edited == {"a": b"async def f():\n  doc\n  None\ndef G():\n  1\ndef h():\n  x\n  None\n"}


def test_overwriting_keeps_the_bytes_of_lines_that_stay():
    assert (
        encode(edit.in_style_of(decode(b"a\r\n\xe9\nb\n"), "a\n\ufffd\nc\n")) == b"a\r\n\xe9\nc\n"
    )


def test_a_large_diff_is_true():
    body = "".join(f"{n % 7}\n" for n in range(25_000)).encode()
    assert file_diff("f", body, b"first\n" + body + b"last\n").counts == "+2 −0"


def test_a_write_that_fails_half_way_is_rolled_back(workspace):
    write(workspace, {"a": "old", "b": "old"})
    clash = [Change(workspace / "d/inner", None, b""), Change(workspace / "d", None, b"")]
    with pytest.raises(OSError):
        commit(
            [Change(workspace / "a", b"old", b"new"), Change(workspace / "b", b"old", None), *clash]
        )
    assert {name: (workspace / name).read_text() for name in os.listdir(workspace)} == {
        "a": "old",
        "b": "old",
    }


def test_a_diff_has_true_line_numbers():
    lines = [f"{n}\n" for n in range(1, 101)]
    after = "".join([*lines[:49], "x\n", *lines[50:]]).removesuffix("\n")
    diff = file_diff("f", "".join(lines).encode(), after.encode())
    assert diff.text.startswith("@@ -47,7 +47,7 @@\n 47\n") and diff.text.endswith(
        "+100\n\\ No newline at end of file\n"
    )
    assert diff.counts == "+2 −2"
