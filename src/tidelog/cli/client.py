"""HTTP client for the gateway's API. It uses only the standard library, to start quickly."""

import getpass
import ipaddress
import json
import math
import os
import socket
import time
from collections.abc import Callable, Generator, Iterator, Mapping
from dataclasses import dataclass
from http.client import BadStatusLine, HTTPException, HTTPResponse, InvalidURL
from typing import Any, TypeVar
from urllib import request as urllib
from urllib.error import URLError
from urllib.parse import quote, urlencode, urlsplit

from tidelog.cli.terminal import Failure, note, warn
from tidelog.local.home.access import ApiAccess, api_access, local_home

T = TypeVar("T")
Json = dict[str, Any]
Query = Mapping[str, object]

FILES = "application/vnd.tidelog.files+json"

RETRY_SECONDS = 5
"""How long to keep retrying when the gateway cannot be reached."""

_RETRY_INTERVAL_SECONDS = 0.1
_READ_TIMEOUT_SECONDS = 12
"""Longer than the gateway's own timeouts, and than the interval between a stream's heartbeats."""
_MIN_UPLOAD_BYTES_PER_SECOND = 50_000
_UNAVAILABLE = 503
_CONNECTION_ERRORS = (OSError, HTTPException)
_NOT_SENT_ERRORS = (ConnectionRefusedError, socket.gaierror)


class DefaultNamespace(str):
    """A namespace from TIDELOG_NAMESPACE. Unlike -n, it gives way to one that a manifest names."""

    __slots__ = ()


class Refusal(Failure):
    """The gateway returned an error response (application/problem+json)."""

    def __init__(self, problem: Json) -> None:
        super().__init__(*problem["errors"])
        self.status: int = problem["status"]


@dataclass(frozen=True)
class Body:
    data: bytes
    content_type: str = "application/json"

    @classmethod
    def of(cls, value: object, content_type: str = "application/json") -> "Body":
        try:
            return cls(json.dumps(value, ensure_ascii=False).encode(), content_type)
        except UnicodeError:
            raise Failure("an argument is not UTF-8. Check your terminal's encoding.") from None


