"""Noticing that acknowledged commits are gone from the end of the log.

A log that is cut short looks whole, and an agent that acted on it would stop every pod that it no
longer lists. So whoever notices appends a record that cannot be read. Every service on every host
stops there, as at any such record, until a user sets it aside.
"""

import asyncio
from contextlib import suppress

from nats.js.errors import APIError

from tidelog.shared.backend import subjects
from tidelog.shared.backend.connection import Connection
from tidelog.shared.backend.interface import Unavailable
from tidelog.shared.backend.jetstream import LOG_STREAM
from tidelog.shared.model.log.commit import LOST

_WRITER = "lost"
_CATCH_UP_SECONDS = 5.0
"""How long a cluster's new leader gets to apply the commits that it holds."""


async def is_cut_short(connection: Connection, acknowledged: int) -> bool:
    """Whether the log ends too early, or with the record that says so."""
    end = await connection.last_position(LOG_STREAM)
    last, subject = await connection.last_stored(LOG_STREAM, subjects.log(">"))
    return last < max(end, acknowledged) or subject == subjects.log(_WRITER)


async def record_loss(connection: Connection, acknowledged: int) -> bool:
    """If the log is cut short, make it end with a record that says so, and return True.

    `acknowledged` is a position that the log is known to have reached. After a clean stop NATS
    knows one too: it keeps its last position, although the message is gone.
    """
    if connection.client.in_cluster and await is_cut_short(connection, acknowledged):
        await asyncio.sleep(_CATCH_UP_SECONDS)
    end = await connection.last_position(LOG_STREAM)
    last, subject = await connection.last_stored(LOG_STREAM, subjects.log(">"))
    if subject == subjects.log(_WRITER) and last >= end:
        return True
    reached = max(end, acknowledged)
    if last >= reached:
        return False
    text = f"{LOST}: it had reached #{reached}, and was cut to #{last}"
    with suppress(APIError):
        only_once = {"Nats-Expected-Last-Sequence": str(end)}
        await connection.store(subjects.log(_WRITER), text.encode(), only_once)
        return True
    if await connection.last_position(LOG_STREAM) == end:
        raise Unavailable(text)
    return await record_loss(connection, acknowledged)
