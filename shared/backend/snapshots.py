"""Snapshots on NATS: one stream, in which each snapshot is the only message of its subject."""

from contextlib import suppress

from nats.js.api import DiscardPolicy, StorageType, StreamConfig
from nats.js.errors import APIError, NotFoundError

from tidelog.shared.backend.connection import Connection
from tidelog.shared.backend.interface import SnapshotListing, Unavailable

SNAPSHOT_STREAM = "TIDELOG_SNAPSHOTS"

_PREFIX = "tidelog.snapshot."


class JetStreamSnapshots:
    STREAM = StreamConfig(
        name=SNAPSHOT_STREAM,
        subjects=[f"{_PREFIX}>"],
        storage=StorageType.FILE,
        max_msgs_per_subject=1,
        discard=DiscardPolicy.NEW,
    )

    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._js = connection.js

    async def listing(self) -> SnapshotListing:
        with suppress(APIError):
            info = await self._connection.stream_info(SNAPSHOT_STREAM, f"{_PREFIX}>")
            names = [subject.removeprefix(_PREFIX) for subject in info.state.subjects or ()]
            return SnapshotListing(names, info.state.bytes)
        return SnapshotListing([], 0)

    async def get(self, name: str) -> bytes:
        with suppress(APIError):
            message = await self._connection.call(
                lambda: self._js.get_last_msg(SNAPSHOT_STREAM, _PREFIX + name)
            )
            return message.data or b""
        return b""

    async def put(self, name: str, data: bytes) -> None:
        self._connection.check_size(data)
        try:
            await self._connection.ensure_stream(self.STREAM)
            await self._connection.call(lambda: self._js.publish(_PREFIX + name, data))
        except APIError as error:
            raise Unavailable(f"NATS could not store a snapshot: {error.description}") from error

    async def drop(self, name: str) -> None:
        try:
            with suppress(NotFoundError):
                await self._connection.call(
                    lambda: self._js.purge_stream(SNAPSHOT_STREAM, subject=_PREFIX + name)
                )
        except APIError as error:
            raise Unavailable(f"NATS could not delete a snapshot: {error.description}") from error
