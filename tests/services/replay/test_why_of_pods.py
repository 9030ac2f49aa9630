"""Every way in which a pod starts, stops or fails, and what `why` then says."""

import pytest

from tests.support import documents as d
from tests.support.jobs import FAILS, SUCCEEDS, cron_job, job
from tests.support.rollouts import HOLD, release, tell
from tests.support.snapshots import folded
from tidelog.services.replay.records import Reader
from tidelog.services.replay.virtual.fake_host import PodBehavior
from tidelog.services.replay.why import chain, effect
from tidelog.shared.config import POLICY
from tidelog.shared.model.compute.pod import Exit
from tidelog.shared.model.events.groups import PodCreated
from tidelog.shared.model.log import inputs
from tidelog.shared.model.scaling.metric_targets import MetricTarget
from tidelog.shared.model.scaling.policy import CustomizedMetric
from tidelog.shared.model.workloads.group import HealthCheck
from tidelog.shared.model.workloads.strategies import BlueGreen, Canary, Recreate, Step
from tidelog.shared.runtime.client import send_signal

QUEUE = MetricTarget("External", "load", "AverageValue", 10)
CASES = []


def says(*phrases):
    """The function returns a resource. Its chain starts with the first phrase, and has the rest."""
    return lambda story: CASES.append(pytest.param(story, phrases, id=story.__name__))


def first(scene, *documents):
    scene.apply(*documents)
    return scene.pods[0]


def group(scene, *others, desired=1, **spec):
    return first(scene, d.launch_configuration(), d.auto_scaling_group(desired, **spec), *others)


def gone(scene, before):
    [pod] = [pod for pod in before if pod.uid not in scene.world.resources]
    return pod


# Starting.


@says("Created for ReplicaSet/web", "Created, with a size of 1 pod")
def applied(scene):
    return first(scene, d.replica_set(1))


@says("Created for", "Scaled from 1 to 2")
def scaled_by_hand(scene):
    group(scene)
    scene.scale("asg/asg", 2)
    return scene.pods[-1]


@says("Created for", "ScalingPolicy/up asks for 2 pods", "2 of 2 >= 80")
def scaled_by_a_simple_policy(scene):
    group(scene, d.policy("up", 1), d.alarm(fires=["up"], evaluation_periods=2))
    scene.load(90, 4)
    return scene.pods[-1]


@says("Created for", "ScalingPolicy/up asks for", "ALARM(high) is true", "Average of load was")
def scaled_by_a_composite_alarm(scene):
    group(scene, d.policy("up", 1), d.alarm(), d.composite("both", "ALARM(high)", ["up"]))
    scene.load(90, 4)
    return scene.pods[-1]


@says("Created for", "ScalingPolicy/up asks for 4 pods", "set by hand")
def scaled_by_an_alarm_that_was_set(scene):
    group(scene, d.policy("up", 3), d.alarm(fires=["up"]))
    scene.do(inputs.SetAlarmState, scene.get("alarm/high").ref, "ALARM")
    return scene.pods[-1]


@says("Created for", "ScalingPolicy/up asks for 3 pods", "Average of load was")
def scaled_by_a_step_policy(scene):
    group(scene, d.step_policy("up", (0, None, 2)), d.alarm(fires=["up"]))
    scene.load(90, 4)
    return scene.pods[1]


@says("Created for", "HorizontalPodAutoscaler/web asks for 3 pods", "load")
def scaled_by_an_autoscaler(scene):
    scene.apply(d.deployment(1), d.hpa(QUEUE))
    scene.load(30, 30)
    return scene.pods[-1]


@says("Created for", "ScalingPolicy/level asks for 3 pods", "load")
def scaled_by_target_tracking(scene):
    group(scene, d.tracking_policy("level", 10, CustomizedMetric(metric_name="load")))
    scene.load(30, 20)
    return scene.pods[1]


