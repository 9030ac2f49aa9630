"""From a step in load to a new pod serving, and from a request to a sleeping service's answer.

Each step is on a Deployment of its own, under an HPA with default settings, and starts at another
point of the second. Sleepers have a short scale-down window, which has no part in waking.
"""

import subprocess
import time
from statistics import median

from benchmarks.common import Figure, running_tidelog, seconds_until
from tests.support.scaled_app import COMMAND, REQUESTS, deploy, fetch, fetch_together, is_asleep
from tests.support.waiting import wait_for
from tidelog.local.home.ports import pick_port

ROUNDS = 4
LOADS = {
    # 12 requests of 20 ms are 240% of the request, against a target of 80%.
    "CPU": ("/work", 12, {}),
    "requests": ("/", 30, {"metrics": [REQUESTS]}),
}


def seconds_to_start():
    port = pick_port()
    with subprocess.Popen(COMMAND, env={"HOST": "127.0.0.1", "PORT": str(port)}) as app:
        try:
            return seconds_until(lambda: fetch(f"127.0.0.1:{port}")[0] == 200)
        finally:
            app.kill()


def seconds_to_a_second_pod(address, path, rate):
    start, first, sent = time.perf_counter(), fetch(address)[1], 0
    while (answer := fetch(address, path)) == (200, first) and sent < 30 * rate:
        sent += 1
        time.sleep(max(0, start + sent / rate - time.perf_counter()))
    assert answer[0] == 200
    return time.perf_counter() - start


def steps(tidelog, what, path, rate, autoscaler):
    names = [f"{what.lower()}-{number}" for number in range(ROUNDS)]
    addresses = [deploy(tidelog, name, **autoscaler) for name in names]
    wait_for(lambda: "<unknown>" not in tidelog.run("get", "hpa").stdout)
    for number, (name, address) in enumerate(zip(names, addresses, strict=True)):
        time.sleep((number / ROUNDS - time.time()) % 1)
        yield seconds_to_a_second_pod(address, path, rate)
        tidelog.run("delete", f"hpa/{name}", f"svc/{name}", f"deploy/{name}")


def wakings(tidelog):
    quick = {"scaleDown": {"stabilizationWindowSeconds": 0}}
    address = deploy(tidelog, "sleepy", minReplicas=0, metrics=[REQUESTS], behavior=quick)
    start = median(seconds_to_start() for _ in range(5))
    yield Figure("the app's own start, median", start, "s")

    def fall_asleep():
        wait_for(lambda: tidelog.json("get", "deploy", "sleepy")["spec"]["replicas"] == 0)
        wait_for(lambda: is_asleep(tidelog, "sleepy"))

    times, statuses = [], []
    for _ in range(ROUNDS):
        fall_asleep()
        times.append(seconds_until(lambda: statuses.append(fetch(address)[0]) or True) - start)
    yield Figure("asleep to an answer, less that start, median", median(times), "s")
    yield Figure(f"asleep to an answer, less that start, slowest of {ROUNDS}", max(times), "s", 0.5)
    fall_asleep()
    statuses += fetch_together(address, 100)
    failed = sum(status != 200 for status in statuses)
    yield Figure("failed, of those and of 100 sent together to a sleeper", failed, at_most=0)


def measure():
    with running_tidelog() as tidelog:
        for what, load in LOADS.items():
            times = list(steps(tidelog, what, *load))
            yield Figure(f"a step in {what} to a new pod serving, median", median(times), "s")
            slowest = f"a step in {what} to a new pod serving, slowest of {ROUNDS}"
            yield Figure(slowest, max(times), "s", at_most=4)
        yield from wakings(tidelog)
