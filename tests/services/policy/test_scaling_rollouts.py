"""An autoscaler on a Rollout that is paused part of the way."""

import pytest

from tests.support.demand import cpu, requests
from tests.support.documents import hpa, rollout, routed, service, version_of
from tidelog.shared.model.scaling.metric_targets import Behavior, MetricTarget, ScalingRules
from tidelog.shared.model.workloads.strategies import BlueGreen, Canary, Step, Wait

STEPS = (Step(65), Step(pause=Wait()))
HALF_A_CORE = MetricTarget("Resource", "cpu", "AverageValue", 0.5)
QUICK = Behavior(ScalingRules(), ScalingRules(10))
RELEASES = {
    "routed": (routed(*STEPS), 0.65),
    "dynamic": (routed(*STEPS, dynamic_stable_scale=True), 0.65),
    "basic": (Canary(STEPS), None),
    "blue/green": (BlueGreen("web", "trial", auto_promotion_enabled=False), 0),
}


def release(scene, strategy, autoscaler):
    for version in ("v1", "v2"):
        scene.apply(service(), service("trial"), rollout(strategy, 10, version), wait=5)
    scene.apply(autoscaler)


def serve(scene, seconds, load, share, idle=0.0):
    """The new version gets its share of the load or, with none, every pod gets the same."""

    def cores(pod):
        ready = [each for each in scene.pods if each.ready]
        if share is None:
            return idle + load / len(ready)
        alike = sum(version_of(each) == version_of(pod) for each in ready)
        return idle + load * (share if version_of(pod) == "v2" else 1 - share) / max(1, alike)

    cpu(scene, seconds, cores)


@pytest.mark.parametrize(("strategy", "share"), RELEASES.values(), ids=RELEASES)
def test_a_paused_release_does_not_inflate_the_count_and_still_follows_the_load(
    scene, strategy, share
):
    release(scene, strategy, hpa(HALF_A_CORE, maximum=50, behavior=QUICK, target="Rollout/web"))
    serve(scene, 30, 3, share, idle=0.2)
    assert (scene.sizes, all(scene.sets.values())) == ([], True)
    serve(scene, 30, 7.4, share)
    assert scene.sizes == [15]
    serve(scene, 30, 1.9, share)
    assert (scene.sizes, all(scene.sets.values())) == ([15, 4], True)


def test_a_paused_canary_sleeps_and_wakes_with_both_versions(scene):
    metric = MetricTarget("Pods", "requests_per_second", "AverageValue", 10)
    sleepy = hpa(metric, minimum=0, behavior=QUICK, target="Rollout/web")
    release(scene, routed(*STEPS), sleepy)
    requests(scene, 20, rate=0)
    assert scene.pods == []
    requests(scene, 5, rate=1)
    assert (scene.sizes, scene.sets) == ([0, 1], {"v1": 1, "v2": 1})
