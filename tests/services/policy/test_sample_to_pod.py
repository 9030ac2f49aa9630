"""From a sample to a pod, through every service."""

from itertools import pairwise

import pytest

from tests.support.documents import (
    alarm,
    auto_scaling_group,
    deployment,
    launch_configuration,
    policy,
    replica_set,
)
from tests.support.scene import START
from tidelog.services.replay.virtual.fake_host import PodBehavior
from tidelog.shared.config import ALARMS, GROUP_MANAGER, METRICS, POLICY, REGISTRY
from tidelog.shared.messages.samples import Sample
from tidelog.shared.model.alarms.alarm import Action
from tidelog.shared.model.events.alarms import ActionFailed, AlarmChanged, AlarmExplained
from tidelog.shared.model.events.sizes import Held, Scaled, ScaleRequested
from tidelog.shared.model.log.inputs import Execute, Scale
from tidelog.shared.model.workloads.group import Resize, Size


def autoscaled(scene, cooldown=1, period=1, **group):
    scene.apply(
        launch_configuration(),
        auto_scaling_group(default_cooldown=cooldown, **group),
        policy("grow", 30, "PercentChangeInCapacity"),
        policy("shrink", -2),
        alarm("high", ">=", 80, fires=["grow"], period=period),
        alarm("low", "<=", 40, fires=["shrink"], period=period),
    )


def holds(scene):
    return [type(event.reason).__name__ for event in scene.events(Held)]


def test_steady_load_takes_a_group_up_by_ones_and_down_by_twos(scene):
    autoscaled(scene, cooldown=300, period=120)
    scene.load(95, seconds=1500, every=30)
    assert (scene.sizes, len(scene.pods)) == ([2, 3, 4, 5], 5)
    scene.load(5, seconds=900, every=30)
    assert (scene.sizes, len(scene.pods)) == ([2, 3, 4, 5, 3, 1], 1)
    assert all(later - earlier > 300 for earlier, later in pairwise(scene.times(Scaled)))


def test_a_pod_can_be_traced_back_to_the_alarm_and_who_applied_it(scene):
    autoscaled(scene, cooldown=300)
    scene.load(95, seconds=5)
    assert scene.why(scene.pods[-1]) == [
        *("PodCreated", "Scaled", "ScaleRequested", "ActionFired", "AlarmChanged", "Created"),
        "user",
    ]
    [change] = [event for event in scene.events(AlarmChanged) if event.new == "ALARM"]
    assert change.words().endswith("Average of load was 95, 95; 2 of 2 >= 80, 2 needed.")
    assert scene.events(ScaleRequested)[0].words() == (
        "ScalingPolicy/grow asks for 2 pods: "
        "adding 30% of 1 pod, raised to the minimum of 1, makes 2."
    )


def test_the_cooldown_starts_when_the_last_pod_is_up(scene):
    autoscaled(scene, cooldown=30)
    scene.set_fate(lambda _: PodBehavior(starts_after=20))
    scene.load(95, seconds=60)
    first, second = scene.times(Scaled)
    assert second - first == pytest.approx(20 + 30, abs=1.1)


def test_one_cooldown_holds_both_directions_and_a_policys_own_length_wins(scene):
    autoscaled(scene, cooldown=5)
    scene.apply(policy("grow", 2, cooldown=100))
    scene.load(95, seconds=4)
    scene.load(5, seconds=90)
    assert scene.sizes == [3]
    scene.load(5, seconds=15)
    assert scene.sizes == [3, 1]


def test_a_pod_that_never_gets_ready_does_not_stop_scaling_for_ever(scene):
    autoscaled(scene)
    scene.set_fate(lambda _: PodBehavior(gets_ready=False))
    scene.load(95, seconds=290)
    assert scene.sizes == [2]
    scene.load(95, seconds=20)
    assert scene.sizes == [2, 3]


