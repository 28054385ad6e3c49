"""`runtime.grants`: the approvals that cover later calls too."""

from typing import Literal

from msgspec import Struct

from ..core.approvals import Grant, Scope, decode_consent
from ..core.paging import Listing, cut
from ..core.records import Execution
from ..core.transitions import TERMINAL
from ..core.values import load
from ..evidence.periods import older_than
from ..governance import log
from ..governance.grants import is_suspended
from ..journal.change import Transaction
from ..journal.reader import Reader
from .parts import Parts
from .withholding import WITHHELD

State = Literal["active", "suspended", "expired", "revoked", "ended"]


class GrantView(Struct, frozen=True):
    id: str
    name: str
    """The capability that it covers."""
    state: State
    """`suspended` while its giver may not approve, and `ended` once its execution has."""
    scope: Scope
    when: str | None
    """Its condition on the arguments."""
    rules: list[str]
    """The policy's rules whose asking it answers. Any other rule still asks."""
    conversation_id: str
    execution_id: str
    wait_id: str
    granted_by: str
    granted_at: float
    expires_at: float | None
    revoked_by: str | None
    revoked_at: float | None


class Grants:
    """A grant is made by `runtime.approve` with a scope. Listing needs `read`; revoking, `approve` or `governance`."""

    def __init__(self, parts: Parts) -> None:
        self._parts = parts
        self._journal = parts.journal
        self._access = parts.access

    def all(
        self, *, conversation: str | None = None, inactive: bool = False, limit: int = 1000, cursor: str | None = None
    ) -> Listing[GrantView]:
        """The newest first. With `inactive`, also those that no longer cover anything."""

        conversation = self._access.whole_id(conversation)

        def read(reader: Reader) -> Listing[GrantView]:
            where = {"conversation": conversation, "inactive": int(inactive), "now": reader.now, **older_than(cursor)}
            if "\0" in (conversation or "") or limit < 1:
                return Listing()
            found = reader.all(Grant, "grants_newest", limit=limit + 1, **where, **self._access.scope(reader))
            page = cut(found, limit, lambda grant: (grant.granted_at, grant.id))
            return Listing([self._view(reader, grant) for grant in page], page.next)

        return self._parts.show("read", read)

    def revoke(self, grant_id: str) -> GrantView:
        """No call is dispatched under it afterwards. Revoking it again changes nothing."""
        access = self._access

        def revoke(tx: Transaction) -> GrantView:
            access.require(tx, "governance" if access.may(tx, "governance") else "approve")
            grant = tx.find(Grant, grant_id, "grants_by_prefix", **access.scope(tx))
            tx.lock(grant.conversation_id)
            if grant.revoked_at is None:
                log.record(tx, log.within(grant.tenant, access.caller), "grant_revoked", grant.id, name=grant.name)
                grant = tx.update(grant, revoked_by=access.caller.principal, revoked_at=tx.now)
            return self._view(tx, grant)

        return self._journal.write(revoke, access.caller.source, flush=True)

    def _view(self, reader: Reader, grant: Grant) -> GrantView:
        consent = decode_consent(reader.content(grant.execution_id, grant.consent_seq))
        state: State = "active"
        if grant.revoked_at is not None:
            state = "revoked"
        elif grant.expires_at is not None and grant.expires_at <= reader.now:
            state = "expired"
        elif grant.scope == "execution" and reader.get(Execution, grant.execution_id).status in TERMINAL:
            state = "ended"
        elif is_suspended(reader, grant):
            state = "suspended"
        when = consent.when if consent else None
        if when and not (self._access.may(reader, "content") or self._access.may(reader, "approve")):
            when = WITHHELD
        recorded = {name: getattr(grant, name) for name in GrantView.__struct_fields__ if hasattr(grant, name)}
        return GrantView(state=state, when=when, **recorded | {"rules": load(grant.rules)})
