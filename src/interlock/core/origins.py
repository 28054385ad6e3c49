"""Origins, the patterns that settings name them by, and the addresses that no page may reach."""

import contextlib
import ipaddress
import re
from typing import NamedTuple
from urllib.parse import urlsplit

IPAddress = ipaddress.IPv4Address | ipaddress.IPv6Address

DEFAULT_PORTS = {"http": 80, "https": 443}
_PATTERN = re.compile(r"(?:(https?)://)?(\*|(?:\*\.)?[^\s*/:@?#\[\]\\,]+|\[[\da-f:.]+\])(?::(\*|\d{1,5}))?/?")
_NAT64 = ipaddress.ip_network("64:ff9b::/96")
_METADATA = frozenset(map(ipaddress.ip_address, ("fd00:ec2::254", "100.100.100.200")))
"""Where clouds serve a machine's credentials outside the link-local ranges."""


class Origin(NamedTuple):
    scheme: str
    host: str
    port: int

    def __str__(self) -> str:
        host = f"[{self.host}]" if ":" in self.host else self.host
        return f"{self.scheme}://{host}" + f":{self.port}" * (self.port != DEFAULT_PORTS[self.scheme])


class Pattern(NamedTuple):
    scheme: str | None
    host: str
    port: int | None

    def matches(self, origin: Origin) -> bool:
        below = self.host.startswith("*") and origin.host.endswith(self.host[1:])
        return (
            (below or self.host == origin.host)
            and self.scheme in (None, origin.scheme)
            and self.port in (None, origin.port)
        )


def origin_of(url: str) -> Origin | None:
    """None for anything but an http(s) URL."""
    with contextlib.suppress(ValueError):
        parts = urlsplit(url)
        if parts.scheme in DEFAULT_PORTS and parts.hostname:
            port = DEFAULT_PORTS[parts.scheme] if parts.port is None else parts.port
            return Origin(parts.scheme, canonical_host(parts.hostname), port)
    return None


def pattern_of(text: str) -> Pattern:
    """Raises ValueError. Without a scheme it is for both, and then without a port for every port."""
    if not (found := _PATTERN.fullmatch(text.strip().lower())):
        raise ValueError(text)
    scheme, host, port = found.groups()
    number = None if port == "*" else int(port) if port else DEFAULT_PORTS.get(scheme)
    if number is not None and not 0 < number < 65536:
        raise ValueError(text)
    if host.startswith("["):
        ipaddress.IPv6Address(host[1:-1])
    wildcard = "*." * host.startswith("*.")
    return Pattern(scheme, wildcard + canonical_host(host.removeprefix(wildcard)), number)


def canonical_host(host: str) -> str:
    """Raises ValueError for a name that DNS cannot hold."""
    host = host.strip("[]").removesuffix(".").lower()
    with contextlib.suppress(ValueError):
        return str(plain_address(host))
    return host.encode("idna").decode()


def plain_address(text: str) -> IPAddress:
    """An IPv4 address that is written as IPv6 is that IPv4 address."""
    address = ipaddress.ip_address(text.partition("%")[0])
    return (address.ipv4_mapped or address) if isinstance(address, ipaddress.IPv6Address) else address


def is_link_local(address: IPAddress) -> bool:
    """Also where a translator would make it one, and the other addresses of clouds' metadata services."""
    if isinstance(address, ipaddress.IPv6Address):
        inner = ipaddress.IPv4Address(address.packed[-4:]) if address in _NAT64 else address.sixtofour
        if inner and is_link_local(inner):
            return True
    return address.is_link_local or address in _METADATA
