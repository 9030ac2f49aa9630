"""Step and target-tracking policies, several on one target, and shadow mode."""

import pytest
from msgspec.structs import replace

from tests.support.demand import cpu, requests, shared_cpu
from tests.support.documents import (
    alarm,
    auto_scaling_group,
    deployment,
    launch_configuration,
    policy,
    step_policy,
    tracking_policy,
)
from tidelog.shared.model.events.sizes import Held, Scaled, ScaleRequested, WouldScale
from tidelog.shared.model.log.inputs import Execute
from tidelog.shared.model.scaling.autoscaler import DRY_RUN
from tidelog.shared.model.scaling.policy import CustomizedMetric

OUT = ((0, 10, 1), (10, None, 3))
QUICK = {"scale_in_cooldown": 10}


def group(scene, *documents, desired=2, **spec):
    scene.apply(launch_configuration(), auto_scaling_group(desired, maximum=20, **spec), *documents)


def shadow(document):
    return replace(document, annotations={DRY_RUN: "true"})


def test_a_step_is_not_taken_twice_while_its_pods_warm_up(scene):
    steps = step_policy("out", *OUT, estimated_instance_warmup=30)
    group(scene, steps, alarm(fires=["out"]))
    scene.load(85, seconds=10)
    assert scene.sizes == [3]
    scene.load(100, seconds=10)
    assert scene.sizes == [3, 5]
    first, second = (request.words() for request in scene.events(ScaleRequested))
    assert first.endswith(
        "85 is 5 above the threshold of 80, in the step from 0 to 10, and 2 + 1 is 3."
    )
    assert "leaving out 1 pod in warm-up until" in second
    scene.load(85, seconds=30)
    assert scene.sizes == [3, 5, 6]


def test_no_step_scales_in_during_a_warm_up(scene):
    out, back = step_policy("out", *OUT), step_policy("in", (None, 0, -1))
    group(scene, out, back, alarm("low", "<", 40, fires=["in"]), default_warmup=20)
    scene.do(Execute, scene.get("policy/out").ref, metric_value=50, breach_threshold=30)
    scene.load(5, seconds=17)
    assert scene.sizes == [5]
    assert "the warm-up keeps it at 5 until" in scene.events(Held)[0].words()
    scene.load(5, seconds=10)
    assert scene.sizes == [5, 4, 3, 2, 1]


@pytest.mark.parametrize(("desired", "warming", "warm"), [(1, 10, 50), (0, 90, 90)])
def test_a_groups_cpu_leaves_out_pods_in_warm_up_if_it_has_others(scene, desired, warming, warm):
    series = {"namespace": "AWS/EC2", "dimensions": {"AutoScalingGroupName": "asg"}}
    busy = alarm(threshold=0, metric_name="CPUUtilization", evaluation_periods=1, **series)
    out = step_policy("out", *OUT, estimated_instance_warmup=20)
    group(scene, out, desired=desired, minimum=0)
    old = {pod.uid for pod in scene.pods}
    scene.do(Execute, scene.get("policy/out").ref, metric_value=1, breach_threshold=0)

    def percent_after(seconds):
        cpu(scene, seconds, lambda pod: 0.1 if pod.uid in old else 0.9)
        scene.apply(replace(busy, name=f"after-{seconds}"))
        return scene.get(f"alarm/after-{seconds}").evaluation.datapoints[-1].value

    assert (percent_after(15), percent_after(10)) == (warming, warm)


def test_a_cooldown_does_not_hold_a_step_policy(scene):
    group(scene, policy("simple", 1), step_policy("out", *OUT), alarm(fires=["out"]))
    scene.do(Execute, scene.get("policy/simple").ref)
    scene.load(85, seconds=5)
    assert scene.sizes == [3, 4]


@pytest.mark.parametrize(
    ("name", "given", "problem"),
    [
        ("out", {}, "Give --metric-value and --breach-threshold"),
        ("out", {"metric_value": 1, "breach_threshold": 5}, "which no step covers"),
        ("out", {"honor_cooldown": True}, "no cooldown"),
        ("simple", {"metric_value": 1}, "takes no metric value"),
        ("track", {}, "runs by itself"),
    ],
)
def test_executing_takes_a_value_only_where_it_picks_a_step(scene, name, given, problem):
    group(scene, policy("simple", 1), step_policy("out", *OUT), tracking_policy("track", 50))
    assert problem in scene.refusal(Execute, scene.get(f"policy/{name}").ref, **given)


