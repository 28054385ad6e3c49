"""Notices and replies in a Feishu or Lark chat, as an app's bot."""

import time
from typing import Any
from urllib.parse import quote

import httpx2

from ..core.values import dump
from ..engine.supply import vault
from ..settings import Settings
from .messages import Message
from .posting import Answer, Undelivered, post
from .terms import LarkTerms

_STALE_TOKEN = (99991661, 99991663, 99991668)
_TOO_FAST = (99991400, 230020, 11232)
_RENEW_SECONDS = 300


class LarkSender:
    spacing_seconds = 0.2

    def __init__(self, terms: LarkTerms, settings: Settings) -> None:
        self._terms, self._secrets_dir = terms, settings.secrets_dir
        self._api = f"{terms.api.rstrip('/')}/open-apis"
        self._token, self._good_until = "", 0.0
        vault.look_up(terms.secret, settings.secrets_dir)

    def send(self, http: httpx2.Client, message: Message) -> None:
        # In a `post`, text is not searched for mentions, as it is in a `text` message.
        lines = [[{"tag": "text", "text": message.text}]]
        lines += [[{"tag": "a", "text": "Open", "href": message.link}]] if message.link else []
        # The service sends one message for one `uuid` within an hour.
        body = {"msg_type": "post", "content": dump({"zh_cn": {"content": lines}}).decode(), "uuid": message.id}
        if message.answers:
            path = f"/im/v1/messages/{quote(message.answers, safe='')}/reply"
        else:
            path, body["receive_id"] = "/im/v1/messages?receive_id_type=chat_id", self._terms.chat
        answer = post(http, self._api + path, dump(body), {"Authorization": f"Bearer {self._signed_in(http)}"})
        if answer.body.get("code") in _STALE_TOKEN:
            self._good_until = 0.0
        _checked(answer, of_the_service=answer.body.get("code") in (*_TOO_FAST, *_STALE_TOKEN))

    def _signed_in(self, http: httpx2.Client) -> str:
        if time.monotonic() >= self._good_until:
            login = {"app_id": self._terms.app_id, "app_secret": vault.look_up(self._terms.secret, self._secrets_dir)}
            answer = post(http, f"{self._api}/auth/v3/tenant_access_token/internal", dump(login), {})
            issued = _checked(answer, of_the_service=True)
            self._token = issued["tenant_access_token"]
            self._good_until = time.monotonic() + issued["expire"] - _RENEW_SECONDS
        return self._token


def _checked(answer: Answer, *, of_the_service: bool) -> dict[str, Any]:
    """It may report a failure with the status 200."""
    if (code := answer.body.get("code")) == 0:
        return answer.body
    why = f"Lark says {code}" if isinstance(code, int) else f"HTTP {answer.status}"
    raise Undelivered(why, of_the_service=of_the_service, retry_after=answer.retry_after)
