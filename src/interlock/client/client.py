"""`Client`: what `Runtime` offers, from a server."""

import functools
from collections.abc import Awaitable, Mapping
from typing import Any, Literal, ParamSpec, Self, TypeVar, overload

from ..core.errors import NotFound, SettingsError, UsageError
from ..core.paging import Listing
from ..core.records import Caller
from ..core.text import shorten, suggestion
from ..engine.admission import Placement
from ..engine.orders import Receipt
from ..engine.programs import Program
from ..runtime.catalog import ProgramView
from ..runtime.settling import Settling
from ..settings import load_settings
from .browser import RemoteBrowser
from .connection import Call, Connection, new_id, segment
from .conversations import RemoteConversation
from .evidence import RemoteEvidence, RemoteFailures
from .governance import RemoteGrants, RemotePolicies, RemotePrincipals
from .handle import RemoteHandle
from .lookups import RemoteLookups
from .plugins import RemotePlugins
from .processes import RemoteProcesses
from .reading import RemoteReading
from .retention import RemoteRetention
from .routes import RemoteRoutes
from .starting import RemoteStarter
from .tenants import RemoteTenants
from .triggers import RemoteChannels, RemoteTriggers

P = ParamSpec("P")
T = TypeVar("T")

_SUBJECTS = {
    **dict.fromkeys(("approve", "reject", "answer"), "waits"),
    "resolve": "effects",
    "stop": "processes",
    **dict.fromkeys(
        ("pause", "continue", "step", "cancel", "steer", "signal", "code", "budget", "fork", "retry", "move"),
        "executions",
    ),
}


class Client(RemoteReading, Settling):
    """Reads, starts and commands at a server, as the holder of a token. Threads may share one.

    `url` and `token` default to the `server` and `token` settings. Other keywords override settings:
    `store_timeout_seconds` is how long a request is tried again. Each start gets a key and each command an id, so one
    whose answer is lost is sent again and still counts once. If no answer comes, it raises `Unconfirmed`.
    """

    def __init__(self, url: str | None = None, *, token: str | None = None, **settings: Any) -> None:
        self.settings = load_settings(server=url, token=token, **settings)
        if self.settings.server is None:
            raise SettingsError("A client needs a server. Give its address, or set INTERLOCK_SERVER.")
        self.url = self.settings.server
        self.connection = server = Connection(self.url, self.settings)
        self.browser = RemoteBrowser(server)
        self.evidence = RemoteEvidence(server)
        self.failures = RemoteFailures(server)
        self.grants = RemoteGrants(server)
        self.lookups = RemoteLookups(server)
        self.plugins = RemotePlugins(self)
        self.policy = RemotePolicies(server)
        self.principals = RemotePrincipals(server)
        self.processes = RemoteProcesses(self)
        self.retention = RemoteRetention(server)
        self.routes = RemoteRoutes(server)
        self.tenants = RemoteTenants(server)
        self.triggers = RemoteTriggers(server)
        self.channels = RemoteChannels(server)

    def __repr__(self) -> str:
        return f"<Client {self.url}>"

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        """What it has started goes on at the server."""
        self.connection.close()

    @functools.cached_property
    def caller(self) -> Caller:
        return Caller((me := self.principals.me()).name, "http", me.tenant)

    def programs(self) -> Listing[ProgramView]:
        """The workflows and agents that the server can start."""
        return self.connection.listing(ProgramView, "/programs")

    def program(self, name: str) -> ProgramView:
        """By its name in the application, or by its durable name."""
        served = {each.name: each for each in self.programs()}
        if found := served.get(name) or next((each for each in served.values() if each.program == name), None):
            return found
        listed = f"It serves {', '.join(served)}." if served else "It was started without any."
        raise NotFound(f"{self.url} has no workflow or agent {shorten(name, 80)!r}.{suggestion(name, served)} {listed}")

    def options(
        self,
        *,
        key: str | None = None,
        conversation: str | None = None,
        after: str | None = None,
        queue: str = "default",
        priority: int = 0,
        budget: Mapping[str, float] | None = None,
        when_busy: Literal["queue", "steer", "refuse"] | None = None,
    ) -> RemoteStarter:
        """How the next `start` is placed. The same `key` gives the same execution."""
        return RemoteStarter(self, Placement(key, conversation, after, queue, priority, dict(budget or {}), when_busy))

    @overload
    def start(self, program: str, /, *args: Any, **kwargs: Any) -> RemoteHandle[Any]: ...
    @overload
    def start(self, program: Program[P, Awaitable[T]], /, *args: P.args, **kwargs: P.kwargs) -> RemoteHandle[T]: ...
    @overload
    def start(self, program: Program[P, T], /, *args: P.args, **kwargs: P.kwargs) -> RemoteHandle[T]: ...
    def start(self, program: Any, /, *args: Any, **kwargs: Any) -> Any:
        """Starts the server's program of this name, and returns once that is saved."""
        return self.options().start(program, *args, **kwargs)

    def handle(self, execution_id: str) -> RemoteHandle[Any]:
        """The execution with this id, or with this unique prefix of one."""
        return RemoteHandle(self, RemoteHandle[Any](self, execution_id).snapshot(brief=True).id)

    def conversation(self, conversation_id: str | None = None) -> RemoteConversation:
        """The conversation with this id, or a new one."""
        return RemoteConversation(self, conversation_id)

    def receipt(self, command_id: str) -> Receipt:
        """What became of a command, by its whole id. It sends nothing."""
        return self.connection.read(Receipt, f"/commands/{segment(command_id)}")

    def _command(
        self,
        kind: str,
        target: str,
        payload: dict[str, Any],
        command_id: str | None = None,
        expected_version: int | None = None,
    ) -> Receipt:
        if kind not in _SUBJECTS:
            raise UsageError(f"There is no command {kind!r}.{suggestion(kind, _SUBJECTS)}")
        command_id = new_id() if command_id is None else command_id
        said = {"limits": payload} if kind == "budget" else payload
        body = {**said, "command_id": command_id, "expected_version": expected_version}
        path = f"/{_SUBJECTS[kind]}/{segment(target)}/{kind}"
        encoded = self.connection.encode(body, f"The `{kind}` command")
        return self.connection.send(Receipt, Call("POST", path, body=encoded, changes=True, command_id=command_id))