@pytest.mark.parametrize(
    ("amounts", "sizes"), [((-3, -2), [6, 4]), ((1, 2), [10, 12]), ((2, -3), [10, 12])]
)
def test_of_policies_that_fire_together_the_larger_result_wins(scene, amounts, sizes):
    policies = [policy(f"p{n}", amount, cooldown=5) for n, amount in enumerate(amounts)]
    group(scene, *policies, *(alarm(each.name, fires=[each.name]) for each in policies), desired=8)
    scene.load(95, seconds=11)
    assert scene.sizes == sizes
    assert f"fired too, and asks for {sizes[0]}" in scene.events(Held)[0].words()


def test_a_policy_that_is_at_its_bound_still_outbids_one_that_would_scale_in(scene):
    both = alarm(fires=["grow", "shrink"])
    group(scene, policy("grow", 1), policy("shrink", -1), both, desired=20)
    scene.load(95, seconds=10)
    assert scene.sizes == []


def test_tracking_follows_cpu_out_at_once_and_in_after_its_window(scene):
    group(scene, tracking_policy("cpu", 50, estimated_instance_warmup=5))
    shared_cpu(scene, 10, cores=0.9)
    shared_cpu(scene, 3, cores=2.9)
    assert scene.sizes == [6]
    shared_cpu(scene, 20, cores=2.9)
    shared_cpu(scene, 290, cores=0.4)
    assert scene.sizes == [6]
    shared_cpu(scene, 20, cores=0.4)
    assert scene.sizes == [6, 1]


def test_requests_are_counted_by_the_minute_as_in_aws(scene):
    where = {"target": "Deployment/web", "max_replicas": 4}
    scene.apply(deployment(1), tracking_policy("rps", 600, "ALBRequestCountPerTarget", **where))
    requests(scene, 10, rate=29)
    assert scene.sizes == [3]


def test_a_summed_metric_covers_its_period(scene):
    metric = CustomizedMetric("load", statistic="Sum", period=10)
    scene.load(15, seconds=15)
    group(scene, tracking_policy("sum", 100, metric))
    scene.load(15, seconds=10)
    assert scene.sizes == [3]


def test_one_tracking_policy_may_scale_out_but_all_must_agree_to_scale_in(scene):
    def tracking(name, metric, value):
        return tracking_policy(name, value, metric, QUICK, estimated_instance_warmup=0)

    group(scene, tracking("cpu", "ASGAverageCPUUtilization", 50))
    scene.apply(tracking("load", CustomizedMetric("load"), 100))
    scene.load(100, seconds=1)
    shared_cpu(scene, 20, cores=1.9)
    shared_cpu(scene, 80, cores=0.1)
    assert scene.sizes == [4]
    assert any("ScalingPolicy/load still needs 4" in held.words() for held in scene.events(Held))
    scene.load(45, seconds=1)
    shared_cpu(scene, 15, cores=0.1)
    assert scene.sizes == [4, 2]


def test_a_policy_that_may_not_scale_in_does_not_stop_another(scene):
    never = tracking_policy("load", 100, CustomizedMetric("load"), {"disable_scale_in": True})
    group(scene, never, tracking_policy("cpu", 50, tracking=QUICK), desired=4)
    shared_cpu(scene, 20, cores=0.1)
    assert scene.sizes == [1]


def test_a_shadow_policy_records_what_it_would_do_once_and_does_nothing(scene):
    group(scene, shadow(policy("grow", 5)), policy("real", 1), alarm(fires=["grow"]))
    scene.load(95, seconds=200)
    [would] = scene.events(WouldScale)
    assert (
        would.words()
        == "ScalingPolicy/grow is a dry run, and would go from 2 to 7 pods: 2 + 5 is 7."
    )
    [result] = scene.do(Execute, scene.get("policy/grow").ref).results
    assert result.note == "AutoScalingGroup/asg would go from 2 to 7, but this is a dry run"
    assert scene.events(Scaled) == []


def test_a_shadow_neither_outbids_nor_floods_the_log(scene):
    both = alarm(fires=["grow", "real"])
    group(scene, shadow(policy("grow", 5)), policy("real", 1), both)
    scene.apply(shadow(tracking_policy("cpu", 50)))
    scene.load(95, seconds=4)
    for cores in (2, 3, 4, 5) * 3:
        shared_cpu(scene, 10, cores)
    assert scene.sizes == [3]
    assert 1 <= sum(would.policy.name == "cpu" for would in scene.events(WouldScale)) <= 3
