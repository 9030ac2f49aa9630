"""A connection to NATS that fails fast while the server is away, and reconnects by itself."""

import asyncio
import re
import ssl
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from dataclasses import replace
from typing import Any, TypeVar
from urllib.parse import urlsplit

import msgspec
import nats.errors
import structlog
from nats.js.api import StreamConfig, StreamInfo
from nats.js.errors import APIError, NotFoundError

from tidelog.shared.backend.client import Client
from tidelog.shared.backend.interface import TooLarge, Unavailable
from tidelog.shared.model.base import Seconds

logger = structlog.get_logger()

T = TypeVar("T")

REQUEST_TIMEOUT = 3.0
RETRY_SECONDS = 0.1
REPLICAS = 3
"""How many copies of each stream a cluster keeps."""

_CLUSTER_TIMEOUT = 1.5
_HEADER_BYTES = 256
_MIN_SERVER_VERSION = (2, 10, 27)
_NO_SUITABLE_PEERS = 10005


class ConnectionEnded(Exception):
    """NATS rejected the connection, or its version is unsafe. Reconnecting will not help."""


class _Cluster(msgspec.Struct):
    leader: str = ""


class _State(msgspec.Struct):
    last_seq: int = 0


class _Reply(msgspec.Struct):
    """The fields that we use of JetStream's publish acknowledgement and stream info."""

    error: dict[str, Any] | None = None
    seq: int = 0
    state: _State = msgspec.field(default_factory=_State)
    cluster: _Cluster = msgspec.field(default_factory=_Cluster)


_decode_reply = msgspec.json.Decoder(_Reply).decode


