"""A tool's call to the broker, on behalf of the attempt that it runs in."""

import threading
import time
import weakref
from typing import Any

from ...broker.endings import Endings
from ...broker.errors import BrowserLost, BrowserRefused, BrowserUnavailable, NoBroker, NoPage, PersonInControl
from ...broker.link import Link, check_platform
from ...broker.messages import Credential, Home, Lease, Open, Recollection, Report, Step, Terms, WriteId
from ...core.errors import Transient
from ...core.records import Doubt, Execution
from ...core.transitions import TERMINAL
from ...engine.attempt import Attempt
from ...engine.worker import Worker
from ...journal.reader import Reader
from ..surroundings import Surroundings
from .locating import find_browser

_MAX_ANCESTORS = 1000
_POLL_SECONDS = 0.002

_credentials: weakref.WeakKeyDictionary[Attempt, Credential] = weakref.WeakKeyDictionary()
_observing = threading.Lock()


class Visit(Surroundings):
    def __init__(self) -> None:
        super().__init__()
        check_platform()
        self.link = _link_of(self.attempt.worker)

    def read(self, step: Step) -> Report:
        try:
            return self._perform("read", step)
        except BrowserLost as error:
            raise Transient(str(error)) from None

    def write(self, step: Step) -> Report:
        return self._perform("write", step, identity=self._write_id)

    def recall(self) -> Recollection:
        """In a reconciler: what became of the effect's latest dispatch."""
        effect = self.flight.effect
        doubts = self.attempt.read(lambda reader: reader.all(Doubt, "doubts_of_effect", effect=effect.id))
        maybe_elsewhere = [each.worker_id for each in doubts] if "://" in self.settings.db else []
        asked = {"conversation": self.folder.name, "execution_id": self.execution.id, "identity": self._write_id}
        try:
            found: Recollection = self.link.call("recall", Recollection, workers=maybe_elsewhere, **asked)
        except (NoBroker, BrowserLost):
            return Recollection("unknown")
        return found

    @property
    def _write_id(self) -> WriteId:
        effect = self.flight.effect
        return WriteId(effect.id, effect.dispatches, effect.planned_seq)

    def _perform(self, operation: str, step: Step, **more: Any) -> Report:
        self._let_earlier_calls_finish()
        try:
            report = self._send(operation, step, more)
        except PersonInControl:
            if not self._end_settled_takeover():
                raise
        else:
            if not (operation == "read" and report.person_in_control and self._end_settled_takeover()):
                return report
        return self._send(operation, step, more)

    def _let_earlier_calls_finish(self) -> None:
        """A model's calls from one reply run side by side. A click must not overtake the typing before it."""
        for other in tuple(self.attempt.scheduler.flights):
            if other.effect.name.startswith("browser_") and other.effect.planned_seq < self.flight.effect.planned_seq:
                while not (other.landed or other.forsaken or self.flight.forsaken):
                    time.sleep(_POLL_SECONDS)
        if self.flight.forsaken:
            raise BrowserRefused("The call was withdrawn before it reached the browser.")

    def _send(self, operation: str, step: Step, more: dict[str, Any]) -> Report:
        """A broker that has been replaced, or has dropped an idle conversation, is asked for a new credential."""
        opening = isinstance(step, Open)
        for tries_left in (2, 1, 0):
            try:
                credential = _credentials.get(self.attempt) or self._bind(opening=opening)
                report: Report = self.link.call(operation, Report, credential=credential, step=step, **more)
            except (NoBroker, NoPage) as error:
                had_one = _credentials.pop(self.attempt, None)
                if not tries_left or not (opening or had_one):
                    raise (NoPage() if isinstance(error, NoBroker) and not opening else error) from None
                if opening:
                    self.link.start()
            else:
                return report
        raise BrowserUnavailable("The browser's broker keeps ending. Try again.")

    def _bind(self, *, opening: bool) -> Credential:
        settings, execution = self.settings, self.execution
        terms = Terms(
            find_browser(settings.browser),
            settings.browser_allowed_origins,
            settings.browser_denied_origins,
            [each for each in (settings.server, settings.gateway) if each],
            settings.browser_timeout_seconds,
            settings.browser_idle_seconds,
            settings.browser_max_conversations,
            settings.browser_max_tabs,
            settings.browser_max_download_bytes,
            settings.browser_max_recording_bytes,
        )
        home = Home(self.folder.name, execution.conversation_id, str(self.folder), str(self.workspace.root))
        lease = Lease(execution.id, execution.generation, self.attempt.worker.id, self.attempt.execution.head_seq)
        try:
            seated = set(self.link.call("executions", list[str], conversation=home.key))
            asks_for_tabs = seated and execution.id not in seated
            predecessor = self.attempt.read(lambda db: _predecessor(db, execution, seated)) if asks_for_tabs else None
            credential: Credential = self.link.call(
                "bind", Credential, home=home, terms=terms, lease=lease, predecessor=predecessor, opening=opening
            )
        except BrowserLost:  # Nothing has gone to a page yet.
            raise NoBroker("The browser's broker ended. Try again.") from None
        _credentials[self.attempt] = credential
        return credential

    def _end_settled_takeover(self) -> bool:
        """A person who has answered the agent's request is done, also if they forgot to hand back."""
        if not (credential := _credentials.get(self.attempt)):
            return False

        def settled_at(reader: Reader) -> float | None:
            at = reader.value("browser_takeover_settled_at", conversation=self.execution.conversation_id)
            on_another_clock = "://" in self.settings.db
            return None if at is None else float(at) + (time.time() - reader.now) * on_another_clock

        try:
            if (since := self.link.call("control_since", float | None, credential=credential)) is not None:
                if (self.attempt.read(settled_at) or 0) < since:
                    return False
                self.link.call("end_takeover", credential=credential, since=since)
        except BrowserLost:
            return False
        return True


def _predecessor(reader: Reader, execution: Execution, seated: set[str]) -> str | None:
    """The nearest of the turns before it, and of what it retries or forks, that has tabs and has ended."""
    pending, seen = [execution.origin_id, execution.follows_id], set[str]()
    while pending and len(seen) < _MAX_ANCESTORS:
        if (earlier_id := pending.pop(0)) and earlier_id not in seen:
            seen.add(earlier_id)
            if earlier := reader.lookup(Execution, earlier_id):
                if earlier.id in seated and earlier.status in TERMINAL:
                    return earlier.id
                pending += [earlier.origin_id, earlier.follows_id]
    return None


def _link_of(worker: Worker) -> Link:
    with _observing:
        if not (endings := next((each for each in worker.observers if isinstance(each, Endings)), None)):
            worker.observers.append(endings := Endings(worker.folders))
        return endings.link
