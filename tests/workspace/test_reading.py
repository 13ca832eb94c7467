import os
from pathlib import Path

import pytest

from tests.support.helpers import PNG, commit_all, git, write
from tui_agent import ToolError
from tui_agent.base.text import tokens
from tui_agent.workspace.outline import outline
from tui_agent.workspace.read import read_exact, read_page
from tui_agent.workspace.search import Match, list_files, search


def test_lines_are_numbered_and_saving_habits_make_no_difference(workspace):
    write(workspace, {"clean": "é\n\tb\n", "windows": "\ufeffé\r\n\tb"})
    assert [read_page(workspace / name, 1, None, 999).text for name in ("clean", "windows")] == [
        "1\té\n2\t\tb\n"
    ] * 2
    assert read_exact(workspace / "windows", 1, None) == "\ufeffé\r\n\tb"


def test_pages_fit_the_budget_and_miss_no_line(workspace):
    write(workspace, {"long": "".join(f"line {n}\n" for n in range(1, 501))})
    offset, seen = 1, []
    while offset:
        text = read_page(workspace / "long", offset, None, 300).text
        assert tokens.count(text) <= 300
        rows, _, more = text.partition("[There is more")
        seen += rows.splitlines()
        offset = more and int(more.partition("offset=")[2].rstrip(".]"))
    assert seen == [f"{n}\tline {n}" for n in range(1, 501)]


def test_a_2_gb_log_is_read_by_the_page(workspace):
    with (workspace / "log").open("wb") as log:
        log.write(b"entry\n" * 400_000)
        log.truncate(2 << 30)
    assert read_page(workspace / "log", 300_000, 1, 999).text.startswith(
        "300000\tentry\n[There is more (2,147,483,648"
    )
    with pytest.raises(ToolError, match="2048 MB, past the limit"):
        read_exact(workspace / "log", 1, None)


def test_what_is_no_text_gets_a_clear_answer(workspace):
    write(
        workspace,
        {
            "d/x": "",
            "a.bin": b"\0\1",
            "i.png": PNG,
            "big.png": PNG + bytes(21_000_000),
            "w": "a".encode("utf-16"),
        },
    )
    os.mkfifo(workspace / "pipe")
    assert read_page(workspace / "d", 1, None, 999).text == "This is a folder. It holds:\nx\n"
    assert read_page(workspace / "i.png", 1, None, 999).image.media_type == "image/png"
    refusals = {
        "a.bin": "binary",
        "pipe": "pipe",
        "/dev/zero": "device",
        "big.png": "Scale it down",
        "w": "UTF-16",
    }
    for name, words in refusals.items():
        with pytest.raises(ToolError, match=words):
            read_page(workspace / name, 1, None, 999)


@pytest.mark.parametrize("repository", [True, False])
def test_search_and_listing_leave_out_what_git_ignores(workspace, repository):
    files = {
        "a.py": "\ufeffhit\r\n",
        "sub/é b.py": "no\nhit\n",
        "sub/c.js": "hit\n",
        "sub/x.log": "hit\n",
        "bin": "hit\n\0",
    }
    write(workspace, {".gitignore": "*.log\n", **files})
    if repository:
        commit_all(workspace)
    assert list_files(workspace) == [".gitignore", "a.py", "bin", "sub/c.js", "sub/é b.py"]
    assert list_files(workspace, "*.{py,js}") == ["a.py", "sub/c.js", "sub/é b.py"]
    assert search(r"^h\w+$", workspace, "*.py") == [
        Match("a.py", 1, "hit"),
        Match("sub/é b.py", 2, "hit"),
    ]
    assert search("hit", workspace / "sub/x.log") == [Match("x.log", 1, "hit")]
    if repository:
        assert [hit.path for hit in search("hit", workspace / "sub")] == ["c.js", "é b.py"]
    with pytest.raises(ToolError, match="The search failed"):
        search("(", workspace)


def test_nested_repositories_forced_files_and_named_folders_are_found(workspace):
    write(
        workspace,
        {
            ".gitignore": "*.log\nvendor\n",
            "kept.log": "hit",
            "vendor/x/a": "hit",
            "nest/in/a.py": "hit",
        },
    )
    commit_all(workspace / "nest")
    git(workspace, "init", "-q")
    git(workspace, "add", "-f", "kept.log")
    for glob in ("**/*.py", "nest/in/*.py", "nest", "./nest/"):
        assert (
            list_files(workspace, glob)
            == [hit.path for hit in search("hit", workspace, glob)]
            == ["nest/in/a.py"]
        )
    assert list_files(workspace, "*.{md,{py,log}}") == ["kept.log", "nest/in/a.py"]
    with pytest.raises(ToolError, match="over 1,000 patterns"):
        list_files(workspace, "{a,b}" * 40)
    assert [hit.path for hit in search("hit", workspace, ".")] == ["kept.log", "nest/in/a.py"]
    assert search("hit", workspace / "vendor/x") == [Match("a", 1, "hit")]


def test_a_listing_has_no_tracked_file_that_is_gone_or_now_a_folder(workspace):
    write(workspace, {"deleted": "", "replaced": "", "kept": ""})
    commit_all(workspace)
    (workspace / "deleted").unlink()
    (workspace / "replaced").unlink()
    write(workspace, {"replaced/inner": ""})
    assert list_files(workspace) == ["kept", "replaced/inner"]


def test_a_repository_cannot_make_our_git_calls_start_a_program(workspace):
    write(workspace, {"a": "hit"})
    commit_all(workspace)
    git(workspace, "config", "core.fsmonitor", f"touch {workspace}/ran")
    assert list_files(workspace) == ["a"] and search("hit", workspace)
    assert not (workspace / "ran").exists()


@pytest.mark.parametrize(
    ("name", "source", "expected"),
    [
        (
            "a.py",
            "class A(B):\n  @x\n  def f(self,\n  y): pass",
            "1\tclass A(B)\n3\t  def f(self, y)\n",
        ),
        (
            "a.js",
            "class A { m() {} }\nconst f = (x) => {};",
            "1\tclass A\n1\t  m()\n2\tf = (x) =>\n",
        ),
        (
            "a.ts",
            "export interface A { f(): void }\ntype B = 1",
            "1\tinterface A\n1\t  f(): void\n2\ttype B = 1\n",
        ),
        (
            "a.tsx",
            "export const A = (p: P) => <b>{p.x}</b>;\nenum E { X }",
            "1\tA = (p: P) =>\n2\tenum E\n",
        ),
        (
            "a.rs",
            "struct A;\nimpl A { pub fn f() -> u8 { 1 } }",
            "1\tstruct A;\n2\timpl A\n2\t  pub fn f() -> u8\n",
        ),
        (
            "a.go",
            "package p\ntype A struct {\n}\nfunc (a A) F() {}",
            "2\tA struct\n4\tfunc (a A) F()\n",
        ),
        ("A.java", "class A {\n  void f(int x) {}\n}", "1\tclass A\n2\t  void f(int x)\n"),
        ("a.sh", "x=1\nbuild() {\n  :\n}", "2\tbuild()\n"),
    ],
)
def test_outlines(workspace, name, source, expected):
    write(workspace, {name: source})
    assert outline(workspace / name) == expected


def test_an_unknown_language_names_the_known_ones():
    with pytest.raises(ToolError, match=r"only for \.py"):
        outline(Path("a.cob"))
