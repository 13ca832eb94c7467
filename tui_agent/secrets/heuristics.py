"""Tells a secret's name and value from ordinary ones."""

import functools
import re
from collections import Counter

_NAME_WORDS = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
_SECRET_WORDS = frozenset(
    "secret secrets token password passwd passphrase pass pwd credential credentials auth "
    "authorization bearer salt pepper apikey pat cookie webhook".split()
)
_JOINED_ENDINGS = ("password", "secret", "token")  # as in PGPASSWORD
# "Key" alone is too common in code. After one of these it is a secret.
_KINDS_OF_KEY = frozenset(
    "api access secret private encryption signing license licence master account client app "
    "subscription service".split()
)
# A name that ends in one of these says something about a secret, and is not one.
_ABOUT_A_SECRET = frozenset(
    "file path dir folder id ids name type host port user username url uri endpoint sock socket "
    "ttl timeout expiry expires expiration lifetime length size count limit date time at version "
    "algorithm method mode provider backend helper command cmd header prefix domain region arn "
    "hash digest checksum sha fingerprint enabled required pattern regex field scope".split()
)
# These make a key or a token one that anybody may see.
_NOT_SECRET = frozenset(
    "public publishable pub next page continuation pagination idempotency sync change task lock "
    "cache primary foreign sort partition gpg".split()
)
_LETTER_RUNS = re.compile(r"[A-Z]?[a-z]{3,}|[A-Z]{3,}(?![a-z])")
_UNPRONOUNCEABLE = re.compile(r"(?i)[^aeiouy]{5}|^[^aeiouy]{3}(?<![st][ptchk][rl])|q[^u]|j[^aeiou]")
_PLACEHOLDER = re.compile(r"(?i)example|placeholder|xxxxx|\.\.\.")
_TEMPLATE = re.compile(r"\$[{(]|^\$[A-Z_]+$|^\$[a-z_]+$|\{\w*\}|\{\{|%\(?\w*\)?s$|^<.*>$|^\[.*\]$")
_SETTING = re.compile(r"(?i)true|false|yes|no|on|off|none|null|[\d.]{1,5}|\*+")


@functools.lru_cache(maxsize=1024)
def is_secret_name(name: str) -> bool:
    """Whether a variable or a field of this name is likely to hold a secret."""
    words = [word.lower() for word in _NAME_WORDS.findall(name)]
    if not words or not _NOT_SECRET.isdisjoint(words) or name in ("PWD", "OLDPWD"):
        return False
    if words[-1] in _ABOUT_A_SECRET:
        return "webhook" in words and words[-1] == "url"  # whose path is the secret
    if not _SECRET_WORDS.isdisjoint(words) or words[-1].endswith(_JOINED_ENDINGS):
        return True
    if "key" not in words[1:]:
        return False
    return name.isupper() or words[words.index("key", 1) - 1] in _KINDS_OF_KEY


def is_identifier_name(name: str) -> bool:
    """Whether a random value under this name is likely to be an id or a hash."""
    words = {word.lower() for word in _NAME_WORDS.findall(name)}
    identifiers = {"commit", "revision", "rev", "uuid", "tag", "project", "tenant", "bucket"}
    return not words.isdisjoint(_ABOUT_A_SECRET | _NOT_SECRET | identifiers)


def is_random(value: str) -> bool:
    """Whether a value looks made by a machine, and not of words, numbers or filler."""
    if is_placeholder(value) or len(set(value)) < 8 or not any(map(str.isalpha, value)):
        return False
    return share_of_words(value) < (0.7 if sum(map(str.isdigit, value)) > 2 else 0.6)


def share_of_words(value: str) -> float:
    """Gives the share of a value's letters and digits that can be read aloud as words."""
    words = (run for run in _LETTER_RUNS.findall(value) if not _UNPRONOUNCEABLE.search(run))
    return sum(map(len, words)) / sum(map(str.isalnum, value))


def is_word(value: str) -> bool:
    """Whether a value could be one word or number, such as `postgres` or `12345678`."""
    if value.isdigit():
        return True
    has_usual_case = value.islower() or value.isupper() or value.istitle()
    return value.isalpha() and has_usual_case and not _UNPRONOUNCEABLE.search(value)


def is_placeholder(value: str) -> bool:
    """Whether a value only stands where a secret would."""
    _, commonest = Counter(value).most_common(1)[0]
    is_filler = commonest > len(value) * 2 // 3 > 4
    return is_filler or bool(_PLACEHOLDER.search(value)) or is_setting(value)


def is_setting(value: str) -> bool:
    """Whether a value is a switch, a small number, or a reference to something else."""
    return bool(_SETTING.fullmatch(value) or _TEMPLATE.search(value))
