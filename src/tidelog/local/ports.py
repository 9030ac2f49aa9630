"""Choosing the ports that a home keeps."""

import os
import secrets
import socket

import click

LOOPBACK = "127.0.0.1"

# Below the ports that the system lends to outgoing connections, one of which could take ours.
_SPARE = range(10_000, 20_000)
_reservations: list[socket.socket] = []


def require_free(port: int, purpose: str, setting: str) -> None:
    if problem := _obstacle(port):
        raise click.ClickException(
            f"Port {port}, which this home keeps for {purpose}, cannot be used: {problem}. "
            f"Free it, or move to another by starting once with {setting} set."
        )


def _obstacle(port: int) -> str:
    try:
        socket.create_server((LOOPBACK, port)).close()
    except OSError as error:
        return os.strerror(error.errno or 0).lower()
    return ""


def pick_port(preferred: int | None = None) -> int:
    """The preferred port if it is free, or else a spare one."""
    port = preferred or secrets.choice(_SPARE)
    while _obstacle(port) or not _reserve(port):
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
