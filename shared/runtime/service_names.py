"""Lets Tidelog's own clients reach a Service by name, through the router on their host."""

import errno
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import partial
from urllib.parse import urlsplit

from tidelog.shared.model.network.dns import dns_names
from tidelog.shared.model.network.service import Service
from tidelog.shared.runtime.runtime import Runtime

Address = tuple[str, int]

_locate: ContextVar[Callable[[str, int], Address]] = ContextVar("locate")


@contextmanager
def seen_from(runtime: Runtime, namespace: str) -> Iterator[None]:
    """Within this, `locate` resolves names as a pod of that namespace would."""
    token = _locate.set(partial(_through_router, runtime, namespace))
    try:
        yield
    finally:
        _locate.reset(token)


def locate(host: str, port: int) -> Address:
    """Where to connect. Anything but a port of a Service is returned as it is, for DNS."""
    resolve = _locate.get(None)
    return resolve(host, port) if resolve else (host, port)


def locate_url(url: str, default_port: int) -> str:
    """For a client that cannot be given a resolver."""
    parts = urlsplit(url)
    given = (parts.hostname or "", parts.port or default_port)
    if (found := locate(*given)) == given:
        return url
    login, at, _ = parts.netloc.rpartition("@")
    return parts._replace(netloc=f"{login}{at}{found[0]}:{found[1]}").geturl()


def _through_router(runtime: Runtime, namespace: str, host: str, port: int) -> Address:
    name = host.lower().removesuffix(".")
    for service in runtime.world.all(Service):
        if any(each.port == port for each in service.spec.ports) and any(
            name in dns_names(own.lower(), service.namespace, seen_from=namespace)
            for own in service.names
        ):
            address = service.local_address(runtime.details.get("host", ""), port)
            if address is None:
                raise OSError(errno.ECONNREFUSED, f"{service.ref} does not listen on this host")
            found, _, number = address.rpartition(":")
            return found, int(number)
    return host, port
