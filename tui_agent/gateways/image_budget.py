"""Keeps a request's images within what the server takes.

The history is walked from its start, one step at a time. A step's images are resized to fit the
budget on their own, so the model sees each at least once. When they do not fit beside the earlier
ones, the oldest give way until half the budget is free. The outcome for a step depends only on the
steps before it, so what was sent changes rarely, and the prompt cache survives.
"""

import asyncio
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import aclosing
from itertools import groupby

from msgspec.structs import replace

from tui_agent.gateways.failures import ServerError
from tui_agent.gateways.image_fallback import images_in
from tui_agent.gateways.quirks import Quirks
from tui_agent.gateways.remedies import fingerprint, fingerprints
from tui_agent.gateways.resize import MOST_PIXELS, resized
from tui_agent.loop.events import Notice
from tui_agent.loop.messages import AssistantMessage, Image, Message, ToolResult, UserMessage
from tui_agent.loop.protocols import Gateway, ReplyStream, Request

LEFT_OUT = (
    "\n[An image was left out here to keep the request small. Open it again if you need it, "
    f"scaled down if it has over {MOST_PIXELS // 10**6} million pixels.]"
)

_Position = tuple[int, int]  # of an image: its message's position, and its own within that
_Placed = tuple[_Position, Image]


class ImageBudget:
    """Resizes and leaves out images. A refusal for size halves the budget, and it asks again."""

    def __init__(self, inner: Gateway, quirks: Quirks | None = None) -> None:
        self._inner = inner
        self._quirks = quirks or Quirks()
        self._resized: dict[tuple[Image, int], Image | None] = {}
        self._outdated: set[int] = set()  # replies to requests that had a larger budget
        self._told = False

    async def stream(self, request: Request) -> ReplyStream:
        quirks = self._quirks
        outdated = self._outdated
        held = len(images_in(request.messages))
        while True:
            messages = request.messages
            if held:
                messages = await asyncio.to_thread(self._fit, messages, quirks, outdated)
            sent = images_in(messages) if held else []
            fitted = replace(request, messages=messages)
            try:
                async with aclosing(self._inner.stream(fitted)) as events:
                    async for event in events:
                        # Only an answer shows that the images were the trouble.
                        self._quirks = quirks
                        self._outdated = outdated
                        if len(sent) < held and not self._told:
                            self._told = True
                            yield Notice(
                                "The images do not all fit in a request, "
                                "so the model no longer sees the oldest."
                            )
                        yield event
                return
            except ServerError as error:
                if sent and error.too_large:
                    quirks = replace(quirks, all_image_bytes=_size(sent) // 2)
                elif len(sent) > 1 and error.too_many_images:
                    quirks = replace(quirks, image_count=len(sent) // 2)
                else:
                    raise
            outdated = outdated | fingerprints(request.messages)

    def _fit(
        self, messages: Sequence[Message], quirks: Quirks, outdated: set[int]
    ) -> list[Message]:
        shown: deque[_Placed] = deque()
        rebuilt_until = 0
        for step in _images_by_step(messages):
            new = self._fit_step(step, quirks)
            together = [image for _, image in (*shown, *new)]
            if _size(together) > quirks.all_image_bytes or len(together) > quirks.image_count:
                _make_room(shown, together, quirks)
                first_place, _ = step[0]
                rebuilt_until = first_place[0]
            shown += new
        kept = dict(shown)
        fitted: list[Message] = []
        for position, message in enumerate(messages):
            if not isinstance(message, AssistantMessage):
                fitted.append(_with_images(message, position, kept))
            elif position < rebuilt_until or (outdated and fingerprint(message) in outdated):
                fitted.append(message.without_thinking())  # signed over an image that is now gone
            else:
                fitted.append(message)
        return fitted

    def _fit_step(self, step: list[_Placed], quirks: Quirks) -> list[_Placed]:
        """One step's images, resized so that they fit the budget together."""
        step = step[-quirks.image_count :]
        fitted = self._resize_all(step, quirks.image_side, quirks.image_bytes)
        if _size([image for _, image in fitted]) <= quirks.all_image_bytes:
            return fitted
        return self._resize_all(step, quirks.image_side, quirks.all_image_bytes // len(step))

    def _resize_all(self, step: list[_Placed], side: int, max_bytes: int) -> list[_Placed]:
        fitted = []
        for place, image in step:
            if (image, max_bytes) not in self._resized:
                self._resized[image, max_bytes] = resized(image, side, max_bytes)
            if smaller := self._resized[image, max_bytes]:
                fitted.append((place, smaller))
        return fitted


def _make_room(shown: deque[_Placed], together: list[Image], quirks: Quirks) -> None:
    """Drops the oldest of `shown` until it and the new images, `together`, take half the budget."""
    size = _size(together)
    count = len(together)
    while shown and (size > quirks.all_image_bytes // 2 or count > quirks.image_count // 2):
        _, oldest = shown.popleft()
        size -= len(oldest.base64)
        count -= 1


def _images_by_step(messages: Sequence[Message]) -> Iterator[list[_Placed]]:
    """The images between each reply and the next, where there are any."""
    for _, run in groupby(enumerate(messages), lambda pair: isinstance(pair[1], AssistantMessage)):
        step = [
            ((position, index), image)
            for position, message in run
            for index, image in enumerate(images_in([message]))
        ]
        if step:
            yield step


def _with_images(
    message: UserMessage | ToolResult, position: int, kept: dict[_Position, Image]
) -> Message:
    places = [(position, index) for index in range(len(message.images))]
    images = tuple(kept[place] for place in places if place in kept)
    if len(images) < len(places):
        return replace(message, text=message.text + LEFT_OUT, images=images)
    return replace(message, images=images)


def _size(images: Sequence[Image]) -> int:
    return sum(len(image.base64) for image in images)
