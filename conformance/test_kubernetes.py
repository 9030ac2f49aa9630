from dataclasses import dataclass
from fractions import Fraction
from types import SimpleNamespace

import pytest
from msgspec import convert
from msgspec.structs import replace

from tests.support import manifests
from tests.support.documents import (
    WEB,
    deployment,
    pod,
    replica_set,
    rollout,
    routed,
    service,
    template,
    version_of,
)
from tidelog.services.gateway.views.kinds.autoscaler import conditions
from tidelog.services.group_manager.termination_order import DELETION_COST
from tidelog.services.policy.hpa_and_target_tracking import assess
from tidelog.services.policy.stabilization import Recommendations
from tidelog.services.replay.virtual.fake_host import PodBehavior
from tidelog.services.rollout_controller.strategies import canary
from tidelog.shared.config import POLICY
from tidelog.shared.model.base import Number
from tidelog.shared.model.common.quantity import parse_quantity
from tidelog.shared.model.common.selector import parse_selector
from tidelog.shared.model.events.rollouts import SetScaled
from tidelog.shared.model.log.inputs import Abort, Promote, RecommendationHistory, ScalerReading
from tidelog.shared.model.scaling.metric_targets import MetricValue
from tidelog.shared.model.workloads.strategies import CanaryScale, Limits, RollingUpdate, Step, Wait


@dataclass(eq=False)
class Counted:
    size: int
    available: int


def vectors(*kinds):
    return pytest.mark.vectors("kubernetes", *kinds)


def apply(scene, given, version):
    scene.apply(
        deployment(given["replicas"], version, given["maxSurge"], given["maxUnavailable"]), wait=10
    )


def roll_out_v1_and_no_more(scene, given):
    apply(scene, given, "v1")
    scene.set_fate(lambda _: PodBehavior(gets_ready=False))


@vectors("label_selector")
def test_label_selector(given, expected):
    try:
        selector = parse_selector(given["selector"])
    except ValueError:
        found = {"error": True}
    else:
        found = {
            "matches": [
                n for n, labels in enumerate(given["label_sets"]) if selector.matches(labels)
            ]
        }
    assert found == expected


@vectors("quantity")
def test_quantity(given, expected):
    if "exact" in expected:
        assert parse_quantity(given) == Fraction(expected["exact"])
    else:
        with pytest.raises(ValueError, match="not a quantity"):
            parse_quantity(given)


@vectors("scale_down_order")
def test_scale_down_order(scene, given, expected):
    scene.set_fate(lambda pod: PodBehavior(starts_after=10**9 if pod.name in pending else 0.1))
    pending = {each["id"] for each in given["pods"] if each.get("phase") == "Pending"}
    oldest_first = sorted(given["pods"], key=lambda each: -each.get("since", 3600))
    ages = [each.get("since", 3600) for each in oldest_first]
    for each, age, next_age in zip(oldest_first, ages, [*ages[1:], 0], strict=True):
        scene.apply(pod(each["id"], WEB, {DELETION_COST: str(each.get("cost", 0))}))
        made = scene.get(f"pod/{each['id']}")
        for _ in range(each.get("restarts", 0)):
            scene.kill_pod(made)
        scene.set_ready(made, ready=each.get("ready", True))
        scene.run_for(age - next_age)
    order = []
    for size in reversed(range(len(expected) + 1)):
        before = {pod.name for pod in scene.pods}
        scene.apply(replica_set(size))
        order += before - {pod.name for pod in scene.pods}
    assert order == expected


@vectors("fenceposts")
def test_fenceposts(given, expected):
    limits = RollingUpdate(given["maxSurge"], given["maxUnavailable"]).limits(given["replicas"])
    assert {"surge": limits.surge, "unavailable": limits.unavailable} == expected


@vectors("rolling_waves")
def test_rolling_waves(scene, given, expected):
    roll_out_v1_and_no_more(scene, given)
    apply(scene, given, "v2")
    waves = [list(scene.sets.values())]
    while waves[-1][0] and len(waves) <= len(expected):
        scene.set_ready(*scene.pods)
        scene.run_for(10)
        waves.append(list(scene.sets.values()))
    assert waves == expected


@vectors("rollover")
def test_rollover(scene, given, expected):
    roll_out_v1_and_no_more(scene, given)
    for version, sizes in zip(given["apply"], expected, strict=True):
        apply(scene, given, version)
        assert scene.sets == sizes


@vectors("proportional_scaling")
def test_proportional_scaling(scene, given, expected):
    roll_out_v1_and_no_more(scene, given)
    apply(scene, given, "v2")
    assert scene.sets == given["before"]
    position = scene.world.position
    scene.scale("deploy/web", given["scale_to"], wait=10)
    commits = (entry.commit.events for entry in scene.entries[position:])
    first = next(events for events in commits if isinstance(events[0], SetScaled))
    written = {version_of(scene.get(str(e.resource)).spec.template): e.new for e in first}
    assert {"first_write": given["before"] | written, "settled": scene.sets} == expected


@vectors("revisions")
def test_revisions(scene, given, expected):
    for version in given["apply"]:
        scene.apply(deployment(1, version, revision_history_limit=given["revisionHistoryLimit"]))
    assert {version_of(g.spec.template): g.revision.number for g in scene.all("rs")} == expected


