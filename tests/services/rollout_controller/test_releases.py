"""A release goes through as a whole, or returns as a whole."""

import pytest
from msgspec.structs import replace

from tests.support import documents as d
from tests.support import manifests
from tests.support.jobs import FAILS, RUNS, job
from tests.support.rollouts import HOLD, tell
from tests.support.stack_releases import (
    after,
    as_stack,
    config,
    deploy,
    fates,
    hook,
    latest,
    name_of,
    phases,
    releases,
    roll_back,
    running,
    shop,
    workload,
)
from tidelog.services.replay.virtual.fake_host import PodBehavior
from tidelog.shared.config import GROUP_MANAGER, METRICS, REGISTRY, ROLLOUT_CONTROLLER
from tidelog.shared.messages.samples import Sample
from tidelog.shared.model.analysis.providers import Builtin, LowTraffic
from tidelog.shared.model.analysis.run import AnalysisRequest
from tidelog.shared.model.compute.pod import Pod, Waiting
from tidelog.shared.model.events.groups import PodCreated
from tidelog.shared.model.events.jobs import JobPodCreated
from tidelog.shared.model.events.progress import StepFinished
from tidelog.shared.model.events.releases import StageStarted
from tidelog.shared.model.log.host_reports import PodReport
from tidelog.shared.model.log.inputs import Abort, Delete, Deploy, Promote, Rollback
from tidelog.shared.model.network.service import ROLLOUT_HASH_LABEL, ServicePort
from tidelog.shared.model.workloads.group import Resize
from tidelog.shared.model.workloads.strategies import Step

V1, V2 = ["db_v1", "web_v1", "worker_v1"], ["db_v1", "web_v2", "worker_v2"]
NEVER_READY = PodBehavior(gets_ready=False)


@pytest.fixture
def fresh(scene):
    fates(scene)
    return scene


@pytest.fixture
def live(fresh):
    deploy(fresh, shop(), wait=15)
    assert (phases(fresh), running(fresh)) == (["Succeeded"], V1)
    return fresh


def order(scene):
    """The hooks and workloads of the latest release's stages, as they were started."""
    started = (e for e in scene.events(StageStarted) if e.resource == releases(scene)[-1].ref)
    return [e.description.partition(": ")[2] for e in started if "/" in e.description]


def specs(scene):
    kinds = ("cm", "svc", "deploy", "ro", "cronjob")
    return {str(each.ref): each.spec for kind in kinds for each in scene.all(kind)}


def pod_of(scene, name):
    return next(p for p in scene.pods if f"{name_of(p)}_{d.version_of(p)}" == name)


def migrations(scene):
    return len(scene.events(JobPodCreated))


def test_the_order_is_what_hooks_need_then_hooks_then_canaries_then_the_rest(live):
    deploy(live, shop("v2")[::-1])
    assert order(live) == [
        "Deployment/db",
        "the hook Job/migrate",
        "Rollout/web",
        "Deployment/worker",
    ]
    assert (phases(live), running(live), migrations(live)) == (["Succeeded"] * 2, V2, 2)


def test_the_rest_waits_for_the_canary(live):
    deploy(live, shop("v2"), wait=10)
    assert running(live) == ["db_v1", "web_v1", "web_v2", "worker_v1"]
    assert [(each["state"], each["message"]) for each in latest(live)["workloads"]] == [
        ("Ready", "unchanged"),
        ("Ready", "completed"),
        ("Progressing", "step 2 of 2: pause for 20s"),
        ("Waiting", "waiting for its turn"),
    ]


def test_depends_on_orders_only_a_first_start(fresh):
    def app(version):
        return [after(workload("front", version), "api"), workload("api", version)]

    deploy(fresh, app("v1"), wait=15)
    assert order(fresh) == ["Deployment/api", "Deployment/front"]
    deploy(fresh, app("v2"), wait=15)
    assert order(fresh) == ["Deployment/front, Deployment/api"]


def test_a_hook_that_names_nothing_waits_for_what_keeps_data_and_hooks_go_by_weight(fresh):
    late = hook(
        name="seed", annotations={"helm.sh/hook": "pre-install", "helm.sh/hook-weight": "5"}
    )
    app = [late, workload("worker"), hook(), workload("db", host_path=True)]
    deploy(fresh, app, wait=15)
    hooks = ["the hook Job/migrate", "the hook Job/seed"]
    assert order(fresh) == ["Deployment/db", *hooks, "Deployment/worker"]
    deploy(fresh, [*app, config(A="1")], wait=15)
    assert order(fresh) == ["Deployment/db", hooks[0], "Deployment/worker"]


