"""A long log: what the real rules decide as 40 groups grow and shrink, ten events to a commit."""

import asyncio
import atexit
import json
import os
import shutil
import subprocess
import tempfile
import time
from contextlib import contextmanager
from functools import cache
from itertools import count
from pathlib import Path

from benchmarks.common import seconds_until
from tests.support import documents
from tests.support.tidelog import Tidelog
from tidelog.local.home.ports import pick_port
from tidelog.local.programs.lookup import find_nats_server
from tidelog.services.replay.verify import RULES
from tidelog.services.replay.virtual.harness import ROOMY_HOST
from tidelog.shared.backend import subjects
from tidelog.shared.backend.connection import connect
from tidelog.shared.backend.jetstream import nats_backend
from tidelog.shared.model.compute.pod import ContainerStatus, Pod
from tidelog.shared.model.fold import fold
from tidelog.shared.model.log.commit import Commit, seal, unseal
from tidelog.shared.model.log.host_reports import HostReport, ObservedPod, PodReport
from tidelog.shared.model.log.inputs import Apply, Reconcile, Scale
from tidelog.shared.model.workloads.group import Group, Resize
from tidelog.shared.model.world import Head, World
from tidelog.shared.runtime.health import ask_health
from tidelog.shared.version import VERSION

GROUPS = 40
SIZES = (30, 21)
AGENT = subjects.agent("bench")


class LogBuilder:
    """Builds a log by calling the real rules directly on one world, with no runtime or NATS."""

    def __init__(self):
        self.world, self.now, self.ids = World(), time.time() - 30 * 86400, count(1)
        self.events, self.records, self.first_deleted = 0, [], None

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
        while True:
            pods = self.world.children(Pod, group.uid)
            moving = {pod.uid: self.pod_report(pod) for pod in pods if pod.stop or not pod.ready}
            self.decide(AGENT, PodReport(moving))
            if not self.decide("group-manager", Reconcile(group.uid)):
                return

    def pod_report(self, pod):
        if pod.stop:
            self.first_deleted = self.first_deleted or pod.name
            return ObservedPod(phase="Running", containers=pod.status.containers, stopped=True)
        running = ContainerStatus(started=self.now, running=True, pid=next(self.ids))
        return ObservedPod(phase="Running", containers={"app": running}, ready=True)

    def build(self, events):
        self.decide(AGENT, HostReport("bench", ROOMY_HOST))
        for name in (f"web-{number}" for number in range(GROUPS)):
            runs = documents.template(labels={"app": name})
            self.command("registry", Apply, (documents.replica_set(0, name, runs, {"app": name}),))
        # In whole rounds, so that a log of any length ends with the same number of pods.
        while self.events < events:
            for size in SIZES:
                for group in self.world.all(Group):
                    self.resize(group, size)


@contextmanager
def running(process):
    with process:
        try:
            yield
        finally:
            process.terminate()


async def store(records, directory):
    port, user = pick_port(), {"user": "bench", "password": "bench"}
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


async def on_nats(url, action):
    async with connect(url, name="bench") as connection:
        backend = await nats_backend(connection)
        start = time.perf_counter()
        return await action(backend), time.perf_counter() - start


async def gateway_is_ready(backend):
    async with asyncio.timeout(300):
        while not (await ask_health(backend.bus, "gateway")).ready:  # noqa: ASYNC110
            await asyncio.sleep(0.01)


@cache
def _build_once(events):
    """Cached across benchmarks, since a million events take over a minute to generate."""
    built, directory = LogBuilder(), Path(tempfile.mkdtemp(prefix="tidelog-bench-"))
    atexit.register(shutil.rmtree, directory)
    built.build(events)
    asyncio.run(store(built.records, directory))
    built.records.clear()
    return built, directory


@contextmanager
def stored(events):
    """Yield a LogBuilder with at least this many events, and a new home that holds its log."""
    built, directory = _build_once(events)
    with tempfile.TemporaryDirectory(prefix="tidelog-bench-") as home:
        shutil.copytree(directory, Path(home, "nats"))
        os.sync()  # Or the copy would be written out in the middle of a measurement.
        yield built, Tidelog(home)


@contextmanager
def run_alone(tidelog, service):
    """Run one service, or NATS, by itself."""
    with running(tidelog.popen("run", service, stderr=subprocess.DEVNULL)):
        if service == "nats":
            seconds_until((tidelog.home / "nats/nats.conf").exists)
        yield
