"""Deadlines, going back, pausing and restarting: what Deployments and Rollouts have in common."""

import pytest
from msgspec.structs import replace

from tests.support.documents import deployment, rollout, template, version_of
from tidelog.services.replay.virtual.fake_host import PodBehavior
from tidelog.shared.model.events.groups import PodCreated
from tidelog.shared.model.events.progress import Aborted, DeadlineExceeded
from tidelog.shared.model.log.inputs import Apply, Pause, Restart, Retry, SetImage, Undo
from tidelog.shared.model.workloads.deployment import (
    AUTO_ROLLBACK,
    CHANGE_CAUSE,
    NO_TEMPLATE,
    WorkloadRef,
)
from tidelog.shared.model.workloads.strategies import Canary, Recreate, RollingUpdate


def tell(scene, command, *fields, to="deploy/web", wait=5):
    return scene.do(command, scene.get(to).ref, *fields, wait=wait)


def borrowing(replicas, scale_down):
    document = rollout(Canary(), replicas, workload_ref=WorkloadRef("web", scale_down=scale_down))
    return replace(document, spec=replace(document.spec, template=NO_TEMPLATE))


def only_v1_works(pod):
    return PodBehavior(gets_ready=version_of(pod) == "v1")


def test_a_missed_deadline_only_reports_and_the_rollout_may_still_finish(scene):
    scene.set_fate(only_v1_works)
    scene.apply(deployment(1))
    scene.apply(deployment(1, "v2"), wait=2000)
    assert (scene.sets, len(scene.events(DeadlineExceeded))) == ({"v1": 1, "v2": 1}, 1)
    scene.set_ready(*scene.pods)
    assert (scene.sets, scene.get("deploy/web").progress.stalled) == ({"v1": 0, "v2": 1}, False)


def test_slow_progress_and_a_pause_put_the_deadline_off(scene):
    scene.apply(deployment(3, surge=1, unavailable=0))
    scene.set_fate(lambda _: PodBehavior(starts_after=400))
    scene.apply(deployment(3, "v2", surge=1, unavailable=0), wait=700)
    tell(scene, Pause, True, wait=2000)
    tell(scene, Pause, False, wait=1000)
    assert (scene.sets, scene.events(DeadlineExceeded)) == ({"v1": 0, "v2": 3}, [])


@pytest.mark.parametrize("strategy", [RollingUpdate(), Recreate()])
def test_an_annotated_deployment_goes_back_once_and_stays_back(scene, strategy):
    scene.set_fate(only_v1_works)
    scene.apply(deployment(4, strategy=strategy))
    bad = replace(deployment(4, "v2", strategy=strategy), annotations={AUTO_ROLLBACK: "true"})
    scene.apply(bad, wait=700)
    assert "stays aborted" in scene.apply(bad, wait=2000).results[0].note
    assert "aborted template" in scene.refusal(Restart, scene.get("deploy/web").ref)
    scene.scale("deploy/web", 5)
    assert (scene.sets, len(scene.events(Aborted))) == ({"v1": 5, "v2": 0}, 1)
    scene.set_fate(lambda _: PodBehavior())
    tell(scene, Retry)
    assert scene.sets == {"v1": 0, "v2": 5}


def test_undo_restores_the_template_and_its_change_cause_but_not_the_size(scene):
    for size, version in enumerate(("v1", "v2"), 1):
        scene.apply(replace(deployment(size, version), annotations={CHANGE_CAUSE: version}))
    assert "keeps: 1, 2" in scene.refusal(Undo, scene.get("deploy/web").ref, 7)
    tell(scene, Undo)
    assert scene.sets == {"v1": 2, "v2": 0}
    history = {each.revision.number: each.revision.change_cause for each in scene.all("rs")}
    assert history == {2: "v2", 3: "v1"}


def test_a_pause_by_command_outlasts_an_apply(scene):
    scene.apply(deployment(2))
    tell(scene, Pause, True)
    scene.apply(deployment(2, "v2"))
    assert scene.sets == {"v1": 2}
    assert "is paused" in scene.refusal(Undo, scene.get("deploy/web").ref)
    tell(scene, Pause, False)
    assert scene.sets == {"v1": 0, "v2": 2}


def test_a_restart_is_a_revision_that_the_next_apply_does_not_undo(scene):
    scene.apply(deployment(2))
    tell(scene, Restart)
    assert scene.apply(deployment(2)).results[0].verb == "unchanged"
    assert (scene.get("deploy/web").rolled_out, len(scene.events(PodCreated))) == (2, 4)


def test_a_rollout_restarts_its_pods_in_place_one_at_a_time(scene):
    scene.apply(rollout(Canary(max_unavailable=0), 3))
    scene.set_fate(lambda _: PodBehavior(starts_after=10))
    tell(scene, Restart, to="ro/web")
    for _ in range(3):
        assert sum(pod.ready for pod in scene.pods) == 2
        scene.run_for(10)
    assert sum(pod.ready for pod in scene.pods) == 3
    assert (scene.get("ro/web").revision, len(scene.events(PodCreated))) == (1, 6)


def test_set_image_starts_a_rollout(scene):
    scene.apply(deployment(1, runs=template(image="app:1")))
    assert "It has app" in scene.refusal(SetImage, scene.get("deploy/web").ref, {"ap": "app:2"})
    tell(scene, SetImage, {"app": "app:2"})
    assert [pod.template.spec.containers[0].image for pod in scene.pods] == ["app:2"]


@pytest.mark.parametrize(("scale_down", "left"), [("never", 2), ("onsuccess", 0)])
def test_a_workload_ref_follows_its_deployment(scene, scale_down, left):
    borrower = borrowing(3, scale_down)
    assert "no Deployment/web" in scene.refusal(Apply, (borrower,))
    scene.apply(borrower, deployment(2), wait=5)
    scene.apply(deployment(None, "v2"), wait=5)
    assert [version_of(pod) for pod in scene.pods] == ["v2"] * (3 + left)
    tell(scene, Undo, to="ro/web")
    assert [version_of(pod) for pod in scene.pods] == ["v1"] * (3 + left)


@pytest.mark.parametrize(
    ("scale_down", "expected"), [("progressively", [3, 2, 1, 0]), ("onsuccess", [3, 3, 3, 0])]
)
@pytest.mark.parametrize("first_size", [3, 0])
def test_a_deployment_loses_pods_only_to_available_ones(scene, scale_down, expected, first_size):
    scene.apply(deployment(3), wait=5)
    scene.set_fate(lambda _: PodBehavior(gets_ready=False))
    scene.apply(borrowing(first_size, scale_down), wait=5)
    scene.scale("ro/web", 3)
    sizes = [scene.get("deploy/web").size.desired]
    for pod in scene.world.pods_of(scene.get("ro/web")):
        scene.set_ready(pod)
        sizes.append(scene.get("deploy/web").size.desired)
    assert sizes == expected
