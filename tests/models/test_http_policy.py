import asyncio
import gzip
import os
import shutil
import ssl
import subprocess
import sys
from urllib.parse import urlsplit

import pytest

from tests.models.proxies import NAME, http_connect, relay, self_signed, socks5
from tests.models.support import ask_once, configured, connected
from tests.support.helpers import need, need_sandbox
from tests.support.server import Raw
from tui_agent import Request, UserMessage
from tui_agent.base.errors import GatewayError, HttpError
from tui_agent.base.http import client as http_policy
from tui_agent.base.http.proxies import proxy_for

PROXY = "http://127.0.0.1:1"


@pytest.fixture
async def secure(server, home):
    """The model server behind TLS, with a certificate that nobody trusts: its port and file."""
    server.fallback = "hello"
    file, context = self_signed(home)
    async with relay(urlsplit(server.url).port, tls=context) as (port, _):
        yield port, file


def at(url):
    return configured(f'[providers.work]\nbase_url = "{url}/v1"')


async def test_ssl_cert_file_is_trusted_on_loopback_too(secure, monkeypatch):
    port, file = secure
    monkeypatch.setenv("SSL_CERT_FILE", str(file))
    assert await ask_once("work/m", at(f"https://127.0.0.1:{port}")) == "hello"


@pytest.mark.slow
async def test_an_authority_in_the_systems_store_is_trusted(secure):
    """bubblewrap stands a store with the test's authority in for the system's."""
    need_sandbox()
    need("bwrap")
    port, file = secure
    store = ssl.get_default_verify_paths().cafile
    if store is None:
        pytest.skip("this system keeps its authorities in no single file")
    bwrap = [shutil.which("bwrap"), "--dev-bind", "/", "/", "--ro-bind", file]
    url = f"https://127.0.0.1:{port}/v1/models"
    ask = (
        "import asyncio; from tui_agent.base.http.client import request; "
        f"print(asyncio.run(request('GET', '{url}', max_bytes=99)).status)"
    )
    command = [*bwrap, os.path.realpath(store), sys.executable, "-c", ask]
    done = await asyncio.to_thread(subprocess.run, command, capture_output=True)
    assert done.stdout == b"200\n", done.stderr


async def test_an_untrusted_certificate_is_named_and_not_retried(secure):
    port, _ = secure
    async with connected("work/m", at(f"https://127.0.0.1:{port}")) as model:
        with pytest.raises(GatewayError, match=r"not trusted \(self.signed.*SSL_CERT_FILE"):
            await anext(model.stream(Request("", [UserMessage("hi")])))


async def test_a_certificate_file_that_is_missing_is_named(secure, monkeypatch, home):
    monkeypatch.setenv("SSL_CERT_FILE", f"{home}/gone.pem")
    with pytest.raises(GatewayError, match=r"Cannot read certificates from .*gone.pem"):
        await ask_once("work/m", at(f"https://127.0.0.1:{secure[0]}"))


@pytest.mark.parametrize(
    ("variable", "scheme", "handshake"),
    [
        ("HTTPS_PROXY", "http://", http_connect),
        ("https_proxy", "", http_connect),
        ("ALL_PROXY", "socks5://", socks5),
        ("ALL_PROXY", "socks5h://", socks5),
        ("all_proxy", "socks://", socks5),
    ],
)
async def test_a_proxy_is_used(variable, scheme, handshake, secure, monkeypatch):
    port, file = secure
    monkeypatch.setenv("SSL_CERT_FILE", str(file))
    async with relay(port, handshake) as (proxy_port, targets):
        monkeypatch.setenv(variable, f"{scheme}127.0.0.1:{proxy_port}")
        assert await ask_once("work/m", at(f"https://{NAME}")) == "hello"
    assert set(targets) == {f"{NAME}:443"}


@pytest.mark.slow
@pytest.mark.parametrize(("scheme", "handshake"), [("http", http_connect), ("socks", socks5)])
async def test_an_mcp_client_takes_the_same_proxy_and_certificates(
    scheme, handshake, secure, monkeypatch
):
    import httpx2

    async def status():
        async with httpx2.AsyncClient(**http_policy.client_options(httpx2)) as client:
            return (await client.get(f"https://{NAME}/v1/models")).status_code

    port, file = secure
    async with relay(port, handshake) as (proxy_port, _):
        monkeypatch.setenv("ALL_PROXY", f"{scheme}://127.0.0.1:{proxy_port}")
        with pytest.raises(HttpError, match="is not trusted"):
            await status()
        monkeypatch.setenv("SSL_CERT_FILE", str(file))
        assert await status() == 200


async def test_loopback_never_goes_through_a_proxy(server, monkeypatch):
    server.fallback = "direct"
    async with relay(urlsplit(server.url).port, socks5) as (proxy_port, targets):
        monkeypatch.setenv("ALL_PROXY", f"socks5://127.0.0.1:{proxy_port}")
        assert await ask_once("work/m", at(server.root)) == "direct"
    assert targets == []


