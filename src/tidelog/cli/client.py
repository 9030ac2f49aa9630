"""The gateway's client. It keeps to the standard library, so that a command starts quickly."""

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
from tidelog.local.home.access import ApiAccess, api_access

T = TypeVar("T")
Json = dict[str, Any]
Query = Mapping[str, object]

PATIENCE_SECONDS = 5
"""How long a gateway that has gone away is given to come back."""

_RETRY_SECONDS = 0.1
_SILENCE_SECONDS = 12
"""A gateway that is waiting for another service says so before this. A stream has heartbeats."""
_SLOWEST_BYTES_A_SECOND = 50_000
_OUTAGE = 503
_BROKEN = (OSError, HTTPException)
_UNSENT = (ConnectionRefusedError, socket.gaierror)


class Refusal(Failure):
    """The gateway answered with a problem."""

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
        patience: float = PATIENCE_SECONDS,
        access: ApiAccess | None = None,
        silence: float = _SILENCE_SECONDS,
    ) -> None:
        self._access = access or api_access()
        self._silence = silence
        self._patience = patience
        try:
            address = urlsplit(self._access.url)
            # Reading the port checks it. The socket would take 99999 for some other port.
            host, _ = address.hostname or "", address.port
        except ValueError as error:
            raise Failure(f"TIDELOG_API_URL is not a URL: {error}.") from None
        # No handler for redirects, which would take the token along to wherever they point.
        self._opener = urllib.OpenerDirector()
        secure = address.scheme == "https"
        self._opener.add_handler(urllib.HTTPSHandler() if secure else urllib.HTTPHandler())
        if not _is_loopback(host):
            self._opener.add_handler(urllib.ProxyHandler())

    def get(
        self, route: str, query: Query, *, silence: float | None = None, endless: bool = False
    ) -> Json:
        request = self._request("GET", route, query)
        return self._read(
            lambda: self._exchange(request, silence or self._silence), endless=endless
        )

    def poll(self, route: str, query: Query, until: float) -> Json:
        """A read that outlasts an outage, up to a time on the monotonic clock."""
        request = self._request("GET", route, query)
        return self._read(lambda: self._exchange(request, self._silence), endless=True, until=until)

    def command(self, route: str, query: Query, body: Body | None = None) -> Json:
        """It is sent again if the gateway goes away. Its id makes that harmless."""
        request = self._request("POST", route, query, body)
        request.add_header("Idempotency-Key", os.urandom(16).hex())
        request.add_header("Tidelog-User", quote(who(), safe="@", errors="replace"))
        silence = _SILENCE_SECONDS + len(body.data if body else b"") / _SLOWEST_BYTES_A_SECOND
        doubt = " The command may still take effect; check before you repeat it."
        return self._persist(lambda: self._exchange(request, silence), doubt)

    def once(
        self,
        method: str,
        route: str,
        query: Query,
        body: Body | None = None,
        silence: float | None = _SILENCE_SECONDS,
    ) -> Json:
        """For what would count twice. It is only tried again if it cannot have arrived."""
        request = self._request(method, route, query, body)
        doubt = " The request may or may not have arrived."
        return self._persist(lambda: self._exchange(request, silence), doubt, repeatable=False)

    def stream(
        self, route: str, query: Callable[[], Query], *, endless: bool
    ) -> Generator[Json, None, None]:
        """Its lines. After a break it asks again, with whatever the query is by then."""

        def connect() -> HTTPResponse:
            return self._open(self._request("GET", route, query()), self._silence)

        response = self._persist(connect, "")
        while True:
            try:
                with response:
                    yield from map(json.loads, _lines(response))
            except Refusal as refusal:
                if not endless or refusal.status != _OUTAGE:
                    raise
            except _BROKEN:
                pass
            else:
                return
            time.sleep(_RETRY_SECONDS)
            response = self._read(connect, endless=endless)

    def lines(self, route: str, query: Query, body: Body | None = None) -> Iterator[bytes]:
        """A stream that cannot be resumed, exactly as it comes."""
        request = self._request("POST" if body else "GET", route, query, body)
        try:
            with self._persist(lambda: self._open(request, _SILENCE_SECONDS), "") as response:
                yield from _lines(response)
        except _BROKEN as error:
            raise Failure(self._trouble(error)) from None

    def _read(self, attempt: Callable[[], T], *, endless: bool, until: float = math.inf) -> T:
        """An endless read outlasts any outage: whoever follows wants to see what comes after."""
        told = False
        while True:
            try:
                return self._persist(attempt, "")
            except Failure as failure:
                final = isinstance(failure, Refusal) and failure.status != _OUTAGE
                if final or not endless or time.monotonic() >= until:
                    raise
                if not told:
                    note(f"Warning: {failure.message} Still trying; Ctrl-C stops.")
                told = True
            time.sleep(_RETRY_SECONDS)

    def _persist(self, attempt: Callable[[], T], doubt: str, *, repeatable: bool = True) -> T:
        deadline, sent = None, False
        while True:
            try:
                return attempt()
            except _BROKEN as error:
                cause = error.reason if isinstance(error, URLError) else error
                sent = sent or not isinstance(cause, _UNSENT)
                deadline = deadline or time.monotonic() + self._patience
                passing = isinstance(cause, ConnectionError | HTTPException)
                if not passing or time.monotonic() >= deadline or (sent and not repeatable):
                    raise Failure(self._trouble(cause) + (doubt if sent else "")) from None
            time.sleep(_RETRY_SECONDS)

    def _trouble(self, cause: object) -> str:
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
        words = {k: str(v).lower() if isinstance(v, bool) else v for k, v in given.items()}
        url = f"{self._access.url}/api/v1/{route}?{urlencode(words, doseq=True, errors='replace')}"
        headers = {"Authorization": f"Bearer {self._access.token}"}
        if body:
            headers["Content-Type"] = body.content_type
        return urllib.Request(url, body.data if body else None, headers, method=method)  # noqa: S310

    def _open(self, request: urllib.Request, silence: float | None) -> HTTPResponse:
        try:
            response: HTTPResponse = self._opener.open(request, timeout=silence)
        except (InvalidURL, UnicodeError) as error:
            raise Failure(f"TIDELOG_API_URL is not a URL: {error}.") from None
        if response.status == 200 and "json" in response.headers.get_content_type():
            return response
        with response:
            if response.headers.get_content_type() == "application/problem+json":
                problem = json.loads(response.read())
                if "errors" in problem:
                    warn(problem["warnings"])
                    raise Refusal(problem)
        raise Failure(
            f"{self._access.url} answered {response.status} {response.reason}, and not as "
            "Tidelog's gateway would. Check the address, and any proxy in between."
        )

    def _exchange(self, request: urllib.Request, silence: float | None) -> Json:
        with self._open(request, silence) as response:
            answer: Json = json.loads(response.read())
            return answer


def _lines(response: HTTPResponse) -> Iterator[bytes]:
    rest = b""
    # Unlike reading by lines, this raises if the stream is cut short.
    while chunk := response.read1(2**20):
        *whole, rest = (rest + chunk).split(b"\n")
        for line in filter(None, whole):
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
    try:
        user = getpass.getuser()
    except (KeyError, OSError):
        user = f"uid {os.getuid()}"
    return f"{user}@{socket.gethostname()}"
