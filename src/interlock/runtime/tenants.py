"""`runtime.tenants`: who shares the store, and each one's quotas."""

from collections.abc import Callable
from typing import Any, TypedDict, Unpack

from msgspec import Struct

from ..core.errors import UsageError
from ..core.records import DEFAULT_TENANT
from ..core.tenants import NAME, Tenant
from ..core.text import shorten
from ..governance import log
from ..governance.tenants import id_range, tenant_named
from ..journal.change import Transaction
from ..journal.reader import Reader
from .parts import Parts


class Quotas(TypedDict, total=False):
    """None lifts one."""

    max_running: int | None
    """Executions that run at once, on all workers together."""
    max_unfinished: int | None
    """Past this many, a start, a fork or a retry is refused."""


class TenantView(Struct, frozen=True):
    name: str
    created_at: float
    disabled: bool
    max_running: int | None
    max_unfinished: int | None
    has_policy: bool
    running: int
    unfinished: int


class Tenants:
    """For the store's owner alone."""

    def __init__(self, parts: Parts) -> None:
        self._parts = parts
        self._journal = parts.journal
        self._access = parts.access

    def all(self) -> list[TenantView]:
        self._require_owner()
        return self._journal.show(lambda reader: _views(reader, reader.all(Tenant, "tenants_all")))

    def create(self, name: str, **quotas: Unpack[Quotas]) -> TenantView:
        self._require_owner()
        if not NAME.fullmatch(name):
            raise UsageError(
                f"A tenant cannot be named {shorten(name, 50)!r}. Use up to 40 small letters, digits and hyphens."
            )

        def work(tx: Transaction) -> Tenant:
            if name == DEFAULT_TENANT or tx.lookup(Tenant, name):
                raise UsageError(f"The tenant {name} exists.")
            tx.insert(tenant := Tenant(name, tx.now, **_checked(quotas)))
            return tenant

        return self._govern(name, "tenant_created", work)

    def change(self, name: str, **quotas: Unpack[Quotas]) -> TenantView:
        """A lower quota ends nothing that has begun."""
        return self._update(name, "tenant_changed", lambda: _checked(quotas))

    def disable(self, name: str) -> TenantView:
        """Its tokens and triggers stop working, and each of its executions pauses before its next effect."""
        return self._update(name, "tenant_disabled", lambda: {"disabled": True})

    def enable(self, name: str) -> TenantView:
        """Executions that paused meanwhile wait for `continue`."""
        return self._update(name, "tenant_enabled", lambda: {"disabled": False})

    def _update(self, name: str, happened: str, fields: Callable[[], dict[str, Any]]) -> TenantView:
        self._require_owner()
        self._journal.read(lambda reader: tenant_named(reader, name))

        def work(tx: Transaction) -> Tenant:
            return tx.update(tenant := tenant_named(tx, name), **fields(), version=tenant.version + 1)

        return self._govern(name, happened, work)

    def _govern(self, name: str, happened: str, change: Callable[[Transaction], Tenant]) -> TenantView:
        """It is in the tenant's own log, where no other tenant reads it."""

        def work(tx: Transaction) -> TenantView:
            it, caller = change(tx), log.within(name, self._access.caller)
            log.record(tx, caller, happened, name, max_running=it.max_running, max_unfinished=it.max_unfinished)
            return _views(tx, [it])[0]

        view = self._parts.govern(work, name)
        self._journal.notify()
        return view

    def _require_owner(self) -> None:
        self._access.require_owner("Tenants are the organization's")


def _checked(quotas: Quotas) -> dict[str, Any]:
    for name, value in quotas.items():
        if name not in Quotas.__annotations__:
            raise UsageError(f"There is no quota {name!r}. The quotas are {', '.join(Quotas.__annotations__)}.")
        if value is not None and not (type(value) is int and 0 < value < 2**31):
            raise UsageError(f"{name} cannot be {value!r}. Give a whole number from 1, or none.")
    return dict(quotas)


def _views(reader: Reader, tenants: list[Tenant]) -> list[TenantView]:
    running = dict(reader.rows("tenant_loads"))
    return [
        TenantView(
            name=it.name,
            created_at=it.created_at,
            disabled=bool(it.disabled),
            max_running=it.max_running,
            max_unfinished=it.max_unfinished,
            has_policy=it.policy is not None,
            running=running.get(it.name, 0),
            unfinished=reader.value("tenant_unfinished", **id_range(it.name)),
        )
        for it in tenants
    ]
