"""Short ways to look at an execution, and to hold a step still."""

import threading

import pytest

from interlock import CommandRejected, ExecutionFailed
from support.waiting import until

PATIENCE = 60


def only_wait(handle, kind):
    """The one wait at which the execution has come to rest."""
    [wait] = handle.wait(PATIENCE).waits
    assert wait.kind == kind
    return wait


def reaches(handle, status, reason=None):
    def there():
        snapshot = handle.snapshot()
        return snapshot if snapshot.status == status and reason in (None, snapshot.reason) else None

    return until(there)


def states(handle):
    return [(effect.name, effect.state) for effect in handle.snapshot().effects]


def events(handle, kind):
    return [event for event in handle.events() if event.type == kind]


def receipt_of(handle, receipt):
    return next(each for each in handle.snapshot().receipts if each.command_id == receipt.command_id)


def failure_of(handle):
    with pytest.raises(ExecutionFailed) as caught:
        handle.result(PATIENCE)
    return caught.value.__cause__


def refusal(command, *args, **kwargs):
    with pytest.raises(CommandRejected) as caught:
        command(*args, **kwargs)
    return caught.value


class Latch:
    """A step calls it and is held there until the test opens it."""

    def __init__(self):
        self.arrivals = []
        self._open = threading.Event()

    def __call__(self, who=None):
        self.arrivals.append(who)
        assert self._open.wait(PATIENCE)

    def reached(self, times=1):
        until(lambda: len(self.arrivals) >= times)

    def open(self):
        self._open.set()
