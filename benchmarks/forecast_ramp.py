"""Real processes that are slow to start, under a rising load: a forecast beside an HPA.

Two Deployments get the same requests, from one pod's worth to seven in 90 s. A pod bears 10 a
second and takes 15 s to start. The HPA aims at 80% of that. The forecast has no history, so what
puts it ahead here is its first margin, and it pays for that in pods.
"""

import json
import time
from concurrent.futures import ThreadPoolExecutor
from math import ceil
from statistics import median

from benchmarks.common import Figure, running_tidelog
from tests.support.manifests import resource
from tests.support.scaled_app import APP, COMMAND, deploy, fetch
from tests.support.waiting import wait_for

CAPACITY, START_SECONDS, RAMP_SECONDS, MOST_NEEDED = 10, 15, 90, 7
SLOW = [*COMMAND[:-1], f"import time; time.sleep({START_SECONDS})\n{APP}"]
PROBE = {"httpGet": {"path": "/", "port": 80}, "periodSeconds": 1}
TARGET = {"type": "AverageValue", "averageValue": 0.8 * CAPACITY}
METRIC = {"type": "Pods", "pods": {"metric": {"name": "requests_per_second"}, "target": TARGET}}
FORECAST = {
    "target": {"kind": "Deployment", "name": "ahead"},
    "maxReplicas": 20,
    "forecastConfiguration": {"metric": "requests_per_second", "podCapacity": CAPACITY},
}
SECONDS = START_SECONDS + 5 + RAMP_SECONDS + START_SECONDS + 5
"""The ramp has a flat stretch on either side."""


def rate_at(seconds):
    done = min(max(seconds - START_SECONDS - 5, 0) / RAMP_SECONDS, 1)
    return 0.95 * CAPACITY * (1 + (MOST_NEEDED - 1) * done)


def send_requests(address, start):
    due = 0
    while due < SECONDS:
        time.sleep(max(0, start + due - time.monotonic()))
        fetch(address)
        due += 1 / rate_at(due)


def ready_pods(tidelog):
    items = tidelog.json("get", "deploy")["items"]
    return {each["metadata"]["name"]: each["status"].get("readyReplicas", 0) for each in items}


def measure():
    with running_tidelog() as tidelog, ThreadPoolExecutor() as pool:
        addresses = [
            deploy(tidelog, name, command=SLOW, probe=PROBE, metrics=[METRIC], maxReplicas=20)
            for name in ("ahead", "behind")
        ]
        tidelog.run("delete", "hpa/ahead")
        wait_for(lambda: all(ready_pods(tidelog).values()))
        tidelog.apply(json.dumps(resource("ScalingPolicy", "ahead", spec=FORECAST)))
        start, seen = time.monotonic(), []
        senders = [pool.submit(send_requests, address, start) for address in addresses]
        while not all(sender.done() for sender in senders):
            seen.append((ready_pods(tidelog), time.monotonic() - start))
            time.sleep(0.5)

    def first_with(name, pods):
        return next((at for ready, at in seen if ready[name] >= pods), SECONDS)

    leads = [first_with("behind", n) - first_with("ahead", n) for n in range(2, MOST_NEEDED + 1)]
    yield Figure("each pod that is needed is ready before the HPA's, median", median(leads), "s")
    yield Figure("the least of those leads", min(leads), "s", at_least=0.5)
    for name, words in (("ahead", "the forecast"), ("behind", "the HPA")):
        short = sum(ready[name] < ceil(rate_at(at) / CAPACITY) for ready, at in seen)
        yield Figure(f"time short of pods under {words}", 100 * short / len(seen), "%")
    ahead, behind = (sum(ready[name] for ready, _ in seen) for name in ("ahead", "behind"))
    yield Figure("pods ready on average, over the HPA's", ahead / behind)
