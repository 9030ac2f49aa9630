import pytest

from tests.support import manifests
from tests.support.documents import (
    alarm,
    auto_scaling_group,
    launch_configuration,
    policy,
    step_policy,
    tracking_policy,
)
from tidelog.services.alarms.evaluation import evaluate, next_state
from tidelog.services.policy.adjustment import simple_adjustment, step_adjustment
from tidelog.services.policy.instance_warmup import WarmUp
from tidelog.shared.model.alarms.alarm import Datapoint
from tidelog.shared.model.base import Number
from tidelog.shared.model.log.inputs import Execute, Scale
from tidelog.shared.model.scaling.policy import CustomizedMetric
from tidelog.shared.model.workloads.group import Resize, Size
from tidelog.shared.rules.adjustment import whole_change


def vectors(*kinds):
    return pytest.mark.vectors("aws", *kinds)


@vectors("alarm")
def test_alarm(given, expected):
    spec = alarm(
        evaluation_periods=given["n"],
        datapoints_to_alarm=given["m"],
        treat_missing_data=given["treat"],
    ).spec
    values = {"0": 0, "X": 100}
    points = (
        Datapoint(n, Number(values[c]), 1) for n, c in enumerate(given["points"]) if c in values
    )
    state = next_state(evaluate(spec, tuple(points), time=len(given["points"]))) or "RETAIN"
    if "state" in expected:
        assert state == expected["state"]
    else:
        assert state != expected["state_not"]


@vectors("aodh")
def test_aodh(given, expected):
    spec = alarm(evaluation_periods=given["evaluation_periods"], evaluation_rule="Aodh").spec
    points = (Datapoint(n, Number(100 * (c == "X")), 1) for n, c in enumerate(given["points"]))
    before, after = (s.upper().replace(" ", "_") for s in (given["previous"], expected["state"]))
    assert (
        next_state(evaluate(spec, tuple(points), len(given["points"])), before) or before
    ) == after


@vectors("low_sample")
def test_low_sample(given, expected):
    spec = alarm(
        statistic=None,
        extended_statistic=f"p{given['percentile']}",
        evaluate_low_sample_count_percentile="ignore",
        evaluation_periods=1,
    ).spec
    state = next_state(evaluate(spec, (Datapoint(0, Number(100), given["samples"]),), time=1))
    assert state == (None if expected["low"] else "ALARM")


@vectors("percent_round")
def test_percent_round(given, expected):
    assert whole_change(given["delta"]) == expected["delta"]


@vectors("adjust", "heat_adjust")
def test_adjust(given, expected):
    is_heat = given["type"].islower()
    by = given["type"].title().replace("_", "") if is_heat else given["type"]
    options = {"min_adjustment_magnitude": given["min_magnitude"], "zero_shrinks": is_heat}
    spec = policy("p", given["adjustment"], by, **options).spec
    steps = simple_adjustment(spec, Size(given["current"], given["min"], given["max"]), limit=5000)
    assert steps[-1].size == expected["desired"]


@vectors("step")
def test_step(given, expected):
    spec = step_policy("p", *given["steps"], by=given["type"]).spec
    size, warming = Size(given["desired"]), WarmUp(given["warming"])
    steps = step_adjustment(spec, size, 5000, warming, given["metric"], given["threshold"])
    assert (steps[-1].size if steps else size.desired) == expected["desired"]
    assert bool(steps) == ("error" not in expected)


@vectors("step_valid")
def test_step_valid(given, expected):
    errors = manifests.read(manifests.step_policy(*given["steps"])).errors
    assert (not errors) == expected["valid"]


@vectors("target_tracking")
def test_target_tracking(scene, given, expected):
    tracking = {"disable_scale_in": given.get("disable_scale_in", False), "scale_in_cooldown": 0}
    scene.apply(
        launch_configuration(),
        auto_scaling_group(given["current"], maximum=100),
        step_policy("warm", (0, None, given["desired"] - given["current"])),
    )
    scene.do(Execute, scene.get("policy/warm").ref, metric_value=1, breach_threshold=0, wait=20)
    scene.apply(tracking_policy("p", given["target"], CustomizedMetric("load"), tracking))
    if given["metric"] is None:
        scene.run_for(10)
    else:
        scene.load(given["metric"], seconds=10)
    assert scene.get("asg/asg").size.desired == expected["desired"]


@vectors("policy_conflict")
def test_policy_conflict(scene, given, expected):
    policies = [policy(f"p{size}", size, "ExactCapacity") for size in given["proposed"]]
    alarms = [alarm(f"a{each.name}", fires=[each.name]) for each in policies]
    group = auto_scaling_group(given["current"], maximum=100)
    scene.apply(launch_configuration(), group, *policies, *alarms)
    scene.load(95, seconds=10)
    assert scene.sizes == [expected["desired"]]


@vectors("group_update")
def test_group_update(scene, given, expected):
    def numbers(size):
        return size.get("desired"), size.get("min"), size.get("max")

    scene.apply(launch_configuration(), auto_scaling_group(*numbers(given["group"])))
    answer = scene.command(Scale, scene.get("asg/asg").ref, Resize(*numbers(given["update"])))
    assert bool(answer.errors) == ("error" in expected)
    assert scene.get("asg/asg").size == Size(
        *numbers(given["group"] if answer.errors else expected)
    )


@vectors()
def test_the_rest(given, expected):
    pytest.skip("Tidelog lacks this feature")
