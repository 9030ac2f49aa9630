"""A published metric starts and stops real processes, through separate services and one log."""

import json
import os
import random
import signal
import sys
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import count
from threading import Event
from urllib.request import urlopen

import psutil
import pytest

from tests.support.paths import ROOT
from tests.support.publisher import publishing
from tests.support.waiting import wait_for
from tidelog.local.home.folder import NATS, Home
from tidelog.shared.config import SERVICES

EXAMPLE = (ROOT / "examples/queue-workers.yaml").read_text()
SERVER = '[python3, -m, http.server, "$(PORT)", --bind, "$(HOST)"]'


def running(command, text=EXAMPLE):
    assert SERVER in text
    return text.replace(SERVER, json.dumps(command))


def events(tidelog, *args):
    return [
        json.loads(line) for line in tidelog.run("log", *args, "-o", "json").stdout.splitlines()
    ]


def sizes(tidelog):
    return [event["new"]["desired"] for event in events(tidelog, "--type", "Scaled")]


def wait_for_pods(tidelog, number, timeout=30):
    def ready_pods():
        pods = tidelog.json("get", "pods")["items"]
        assert [pod["status"]["ready"] for pod in pods] == [True] * number
        return pods

    return wait_for(ready_pods, timeout)


def test_samples_take_a_group_up_and_down_and_a_restart_forgets_nothing(tidelog):
    tidelog.apply(EXAMPLE)
    with publishing(tidelog.env["TIDELOG_METRICS_URL"]) as queue:
        queue.value = 95
        pods = wait_for_pods(tidelog, 5)
        for pod in pods:
            with urlopen(f"http://{pod['status']['address']}") as response:
                assert response.status == 200
        queue.value = 5
        [survivor] = wait_for_pods(tidelog, 1)
    assert sizes(tidelog) == [2, 3, 4, 5, 3, 1]
    alive = [pod["status"]["pid"] for pod in pods if psutil.pid_exists(pod["status"]["pid"])]
    assert alive == [survivor["status"]["pid"]]
    chain = tidelog.json("why", "asg/workers")["chain"]
    assert [event["resource"] for event in chain[-2:]] == ["Alarm/queue-quiet"] * 2

    history = events(tidelog)
    tidelog.down()
    assert not psutil.pid_exists(survivor["status"]["pid"])
    tidelog.up()
    assert events(tidelog)[: len(history)] == history
    [back] = wait_for_pods(tidelog, 1)
    assert back["metadata"]["uid"] == survivor["metadata"]["uid"]


@pytest.mark.long
def test_a_group_scales_on_its_real_cpu(tidelog, tmp_path):
    busy = tmp_path / "busy"
    program = f"import os, time\nwhile True: os.path.exists({str(busy)!r}) or time.sleep(0.1)"
    tidelog.apply(
        running([sys.executable, "-c", program])
        .replace("          ports: [{containerPort: 8000}]\n", "")
        .replace("namespace: shop", "namespace: AWS/EC2")
        .replace(
            "Name: QueueDepth",
            "Name: CPUUtilization\n  dimensions: {AutoScalingGroupName: workers}",
        )
        .replace("maxSize: 5", "maxSize: 2")
        .replace("threshold: 80", "threshold: 10")
        .replace("threshold: 40", "threshold: 5")
    )
    wait_for(lambda: tidelog.json("get", "alarm", "queue-quiet")["status"]["state"] == "ALARM")
    busy.touch()
    wait_for_pods(tidelog, 2)
    busy.unlink()
    wait_for_pods(tidelog, 1)
    assert sizes(tidelog)[:2] == [2, 1]


@pytest.mark.long
@pytest.mark.timeout(240)
def test_kills_at_any_moment_lose_no_acknowledged_command_and_start_no_pod_twice(tidelog, tmp_path):
    starts, calm, home = tmp_path / "starts", Event(), Home.open(tidelog.home)
    seed = int(os.environ.get("TIDELOG_TEST_SEED", "1"))

    def kill_each_in_turn():
        dice, killed = random.Random(seed), Counter()
        while not calm.is_set() or len(killed) <= len(SERVICES):
            for name in dice.sample([NATS, *SERVICES], k=len(SERVICES) + 1):
                calm.wait(dice.uniform(0.1, 1.2))
                if pid := home.pid(name):
                    with suppress(ProcessLookupError):
                        os.kill(pid, signal.SIGKILL)
                        killed[name] += 1

    def keep_commanding():
        acknowledged = set()
        for name in (f"note-{number}" for number in count()):
            manifest = f"{{apiVersion: v1, kind: ConfigMap, metadata: {{name: {name}}}}}"
            done = tidelog.run("apply", "-f", "-", input=manifest, check=False)
            if done.returncode == 0:
                # "unchanged" would mean that a repeat did not get the first answer.
                assert done.stdout == f"configmap/{name} created\n"
                acknowledged.add(name)
            if calm.is_set():
                return acknowledged
        raise AssertionError

    script = (
        f'echo "$POD_DIR $$$$" >> {starts}; exec {sys.executable} -m http.server -b $HOST $PORT'
    )
    tidelog.apply(running(["sh", "-c", script]))
    with publishing(tidelog.env["TIDELOG_METRICS_URL"]) as queue, ThreadPoolExecutor() as threads:
        killer, commander = threads.submit(kill_each_in_turn), threads.submit(keep_commanding)
        try:
            queue.value = 95
            wait_for_pods(tidelog, 5, timeout=100)
            queue.value = 5
            wait_for_pods(tidelog, 1, timeout=100)
        finally:
            calm.set()
        killer.result()
    wait_for(lambda: tidelog.run("status"))

    kept = {item["metadata"]["name"] for item in tidelog.json("get", "configmaps")["items"]}
    assert set() < commander.result() <= kept
    assert sizes(tidelog) == [2, 3, 4, 5, 3, 1]
    started = [line.rsplit(" ", 1) for line in starts.read_text().splitlines()]
    assert sorted(Counter(pod for pod, _ in started).values()) == [1] * 5
    [survivor] = wait_for_pods(tidelog, 1)
    assert [int(pid) for _, pid in started if psutil.pid_exists(int(pid))] == [
        survivor["status"]["pid"]
    ]
