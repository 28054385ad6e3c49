"""Notices in a Slack channel, by `chat.postMessage` with a bot's token."""

import html
import re
from typing import Any

import httpx2

from ..core.text import shorten
from ..core.values import dump
from ..engine.supply import vault
from ..settings import Settings
from .messages import Message
from .posting import Undelivered, post
from .terms import SlackTerms

_MAX_SECTION = 3000
_ABOUT_THE_MESSAGE = ("invalid_blocks", "msg_blocks_too_long", "no_text")


class SlackSender:
    spacing_seconds = 1.0

    def __init__(self, terms: SlackTerms, settings: Settings) -> None:
        self._terms, self._secrets_dir = terms, settings.secrets_dir
        self._token()

    def _token(self) -> str:
        return vault.look_up(self._terms.secret, self._secrets_dir).strip()

    def send(self, http: httpx2.Client, message: Message) -> None:
        # As plain text, so that no argument can mention anyone or pass for a link.
        texts: list[dict[str, Any]] = [
            {"type": "plain_text", "text": shorten(message.text, _MAX_SECTION), "emoji": False}
        ]
        if message.link:
            texts.append({"type": "mrkdwn", "text": f"<{html.escape(message.link, quote=False)}|Open>"})
        body = {
            "channel": self._terms.channel,
            "text": html.escape(message.text.partition("\n")[0], quote=False),
            "blocks": [{"type": "section", "text": each} for each in texts],
            "unfurl_links": False,
            "unfurl_media": False,
        }
        url = f"{self._terms.api.rstrip('/')}/api/chat.postMessage"
        answer = post(http, url, dump(body), {"Authorization": f"Bearer {self._token()}"})
        if answer.body.get("ok") is not True:
            code = code if re.fullmatch(r"\w{1,60}", code := str(answer.body.get("error", ""))) else None
            why = f"Slack says {code}" if code else f"HTTP {answer.status}"
            raise Undelivered(why, of_the_service=code not in _ABOUT_THE_MESSAGE, retry_after=answer.retry_after)
