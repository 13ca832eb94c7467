"""Real commands in a real sandbox, reaching a server of the test's through the proxy."""

import asyncio
import base64
import hashlib
import random
import socket

import pytest

from tests.network.rig import free_port
from tests.support.helpers import until
from tui_agent.network.streams import Room, Stream, connect, join

TUNNEL = "curl -sS --proxytunnel"


@pytest.fixture(autouse=True)
def _names(internet, site):
    internet.add(site.port, "a.test", "b.test", "c.test")


def pending():
    return asyncio.get_running_loop().create_future()


@pytest.mark.parametrize("curl", ["curl -sS", TUNNEL])
@pytest.mark.parametrize("private", [True, False])
async def test_a_listed_host_is_reached_unasked(box, curl, private):
    async with box(allow=["*.test"], private=private) as sandbox:
        assert (await sandbox.run(f"{curl} http://a.test/")).output == "hello"
        assert sandbox.sessions.find(1).traffic.hosts == ["a.test"]
    assert sandbox.user.asked == []


@pytest.mark.parametrize("private", [True, False])
async def test_an_answer_lasts_for_its_command_alone(box, private):
    twice = "curl -s a.test; curl -s a.test:8080"
    async with box("host", "no", private=private) as sandbox:
        assert (await sandbox.run(twice)).output == "hellohello"
        assert (await sandbox.run("curl -sf a.test")).exit_code == 22
    assert sandbox.user.asked == [("a.test", twice), ("a.test", "curl -sf a.test")]


async def test_any_host_covers_the_rest_of_the_command(box):
    async with box("any host") as sandbox:
        assert (await sandbox.run("curl -s a.test b.test c.test")).output == "hello" * 3
        assert sandbox.sessions.find(1).traffic.hosts == ["a.test", "b.test", "c.test"]
    assert sandbox.user.hosts == ["a.test"] and sandbox.user.announced == ["b.test", "c.test"]


async def test_any_host_does_not_cover_another_live_command(box):
    async with box("any host") as sandbox:
        await sandbox.run("curl -s a.test; cat")
        assert "b.test was refused" in (await sandbox.run("curl -s b.test")).output


async def test_each_request_on_a_kept_connection_is_judged(box, site):
    async with box(allow=["a.test"]) as sandbox:
        result = await sandbox.run("curl -s a.test b.test")
    assert result.output.startswith("hellob.test was refused") and len(site.requests) == 1


async def test_a_refusal_is_asked_once_and_told_to_the_model(box, site):
    async with box("no") as sandbox:
        result = await sandbox.run(f"{TUNNEL} a.test; {TUNNEL} a.test")
    assert result.notes == ("a.test was refused. The user denied this.",)
    assert sandbox.user.hosts == ["a.test"] and site.requests == []


@pytest.mark.slow
async def test_the_call_waits_past_its_window_while_the_user_is_asked(box, workspace):
    answer = pending()
    async with box(answer) as sandbox:
        await sandbox.run("read; curl -s a.test")
        sandbox.sessions.find(1).send(b"\n")
        await until(lambda: sandbox.user.asked)
        call = asyncio.create_task(sandbox.sessions.write_stdin(1, yield_time_ms=0))
        await sandbox.run("sleep 0.1")
        assert not call.done()
        answer.set_result("host")
        await call
        await until(lambda: not sandbox.sessions.find(1).live)
        assert sandbox.sessions.find(1).exit_code == 0


@pytest.mark.slow
async def test_a_client_that_gives_up_and_tries_again_is_one_question(box, workspace):
    answer = pending()
    async with box(answer) as sandbox:
        cmd = "curl -s -m 0.3 a.test; touch retrying; curl -s a.test"
        call = asyncio.create_task(sandbox.run(cmd))
        await until((workspace / "retrying").exists)
        answer.set_result("host")
        assert (await call).output == "hello"
    assert sandbox.user.hosts == ["a.test"]


@pytest.mark.slow
async def test_the_question_is_withdrawn_when_its_command_ends(box):
    async with box(pending()) as sandbox:
        call = asyncio.create_task(sandbox.run("curl -s a.test"))
        await until(lambda: sandbox.user.asked)
        await sandbox.sessions.find(1).kill()
        await call
        assert await until(lambda: sandbox.user.withdrawn) == ["a.test"]


async def test_a_background_job_asks_in_its_commands_name(box, workspace):
    cmd = "(until [ -e go ]; do sleep 0.01; done; curl -s a.test -o page) &"
    async with box("host") as sandbox:
        await sandbox.run(cmd)
        (workspace / "go").touch()
        await until((workspace / "page").exists)
    assert sandbox.user.asked == [("a.test", cmd)]


async def test_a_daemon_asks_in_its_own_name(box, workspace):
    job = "until [ -e go ]; do sleep 0.01; done; curl -s a.test -o page"
    async with box("host") as sandbox:
        await sandbox.run(f"setsid --fork sh -c '{job}'")
        (workspace / "go").touch()
        await until((workspace / "page").exists)
    assert sandbox.user.asked[0][1].startswith("curl (process ")


async def test_the_server_gets_the_allowed_host_and_no_proxy_header(box, site):
    async with box(allow=["a.test"]) as sandbox:
        await sandbox.run("curl -s -H 'Host: b.test' -U me:pw 'a.test:81/?q=1'")
    ((path, headers),) = site.requests
    assert (path, headers.get_all("Host")) == ("/?q=1", ["a.test:81"])
    assert not any(name.lower().startswith("proxy") for name in headers)


