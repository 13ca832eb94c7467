"""Images: resizing them, fitting them in a request, and going on without."""

import base64
import io

import PIL.Image
import PIL.ImageFile
import pytest

from tests.support.gateways import GATEWAYS, ask, connect, connect_as, history, image, joined
from tests.support.helpers import does
from tests.support.providers import rules
from tests.support.server import Raw, Say
from tui_agent import AssistantMessage, GatewayError, Request, ToolResult, UserMessage
from tui_agent.gateways.image_budget import ImageBudget
from tui_agent.gateways.image_fallback import ImageFallback
from tui_agent.gateways.quirks import Quirks
from tui_agent.gateways.resize import resized
from tui_agent.loop.events import Notice
from tui_agent.loop.messages import Image

IMAGE = image()
SEE = Request("", [UserMessage("see", (IMAGE,))])


@pytest.fixture(params=GATEWAYS)
async def gateway(request, server):
    async with connect(server, request.param) as made:
        yield made


def opened(sent):
    return PIL.Image.open(io.BytesIO(base64.b64decode(sent.base64)))


def saved(picture, file_format, **options):
    file = io.BytesIO()
    picture.save(file, file_format, **options)
    return Image("image/png", base64.b64encode(file.getvalue()).decode())


def sent_images(seen):
    return [data for _, data in rules.images(seen.body)]


async def show_one_by_one(gateway, screenshots):
    """Runs a step for each screenshot, and returns all the events."""
    messages = []
    events = []
    _, reply = await ask(gateway)
    for screenshot in screenshots:
        result = ToolResult(reply.message.calls[0].id, "an image", images=(screenshot,))
        messages += [reply.message, result]
        new_events, reply = await ask(gateway, history(*messages))
        events += new_events
    return events


def test_a_small_file_with_too_many_pixels_is_never_decoded(monkeypatch):
    huge = saved(PIL.Image.new("1", (6000, 6000)), "PNG")
    monkeypatch.delattr(PIL.ImageFile.ImageFile, "load")
    assert resized(huge, 2000, 10**6) is None


def test_an_image_that_fits_keeps_its_bytes():
    assert resized(IMAGE, 2000, 10_000) == IMAGE


def test_a_wide_image_is_scaled_in_proportion():
    assert opened(resized(image(4000, 20), 2000, 10**6)).size == (2000, 10)


def test_a_heavy_image_loses_exact_pixels_before_size():
    lighter = resized(image(300, 300), 2000, 200_000)
    assert (lighter.media_type, opened(lighter).size) == ("image/jpeg", (300, 300))


@pytest.mark.parametrize(("file_format", "sent_as"), [("JPEG", "jpeg"), ("BMP", "png")])
def test_an_image_is_sent_as_a_true_and_accepted_type(file_format, sent_as):
    sent = resized(image(file_format=file_format), 2000, 10**6)
    assert sent.media_type == opened(sent).get_format_mimetype() == f"image/{sent_as}"


def test_a_photo_stays_upright():
    exif = PIL.Image.Exif()
    exif[0x0112] = 6  # turned a quarter
    photo = saved(PIL.Image.new("RGB", (800, 400)), "JPEG", exif=exif)
    assert opened(resized(photo, 400, 10**6)).size == (200, 400)


def test_transparency_turns_white_in_a_jpeg():
    clear = opened(image(300, 300))
    clear.putalpha(0)
    assert opened(resized(saved(clear, "PNG"), 2000, 50_000)).getpixel((9, 9)) == (255, 255, 255)


def test_an_unreadable_image_is_left_to_the_server_if_it_fits():
    unreadable = Image("image/png", "aGVsbG8=")
    assert resized(unreadable, 2000, 100) == unreadable
    assert resized(unreadable, 2000, 4) is None


async def test_claude_takes_many_large_screenshots(server):
    server.replies = ["ok"]
    screenshots = tuple(image(2400, 2, seed) for seed in range(21))
    async with connect_as(server, "anthropic") as gateway:
        await ask(ImageBudget(gateway, gateway.quirks), history(UserMessage("see", screenshots)))
    assert len(sent_images(server.requests[0])) == 21