def hpa_manifest(given):
    def metric(each):
        names = {
            "Utilization": "averageUtilization",
            "AverageValue": "averageValue",
            "Value": "value",
        }
        target = {"type": each["type"], names[each["type"]]: each["target"]}
        if each["metric"] == "external":
            return {"type": "External", "external": {"metric": {"name": "x"}, "target": target}}
        return {"type": "Resource", "resource": {"name": each["metric"], "target": target}}

    behavior = given["behavior"]
    if behavior == "open":
        rates = [{"type": "Pods", "value": 1000, "periodSeconds": 1}]
        pace = {"stabilizationWindowSeconds": 0, "policies": rates}
        behavior = {"scaleUp": pace, "scaleDown": pace}
    bounds = {name: given[name] for name in ("minReplicas", "maxReplicas")}
    return manifests.hpa(metrics=[*map(metric, given["metrics"])], behavior=behavior, **bounds)


def hpa_measure(metric, pods, given):
    if metric["metric"] == "external":
        value = metric["value"]
        return MetricValue(value=None if value is None else Number(parse_quantity(str(value))))
    unit = {"cpu": 0.001, "memory": 2**20}[metric["metric"]]
    # The measuring leaves out the CPU of a pod that is warming up.
    return MetricValue(
        {
            each.uid: Number(told["usage"] * unit)
            for each, told in zip(pods, given, strict=True)
            if told["usage"] is not None and (told["state"], metric["metric"]) != ("warming", "cpu")
        }
    )


@vectors("hpa_first_decision")
def test_hpa_first_decision(scene, given, expected):
    states, fates = iter(each["state"] for each in given["pods"]), {}
    unusual = {"pending": PodBehavior(starts_after=1e6), "unready": PodBehavior(gets_ready=False)}

    def pod_behavior(each):
        return fates.get(each.uid) or fates.setdefault(
            each.uid, unusual.get(next(states), PodBehavior())
        )

    requests = {"cpu": "1", "memory": "1000Mi"} if given["has_requests"] else {}
    scene.set_fate(pod_behavior)
    scene.apply(deployment(len(given["pods"]), runs=template(requests=requests)), wait=400)
    pods = [scene.world.resources[uid] for uid in fates]
    told = zip(pods, given["pods"], strict=True)
    scene.set_ready(*(each for each, its in told if its["state"] == "lapsed"), ready=False)
    scene.kill(POLICY)
    scene.apply(manifests.document(hpa_manifest(given)))

    hpa, target = scene.get("hpa/web"), scene.get("deploy/web")
    reading = ScalerReading(
        tuple(hpa_measure(metric, pods, given["pods"]) for metric in given["metrics"]),
        history=RecommendationHistory(
            *Recommendations(hpa.spec.scaling_behavior).extremes(len(pods), scene.now)
        ),
        uid=hpa.uid,
        generation=1,
        time=scene.now,
    )
    live = assess(scene.world, hpa, target, reading)
    found = conditions(scene.world, replace(hpa, live=live), scene.now)
    assert {"replicas": live.size, "reasons": {c[0]: c[2] for c in found}} == expected


@vectors("canary_basic_target")
def test_canary_basic_target(given, expected):
    sizes = canary.split_replicas(Limits(given["replicas"], given["surge"]), given["weight"])
    assert sizes == (expected["canary"], expected["stable"])


@vectors("canary_basic_step")
def test_canary_basic_step(given, expected):
    sets = {name: Counted(*given[name]) for name in ("older", "stable", "canary") if name in given}
    limits = RollingUpdate(given["maxSurge"], given["maxUnavailable"]).limits(given["replicas"])
    new, stable = canary.split_replicas(
        limits, 100 if given.get("promoteFull") else given["setWeight"]
    )
    state = SimpleNamespace(versions=list(sets.values()), limits=limits)
    sizes = canary.step_toward(state, {sets["stable"]: stable, sets["canary"]: new})
    assert {name: sizes[sets[name]] for name in expected} == expected


@vectors("canary_routed")
def test_canary_routed(scene, given, expected):
    scale = given.get("setCanaryScale")
    strategy = routed(
        Step(given["setWeight"]),
        *([Step(set_canary_scale=convert(scale, CanaryScale))] if scale else []),
        Step(pause=Wait()),
        min_pods_per_replica_set=given.get("minPodsPerReplicaSet", 1),
        abort_scale_down_delay_seconds=given.get("abortScaleDownDelaySeconds"),
    )
    scene.apply(service(), service("trial"), rollout(strategy, given["replicas"]), wait=10)
    scene.apply(rollout(strategy, given["replicas"], "v2"), wait=10)
    if given.get("aborted"):
        scene.do(Abort, scene.get("ro/web").ref, wait=60)
    if given.get("promoteFull"):
        scene.do(Promote, scene.get("ro/web").ref, full=True)
    assert scene.sets == {"v1": expected["stable"], "v2": expected["canary"]}


@vectors()
def test_the_rest(given, expected):
    pytest.skip("Tidelog lacks this feature")
