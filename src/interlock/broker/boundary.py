"""Where one conversation's pages may go."""

import asyncio
import contextlib
import socket
import time
from collections.abc import Collection
from pathlib import Path

import psutil

from ..core.origins import IPAddress, Origin, is_link_local, origin_of, pattern_of, plain_address
from . import own_servers
from .errors import OffLimits
from .messages import Terms

_LOOPBACK = [plain_address("127.0.0.1"), plain_address("::1")]
_OWN = "it is one of Interlock's own servers"
_REMEMBER_SECONDS = 30


class Boundary:
    def __init__(self, shared: Path, terms: Terms) -> None:
        self._shared = shared
        self._own_urls = terms.own_urls
        self._allowed = [pattern_of(each) for each in terms.allowed_origins]
        self._denied = [pattern_of(each) for each in terms.denied_origins]
        self._own_addresses: dict[str, tuple[float, list[IPAddress]]] = {}

    async def check_url(self, url: str) -> None:
        if not (origin := origin_of(url)):
            raise OffLimits(
                "Only http:// and https:// addresses can be opened. Local files and the browser's own pages are off "
                "limits."
            )
        self.check_name(origin)
        with contextlib.suppress(OSError):  # A name that leads nowhere fails at its connection, which checks again.
            await self.addresses(origin)

    def check_name(self, origin: Origin) -> None:
        if any(each.matches(origin) for each in self._denied):
            raise _off_limits(origin, "the setting browser_denied_origins has it")
        if self._allowed and not any(each.matches(origin) for each in self._allowed):
            raise _off_limits(origin, "the setting browser_allowed_origins does not have it")

    async def addresses(self, origin: Origin) -> list[IPAddress]:
        """Those to connect to. One that is off limits refuses them all. Raises OSError if there is none."""
        servers = own_servers.running(self._shared)
        urls = (*self._own_urls, *(each.url for each in servers))
        named = {each.host for each in map(origin_of, urls) if each and each.port == origin.port}
        if origin.host in named:
            raise _off_limits(origin, _OWN)
        found = await resolve(origin.host)
        own = {address for host in named for address in await self._resolve_own(host)}
        listens_here = any(each.port == origin.port for each in servers)
        if own or listens_here:
            here = _addresses_of_this_machine()
            if listens_here or any(_is_here(each, here) for each in own):
                own |= {address for address in found if _is_here(address, here)}
        for address in found:
            if reason := objection_to(address, own):
                raise _off_limits(origin, reason)
            if any(each.matches(origin._replace(host=str(address))) for each in self._denied):
                raise _off_limits(origin, "the setting browser_denied_origins has its address")
        return found

    async def _resolve_own(self, host: str) -> list[IPAddress]:
        asked_at, known = self._own_addresses.get(host, (None, []))
        if asked_at is None or time.monotonic() - asked_at > _REMEMBER_SECONDS:
            with contextlib.suppress(OSError):
                known = await resolve(host)
            self._own_addresses[host] = (time.monotonic(), known)
        return known


def objection_to(address: IPAddress, own: Collection[IPAddress] = ()) -> str | None:
    if is_link_local(address):
        return "its address is link-local, or that of a cloud's metadata service"
    return _OWN if address in own else None


async def resolve(host: str) -> list[IPAddress]:
    with contextlib.suppress(ValueError):
        return [plain_address(host)]
    if host == "localhost" or host.endswith(".localhost"):  # Browsers ask no resolver for these.
        return _LOOPBACK
    answers = await asyncio.get_running_loop().getaddrinfo(host, None, type=socket.SOCK_STREAM)
    return list(dict.fromkeys(plain_address(str(answer[4][0])) for answer in answers))


def _addresses_of_this_machine() -> set[IPAddress]:
    interfaces = [each for listed in psutil.net_if_addrs().values() for each in listed]
    families = (socket.AF_INET, socket.AF_INET6)
    return {*_LOOPBACK, *(plain_address(each.address) for each in interfaces if each.family in families)}


def _is_here(address: IPAddress, here: set[IPAddress]) -> bool:
    return address.is_loopback or address.is_unspecified or address in here


def _off_limits(origin: Origin, reason: str) -> OffLimits:
    return OffLimits(f"{origin} is off limits: {reason}.")
