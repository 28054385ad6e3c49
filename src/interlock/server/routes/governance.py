"""The policy and grants."""

from typing import Annotated

from msgspec import Meta
from msgspec.structs import asdict

from ...core.paging import Listing
from ...runtime import Runtime
from ...runtime.grants import GrantView
from ...runtime.policy import PolicyReview, Trial
from ..routing import Body, Cursor, Limit, Routes

routes = Routes("Governance")


class PolicyDraft(Body, frozen=True, kw_only=True):
    text: str
    """A policy in TOML."""


class TenantPolicy(Body, frozen=True, kw_only=True):
    text: str | None
    """A policy in TOML. Null removes it."""


class DryRun(Body, frozen=True, kw_only=True):
    text: str | None = None
    """A policy in TOML. Without one, the policy in force."""
    limit: Annotated[int, Meta(ge=1, le=10**9)] = 100_000
    """Tries it on this many of the latest calls."""
    max_listed: Annotated[int, Meta(ge=0, le=100_000)] = 1000
    """Differences beyond this many are only counted."""


@routes.get("/policy", lane="long_work")
def get_policy(runtime: Runtime) -> PolicyReview:
    """This server's policy, with its text and its rules or mistakes. Its state is `none` if there is none."""
    return runtime.policy.review()


@routes.put("/policy", lane="long_work")
def replace_policy(runtime: Runtime, body: TenantPolicy) -> PolicyReview:
    """Replaces the rules of the caller's tenant, which only ask and deny on top of the organization's."""
    return runtime.policy.replace(body.text)


@routes.post("/policy/check", lane="long_work")
def check_policy(runtime: Runtime, body: PolicyDraft) -> PolicyReview:
    """Lists a draft's rules, or names its mistakes. It changes nothing."""
    return runtime.policy.review(text=body.text)


@routes.post("/policy/test", lane="long_work")
def test_policy(runtime: Runtime, body: DryRun) -> Trial:
    """The past calls that a policy would decide differently. It runs and changes nothing."""
    return runtime.policy.test(**asdict(body))


@routes.get("/grants")
def list_grants(
    runtime: Runtime, conversation: str | None = None, inactive: bool = False, limit: Limit = 100, cursor: Cursor = None
) -> Listing[GrantView]:
    """Approvals that cover later calls too, the newest first. `inactive` adds those that are over."""
    return runtime.grants.all(conversation=conversation, inactive=inactive, limit=limit, cursor=cursor)


@routes.post("/grants/{grant_id}/revoke")
def revoke_grant(runtime: Runtime, grant_id: str) -> GrantView:
    """Ends a grant before the next dispatch. Revoking it again changes nothing."""
    return runtime.grants.revoke(grant_id)
