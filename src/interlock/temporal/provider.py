"""A worker's connection to Temporal, on a thread and a loop of its own."""

import asyncio
import contextlib
import logging
import threading
from collections.abc import Callable
from datetime import timedelta

from temporalio import activity
from temporalio.api.workflowservice.v1 import DescribeNamespaceRequest
from temporalio.client import Client
from temporalio.exceptions import ApplicationError, ApplicationErrorCategory
from temporalio.service import RPCError
from temporalio.worker import UnsandboxedWorkflowRunner
from temporalio.worker import Worker as Poller

from ..core.errors import SettingsError, StoreError
from ..core.failures import for_log
from ..core.records import Execution
from ..core.text import shorten
from ..engine import revisions
from ..engine.handovers import Handovers
from ..engine.supply import vault
from ..engine.worker import Worker
from ..settings import Settings
from .address import Address
from .shepherd import ATTEMPT, LONGEST_RUN, WAKE, Shepherd

_RECONNECT_SECONDS = 0.5
_SEND_SECONDS = 5.0
_CLOSE_SECONDS = 3.0

_log = logging.getLogger("interlock")


def _api_key(settings: Settings) -> str | None:
    return settings.temporal_secret and vault.look_up(settings.temporal_secret, settings.secrets_dir)


async def _connect(address: Address, api_key: str | None) -> Client:
    return await Client.connect(address.target, namespace=address.namespace, tls=address.tls, api_key=api_key)


def check_connection(settings: Settings, address: Address) -> None:
    async def describe(api_key: str | None) -> None:
        client = await _connect(address, api_key)
        await client.workflow_service.describe_namespace(DescribeNamespaceRequest(namespace=address.namespace))

    try:
        asyncio.run(asyncio.wait_for(describe(_api_key(settings)), _SEND_SECONDS))
    except (RuntimeError, RPCError, TimeoutError) as error:
        raise SettingsError(
            f"Temporal does not serve the namespace {address.namespace} at {address.target} "
            f"({shorten(str(error) or 'no answer', 200)}). Start it, or correct the `provider` setting."
        ) from None


class Temporal:
    def __init__(self, worker: Worker, address: Address) -> None:
        settings = worker.settings
        self._worker, self._address = worker, address
        self._api_key = _api_key(settings)
        self._handovers = Handovers(worker, "temporal", self._send)
        self._lease = max(1.0, settings.lease_seconds)
        # Workers with the same code share a task queue, so that none is given what it cannot run.
        code = revisions.loaded_modules(worker.programs)
        homes = sorted({each.module for each in worker.programs.values()}.intersection(code))
        digest = worker.journal.signer.digest(
            "task queue", settings.db_schema, worker.claims.conversation or "", *homes
        )
        self.task_queue = f"interlock-{digest[:16]}"
        self._client: Client | None = None
        self._is_down = False
        self._sending: dict[str, asyncio.Task[None]] = {}
        self._ended: dict[str, list[asyncio.Event]] = {}
        self._loop, self._stopping, self._connected = asyncio.new_event_loop(), asyncio.Event(), asyncio.Event()
        self._thread = threading.Thread(target=self._run, name="interlock-temporal", daemon=True)
        self.next_due = 0.0

    # For the worker's threads.

    def take(self) -> list[Execution]:
        if self._thread.ident is None:
            self._worker.observers.append(self._hear_of_end)
            self._worker.closers.append(self._close)
            self._thread.start()
        self._handovers.take()
        self.next_due = self._handovers.next_due
        return []

    def drain(self) -> None:
        self._on_loop(self._stopping.set)

    def _close(self) -> None:
        self.drain()
        self._thread.join(_CLOSE_SECONDS)

    def _send(self, execution_id: str) -> None:
        def begin() -> None:
            if execution_id not in self._sending:
                self._sending[execution_id] = task = self._loop.create_task(self._wake(execution_id))
                task.add_done_callback(lambda _: self._sending.pop(execution_id))

        self._on_loop(begin)

    def _hear_of_end(self, execution: Execution) -> None:
        def tell() -> None:
            for ended in self._ended.get(execution.id, ()):
                ended.set()

        self._on_loop(tell)

    def _on_loop(self, work: Callable[[], object]) -> None:
        with contextlib.suppress(RuntimeError):  # The loop has closed.
            self._loop.call_soon_threadsafe(work)

    # On the loop.

    def _run(self) -> None:
        with asyncio.Runner(loop_factory=lambda: self._loop) as runner:
            runner.run(self._serve())

    async def _serve(self) -> None:
        while not self._stopping.is_set():
            try:
                await self._poll()
            except Exception as error:
                self._note_outage(error)
                await asyncio.sleep(_RECONNECT_SECONDS)

    async def _poll(self) -> None:
        self._client = self._client or await _connect(self._address, self._api_key)
        self._connected.set()
        beat = timedelta(seconds=self._lease / 3)
        poller = Poller(
            self._client,
            task_queue=self.task_queue,
            workflows=[Shepherd],
            activities=[self._attempt],
            workflow_runner=UnsandboxedWorkflowRunner(),
            max_cached_workflows=0,  # A cached one would wait for its worker, also if that is dead.
            max_concurrent_activities=self._worker.settings.concurrency,
            max_heartbeat_throttle_interval=beat,
        )
        polling, stopping = asyncio.create_task(poller.run()), asyncio.create_task(self._stopping.wait())
        await asyncio.wait([polling, stopping], return_when=asyncio.FIRST_COMPLETED)
        stopping.cancel()
        if not polling.done():
            await poller.shutdown()
        await polling

    async def _wake(self, execution_id: str) -> None:
        """If this fails, or its answer is lost, the handover expires and is made again under the same id."""
        try:
            async with asyncio.timeout(_SEND_SECONDS):
                await self._connected.wait()
                assert self._client
                await self._client.start_workflow(
                    Shepherd.run,
                    args=[execution_id, self._lease],
                    id=f"{self.task_queue}/{execution_id}",
                    task_queue=self.task_queue,
                    run_timeout=LONGEST_RUN,
                    task_timeout=timedelta(seconds=min(self._lease, 10)),
                    start_signal=WAKE,
                )
        except Exception as error:
            self._note_outage(error)
        else:
            self._is_down = False

    @activity.defn(name=ATTEMPT)
    async def _attempt(self, execution_id: str) -> float | None:
        """The attempt does not depend on this. It goes on if Temporal gives the activity up, or goes down."""
        waiting = self._ended.setdefault(execution_id, [])
        waiting.append(ended := asyncio.Event())
        try:
            if await asyncio.to_thread(self._handovers.claim, execution_id):
                while not ended.is_set():
                    activity.heartbeat()
                    with contextlib.suppress(TimeoutError):
                        await asyncio.wait_for(ended.wait(), self._lease / 3)
            return await asyncio.to_thread(self._handovers.seconds_to_next, execution_id)
        except Exception as error:  # Its message, which Temporal would keep, could quote content.
            if not isinstance(error, StoreError):
                _log.error("Taking execution %s from Temporal broke down.\n%s", execution_id, for_log(error))
            raise ApplicationError(
                "The worker could not use its store.", category=ApplicationErrorCategory.BENIGN
            ) from None
        finally:
            waiting.remove(ended)
            if not waiting:
                del self._ended[execution_id]

    def _note_outage(self, error: Exception) -> None:
        if not self._is_down:
            self._is_down = True
            why = str(error).partition("\n")[0][:200] or type(error).__name__
            _log.warning("Temporal at %s does not answer (%s). Its executions wait for it.", self._address.target, why)
