"""Whether anything keeps growing through 20 minutes of releases, jobs and churn, with Docker.

One app is released again and again, under 10 requests a second, while others come and go beside
it. A leak raises the floor, so the least of each count in the last five minutes is compared with
the least in the second five. Secret values and pinned images are swept only every ten minutes, so
of those that were there before the first sweep, the second may leave only what kept releases need.
"""

import asyncio
import http.client
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from threading import Event

import psutil

from benchmarks.common import Figure
from benchmarks.soak_work import HOST, Work
from tests.support.docker import clean_up_after, docker, made_by, remove_images
from tests.support.tidelog import Tidelog
from tidelog.local.home.folder import HAPROXY, NATS, SUPERVISOR, Home
from tidelog.local.home.ports import pick_port
from tidelog.services.registry.service import SWEEP_SECONDS
from tidelog.shared.backend.connection import connect
from tidelog.shared.backend.interface import Unavailable
from tidelog.shared.backend.jetstream import VAULT_BUCKET, VAULT_STREAM
from tidelog.shared.config import SERVICES

SECONDS = 2 * SWEEP_SECONDS + 30
SAMPLE_SECONDS = 10
PARTS = (NATS, SUPERVISOR, *SERVICES)
KEPT_RELEASES = 10 + 5
MAY_RISE = {"Descriptors": 10, "Containers": 2, "Networks": 1, "HAProxy workers": 1}
"""Less than one for each round of work, and enough for the rounds' overlap to differ."""


def measure():
    with tempfile.TemporaryDirectory(prefix="tidelog-bench-") as folder:
        tidelog, port = Tidelog(folder), pick_port()
        tidelog.environ |= {"TIDELOG_HTTP_PORT": str(port), "TIDELOG_HTTPS_PORT": str(pick_port())}
        work = Work(tidelog)
        try:
            tidelog.up()
            samples, answers = _soak(Home.open(tidelog.home), work, port)
            yield from _figures(samples)
        finally:
            try:
                tidelog.down()
            finally:
                clean_up_after(tidelog.home / "agent")
                remove_images(f"{work.prefix}-*")
    for what, number in sorted(work.done.items()):
        yield Figure(what.capitalize(), number)
    yield Figure("Commands with an unexpected outcome", len(work.surprises), at_most=0)
    yield Figure("Requests answered", answers.pop(200, 0), at_least=1)
    yield Figure(f"Requests failed {dict(answers) or ''}", answers.total(), at_most=0)


def _soak(home, work, port):
    def repeat(steps):
        for _ in steps:
            if done.is_set():
                return

    start, done, samples, answers = time.monotonic(), Event(), {}, Counter()
    releases = work.releases()
    next(releases)
    with ThreadPoolExecutor() as threads:
        jobs = [threads.submit(repeat, s) for s in (releases, work.churn(), _ask(port, answers))]
        try:
            while max(samples, default=0) < SECONDS:
                time.sleep(SAMPLE_SECONDS)
                with suppress(psutil.NoSuchProcess, Unavailable):
                    samples[time.monotonic() - start] = _sample(home) | {"releases": work.started}
        finally:
            done.set()
    for job in jobs:
        job.result()
    return samples, answers


def _ask(port, answers):
    with closing(http.client.HTTPConnection("127.0.0.1", port, timeout=30)) as connection:
        while True:
            try:
                connection.request("GET", "/", headers={"Host": HOST})
                response = connection.getresponse()
                response.read()
                answers[response.status] += 1
            except (OSError, http.client.HTTPException) as error:
                answers[type(error).__name__] += 1
                connection.close()
            time.sleep(0.1)
            yield


def _sample(home):
    def process(name):
        if not (pid := home.pid(name)):
            raise psutil.NoSuchProcess(0, name)
        return psutil.Process(pid)

    parts = {name: process(name) for name in PARTS}
    pinned = f"localhost/tidelog-pinned-{(home.agent_directory / 'identity').read_text()}"
    return {
        "pids": {(name, part.pid) for name, part in parts.items()},
        **{name: part.memory_info().rss / 2**20 for name, part in parts.items()},
        "Descriptors": sum(part.num_fds() for part in parts.values()),
        "Containers": len(made_by(home.agent_directory)),
        "Networks": len(made_by(home.agent_directory, "network")),
        "HAProxy workers": len(process(HAPROXY).children()),
        "Pinned images": set(docker("images", "--format", "{{.Tag}}", pinned).split()),
        "Secret values": asyncio.run(_secret_references(home)),
    }


async def _secret_references(home):
    async with connect(home.nats_url, name="soak") as connection:
        info = await connection.stream_info(VAULT_STREAM, f"$KV.{VAULT_BUCKET}.values.>")
    return set(info.state.subjects or ())


def _figures(samples):
    def floors(what):
        return (
            min(sample[what] for at, sample in samples.items() if start <= at / SECONDS < end)
            for start, end in ((0.25, 0.5), (0.75, 2))
        )

    for name in PARTS:
        early, late = floors(name)
        yield Figure(f"Memory of {name}: {early:.0f} MiB, then", late / early, "times", at_most=1.1)
    for what, allowed in MAY_RISE.items():
        early, late = floors(what)
        yield Figure(f"{what}: {early}, then", late, at_most=early + allowed)
    # The sweeps' clocks started a little before this one.
    before_sweep = samples[max(at for at in samples if at < SWEEP_SECONDS - 60)]
    needed = min(KEPT_RELEASES, before_sweep["releases"])
    for what in ("Pinned images", "Secret values"):
        early, last = before_sweep[what], samples[max(samples)][what]
        yield Figure(f"{what} after 9 minutes", len(early), at_least=needed + 1)
        yield Figure("  Those of them left at the end", len(early & last), at_most=needed)
    pids = set().union(*(sample["pids"] for sample in samples.values()))
    yield Figure("Parts restarted, which would hide a leak", len(pids) - len(PARTS), at_most=0)
