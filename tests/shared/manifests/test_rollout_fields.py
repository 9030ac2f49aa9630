import pytest

from tests.support.manifests import document, error, read, warning, workload
from tidelog.shared.model.network.service import HeaderMatch

ROUTED = {"stableService": "a", "canaryService": "b", "trafficRouting": {}}


def canary(*steps, **fields):
    return workload("Rollout", strategy={"canary": {"steps": steps, **fields}})


def route(**value):
    return {"setHeaderRoute": {"name": "r", "match": [{"headerName": "X", "headerValue": value}]}}


def test_a_pause_is_cut_to_whole_seconds():
    pauses = ({"pause": {"duration": each}} for each in ("10", "1h30m", "1500ms", None))
    steps = document(canary(*pauses)).spec.strategy.steps
    assert [step.pause.duration for step in steps] == [10, 5400, 1, None]


def test_a_header_route_is_read_as_the_router_takes_it():
    routed = ROUTED | {"trafficRouting": {"managedRoutes": [{"name": "r"}]}}
    [step] = document(canary(route(prefix="b"), **routed)).spec.strategy.steps
    assert step.set_header_route.matches == (HeaderMatch("X", "prefix", "b"),)


def test_any_provider_is_served_by_the_router_which_says_so():
    routed = ROUTED | {"trafficRouting": {"istio": {"virtualService": {"name": "v"}}}}
    assert "served by Tidelog's own router" in warning(canary(**routed))


def test_a_mirror_step_is_ignored_and_keeps_its_number():
    manifest = canary({"setMirrorRoute": {"name": "m"}}, {"setWeight": 5}, **ROUTED)
    assert "no request is mirrored" in warning(manifest)
    first, second = read(manifest).documents[0].spec.strategy.steps
    assert (first.pause.duration, second.set_weight) == (0, 5)


def test_argo_takes_a_surge_in_quotes():
    assert document(canary(maxSurge="2")).spec.strategy.max_surge == 2


@pytest.mark.parametrize(
    ("manifest", "words"),
    [
        (workload("Rollout", strategy={}), "needs one of canary and blueGreen"),
        (canary({"pause": None}), "write `pause: {}`"),
        (canary({"pause": {"duration": "1d"}}), "not a duration"),
        (canary({"setWeight": 101}), "at most 100"),
        (canary({"setCanaryScale": {"replicas": 1}}), "needs trafficRouting"),
        (canary({"plugin": {"name": "m"}}), "not supported"),
        (canary({"setWeight": 5, "pause": {}}), "has setWeight and pause. Make each a step"),
        (canary(route(exact="a"), **ROUTED), "managedRoutes"),
        (canary(**ROUTED | {"canaryService": "a"}), "the same Service"),
        (canary(canaryMetadata={"labels": {"app": "x"}}), "selected by"),
        (workload("Rollout", strategy={"canary": {}}, workloadRef={"name": "w"}), "Remove one"),
    ],
)
def test_a_rollout_that_cannot_work_is_refused(manifest, words):
    assert words in error(manifest)