@says("Created for", "HorizontalPodAutoscaler/web asks for 1 pod", "Service/web")
def woken_by_a_request(scene):
    scene.apply(d.service(), d.deployment(0), d.hpa(minimum=0), wait=5)
    hpa = scene.get("hpa/web")
    wake = inputs.Wake(scene.get("svc/web").ref, uid=hpa.uid, generation=1, time=scene.now)
    scene.run(send_signal(scene.backend.bus, POLICY, wake))
    scene.run_for(1)
    return scene.pods[0]


@says("Created for", "ScheduledAction/morning")
def scaled_by_a_schedule(scene):
    group(scene, d.schedule("morning", 2, recurrence="* * * * *"))
    scene.run_for(70)
    return scene.pods[-1]


@says("Created for", "for revision 2", "Updated")
def rolled_out(scene):
    scene.apply(d.deployment(1))
    scene.apply(d.deployment(1, "v2"))
    return scene.pods[0]


@says("Created for", "to try revision 2", "Is asleep")
def on_trial(scene):
    scene.apply(d.deployment(0), d.hpa(QUEUE, minimum=0))
    scene.set_fate(lambda _: PodBehavior(gets_ready=False))
    return first(scene, d.deployment(0, "v2"))


@says("Created for", "as it was deleted")
def replacing_a_deleted_pod(scene):
    scene.delete(str(first(scene, d.replica_set(1)).ref))
    return scene.pods[0]


@says("Created for", "to replace", "killed by signal 9")
def replacing_a_dead_pod(scene):
    scene.kill_pod(group(scene))
    scene.run_for(1)
    return scene.pods[0]


@says("Created for", "its host is lost", "Lost: no heartbeat")
def replacing_a_lost_pod(scene):
    lose_its_host(scene, d.replica_set(1))
    return scene.pods[0]


@says("Created for", "Pending: ", "too little CPU")
def with_no_room(scene):
    return first(scene, d.replica_set(1, runs=d.template(requests={"cpu": "1000000"})))


@says("Adopted by ReplicaSet/web")
def adopted(scene):
    scene.apply(d.pod("solo"))
    return first(scene, d.replica_set(1))


# Failing.


@says("Failed, and will not be restarted", "exited with status 1")
def failed(scene):
    scene.set_fate(lambda _: PodBehavior(crashes=True))
    scene.apply(d.pod("solo", restart_policy="Never"))
    return scene.get("pod/solo")


@says("Succeeded, and will not be restarted", "exited with status 0")
def completed(scene):
    scene.set_fate(lambda _: PodBehavior(completes=True))
    scene.apply(d.pod("solo", restart_policy="Never"))
    return scene.get("pod/solo")


@says("Not ready: it exited with status 1", "Container app exited with status 1")
def crashing(scene):
    scene.set_fate(lambda _: PodBehavior(crashes=True))
    return first(scene, d.replica_set(1))


@says("Ready", "Restarted app", "killed by signal 9")
def restarted(scene):
    scene.kill_pod(first(scene, d.replica_set(1)))
    scene.run_for(1)
    return scene.pods[0]


def ended(scene, workload, reason, message=""):
    pod = first(scene, workload)
    how = Exit(reason, scene.now, signal=9, message=message)
    scene.act(lambda: scene.hosts[pod.host].end(pod, how))
    scene.run_for(1)
    return pod


@says("Ready", "Restarted app", "ran out of memory")
def restarted_after_an_oom_kill(scene):
    return ended(scene, d.replica_set(1), "OOMKilled")


@says("Failed, and will not be restarted", "ran out of memory")
def failed_by_an_oom_kill(scene):
    return ended(scene, job(), "OOMKilled")


@says("Ready", "Restarted app", "its liveness probe failed: GET / gave 500")
def restarted_by_its_liveness_probe(scene):
    return ended(scene, d.replica_set(1), "Error", "its liveness probe failed: GET / gave 500")


