"""Metric history in the export format, which is independent of the storage format."""

import asyncio
from collections.abc import AsyncGenerator, Iterator
from contextlib import aclosing
from functools import lru_cache
from typing import Any

import msgspec

from tidelog.services.metrics.series import Series, parse, series_of
from tidelog.services.metrics.storage.buckets import Point
from tidelog.services.metrics.storage.records import Batch, Rollup, unpack
from tidelog.services.metrics.storage.sketch import value_at
from tidelog.services.metrics.storage.store import Store
from tidelog.shared.messages.samples import StatisticSet
from tidelog.shared.model.log import codec


async def metric_lines(store: Store) -> AsyncGenerator[tuple[str, list[bytes]], None]:
    """Chunks of lines with their type: the rollups, then the samples in order of arrival."""
    for kind, shelf, lines in (
        ("rollup", store.rollups, _rollups),
        ("sample", store.batches, _samples),
    ):
        async with aclosing(shelf.scan(await shelf.positions())) as stored:
            async for data in stored:
                yield kind, [codec.encode({"type": kind} | line) for line in lines(data)]
                await asyncio.sleep(0)


@lru_cache(maxsize=4096)
def _name(series: Series) -> dict[str, Any]:
    name = parse(series)
    fields = {"namespace": name.namespace, "name": name.name, "dimensions": name.dimensions}
    return fields | ({"unit": name.unit} if name.unit else {})


def _samples(data: bytes) -> Iterator[dict[str, Any]]:
    batch = unpack(data, Batch)
    for point in batch.points if batch else ():
        yield {"arrival": point.arrival, "time": point.time} | _name(point.series) | _value(point)


def _value(point: Point) -> dict[str, Any]:
    """As it was published."""
    if isinstance(point.value, StatisticSet):
        return {"statisticValues": point.value}
    if isinstance(point.value, list):
        return {"values": [v for v, _ in point.value], "counts": [n for _, n in point.value]}
    return {"value": point.value}


class _Line(msgspec.Struct, rename="camel"):
    type: str
    name: str = ""
    namespace: str = ""
    dimensions: msgspec.Raw = msgspec.Raw(b"{}")
    unit: str | None = None
    time: float = 0
    arrival: float = 0
    value: float = 0
    values: list[float] | None = None
    counts: list[int] = []
    statistic_values: StatisticSet | None = None


_decode_line = codec.decoder(_Line)
_decode_dimensions = codec.decoder(dict[str, str])


@lru_cache(maxsize=2**16)
def _series(namespace: str, name: str, dimensions: bytes, unit: str | None) -> Series:
    return series_of(namespace, name, _decode_dimensions(dimensions), unit)


def read_lines(lines: bytes, kind: str) -> Iterator[Point]:
    """Parse exported lines. A rollup becomes a sample at its minute's start, with no histogram."""
    for text in lines.splitlines() if kind.encode() in lines else ():
        try:
            line = _decode_line(text)
            series = _series(line.namespace, line.name, bytes(line.dimensions), line.unit)
        except codec.UNREADABLE:
            continue  # Unlike the log, history is still of use with a line missing.
        if line.type == kind:
            counted = list(zip(line.values, line.counts, strict=False)) if line.values else None
            value = line.statistic_values or counted
            yield Point(series, line.time, value or line.value, line.arrival or line.time)


def _rollups(data: bytes) -> Iterator[dict[str, Any]]:
    rollup = unpack(data, Rollup)
    for series, minutes in rollup.minutes.items() if rollup else ():
        for start, bucket in minutes.items():
            if not bucket.count:
                continue
            summary = StatisticSet(
                sample_count=bucket.count,
                sum=bucket.total,
                minimum=bucket.least,
                maximum=bucket.greatest,
            )
            line = {"time": start} | _name(series) | {"statisticValues": summary}
            if bucket.sketch is not None:
                bins = [(value_at({key: 1}, 0), n) for key, n in sorted(bucket.sketch.items())]
                zeros = bucket.count - sum(bucket.sketch.values())
                line["histogram"] = [(0, zeros), *bins] if zeros else bins
            yield line
