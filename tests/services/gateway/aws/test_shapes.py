"""Calls every operation, so that the clients hold every reply to botocore's model of it.

A new operation is called with its required parameters, from VALUES. If it needs more, add it to
`optional`.
"""

import re
from datetime import UTC, datetime, timedelta

import pytest
from botocore import xform_name

from tests.services.gateway.aws.conftest import IMAGE
from tests.support.aws import CLOUDWATCH_PROTOCOLS
from tests.support.aws_models import check, service_model
from tests.support.waiting import wait_for
from tidelog.services.gateway.aws.operations import SERVICES

REGION = "eu-west-2"
READS = ("Describe", "List", "Get")
WEB, TEMPLATE = {"AutoScalingGroupName": "web"}, {"LaunchTemplateName": "web"}
TAGS = [{"Key": "team", "Value": "shop"}]
VALUES = (
    WEB
    | TEMPLATE
    | {
        "AlarmName": "busy",
        "AlarmNames": ["busy"],
        "AlarmRule": "TRUE",
        "DesiredCapacity": 1,
        "HealthStatus": "Healthy",
        "LaunchConfigurationName": "web",
        "LaunchTemplateData": {"ImageId": "ami-1"},
        "MaxSize": 5,
        "MetricData": [{"MetricName": "m", "Value": 1}],
        "MetricName": "m",
        "MinSize": 1,
        "Period": 60,
        "PolicyName": "up",
        "ProtectedFromScaleIn": False,
        "ResourceARN": "arn:aws:cloudwatch:us-east-1:0:alarm:busy",
        "ScheduledActionName": "night",
        "ScheduledActionNames": ["none"],
        "ScheduledUpdateGroupActions": [{"ScheduledActionName": "incomplete"}],
        "ShouldDecrementDesiredCapacity": False,
        "StateReason": "a drill",
        "StateValue": "OK",
        "TagKeys": ["none"],
        "Tags": TAGS,
        "Versions": ["2", "7"],
    }
)


def values_of(aws):
    """VALUES, and those that depend on the account. A function is called when it is needed."""

    def instances():
        return [each["InstanceId"] for each in wait_for(lambda: aws.group()["Instances"])]

    def templates():
        found = aws.client("ec2").describe_launch_templates()["LaunchTemplates"]
        return [each["LaunchTemplateId"] for each in found]

    now, metric = datetime.now(UTC), {"Namespace": aws.namespace, "MetricName": "m"}
    stat = {"Metric": metric, "Period": 60, "Stat": "Sum"}
    return (
        VALUES
        | metric
        | {
            "StartTime": now - timedelta(hours=1),
            "EndTime": now + timedelta(hours=1),
            "MetricDataQueries": [{"Id": "a", "MetricStat": stat}],
            "InstanceId": lambda: instances()[0],
            "InstanceIds": instances,
            "Resources": templates,
        }
    )


