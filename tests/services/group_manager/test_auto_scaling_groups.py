from itertools import pairwise

import pytest
from msgspec.structs import replace

from tests.support.documents import (
    auto_scaling_group,
    launch_configuration,
    replica_set,
    version_of,
)
from tidelog.services.replay.virtual.fake_host import PodBehavior
from tidelog.services.replay.virtual.harness import ROOMY_HOST
from tidelog.shared.model.events.groups import PodCreated
from tidelog.shared.model.log.inputs import Protect, SetHealth
from tidelog.shared.model.workloads.group import HealthCheck


def group(scene, desired, **spec):
    scene.apply(launch_configuration(), auto_scaling_group(desired, 0, 50, **spec), wait=5)


def zoned_hosts(scene, *zones):
    for zone in zones:
        scene.add_host(f"in-{zone}", replace(ROOMY_HOST, zone=zone))


def test_a_group_starts_at_its_minimum(scene):
    scene.apply(launch_configuration(), auto_scaling_group(minimum=2))
    assert len(scene.pods) == 2


def test_a_new_launch_configuration_touches_only_new_pods_and_the_old_ones_go_first(scene):
    group(scene, 2)
    scene.apply(
        launch_configuration("v2", "next"), auto_scaling_group(3, launch_configuration="next")
    )
    assert [version_of(pod) for pod in scene.pods] == ["v1", "v1", "v2"]
    scene.scale("asg/asg", 1)
    assert [version_of(pod) for pod in scene.pods] == ["v2"]


@pytest.mark.parametrize(
    ("policy", "survivor"),
    [("OldestInstance", 2), ("NewestInstance", 0), ("ClosestToNextInstanceHour", 0)],
)
def test_a_termination_policy_picks_who_goes(scene, policy, survivor):
    group(scene, 0, termination_policies=(policy,))
    for size, wait in ((1, 1200), (2, 600), (3, 1900)):
        scene.scale("asg/asg", size, wait=wait)
    before = scene.pods
    scene.scale("asg/asg", 1)
    assert scene.pods == [before[survivor]]


