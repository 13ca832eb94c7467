import pytest

from tests.support.helpers import until, write
from tests.support.screens import using
from tui_agent.base.errors import ConfigError
from tui_agent.base.folders import config_folder
from tui_agent.gateways.providers import LOCAL, Provider, ProviderConfig
from tui_agent.loop.events import Notice
from tui_agent.models.endpoint import ModelEndpoint
from tui_agent.models.model import Model
from tui_agent.settings.config import Config, load_config, saved_keys
from tui_agent.ui.actions import keymap
from tui_agent.ui.commands.catalog import ACTIONS
from tui_agent.ui.theme.files import load_themes

pytestmark = pytest.mark.slow


async def set_up_own_server(user, server):
    await user.sees("No model is set up", "Take the tour")
    await user.send("any other")
    await user.sees("The server's URL")
    await user.send(server.url)
    await user.sees("Its protocol")
    await user.press("enter")
    await user.sees("Its key")
    await user.send("secret")
    await user.sees("› scripted")
    await user.press("enter")
    await user.sees("The model is now custom/scripted")


async def test_set_up_with_any_url_saves_the_choice_and_warns_of_a_small_window(workspace, server):
    server.pages["/props"] = {"default_generation_settings": {"n_ctx": 12_000}}
    server.replies = ["hello from the server"]
    async with using(workspace, label="") as user:
        await user.send("my task")
        await set_up_own_server(user, server)
        await user.sees("12,000 tokens is too small")
        await user.press("enter")
        await user.sees("▌ my task", "hello from the server")
    config = load_config()
    assert config.model == "custom/scripted"
    assert config.providers["custom"].base_url == server.url
    assert saved_keys() == {"custom": "secret"}
    assert server.requests[0].headers["authorization"] == "Bearer secret"


async def test_an_effort_or_another_of_the_servers_models_applies_from_the_next_request(
    workspace, server
):
    server.fallback = "answered"
    async with using(workspace) as user:
        await use_server(user, server)
        await user.ask()
        await user.send("/effort high")
        await user.sees("effort is now high")
        await user.ask()
        await user.send("/model org/second")
        await user.sees("The model is now org/second")
        await user.ask()
    sent = [(seen.body["model"], seen.body.get("reasoning_effort")) for seen in server.requests]
    assert sent == [("first", None), ("first", "high"), ("org/second", "high")]


async def use_server(user, server):
    endpoint = ModelEndpoint("", Provider(server.url), "first")
    await user.engine.use_model(Model.connect(endpoint, Config()))


async def test_set_up_offers_the_local_servers_that_it_finds(workspace, server, monkeypatch):
    local = {
        name: ProviderConfig(server.url if name == "lmstudio" else f"{server.root}/none")
        for name in LOCAL
    }
    async with using(workspace, label="", providers=local) as user:
        monkeypatch.delenv("TUI_AGENT_OFFLINE")
        await user.send("/model")
        await user.sees("› lmstudio", f"found at {server.url}")


def write_theme():
    theme = '\ufeffdark = false\r\n[colors]\r\naccent = "#123456"\r\n'
    write(config_folder() / "themes", {"mine.toml": theme})


def accent(user):
    return user.main_view.appearance.palette.theme.colors.accent


async def preview_theme(user):
    await user.send("/theme")
    await user.sees("high-contrast")
    await user.press(*"mine")
    assert accent(user) == "#123456"


async def test_a_previewed_theme_is_kept_only_by_enter(workspace):
    write_theme()
    async with using(workspace) as user:
        await preview_theme(user)
        await user.press("escape")
        await until(lambda: accent(user) == "#7fb0f5")
        await preview_theme(user)
        await user.press("enter")
        await until(lambda: load_config().theme == "mine")
        assert accent(user) == "#123456"


def test_a_light_theme_inherits_the_light_colours():
    write_theme()
    themes, _ = load_themes()
    assert themes["mine"].colors.background == themes["light"].colors.background


async def test_a_bad_theme_is_only_reported(workspace):
    write(config_folder() / "themes", {"bad.toml": '[code]\nstring = "greenish"'})
    async with using(workspace, theme="bad", size=(220, 40)) as user:
        await user.sees("Theme skipped", "code.string:", "greenish")
        assert accent(user) == "#7fb0f5"


async def test_the_warning_of_a_small_window_takes_no_focus(workspace):
    async with using(workspace, size=(80, 24)) as user:
        await user.press("tab", "tab")
        user.engine.model._known_window = 4096
        user.engine._models.warn_of_small_window()
        assert user.app.focused is user.main_view.panes.scripts.view
        await user.press("escape")
        await user.sees("4,096 tokens is too small")


async def test_modes_cycle_and_keys_can_be_changed(workspace):
    async with using(workspace, mode="auto", keys={"mode": "ctrl+x"}) as user:
        for mode in ("plan", "ask", "auto"):
            await user.press("ctrl+x")
            await user.sees(f"─ {mode} ")
        await user.press("ctrl+p", *"/mode ")
        await user.sees("Ctrl-X")
        assert user.main_view.keys["stop"] == ""


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({"stpo": "f5"}, "expected stop"),
        ({"stop": "x"}, "such as"),
        ({"stop": "f5", "kill": "f5"}, "own"),
    ],
)
def test_a_wrong_key_is_explained(keys, words):
    with pytest.raises(ConfigError, match=words):
        keymap(ACTIONS, keys)


async def test_help_lists_every_action_and_each_has_its_own_name(workspace):
    async with using(workspace, size=(130, 80)) as user:
        await user.press("f1")
        await user.sees(*(f"/{action.name} " for action in ACTIONS))
    assert len({action.name for action in ACTIONS}) == len(ACTIONS)


async def test_having_nothing_to_list_is_no_error(workspace):
    async with using(workspace) as user:
        for command, words in (("/rules", "no rules"), ("/mcp", "no MCP servers")):
            await user.send(command)
            await user.sees(f"There are {words}")
        notices = [each for each in user.engine.transcript if isinstance(each, Notice)]
    assert [notice.level for notice in notices if "There are no" in notice.text] == ["info", "info"]
