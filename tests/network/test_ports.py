"""Servers in the sandbox that the user opens, and the user's servers that the sandbox reaches."""

import asyncio
import socket

import pytest

from tests.network.rig import free_port
from tests.support.helpers import until
from tui_agent.network.network import PRIVATE_PROXY_PORT

pytestmark = pytest.mark.slow

# It greets, as a database does, and then echoes. So bytes must flow both ways, as on a WebSocket.
SERVER = """
import socket, sys, threading
def talk(peer):
    peer.sendall(b"hi\\n")
    while data := peer.recv(4096):
        peer.sendall(data)
    peer.sendall(b"bye\\n")
    peer.close()
def serve(listener):
    while True:
        threading.Thread(target=talk, args=(listener.accept()[0],)).start()
for address in sys.argv[1:]:
    host, _, port = address.rpartition(":")
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    listener = socket.create_server((host, int(port)), family=family)
    threading.Thread(target=serve, args=(listener,)).start()
print("up", flush=True)
"""


@pytest.fixture(autouse=True)
def _server(workspace):
    (workspace / "server.py").write_text(SERVER)


async def start(sandbox, *addresses, suffix=""):
    """Starts the server, and gives its session once all its ports are forwarded."""
    await sandbox.run(f"python -S server.py {' '.join(addresses)} {suffix}", wait_for="up")
    session = sandbox.sessions.find(max(sandbox.sessions.sessions))
    await until(lambda: len(session.traffic.urls) == len(addresses))
    return session


def outside_port(session, port):
    return int(session.traffic.urls[port].removeprefix("http://localhost:"))


async def converse(port):
    reader, writer = await asyncio.open_connection("127.0.0.1", port)
    heard = await reader.readline()
    writer.write(b"ping\n")
    heard += await reader.readline()
    writer.write_eof()
    heard += await reader.read()
    writer.close()
    return heard


def is_free(address, port):
    try:
        socket.create_server((address, port)).close()
    except OSError:
        return False
    return True


async def test_a_server_is_forwarded_to_the_same_port_until_its_session_ends(box):
    port = free_port()
    async with box() as sandbox:
        session = await start(sandbox, f"0.0.0.0:{port}")
        assert session.traffic.urls == {port: f"http://localhost:{port}"}
        assert await converse(port) == b"hi\nping\nbye\n"
        assert is_free("127.0.0.2", port)  # it listens on 127.0.0.1 alone
        told = [(await sandbox.sessions.write_stdin(1, yield_time_ms=0)).notes for _ in range(2)]
        assert told == [(f"the user can open port {port} at http://localhost:{port}",), ()]
        await sandbox.sessions.kill_session(session.id)
        assert session.traffic.urls == {} and is_free("127.0.0.1", port)


def has_ipv6():
    try:
        socket.create_server(("::1", 0), family=socket.AF_INET6).close()
    except OSError:
        return False
    return True


async def test_any_loopback_address_is_forwarded_but_to_no_taken_or_reserved_port(box, site):
    reserved = free_port()
    addresses = [f"127.0.0.1:{site.port}", f"127.0.0.2:{reserved}"]
    if has_ipv6():
        addresses.append("::1:0")
    async with box(reserved_ports=lambda: [reserved]) as sandbox:
        session = await start(sandbox, *addresses)
        for port in session.traffic.urls:
            assert await converse(outside_port(session, port)) == b"hi\nping\nbye\n"
        assert all(outside_port(session, port) != port for port in (site.port, reserved))
        assert is_free("127.0.0.1", reserved)


async def test_a_background_server_is_forwarded_until_it_is_killed_unless_that_is_off(box):
    unseen, port = free_port(), free_port()
    async with box(forward_ports=False) as off, box() as sandbox:
        await off.run(f"python -S server.py 127.0.0.1:{unseen}", wait_for="up")
        session = await start(sandbox, f"127.0.0.1:{port}", suffix="&")
        # By now the first would have been forwarded too.
        assert off.sessions.find(1).traffic.urls == {} and is_free("127.0.0.1", unseen)
        assert not session.live and await converse(port) == b"hi\nping\nbye\n"
        await sandbox.sessions.kill_session(session.id)
        await until(lambda: not session.traffic.urls)


async def test_a_server_that_reloads_keeps_its_address(box, site):
    again = f"; python -S server.py 127.0.0.1:{site.port}"
    async with box() as sandbox:
        await sandbox.run(
            f"trap : INT; python -S server.py 127.0.0.1:{site.port}{again}", wait_for="up"
        )
        session = sandbox.sessions.find(1)
        await until(lambda: session.traffic.urls)
        before = outside_port(session, site.port)
        await sandbox.sessions.write_stdin(1, "\x03", wait_for="^up", yield_time_ms=60_000)
        assert await converse(before) == b"hi\nping\nbye\n"


async def test_only_the_listed_ports_of_the_user_are_reached(box, site):
    async with box(host_ports=[site.port]) as listed, box() as unlisted:
        assert (await listed.run(f"curl -s localhost:{site.port}")).output == "hello"
        assert (await unlisted.run(f"curl -s localhost:{site.port}")).exit_code == 7
    assert listed.user.asked == unlisted.user.asked == []


async def test_a_host_port_that_cannot_be_passed_in_is_reported(box):
    problems = []
    async with box(host_ports=[PRIVATE_PROXY_PORT]) as sandbox:
        sandbox.network.problems.subscribe(problems.append)
        await sandbox.run("true")
    assert f"Cannot pass port {PRIVATE_PROXY_PORT} into the sandbox" in problems[0]