class Client:
    def __init__(
        self,
        retry_seconds: float = RETRY_SECONDS,
        access: ApiAccess | None = None,
        timeout: float = _READ_TIMEOUT_SECONDS,
    ) -> None:
        self._access = access or api_access()
        self._timeout = timeout
        self._retry_seconds = retry_seconds
        try:
            address = urlsplit(self._access.url)
            # Reading `.port` validates it. A socket would wrap 99999 around to another port.
            host, _ = address.hostname or "", address.port
        except ValueError as error:
            raise Failure(f"TIDELOG_API_URL is not a URL: {error}.") from None
        # No redirect handler: following a redirect would send the token to another server.
        self._opener = urllib.OpenerDirector()
        secure = address.scheme == "https"
        self._opener.add_handler(urllib.HTTPSHandler() if secure else urllib.HTTPHandler())
        if not _is_loopback(host):
            self._opener.add_handler(urllib.ProxyHandler())

    def get(
        self, route: str, query: Query, *, timeout: float | None = None, retry_forever: bool = False
    ) -> Json:
        request = self._request("GET", route, query)
        return self._read(
            lambda: self._fetch_json(request, timeout or self._timeout), retry_forever=retry_forever
        )

    def own_namespace(self) -> str:
        """Where the gateway looks if it is given no namespace: the token's, if it is confined."""
        return str(self.get("session", {}).get("namespace", "default"))

    def poll(self, route: str, query: Query, until: float) -> Json:
        """A GET that retries through an outage, until a deadline on the monotonic clock."""
        request = self._request("GET", route, query)
        return self._read(
            lambda: self._fetch_json(request, self._timeout), retry_forever=True, until=until
        )

    def command(self, route: str, query: Query, body: Body | None = None) -> Json:
        """POST a command. The idempotency key makes it safe to retry if the connection fails."""
        request = self._request("POST", route, query, body)
        request.add_header("Idempotency-Key", os.urandom(16).hex())
        request.add_header("Tidelog-User", quote(who(), safe="@", errors="replace"))
        timeout = self._timeout + len(body.data if body else b"") / _MIN_UPLOAD_BYTES_PER_SECOND
        if_sent = " The command may still take effect; check before you repeat it."
        return self._retry(lambda: self._fetch_json(request, timeout), if_sent)

    def once(
        self,
        method: str,
        route: str,
        query: Query,
        body: Body | None = None,
        timeout: float | None = _READ_TIMEOUT_SECONDS,
    ) -> Json:
        """Send a request that is not idempotent. It is retried only if it was never sent."""
        request = self._request(method, route, query, body)
        if_sent = " The request may or may not have arrived."
        return self._retry(lambda: self._fetch_json(request, timeout), if_sent, idempotent=False)

    def stream(
        self, route: str, query: Callable[[], Query], *, retry_forever: bool
    ) -> Generator[Json, None, None]:
        """Yield each JSON line. After a disconnect, reconnect with a fresh result of `query`."""

        def connect() -> HTTPResponse:
            return self._open(self._request("GET", route, query()), self._timeout)

        response = self._retry(connect, "")
        while True:
            try:
                with response:
                    yield from map(json.loads, _lines(response))
            except Refusal as refusal:
                if not retry_forever or refusal.status != _UNAVAILABLE:
                    raise
            except _CONNECTION_ERRORS:
                pass
            else:
                return
            time.sleep(_RETRY_INTERVAL_SECONDS)
            response = self._read(connect, retry_forever=retry_forever)

    def lines(self, route: str, query: Query, body: Body | None = None) -> Iterator[bytes]:
        """Yield the raw lines of a stream that cannot be resumed."""
        request = self._request("POST" if body else "GET", route, query, body)
        try:
            with self._retry(lambda: self._open(request, _READ_TIMEOUT_SECONDS), "") as response:
                yield from _lines(response)
        except _CONNECTION_ERRORS as error:
            raise Failure(self._connection_error(error)) from None

    def _read(self, attempt: Callable[[], T], *, retry_forever: bool, until: float = math.inf) -> T:
        """Run a read. With `retry_forever` (for --watch and --follow), retry through any outage."""
        warned = False
        while True:
            try:
                return self._retry(attempt, "")
            except Failure as failure:
                final = isinstance(failure, Refusal) and failure.status != _UNAVAILABLE
                if final or not retry_forever or time.monotonic() >= until:
                    raise
                if not warned:
                    note(f"Warning: {failure.message} Still trying; Ctrl-C stops.")
                warned = True
            time.sleep(_RETRY_INTERVAL_SECONDS)

    def _retry(self, attempt: Callable[[], T], if_sent: str, *, idempotent: bool = True) -> T:
        """Retry connection errors for a while. `if_sent` ends the error if the request was sent."""
        deadline, sent = None, False
        while True:
            try:
                return attempt()
            except _CONNECTION_ERRORS as error:
                cause = error.reason if isinstance(error, URLError) else error
                sent = sent or not isinstance(cause, _NOT_SENT_ERRORS)
                if deadline is None:
                    deadline = time.monotonic() + self._retry_seconds
                transient = isinstance(cause, ConnectionError | HTTPException)
                if not transient or time.monotonic() >= deadline or (sent and not idempotent):
                    raise Failure(
                        self._connection_error(cause) + (if_sent if sent else "")
                    ) from None
            time.sleep(_RETRY_INTERVAL_SECONDS)

    def _connection_error(self, cause: object) -> str:
        gateway = f"the gateway at {self._access.url}"
        if isinstance(cause, ConnectionRefusedError):
            return f"{gateway} is not running. Try `tidelog status`, or `tidelog up`."
        if isinstance(cause, TimeoutError):
            return f"{gateway} is not answering. Try `tidelog status`."
        if isinstance(cause, BadStatusLine) and not isinstance(cause, ConnectionError):
            return f"{self._access.url} does not speak HTTP, so it is not Tidelog's gateway."
        return f"cannot reach {gateway}: {getattr(cause, 'strerror', None) or cause}."

    def _request(
        self, method: str, route: str, query: Query, body: Body | None = None
    ) -> urllib.Request:
        given = {key: value for key, value in query.items() if value is not None and value != ""}
        headers = {"Authorization": f"Bearer {self._access.token}"}
        if body and body.content_type == FILES and type(given.get("namespace")) is DefaultNamespace:
            headers["Tidelog-Namespace"] = str(given.pop("namespace"))
        words = {k: str(v).lower() if isinstance(v, bool) else v for k, v in given.items()}
        url = f"{self._access.url}/api/v1/{route}?{urlencode(words, doseq=True, errors='replace')}"
        if body:
            headers["Content-Type"] = body.content_type
        return urllib.Request(url, body.data if body else None, headers, method=method)  # noqa: S310

    def _open(self, request: urllib.Request, timeout: float | None) -> HTTPResponse:
        try:
            response: HTTPResponse = self._opener.open(request, timeout=timeout)
        except (InvalidURL, UnicodeError) as error:
            raise Failure(f"TIDELOG_API_URL is not a URL: {error}.") from None
        if response.status == 200 and "json" in response.headers.get_content_type():
            return response
        with response:
            if response.headers.get_content_type() == "application/problem+json":
                problem = json.loads(response.read())
                if "errors" in problem:
                    warn(problem["warnings"])
                    if response.status >= 500:
                        _warn_of_full_disk(self._access)
                    raise Refusal(problem)
        raise Failure(
            f"{self._access.url} answered {response.status} {response.reason}, which is not "
            "a response from Tidelog's gateway. Check the address, and any proxy in between."
        )

    def _fetch_json(self, request: urllib.Request, timeout: float | None) -> Json:
        with self._open(request, timeout) as response:
            answer: Json = json.loads(response.read())
            return answer


def _lines(response: HTTPResponse) -> Iterator[bytes]:
    rest = b""
    # Unlike readline(), read1() raises if the stream is truncated.
    while chunk := response.read1(2**20):
        *whole, rest = (rest + chunk).split(b"\n")
        for line in whole:
            if not line:  # A heartbeat.
                continue
            if line.startswith(b'{"problem":'):
                raise Refusal(json.loads(line)["problem"])
            yield line


def _is_loopback(host: str) -> bool:
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        return host == "localhost" or host.endswith(".localhost")
    return address.is_loopback or address.is_unspecified


def who() -> str:
    """The `user@host` that the event log records as a command's author."""
    try:
        user = getpass.getuser()
    except (KeyError, OSError):
        user = f"uid {os.getuid()}"
    return f"{user}@{socket.gethostname()}"


def _warn_of_full_disk(access: ApiAccess) -> None:
    """A current NATS server does not answer a write that failed, so no service can tell why."""
    from tidelog.local.home import disk

    if (home := local_home(access)) and (full := disk.full_message(home)):
        warn([f"{full} (no space left on device). Free some, and Tidelog resumes automatically."])
