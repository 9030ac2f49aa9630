"""Resolves pods' host names, because HAProxy's Runtime API accepts only IP addresses."""

import asyncio
import re
import socket
import time
from contextlib import suppress

from tidelog.services.router.routes import Pool

_CACHE_SECONDS = 1.0
_TIMEOUT_SECONDS = 2.0
_LITERAL = re.compile(r"\d+\.\d+\.\d+\.\d+|\[[0-9a-fA-F:.]+\]")


class Resolver:
    def __init__(self) -> None:
        self._known: dict[str, str] = {}
        self._looked_up: dict[str, float] = {}

    async def resolve(self, pool: Pool) -> Pool:
        resolved: Pool = {}
        for pod, address in pool.items():
            host, _, port = (address or "").rpartition(":")
            found = await self._look_up(host) if host else None
            resolved[pod] = f"{found}:{port}" if found else None
        return resolved

    async def _look_up(self, host: str) -> str | None:
        """If a lookup fails, the last known address is used."""
        if _LITERAL.fullmatch(host):
            return host
        if host in self._looked_up and time.monotonic() - self._looked_up[host] < _CACHE_SECONDS:
            return self._known.get(host)
        with suppress(OSError, UnicodeError):
            async with asyncio.timeout(_TIMEOUT_SECONDS):
                answers = await asyncio.get_running_loop().getaddrinfo(
                    host.strip("[]"), None, type=socket.SOCK_STREAM
                )
            family, address = min((answer[0], answer[4][0]) for answer in answers)
            self._known[host] = f"[{address}]" if family == socket.AF_INET6 else str(address)
        self._looked_up[host] = time.monotonic()
        return self._known.get(host)
