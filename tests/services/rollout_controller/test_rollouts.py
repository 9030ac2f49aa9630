import random
from functools import partial

import pytest
from msgspec.structs import replace

from tests.support.documents import deployment, policy, rollout, routed, service, version_of
from tests.support.rollouts import HOLD, phase, release, rollout_state, tell, traffic
from tidelog.services.gateway.views.rollout_progress import rollout_phase
from tidelog.services.replay.virtual.fake_host import PodBehavior
from tidelog.shared.config import ROLLOUT_CONTROLLER
from tidelog.shared.model.base import Target
from tidelog.shared.model.compute.pod_template import PodMetadata
from tidelog.shared.model.events.progress import Aborted
from tidelog.shared.model.fold import fold
from tidelog.shared.model.log.inputs import (
    Abort,
    Apply,
    Delete,
    Execute,
    Pause,
    Promote,
    Retry,
    Undo,
)
from tidelog.shared.model.network.service import HeaderMatch, HeaderRoute
from tidelog.shared.model.workloads.deployment import Deployment
from tidelog.shared.model.workloads.strategies import (
    BlueGreen,
    Canary,
    CanaryScale,
    Step,
    Threshold,
    Wait,
)
from tidelog.shared.model.world import World
from tidelog.shared.rules.rollout_state import RolloutState

STEPS = (Step(25), HOLD, Step(50), Step(pause=Wait(20)))
BLUE_GREEN = BlueGreen("web", "trial", auto_promotion_enabled=False)
STRATEGIES = {
    "basic": Canary(STEPS, stable_service="web", canary_service="trial"),
    "basic with no surge": Canary(STEPS, max_surge=0, max_unavailable=1),
    "routed": routed(*STEPS),
    "dynamic": routed(*STEPS, dynamic_stable_scale=True),
    "blue/green": BlueGreen("web", "trial", 1, auto_promotion_enabled=False),
}


def families(scene, since):
    world = World()
    for entry in scene.entries:
        fold(world, entry)
        if entry.position > since:
            yield RolloutState(
                world, world.find(Deployment, "default", Target("Rollout", "web")), entry.commit.now
            )


def test_a_canary_without_routing_splits_by_its_pods(scene):
    release(scene, Canary(STEPS), "v1")
    assert (scene.sets, phase(scene)) == ({"v1": 4}, "Healthy")
    release(scene, Canary(STEPS), "v2")
    scene.run_for(3600)
    assert (scene.sets, phase(scene)) == ({"v1": 3, "v2": 1}, "Paused")
    tell(scene, Promote, wait=19)
    assert scene.sets == {"v1": 2, "v2": 2}
    scene.run_for(5)
    assert (scene.sets, phase(scene)) == ({"v1": 0, "v2": 4}, "Healthy")


def test_a_routed_canary_gets_traffic_only_once_it_has_its_pods(scene):
    release(scene, routed(*STEPS), "v1")
    scene.set_fate(lambda _: PodBehavior(starts_after=8))
    release(scene, routed(*STEPS), "v2")
    assert (traffic(scene), traffic(scene, "trial")) == ({"v1": 100}, {"v1": 100})
    scene.run_for(5)
    assert (traffic(scene), traffic(scene, "trial")) == ({"v1": 75, "v2": 25}, {"v2": 100})
    tell(scene, Promote, full=True)
    assert (traffic(scene), scene.sets) == ({"v1": 75, "v2": 25}, {"v1": 4, "v2": 4})
    scene.run_for(5)
    assert (traffic(scene), scene.sets["v1"], phase(scene)) == ({"v2": 100}, 4, "Healthy")
    scene.run_for(30)
    assert scene.sets == {"v1": 0, "v2": 4}


def test_a_canary_with_no_ready_pod_loses_its_traffic_until_it_has_one(scene):
    release(scene, routed(*STEPS), "v1", "v2")
    scene.set_ready(scene.pods[-1], ready=False)
    assert traffic(scene) == {"v1": 100}
    scene.set_ready(scene.pods[-1])
    assert traffic(scene) == {"v1": 75, "v2": 25}


