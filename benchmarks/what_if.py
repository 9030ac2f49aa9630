"""How far what-if's pod-hours are from those of a real second run under the same load.

Deployments with different targets get the same wave of requests, at the same time. What-if is then
asked to give the first of each pair the target of the second, and knows only the first's history.
"""

import json
import time
from concurrent.futures import ThreadPoolExecutor

from benchmarks.common import Figure, running_tidelog
from tests.support.manifests import hpa
from tests.support.scaled_app import deploy, fetch
from tests.support.waiting import wait_for

WAVE = ((8, 0.2), (15, 0.6), (15, 1.0), (15, 0.4), (12, 0.8), (20, 0.1))
"""Seconds, and the share of the peak rate."""
BEHAVIOR = {"scaleDown": {"stabilizationWindowSeconds": 8}}


def on_cpu(percent):
    target = {"type": "Utilization", "averageUtilization": percent}
    return {"type": "Resource", "resource": {"name": "cpu", "target": target}}


def on_requests(rate):
    target = {"type": "AverageValue", "averageValue": rate}
    return {"type": "Pods", "pods": {"metric": {"name": "requests_per_second"}, "target": target}}


PAIRS = {
    # A request to /work takes 20 ms of CPU, and a pod asks for 100m. All of them together fit on
    # two cores, or a proposal would find no room beside its own second run.
    "cpu": ("/work", 12, on_cpu(90), on_cpu(55)),
    "requests": ("/", 60, on_requests(17), on_requests(33)),
}


def send_wave(address, path, peak):
    """By the clock, however slowly the answers come."""
    with ThreadPoolExecutor(16) as pool:
        due = time.perf_counter()
        for seconds, share in WAVE:
            for _ in range(round(seconds * peak * share)):
                due += 1 / (peak * share)
                time.sleep(max(0, due - time.perf_counter()))
                pool.submit(fetch, address, path)


def autoscaler(metric):
    return {"metrics": [metric], "behavior": BEHAVIOR, "maxReplicas": 10}


def what_if(tidelog, name, metric, since, until):
    spec = hpa(scaleTargetRef={"kind": "Deployment", "name": name}, **autoscaler(metric))
    text = json.dumps(spec | {"metadata": {"name": name}})
    window = ("--since", since, "--until", until)
    return json.loads(tidelog.run("what-if", "-f", "-", *window, "-o", "json", input=text).stdout)


def pod_hours(outcome, name):
    [course] = [each for each in outcome["targets"] if each["target"] == f"Deployment/{name}"]
    return course["summary"]["podHours"]


def activities(outcome, name):
    """With their times, to the millisecond, and their reasons."""
    return [each for each in outcome["activities"] if each["target"] == f"Deployment/{name}"]


def now():
    return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime())


def measure():
    with running_tidelog() as tidelog:
        loads = [
            (deploy(tidelog, f"{what}-{run}", **autoscaler(metric)), path, peak)
            for what, (path, peak, *metrics) in PAIRS.items()
            for run, metric in enumerate(metrics, 1)
        ]
        wait_for(lambda: "<unknown>" not in tidelog.run("get", "hpa").stdout)
        since = now()
        with ThreadPoolExecutor(len(loads)) as pool:
            list(pool.map(lambda load: send_wave(*load), loads))
        until = now()
        for what, (_, _, recorded, changed) in PAIRS.items():
            first, second = f"{what}-1", f"{what}-2"
            same = what_if(tidelog, first, recorded, since, until)
            real, again = (activities(same[side], first) for side in ("actual", "proposed"))
            yield Figure(f"{what}: recorded scaling actions", len(real), at_least=3)
            yield Figure(f"{what}: unchanged files give the same", int(real == again), at_least=1)
            result = what_if(tidelog, first, changed, since, until)
            before, truth = (pod_hours(result["actual"], name) for name in (first, second))
            yield Figure(f"{what}: the real change in pod-hours", 100 * (truth / before - 1), "%")
            error = 100 * abs(pod_hours(result["proposed"], first) / truth - 1)
            yield Figure(f"{what}: what-if's error in pod-hours", error, "%", at_most=10)
