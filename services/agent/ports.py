"""Which of the host's ports a pod gets."""

import errno
import random
import socket
from collections.abc import Iterable, Sequence
from functools import cache
from pathlib import Path

from tidelog.services.agent.launch import Blocked
from tidelog.services.agent.store import Home, Run, Store, main_port


@cache
def _candidates() -> Sequence[int]:
    """Ports that the system never lends to an outgoing connection, and that are no nodePort."""
    try:
        low, high = map(int, Path("/proc/sys/net/ipv4/ip_local_port_range").read_text().split())
    except OSError:
        low, high = 49152, 65535
    usual = range(20000, 30000)
    for ports in (usual, range(1024, 65536)):
        if len(safe := [port for port in ports if not low <= port <= high]) >= 1000:
            return safe
    return usual


def assign(
    store: Store, home: Home, address: str, keys: Iterable[str], check_on: str | None
) -> None:
    """Give a pod that is not listening its ports: those that it had, where they are still free.

    With no address to check on, only the Docker engine can tell whether a port is free.
    """
    taken = {p for other in store.present if other is not home for p in other.record.ports.values()}
    ports: dict[str, int] = {}
    for key in dict.fromkeys(keys):
        # At random, so that two agents on one machine do not reach for the same port.
        choices = random.sample(_candidates(), 200)
        if key in home.record.ports:
            choices.insert(0, home.record.ports[key])
        free = (p for p in choices if p not in taken and (not check_on or _is_free(check_on, p)))
        port = next(free, None)
        if port is None:
            raise Blocked("the host has no free port", "CreateContainerError")
        ports[key] = port
        taken.add(port)
    if (address, ports) != (home.record.address, home.record.ports):
        home.save(address=address, ports=ports)


def _is_free(address: str, port: int) -> bool:
    family = socket.AF_INET6 if ":" in address else socket.AF_INET
    for kind in (socket.SOCK_STREAM, socket.SOCK_DGRAM):
        with socket.socket(family, kind) as trial:
            # Connections that are winding down do not count.
            trial.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, kind == socket.SOCK_STREAM)
            try:
                trial.bind((address, port))
            except OSError as error:
                if error.errno in {errno.EADDRINUSE, errno.EACCES}:
                    return False
                problem = f"nothing can listen on the host's address, {address}: {error.strerror}"
                raise Blocked(problem, "CreateContainerError") from error
    return True


def container_port(run: Run, port: int | str) -> int | None:
    """The number of a port that a probe or a hook names."""
    named = (p.container_port for c in run.home.containers for p in c.ports if p.name == port)
    return port if isinstance(port, int) else next(named, None)


def published(home: Home) -> dict[int, int]:
    return {int(key): port for key, port in home.record.ports.items() if key.isdigit()}


def pod_address(home: Home) -> str | None:
    """Its first declared port or, failing that, the one that a process is given anyway."""
    containers = home.spec.containers
    first = next((container for container in containers if container.ports), containers[0])
    port = home.record.ports.get(main_port(first))
    return join(home.record.address, port) if port else None


def join(address: str, port: int) -> str:
    return f"[{address}]:{port}" if ":" in address else f"{address}:{port}"
