"""The server on a socket, beside the worker."""

import contextlib
from collections.abc import Iterator

from .app import build
from .listening import Address, answering, closed_to_pages, listen
from .service import Service

__all__ = ["Address", "listen", "serving"]


@contextlib.contextmanager
def serving(service: Service, address: Address) -> Iterator[None]:
    with closed_to_pages(service.runtime, address), answering(build(service, [address.url]), address):
        try:
            yield
        finally:
            service.stopping.set()
