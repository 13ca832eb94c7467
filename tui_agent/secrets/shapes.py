"""Finds secrets by their shape, where their values are not known.

Each pattern begins with plain characters, which `re` finds quickly, and looks ahead a bounded way
or never goes back. So the time is linear.
"""

import re
from collections.abc import Callable, Iterator
from typing import NamedTuple
from urllib.parse import unquote

from tui_agent.secrets.heuristics import is_placeholder, is_random, is_setting, is_word


class Span(NamedTuple):
    start: int
    end: int
    name: str


# The prefixes that vendors give their tokens so that scanners can find them.
_VENDORS = [
    (name, re.compile(pattern, re.ASCII))
    for name, pattern in (
        ("github-token", r"gh[pousr]_[A-Za-z0-9]{30,255}"),
        ("github-token", r"github_pat_\w{40,255}"),
        ("gitlab-token", r"gl(?:pat|ptt|rt|dt|cbt)-[\w-]{20,255}"),
        ("aws-key", r"A[KS]IA[A-Z0-9]{16}\b"),
        ("api-key", r"sk-(?:(?:ant|proj|svcacct|admin|or)-[\w-]{20,255}|[A-Za-z0-9]{32,255})"),
        ("stripe-key", r"sk_(?:live|test)_[A-Za-z0-9]{16,255}"),
        ("stripe-key", r"rk_(?:live|test)_[A-Za-z0-9]{16,255}"),
        ("webhook-secret", r"whsec_[A-Za-z0-9+/]{24,255}"),
        ("slack-token", r"xox[abeprs]-\d[\w-]{14,255}"),
        ("slack-token", r"xapp-\d-[\w-]{20,255}"),
        ("webhook", r"hooks\.slack\.com/services/(?P<secret>[\w/]{30,255})"),
        ("webhook", r"discord\.com/api/webhooks/\d{1,30}/(?P<secret>[\w-]{40,255})"),
        ("google-key", r"AIza[\w-]{35}"),
        ("google-token", r"ya29\.[\w.-]{30,4000}"),
        ("google-secret", r"GOCSPX-[\w-]{28}"),
        ("npm-token", r"npm_[A-Za-z0-9]{36}"),
        ("pypi-token", r"pypi-Ag[\w-]{50,1000}"),
        ("rubygems-token", r"rubygems_[a-f0-9]{48}"),
        ("huggingface-token", r"hf_[A-Za-z0-9]{34}\b"),
        ("groq-key", r"gsk_[A-Za-z0-9]{40,255}"),
        ("xai-key", r"xai-[A-Za-z0-9]{40,255}"),
        ("sendgrid-key", r"SG\.[\w-]{22}\.[\w-]{43}"),
        ("shopify-token", r"shp(?:at|ca|pa|ss)_[a-fA-F0-9]{32}"),
        ("digitalocean-token", r"do[opr]_v1_[a-f0-9]{64}"),
        ("docker-token", r"dckr_pat_[\w-]{20,255}"),
        ("vault-token", r"hv[sb]\.[\w-]{24,1000}"),
        ("age-key", r"AGE-SECRET-KEY-1[A-Z0-9]{58}"),
        ("jwt", r"eyJ(?<![\w-]eyJ)[\w-]{8,}+\.eyJ[\w-]{8,}+\.[\w-]{16,}"),
    )
]
_KEY_EDGE = re.compile(r"-----(BEGIN|END) [A-Z0-9 ]{0,30}PRIVATE KEY(?: BLOCK)?-----")
# In JSON the lines of a key are parted by a backslash and an n.
_KEY_LINE = re.compile(r"(?:(?<=\\n)|(?<![\\A-Za-z0-9+/]))[A-Za-z0-9+/]{4,}+={0,2}")
_FULL_KEY_LINE = 40
_LONGEST_KEY = 8192
_LONGEST_GUTTER = 200  # between two lines of a key: a line number, a file's name, an indent
_USER_IN_URL = re.compile(r"://([^\s/:@\"'<>\[]{0,200}+)(?::([^\s/:\"'<>]{1,200}))?@(?=[\w\[])")
_ASSIGNED = re.compile(
    r"[=:>][ \t]{0,20}\\?[\"']?(?:(?:Bearer|Basic|[Tt]oken) )?"
    r"([A-Za-z0-9+/_][A-Za-z0-9+/_.~-]{19,}+={0,2})(?![(\[])"
)
_NAME_IN_CODE = re.compile(r"[A-Za-z_]\w{0,18}(?:\.\w+)+|\w{0,40}(?:[A-Z][a-z]{2,}){2}")
_NAME_BEFORE = re.compile(r"[ \t=]{0,20}\]?[\"']?\\?([\w.-]{2,60})")  # for reversed text


