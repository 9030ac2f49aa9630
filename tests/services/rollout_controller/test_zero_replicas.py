import pytest
from msgspec.structs import replace

from tests.support import documents as d
from tests.support.rollouts import phase, rollout_state, tell, traffic
from tidelog.services.gateway.views.kinds.table import view_of
from tidelog.services.gateway.views.rollout_progress import rollout_phase
from tidelog.services.replay.virtual.fake_host import PodBehavior
from tidelog.services.router.scale_from_zero import may_become_ready
from tidelog.shared.model.analysis.run import AnalysisRequest
from tidelog.shared.model.events.groups import PodCreated
from tidelog.shared.model.events.progress import RolledOut
from tidelog.shared.model.log.inputs import Abort, Promote, Undo
from tidelog.shared.model.scaling.metric_targets import MetricTarget
from tidelog.shared.model.workloads.group import Resize
from tidelog.shared.model.workloads.strategies import (
    BlueGreen,
    Canary,
    Recreate,
    RollingUpdate,
    Step,
    Wait,
)

STEPS = (Step(50), Step(pause=Wait(60)))
OVERLAPPING = {
    "rolling": RollingUpdate(),
    "canary with no steps": Canary(),
    "canary": Canary(STEPS),
    "routed canary": d.routed(*STEPS),
    "dynamic canary": d.routed(*STEPS, dynamic_stable_scale=True),
    "blue/green": BlueGreen("web", "trial"),
}
EVERY = OVERLAPPING | {"recreate": Recreate()}
WAKES = d.hpa(MetricTarget("External", "load", "AverageValue", 10), minimum=0, target="Rollout/web")


def release(scene, strategy, version, wait=10, **spec):
    made = d.rollout(strategy, version=version, progress_deadline_seconds=30, **spec)
    made = replace(made, spec=replace(made.spec, size=Resize()))
    scene.apply(d.service(), d.service("trial"), made, wait=wait)


def at_zero(scene, strategy, *scalers):
    scene.set_fate(lambda pod: PodBehavior(crashes=d.version_of(pod) == "bad"))
    release(scene, strategy, "v1")
    scene.scale("ro/web", 0, wait=5)
    if scalers:
        scene.apply(*scalers)


def stable(scene):
    return d.version_of(rollout_state(scene).stable.group.spec.template)


def serving(scene):
    return {d.version_of(pod) for pod in scene.pods if pod.ready}


@pytest.mark.parametrize("name", EVERY)
def test_a_broken_version_applied_while_asleep_is_rolled_back(scene, name):
    at_zero(scene, EVERY[name], WAKES)
    release(scene, EVERY[name], "bad", progress_deadline_abort=True)
    assert (phase(scene), scene.sets) == ("Progressing", {"v1": 0, "bad": 1})
    scene.run_for(30)
    assert (phase(scene), scene.pods) == ("Degraded", [])
    scene.scale("ro/web", 1, wait=5)
    assert serving(scene) == {"v1"}


@pytest.mark.parametrize("name", OVERLAPPING)
@pytest.mark.parametrize("scalers", [(WAKES,), ()], ids=["asleep", "stopped"])
def test_the_stable_version_serves_on_waking_beside_a_broken_one(scene, name, scalers):
    at_zero(scene, EVERY[name], *scalers)
    release(scene, EVERY[name], "bad")
    assert may_become_ready(scene.world, scene.get("ro/web"))
    scene.scale("ro/web", 2, wait=60)
    assert (serving(scene), stable(scene), phase(scene)) == ({"v1"}, "v1", "Degraded")


@pytest.mark.parametrize("name", ["rolling", "recreate", "canary with no steps", "blue/green"])
def test_one_trial_pod_proves_a_version_and_the_workload_sleeps_on(scene, name):
    at_zero(scene, EVERY[name], WAKES)
    release(scene, EVERY[name], "v2")
    assert (phase(scene), stable(scene), scene.pods) == ("Healthy", "v2", [])
    assert len(scene.events(PodCreated)) == 2
    scene.scale("ro/web", 1, wait=5)
    assert serving(scene) == {"v2"}


@pytest.mark.parametrize("name", ["canary", "routed canary"])
def test_a_canarys_steps_wait_for_traffic_and_a_pause_counts_only_time_awake(scene, name):
    at_zero(scene, EVERY[name], WAKES)
    release(scene, EVERY[name], "v2", wait=600)
    waits = ("Paused", "asleep, so step 1 of 2 waits for traffic")
    assert (rollout_phase(rollout_state(scene)), scene.pods) == (waits, [])
    scene.scale("ro/web", 2, wait=40)
    scene.scale("ro/web", 0, wait=600)
    scene.scale("ro/web", 2, wait=10)
    assert (rollout_state(scene).step_index, serving(scene)) == (1, {"v1", "v2"})
    scene.run_for(25)
    assert (phase(scene), stable(scene)) == ("Healthy", "v2")


