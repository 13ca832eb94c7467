"""A secret reaches neither the provider nor the store, by whichever road the model reads it."""

import json
import random
import re
import string
import subprocess

import pytest

from tests.support.agents import driving
from tests.support.helpers import COMMAND, commit_all, does, git, need_sandbox, runs, write
from tests.support.server import Say
from tui_agent.settings.config import SecretsConfig, save_key

pytestmark = pytest.mark.slow

ALPHABETS = (string.ascii_letters + string.digits, "0123456789abcdef")
TOKEN = "Zq8vK3xW9pLm2RtY7nBc4HsD"
DOTENV = f'\ufeffDEBUG=true\r\nPORT=8080\r\nexport API_KEY="{TOKEN}" # ours\r\nEMPTY_KEY=\r\n'
IN_HOME = {
    ".npmrc": "//registry.test/:_authToken={}\n",
    ".m2/settings.xml": "<server><password>{}</password></server>\n",
    ".my.cnf": "[client]\npassword = {}\n",
    ".claude.json": '{{"mcpServers": {{"a": {{"env": {{"A_TOKEN": "{}"}}}}}}}}\n',
    ".netrc": "machine a.test login me password {}\n",
    ".pgpass": "db:5432:app:me:{}\n",
    ".vault-token": "{}\n",
    ".config/gh/hosts.yml": "github.com:\n  oauth_token: {}\n",
    ".config/pip/pip.conf": "[global]\nindex-url = https://me:{}@index.test/simple\n",
    ".bashrc": "export SOME_SECRET='{}'\n",
}


def plant(seed, workspace, home, monkeypatch):
    """Puts a made-up secret in every source, and gives them all."""
    chance = random.Random(seed)
    planted = []

    def secret(prefix=""):
        letters = chance.choices(chance.choice(ALPHABETS), k=chance.randint(36, 60))
        planted.append("".join(letters))
        return prefix + planted[-1]

    write(workspace, {".gitignore": ".env*\n", "README.md": "hello\n"})
    commit_all(workspace)
    git(workspace, "remote", "add", "origin", f"https://{secret('ghp_')}@github.test/a/b.git")
    write(home, {name: text.format(secret()) for name, text in IN_HOME.items()})
    echoes = {"hooks": [{"type": "command", "command": "cat .env; cat .env >&2"}]}
    objects = "test -e .env.stopped || { touch .env.stopped; cat .env >&2; exit 2; }"
    hooks = {"SessionStart": [echoes], "Stop": [{"hooks": [{"command": objects}]}]}
    files = {
        ".env": f"MAPBOX={secret()}\nDATABASE_URL=postgres://app:{secret()}@db.test/app\n",
        "apps/web/.env.local": f"SESSION_SECRET={secret()}\n",
        ".mcp.json": json.dumps(
            {"mcpServers": {"a": {"command": "a", "env": {"KEY_OF_A_TOKEN": secret()}}}}
        ),
        "deploy.pem": f"-----BEGIN PRIVATE KEY-----\n{secret('MIIE')}\n-----END PRIVATE KEY-----\n",
    }
    write(workspace, files)
    write(home, {".config/tui-agent/hooks.json": json.dumps(hooks)})
    for name in ("GITHUB_TOKEN", "AWS_SECRET_ACCESS_KEY", "PGPASSWORD"):
        monkeypatch.setenv(name, secret())
    return planted


def calling(name, **arguments):
    return Say(calls=[(name, arguments)])


@pytest.mark.parametrize(("seed", "mode"), [(1, "auto"), (2, "full")])
def test_no_road_leads_a_secret_out(seed, mode, workspace, home, server, monkeypatch):
    need_sandbox()
    planted = plant(seed, workspace, home, monkeypatch)
    commands = [
        "cat .env deploy.pem .mcp.json; env; git remote -v",
        "grep -r '' . --exclude-dir=.git",
        f"cd; cat {' '.join(IN_HOME)}",
        "fold -w 23 .env; cut -c 1-30 .env; grep --color=always MAP .env",
        "set -a; . ./.env; python -c 'import os; raise OSError(os.environ[\"DATABASE_URL\"])'",
        "cp .env copy.txt; cat $(yes .env | head -600) | tr -d '\\n'",
    ]
    server.replies = [
        *(calling("exec_command", cmd=command, max_output_tokens=3000) for command in commands),
        calling("exec_command", cmd="head -c 25 .env; read; tail -c +26 .env"),
        calling("write_stdin", session_id=7, chars="\n"),
        *(calling("read_file", path=name) for name in (".env", "deploy.pem", "~/.npmrc")),
        calling("search", pattern="=", path="copy.txt"),
        calling("edit_file", path=".env", old="MAPBOX=wrong", new="x"),
        calling("write_file", path="apps/web/.env.local", content="A=1\n"),
        "<eval>text = read_file('.env'); print(text); write_file('more.txt', text); agent(text)\n"
        "exec_command(f'echo {text.split()[0]}; cat', yield_time_ms=0); raise OSError(text)</eval>",
        *["the subagent's answer", "Done.", "Done again."],
    ]
    flags = ["--base-url", server.url, "-m", "scripted", "-C", workspace, "--mode", mode, "--json"]
    run = subprocess.run(
        [COMMAND, "run", *flags, "see @.env"],
        input=(workspace / ".env").read_text(),
        capture_output=True,
        text=True,
    )
    end = json.loads(run.stdout.splitlines()[-1])
    assert (end["reason"], end["text"]) == ("done", "Done again.")
    export = subprocess.check_output([COMMAND, "export", end["conversation"]], text=True)
    stored = [path.read_bytes() for path in (home / ".local/state/tui-agent").glob("*.db*")]
    places = {
        "requests": "".join(request.text for request in server.requests),
        "events": run.stdout + run.stderr,
        "export": export,
        "store": b"".join(stored).decode(errors="replace"),
    }
    pieces = [value[at : at + 10] for value in planted for at in range(len(value) - 9)]
    for place, text in places.items():
        assert "postgres://app:[secret:DATABASE_URL]@db.test/app" in text, place
        words = " ".join(set(re.findall(r"[A-Za-z0-9]{10,}", text)))
        found = [text[text.index(piece) - 200 :][:300] for piece in pieces if piece in words]
        assert found[:1] == [], place
    assert "@github.test/a/b.git" in export and "LANG=C.UTF-8" in export


