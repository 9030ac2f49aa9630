"""Copying NATS's streams into a backup, and back. Snapshots are omitted, as they are a cache."""

import asyncio
import time
from collections import Counter
from collections.abc import AsyncIterator, Iterable
from contextlib import aclosing, suppress
from dataclasses import replace
from functools import partial
from itertools import groupby, islice
from typing import IO

from nats.js.api import PubAck
from nats.js.errors import NotFoundError

from tidelog.local.backup.file_format import Header, Identity, Message, Writer
from tidelog.services.metrics.storage.jetstream import BATCHES, ROLLUPS
from tidelog.shared.backend.connection import Connection
from tidelog.shared.backend.follow import follow
from tidelog.shared.backend.interface import Unavailable
from tidelog.shared.backend.jetstream import (
    LOG_STREAM,
    RESTORING,
    VAULT_STREAM,
    JetStreamLog,
    JetStreamVault,
)
from tidelog.shared.backend.snapshots import SNAPSHOT_STREAM
from tidelog.shared.version import VERSION

# A rollup names the last batch that it covers, so the batches' end is taken after the rollups'.
_NUMBERED = {str(config.name): config for config in (JetStreamLog.STREAM, ROLLUPS, BATCHES)}
_CONFIGS = _NUMBERED | {VAULT_STREAM: JetStreamVault.STREAM}
_STALL_SECONDS = 30
_IN_FLIGHT = 64

Counts = dict[str, int]


async def has_log(connection: Connection) -> bool:
    """Whether NATS has a log with commits. One from an unfinished restore does not count."""
    with suppress(NotFoundError):
        info = await connection.stream_info(LOG_STREAM)
        return bool(info.state.last_seq) and info.config.description != RESTORING
    return False


async def copy_out(connection: Connection, identity: Identity | None, file: IO[bytes]) -> Counts:
    """Write a backup of the streams as of this call, without blocking their writers."""
    spans = {name: await _span(connection, name) for name in _NUMBERED}
    # A Secret's values are stored before the commit that refers to them, so these have them all.
    secrets = await _secrets(connection)
    writer = Writer(file, Header(VERSION, time.time(), spans, identity))
    for message in secrets:
        writer.write(message)
    for name, (first, last) in spans.items():
        async for message in _messages(connection, name, first, last):
            writer.write(message)
    writer.finish()
    return _counts(spans, secrets=len(secrets))


async def _span(connection: Connection, name: str) -> tuple[int, int]:
    with suppress(NotFoundError):
        state = (await connection.stream_info(name)).state
        first = state.first_seq if state.messages else state.last_seq + 1
        return 1 if name == LOG_STREAM else first, state.last_seq
    return 1, 0


async def _secrets(connection: Connection) -> list[Message]:
    found: list[Message] = []
    for subject in (await connection.stream_info(VAULT_STREAM, ">")).state.subjects or ():
        with suppress(NotFoundError):
            kept = await connection.call(partial(connection.js.get_last_msg, VAULT_STREAM, subject))
            found.append(Message(VAULT_STREAM, len(found) + 1, subject, kept.data or b""))
    return found


async def _messages(
    connection: Connection, name: str, first: int, last: int
) -> AsyncIterator[Message]:
    position = first - 1
    # A stream that was cut short keeps its last position, but not the message there.
    last = min(last, (await connection.last_stored(name, ">"))[0])
    async with aclosing(follow(connection, name, position)) as batches:
        while position < last:
            try:
                async with asyncio.timeout(_STALL_SECONDS):
                    batch = await anext(batches)
            except TimeoutError:
                raise Unavailable(f"NATS stopped sending {name}") from None
            for (position, data), _, subject in batch:
                if position <= last:
                    yield Message(name, position, subject, data)


async def copy_in(connection: Connection, header: Header, messages: Iterable[Message]) -> Counts:
    """Restore into a NATS that has no log. Services refuse the new log until `finish_restore`."""
    stored = Counter[str]()
    for name, config in _CONFIGS.items():
        await _drop(connection, name)
        first, _ = header.spans.get(name, (1, 0))
        mark = RESTORING if name == LOG_STREAM else None
        start = first if first > 1 else None
        wanted = replace(config, description=mark, deny_delete=False, first_seq=start)
        if ((await connection.ensure_stream(wanted)).config.description or None) != mark:
            raise Unavailable("a service has begun a log of its own. Restore with none running")
        stored[name] = first - 1
    await _drop(connection, SNAPSHOT_STREAM)
    for name, run in groupby(messages, key=lambda message: message.stream):
        while batch := list(islice(run, _IN_FLIGHT)):
            await connection.call(partial(_append, connection, batch, stored[name]))
            stored[name] = batch[-1].position
    for name, (_, last) in header.spans.items():
        await connection.call(partial(_skip, connection, name, range(stored[name] + 1, last + 1)))
    return _counts(header.spans, secrets=stored[VAULT_STREAM])


async def finish_restore(connection: Connection) -> None:
    config = (await connection.stream_info(LOG_STREAM)).config
    whole = replace(config, description=None, deny_delete=True)
    await connection.call(partial(connection.js.update_stream, whole))


async def _drop(connection: Connection, name: str) -> None:
    with suppress(NotFoundError):
        await connection.call(partial(connection.js.delete_stream, name))


async def _append(connection: Connection, batch: list[Message], after: int) -> None:
    acks: list[asyncio.Future[PubAck]] = []
    async with asyncio.timeout(_STALL_SECONDS):
        for each in batch:
            await _skip(connection, each.stream, range(after + 1, each.position))
            acks.append(await connection.js.publish_async(each.subject, each.data))
            after = each.position
        if [ack.seq for ack in await asyncio.gather(*acks)] != [each.position for each in batch]:
            raise Unavailable(f"something else is writing to {batch[0].stream}")


async def _skip(connection: Connection, name: str, positions: range) -> None:
    """Leave a gap where there was one, so that later messages keep their positions."""
    subject = "".join(_CONFIGS[name].subjects or ()).replace(">", "gap")
    for _ in positions:
        await connection.js.delete_msg(name, (await connection.js.publish(subject)).seq)


def _counts(spans: dict[str, tuple[int, int]], secrets: int) -> Counts:
    commits, rollups, batches = (spans[name][1] - spans[name][0] + 1 for name in _NUMBERED)
    # One of the vault's messages is its key.
    return {"commits": commits, "secrets": max(0, secrets - 1), "metricRecords": rollups + batches}
