"""What fails a release, which then returns as a whole."""

import pytest
from msgspec.structs import replace

from tests.services.rollout_controller.releases.observations import (
    NEVER_READY,
    V1,
    V2,
    migrations,
    pod_of,
    specs,
)
from tests.support import documents as d
from tests.support.jobs import FAILS, RUNS
from tests.support.rollouts import HOLD, tell
from tests.support.stack_releases import (
    as_stack,
    config,
    deploy,
    fates,
    hook,
    http_app,
    latest,
    phases,
    releases,
    roll_back,
    running,
    shop,
    workload,
)
from tidelog.shared.config import GROUP_MANAGER, METRICS, REGISTRY, ROLLOUT_CONTROLLER
from tidelog.shared.messages.samples import Sample
from tidelog.shared.model.analysis.providers import Builtin, LowTraffic
from tidelog.shared.model.analysis.run import AnalysisRequest
from tidelog.shared.model.compute.pod import Pod, Waiting
from tidelog.shared.model.events.progress import StepFinished
from tidelog.shared.model.log.host_reports import PodReport
from tidelog.shared.model.log.inputs import Abort, Promote
from tidelog.shared.model.network.service import ROLLOUT_HASH_LABEL, ServicePort
from tidelog.shared.model.workloads.strategies import Step


def test_a_failing_hook_leaves_the_old_version_serving_and_its_pod_readable(live):
    before, pods = specs(live), live.pods
    fates(live, migrate_v2=FAILS)
    app = shop("v2")
    app[2] = hook("v2", pod={"restartPolicy": "OnFailure"}, ttlSecondsAfterFinished=0)
    deploy(live, app)
    assert (specs(live), live.pods) == (before, pods)
    release = latest(live)
    assert release["message"] == (
        "the hook Job/migrate failed: container app exited with status 1; "
        "every workload is back on release 1"
    )
    assert live.world.get(Pod, release["failedPod"]["uid"]).status.phase == "Failed"
    assert live.why(releases(live)[-1])[:2] == ["ReleaseEnded", "ReleaseAborted"]


def test_a_failure_after_the_canary_takes_everything_back_with_no_hook_and_no_canary(live):
    before = specs(live)
    fates(live, worker_v2=NEVER_READY)
    deploy(live, [*shop("v2"), workload("extra"), d.service("extra")])
    assert "web_v2" in running(live)
    steps = len(live.events(StepFinished))
    live.run_for(570)
    assert (phases(live), running(live), specs(live)) == (["Succeeded", "Failed"], V1, before)
    assert latest(live)["reason"] == "Deployment/worker made no progress for 10m"
    assert (migrations(live), len(live.events(StepFinished))) == (2, steps)


@pytest.mark.parametrize(
    ("claimed", "who"), [(False, "user"), (True, "the home's token, claiming to be user,")]
)
def test_an_aborted_canary_fails_the_release(live, claimed, who):
    before = specs(live)
    deploy(live, shop("v2"), wait=5)
    tell(live, Abort, claimed=claimed)
    assert latest(live)["reason"] == f"Rollout/web was aborted: {who} asked for that"
    assert (phases(live)[-1], running(live), specs(live)) == ("Failed", V1, before)
    deploy(live, shop("v2"))
    assert (phases(live)[-1], running(live)) == ("Succeeded", V2)


@pytest.mark.parametrize(("crashes", "outcome"), [(2, "Succeeded"), (3, "Failed")])
def test_a_workload_that_is_ready_between_its_crashes_is_watched(live, crashes, outcome):
    deploy(live, shop("v2"), wait=22)
    for seconds in (6, 20, 20)[:crashes]:
        live.run_for(seconds)
        assert phases(live)[-1] == "Progressing"
        pod = pod_of(live, "worker_v2")
        if pod.restarts == 2:
            fates(live, worker_v2=FAILS)
        live.kill_pod(pod)
    live.run_for(45)
    assert phases(live)[-1] == outcome
    assert ("Deployment/worker keeps crashing" in latest(live)["reason"]) == (crashes == 3)


