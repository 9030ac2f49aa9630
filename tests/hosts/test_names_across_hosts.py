"""Names on further hosts and in a cluster."""

import os
import shlex

import pytest

from tests.support import names
from tests.support.cluster import Cluster
from tests.support.docker import clean_up_after, docker, made_by, require_image
from tests.support.names import app, caller, fetch, service
from tests.support.tidelog import Tidelog
from tests.support.waiting import wait_for
from tidelog.local.home.ports import pick_port

pytestmark = [pytest.mark.docker, pytest.mark.long, pytest.mark.timeout(600)]


@pytest.fixture
def with_docker(haproxy_program, network):
    """Gives a machine the real engine. Its pods there can call out, but cannot be called."""
    require_image()
    machines = []

    def give(machine):
        machines.append(machine)
        machine.environ["DOCKER_HOST"] = os.environ.get(
            "DOCKER_HOST", "unix:///var/run/docker.sock"
        )

    yield give
    for machine in machines:
        machine.power_off()
        clean_up_after(machine.home / "agent")


def join(first, further, *flags):
    further.run(*shlex.split(first.json("invite")["command"])[1:], *flags)


def test_pods_on_a_further_host_reach_a_service_on_the_first_even_with_no_control_plane(
    network, with_docker
):
    first, further = network.add("first"), network.add("further")
    with_docker(further)
    first.up("--one-process", "--address", first.address)
    join(first, further)
    public = service("web")
    public["spec"]["type"] = "NodePort"
    names.deploy(first, names.process_app("web", nodeName="first"), public, caller())
    names.deploy(first, names.process_caller("WEB", nodeName="further"))
    wait_for(lambda: fetch(first, "web") == "web")
    wait_for(lambda: first.run("logs", "process").stdout == "web\n")
    # A host that joined without --router is no address for clients.
    ports = first.json("get", "svc/web")["status"]["ports"]
    assert [port["address"] for port in ports] == [f"{first.address}:80"]
    assert further.address not in further.output("ss", "-Hltn")
    assert "0.0.0.0:80" not in further.output("ss", "-Hltn")

    container = names.container_of(further.home / "agent", "caller")
    first.down("--keep-pods")
    further.down("--keep-pods")
    assert docker("exec", container, "wget", "-qO-", "web") == "web"
    further.down()
    assert not made_by(further.home / "agent", "network")


def test_a_lost_hosts_own_router_holds_up_no_drain(network, haproxy_program):
    first, further = network.add("first"), network.add("further")
    first.up("--one-process", "--address", first.address)
    join(first, further)
    names.deploy(first, names.process_app("web", nodeName="first"), service("web"))
    wait_for(lambda: "Attached to Service/web on further" in first.run("log").stdout)
    (pod,) = (each["metadata"]["name"] for each in first.json("get", "pods")["items"])

    settings = names.subnets() | {"spec": {"hostTimeout": "4s", "drainTimeout": "1h"}}
    names.deploy(first, settings)
    network.crash(further)
    wait_for(lambda: not first.json("get", "host/further")["status"]["ready"])
    first.run("delete", "pod", pod)
    wait_for(lambda: pod not in first.run("get", "pods").stdout)


def test_a_pod_on_one_node_of_a_cluster_reaches_a_service_on_another(
    network, with_docker, tmp_path
):
    cluster = Cluster(network, tmp_path / "cluster.json", "--one-process")
    one, two, three = cluster.nodes
    with_docker(one)
    cluster.start_all()
    names.deploy(one, names.process_app("web", nodeName=two.name), service("web"), caller())
    wait_for(lambda: fetch(one, "web") == "web")

    container = names.container_of(one.home / "agent", "caller")
    three.down()
    two.down("--keep-pods")
    assert docker("exec", container, "wget", "-qO-", "web") == "web"


def test_containers_on_two_hosts_reach_each_other_by_every_kind_of_name(
    stopped_tidelog, haproxy_program, tmp_path
):
    """The hosts share an engine and its bridge's address, but each has its own networks."""
    require_image()
    first, further = stopped_tidelog, Tidelog(tmp_path)
    address = str(names.default_bridge()[1])
    first.up("--one-process", "--address", address, "--join-port", pick_port())
    try:
        join(first, further, "--name", "further", "--address", address)
        here = first.json("status")["services"]["agent"]["details"]["host"]
        db = app("db", hostname="db-0", subdomain="db", nodeName="further")
        peers = names.headless("peers", selects="db")
        names.deploy(first, db, service("db", port=5432), peers, caller(nodeName=here))
        for name in ("db:5432", "db-0.db:8080", "peers.default.svc:8080"):
            wait_for(lambda name=name: fetch(first, name) == "db")
    finally:
        further.down()
