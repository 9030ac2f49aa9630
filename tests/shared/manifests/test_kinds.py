import pytest

from tests.support.manifests import (
    alarm,
    document,
    error,
    group,
    launch_configuration,
    policy,
    resource,
    workload,
)
from tidelog.shared.model.config.resources import SettingsSpec
from tidelog.shared.model.workloads.group import GroupSpec, HealthCheck, Resize
from tidelog.shared.model.workloads.strategies import Recreate, RollingUpdate


def rolling(**limits):
    return workload("Deployment", strategy={"rollingUpdate": limits})


def selecting(operator, *values):
    expression = {"key": "app", "operator": operator, "values": values}
    return workload("ReplicaSet", selector={"matchExpressions": [expression]})


def test_a_count_that_is_left_out_stays_out():
    assert document(workload("ReplicaSet")).spec.size == Resize()
    assert document(workload("Deployment", replicas=0)).spec.size == Resize(desired=0)


def test_an_auto_scaling_group_is_a_group_that_checks_health_and_guards_its_deletion():
    source = group(
        desiredCapacity=2,
        availabilityZones=["a", "b"],
        defaultCooldown="2m",
        healthCheckType="ELB",
        healthCheckGracePeriod=30,
        newInstancesProtectedFromScaleIn=True,
        suspendedProcesses=["AZRebalance"],
    )
    assert document(source).spec == GroupSpec(
        launch_configuration="web",
        size=Resize(desired=2, minimum=1, maximum=5),
        zones=("a", "b"),
        default_cooldown=120,
        health_check=HealthCheck(grace=30, readiness=True),
        termination_policies=("Default",),
        protects_new_pods=True,
        suspended=("AZRebalance",),
        guards_deletion=True,
    )


@pytest.mark.parametrize(("written", "meant"), [(None, "OnReboot"), ("Always", "Always")])
def test_an_instance_that_stops_is_not_restarted_unless_asked(written, meant):
    spec = document(launch_configuration(restartPolicy=written)).spec
    assert spec.template.spec.restart_policy == meant


def test_a_deployment_rolls_unless_told_to_recreate():
    assert document(workload("Deployment")).spec.strategy == RollingUpdate("25%", "25%")
    assert document(rolling(maxUnavailable=0)).spec.strategy == RollingUpdate("25%", 0)
    recreate = workload("Deployment", strategy={"type": "Recreate"})
    assert document(recreate).spec.strategy == Recreate()


def test_a_progress_deadline_is_kept():
    spec = document(workload("Deployment", progressDeadlineSeconds=60)).spec
    assert spec.progress_deadline_seconds == 60


@pytest.mark.parametrize(
    ("written", "seconds"), [(90, 90), (0.5, 0.5), ("2m", 120), ("1h30m", 5400), ("250ms", 0.25)]
)
def test_a_duration_is_seconds_or_has_units(written, seconds):
    assert document(policy(cooldown=written)).spec.cooldown == seconds


def test_dimensions_are_a_map_or_a_list():
    listed = alarm(dimensions=[{"name": "queue", "value": "orders"}])
    assert document(listed) == document(alarm(dimensions={"queue": "orders"}))


@pytest.mark.parametrize(("period", "periods"), [(1, 1440), (59, 1), ("1m", 1440), ("1h", 168)])
def test_an_alarm_may_reach_each_bound(period, periods):
    assert document(alarm(period=period, evaluationPeriods=periods))


def test_a_policy_takes_what_says_nothing_new():
    target = {"apiVersion": "tidelog/v1", "kind": "AutoScalingGroup", "name": "web"}
    assert document(policy(target=target, policyType="SimpleScaling")) == document(policy())


def test_settings_have_one_name():
    spec = {"hostTimeout": "1m"}
    assert document(resource("Settings", "tidelog", spec=spec)).spec == SettingsSpec(
        host_timeout=60
    )
    assert "tidelog" in error(resource("Settings", "mine", spec=spec))


