"""What waits to go to the model at its next step."""

from msgspec import Struct, field
from msgspec.structs import replace

from tui_agent.base.text.visible import encodable
from tui_agent.loop.messages import Image, UserMessage
from tui_agent.terminal.steering import Steering


class Enclosures(Struct):
    """Text and pictures from an editor, a hook or an MCP server."""

    texts: list[str] = []
    images: list[Image] = []
    files: list[str] = []  # that are among these whole, so that a mention need not attach them

    def added_to(self, message: UserMessage) -> UserMessage:
        attached = "\n".join(filter(None, (message.attached, *self.texts)))
        images = (*message.images, *self.images)
        return replace(message, attached=encodable(attached), images=images)


class QueuedMessage(Struct, eq=False, frozen=True):
    text: str
    piped: str = ""
    enclosures: Enclosures = field(default_factory=Enclosures)


class Inbox:
    """The user's messages and the app's news. A message also cuts short the waits on sessions."""

    def __init__(self) -> None:
        self.messages: list[QueuedMessage] = []
        self.steering = Steering(lambda: bool(self.messages))
        self._news: list[str] = []

    def put(self, message: QueuedMessage) -> None:
        self.messages.append(message)
        self.steering.end_windows()

    def remove(self, message: QueuedMessage) -> bool:
        """Takes a message out. False if the user has already taken it back."""
        if message not in self.messages:
            return False
        self.messages.remove(message)
        return True

    def take_back(self) -> list[str]:
        """Takes every message out, and gives their texts."""
        texts = [message.text for message in self.messages]
        self.messages.clear()
        return texts

    def tell(self, *news: str) -> None:
        self._news += news

    def retract(self, news: str) -> None:
        """Drops news that no longer holds."""
        self._news = [text for text in self._news if text != news]

    def take_news(self) -> list[str]:
        news = self._news
        self._news = []
        return news
