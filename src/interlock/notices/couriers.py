"""Emptying the outbox. Each channel has a thread while it has something due, so it holds up nothing else."""

import contextlib
import functools
import logging
import random
import threading
import time
from collections.abc import Mapping
from typing import cast

import httpx2

from ..core.errors import StoreError
from ..core.records import DEFAULT_TENANT
from ..core.triggers import ChannelState, Notice, Service
from ..engine.worker import Worker
from ..governance.tenants import tenant_named
from ..journal.change import Transaction
from .lark import LarkSender
from .messages import Message, compose
from .posting import TIMEOUT_SECONDS, Sender, Undelivered
from .slack import SlackSender
from .terms import AnyTerms, SlackTerms, WebhookTerms
from .webhook import WebhookSender

SOURCE = "notices"
_LOOK_SECONDS = 0.2
_CLAIM_SECONDS = 4 * TIMEOUT_SECONDS
_FIRST_PAUSE_SECONDS, _LONGEST_PAUSE_SECONDS = 1.0, 300.0
_REPLY_SECONDS = 3 * 86_400
"""How long a reply is tried. The notice of a wait is tried for as long as the wait is open."""
_PARTING_SECONDS = 3.0

_log = logging.getLogger("interlock")


class Couriers:
    def __init__(self, worker: Worker, channels: Mapping[str, AnyTerms]) -> None:
        self._worker = worker
        self._couriers = {
            (terms.tenant, name): _Courier(worker, name, terms) for name, terms in channels.items() if terms.enabled
        }
        self._look_at = 0.0

    def announce(self, channels: Mapping[str, AnyTerms]) -> None:
        """One that is switched off hears of no kind, so that no process writes notices for it."""

        def save(tx: Transaction) -> None:
            for name, terms in sorted(channels.items()):
                if terms.tenant != DEFAULT_TENANT:
                    tenant_named(tx, terms.tenant)
                service, kinds = cast(Service, terms.__struct_config__.tag), terms.kinds if terms.enabled else ()
                state = ChannelState(terms.tenant, name, service, f" {' '.join(kinds)} ")
                tx.insert(state, if_absent=True)
                tx.update(state, service=state.service, kinds=state.kinds)

        self._worker.journal.write(save, SOURCE, flush=True)

    def attend(self, now: float) -> None:
        if now >= self._look_at:
            self._look_at = now + _LOOK_SECONDS
            for due in self._worker.journal.read(lambda db: db.rows("channels_due", now=db.now)):
                if courier := self._couriers.get((due[0], due[1])):
                    courier.set_out()

    def has_work(self) -> bool:
        return False

    def close(self) -> None:
        """A command such as `run` ends just when a wait has opened, so what is due gets one brief try."""
        self._look_at, deadline = 0.0, time.monotonic() + _PARTING_SECONDS
        with contextlib.suppress(StoreError):
            self.attend(self._worker.host.now())
        for courier in self._couriers.values():
            courier.finish(deadline)


class _Courier:
    def __init__(self, worker: Worker, channel: str, terms: AnyTerms) -> None:
        self._worker, self._terms = worker, terms
        self._where = {"tenant": terms.tenant, "channel": channel}
        self._sender: Sender
        if isinstance(terms, WebhookTerms):
            self._sender = WebhookSender(terms, worker.settings)
        elif isinstance(terms, SlackTerms):
            self._sender = SlackSender(terms, worker.settings)
        else:
            self._sender = LarkSender(terms, worker.settings)
        self._thread: threading.Thread | None = None
        self._rest_until = self._sent_at = 0.0
        self._outages = 0
        self._finished = False

    def set_out(self) -> None:
        if self._worker.host.now() >= self._rest_until and not (self._thread and self._thread.is_alive()):
            self._thread = threading.Thread(target=self._deliver_all, name="interlock-notices", daemon=True)
            self._thread.start()

    def finish(self, deadline: float) -> None:
        if self._thread:
            self._thread.join(max(0.0, deadline - time.monotonic()))
        self._finished = True

    def _deliver_all(self) -> None:
        journal = self._worker.journal
        with contextlib.suppress(StoreError), httpx2.Client() as http:
            while not self._finished and self._worker.host.now() >= self._rest_until:
                # Flushed, so that nobody hears of a wait that a power cut could take back.
                if (claimed := journal.write(self._claim, SOURCE, flush=True, notify=False)) is None:
                    return
                notice, message = claimed
                if message:
                    failure = self._try(http, message)
                    if not self._finished:
                        journal.write(functools.partial(self._conclude, notice, failure), SOURCE, notify=False)

    def _claim(self, tx: Transaction) -> tuple[Notice, Message | None] | None:
        """If this process dies with it, it is due again later. So a receiver may get it twice, under one id."""
        if (notice := tx.first(Notice, "notice_due", now=tx.now, **self._where)) is None:
            return None
        message = compose(tx, notice, self._terms, self._worker.settings.public_url)
        if message is None or (notice.kind == "reply" and notice.tries and tx.now > notice.created_at + _REPLY_SECONDS):
            return tx.update(notice, state="dropped"), None
        return tx.update(notice, due_at=tx.now + _CLAIM_SECONDS, tries=notice.tries + 1), message

    def _try(self, http: httpx2.Client, message: Message) -> Undelivered | None:
        time.sleep(max(0.0, self._sent_at + self._sender.spacing_seconds - time.monotonic()))
        try:
            self._sender.send(http, message)
            self._outages = 0
            return None
        except Exception as error:  # A secret that has gone, or an answer of a strange form.
            failure = (
                error if isinstance(error, Undelivered) else Undelivered(type(error).__name__, of_the_service=True)
            )
        finally:
            self._sent_at = time.monotonic()
        if not self._outages:
            _log.warning("A notice did not reach %s: %s.", self._where["channel"], failure)
        if failure.of_the_service:
            self._outages += 1
            self._rest_until = self._worker.host.now() + max(failure.retry_after, _pause(self._outages))
        return failure

    def _conclude(self, notice: Notice, failure: Undelivered | None, tx: Transaction) -> None:
        if failure is None or failure.final:
            tx.update(notice, state="dropped" if failure else "sent", problem=str(failure) if failure else None)
        elif failure.of_the_service:  # It stays first in line, so that a chat's replies keep their order.
            tx.update(notice, due_at=self._rest_until, problem=str(failure))
        else:
            tx.update(notice, due_at=tx.now + max(failure.retry_after, _pause(notice.tries)), problem=str(failure))


def _pause(failures: int) -> float:
    return min(_FIRST_PAUSE_SECONDS * 2.0 ** min(failures - 1, 20), _LONGEST_PAUSE_SECONDS) * random.uniform(0.75, 1)
