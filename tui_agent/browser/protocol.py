"""What the app and the driver say to each other, one JSON object a line.

The app sends one `Request` at a time, and gets a `Sight` for each. Meanwhile the driver may ask
questions. It shares the sandbox with the project's code, so all that it sends is checked.
"""

from msgspec import Struct

from tui_agent.browser.actions import Action

LONGEST_MESSAGE = 128 << 20


class Request(Struct, tag="request"):
    id: int
    action: Action


class Cancel(Struct, tag="cancel"):
    """Gives up the request that is under way."""


class YesOrNo(Struct, tag="yes_or_no"):
    """Answers the question with this id."""

    id: int
    yes: bool


class MayRead(Struct, tag="may_read"):
    """Asks whether a page may load a `file:` URL."""

    id: int
    url: str


class AwaitUser(Struct, tag="await_user"):
    """Asks whether a question to the user held the page up. The reply waits for their answer."""

    id: int


class Sight(Struct, tag="sight"):
    """The page after an action."""

    id: int
    error: str = ""
    url: str = ""
    title: str = ""
    tree: str | None = None  # None if there is no page to look at
    events: list[str] = []  # errors, dialogs and tabs, since the last sight
    value: str = ""  # of JavaScript, as JSON
    png: str = ""  # in base64


FromApp = Request | Cancel | YesOrNo
FromDriver = MayRead | AwaitUser | Sight
