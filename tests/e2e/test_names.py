"""Services by name, from real containers on a real `tidelog up`."""

import json
import socket
import sys

import pytest

from tests.support import names
from tests.support.docker import clean_up_after, docker, made_by, require_image
from tests.support.names import app, caller, fetch, in_pod, service
from tests.support.tidelog import kept_up
from tests.support.waiting import wait_for

pytestmark = [pytest.mark.docker, pytest.mark.long, pytest.mark.timeout(300)]

_AT_START = "wget -qO- web.default; wget -qO- web || echo no bare name; exec sleep 999"
OTHER_NAMESPACE = (names.namespace("other"), caller(script=_AT_START, namespace="other"))


@pytest.fixture(scope="module")
def shared(nats_program, haproxy_program, tmp_path_factory):
    require_image()
    home = tmp_path_factory.mktemp("home")
    try:
        with kept_up(home) as tidelog:
            names.deploy(tidelog, app("web"), service("web"), caller())
            wait_for(lambda: fetch(tidelog, "web") == "web")
            yield tidelog
    finally:
        clean_up_after(home / "agent")


def test_a_service_has_every_name_that_kubernetes_gives_it(shared):
    for name in ("web", "web.default", "web.default.svc", "web.default.svc.cluster.local"):
        assert fetch(shared, name) == "web"


def test_names_work_from_a_pods_first_instruction_and_only_full_ones_cross_namespaces(shared):
    names.deploy(shared, *OTHER_NAMESPACE)
    wait_for(lambda: "no bare name" in shared.run("logs", "caller", "-n", "other").stdout)
    assert shared.run("logs", "caller", "-n", "other").stdout.startswith("web\n")


def test_a_newer_service_resolves_and_refuses_connections_until_a_pod_is_ready(shared):
    names.deploy(shared, service("late", port=5432))
    wait_for(lambda: in_pod(shared, "nslookup -type=a late.default.svc.cluster.local."), timeout=30)
    assert "refused" in in_pod(shared, "nc late 5432 </dev/null 2>&1 || true")
    names.deploy(shared, app("late"))
    wait_for(lambda: fetch(shared, "late:5432") == "late")

    shared.run("delete", "svc/late")
    # A connection to a forwarder that is just being removed gets no answer, so it needs a timeout.
    wait_for(lambda: "bad address" in in_pod(shared, "nc -w 2 late 5432 </dev/null 2>&1 || true"))


def test_a_new_port_leaves_open_connections_alone(shared):
    names.deploy(shared, service("growing", selects="web", protocol="tcp"))
    wait_for(lambda: fetch(shared, "growing") == "web", timeout=30)
    request = "touch /tmp/open; until [ -e /tmp/go ]; do sleep 0.1; done; printf 'GET / HTTP/1.0\\r\\n\\r\\n'; sleep 1"  # noqa: E501
    in_pod(shared, f"({request}) 2>&- | nc growing 80 >/tmp/answer 2>&1 & sleep 1")
    grown = service("growing", selects="web", protocol="tcp")
    grown["spec"]["ports"].append({"name": "second", "port": 81, "targetPort": 8080})
    names.deploy(shared, grown)
    wait_for(lambda: fetch(shared, "growing:81") == "web")
    in_pod(shared, "touch /tmp/go")
    wait_for(lambda: in_pod(shared, "cat /tmp/answer").endswith("web"))


def test_a_service_whose_host_port_is_taken_is_still_reached_by_name(shared):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        blocked = service("blocked", selects="web")
        blocked["spec"]["ports"][0]["nodePort"] = taken.getsockname()[1]
        names.deploy(shared, blocked)
        wait_for(lambda: fetch(shared, "blocked") == "web", timeout=30)
        assert "<failed>" in shared.run("get", "svc/blocked").stdout


def test_pods_are_reached_by_hostname_and_subdomain_and_by_a_service_without_ports(shared):
    names.deploy(shared, app("db", hostname="db-0", subdomain="db"))
    assert fetch(shared, "db-0.db:8080") == "db"
    assert fetch(shared, "db-0.db.default.svc.cluster.local:8080") == "db"

    names.deploy(shared, names.headless("peers", selects="db"))
    wait_for(lambda: fetch(shared, "peers:8080") == "db")

    names.deploy(shared, *OTHER_NAMESPACE)
    wait_for(lambda: fetch(shared, "db-0.db.default:8080", "-n", "other") == "db", timeout=30)


