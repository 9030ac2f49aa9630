"""The example's workers, as processes, on a real Redis that the source reaches by its Service."""

from pathlib import Path

import pytest

from tests.support.redis_server import redis_program
from tests.support.waiting import wait_for
from tidelog.local.home.ports import pick_port

pytestmark = pytest.mark.long

EXAMPLE = Path(__file__).parents[2] / "examples/redis-workers.yaml"


def test_workers_go_0_4_0_and_a_redis_that_is_down_is_not_empty(tidelog, haproxy_program):
    def redis(command):
        script = f"redis-cli -h $HOST -p $PORT {command}"
        return tidelog.run("exec", "deploy/redis", "--", "sh", "-c", script).stdout.strip()

    def ready():
        return tidelog.json("get", "deploy", "worker")["status"].get("readyReplicas", 0)

    def describe(name):
        return tidelog.run("describe", name).stdout

    redis_program()
    tidelog.apply(EXAMPLE.read_text().replace("6379", str(pick_port())))
    wait_for(lambda: "1 sample" in describe("metricsource/jobs"), timeout=60)
    assert ready() == 0

    redis("rpush jobs $(seq 120)")
    wait_for(lambda: ready() == 4, timeout=60)
    wait_for(lambda: ready() == 0, timeout=60)
    assert redis("llen jobs") == "0"

    # The last value is 0, and it must not stand in for the queue that cannot be read.
    tidelog.run("scale", "deploy/redis", "--replicas", "0")
    cause = "polling MetricSource/jobs failed"
    wait_for(lambda: cause in describe("hpa/worker"), timeout=60)
    wait_for(lambda: cause in tidelog.run("why", "deploy/worker", check=False).stdout, timeout=60)
    assert "poll had trouble" in tidelog.run("why", "metricsource/jobs", check=False).stdout