def test_a_header_route_and_a_fixed_scale_last_until_the_end(scene):
    route = HeaderRoute("staff", (HeaderMatch("X-Staff", "exact", "yes"),))
    steps = (
        Step(set_canary_scale=CanaryScale(3)),
        Step(set_header_route=route),
        HOLD,
        Step(10),
        HOLD,
    )
    release(scene, routed(*steps, managed=["staff"]), "v1", "v2")
    assert (traffic(scene), scene.get("svc/web").steering.routes) == ({"v1": 100}, (route,))
    tell(scene, Promote)
    assert (traffic(scene)["v2"], scene.sets["v2"]) == (10, 3)
    tell(scene, Promote)
    assert (traffic(scene), scene.get("svc/web").steering.routes) == ({"v2": 100}, ())


def test_a_threshold_lets_a_step_finish_with_some_pods_missing(scene):
    strategy = routed(Step(100), HOLD, replica_progress_threshold=Threshold("Percent", 75))
    release(scene, strategy, "v1")
    scene.set_fate(lambda _: PodBehavior(gets_ready=False))
    release(scene, strategy, "v2")
    scene.set_ready(*scene.pods[4:6])
    assert phase(scene) == "Progressing"
    scene.set_ready(scene.pods[6])
    assert (phase(scene), traffic(scene)) == ("Paused", {"v2": 100})


def test_an_abort_with_a_shrunken_stable_set_walks_back_as_that_regrows(scene):
    release(scene, routed(Step(25), Step(75), HOLD, dynamic_stable_scale=True), "v1", "v2")
    assert scene.sets == {"v1": 1, "v2": 3}
    scene.set_fate(lambda _: PodBehavior(gets_ready=False))
    tell(scene, Abort)
    assert (traffic(scene)["v2"], scene.sets) == (75, {"v1": 4, "v2": 3})
    scene.set_ready(*scene.pods[-2:])
    assert (traffic(scene)["v2"], scene.sets["v2"]) == (25, 1)
    scene.set_ready(*scene.pods)
    assert (traffic(scene), scene.sets) == ({"v1": 100}, {"v1": 4, "v2": 0})


def test_an_abort_gives_a_stable_pod_at_most_twice_its_usual_share(scene):
    release(scene, routed(Step(90), HOLD), "v1", "v2", replicas=10)
    stable = scene.pods[:10]
    scene.set_ready(*stable[1:], ready=False)
    tell(scene, Abort, wait=60)
    assert (traffic(scene), scene.sets["v2"]) == ({"v1": 20, "v2": 80}, 8)
    scene.set_ready(*stable[:5])
    assert (traffic(scene), scene.sets["v2"]) == ({"v1": 100}, 0)


@pytest.mark.parametrize("dynamic", [False, True])
def test_a_broken_stable_version_does_not_hold_up_a_third_one(scene, dynamic):
    strategy = routed(*STEPS, dynamic_stable_scale=dynamic)
    release(scene, strategy, "v1", "v2")
    scene.set_fate(lambda pod: PodBehavior(gets_ready=version_of(pod) != "v1"))
    scene.set_ready(*(pod for pod in scene.pods if version_of(pod) == "v1"), ready=False)
    release(scene, strategy, "v3")
    assert traffic(scene) == {"v1": 75, "v3": 25}
    tell(scene, Promote, full=True)
    assert (traffic(scene), phase(scene)) == ({"v3": 100}, "Healthy")


def break_stable_at_75(scene, dynamic=False):
    strategy = routed(Step(75), HOLD, dynamic_stable_scale=dynamic)
    release(scene, strategy, "v1", "v2")
    scene.set_fate(lambda pod: PodBehavior(gets_ready=version_of(pod) != "v1"))
    scene.set_ready(*(pod for pod in scene.pods if version_of(pod) == "v1"), ready=False)
    tell(scene, Abort)


