"""Requests to an authorization server, with its answers checked and its refusals worded."""

from typing import Any, TypeVar

import msgspec

from tui_agent.base.http import client
from tui_agent.base.text.visible import one_line
from tui_agent.models.sign_in.callback import SignInError

T = TypeVar("T")
_MAX_BYTES = 1_000_000


class RefusedError(SignInError):
    """The server answered with an error. `code` is OAuth's name for it, if it gave one."""

    def __init__(self, status: int, code: str, reason: str) -> None:
        super().__init__(f"The sign-in server answered {status} ({reason or 'no reason given'}).")
        self.status = status
        self.code = code


async def send(method: str, url: str, **options: Any) -> bytes:
    """The body of a successful answer. Raises `RefusedError` or `HttpError`."""
    answer = await client.request(method, url, max_bytes=_MAX_BYTES, **options)
    if not answer.response.is_success:
        raise _refusal(answer)
    return answer.body


async def fetch(kind: type[T], method: str, url: str, **options: Any) -> T:
    """As `send`, for a JSON answer of the given type."""
    body = await send(method, url, **options)
    try:
        return msgspec.json.decode(body, type=kind)
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        raise SignInError(f"The sign-in server's answer cannot be used ({error}).") from error


def _refusal(answer: client.WholeResponse) -> RefusedError:
    try:
        body = msgspec.json.decode(answer.body, type=dict[str, Any])
    except (msgspec.DecodeError, UnicodeError, RecursionError):
        return RefusedError(answer.status, "", "")
    error = body.get("error")
    # OAuth's errors are flat, but OpenAI and OpenRouter also nest them.
    if isinstance(error, dict):
        code = error.get("code")
        reason = error.get("message")
    else:
        code = error
        reason = body.get("error_description")
    return RefusedError(answer.status, str(code or ""), one_line(str(reason or code or ""), 200))