def test_a_hook_of_a_deletion_is_not_run(fresh):
    wipe = hook(name="wipe", annotations={"helm.sh/hook": "pre-delete"})
    answer = deploy(fresh, [workload("worker"), wipe], wait=15)
    assert "it is not run" in answer.warnings[0].message
    assert (phases(fresh), fresh.all("job")) == (["Succeeded"], [])


@pytest.mark.parametrize(
    ("needs", "error"), [("nobody", "names nobody, which is not"), ("b", "has a cycle, ")]
)
def test_a_wrong_dependency_is_refused(fresh, needs, error):
    app = [after(workload("a"), needs), after(workload("b"), "a")]
    assert error in fresh.refusal(Deploy, as_stack(app))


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


def http_app(version):
    service = manifests.resource(
        "Service", spec={"selector": d.WEB, "ports": [{"name": "http", "port": 80}]}
    )
    return [manifests.document(service), workload("web", version)]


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


def test_a_changed_config_map_is_a_new_revision_that_a_rollback_undoes(live):
    deploy(live, shop(VERSION="v1", COLOR="red"), wait=15)
    assert [str(change) for change in releases(live)[-1].spec.changes] == [
        "ConfigMap/env (key COLOR)",
        "Deployment/worker (ConfigMap/env)",
    ]
    assert "COLOR" in pod_of(live, "worker_v1").template.pins.config[0].data
    roll_back(live)
    assert pod_of(live, "worker_v1").template.pins.config[0].data == {"VERSION": "v1"}
    assert live.get("cm/env").spec.data == {"VERSION": "v1"}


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


def test_what_a_release_drops_is_pruned_only_once_it_has_succeeded_and_never_a_claim(fresh):
    claim = manifests.document(manifests.resource("PersistentVolumeClaim", spec=manifests.CLAIM))
    deploy(fresh, [workload("a"), workload("b"), claim], wait=15)
    deploy(fresh, [workload("a", "v2")], wait=5)
    assert running(fresh) == ["a_v2", "b_v1"]
    fresh.run_for(10)
    assert running(fresh) == ["a_v2"]
    fates(fresh, a_v3=NEVER_READY)
    deploy(fresh, [workload("a", "v3"), replace(claim, name="new")], timeout=5, wait=10)
    assert [(each.name, each.deleting) for each in fresh.all("pvc")] == [
        ("web", False),
        ("new", False),
    ]


def test_an_unchanged_deploy_writes_nothing(live):
    position = live.world.position
    [result] = deploy(live, shop()[::-1]).results
    assert (result.resource.name, result.verb, live.world.position) == (
        "shop.v1",
        "unchanged",
        position,
    )


def test_a_dry_run_writes_nothing_and_says_what_would_change(live):
    position = live.world.position
    results = deploy(live, shop("v2")[:-1], dry_run=True).results
    assert live.world.position == position
    assert [(str(each.resource), each.verb, each.note) for each in results] == [
        ("Release/shop.v2", "created", ""),
        ("ConfigMap/env", "configured", "key VERSION"),
        ("Job/migrate", "configured", "command"),
        ("Rollout/web", "configured", "command"),
        ("Deployment/worker", "configured", "command, ConfigMap/env"),
        ("CronJob/nightly", "deleted", ""),
    ]


def test_the_same_files_undo_a_change_by_hand_and_run_no_hook(live):
    live.delete("deploy/worker")
    deploy(live, shop())
    assert (phases(live), running(live), migrations(live)) == (["Succeeded"] * 2, V1, 1)


def test_a_repeated_deploy_follows_the_one_in_progress(live):
    deploy(live, shop("v2"), wait=5)
    assert deploy(live, shop("v2")).results[0].verb == "unchanged"
    assert (phases(live), migrations(live)) == (["Succeeded"] * 2, 2)


