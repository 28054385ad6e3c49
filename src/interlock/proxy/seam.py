"""What the front needs from the side that turns tool calls into executions."""

from typing import Protocol

from ..gateway.link import Bearer, Description, Json, Link, Peer
from ..runtime import Runtime


class Asker(Peer, Protocol):
    """The client, for the length of one request."""

    @property
    def between_rounds(self) -> bool:
        """It has been handed questions as a result, and waits for nothing until it comes back with the answers."""


class Call(Protocol):
    async def reply(self) -> Json:
        """Cancelling this only stops the waiting."""

    def delivered(self) -> None:
        """The whole reply has left for a client that was still there."""

    def cancel(self) -> None:
        """The client said so, perhaps after the reply had left."""


class Calls(Protocol):
    @property
    def runtime(self) -> Runtime: ...

    @property
    def routes(self) -> tuple[str, ...]: ...

    @property
    def link(self) -> Link: ...

    def bearer(self, caller: Runtime, route: str) -> Bearer: ...

    async def describe(self, caller: Runtime, route: str) -> Description:
        """With only the tools that the caller may be shown."""

    async def taint(self, caller: Runtime, route: str, method: str, *, client: str) -> None:
        """Before the client gets text from the route that no call has brought."""

    def call(
        self, caller: Runtime, route: str, tool: str, arguments: Json, peer: Asker, *, meta: Json, client: str
    ) -> Call: ...