@pytest.mark.parametrize(
    ("source", "fault"),
    [
        (workload("ReplicaSet", selector={}), "spec.selector: is empty"),
        (workload("ReplicaSet", selector={"matchLabels": {"app": "a b"}}), "not a label's value"),
        (selecting("NotIn", "web"), "does not match"),
        (selecting("NotIn"), "needs at least one value"),
        (selecting("Exists", "web"), "takes no values"),
        (selecting("Gt", "1"), "Gt is not supported"),
        (workload("ReplicaSet", {"restartPolicy": "Never"}), "must be Always"),
        (workload("ReplicaSet", replicas=-1), "from 0 to 2147483647"),
        (workload("ReplicaSet", replicas=2**31), "from 0 to 2147483647"),
        (workload("ReplicaSet", replicas=1.5), "a whole number"),
        (workload("ReplicaSet", replicas=True), "a whole number"),
        (workload("ReplicaSet", replicas="010"), "no leading zero"),
        (rolling(maxSurge="0%", maxUnavailable=0), "no pod could change"),
        (rolling(maxUnavailable="101%"), "at most 100%"),
        (rolling(maxSurge="1"), "without quotes"),
        (workload("Deployment", strategy={"type": "Recreate", "rollingUpdate": {}}), "Recreate"),
        (workload("Deployment", minReadySeconds=9, progressDeadlineSeconds=9), "must be above"),
        (launch_configuration(restartPolicy="OnFailure"), "Write OnReboot or Always"),
        (group(maxSize=None), "maxSize: is required"),
        (group(minSize=6), "above maxSize"),
        (group(desiredCapacity=6), "Write 1 to 5"),
        (group(terminationPolicies=["Oldest"]), "Did you mean OldestInstance?"),
        (group(defaultCooldown="1d"), "not a duration"),
        (group(defaultCooldown=-1), "not a duration"),
        (group(launchConfigurationName=None, instanceId="i-1"), "not supported"),
        (alarm(period=90), "whole minutes"),
        (alarm(period=0), "whole minutes"),
        (alarm(period=1.5), "whole minutes"),
        (alarm(period=120, evaluationPeriods=721), "longer than a day"),
        (alarm(period="1h", evaluationPeriods=169), "longer than a week"),
        (alarm(period=1, evaluationPeriods=1441), "from 1 to 1440"),
        (alarm(datapointsToAlarm=3), "could never fire"),
        (alarm(threshold=float("nan")), "not a finite number"),
        (alarm(threshold="1e999"), "not a finite number"),
        (alarm(threshold="80%"), "with no unit"),
        (alarm(dimensions=[{"name": "a", "value": "b"}] * 2), "used twice"),
        (alarm(statistic=None, extendedStatistic="tm99"), "is not a percentile"),
        (alarm(statistic=None, extendedStatistic="p100.1"), "is not a percentile"),
        (alarm(extendedStatistic="p99"), "takes the place of statistic"),
        (alarm(statistic=None), "statistic: is required"),
        (alarm(metricName=None, metrics=[{"id": "m"}]), "metrics: is not supported"),
        (alarm(alarmActions=[{"webhook": {"url": "x"}}]), "url: is not a URL"),
        (alarm(alarmActions=["grow"]), "Write {policy: NAME}"),
        (policy(target={"kind": "Pod", "name": "web"}), "Write one of AutoScalingGroup"),
        (policy(adjustmentType="ExactCapacity"), "Write 0 or more"),
        (policy(minAdjustmentMagnitude=2), "only with PercentChangeInCapacity"),
        (policy(minReplicas=3, maxReplicas=2), "above maxReplicas"),
        (
            policy(policyType="PredictiveScaling", scalingAdjustment=None),
            "PredictiveScaling is not supported",
        ),
        (resource("Settings", "tidelog", spec={"maxFileBytes": 1}), "from 1024"),
        (resource("ConfigMap", data={"..data": "x"}), "this key is not allowed"),
        (resource("ConfigMap", data={"a": "x"}, binaryData={"a": "eA=="}), "also in data"),
        (resource("ConfigMap", data={"a": "x" * (2**20 + 1)}), "1 MiB"),
        (resource("ConfigMap", spec={"data": {}}), "beside metadata"),
    ],
)
def test_a_spec_that_makes_no_sense_is_refused(source, fault):
    assert fault in error(source)
