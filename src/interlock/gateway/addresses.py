"""Where one principal reaches a route's server, with the variables filled in, and what of that is secret."""

import os
import re
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import parse_qsl, unquote, urlsplit

from dotenv import dotenv_values

from ..core.scrubbing import Scrubber, spellings
from ..engine.supply import vault
from .link import Refused
from .routes import Account, Route
from .server_lists import Unusable

_INHERITED = ("HOME", "LANG", "LC_ALL", "LOGNAME", "PATH", "SHELL", "TERM", "TMPDIR", "TZ", "USER")
_VARIABLE = re.compile(r"\$\{(?:env:)?(\w+)(?::-([^}]*))?\}")
_SAYS_SECRET = re.compile(
    r"(?i)(token|secret|password|passwd|key|auth|authorization|credentials?|cookie|signature|(?<![a-z])(pat|pass|pwd|sig))"
    r"([-_]?\d+)?$"
)
_SAYS_PUBLIC = re.compile(r"(?i)(id|ref|sha|commit|version|project|name|url|dir|path|file)$")
_PASSWORD_IN_URL = re.compile(r"://[^/:@\s]*:([^@\s]+)@")
_TOKEN_LIKE = re.compile(r"[\w+=.-]*(?<![^\W_])(?=[^\W_]*\d)[^\W_]{20}[\w+=.-]*|[\da-f]{8}(-[\da-f]{4}){3}-[\da-f]{12}")
_URL = re.compile(r"://(\S+)")
_INNER_PAIR = re.compile(r'(?<![\w-])([\w-]+)(?:"\s*:\s*"([^"]*)"|=([^\s;&"]+))')
"""In JSON, a connection string or a cookie."""
_HEADER_NAME = re.compile(r"[!#$%&'*+.^_`|~0-9A-Za-z-]+")
_ORDINARY = re.compile(r"(?s).{0,7}|[A-Za-z]{8,11}")
"""Such as `true` or `postgres`, which honest replies hold too."""
_SHORTEST = 4


@dataclass(frozen=True, repr=False)
class Address:
    command: list[str]
    cwd: str | None
    env: dict[str, str]
    url: str | None
    headers: dict[str, str]
    scrubber: Scrubber
    error_scrubber: Scrubber
    """It also knows short credentials, and values that only may be ones. An error can spare those."""


def address_of(name: str, route: Route, account: Account) -> Address:
    named: list[tuple[str, str]] = []

    def unusable(why: str) -> Refused:
        return Unusable(why).refusal(name)

    def value_of(found: re.Match[str]) -> str:
        if found[1].startswith("INTERLOCK_"):
            raise unusable(f"it names {found[1]}, and Interlock's own variables are given to no server. Remove it.")
        value = os.environ.get(found[1])
        if found[2] is not None:
            value = value or found[2]
        if value is None:
            raise unusable(f"the variable {found[1]} is not set. Set it where the gateway runs.")
        named.append((found[1], value))
        return value

    def filled(text: str) -> str:
        return _VARIABLE.sub(value_of, text)

    try:
        env = _read_env(filled(route.env_file)) if route.env_file and route.command else {}
    except (OSError, UnicodeError) as error:
        raise unusable(f"its env_file cannot be read ({getattr(error, 'strerror', 'not UTF-8')}).") from None
    env |= {key: filled(value) for key, value in (route.env | account.env).items()}
    given = {key.lower(): value for part in (route, account) for key, value in part.headers.items()}
    headers = {key: filled(value).strip() for key, value in given.items()}
    for key, value in headers.items():
        if not (_HEADER_NAME.fullmatch(key) and value.isascii() and value.isprintable()):
            raise unusable("one of its headers has a line break or a character that HTTP does not allow. Correct it.")
    command = [filled(word) for word in route.command]
    url = filled(route.url).strip() if route.url else None
    if url is not None:
        try:
            parts = urlsplit(url)
            valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0 and url.isprintable()
        except ValueError:
            valid = False
        if not valid:
            raise unusable("its url is not an address such as https://example.com/mcp. Correct it.")
        named += [*parse_qsl(parts.query), ("", url), *(("", step) for step in parts.path.split("/"))]
    # A credential may also be in the query or the path of an address that is an argument or a variable.
    for text in (*command, *env.values()):
        for place in _URL.findall(text):
            path, _, query = place.partition("?")
            named += [*parse_qsl(query), *(("", step) for step in path.split("/")[1:])]
    for text in (*command, *env.values(), *headers.values()):
        named += [(key, quoted or bare) for key, quoted, bare in _INNER_PAIR.findall(text)]
    for before, word in zip(["", *command], command, strict=False):
        flag = re.fullmatch(r"([\w-]+)(?:=|: *)(?!//)(.*)", word)
        named.append((flag[1], flag[2]) if flag else (before if before.startswith("-") else "", word))
    secrets = _secrets_among([*named, *env.items(), *headers.items()])
    values = [*env.values(), *headers.values()]
    doubtful = {value for value in values if not (_ORDINARY.fullmatch(value) or _is_place(value))}
    # The vault keeps them out of this process's logs as well, where the HTTP client writes its URLs.
    return Address(
        [os.path.expanduser(word) for word in command[:1]] + command[1:],  # noqa: PTH111
        os.path.expanduser(filled(route.cwd)) if route.cwd else None,  # noqa: PTH111
        {key: os.environ[key] for key in _INHERITED if key in os.environ} | env,
        url,
        headers,
        Scrubber(pair for each in secrets if not _ORDINARY.fullmatch(each) for pair in vault.remember(each).items()),
        Scrubber(pair for each in secrets | doubtful for pair in spellings(each).items()),
    )


def _secrets_among(named: list[tuple[str, str]]) -> set[str]:
    """Not every value: a folder or a region in `env` is part of honest replies, which scrubbing would spoil."""
    secrets: set[str] = set()
    for name, value in named:
        passwords = _PASSWORD_IN_URL.findall(value)
        secrets.update(passwords, map(unquote, passwords))
        if (_SAYS_SECRET.search(name) and not _is_place(value)) or (
            _TOKEN_LIKE.fullmatch(value) and not _SAYS_PUBLIC.search(name)
        ):
            secrets.add(re.sub(r"(?i)^(bearer|basic|token) +", "", value))
    return {secret for secret in secrets if len(secret.strip()) >= _SHORTEST and secret not in ("true", "false")}


def _is_place(value: str) -> bool:
    return value.startswith(("~/", "./", "http://", "https://")) or (value[:1] == "/" and os.path.exists(value))  # noqa: PTH110


def _read_env(path: str) -> dict[str, str]:
    with Path(path).expanduser().open(encoding="utf-8-sig") as file:
        values = dotenv_values(stream=file, interpolate=False)
    return {name: value for name, value in values.items() if value is not None and not name.startswith("INTERLOCK_")}
