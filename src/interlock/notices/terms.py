"""The `[notify.NAME]` tables of the settings."""

import re
from typing import Annotated, Any, Literal
from urllib.parse import urlsplit

import msgspec
from msgspec import Meta, Struct

from ..core.errors import SettingsError
from ..core.records import DEFAULT_TENANT, FOR_PEOPLE, WaitKind
from ..core.text import suggestion
from ..settings import Settings, is_loopback

FEISHU = "https://open.feishu.cn"
_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_-]{0,63}")


class Terms(Struct, frozen=True, kw_only=True, tag_field="service", forbid_unknown_fields=True):
    secret: Annotated[str, Meta(pattern=r"\A[A-Za-z_][\w.-]{0,127}\Z")]
    """The name of a secret."""
    enabled: bool = True
    kinds: tuple[WaitKind, ...] = FOR_PEOPLE
    tenant: str = DEFAULT_TENANT
    """Whose waits it hears of."""
    arguments: bool = False
    """Whether a notice holds a call's arguments or a question's text."""
    link: Literal["answer", "console"] = "answer"
    link_seconds: Annotated[float, Meta(gt=0, le=1e9)] = 7 * 86_400.0


class WebhookTerms(Terms, frozen=True, kw_only=True, tag="webhook"):
    url: str


class SlackTerms(Terms, frozen=True, kw_only=True, tag="slack"):
    channel: str
    api: str = "https://slack.com"


class LarkTerms(Terms, frozen=True, kw_only=True, tag="lark"):
    app_id: str
    chat: str
    api: str = FEISHU


AnyTerms = WebhookTerms | SlackTerms | LarkTerms
_SERVICES: dict[str, type[AnyTerms]] = {"webhook": WebhookTerms, "slack": SlackTerms, "lark": LarkTerms}


def channels_of(settings: Settings) -> dict[str, AnyTerms]:
    return {name: _terms(name, table) for name, table in settings.notify.items()}


def _terms(name: str, table: dict[str, Any]) -> AnyTerms:
    where = f"notify.{name}"
    if not _NAME.fullmatch(name):
        raise SettingsError(f"{name!r} cannot name a channel. Use up to 64 letters, digits, '-' and '_'.")
    if (kind := _SERVICES.get(str(table.get("service")))) is None:
        raise SettingsError(f"{where} needs a `service`: one of {', '.join(_SERVICES)}.")
    for key in table.keys() - {"service", *kind.__struct_fields__}:
        hint = suggestion(key, kind.__struct_fields__) or f" It takes {', '.join(kind.__struct_fields__)}."
        raise SettingsError(f"{where} has no key {key!r}.{hint}")
    try:
        terms = msgspec.convert(table, kind)
    except msgspec.ValidationError as error:
        raise SettingsError(f"{where}: {error}. `secret` is the name of a secret, and never its value.") from None
    if terms.secret.startswith(("whsec_", "xox")):
        raise SettingsError(f"{where}: `secret` is the name of a secret, and never its value.")
    if not set(terms.kinds) <= set(FOR_PEOPLE):
        raise SettingsError(f"{where}: the kinds are {', '.join(FOR_PEOPLE)}.")
    service_address(terms.url if isinstance(terms, WebhookTerms) else terms.api, where)
    return terms


def service_address(url: str, where: str) -> str:
    """A notice holds a link that answers, so it travels in the clear only within this machine."""
    try:
        parts = urlsplit(url)
        safe = parts.hostname and parts.port != 0 and parts.scheme in ("https", "http" * is_loopback(parts.hostname))
    except ValueError:
        safe = False
    if not (safe and parts.scheme and url.isprintable()):
        raise SettingsError(f"{where} needs an https:// address, or an http:// one on loopback.")
    return url.rstrip("/")