@pytest.mark.parametrize(("dynamic", "version"), [(False, "v3"), (True, "v3"), (False, "v2")])
def test_a_step_waits_half_the_deadline_for_traffic_to_go_back(scene, dynamic, version):
    break_stable_at_75(scene, dynamic)
    release(scene, routed(*STEPS, dynamic_stable_scale=dynamic), version)
    scene.run_for(290)
    assert (traffic(scene), phase(scene)) == ({"v1": 25, "v2": 75}, "Progressing")
    scene.run_for(15)
    assert (traffic(scene), phase(scene)) == ({"v1": 25, version: 75}, "Paused")
    assert scene.sets[version] == 3
    scene.set_ready(*(pod for pod in scene.pods if version_of(pod) == "v1"))
    assert traffic(scene) == {"v1": 75, version: 25}


@pytest.mark.parametrize(("version", "pods"), [("v3", 1), ("v2", 3)])
def test_a_step_with_no_weight_moves_no_traffic_even_past_a_broken_stable_one(scene, version, pods):
    break_stable_at_75(scene)
    release(scene, routed(Step(set_canary_scale=CanaryScale(1)), HOLD), version)
    scene.run_for(300)
    assert (traffic(scene), phase(scene)) == ({"v1": 25, "v2": 75}, "Paused")
    assert scene.sets[version] == pods


def test_the_stable_set_is_not_deleted_while_another_version_is_on_trial(scene):
    release(scene, Canary(STEPS), "v1", "v2")
    stable = (rollout_state(scene).stable.group.ref,)
    assert "no steps and no analysis" in scene.refusal(Delete, stable)
    tell(scene, Abort)
    assert "has no other to run" in scene.refusal(Delete, stable)
    release(scene, Canary(STEPS), "v1")
    scene.do(Delete, stable, wait=5)
    assert (scene.sets, phase(scene)) == ({"v1": 4, "v2": 0}, "Healthy")


def test_an_aborted_version_starts_again_only_on_retry(scene):
    release(scene, routed(*STEPS), "v1", "v2")
    tell(scene, Abort)
    assert (traffic(scene), scene.sets["v2"], phase(scene)) == ({"v1": 100}, 1, "Degraded")
    [result] = scene.apply(rollout(routed(*STEPS), 4, "v2"), wait=30).results
    assert "stays aborted" in result.note
    scene.delete(str(rollout_state(scene).latest.group.ref), wait=30)
    assert (scene.sets, phase(scene)) == ({"v1": 4}, "Degraded")
    tell(scene, Retry)
    assert traffic(scene) == {"v1": 75, "v2": 25}


def test_blue_green_previews_then_switches_all_at_once(scene):
    release(scene, STRATEGIES["blue/green"], "v1", "v2")
    assert (traffic(scene), traffic(scene, "trial")) == ({"v1": 100}, {"v2": 100})
    assert (scene.sets, phase(scene)) == ({"v1": 4, "v2": 1}, "Paused")
    tell(scene, Promote)
    assert (traffic(scene), scene.sets) == ({"v2": 100}, {"v1": 4, "v2": 4})
    tell(scene, Undo, wait=0)
    assert (traffic(scene), phase(scene)) == ({"v1": 100}, "Healthy")
    scene.run_for(31)
    assert scene.sets == {"v1": 4, "v2": 0}


@pytest.mark.parametrize(("enabled", "then"), [(True, "v2"), (False, "v1")])
def test_auto_promotion_seconds_count_from_when_the_preview_is_available(scene, enabled, then):
    strategy = BlueGreen("web", auto_promotion_enabled=enabled, auto_promotion_seconds=60)
    release(scene, strategy, "v1")
    scene.set_fate(lambda _: PodBehavior(starts_after=20))
    release(scene, strategy, "v2")
    scene.run_for(74)
    assert (traffic(scene), phase(scene)) == ({"v1": 100}, "Paused")
    scene.run_for(2)
    assert traffic(scene) == {then: 100}


@pytest.mark.parametrize("kind", [routed, partial(BlueGreen, "web")])
@pytest.mark.parametrize(("limit", "kept"), [(None, [2, 2]), (1, [0, 2]), (0, [0, 0])])
def test_only_the_newest_old_versions_wait_out_their_delay(scene, kind, limit, kept):
    strategy = kind(scale_down_delay_seconds=100, scale_down_delay_revision_limit=limit)
    release(scene, strategy, "v1", "v2", "v3", replicas=2)
    assert [scene.sets["v1"], scene.sets["v2"]] == kept
    scene.run_for(100)
    assert scene.sets == {"v1": 0, "v2": 0, "v3": 2}


