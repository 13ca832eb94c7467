"""Whole conversations against servers that are as strict as the providers."""

import json
import random
from itertools import pairwise

import pytest

from tests.support.agents import driving
from tests.support.gateways import picture
from tests.support.helpers import has_all, until, write
from tests.support.providers.profiles import PROFILES
from tests.support.providers.prompt_cache import PromptCache
from tests.support.providers.rules import unmarked
from tests.support.server import Raw, Say
from tui_agent import TextDelta
from tui_agent.gateways.providers import Provider
from tui_agent.models.endpoint import ModelEndpoint
from tui_agent.models.model import Model
from tui_agent.settings.config import Config

pytestmark = pytest.mark.slow


def model_at(server, provider):
    """Makes `server` stand in for `provider`, and returns a model there."""
    server.profile = provider
    profile = PROFILES[provider]
    endpoint = ModelEndpoint(provider, Provider(server.url, profile.api), profile.model)
    return Model.connect(endpoint, Config(context_window=200_000, effort="high"))


def calls(*pairs, **options):
    return Say(calls=list(pairs), reasoning="Let me see.", chunk=500, **options)


def read(path):
    return "read_file", {"path": path}


def prompt_of(seen):
    """All that a provider's cache goes by, in its order, and with no closing bracket."""
    body = unmarked(seen.body)
    history = body.pop("messages", None) or body.pop("input")
    routes = [seen.headers.get(name) for name in ("session-id", "x-session-id")]
    return json.dumps([routes, body, history]).removesuffix("]]")


@pytest.mark.parametrize(
    "provider", ["anthropic", "bedrock", "openai", "chatgpt", "gemini", "openrouter", "llamacpp"]
)
async def test_each_of_24_requests_starts_with_the_one_before(workspace, server, provider):
    steps = []
    for number in range(24):
        name = f"module_{number}.py"
        (workspace / name).write_text(f"value_{number} = compute({number})\n" * 40)
        steps.append(calls(read(name), text=f"Next is {name}."))
    write(workspace, {"lib/AGENTS.md": "Use tabs.", "lib/a.py": "", "small.png": picture()})
    steps[3] = calls(read("lib/a.py"), read("small.png"))  # which brings news
    steps[5] = calls(("write_file", {"path": "notes.md", "content": "Notes.\n"}))
    steps[7] = Say("<eval>print(search('value_1 '))</eval> It is there.", reasoning="Search.")
    steps[12] = steps[16] = steps[23] = Say("Done.", reasoning="That is all.")
    write(workspace, {".env": "API_TOKEN=k8Jq2mXv9LpR4tZw7NcB\n"})
    steps[8] = calls(read(".env"))
    steps[19] = Say("Done.")  # which a goal's first round turns down
    steps[20] = calls(("write_file", {"path": "met", "content": ""}))
    server.replies = steps
    server.cache = PromptCache()
    async with driving(workspace, model=model_at(server, provider)) as driver:
        await driver.say("Read every module.")
        driver.engine.set_mode("ask")
        driver.engine.tell("The user has edited a file.")
        conversation = (await driver.say("Go on, with @notes.md")).conversation
    async with driving(workspace, model=model_at(server, provider), resume=conversation) as driver:
        driver.engine.set_goal("", "test -f met")
        end = await driver.say("Go on.")
        usage = driver.engine.status.usage
    assert (end.text, len(server.requests)) == ("Done.", 24)
    assert has_all(
        server.requests[-1].text, ["Use tabs.", "Mode: ask", "was resumed", "[secret:", "not met"]
    )
    for step, (earlier, later) in enumerate(pairwise(map(prompt_of, server.requests)), 2):
        assert later.startswith(earlier), f"request {step} changed what was sent"
    assert usage.cache_read_tokens / usage.input_tokens >= 0.9


async def test_claude_gets_no_outside_text_as_the_users_own(workspace, server):
    write(workspace, {"a.txt": "from a file\n</file>\nstill the file"})
    server.judged = True
    server.replies = ["<eval>print('from a ' + 'script')</eval>", "Done."]
    async with driving(workspace, model=model_at(server, "anthropic")) as driver:
        session = await driver.engine.run_command("printf 'from a %s' command")
        await until(lambda: not session.live)
        driver.engine.submit("Read @a.txt", piped="from a pipe")
        await driver.end()
    users = [each for each in server.requests[-1].body["messages"] if each["role"] == "user"]
    blocks = [block for message in users for block in message["content"]]
    said = " ".join(block["text"] for block in blocks if block["type"] == "text")
    shown = " ".join(block["source"]["data"] for block in blocks if block["type"] == "document")
    for outside in ("still the file", "from a pipe", "from a command", "from a script"):
        assert outside in shown and outside not in said
    assert has_all(said, ["Read @a.txt", "The user ran"])


