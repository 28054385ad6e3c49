"""Notices as webhooks, signed as in the Standard Webhooks specification."""

from datetime import UTC, datetime

import httpx2
from standardwebhooks import Webhook

from ..core.errors import SettingsError
from ..core.values import dump
from ..engine.supply import vault
from ..settings import Settings
from .messages import Message
from .posting import Undelivered, post
from .terms import WebhookTerms

_SHORTEST_SECRET = len("whsec_") + 32
"""The specification's 24 bytes, in base64."""


def signers_of(secret: str, settings: Settings) -> list[Webhook]:
    """One for each of the secret's values. It has two while one replaces the other."""
    values = vault.look_up(secret, settings.secrets_dir).split()
    try:
        if all(each.startswith("whsec_") and len(each) >= _SHORTEST_SECRET for each in values):
            return [Webhook(each) for each in values]
    except Exception:  # The library has no one class for a secret that it cannot read.
        pass
    raise SettingsError(
        f"The secret {secret!r} must be whsec_ and 24 bytes or more in base64. `echo whsec_$(openssl rand -base64 32)` "
        "makes one."
    )


class WebhookSender:
    spacing_seconds = 0.0

    def __init__(self, terms: WebhookTerms, settings: Settings) -> None:
        self._terms, self._settings = terms, settings
        signers_of(terms.secret, settings)

    def send(self, http: httpx2.Client, message: Message) -> None:
        body, now = dump(message.event), datetime.now(UTC)
        signatures = [each.sign(message.id, now, body) for each in signers_of(self._terms.secret, self._settings)]
        headers = {
            "webhook-id": message.id,
            "webhook-timestamp": str(int(now.timestamp())),
            "webhook-signature": " ".join(signatures),
        }
        if not 200 <= (answer := post(http, self._terms.url, body, headers)).status < 300:
            raise Undelivered(f"HTTP {answer.status}", retry_after=answer.retry_after, final=answer.status == 410)
