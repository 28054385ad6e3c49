"""Commands to an execution. Each answers with its receipt once it is saved."""

from typing import Annotated, Any, Literal

from msgspec import Meta
from msgspec.structs import asdict

from ...engine.orders import Receipt
from ...runtime import Runtime
from ..routing import Body, Routes

routes = Routes("Commands")

Code = Literal["keep", "latest"]
Checkpoint = Annotated[int, Meta(gt=-(2**31), lt=2**31)]


class Command(Body, frozen=True, kw_only=True):
    command_id: str | None = None
    """Sending the same id again returns the first receipt. Set it, and a lost reply is safe to ask for again."""
    expected_version: int | None = None
    """Refuses the command unless the execution is still at this version."""


class Cancelling(Command, frozen=True, kw_only=True):
    stop_processes: bool = False
    """Ends their background processes too. Otherwise the receipt lists them."""


class Steering(Command, frozen=True, kw_only=True):
    text: str


class Signalling(Command, frozen=True, kw_only=True):
    name: str
    value: Any = None


class CodeChoice(Command, frozen=True, kw_only=True):
    mode: Code


class BudgetChange(Command, frozen=True, kw_only=True):
    limits: dict[str, int | float | None]
    """By measure, such as `tokens`. Null lifts a limit."""


class Retrying(Command, frozen=True, kw_only=True):
    acknowledge: bool | list[str] = False
    """True, or the ids of the writes that may happen again."""
    code: Code | None = None


class Forking(Retrying, frozen=True, kw_only=True):
    before: str | None = None
    """An effect."""
    checkpoint: Checkpoint | None = None


@routes.get("/commands/{command_id}")
def get_receipt(runtime: Runtime, command_id: str) -> Receipt:
    """Where a command stands now: accepted, and then applied or rejected. A refused command is not saved."""
    return runtime.receipt(command_id)


@routes.post("/executions/{execution_id}/pause")
def pause(runtime: Runtime, execution_id: str, body: Command) -> Receipt:
    """Stops before the next effect. Running calls finish first."""
    return runtime.handle(execution_id).pause(**asdict(body))


@routes.post("/executions/{execution_id}/continue")
def continue_(runtime: Runtime, execution_id: str, body: Command) -> Receipt:
    """Resumes a paused execution from its checkpoint."""
    return runtime.handle(execution_id).resume(**asdict(body))


@routes.post("/executions/{execution_id}/step")
def step(runtime: Runtime, execution_id: str, body: Command) -> Receipt:
    """Performs one effect, and pauses again."""
    return runtime.handle(execution_id).step(**asdict(body))


@routes.post("/executions/{execution_id}/cancel")
def cancel(runtime: Runtime, execution_id: str, body: Cancelling) -> Receipt:
    """Ends the execution and its descendants. It undoes nothing."""
    return runtime.handle(execution_id).cancel(**asdict(body))


@routes.post("/executions/{execution_id}/steer")
def steer(runtime: Runtime, execution_id: str, body: Steering) -> Receipt:
    """Adds an instruction for later work."""
    return runtime.handle(execution_id).steer(**asdict(body))


@routes.post("/executions/{execution_id}/signal")
def signal(runtime: Runtime, execution_id: str, body: Signalling) -> Receipt:
    """Delivers a value to a workflow, also before it waits for it."""
    return runtime.handle(execution_id).signal(**asdict(body))


@routes.post("/executions/{execution_id}/code")
def choose_code(runtime: Runtime, execution_id: str, body: CodeChoice) -> Receipt:
    """Chooses between the code that the execution started with and today's."""
    return runtime.handle(execution_id).use_code(**asdict(body))


@routes.post("/executions/{execution_id}/budget")
def set_budget(runtime: Runtime, execution_id: str, body: BudgetChange) -> Receipt:
    """Changes limits of the whole tree."""
    return runtime.handle(execution_id).set_budget(**asdict(body))


@routes.post("/executions/{execution_id}/move")
def move(runtime: Runtime, execution_id: str, body: Command) -> Receipt:
    """Takes it from Temporal, for good, and gives it to the local workers."""
    return runtime.handle(execution_id).move(**asdict(body))


@routes.post("/executions/{execution_id}/retry")
def retry(runtime: Runtime, execution_id: str, body: Retrying) -> Receipt:
    """A new execution from just before the failure. A refusal lists the writes that could happen again."""
    return runtime.handle(execution_id).retry(**asdict(body))


@routes.post("/executions/{execution_id}/fork")
def fork(runtime: Runtime, execution_id: str, body: Forking) -> Receipt:
    """A new execution from before an effect, from a checkpoint, or from where this one stands."""
    return runtime.handle(execution_id).fork(**asdict(body))
