"""Which code an attempt runs: the revision that its execution has, or the latest."""

import itertools
from typing import TYPE_CHECKING, Any, NamedTuple

from ...core.errors import Incompatible
from ...core.failures import decode_failure, describe
from ...core.records import Command, Effect
from ...core.revisions import Revision, equipment_difference
from ...core.text import shorten
from ...core.values import dump, load
from ...evidence.revisions import revision_by_id
from ...journal.change import Change, Transaction
from ..calls import Call
from ..programs import Program, registry
from . import variants
from .migrations import Migrations
from .packages import major, version_of
from .rebuilding import Missing, Rebuilder
from .recording import save
from .survey import Capture, Watch, capture

if TYPE_CHECKING:
    from ..attempt import Attempt

_MAX_LOADED = 128
_MAX_EXPLANATION = 8000


class _Loaded(NamedTuple):
    program: Program[..., Any]
    changes: list[str]
    """Each needs a person's acceptance."""
    upgrades: list[str]
    watches: list[Watch]


_loaded: dict[tuple[str, Program[..., Any] | None], _Loaded] = {}


class Code:
    """The code that one attempt runs. Raises `Incompatible` if there is none."""

    def __init__(self, attempt: "Attempt") -> None:
        self._attempt = attempt
        execution, worker = attempt.execution, attempt.worker
        self._new: Capture | None = None
        wants_latest = (execution.code or worker.settings.code) == "latest" or execution.revision is None
        pinned = worker.pinned(execution)
        if pinned and pinned.from_journal and (wants_latest or capture(pinned).id != execution.revision):
            pinned = None  # An old parent started this child.
        todays = self._todays(pinned)
        captured = capture(todays) if todays else None
        if todays and captured and captured.id == execution.revision:
            self.program = todays
        elif not wants_latest or (todays and not self._may_take(todays)):
            self.program = self._original(todays)
        elif todays:
            self.program, self._new = todays, captured
        else:
            raise Incompatible(
                "missing_code",
                f"It is to take the latest code, but {execution.program} is no longer defined. "
                f"`interlock code {execution.id} keep` lets it finish on the code that it has.",
            )
        self.revision = self._new.id if self._new else execution.revision
        self._migrations = Migrations(attempt, self.program)
        if self._new:
            self._migrations.check_none_dropped(list(attempt.history.effects.values()))
        attempt.history.input = self._migrations.input(attempt.history.input)

    def migrates(self, call: Call, effect: Effect) -> bool:
        """Whether a call whose fingerprint differs from the recorded one is the same call all the same."""
        return not call.invalid and self._migrations.same_call(call, effect)

    def former_fingerprints(self, call: Call, change: Change) -> list[str]:
        return self._migrations.former_fingerprints(call, change)

    def convert(self, call: Call, effect: Effect, result: bytes) -> bytes:
        """A recorded result, as this code expects it."""
        return self._migrations.result(call, effect, result) if self._migrations else result

    def adopt(self, change: Change) -> None:
        """Called in each transaction that records new work, so only once the replay has passed."""
        execution = change.execution
        if self._new and execution.revision != self._new.id:
            self.store(change.tx)
            change.emit("revision_adopted", revision=self._new.id, previous=execution.revision)
            # The choice is spent: later restarts keep this revision, unless the setting says otherwise.
            code = None if execution.code == "latest" else execution.code
            variant = variants.variant_of(self.program, self._new, change.tx.signer)
            change.control(revision=self._new.id, variant=variant, code=code)

    def store(self, tx: Transaction) -> None:
        """Before a record names this code's revision."""
        if self._new:
            save(tx, self.program, self._new)

    def _todays(self, pinned: Program[..., Any] | None) -> Program[..., Any] | None:
        """This process's form of the execution's program. `pinned` is one that a start in this process named."""
        attempt = self._attempt
        execution, programs = attempt.execution, attempt.worker.programs
        latest = programs.get(execution.program)
        if not (first := pinned or latest) or not execution.variant or not execution.revision:
            return first
        revision_id, known = execution.revision, first.capture
        if known and known.id == revision_id:
            revision = known.revision
        else:
            revision = attempt.read(lambda reader: revision_by_id(reader, revision_id))
        if pinned and variants.fits(execution.variant, revision_id, revision, pinned, attempt.signer):
            return pinned
        namesakes = variants.namesakes_of(latest) if latest and programs is registry else [latest or first]
        program, doubt = variants.choose(execution.variant, revision_id, revision, namesakes, attempt.signer)
        if doubt:
            self._need_acceptance([doubt])
        return program

    def _may_take(self, todays: Program[..., Any]) -> bool:
        """To take the latest code is not to approve another model or other tools. A person accepts those apart."""
        attempt, execution = self._attempt, self._attempt.execution
        if execution.kind == "workflow" or not (revision_id := execution.revision):
            return True
        original = attempt.read(lambda db: revision_by_id(db, revision_id))
        if not (lines := equipment_difference(original, capture(todays).revision)):
            return True
        if attempt.inspecting:  # No person will be asked, and its own code has the reconcilers for its writes.
            return False
        commands = attempt.read(lambda db: db.all(Command, "commands_of_execution", execution=execution.id))
        heading = "The latest code has another model or other tools."
        if todays.retained:
            heading += f" `interlock code {execution.id} keep` declines it."
        # A `continue` that follows `keep` accepts nothing for a later `latest`.
        self._need_acceptance([heading, *lines], *(each.id for each in commands if each.kind == "code"))
        return True

    def _original(self, todays: Program[..., Any] | None) -> Program[..., Any]:
        attempt = self._attempt
        revision_id = attempt.execution.revision or ""
        loaded = _loaded.get((revision_id, todays))
        if loaded is None or not all(watch() for watch in loaded.watches):
            loaded = self._load(attempt.read(lambda reader: revision_by_id(reader, revision_id)), todays)
            if len(_loaded) >= _MAX_LOADED:
                _loaded.clear()
            _loaded[revision_id, todays] = loaded
        if loaded.changes:
            self._need_acceptance(loaded.changes)
        if loaded.upgrades:
            self._note("packages_changed", loaded.upgrades)
        return loaded.program

    def _load(self, revision: Revision, todays: Program[..., Any] | None) -> _Loaded:
        changes, upgrades = [], []
        try:
            for name, was in sorted(revision.packages.items()):
                if (now := version_of(name)) is None:
                    raise Missing(f"the package {name} {was} is not installed")
                if major(now) != major(was):
                    changes.append(f"The package {name} has another major version: {was} then, {now} now.")
                elif now != was:
                    upgrades.append(f"{name} {was} -> {now}")
            rebuilder = Rebuilder(revision, todays, self._attempt.worker.programs)
            program = rebuilder.program()
        except Exception as error:  # It imports today's modules and applies decorators, which may raise anything.
            reason = str(error if isinstance(error, Missing) else describe(error)).removesuffix(".")
            raise Incompatible("missing_code", f"Its code cannot be loaded: {reason}.") from None
        changes += [text for _, text in sorted(rebuilder.changes.found.items())]
        return _Loaded(program, changes, upgrades, rebuilder.today.watches)

    def _need_acceptance(self, changes: list[str], *occasion: str) -> None:
        explanation = shorten("\n".join(changes), _MAX_EXPLANATION)
        explanation += f"\n(change {self._attempt.signer.digest(*changes, *occasion)[:8]})"
        if not self._accepted(explanation):
            raise Incompatible("code_changed", explanation)
        self._note("code_accepted", changes)

    def _accepted(self, explanation: str) -> bool:
        """Whether a person let the execution go on from a pause that showed exactly this."""
        attempt = self._attempt
        rows = attempt.read(lambda reader: reader.rows("revision_status_changes", execution=attempt.execution.id))
        return any(
            load(paused)["reason"] == "code_changed"
            and decode_failure(body).message == explanation
            and load(following)["status"] == "queued"
            for (paused, body), (following, _) in itertools.pairwise(rows)
        )

    def _note(self, event: str, lines: list[str]) -> None:
        attempt = self._attempt
        subject = attempt.signer.digest(*lines)

        def note(change: Change) -> None:
            if not change.tx.value("revision_note", execution=change.execution.id, type=event, subject=subject):
                change.emit(event, subject, dump(lines), revision=change.execution.revision)

        with attempt.scheduler.lock:
            attempt.commit(note)
