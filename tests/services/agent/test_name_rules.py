"""Which names exist and where they lead, in virtual time. tests/e2e/test_names.py uses Docker."""

from ipaddress import IPv4Network

import pytest
from msgspec.structs import replace

from tests.support.documents import WEB, deployment, document, pod, service, template
from tests.support.scene import Scene
from tidelog.services.agent.names import plan, subnets
from tidelog.services.agent.names.variables import service_variables
from tidelog.services.gateway.views.kinds.service import service_status
from tidelog.shared.model.compute.host import NameProblem
from tidelog.shared.model.log.host_reports import NamesReport
from tidelog.shared.model.network.service import ALIASES, ServicePort, ServiceSpec
from tidelog.shared.model.workloads.strategies import Recreate
from tidelog.shared.runtime.service_names import locate, locate_url, seen_from

ROUTES = """Iface Destination Gateway Flags RefCnt Use Metric Mask MTU Window IRTT
eth0 00000000 0100A8C0 0003 0 0 0 00000000 0 0 0
tun0 00000000 00000000 0001 0 0 0 00000080 0 0 0
tun0 0000D40A 00000000 0001 0 0 0 0000FFFF 0 0 0
"""


@pytest.fixture
def scene():
    with Scene() as scene:
        scene.add_host("a")
        scene.add_router("a")
        yield scene


def forwarders(scene, networks=("default",)):
    return list(plan.forwarders(scene.world, "a", networks, {}))


def test_a_subnet_avoids_the_hosts_routes_but_not_its_default_route():
    taken = [*subnets.read_routes(ROUTES), IPv4Network("10.213.0.7")]
    assert taken[:-1] == [IPv4Network("10.212.0.0/16")]
    assert next(subnets.free_subnets(["10.212.0.0/14"], taken)) == IPv4Network("10.213.8.0/21")
    assert not list(subnets.free_subnets(["10.212.0.0/16"], taken))


def test_forwarders_get_distinct_addresses_that_no_pod_can_get():
    subnet, slots = IPv4Network("10.212.0.0/21"), set()
    while (slot := subnets.free_slot(f"service-{len(slots)}", slots)) is not None:
        slots.add(slot)
    assert len(slots) == 1022
    assert min(slots) == 2
    assert subnet[max(slots)] < subnets.dynamic_range(subnet)[0]


def test_a_host_with_no_network_has_no_forwarder(scene):
    scene.apply(service())
    assert forwarders(scene, networks=()) == []
    (only,) = forwarders(scene)
    assert only.aliases("default") - only.aliases("other") == {"web"}


def test_a_service_answers_to_its_aliases(scene):
    scene.apply(replace(service(), annotations={ALIASES: "my_web, web.local,not/one"}))
    (only,) = forwarders(scene)
    assert only.aliases("default") - only.aliases("other") == {"web", "my_web", "web.local"}


def test_a_service_that_is_made_again_keeps_its_forwarder(scene):
    scene.apply(service())
    (before,) = forwarders(scene)
    scene.delete("svc/web")
    scene.apply(service())
    (after,) = forwarders(scene)
    assert before.key == after.key
    assert before.targets != after.targets


def test_a_forwarder_accepts_only_while_a_pod_is_ready(scene):
    scene.apply(service())
    (forwarder,) = forwarders(scene)
    assert not plan.accepts(scene.world, forwarder)
    scene.apply(deployment(1), wait=5)
    assert plan.accepts(scene.world, forwarder)
    scene.set_ready(*scene.pods, ready=False)
    scene.run_for(1)
    assert not plan.accepts(scene.world, forwarder)


def test_a_forwarder_accepts_throughout_the_replacement_of_a_lone_writer(scene):
    def writer(version):
        return deployment(1, strategy=Recreate(), runs=template(version, host_path=True))

    scene.apply(service(), writer("v1"), wait=5)
    (forwarder,), seen = forwarders(scene), set()
    scene.apply(writer("v2"), wait=0)
    for _ in range(500):
        seen.add((any(each.ready for each in scene.pods), plan.accepts(scene.world, forwarder)))
        scene.run_for(0.01)
    assert seen == {(True, True), (False, True)}


def test_a_pod_has_its_own_name_and_those_of_services_without_ports(scene):
    peers = document("Service", "peers", ServiceSpec(WEB, (), headless=True))
    scene.apply(pod("one", hostname="db-0", subdomain="db"), service(), peers)
    assert plan.pod_names(scene.world, scene.get("pod/one")) == ("db-0.db", "peers")


def test_a_process_gets_the_routers_address_and_a_container_the_name(scene):
    scene.apply(
        service("my-db", port=ServicePort(5432, "sql")), pod("process"), pod("b", image="i")
    )
    host, _, port = scene.get("svc/my-db").listeners["a"][0].address.rpartition(":")
    keys = ("MY_DB_SERVICE_HOST", "MY_DB_SERVICE_PORT", "MY_DB_SERVICE_PORT_SQL")
    for name, values in (("process", (host, port, port)), ("b", ("my-db", "5432", "5432"))):
        expected = dict(zip(keys, values, strict=True))
        assert service_variables(scene.world, scene.get(f"pod/{name}")) == expected


def test_tidelogs_own_clients_resolve_a_service_as_a_pod_would(scene):
    scene.apply(service())
    address = scene.get("svc/web").listeners["a"][0].address
    runtime = scene.runtimes["registry"]
    runtime.details["host"] = "a"
    with seen_from(runtime, "other"):
        assert locate_url("nats://me@WEB.default:80", 4222) == f"nats://me@{address}"
        assert locate("web", 80) == ("web", 80)
        assert locate("web.default", 81) == ("web.default", 81)
        runtime.details["host"] = "elsewhere"
        with pytest.raises(ConnectionRefusedError):
            locate("web.default", 80)


def test_tidelogs_own_clients_resolve_a_services_aliases_too(scene):
    """A Compose service named Job_Queue is the Service job-queue, and an autoscaler polls it."""
    scene.apply(replace(service("job-queue"), annotations={ALIASES: "Job_Queue"}))
    host, _, port = scene.get("svc/job-queue").listeners["a"][0].address.rpartition(":")
    runtime = scene.runtimes["registry"]
    runtime.details["host"] = "a"
    with seen_from(runtime, "default"):
        assert locate("Job_Queue", 80) == (host, int(port))


def test_a_problem_shows_on_the_services_that_it_affects_until_it_ends(scene):
    def problems(name):
        return service_status(scene.world, scene.get(f"svc/{name}")).get("nameProblems")

    def report(*found):
        scene.run(scene.runtimes["agent.a"].submit(NamesReport("a", found)))
        scene.run_for(1)

    scene.apply(service(), service("db"))
    report(NameProblem("it broke", "default", "db"))
    assert problems("db") == ["On a, Docker pods cannot reach db.default by name: it broke"]
    assert not problems("web")
    report()
    assert not problems("db")