@says("Failed, and will not be restarted", "its liveness probe failed")
def failed_by_its_liveness_probe(scene):
    return ended(scene, job(), "Error", "its liveness probe failed: GET / gave 500")


@says("Not ready: its readiness probe failed")
def unready(scene):
    scene.set_ready(first(scene, d.replica_set(1)), ready=False)
    scene.run_for(1)
    return scene.pods[0]


def lose_its_host(scene, workload):
    pod = first(scene, workload)
    scene.add_host("b")
    scene.kill("agent.a")
    scene.run_for(40)
    return pod


@says("Lost: no heartbeat")
def kept_on_a_lost_host(scene):
    return lose_its_host(scene, d.replica_set(1, runs=d.template(host_path=True)))


# Stopping.


@says("Stopping, as its host is lost", "Lost: no heartbeat")
def lost(scene):
    return lose_its_host(scene, d.replica_set(1))


@says("Stopping, as its group has more pods than desired", "Scaled from 2 to 1")
def scaled_in(scene):
    scene.apply(d.deployment(2))
    before = scene.pods
    scene.scale("deploy/web", 1)
    return gone(scene, before)


@says("Stopping, as it was deleted")
def deleted(scene):
    pod = first(scene, d.replica_set(1))
    scene.delete(str(pod.ref))
    return pod


@says("Stopping, as its owner was deleted", "Deployment/web: Deleted.")
def owner_deleted(scene):
    pod = first(scene, d.deployment(1))
    scene.delete("deploy/web")
    return pod


@says("Stopping, to be replaced by revision 2")
def rolling_update(scene):
    pod = first(scene, d.deployment(1))
    scene.apply(d.deployment(1, "v2"))
    return pod


@says("Stopping, to be replaced by another revision")
def rolling_update_that_was_scaled_out(scene):
    pod = first(scene, d.deployment(1))
    scene.set_fate(lambda _: PodBehavior(starts_after=5))
    scene.apply(d.deployment(1, "v2"))
    scene.scale("deploy/web", 2, wait=30)
    return pod


@says("Stopping, to be replaced by the next revision", "Updated")
def recreated(scene):
    pod = first(scene, d.deployment(1, strategy=Recreate()))
    scene.apply(d.deployment(1, "v2", strategy=Recreate()))
    return pod


@says("Stopping, to be replaced by revision 2", "finished step 2 of 2")
def blue_after_green(scene):
    release(scene, BlueGreen("web"), "v1", replicas=1)
    pod = scene.pods[0]
    release(scene, BlueGreen("web"), "v2", replicas=1)
    scene.run_for(40)
    return pod


@says("Stopping, as revision 2 is aborted in favour of revision 1", "user asked for that")
def aborted(scene):
    release(scene, Canary((Step(50), HOLD)), "v1", "v2", replicas=2)
    pod = scene.pods[-1]
    tell(scene, inputs.Abort)
    return pod


@says("Stopping, as revision 2 is aborted in favour of revision 1", "made no progress for 10s")
def rolled_back_at_its_deadline(scene):
    spec = {"progress_deadline_seconds": 10, "progress_deadline_abort": True}
    scene.apply(d.deployment(1, **spec))
    scene.set_fate(lambda _: PodBehavior(gets_ready=False))
    scene.apply(d.deployment(1, "v2", **spec))
    pod = scene.pods[-1]
    scene.run_for(15)
    return pod


@says("Stopping, as the current step needs fewer pods of revision 2")
def canary_turned_down(scene):
    release(scene, Canary((Step(50), HOLD, Step(0), HOLD)), "v1", "v2", replicas=2)
    pod = scene.pods[-1]
    tell(scene, inputs.Promote)
    return pod


@says("Stopping, as revision 1 has passed its trial")
def after_its_trial(scene):
    scene.set_fate(lambda _: PodBehavior(starts_after=3))
    pod = first(scene, d.deployment(0), d.hpa(QUEUE, minimum=0))
    scene.run_for(5)
    assert len(scene.events(PodCreated)) == 1
    return pod