def optional(aws, operation, values):
    """What a call needs besides the parameters that AWS's model requires."""
    template = {"LaunchTemplate": TEMPLATE | {"Version": "1"}}
    # It stays in progress, and replaces no instance that another call needs.
    refresh = {"Preferences": {"SkipMatching": True, "BakeTime": 600}}
    if operation == "RollbackInstanceRefresh":
        aws.scaling.start_instance_refresh(**WEB, **refresh, DesiredConfiguration=template)
    if operation == "PutMetricAlarm":
        values = values | {"AlarmActions": [aws.put_policy()]}
    rows = {
        "CreateLaunchConfiguration": {"ImageId": "ami-1"},
        "CreateAutoScalingGroup": template | {"Tags": TAGS},
        "DeleteAutoScalingGroup": {"ForceDelete": True},
        "CreateOrUpdateTags": {"Tags": [TAGS[0] | {"ResourceId": "web"}]},
        "StartInstanceRefresh": refresh,
        "TerminateInstanceInAutoScalingGroup": {"InstanceId": values["InstanceId"]},
        "PutScalingPolicy": {"AdjustmentType": "ExactCapacity", "ScalingAdjustment": 1},
        "ExecutePolicy": WEB,
        "DeletePolicy": WEB,
        "PutScheduledUpdateGroupAction": {"Recurrence": "0 3 1 1 *", "MinSize": 1},
        "PutMetricAlarm": {
            **{name: values.get(name) for name in ("Namespace", "MetricName", "AlarmActions")},
            "Statistic": "Sum",
            "Period": 3600,
            "EvaluationPeriods": 1,
            "ComparisonOperator": "GreaterThanThreshold",
            "Threshold": 80,
        },
        "PutMetricData": {"MetricData": values["MetricData"]},
        "PutCompositeAlarm": {"AlarmName": "page"},
        "DescribeAlarms": {"AlarmTypes": ["MetricAlarm", "CompositeAlarm"]},
        "GetMetricStatistics": {"Statistics": ["Sum"], "ExtendedStatistics": ["p50"]},
    }
    if "LaunchTemplate" in operation and operation != "DescribeLaunchTemplates":
        return TEMPLATE
    return rows.get(operation, {})


def in_order():
    """Creations, other changes, reads, and then deletions in reverse. Groups use EC2's things."""
    scopes = sorted(SERVICES, key=lambda scope: scope != "ec2")
    calls = [(scope, operation) for scope in scopes for operation in SERVICES[scope].operations]

    def place(call):
        if "Delete" in call[1]:
            return 3, -calls.index(call)
        return 0 if call[1].startswith(("Create", "Put")) else 1 + call[1].startswith(READS), 0

    return sorted(calls, key=place)


def test_every_operations_reply_fits_its_model_and_has_the_callers_region(aws):
    aws.apply(IMAGE)
    values, regions = values_of(aws), set()
    clients = {
        scope: [
            aws.client(service_model(scope).service_name, protocol=protocol, region=REGION)
            for protocol in (CLOUDWATCH_PROTOCOLS if scope == "monitoring" else [None])
        ]
        for scope in SERVICES
    }
    for scope, operation in in_order():
        shape = service_model(scope).operation_model(operation).input_shape
        given = optional(aws, operation, values)
        if (scope, operation) == ("autoscaling", "DeleteTags"):
            given = optional(aws, "CreateOrUpdateTags", values)
        required = set(shape.required_members if shape else ()) - given.keys()
        assert required <= values.keys(), f"Add the parameters of {operation} to VALUES."
        given = {name: values[name] for name in required} | given
        given = {name: value() if callable(value) else value for name, value in given.items()}
        for client in clients[scope]:
            reply = getattr(client, xform_name(operation))(**given)
            del reply["ResponseMetadata"]
            if operation.startswith(READS):
                lists = [part for part in reply.values() if isinstance(part, list)]
                assert any(lists or reply.values()), f"{operation} had nothing to show."
            regions |= {(operation, each) for each in re.findall(r"arn:aws:\w+:(.*?):", str(reply))}
    assert {region for _, region in regions} == {REGION}, regions


TAG_SHAPE = service_model("monitoring").shape_for("Tag")
ALARM_SHAPE = service_model("monitoring").shape_for("MetricAlarm")


@pytest.mark.parametrize(
    ("shape", "reply"),
    [
        (TAG_SHAPE, {"Key": "a"}),
        (TAG_SHAPE, {"Key": "a", "Value": "b", "Colour": "red"}),
        (TAG_SHAPE, {"Key": "a" * 129, "Value": "b"}),
        (ALARM_SHAPE, {"Period": 60.0}),
        (ALARM_SHAPE, {"StateValue": "Fine"}),
        (ALARM_SHAPE, {"StateUpdatedTimestamp": "now"}),
    ],
    ids=["missing", "unknown", "long", "type", "enum", "time"],
)
def test_the_check_finds_each_kind_of_misfit(shape, reply):
    with pytest.raises(AssertionError):
        check(shape, reply)
