"""Replaying, rewinding and explaining a log of a million events.

The log is what the real rules decide as 40 groups grow and shrink, so it is mostly pods being
created and deleted, at about ten events to a commit. It is stored with fsync off, and read by a
nats-server and a gateway as `up` would run them. The baseline follows the same stream and decodes
each commit, and does nothing with it. A command's time is from its start to its exit, and is the
slowest of several moments across the log.
"""

import asyncio
import time
from contextlib import aclosing
from statistics import median

from benchmarks.common import Figure, seconds_until
from benchmarks.long_log import gateway_is_ready, on_nats, run_alone, stored
from tidelog.shared.model.log.commit import unseal
from tidelog.shared.runtime.logs import configure_logging
from tidelog.shared.runtime.replica import Replica

EVENTS = 1_000_000
ROUNDS = 7
MOMENTS = 7


async def decode_only(log, end):
    async with aclosing(log.follow(0)) as batches:
        async for batch in batches:
            for position, data in batch:
                unseal(position, data)
            if position == end:
                return


async def replay(log, end):
    replica = Replica(log)
    following = asyncio.create_task(replica.follow())
    await replica.reach(end)
    following.cancel()
    await asyncio.wait([following])


def measure():
    configure_logging("text", 40)
    with stored(EVENTS) as (built, tidelog), run_alone(tidelog, "nats"):
        events, end, first_deleted = built.events, built.world.position, built.first_deleted
        yield Figure("events", events)
        yield Figure("events to a commit", events / end)
        url = tidelog.env["TIDELOG_NATS_URL"]

        def rate(reader):
            return events / asyncio.run(on_nats(url, lambda backend: reader(backend.log, end)))[1]

        rounds = [(rate(decode_only), rate(replay)) for _ in range(ROUNDS)]
        bare, folding = map(median, zip(*rounds, strict=True))
        yield Figure("following and decoding", bare, "ev/s")
        yield Figure("replaying", folding, "ev/s")
        ratio = median(folding / bare for bare, folding in rounds)
        yield Figure(f"the second over the first, median of {ROUNDS}", ratio, "x", at_least=0.35)

        with run_alone(tidelog, "gateway"):
            _, first = asyncio.run(on_nats(url, gateway_is_ready))
        yield Figure("the gateway's start with no snapshot, taking them all", first, "s")
        with run_alone(tidelog, "gateway"):
            _, again = asyncio.run(on_nats(url, gateway_is_ready))
            yield Figure("the gateway's start from a snapshot", again, "s")
            listing, _ = asyncio.run(on_nats(url, lambda backend: backend.snapshots.listing()))
            yield Figure(f"{len(listing.names)} snapshots", listing.size / 2**20, "MiB")
            yield from commands(tidelog, end, first_deleted, listing.names)


def commands(tidelog, end, first_deleted, snapshots):
    def slowest(what, runs, **options):
        times = [seconds_until(lambda args=args: tidelog.run(*args, **options)) for args in runs]
        return Figure(what, max(times), "s", at_most=1)

    # The position just before a snapshot has the most commits to replay.
    worst = sorted(int(name.partition("-")[0]) - 1 for name in snapshots)[::-1]
    moments = worst[:: len(worst) // MOMENTS][:MOMENTS]
    yield slowest("why", [("why", f"rs/web-{number}") for number in range(MOMENTS)])
    yield slowest("why, of the first pod to go", [("why", f"pod/{first_deleted}")])
    yield slowest("why, of a name that never was", [("why", "pod/never")], check=False)
    yield slowest("log, of the first pod to go", [("log", f"pod/{first_deleted}")])
    yield slowest("get pods --at", [("get", "pods", "--at", at) for at in moments])
    yield slowest("why --at", [("why", "rs/web-0", "--at", at - 1) for at in moments])
    start = time.perf_counter()
    assert tidelog.json("verify")["commits"] == end
    yield Figure("verify", time.perf_counter() - start, "s")
