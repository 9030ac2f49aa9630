import json

import pytest
from click.testing import CliRunner

from tests.support import manifests
from tests.support.documents import (
    alarm,
    auto_scaling_group,
    composite,
    launch_configuration,
    policy,
    step_policy,
)
from tidelog.cli.commands.check import check
from tidelog.shared.messages.samples import Sample
from tidelog.shared.model.world import World
from tidelog.shared.rules.scaling_warnings import find_scaling_warnings

CPU = {
    "namespace": "AWS/EC2",
    "metric_name": "CPUUtilization",
    "dimensions": {"AutoScalingGroupName": "asg"},
}


def seesaw(under, minimum=1, maximum=5, grow=1, shrink=-1, metric=CPU):
    return (
        launch_configuration(),
        auto_scaling_group(minimum=minimum, maximum=maximum),
        policy("out", grow, cooldown=3),
        policy("in", shrink, cooldown=3),
        alarm("high", ">=", 80, fires=["out"], **metric),
        alarm("low", "<=", under, fires=["in"], **metric),
    )


def advice(*documents):
    return [remark.message for remark in find_scaling_warnings(documents, World())]


def test_a_flap_is_told_with_its_numbers():
    [remark] = find_scaling_warnings(seesaw(70), World())
    assert (remark.document, remark.field) == (5, "spec.threshold")
    assert "80% on 1 pod (Alarm/high) becomes 40% on 2, under the 70% at which" in remark.message


@pytest.mark.parametrize(
    ("setup", "flaps"),
    [
        ({"under": 70}, True),
        ({"under": 41, "shrink": -2}, True),
        ({"under": 40, "shrink": -2}, False),  # Only at exactly 80, which no load holds.
        ({"under": 50, "minimum": 2}, False),
        ({"under": 50, "minimum": 2, "grow": 2, "shrink": -2}, True),
        ({"under": 35, "grow": 2}, False),  # It overshoots to 3, and settles at 2.
        ({"under": 70, "maximum": 1}, False),
    ],
)
def test_it_warns_just_when_the_real_rules_flap(scene, setup, flaps):
    assert bool(advice(*seesaw(**setup))) == flaps
    assert scene.apply(*seesaw(**setup, metric={})).warnings == ()
    for _ in range(30):
        scene.publish(Sample("load", 81 * setup.get("minimum", 1) / len(scene.pods)))
        scene.run_for(1)
    assert (len(scene.sizes) > 4) == flaps


@pytest.mark.parametrize(
    "other", [{"statistic": "Maximum"}, {"dimensions": {"AutoScalingGroupName": "another"}}]
)
def test_only_an_average_over_the_targets_own_pods_is_known_to_flap(other):
    assert advice(*seesaw(70, metric=CPU | other)) == []


def test_apply_sees_the_world_too_and_speaks_only_of_what_it_touches(hostless):
    *rest, low = seesaw(70)
    assert (advice(low), hostless.apply(*rest).warnings) == ([], ())
    for document in (low, rest[2]):
        [warning] = hostless.apply(document).warnings
        assert "will flap" in warning.message
    assert hostless.apply(launch_configuration("v2")).warnings == ()
    assert hostless.apply(seesaw(30)[-1]).warnings == ()


def test_a_step_on_the_wrong_side_of_the_threshold_can_never_match():
    steps = step_policy("steps", (None, 0, -1), (0, None, 1))
    [never] = advice(steps, alarm(sign=">", fires=["steps"]))
    assert never.startswith("step 1 of ScalingPolicy/steps can never match: Alarm/high")
    [edge] = advice(steps, alarm(sign="<=", fires=["steps"]))
    assert edge.startswith("step 2 of ScalingPolicy/steps can never match, but at exactly")
    assert advice(steps, alarm(fires=["steps"]), alarm("low", "<", fires=["steps"])) == []
    assert advice(steps, alarm(fires=["steps"], datapoints_to_alarm=1)) == []
    [blind] = advice(steps, composite("c", "TRUE", fires=["steps"]))
    assert "has no metric" in blind


def test_a_cooldown_that_ends_before_the_next_call_has_no_effect():
    slow = alarm(fires=["out"], period=300)
    [idle] = advice(policy("out", 1, cooldown=20), slow)
    assert "20s, has no effect unless pods take over 40s" in idle
    assert advice(policy("out", 1, cooldown=60), slow) == []
    fast = (policy("in", -1), alarm("low", "<", fires=["in"], period=10))
    assert advice(policy("out", 1, cooldown=20), slow, *fast) == []


def test_check_gives_the_advice_with_its_line():
    source = [manifests.policy(cooldown=5), manifests.alarm(alarmActions=[{"policy": "web"}])]
    result = CliRunner().invoke(check, ["-f", "-"], input=json.dumps(source))
    assert result.exit_code == 0
    assert result.stderr.startswith("Warning: <stdin>:1: [0].spec.cooldown: the cooldown of")
