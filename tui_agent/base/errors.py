"""The errors that we expect. Each message names the cause and the mend, and is fit to show."""


class AgentError(Exception):
    """Something went wrong that the user or the model can mend."""

    exit_code = 1  # of a command that it ends


class ConfigError(AgentError):
    """Wrong usage or config."""

    exit_code = 2


class StoreError(AgentError):
    """A conversation could not be read or stored."""


class ToolError(AgentError):
    """A tool could not do what it was asked. The message becomes the call's result."""


class DeniedError(ToolError):
    """The mode or the user forbade an action."""


class UnmetError(AgentError):
    """A turn must end although what was asked of it does not hold."""


class GatewayError(AgentError):
    """A model request failed."""

    def __init__(
        self,
        message: str,
        *,
        retryable: bool = False,
        overflow: bool = False,
        retry_after: float | None = None,
        status: int | None = None,
    ) -> None:
        super().__init__(message)
        self.retryable = retryable
        self.overflow = overflow
        self.retry_after = retry_after
        self.status = status


class HttpError(AgentError):
    """A request failed before its whole answer arrived."""

    def __init__(self, message: str, *, retryable: bool = False) -> None:
        super().__init__(message)
        self.retryable = retryable
