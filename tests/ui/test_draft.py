import pytest

from tests.support.screens import using

pytestmark = pytest.mark.slow

LOG = "".join(f"line {number}\n" for number in range(40))
CHIP = "[Paste 1: 40 lines]"


async def test_a_long_paste_shows_as_a_chip_and_is_sent_whole(workspace):
    async with using(workspace, "ok") as user:
        await user.press(*"see:")
        await user.paste(LOG)
        await user.press("!")
        await user.sees(f"› see:{CHIP}!")
        await user.press("enter")
        await user.sees("ok")
        assert user.gateway.requests[0].messages[-1].text == f"see:{LOG}!"


async def test_a_chip_behaves_as_one_character(workspace):
    left_by = {
        "backspace": "a",
        "ctrl+w": "a",
        "left delete": "a",
        "left b right c": f"ab{LOG}c",
        "shift+left b": "ab",
        "backspace ctrl+z": f"a{LOG}",
    }
    async with using(workspace) as user:
        for keys, left in left_by.items():
            user.main_view.composer.write("a")
            await user.paste(LOG)
            await user.burst(*keys.split())
            assert user.draft == left, keys


async def test_a_click_or_ctrl_o_opens_a_chip_and_a_typed_label_is_only_text(workspace):
    async with using(workspace) as user:
        await user.paste(CHIP)
        assert user.draft == CHIP
        for opening in (
            lambda: user.pilot.click("#composer", offset=(4, 0)),
            lambda: user.press("ctrl+o"),
        ):
            await user.press("ctrl+c")
            await user.paste(LOG)
            await user.sees(": 40 lines]", "Ctrl-O opens the paste")
            await opening()
            await user.sees("line 39")
            assert user.draft == LOG


async def test_a_tall_paste_and_its_clearing_can_be_undone_and_redone(workspace):
    text = "\n".join("abcdefghijkl")
    async with using(workspace) as user:
        for _ in range(2):  # the second opens the chip
            await user.paste(text)
        await user.settle()
        for key, draft in [
            ("ctrl+z", text),
            ("ctrl+z", ""),
            ("ctrl+y", text),
            ("ctrl+y", text),
            ("ctrl+c", ""),
            ("ctrl+z", text),
        ]:
            await user.press(key)
            assert user.draft == draft
        await user.settle()
        await user.press("ctrl+y")
        assert user.draft == ""
