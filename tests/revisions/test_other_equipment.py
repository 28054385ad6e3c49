"""Taking the latest code does not approve another model or other tools for an agent."""

import pytest
from support.executions import PATIENCE, events, only_wait
from support.models import Scripted, call

from interlock import Agent, Runtime, capability
from interlock.engine.programs import registry

pytestmark = pytest.mark.store("sqlite")


class Named(Scripted):
    model_name = property(lambda self: self.name)


def refund() -> str:
    return "refunded"


def support(model="first", tools=(), instructions="", **terms):
    registry.pop("support", None)  # As after a deploy: the earlier one is no namesake to choose.
    scripted = Named(call("refund"), "Done.")
    scripted.name = model
    more = [capability(lambda: None, name=name) for name in tools]
    return Agent(
        "support", model=scripted, instructions=instructions, capabilities=[capability(refund, **terms), *more]
    )


@pytest.fixture
def waiting():
    with Runtime() as runtime:
        return only_wait(runtime.start(support(), "Refund"), "approval")


def stops(runtime, handle):
    runtime.until_idle(PATIENCE)
    return handle.snapshot()


@pytest.mark.parametrize(
    ("change", "shown"),
    [({"model": "second"}, '+support: model "second"'), ({"tools": ["wipe"]}, "wipe"), ({"risk": "high"}, "high")],
    ids=["model", "tools", "terms"],
)
@pytest.mark.parametrize("way", ["setting", "command", "fork"])
def test_it_pauses_until_a_person_accepts_the_change(waiting, way, change, shown):
    agent = support(**change)
    with Runtime(code="latest" if way == "setting" else "keep") as runtime:
        handle = runtime.handle(waiting.execution_id)
        if way == "fork":
            handle = runtime.handle(handle.fork(code="latest").execution_id)
            handle.resume()
        elif way == "command":
            handle.use_code("latest")
        else:
            runtime.approve(waiting.id)
        paused = stops(runtime, handle)
        assert paused.reason == "code_changed" and shown in paused.explanation
        assert agent.model.requests == [] and "succeeded" not in [each.state for each in paused.effects[1:]]
        handle.resume()
        while waits := stops(runtime, handle).waits:  # Other terms void the first approval.
            runtime.approve(waits[0].id)
        assert handle.snapshot().result == "Done."
        assert len(events(handle, "code_accepted")) == len(agent.model.requests) == 1


def test_other_instructions_need_no_acceptance(waiting):
    support(instructions="Be brief.")
    with Runtime(code="latest") as runtime:
        runtime.approve(waiting.id)
        handle = runtime.handle(waiting.execution_id)
        assert handle.wait(PATIENCE).result == "Done." and events(handle, "revision_adopted")


def test_going_on_with_the_old_code_accepts_nothing(waiting):
    support(model="second")
    with Runtime() as runtime:
        handle = runtime.handle(waiting.execution_id)
        handle.use_code("latest")
        assert stops(runtime, handle).reason == "code_changed"
        handle.use_code("keep")
        handle.resume()
        assert stops(runtime, handle).reason == "approval"
        handle.use_code("latest")
        assert stops(runtime, handle).reason == "code_changed"
