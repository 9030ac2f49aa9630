"""`tidelog up` on a log of a million events, beside one of 100,000 with the same live resources.

A gateway has read each before, and so has left snapshots. The two then start in turn, and a time is
from the command to every service being ready.
"""

import asyncio
from contextlib import contextmanager
from statistics import median

from benchmarks.common import Figure, seconds_until
from benchmarks.long_log import Story, gateway_is_ready, on_nats, only, stored
from tidelog.shared.runtime.logs import configure_logging

LENGTHS = (100_000, 1_000_000)
ROUNDS = 5


@contextmanager
def with_snapshots(events):
    story = Story()
    story.tell(events)
    with stored(story) as tidelog:
        with only(tidelog, "nats"), only(tidelog, "gateway"):
            asyncio.run(on_nats(tidelog.env["TIDELOG_NATS_URL"], gateway_is_ready))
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
