"""Which fields are secret, and keeping what they have held out of all text that leaves the broker."""

import html
import json
import re
from collections.abc import Hashable, Iterable, Iterator, Mapping
from typing import Any

from ..core.scrubbing import HIDDEN, spellings
from ..core.text import visible

NOT_TEXT = frozenset({"button", "checkbox", "color", "file", "hidden", "image", "radio", "range", "reset", "submit"})
_SECRET_AUTOCOMPLETE = re.compile(r"password|one-time-code|\bcc-")
_SECRET_NAME = re.compile(
    r"""pass\ ?(word|wd|code|phrase|wort) | \b(pass|pwd?|pin|t?otp|2fa|mfa|cv[vcn]2?|csc|iban)\b
    | one\ time\ (code|pin) | (verification|security|sms|auth\w*|recovery|backup|factor|digit)\ ?code
    | \b(card|cc)\ ?(number|num|no|exp\w*)\b | (credit|debit)\ ?card | (account|routing)\ ?number | \bmm\ ?yy
    | 密码 | 验证码 | 卡号""",
    re.VERBOSE,
)
_NAMING = ("name", "id", "placeholder", "aria-label")
_ALWAYS = (
    r"(?i:(?<=authorization)[\"']?\s*[:=]\s*[\"']?(?:bearer|basic|digest|token)\s+[\w.~+/=-]+)",
    r"(?<=://)[^/\s:@]*:[^/\s@]+(?=@)",
)
_SHORTEST = 3
_WHOLE_WORDS_BELOW = 6
"""A shorter value, such as a card's security code, turns up inside other words and numbers by chance."""
_MAX_KEPT = 200
_LONG = 80
_MAX_LENGTH = 1024


def is_secret_field(attributes: Mapping[str, str], label: str = "") -> bool:
    kind = attributes.get("type", "").lower()
    if kind in NOT_TEXT:
        return False
    if kind == "password" or _SECRET_AUTOCOMPLETE.search(attributes.get("autocomplete", "").lower()):
        return True
    names = " | ".join([*(attributes.get(each, "") for each in _NAMING), label])
    words = re.sub(r"[^\w|]+|_|(?<=[a-z])(?=[A-Z])", " ", names).lower()
    return bool(_SECRET_NAME.search(words))


class Concealment:
    """For one conversation. The values stay in the broker's memory."""

    def __init__(self) -> None:
        self._typed: dict[Hashable, list[str]] = {}
        self._seen: dict[str, None] = {}
        """Apart from what was typed, so that a page full of fields cannot crowd that out."""
        self._cookies: dict[str, None] = {}
        self._pattern: re.Pattern[str] | None = None

    def typed(self, run: Hashable, value: str) -> None:
        """A run of typing leaves what it ended with, and what was deleted, but not each step on the way."""
        values = self._typed.pop(run, [])
        if values and any(each.startswith(values[-1]) for each in (value, *values[:-1])):
            values.pop()
        self._typed[run] = [*values[-8:], value[:_MAX_LENGTH]]
        self._changed(self._typed)

    def seen(self, value: str) -> None:
        value = value[:_MAX_LENGTH]
        if value not in self._seen and not any(each.startswith(value) for each in self._all_typed()):
            self._seen[value] = None
            self._changed(self._seen)

    def cookies(self, values: Iterable[str]) -> None:
        """Only those that look like tokens. Others, such as a language, are ordinary words of the page."""
        for value in values:
            if value not in self._cookies and len(value) >= 12 and re.search(r"\d", value):
                self._cookies[value] = None
                self._changed(self._cookies)

    def holds(self, value: str) -> bool:
        return len(value) >= _SHORTEST and (value in self._seen or value in self._all_typed())

    def scrub(self, text: str) -> str:
        return self.pattern.sub(HIDDEN, text)

    def clean(self, text: str, max_bytes: int) -> str:
        """One short line. It is scrubbed first, as a value that was cut could not be found."""
        return clipped(visible(" ".join(self.scrub(text).split())), max_bytes)

    def quote(self, text: str, max_bytes: int) -> str:
        return quoted(self.clean(text, max_bytes))

    @property
    def pattern(self) -> re.Pattern[str]:
        if self._pattern is None:
            values = {each.strip() for each in (*self._all_typed(), *self._seen) if len(each.strip()) >= _SHORTEST}
            forms = [form for value in sorted(values, key=len, reverse=True) for form in _forms(value)]
            self._pattern = re.compile("|".join([*map(re.escape, self._cookies), *forms, *_ALWAYS]))
        return self._pattern

    def _all_typed(self) -> Iterator[str]:
        return (value for values in self._typed.values() for value in values)

    def _changed(self, kept: dict[Any, Any]) -> None:
        self._pattern = None
        if len(kept) > _MAX_KEPT:
            del kept[next(iter(kept))]


def _forms(value: str) -> Iterator[str]:
    """A page chooses these values, so their patterns must stay small."""
    value = value.encode(errors="replace").decode()
    anyhow = "".join(map(_anyhow, re.findall(r"(?s)\s+|.", value[:_LONG])))
    if len(value) > _LONG:
        yield r"\s+".join(map(re.escape, value.split())) + r"\S*" * (len(value) >= _MAX_LENGTH)
        yield rf"{anyhow}\S*"
    elif len(value) < _WHOLE_WORDS_BELOW:
        alike = r"\d" if value.isdigit() else "[A-Za-z]"
        yield rf"(?:(?<!{alike})|(?<=%[\dA-F]{{2}})){anyhow}(?!{alike})"
    else:
        if re.fullmatch(r"\d[\d -]{4,}\d", value):  # Pages regroup the digits of a card or a code.
            yield r"(?:[\s+-]|%20)?".join(re.sub(r"\D", "", value))
        yield anyhow
        in_base64 = {spelling for spelling, stand_in in spellings(value).items() if stand_in != HIDDEN}
        escaped = {html.escape(value), json.dumps(value)[1:-1], value.encode().hex()}
        yield from map(re.escape, sorted((in_base64 | escaped) - {value}, key=len, reverse=True))


def _anyhow(character: str) -> str:
    """Each part of a URL escapes other characters, and a page collapses white space."""
    if character.isascii() and character.isalnum():
        return character
    if character.isspace():
        return r"(?:\s|\+|%(?:25)?20)+"
    escaped = "".join(f"%(?:25)?{byte:02x}" for byte in character.encode())
    return f"(?:(?i:{escaped})|{re.escape(character)})"


def clipped(text: str, max_bytes: int) -> str:
    if len(text) * 4 <= max_bytes or len(encoded := text.encode()) <= max_bytes:
        return text
    return encoded[: max_bytes - 3].decode(errors="ignore") + "…"


def quoted(text: str) -> str:
    """In quotes that the text cannot end, so that a page forges no line and no reference."""
    return json.dumps(text, ensure_ascii=False)
