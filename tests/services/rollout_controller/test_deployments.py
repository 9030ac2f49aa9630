import pytest

from tests.support.documents import deployment, version_of
from tests.support.rollouts import rollout_state
from tidelog.services.gateway.views.rollout_progress import rollout_phase
from tidelog.services.replay.virtual.fake_host import PodBehavior
from tidelog.shared.config import GROUP_MANAGER, ROLLOUT_CONTROLLER
from tidelog.shared.model.compute.pod import Pod
from tidelog.shared.model.events.groups import PodCreated
from tidelog.shared.model.events.progress import RolledOut
from tidelog.shared.model.fold import fold
from tidelog.shared.model.log.inputs import Scale
from tidelog.shared.model.workloads.group import TEMPLATE_HASH_LABEL, Resize
from tidelog.shared.model.workloads.strategies import Recreate
from tidelog.shared.model.world import World


def revisions(scene):
    return {version_of(group.spec.template): group.revision.number for group in scene.all("rs")}


def pods_after_each_commit(scene, since):
    world = World()
    for entry in scene.entries:
        fold(world, entry)
        if entry.position > since:
            yield world.all(Pod)


def only_ready(*versions):
    return lambda pod: PodBehavior(gets_ready=version_of(pod) in versions)


def test_the_templates_hash_names_the_set_and_labels_it_and_its_pods(scene):
    scene.apply(deployment(2))
    [group] = scene.all("rs")
    digest = group.labels[TEMPLATE_HASH_LABEL]
    assert group.name == f"web-{digest}"
    assert group.spec.selector.match_labels == {"app": "web", TEMPLATE_HASH_LABEL: digest}
    assert scene.spread("owner") == {group.ref: 2}
    assert [pod.labels[TEMPLATE_HASH_LABEL] for pod in scene.pods] == [digest] * 2


@pytest.mark.parametrize("restarted", [None, ROLLOUT_CONTROLLER, GROUP_MANAGER])
def test_a_rolling_update_keeps_enough_pods_ready_at_every_commit(scene, restarted):
    scene.set_fate(lambda pod: PodBehavior(starts_after=int(pod.uid, 16) % 7 / 3))
    scene.apply(deployment(12, surge=2, unavailable=1), wait=10)
    since = scene.world.position
    scene.apply(deployment(12, "v2", surge=2, unavailable=1), wait=0)
    for _ in range(50):
        scene.run_for(0.4)
        if restarted:
            scene.kill(restarted)
            scene.start(restarted)
    assert (scene.sets, len(scene.all("pods"))) == ({"v1": 0, "v2": 12}, 12)
    for pods in pods_after_each_commit(scene, since):
        assert sum(pod.active and pod.ready for pod in pods) >= 11
        assert sum(pod.active for pod in pods) <= 14
    assert len(scene.events(PodCreated)) == 24
    assert [event.revision for event in scene.events(RolledOut)] == [1, 2]


def test_a_new_pod_can_be_traced_back_to_the_apply(scene):
    scene.apply(deployment(1))
    scene.apply(deployment(1, "v2"))
    assert scene.why(scene.pods[0]) == [
        "PodCreated",
        "SetScaled",
        "RevisionStarted",
        "Updated",
        "user",
    ]


def test_a_version_that_never_gets_ready_stalls_and_a_third_rolls_over_it(scene):
    scene.set_fate(only_ready("v1", "v3"))
    scene.apply(deployment(8))
    scene.apply(deployment(8, "v2"), wait=60)
    assert scene.sets == {"v1": 6, "v2": 4}
    scene.apply(deployment(8, "v3"), wait=5)
    assert scene.sets == {"v1": 0, "v2": 0, "v3": 8}


def test_scaling_a_stalled_rollout_keeps_the_proportions(scene):
    scene.set_fate(only_ready("v1"))
    scene.apply(deployment(8))
    scene.apply(deployment(8, "v2"))
    scene.scale("deploy/web", 16)
    assert scene.sets == {"v1": 12, "v2": 8}


def test_a_pod_counts_only_once_it_has_been_ready_for_min_ready_seconds(scene):
    scene.apply(deployment(1, min_ready_seconds=30), wait=40)
    scene.apply(deployment(1, "v2", min_ready_seconds=30), wait=29)
    assert scene.sets == {"v1": 1, "v2": 1}
    scene.run_for(2)
    assert scene.sets == {"v1": 0, "v2": 1}


def test_recreate_starts_nothing_until_the_last_old_pod_is_gone(scene):
    scene.set_fate(lambda _: PodBehavior(stops_after=10))
    scene.apply(deployment(3, strategy=Recreate()))
    scene.apply(deployment(3, "v2", strategy=Recreate()), wait=9)
    assert scene.sets == {"v1": 0}
    assert rollout_phase(rollout_state(scene, "deploy/web")).message == "3 old pods yet to stop"
    scene.scale("deploy/web", 4, wait=2)
    assert (scene.sets, len(scene.all("pods"))) == ({"v1": 0, "v2": 4}, 4)
    scene.apply(deployment(4, "v1", strategy=Recreate()), wait=12)
    assert scene.sets == {"v1": 4, "v2": 0}
    assert all(len(set(map(version_of, pods))) <= 1 for pods in pods_after_each_commit(scene, 0))


def test_an_old_template_gets_its_set_back_under_a_new_number(scene):
    for version in ("v1", "v2", "v1"):
        scene.apply(deployment(1, version))
    assert revisions(scene) == {"v1": 3, "v2": 2}
    assert scene.all("rs")[0].revision.earlier_numbers == (1,)


def test_history_is_kept_to_its_limit(scene):
    for version in "abcde":
        scene.apply(deployment(1, version, revision_history_limit=2))
    assert revisions(scene) == {"c": 3, "d": 4, "e": 5}


def test_a_paused_deployment_scales_but_starts_no_rollout(scene):
    scene.apply(deployment(2))
    scene.apply(deployment(0, "v2", paused=True))
    scene.scale("deploy/web", 3)
    assert scene.sets == {"v1": 3}
    scene.apply(deployment(3, "v2"))
    assert scene.sets == {"v1": 0, "v2": 3}


def test_a_template_changed_at_size_zero_is_the_one_that_comes_up(scene):
    scene.apply(deployment(0))
    scene.apply(deployment(2, "v2"))
    assert [version_of(pod) for pod in scene.pods] == ["v2", "v2"]
    assert len(scene.events(PodCreated)) == 2


def test_its_set_cannot_be_scaled_by_hand_and_comes_back_if_deleted(scene):
    scene.apply(deployment(2), wait=5)
    [group] = scene.all("rs")
    assert "Scale that instead" in scene.refusal(Scale, group.ref, Resize(5))
    scene.delete(str(group.ref))
    assert (scene.sets, len(scene.all("pods"))) == ({"v1": 2}, 2)


def test_deleting_it_takes_its_sets_and_their_pods(scene):
    scene.apply(deployment(2))
    scene.apply(deployment(2, "v2"))
    scene.delete("deploy/web")
    assert scene.all("rs") == scene.all("pods") == []


def test_a_deployment_applied_again_takes_back_the_sets_that_it_orphaned(scene):
    scene.apply(deployment(2))
    before = [pod.uid for pod in scene.pods]
    scene.delete("deploy/web", orphan=True)
    scene.apply(deployment(2))
    assert [group.owner for group in scene.all("rs")] == [scene.get("deploy/web").ref]
    assert [pod.uid for pod in scene.pods] == before
