"""Keeps a conversation usable when the model cannot take its images."""

import re
from collections.abc import Sequence
from contextlib import aclosing

from msgspec.structs import replace

from tui_agent.base.errors import GatewayError
from tui_agent.gateways.failures import ServerError
from tui_agent.loop.events import Notice
from tui_agent.loop.messages import AssistantMessage, Image, Message
from tui_agent.loop.protocols import Gateway, ReplyStream, Request

_ABOUT_IMAGES = re.compile(r"image|vision|multi-?modal", re.IGNORECASE)
_LEFT_OUT = "\n[An image was left out here: this model could not take it.]"


class ImageFallback:
    """Sends a refused request again without its new images, and leaves those out from then on."""

    def __init__(self, inner: Gateway, *, sees_images: bool = True) -> None:
        self._inner = inner
        self._sees_images = sees_images
        self._refused: set[Image] = set()
        self._accepted: set[Image] = set()

    async def stream(self, request: Request) -> ReplyStream:
        held = set(images_in(request.messages))
        untried = held - self._refused - self._accepted
        reason = "The config says that this model cannot see images."
        if self._sees_images or not untried:
            hopeful = _without(request, held & self._refused)
            try:
                async with aclosing(self._inner.stream(hopeful)) as events:
                    async for event in events:
                        self._accepted |= untried
                        yield event
                return
            except GatewayError as error:
                if not untried or not _may_be_the_images(error):
                    raise
                reason = str(error)
        cautious = _without(request, held - self._accepted)
        async with aclosing(self._inner.stream(cautious)) as events:
            async for event in events:
                # Only an answer shows that the images were the trouble.
                if not untried <= self._refused:
                    self._refused |= untried
                    yield Notice(
                        f"{reason} Going on without the image; /model chooses another model.",
                        "warning",
                    )
                yield event


def images_in(messages: Sequence[Message]) -> list[Image]:
    images: list[Image] = []
    for message in messages:
        if not isinstance(message, AssistantMessage):
            images += message.images
    return images


def _may_be_the_images(error: GatewayError) -> bool:
    if error.overflow or (isinstance(error, ServerError) and error.is_spent):
        return False
    return error.status in (400, 415, 422) or bool(_ABOUT_IMAGES.search(str(error)))


def _without(request: Request, refused: set[Image]) -> Request:
    if not refused:
        return request
    return replace(request, messages=[_strip(message, refused) for message in request.messages])


def _strip(message: Message, refused: set[Image]) -> Message:
    if isinstance(message, AssistantMessage):
        return message.without_thinking()  # its signature may cover an image that is now gone
    if refused.isdisjoint(message.images):
        return message
    kept = tuple(image for image in message.images if image not in refused)
    return replace(message, text=message.text + _LEFT_OUT, images=kept)
