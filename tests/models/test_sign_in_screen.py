"""Signing in from the app."""

import asyncio
import re
import socket
from urllib.parse import urlsplit

import pytest

from tests.models.authority import next_address, visit
from tests.support.helpers import until
from tests.support.screens import using
from tui_agent.settings.config import load_config, saved_keys

pytestmark = pytest.mark.slow

PLAN_MODELS = {"models": [{"slug": "gpt-plan", "visibility": "list"}]}


def first_run(workspace, **options):
    return using(workspace, label="", providers=load_config().providers, **options)


async def shown_page(user):
    """The address as a user would select it: whole rows, from `http` to the empty row."""
    await user.sees("Finish in your browser", "on another machine")
    rows = re.search(r"^http.*?\n *\n", user.screen, re.DOTALL | re.MULTILINE)[0]
    return "".join(rows.split())


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


async def agree(user):
    await asyncio.to_thread(visit, next_address(await shown_page(user)))


async def test_the_first_run_signs_in_to_chatgpt(authority, server, workspace):
    server.pages["/v1/models"] = PLAN_MODELS
    server.fallback = authority.guard("hello from the plan")
    async with first_run(workspace, size=(80, 24)) as user:
        await user.send("/model")
        await user.sees("sign in, and use your plan")
        await user.send("chatgpt")
        await agree(user)
        await user.sees("Signed in to ChatGPT as user-1@", "› gpt-plan")
        await user.press("enter")
        await user.sees("The model is now chatgpt/gpt-plan")
        await user.send("hi")
        await user.sees("hello from the plan", "%  plan ")
    assert load_config().model == "chatgpt/gpt-plan"


async def test_an_address_can_be_pasted_after_a_wrong_one(authority, workspace):
    async with first_run(workspace) as user:
        await user.send("/model")
        await user.sees("sign in, or enter a key")
        await user.send("openrouter")
        await user.sees("› Continue with OpenRouter")
        await user.press("enter")
        page = await shown_page(user)
        await user.send(page)
        await user.sees("That is not the address of this sign-in")
        await user.send(next_address(page))
        await user.sees("Signed in to OpenRouter")
    assert saved_keys()["openrouter"] in authority.access_tokens


async def test_login_signs_in_and_offers_the_plans_models(authority, server, workspace):
    server.pages["/v1/models"] = PLAN_MODELS
    async with using(workspace, providers=load_config().providers) as user:
        await user.send("/login")
        await user.sees("› Continue with ChatGPT")
        await user.press("enter")
        await agree(user)
        await user.sees("› gpt-plan")
        await user.press("enter")
        await user.sees("Signed in to ChatGPT", "The model is now chatgpt/gpt-plan")


async def test_the_address_can_be_copied_and_a_sign_in_left_or_refused(authority, workspace):
    async with first_run(workspace) as user:
        await user.send("/login chatgpt")
        page = await shown_page(user)
        await user.press("ctrl+y")
        await user.sees("The address is copied")
        assert user.app.clipboard == page

        callback = urlsplit(next_address(page))
        await user.press("escape")
        await until(lambda: not is_listening(callback.port))
        assert "Finish in your browser" not in user.screen

        authority.user_agrees = False
        await user.send("/login chatgpt")
        await agree(user)
        await user.sees("The sign-in was refused")


async def test_a_url_that_lacks_its_version_is_mended(server, workspace):
    server.pages["/v1/models"] = {"data": [{"id": "tiny"}]}
    async with first_run(workspace) as user:
        await user.send("/model")
        await user.sees("Any other server")
        await user.send("Any other")
        await user.sees("The server's URL")
        await user.send(server.url.removesuffix("/v1"))
        await user.sees("Its protocol")
        await user.press("enter")
        await user.sees("Its key")
        await user.press("enter")
        await user.sees(f"A model at {server.url}", "› tiny")
