"""Which pods a Service sends to, and how a pod leaves it."""

import pytest
from msgspec.structs import replace

from tests.support.documents import WEB, deployment, pod, replica_set, service, settings, template
from tests.support.ingress import ingress, rule
from tidelog.services.router.routes import FULL_SHARE, routes_of
from tidelog.shared.model.base import EventId, Stamp
from tidelog.shared.model.compute.pod import Attachment
from tidelog.shared.model.compute.pod_template import Port
from tidelog.shared.model.compute.probes import HttpGet, Probe
from tidelog.shared.model.events.agent import DrainTimedOut, PodStopped
from tidelog.shared.model.events.groups import PodStopRequested
from tidelog.shared.model.events.routing import PodAttached, PodDrained
from tidelog.shared.model.log.inputs import Label
from tidelog.shared.model.network.service import ROLLOUT_HASH_LABEL, ServicePort, Steering

ROUTER = "router.edge"


def routed(scene, router="edge"):
    return {scene.world.resources[uid].name for _, uid in scene.routers[router].links}


def names(pods):
    return {pod.name for pod in pods}


def test_a_service_sends_to_the_ready_pods_that_it_selects_in_its_namespace(scene):
    others = (pod("other", {"app": "db"}), replica_set(1, namespace="elsewhere"))
    scene.apply(service(), pod("a"), pod("b"), *others)
    assert routed(scene) == {"a", "b"}
    scene.set_ready(scene.get("pod/a"), ready=False)
    assert routed(scene) == {"b"}
    assert not scene.get("pod/a").attachments
    scene.set_ready(scene.get("pod/a"))
    scene.do(Label, scene.get("pod/b").ref, {"app": None})
    assert routed(scene) == {"a"}


def test_a_port_that_an_ingress_stops_naming_is_no_longer_its_backend(scene):
    def protocols():
        return {r.service.name: r.listener.protocol for r in scene.routers["edge"].routes}

    port = ServicePort(80)
    scene.apply(service("old", port=port), service("new", port=port), pod("a"))
    scene.apply(ingress(rule(service="old")))
    assert protocols() == {"old": "HTTP", "new": "TCP"}
    scene.apply(ingress(rule(service="new")))
    assert protocols() == {"old": "TCP", "new": "HTTP"}


def test_an_annotation_asks_for_a_random_host_port(scene):
    annotated = replace(service("db"), annotations={"tidelog.io/host-port": "random"})
    scene.apply(service(), annotated)
    routes = scene.routers["edge"].routes
    assert {r.service.name: r.random_port for r in routes} == {"web": False, "db": True}


def test_a_service_with_no_selector_reaches_no_pod(scene):
    scene.apply(service(selector={}), pod("a"))
    assert routed(scene) == set()


def test_a_target_port_that_the_pods_do_not_declare_gets_a_warning(scene):
    assert not scene.apply(service(), pod("process")).warnings
    [warning] = scene.apply(service(), pod("container", image="nginx")).warnings
    assert "Pod/container declares no port 80" in warning.message


def test_a_pod_is_stopped_only_after_its_last_request(scene):
    scene.routers["edge"].longest_request = 5
    scene.apply(service(), pod("a"))
    scene.delete("pod/a", wait=10)
    [asked], [drained], [stopped] = map(scene.times, (PodStopRequested, PodDrained, PodStopped))
    assert asked + 5 <= drained < stopped < asked + 6


def test_a_pod_with_no_service_does_not_wait(scene):
    scene.kill(ROUTER)
    scene.apply(pod("a"))
    scene.delete("pod/a")
    assert scene.all("pods") == []


def test_a_drain_that_takes_too_long_is_given_up_in_the_log(scene):
    scene.routers["edge"].longest_request = 3600
    scene.apply(settings(drain_timeout=7), service(), pod("a"))
    scene.delete("pod/a", wait=10)
    [asked], [gave_up] = scene.times(PodStopRequested), scene.times(DrainTimedOut)
    assert gave_up - asked == pytest.approx(7, abs=0.01)
    assert "Service/web on edge within 7s" in scene.events(DrainTimedOut)[0].words()
    assert scene.all("pods") == []


def test_a_forced_deletion_does_not_wait_for_the_drain(scene):
    scene.routers["edge"].longest_request = 3600
    scene.apply(service(), pod("a"))
    scene.delete("pod/a", force=True)
    assert scene.all("pods") == []


