"""What every contender's script shares. It needs only the standard library."""

import json
import sys
import time
from collections.abc import Callable

WARM_UP_STEPS = 50


def serve(*workloads: Callable[..., dict]) -> None:
    """Runs the workload that the harness asks for, in the working directory, and prints its sample."""
    request = json.loads(sys.argv[1])
    workload = {each.__name__: each for each in workloads}[request.pop("workload")]
    print(json.dumps(workload(**request)))


def steps_per_second(run: Callable[[int], int], size: int) -> dict:
    """`run(n)` starts a workflow whose n steps return 0 to n - 1, waits for it, and returns their sum."""
    run(WARM_UP_STEPS)
    started = time.perf_counter()
    total = run(size)
    seconds = time.perf_counter() - started
    if total != sum(range(size)):
        sys.exit(f"The workflow returned {total}, so it did not do its work.")
    return {"per_second": size / seconds}
