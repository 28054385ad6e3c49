"""Messages to a Feishu or Lark bot, as turns of an agent."""

import base64
import functools
import hashlib
import hmac
import itertools
import logging
import time
from collections.abc import Mapping
from typing import Any

import msgspec
from msgspec import Struct, field

from ..core.errors import InvalidArguments, UsageError
from ..core.records import DEFAULT_TENANT
from ..core.retention import Erasure
from ..core.tenants import within
from ..core.text import visible
from ..core.triggers import Notice
from ..core.values import load
from ..engine.programs import Program
from ..engine.secrets import Secret
from ..engine.supply import vault
from ..journal.change import Transaction
from ..journal.journal import Journal
from ..notices.terms import FEISHU, LarkTerms, service_address
from ..settings import Settings
from .trigger import BadSignature, Delivery, Receiver

ANYONE = "*"
_OLDEST_SECONDS = 8 * 3600
"""The last redelivery comes some seven hours after the first. A replay within that time starts nothing anyway."""
_AHEAD_SECONDS = 300


class _Mention(Struct):
    key: str
    name: str = ""


class _Message(Struct):
    message_id: str
    chat_id: str
    message_type: str
    content: str
    mentions: list[_Mention] | None = None


class _Ids(Struct):
    open_id: str = ""


class _Sender(Struct):
    sender_type: str
    sender_id: _Ids = field(default_factory=_Ids)


class _Received(Struct):
    sender: _Sender
    message: _Message


class _Header(Struct):
    event_type: str = ""
    token: str = ""


class _Envelope(Struct):
    type: str = ""
    token: str = ""
    challenge: str = ""
    header: _Header = field(default_factory=_Header)
    event: Any = None


class LarkChat(Receiver):
    """`interlock serve` takes the app's events at `/api/v1/webhooks/NAME`. Each chat is one conversation.

    `senders` gives the principal that each person's `open_id` acts as. Under `"*"` it names one for everyone else,
    whose messages taint their conversation. Messages of others start nothing.
    """

    kind = "lark"

    def __init__(
        self,
        name: str,
        agent: Program[..., Any],
        *,
        app_id: str,
        app_secret: Secret,
        encrypt_key: Secret,
        verification_token: Secret,
        senders: Mapping[str, str],
        api: str = FEISHU,
        queue: str = "default",
        tenant: str = DEFAULT_TENANT,
    ) -> None:
        super().__init__(name, agent, None, queue, tenant)
        if self.program.kind != "agent":
            raise UsageError(f"The chat {name} needs an agent, and {self.program.name} is a workflow.")
        named = senders.values() if isinstance(senders, Mapping) else [None]
        if not all(isinstance(each, str) and each and each.isprintable() for each in named):
            raise UsageError(f"The chat {name}: senders is a dict of principals' names by open_id.")
        self.as_secrets(app_secret=app_secret, encrypt_key=encrypt_key, verification_token=verification_token)
        self.senders = dict(senders)
        self.channel = f"{self.kind}:{name}"
        self.replies = LarkTerms(
            app_id=app_id, secret=app_secret.name, chat="", tenant=tenant, api=service_address(api, name)
        )
        self.declare()

    def check(self, settings: Settings) -> None:
        self._values(settings)

    def _values(self, settings: Settings) -> list[str]:
        return [vault.look_up(each.name, settings.secrets_dir) for each in self.secrets]

    def receive(self, journal: Journal, settings: Settings, headers: Mapping[str, str], body: bytes) -> Delivery:
        _, key, token = self._values(settings)
        envelope = _opened(headers, body, key, token)
        if envelope.type == "url_verification":
            return Delivery({"challenge": envelope.challenge})
        if envelope.header.event_type != "im.message.receive_v1":
            return Delivery({"outcome": "ignored"})
        try:
            received = msgspec.convert(envelope.event, _Received)
            message, open_id, text = received.message, received.sender.sender_id.open_id, _text_of(received.message)
        except (msgspec.MsgspecError, LookupError, TypeError, AttributeError):
            raise InvalidArguments("The event is no message of a form that is known.") from None
        principal = self.senders.get(open_id) or self.senders.get(ANYONE)
        if principal is None or received.sender.sender_type != "user":
            logging.getLogger("interlock").warning("%s is not a sender of the chat %s.", visible(open_id), self.name)
            return Delivery({"outcome": "ignored"})

        def owe_reply(tx: Transaction, turn: str) -> None:
            tx.insert(Notice(turn, self.channel, self.tenant, turn, "reply", message.message_id, tx.now, tx.now))

        # By the message's id, since one message can come in two events.
        started = self.start_once(
            journal,
            message.message_id,
            self.input_of(text, settings.limits),
            functools.partial(self._conversation, message.chat_id),
            by=principal,
            untrusted=open_id not in self.senders,
            also=owe_reply,
        )
        return Delivery({"outcome": "started" if started else "duplicate"})

    def _conversation(self, chat_id: str, tx: Transaction) -> str:
        """A chat goes on in a new one after an erasure. Nobody can guess the id, and so begin it first."""
        ids = (f"lark-{tx.signer.digest('chat', self.name, chat_id, str(n))[:16]}" for n in itertools.count())
        return next(each for each in (within(self.tenant, it) for it in ids) if tx.lookup(Erasure, each) is None)


def _opened(headers: Mapping[str, str], body: bytes, key: str, token: str) -> _Envelope:
    """Only the challenge comes unsigned. All faults get one answer, so that none tells how far decrypting went."""
    sent_at, nonce = headers.get("x-lark-request-timestamp", ""), headers.get("x-lark-request-nonce", "")
    expected = hashlib.sha256((sent_at + nonce + key).encode() + body).hexdigest()
    is_signed = hmac.compare_digest(expected.encode(), headers.get("x-lark-signature", "").encode())
    is_fresh = sent_at.isdecimal() and -_AHEAD_SECONDS <= time.time() - int(sent_at[:20]) <= _OLDEST_SECONDS
    try:
        envelope = msgspec.json.decode(_decrypted(load(body)["encrypt"], key), type=_Envelope)
    except (ValueError, LookupError, TypeError, RecursionError):
        envelope = _Envelope()
    has_token = hmac.compare_digest((envelope.token or envelope.header.token).encode(), token.encode())
    if has_token and (envelope.type == "url_verification" or (is_signed and is_fresh)):
        return envelope
    raise BadSignature("The event was refused: its signature, time, encryption or verification token is wrong.")


def _decrypted(encoded: str, key: str) -> bytes:
    from cryptography.hazmat.primitives import ciphers, padding

    data = base64.b64decode(encoded)
    aes = ciphers.algorithms.AES(hashlib.sha256(key.encode()).digest())
    decryptor, unpadder = ciphers.Cipher(aes, ciphers.modes.CBC(data[:16])).decryptor(), padding.PKCS7(128).unpadder()
    return unpadder.update(decryptor.update(data[16:]) + decryptor.finalize()) + unpadder.finalize()


def _text_of(message: _Message) -> str:
    content, text = load(message.content), ""
    if message.message_type == "text":
        text = content["text"]
    elif message.message_type == "post":
        lines = ["".join(each.get("text") or each.get("user_id", "") for each in line) for line in content["content"]]
        text = "\n".join(filter(None, [content.get("title"), *lines]))
    for mention in sorted(message.mentions or (), key=lambda each: -len(each.key)):
        text = text.replace(mention.key, f"@{mention.name}")
    return text.strip() or f"[The user sent a message of the type {message.message_type}, which you cannot read.]"
