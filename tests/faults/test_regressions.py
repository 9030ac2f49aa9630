"""What the fault simulator has found, each in the fewest steps."""

import asyncio
from contextlib import contextmanager
from itertools import product
from unittest.mock import patch

import pytest
from msgspec.structs import replace

from tests.support import documents as d
from tests.support.analysis import metric, template
from tests.support.demand import cpu
from tests.support.rollouts import HOLD, phase, release, rollout_state, tell
from tests.support.scene import START, Scene
from tests.support.snapshots import save
from tidelog.services.replay.virtual.fake_host import PodBehavior
from tidelog.services.rollout_controller.strategies.canary import split_replicas
from tidelog.shared.config import GROUP_MANAGER, ROLLOUT_CONTROLLER
from tidelog.shared.model.analysis.measurements import Scalar
from tidelog.shared.model.analysis.run import AnalysisRequest, TemplateRef
from tidelog.shared.model.base import Number
from tidelog.shared.model.events.groups import PodCreated, PodStopRequested
from tidelog.shared.model.log.inputs import Abort, Cordon, Delete, Pause, Promote, Restart
from tidelog.shared.model.scaling.metric_targets import Behavior, MetricTarget, Rate, ScalingRules
from tidelog.shared.model.workloads.group import Resize
from tidelog.shared.model.workloads.strategies import Canary, Limits, Recreate, Step, Wait

YEAR = 365 * 86_400


def test_a_canary_keeps_its_step_when_the_controller_starts_from_a_snapshot(scene):
    release(scene, Canary((Step(25), HOLD, Step(50), HOLD)), "v1", "v2")
    tell(scene, Promote)
    scene.run(save(scene.backend, scene.entries))
    scene.kill(ROLLOUT_CONTROLLER)
    scene.start(ROLLOUT_CONTROLLER)
    scene.run_for(5)
    assert (rollout_state(scene).step_index, scene.sets) == (3, {"v1": 2, "v2": 2})


@contextmanager
def slow_group_manager(scene):
    """Each of its commits takes 3 s to land."""
    append = scene.backend.log.append

    async def slowly(writer, *rest):
        await asyncio.sleep(3 * (writer == GROUP_MANAGER))
        return await append(writer, *rest)

    with patch.object(scene.backend.log, "append", slowly):
        yield


def test_old_pods_go_before_new_ones_come_in_whichever_order_the_sets_are_seen(scene):
    scene.apply(d.deployment(2, surge=0, unavailable=2), wait=5)
    with slow_group_manager(scene):
        scene.apply(d.replica_set(1, "busy", d.template(labels={"a": "b"}), {"a": "b"}))
        scene.apply(d.deployment(2, "v2", surge=0, unavailable=2))
    scene.run_for(5)
    last = [type(event) for event in scene.events(PodCreated | PodStopRequested)[-4:]]
    assert last == [PodStopRequested] * 2 + [PodCreated] * 2


def test_recreate_waits_even_for_old_pods_that_were_recorded_late(scene):
    scene.set_fate(lambda _: PodBehavior(stops_after=10))
    with slow_group_manager(scene):
        for version in ("v1", "v2"):
            scene.apply(d.deployment(2, version, strategy=Recreate()))
    scene.run_for(5)
    assert [d.version_of(pod) for pod in scene.all("pods")] == ["v1", "v1"]
    scene.run_for(10)
    assert [d.version_of(pod) for pod in scene.all("pods")] == ["v2", "v2"]


def test_scaling_in_during_a_broken_rollout_keeps_enough_pods_available(scene):
    scene.set_fate(lambda pod: PodBehavior(gets_ready=d.version_of(pod) == "v1"))
    for version in ("v1", "v2"):
        scene.apply(d.deployment(4, version, surge=1, unavailable=1), wait=5)
    assert scene.sets == {"v1": 3, "v2": 2}
    scene.apply(d.deployment(3, "v2", surge=1, unavailable=0), wait=5)
    assert scene.sets == {"v1": 3, "v2": 1}


def test_an_abort_does_not_count_on_a_pod_whose_stop_is_on_its_way(scene):
    scene.apply(d.deployment(1, surge=1, unavailable=0), wait=5)
    scene.set_fate(lambda _: PodBehavior(starts_after=4))
    scene.apply(d.deployment(1, "v2", surge=1, unavailable=0), wait=0)
    with slow_group_manager(scene):
        scene.run_for(5)
        scene.do(Abort, scene.get("deploy/web").ref, wait=0)
    for _ in range(15):
        scene.run_for(1)
        assert any(pod.ready for pod in scene.pods)
    assert scene.sets == {"v1": 1, "v2": 0}


def test_no_set_shrinks_on_the_strength_of_a_pod_whose_stop_is_on_its_way(scene):
    scene.apply(d.deployment(4, surge=2, unavailable=0), wait=5)
    scene.set_fate(lambda _: PodBehavior(gets_ready=False))
    scene.apply(d.deployment(4, "v2", surge=2, unavailable=0))
    scene.apply(d.deployment(4, "v2", surge=1, unavailable=0))
    scene.kill(GROUP_MANAGER)
    scene.scale("deploy/web", 3)
    assert scene.sets == {"v1": 3, "v2": 1}
    scene.set_ready(scene.pods[-1])
    assert scene.sets == {"v1": 3, "v2": 1}
    scene.start(GROUP_MANAGER)
    scene.run_for(1)
    assert scene.sets == {"v1": 2, "v2": 2}


