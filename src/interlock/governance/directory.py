"""Every change to principals, tokens and shares, inside a transaction and on record."""

import re
from collections.abc import Iterable
from typing import Any

from msgspec.structs import replace

from ..core.errors import BadToken, Forbidden, NotFound, UsageError
from ..core.identity import PERMISSIONS, Principal, Share, Token, TokenKind
from ..core.records import Caller, Conversation
from ..core.text import shorten, suggestion
from ..journal.change import Transaction
from ..journal.reader import Reader
from . import log
from .access import TOKEN_PREFIX, Access, token_digest
from .entitlements import covers

_NAME = re.compile(r"[A-Za-z0-9_][A-Za-z0-9_.@+-]{0,99}")
_RESERVED = "reconciler"
_MAX_LENGTH = 200
_MAX_ENTITLEMENTS = 1000


def checked_permissions(given: Iterable[str]) -> set[str]:
    for each in (found := _as_set(given)) - set(PERMISSIONS):
        hint = suggestion(str(each), PERMISSIONS) or f" The permissions are {', '.join(PERMISSIONS)}."
        raise UsageError(f"There is no permission {shorten(repr(each), 60)}.{hint}")
    return found


def checked_entitlements(given: Iterable[str]) -> set[str]:
    for each in (found := _as_set(given)):
        if not (_is_short_text(each) and " " not in each and "*" not in each[:-1]):
            raise UsageError(
                f"{shorten(repr(each), 60)} is no entitlement. Give a capability's scope or plugin:NAME, in at most "
                f"{_MAX_LENGTH} characters and without spaces. A * may stand only at the end."
            )
    return found


def _as_set(given: Iterable[str]) -> set[str]:
    return {given} if isinstance(given, str) else set(given)


def _is_short_text(text: object) -> bool:
    return isinstance(text, str) and 0 < len(text) <= _MAX_LENGTH and text.isprintable()


def principal_named(reader: Reader, tenant: str, name: str) -> Principal:
    principal = reader.lookup(Principal, tenant, name) if _NAME.fullmatch(name) else None
    if principal is None:
        raise NotFound(f"There is no principal {shorten(name, 60)!r}. `interlock principals` lists them.")
    return principal


def create(tx: Transaction, access: Access, name: str) -> Principal:
    """A principal that may do nothing. `save` puts it in the store."""
    tenant = access.caller.tenant
    if not _NAME.fullmatch(name) or name == _RESERVED:
        raise UsageError(
            f"A principal cannot be named {shorten(name, 60)!r}. Use up to 100 ASCII letters, digits and the marks "
            f"_ . @ + -, and not {_RESERVED!r}, which is the runtime's own."
        )
    if tx.lookup(Principal, tenant, name):
        raise UsageError(f"The principal {name} exists. `interlock principals change {name}` changes it.")
    if not access.is_owner and tx.rows("principal_has_conversations", tenant=tenant, name=name):
        raise Forbidden(f"The store's owner has started work as {name}, so only the owner can register that name.")
    return Principal(tenant, name, tx.now, version=0)


def save(
    tx: Transaction, access: Access, old: Principal, permissions: set[str], entitlements: set[str], sees_all: bool
) -> Principal:
    if permissions & {"control", "approve", "content"}:
        permissions = permissions | {"read"}
    if len(entitlements) > _MAX_ENTITLEMENTS:
        raise UsageError(f"A principal has at most {_MAX_ENTITLEMENTS} entitlements. End one in * to cover many.")
    held, entitled = [each for each in PERMISSIONS if each in permissions], sorted(entitlements)
    new = replace(old, permissions=" ".join(held), entitlements=" ".join(entitled), all_conversations=sees_all)
    _check_held(
        tx,
        access,
        permissions.difference(old.permissions.split()),
        entitlements.difference(old.entitlements.split()),
        sees_all and not old.all_conversations,
    )
    if new == old and old.version:
        return old
    new = replace(new, version=old.version + 1)
    if old.version:
        fields = ("permissions", "entitlements", "all_conversations", "version")
        tx.update(old, **{name: getattr(new, name) for name in fields})
    else:
        tx.insert(new)
    happened = "principal_changed" if old.version else "principal_created"
    log.record(
        tx, access.caller, happened, new.name, permissions=held, entitlements=entitled, all_conversations=sees_all
    )
    return new


def check_gone(old: Principal, new: Principal, disallowed: set[str], withdrawn: set[str]) -> None:
    """Taking something away must not seem to work while the principal keeps it."""
    if kept := sorted(disallowed.intersection(new.permissions.split())):
        raise UsageError(
            f"{new.name} would keep `{kept[0]}`: it is allowed in the same breath, or it is `read`, which goes with "
            "`control`, `approve` and `content`. Nothing was changed."
        )
    had, left = old.entitlements.split(), new.entitlements.split()
    for each in sorted(withdrawn):
        if each not in had or covers(left, each):
            problem = "would still be covered" if covers(left, each) else "is not among them"
            raise UsageError(
                f"The entitlements of {old.name} are {', '.join(had) or 'none'}, and {each} {problem}. Nothing was "
                "changed. Withdraw one as it is listed, with any that covers it."
            )


def switch(tx: Transaction, access: Access, principal: Principal, *, disabled: bool) -> Principal:
    if bool(principal.disabled) == disabled:
        return principal
    if not disabled:
        _check_holds_all_of(tx, access, principal, principal.all_conversations)
    log.record(tx, access.caller, "principal_disabled" if disabled else "principal_enabled", principal.name)
    return tx.update(principal, disabled=disabled, version=principal.version + 1)


