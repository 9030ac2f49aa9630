"""Ways to bring about each kind of problem, and to repair it."""

import pytest

from tests.support import acme, analysis, demand, stack_releases, storage
from tests.support import documents as d
from tests.support.jobs import FAILS, RUNS, SUCCEEDS, cron_job, job
from tests.support.rollouts import HOLD, release, tell
from tidelog.services.replay.virtual.fake_host import PodBehavior
from tidelog.services.router.acme.client import AcmeError
from tidelog.services.router.recent_failures import RecentFailures
from tidelog.services.router.request_metrics import RequestStats
from tidelog.shared.config import GROUP_MANAGER, POLICY
from tidelog.shared.model.base import RuleFault
from tidelog.shared.model.compute.host import NameProblem
from tidelog.shared.model.compute.launch_template import LaunchTemplateRef
from tidelog.shared.model.compute.pod import ContainerStatus, Waiting
from tidelog.shared.model.log.host_reports import NamesReport, ObservedPod, PodReport
from tidelog.shared.model.log.inputs import Abort, FaultReport, Promote
from tidelog.shared.model.scaling.metric_targets import MetricTarget
from tidelog.shared.model.workloads.refresh import UpdatePolicy
from tidelog.shared.model.workloads.strategies import Step

NEVER_READY = PodBehavior(gets_ready=False)
CPU = d.template(requests={"cpu": "1"})
CASES = []


def brings(reason, resource, starts=70, ends=40):
    """A case yields once it has broken something, and again once it has repaired it.

    It may yield a function that lets a number of seconds pass, in place of `run_for`.
    """

    def register(case):
        CASES.append(pytest.param(case, reason, resource, starts, ends, id=case.__name__))
        return case

    return register


def report(scene, service, given):
    scene.run(scene.runtimes[service].submit(given))


def serve(scene, failures):
    """A router that counts ten requests a second, of which `failures(second)` fail."""
    recent, service = RecentFailures(), scene.get("svc/web").uid

    def run(seconds, failures=failures):
        for second in range(seconds):
            recent.add({(service, None): RequestStats(10, failures(second))})
            scene.runtimes["router.a"].details["failures"] = recent.by_service
            scene.run_for(1)

    scene.add_router("a")
    return run


@brings("CrashLoop", "Deployment/web")
def a_hundred_pods_crash(scene):
    scene.apply(d.deployment(100), wait=10)
    scene.set_fate(lambda _: FAILS)
    scene.act(lambda: [scene.hosts["a"].kill(pod) for pod in scene.pods])
    yield
    assert "100 of 100 pods" in scene.problems[0].message
    scene.set_fate(lambda _: RUNS)
    scene.apply(d.deployment(100, "v2"))
    yield


@brings("CrashLoop", "AutoScalingGroup/asg", ends=350)
def a_groups_replacements_keep_failing(scene):
    scene.set_fate(lambda _: FAILS)
    scene.apply(d.launch_configuration(), d.auto_scaling_group(1), wait=30)
    yield
    scene.set_fate(lambda _: RUNS)
    yield


@brings("Unschedulable", "Deployment/web")
def no_host_has_room(scene):
    scene.apply(d.deployment(runs=d.template(requests={"cpu": "9999"})))
    yield
    scene.apply(d.deployment())
    yield


def wait_to_start(scene, reason):
    scene.set_fate(lambda _: PodBehavior(starts_after=10**6))
    scene.apply(d.deployment(2))
    seen = ObservedPod(
        containers={"app": ContainerStatus(waiting=Waiting(reason, "it is not there"))}
    )
    report(scene, "agent.a", PodReport({pod.uid: seen for pod in scene.pods}))
    yield
    scene.set_fate(lambda _: RUNS)
    scene.apply(d.deployment(2, "v2"))
    yield


@brings("ImagePullFailed", "Deployment/web")
def an_image_cannot_be_pulled(scene):
    return wait_to_start(scene, "ImagePullBackOff")


@brings("CannotStart", "Deployment/web")
def a_secret_is_missing(scene):
    return wait_to_start(scene, "CreateContainerConfigError")


@brings("CannotStart", "AutoScalingGroup/asg")
def a_launch_configuration_is_missing(scene):
    scene.apply(d.launch_configuration(), d.auto_scaling_group(0, minimum=0))
    scene.delete("lc/lc", force=True)
    scene.scale("asg/asg", 1)
    yield
    scene.apply(d.launch_configuration())
    yield


