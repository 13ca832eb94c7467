"""The question about a host, and a session's row, in the app."""

import pytest

from tests.network.rig import LONG, free_port
from tests.support.helpers import need, need_sandbox, runs, until
from tests.support.screens import using

pytestmark = pytest.mark.slow


@pytest.fixture(autouse=True)
def _names(internet, site):
    need_sandbox()
    need("curl")
    internet.add(site.port, "a.test", "b.test")


async def test_one_key_allows_an_installs_hosts_and_a_servers_address_is_shown(workspace):
    port = free_port()
    serve = runs(
        f"python -m http.server {port} -b 127.0.0.1", wait_for="Serving", yield_time_ms=LONG
    )
    install = runs("curl -s a.test b.test", yield_time_ms=LONG)
    replies = (serve, install, "Installed.", "Again.")
    async with using(workspace, *replies, mode="auto", size=(160, 40)) as user:
        await user.send("go")
        await user.sees("to connect to a.test?", "any host for this command", "wants a.test")
        await until(lambda: user.main_view.approvals.view.has_focus)
        await user.press("c")
        await user.sees("Installed.", "Session 2 also reached b.test.", "a.test, b.test · exit 0")
        await user.sees(f"http://localhost:{port}")
        await user.ask()
    sent = "\n".join(message.text for message in user.gateway.requests[-1].messages)
    assert sent.count(f"the user can open port {port} at http://localhost:{port}") == 1
