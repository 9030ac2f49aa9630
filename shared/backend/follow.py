"""Read a JetStream stream without losing a message.

The client's ordered consumer drops messages when its queue overflows, and takes 19 s to resume
after a server restart. So this pulls bounded batches from an ephemeral consumer with no acks,
checks the delivery count for gaps, and after any error resumes with a new consumer.

In a cluster the consumer may be on another node, whose failure does not close our connection. So
there we request idle heartbeats, and replace the consumer if they stop.
"""

import asyncio
import json
from collections.abc import AsyncGenerator
from contextlib import aclosing, suppress
from functools import partial
from itertools import filterfalse

from nats.aio.msg import Msg
from nats.js.api import AckPolicy, ConsumerConfig, DeliverPolicy
from nats.js.errors import APIError

from tidelog.shared.backend.connection import RETRY_SECONDS, Connection
from tidelog.shared.backend.interface import MAX_MESSAGE_BYTES, Record, Unavailable

_BATCH = 512
_PULL_SECONDS = 5
_HEARTBEAT_SECONDS = 1
_PULL = {"batch": _BATCH, "max_bytes": 2 * MAX_MESSAGE_BYTES, "expires": _PULL_SECONDS * 10**9}

Delivery = tuple[Record, int, str]
"""A message, when the server stored it, in nanoseconds since the epoch, and its subject."""


async def follow(
    connection: Connection, stream: str, after: int
) -> AsyncGenerator[list[Delivery], None]:
    """Yield every message after a position, indefinitely, across restarts of the server."""
    while True:
        with suppress(Unavailable, APIError):
            async with aclosing(consume(connection, stream, after)) as batches:
                async for batch in batches:
                    after = batch[-1][0].position
                    yield batch
        await asyncio.sleep(RETRY_SECONDS)


async def consume(
    connection: Connection, stream: str, after: int
) -> AsyncGenerator[list[Delivery], None]:
    """Yield messages from one consumer, until a reconnect, a gap or a missed heartbeat."""
    mailbox = _Mailbox()
    client, inbox = connection.client, connection.client.new_inbox()
    config = ConsumerConfig(
        deliver_policy=DeliverPolicy.BY_START_SEQUENCE,
        opt_start_seq=after + 1,
        ack_policy=AckPolicy.NONE,
        inactive_threshold=2 * _PULL_SECONDS,
        mem_storage=True,
        num_replicas=1,
    )
    consumer = await connection.call(lambda: connection.js.add_consumer(stream, config))
    subscription = await connection.call(lambda: client.subscribe(f"{inbox}.*", cb=mailbox.put))
    connection.on_reconnect.add(mailbox.close)
    subject = f"$JS.API.CONSUMER.MSG.NEXT.{stream}.{consumer.name}"
    heartbeat = _HEARTBEAT_SECONDS if client.in_cluster else 0
    pull = json.dumps(_PULL | {"idle_heartbeat": heartbeat * 10**9}).encode()
    idle_timeout = (heartbeat or _PULL_SECONDS) + connection.timeout
    pulls, delivered, remaining = 0, 0, 0
    try:
        while True:
            if remaining <= 0:
                pulls, remaining = pulls + 1, _BATCH
                await connection.call(partial(client.publish, subject, pull, f"{inbox}.{pulls}"))
            messages, batch = await mailbox.take(idle_timeout), []
            for message in filterfalse(_is_heartbeat, messages):
                if message.reply:
                    *_, position, count, time, _ = message.reply.split(".")[:9]
                    delivered, remaining = delivered + 1, remaining - 1
                    if int(count) != delivered:
                        return
                    batch.append((Record(int(position), message.data), int(time), message.subject))
                elif not _ends_pull(message):
                    return
                elif message.subject == f"{inbox}.{pulls}":
                    remaining = 0
            # A replica that is still catching up starts at its own end, before our position.
            if not messages or (batch and batch[0][0].position <= after):
                return
            if batch:
                yield batch
    finally:
        connection.on_reconnect.discard(mailbox.close)
        with suppress(Exception):
            await subscription.unsubscribe()
            await client.publish(f"$JS.API.CONSUMER.DELETE.{stream}.{consumer.name}")


def _is_heartbeat(message: Msg) -> bool:
    return not message.reply and (message.headers or {}).get("Status") == "100"


def _ends_pull(status: Msg) -> bool:
    """Whether a status only says that a pull has run out of time, messages or bytes."""
    headers = status.headers or {}
    description = headers.get("Description", "")
    return headers.get("Status") == "408" or "MaxBytes" in description or "Batch" in description


class _Mailbox:
    def __init__(self) -> None:
        self._messages: list[Msg] = []
        self._changed = asyncio.Event()
        self._closed = False

    async def put(self, message: Msg) -> None:
        self._messages.append(message)
        self._changed.set()

    def close(self) -> None:
        self._closed = True
        self._changed.set()

    async def take(self, timeout: float) -> list[Msg]:
        """Return the buffered messages, waiting if there are none. Empty on close or timeout."""
        if not self._closed and not self._messages:
            timer = asyncio.get_running_loop().call_later(timeout, self._changed.set)
            try:
                await self._changed.wait()
            finally:
                timer.cancel()
        self._changed.clear()
        messages, self._messages = self._messages, []
        return messages
