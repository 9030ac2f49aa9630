"""An HTTP client for users' servers, which may be Services."""

import socket

import aiohttp
from aiohttp.abc import ResolveResult

from tidelog.shared.runtime.service_names import locate


class _Resolver(aiohttp.ThreadedResolver):
    """The URL is left alone, so the Host header and the certificate's name stay as written."""

    async def resolve(
        self, host: str, port: int = 0, family: socket.AddressFamily = socket.AF_INET
    ) -> list[ResolveResult]:
        found = await super().resolve(*locate(host, port), family)
        return [{**each, "hostname": host} for each in found]


def http_session(headers: dict[str, str] | None = None) -> aiohttp.ClientSession:
    connector = aiohttp.TCPConnector(resolver=_Resolver(), use_dns_cache=False)
    return aiohttp.ClientSession(connector=connector, headers=headers)
