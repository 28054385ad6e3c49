"""A token's reports cover its own tenant, and the owner's cover all."""

from pathlib import Path

import pytest
from support.executions import PATIENCE

from interlock import NotFound, current, step, workflow
from interlock.core.identity import PERMISSIONS
from interlock.core.records import Caller


@pytest.mark.store("sqlite", "postgres")
def test_no_report_tells_of_another_tenant(runtime, holding):
    @step(operation="query")
    def consult() -> None:
        current().record_usage(cost=1)
        raise ValueError

    job, admin = workflow(lambda: consult(), name="job"), holding(*PERMISSIONS)
    admin.start(job).wait(PATIENCE)
    runtime.tenants.create("elsewhere")
    runtime.caller = runtime._parts.access.caller = Caller("neighbour", "library", "elsewhere")
    foreign = runtime.start(job).wait(PATIENCE)
    assert runtime.evidence.explain(foreign.id).ran_as.tenant == "elsewhere"
    failure = runtime.failures.list(execution=foreign.id)[0]
    runtime.failures.accept(failure.id, "Known.")

    def totals(it, file):
        failures = sum(each.count for each in it.failures.summary())
        return it.evidence.export(file).executions, it.evidence.usage().total.cost, failures, len(it.failures.rulings())

    assert totals(runtime, "all.jsonl") == (2, 2, 2, 1)
    assert {row.group["tenant"]: row.cost for row in runtime.evidence.usage().rows} == {"default": 1, "elsewhere": 1}
    assert totals(admin, "own.jsonl") == (1, 1, 1, 0)
    assert "elsewhere" not in Path("own.jsonl").read_text()
    assert admin.evidence.verify(against="all.jsonl").ok
    for look in (lambda: admin.evidence.explain(foreign.id), lambda: admin.failures.get(failure.id)):
        with pytest.raises(NotFound):
            look()
