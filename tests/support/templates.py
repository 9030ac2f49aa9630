"""Small CloudFormation templates, and one-line ways to read them."""

import json
from textwrap import dedent

from tidelog.shared.dialects.reader import ManifestFile, read_manifests
from tidelog.shared.model.config.resources import SettingsSpec


def read(source, stack="s", exports=None, **parameters):
    """Read indented text, or data as JSON."""
    text = dedent(source).lstrip("\n") if isinstance(source, str) else json.dumps(source, indent=1)
    return read_manifests(
        [ManifestFile("t.yaml", text.encode())],
        namespace=None,
        settings=SettingsSpec(),
        stack=stack,
        parameters=parameters,
        exports=exports,
    )


def documents(source, **options):
    manifests = read(source, **options)
    assert manifests.errors == []
    return manifests.documents


def specs(source, **options):
    """By name, less the stack's own, which is `s`."""
    return {each.name.removeprefix("s-"): each.spec for each in documents(source, **options)}


def error(source, **options):
    (only,) = read(source, **options).errors
    return only


def warnings(source, **options):
    manifests = read(source, **options)
    assert manifests.errors == []
    return "\n".join(manifests.warnings)


def ref(name):
    return {"Ref": name}


def aws(type_name, **properties):
    return {"Type": f"AWS::{type_name}", "Properties": properties}


def launch(**properties):
    return aws("AutoScaling::LaunchConfiguration", **{"ImageId": "ami-1"} | properties)


def group(**properties):
    usual = {"LaunchConfigurationName": ref("Launch"), "MinSize": "1", "MaxSize": 3}
    return aws("AutoScaling::AutoScalingGroup", **usual | properties)


def policy(**properties):
    simple = {"AdjustmentType": "ChangeInCapacity", "ScalingAdjustment": 1}
    return aws(
        "AutoScaling::ScalingPolicy", AutoScalingGroupName=ref("Group"), **properties or simple
    )


def alarm(**properties):
    usual = {
        "MetricName": "load",
        "Statistic": "Average",
        "Period": 1,
        "EvaluationPeriods": 1,
        "ComparisonOperator": "GreaterThanThreshold",
        "Threshold": 80,
    }
    return aws("CloudWatch::Alarm", **usual | properties)


def template(sections=None, **resources):
    """It has a Launch and a Group, unless they are given as None."""
    given = {"Launch": launch(), "Group": group()} | resources
    return {"Resources": {name: each for name, each in given.items() if each}} | (sections or {})