def test_a_pod_that_is_named_like_a_service_does_not_take_its_calls(shared):
    names.deploy(shared, caller(name="web"))
    assert in_pod(shared, "for i in $(seq 20); do wget -qO- web; done").split() == ["web"] * 20


def test_a_process_gets_the_address_of_a_service_that_was_applied_with_it(shared):
    show = "import os; print('{MY_API_SERVICE_HOST}:{MY_API_SERVICE_PORT}'.format(**os.environ))"
    container = {"name": "app", "command": [sys.executable, "-c", show]}
    process = names.manifest("Pod", "process", containers=[container], restartPolicy="Never")
    shared.apply(json.dumps(names.as_list(process, service("my-api", selects="web"))))
    printed = wait_for(lambda: shared.run("logs", "process").stdout)
    assert printed.strip() == shared.json("get", "svc/my-api")["status"]["address"]


def test_a_forwarder_that_is_removed_comes_back_at_the_same_address(shared):
    def forwarder():
        found = docker("inspect", *made_by(shared.home / "agent"))
        return next(each for each in json.loads(found) if "forwarder_web_" in each["Name"])

    def addresses(container):
        return {each["IPAddress"] for each in container["NetworkSettings"]["Networks"].values()}

    before = forwarder()
    docker("rm", "--force", before["Id"])
    wait_for(lambda: fetch(shared, "web") == "web", timeout=30)
    wait_for(lambda: addresses(forwarder()) == addresses(before))


def test_a_failure_is_reported_and_older_pods_get_names_that_outlast_the_control_plane(
    tidelog, haproxy_program
):
    require_image()
    agent = tidelog.home / "agent"
    names.deploy(
        tidelog, names.subnets(str(names.default_bridge())), app("web"), service("web"), caller()
    )
    wait_for(lambda: "dockerSubnets" in tidelog.run("describe", "svc/web").stdout)
    assert "dockerSubnets" in tidelog.run("why", "svc/web", check=False).stdout
    status = tidelog.run("status", check=False)
    assert status.returncode == 1
    assert "Docker pods cannot reach Services by name: no subnet" in status.stderr
    before = tidelog.json("get", "pod/caller")["status"]["containerStatuses"]

    # Its pods have only the default bridge, as those that 0.1.0 started do.
    names.deploy(tidelog, names.subnets("10.216.0.0/16"))
    wait_for(lambda: fetch(tidelog, "web") == "web", timeout=30)
    wait_for(lambda: tidelog.run("status"))
    assert tidelog.json("get", "pod/caller")["status"]["containerStatuses"] == before

    container = names.container_of(agent, "caller")
    tidelog.down("--keep-pods")
    assert docker("exec", container, "wget", "-qO-", "web") == "web"

    assert made_by(agent, "network")
    tidelog.down()
    assert (made_by(agent), made_by(agent, "network")) == ([], [])


def test_a_call_by_name_loses_no_request_through_a_canary_and_follows_its_weight(shared):
    def release(version):
        rollout = app("shop", says=version) | {"apiVersion": "argoproj.io/v1alpha1"}
        steps = [{"setWeight": 25}, {"pause": {}}]
        services = {"stableService": "shop", "canaryService": "shop-canary"}
        canary = {"steps": steps, "trafficRouting": {}, **services}
        rollout["spec"] |= {"replicas": 2, "strategy": {"canary": canary}}
        return rollout | {"kind": "Rollout"}

    def answers():
        return shared.run("logs", "client").stdout.split()

    names.deploy(shared, release("v1"), service("shop"), service("shop-canary", selects="shop"))
    wait_for(lambda: fetch(shared, "shop") == "v1", timeout=90)
    # As TCP, so that no retry can hide a lost request.
    names.deploy(shared, service("shop", protocol="tcp"))
    wait_for(lambda: "80/TCP" in shared.run("get", "svc/shop").stdout)
    loop = "while true; do wget -qO- shop 2>/dev/null || echo failed; usleep 10000; done"
    names.deploy(shared, caller("client", loop))
    wait_for(lambda: len(answers()) > 20)

    names.deploy(shared, release("v2"))
    wait_for(lambda: answers().count("v2") > 25, timeout=90)
    assert answers()[-80:].count("v2") == 20

    shared.run("rollout", "promote", "rollout/shop")
    shared.run("rollout", "status", "rollout/shop")
    wait_for(lambda: len(shared.json("get", "pods", "-l", "app=shop")["items"]) == 2, timeout=60)
    seen = answers()
    shared.run("delete", "pod/client")
    assert (seen[0], seen[-1], set(seen)) == ("v1", "v2", {"v1", "v2"})