def test_a_second_deploy_waits_for_a_running_migration_and_then_overtakes(live):
    fates(live, migrate_v2=RUNS)
    for version in ("v2", "v3", "v4"):
        deploy(live, shop(version), wait=20)
    assert (phases(live)[1:], migrations(live)) == (["Progressing", "Superseded", "Pending"], 2)
    assert latest(live)["message"] == "waiting for the hook of release 2 to end"
    live.act(lambda: live.hosts["a"].complete(pod_of(live, "migrate_v2")))
    live.run_for(60)
    assert (phases(live)[1:], migrations(live)) == (["Superseded"] * 2 + ["Succeeded"], 3)
    assert running(live) == ["db_v1", "web_v4", "worker_v4"]


def test_a_failure_also_undoes_the_release_that_it_overtook(live):
    before = specs(live)
    deploy(live, [*shop("v2"), workload("extra")], wait=25)
    assert running(live) == sorted([*V2, "extra_v1"])
    fates(live, migrate_v3=FAILS)
    deploy(live, shop("v3"), wait=5)
    assert (phases(live)[1:], running(live), specs(live)) == (["Superseded", "Failed"], V1, before)


def test_a_hook_does_not_replace_a_job_that_is_running(fresh):
    fates(fresh, migrate_v1=RUNS)
    fresh.apply(hook())
    deploy(fresh, [hook("v2"), workload("worker")], wait=5)
    assert latest(fresh)["reason"].startswith("Job/migrate is still running")
    assert migrations(fresh) == 1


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


def test_an_autoscalers_size_outlives_a_release_a_failure_and_a_rollback(fresh):
    def app(version):
        return [d.service(), workload("web", version, replicas=2), d.hpa()]

    deploy(fresh, app("v1"), wait=15)
    fresh.scale("deploy/web", 7)
    fates(fresh, web_v3=NEVER_READY)
    deploy(fresh, app("v2"), wait=15)
    deploy(fresh, app("v3"), timeout=5, wait=15)
    roll_back(fresh)
    assert phases(fresh) == ["Succeeded", "Succeeded", "Failed", "Succeeded"]
    assert (fresh.sizes, running(fresh)) == ([7], ["web_v1"])


@pytest.mark.parametrize("works", [False, True])
@pytest.mark.parametrize("canary", [False, True])
@pytest.mark.parametrize("asleep", [False, True])
def test_a_workload_at_zero_is_released_once_a_trial_pod_is_ready(fresh, asleep, canary, works):
    def app(version):
        web = d.rollout(d.routed(HOLD), 0, version) if canary else workload("web", version, 0)
        web = replace(web, spec=replace(web.spec, size=Resize(0)))
        scalers = [d.hpa(minimum=0, target=f"{web.kind}/web")] * asleep
        return [d.service(), d.service("trial"), web, *scalers]

    deploy(fresh, app("v1"), wait=15)
    fates(fresh, **{} if works else {"web_v2": NEVER_READY})
    deploy(fresh, app("v2"), timeout=30, wait=35)
    assert phases(fresh) == ["Succeeded", "Succeeded" if works else "Failed"]
    assert (len(fresh.events(PodCreated)), fresh.pods) == (2, [])
    fresh.scale("ro/web" if canary else "deploy/web", 1)
    assert running(fresh) == ["web_v2" if works else "web_v1"]


def test_a_stateful_set_goes_back_too(fresh):
    def app(version):
        pod = {"container": {"image": None, "command": ["db", version]}}
        return [manifests.document(manifests.workload("StatefulSet", pod, replicas=2))]

    deploy(fresh, app("v1"), wait=15)
    fates(fresh, web_v2=NEVER_READY)
    deploy(fresh, app("v2"), timeout=20, wait=25)
    assert phases(fresh) == ["Succeeded", "Failed"]
    assert [(d.version_of(pod), pod.ready) for pod in fresh.pods] == [("v1", True)] * 2


def test_a_rollback_goes_to_the_good_release_before_the_running_one_at_once(live):
    before = specs(live)
    deploy(live, shop("v2"))
    fates(live, migrate_v3=FAILS)
    deploy(live, shop("v3"), wait=5)
    roll_back(live, wait=2)
    assert (latest(live)["phase"], latest(live)["rollbackTo"]) == ("Succeeded", 1)
    assert (running(live), specs(live), migrations(live)) == (V1, before, 3)
    roll_back(live, 2, wait=2)
    assert running(live) == V2
    assert roll_back(live, 2).results[0].verb == "unchanged"