def test_a_group_that_rests_at_its_bound_says_so_once_and_then_writes_nothing(scene):
    autoscaled(scene)
    scene.load(5, seconds=10)
    position = scene.world.position
    scene.load(5, seconds=300)
    assert scene.world.position == position
    assert [event.words() for event in scene.events(Held)] == [
        (
            "ScalingPolicy/shrink did not scale it for Alarm/low: "
            "1 - 2 is -1, and the minimum makes it 1."
        )
    ]


def test_repeats_record_a_hold_only_for_a_new_reason_and_at_most_once_a_minute(scene):
    autoscaled(scene, cooldown=200, maximum=3)
    scene.set_fate(lambda _: PodBehavior(starts_after=5))
    scene.load(95, seconds=500)
    assert holds(scene) == ["StillScaling", "CoolingDown", "NoChange"]
    assert all(later - earlier >= 60 for earlier, later in pairwise(scene.times(Held)))


def test_a_hold_gives_the_reading_the_recommendation_and_its_end(scene):
    autoscaled(scene, cooldown=200)
    scene.set_fate(lambda _: PodBehavior(starts_after=5))
    scene.load(95, seconds=70)
    starting, cooling = (event.words() for event in scene.events(Held))
    assert (
        "adding 30% of 2 pods, raised to the minimum of 1, makes 3, "
        "but pods from an earlier change are still starting"
    ) in starting
    assert (
        "adding 30% of 2 pods, raised to the minimum of 1, makes 3, "
        "but the cooldown lasts until 2027-01-15T08:03:2"
    ) in cooling
    assert "is still in ALARM: Average of load was 95, 95;" in cooling


def test_an_action_is_run_if_its_alarm_has_only_been_explained_since(scene):
    silent = alarm(fires=["grow"], treat_missing_data="breaching")
    scene.apply(launch_configuration(), auto_scaling_group(), policy("grow", 1))
    scene.kill(POLICY)
    scene.apply(silent, wait=2)
    scene.publish(Sample("load", 1, dimensions={"host": "a"}))
    scene.run_for(3)
    assert len(scene.events(AlarmExplained)) == len(scene.get("policy/grow").pending) == 1
    scene.start(POLICY)
    scene.run_for(1)
    assert scene.events(ScaleRequested)[0].trigger.repeat is False
    assert (scene.sizes, "Outdated" in holds(scene)) == ([2], False)


def test_a_fired_action_waits_for_a_policy_service_that_is_down(scene):
    autoscaled(scene, cooldown=300)
    scene.kill(POLICY)
    scene.load(95, seconds=30)
    assert len(scene.get("policy/grow").pending) == 1
    scene.start(POLICY)
    scene.load(95, seconds=30)
    assert (scene.sizes, scene.get("policy/grow").pending) == ([2], ())


def test_an_action_whose_alarm_has_since_cleared_is_answered_but_not_run(scene):
    autoscaled(scene)
    scene.kill(POLICY)
    scene.load(95, seconds=5)
    scene.load(60, seconds=5)
    scene.start(POLICY)
    scene.run_for(1)
    assert (scene.sizes, holds(scene), scene.get("policy/grow").pending) == ([], ["Outdated"], ())


@pytest.mark.parametrize("service", [METRICS, ALARMS, POLICY, GROUP_MANAGER, REGISTRY, "agent.a"])
def test_restarting_a_service_again_and_again_skips_and_doubles_no_step(scene, service):
    autoscaled(scene)
    for value in [95] * 25 + [5] * 20:
        scene.load(value, seconds=1, every=0.5)
        scene.kill(service)
        scene.start(service)
        scene.load(value, seconds=0.25, every=0.25)
    assert (scene.sizes, len(scene.pods), len(scene.hosts["a"].pods)) == ([2, 3, 4, 5, 3, 1], 1, 1)


