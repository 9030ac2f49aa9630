import pytest

from tests.support.documents import (
    alarm,
    auto_scaling_group,
    composite,
    launch_configuration,
    policy,
    step_policy,
)
from tidelog.shared.model.alarms.alarm import Evaluation
from tidelog.shared.model.events.alarms import ActionFired, AlarmChanged
from tidelog.shared.model.events.sizes import Held
from tidelog.shared.model.log.inputs import Apply, Delete, SetAlarmState
from tidelog.shared.model.scaling.steps_and_reasons import NoStep

GROUP = (launch_configuration(), auto_scaling_group(), policy("out", 1, cooldown=0))
# No sample ever reaches it, so it stays as it is set.
SWITCH = alarm("switch", metric_name="none", treat_missing_data="ignore")
RULE = "ALARM(high) AND NOT ALARM(switch)"


def state(scene, name):
    return scene.world.alarm("default", name).state


def set_state(scene, name, new, **named):
    return scene.do(SetAlarmState, scene.world.alarm("default", name).ref, new, **named)


def test_it_follows_its_members_through_other_composites(scene):
    scene.apply(alarm(), SWITCH, composite("inner", RULE), composite("outer", "OK(inner)"))
    assert (state(scene, "inner"), state(scene, "outer")) == ("OK", "ALARM")
    scene.load(90, 4)
    assert (state(scene, "inner"), state(scene, "outer")) == ("ALARM", "OK")
    set_state(scene, "switch", "ALARM", wait=0.1)
    evidence = scene.get("compositealarm/inner").evaluation
    assert str(evidence) == f"{RULE} is false, as switch is in ALARM"
    assert state(scene, "outer") == "ALARM"


def test_its_policies_repeat_while_it_stands_and_then_nothing_is_written(scene):
    scene.apply(*GROUP, alarm(), SWITCH, composite("in", RULE))
    scene.apply(composite("busy", "ALARM(in)", fires=["out"]))
    scene.load(90, 80)
    assert (scene.sizes, len(scene.events(ActionFired))) == ([2, 3, 4, 5], 1)
    position = scene.world.position
    scene.load(90, 70)
    assert scene.world.position == position


def test_it_scales_at_most_once_for_each_evaluation_of_its_members(scene):
    slow = {"period": 10, "evaluation_periods": 1}
    members = (alarm(**slow), alarm("also", **slow))
    scene.apply(*GROUP, *members, composite("busy", "ALARM(high) OR ALARM(also)", fires=["out"]))
    scene.load(90, 25)
    assert scene.sizes == [2, 3]


def test_why_leads_to_the_datapoints_of_the_member_that_decided(scene):
    scene.apply(alarm(), SWITCH)
    scene.load(90, 4)
    set_state(scene, "switch", "OK", wait=0.1)
    scene.apply(composite("busy", "ALARM(high) OR ALARM(switch)"), wait=0.1)
    cause = scene.events(AlarmChanged)[-1].cause
    member = scene.entries[cause.position - 1].commit.events[cause.index]
    assert (member.resource.name, member.evaluation.datapoints[-1].value) == ("high", 90)


def test_a_step_policy_holds_for_it_as_there_is_no_datapoint(scene):
    steps = step_policy("steps", (0, None, 1))
    scene.apply(*GROUP, steps, composite("c", "TRUE", fires=["steps"]))
    assert [event.reason for event in scene.events(Held)] == [NoStep(None)]


def test_a_change_that_a_crash_kept_from_it_is_caught_up_with(scene):
    scene.apply(SWITCH, composite("c", "ALARM(switch)"))
    scene.kill("alarms")
    scene.apply(composite("c", "NOT ALARM(switch)"))
    scene.start("alarms")
    scene.run_for(1)
    assert state(scene, "c") == "ALARM"


def test_a_missing_member_a_cycle_and_a_shared_name_are_refused(scene):
    def refusal(*documents):
        return scene.refusal(Apply, documents)

    scene.apply(alarm(), composite("a", "ALARM(high)"), composite("b", "ALARM(a)"))
    assert "did you mean high?" in refusal(composite("c", "ALARM(hihg)"))
    assert "a -> b -> a" in refusal(composite("a", "ALARM(high) OR OK(b)"))
    assert "c -> c" in refusal(composite("c", "OK(c)"))
    assert "Alarm/high has that name" in refusal(composite("high", "TRUE"))
    assert "CompositeAlarm/a has that name" in refusal(alarm("a"))


def test_a_member_is_deleted_only_by_force_and_then_has_no_data(scene):
    scene.apply(SWITCH, composite("c", "INSUFFICIENT_DATA(switch)"))
    set_state(scene, "switch", "OK")
    refusal = scene.refusal(Delete, (scene.get("alarm/switch").ref,))
    assert "is in the rule of CompositeAlarm/c" in refusal
    scene.delete("alarm/switch", force=True)
    assert state(scene, "c") == "ALARM"
    assert str(scene.get("compositealarm/c").evaluation).endswith("switch is gone")


def test_a_member_outlives_the_group_that_it_scaled(scene):
    scene.apply(*GROUP, alarm(fires=["out"]), composite("c", "ALARM(high)"))
    scene.apply(composite("only-scales", "FALSE", fires=["out"]))
    scene.delete("asg/asg", force=True)
    assert scene.get("alarm/high").spec.all_actions == ()
    assert [each.name for each in scene.all("compositealarm")] == ["c"]


def test_a_state_set_by_hand_runs_its_actions_and_yields_to_the_next_evaluation(scene):
    scene.apply(*GROUP, alarm(fires=["out"]))
    scene.load(10, 3)
    assert set_state(scene, "high", "OK", wait=0).results[0].verb == "unchanged"
    set_state(scene, "high", "ALARM", reason="a drill", wait=0)
    assert scene.events(AlarmChanged)[-1].words().endswith("set by hand (a drill).")
    scene.load(10, 3)
    assert (scene.sizes, state(scene, "high")) == ([2], "OK")


def test_a_state_set_by_hand_that_the_metric_bears_out_rests_on_the_metric(scene):
    scene.apply(SWITCH, alarm(evaluation_periods=1, period=10))
    set_state(scene, "high", "ALARM")
    set_state(scene, "switch", "ALARM")
    scene.load(90, 12)
    assert isinstance(scene.get("alarm/high").evaluation, Evaluation)
    assert scene.why(scene.get("alarm/switch")) == ["AlarmChanged", "user"]


@pytest.mark.parametrize("release", ["member", "update"])
def test_a_composite_set_by_hand_stays_until_a_member_or_its_spec_changes(scene, release):
    scene.apply(SWITCH, composite("c", "ALARM(switch)"))
    set_state(scene, "c", "ALARM", wait=70)
    assert state(scene, "c") == "ALARM"
    if release == "member":
        set_state(scene, "switch", "OK")
    else:
        scene.apply(composite("c", "ALARM(switch)", alarm_description="new"))
    assert state(scene, "c") == "OK"