def test_an_image_that_cannot_be_pulled_fails_the_release_at_once(live):
    fates(live, web_v2=NEVER_READY)
    deploy(live, shop("v2"), wait=5)
    pod = pod_of(live, "web_v2")
    seen = live.hosts["a"].pods[pod.uid]
    status = replace(seen.containers["app"], running=False, waiting=Waiting("ErrImagePull", "no"))
    report = PodReport({pod.uid: replace(seen, containers={"app": status})})
    live.run(live.runtimes["agent.a"].submit(report))
    live.run_for(2)
    assert latest(live)["reason"] == "Rollout/web cannot start (ErrImagePull): no"
    assert (phases(live)[-1], running(live)) == ("Failed", V1)


def published(port, name="web"):
    return [d.service(name, port=ServicePort(80, node_port=port)), workload("web")]


def test_a_port_that_cannot_be_bound_fails_the_release(fresh):
    fresh.routers["edge"].ports_in_use = {8000}
    deploy(fresh, published(8000), wait=15)
    assert latest(fresh)["reason"] == "Service/web cannot bind edge:8000"
    deploy(fresh, published(8001), wait=15)
    deploy(fresh, published(8000), wait=15)
    assert phases(fresh) == ["Failed", "Succeeded", "Failed"]
    assert fresh.get("svc/web").listeners["edge"][0].address == "edge:8001"


def test_a_renamed_service_may_wait_for_its_own_port(fresh):
    deploy(fresh, published(8000), wait=15)
    fresh.routers["edge"].ports_in_use = {8000}
    deploy(fresh, [*published(8000, "site"), workload("worker")], wait=15)
    assert phases(fresh) == ["Succeeded"] * 2


def test_no_workload_is_shown_as_back_before_it_is(fresh):
    fates(fresh, worker_v2=NEVER_READY)
    deploy(fresh, [workload("api"), workload("worker")], wait=15)
    deploy(fresh, [workload("api", "v2"), workload("worker", "v2")], wait=5, timeout=10)
    fresh.kill(REGISTRY)
    fresh.run_for(10)
    assert [each["state"] for each in latest(fresh)["workloads"]] == ["Progressing", "Failed"]


def test_a_release_on_a_quiet_site_says_how_much_its_canary_proved(fresh):
    quiet = AnalysisRequest(tidelog=Builtin(low_traffic=LowTraffic(after=20)))
    steps = (Step(set_weight=25), Step(analysis=quiet))
    deploy(fresh, shop("v1", steps), wait=15)
    deploy(fresh, shop("v2", steps), wait=5)
    for _ in range(40):
        for version in {pod.labels.get(ROLLOUT_HASH_LABEL) for pod in fresh.pods} - {None}:
            where = {"namespace": "tidelog", "dimensions": {"service": "web", "version": version}}
            fresh.publish(Sample("error_rate", values=[0], counts=[4], **where))
            fresh.publish(Sample("latency", values=[0.01], counts=[4], **where))
        fresh.run_for(1)
    [web] = (each for each in latest(fresh)["workloads"] if each["resource"] == "Rollout/web")
    assert "only rules out an error rate above" in web["message"]
    assert web["state"] == "Ready"
    roll_back(fresh, to=1)
    assert "rules out" not in str(latest(fresh))


def serve(scene, seconds, **failing):
    """20 requests a second, of which each version fails its share."""
    for _ in range(seconds):
        pod = scene.world.pods_behind(scene.get("svc/web"))[0]
        errors = round(20 * failing.get(d.version_of(pod), 0))
        version = {"service": "web", "version": pod.labels["pod-template-hash"]}
        where = {"namespace": "tidelog", "dimensions": version}
        scene.publish(Sample("error_rate", values=[0, 1], counts=[20 - errors, errors], **where))
        scene.run_for(1)


@pytest.mark.parametrize(
    ("history", "failing", "outcome"),
    [
        (30, {"v2": 0.5}, "Failed"),
        (0, {"v2": 1}, "Failed"),
        (30, {"v2": 0.05}, "Succeeded"),
        (30, {"v1": 0.6, "v2": 0.6}, "Succeeded"),
    ],
)
def test_a_plain_jump_in_errors_fails_a_workload_with_no_canary(fresh, history, failing, outcome):
    deploy(fresh, http_app("v1"), wait=15)
    serve(fresh, history, **failing)
    deploy(fresh, http_app("v2"), wait=1)
    serve(fresh, 20, **failing)
    assert phases(fresh)[-1] == outcome
    assert running(fresh) == ["web_v1" if outcome == "Failed" else "web_v2"]
    assert latest(fresh)["reason"].startswith("Deployment/web failed ") == (outcome == "Failed")
    assert all(run.phase != "Running" for run in fresh.all("ar"))


