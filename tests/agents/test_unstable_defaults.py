"""A default that differs each time cannot be part of an approved call."""

from uuid import UUID, uuid4

import pydantic
from support.executions import only_wait
from support.models import Scripted, call

from interlock import Agent, capability


class Refund(pydantic.BaseModel):
    order: str
    reference: UUID = pydantic.Field(default_factory=uuid4)


def test_the_model_is_asked_for_the_value_and_the_approved_one_is_sent(runtime):
    sent, reference = [], uuid4()

    @capability
    def refund(request: Refund) -> None:
        sent.append(request.reference)

    whole = {"order": "a", "reference": str(reference)}
    model = Scripted(call("refund", request={"order": "a"}), call("refund", request=whole), "Done.")
    handle = runtime.start(Agent("support", model=model, capabilities=[refund]), "Refund it.")
    runtime.approve(only_wait(handle, "approval").id)
    assert handle.result(60) == "Done."
    assert "needs a value for request.reference" in handle.snapshot().effects[1].error
    assert sent == [reference]
