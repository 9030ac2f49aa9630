"""Taking samples in: in batches, under 1,000 alarms, and one at a time.

All go through NATS to a running Tidelog. Rates are for each second of CPU time, so that they hold
on a busy machine. The baseline decodes the same messages with msgspec, and does nothing else.
"""

import asyncio
import json
import random
import time
from collections import Counter
from itertools import cycle

import msgspec
import psutil

from benchmarks.common import Figure, running_tidelog
from tests.support.waiting import eventually
from tidelog.services.metrics.storage.jetstream import ROLLUPS
from tidelog.shared.backend import subjects
from tidelog.shared.backend.connection import connect
from tidelog.shared.backend.jetstream import nats_backend
from tidelog.shared.config import ALARMS, METRICS
from tidelog.shared.model.log import codec
from tidelog.shared.model.log.inputs import AlarmReading
from tidelog.shared.runtime.health import ask_health

SERIES = 10_000
BATCH = 100
ALARM_COUNT = 1000
ALARM_SECONDS = 70
"""Long enough to fill every alarm's range, and to write a rollup."""
SINGLES_A_SECOND = 20_000
SINGLES_SECONDS = 10
SUBJECT = f"{subjects.SAMPLES}.bench"


def series(number):
    dimensions = {"service": f"service-{number // 100}", "instance": f"instance-{number}"}
    return {"namespace": "shop", "name": f"metric_{number % 10}", "dimensions": dimensions}


def one_round(generator):
    """A sample of every series."""
    return [series(n) | {"value": round(generator.lognormvariate(3, 1), 3)} for n in range(SERIES)]


def batched(samples):
    return [msgspec.json.encode(samples[n : n + BATCH]) for n in range(0, len(samples), BATCH)]


