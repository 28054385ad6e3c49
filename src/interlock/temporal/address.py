"""The `provider` and `providers` settings."""

import contextlib
from typing import NamedTuple
from urllib.parse import urlsplit

from ..core.errors import SettingsError
from ..core.records import ProviderName
from ..engine.providers import Routing
from ..settings import Settings


class Address(NamedTuple):
    target: str
    namespace: str
    tls: bool


def routing_of(settings: Settings) -> tuple[Routing, Address | None]:
    def name(given: str) -> ProviderName:
        return "local" if given == "local" else "temporal"

    addresses = {_parsed(each) for each in (settings.provider, *settings.providers.values()) if each != "local"}
    if len(addresses) > 1:
        raise SettingsError("The providers name several Temporal servers or namespaces. A store has one.")
    by_queue = {queue: name(each) for queue, each in settings.providers.items()}
    return Routing(name(settings.provider), by_queue), next(iter(addresses), None)


def _parsed(given: str) -> Address:
    """A bad one is not quoted, since it may hold a key."""
    with contextlib.suppress(ValueError):
        parts = urlsplit(given)
        is_bare = parts.hostname and not (parts.username or parts.password or parts.query or parts.fragment)
        if parts.scheme in ("temporal", "temporal+tls") and is_bare:
            target = parts.netloc if parts.port else f"{parts.netloc}:7233"
            return Address(target, parts.path.strip("/") or "default", parts.scheme == "temporal+tls")
    raise SettingsError(
        "A provider is `local`, or an address such as temporal://127.0.0.1:7233 or temporal+tls://HOST:7233/NAMESPACE."
    )
