"""What a power cut would leave at the moment when the shop receives a write."""

import shutil

import pytest
from support.payments import payroll

from interlock import Runtime

NOTING_FLUSHES = """
    import fcntl, os, sys
    from interlock import Runtime
    from support.payments import payroll

    def noting(call, is_flush):
        def noted(descriptor, *arguments):
            before = os.fstat(descriptor)
            result = call(descriptor, *arguments)
            if is_flush(*arguments):
                with open("flushes", "a") as flushes:
                    print(before.st_ino, before.st_size, file=flushes)
            return result
        return noted

    if sys.platform == "darwin":
        fcntl.fcntl = noting(fcntl.fcntl, lambda command, *_: command == fcntl.F_FULLFSYNC)
    else:
        os.fdatasync = noting(os.fdatasync, lambda: True)
    with Runtime("live/store.db") as runtime:
        runtime.start(payroll, sys.argv[1], sys.argv[2:]).result()
"""


@pytest.mark.store("sqlite")
def test_a_power_cut_as_a_write_arrives_leaves_its_dispatch_and_repeats_nothing(processes, shop, tmp_path):
    names, log = ["a", "b", "c"], tmp_path / "live/store.db-wal"

    def cut_the_power(payment):
        """Keeps of the log only what the last flush covered. So short a log only grows."""
        flushes = [line.split() for line in (tmp_path / "flushes").read_text().splitlines()]
        safe = max(int(size) for inode, size in flushes if int(inode) == log.stat().st_ino)
        disk = shutil.copytree(log.parent, tmp_path / payment["name"], ignore=shutil.ignore_patterns("*-shm"))
        (disk / log.name).write_bytes(log.read_bytes()[:safe])

    shop.before_write = cut_the_power
    processes.write("app.py", NOTING_FLUSHES)
    run = processes.run("app.py", shop.url, *names)
    assert run.returncode == 0, run.stderr
    assert shop.names == names

    for sent, name in enumerate(names):
        with Runtime(tmp_path / name / "store.db", worker=False) as after_the_cut:
            [execution] = after_the_cut.executions()
            assert execution.program == payroll.name
            handle = after_the_cut.handle(execution.id)
            assert [effect.state for effect in handle.snapshot().effects] == ["succeeded"] * sent + ["dispatched"]
            del shop.ledger[sent + 1 :]
            shop.before_write = lambda payment: None
            after_the_cut.work()
            handle.result(60)
        assert shop.names == names
