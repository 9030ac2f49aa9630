"""The backend on NATS: the log and the vault in JetStream, and the bus on core NATS."""

import hmac
import secrets
import time
from collections.abc import AsyncGenerator, AsyncIterator, Callable
from contextlib import aclosing, asynccontextmanager, suppress
from dataclasses import dataclass

import msgspec
import nats.errors
from nats.aio.msg import Msg
from nats.js.api import DiscardPolicy, StorageType, StreamConfig
from nats.js.errors import APIError, NotFoundError

from tidelog.shared.backend import subjects
from tidelog.shared.backend.connection import Connection
from tidelog.shared.backend.follow import follow
from tidelog.shared.backend.handlers import handler_tasks
from tidelog.shared.backend.interface import (
    Backend,
    Fenced,
    Handler,
    NoResponder,
    Record,
    Unavailable,
)
from tidelog.shared.backend.set_aside import SetAsideLog
from tidelog.shared.backend.snapshots import JetStreamSnapshots
from tidelog.shared.model.base import Seconds
from tidelog.shared.model.log import codec

LOG_STREAM = "TIDELOG_LOG"
VAULT_BUCKET = "tidelog-secrets"
VAULT_STREAM = f"KV_{VAULT_BUCKET}"
RESTORING = "being restored"
"""The log stream's description during a restore, so that no service starts on a partial log."""

_WRONG_LAST_SEQUENCE = {10071, 10164}


@dataclass(frozen=True)
class NatsBackend(Backend):
    connection: Connection


async def nats_backend(connection: Connection) -> NatsBackend:
    """Create the log and the vault if this is the first start."""
    log, vault = JetStreamLog(connection), JetStreamVault(connection)
    if (await connection.ensure_stream(log.STREAM)).config.description == RESTORING:
        raise Unavailable("a restore has not finished. Wait for it, or run `tidelog restore` again")
    await connection.ensure_stream(vault.STREAM)
    snapshots = JetStreamSnapshots(connection)
    if connection.client.in_cluster:
        # Create it now, since a cluster can create a stream only while all its nodes are up.
        await connection.ensure_stream(snapshots.STREAM)
    return NatsBackend(
        SetAsideLog(log), NatsBus(connection), vault, snapshots, time.time, connection
    )


async def _store(connection: Connection, subject: str, data: bytes, previous: int | None) -> int:
    """Publish to a stream, only if the subject's last position is `previous` (when that is given).

    That check already rejects duplicates, with no time limit, so no Nats-Msg-Id is needed.
    """
    headers = None if previous is None else {"Nats-Expected-Last-Subject-Sequence": str(previous)}
    try:
        return await connection.store(subject, data, headers)
    except APIError as error:
        if error.err_code in _WRONG_LAST_SEQUENCE:
            raise Fenced from error
        raise Unavailable(f"NATS at {connection.address}: {error.description}") from error


class JetStreamLog:
    STREAM = StreamConfig(
        name=LOG_STREAM,
        subjects=[subjects.log(">")],
        storage=StorageType.FILE,
        discard=DiscardPolicy.NEW,
        deny_delete=True,
        deny_purge=True,
    )

    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._furthest_read = 0
        self._reconnects = connection.client.stats["reconnects"]

    async def append(self, writer: str, data: bytes, previous: int) -> int:
        if (reconnects := self._connection.client.stats["reconnects"]) != self._reconnects:
            # If NATS has restarted with a shorter log, a new commit would hide the loss.
            if (read := self._furthest_read) > await self.latest(">"):
                raise Unavailable(f"the log ends before position {read}, which has been read")
            self._reconnects = reconnects
        return await _store(self._connection, subjects.log(writer), data, previous)

    async def follow(self, after: int) -> AsyncGenerator[list[Record], None]:
        async with aclosing(follow(self._connection, LOG_STREAM, after)) as batches:
            async for batch in batches:
                self._furthest_read = max(self._furthest_read, batch[-1][0].position)
                yield [record for record, _, _ in batch]

    async def read(self, position: int) -> bytes:
        js = self._connection.js
        if position >= 1:
            with suppress(NotFoundError):
                message = await self._connection.call(lambda: js.get_msg(LOG_STREAM, position))
                return message.data or b""
        raise KeyError(position)

    async def end(self) -> int:
        return await self._connection.last_position(LOG_STREAM)

    async def latest(self, writer: str) -> int:
        position, _ = await self._connection.last_stored(LOG_STREAM, subjects.log(writer))
        return position


