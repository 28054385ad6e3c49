"""The bound on mutations in sequence: one page written over a file that exists, and one flush."""

import os

from protocol import WARM_UP_STEPS, serve, steps_per_second

from interlock.journal.sqlite import _sync

PAGE = 4096


def mutations(size: int) -> dict:
    log, page = os.open("log", os.O_RDWR | os.O_CREAT), os.urandom(PAGE)
    os.write(log, bytes(PAGE * max(size, WARM_UP_STEPS)))
    os.fsync(log)

    def run(count: int) -> int:
        for number in range(count):
            os.pwrite(log, page, PAGE * number)
            _sync(log)
        return sum(range(count))

    return steps_per_second(run, size)


if __name__ == "__main__":
    serve(mutations)