@pytest.mark.parametrize("curl", ["curl -sS", TUNNEL])
async def test_large_bodies_pass_whole_both_ways(box, site, curl):
    site.pages["/big"] = random.Random(0).randbytes(5_000_000)
    async with box(allow=["a.test"]) as sandbox:
        result = await sandbox.run(
            f"{curl} a.test/big -o big; sha1sum < big; {curl} --data-binary @big a.test"
        )
    assert result.output == f"{hashlib.sha1(site.pages['/big']).hexdigest()}  -\ngot 5000000"


async def test_a_refused_upload_still_gets_its_answer(box):
    async with box() as sandbox:
        cmd = "head -c 5000000 /dev/zero | curl -sS -H Expect: --data-binary @- a.test"
        assert (await sandbox.run(cmd)).output.startswith("a.test was refused")


async def test_a_host_that_is_down_or_unknown_is_named(box, internet):
    internet.add(free_port(), "down.test")
    async with box(allow=["*.test"]) as sandbox:
        result = await sandbox.run(f"{TUNNEL} down.test; {TUNNEL} unknown.test")
    assert result.notes == (
        "Cannot connect to down.test: Connection refused.",
        "Cannot find unknown.test: Name or service not known.",
    )


async def test_what_is_no_proxy_request_gets_an_explanation(box):
    heads = (
        "GET / HTTP/1.1",
        "nonsense",
        "CONNECT a.test:0 HTTP/1.1",
        r"CONNECT \033[m:1 HTTP/1.1",
    )
    async with box() as sandbox:
        for head in heads:
            send = rf"printf '{head}\r\n\r\n' >&3"
            cmd = f"exec 3<>/dev/tcp/127.0.0.1/${{http_proxy##*:}}; {send}; cat <&3"
            assert "400 Bad Request" in (await sandbox.run(cmd)).output
    assert sandbox.user.asked == []


async def test_lines_may_end_in_a_bare_lf(box, internet):
    async def reply(client):
        await client.read_head()
        await client.send(b"HTTP/1.0 200 OK\nConnection: keep-alive\n\nhello")
        await client.reader.read()

    listener = socket.create_server(("127.0.0.1", 0))
    internet.add(listener.getsockname()[1], "lf.test")
    serving = asyncio.create_task(Room().serve(listener, reply))
    send = r"printf 'GET http://lf.test/ HTTP/1.1\nAccept: */*\n\n' >&3"
    cmd = f"exec 3<>/dev/tcp/127.0.0.1/${{http_proxy##*:}}; {send}; head -c 43 <&3 | tr -d '\\r'"
    async with box(allow=["lf.test"]) as sandbox:
        assert (await sandbox.run(cmd)).output == "HTTP/1.0 200 OK\nConnection: close\n\nhello"
    serving.cancel()


async def test_the_shared_port_serves_no_process_outside_the_sandbox(box, site):
    async with box(allow=["a.test"], private=False) as sandbox:
        await sandbox.run("true")
        reader, writer = await asyncio.open_connection("127.0.0.1", sandbox.network.shared_port())
        assert await reader.read() == b""
        writer.close()


async def test_a_new_keeper_gets_a_new_proxy(box):
    async with box(allow=["a.test"]) as sandbox:
        await sandbox.run("true")
        await sandbox.launch.keeper.aclose()
        assert (await sandbox.run("curl -s a.test")).output == "hello"


class UsersProxy:
    """An HTTP or SOCKS 5 proxy that sends everything to one server, and keeps what it was told."""

    def __init__(self, port):
        self.told = []
        self._port = port

    async def http(self, client):
        head = await client.reader.readuntil(b"\r\n\r\n")
        self.told.append(head)
        if head.startswith(b"CONNECT"):
            await client.send(b"HTTP/1.1 200 OK\r\n\r\n")
            await self._relay(client, b"")
        else:
            await self._relay(client, head.replace(b"http://inner.test", b""))

    async def socks(self, client):
        for reply in (b"\5\2", b"\1\0", b"\5\0\0\1" + bytes(6)):
            self.told.append(await client.reader.read(512))
            await client.send(reply)
        await self._relay(client, b"")

    async def _relay(self, client, first):
        with await Stream.over(await connect(["127.0.0.1"], self._port)) as server:
            await server.send(first)
            await join(client, server)


@pytest.mark.parametrize(
    ("scheme", "curl", "expected"),
    [
        ("http", "curl -sS", [b"GET http://inner.test/ HTTP/1.1", base64.b64encode(b"me:p@ss")]),
        ("http", TUNNEL, [b"CONNECT inner.test:80 HTTP/1.1", base64.b64encode(b"me:p@ss")]),
        ("socks", TUNNEL, [b"\2me\4p@ss", b"\3\x0ainner.test\0\x50"]),
    ],
)
async def test_the_users_own_proxy_is_the_next_hop(
    box, site, internet, monkeypatch, scheme, curl, expected
):
    proxy = UsersProxy(site.port)
    listener = socket.create_server(("127.0.0.1", 0))
    port = listener.getsockname()[1]
    internet.add_local(port)
    serving = asyncio.create_task(Room().serve(listener, getattr(proxy, scheme)))
    monkeypatch.setenv("ALL_PROXY", f"{scheme}://me:p%40ss@127.0.0.1:{port}")
    async with box(allow=["inner.test"]) as sandbox:
        result = await sandbox.run(f"{curl} inner.test; env | grep -c p%40ss")
    serving.cancel()
    assert result.output == "hello0\n"
    assert all(words in b"".join(proxy.told) for words in expected)