@pytest.mark.parametrize(("window", "expected"), [(0, "Paused"), (1, "Paused"), (2, "Healthy")])
def test_an_undo_takes_every_step_unless_it_is_within_the_window(scene, window, expected):
    for version in ("v1", "v2", "v3"):
        release(scene, Canary(STEPS), version, rollback_window=window)
        tell(scene, Promote, full=True)
    tell(scene, Undo, 1)
    assert phase(scene) == expected


def test_a_missed_deadline_aborts_only_where_asked_and_never_in_a_pause(scene):
    release(scene, routed(*STEPS), "v1", "v2", progress_deadline_abort=True)
    scene.run_for(1000)
    scene.set_fate(lambda _: PodBehavior(gets_ready=False))
    tell(scene, Promote, wait=599)
    assert phase(scene) == "Progressing"
    scene.run_for(2)
    assert (traffic(scene), len(scene.events(Aborted))) == ({"v1": 100}, 1)


@pytest.mark.parametrize("version", ["v2", "v3"])
@pytest.mark.parametrize(
    ("strategy", "bolder"),
    [
        (STRATEGIES["basic"], replace(STRATEGIES["basic"], steps=(Step(100), HOLD))),
        (STRATEGIES["basic"], replace(STRATEGIES["basic"], steps=())),
        (routed(*STEPS), routed(Step(75), HOLD)),
        (routed(*STEPS), routed()),
        (STRATEGIES["dynamic"], routed(dynamic_stable_scale=True)),
        (BLUE_GREEN, BlueGreen("web", "trial")),
    ],
)
def test_steps_applied_in_a_pause_give_the_candidate_nothing(scene, strategy, bolder, version):
    release(scene, strategy, "v1", "v2")
    tell(scene, Pause, paused=True)
    before = scene.sets, traffic(scene)
    release(scene, bolder, version)
    scene.run_for(60)
    assert (scene.sets, traffic(scene)) == before
    tell(scene, Pause, paused=False)
    tell(scene, Promote, full=True)
    assert traffic(scene) == {version: 100}


def test_a_pause_after_the_last_step_keeps_the_weight_where_it_is(scene):
    release(scene, routed(Step(25), HOLD), "v1", "v2")
    scene.set_fate(lambda _: PodBehavior(starts_after=8))
    tell(scene, Promote, wait=1)
    tell(scene, Pause, paused=True, wait=60)
    assert traffic(scene) == {"v1": 75, "v2": 25}
    tell(scene, Pause, paused=False, wait=15)
    assert (traffic(scene), phase(scene)) == ({"v2": 100}, "Healthy")


@pytest.mark.parametrize("name", STRATEGIES)
def test_a_paused_candidate_can_be_aborted_while_the_next_change_waits(scene, name):
    release(scene, STRATEGIES[name], "v1", "v2")
    tell(scene, Pause, paused=True)
    release(scene, STRATEGIES[name], "v3")
    tell(scene, Abort, wait=60)
    assert scene.sets == {"v1": 4, "v2": 0}
    tell(scene, Pause, paused=False)
    assert (scene.sets["v2"], scene.sets["v3"]) == (0, 1)


def test_an_undo_in_a_pause_says_that_nothing_moves_yet(scene):
    release(scene, routed(*STEPS), "v1", "v2")
    tell(scene, Pause, paused=True)
    [result] = tell(scene, Undo).results
    assert result.note.endswith("revision 1, but it stays paused until `rollout resume`")


def test_pods_carry_the_labels_of_their_role_in_place(scene):
    roles = {f"{r}_metadata": PodMetadata({"role": r, r: "yes"}) for r in ("stable", "canary")}
    release(scene, Canary(STEPS, **roles), "v1", "v2")
    assert [pod.labels["role"] for pod in scene.pods] == ["stable"] * 3 + ["canary"]
    first = scene.pods[-1]
    tell(scene, Promote, full=True)
    assert first.uid == scene.pods[0].uid
    assert all(p.labels["role"] == "stable" and "canary" not in p.labels for p in scene.pods)


