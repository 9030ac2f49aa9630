"""`tidelog up` on a log of a million events, beside one of 100,000 with as many live resources.

Each has the snapshots that a gateway would have taken, and one more at its very end. Otherwise
chance would decide which has more left to fold, and that work would hide what grows with the log.
The two start in turn, after a clean stop and with the files in the page cache. A time is from the
command to every service being ready. The 840 pods are on a host that is away, and none is run.
"""

import asyncio
from contextlib import contextmanager
from statistics import median

from benchmarks.common import Figure, seconds_until
from benchmarks.long_log import on_nats, run_alone, stored
from tidelog.services.replay.history import History
from tidelog.services.replay.records import entries
from tidelog.services.replay.snapshot_schedule import SnapshotScheduler
from tidelog.shared.model.fold import fold
from tidelog.shared.model.world import World
from tidelog.shared.runtime.logs import configure_logging

LENGTHS = (100_000, 1_000_000)
ROUNDS = 5


async def take_snapshots(backend):
    history = History(world := World())
    scheduler = SnapshotScheduler(backend.snapshots, world, history)
    async for entry in entries(backend.log, 0, await backend.log.end()):
        await scheduler.save_if_due()
        history.record(entry, fold(world, entry))
    await scheduler.save()


@contextmanager
def with_snapshots(events):
    with stored(events) as (_, tidelog):
        with run_alone(tidelog, "nats"):
            asyncio.run(on_nats(tidelog.env["TIDELOG_NATS_URL"], take_snapshots))
        yield tidelog


def seconds_to_start(tidelog):
    try:
        return seconds_until(tidelog.up)
    finally:
        tidelog.down()


def measure():
    configure_logging("text", 40)
    with with_snapshots(LENGTHS[0]) as short, with_snapshots(LENGTHS[1]) as long:
        rounds = [(seconds_to_start(short), seconds_to_start(long)) for _ in range(ROUNDS)]
    medians = [median(times) for times in zip(*rounds, strict=True)]
    for events, seconds in zip(LENGTHS, medians, strict=True):
        yield Figure(f"A restart on {events:,} events, median of {ROUNDS}", seconds, "s")
    yield Figure("The longer over the shorter", medians[1] / medians[0], "x", at_most=1.5)
