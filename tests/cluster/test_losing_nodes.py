"""Three real nodes and a further host, each on a machine of its own."""

import shlex
import shutil

import pytest

from tests.support.cluster import Cluster
from tests.support.load import Commands, Requests, api, notes, web
from tests.support.waiting import wait_for
from tidelog.shared.config import SERVICES

pytestmark = [pytest.mark.long, pytest.mark.timeout(900)]

PORT = 8080
STREAMS = {
    *(
        f"TIDELOG_{name}"
        for name in ("LOG", "SNAPSHOTS", "INTAKE", "OWN_INTAKE", "SAMPLES", "ROLLUPS")
    ),
    "KV_tidelog-secrets",
}
READER = """
apiVersion: v1
kind: Pod
metadata: {name: reader}
spec:
  containers:
    - name: app
      command: [sh, -c, 'echo "$word"; exec sleep 600']
      envFrom: [{secretRef: {name: words}}]
"""


def release(node, version):
    """It takes the registry, both controllers, the worker's agent and every router that is left."""
    manifest = web(version, PORT, on={"role": "worker"}, public=True)
    wait_for(lambda: node.apply(manifest), 60)


def routers(node):
    ports = node.json("get", "svc", "web")["status"].get("ports", ())
    return {port["router"] for port in ports if port.get("address")}


def at(*machines):
    return [f"{machine.address}:{PORT}" for machine in machines]


def acts(node):
    services = node.json("status", check=False)["services"]
    return all(services[name]["ready"] for name in SERVICES)


def lacks(witness, node):
    return witness.json("status", check=False).get("nodes", {}).get(node.name, {}).get("lacks")


def bring_back(cluster, node, fate):
    if fate == "cut-off":
        cluster.network.connect(node)
    else:
        cluster.network.power_on(node)
        if fate == "replaced":
            shutil.rmtree(node.home)
            node.mount_small_disk()
        cluster.start(node)
    cluster.until_whole()


def test_losing_each_node_in_turn_loses_nothing(haproxy_program, network, tmp_path):
    cluster = Cluster(network, tmp_path / "cluster.json", "--one-process")
    first, worker = cluster.nodes[0], network.add("worker")
    assert "waits for 10.77.0.2 and 10.77.0.3" in cluster.start(first)
    cluster.start_all()
    for node in cluster.until_whole()["nodes"].values():
        assert set(node["holds"]) == STREAMS
    _, *join = shlex.split(first.json("invite")["command"])
    worker.run(*join, "--label", "role=worker", "--router")

    first.run("create", "secret", "generic", "words", "--from-literal", "word=sesame")
    first.run("publish", "Early", 1)
    release(first, "v0")
    wait_for(lambda: routers(first) == {"node-1", "node-2", "node-3", "worker"}, 60)
    first.run("rollout", "status", "deployment/web")

    acknowledged, spared = set(), list(cluster.nodes)
    for fate in ("power-cut", "cut-off", "replaced"):
        leader = cluster.leader()
        victim = leader if leader in spared else spared[0]
        spared.remove(victim)
        survivor, other = cluster.others(victim)
        with (
            Requests(*at(survivor, other, worker), machine=worker) as requests,
            Commands(api(survivor), acknowledged, survivor) as commands,
        ):
            requests.carry_on()
            commands.carry_on()
            (network.cut_off if fate == "cut-off" else network.crash)(victim)
            commands.carry_on()
            wait_for(lambda node=survivor: acts(node), 60)
            release(other, fate)
            wait_for(lambda version=fate: requests.answers[version], 90)
            bring_back(cluster, victim, fate)
            requests.carry_on()
        assert requests.failures == []
        assert acknowledged <= wait_for(lambda node=victim: notes(node), 60)

    victim.apply(READER)
    wait_for(lambda: victim.run("logs", "reader").stdout == "sesame\n")
    assert first.json("describe", "metric", "Early")["datapoints"]
    first.run("rollout", "status", "deployment/web")
    assert victim.json("verify")["mismatches"] == []
    for node in cluster.others(victim):
        assert "Violation" not in (node.home / "nats/nats.log").read_text(), "a host was hindered"

    with Commands(api(survivor), acknowledged, survivor) as commands:
        with victim.disk_full():
            wait_for(lambda: lacks(survivor, victim), 90)
            commands.carry_on()
        cluster.until_whole()
    cluster.until_whole()  # The last commands must reach every node before two are lost.

    # With two gone, the last decides nothing and serves on. Its copy of the log is whole.
    with Requests(*at(victim, worker), machine=worker) as requests:
        for node in cluster.others(victim):
            network.crash(node)
        refusal = victim.run("scale", "deployment", "web", "--replicas", 3, check=False)
        assert refusal.returncode == 1
        assert "lacks the nodes" in victim.run("status", check=False).stdout
        victim.down("--keep-pods")
        assert acknowledged <= notes(victim, "--at", victim.json("verify")["commits"])
        requests.carry_on()
    assert requests.failures == []