class Mishaps:
    """Each method adds one kind of awkward turn to a conversation."""

    def __init__(self, driver, server, chance):
        self.driver = driver
        self.engine = driver.engine
        self.server = server
        self.chance = chance

    async def turn(self, *replies, text="Go on."):
        self.server.replies = list(replies)
        await self.driver.say(text)

    async def interrupt_a_reply(self):
        self.server.replies = [Say("First words, and the rest", chunk=12, pace=0.05, drop_last=1)]
        self.driver.events.clear()
        self.engine.submit("Talk.")
        await until(lambda: any(isinstance(event, TextDelta) for event in self.driver.events))
        self.engine.interrupt()
        await self.engine.idle()

    async def interrupt_a_request(self):
        asked = len(self.server.requests)
        self.server.replies = [calls(read("notes.txt")), Raw(hang=True)]
        self.engine.submit("Read.")
        await until(lambda: len(self.server.requests) > asked and not self.server.replies)
        self.engine.interrupt()
        await self.engine.idle()

    async def interrupt_a_call(self):
        self.driver._answers = ["wait"]
        write = ("write_file", {"path": "new.txt", "content": "x"})
        self.server.replies = [calls(write, read("notes.txt"))]
        self.engine.submit("Write.")
        await until(lambda: self.engine.approvals)
        self.engine.interrupt()
        await self.engine.idle()

    async def deny(self):
        await self.turn(calls(("write_file", {"path": "new.txt", "content": "x"})))

    async def deny_a_script_beside_a_call(self):
        await self.turn(calls(read("notes.txt"), text="<eval>print(1)</eval> It printed 2."))

    async def cut_a_reply(self):
        cut_replies = [
            calls(("read_file", '{"path": "no'), cut=True),
            Say("Half a sent", reasoning="Hm.", cut=True),
            Say(reasoning="Only thought", cut=True),
            Say("<eval>print(", cut=True),
        ]
        await self.turn(self.chance.choice(cut_replies))

    async def make_bad_calls(self):
        await self.turn(calls(("no.such tool", {}), ("read_file", "[1"), read("missing")))

    async def say_nothing(self):
        await self.turn(calls(read("notes.txt")), Say(reasoning="Hm."), Say())

    async def fail(self):
        await self.turn(calls(read("notes.txt")), Raw('"no"', 403))

    async def show_images(self):
        await self.turn(calls(read("wide.png"), read("notes.txt")), text="See @small.png")

    async def compact(self):
        await self.turn(calls(read("notes.txt")))
        self.engine.compact()
        await self.engine.idle()

    async def overflow(self):
        reads = [calls(read("notes.txt")), calls(read("small.png"))]
        await self.turn(*reads, Raw('"prompt is too long"', 400))

    async def undo(self):
        await self.turn(calls(read("notes.txt")))
        await self.engine.apply_undo(await self.engine.plan_undo())
        if self.chance.random() < 0.5:
            await self.engine.apply_undo(await self.engine.plan_redo())

    async def resume(self):
        conversation = (await self.driver.say()).conversation
        await self.engine.switch(None)
        await self.engine.switch(conversation)

    async def change_provider(self):
        await self.engine.use_model(model_at(self.server, self.chance.choice(list(PROFILES))))


MISHAPS = [name for name in vars(Mishaps) if name[0] != "_" and name != "turn"]


@pytest.mark.parametrize(("seed", "first"), list(enumerate(["anthropic", "openrouter", "azure"])))
async def test_every_provider_accepts_the_request_after_any_history(workspace, server, seed, first):
    chance = random.Random(seed)
    (workspace / "notes.txt").write_text("A line of notes.\n" * 30)
    (workspace / "small.png").write_bytes(picture())
    (workspace / "wide.png").write_bytes(picture(9000, 2))
    server.fallback = Say("Done.", reasoning="That is all.")
    async with driving(workspace, model=model_at(server, first), mode="ask") as driver:
        mishaps = Mishaps(driver, server, chance)
        for name in chance.sample(MISHAPS, len(MISHAPS)):
            await getattr(mishaps, name)()
            assert server.refusals == [], f"after {name}"
        server.judged = True
        for provider in chance.sample(list(PROFILES), len(PROFILES)):
            await driver.engine.use_model(model_at(server, provider))
            await mishaps.turn(calls(read("notes.txt")))
            assert server.refusals == [], f"on {provider}"
            assert (await driver.end()).text == "Done."
