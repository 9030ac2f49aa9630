import pytest
from msgspec.structs import replace

from tests.support import documents as d
from tests.support.rollouts import HOLD, release
from tests.support.snapshots import folded
from tidelog.services.gateway.views.descriptions import as_page
from tidelog.services.gateway.views.objects import as_object
from tidelog.services.gateway.views.tables import as_row
from tidelog.services.gateway.views.why_not import findings, scalers_of
from tidelog.services.group_manager import rules
from tidelog.services.group_manager.reconcile import reconcile
from tidelog.services.replay.past import Moment
from tidelog.services.replay.virtual.fake_host import PodBehavior
from tidelog.shared.model.log.inputs import Cordon
from tidelog.shared.model.scaling.autoscaler import Assessment
from tidelog.shared.model.scaling.steps_and_reasons import Bounded
from tidelog.shared.model.workloads.strategies import Canary, Step, Wait


def found(scene, name="asg/asg", live=None):
    """What each finding says, by its reason. An obstacle's has a ! before it."""
    moment, resource = Moment(*folded(scene.entries), scene.now), scene.get(name)
    scalers = [replace(each, live=live) for each in scalers_of(moment.world, resource)]
    every = findings(moment, resource, scalers)
    return {"!" * each.obstacle + each.reason: each.message for each in every}


def group(scene, *others, **spec):
    scene.apply(d.launch_configuration(), d.auto_scaling_group(**spec), *others)


def test_with_no_policy_nothing_scales_it(scene):
    scene.apply(d.replica_set(2))
    assert list(found(scene, "rs/web")) == ["Size", "NoPolicy"]
    assert found(scene, "rs/web")["Size"] == "Wants 2 pods, and has 2, with 2 ready."


def test_an_alarm_says_what_it_saw_and_when_it_would_fire(scene):
    group(scene, d.policy("up", 1), d.alarm(fires=["up"]))
    assert "only in ALARM" in found(scene)["!NoData"]
    scene.load(10, 4)
    assert "Average of load was 10" in found(scene)["NotFiring"]


def test_a_firing_alarm_is_held_by_the_cooldown_and_then_by_the_maximum(scene):
    group(scene, d.policy("up", 1, cooldown=70), d.alarm(fires=["up"]), maximum=3)
    scene.load(90, 10)
    assert {"Firing", "!CoolingDown"} <= found(scene).keys()
    assert "did not scale it for Alarm/high" in found(scene)["Held"]
    scene.load(90, 140)
    assert found(scene)["!AtMaximum"] == "Is at its maximum of 3."
    assert "!CoolingDown" not in found(scene)


@pytest.mark.parametrize(
    ("others", "spec", "reason"),
    [
        ([d.policy("up", 1)], {}, "!NoAlarm"),
        ([d.policy("up", 1, enabled=False)], {}, "!Disabled"),
        ([d.policy("up", 1), d.alarm(fires=["up"], actions_enabled=False)], {}, "!ActionsDisabled"),
        ([], {"suspended": ("Launch",)}, "!Suspended"),
        ([], {"launch_configuration": "lc", "suspended": ("Launch",)}, "!Blocked"),
        ([d.schedule("morning", 3, recurrence="0 9 * * *")], {}, "Scheduled"),
    ],
)
def test_each_thing_that_keeps_a_group_as_it_is_has_a_word(scene, others, spec, reason):
    group(scene, *others, **spec)
    assert reason in found(scene)


def test_pods_with_one_trouble_are_told_of_together(scene):
    scene.set_fate(lambda _: PodBehavior(gets_ready=False))
    scene.apply(d.replica_set(1))
    scene.do(Cordon, scene.get("host/a").ref, "cordon")
    scene.scale("rs/web", 4, wait=600)
    assert "is NotReady" in found(scene, "rs/web")["!PodsNotReady"]
    assert "and 2 more are Pending: " in found(scene, "rs/web")["!PodsPending"]
    assert "cordoned" in found(scene, f"pod/{scene.pods[-1].name}")["!PodsPending"]


def test_a_rollout_says_what_it_waits_for(scene):
    release(scene, d.routed(HOLD), "v1", "v2")
    assert found(scene, "ro/web")["!Paused"] == "Is Paused: step 1 of 1: pause until promoted."


def test_a_request_that_its_owner_has_not_answered_points_to_the_services(scene):
    scene.apply(d.replica_set(1))
    scene.kill("group-manager")
    scene.apply(d.replica_set(2))
    assert "tidelog status" in found(scene, "rs/web")["!Unanswered"]


def test_an_autoscaler_gives_its_conditions_now_and_its_last_hold_in_the_past(scene):
    scene.apply(d.deployment(2, runs=d.template(requests={"cpu": "1"})), d.hpa(maximum=2), wait=60)
    past = found(scene, "deploy/web")
    assert "cannot be measured" in past["Held"]
    assert past["!AtMaximum"] == "Allows no more than 2."
    now = found(scene, "deploy/web", live=Assessment(2, (Bounded(2, "maximum"),), recommendation=5))
    assert now["!TooManyReplicas"] == "ScalingLimited is True: the maximum makes it 2."


def test_a_rollout_says_at_which_step_it_waits(scene):
    canary = Canary((Step(set_weight=25), Step(pause=Wait())))
    scene.apply(d.rollout(canary), wait=5)
    assert list(found(scene, "ro/web")) == ["Size", "NoPolicy"]
    scene.apply(d.rollout(canary, version="v2"), wait=5)
    assert found(scene, "ro/web")["!Paused"] == "Is Paused: step 2 of 2: pause until promoted."


def test_a_stalled_deployment_says_what_is_wrong_with_its_pods(scene):
    scene.apply(d.deployment(2), wait=5)
    scene.set_fate(lambda _: PodBehavior(crashes=True))
    scene.apply(d.deployment(2, "v2"), wait=700)
    said = found(scene, "deploy/web")
    assert "made no progress for 10m" in said["!Degraded"]
    assert "exited with status 1" in said["!PodsNotReady"]


def test_a_resource_whose_rule_raises_says_so_everywhere_until_it_recovers(scene, monkeypatch):
    def shown():
        view = scene.world, scene.get("rs/bad"), scene.now
        places = as_row(*view), as_object(*view), as_page(*view), found(scene, "rs/bad")
        return ["ZeroDivisionError" in str(place) for place in places]

    with monkeypatch.context() as patch:
        patch.setattr(rules, "reconcile", lambda *a: 1 / (a[1].name != "bad") and reconcile(*a))
        scene.apply(d.replica_set(2, "bad"), d.replica_set(2, "good"))
        assert (all(shown()), len(scene.pods)) == (True, 2)
    scene.run_for(15)
    assert (any(shown()), len(scene.pods)) == (False, 4)
