"""Run with `pytest`."""

import app

from interlock.testing import crash_at_every_point


def test_an_order_is_refunded_once_wherever_the_worker_dies(tmp_path, monkeypatch):
    monkeypatch.setattr(app, "REFUNDS", tmp_path / "refunds.txt")

    def scenario(runtime):
        app.REFUNDS.write_text("")
        handle = runtime.start(app.complaint, "B42")
        assert runtime.finish(handle, lambda wait: runtime.approve(wait.id)) == "Refunded 8900 cents of B42."
        assert len(app.REFUNDS.read_text().splitlines()) == 1

    crash_at_every_point(scenario, recovery=False)