def test_a_release_does_not_pass_while_nothing_measures_its_errors(fresh):
    deploy(fresh, http_app("v1"), wait=15)
    fresh.kill(METRICS)
    deploy(fresh, http_app("v2"))
    assert phases(fresh)[-1] == "Progressing"
    fresh.start(METRICS)
    fresh.run_for(5)
    assert phases(fresh)[-1] == "Succeeded"


def test_a_failed_first_release_is_left_to_be_looked_at_and_the_next_can_succeed(fresh):
    fates(fresh, migrate_v1=FAILS)
    deploy(fresh, shop(), wait=5)
    assert (phases(fresh), running(fresh), fresh.all("cronjob")) == (["Failed"], ["db_v1"], [])
    assert "there is no earlier release to go back to" in latest(fresh)["message"]
    deploy(fresh, shop("v2"), wait=15)
    assert (phases(fresh)[-1], running(fresh)) == ("Succeeded", V2)


@pytest.mark.parametrize("as_a_stack", [False, True])
def test_a_failed_first_release_restores_what_apply_had_made(fresh, as_a_stack):
    old = [config(A="1"), workload("worker", reads="env")]
    fresh.apply(*old, *as_stack(old)[-1:] * as_a_stack)
    before = specs(fresh)
    fates(fresh, worker_v2=NEVER_READY)
    for _ in range(2):
        new = [config(A="2"), workload("worker", "v2", reads="env"), workload("extra")]
        deploy(fresh, new, wait=2)
        deploy(fresh, [*new, workload("more")], timeout=5, wait=10)
        assert (phases(fresh)[-1], specs(fresh), running(fresh)) == (
            "Failed",
            before,
            ["worker_v1"],
        )


def test_a_hook_that_hangs_is_stopped_when_the_release_times_out(live):
    fates(live, migrate_v2=RUNS)
    deploy(live, shop("v2"), wait=599)
    assert phases(live)[-1] == "Progressing"
    live.run_for(5)
    assert latest(live)["reason"] == "it timed out after 10m, waiting for Job/migrate"
    assert phases(live)[-1] == "Failed"
    assert not any(pod.runs_a_job for pod in live.pods)


def test_only_a_timeout_that_the_user_gave_counts_a_canarys_pause(live):
    deploy(live, shop("v2", steps=(HOLD,)), wait=700)
    tell(live, Promote, wait=15)
    assert phases(live)[-1] == "Succeeded"
    deploy(live, shop("v3", steps=(HOLD,)), timeout=30, wait=35)
    assert latest(live)["reason"] == "it timed out after 30s, waiting for Rollout/web"
    assert running(live) == V2


def test_a_clock_that_goes_back_does_not_hang_a_release(live):
    deploy(live, shop("v2"), wait=25)
    live.jump(-(10**7))
    live.run_for(15)
    assert phases(live)[-1] == "Succeeded"


@pytest.mark.parametrize("fails", [False, True])
@pytest.mark.parametrize("service", [REGISTRY, ROLLOUT_CONTROLLER, GROUP_MANAGER])
def test_killing_a_service_again_and_again_changes_no_outcome(live, service, fails):
    fates(live, **{"worker_v2": NEVER_READY} if fails else {})
    app = shop("v2")
    app[6] = workload("worker", "v2", progress_deadline_seconds=30)
    deploy(live, app, wait=0)
    while not releases(live)[-1].finished:
        live.kill(service)
        live.run_for(3)
        live.start(service)
        live.run_for(0.05)
    live.run_for(1)
    expected = ("Failed", V1) if fails else ("Succeeded", V2)
    assert (phases(live)[-1], running(live), migrations(live)) == (*expected, 2)


def test_a_stage_that_the_registry_can_no_longer_apply_fails_the_release(live):
    deploy(live, [*shop("v2"), workload("extra")], wait=5)
    taken, stack = as_stack([workload("extra", "v9")])
    live.apply(taken, replace(stack, name="other"), wait=60)
    assert latest(live)["reason"].startswith("Deployment/extra belongs to Stack/other")
    assert running(live) == sorted([*V1, "extra_v9"])
