"""Replaying, rewinding and explaining a log of a million events.

The log is what the real rules decide as 40 groups grow and shrink, about ten events to a commit.
It is stored with fsync off, and read by a nats-server and a gateway as `up` would run them. The
baseline follows the same stream and decodes each commit, and does nothing with it. A command's
time is from its start to its exit, and is the slowest of several moments across the log.
"""

import asyncio
import json
import subprocess
import tempfile
import time
from contextlib import ExitStack, aclosing, contextmanager
from itertools import count, cycle
from pathlib import Path

from benchmarks.common import Figure, seconds_until
from tests.support import documents
from tests.support.nats import free_port
from tests.support.tidelog import Tidelog
from tidelog.local.programs import find_nats_server
from tidelog.services.replay.harness import ROOMY_HOST
from tidelog.services.replay.verify import RULES
from tidelog.shared.backend import subjects
from tidelog.shared.backend.connection import connect
from tidelog.shared.backend.jetstream import nats_backend
from tidelog.shared.model.commit import Commit, seal, unseal
from tidelog.shared.model.fold import fold
from tidelog.shared.model.inputs import Apply, Look, Scale
from tidelog.shared.model.pods import ContainerStatus, Pod
from tidelog.shared.model.reports import HostReport, PodReport, Sighting
from tidelog.shared.model.workloads import Group, Resize
from tidelog.shared.model.world import Head, World
from tidelog.shared.runtime.health import ask_health
from tidelog.shared.runtime.logs import configure_logging
from tidelog.shared.runtime.replica import Replica
from tidelog.shared.version import VERSION

EVENTS = 1_000_000
GROUPS = 40
SIZES = (30, 17)
MOMENTS = 7
AGENT = subjects.agent("bench")


class Story:
    """The rules, with nothing between them and one world."""

    def __init__(self):
        self.world, self.now, self.ids = World(), time.time() - 30 * 86400, count(1)
        self.events, self.records, self.first_gone = 0, [], None

    def decide(self, writer, given):
        self.now = round(self.now + 1, 3)
        decision = RULES[writer.partition(".")[0]].run(self.world, given, self.now)
        if decision.events:
            head, seen = self.world.heads.get(writer, Head()), self.world.position
            made = (self.now, given, tuple(decision.events), decision.answer)
            commit = Commit(f"{next(self.ids):016x}", VERSION, writer, head.position, seen, *made)
            self.records.append((writer, seal(commit, head.checksum)))
            fold(self.world, unseal(seen + 1, self.records[-1][1]))
            self.events += len(decision.events)
        return decision.events

    def command(self, writer, kind, *fields):
        self.decide(writer, kind(*fields, id=f"{next(self.ids):032x}", who="bench"))

    def resize(self, group, size):
        self.command("group-manager", Scale, group.ref, Resize(size))
        while self.decide("group-manager", Look(group.uid)):
            pods = self.world.children(Pod, group.uid)
            moving = {pod.uid: self.sight(pod) for pod in pods if pod.stop or not pod.ready}
            self.decide(AGENT, PodReport(moving))

    def sight(self, pod):
        if pod.stop:
            self.first_gone = self.first_gone or pod.name
            return Sighting(phase="Running", containers=pod.status.containers, stopped=True)
        running = ContainerStatus(started=self.now, running=True, pid=next(self.ids))
        return Sighting(phase="Running", containers={"app": running}, ready=True)

    def tell(self):
        self.decide(AGENT, HostReport("bench", ROOMY_HOST))
        for name in (f"web-{number}" for number in range(GROUPS)):
            runs = documents.template(labels={"app": name})
            self.command("registry", Apply, (documents.replica_set(0, name, runs, {"app": name}),))
        for size in cycle(SIZES):
            for group in self.world.all(Group):
                self.resize(group, size)
                if self.events >= EVENTS:
                    return


@contextmanager
def running(process):
    with process:
        try:
            yield
        finally:
            process.terminate()