def test_a_policy_scales_it_in_the_middle_of_a_step(scene):
    release(scene, routed(*STEPS), "v1", "v2")
    scene.apply(policy("up", 4, target="Rollout/web", max_replicas=10))
    scene.do(Execute, scene.get("policy/up").ref, wait=5)
    assert (scene.sets, traffic(scene)["v2"]) == ({"v1": 8, "v2": 2}, 25)


def test_a_rollout_and_a_deployment_with_one_name_keep_their_own_pods(scene):
    scene.apply(deployment(3), rollout(BlueGreen("web"), 3), service(), wait=5)
    assert sorted(scene.spread("owner").values()) == [3, 3]
    selector = scene.get("svc/web").selector
    reached = [pod for pod in scene.pods if selector.items() <= pod.labels.items()]
    assert reached == scene.world.pods_of(scene.get("ro/web"))


def test_a_service_is_held_by_one_rollout_until_that_lets_go(scene):
    release(scene, BLUE_GREEN, "v1")
    assert "names Service/web too" in scene.refusal(Apply, (rollout(BlueGreen("web"), name="b"),))
    scene.apply(rollout(BlueGreen("web")))
    assert scene.get("svc/trial").steering is None
    scene.delete("ro/web")
    assert scene.get("svc/web").steering is None


def test_no_version_moves_on_while_its_service_is_missing(scene):
    for version in ("v1", "v2"):
        assert scene.apply(rollout(BlueGreen("web"), version=version), wait=60).warnings
    assert "waiting for Service/web" in rollout_phase(rollout_state(scene)).message
    scene.apply(service())
    assert traffic(scene) == {"v2": 100}


def test_status_is_never_about_the_revision_before(scene):
    release(scene, Canary(), "v1")
    scene.kill(ROLLOUT_CONTROLLER)
    release(scene, Canary(), "v2")
    assert phase(scene) == "Progressing"


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("name", STRATEGIES)
def test_limits_hold_and_traffic_has_pods_at_every_commit_whatever_happens(scene, name, seed):
    strategy, chance = STRATEGIES[name], random.Random(seed)
    scene.set_fate(lambda pod: PodBehavior(starts_after=int(pod.uid, 16) % 7 / 3))
    release(scene, strategy, "v1", replicas=None)
    scene.scale("ro/web", 6, wait=10)
    since, ref = scene.world.position, scene.get("ro/web").ref
    for _ in range(30):
        match chance.choice(["apply", "scale", "crash", Promote, Promote, Abort, Retry, Undo]):
            case "apply":
                scene.apply(rollout(strategy, None, chance.choice(["v1", "v2", "v3"])), wait=0)
            case "scale":
                scene.scale("ro/web", chance.randint(4, 9), wait=0)
            case "crash":
                scene.kill(ROLLOUT_CONTROLLER)
                scene.start(ROLLOUT_CONTROLLER)
            case command:
                scene.command(command, ref)
        scene.run_for(chance.choice([0.3, 1, 6, 25]))
    scene.command(Promote, ref, full=True)
    scene.run_for(90)
    last = rollout_state(scene)
    assert (phase(scene), len(scene.all("pods"))) == ("Healthy", last.replicas)

    before = last = None
    for now in families(scene, since):
        total, available = (sum(getattr(v, n) for v in now.versions) for n in ("size", "available"))
        if before and not strategy.splits_traffic:
            # Just after scaling, a limit may be out of reach. It is never moved away from.
            assert total <= max(now.limits.most, before[0])
            assert available >= min(now.limits.fewest_available, before[1])
        before = total, available
        for held in strategy.services.values():
            # A preview Service shows the new version from the start, as it must not show the old.
            if not (isinstance(strategy, BlueGreen) and held == "trial"):
                steering = now.steering(held)
                assert steering.weight == steering.out_of or now.version(steering.version).available
                assert not steering.weight or now.version(steering.canary).available
