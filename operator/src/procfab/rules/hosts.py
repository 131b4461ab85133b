"""Which names, ports and addresses `capabilities.hosts` opens."""

import re
from collections.abc import Iterable
from ipaddress import IPv4Address, IPv6Address, IPv6Network, ip_network
from typing import NamedTuple

from procfab.model.network import HOST_NAME, LAST_PORT

Address = IPv4Address | IPv6Address

_USUAL_PORTS = (80, 443)
_MAX_NAME = 253
_TARGET = re.compile(rf"(?P<name>{HOST_NAME})\.?:(?P<port>[1-9][0-9]{{0,4}})", re.ASCII | re.IGNORECASE)
_CARRY_IPV4 = (IPv6Network("::ffff:0:0/96"), IPv6Network("64:ff9b::/96"))  # mapped, and NAT64
_IPV6_UNICAST = IPv6Network("2000::/3")  # all other IPv6 addresses are special
# Python's `is_global` differs between its releases, and admits multicast.
_SPECIAL = [
    ip_network(cidr)
    for cidrs in (
        "0.0.0.0/8 127.0.0.0/8",  # this host
        "10.0.0.0/8 172.16.0.0/12 192.168.0.0/16 100.64.0.0/10",  # private, and a carrier's
        "169.254.0.0/16 168.63.129.16/32",  # link-local, and Azure's platform address
        "192.0.0.0/24 192.88.99.0/24 198.18.0.0/15 2001::/23 2002::/16",  # protocols, tunnels and benchmarks
        "192.0.2.0/24 198.51.100.0/24 203.0.113.0/24 2001:db8::/32 3fff::/20",  # documentation
        "224.0.0.0/3",  # multicast, reserved and broadcast
    )
    for cidr in cidrs.split()
]


class Destination(NamedTuple):
    name: str
    port: int


def destination(target: str) -> Destination | None:
    """Of a CONNECT request. None for an address, and for anything else that is not a name and a port."""
    found = _TARGET.fullmatch(target)
    if not found or len(found["name"]) > _MAX_NAME or int(found["port"]) > LAST_PORT:
        return None
    return Destination(found["name"].lower(), int(found["port"]))


def admits(hosts: Iterable[str], wanted: Destination) -> bool:
    """`*.example.com` is every name below example.com, at any depth, and not example.com itself."""
    return any(
        wanted.port in ports and (wanted.name.endswith(name[1:]) if name.startswith("*") else wanted.name == name)
        for name, ports in map(_parts, hosts)
    )


def is_within(host: str, ceiling: list[str]) -> bool:
    """A wildcard is compared as a label like any other, so only a wildcard of the ceiling covers it."""
    name, ports = _parts(host)
    return all(admits(ceiling, Destination(name, port)) for port in ports)


def is_open(address: Address, ranges: Iterable[str]) -> bool:
    """Whether it is public, or in one of the ranges. An IPv6 address that carries an IPv4 one counts as that."""
    if any(address in prefix for prefix in _CARRY_IPV4):
        address = IPv4Address(address.packed[-4:])
    is_unicast = address.version == 4 or address in _IPV6_UNICAST
    is_public = is_unicast and not any(address in special for special in _SPECIAL)
    return is_public or any(address in ip_network(cidr) for cidr in ranges)


def _parts(host: str) -> tuple[str, tuple[int, ...]]:
    name, _, port = host.partition(":")
    return name, (int(port),) if port else _USUAL_PORTS