@pytest.mark.parametrize(
    "host", ["localhost", "LOCALHOST.", "app.localhost", "127.9.9.9", "[::1]", "0.0.0.0"]
)
def test_every_name_of_loopback_is_exempt(host, monkeypatch):
    monkeypatch.setenv("ALL_PROXY", PROXY)
    assert proxy_for(f"http://{host}:8080/v1") is None


@pytest.mark.parametrize(
    ("no_proxy", "url", "exempt"),
    [
        ("*", "https://a.test", True),
        ("other.test, a.test", "https://api.a.test", True),
        (".a.test", "https://a.test", True),
        ("*.A.test", "https://api.a.test", True),
        ("a.test", "https://nota.test", False),
        ("a.test:443", "https://a.test", True),
        ("a.test:8443", "https://a.test", False),
        ("10.0.0.0/8", "http://10.1.2.3:8000", True),
        ("10.0.0.0/8", "http://11.1.2.3", False),
        ("fd00::/8", "http://[fd00::1]", True),
        ("[,:x,.", "https://a.test", False),
    ],
)
def test_no_proxy_is_read_as_curl_reads_it(no_proxy, url, exempt, monkeypatch):
    monkeypatch.setenv("ALL_PROXY", PROXY)
    monkeypatch.setenv("NO_PROXY", no_proxy)
    assert proxy_for(url) == (None if exempt else PROXY)


async def test_a_proxy_of_an_unknown_kind_is_named(server, monkeypatch):
    monkeypatch.setenv("ALL_PROXY", server.root.replace("http", "socks4"))
    with pytest.raises(HttpError, match="ALL_PROXY cannot be used") as caught:
        await http_policy.request("GET", f"http://{NAME}", max_bytes=10)
    assert not caught.value.retryable


async def test_a_proxy_that_fails_is_named_without_its_password(server, monkeypatch):
    async def refuse(reader, writer):
        await reader.readuntil(b"\r\n\r\n")
        writer.write(b"HTTP/1.1 407 Proxy Authentication Required\r\nContent-Length: 0\r\n\r\n")

    async with relay(urlsplit(server.url).port, refuse) as (port, _):
        monkeypatch.setenv("HTTPS_PROXY", f"http://me:secret@127.0.0.1:{port}")
        with pytest.raises(HttpError, match=rf"the proxy 127.0.0.1:{port} \(407") as caught:
            await http_policy.request("GET", f"https://{NAME}", max_bytes=10)
    assert "secret" not in str(caught.value) and not caught.value.retryable


@pytest.mark.parametrize("answer", [b"", b"HTTP/1.1 400 Bad Request"], ids=["silent", "http"])
async def test_a_proxy_that_does_not_speak_socks_is_named(answer, server, monkeypatch):
    async def misunderstand(reader, writer):
        writer.write(answer)
        await asyncio.Future()

    monkeypatch.setattr(http_policy, "CONNECT_SECONDS", 0.2)
    async with relay(urlsplit(server.url).port, misunderstand) as (port, _):
        monkeypatch.setenv("ALL_PROXY", f"socks5://127.0.0.1:{port}")
        with pytest.raises(HttpError, match=f"through the proxy 127.0.0.1:{port}"):
            await http_policy.request("GET", f"http://{NAME}", max_bytes=10)


async def test_https_to_a_plain_server_is_named():
    async def answer_in_plain(reader, writer):
        writer.write(b"HTTP/1.1 400 Bad Request\r\n\r\n")
        await asyncio.Future()

    async with relay(None, answer_in_plain) as (port, _):
        with pytest.raises(HttpError, match="does not speak TLS") as caught:
            await http_policy.request("GET", f"https://127.0.0.1:{port}", max_bytes=10)
    assert not caught.value.retryable


@pytest.mark.parametrize("url", ["http://127.0.0.1:99999", "http://[::1", "nonsense"])
async def test_a_url_that_cannot_be_used_is_named(url):
    with pytest.raises(HttpError, match="Check the URL"):
        await http_policy.request("GET", url, max_bytes=10)


@pytest.mark.parametrize(
    "reply",
    [
        Raw(b"x" * 1001, hang=True),
        Raw(gzip.compress(bytes(10**5)), 200, {"Content-Encoding": "gzip"}),
    ],
    ids=["endless", "packed"],
)
async def test_an_answer_past_its_size_limit_is_refused(reply, server):
    server.replies = [reply]
    with pytest.raises(HttpError, match="over the limit of 1,000 bytes"):
        await http_policy.request("POST", server.url, json={}, max_bytes=1000)


async def test_an_answer_that_never_ends_is_given_up(server):
    server.replies = [Raw(b"x", hang=True)]
    with pytest.raises(HttpError, match=r"0.2 seconds"):
        await http_policy.request("POST", server.url, json={}, max_bytes=1000, seconds=0.2)


async def test_an_answer_that_is_packed_twice_is_never_unpacked(server):
    body = gzip.compress(gzip.compress(b"x"))
    server.replies = [Raw(body, 200, {"Content-Encoding": "gzip, gzip"})]
    with pytest.raises(HttpError, match="packed its answer"):
        await http_policy.request("POST", server.url, json={}, max_bytes=1000)
