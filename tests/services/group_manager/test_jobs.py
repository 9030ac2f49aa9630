from itertools import pairwise

import pytest

from tests.support.jobs import FAILS, RUNS, SUCCEEDS, WRITES, job
from tests.support.manifests import read
from tidelog.services.gateway.views.objects import as_object
from tidelog.services.replay.virtual.fake_host import PodBehavior
from tidelog.shared.config import GROUP_MANAGER
from tidelog.shared.model.events.groups import PodPlaced
from tidelog.shared.model.events.jobs import JobFinished, JobPodCreated
from tidelog.shared.model.log.inputs import Apply, Cordon


def status(scene):
    return as_object(scene.world, scene.get("job/work"), scene.now)["status"]


def conditions(scene):
    return {each["type"]: each["reason"] for each in status(scene).get("conditions", ())}


def complete(scene, *pods):
    scene.act(lambda: [scene.hosts[pod.host].complete(pod) for pod in pods])
    scene.run_for(1)


def test_a_job_runs_one_pod_once_and_keeps_it(scene):
    scene.set_fate(lambda _: SUCCEEDS)
    scene.apply(job(), wait=100)
    scene.apply(job())
    [pod] = scene.all("pods")
    assert (pod.status.phase, pod.labels["job-name"]) == ("Succeeded", "work")
    assert conditions(scene)["Complete"] == "CompletionsReached"
    assert scene.why(scene.get("job/work"))[:4] == [
        "JobFinished",
        "JobOutcomeReached",
        "JobPodCounted",
        "PodFinished",
    ]


def test_it_runs_the_lesser_of_its_parallelism_and_the_completions_left(scene):
    scene.apply(job(completions=5, parallelism=3))
    assert len(scene.pods) == 3
    complete(scene, *scene.pods)
    assert len(scene.pods) == 2
    complete(scene, *scene.pods)
    assert (status(scene)["succeeded"], len(scene.all("pods"))) == (5, 5)
    assert "Complete" in conditions(scene)


def test_a_work_queue_starts_no_pod_after_a_success_and_ends_with_its_last(scene):
    scene.apply(job(parallelism=3))
    first, second, third = scene.pods
    complete(scene, first)
    scene.kill_pod(second)
    scene.run_for(30)
    assert (scene.pods, conditions(scene)) == ([third], {})
    complete(scene, third)
    assert "Complete" in conditions(scene)


def test_retries_back_off_up_to_ten_minutes_until_failures_exceed_the_limit(scene):
    scene.set_fate(lambda _: FAILS)
    scene.apply(job(backoffLimit=7), wait=1300)
    gaps = [round(b - a) for a, b in pairwise(scene.times(JobPodCreated))]
    assert gaps == [10, 20, 40, 80, 160, 320, 600]
    assert (status(scene)["failed"], conditions(scene)["Failed"]) == (8, "BackoffLimitExceeded")
    assert "completionTime" not in status(scene)


def test_a_success_resets_the_back_off(scene):
    fates = [FAILS, FAILS, SUCCEEDS, FAILS, SUCCEEDS]
    scene.set_fate(lambda _: fates[scene.get("job/work").launched - 1])
    scene.apply(job(completions=2), wait=60)
    assert [round(b - a) for a, b in pairwise(scene.times(JobPodCreated))] == [10, 20, 0, 10]


@pytest.mark.parametrize(("limit", "restarts"), [(0, 1), (1, 1), (3, 3)])
def test_with_on_failure_it_fails_when_restarts_reach_the_limit(scene, limit, restarts):
    scene.apply(job(pod={"restartPolicy": "OnFailure"}, backoffLimit=limit))
    for _ in range(restarts):
        assert conditions(scene) == {}
        scene.kill_pod(scene.pods[0])
        scene.run_for(1)
    assert (conditions(scene)["Failed"], scene.all("pods")) == ("BackoffLimitExceeded", [])


def test_the_deadline_spans_retries_and_the_outcome_waits_for_the_pods(scene):
    scene.set_fate(lambda _: PodBehavior(stops_after=5))
    scene.apply(job(activeDeadlineSeconds=20))
    scene.kill_pod(scene.pods[0])
    scene.run_for(21)
    assert conditions(scene) == {"FailureTarget": "DeadlineExceeded"}
    scene.run_for(5)
    scene.apply(job(activeDeadlineSeconds=2000), wait=60)
    assert (conditions(scene)["Failed"], scene.pods) == ("DeadlineExceeded", [])


def test_suspending_stops_pods_without_a_failure_and_restarts_the_deadline(scene):
    fields = {"activeDeadlineSeconds": 20, "backoffLimit": 0}
    scene.apply(job(**fields), wait=15)
    scene.apply(job(**fields, suspend=True), wait=100)
    assert (conditions(scene), scene.all("pods")) == ({"Suspended": "JobSuspended"}, [])
    scene.apply(job(**fields), wait=15)
    assert (conditions(scene), len(scene.pods), status(scene)["failed"]) == ({}, 1, 0)


