"""`runtime.principals`: who may use the store, and their tokens."""

import secrets
from collections.abc import Iterable, Sequence
from datetime import timedelta
from typing import Literal

from msgspec import Struct
from msgspec.structs import asdict

from ..core.errors import UsageError
from ..core.identity import Permission, Principal, Token, TokenKind
from ..core.records import DEFAULT_TENANT
from ..engine.wait_path import Duration, seconds
from ..governance import directory, federation, log
from ..governance.access import TOKEN_PREFIX, token_digest
from ..journal.change import Transaction
from ..journal.reader import Reader
from .parts import Parts

TOKEN_DAYS = 90
LINK_SECONDS = 3600
_CONSOLE_SECONDS = 30 * 86_400


class PrincipalView(Struct, frozen=True):
    name: str
    permissions: list[str]
    entitlements: list[str]
    all_conversations: bool
    disabled: bool
    owner: bool = False
    """It opened the store without a token, and may do everything."""
    tenant: str = DEFAULT_TENANT


class TokenView(Struct, frozen=True):
    id: str
    principal: str
    label: str | None
    state: Literal["active", "expired", "revoked"]
    created_at: float
    created_by: str
    expires_at: float | None
    revoked_at: float | None
    kind: TokenKind
    """A `link` is exchanged, once, for a `console` token."""
    of_owner: bool


class NewToken(TokenView, frozen=True):
    token: str
    """The store does not keep this, and it cannot be shown again."""

    def __repr__(self) -> str:
        return f"<NewToken {self.id} of {self.principal}>"