def issue(
    tx: Transaction,
    access: Access,
    principal: Principal,
    digest: str,
    label: str | None,
    seconds: float | None,
    kind: TokenKind = "api",
) -> Token:
    if label is not None and not _is_short_text(label):
        raise UsageError(f"A token's label is 1 to {_MAX_LENGTH} printable characters.")
    if principal.disabled:
        raise UsageError(f"{principal.name} is disabled. `interlock principals enable {principal.name}` comes first.")
    # Whoever makes another's token can use it, and so see that principal's conversations.
    _check_holds_all_of(tx, access, principal, sees_all=principal.name != access.caller.principal)
    return _save_token(tx, access.caller, principal.name, digest, seconds, label=label, kind=kind)


def issue_owners_link(tx: Transaction, access: Access, digest: str, seconds: float) -> Token:
    if not access.is_owner:
        raise Forbidden("Only the store's owner can make a link that signs the owner in. Name a principal.")
    owner = Caller(access.caller.principal, access.caller.source)
    return _save_token(tx, owner, owner.principal, digest, seconds, kind="link", of_owner=True)


def redeem_link(tx: Transaction, source: str, link_digest: str, digest: str, seconds: float) -> Token:
    link = tx.first(Token, "token_by_digest", digest=link_digest)
    if link and link.kind == "link":
        log.lock(tx, link.tenant)
        link = tx.get(Token, link.id)
    if not link or link.kind != "link" or link.revoked_at is not None or (link.expires_at or 0) <= tx.now:
        raise BadToken("This link was used already, or is too old. `interlock tokens link` makes a new one.")
    holder = Caller(link.principal, source, link.tenant)
    revoke(tx, Access(holder), link)
    return _save_token(tx, holder, link.principal, digest, seconds, kind="console", of_owner=bool(link.of_owner))


def _save_token(
    tx: Transaction, by: Caller, holder: str, digest: str, seconds: float | None, label: str | None = None, **more: Any
) -> Token:
    expires_at = None if seconds is None else tx.now + seconds
    tx.insert(token := Token(tx.new_id(), by.tenant, holder, digest, label, tx.now, by.principal, expires_at, **more))
    log.record(tx, by, "token_created", token.id, holder=holder, expires_at=expires_at, **more)
    return token


def find_token(tx: Transaction, tenant: str, holder: str | None, typed: str) -> Token:
    """By a prefix of its id, among one holder's or among all; or by the token itself, which no message repeats."""
    if TOKEN_PREFIX not in typed:
        return tx.find(Token, typed, "tokens_by_prefix", tenant=tenant, principal=holder)
    token = tx.first(Token, "token_by_digest", digest=token_digest(tx.signer, typed))
    if token is None or token.tenant != tenant:
        raise NotFound("This store knows no such token. `interlock tokens` lists the ids.")
    return token


def revoke(tx: Transaction, access: Access, token: Token) -> Token:
    if token.revoked_at is not None:
        return token
    log.record(tx, access.caller, "token_revoked", token.id, holder=token.principal)
    return tx.update(token, revoked_at=tx.now)


def share(tx: Transaction, access: Access, conversation_id: str, name: str, *, shared: bool) -> None:
    log.lock(tx, access.caller.tenant)
    access.require(tx, "read")
    conversation = tx.lookup(Conversation, conversation_id)
    if conversation is None or not access.sees(tx, conversation_id):
        raise no_conversation(conversation_id)
    access.require(tx, "control" if conversation.principal == access.caller.principal else "governance")
    if principal_named(tx, conversation.tenant, name).name == conversation.principal:
        raise UsageError(f"{name} began the conversation, and always has access to it.")
    log.lock(tx, conversation.tenant)
    if bool(tx.lookup(Share, conversation_id, name)) == shared:
        return
    if shared:
        tx.insert(Share(conversation_id, name))
    else:
        tx.rows("share_removal", conversation=conversation_id, principal=name)
    happened = "conversation_shared" if shared else "share_removed"
    log.record(tx, log.within(conversation.tenant, access.caller), happened, conversation_id, member=name)


def no_conversation(conversation_id: str) -> NotFound:
    return NotFound(f"There is no conversation {conversation_id!r}. `interlock show ID` names an execution's.")


def _check_holds_all_of(tx: Transaction, access: Access, principal: Principal, sees_all: bool) -> None:
    _check_held(tx, access, set(principal.permissions.split()), set(principal.entitlements.split()), sees_all)


def _check_held(tx: Transaction, access: Access, permissions: set[str], entitlements: set[str], sees_all: bool) -> None:
    """Nobody hands out more than they have, or else `governance` would be every permission."""
    if access.is_owner:
        return
    own = tx.get(Principal, access.caller.tenant, access.caller.principal).entitlements.split()
    missing = [
        *(f"the `{each}` permission" for each in sorted(permissions.difference(access.permissions(tx)))),
        *(f"the entitlement {each}" for each in sorted(entitlements) if not covers(own, each)),
        *["access to all conversations"] * (sees_all and not access.sees_everything(tx)),
    ]
    if missing:
        raise Forbidden(
            f"That would hand out what {access.caller.principal} does not have: {', '.join(missing)}. "
            "Ask the store's owner."
        )
