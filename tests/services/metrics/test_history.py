import asyncio

import msgspec
import pytest
import zstandard
from hypothesis import given
from hypothesis import strategies as st

from tests.support.metrics import alarm
from tidelog.services.metrics.readings.alarm_datapoints import cadence_of, read_alarm, watch_of
from tidelog.services.metrics.series import series_of
from tidelog.services.metrics.storage.buckets import Bucket, Point
from tidelog.services.metrics.storage.history import History
from tidelog.services.metrics.storage.memory import memory_store
from tidelog.services.metrics.storage.records import (
    Batch,
    Cursor,
    NewerFormat,
    Rollup,
    pack,
    unpack,
)
from tidelog.services.metrics.storage.windows import Window
from tidelog.shared.backend.interface import Fenced, Unavailable
from tidelog.shared.backend.memory import memory_backend
from tidelog.shared.messages.samples import StatisticSet
from tidelog.shared.model.common.gaps import Gap

NOW = 1_798_171_200
DEPTH = series_of("default", "Depth", {}, None)


class Bench:
    """A history on a clock that moves only when told."""

    def __init__(self):
        self.now = NOW
        self.store = memory_store(memory_backend(lambda: self.now))
        self.history = History(self.store, lambda: self.now)

    async def restart(self):
        self.history = History(self.store, lambda: self.now)
        await self.history.recover()

    async def record(self, value=1, age=0):
        await self.history.roll_up()
        cursor = Cursor(int(self.now * 1e6), self.history.cursor.position + 1)
        await self.history.append([Point(DEPTH, self.now - age, float(value), self.now)], cursor)

    async def record_for(self, seconds, every):
        for _ in range(seconds // every):
            await self.record()
            self.now += every

    async def watch(self, watcher):
        window = Window(watch_of(watcher), self.now)
        await self.history.load([window])
        return window

    async def total(self, **fields):
        return (await self.watch(alarm(**fields))).summary(0, 2 * NOW).total

    def count_scans(self, stream):
        scanned, scan = [], stream.scan
        stream.scan = lambda positions: scanned.extend(positions) or scan(positions)
        return scanned


def naive(spec, samples, time):
    statistics = {"Sum": sum, "Minimum": min, "Maximum": max, "SampleCount": len}
    statistic = statistics.get(spec.statistic, lambda values: sum(values) / len(values))
    starts = range(time - spec.range_periods * spec.period, time, spec.period)
    periods = {
        start: [v for t, v in samples if start <= t < start + spec.period] for start in starts
    }
    return [(start, statistic(values), len(values)) for start, values in periods.items() if values]


alarms = st.builds(
    alarm,
    period=st.sampled_from([1, 7, 10, 60, 90, 300]),
    evaluation_periods=st.integers(1, 4),
    statistic=st.sampled_from(["Average", "Sum", "Minimum", "Maximum", "SampleCount"]),
)
steps = st.tuples(
    st.floats(0, 0.8),
    st.floats(-2, 8),
    st.integers(-100, 100),
    st.sampled_from([False, False, False, True]),
)


@given(alarms, st.lists(steps, min_size=5, max_size=30))
def test_readings_equal_a_naive_computation_through_lateness_and_restarts(watcher, steps):
    async def scenario():
        bench, spec, samples = Bench(), watcher.spec, []
        window = await bench.watch(watcher)
        for pause, age, value, restart in steps:
            bench.now += pause * spec.period
            await bench.record(value, age * spec.period)
            samples.append((bench.now - age * spec.period, value))
            if restart:
                await bench.restart()
                window = await bench.watch(watcher)
            time = cadence_of(watcher).latest(bench.now)
            points = read_alarm(watcher, window, time).datapoints
            assert [(p.start, p.value, p.samples) for p in points] == naive(spec, samples, time)

    asyncio.run(scenario())


async def test_a_restart_reads_only_what_the_watchers_need():
    bench = Bench()
    await bench.record_for(3 * 3600, every=10)
    batches, rollups = (
        bench.count_scans(bench.store.batches),
        bench.count_scans(bench.store.rollups),
    )

    await bench.restart()
    assert (len(batches), len(rollups)) == (6, 0)
    assert await bench.total(period=10, evaluation_periods=3) == 6
    assert (len(batches), len(rollups)) == (12, 0)
    assert await bench.total(period=600, evaluation_periods=4) == 366
    assert (len(batches), len(rollups)) == (12, 60)


async def test_a_sample_dated_ahead_is_found_however_long_ago_it_came():
    bench = Bench()
    await bench.record(1000, age=-3595)
    await bench.record_for(3600, every=10)
    await bench.restart()
    assert await bench.total(period=10, evaluation_periods=3) == 1006


@pytest.mark.parametrize("period", [30, 3600])
async def test_percentiles_survive_a_restart_in_samples_and_in_rollups(period):
    bench = Bench()
    for value in range(1, 201):
        await bench.record(value)
        bench.now += 1
    await bench.restart()
    fields = {"period": period, "evaluation_periods": 10}
    with_sketch = await bench.watch(alarm(extended_statistic="p90", **fields))
    without = await bench.watch(alarm(**fields))
    assert with_sketch.summary(0, 2 * NOW).statistic("p90") == pytest.approx(180, rel=0.01)
    assert without.summary(0, 2 * NOW).sketch is None


async def test_rollups_outlive_the_samples():
    bench = Bench()
    await bench.record_for(3 * 86400, every=3600)
    await bench.restart()
    assert len(await bench.store.batches.positions()) == 25
    assert await bench.total(period=86400, evaluation_periods=2) == 72


@pytest.mark.parametrize("period", [30, 60])
async def test_what_is_stored_during_a_load_counts_once(period):
    bench = Bench()
    await bench.record_for(300, every=10)
    loading = asyncio.create_task(bench.watch(alarm(period=period, evaluation_periods=100)))
    for _ in range(3):
        await asyncio.sleep(0)
        assert not loading.done()
        await bench.record_for(60, every=10)
    assert (await loading).summary(0, 2 * NOW).count == 48


@pytest.mark.parametrize("landed", [True, False])
@pytest.mark.parametrize("name", ["batches", "rollups"])
async def test_an_append_of_unknown_outcome_is_stored_once(name, landed):
    bench = Bench()
    await bench.record_for(60, every=60)
    stream = getattr(bench.store, name)

    async def time_out_once(data, position):
        del stream.append
        if landed:
            await stream.append(data, position)
        raise Unavailable

    stream.append = time_out_once
    await bench.record()
    await bench.restart()
    assert await bench.total(period=30) == await bench.total(period=60) == 2


async def test_a_copy_that_is_behind_the_store_cannot_append():
    bench = Bench()
    behind = bench.history
    await bench.restart()
    await bench.record()
    with pytest.raises(Fenced):
        await behind.append([], Cursor(1, 1))


def format_1(fields):
    return b"TLM\x01" + zstandard.compress(msgspec.msgpack.encode(fields))


def test_format_1_stays_readable():
    series = "shop\nDepth\na\t1\nb\t2\nCount"
    assert series_of("shop", "Depth", {"b": "2", "a": "1"}, "Count") == series
    summed = {"sampleCount": 2, "sum": 3, "minimum": 1, "maximum": 2}
    points = [[series, 9.5, value, 10.0] for value in (2.0, [[2.0, 3]], summed)]
    batch = {"latest": 9.5, "intake": [10_000_000, 3], "points": points}
    assert unpack(format_1(batch), Batch) == Batch(
        latest=9.5,
        cursor=Cursor(microseconds=10_000_000, position=3),
        points=[
            Point(series=series, time=9.5, value=value, arrival=10)
            for value in (2, [(2, 3)], StatisticSet(2, 3, 1, 2))
        ],
    )
    minutes = {series: {60: [2, 8.0, 3.0, 5.0, {56: 1, 82: 1}]}}
    rollup = {"latest": 69.5, "through": 4, "minutes": minutes}
    assert unpack(format_1(rollup), Rollup) == Rollup(
        latest=69.5,
        through=4,
        minutes={series: {60: Bucket.of([3, 5])}},
    )


def test_a_damaged_record_is_passed_over_and_a_newer_format_is_refused_by_name():
    data = pack(Rollup(0, 0, {}))
    assert unpack(data[:-1], Rollup) is None
    with pytest.raises(NewerFormat, match="format 2"):
        unpack(b"TLM\x02" + data[4:], Rollup)


def test_a_gap_from_before_the_clock_went_back_hides_no_new_one():
    window = Window(watch_of(alarm()), NOW)
    window.take_gap(Gap(NOW - 30, NOW + 900, "overflow"))
    window.take_gap(Gap(NOW - 5, NOW - 4, "overflow"))
    assert [gap.until for gap in window.gaps(NOW - 10, NOW)] == [NOW - 4]
