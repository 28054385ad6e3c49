"""The workflows and agents that this server can start."""

from typing import Annotated, Any, Literal

from msgspec import Meta

from ...core.paging import Listing
from ...evidence.snapshots import Snapshot
from ...runtime import Runtime
from ...runtime.catalog import ProgramView, program_view
from ...runtime.parts import Parts
from ..routing import Body, Routes, started
from ..service import Service

routes = Routes("Programs")


class Start(Body, frozen=True, kw_only=True):
    program: str
    """Its name in the application, or its durable name."""
    arguments: dict[str, Any] = {}  # noqa: RUF012
    """By parameter name. An agent takes `prompt`."""
    key: str | None = None
    """The same key gives the same execution, so a request with one is safe to send again."""
    conversation: str | None = None
    """It is created if it is new."""
    after: str | None = None
    """The turn that an agent answers from. By default, the conversation's latest."""
    when_busy: Literal["queue", "steer", "refuse"] | None = None
    queue: str = "default"
    priority: Annotated[int, Meta(gt=-(2**31), lt=2**31)] = 0
    budget: dict[str, int | float] = {}  # noqa: RUF012


@routes.get("/programs", needs="control")
def list_programs(parts: Parts, service: Service) -> Listing[ProgramView]:
    """The workflows and agents that can be started here, with their parameters and an agent's tools."""
    reads = parts.journal.read(lambda reader: parts.access.may(reader, "content"))
    served = service.programs.items()
    return Listing([program_view(name, each, parts.settings, with_defaults=reads) for name, each in served])


@routes.post("/executions", needs="control")
def start_execution(runtime: Runtime, service: Service, body: Start) -> Snapshot:
    """Starts a workflow, or sends an agent a message. It answers once the start is saved."""
    starter = runtime.options(
        key=body.key,
        conversation=body.conversation,
        after=body.after,
        queue=body.queue,
        priority=body.priority,
        budget=body.budget,
        when_busy=body.when_busy,
    )
    return started(starter.start_from_json(service.program(body.program), body.arguments))