def test_lowering_parallelism_is_no_failure(scene):
    scene.apply(job(parallelism=3, completions=3, backoffLimit=0))
    scene.apply(job(parallelism=1, completions=3, backoffLimit=0))
    assert (len(scene.pods), status(scene)["failed"]) == (1, 0)


def test_each_index_succeeds_once_and_a_failed_one_is_retried(scene):
    def running():
        return {int(pod.template.spec.containers[0].env[0].value): pod for pod in scene.pods}

    scene.apply(job(completionMode="Indexed", completions=5, parallelism=4))
    pods = running()
    assert pods[2].name.startswith("work-2-")
    complete(scene, pods[0], pods[1], pods[3])
    scene.kill_pod(pods[2])
    scene.run_for(11)
    assert (sorted(running()), status(scene)["completedIndexes"]) == ([2, 4], "0-1,3")
    complete(scene, *scene.pods)
    assert status(scene)["completedIndexes"] == "0-4"
    assert "Complete" in conditions(scene)


def test_deleting_a_pod_that_succeeded_does_not_run_it_again(scene):
    scene.apply(job())
    [pod] = scene.pods
    scene.kill(GROUP_MANAGER)
    complete(scene, pod)
    scene.delete(str(pod.ref))
    scene.start(GROUP_MANAGER)
    scene.run_for(30)
    assert (status(scene)["succeeded"], len(scene.events(JobPodCreated))) == (1, 1)


def test_a_pod_that_exits_cleanly_because_it_was_deleted_has_failed(scene):
    scene.set_fate(lambda _: PodBehavior(stops_after=20))
    scene.apply(job())
    [pod] = scene.pods
    scene.kill(GROUP_MANAGER)
    scene.delete(str(pod.ref))
    complete(scene, pod)
    scene.start(GROUP_MANAGER)
    scene.run_for(1)
    assert (status(scene)["succeeded"], status(scene)["failed"]) == (0, 1)


def test_a_stopping_pod_is_replaced_only_once_it_has_ended(scene):
    scene.set_fate(lambda _: PodBehavior(stops_after=25))
    scene.apply(job())
    scene.delete(str(scene.pods[0].ref), wait=20)
    assert scene.pods == []
    scene.run_for(6)
    assert len(scene.pods) == 1


@pytest.mark.parametrize("ttl", [0, 90])
@pytest.mark.parametrize("fate", [SUCCEEDS, FAILS])
def test_a_finished_job_and_its_pods_are_deleted_after_the_ttl(scene, ttl, fate):
    scene.set_fate(lambda _: fate)
    scene.apply(job(ttlSecondsAfterFinished=ttl, backoffLimit=0), wait=max(1, ttl - 1))
    assert len(scene.all("jobs")) == bool(ttl)
    scene.run_for(3)
    assert (scene.all("jobs"), scene.all("pods"), len(scene.events(JobFinished))) == ([], [], 1)


def test_a_pod_on_a_lost_host_fails_and_is_retried_on_another(scene):
    scene.apply(job())
    [pod] = scene.pods
    scene.add_host("other")
    scene.kill(f"agent.{pod.host}")
    scene.run_for(scene.world.settings.host_timeout + 20)
    assert ([each.host for each in scene.pods], status(scene)["failed"]) == (["other"], 1)


def test_a_retry_waits_for_the_host_that_has_its_data(scene):
    scene.set_fate(lambda _: FAILS)
    scene.apply(job(pod=WRITES))
    [first] = scene.events(PodPlaced)
    scene.add_host("other")
    scene.set_fate(lambda _: RUNS)
    scene.do(Cordon, scene.get(f"host/{first.host}").ref, "cordon", wait=15)
    assert f"its data is on {first.host}" in scene.pods[0].unplaced


def test_what_a_job_runs_cannot_change(scene):
    scene.apply(job())
    refusal = scene.refusal(Apply, (job(completions=2, pod={"restartPolicy": "OnFailure"}),))
    assert "spec.template: it cannot change" in refusal
    assert "spec.completions: it cannot change" in refusal
    assert "delete Job/work first" in refusal


def test_a_job_runs_on_its_claim_which_outlives_it(scene):
    asks = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}
    claim = {"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": {"name": "data"}}
    pod = WRITES | {"volumes": [{"name": "d", "persistentVolumeClaim": {"claimName": "data"}}]}
    scene.set_fate(lambda _: SUCCEEDS)
    scene.apply(*read(claim | {"spec": asks}).documents, job(pod=pod), wait=3)
    assert "Complete" in conditions(scene)
    scene.delete("job/work")
    assert [each.name for each in scene.all("pvc")] == ["data"]
