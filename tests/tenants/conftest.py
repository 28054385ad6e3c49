import pytest

from interlock import Runtime
from interlock.core.identity import PERMISSIONS


@pytest.fixture
def admin_of():
    """Makes a tenant, and gives the runtime as one of its principals has it, with every permission."""

    def make(runtime, tenant, **quotas):
        runtime.tenants.create(tenant, **quotas)
        with Runtime(worker=False, tenant=tenant) as inside:
            inside.principals.create("admin", allow=PERMISSIONS, entitle=["*"], all_conversations=True)
            return runtime.acting_as(inside.principals.create_token("admin").token)

    return make
