"""The one Temporal workflow. It stays with an execution for as long as that has an attempt or a timer to come."""

import contextlib
from datetime import timedelta

from temporalio import workflow
from temporalio.common import RetryPolicy

ATTEMPT, WAKE = "attempt", "wake"
LONGEST_RUN = timedelta(days=30)
"""This ends those that no worker polls any more. The journal hands over again what is still to do."""
_RETRIES = RetryPolicy(initial_interval=timedelta(seconds=0.2), maximum_interval=timedelta(seconds=5))
_ROUNDS_A_RUN = 200


@workflow.defn(name="InterlockExecution")
class Shepherd:
    def __init__(self) -> None:
        self._woken = False

    @workflow.signal(name=WAKE)
    def wake(self) -> None:
        self._woken = True

    @workflow.run
    async def run(self, execution_id: str, lease_seconds: float) -> None:
        for _ in range(_ROUNDS_A_RUN):
            self._woken = False
            # Temporal may run this any number of times. It begins an attempt only where the journal has one due.
            pause: float | None = await workflow.execute_activity(
                ATTEMPT,
                execution_id,
                start_to_close_timeout=LONGEST_RUN,
                heartbeat_timeout=timedelta(seconds=lease_seconds),
                retry_policy=_RETRIES,
            )
            if pause is None and not self._woken:
                return
            with contextlib.suppress(TimeoutError):
                await workflow.wait_condition(
                    lambda: self._woken, timeout=pause and min(pause, LONGEST_RUN.total_seconds())
                )
            if workflow.info().is_continue_as_new_suggested():
                break
        workflow.continue_as_new(args=[execution_id, lease_seconds])
