"""Allocating host ports to pods."""

import errno
import random
import socket
from collections.abc import Iterable, Sequence
from functools import cache
from pathlib import Path

from tidelog.services.agent.launch import StartBlocked
from tidelog.services.agent.store import Attempt, PodDirectory, PodStore, main_port
from tidelog.shared.ports import check_free, endpoint


@cache
def _candidates() -> Sequence[int]:
    """Ports outside the system's ephemeral range and, if possible, the usual nodePort range."""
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
    store: PodStore, pod_dir: PodDirectory, address: str, keys: Iterable[str], check_on: str | None
) -> None:
    """Allocate host ports to a pod that is not listening. It keeps old ones that are still free.

    `check_on` is the address on which to test a port. It is None if only Docker can bind there.
    """
    taken = {
        p for other in store.present if other is not pod_dir for p in other.record.ports.values()
    }
    ports: dict[str, int] = {}
    for key in dict.fromkeys(keys):
        # Random, so that two agents on one machine are unlikely to pick the same port.
        choices = random.sample(_candidates(), 200)
        if key in pod_dir.record.ports:
            choices.insert(0, pod_dir.record.ports[key])
        free = (p for p in choices if p not in taken and (not check_on or _is_free(check_on, p)))
        port = next(free, None)
        if port is None:
            raise StartBlocked("the host has no free port", "CreateContainerError")
        ports[key] = port
        taken.add(port)
    if (address, ports) != (pod_dir.record.address, pod_dir.record.ports):
        pod_dir.save(address=address, ports=ports)


def _is_free(address: str, port: int) -> bool:
    family = socket.AF_INET6 if ":" in address else socket.AF_INET
    try:
        check_free(address, port)
        with socket.socket(family, socket.SOCK_DGRAM) as trial:
            trial.bind((address, port))
    except OSError as error:
        if error.errno in {errno.EADDRINUSE, errno.EACCES}:
            return False
        problem = f"nothing can listen on the host's address, {address}: {error.strerror}"
        raise StartBlocked(problem, "CreateContainerError") from error
    return True


def container_port(attempt: Attempt, port: int | str) -> int | None:
    """The number of a port that a probe or a hook names. Its own container's ports come first."""
    containers = (attempt.container, *attempt.pod_dir.containers)
    named = (p.container_port for c in containers for p in c.ports if p.name == port)
    return port if isinstance(port, int) else next(named, None)


def published(pod_dir: PodDirectory) -> dict[int, int]:
    return {int(key): port for key, port in pod_dir.record.ports.items() if key.isdigit()}


def pod_address(pod_dir: PodDirectory) -> str | None:
    """`host:port` for its first declared port, or else for the PORT that a process is given."""
    containers = pod_dir.spec.long_running
    first = next((container for container in containers if container.ports), containers[0])
    port = pod_dir.record.ports.get(main_port(first))
    return endpoint(pod_dir.record.address, port) if port else None