def find_shapes(text: str, is_secret_name: Callable[[str], bool]) -> Iterator[Span]:
    """Yields what looks like a secret. Spans may overlap, and the earlier has the better name."""
    yield from _assigned(text, is_secret_name)
    yield from _vendors_tokens(text)
    yield from _private_keys(text)
    for span in passwords_in_urls(text):
        password = text[span.start : span.end]
        # Manuals and tests are full of such as `postgres:postgres@` and `user:pass@`.
        if len(password) >= 6 and not is_word(re.sub(r"[_ -]", "", unquote(password))):
            yield span


def passwords_in_urls(text: str) -> Iterator[Span]:
    """Yields each password in a URL, and each token that stands in a user's place."""
    for found in _USER_IN_URL.finditer(text):
        user, password = found.groups()
        if password and not is_setting(password):
            yield Span(*found.span(2), "password")
        if len(user) >= 20 and is_random(user):
            yield Span(*found.span(1), "token")


def _assigned(text: str, is_secret_name: Callable[[str], bool]) -> Iterator[Span]:
    """Yields each long random value that is given to a secret-like name."""
    for found in _ASSIGNED.finditer(text):
        before = text[max(found.start() - 90, 0) : found.start()]
        if backwards := _NAME_BEFORE.match(before[::-1]):
            name = backwards[1][::-1].rpartition(".")[2].lstrip("-")
            value = found[1].rstrip(".")
            is_code = found[0][-len(found[1]) - 1] not in "\"'" and _NAME_IN_CODE.fullmatch(value)
            if is_secret_name(name) and not is_code and is_random(value):
                yield Span(found.start(1), found.start(1) + len(value), name)


def _vendors_tokens(text: str) -> Iterator[Span]:
    for name, pattern in _VENDORS:
        for found in pattern.finditer(text):
            start = found.start()
            is_inside_word = start > 0 and text[start - 1].isalnum() and text[start - 2] != "\\"
            if not is_inside_word and not is_placeholder(found[0]):
                yield Span(*found.span(found.lastgroup or 0), name)


def _private_keys(text: str) -> Iterator[Span]:
    """Yields each line of a key on its own, so that line numbers and the like stay between them."""
    edges = list(_KEY_EDGE.finditer(text))
    for index, edge in enumerate(edges):
        before = edges[index - 1] if index else None
        after = edges[index + 1] if index + 1 < len(edges) else None
        if edge[1] == "BEGIN":
            end = after.start() if after else len(text)
            yield from _key_lines(text, edge.end(), min(end, edge.end() + _LONGEST_KEY))
        elif before is None:  # the text begins in the middle of a key
            yield from _key_lines(text, max(edge.start() - _LONGEST_KEY, 0), edge.start())


def _key_lines(text: str, start: int, end: int) -> Iterator[Span]:
    last_full = None
    for line in _KEY_LINE.finditer(text, start, end):
        if len(line[0]) >= _FULL_KEY_LINE:
            if last_full is not None and line.start() - last_full > _LONGEST_GUTTER:
                return
            last_full = line.end()
            yield Span(*line.span(), "private-key")
        elif last_full is not None:  # it may be the last, short line
            is_line = text.startswith(("\n", "\r", "\\n"), line.end()) and not is_word(line[0])
            if is_line and line.start() - last_full <= _LONGEST_GUTTER:
                yield Span(*line.span(), "private-key")