def test_the_owner_answers_within_the_bounds_as_they_are_by_then(scene):
    autoscaled(scene, cooldown=300)
    scene.apply(policy("grow", 4))
    scene.kill(GROUP_MANAGER)
    scene.apply(auto_scaling_group(maximum=3, default_cooldown=300))
    scene.load(95, seconds=5)
    scene.start(GROUP_MANAGER)
    scene.load(95, seconds=5)
    assert scene.get("asg/asg").size == Size(3, 1, 3)


@pytest.mark.parametrize(
    ("workload", "name"), [(replica_set(1), "ReplicaSet/web"), (deployment(1), "Deployment/web")]
)
def test_a_policy_scales_a_workload_with_no_bounds_within_its_own(scene, workload, name):
    grow = policy("grow", 2, target=name, max_replicas=4, cooldown=1)
    scene.apply(workload, grow, alarm(fires=["grow"]))
    scene.load(95, seconds=15)
    assert (scene.sizes, len(scene.pods)) == ([3, 4], 4)


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        (policy("grow", 1, enabled=False), "Disabled"),
        (auto_scaling_group(suspended=("AlarmNotification",)), "Suspended"),
    ],
)
def test_a_policy_that_may_not_act_says_why(scene, change, reason):
    autoscaled(scene)
    scene.apply(change)
    scene.load(95, seconds=10)
    assert (scene.sizes, holds(scene)) == ([], [reason])


def test_an_alarm_whose_actions_are_off_changes_state_and_fires_nothing(scene):
    autoscaled(scene)
    scene.apply(alarm("high", fires=["grow"], actions_enabled=False))
    scene.load(95, seconds=10)
    assert (scene.get("alarm/high").state, scene.sizes) == ("ALARM", [])


def test_an_action_on_a_policy_that_is_not_there_is_recorded(scene):
    scene.apply(alarm(fires=["nothing"]))
    scene.load(95, seconds=10)
    assert len(scene.events(ActionFailed)) == 1


def test_a_new_alarm_with_no_data_runs_its_actions_for_that(scene):
    scene.apply(launch_configuration(), auto_scaling_group(), policy("safe", 3, "ExactCapacity"))
    scene.apply(alarm(insufficient_data_actions=(Action("safe"),)), wait=5)
    assert scene.sizes == [3]


def test_executing_a_policy_ignores_the_cooldown_unless_told(scene):
    autoscaled(scene, cooldown=300)
    grow = scene.get("policy/grow").ref
    scene.do(Execute, grow)
    assert "the cooldown lasts until" in scene.refusal(Execute, grow, honor_cooldown=True)
    scene.do(Execute, grow)
    assert scene.sizes == [2, 3]
    assert scene.get("asg/asg").cooldown_ends > START + 300


def test_a_bound_moved_by_hand_drags_the_count_along(scene):
    autoscaled(scene)
    scene.scale("asg/asg", minimum=3)
    scene.scale("asg/asg", minimum=0, maximum=2)
    assert (scene.sizes, len(scene.pods)) == ([3, 2], 2)


@pytest.mark.parametrize(
    ("name", "resize", "problem"),
    [
        ("asg/asg", Resize(6), "6 is outside its bounds of 1 to 5"),
        ("asg/asg", Resize(minimum=6), "the minimum, 6, would be above the maximum, 5"),
        ("asg/asg", Resize(-1), "cannot be negative"),
        ("deploy/web", Resize(5001), "at most 5000 pods (the setting maxPodsPerGroup)"),
        ("deploy/web", Resize(maximum=3), "no bounds of its own"),
    ],
)
def test_a_size_that_cannot_be_is_refused(scene, name, resize, problem):
    scene.apply(launch_configuration(), auto_scaling_group(), deployment())
    scene.run_for(5)
    assert problem in scene.refusal(Scale, scene.get(name).ref, resize)


def test_an_alarm_that_does_not_repeat_calls_its_policy_once(scene):
    once = alarm(fires=["grow"], repeat_actions=False)
    scene.apply(launch_configuration(), auto_scaling_group(), policy("grow", 1, cooldown=0), once)
    scene.load(95, seconds=20)
    assert scene.sizes == [2]
