"""Usage, failures and the audit."""

import contextlib
import tempfile
import time
from typing import Annotated

from fastapi import Query, Request
from msgspec import Meta
from msgspec.structs import asdict

from ...core.errors import StoreUnavailable
from ...core.evidence import Origin
from ...core.paging import Listing
from ...evidence.audit import Verification
from ...evidence.audit.signing import AuditKey
from ...evidence.failures import FailureCount, FailureTally, FailureView, RulingView
from ...evidence.ledger import Dimension, UsageReport
from ...evidence.periods import Interval
from ...runtime import Runtime
from ..downloads import CHUNK_BYTES, Download
from ..routing import Body, Cursor, Limit, Moment, Routes
from ..service import Service

routes = Routes("Evidence")

JSON_LINES = "application/jsonl"


class Classifying(Body, frozen=True, kw_only=True):
    origin: Origin
    alike: bool = False
    """Also every failure of the same pattern, past and future."""
    note: str | None = None


class Accepting(Body, frozen=True, kw_only=True):
    note: str
    """Why the risk is acceptable."""
    alike: bool = False
    """Also every failure of the same pattern, past and future."""
    expires_in: Annotated[float, Meta(gt=0, lt=1e10)] | None = None
    """In seconds. Without it, for ever."""


@routes.get("/usage", lane="long_work")
def get_usage(
    runtime: Runtime,
    by: Annotated[list[Dimension] | None, Query(description="Repeat it to group by several.")] = None,
    execution: str | None = None,
    since: Moment = None,
    until: Moment = None,
) -> UsageReport:
    """Tokens and cost by model, principal and tenant or, for an execution and its descendants, by attempt."""
    return runtime.evidence.usage(by, execution=execution, since=since, until=until)


@routes.get("/failure-summary", lane="long_work")
def summarize_failures(runtime: Runtime, since: Moment = None, until: Moment = None) -> Listing[FailureCount]:
    """How often each kind of failure has happened, the most frequent first, all on one page."""
    return Listing(runtime.failures.summary(since=since, until=until))


@routes.get("/failure-trend", lane="long_work")
def get_failure_trend(
    runtime: Runtime, by: Interval = "day", since: Moment = None, until: Moment = None
) -> Listing[FailureTally]:
    """Failures counted by origin and by day or hour, all on one page."""
    return Listing(runtime.failures.trend(by, since=since, until=until))


@routes.get("/failures")
def list_failures(
    runtime: Runtime,
    execution: str | None = None,
    origin: Origin | None = None,
    program: str | None = None,
    name: str | None = None,
    reason: str | None = None,
    with_accepted: bool = True,
    with_consequences: Annotated[bool, Query(description="Also those that another failure caused.")] = True,
    since: Moment = None,
    until: Moment = None,
    limit: Limit = 100,
    cursor: Cursor = None,
) -> Listing[FailureView]:
    """The newest first, without their messages. `execution` takes in its descendants."""
    return runtime.failures.list(
        execution=execution,
        origin=origin,
        program=program,
        name=name,
        reason=reason,
        with_accepted=with_accepted,
        with_consequences=with_consequences,
        since=since,
        until=until,
        limit=limit,
        cursor=cursor,
    )


@routes.get("/failures/{failure_id}")
def get_failure(runtime: Runtime, failure_id: str) -> FailureView:
    """With every ruling on it and, for a caller who may read content, its message."""
    return runtime.failures.get(failure_id)


@routes.post("/failures/{failure_id}/classify")
def classify_failure(runtime: Runtime, failure_id: str, body: Classifying) -> RulingView:
    """Attributes it to another origin. What was observed stays on record."""
    return runtime.failures.classify(failure_id, **asdict(body))


@routes.post("/failures/{failure_id}/accept")
def accept_failure(runtime: Runtime, failure_id: str, body: Accepting) -> RulingView:
    """Records that its risk is accepted. That settles no unknown write, and allows no call."""
    return runtime.failures.accept(failure_id, **asdict(body))


@routes.get("/rulings")
def list_rulings(
    runtime: Runtime, with_ended: bool = False, limit: Limit = 100, cursor: Cursor = None
) -> Listing[RulingView]:
    """Classifications and accepted risks, the newest first."""
    return runtime.failures.rulings(with_ended=with_ended, limit=limit, cursor=cursor)


@routes.post("/rulings/{ruling_id}/withdraw")
def withdraw_ruling(runtime: Runtime, ruling_id: str) -> RulingView:
    """Ends a classification or an accepted risk. It stays on record."""
    return runtime.failures.withdraw(ruling_id)


@routes.get("/audit/key")
def get_audit_key(runtime: Runtime) -> AuditKey:
    """The public key that verifies this store's exports."""
    return AuditKey(runtime.evidence.public_key)


@routes.post("/audit/verify", lane="long_work")
def verify_store(runtime: Runtime) -> Verification:
    """Checks that no event in the store was changed, removed or reordered, and names each place if one was."""
    return runtime.evidence.verify()


@routes.post("/audit/verify-against", lane="long_work")
def verify_store_against(runtime: Runtime, body: bytes) -> Verification:
    """Also checks that the store holds all of the earlier export in the body, which shows a cut-off tail."""
    return runtime.evidence.verify(against=body)


@routes.get("/audit/export", media_type=JSON_LINES)
async def export_audit(service: Service, runtime: Runtime, request: Request) -> Download:
    """Every event and change of governance as signed JSON Lines, without content. Refused unless they verify."""
    turns = service.long_work
    with contextlib.ExitStack() as held:
        share = held.enter_context(turns.admitted(request.state.caller))
        try:
            # A break must be known before the first byte is sent. The file has no name, so not even a kill leaves it.
            file = held.enter_context(tempfile.TemporaryFile(buffering=CHUNK_BYTES))
            found = await turns.run_admitted(share, lambda: runtime.evidence.export_into(file))
            file.flush()
        except OSError as error:
            with contextlib.suppress(OSError):  # Closing tries the failed write again.
                held.close()
            raise StoreUnavailable(
                f"The server cannot hold the export: {error.strerror}. Make room in its TMPDIR."
            ) from None
        name = time.strftime("interlock-audit-%Y%m%dT%H%M%SZ.jsonl", time.gmtime(found.exported_at))
        return Download(file, name, JSON_LINES, held.pop_all())