@says("Stopping, as its Rollout is being restarted", "restartAt")
def restarted_by_command(scene):
    release(scene, Canary(), "v1", replicas=1)
    pod = scene.pods[0]
    tell(scene, inputs.Restart)
    return pod


@says("Stopping, as it is unhealthy (marked so by hand)", "Marked unhealthy")
def marked_unhealthy(scene):
    pod = group(scene)
    scene.do(inputs.SetHealth, pod.ref, healthy=False, respect_grace=False)
    return pod


@says("Stopping, as it is unhealthy (its readiness probe failed)")
def failed_its_health_check(scene):
    pod = group(scene, health_check=HealthCheck(readiness=True))
    scene.set_ready(pod, ready=False)
    scene.run_for(2)
    return pod


@says("Stopping, to be replaced by Pod/", "as Host/a is being drained")
def drained(scene):
    pod = first(scene, d.replica_set(1))
    scene.add_host("b")
    scene.do(inputs.Cordon, scene.get("host/a").ref, "drain")
    return pod


@says("Stopping, to be replaced by Pod/", "to balance its group's zones")
def rebalanced(scene):
    group(scene, desired=2, zones=("east",))
    before = scene.pods
    scene.apply(d.auto_scaling_group(2, zones=("east", "west")), wait=5)
    return gone(scene, before)


@says("Deleted, as it is beyond its owner's history limit")
def its_old_replica_set_pruned(scene):
    scene.apply(d.deployment(1, revision_history_limit=0))
    [old] = scene.all("rs")
    scene.apply(d.deployment(1, "v2", revision_history_limit=0), wait=5)
    return old


# The pods of Jobs.


@says("Created for Job/work", "Job/work: Started")
def for_a_job(scene):
    return first(scene, job())


@says("Created for Job/tick", "CronJob/tick: Created Job/tick", "as was due at")
def for_a_cron_job(scene):
    scene.apply(cron_job(), wait=70)
    return scene.pods[0]


@says("Created for Job/work", "failed", "killed by signal 9")
def retrying_a_job(scene):
    scene.kill_pod(first(scene, job()))
    scene.run_for(15)
    return scene.pods[-1]


@says("Succeeded, and will not be restarted", "exited with status 0")
def its_job_done(scene):
    scene.set_fate(lambda _: SUCCEEDS)
    scene.apply(job())
    return scene.all("pods")[0]


@says("Failed, and will not be restarted", "exited with status 1")
def its_job_failed(scene):
    scene.set_fate(lambda _: FAILS)
    scene.apply(job(backoffLimit=0))
    return scene.all("pods")[0]


@says("Stopping", "still active after 5s")
def past_its_jobs_deadline(scene):
    pod = first(scene, job(activeDeadlineSeconds=5))
    scene.run_for(10)
    return pod


@says("Stopping", "the Job is suspended", "suspend changed")
def its_job_suspended(scene):
    pod = first(scene, job())
    scene.apply(job(suspend=True))
    return pod


@says("Stopping", "its CronJob's next run replaces it")
def replaced_by_the_next_run(scene):
    scene.apply(cron_job(concurrencyPolicy="Replace"), wait=70)
    pod = scene.pods[0]
    scene.run_for(60)
    return pod


@pytest.mark.parametrize(("story", "phrases"), CASES)
def test_why_names_the_real_cause(scene, story, phrases):
    uid = story(scene).uid
    (world, history), reader = folded(scene.entries), Reader(scene.backend.log)
    start = scene.run(effect(reader, world, history, history.known(uid)))
    notes = [link.note() for link in scene.run(chain(reader, start))]
    said = "\n".join(f"{note.resource}: {note.message}" for note in notes)
    assert notes[0].message.startswith(phrases[0]), said
    assert [phrase for phrase in phrases if phrase not in said] == [], said
