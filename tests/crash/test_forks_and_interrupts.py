"""What a process does to itself, by a fork or a Ctrl-C, harms neither the store nor its worker."""

import itertools
import sys

import pytest

from interlock import Runtime, workflow

FORKING = """
    import os, sys
    from interlock import Runtime, StoreError, step, workflow
    from support import shop

    @step
    def pay(name: str) -> str:
        return shop.pay(sys.argv[1], name)

    @workflow
    def job(name: str) -> str:
        return pay(name)

    def say(attempt):
        try:
            attempt()
            print("done", flush=True)
        except StoreError as error:
            print("refused" if "after the fork" in str(error) else error, flush=True)

    def with_its_own():
        with Runtime() as own:
            own.start(job, "own").result(60)

    with Runtime() as runtime:
        runtime.start(job, "before").result(60)
        if not (child := os.fork()):
            for attempt in (lambda: runtime.start(job, "inherited"), runtime.executions, with_its_own, runtime.close):
                say(attempt)
            sys.exit()
        assert os.waitpid(child, 0)[1] == 0
        runtime.start(job, "after").result(60)
"""


def test_a_forked_process_cannot_use_what_its_parent_had_open(processes, shop, store_kind):
    processes.write("app.py", FORKING)
    finished = processes.run("app.py", shop.url)
    own = ["own"] * (store_kind == "postgres")
    assert finished.stdout.split() == ["refused", "refused", "done" if own else "refused", "done"], finished.stderr
    assert (finished.returncode, shop.names) == (0, ["before", *own, "after"])


@pytest.mark.store("sqlite")
def test_an_interrupt_at_any_call_inside_the_journal_leaves_the_store_usable():
    job = workflow(lambda: 1, name="job")

    def interrupt_at(nth):
        moments = itertools.count()

        def interrupt(frame, event, _):
            # Python delivers a signal as a function begins, and after a call of a built-in one.
            if event in ("call", "c_return") and "/journal/" in frame.f_code.co_filename and next(moments) == nth:
                raise KeyboardInterrupt

        return interrupt

    with Runtime(worker=False) as runtime:
        runtime.start(job)
        for nth in itertools.count():
            try:
                sys.setprofile(interrupt_at(nth))
                runtime.handle(runtime.start(job).id)
                break
            except KeyboardInterrupt:
                assert not any(lock.locked() for lock in runtime._parts.journal.store._locks.values())
            finally:
                sys.setprofile(None)
        assert nth > 50
        runtime.until_idle(60)
        assert {each.status for each in runtime.executions(limit=1000)} == {"completed"}
