"""`runtime.evidence`: proof of what happened."""

from collections.abc import Sequence
from pathlib import Path
from typing import IO, Any

from ..core.errors import Forbidden, NotFound
from ..core.records import Effect, Execution, Wait
from ..core.text import shorten
from ..evidence import ledger
from ..evidence.audit.entries import Progress, Verification
from ..evidence.audit.files import FilePath, Source
from ..evidence.audit.signing import SigningKey
from ..evidence.audit.store import StoreAudit
from ..evidence.explaining.answers import Explanation
from ..evidence.explaining.explain import explain
from ..evidence.ledger import UsageReport
from ..evidence.periods import Moment, period
from ..governance import log
from ..journal.reader import Reader
from .parts import Parts


class Evidence:
    def __init__(self, parts: Parts) -> None:
        self._parts = parts
        self._journal = parts.journal
        self._access = parts.access

    def explain(self, id: str) -> Explanation:
        """Answers the six questions for an execution, an effect or the subject of a wait, by its id or a prefix."""

        def answer(reader: Reader) -> Explanation:
            found = self._find(reader, id)
            if isinstance(found, Execution):
                return explain(reader, found, None)
            effect = found if isinstance(found, Effect) else reader.effect(found.effect_id) if found.effect_id else None
            return explain(reader, reader.get(Execution, found.execution_id), effect)

        return self._journal.show(answer)

    def _find(self, reader: Reader, prefix: str) -> Execution | Effect | Wait:
        found: list[Execution | Effect | Wait] = []
        records: Any = (Execution, Effect, Wait)
        for record in records:
            try:
                found.append(self._access.find(reader, record, prefix, "diagnostics"))
            except NotFound as missing:
                if missing.code != NotFound.code:  # It is ambiguous, or was pruned.
                    raise
        if len(found) == 1:
            return found[0]
        typed = repr(shorten(prefix, 60))
        if not found:
            raise NotFound(f"No execution or effect has an id that starts with {typed}. `interlock ls` lists the ids.")
        error = NotFound(f"{typed} is ambiguous: it starts {', '.join(each.id for each in found)}. Type more of it.")
        error.code = "ambiguous_id"
        raise error

    def usage(
        self,
        by: str | Sequence[str] | None = None,
        *,
        execution: str | None = None,
        since: Moment | None = None,
        until: Moment | None = None,
    ) -> UsageReport:
        """Tokens and cost by model, principal and tenant or, for an execution and its descendants, by attempt."""
        default = ("model", "principal", "tenant") if execution is None else ("execution", "attempt", "model")

        def report(reader: Reader) -> UsageReport:
            grouping, span = ledger.dimensions(by or default), period(since, until)
            tree = None if execution is None else self._access.find(reader, Execution, execution, "aggregates")
            if tree is None and set(grouping) & set(ledger.IDENTIFYING):
                self._require_everything(reader, "Usage by conversation, execution or attempt", "Name one execution.")
            return ledger.usage(reader, grouping, span, self._access.scope(reader)["tenant"], tree)

        return self._parts.show("aggregates", report)

    @property
    def public_key(self) -> str:
        """Verifies this store's exports. Hand it to an auditor by another way than the exports."""
        return SigningKey(self._journal.store.key).public

    def export(
        self, path: FilePath, *, against: FilePath | None = None, progress: Progress | None = None
    ) -> Verification:
        """Writes all events and the governance log as JSON Lines. Raises, and writes nothing, unless they verify."""
        return self._audit(progress).export(Path(path), against)

    def export_into(self, file: IO[bytes]) -> Verification:
        """`export` into an open file. If it raises, the file has no signed end, and is no export."""
        return self._audit(None).export_into(file)

    def verify(self, *, against: Source | None = None, progress: Progress | None = None) -> Verification:
        """Checks the store's chains. Only `against` an earlier export does a cut-off or removed one show.

        That is a path, or the export's bytes.
        """
        return self._audit(progress).verify(against)

    def _audit(self, progress: Progress | None) -> StoreAudit:
        def tenant(reader: Reader) -> str | None:
            self._access.require(reader, "diagnostics")
            self._require_everything(reader, "An audit", "Ask the store's owner for an export.")
            return self._access.scope(reader)["tenant"]

        return StoreAudit(self._journal, log.link, self._journal.read(tenant), progress)

    def _require_everything(self, reader: Reader, what: str, advice: str) -> None:
        if not self._access.sees_everything(reader):
            name = self._access.caller.principal
            raise Forbidden(f"{what} covers every conversation, and {name} has access to only some. {advice}")
