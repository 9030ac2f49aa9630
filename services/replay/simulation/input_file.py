"""The temporary file in which the gateway passes history to the what-if worker process.

The gateway only copies records as they are stored. The worker decodes them.
"""

import asyncio
import pickle
from collections.abc import AsyncGenerator, Callable, Iterator
from contextlib import aclosing
from dataclasses import dataclass, field
from mmap import mmap
from typing import IO, Any, Literal

from tidelog.services.metrics.series import Series
from tidelog.services.metrics.storage.buckets import Point
from tidelog.services.metrics.storage.history import positions_since
from tidelog.services.metrics.storage.jetstream import stream_store
from tidelog.services.metrics.storage.records import Batch, LazyRollup, unpack
from tidelog.services.metrics.storage.store import Store
from tidelog.services.replay.export_file import ExportLog
from tidelog.services.replay.metric_lines import read_lines
from tidelog.services.replay.records import batches
from tidelog.services.replay.simulation.results import Update
from tidelog.shared.backend.interface import Backend
from tidelog.shared.backend.jetstream import NatsBackend
from tidelog.shared.messages.samples import StatisticSet
from tidelog.shared.model.base import Instant, Target
from tidelog.shared.model.document import Document
from tidelog.shared.model.log.answers import Remark
from tidelog.shared.model.log.commit import Entry, unseal
from tidelog.shared.model.world import World

Kind = Literal["job", "commits", "rollup", "batch", "lines"]
Source = Store | ExportLog | None
"""Where the metric history is read from."""

_TAIL_BYTES = 2**16


@dataclass(frozen=True)
class WhatIfJob:
    """The manifests to try, and the time range to try them on."""

    documents: list[Document]
    lead_in: Instant
    """When the replay begins, so that stabilization windows are filled by the start."""
    since: Instant
    """From when the metric history is needed."""
    after: int
    """The position at the start."""
    start: Instant
    end: Instant
    without: tuple[tuple[str, Target], ...] = ()
    pod_capacity: float | None = None
    proposals: dict[str, range] = field(default_factory=dict)
    """Which of the documents each proposal has, if there are several to compare."""


class Reply(Update, frozen=True):
    """A message from the worker process."""

    errors: list[Remark] = []


def source_of(backend: Backend) -> Source:
    if isinstance(backend, NatsBackend):
        return stream_store(backend.connection)
    return backend.log if isinstance(backend.log, ExportLog) else None


async def last_arrival(source: Source) -> Instant:
    """When the last sample arrived, or 0. After a day's downtime, only rollups are left."""
    if isinstance(source, ExportLog):
        tail = b"\n".join(source.metric_lines(from_end=_TAIL_BYTES))
        points = (point for kind in ("rollup", "sample") for point in read_lines(tail, kind))
        return max((point.arrival for point in points), default=0)
    if source and (held := await source.batches.positions()):
        batch = unpack(await source.batches.read(held[-1]), Batch)
        return batch.cursor.time if batch else 0
    if source and (held := await source.rollups.positions()):
        rollup = unpack(await source.rollups.read(held[-1]), LazyRollup)
        return rollup.latest if rollup else 0
    return 0


class InputFile:
    def __init__(self, file: IO[bytes] | mmap) -> None:
        self._file: Any = file

    def put(self, kind: Kind, content: object) -> None:
        pickle.dump((kind, content), self._file)

    async def put_commits(self, backend: Backend, after: int, last: int) -> None:
        async with aclosing(batches(backend.log, after, last)) as stored:
            async for batch in stored:
                self.put("commits", [tuple(record) for record in batch])
                await asyncio.sleep(0)

    async def put_metrics(self, source: Source, since: Instant, rollups_since: Instant) -> None:
        async with aclosing(_metrics(source, since, rollups_since)) as stored:
            async for kind, data in stored:
                self.put(kind, data)
                await asyncio.sleep(0)

    def job(self) -> tuple[WhatIfJob, World]:
        """The job, and a fresh copy of the world at its lead-in."""
        found: tuple[WhatIfJob, World] = next(self._contents("job"))[1]
        return found

    def entries(self) -> Iterator[Entry]:
        for _, records in self._contents("commits"):
            yield from (unseal(position, data) for position, data in records)

    def minutes(self, wanted: Callable[[Series], bool]) -> Iterator[Point]:
        """Each is a StatisticSet at its minute's start. Several of one minute add up."""
        for kind, data in self._contents("rollup", "lines"):
            if kind == "lines":
                yield from (point for point in read_lines(data, "rollup") if wanted(point.series))
            elif rollup := unpack(data, LazyRollup):
                for series, minutes in rollup.of(wanted).items():
                    for start, each in minutes.items():
                        summary = StatisticSet(each.count, each.total, each.least, each.greatest)
                        if each.count:
                            yield Point(series, start, summary, start)

    def samples(self) -> Iterator[Point]:
        """In the order in which they arrived."""
        for kind, data in self._contents("batch", "lines"):
            if kind == "lines":
                yield from read_lines(data, "sample")
            elif batch := unpack(data, Batch):
                yield from batch.points

    def _contents(self, *kinds: Kind) -> Iterator[tuple[Kind, Any]]:
        offset = 0
        while True:
            self._file.seek(offset)
            try:
                kind, content = pickle.load(self._file)  # noqa: S301 - our own file, with no name
            except EOFError:
                return
            offset = self._file.tell()
            if kind in kinds:
                yield kind, content


async def _metrics(
    source: Source, since: Instant, rollups_since: Instant
) -> AsyncGenerator[tuple[Kind, bytes], None]:
    if isinstance(source, ExportLog):
        for lines in source.metric_lines():
            yield "lines", lines
    elif source:
        for shelf, first in ((source.rollups, rollups_since), (source.batches, since)):
            wanted = await positions_since(shelf, first, (await shelf.positions()).stop - 1)
            async with aclosing(shelf.scan(wanted)) as stored:
                async for data in stored:
                    yield "rollup" if shelf is source.rollups else "batch", data
