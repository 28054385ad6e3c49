"""`runtime.failures`: what went wrong, where it came from, and what people have ruled about it."""

import contextlib
from collections.abc import Sequence
from datetime import timedelta
from typing import Any

from msgspec.structs import replace

from ..core.errors import CommandRejected, UsageError
from ..core.evidence import ORIGINS, Observation, Origin, Ruling
from ..core.failures import decode_failure
from ..core.paging import Listing, cut
from ..core.records import Execution
from ..core.retention import Erased, Pruned
from ..core.text import storable, suggestion
from ..evidence.failures import FailureCount, FailureTally, FailureView, RulingView, failure_views, ruling_view
from ..evidence.ledger import family_ids
from ..evidence.periods import SECONDS, Interval, Moment, interval_name, older_than, older_than_event, period
from ..governance import log
from ..journal.change import Transaction
from ..journal.reader import Reader
from .parts import Parts

_MAX_NOTE = 2000


class Failures:
    def __init__(self, parts: Parts) -> None:
        self._parts = parts
        self._access = parts.access

    def summary(self, *, since: Moment | None = None, until: Moment | None = None) -> Sequence[FailureCount]:
        """How often each kind has happened, the most frequent first. It names no execution."""

        def count(reader: Reader) -> list[FailureCount]:
            where = {"tenant": self._access.scope(reader)["tenant"], **period(since, until)}
            return [FailureCount(*row) for row in reader.rows("observations_counted", now=reader.now, **where)]

        return self._parts.show("aggregates", count)

    def trend(
        self, by: Interval = "day", *, since: Moment | None = None, until: Moment | None = None
    ) -> Sequence[FailureTally]:
        """What `summary` counts, by origin and by day or hour, in the order of time."""

        def count(reader: Reader) -> list[FailureTally]:
            if by not in SECONDS:
                raise UsageError(f"Failures are counted by day or by hour, and not by {by!r}.")
            where = {"tenant": self._access.scope(reader)["tenant"], **period(since, until)}
            rows = reader.rows("observations_over_time", seconds=float(SECONDS[by]), now=reader.now, **where)
            return [FailureTally(interval_name(by, number), *rest) for number, *rest in rows]

        return self._parts.show("aggregates", count)

    def list(
        self,
        *,
        execution: str | None = None,
        origin: Origin | None = None,
        program: str | None = None,
        name: str | None = None,
        reason: str | None = None,
        with_accepted: bool = True,
        with_consequences: bool = True,
        since: Moment | None = None,
        until: Moment | None = None,
        limit: int = 100,
        cursor: str | None = None,
    ) -> Listing[FailureView]:
        """The newest first, without their messages. `execution` takes in its descendants.

        A consequence is a failure that has a `cause_id`, and that `summary` does not count.
        """

        def views(reader: Reader) -> Listing[FailureView]:
            where: dict[str, Any] = {**self._access.scope(reader), **period(since, until), **older_than_event(cursor)}
            where |= {"origin": origin and _checked(origin), "program": program, "name": name, "reason": reason}
            where |= {"with_accepted": with_accepted, "with_consequences": with_consequences, "limit": limit + 1}
            query = "observations_newest" if execution is None else "observations_of_executions"
            if execution is not None:
                where["executions"] = family_ids(reader, self._access.find(reader, Execution, execution, "diagnostics"))
            if "\0" in f"{program}{name}{reason}" or limit < 1:
                return Listing()
            return cut(failure_views(reader, query, **where), limit, lambda each: (each.at, each.seq, each.id))

        return self._parts.show("diagnostics", views)

    def get(self, failure_id: str) -> FailureView:
        """With every ruling on it and, for a caller who may read content, its message."""

        def view(reader: Reader) -> FailureView:
            seen = self._find(reader, failure_id)
            [found] = failure_views(reader, "observation_judged", id=seen.id)
            rulings = reader.all(Ruling, "rulings_on_observation", id=seen.id)
            found = replace(found, rulings=[ruling_view(each, reader.now) for each in rulings])
            with contextlib.suppress(Erased, Pruned):
                if self._access.may(reader, "content") and (body := reader.content(seen.execution_id, seen.seq)):
                    failure = None if body == b"null" else decode_failure(body)
                    found = replace(found, message=failure and failure.message, traceback=failure and failure.traceback)
            return found

        return self._parts.show("diagnostics", view)

    def rulings(self, *, with_ended: bool = False, limit: int = 100, cursor: str | None = None) -> Listing[RulingView]:
        """Classifications and accepted risks, the newest first."""

        def views(reader: Reader) -> Listing[RulingView]:
            where = {"with_ended": with_ended, "now": reader.now, **older_than(cursor), **self._access.scope(reader)}
            found = reader.all(Ruling, "rulings_newest", limit=limit + 1 if limit > 0 else 0, **where)
            return cut([ruling_view(each, reader.now) for each in found], limit, lambda each: (each.at, each.id))

        return self._parts.show("diagnostics", views)

    def classify(self, failure_id: str, origin: Origin, *, alike: bool = False, note: str | None = None) -> RulingView:
        """Attributes it to another origin or, with `alike`, every failure of its pattern."""
        return self._rule(failure_id, _checked(origin), alike, note, None)

    def accept(
        self, failure_id: str, note: str, *, alike: bool = False, expires_in: timedelta | float | None = None
    ) -> RulingView:
        """Records that its risk is accepted, and why. That settles no unknown write, and changes nothing else."""
        self._access.require_first(self._parts.journal, "governance")
        seconds = expires_in.total_seconds() if isinstance(expires_in, timedelta) else expires_in
        if seconds is not None and not (isinstance(seconds, int | float) and 0 < seconds < 1e10):
            raise UsageError(f"A risk cannot be accepted for {expires_in!r}. Give a positive time, or none.")
        if not (isinstance(note, str) and note.strip()):
            raise UsageError("Accepting a risk needs a note. Say why it is acceptable.")
        return self._rule(failure_id, None, alike, note, seconds)

    def withdraw(self, ruling_id: str) -> RulingView:
        """Ends a classification or an acceptance. It stays on record."""

        def work(tx: Transaction) -> RulingView:
            ruling = tx.find(Ruling, ruling_id, "rulings_by_prefix", **self._access.scope(tx))
            log.lock(tx, ruling.tenant)
            if (state := ruling_view(ruling, tx.now).state) != "standing":
                raise CommandRejected("ended", f"The ruling {ruling.id} is {state} already.")
            return ruling_view(self._end(tx, ruling), tx.now)

        return self._parts.govern(work)

    def _rule(
        self, failure_id: str, origin: Origin | None, alike: bool, note: str | None, seconds: float | None
    ) -> RulingView:
        def work(tx: Transaction) -> RulingView:
            seen = self._find(tx, failure_id)
            _check_note(note)
            log.lock(tx, seen.tenant)
            ruling = Ruling(
                id=tx.new_id(),
                tenant=seen.tenant,
                kind="classification" if origin else "acceptance",
                subject=seen.pattern if alike else seen.id,
                observation_id=seen.id,
                origin=origin,
                note=note and storable(note),
                principal=self._access.caller.principal,
                at=tx.now,
                ends_at=seconds and tx.now + seconds,
            )
            for earlier in tx.all(Ruling, "rulings_standing", subject=ruling.subject, kind=ruling.kind, now=tx.now):
                self._end(tx, earlier)
            tx.insert(ruling)
            facts: dict[str, log.Fact] = {"failure": seen.id, "alike": alike, "ends_at": ruling.ends_at}
            self._record(tx, "failure_classified" if origin else "risk_accepted", ruling, origin=origin, **facts)
            return ruling_view(ruling, tx.now)

        return self._parts.govern(work)

    def _end(self, tx: Transaction, ruling: Ruling) -> Ruling:
        self._record(tx, "ruling_withdrawn", ruling)
        return tx.update(ruling, ends_at=tx.now, withdrawn_by=self._access.caller.principal)

    def _record(self, tx: Transaction, type: str, ruling: Ruling, **facts: log.Fact) -> None:
        log.record(tx, log.within(ruling.tenant, self._access.caller), type, ruling.id, **facts)

    def _find(self, reader: Reader, prefix: str) -> Observation:
        return reader.find(Observation, prefix, "observations_by_prefix", **self._access.scope(reader))


def _check_note(note: str | None) -> None:
    if note is not None and (not isinstance(note, str) or len(note) > _MAX_NOTE or "\0" in note):
        raise UsageError(f"A note is text of at most {_MAX_NOTE:,} characters. Shorten it, or refer to a ticket.")


def _checked(origin: Origin) -> Origin:
    if origin not in ORIGINS:
        hint = suggestion(str(origin), ORIGINS) or f" The origins are {', '.join(ORIGINS)}."
        raise UsageError(f"{origin!r} is not an origin.{hint}")
    return origin
