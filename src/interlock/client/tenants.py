"""`client.tenants`."""

from typing import Unpack

from ..runtime.tenants import Quotas, TenantView
from .connection import Call, Connection, segment


class RemoteTenants:
    def __init__(self, server: Connection) -> None:
        self._server = server

    def all(self) -> list[TenantView]:
        return self._server.listing(TenantView, "/tenants")

    def create(self, name: str, **quotas: Unpack[Quotas]) -> TenantView:
        return self._server.change(TenantView, "/tenants", name=name, **quotas)

    def change(self, name: str, **quotas: Unpack[Quotas]) -> TenantView:
        body = self._server.encode(quotas)
        return self._server.send(TenantView, Call("PATCH", f"/tenants/{segment(name)}", body=body, changes=True))

    def disable(self, name: str) -> TenantView:
        return self._server.change(TenantView, f"/tenants/{segment(name)}/disable")

    def enable(self, name: str) -> TenantView:
        return self._server.change(TenantView, f"/tenants/{segment(name)}/enable")