async def store(records, directory):
    port, user = free_port(), {"user": "bench", "password": "bench"}
    settings = {
        "listen": f"127.0.0.1:{port}",
        "jetstream": {"store_dir": str(directory), "max_file_store": 2**50},
        "accounts": {"TIDELOG": {"jetstream": "enabled", "users": [user]}},
    }
    (directory / "unsynced.conf").write_text(json.dumps(settings))
    command = [find_nats_server(), "--config", directory / "unsynced.conf"]
    with running(subprocess.Popen(command, stderr=subprocess.DEVNULL)):  # noqa: ASYNC220
        async with connect(f"nats://bench:bench@127.0.0.1:{port}", name="bench") as connection:
            await nats_backend(connection)
            for position, (writer, data) in enumerate(records, 1):
                waits = position % 500 == 0 or position == len(records)
                await (connection.js if waits else connection.client).publish(
                    subjects.log(writer), data
                )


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


async def on_nats(url, action):
    async with connect(url, name="bench") as connection:
        backend = await nats_backend(connection)
        start = time.perf_counter()
        return await action(backend), time.perf_counter() - start


async def gateway_is_ready(backend):
    async with asyncio.timeout(300):
        while not (await ask_health(backend.bus, "gateway")).ready:  # noqa: ASYNC110
            await asyncio.sleep(0.01)


def measure():
    configure_logging("text", 40)
    story = Story()
    story.tell()
    events, end, first_gone = story.events, story.world.position, story.first_gone
    yield Figure("events", events)
    yield Figure("events to a commit", events / end)
    with tempfile.TemporaryDirectory(prefix="tidelog-bench-") as home, ExitStack() as processes:
        (directory := Path(home, "nats")).mkdir()
        asyncio.run(store(story.records, directory))
        del story
        tidelog, quiet = Tidelog(home), {"stderr": subprocess.DEVNULL}
        processes.enter_context(running(tidelog.popen("run", "nats", **quiet)))
        seconds_until(Path(home, "nats", "nats.conf").exists)
        url = tidelog.env["TIDELOG_NATS_URL"]

        def rate(reader):
            return events / asyncio.run(on_nats(url, lambda backend: reader(backend.log, end)))[1]

        bare, folding = map(
            max, zip(*((rate(decode_only), rate(replay)) for _ in "12"), strict=True)
        )
        yield Figure("following and decoding, the better of two", bare, "ev/s")
        yield Figure("replaying, the better of two", folding, "ev/s")
        yield Figure("replaying, to following and decoding", folding / bare, "x", at_least=0.5)

        with running(tidelog.popen("run", "gateway", **quiet)):
            _, first = asyncio.run(on_nats(url, gateway_is_ready))
        yield Figure("the gateway's start with no snapshot, taking them all", first, "s")
        with running(tidelog.popen("run", "gateway", **quiet)):
            _, again = asyncio.run(on_nats(url, gateway_is_ready))
            yield Figure("the gateway's start from a snapshot", again, "s")
            stock, _ = asyncio.run(on_nats(url, lambda backend: backend.snapshots.stock()))
            yield Figure(f"{len(stock.names)} snapshots", stock.size / 2**20, "MiB")
            yield from commands(tidelog, end, first_gone, stock.names)


def commands(tidelog, end, first_gone, snapshots):
    def slowest(what, runs, **options):
        times = [seconds_until(lambda args=args: tidelog.run(*args, **options)) for args in runs]
        return Figure(what, max(times), "s", at_most=1)

    # Just before a snapshot is as far as can be from the one before it.
    worst = sorted(int(name.partition("-")[0]) - 1 for name in snapshots)[::-1]
    moments = worst[:: len(worst) // MOMENTS][:MOMENTS]
    yield slowest("why", [("why", f"rs/web-{number}") for number in range(MOMENTS)])
    yield slowest("why, of the first pod to go", [("why", f"pod/{first_gone}")])
    yield slowest("why, of a name that never was", [("why", "pod/never")], check=False)
    yield slowest("log, of the first pod to go", [("log", f"pod/{first_gone}")])
    yield slowest("get pods --at", [("get", "pods", "--at", at) for at in moments])
    yield slowest("why --at", [("why", "rs/web-0", "--at", at - 1) for at in moments])
    start = time.perf_counter()
    assert tidelog.json("verify")["commits"] == end
    yield Figure("verify", time.perf_counter() - start, "s")