async def test_each_screenshot_is_seen_and_the_oldest_give_way(gateway, server):
    server.rules = [rules.at_most_bytes("the test", 500_000)]
    server.fallback = Say(calls=[("exec_command", {})], reasoning="look")
    screenshots = [image(180, 180, seed) for seed in range(8)]
    events = await show_one_by_one(ImageBudget(gateway), screenshots)

    answered = [seen for seen in server.requests[1:] if seen.size <= 500_000]
    assert [sent_images(seen)[-1] for seen in answered] == [each.base64 for each in screenshots]
    assert screenshots[0].base64 not in answered[-1].text
    assert "Open it again" in answered[-1].text
    assert joined(events, Notice).count("no longer sees the oldest") == 1
    assert len(server.take_refusals()) == 1


@pytest.mark.slow
async def test_screenshots_of_one_step_shrink_so_that_each_is_seen(gateway, server):
    server.rules = [rules.at_most_bytes("the test", 1_000_000)]
    server.replies = ["ok"]
    screenshots = tuple(image(250, 250, seed) for seed in range(8))
    await ask(ImageBudget(gateway), Request("", [UserMessage("see", screenshots)]))
    assert len(sent_images(server.requests[-1])) == 8
    assert server.take_refusals()


@pytest.mark.parametrize("provider", ["anthropic", "openrouter"])
async def test_images_give_way_in_batches_that_break_no_signature(server, provider):
    server.fallback = Say(calls=[("exec_command", {})], reasoning="look")
    async with connect_as(server, provider) as gateway:
        budget = ImageBudget(gateway, Quirks(image_count=4))
        await show_one_by_one(budget, [image(seed=seed) for seed in range(8)])
    assert [len(sent_images(seen)) for seen in server.requests] == [0, 1, 2, 3, 4, 2, 3, 4, 2]


async def test_an_image_that_gave_way_is_seen_when_it_is_opened_again(gateway, server):
    server.fallback = Say(calls=[("exec_command", {})])
    await show_one_by_one(ImageBudget(gateway, Quirks(image_count=1)), [IMAGE, image(9), IMAGE])
    assert sent_images(server.requests[-1]) == [IMAGE.base64]


async def test_a_limit_on_the_number_of_images_is_learned(gateway, server):
    server.rules = [rules.at_most_images("the test", 3)]
    server.fallback = Say(calls=[("exec_command", {})])
    await show_one_by_one(ImageBudget(gateway), [image(seed=seed) for seed in range(8)])
    assert len(server.take_refusals()) == 1


async def test_too_much_text_is_an_overflow_that_costs_no_image(gateway, server):
    server.rules = [rules.at_most_bytes("the test", 5000)]
    server.replies = ["ok"]
    budget = ImageBudget(gateway)
    step = does("exec_command")
    result = ToolResult(step.calls[0].id, "long " * 2000)
    with pytest.raises(GatewayError) as raised:
        await ask(budget, history(*SEE.messages, step, result))
    await ask(budget, history(AssistantMessage("compacted"), *SEE.messages))
    assert raised.value.overflow
    assert sent_images(server.requests[-1]) == [IMAGE.base64]
    assert server.take_refusals()


async def test_a_refused_image_is_left_out_from_then_on(gateway, server):
    server.replies = [Raw('{"error": "image input is not supported"}', 500), "blind", "still fine"]
    fallback = ImageFallback(gateway)
    events, _ = await ask(fallback, SEE)
    await ask(fallback, SEE)
    assert "image input is not supported" in joined(events, Notice)
    assert [IMAGE.base64 in seen.text for seen in server.requests] == [True, False, False]


async def test_another_refusal_costs_no_image(gateway, server):
    server.replies = [Raw('{"error": "no credit"}', 400)] * 2 + ["paid"]
    fallback = ImageFallback(gateway)
    with pytest.raises(GatewayError, match="no credit"):
        await ask(fallback, SEE)
    await ask(fallback, SEE)
    assert IMAGE.base64 in server.requests[-1].text
