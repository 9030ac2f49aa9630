import pytest
from msgspec.structs import replace

from tests.support.documents import (
    WEB,
    auto_scaling_group,
    deployment,
    launch_configuration,
    pod,
    replica_set,
    template,
    version_of,
)
from tidelog.services.group_manager.termination_order import DELETION_COST
from tidelog.services.replay.virtual.fake_host import PodBehavior
from tidelog.shared.config import GROUP_MANAGER
from tidelog.shared.model.common.selector import Requirement, Selector
from tidelog.shared.model.events.groups import PodCreated
from tidelog.shared.model.log.inputs import Apply, Label, Scale
from tidelog.shared.model.workloads.group import Resize
from tidelog.shared.rules import resize


def names(pods):
    return {pod.name for pod in pods}


def test_a_set_keeps_its_size_and_an_idle_one_writes_nothing(scene):
    scene.apply(replica_set(3))
    assert [pod.ready for pod in scene.pods] == [True] * 3
    position = scene.world.position
    scene.run_for(600)
    assert scene.world.position == position


def test_a_deleted_pod_is_replaced_at_once_and_the_new_one_says_why(scene):
    scene.set_fate(lambda _: PodBehavior(stops_after=20))
    scene.apply(replica_set(2))
    scene.delete(str(scene.pods[0].ref))
    assert (len(scene.pods), len(scene.all("pods"))) == (2, 3)
    assert scene.why(scene.pods[-1]) == ["PodCreated", "PodStopRequested", "user"]
    scene.run_for(20)
    assert len(scene.all("pods")) == 2


def test_a_pod_deleted_by_force_is_forgotten_without_waiting_for_its_host(scene):
    scene.apply(pod("solo"))
    scene.kill("agent.a")
    scene.delete("pod/solo")
    assert len(scene.all("pods")) == 1
    scene.delete("pod/solo", force=True)
    assert scene.all("pods") == []


def test_a_killed_process_restarts_in_the_same_pod(scene):
    scene.apply(replica_set(1))
    [before] = scene.pods
    scene.kill_pod(before)
    assert [(pod.uid, pod.restarts) for pod in scene.pods] == [(before.uid, 1)]


def test_a_new_template_leaves_running_pods_alone(scene):
    scene.apply(replica_set(2))
    scene.apply(replica_set(3, runs=template("v2")))
    assert [version_of(pod) for pod in scene.pods] == ["v1", "v1", "v2"]


def test_an_ownerless_pod_that_matches_is_adopted(scene):
    scene.apply(pod("stray"), pod("other", {"app": "db"}))
    scene.apply(replica_set(2))
    assert (scene.get("pod/stray").owner, scene.get("pod/other").owner) == (
        scene.get("rs/web").ref,
        None,
    )
    assert len(scene.events(PodCreated)) == 1


def test_a_stray_that_comes_to_a_full_set_is_adopted_and_is_the_one_to_go(scene):
    scene.apply(replica_set(2))
    before = names(scene.pods)
    scene.apply(pod("stray"))
    assert names(scene.all("pods")) == before


def test_a_pod_whose_labels_stop_matching_lives_on_and_is_replaced(scene):
    scene.apply(replica_set(2))
    released = scene.pods[0]
    scene.do(Label, released.ref, {"app": "debug"})
    assert (scene.get(str(released.ref)).owner, len(scene.pods)) == (None, 3)
    assert scene.why(scene.pods[-1]) == ["PodCreated", "PodReleased", "Labelled", "user"]


def test_an_expression_selects_too(scene):
    wide = replica_set(2)
    selector = Selector(match_expressions=(Requirement("app", "In", ("web", "www")),))
    scene.apply(
        pod("stray", {"app": "www"}), replace(wide, spec=replace(wide.spec, selector=selector))
    )
    assert (scene.get("pod/stray").owner.name, len(scene.pods)) == ("web", 2)


def test_two_sets_with_one_selector_each_keep_their_own(scene):
    scene.apply(replica_set(2, "x"), replica_set(3, "y"))
    assert sorted(pod.owner.name for pod in scene.pods) == list("xxyyy")
    assert len(scene.events(PodCreated)) == 5


def test_a_set_takes_no_pod_from_another_namespace(scene):
    scene.apply(pod("stray"), replica_set(1, namespace="other"))
    assert scene.get("pod/stray").owner is None


def test_deleting_a_set_stops_its_pods(scene):
    scene.apply(replica_set(3))
    scene.delete("rs/web")
    assert (scene.all("pods"), scene.hosts["a"].pods) == ([], {})


