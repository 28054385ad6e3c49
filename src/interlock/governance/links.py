"""Answer links. A link's code is a credential for one wait, and nothing of it is stored."""

import hmac
from typing import Any

from ..core.approvals import BY_LINK
from ..core.errors import BadToken, Forbidden, NotFound
from ..core.records import DEFAULT_TENANT, Caller, Effect, Wait
from ..core.tenants import Tenant
from ..core.triggers import Notice
from ..journal.chain import Signer
from ..journal.reader import Reader
from .access import Access, Permission, R
from .tenants import why_disabled

LINK_PREFIX = "ila_"


def code_for(signer: Signer, notice: Notice) -> str:
    return _code(signer, notice.subject_id, notice.channel)


def _code(signer: Signer, wait_id: str, channel: str) -> str:
    return f"{LINK_PREFIX}{wait_id}.{channel}.{signer.digest('answer link', wait_id, channel)}"


class LinkAccess(Access):
    """It sees no conversation, and finds only its wait and that wait's effect."""

    is_owner = False

    def __init__(self, reader: Reader, signer: Signer, code: str, source: str) -> None:
        self._wait_id, self._channel, *_ = f"{code.removeprefix(LINK_PREFIX)}.".split(".")
        if not (code.isascii() and hmac.compare_digest(code, _code(signer, self._wait_id, self._channel))):
            raise BadToken("This link is not whole. Open it from its message again.")
        super().__init__(Caller(BY_LINK + self._channel, source, self._notice(reader).tenant))

    def _notice(self, reader: Reader) -> Notice:
        notice = reader.lookup(Notice, self._wait_id, self._channel)
        if notice is None or (notice.link_until or 0) <= reader.now:
            raise BadToken("This link has expired, or its channel was removed. Use the console's inbox.")
        if notice.tenant != DEFAULT_TENANT and reader.get(Tenant, notice.tenant).disabled:
            raise BadToken(why_disabled(notice.tenant))
        return notice

    def permissions(self, reader: Reader) -> tuple[str, ...]:
        self._notice(reader)
        return ("read", "approve")

    def sees_everything(self, reader: Reader) -> bool:
        return False

    def sees(self, reader: Reader, conversation_id: str) -> bool:
        return False

    def scope(self, reader: Reader) -> dict[str, str | None]:
        return {"tenant": "", "member": ""}

    def find(self, reader: Reader, record: type[R], prefix: str, permission: Permission = "read") -> R:
        self.require(reader, permission)
        wait = reader.get(Wait, self._wait_id)
        found: Any = wait
        if record is Effect and wait.kind == "reconciliation":
            found = reader.effect(wait.effect_id or "")
        if not isinstance(found, record) or found.id != prefix:
            raise NotFound("This link is for another wait.")
        return found

    def narrowed(self, kind: str, payload: dict[str, Any]) -> dict[str, Any]:
        if payload.get("scope", "call") != "call":
            raise Forbidden("A link answers one wait. To allow later calls too, approve in the console.")
        return payload | {"wait_id": self._wait_id} if kind == "resolve" else payload
