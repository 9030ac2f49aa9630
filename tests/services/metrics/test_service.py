"""The whole service on the memory backend, in virtual time."""

import asyncio

from tests.support.metrics import SUBJECT, counts, message, running, surroundings, total
from tidelog.services.metrics.service import build_in_memory
from tidelog.services.metrics.storage.memory import memory_store
from tidelog.shared.backend.memory import memory_backend
from tidelog.shared.messages import metric_queries as q
from tidelog.shared.model.common.series import SeriesName
from tidelog.shared.model.log import codec

START = 1_798_171_200


class VirtualLoop(asyncio.SelectorEventLoop):
    """Where a loop would sleep, this one moves its clock."""

    def __init__(self):
        super().__init__()
        self.elapsed, self.sleeps = 0.0, 0
        self._selector.select = self._skip

    def time(self):
        return self.elapsed

    def _skip(self, timeout):
        self.elapsed += timeout
        self.sleeps += timeout > 0
        return []


def in_virtual_time(test):
    async def scenario():
        loop = asyncio.get_running_loop()
        async with surroundings(memory_backend(lambda: START + loop.time())) as around:
            await test(around)

    def run():
        with asyncio.Runner(loop_factory=VirtualLoop) as runner:
            runner.run(scenario())

    return run


async def publish(around, value=1, **fields):
    await around.backend.bus.publish(SUBJECT, message(value, **fields))


def times(around):
    return [reading.time - START for reading in around.readings]


@in_virtual_time
async def test_readings_come_at_once_and_then_at_each_boundary_even_with_no_data(around):
    async with running(build_in_memory(around.backend)):
        await asyncio.sleep(15)
        await around.add_alarm("depth", period=10)
        await asyncio.sleep(1)
        assert times(around) == [10]
        await asyncio.sleep(25)
    assert times(around) == [10, 20, 30, 40]
    assert {reading.datapoints for reading in around.readings} == {()}


@in_virtual_time
async def test_a_long_period_is_read_each_minute(around):
    await around.add_alarm("depth", period=300)
    async with running(build_in_memory(around.backend)):
        await asyncio.sleep(130)
    assert times(around) == [-60, 0, 60, 120]


@in_virtual_time
async def test_a_new_alarm_sees_data_older_than_itself(around):
    async with running(build_in_memory(around.backend)):
        await publish(around, 7)
        await asyncio.sleep(125)
        await around.add_alarm("fine", period=30)
        await around.add_alarm("coarse", period=300)
        await asyncio.sleep(1)
    assert {r.uid: total(r) for r in around.readings} == {"fine": 7, "coarse": 7}


@in_virtual_time
async def test_a_sample_in_flight_at_the_boundary_counts(around):
    await around.add_alarm("depth", period=10)
    async with running(build_in_memory(around.backend)):
        await asyncio.sleep(START + 10.15 - around.backend.clock())
        for _ in range(2):
            await publish(around, time=START + 9.9)
            await asyncio.sleep(0.04)
        assert total(await around.next_reading("depth", since=START + 10)) == 2
    assert times(around)[-1] == 10


@in_virtual_time
async def test_a_changed_alarm_gets_a_reading_at_once_and_a_deleted_one_no_more(around):
    await around.add_alarm("depth", period=60)
    await around.add_alarm("twin", period=60)
    async with running(build_in_memory(around.backend)):
        await publish(around, 1)
        await publish(around, 2, name="Other")
        await asyncio.sleep(70)
        around.readings.clear()
        await around.change_alarm("depth", period=60, metric_name="Other")
        await asyncio.sleep(1)
        await around.delete_alarm("depth")
        await asyncio.sleep(60)
    heard = [(r.uid, r.generation, r.time - START, total(r)) for r in around.readings]
    assert heard == [("depth", 2, 60, 2), ("twin", 1, 120, 1)]


@in_virtual_time
async def test_a_restart_counts_no_sample_twice_before_or_after_its_rollup(around):
    store = memory_store(around.backend)
    for pause in (1, 70, 1):
        async with running(build_in_memory(around.backend, store)):
            await publish(around)
            await asyncio.sleep(pause)
    await around.add_alarm("depth", period=300)

    async with running(build_in_memory(around.backend, store)):
        assert total(await around.next_reading("depth", since=START + 120)) == 3


@in_virtual_time
async def test_no_reading_is_sent_before_history_is_loaded(around):
    store = memory_store(around.backend)
    async with running(build_in_memory(around.backend, store)):
        await publish(around, 7)
        await asyncio.sleep(1.5)
    store.batches.read = slowed(store.batches.read, 5)
    await around.add_alarm("depth", evaluation_periods=100)

    async with running(build_in_memory(around.backend, store)) as service:
        await asyncio.sleep(20)
        assert service.health().details["series"] == 1
    assert {total(reading) for reading in around.readings} == {7}


@in_virtual_time
async def test_no_period_is_judged_while_it_is_behind_and_its_health_says_so(around):
    store = memory_store(around.backend)
    store.batches.append = slowed(store.batches.append, 20)
    await around.add_alarm("depth", evaluation_periods=100)
    async with running(build_in_memory(around.backend, store)) as service:
        await publish(around, 7)
        around.readings.clear()
        await asyncio.sleep(10)
        assert {(r.datapoints, r.gap.cause) for r in around.readings} == {((), "behind")}
        assert "behind" in service.health().problem
        assert total(await around.next_reading("depth", since=START + 25)) == 7
        assert service.health().ready


async def query(around, question):
    data = await around.backend.bus.request(q.SUBJECT, codec.encode(question), 60)
    return codec.decoder(q.Answer)(data)


@in_virtual_time
async def test_a_query_that_gives_up_leaves_the_service_ready(around):
    store = memory_store(around.backend)
    store.batches.append = slowed(store.batches.append, 20)
    async with running(build_in_memory(around.backend, store)) as service:
        await publish(around)
        await asyncio.sleep(1)
        assert "too long" in (await query(around, q.ListSeries())).reason
        assert service.health().ready


@in_virtual_time
async def test_the_periods_of_a_query_line_up_with_its_start(around):
    async with running(build_in_memory(around.backend)):
        for minute in range(10):
            await publish(around, minute, dimensions={"a": "b"})
            await asyncio.sleep(60)
        series = SeriesName("default", "Depth", {"a": "b"})
        for start in (START + 60, START + 30):  # From rollups, and from samples.
            question = q.GetStatistics(series, start, start + 360, 180, ("Sum", "p100"))
            assert (await query(around, question)).periods == [
                q.Period(start, 3, {"Sum": 6, "p100": 3}),
                q.Period(start + 180, 3, {"Sum": 15, "p100": 6}),
            ]


def slowed(action, seconds):
    async def slowly(*arguments):
        await asyncio.sleep(seconds)
        return await action(*arguments)

    return slowly


@in_virtual_time
async def test_samples_are_stored_ten_times_a_second(around):
    store = memory_store(around.backend)
    async with running(build_in_memory(around.backend, store)) as service:
        for _ in range(1000):
            await publish(around)
            await asyncio.sleep(0.001)
        await asyncio.sleep(0.1)
        assert counts(service)["accepted"] == 1000
    assert len(await store.batches.positions()) == 11


@in_virtual_time
async def test_with_nothing_to_do_it_never_wakes(around):
    loop = asyncio.get_running_loop()
    async with running(build_in_memory(around.backend)) as service:
        await publish(around)
        await asyncio.sleep(3600)
        assert service.health().details["series"] == 0
        before = loop.sleeps
        await asyncio.sleep(86400)
        assert loop.sleeps == before + 1
