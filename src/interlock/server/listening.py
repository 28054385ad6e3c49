"""An application on a socket."""

import contextlib
import socket
import threading
from collections.abc import Iterator
from typing import NamedTuple
from urllib.parse import urlsplit

import uvicorn
from starlette.types import ASGIApp

from ..broker.own_servers import recorded
from ..core.errors import UsageError
from ..runtime import Runtime

_FINISH_SECONDS = 2
"""What a stopping server gives the requests that are under way."""


class Address(NamedTuple):
    listener: socket.socket
    url: str
    """Where people reach it."""


def listen(host: str, port: int, url: str | None = None) -> Address:
    """Takes the port. Do this before the worker starts, so that a second server stops before it has done anything."""
    named = _checked(url) if url else None
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        listener = socket.create_server((host, port), family=family, backlog=2048)
    except (OSError, UnicodeError, TypeError) as error:
        cause = str(getattr(error, "strerror", None) or error).partition(" (while")[0]
        raise UsageError(f"Cannot listen on {host}, port {port}: {cause}. Choose another --port or --host.") from None
    # Connections inherit it. asyncio sets it only on sockets that it made, and without it a reply's body waits 40 ms.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    shown = {"0.0.0.0": "127.0.0.1", "::": "[::1]", "": "127.0.0.1"}.get(host, f"[{host}]" if ":" in host else host)
    return Address(listener, named or f"http://{shown}:{listener.getsockname()[1]}")


def _checked(url: str) -> str:
    """As a browser would name its origin."""
    with contextlib.suppress(ValueError):
        parts = urlsplit(url.strip().lower())
        default_port = {"http": 80, "https": 443}.get(parts.scheme)
        bare = parts.path in ("", "/") and not (parts.query or parts.fragment or "@" in parts.netloc)
        if default_port and parts.hostname and bare and parts.port != 0:
            return f"{parts.scheme}://{parts.netloc.removesuffix(f':{default_port}')}"
    raise UsageError("--url takes a scheme, a host and perhaps a port, such as https://interlock.example.com.")


def closed_to_pages(runtime: Runtime, address: Address) -> contextlib.AbstractContextManager[None]:
    """Keeps the agents' browser away from this server for the length of the block."""
    return recorded(runtime._parts.folders.shared, address.listener.getsockname()[1], address.url)


@contextlib.contextmanager
def answering(app: ASGIApp, address: Address) -> Iterator[None]:
    """Answers on a thread of its own for the length of the block."""
    config = uvicorn.Config(
        app,
        log_config=None,
        access_log=False,
        server_header=False,
        lifespan="off",
        ws="none",
        timeout_graceful_shutdown=_FINISH_SECONDS,
    )
    server = uvicorn.Server(config)
    thread = threading.Thread(target=server.run, args=([address.listener],), name="interlock-server", daemon=True)
    thread.start()
    try:
        yield
    finally:
        server.should_exit = True
        thread.join()