def alarm(number):
    watched = series(number * (SERIES // ALARM_COUNT))
    spec = {
        "metricName": watched.pop("name"),
        **watched,
        **({"statistic": "Average"} if number % 2 else {"extendedStatistic": "p99"}),
        "period": 10,
        "evaluationPeriods": 3,
        "comparisonOperator": "GreaterThanThreshold",
        "threshold": 10**6,
    }
    metadata = {"name": f"alarm-{number}"}
    return json.dumps(
        {"apiVersion": "tidelog/v1", "kind": "Alarm", "metadata": metadata, "spec": spec}
    )


class Bench:
    def __init__(self, tidelog, backend):
        self.tidelog, self.backend = tidelog, backend
        self.client = backend.connection.client
        self.processes = {name: psutil.Process(pid) for name, pid in tidelog.pids().items()}

    def cpu_seconds(self, *names):
        return sum(sum(self.processes[name].cpu_times()[:2]) for name in names)

    async def counts(self):
        return (await ask_health(self.backend.bus, METRICS, 30)).details["samples"]

    async def accepted(self):
        return (await self.counts())["accepted"]

    async def rollups(self):
        return (await self.backend.connection.js.stream_info(ROLLUPS.name)).state.last_seq

    async def send(self, messages):
        for message in messages:
            await self.client.publish(SUBJECT, message)
        await self.client.flush()

    async def send_steadily(self, rounds, every):
        """Whether or not the service keeps up."""
        start = time.monotonic()
        for number, messages in enumerate(rounds, 1):
            await self.send(messages)
            await asyncio.sleep(start + number * every - time.monotonic())
        return time.monotonic() - start

    async def until_accepted(self, number):
        while await self.accepted() < number:  # noqa: ASYNC110 - it is another process
            await asyncio.sleep(0.05)


async def in_batches(bench, rounds):
    """From the end of one rollup to the end of the third after it, so that all work counts."""
    sent, first, marks = await bench.accepted(), await bench.rollups(), []
    decoded = decoding = 0
    while len(marks) < 4:
        messages = [message for _ in range(5) for message in next(rounds)]
        await bench.send(messages)
        before = time.process_time()
        for message in messages:
            msgspec.json.decode(message)
        decoding, decoded = decoding + time.process_time() - before, decoded + 5 * SERIES
        await bench.until_accepted(
            sent
        )  # It is kept one step ahead, so the buffer never overflows.
        sent += 5 * SERIES
        if await bench.rollups() > first + len(marks):
            marks.append((await bench.accepted(), bench.cpu_seconds(METRICS)))
    rate = (marks[-1][0] - marks[0][0]) / (marks[-1][1] - marks[0][1])
    await bench.until_accepted(sent)
    return [
        Figure("only decoding, samples a second", decoded / decoding),
        Figure("checked, stored and rolled up, samples a second", rate),
        Figure("to only decoding", rate / (decoded / decoding), "x", at_least=0.15),
    ]


async def under_alarms(bench, rounds):
    """Each series has a sample a second. Half the alarms want a percentile."""
    bench.tidelog.apply("\n---\n".join(map(alarm, range(ALARM_COUNT))))
    decode, readings, delays, peak = codec.decoder(AlarmReading), Counter(), [], 0

    async def hear(data):
        reading = decode(data)
        if start + 10 <= reading.time <= start + ALARM_SECONDS:
            readings[reading.time] += any(p.start == reading.time - 10 for p in reading.datapoints)
            delays.append(time.time() - reading.time)

    async def watch_memory():
        nonlocal peak
        while True:
            peak = max(peak, sum(bench.processes[n].memory_info().rss for n in (METRICS, ALARMS)))
            await asyncio.sleep(0.05)

    start, before = time.time(), bench.cpu_seconds(METRICS, ALARMS)
    watching = asyncio.create_task(watch_memory())
    async with bench.backend.bus.serve(subjects.inbox(ALARMS), hear):
        seconds = await bench.send_steadily((next(rounds) for _ in range(ALARM_SECONDS + 3)), 1)
    watching.cancel()
    due = (int(start + ALARM_SECONDS) // 10 - int(start + 10) // 10) * ALARM_COUNT
    used = (bench.cpu_seconds(METRICS, ALARMS) - before) / seconds
    return [
        Figure("1,000 alarms: metrics and alarms services' CPU", used, "cores", at_most=1),
        Figure("1,000 alarms: their peak resident memory", peak / 1e6, "MB", at_most=300),
        Figure(
            "1,000 alarms: readings missing, or lacking data", due - readings.total(), at_most=0
        ),
        Figure(
            "1,000 alarms: latest reading, after its period's end", max(delays), "s", at_most=10
        ),
    ]


async def singly(bench, samples):
    """Tidelog's own samples are accepted too, so these are counted from what was stored."""
    messages = cycle(
        [msgspec.json.encode(each | {"name": "single", "dimensions": {}}) for each in samples]
    )
    ticks, total = 100 * SINGLES_SECONDS, SINGLES_A_SECOND * SINGLES_SECONDS
    rounds = ([next(messages) for _ in range(total // ticks)] for _ in range(ticks))
    before = bench.cpu_seconds(METRICS)
    seconds = await bench.send_steadily(rounds, 0.01)

    def stored():
        words = ("describe", "metric", "single", "--metric-namespace=shop", "--period=1m")
        return bench.tidelog.json(*words)["datapoints"]

    lost = total - sum(point["sampleCount"] for point in await eventually(stored, timeout=60))
    return [
        Figure("single samples, sent a second", total / seconds, at_least=0.99 * SINGLES_A_SECOND),
        Figure("single samples, lost", lost, at_most=0),
        Figure("single samples, CPU", (bench.cpu_seconds(METRICS) - before) / seconds, "cores"),
    ]


def measure():
    generator = random.Random(1)
    samples = [one_round(generator) for _ in range(20)]
    rounds = cycle([batched(each) for each in samples])

    async def run(tidelog, part, given):
        async with connect(tidelog.env["TIDELOG_NATS_URL"], name="benchmark") as connection:
            return await part(Bench(tidelog, await nats_backend(connection)), given)

    for part, given in ((in_batches, rounds), (under_alarms, rounds), (singly, samples[0])):
        with running_tidelog() as tidelog:
            yield from asyncio.run(run(tidelog, part, given))
