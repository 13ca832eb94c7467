"""Real gateways to the test server, and what their tests share."""

import base64
import contextlib
import io
import json
import random

import pytest

from tests.support.providers.profiles import PROFILES, first_refusal
from tests.support.server import Seen
from tui_agent import (
    AnthropicGateway,
    ChatGateway,
    GatewayError,
    Request,
    ResponsesGateway,
    ScriptedGateway,
    ToolSpec,
    UserMessage,
)
from tui_agent.loop.messages import Image

GATEWAYS = {"chat": ChatGateway, "responses": ResponsesGateway, "anthropic": AnthropicGateway}
TOOL = ToolSpec(
    "exec_command", "Run.", {"type": "object", "properties": {"cmd": {"type": "string"}}}
)
HELLO = Request("Be brief.", [UserMessage("hello")], [TOOL])


class CheckedGateway(ScriptedGateway):
    """A scripted model that also holds each request to the test server's rules, with no HTTP."""

    def __init__(self, answers, **options):
        super().__init__(answers, **options)
        self.refusals = []

    def _pieces(self, text):
        """A long text comes in few pieces, since each one passes every listener."""
        size = max(self._chunk, len(text) // 50)
        return (text[at : at + size] for at in range(0, len(text), size))

    def stream(self, request):
        for api, provider in (("anthropic", ""), ("responses", ""), ("chat", "mistral")):
            gateway = GATEWAYS[api]("http://127.0.0.1/v1", "m", provider=provider)
            body = gateway._encode(request, gateway.quirks)
            seen = Seen(gateway.path, {}, json.loads(body), len(body), 0)
            if refusal := first_refusal(seen, provider):
                self.refusals.append(refusal)
        return super().stream(request)


def connect(server, api="chat", model="m", **options):
    return contextlib.aclosing(GATEWAYS[api](server.url, model, **options))


def connect_as(server, provider, model="", **options):
    """Makes `server` stand in for `provider`, and returns a gateway to it."""
    server.profile = provider
    profile = PROFILES[provider]
    return connect(server, profile.api, model or profile.model, provider=provider, **options)


def history(*messages):
    return Request(HELLO.system, [*HELLO.messages, *messages], HELLO.tools)


async def ask(gateway, request=HELLO):
    """The events of one request, and its reply."""
    *events, reply = [event async for event in gateway.stream(request)]
    return events, reply


async def failure(gateway, request=HELLO):
    with pytest.raises(GatewayError) as caught:
        await ask(gateway, request)
    return caught.value


def joined(events, kind):
    return "".join(event.text for event in events if isinstance(event, kind))


def picture(width=8, height=8, seed=0, file_format="PNG"):
    """An image file of noise, which no format can pack."""
    import PIL.Image

    noise = random.Random(seed).randbytes(width * height * 3)
    file = io.BytesIO()
    PIL.Image.frombytes("RGB", (width, height), noise).save(file, file_format, compress_level=0)
    return file.getvalue()


def image(*arguments, **options):
    return Image("image/png", base64.b64encode(picture(*arguments, **options)).decode())
