"""Choosing a home's ports, and checking that they are free."""

import ipaddress
import os
import secrets
import socket

import click

from tidelog.shared.ports import check_free

LOOPBACK = "127.0.0.1"

# Below the ephemeral range, so that no outgoing connection takes a port that we have picked.
_SPARE_PORTS = range(10_000, 20_000)
_reservations: list[socket.socket] = []


def is_loopback(address: str) -> bool:
    try:
        found = socket.getaddrinfo(address, None)
    except OSError:
        return False
    return all(ipaddress.ip_address(place[0]).is_loopback for *_, place in found)


def require_own(address: str) -> None:
    if problem := _bind_error(0, address):
        raise click.ClickException(
            f"Nothing can listen on {address}: {problem}. With --address, give one that this "
            "machine has itself; behind NAT, that is its private address."
        )


def require_free(port: int, purpose: str, setting: str, address: str = LOOPBACK) -> None:
    if problem := _bind_error(port, address):
        move = f", or move to another by starting once with {setting} set" if setting else ""
        raise click.ClickException(
            f"Port {port}, which this home keeps for {purpose}, cannot be used: {problem}. "
            f"Free it{move}."
        )


def _bind_error(port: int, address: str = LOOPBACK) -> str:
    try:
        check_free(address, port)
    except socket.gaierror:
        return "the name does not resolve"
    except OSError as error:
        return os.strerror(error.errno or 0).lower()
    return ""


def pick_port(preferred: int | None = None) -> int:
    """The preferred port if it is free, or else a spare one."""
    port = preferred or secrets.choice(_SPARE_PORTS)
    while _bind_error(port) or not _reserve(port):
        port = secrets.choice(_SPARE_PORTS)
    return port


def _reserve(port: int) -> bool:
    """Keep another first start from picking the port before our server listens on it.

    The reservation is the UDP port of the same number, held until this process exits.
    """
    reservation = socket.socket(type=socket.SOCK_DGRAM)
    try:
        reservation.bind((LOOPBACK, port))
    except OSError:
        reservation.close()
        return False
    _reservations.append(reservation)
    return True
