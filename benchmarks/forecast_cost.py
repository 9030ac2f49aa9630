"""What 200 forecasts add to the metrics service's CPU and memory.

Each is of the CPU of a Deployment with one real process, and first learns from a day of history.
The service is measured with the pods alone, and then with the policies. Each span holds the turn
of a minute, at which every model learns.
"""

import asyncio
import json
import random
import time

import psutil

from benchmarks.common import Figure, running_tidelog, seconds_until
from tests.support.manifests import resource
from tidelog.shared.backend import subjects
from tidelog.shared.backend.connection import connect
from tidelog.shared.config import METRICS
from tidelog.shared.messages.forecast_series import LOAD_NAME

NAMES = [f"web-{n}" for n in range(200)]
SECONDS, HISTORY_MINUTES = 60, 1440


def deployment(name):
    labels, container = {"app": name}, {"name": "app", "command": ["sleep", "3600"]}
    template = {"metadata": {"labels": labels}, "spec": {"containers": [container]}}
    return resource(
        "Deployment", name, spec={"selector": {"matchLabels": labels}, "template": template}
    )


def policy(name):
    spec = {
        "target": {"kind": "Deployment", "name": name},
        "maxReplicas": 1,
        "forecastConfiguration": {"metric": "cpu", "podCapacity": "500m"},
    }
    return resource("ScalingPolicy", name, spec=spec)


async def publish_history(url):
    chance, now = random.Random(1), time.time()
    async with connect(url, name="benchmark") as connection:
        for minutes_ago in range(HISTORY_MINUTES, 0, -1):
            samples = [
                {
                    "namespace": "tidelog",
                    "name": LOAD_NAME,
                    "dimensions": {"workload": f"Deployment/{name}", "metric": "cpu"},
                    "value": chance.random(),
                    "time": now - 60 * minutes_ago,
                }
                for name in NAMES
            ]
            await connection.client.publish(
                f"{subjects.SAMPLES}.history", json.dumps(samples).encode()
            )
            await asyncio.sleep(0.01)


def cpu_seconds(process):
    return sum(process.cpu_times()[:2])


def cost(process):
    """Percent of a core, and MiB."""
    before, start = cpu_seconds(process), time.monotonic()
    time.sleep(SECONDS)
    share = (cpu_seconds(process) - before) / (time.monotonic() - start)
    return 100 * share, process.memory_info().rss / 2**20


def metrics_service(tidelog):
    return psutil.Process(tidelog.pids()[METRICS])


def have_learned(tidelog):
    time.sleep(1)
    working = [each["status"]["working"] for each in tidelog.json("get", "policy")["items"]]
    forecasts = [steps[0].get("forecast", {}) if steps else {} for steps in working]
    return all(forecast.get("minutes", 0) >= HISTORY_MINUTES for forecast in forecasts)


def restarted(tidelog):
    """A new process, which holds no memory from taking in the history."""
    old = metrics_service(tidelog)
    old.terminate()
    seconds_until(lambda: not old.is_running())
    seconds_until(lambda: not tidelog.run("status", check=False).returncode, 120)
    return metrics_service(tidelog)


def measure():
    with running_tidelog() as tidelog:
        asyncio.run(publish_history(tidelog.env["TIDELOG_NATS_URL"]))
        tidelog.apply(json.dumps(list(map(deployment, NAMES))))
        time.sleep(SECONDS)  # By then the pods run, and the history is in rollups.
        service = restarted(tidelog)
        alone = cost(service)
        before = cpu_seconds(service)
        tidelog.apply(json.dumps(list(map(policy, NAMES))))
        seconds_until(lambda: have_learned(tidelog), 300)
        learning = cpu_seconds(service) - before
        forecasting = cost(service)
    yield Figure("the metrics service with 200 pods alone", alone[0], "% CPU")
    yield Figure("what 200 forecasts add", forecasting[0] - alone[0], "% CPU", at_most=5)
    yield Figure("the memory that they add", forecasting[1] - alone[1], "MiB", at_most=50)
    yield Figure("its CPU time until all have learned a day of history", learning, "s")
