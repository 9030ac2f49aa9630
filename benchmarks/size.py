"""The cost of many pods: a scale request's latency, and idle CPU with real pods.

Two Tidelogs, one ten times as full, take scale requests in turn. Their pods wait for a host. The
CPU at rest is that of NATS, the services and each pod's wrapper, while `sleep` runs as every pod.
"""

import tempfile
import time
from contextlib import contextmanager
from functools import partial
from statistics import median

import psutil

from benchmarks.common import Figure
from benchmarks.planes import TidelogPlane, replica_set
from tests.support.waiting import wait_for

GROUPS = (100, 1000)
PODS_A_GROUP = 10
SCALES = 100
IDLE_PODS = 60
IDLE_SECONDS = 20


@contextmanager
def holding(groups):
    with tempfile.TemporaryDirectory() as directory, TidelogPlane(directory) as plane:
        for number in range(groups):
            plane.seconds_to_record(
                PODS_A_GROUP, partial(plane.create, f"web-{number}", PODS_A_GROUP)
            )
        yield plane


def scale_requests():
    with holding(GROUPS[0]) as small, holding(GROUPS[1]) as large:
        times = {small: [], large: []}
        for number in range(SCALES):
            for plane, own in times.items():
                time.sleep(0.03)
                grow = partial(plane.scale, f"web-{number}", PODS_A_GROUP + 1)
                own.append(1000 * plane.seconds_to_record(1, grow))
    medians = [median(own) for own in times.values()]
    for groups, figure in zip(GROUPS, medians, strict=True):
        among = f"{groups * PODS_A_GROUP:,} pods in {groups:,} groups"
        yield Figure(f"A scale request among {among}, p50", figure, "ms")
    yield Figure("The larger over the smaller", medians[1] / medians[0], "x", at_most=1.5)


def rest():
    sleepers = replica_set("sleepers", IDLE_PODS)
    sleepers["spec"]["template"]["spec"] = {
        "containers": [{"name": "app", "command": ["sleep", "600"]}]
    }
    with holding(0) as plane:
        plane.request("POST", "/api/v1/apply", sleepers)
        status = partial(plane.tidelog.json, "get", "rs", "sleepers")
        wait_for(lambda: status()["status"].get("readyReplicas") == IDLE_PODS, 120)
        pods = plane.tidelog.json("get", "pods")["items"]
        wrappers = [psutil.Process(pod["status"]["pid"]).parent() for pod in pods]
        processes = {*plane.processes(), *wrappers}

        def used():
            return sum(sum(each.cpu_times()[:2]) for each in processes)

        time.sleep(3)
        before = used()
        time.sleep(IDLE_SECONDS)
        share = 100 * (used() - before) / IDLE_SECONDS
    yield Figure(f"CPU at rest with {IDLE_PODS} pods, of a core", share, "%", at_most=5)


def measure():
    yield from scale_requests()
    yield from rest()
