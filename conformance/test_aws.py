import pytest

from tests.support.documents import alarm, auto_scaling_group, launch_configuration, policy
from tidelog.services.alarms.judging import evaluate, judge
from tidelog.services.policy.arithmetic import whole_change, wish
from tidelog.shared.model.alarms import Datapoint
from tidelog.shared.model.base import Number
from tidelog.shared.model.inputs import Scale
from tidelog.shared.model.workloads import Resize, Size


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
    state = judge(evaluate(spec, tuple(points), time=len(given["points"]))) or "RETAIN"
    if "state" in expected:
        assert state == expected["state"]
    else:
        assert state != expected["state_not"]


@vectors("low_sample")
def test_low_sample(given, expected):
    spec = alarm(
        statistic=None,
        extended_statistic=f"p{given['percentile']}",
        evaluate_low_sample_count_percentile="ignore",
        evaluation_periods=1,
    ).spec
    state = judge(evaluate(spec, (Datapoint(0, Number(100), given["samples"]),), time=1))
    assert state == (None if expected["low"] else "ALARM")


@vectors("percent_round")
def test_percent_round(given, expected):
    assert whole_change(given["delta"]) == expected["delta"]


@vectors("adjust")
def test_adjust(given, expected):
    magnitude = given["min_magnitude"]
    spec = policy("p", given["adjustment"], given["type"], min_adjustment_magnitude=magnitude).spec
    steps = wish(spec, Size(given["current"], given["min"], given["max"]), limit=5000)
    assert steps[-1].size == expected["desired"]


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
