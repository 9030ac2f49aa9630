"""Choosing the ports that a home keeps."""

import secrets
import socket

LOOPBACK = "127.0.0.1"

# Below the ports that the system lends to outgoing connections, one of which could take ours.
_SPARE = range(10_000, 20_000)
_reservations: list[socket.socket] = []


def is_free(port: int, address: str = LOOPBACK) -> bool:
    try:
        socket.create_server((address, port)).close()
    except OSError:
        return False
    return True


def pick_port(preferred: int | None = None) -> int:
    """The preferred port if it is free, or else a spare one."""
    port = preferred or secrets.choice(_SPARE)
    while not (is_free(port) and _reserve(port)):
        port = secrets.choice(_SPARE)
    return port


def _reserve(port: int) -> bool:
    """Keep another first start from picking the port before our server listens on it.

    The token is the UDP port of the same number, held for as long as this process lives.
    """
    token = socket.socket(type=socket.SOCK_DGRAM)
    try:
        token.bind((LOOPBACK, port))
    except OSError:
        token.close()
        return False
    _reservations.append(token)
    return True
