"""One connection to NATS, with the client's sharp edges covered."""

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
"""Of each stream, in a cluster."""

_CLUSTER_TIMEOUT = 1.5
_HEADER_ROOM = 256
_SAFE_SERVER = (2, 10, 27)
_NO_SUITABLE_PEERS = 10005


class ConnectionEnded(Exception):
    """NATS turned us away for good, or is not safe to use. Only a new start can help."""


class _Cluster(msgspec.Struct):
    leader: str = ""


class _State(msgspec.Struct):
    last_seq: int = 0


class _Reply(msgspec.Struct):
    """What is needed of JetStream's two most frequent replies. The client is slow to read them."""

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
        """For messages: the URL without its password."""
        self.on_reconnect: set[Callable[[], None]] = set()
        self._url = url
        self._ended: asyncio.Future[str] = asyncio.get_running_loop().create_future()
        self._last_error = ""

    @property
    def timeout(self) -> Seconds:
        """In a cluster, a request may have gone to a node that is dead, and the next will not."""
        return _CLUSTER_TIMEOUT if self.client.in_cluster else REQUEST_TIMEOUT

    async def call(self, action: Callable[[], Awaitable[T]]) -> T:
        """Run one operation of the client. JetStream's own refusals pass through as APIError."""
        # The client would buffer the message, and send it who knows how much later.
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
        why = "; its cluster is choosing a leader, or lacks the nodes to" * self.client.in_cluster
        return Unavailable(f"NATS at {self.address}{how}{why}")

    def check_size(self, data: bytes) -> None:
        # The client's own check forgets headers, and the server then hangs up for good.
        limit = self.client.max_payload - _HEADER_ROOM
        if len(data) > limit:
            raise TooLarge(len(data), limit)

    async def stream_info(self, name: str, subjects: str | None = None) -> StreamInfo:
        info = await self.call(lambda: self.js.stream_info(name, subjects))
        self._require_leader(name, info.cluster.leader if info.cluster else None)
        return info

    async def last_position(self, stream: str) -> int:
        reply = await self.call(lambda: self._ask(f"$JS.API.STREAM.INFO.{stream}"))
        self._require_leader(stream, reply.cluster.leader)
        return reply.state.last_seq

    async def store(self, subject: str, data: bytes, headers: dict[str, str] | None) -> int:
        """Publish to a stream. It gives the message's position."""
        self.check_size(data)
        return (await self.call(lambda: self._ask(subject, data, headers))).seq

    async def _ask(
        self, subject: str, data: bytes = b"", headers: dict[str, str] | None = None
    ) -> _Reply:
        message = await self.client.request(subject, data, self.timeout, headers=headers)
        reply = _decode_reply(message.data)
        if reply.error:
            APIError.from_error(reply.error)  # It raises.
        return reply

    def _require_leader(self, stream: str, leader: str | None) -> None:
        """With none, any replica answers, however far behind it is."""
        if self.client.in_cluster and not leader:
            raise self._unavailable(f" has no leader for {stream}")

    async def ensure_stream(self, config: StreamConfig) -> StreamInfo:
        """Create the stream if it is missing. One that exists is left as its operator has it."""
        try:
            return await self.stream_info(config.name or "")
        except NotFoundError:
            if self.client.in_cluster:
                config = replace(config, num_replicas=REPLICAS)
            return await self.call(lambda: self.js.add_stream(config))

    async def ended(self) -> None:
        """Wait for the connection to end for good, then raise."""
        raise ConnectionEnded(await asyncio.shield(self._ended))

    async def open(self, name: str, tls: ssl.SSLContext | None, patience: Seconds | None) -> None:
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
                (connecting, self._ended), timeout=patience, return_when=asyncio.FIRST_COMPLETED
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
        """The server's, if it is too old."""
        version = self.client.connected_server_version
        numbers = (version.major, version.minor, version.patch)
        return ".".join(map(str, numbers)) if numbers < _SAFE_SERVER else ""

    def _refuse_old_cluster(self) -> bool:
        """It is asked before each operation, since a reconnect can lead to another server."""
        if version := self.client.in_cluster and self._old_version():
            self._end(
                f"NATS at {self.address} is a cluster with nats-server {version}, which can "
                "accept two commits in the same place and so fork the log. "
                "Upgrade every node to 2.10.27 or newer."
            )
        return bool(version)

    async def _error(self, error: Exception) -> None:
        # Over a WebSocket, the text would show a Python object.
        text = re.sub(r" ssl:<.*?>", "", str(error)) or type(error).__name__
        if "authorization violation" in text.lower() or isinstance(
            error, ssl.SSLCertVerificationError
        ):
            self._turned_away(text)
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
        self._turned_away(str(self.client.last_error))

    def _turned_away(self, reason: str) -> None:
        self._end(f"NATS at {self.address} closed the connection: {reason}")

    def _end(self, reason: str) -> None:
        if not self._ended.done():
            self._ended.set_result(reason)


def trusting(authority: str) -> ssl.SSLContext:
    """It accepts what this one certificate has signed, and none of the system's authorities."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.load_verify_locations(cadata=authority)
    return context


@asynccontextmanager
async def connect(
    url: str, *, name: str, tls: ssl.SSLContext | None = None, patience: Seconds | None = None
) -> AsyncIterator[Connection]:
    """Connect, waiting for the server for ever unless given a patience."""
    connection = Connection(url)
    try:
        await connection.open(name, tls, patience)
        yield connection
    finally:
        with suppress(nats.errors.Error, OSError):
            async with asyncio.timeout(1):
                await connection.client.close()
