"""The request of an `httpGet` probe or hook, made as the kubelet makes it."""

import asyncio
from collections.abc import Mapping
from contextlib import suppress
from urllib.parse import quote

import aiohttp
from yarl import URL

from tidelog.shared.model.compute.probes import HttpGet, TcpSocket
from tidelog.shared.ports import endpoint

_KUBERNETES_VERSION = "1.34"
"""Apps recognize a probe by its User-Agent, to skip a redirect, a login or a log line."""
_REDIRECTS = {301, 302, 303, 307, 308}
_MAX_REQUESTS = 10
_BODY_BYTES = 10 * 2**10
_HEADER_BYTES = 2**20


class Inconclusive(Exception):
    """The check broke off. As in the kubelet, that is neither a success nor a failure."""


async def get(
    action: HttpGet,
    address: str,
    port: int,
    published: Mapping[int, int] | None,
    *,
    purpose: str = "probe",
    timeout: float | None = None,
) -> str:
    """The error, or "" if none. `published` has the host's port for each containerPort.

    It is None if the address is not the pod's.
    No error quotes the response, which could contain a secret.
    """
    path = "/" + action.path.removeprefix("/")
    escaped = quote(path, safe="%/:?#[]@!$&'()*+,;=")
    response = None
    try:
        url = URL(f"{action.scheme.lower()}://{endpoint(address, port)}{escaped}", encoded=True)
        headers = _headers(action, purpose)
        async with asyncio.timeout(timeout), _client() as client:
            for _ in range(_MAX_REQUESTS):
                target = url if published is None else _reachable(url, published)
                if target is None:
                    return f"GET {path} was redirected to a port that the pod does not declare"
                has_host = "Host" in dict(headers)
                host = [] if has_host else [("Host", url.host_port_subcomponent or "")]
                async with client.get(
                    target, headers=host + headers, allow_redirects=False, ssl=False
                ) as reply:
                    redirects = reply.status in _REDIRECTS
                    location = URL(reply.headers.get("Location", "") if redirects else "")
                    if not location or url.join(location).host != url.host:
                        response = reply
                        with suppress(asyncio.IncompleteReadError):
                            await reply.content.readexactly(_BODY_BYTES)
                        passed = 200 <= reply.status < 400
                        return "" if passed else f"GET {path} gave {reply.status}"
                url = url.join(location)
                if location.absolute:
                    headers = [(name, value) for name, value in headers if name != "Host"]
    except (TimeoutError, aiohttp.ClientError, ValueError) as error:
        if response is not None:
            raise Inconclusive(f"GET {path} gave {response.status}, but no whole body") from None
        if isinstance(error, TimeoutError):
            raise
        answer = (
            "answer" if isinstance(error, aiohttp.ClientConnectionError) else "valid HTTP answer"
        )
        return f"GET {path} got no {answer} on {place(action)}"
    return f"GET {path} was redirected {_MAX_REQUESTS} times"


def place(action: HttpGet | TcpSocket) -> str:
    return f"port {action.port}" + (f" of {action.host}" if action.host else "")


def _client() -> aiohttp.ClientSession:
    client = aiohttp.ClientSession(
        connector=aiohttp.TCPConnector(force_close=True),
        timeout=aiohttp.ClientTimeout(),
        cookie_jar=aiohttp.DummyCookieJar(),
        skip_auto_headers=("Accept", "Accept-Encoding", "User-Agent"),
        auto_decompress=False,
        max_line_size=_HEADER_BYTES,
        max_field_size=_HEADER_BYTES,
    )
    # aiohttp would send a dropped request again, and so hide every second failure.
    client._retry_connection = False  # noqa: SLF001
    return client


def _headers(action: HttpGet, purpose: str) -> list[tuple[str, str]]:
    """A manifest can replace a default header, or remove it with an empty value."""
    defaults = {"User-Agent": f"kube-{purpose}/{_KUBERNETES_VERSION}", "Accept": "*/*", "Host": ""}
    given = [(header.name.title(), header.value) for header in action.http_headers]
    headers = given + [pair for pair in defaults.items() if pair[0] not in dict(given)]
    return [(name, value) for name, value in headers if value or name not in defaults]


def _reachable(url: URL, published: Mapping[int, int]) -> URL | None:
    """A redirect may name a containerPort. Any other port of the host is not the pod's."""
    if url.port in published.values():
        return url
    port = published.get(url.port or 0)
    return url.with_port(port) if port else None