def test_a_pod_waits_for_every_router_and_a_new_copy_picks_up_the_drain(scene):
    scene.add_router("second")
    scene.apply(service(), pod("a"))
    scene.kill(ROUTER)
    scene.delete("pod/a", wait=10)
    assert [attachment.router for attachment in scene.get("pod/a").attachments] == ["edge"]
    scene.start(ROUTER)
    scene.run_for(1)
    assert (scene.all("pods"), scene.events(DrainTimedOut)) == ([], [])


def test_an_attachment_that_lands_after_a_stop_request_does_not_stand(scene):
    scene.apply(service(), pod("a", {"app": "other"}))
    scene.delete("pod/a", wait=0)
    stopping = scene.get("pod/a")
    late = PodAttached(
        Attachment("edge", scene.get("svc/web").ref), resource=stopping.ref, cause="a stale view"
    )
    assert not late.change(stopping, Stamp(EventId(99, 0), scene.now)).attachments


def test_a_pod_on_a_lost_host_gets_no_traffic_until_the_host_returns(scene):
    scene.add_host("far")
    scene.apply(service(), pod("a", node_name="far"))
    scene.kill("agent.far")
    scene.run_for(40)
    assert routed(scene) == set()
    scene.start("agent.far")
    scene.run_for(5)
    assert routed(scene) == {"a"}


def test_a_deleted_service_lets_go_of_its_pods(scene):
    scene.apply(service(), pod("a"))
    scene.delete("svc/web")
    assert (routed(scene), scene.get("pod/a").attachments) == (set(), ())


def test_through_a_rolling_update_there_is_always_a_pod_and_never_a_stopped_one(scene):
    scene.routers["edge"].longest_request = 0.5
    scene.apply(service(), deployment(2))
    scene.apply(deployment(2, "v2"), wait=0)
    for _ in range(300):
        pods = [scene.world.resources[uid] for _, uid in scene.routers["edge"].links]
        assert len(pods) >= 2
        assert all(pod.attachments and pod.ready for pod in pods)
        scene.run_for(0.01)
    assert scene.sets == {"v1": 0, "v2": 2}
    assert routed(scene) == names(scene.all("pods"))


def test_an_idle_router_writes_nothing(scene):
    scene.apply(service(), deployment(2))
    position = scene.world.position
    scene.kill(ROUTER)
    scene.start(ROUTER)
    scene.run_for(60)
    assert scene.world.position == position + 1  # It took over.


def test_steering_splits_the_pods_by_version_and_leaves_out_any_other(scene):
    scene.apply(service(), *(pod(v, WEB | {ROLLOUT_HASH_LABEL: v}) for v in ("v1", "v2", "v3")))
    plain, world = scene.get("svc/web"), scene.world
    steered = replace(plain, steering=Steering(plain.ref, "v1", "v2", weight=1))
    [route] = routes_of(world, "edge", steered, world.pods_behind(steered))
    assert [*route.stable, *route.canary] == [scene.get(f"pod/{v}").uid for v in ("v1", "v2")]
    assert route.share == FULL_SHARE / 100


@pytest.mark.parametrize(
    ("port", "probe", "protocol"),
    [
        (ServicePort(80), None, "TCP"),
        (ServicePort(80, "http-api"), None, "HTTP"),
        (ServicePort(80, target_port="http"), None, "HTTP"),
        (ServicePort(80, app_protocol="kubernetes.io/ws"), None, "HTTP"),
        (ServicePort(80, "http", app_protocol="kubernetes.io/h2c"), None, "HTTP"),
        (ServicePort(80), HttpGet(80), "HTTP"),
        (ServicePort(80), HttpGet(9090), "TCP"),
        (ServicePort(80), HttpGet(80, scheme="HTTPS"), "TCP"),
        (ServicePort(80, "grpc"), None, "HTTP"),
        (ServicePort(80, "grpc-tls"), HttpGet(80), "TCP"),
        (ServicePort(80, "grpc-web"), HttpGet(80), "TCP"),
    ],
)
@pytest.mark.parametrize("replicas", [0, 1])
def test_a_port_is_http_if_it_says_so_or_is_probed_so(scene, port, probe, protocol, replicas):
    runs = template()
    app = replace(
        runs.spec.containers[0],
        ports=(Port(80), Port(9090)),
        readiness_probe=probe and Probe(http_get=probe),
    )
    runs = replace(runs, spec=replace(runs.spec, containers=(app,)))
    scene.apply(service(port=port), replica_set(replicas, runs=runs))
    [listener] = scene.get("svc/web").listeners["edge"]
    assert listener.protocol == protocol