@brings("ReadinessFlapping", "Deployment/web", ends=200)
def readiness_flaps(scene):
    def flap(seconds):
        for _ in range(seconds // 10):
            for ready in (False, True):
                scene.set_ready(scene.pods[0], ready=ready)
                scene.run_for(5)

    scene.apply(d.deployment(), d.service())
    yield flap
    yield


@brings("NoReadyPods", "Service/web")
def no_pod_is_ready(scene):
    scene.apply(d.deployment(), d.service())
    scene.set_ready(*scene.pods, ready=False)
    yield serve(scene, lambda _: 10)  # That its requests fail is the same problem.
    scene.set_ready(scene.pods[0])
    scene.runtimes["router.a"].details["failures"] = {}
    yield


@brings("NoReadyPods", "Service/web")
def a_selector_matches_nothing(scene):
    scene.apply(d.deployment(), d.service(selector={"app": "wbe"}))
    yield
    scene.apply(d.service())
    yield


@brings("RequestsFailing", "Service/web", ends=50)
def requests_fail(scene):
    scene.apply(d.deployment(), d.service())
    run = serve(scene, lambda _: 1)
    yield run
    yield lambda seconds: run(seconds, lambda _: 0)


@brings("HostLost", "Host/b")
def a_host_is_lost(scene):
    scene.add_host("b")
    scene.add_router("b")
    scene.run_for(3)
    scene.kill("agent.b")
    scene.kill("router.b")
    yield
    scene.start("agent.b")
    scene.start("router.b")
    yield


@brings("NamesUnreachable", "Host/a")
def names_do_not_resolve(scene):
    report(scene, "agent.a", NamesReport("a", (NameProblem("no subnet is free"),)))
    yield
    report(scene, "agent.a", NamesReport("a", ()))
    yield


@brings("DiskFilling", "Host/a")
def a_disk_fills(scene):
    details = scene.runtimes["agent.a"].details
    details["disk"] = {"path": "/home", "used": 95 * 2**30, "free": 5 * 2**30}
    yield
    details["disk"] = {"path": "/home", "used": 50 * 2**30, "free": 50 * 2**30}
    yield


@brings("PartDown", "Tidelog/policy")
def a_service_is_down(scene):
    scene.kill(POLICY)
    yield
    scene.start(POLICY)
    yield


@brings("PartDown", "Tidelog/agent.a")
def the_only_agent_is_down(scene):
    scene.kill("agent.a")
    yield
    scene.start("agent.a")
    yield


@brings("RolloutAborted", "Rollout/web")
def a_canary_is_aborted(scene):
    canary = d.routed(Step(set_weight=25), HOLD)
    release(scene, canary, "v1", "v2")
    tell(scene, Abort)
    yield
    release(scene, canary, "v1")
    yield


@brings("RolloutAborted", "AutoScalingGroup/asg")
def a_refresh_fails(scene):
    scene.set_fate(lambda pod: PodBehavior(crashes=d.version_of(pod) == "v2"))
    latest, policy = LaunchTemplateRef("lt", "$Latest"), UpdatePolicy(min_instances_in_service=2)
    group = d.auto_scaling_group(
        2, 0, 5, launch_configuration=None, launch_template=latest, update_policy=policy
    )
    scene.apply(d.launch_template("v1"), group, wait=10)
    scene.apply(d.launch_template("v2"), wait=30)
    yield
    scene.apply(d.launch_template("v3"))
    yield


@brings("RolloutStalled", "Deployment/web")
def a_rollout_misses_its_deadline(scene):
    scene.set_fate(lambda pod: NEVER_READY if d.version_of(pod) == "v2" else RUNS)
    for version in ("v1", "v2"):
        scene.apply(d.deployment(3, version, progress_deadline_seconds=20))
    yield
    scene.apply(d.deployment(3, "v3"))
    yield


@brings("RolloutStalled", "Rollout/web")
def an_analysis_is_inconclusive(scene):
    checks = analysis.template(analysis.metric("errors", {"tidelog": {"timeout": "20s"}}))
    analysis.release(scene, analysis.service(), checks)
    yield
    tell(scene, Promote)
    yield


@brings("RolloutStalled", "StatefulSet/db")
def a_stateful_sets_update_hangs(scene):
    scene.set_fate(lambda pod: NEVER_READY if d.version_of(pod) == "v2" else RUNS)
    scene.apply(storage.stateful_set(1))
    scene.apply(storage.stateful_set(1, "v2"), wait=600)
    yield
    scene.apply(storage.stateful_set(1, "v3"))
    scene.delete("pod/db-0")
    yield


def fail_a_release(scene, **fates):
    stack_releases.fates(scene, **fates)
    stack_releases.deploy(scene, stack_releases.shop(), wait=20)
    stack_releases.deploy(scene, stack_releases.shop("v2"))
    yield
    assert "back to release 1" in scene.problems[0].message
    stack_releases.deploy(scene, stack_releases.shop("v3"))
    yield


@brings("ReleaseFailed", "Stack/shop")
def a_hook_fails_a_release(scene):
    return fail_a_release(scene, migrate_v2=FAILS)


@brings("ReleaseFailed", "Stack/shop", starts=620)
def a_crashing_worker_fails_a_release(scene):
    return fail_a_release(scene, worker_v2=FAILS)


@brings("ReleaseFailed", "Stack/shop")
def an_aborted_canary_fails_a_release(scene):
    stack_releases.fates(scene)
    for version in ("v1", "v2"):
        stack_releases.deploy(scene, stack_releases.shop(version, (Step(set_weight=25), HOLD)))
    tell(scene, Abort)
    yield
    stack_releases.deploy(scene, stack_releases.shop("v3"))
    yield


@brings("ReleaseStalled", "Stack/shop")
def a_hook_hangs(scene):
    stack_releases.fates(scene, migrate_v1=RUNS)
    stack_releases.deploy(scene, stack_releases.shop(), wait=900, timeout=3600)
    yield
    scene.act(lambda: scene.hosts["a"].complete(next(p for p in scene.pods if p.runs_a_job)))
    yield


@brings("JobFailed", "Job/work")
def a_job_fails(scene):
    scene.set_fate(lambda _: FAILS)
    scene.apply(job(backoffLimit=0))
    yield
    scene.delete("job/work")
    yield


@brings("JobFailed", "CronJob/tick", ends=70)
def every_run_fails_and_none_is_kept(scene):
    scene.set_fate(lambda _: FAILS)
    scene.apply(cron_job(job={"backoffLimit": 0}, failedJobsHistoryLimit=0))
    yield
    scene.set_fate(lambda _: SUCCEEDS)
    yield


@brings("JobMissed", "CronJob/tick", starts=130, ends=70)
def a_run_is_skipped(scene):
    scene.apply(cron_job(concurrencyPolicy="Forbid", startingDeadlineSeconds=5))
    yield
    scene.set_fate(lambda _: SUCCEEDS)
    scene.act(lambda: scene.hosts["a"].complete(scene.pods[0]))
    yield


@brings("JobMissed", "CronJob/tick", starts=250)
def a_run_waits_for_the_one_before(scene):
    scene.apply(cron_job(concurrencyPolicy="Forbid"))
    yield
    scene.set_fate(lambda _: SUCCEEDS)
    scene.act(lambda: scene.hosts["a"].complete(scene.pods[0]))
    yield


@brings("AlarmFiring", "Alarm/high", starts=10, ends=10)
def an_alarm_fires(scene):
    scene.apply(d.alarm())
    yield lambda seconds: scene.load(90, seconds)
    yield lambda seconds: scene.load(10, seconds)


@brings("MetricMissing", "Alarm/high")
def an_alarm_loses_its_metric(scene):
    scene.apply(d.alarm())
    scene.load(10, 5)
    yield
    assert "cannot evaluate default/load: " in scene.problems[0].message
    yield lambda seconds: scene.load(10, seconds)


@brings("MetricMissing", "HorizontalPodAutoscaler/web", starts=90)
def an_autoscaler_has_no_metric(scene):
    scene.apply(d.deployment(), d.hpa(MetricTarget("External", "load", "AverageValue", 10)))
    yield
    yield lambda seconds: scene.load(30, seconds)


@brings("AtMaximum", "Deployment/web", starts=150, ends=100)
def an_autoscaler_is_held_at_its_maximum(scene):
    scene.apply(d.deployment(2, runs=CPU), d.hpa(maximum=2))
    yield lambda seconds: demand.shared_cpu(scene, seconds, 1.9)
    yield lambda seconds: demand.shared_cpu(scene, seconds, 0.9)


@brings("AtMaximum", "AutoScalingGroup/asg", starts=150, ends=80)
def a_policy_is_held_at_its_maximum(scene):
    group = d.launch_configuration(), d.auto_scaling_group(maximum=2)
    scene.apply(*group, d.policy("grow", 1), d.alarm(fires=["grow"]))
    yield lambda seconds: scene.load(90, seconds)
    yield lambda seconds: scene.load(10, seconds)


@brings("CertificateNotRenewed", "Ingress/web", starts=80, ends=1000)
def a_certificate_cannot_be_ordered(scene):
    authority = acme.FakeAuthority(scene, *[AcmeError("no such host", refused=False)] * 99)
    acme.start_ordering(scene, authority)
    acme.apply_site(scene, "a.test")
    yield
    authority.errors.clear()
    yield


@brings("InternalError", "Deployment/web")
def a_rule_fails(scene):
    scene.apply(d.deployment())
    uid, fault = scene.pods[0].uid, RuleFault(GROUP_MANAGER, "Look", "KeyError('app')")
    report(scene, GROUP_MANAGER, FaultReport(GROUP_MANAGER, uid, fault))
    yield
    report(scene, GROUP_MANAGER, FaultReport(GROUP_MANAGER, uid))
    yield
