"""Choosing a network's subnet, and a forwarder's address in it. No I/O."""

import sys
import zlib
from collections.abc import Collection, Container, Iterable, Iterator
from ipaddress import IPv4Address, IPv4Network

from tidelog.shared.model.config.resources import SUBNET_PREFIX_LENGTH

_SLOTS = range(2, 2 ** (31 - SUBNET_PREFIX_LENGTH))
"""Forwarders' addresses: the lower half of a subnet, after the gateway's."""
_SHORTEST_ROUTE_PREFIX = 8
"""A wider route is a default route, or a VPN's half of one."""


def free_subnets(ranges: Iterable[str], taken: Collection[IPv4Network]) -> Iterator[IPv4Network]:
    for each in ranges:
        for subnet in IPv4Network(each).subnets(new_prefix=SUBNET_PREFIX_LENGTH):
            if not any(subnet.overlaps(other) for other in taken):
                yield subnet


def dynamic_range(subnet: IPv4Network) -> IPv4Network:
    """Pods' addresses. Docker reuses them at once, while its answers are cached for 600 s."""
    return list(subnet.subnets())[1]


def free_slot(key: str, taken: Container[int]) -> int | None:
    """A forwarder's offset in every subnet. It is a hash, so that it survives a replacement."""
    first = zlib.crc32(key.encode())
    slots = (_SLOTS[(first + step) % len(_SLOTS)] for step in range(len(_SLOTS)))
    return next((slot for slot in slots if slot not in taken), None)


def read_routes(table: str) -> Iterator[IPv4Network]:
    """The destinations in the text of /proc/net/route."""
    for fields in map(str.split, table.splitlines()[1:]):
        destination, mask = (
            IPv4Address(int(fields[column], 16).to_bytes(4, sys.byteorder)) for column in (1, 7)
        )
        route = IPv4Network(f"{destination}/{mask}")
        if route.prefixlen >= _SHORTEST_ROUTE_PREFIX:
            yield route
