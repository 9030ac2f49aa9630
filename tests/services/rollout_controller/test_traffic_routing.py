"""Each provider's form of `trafficRouting`, from the manifest to the router's weights."""

import pytest

from tests.support.documents import service
from tests.support.manifests import read, workload
from tests.support.rollouts import rollout_state, tell
from tidelog.services.router.routes import FULL_SHARE
from tidelog.shared.model.log.inputs import Abort, Apply, Promote
from tidelog.shared.model.network.ingress import IngressBackend

SUBSETS = {"istio": {"virtualService": {"name": "v"}, "destinationRule": {"name": "d"}}}
QUARTER = ({"setWeight": 25}, {"pause": {}})
PAIR = {"stableService": "old", "canaryService": "new"}
PING_PONG = {"pingPong": {"pingService": "old", "pongService": "new"}}


def rollout(version, routing, steps=QUARTER, **fields):
    container = {"image": None, "command": ["serve", version]}
    canary = {"steps": steps, "trafficRouting": routing, **fields}
    manifest = workload(
        "Rollout", {"container": container}, replicas=4, strategy={"canary": canary}
    )
    manifests = read(manifest)
    assert manifests.errors == []
    return manifests.documents[0]


def release(scene, services, *arguments, **fields):
    for version in ("v1", "v2"):
        scene.apply(*map(service, services), rollout(version, *arguments, **fields), wait=5)


def splits(scene):
    routes = scene.routers["edge"].routes
    return {each.service.name: each.share / FULL_SHARE for each in routes if each.share}


@pytest.mark.parametrize(
    ("services", "routing", "fields", "split"),
    [
        (["shop"], SUBSETS, {}, ["shop"]),
        (["metrics", "web"], SUBSETS, {}, ["web"]),
        (["shop", "new"], SUBSETS, {"canaryService": "new"}, ["shop"]),
        (["old", "other"], SUBSETS, {"stableService": "old"}, ["old"]),
        (["root", "old", "new"], {"smi": {"rootService": "root"}}, PAIR, ["root", "old"]),
        (["root", "old", "new"], {"alb": {"rootService": "root"}}, PING_PONG, ["root", "old"]),
        (["old", "new"], {"alb": {"rootService": "only-an-action"}}, PAIR, ["old"]),
        (["old", "new"], {"alb": {"rootService": "old"}}, PAIR, ["old"]),
    ],
)
def test_the_service_that_users_call_is_split(scene, services, routing, fields, split):
    release(scene, services, routing, **fields)
    assert splits(scene) == dict.fromkeys(split, 0.25)
    tell(scene, Promote, wait=40)
    state = rollout_state(scene)
    assert (state.finished, splits(scene)) == (True, {})
    assert {state.steering(name).version for name in split} == {state.latest.hash}


def test_a_service_that_was_found_is_kept_when_another_selects_the_pods(scene):
    release(scene, ["shop"], SUBSETS)
    scene.apply(service("web"), rollout("v2", SUBSETS), wait=5)
    assert splits(scene) == {"shop": 0.25}
    tell(scene, Abort)
    assert splits(scene) == {}


@pytest.mark.parametrize(
    ("services", "words"), [([], "no Service selects"), (["a", "b"], "a, b each select")]
)
def test_a_service_that_cannot_be_found_has_to_be_named(scene, services, words):
    [error] = scene.command(Apply, (*map(service, services), rollout("v1", SUBSETS))).errors
    assert words in error.message


def test_both_actions_of_a_step_run_before_the_next(scene):
    route = {"name": "beta", "match": [{"headerName": "beta", "headerValue": {"exact": "1"}}]}
    steps = ({"setCanaryScale": {"replicas": 2}, "setHeaderRoute": route}, {"pause": {}})
    release(scene, ["shop"], {"managedRoutes": [{"name": "beta"}]}, steps)
    state = rollout_state(scene)
    assert (state.step_index, state.latest.available) == (1, 2)
    assert state.progress.since >= max(state.latest.available_times)
    assert [each.name for each in state.steering("shop").routes] == ["beta"]
    assert state.steps[0].words(100) == (
        "scale the new version to 2 pods and set the header route beta"
    )


def test_the_port_of_an_alb_action_is_the_first_of_its_service():
    spec = service().spec
    assert IngressBackend("web", "use-annotation").port_in(spec) == spec.ports[0]
    assert IngressBackend("web", "other").port_in(spec) is None