class Principals:
    """Changes need `governance`, and hand out nothing that the caller lacks. Anyone may see and revoke their own."""

    def __init__(self, parts: Parts) -> None:
        self._parts = parts
        self._journal = parts.journal
        self._access = parts.access
        self._tenant = parts.caller.tenant

    def me(self) -> PrincipalView:
        access, name = self._access, self._access.caller.principal

        def view(reader: Reader) -> PrincipalView:
            held, sees_all = [*access.permissions(reader)], access.sees_everything(reader)
            own = reader.lookup(Principal, self._tenant, name) or Principal(self._tenant, name, 0, entitlements="*")
            return PrincipalView(
                name, held, own.entitlements.split(), sees_all, bool(own.disabled), access.is_owner, self._tenant
            )

        return self._journal.show(view)

    def list(self) -> Sequence[PrincipalView]:
        found = self._parts.show(
            "governance", lambda db: db.all(Principal, "principals_of_tenant", tenant=self._tenant)
        )
        return [_view(each) for each in found]

    def create(
        self,
        name: str,
        *,
        allow: Iterable[Permission] = (),
        entitle: Iterable[str] = (),
        all_conversations: bool = False,
    ) -> PrincipalView:
        """`allow` is what it may read and command, and `entitle` the scopes and plugins that its executions may use."""
        given = directory.checked_permissions(allow), directory.checked_entitlements(entitle), bool(all_conversations)
        access = self._access
        return _view(
            self._parts.govern(lambda tx: directory.save(tx, access, directory.create(tx, access, name), *given))
        )

    def change(
        self,
        name: str,
        *,
        allow: Iterable[Permission] = (),
        disallow: Iterable[Permission] = (),
        entitle: Iterable[str] = (),
        withdraw: Iterable[str] = (),
        all_conversations: bool | None = None,
    ) -> PrincipalView:
        """Adds and takes away. It counts from the next read, command or dispatch on."""
        allowed, disallowed = map(directory.checked_permissions, (allow, disallow))
        entitled, withdrawn = map(directory.checked_entitlements, (entitle, withdraw))

        def work(tx: Transaction) -> Principal:
            old = directory.principal_named(tx, self._tenant, name)
            new = directory.save(
                tx,
                self._access,
                old,
                set(old.permissions.split()) - disallowed | allowed,
                set(old.entitlements.split()) - withdrawn | entitled,
                bool(old.all_conversations if all_conversations is None else all_conversations),
            )
            directory.check_gone(old, new, disallowed, withdrawn)
            return new

        return _view(self._parts.govern(work))

    def disable(self, name: str) -> PrincipalView:
        """Its tokens stop working, and each of its executions pauses before its next effect."""
        return self._switch(name, disabled=True)

    def enable(self, name: str) -> PrincipalView:
        """Its tokens work again. Executions that paused meanwhile wait for `continue`."""
        return self._switch(name, disabled=False)

    def _switch(self, name: str, *, disabled: bool) -> PrincipalView:
        def work(tx: Transaction) -> Principal:
            return directory.switch(
                tx, self._access, directory.principal_named(tx, self._tenant, name), disabled=disabled
            )

        return _view(self._parts.govern(work))

    def create_token(
        self, name: str, *, expires_in: Duration | None = timedelta(days=TOKEN_DAYS), label: str | None = None
    ) -> NewToken:
        """With `expires_in=None` it lasts until it is revoked."""
        lifetime, secret = _lifetime(expires_in), _new_secret()

        def work(tx: Transaction) -> NewToken:
            principal = directory.principal_named(tx, self._tenant, name)
            token = directory.issue(tx, self._access, principal, token_digest(tx.signer, secret), label, lifetime)
            return _new_token(token, secret)

        return self._parts.govern(work)

    def create_link(self, name: str | None = None, *, expires_in: Duration = LINK_SECONDS) -> NewToken:
        """The code of a link that signs a principal in to the console, once. Without a name it is the owner's."""
        lifetime, code = _lifetime(expires_in) or 0, _new_secret()

        def work(tx: Transaction) -> NewToken:
            digest = token_digest(tx.signer, code)
            if name is None:
                return _new_token(directory.issue_owners_link(tx, self._access, digest, lifetime), code)
            principal = directory.principal_named(tx, self._tenant, name)
            return _new_token(directory.issue(tx, self._access, principal, digest, None, lifetime, "link"), code)

        return self._parts.govern(work)

    def sign_in(self, code: str, *, source: str | None = None) -> NewToken:
        """Exchanges a link's code for a token of its holder. The code is all the authority that this needs."""
        secret, source = _new_secret(), source or self._access.caller.source

        def work(tx: Transaction) -> NewToken:
            link, digest = (token_digest(tx.signer, each) for each in (code, secret))
            return _new_token(directory.redeem_link(tx, source, link, digest, _CONSOLE_SECONDS), secret)

        return self._journal.write(work, source, flush=True)

    def _vouched_for(self, terms: federation.Federation, subject: str, name: str, groups: Sequence[str]) -> NewToken:
        """A token for someone whom the identity provider has signed in."""
        digest = token_digest(self._journal.signer, secret := _new_secret())
        outcome = self._journal.write(
            lambda tx: federation.sign_in(tx, terms, subject, name, groups, digest), federation.SOURCE, flush=True
        )
        if isinstance(outcome, Exception):
            raise outcome
        return _new_token(outcome, secret)

    def sign_out(self) -> None:
        """Revokes the caller's token if it came from a link. A token that programs may share stays good."""
        token_id = self._access.token_id
        if token_id and self._journal.read(lambda reader: reader.get(Token, token_id)).kind == "console":
            self.revoke_token(token_id)

    def tokens(self, name: str | None = None) -> Sequence[TokenView]:
        """The oldest first. Without `governance`, only the caller's own."""

        def views(reader: Reader) -> Sequence[TokenView]:
            if name not in (None, self._access.caller.principal):
                self._access.require(reader, "governance")
                directory.principal_named(reader, self._tenant, name)
            found = reader.all(Token, "tokens_of_tenant", tenant=self._tenant, principal=self._holder(reader) or name)
            return [_token_view(each, reader.now) for each in found]

        return self._journal.show(views)

    def revoke_token(self, token: str) -> TokenView:
        """Takes its id or, as after a leak, the token itself."""

        def work(tx: Transaction) -> TokenView:
            log.lock(tx, self._tenant)
            found = directory.find_token(tx, self._tenant, self._holder(tx), token)
            return _token_view(directory.revoke(tx, self._access, found), tx.now)

        return self._journal.write(work, self._access.caller.source, flush=True)

    def _holder(self, reader: Reader) -> str | None:
        """The only principal whose tokens the caller may see, if it may not see all."""
        return None if self._access.may(reader, "governance") else self._access.caller.principal


def _view(it: Principal) -> PrincipalView:
    return PrincipalView(
        it.name,
        it.permissions.split(),
        it.entitlements.split(),
        bool(it.all_conversations),
        bool(it.disabled),
        tenant=it.tenant,
    )


def _token_view(it: Token, now: float) -> TokenView:
    expired = it.expires_at is not None and it.expires_at <= now
    state: Literal["active", "expired", "revoked"] = "revoked" if it.revoked_at else "expired" if expired else "active"
    times = (it.created_at, it.created_by, it.expires_at, it.revoked_at)
    return TokenView(it.id, it.principal, it.label, state, *times, it.kind, bool(it.of_owner))


def _new_token(it: Token, secret: str) -> NewToken:
    return NewToken(**asdict(_token_view(it, it.created_at)), token=secret)


def _new_secret() -> str:
    return TOKEN_PREFIX + secrets.token_hex(24)


def _lifetime(expires_in: Duration | None) -> float | None:
    if (lifetime := seconds(expires_in)) == 0:
        raise UsageError("A token must expire in the future. Give it a lifetime of more than zero.")
    return lifetime
