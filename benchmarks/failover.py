"""How long a cluster decides nothing, after the node that leads the log loses power.

Each node is a set of namespaces, so this needs Linux and root. The node's packets vanish before its
processes die, so no connection is closed. The clock stops when a survivor has taken an apply all
the way to a recorded pod, and a copy of every service acts again.
"""

import statistics
import tempfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from pathlib import Path

from benchmarks.common import Figure, seconds_until
from tests.support.cluster import Cluster
from tests.support.load import Commands, api, apply, notes
from tests.support.network import Network, obstacle
from tidelog.cli.terminal import Failure
from tidelog.shared.config import SERVICES

ROUNDS = 5

# No host has this label, so its pod is recorded and never started.
DEPLOYMENT = """
apiVersion: apps/v1
kind: Deployment
metadata: {name: NAME}
spec:
  selector: {matchLabels: {app: NAME}}
  template:
    metadata: {labels: {app: NAME}}
    spec:
      nodeSelector: {nowhere: "true"}
      containers: [{name: app, command: [sleep, "600"]}]
"""


def decides(client, name):
    with suppress(Failure):
        apply(client, DEPLOYMENT.replace("NAME", name))
        pods = client.get("resources", {"resource": "pods", "selector": f"app={name}"})["items"]
        services = client.get("status", {})["services"]
        return pods and all(services[service]["ready"] for service in SERVICES)
    return False


def outage(cluster, name, acknowledged):
    leader = cluster.leader()
    survivor = cluster.others(leader)[0]
    client = api(survivor)
    with (
        Commands(client, acknowledged, survivor) as commands,
        ThreadPoolExecutor(initializer=survivor.enter) as there,
    ):
        commands.carry_on()
        cluster.network.cut_off(leader)
        waiting = there.submit(seconds_until, lambda: decides(client, name), 120)
        leader.power_off()
        seconds = waiting.result()
    cluster.network.power_on(leader)
    cluster.start(leader)
    cluster.until_whole()
    return seconds


def measure():
    if reason := obstacle():
        print(f"  Skipped: {reason}.")
        return
    with (
        tempfile.TemporaryDirectory(prefix="tidelog-bench-") as scratch,
        closing(Network(Path(scratch))) as network,
    ):
        cluster, acknowledged = Cluster(network, Path(scratch, "cluster.json")), set()
        cluster.start_all()
        times = [outage(cluster, f"round-{number}", acknowledged) for number in range(ROUNDS)]
        lost = acknowledged - notes(cluster.nodes[0])
    yield Figure(f"Until decisions resume, the median of {ROUNDS}", statistics.median(times), "s")
    yield Figure("The longest", max(times), "s", at_most=15)
    yield Figure(f"Commands lost, of {len(acknowledged)} acknowledged", len(lost), at_most=0)