class NatsBus:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._client = connection.client

    async def publish(self, subject: str, data: bytes) -> None:
        self._connection.check_size(data)
        await self._connection.call(lambda: self._client.publish(subject, data))

    async def request(self, subject: str, data: bytes, timeout: Seconds) -> bytes:
        self._connection.check_size(data)
        try:
            reply = await self._connection.call(
                lambda: self._client.request(subject, data, timeout)
            )
        except Unavailable as error:
            if isinstance(error.__cause__, nats.errors.NoRespondersError):
                raise NoResponder(subject) from None
            if isinstance(error.__cause__, nats.errors.TimeoutError) and self._client.is_connected:
                raise TimeoutError from None
            raise
        return reply.data

    @asynccontextmanager
    async def serve(self, subject: str, handler: Handler) -> AsyncIterator[None]:
        async def handle(message: Msg) -> None:
            answer = await handler(message.data)
            if answer is not None and message.reply:
                with suppress(Unavailable):
                    await self.publish(message.reply, answer)

        async def receive(message: Msg) -> None:
            spawn(handle(message))

        async with handler_tasks(subject) as spawn:
            subscription = await self._client.subscribe(subject, cb=receive)
            try:
                yield
            finally:
                with suppress(nats.errors.Error):
                    await subscription.unsubscribe()


class _VaultEntry(msgspec.Struct):
    values: dict[str, bytes]
    written: float


def _decode_entry(data: bytes) -> _VaultEntry | None:
    """A corrupt entry counts as missing. Applying the Secret again restores it."""
    try:
        return msgspec.json.decode(data, type=_VaultEntry)
    except codec.UNREADABLE:
        return None


class JetStreamVault:
    """A key-value bucket. References are HMACs, so the log cannot be used to guess a value."""

    STREAM = StreamConfig(
        name=VAULT_STREAM,
        subjects=[f"$KV.{VAULT_BUCKET}.>"],
        storage=StorageType.FILE,
        max_msgs_per_subject=1,
        discard=DiscardPolicy.NEW,
        allow_rollup_hdrs=True,
    )
    _KEY = f"$KV.{VAULT_BUCKET}.key"
    _VALUES = f"$KV.{VAULT_BUCKET}.values."

    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._js = connection.js

    async def put(self, values: dict[str, bytes]) -> str:
        with suppress(Fenced):
            await _store(self._connection, self._KEY, secrets.token_bytes(32), previous=0)
        _, key = await self._read(self._KEY)
        reference = hmac.digest(key, msgspec.json.encode(values, order="sorted"), "sha256").hex()
        entry = msgspec.json.encode(_VaultEntry(values, time.time()))
        await _store(self._connection, self._VALUES + reference, entry, previous=None)
        return reference

    async def get(self, reference: str) -> dict[str, bytes]:
        _, data = await self._read(self._VALUES + reference)
        if entry := _decode_entry(data):
            return entry.values
        raise KeyError(reference)

    async def sweep(self, keep: Callable[[str], bool], older_than: Seconds) -> None:
        info = await self._connection.stream_info(VAULT_STREAM, f"{self._VALUES}>")
        for subject in info.state.subjects or ():
            if not keep(subject.removeprefix(self._VALUES)):
                with suppress(KeyError):
                    await self._delete_if_old(subject, written_before=time.time() - older_than)

    async def _delete_if_old(self, subject: str, written_before: float) -> None:
        position, data = await self._read(subject)
        if (entry := _decode_entry(data)) is None or entry.written <= written_before:
            # Delete by position, so that a concurrent put of the same values survives.
            with suppress(APIError):
                await self._connection.call(lambda: self._js.delete_msg(VAULT_STREAM, position))

    async def _read(self, subject: str) -> Record:
        try:
            message = await self._connection.call(
                lambda: self._js.get_last_msg(VAULT_STREAM, subject)
            )
        except NotFoundError:
            raise KeyError(subject) from None
        return Record(message.seq or 0, message.data or b"")