class Connection:
    def __init__(self, url: str) -> None:
        self.client = Client()
        self.js = self.client.jetstream(timeout=REQUEST_TIMEOUT)
        self.address = ",".join(urlsplit(u).netloc.rpartition("@")[2] for u in url.split(","))
        """The servers' addresses without credentials, for error messages."""
        self.on_reconnect: set[Callable[[], None]] = set()
        self._url = url
        self._ended: asyncio.Future[str] = asyncio.get_running_loop().create_future()
        self._last_error = ""

    @property
    def timeout(self) -> Seconds:
        """Shorter in a cluster: a request may have gone to a dead node, and a retry will not."""
        return _CLUSTER_TIMEOUT if self.client.in_cluster else REQUEST_TIMEOUT

    async def call(self, action: Callable[[], Awaitable[T]]) -> T:
        """Run a client operation. An outage raises Unavailable, and a JetStream error APIError."""
        # While disconnected, the client would buffer the message and send it arbitrarily late.
        if not self.client.is_connected:
            raise Unavailable(f"NATS at {self.address} is not reachable")
        if self._refuse_old_cluster():
            raise Unavailable(self._ended.result())
        task = asyncio.current_task()
        assert task
        cancellations = task.cancelling()
        try:
            return await action()
        except APIError as error:
            if error.code == 503 or error.err_code == _NO_SUITABLE_PEERS:
                raise self._unavailable(f": {error.description}") from error
            raise
        except (nats.errors.Error, OSError) as error:
            raise self._unavailable(f" did not answer ({error})") from error
        finally:
            # Python 3.11's wait_for, which the client uses, can swallow a cancellation.
            if task.cancelling() > cancellations:
                raise asyncio.CancelledError

    def _unavailable(self, how: str) -> Unavailable:
        message = f"NATS at {self.address}{how}"
        if self.client.in_cluster:
            message += "; its cluster is choosing a leader, or lacks the nodes to"
        return Unavailable(message)

    def check_size(self, data: bytes) -> None:
        # The client's own check omits headers, and the server disconnects if they do not fit.
        limit = self.client.max_payload - _HEADER_BYTES
        if len(data) > limit:
            raise TooLarge(len(data), limit)

    async def stream_info(self, name: str, subjects: str | None = None) -> StreamInfo:
        info = await self.call(lambda: self.js.stream_info(name, subjects))
        self._require_leader(name, info.cluster.leader if info.cluster else None)
        return info

    async def last_position(self, stream: str) -> int:
        reply = await self.call(lambda: self._request(f"$JS.API.STREAM.INFO.{stream}"))
        self._require_leader(stream, reply.cluster.leader)
        return reply.state.last_seq

    async def last_stored(self, stream: str, subjects: str) -> tuple[int, str]:
        """The position and subject of the last message on these subjects, or 0 and nothing."""
        with suppress(NotFoundError):
            message = await self.call(lambda: self.js.get_last_msg(stream, subjects))
            return message.seq or 0, message.subject or ""
        return 0, ""

    async def store(self, subject: str, data: bytes, headers: dict[str, str] | None) -> int:
        """Publish to a stream, and return the message's position."""
        self.check_size(data)
        return (await self.call(lambda: self._request(subject, data, headers))).seq

    async def _request(
        self, subject: str, data: bytes = b"", headers: dict[str, str] | None = None
    ) -> _Reply:
        message = await self.client.request(subject, data, self.timeout, headers=headers)
        reply = _decode_reply(message.data)
        if reply.error:
            APIError.from_error(reply.error)  # It raises.
        return reply

    def _require_leader(self, stream: str, leader: str | None) -> None:
        """Without a leader any replica may answer, even one that is far behind."""
        if self.client.in_cluster and not leader:
            raise self._unavailable(f" has no leader for {stream}")

    async def ensure_stream(self, config: StreamConfig) -> StreamInfo:
        """Create the stream if it is missing. An existing stream's settings are not changed."""
        try:
            return await self.stream_info(config.name or "")
        except NotFoundError:
            if self.client.in_cluster:
                config = replace(config, num_replicas=REPLICAS)
            return await self.call(lambda: self.js.add_stream(config))

    async def ended(self) -> None:
        """Wait until the connection is permanently closed, then raise ConnectionEnded."""
        raise ConnectionEnded(await asyncio.shield(self._ended))

    async def open(self, name: str, tls: ssl.SSLContext | None, timeout: Seconds | None) -> None:
        connecting = asyncio.ensure_future(
            self.client.connect(
                self._url.split(","),
                name=name,
                tls=tls,
                max_reconnect_attempts=-1,
                reconnect_time_wait=RETRY_SECONDS,  # type: ignore[arg-type]
                ping_interval=3,
                error_cb=self._error,
                closed_cb=self._closed,
                disconnected_cb=self._disconnected,
                reconnected_cb=self._reconnected,
            )
        )
        try:
            await asyncio.wait(
                (connecting, self._ended), timeout=timeout, return_when=asyncio.FIRST_COMPLETED
            )
            if self._ended.done():
                await self.ended()
            if not connecting.done():
                reason = self._last_error or "it does not answer"
                raise Unavailable(f"NATS at {self.address} is not reachable ({reason})")
            connecting.result()
        finally:
            while not connecting.done():
                connecting.cancel()
                await asyncio.wait((connecting,), timeout=RETRY_SECONDS)
        self.js = self.client.jetstream(timeout=self.timeout)
        if self._refuse_old_cluster():
            await self.ended()
        if version := self._old_version():
            logger.warning(
                "this nats-server cannot sync each write, so a power cut can lose commits; "
                "use 2.10.27 or newer",
                version=version,
            )

    def _old_version(self) -> str:
        """The server's version if it is too old, and otherwise an empty string."""
        version = self.client.connected_server_version
        numbers = (version.major, version.minor, version.patch)
        return ".".join(map(str, numbers)) if numbers < _MIN_SERVER_VERSION else ""

    def _refuse_old_cluster(self) -> bool:
        """Checked before each operation, since a reconnect can reach a different server."""
        if not self.client.in_cluster:
            return False
        version = self._old_version()
        if version:
            self._end(
                f"NATS at {self.address} is a cluster with nats-server {version}, which can "
                "accept two commits in the same place and so fork the log. "
                "Upgrade every node to 2.10.27 or newer."
            )
        return bool(version)

    async def _error(self, error: Exception) -> None:
        # A WebSocket error's text includes the repr of the SSL context.
        text = re.sub(r" ssl:<.*?>", "", str(error)) or type(error).__name__
        if "authorization violation" in text.lower() or isinstance(
            error, ssl.SSLCertVerificationError
        ):
            self._rejected(text)
        elif text != self._last_error:
            logger.warning("trouble with NATS", address=self.address, error=text)
        self._last_error = text

    async def _disconnected(self) -> None:
        self.client.abandon_requests()

    async def _reconnected(self) -> None:
        logger.info("reconnected to NATS", address=self.address)
        self._last_error = ""
        for callback in list(self.on_reconnect):
            callback()

    async def _closed(self) -> None:
        self._rejected(str(self.client.last_error))

    def _rejected(self, reason: str) -> None:
        self._end(f"NATS at {self.address} closed the connection: {reason}")

    def _end(self, reason: str) -> None:
        if not self._ended.done():
            self._ended.set_result(reason)


def client_tls_context(authority: str) -> ssl.SSLContext:
    """A client TLS context that trusts only this CA certificate, and not the system's."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.load_verify_locations(cadata=authority)
    return context


@asynccontextmanager
async def connect(
    url: str, *, name: str, tls: ssl.SSLContext | None = None, timeout: Seconds | None = None
) -> AsyncIterator[Connection]:
    """Connect, waiting up to `timeout` seconds for the server, or indefinitely with None."""
    connection = Connection(url)
    try:
        await connection.open(name, tls, timeout)
        yield connection
    finally:
        with suppress(nats.errors.Error, OSError):
            async with asyncio.timeout(1):
                await connection.client.close()
