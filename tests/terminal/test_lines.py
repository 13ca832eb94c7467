import pytest

from tui_agent.terminal.lines import readable
from tui_agent.terminal.output import Output


@pytest.mark.parametrize(
    ("data", "text"),
    [
        (b"downloading 99%\rok\x1b[K\r\n", "ok\n"),
        (b"all:\r\n\tcc x.c  \r\n", "all:\n\tcc x.c  \n"),
        (b"\x1b[01;31m\x1b[Kred\x1b[m\x1b[K\t \r\n", "red\t \n"),
        (b"abcdef\rXY\r\n", "XYcdef\n"),
        (b"spin |\x08/\x08-\r\n", "spin -\n"),
        (b"a 1%\r\nb 1%\r\n\x1b[2A\x1b[2Ka 99%\r\n\x1b[2Kb 99%\r\n", "a 99%\nb 99%\n"),
        (b"\x1b]0;title\x07\x1b]8;;http://x\x1b\\link\x1b]8;;\x1b\\\x1b(B\x1b[?25l\x07", "link"),
        (b"before\r\n\x1b[H\x1b[2J\x1b[3Jafter\r\n", "before\nafter\n"),
        (b"one\r\n\x1b7\x1b[40;0fProgress: 5%\x1b8two\r\n", "one\ntwo\n"),
        (b"dos\r\r\n", "dos\n"),
        (b"caf\xe9", "caf\ufffd"),
        (b"x\x1b[99999999999Cy", "x" + " " * 1000 + "y"),
    ],
)
def test_text_is_what_a_person_would_read(data, text):
    assert readable(data) == text


def test_half_a_character_or_code_waits_for_its_other_half(tmp_path):
    whole = "é漢🙂\x1b[38;5;1mx\x1b]0;title\x07!".encode()
    for split in range(len(whole)):
        output = Output(tmp_path / "log")
        output.add(whole[:split])
        first = output.take(final=False).head
        output.add(whole[split:])
        assert readable(first) + readable(output.take(final=True).head) == "é漢🙂x!"
        output.log.discard()
