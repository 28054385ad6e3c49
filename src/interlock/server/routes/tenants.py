"""Tenants, for the store's owner."""

from msgspec import UNSET, UnsetType
from msgspec.structs import asdict

from ...core.paging import Listing
from ...runtime import Runtime
from ...runtime.tenants import TenantView
from ..routing import Body, Routes

routes = Routes("Tenants")


class QuotaChange(Body, frozen=True, kw_only=True):
    """Null lifts a quota."""

    max_running: int | UnsetType | None = UNSET
    max_unfinished: int | UnsetType | None = UNSET


class NewTenant(Body, frozen=True, kw_only=True):
    name: str
    max_running: int | None = None
    max_unfinished: int | None = None


@routes.get("/tenants")
def list_tenants(runtime: Runtime) -> Listing[TenantView]:
    """All but the default one, with their quotas and what they use."""
    return Listing(runtime.tenants.all())


@routes.post("/tenants")
def create_tenant(runtime: Runtime, body: NewTenant) -> TenantView:
    """With the header `Interlock-Tenant`, the owner then acts in it, as to create its principals."""
    return runtime.tenants.create(**asdict(body))


@routes.patch("/tenants/{tenant}")
def change_tenant(runtime: Runtime, tenant: str, body: QuotaChange) -> TenantView:
    """Sets the quotas that are given."""
    return runtime.tenants.change(tenant, **{name: each for name, each in asdict(body).items() if each is not UNSET})


@routes.post("/tenants/{tenant}/disable")
def disable_tenant(runtime: Runtime, tenant: str) -> TenantView:
    """Its tokens and triggers stop working, and each of its executions pauses before its next effect."""
    return runtime.tenants.disable(tenant)


@routes.post("/tenants/{tenant}/enable")
def enable_tenant(runtime: Runtime, tenant: str) -> TenantView:
    """Its tokens and triggers work again."""
    return runtime.tenants.enable(tenant)
