"""The gateway as a process of its own."""

import time
from typing import Annotated

from typer import Option

from ...core.errors import SettingsError
from ...runtime import Runtime
from ...settings import is_loopback, load_settings
from ..invocation import Invocation
from ..screen import text
from ..stopping import Outage, stoppable
from .serving import Port, check_token

DEFAULT_PORT = 7411
_POLL_SECONDS = 0.1


def gateway(
    cli: Invocation,
    port: Port = DEFAULT_PORT,
    host: Annotated[str, Option(metavar="ADDRESS", help="The address to listen on.")] = "127.0.0.1",
    url: Annotated[
        str | None, Option("--url", metavar="URL", help="Where workers reach it, such as through a proxy with TLS.")
    ] = None,
) -> None:
    """Hold the MCP servers' addresses and credentials, and carry workers' calls to them."""
    from ...gateway.routes import in_use, routes_of
    from ...gateway.server_lists import Unusable
    from ...server.gateway.app import build
    from ...server.gateway.service import GatewayService
    from ...server.listening import answering, closed_to_pages, listen

    settings = load_settings(db=cli.named_db)
    check_token(cli, settings.token, is_exposed=bool(url) or not is_loopback(host))
    if not (routes := routes_of(settings)):
        raise SettingsError(
            "A gateway needs a route. Add [routes.NAME] with a command or a url to interlock.toml here, or name a "
            "list of servers with the mcp_servers setting."
        )
    for name, route in routes.items():
        if isinstance(route, Unusable):
            cli.err.line((str(route.refusal(name)), "yellow"))
    served = list(in_use(routes))
    address, outage = listen(host, port, url), Outage(cli.err)
    with (
        address.listener,
        stoppable() as stop,
        Runtime(cli.named_db, worker=False, token=False, source="gateway") as runtime,
        GatewayService(runtime._parts, routes) as service,
        closed_to_pages(runtime, address),
        answering(build(service, [address.url]), address),
    ):
        cli.err.line(
            (f"Carrying calls to {', '.join(served) or 'no route'} for the workers of {cli.db}. Ctrl-C stops.", "dim")
        )
        cli.report(
            {"url": address.url, "routes": served},
            lambda: [text("Workers reach it with ", (f"INTERLOCK_GATEWAY={address.url}", "cyan"))],
        )
        try:
            while not stop.requested:
                with outage.endured():
                    service.keep_lease()
                time.sleep(_POLL_SECONDS)
        finally:
            if any(not each.endless for each in tuple(service.carried.values())):
                grace = f"{settings.grace_seconds:g} seconds"
                cli.err.line((f"Stopping. Running calls get {grace} to finish; Ctrl-C again cuts them off.", "dim"))
            service.drain(settings.grace_seconds, hurry=lambda: len(stop.signals) > 1)
