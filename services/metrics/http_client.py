"""One bounded HTTP request to a server of the user's.

An error never names the URL or a header, as either may hold a secret.
"""

import os
import socket
import ssl
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

import aiohttp

from tidelog.shared.model.base import Seconds
from tidelog.shared.model.common.formatting import duration
from tidelog.shared.runtime.http_session import http_session

MAX_RESPONSE_BYTES = 4 * 2**20


class FetchError(Exception):
    """The request failed. `response_text` is the server's full text, so it may echo a secret."""

    def __init__(self, problem: str, response_text: str = "") -> None:
        super().__init__(
            f"{problem}: {' '.join(response_text.split())[:200]}"
            if response_text.strip()
            else problem
        )
        self.problem, self.response_text = problem, response_text


@dataclass(frozen=True)
class Server:
    url: str = field(repr=False)
    timeout: Seconds = 30
    headers: Mapping[str, str] = field(default_factory=dict, repr=False)
    insecure: bool = False
    """Accept any certificate."""
    params: Mapping[str, str] = field(default_factory=dict, repr=False)
    """Added to the query of each request."""


class Response(NamedTuple):
    status: int
    body: bytes

    @property
    def text(self) -> str:
        return self.body.decode(errors="replace")

    def raise_for_status(self) -> None:
        if not 200 <= self.status < 300:
            raise FetchError(f"it answered with status {self.status}", self.text)


async def fetch(
    server: Server,
    method: str = "GET",
    *,
    params: Mapping[str, str] | None = None,
    body: bytes | Mapping[str, str] | None = None,
) -> Response:
    """Each request has a connection of its own, so a slow server holds up no other."""
    try:
        async with (
            http_session() as session,
            session.request(
                method,
                server.url,
                params={**server.params, **(params or {})},
                data=body,
                headers=server.headers,
                ssl=not server.insecure,
                # A redirect would send the headers and body, which may be secret, to another host.
                allow_redirects=not (server.headers or server.params or body),
                timeout=aiohttp.ClientTimeout(total=server.timeout),
            ) as response,
        ):
            data = bytearray()
            async for chunk in response.content.iter_any():
                data += chunk
                if len(data) > MAX_RESPONSE_BYTES:
                    raise FetchError(f"its answer is over {MAX_RESPONSE_BYTES // 2**20} MiB")
            return Response(response.status, bytes(data))
    except TimeoutError:
        raise FetchError(f"it did not answer within {duration(server.timeout)}") from None
    except (aiohttp.ClientError, OSError, ValueError) as error:
        raise FetchError(_explain(error)) from None


def _explain(error: Exception) -> str:
    cause = error.os_error if isinstance(error, aiohttp.ClientConnectorError) else error
    if isinstance(error, aiohttp.ClientConnectorCertificateError):
        return "its certificate is not trusted"
    if isinstance(cause, ssl.SSLError):
        return "it does not speak TLS"
    if isinstance(cause, socket.gaierror):
        return "its host name is not known"
    if isinstance(cause, OSError) and cause.errno:
        return f"it cannot be reached ({os.strerror(cause.errno)})"
    if isinstance(error, ValueError | aiohttp.NonHttpUrlClientError):
        return "its URL or a header is not valid"
    return f"it gave no proper answer ({type(error).__name__})"
