"""What the simulator has found, as plain tests. A seed's run changes with every change to the engine."""

import threading

from support.executions import PATIENCE, Latch
from support.waiting import until

from interlock import Applied, Runtime, step, workflow


def test_a_check_that_falls_due_during_a_shutdown_is_run_by_the_next_worker():
    latch = Latch()

    @step
    def pay() -> str:
        latch()
        raise ConnectionError

    pay.reconciler(lambda: Applied("receipt"))

    @workflow
    def payout():
        return pay()

    with Runtime() as first:
        execution_id = first.start(payout).id
        latch.reached()
        (closing := threading.Thread(target=first.close, args=(PATIENCE,))).start()
        until(lambda: all(attempt.draining for attempt in first.worker.attempts.values()))
        latch.open()
        closing.join()
    with Runtime() as second:
        second.until_idle(PATIENCE)
        assert second.handle(execution_id).snapshot().result == "receipt"
