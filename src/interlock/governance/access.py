"""What the caller of a runtime may read and do.

A token is looked up anew in each transaction, so that a revocation or a change of permissions counts at once.
"""

import math
from typing import Any, TypeVar, overload

from ..core.errors import BadToken, Forbidden, NotFound
from ..core.identity import PERMISSIONS, Permission, Principal, Token
from ..core.processes import Process
from ..core.records import DEFAULT_TENANT, Caller, Effect, Execution, Wait
from ..core.retention import moment
from ..core.tenants import Tenant, within
from ..journal.chain import Signer
from ..journal.journal import Journal
from ..journal.reader import Reader
from .tenants import why_disabled

__all__ = ["TOKEN_PREFIX", "Access", "OwnerWithin", "Permission", "R", "access_by_token", "token_digest"]

R = TypeVar("R", Execution, Wait, Effect, Process)

TOKEN_PREFIX = "ilk_"

_NEW_TOKEN = "`interlock tokens create NAME`, run by the store's owner, makes a new one."


class Access:
    """Whoever opens the store without a token is its owner, and may do everything. That costs no statement."""

    is_owner = True
    token_id: str | None = None

    def __init__(self, caller: Caller) -> None:
        self.caller = caller

    def permissions(self, reader: Reader) -> tuple[str, ...]:
        return PERMISSIONS

    def sees_everything(self, reader: Reader) -> bool:
        """Whether the caller has access to all of the tenant's conversations."""
        return True

    def sees(self, reader: Reader, conversation_id: str) -> bool:
        """Whether it began the conversation, has a share in it, or sees everything."""
        if (scope := self.scope(reader))["tenant"] is None:
            return True
        return bool(reader.rows("conversation_accessible", conversation=conversation_id, **scope))

    def scope(self, reader: Reader) -> dict[str, str | None]:
        """The parameters of `{accessible}`, which keeps a query to the executions that the caller sees."""
        return {"tenant": None, "member": None}

    @overload
    def whole_id(self, conversation_id: str) -> str: ...
    @overload
    def whole_id(self, conversation_id: str | None) -> str | None: ...
    def whole_id(self, conversation_id: str | None) -> str | None:
        """The conversation that the caller means by an id."""
        return within(self.caller.tenant, conversation_id) if isinstance(conversation_id, str) else conversation_id

    def may(self, reader: Reader, permission: Permission, conversation_id: str | None = None) -> bool:
        """Without a conversation, it asks about the permission alone."""
        held = permission in self.permissions(reader)
        return held and (conversation_id is None or self.sees(reader, conversation_id))

    def require(self, reader: Reader, permission: Permission, conversation_id: str | None = None) -> None:
        """Raises unless the caller may. A conversation that it does not see is not found."""
        if permission not in self.permissions(reader):
            raise self.lacking(permission)
        if conversation_id is not None and not self.sees(reader, conversation_id):
            raise NotFound(f"There is no such conversation that {self.caller.principal} has access to.")

    def require_first(self, journal: Journal, permission: Permission) -> None:
        """`require` in a read of its own, so that a caller without the permission hears of nothing else."""
        if not self.is_owner:
            journal.read(lambda reader: self.require(reader, permission))

    def require_owner(self, why: str) -> None:
        if not self.is_owner:
            raise Forbidden(f"{why}, so no principal's token allows it. Ask the store's owner.")

    def find(self, reader: Reader, record: type[R], prefix: str, permission: Permission = "read") -> R:
        """`Reader.find`, as if the store held only what the caller sees."""
        self.require(reader, permission)
        scope = self.scope(reader)
        among = None if scope["tenant"] is None else f"accessible_{record.table}_by_prefix"
        return reader.find(record, prefix, among, **scope)

    def may_settle(self, reader: Reader, kind: str) -> bool:
        """Whether it may settle this kind of wait. Whoever may is also shown what is asked."""
        if kind == "question" and self.may(reader, "control") and self.may(reader, "content"):
            return True
        return self.may(reader, "control" if kind in ("budget", "signal") else "approve")

    def narrowed(self, kind: str, payload: dict[str, Any]) -> dict[str, Any]:
        """The payload of an answer, as far as this caller may give it."""
        return payload

    def good_until(self, reader: Reader) -> float:
        """Raises unless its token is good, the owner's too. For what outlasts a request."""
        token = self.token_id and _still_good(reader.get(Token, self.token_id), reader.now)
        return (token.expires_at if token else None) or math.inf

    def lacking(self, permission: Permission) -> Forbidden:
        name = self.caller.principal
        return Forbidden(
            f"That needs the `{permission}` permission, which {name} does not have. The store's owner can give it "
            f"with `interlock principals change {name} --allow {permission}`."
        )


class OwnerWithin(Access):
    """The owner, who has chosen to act in one tenant."""

    def scope(self, reader: Reader) -> dict[str, str | None]:
        return {"tenant": self.caller.tenant, "member": None}


class TokenAccess(Access):
    is_owner = False

    def __init__(self, reader: Reader, token: Token, source: str) -> None:
        super().__init__(Caller(token.principal, source, token.tenant))
        self.token_id = token.id
        self._checked = (reader, self._check(reader))

    def principal(self, reader: Reader) -> Principal:
        """Raises unless the token is good."""
        if (checked := self._checked)[0] is not reader:
            checked = self._checked = (reader, self._check(reader))
        return checked[1]

    def _check(self, reader: Reader) -> Principal:
        token = _still_good(reader.get(Token, self.token_id), reader.now)
        principal = reader.get(Principal, token.tenant, token.principal)
        if principal.disabled:
            raise BadToken(
                f"{principal.name} is disabled. The store's owner can change that with "
                f"`interlock principals enable {principal.name}`."
            )
        if token.tenant != DEFAULT_TENANT and reader.get(Tenant, token.tenant).disabled:
            raise BadToken(why_disabled(token.tenant))
        return principal

    def permissions(self, reader: Reader) -> tuple[str, ...]:
        return tuple(self.principal(reader).permissions.split())

    def sees_everything(self, reader: Reader) -> bool:
        return bool(self.principal(reader).all_conversations)

    def scope(self, reader: Reader) -> dict[str, str | None]:
        return {"tenant": self.caller.tenant, "member": None if self.sees_everything(reader) else self.caller.principal}


def access_by_token(reader: Reader, digest: str, source: str) -> Access:
    """A token of the owner is checked only here, so a server comes here for each request."""
    token = reader.first(Token, "token_by_digest", digest=digest)
    if token is None or token.kind == "link":
        raise BadToken(f"This store knows no such token. Check that it was copied whole. {_NEW_TOKEN}")
    if not token.of_owner:
        return TokenAccess(reader, token, source)
    access = Access(Caller(token.principal, source, token.tenant))
    access.token_id = _still_good(token, reader.now).id
    return access


def _still_good(token: Token, now: float) -> Token:
    if token.revoked_at is not None:
        raise BadToken(f"The token {token.id} was revoked at {moment(token.revoked_at)}. {_NEW_TOKEN}")
    if token.expires_at is not None and token.expires_at <= now:
        raise BadToken(f"The token {token.id} expired at {moment(token.expires_at)}. {_NEW_TOKEN}")
    return token


def token_digest(signer: Signer, token: str) -> str:
    return signer.digest("token", "", token.strip().encode(errors="replace"))
