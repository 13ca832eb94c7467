"""`fetch` reads pages from a server of the test's own."""

import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from tests.models.proxies import NAME, relay, self_signed
from tests.support.agents import driving
from tests.support.helpers import does, write
from tests.support.playing import playing
from tui_agent.network import access
from tui_agent.tools import fetch

pytestmark = pytest.mark.slow

PAGE = """<html><head><meta charset="windows-1252"><style>p {}</style></head><body>
<h1>Café</h1><script>track()</script><p>See <a href="../api">the_api</a>.</p>
<pre>x = 1</pre><img src="data:image/png;base64,QUJD"></body></html>""".encode("cp1252")


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.hosts.append(self.headers["Host"])
        status, headers, body = self.server.pages.get(self.path, (404, {}, b""))
        self.send_response(status)
        for name, value in {**headers, "Content-Length": len(body)}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


@pytest.fixture
def site(monkeypatch):
    """A server on loopback, to which every name resolves as if it were far away."""
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.port = server.server_address[1]
        server.url = f"http://docs.test:{server.port}"
        server.hosts = []
        server.pages = {
            "/guide/page": (200, {"Content-Type": "text/html"}, PAGE),
            "/data": (200, {"Content-Type": "application/json"}, '{"a": "é"}'.encode()),
            "/zip": (200, {"Content-Type": "application/zip"}, b"PK"),
            "/away": (302, {"Location": f"http://other.test:{server.port}/data"}, b""),
            "/loop": (302, {"Location": "/loop"}, b""),
            "/file": (302, {"Location": "file:///absent"}, b""),
        }

        async def resolve(_host):
            return ["127.0.0.1"]

        monkeypatch.setattr(access, "resolve", resolve)
        monkeypatch.setattr(access, "local_kind", lambda _addresses: None)
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


async def fetched(workspace, url, **options):
    async with driving(workspace, f"<eval>fetch({url!r})</eval>", "Done.", **options) as driver:
        await driver.say()
    return driver


async def test_a_page_comes_as_markdown(workspace, site):
    driver = await fetched(workspace, f"{site.url}/guide/page")
    expected = f"# Café\n\nSee [the_api]({site.url}/api).\n\n```\nx = 1\n```"
    assert driver.scripts[0].output.strip() == expected


async def test_the_checked_address_is_asked_for_the_page_by_name(workspace, site, monkeypatch):
    monkeypatch.setenv("HTTP_PROXY", site.url)
    monkeypatch.setenv("NO_PROXY", "docs.test")
    driver = await fetched(workspace, f"{site.url}/data")
    assert driver.scripts[0].output == '{"a": "é"}\n'
    assert site.hosts == [f"docs.test:{site.port}"]


@pytest.fixture
async def tls_port(site, home, monkeypatch):
    """The site behind TLS, with a trusted certificate for NAME and for its address."""
    certificate, context = self_signed(home)
    monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
    async with relay(site.port, tls=context) as (port, _):
        yield port


async def test_a_page_comes_over_https(workspace, site, tls_port):
    driver = await fetched(workspace, f"https://{NAME}:{tls_port}/data")
    assert driver.scripts[0].output == '{"a": "é"}\n'
    assert site.hosts == [f"{NAME}:{tls_port}"]


async def test_the_certificate_must_be_for_the_name_and_not_its_address(workspace, site, tls_port):
    driver = await fetched(workspace, f"https://docs.test:{tls_port}/data")
    assert "is not trusted" in driver.scripts[0].error
    assert site.hosts == []


async def test_each_host_of_a_redirect_needs_its_own_approval(workspace, site):
    answers = ["once", "once", "no"]  # the script, and then the two hosts
    driver = await fetched(workspace, f"{site.url}/away", mode="ask", answers=answers)
    questions = [str(approval.question) for approval in driver.asked]
    assert "docs.test" in questions[1] and "other.test" in questions[2]
    assert site.hosts == [f"docs.test:{site.port}"]
    assert "was refused" in driver.scripts[0].error


async def test_a_failure_names_its_cause(workspace, site, monkeypatch):
    cases = [
        ("/absent", "answered 404 Not Found"),
        ("/zip", "application/zip, which is not text"),
        ("/loop", "more than 10 redirects"),
        ("/file", "starts with http:// or https://"),
        ("/guide/page", "over the limit of 100 bytes"),
    ]
    monkeypatch.setattr(fetch, "LARGEST_PAGE", 100)
    async with playing(workspace) as model:
        for path, words in cases:
            assert words in await model.script(f"fetch({site.url + path!r})")


async def test_a_subagent_with_no_scripts_can_fetch_if_its_role_says_so(workspace, site):
    role = "---\ndescription: Reads pages\ntools: WebFetch\n---\nRead."
    write(workspace, {".claude/agents/reader.md": role})
    replies = ("<eval>agent('go', name='reader')</eval>", does("fetch", url=f"{site.url}/data"))
    async with driving(workspace, *replies, "report", "done") as driver:
        await driver.say()
    assert "fetch" in [tool.name for tool in driver.requests[1].tools]
    assert '{"a": "é"}' in driver.sent(2)
