"""One HTTP request to a webhook's receiver."""

import asyncio

import aiohttp

from tidelog.services.alarms.webhook_sender import SendError
from tidelog.shared.model.alarms.webhook import Post
from tidelog.shared.runtime.http_session import http_session
from tidelog.shared.version import VERSION

TIMEOUT_SECONDS = 10

# aiohttp's own messages quote the URL and headers, which may be secret. The first match is used.
_PROBLEMS: dict[type[Exception], str] = {
    TimeoutError: f"it did not answer within {TIMEOUT_SECONDS}s",
    aiohttp.ClientConnectorCertificateError: "its certificate is not trusted",
    aiohttp.ClientSSLError: "the TLS handshake failed",
    aiohttp.ClientConnectorDNSError: "its host's name is not known",
    aiohttp.ClientConnectorError: "it did not take the connection",
    aiohttp.NonHttpUrlClientError: "its URL does not begin with http:// or https://",
    ValueError: "its URL or one of its headers is not valid",
    aiohttp.ClientError: "it hung up, or did not answer in HTTP",
    OSError: "the connection failed",
}


async def send(post: Post) -> int:
    """Redirects are not followed, because that could send the secrets to another server."""
    try:
        async with (
            asyncio.timeout(TIMEOUT_SECONDS),
            http_session(headers={"User-Agent": f"tidelog/{VERSION}"}) as session,
            session.post(
                post.url, headers=post.headers, data=post.body, allow_redirects=False
            ) as response,
        ):
            return response.status
    except tuple(_PROBLEMS) as error:
        problem = next(text for kind, text in _PROBLEMS.items() if isinstance(error, kind))
        raise SendError(problem) from None