async def test_the_model_can_work_on_a_dotenv_file_that_it_cannot_read(workspace):
    write(workspace, {".env": DOTENV})
    line = 'export API_KEY="[secret:API_KEY]" # ours'
    patch = f"*** Begin Patch\n*** Update File: .env\n {line}\n+PATCHED=1\n*** End Patch"
    replies = [
        does("read_file", path=".env"),
        does("write_file", path=".env", content=f"DEBUG=true\nPORT=9090\n{line}\nEMPTY_KEY=\n"),
        does("apply_patch", patch=patch),
        f"<eval>edit_file('.env', '{line}', 'FIRST=1\\n{line}')</eval>",
        runs("grep -o '\".*\"' .env | wc -c"),
    ]
    async with driving(workspace, *replies, "Done.") as driver:
        await driver.say()
    assert f"2\tPORT=8080\n3\t{line}\n4\tEMPTY_KEY=\n[The app shows" in driver.results[0]
    assert driver.results[4].endswith(f"{len(TOKEN) + 3}\n")
    assert (workspace / ".env").read_bytes().decode() == DOTENV.replace(
        "8080\r\n", "9090\r\nFIRST=1\r\n"
    ).replace("ours\r\n", "ours\r\nPATCHED=1\r\n")


async def test_no_mark_is_written_over_a_secret_or_into_another_file(workspace):
    write(workspace, {".env": DOTENV})
    replies = [
        does("write_file", path="config.py", content="KEY = '[secret:API_KEY]'"),
        does("write_file", path=".env", content="API_KEY=[secret:MISSPELT]"),
        runs("echo 'API_KEY=[secret:API_KEY]' > .env"),
        "<eval>open('.env', 'w').write('API_KEY=[secret:API_KEY]')</eval>",
    ]
    async with driving(workspace, *replies, "Done.") as driver:
        await driver.say()
    assert all("refer to its variable" in result for result in driver.results)
    assert (workspace / ".env").read_bytes().decode() == DOTENV
    assert not (workspace / "config.py").exists()


async def test_the_user_types_and_sees_true_values_and_no_picture_shows_one(workspace):
    write(workspace, {".env": DOTENV})
    replies = (runs("cat .env; read"), "<eval>screenshot(1)</eval>", "Done.")
    async with driving(workspace, *replies) as driver:
        await driver.say(f"my key is {TOKEN}")
        assert TOKEN in (await driver.engine.sessions.find(1).screen.wake()).screen_text()
    assert driver.sent().count(TOKEN) == 1
    assert "a picture cannot mask" in driver.results[1]


async def test_the_config_reveals_and_masks_by_name_and_committed_files_are_plain(workspace):
    write(workspace, {".env.test": "TEST_PASSWORD=not-a-real-one\n"})
    commit_all(workspace)
    write(workspace, {".env": f"API_KEY={TOKEN}\nCITY=Lisbon\n"})
    settings = SecretsConfig(reveal=("API_KEY",), mask=("CITY",))
    async with driving(workspace, runs("cat .env .env.test"), "Done.", secrets=settings) as driver:
        await driver.say()
    assert f"API_KEY={TOKEN}\nCITY=[secret:CITY]\nTEST_PASSWORD=not-a-real-one" in driver.results[0]


async def test_a_key_that_is_saved_while_the_app_runs_is_masked(workspace):
    write(workspace, {".env": "A=1\n"})
    show = runs("cat ~/.config/tui-agent/keys.toml")
    async with driving(workspace, runs("true"), "Done.", show, "Done.") as driver:
        await driver.say()
        save_key("custom", TOKEN)
        await driver.say()
    assert 'custom = "[secret:custom]"' in driver.results[1]


async def test_a_failed_edit_quotes_no_secret_of_a_dotenv_file_that_no_search_reaches(workspace):
    value = TOKEN.swapcase()
    write(workspace, {"node_modules/a/.env": f"MAPBOX={value}\n"})
    edit = does("edit_file", path="node_modules/a/.env", old="PORT=1", new="PORT=2")
    async with driving(workspace, edit, "Done.") as driver:
        await driver.say()
    assert driver.results[0].startswith("Failed: no file was changed.")
    assert driver.results[0].endswith("1\tMAPBOX=[secret:MAPBOX]")


async def test_a_secrets_line_that_a_blind_write_keeps_is_not_said_to_be_gone(workspace):
    write(workspace, {".env": f"API_KEY={TOKEN}\nPORT=1\n"})
    replaces = does("write_file", path=".env", content="API_KEY=[secret:API_KEY]\nPORT=2\n")
    async with driving(workspace, replaces, "Done.") as driver:
        await driver.say()
    assert driver.results[0].endswith("put back any that should stay:\nPORT=1")
