"""The store of a running Tidelog: four JetStream streams.

NATS syncs each write to disk, which is too slow for single samples. So they first go to an
in-memory stream, the ingest buffer, where they also survive a restart of this service. From there
they are written to disk in batches.
"""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import aclosing, asynccontextmanager, suppress
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from typing import Any

import msgspec
from nats.js.api import StorageType, StreamConfig, StreamState
from nats.js.errors import APIError, NotFoundError

from tidelog.services.metrics.storage.records import Cursor
from tidelog.services.metrics.storage.store import (
    ROLLUPS_KEPT_SECONDS,
    SAMPLES_KEPT_SECONDS,
    Epoch,
    Message,
    Store,
)
from tidelog.shared.backend import subjects
from tidelog.shared.backend.connection import REQUEST_TIMEOUT, RETRY_SECONDS, Connection
from tidelog.shared.backend.follow import consume
from tidelog.shared.backend.interface import Fenced, Unavailable

INGEST_BUFFER = StreamConfig(
    name="TIDELOG_INTAKE",
    subjects=[f"{subjects.SAMPLES}.>"],
    storage=StorageType.MEMORY,
    # An ack goes to the publisher's reply subject, which could be one of the event log's.
    no_ack=True,
    max_bytes=32 * 2**20,
    max_msgs=200_000,
    # A message must expire before the batch that records it as stored, or it could count twice.
    max_age=SAMPLES_KEPT_SECONDS / 2,
)
OWN_BUFFER = replace(
    INGEST_BUFFER, name="TIDELOG_OWN_INTAKE", subjects=[f"{subjects.OWN_SAMPLES}.>"]
)
BATCHES = StreamConfig(
    name="TIDELOG_SAMPLES",
    subjects=["tidelog.history.samples"],
    storage=StorageType.FILE,
    max_bytes=2**30,
    max_age=SAMPLES_KEPT_SECONDS,
)
ROLLUPS = StreamConfig(
    name="TIDELOG_ROLLUPS",
    subjects=["tidelog.history.rollups"],
    storage=StorageType.FILE,
    max_bytes=2**30,
    max_age=ROLLUPS_KEPT_SECONDS,
)

_WRONG_LAST_SEQUENCE = {10071, 10164}
_EPOCH = datetime.fromtimestamp(0, UTC)


def stream_store(connection: Connection) -> Store:
    return Store(
        JetStreamBuffer(connection, INGEST_BUFFER),
        JetStreamBuffer(connection, OWN_BUFFER),
        JetStreamRecords(connection, BATCHES),
        JetStreamRecords(connection, ROLLUPS),
    )


class _Stream:
    def __init__(self, connection: Connection, config: StreamConfig) -> None:
        self._connection = connection
        self._config = config
        self._name = config.name or ""

    async def _state(self) -> StreamState:
        """Creates the stream if it is missing, as the ingest buffer is after NATS restarts."""
        try:
            return (await self._connection.ensure_stream(self._config)).state
        except APIError as error:
            raise self._refusal(error) from error

    def _refusal(self, error: APIError) -> Unavailable:
        return Unavailable(f"NATS refuses the stream {self._name}: {error.description}")


class JetStreamBuffer(_Stream):
    epoch = Epoch()

    @asynccontextmanager
    async def open(self) -> AsyncIterator[None]:
        await self._state()
        await self.end()
        yield

    async def follow(self, after: Cursor) -> AsyncGenerator[list[Message], None]:
        while True:
            with suppress(Unavailable, APIError):
                # Re-read the cursor's own message, to detect that the stream was recreated.
                start = after.position if after.position <= (await self._state()).last_seq else 0
                await self.end()
                reading = consume(self._connection, self._name, max(start - 1, 0))
                async with aclosing(reading) as batches:
                    async for batch in batches:
                        messages = [
                            Message(Cursor(t // 1000, r.position), r.data) for r, t, _ in batch
                        ]
                        if messages[0].cursor.position == start and messages.pop(0).cursor != after:
                            after = Cursor()
                            break
                        if messages:
                            after = messages[-1].cursor
                            yield messages
            await asyncio.sleep(RETRY_SECONDS)

    async def end(self) -> Cursor:
        info = await self._request("INFO")
        if not (state := info.get("state")):
            raise Unavailable(f"the stream {self._name} is missing")
        created = datetime.fromisoformat(info["created"]).timestamp()
        self.epoch = Epoch(created, info.get("cluster", {}).get("leader", ""))
        if not state["messages"]:
            return Cursor()
        return _cursor(state["last_ts"], state["last_seq"])

    async def trim(self, before: Cursor) -> None:
        if before.position <= 1:
            return  # Some servers take a purge up to position 1 for a purge of everything.
        at = msgspec.json.encode({"seq": before.position})
        with suppress(Unavailable):
            message = (await self._request("MSG.GET", at)).get("message")
            # In a stream that has started again, that position is another message's.
            if message and _cursor(message["time"], message["seq"]) == before:
                await self._request("PURGE", at)

    async def _request(self, verb: str, body: bytes = b"") -> dict[str, Any]:
        """The client's own methods leave out messages' times."""
        client, subject = self._connection.client, f"$JS.API.STREAM.{verb}.{self._name}"
        reply = await self._connection.call(lambda: client.request(subject, body, REQUEST_TIMEOUT))
        return msgspec.json.decode(reply.data, type=dict[str, Any])


def _cursor(time: str, position: int) -> Cursor:
    return Cursor((datetime.fromisoformat(time) - _EPOCH) // timedelta(microseconds=1), position)


class JetStreamRecords(_Stream):
    async def positions(self) -> range:
        state = await self._state()
        return range(state.first_seq if state.messages else state.last_seq + 1, state.last_seq + 1)

    async def append(self, data: bytes, position: int) -> None:
        self._connection.check_size(data)
        js, subject = self._connection.js, "".join(self._config.subjects or ())
        fence = {"Nats-Expected-Last-Sequence": str(position - 1)}
        try:
            await self._connection.call(lambda: js.publish(subject, data, headers=fence))
        except APIError as error:
            if error.err_code in _WRONG_LAST_SEQUENCE:
                raise Fenced from error
            raise self._refusal(error) from error

    async def read(self, position: int) -> bytes:
        js = self._connection.js
        try:
            message = await self._connection.call(lambda: js.get_msg(self._name, position))
        except NotFoundError:
            return b""
        except APIError as error:
            raise self._refusal(error) from error
        return message.data or b""

    async def scan(self, positions: range) -> AsyncGenerator[bytes, None]:
        after, last = positions.start - 1, positions.stop - 1
        # A stream that was cut short keeps its last position, but not the message there.
        last = min(last, (await self._connection.last_stored(self._name, ">"))[0])
        while after < last and (await self.positions()).start <= last:
            with suppress(APIError, TimeoutError, StopAsyncIteration):
                async with aclosing(consume(self._connection, self._name, after)) as batches:
                    while after < last:
                        # What it waits for may have expired meanwhile.
                        async with asyncio.timeout(REQUEST_TIMEOUT):
                            batch = await anext(batches)
                        for (after, data), _, _ in batch:
                            if after <= last:
                                yield data
                    return
            await asyncio.sleep(RETRY_SECONDS)