def test_a_paused_deployment_makes_up_for_a_set_that_is_deleted(scene):
    scene.apply(d.deployment(4, surge=1, unavailable=1), wait=5)
    scene.set_fate(lambda _: PodBehavior(gets_ready=False))
    scene.apply(d.deployment(4, "v2", surge=1, unavailable=1))
    scene.do(Pause, scene.get("deploy/web").ref, True)
    scene.do(Delete, (scene.pods[-1].owner,))
    assert scene.sets == {"v1": 4}


def test_a_restart_replaces_each_pod_once_though_the_group_manager_s_clock_is_behind(scene):
    release(scene, Canary(), "v1", replicas=2)
    with patch.object(scene.runtimes[GROUP_MANAGER], "now", lambda: START):
        for created in (4, 6):
            tell(scene, Restart)
            assert (len(scene.events(PodCreated)), phase(scene)) == (created, "Healthy")


@pytest.mark.parametrize("seconds", [20, YEAR])
def test_a_restart_replaces_every_pod_though_the_clock_has_gone_back(scene, seconds):
    release(scene, Canary(), "v1", replicas=2)
    scene.jump(-seconds)
    tell(scene, Restart)
    assert (len(scene.events(PodCreated)), phase(scene)) == (4, "Healthy")


def test_a_restart_goes_on_when_the_clock_goes_back_in_the_middle_of_it(scene):
    release(scene, Canary(), "v1", replicas=2)
    scene.set_fate(lambda _: PodBehavior(starts_after=20))
    tell(scene, Restart)
    scene.jump(-YEAR)
    scene.run_for(45)
    assert (len(scene.events(PodCreated)), phase(scene)) == (4, "Healthy")


def test_a_new_template_cancels_a_restart_for_good_though_the_clock_has_gone_back(scene):
    steps = Canary((Step(25), HOLD))
    release(scene, steps, "v1")
    scene.set_fate(lambda _: PodBehavior(starts_after=20))
    tell(scene, Restart)
    scene.jump(-60)
    release(scene, steps, "v2")
    scene.run_for(120)
    assert [stop.reason for stop in scene.events(PodStopRequested)].count("Restarted") == 1


def test_a_pause_ends_soon_after_the_clock_has_jumped_past_it(scene):
    release(scene, Canary((Step(25), Step(pause=Wait(3600)))), "v1", "v2")
    scene.jump(3600)
    scene.run_for(65)
    assert phase(scene) == "Healthy"


def test_every_weight_has_a_split_even_with_no_surge():
    for replicas, surge, weight in product(range(1, 21), range(2), range(101)):
        assert (
            replicas <= sum(split_replicas(Limits(replicas, surge, 1), weight)) <= replicas + surge
        )
    assert split_replicas(Limits(2, 0, 1), 75) == (1, 1)


def test_a_pod_that_crashes_everywhere_does_not_hold_up_a_drain(scene):
    scene.add_host("b")
    scene.set_fate(lambda _: PodBehavior(crashes=True))
    scene.apply(d.replica_set(1))
    scene.do(Cordon, scene.get("host/a").ref, "drain", wait=5)
    assert scene.spread() == {"b": 1}


@pytest.mark.parametrize("min_ready", [0, 2])
def test_pods_stay_available_when_the_clock_goes_back(scene, min_ready):
    scene.apply(d.rollout(Canary((Step(25), HOLD)), min_ready_seconds=min_ready), wait=5)
    scene.jump(-YEAR)
    release(scene, Canary((Step(25), HOLD)), "v2", min_ready_seconds=min_ready)
    assert (phase(scene), rollout_state(scene).stable.available) == ("Paused", 3)


def test_a_pause_begins_again_when_the_clock_goes_back(scene):
    release(scene, Canary((Step(25), Step(pause=Wait(20)))), "v1", "v2")
    scene.jump(-YEAR)
    scene.run_for(30)
    assert phase(scene) == "Paused"
    scene.run_for(10)
    assert phase(scene) == "Healthy"


def test_an_analysis_goes_on_measuring_when_the_clock_goes_back():
    async def ask(*_):
        return Scalar(Number(0))

    provider = {"prometheus": {"address": "http://127.0.0.1:9090", "query": "errors"}}
    check = metric("errors", provider, successCondition="result < 1", interval="10s", count=3)
    with Scene(ask=ask) as scene:
        scene.add_host("a")
        scene.apply(template(check))
        release(
            scene, Canary((Step(analysis=AnalysisRequest((TemplateRef("checks"),))),)), "v1", "v2"
        )
        scene.jump(-YEAR)
        scene.kill("metrics")
        scene.start("metrics")
        scene.run_for(60)
        assert phase(scene) == "Healthy"


