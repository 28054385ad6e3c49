"""What a worker or a proxy sees of a gateway, whether that is in its own process or in another.

Parameters and results are MCP's own JSON, in one form for both eras of the protocol.
"""

from typing import Any, NamedTuple, Protocol

from msgspec import Struct

from ..core.errors import InterlockError, NotPerformed, NotSent, Transient
from .terms import RouteTerms

Json = dict[str, Any]

LATE_REPLY = "interlock/lateReply"
"""A peer is notified of this, with the result, if a server replies to a tool call that was given up."""
ASKS = {"elicitation/create": "elicitation", "sampling/createMessage": "sampling", "roots/list": "roots"}
"""What a server may ask, with the capability that a client needs to answer it."""
SWITCHED_OFF = "route_disabled"
"""The code of the refusal for a route that is switched off."""


def object_of(value: Any) -> Json:
    """A server may send anything where an object belongs."""
    return value if isinstance(value, dict) else {}


class Bearer(Struct, frozen=True):
    """For whom a request is made. A gateway in another process gets this as a token."""

    tenant: str
    principal: str
    scope: str
    """`route:NAME`, or `plugin:NAME` for a plugin's call."""
    execution_id: str | None = None
    effect_id: str | None = None
    """Set for a dispatch or a reconciler's check. No tool is called without one."""
    dispatch: int = 0


class Peer(Protocol):
    """Hears what a server says while it works on a request, or at any time."""

    @property
    def answers(self) -> Json:
        """What it may be asked, as MCP's client capabilities: `elicitation`, `sampling`, `roots`."""

    async def notify(self, method: str, params: Json) -> None: ...

    async def ask(self, method: str, params: Json) -> Json:
        """The time that it takes does not count against a deadline.

        Cancelled if the server is lost meanwhile, with the reason as the message of the CancelledError.
        """


class Description(NamedTuple):
    server: Json
    capabilities: Json
    instructions: str | None
    tools: list[Json]
    """Those on the route's allow-list, as the server defines them now."""
    terms: RouteTerms = RouteTerms()
    account: str = ""
    """Whose account the server was asked with, on a route that has accounts. Its tools may differ for others."""


class Link(Protocol):
    """Its methods may be awaited on any event loop. Cancelling one cancels the request upstream."""

    async def routes(self, bearer: Bearer) -> list[str]:
        """The names of all routes, whatever the bearer's scope. It starts no server."""

    async def describe(self, route: str, bearer: Bearer) -> Description:
        """The very same object for as long as nothing has changed. Do not alter it."""

    def known(self, route: str, bearer: Bearer) -> Description | None:
        """What `describe` would give, if that takes no waiting. Any thread may ask."""

    async def call(
        self, route: str, tool: str, arguments: Json, bearer: Bearer, peer: Peer, *, pin: str, meta: Json
    ) -> Json:
        """Sends a tool call at most once. Returns the server's result, also one with `isError`.

        `pin` is the digest of the definition under which the call was authorized.
        """

    async def request(self, route: str, method: str, params: Json, bearer: Bearer, peer: Peer) -> Json:
        """Any request that calls no tool: resources, prompts, completion and the level of logging."""

    async def listen(self, route: str, bearer: Bearer, peer: Peer) -> None:
        """Until cancelled, passes on what belongs to no request, such as a changed list or resource."""

    def close(self) -> None:
        """From any thread. It returns when the servers that it started have ended."""


class Refused(NotPerformed):
    """The gateway sent nothing, and would not on another try. `code` says why."""

    def __init__(self, message: str, code: str = "refused") -> None:
        super().__init__(message)
        self.code = code


class Unreachable(NotSent):
    """The server or the gateway could not be started or reached, so nothing was sent."""


class Lost(Transient):
    """The request may have been sent, and no reply came."""

    code = "lost"


class BadReply(InterlockError):
    """The server replied, and the reply cannot be used: it is too large, or malformed."""

    code = "bad_reply"


class ProtocolError(InterlockError):
    """The server answered with a JSON-RPC error, as for an exception in its handler. That proves nothing."""

    code = "protocol_error"

    def __init__(self, message: str, error: Json | None = None) -> None:
        super().__init__(message)
        self.error = error or {}