def test_zones_stay_even_on_the_way_up_and_down(hostless):
    zoned_hosts(hostless, "x", "y", "z")
    group(hostless, 0, zones=("x", "y"), termination_policies=("NewestInstance",))
    for size in (5, 4, 2):
        hostless.scale("asg/asg", size)
        assert sorted(hostless.spread().values()) == [size // 2, size - size // 2]
        assert set(hostless.spread()) == {"in-x", "in-y"}


def test_a_zone_that_no_host_declares_is_only_a_label(scene):
    group(scene, 2, zones=("x", "y"))
    assert (scene.spread("zone"), scene.spread()) == ({"x": 1, "y": 1}, {"a": 2})


def test_rebalancing_launches_first_and_never_dips_below_the_size(hostless):
    zoned_hosts(hostless, "x", "y")
    group(hostless, 4, zones=("x",))
    hostless.set_fate(lambda _: PodBehavior(starts_after=3))
    hostless.apply(auto_scaling_group(4, zones=("x", "y")), wait=0)
    for _ in range(20):
        assert sum(pod.ready for pod in hostless.pods) >= 4
        assert len(hostless.pods) <= 5
        hostless.run_for(0.5)
    assert hostless.spread() == {"in-x": 2, "in-y": 2}
    assert len(hostless.events(PodCreated)) == 6


def test_pods_leave_a_zone_that_was_dropped(hostless):
    zoned_hosts(hostless, "x", "y")
    group(hostless, 2, zones=("x", "y"))
    hostless.apply(auto_scaling_group(2, zones=("y",)))
    assert hostless.spread() == {"in-y": 2}


def test_a_pod_that_dies_is_replaced_at_once_and_the_new_one_says_why(scene):
    group(scene, 2, health_check=HealthCheck(grace=300))
    dead = scene.pods[0]
    scene.kill_pod(dead)
    assert (len(scene.pods), scene.pods[-1].replaces) == (2, dead.ref)
    assert scene.why(scene.pods[-1])[-2:] == ["ContainerExited", "host a"]


def test_pods_that_keep_dying_young_are_replaced_ever_more_slowly(scene):
    scene.set_fate(lambda _: PodBehavior(crashes=True))
    group(scene, 1)
    scene.run_for(60)
    waits = [round(later - earlier) for earlier, later in pairwise(scene.times(PodCreated))]
    assert waits == [0, 1, 2, 4, 8, 16, 32]
    assert [pod.status.phase for pod in scene.all("pods")] == ["Failed"]


def test_an_unready_pod_is_replaced_only_under_a_readiness_check_and_after_its_grace(scene):
    group(scene, 1)
    [unready] = scene.pods
    scene.set_ready(unready, ready=False)
    scene.run_for(30)
    scene.apply(auto_scaling_group(1, health_check=HealthCheck(grace=60, readiness=True)))
    assert [pod.uid for pod in scene.pods] == [unready.uid]
    scene.run_for(30)
    assert [pod.replaces for pod in scene.pods] == [unready.ref]


def test_unready_pods_are_replaced_a_tenth_at_a_time(scene):
    group(scene, 20, health_check=HealthCheck(readiness=True))
    scene.set_fate(lambda _: PodBehavior(starts_after=10))
    scene.set_ready(*scene.pods, ready=False)
    for replaced in (2, 4, 6):
        assert sum(pod.replaces is not None for pod in scene.pods) == replaced
        scene.run_for(10.1)


def test_a_pod_marked_unhealthy_is_replaced_but_not_in_its_grace_unless_told(scene):
    group(scene, 1, health_check=HealthCheck(grace=300), suspended=("HealthCheck",))
    [marked] = scene.pods
    assert "grace period" in scene.refusal(SetHealth, marked.ref, healthy=False)
    scene.do(SetHealth, marked.ref, healthy=False, respect_grace=False)
    assert [pod.replaces for pod in scene.pods] == [marked.ref]


def test_protected_pods_outlast_a_scale_in_and_the_group_says_why(scene):
    group(scene, 3, protects_new_pods=True)
    scene.scale("asg/asg", 1)
    assert len(scene.pods) == 3
    assert "protected from scale-in" in scene.get("asg/asg").blocked
    for pod in scene.pods[:2]:
        scene.do(Protect, pod.ref, protected=False)
    assert (len(scene.pods), scene.get("asg/asg").blocked) == (1, "")


def test_protection_does_not_stop_a_health_replacement(scene):
    group(scene, 1, protects_new_pods=True)
    [dead] = scene.pods
    scene.kill_pod(dead)
    assert [pod.replaces for pod in scene.pods] == [dead.ref]


def test_only_a_pod_of_an_auto_scaling_group_can_be_protected(scene):
    scene.apply(replica_set(1))
    assert "not in an AutoScalingGroup" in scene.refusal(Protect, scene.pods[0].ref, protected=True)


@pytest.mark.parametrize(("process", "size"), [("Launch", 3), ("Terminate", 1)])
def test_a_suspended_process_holds_the_pods_as_they_are_until_it_resumes(scene, process, size):
    group(scene, 2)
    scene.apply(auto_scaling_group(size, suspended=(process,)))
    assert (len(scene.pods), scene.get("asg/asg").blocked) == (
        2,
        f"its {process} process is suspended",
    )
    scene.apply(auto_scaling_group(size))
    assert len(scene.pods) == size


@pytest.mark.parametrize(
    ("process", "left"),
    [("Launch", 0), ("Terminate", 1), ("HealthCheck", 1), ("ReplaceUnhealthy", 1)],
)
def test_a_dead_pod_is_not_replaced_while_a_process_that_it_needs_is_suspended(
    scene, process, left
):
    group(scene, 1)
    scene.apply(auto_scaling_group(1, suspended=(process,)))
    scene.kill_pod(scene.pods[0])
    scene.run_for(30)
    assert (scene.pods, len(scene.all("pods"))) == ([], left)
    scene.apply(auto_scaling_group(1))
    assert len(scene.pods) == 1


def test_zones_are_not_rebalanced_while_that_is_suspended(scene):
    group(scene, 4, zones=("x",))
    scene.apply(auto_scaling_group(4, zones=("x", "y"), suspended=("AZRebalance",)), wait=30)
    assert scene.spread("zone") == {"x": 4}


def test_a_group_whose_launch_configuration_is_gone_says_so_and_resumes_when_it_is_back(scene):
    group(scene, 1)
    scene.delete("lc/lc", force=True)
    scene.scale("asg/asg", 2)
    assert scene.get("asg/asg").blocked == "there is no LaunchConfiguration/lc"
    scene.apply(launch_configuration())
    assert len(scene.pods) == 2


@pytest.mark.parametrize("zone", "ab")
def test_a_replacement_takes_the_place_of_the_dead_pod_and_moves_no_other(scene, zone):
    scene.apply(launch_configuration(), auto_scaling_group(2, zones=("a", "b")), wait=20)
    [dead] = [pod for pod in scene.pods if pod.zone == zone]
    scene.kill_pod(dead)
    scene.run_for(10)
    assert [created.zone for created in scene.events(PodCreated)] == ["a", "b", zone]


@pytest.mark.parametrize("zones", [(), ("a", "b"), ("a", "b", "c")])
def test_zones_do_not_defeat_the_back_off_of_a_broken_launch_configuration(scene, zones):
    scene.set_fate(lambda _: PodBehavior(crashes=True))
    scene.apply(launch_configuration(), auto_scaling_group(2, zones=zones), wait=60)
    assert len(scene.events(PodCreated)) <= 2 * 8
