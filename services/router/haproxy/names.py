"""A host may advertise a name, and a running HAProxy takes only IP addresses."""

import asyncio
import re
import socket
import time
from contextlib import suppress

from tidelog.services.router.routes import Pool

_FRESH_SECONDS = 1.0
_PATIENCE_SECONDS = 2.0
_LITERAL = re.compile(r"\d+\.\d+\.\d+\.\d+|\[[0-9a-fA-F:.]+\]")


class Names:
    def __init__(self) -> None:
        self._known: dict[str, str] = {}
        self._asked: dict[str, float] = {}

    async def resolve(self, pool: Pool) -> Pool:
        resolved: Pool = {}
        for pod, address in pool.items():
            host, _, port = (address or "").rpartition(":")
            found = host and await self._look_up(host)
            resolved[pod] = f"{found}:{port}" if found else None
        return resolved

    async def _look_up(self, host: str) -> str | None:
        """While a name does not resolve, its last answer stands."""
        if _LITERAL.fullmatch(host):
            return host
        if host in self._asked and time.monotonic() - self._asked[host] < _FRESH_SECONDS:
            return self._known.get(host)
        with suppress(OSError, UnicodeError):
            async with asyncio.timeout(_PATIENCE_SECONDS):
                answers = await asyncio.get_running_loop().getaddrinfo(
                    host.strip("[]"), None, type=socket.SOCK_STREAM
                )
            family, address = min((answer[0], answer[4][0]) for answer in answers)
            self._known[host] = f"[{address}]" if family == socket.AF_INET6 else str(address)
        self._asked[host] = time.monotonic()
        return self._known.get(host)
