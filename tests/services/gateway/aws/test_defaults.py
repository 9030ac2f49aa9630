"""AWS's defaults: never refused in a call, and shown in a reply."""

from datetime import UTC, datetime, timedelta

import pytest

from tests.support.aws import refusal
from tests.support.aws_models import parameter_name, service_model
from tidelog.services.gateway.aws.errors import AwsError
from tidelog.services.gateway.aws.operations import SERVICES

WEB = {"AutoScalingGroupName": "web"}
GROUP = {
    "AvailabilityZoneDistribution": {"CapacityDistributionStrategy": "balanced-best-effort"},
    "CapacityReservationSpecification": {"CapacityReservationPreference": "default"},
    "InstanceLifecyclePolicy": {"RetentionTriggers": {"TerminateHookAbandon": "terminate"}},
    "CapacityRebalance": False,
    "DefaultCooldown": 300,
    "DeletionProtection": "none",
    "DesiredCapacityType": "units",
    "HealthCheckGracePeriod": 0,
    "HealthCheckType": "EC2",
    "MaxInstanceLifetime": 0,
    "NewInstancesProtectedFromScaleIn": False,
    "TerminationPolicies": ["Default"],
}


def test_a_group_may_spell_out_its_defaults(aws):
    unshown = {
        "AvailabilityZoneImpairmentPolicy": {"ZonalShiftEnabled": False},
        "DefaultInstanceWarmup": -1,
        "InstanceMaintenancePolicy": {"MinHealthyPercentage": -1, "MaxHealthyPercentage": -1},
        "SkipZonalShiftValidation": False,
    }
    empty = {"LifecycleHookSpecificationList": [], "TrafficSources": []}
    aws.create_group(image=False, **GROUP, **unshown, **empty)
    update = aws.scaling.update_auto_scaling_group
    update(**WEB, **GROUP, **unshown)
    (group,) = aws.scaling.describe_auto_scaling_groups(IncludeManagedResources=True)[
        "AutoScalingGroups"
    ]
    assert group.items() >= GROUP.items()
    for name, other in [
        ("AvailabilityZoneDistribution", {"CapacityDistributionStrategy": "balanced-only"}),
        ("AvailabilityZoneImpairmentPolicy", {"ZonalShiftEnabled": True}),
        ("InstanceLifecyclePolicy", {"RetentionTriggers": {"TerminateHookAbandon": "retain"}}),
    ]:
        assert name in refusal("ValidationError", update, **WEB, **{name: other})
    aws.put_policy(
        AdjustmentType="ChangeInCapacity",
        ScalingAdjustment=1,
        Enabled=True,
        MetricAggregationType="Average",
        MinAdjustmentMagnitude=0,
        StepAdjustments=[],
    )


def test_cloudwatchs_calls_may_spell_out_their_defaults(aws, watch):
    metric = {"Namespace": aws.namespace, "MetricName": "m"}
    alarm = metric | {"AlarmName": "busy", "Statistic": "Sum", "Period": 60, "Threshold": 1}
    alarm |= {"EvaluationPeriods": 1, "ComparisonOperator": "GreaterThanThreshold"}
    watch.put_metric_alarm(
        **alarm,
        ActionConfiguration={"AlarmTagsPropagation": {"Enabled": False}},
        EvaluateLowSampleCountPercentile="evaluate",
        EvaluationWindow={"SlidingWindow": {}},
        Metrics=[],
        TreatMissingData="missing",
        Unit="None",
    )
    other = {"EvaluationWindow": {"WallClockWindow": {"Timezone": "UTC"}}}
    assert "EvaluationWindow" in refusal(
        "InvalidParameterValue", watch.put_metric_alarm, **alarm, **other
    )
    watch.put_composite_alarm(
        AlarmName="page", AlarmRule="ALARM(busy)", ActionsSuppressorWaitPeriod=0
    )
    datum = {"MetricName": "m", "Value": 1, "StorageResolution": 60}
    watch.put_metric_data(Namespace=aws.namespace, MetricData=[datum], EntityMetricData=[])
    now = datetime.now(UTC)
    watch.get_metric_data(
        MetricDataQueries=[
            {"Id": "a", "MetricStat": {"Metric": metric, "Period": 60, "Stat": "Sum"}}
        ],
        StartTime=now - timedelta(hours=1),
        EndTime=now,
        LabelOptions={"Timezone": "+0000"},
    )


@pytest.mark.parametrize("scope", SERVICES)
def test_no_operation_calls_an_empty_list_or_a_switch_at_its_default_unsupported(scope):
    on_by_default = {"IncludeManagedResources"}
    refused = []
    for operation in SERVICES[scope].operations:
        shape = service_model(scope).operation_model(operation).input_shape
        for name, member in shape.members.items() if shape else ():
            if member.type_name in {"list", "boolean"}:
                value = [] if member.type_name == "list" else name in on_by_default
                try:
                    SERVICES[scope].prepare(operation, {parameter_name(name, member): value})
                except AwsError as error:
                    refused += [f"{operation}.{name}"] * ("not supported" in str(error))
    assert not refused, "Add each to defaults.py."


def test_replies_have_awss_defaults_and_the_callers_region(aws):
    aws.create_group(MinSize=1, VPCZoneIdentifier="subnet-1,subnet-2")
    aws.in_service(1)
    scaling = aws.client("autoscaling", region="eu-west-2")
    (group,) = scaling.describe_auto_scaling_groups()["AutoScalingGroups"]
    assert group["AvailabilityZones"] == [group["Instances"][0]["AvailabilityZone"]]
    assert group["AvailabilityZones"] == ["eu-west-2a"]
    assert group["AutoScalingGroupARN"].startswith("arn:aws:autoscaling:eu-west-2:")
    (configuration,) = scaling.describe_launch_configurations()["LaunchConfigurations"]
    assert configuration["EbsOptimized"] is False
    assert configuration["InstanceMonitoring"] == {"Enabled": True}