def test_a_rollback_stops_a_release_in_progress(live):
    deploy(live, shop("v2"), wait=5)
    roll_back(live)
    assert (phases(live), running(live)) == (["Succeeded", "Superseded", "Succeeded"], V1)


def test_an_ordinary_job_runs_once_and_going_back_does_not_start_it(fresh):
    once = job("seed", pod={"containers": [{"name": "app", "command": ["work", "v1"]}]})
    deploy(fresh, [config(A="1"), workload("a"), once], wait=15)
    deploy(fresh, [config(A="2"), workload("a"), once], wait=15)
    fresh.delete("job/seed")
    roll_back(fresh)
    assert (phases(fresh), migrations(fresh)) == (["Succeeded"] * 3, 1)


def test_a_rollback_with_nowhere_to_go_is_refused(live):
    fates(live, migrate_v2=FAILS)
    deploy(live, shop("v2"), wait=5)
    stack = live.get("stack/shop").ref
    assert "there is no earlier good release" in live.refusal(Rollback, stack)
    assert "release 2 did not succeed. Choose from 1" in live.refusal(Rollback, stack, 2)
    assert "there is no release 9" in live.refusal(Rollback, stack, 9)


def test_old_releases_are_dropped_but_not_the_last_good_ones(fresh):
    fates(fresh, migrate_bad=FAILS)
    for number in range(20):
        deploy(fresh, [config(N=str(number)), hook("v1" if number < 7 else "bad")], wait=1)
    assert [each.number for each in releases(fresh)] == [*range(3, 8), *range(11, 21)]
    assert fresh.get("cm/env").spec.data == {"N": "6"}


def test_deleting_a_stack_midway_deletes_its_releases_and_all_that_they_made(live):
    deploy(live, [*shop("v2"), workload("extra")], wait=25)
    assert "is in progress" in live.refusal(Delete, (releases(live)[-1].ref,))
    live.delete("stack/shop", wait=5)
    assert {each.kind for each in live.world.resources.values()} == {"Host", "Namespace"}


@pytest.mark.parametrize("works", [False, True])
@pytest.mark.parametrize("adds", [False, True])
def test_adding_or_dropping_a_canary_changes_the_kind_and_keeps_the_service_up(fresh, adds, works):
    def app(version, *, canary):
        web = d.rollout(d.routed(HOLD), 2, version) if canary else workload("web", version, 2)
        return [d.service(), web, *[d.service("trial")] * canary]

    deploy(fresh, app("v1", canary=not adds), wait=15)
    fates(fresh, web_v2=PodBehavior(ready_after=3) if works else NEVER_READY)
    deploy(fresh, app("v2", canary=adds), timeout=20, wait=0)
    for _ in range(100):
        assert running(fresh)
        fresh.run_for(0.25)
    assert phases(fresh)[-1] == ("Succeeded" if works else "Failed")
    assert running(fresh) == ["web_v2" if works else "web_v1"]


def test_a_renamed_database_never_runs_beside_itself(fresh):
    deploy(fresh, [workload("db", host_path=True)], wait=15)
    renamed = [workload("postgres", host_path=True)]
    assert "Deployment/db writes to the same data" in fresh.refusal(Deploy, as_stack(renamed))
    fresh.delete("deploy/db")
    deploy(fresh, renamed, wait=15)
    assert running(fresh) == ["postgres_v1"]


def test_a_hook_does_not_take_another_stacks_job(fresh):
    job_of_another, stack = as_stack([hook()])
    fresh.apply(job_of_another, replace(stack, name="other"))
    assert "belongs to Stack/other" in fresh.refusal(Deploy, as_stack([hook("v2")]))


def test_a_stage_that_the_registry_can_no_longer_apply_fails_the_release(live):
    deploy(live, [*shop("v2"), workload("extra")], wait=5)
    taken, stack = as_stack([workload("extra", "v9")])
    live.apply(taken, replace(stack, name="other"), wait=60)
    assert latest(live)["reason"].startswith("Deployment/extra belongs to Stack/other")
    assert running(live) == sorted([*V1, "extra_v9"])


def test_a_release_ends_with_its_addresses(fresh):
    deploy(fresh, http_app("v1"), wait=15)
    [address] = latest(fresh)["addresses"]
    assert (address["resource"], address["url"]) == ("Service/web", "http://edge:80")
