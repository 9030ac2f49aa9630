"""Real agents on machines of their own, joined by the command that the first host prints."""

import shlex
import sys
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.waiting import wait_for

SIZE = 6
POD = ["sleep", "600"]
TIMEOUT = """
apiVersion: tidelog/v1
kind: Settings
metadata: {{name: tidelog}}
spec: {{hostTimeout: {}}}
"""
MANIFEST = f"""
apiVersion: v1
kind: Secret
metadata: {{name: words}}
stringData: {{GREETING: hello}}
---
apiVersion: apps/v1
kind: ReplicaSet
metadata: {{name: workers}}
spec:
  replicas: {SIZE}
  selector: {{matchLabels: {{app: worker}}}}
  template:
    metadata: {{labels: {{app: worker}}}}
    spec:
      nodeSelector: {{role: worker}}
      containers:
        - name: app
          command: [sh, -c, 'echo "$GREETING from $HOST"; exec sleep 600']
          envFrom: [{{secretRef: {{name: words}}}}]
"""
OPEN_PORTS = """
import psutil
listening = (c.laddr for c in psutil.net_connections("tcp") if c.status == "LISTEN")
print(*(f"{ip}:{port}" for ip, port in listening if ip != "127.0.0.1"))
"""


@pytest.mark.long
@pytest.mark.timeout(300)
def test_a_group_keeps_its_size_as_hosts_die_are_cut_off_return_and_are_drained(network):
    first, *workers = map(network.add, ("first", "steady", "killed", "cut"))
    steady, killed, cut = workers

    def pods():
        return first.json("get", "pods")["items"]

    def settled(**expected):
        """The log and the machines agree on exactly these pods."""
        listed = pods()
        assert all(pod["status"]["ready"] for pod in listed)
        assert Counter(pod["spec"]["nodeName"] for pod in listed) == expected
        return all(running(machine) == expected.get(machine.name, 0) for machine in alive)

    def running(machine):
        return machine.processes().count(POD)

    first.up("--one-process", "--address", first.address)
    invitation = first.json("invite")
    assert first.output(sys.executable, "-c", OPEN_PORTS).split() == [invitation["server"]]
    _, *join = shlex.split(invitation["command"])
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda machine: machine.run(*join, "--label", "role=worker"), workers))
    first.apply(MANIFEST)
    alive = workers
    wait_for(lambda: settled(steady=2, killed=2, cut=2))

    first.apply(TIMEOUT.format("4s"))
    network.cut_off(cut)
    network.cut_off(killed)
    killed.power_off()
    alive = [steady]
    wait_for(lambda: settled(steady=SIZE))
    assert running(cut) == 2
    first.apply(TIMEOUT.format("30s"))

    name = pods()[0]["metadata"]["name"]
    assert first.run("logs", name).stdout == f"hello from {steady.address}\n"
    assert first.run("exec", name, "--", "uname", "-n").stdout == "steady\n"
    assert "not ready: agent.cut, agent.killed." in first.run("status", check=False).stderr
    assert "not reachable" in cut.run("status", check=False).stdout

    # Only its own pings tell the agent that the connection is dead, and that it needs a new one.
    wait_for(lambda: "trouble with NATS" in (cut.home / "tidelog.log").read_text())
    network.connect(cut)
    alive = [steady, cut]
    wait_for(lambda: first.json("get", "host", "cut")["status"]["ready"] and settled(steady=SIZE))
    assert wait_for(lambda: cut.json("status"))["services"]["agent"]["restarts"] == 0

    first.run("drain", "steady")
    wait_for(lambda: settled(cut=SIZE))

    # Neither a dead host nor the first host's own absence holds up `up`, or disturbs a pod.
    before = {pod["status"]["pid"] for pod in pods()}
    first.down("--keep-pods")
    first.up("--one-process")
    cut.down("--keep-pods")
    cut.up()
    assert settled(cut=SIZE)
    assert {pod["status"]["pid"] for pod in pods()} == before

    for machine in (cut, steady, first):
        machine.down()
        wait_for(lambda machine=machine: machine.processes() == [])
    assert "Violation" not in (first.home / "nats/nats.log").read_text(), "an agent was hindered"