def test_orphaned_pods_run_on_and_a_new_set_takes_them(scene):
    scene.apply(replica_set(3))
    before = names(scene.pods)
    scene.delete("rs/web", orphan=True)
    assert [pod.owner for pod in scene.pods] == [None] * 3
    scene.apply(replica_set(3, "heir"))
    assert (
        {pod.name for pod in scene.pods if pod.owner.name == "heir"} == names(scene.pods) == before
    )


def test_pods_go_in_the_upstream_order(scene):
    def cost(amount):
        return {DELETION_COST: str(amount)}

    scene.apply(pod("old"), pod("cheap", WEB, cost(-1)), pod("dear", WEB, cost(1)), wait=1000)
    scene.apply(
        pod("young"), pod("unready", WEB, cost(9)), pod("unplaced", WEB, cost(9), node_name="z")
    )
    scene.set_ready(scene.get("pod/unready"), ready=False)
    scene.apply(replica_set(6))
    order = []
    for size in reversed(range(6)):
        before = names(scene.pods)
        scene.scale("rs/web", size)
        order += before - names(scene.pods)
    assert order == ["unplaced", "unready", "cheap", "young", "old", "dear"]


def test_scaling_in_thins_the_most_crowded_host_first(scene):
    scene.apply(replica_set(3), wait=1000)
    scene.add_host("b")
    scene.scale("rs/web", 4)
    scene.scale("rs/web", 2)
    assert scene.spread() == {"a": 1, "b": 1}


def test_a_broken_template_launches_one_small_wave_and_says_so(scene):
    scene.set_fate(lambda pod: PodBehavior(crashes=version_of(pod) == "v1"))
    scene.apply(replica_set(300), wait=60)
    assert len(scene.pods) == 8
    assert "failing" in scene.get("rs/web").blocked
    scene.apply(replica_set(300, runs=template("v2")), wait=10)
    assert (len(scene.pods), scene.get("rs/web").blocked) == (300, "")


def test_a_sound_template_launches_in_waves_that_double(scene):
    scene.apply(replica_set(100), wait=10)
    commits = (entry.commit.events for entry in scene.entries)
    assert [len(c) for c in commits if isinstance(c[0], PodCreated)] == [8, 8, 16, 32, 36]


@pytest.mark.parametrize(("crashes", "placed"), [(False, 600), (True, 8)])
def test_pods_that_wait_for_a_host_are_recorded_at_once_and_then_start_slowly(
    hostless, crashes, placed
):
    hostless.apply(replica_set(600))
    assert hostless.spread("unplaced") == {"no host has joined": 600}
    hostless.add_host("a").pod_behavior = lambda _: PodBehavior(crashes=crashes)
    hostless.run_for(15)
    assert hostless.spread()["a"] == placed


def test_an_adopted_pod_leaves_its_protection_behind(scene):
    scene.apply(launch_configuration(), auto_scaling_group(1, protects_new_pods=True))
    scene.delete("asg/asg", orphan=True)
    scene.apply(replica_set(0))
    assert scene.pods == []


def test_a_set_makes_no_pod_that_it_would_release_at_once(scene):
    shuns_its_own = Selector(WEB, (Requirement("pod-template-hash", "DoesNotExist"),))
    web = deployment(1)
    scene.apply(replace(web, spec=replace(web.spec, selector=shuns_its_own)))
    assert scene.events(PodCreated) == []
    assert "does not match the labels" in scene.all("rs")[0].blocked


def test_a_scale_comes_after_the_files_that_were_applied_before_it(scene):
    scene.apply(replica_set(1))
    scene.kill(GROUP_MANAGER)
    for count in (2, 3):
        scene.apply(replica_set(count), wait=0)
    command = Scale(scene.get("rs/web").ref, Resize(1), id="late", who="me")
    events = resize.scale(scene.world, command).events
    assert [(e.old.desired, e.new.desired) for e in events] == [(1, 2), (2, 3), (3, 1)]
    assert [e.cause for e in events[:-1]] == [r.event for r in scene.get("rs/web").requests]


def test_a_pod_can_be_applied_as_it_is_shown_but_not_moved(scene):
    scene.apply(pod("p"))
    shown = pod("p", node_name=scene.get("pod/p").host)
    assert [result.verb for result in scene.apply(shown).results] == ["unchanged"]
    assert "cannot change" in scene.refusal(Apply, (pod("p", node_name="elsewhere"),))


def test_a_new_size_and_its_first_pods_share_a_commit(scene):
    scene.apply(replica_set(0))
    position = scene.scale("ReplicaSet/web", 2).position
    events = scene.entries[position - 1].commit.events
    assert [type(event).__name__ for event in events] == ["Scaled", "PodCreated", "PodCreated"]
    assert scene.why(scene.pods[0]) == ["PodCreated", "Scaled", "user"]