@pytest.mark.parametrize(
    "strategy",
    [
        d.routed(analysis=AnalysisRequest()),
        d.routed(Step(analysis=AnalysisRequest())),
        BlueGreen("web", "trial", post_promotion_analysis=AnalysisRequest()),
    ],
)
def test_an_analysis_runs_only_while_awake(scene, strategy):
    def running():
        return [run for run in scene.all("analysisrun") if run.phase == "Running"]

    at_zero(scene, strategy, WAKES)
    release(scene, strategy, "v2", wait=60)
    for replicas in (0, 1, 0, 1):
        scene.scale("ro/web", replicas, wait=5)
        assert (len(running()), stable(scene)) == (replicas, "v1")


def test_a_full_promotion_does_not_skip_the_trial(scene):
    at_zero(scene, EVERY["blue/green"], WAKES)
    release(scene, EVERY["blue/green"], "bad")
    tell(scene, Promote, full=True)
    assert (stable(scene), traffic(scene)) == ("v1", {"v1": 100})


def test_frequent_wakes_do_not_put_off_the_deadline(scene):
    at_zero(scene, RollingUpdate(), WAKES)
    release(scene, RollingUpdate(), "bad", progress_deadline_abort=True)
    for replicas in (1, 0, 1):
        scene.scale("ro/web", replicas, wait=10)
    assert rollout_state(scene).aborted


@pytest.mark.parametrize("name", EVERY)
def test_a_workload_that_a_user_scaled_to_zero_runs_nothing_and_claims_nothing(scene, name):
    at_zero(scene, EVERY[name])
    release(scene, EVERY[name], "v2", wait=600)
    waits = ("Paused", "scaled to zero, so revision 2 waits to be scaled up")
    assert rollout_phase(rollout_state(scene)) == waits
    assert len(scene.events(PodCreated)) == len(scene.events(RolledOut)) == 1
    scene.scale("ro/web", 2, wait=120)
    assert (phase(scene), serving(scene)) == ("Healthy", {"v2"})


def test_a_trial_starts_once_an_autoscaler_can_wake_the_workload(scene):
    at_zero(scene, RollingUpdate())
    release(scene, RollingUpdate(), "v2", wait=600, progress_deadline_abort=True)
    scene.apply(WAKES, wait=10)
    assert (phase(scene), stable(scene)) == ("Healthy", "v2")


@pytest.mark.parametrize("aborted", [True, False])
def test_undo_passes_over_a_revision_that_was_never_rolled_out(scene, aborted):
    scene.set_fate(lambda pod: PodBehavior(crashes=d.version_of(pod) == "bad"))
    release(scene, RollingUpdate(), "v1")
    release(scene, RollingUpdate(), "bad")
    if aborted:
        tell(scene, Abort)
    release(scene, RollingUpdate(), "v3")
    tell(scene, Undo, wait=10)
    assert serving(scene) == {"v1"}


def test_undo_goes_to_a_revision_that_never_worked_only_by_its_number(scene):
    scene.set_fate(lambda pod: PodBehavior(crashes=d.version_of(pod) == "bad"))
    release(scene, RollingUpdate(), "bad")
    release(scene, RollingUpdate(), "v2")
    assert scene.refusal(Undo, scene.get("ro/web").ref).endswith("give --to-revision: 1")
    tell(scene, Undo, 1)
    assert d.version_of(scene.get("ro/web").spec.template) == "bad"


def test_after_an_abort_get_shows_the_image_that_serves(scene):
    scene.set_fate(lambda pod: PodBehavior(crashes=d.version_of(pod) == "bad"))
    for version in ("v1", "bad"):
        scene.apply(d.deployment(runs=d.template(version, image=f"shop:{version}")), wait=10)
    scene.do(Abort, scene.get("deploy/web").ref)
    _, wide = view_of(scene.world, scene.get("deploy/web"), scene.now).row()
    assert wide["IMAGES"] == "shop:v1"


def test_pods_on_a_lost_host_are_not_healthy(scene):
    scene.apply(
        d.settings(host_timeout=5), d.deployment(1, runs=d.template(host_path=True)), wait=5
    )
    scene.add_host("b")
    scene.kill("agent.a")
    scene.run_for(20)
    found = rollout_phase(rollout_state(scene, "deploy/web"))
    assert found == ("Progressing", "0 of 1 updated pod available")