def test_a_composite_goes_on_repeating_when_the_clock_has_gone_back(scene):
    group = d.launch_configuration(), d.auto_scaling_group(), d.policy("up", 1, cooldown=10)
    steady = d.alarm(treat_missing_data="breaching")
    scene.apply(*group, steady, d.composite("both", "ALARM(high)", fires=["up"]), wait=5)
    scene.jump(-YEAR)
    scene.run_for(18)
    assert scene.sizes == [2, 3, 4]


def test_a_cooldown_does_not_wait_for_a_clock_that_has_gone_back(scene):
    group = d.launch_configuration(), d.auto_scaling_group()
    scene.apply(*group, d.policy("up", 1, cooldown=10), d.alarm(fires=["up"]))
    scene.load(90, 5)
    scene.jump(-YEAR)
    scene.load(90, 18)
    assert scene.sizes == [2, 3, 4]


def test_an_autoscaler_measures_and_moves_when_the_clock_has_gone_back(scene):
    scene.apply(d.deployment(2, runs=d.template(requests={"cpu": "1"})), d.hpa(maximum=8))
    cpu(scene, 3, lambda _: 0.5)
    cpu(scene, 8, lambda _: 2)
    assert scene.sizes == [4]
    scene.jump(-YEAR)
    scene.kill("metrics")
    scene.start("metrics")
    cpu(scene, 10, lambda _: 2)
    assert scene.sizes == [4, 8]


def test_a_recommendation_leaves_its_window_on_time_when_the_clock_has_gone_back(scene):
    metric_target, slow = (
        MetricTarget("External", "load", "AverageValue", 10),
        Behavior(ScalingRules(), ScalingRules(10)),
    )
    scene.apply(d.deployment(4), d.hpa(metric_target, behavior=slow))
    scene.load(90, 5)
    scene.scale("deploy/web", 4, wait=0)
    scene.jump(-YEAR)
    scene.load(10, 30)
    assert scene.sizes[-1] == 1


def test_a_change_that_the_clock_went_back_in_the_middle_of_limits_no_rate(scene):
    metric_target, paced = (
        MetricTarget("External", "load", "AverageValue", 10),
        ScalingRules(policies=(Rate("Pods", 1, 5),)),
    )
    scene.set_fate(lambda _: PodBehavior(starts_after=3))
    scene.apply(d.deployment(1), d.hpa(metric_target, behavior=Behavior(paced, paced)), wait=5)
    while not scene.sizes:
        scene.load(30, 1)
    scene.jump(-YEAR)
    scene.kill("policy")
    scene.run_for(5)
    scene.start("policy")
    scene.load(30, 20)
    assert scene.sizes == [2, 3]


def test_a_group_grows_and_heals_when_the_clock_has_gone_back(scene):
    scene.apply(d.launch_configuration(), d.auto_scaling_group(8, maximum=20), wait=20)
    scene.kill(GROUP_MANAGER)
    scene.kill_pod(scene.pods[0])
    scene.jump(-YEAR)
    scene.start(GROUP_MANAGER)
    scene.scale("asg/asg", 12, wait=5)
    assert sum(pod.ready for pod in scene.pods) == 12


def test_a_trial_pod_serves_on_when_its_workload_wakes_as_its_version_is_overtaken(scene):
    def version(name):
        made = d.deployment(version=name)
        return replace(made, spec=replace(made.spec, size=Resize()))

    scene.set_fate(lambda _: PodBehavior(starts_after=3))
    scene.apply(version("v1"), wait=5)
    scene.scale("deploy/web", 0, wait=5)
    scene.apply(d.hpa(MetricTarget("External", "load", "AverageValue", 10), minimum=0))
    scene.apply(version("v2"), wait=1)
    scene.kill(ROLLOUT_CONTROLLER)
    scene.load(5, 5)
    scene.apply(version("v3"))
    scene.start(ROLLOUT_CONTROLLER)
    scene.run_for(1)
    assert [d.version_of(pod) for pod in scene.pods if pod.ready and pod.active] == ["v2"]
    scene.load(5, 10)
    assert [d.version_of(pod) for pod in scene.pods] == ["v3"]


def _scaling_at_each_breach(scene):
    group = d.launch_configuration(), d.auto_scaling_group(maximum=50)
    scene.apply(*group, d.policy("up", 1, cooldown=0), d.alarm(fires=["up"]))
    scene.load(10, 40)
    scene.load(95, 5)
    assert scene.sizes


@pytest.mark.parametrize("restarted", [(), ("metrics", "alarms", "policy")])
def test_no_period_is_acted_on_again_when_the_clock_goes_back_a_little(scene, restarted):
    _scaling_at_each_breach(scene)
    before = scene.sizes
    scene.jump(-20)
    for service in restarted:
        scene.kill(service)
        scene.start(service)
    scene.run_for(19.5)
    assert scene.sizes == before
    scene.load(95, 5)
    assert scene.sizes != before


def test_samples_do_not_count_again_when_a_clock_that_was_far_ahead_gets_there(scene):
    _scaling_at_each_breach(scene)
    scene.load(10, 3)
    before = scene.sizes
    scene.jump(-120)
    scene.load(75, 130)
    assert scene.sizes == before
