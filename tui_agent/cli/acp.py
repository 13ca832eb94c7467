"""`tui-agent acp`: serves an editor on stdin and stdout."""

import asyncio
import contextlib
import os
import stat

from tui_agent.acp.agent import serve
from tui_agent.agent.flags import Flags
from tui_agent.agent.options import launch_options
from tui_agent.base import collector, installation
from tui_agent.base.errors import ConfigError
from tui_agent.base.tasks import on_ending_signal


def serve_editor(flags: Flags) -> int:
    """Returns when the editor closes its end, or sends a signal, and all processes have ended."""
    options = launch_options(flags)
    if options.latest or options.resume is not None:
        raise ConfigError("The editor chooses the conversation. Leave out --continue and --resume.")
    for descriptor in (0, 1):
        mode = os.fstat(descriptor).st_mode
        if not (stat.S_ISFIFO(mode) or stat.S_ISSOCK(mode)):
            raise ConfigError(
                "`tui-agent acp` talks to an editor through pipes. Have the editor start it."
            )
    collector.settle()
    with installation.kept_as_it_is():
        asyncio.run(_serve_until_signal(flags))
    return 0


async def _serve_until_signal(flags: Flags) -> None:
    serving = asyncio.create_task(serve(lambda: launch_options(flags)))

    def stop(_: int) -> None:
        if not serving.cancelling():  # a second signal must not cut the tidying short
            serving.cancel()

    on_ending_signal(stop)
    with contextlib.suppress(asyncio.CancelledError):
        await serving
