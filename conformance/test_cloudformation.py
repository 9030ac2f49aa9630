"""Real CloudFormation templates, as their authors wrote them."""

import json
import re
import time
from pathlib import Path

import pytest
import yaml

from conformance.conftest import REFERENCE
from tests.support import documents as d
from tests.support.tidelog import Tidelog, is_alive
from tests.support.waiting import wait_for
from tidelog.shared.dialects.reader import ManifestFile, read_manifests
from tidelog.shared.model.config.resources import SettingsSpec

TEMPLATES = REFERENCE / "files" / "templates"
IMAGE = Path(__file__).parents[1] / "examples" / "machine-image.yaml"
NEEDED = {
    "cfn-troposphere-AutoscalingHTTPRequests": {"AmiId": "ami-1"},
    "cfn-userguide-target-tracking": {
        "AmiId": "ami-1",
        "CPUPolicyTargetValue": "50",
        "ALBRequestCountTargetValue": "600",
    },
}
CARRIED_OVER = """
    ImageId InstanceType UserData LaunchTemplateName LaunchTemplateData
    LaunchConfigurationName LaunchTemplate MinSize MaxSize DesiredCapacity Cooldown Tags
    AvailabilityZones HealthCheckType HealthCheckGracePeriod DefaultInstanceWarmup
    LoadBalancerNames TargetGroupARNs AutoScalingGroupName Recurrence PolicyType AdjustmentType
    ScalingAdjustment StepAdjustments EstimatedInstanceWarmup TargetTrackingConfiguration
    AlarmDescription AlarmActions Namespace MetricName Dimensions Statistic Period Threshold
    EvaluationPeriods ComparisonOperator TreatMissingData Listeners HealthCheck Port Protocol Type
    HealthCheckPath HealthCheckPort HealthCheckProtocol HealthCheckIntervalSeconds
    HealthCheckTimeoutSeconds UnhealthyThresholdCount DefaultActions LoadBalancerArn TargetType
"""
PARTS_OF_A_SERVICE = {
    f"AWS::ElasticLoadBalancingV2::{name}" for name in ("LoadBalancer", "Listener")
}

each_file = pytest.mark.parametrize("path", sorted(TEMPLATES.glob("cfn-*")), ids=lambda p: p.name)


def read(path, parameters):
    file = ManifestFile(path.name, path.read_bytes())
    return read_manifests(
        [file], namespace=None, settings=SettingsSpec(), stack="s", parameters=parameters
    )


@each_file
def test_a_template_passes_or_names_just_the_parameters_that_it_needs(path):
    asked = re.findall(r"-p (\w+)=VALUE", " ".join(read(path, {}).errors))
    assert asked == list(NEEDED.get(path.stem, ()))
    assert read(path, NEEDED.get(path.stem)).errors == []


@each_file
def test_no_resource_or_property_is_dropped_without_a_word(path):
    manifests = read(path, NEEDED.get(path.stem))
    said, skipped = "\n".join(manifests.warnings), manifests.documents[-1].spec.skipped
    made = {at.path for at in manifests.places}
    for name, resource in yaml.load(path.read_text(), yaml.CBaseLoader)["Resources"].items():
        where = f"Resources.{name}"
        if skipped.get(name) == "its condition is false":
            assert "Condition" in resource
        elif name in skipped:
            assert f"{where}: {resource['Type']} is skipped" in said
        else:
            assert where in made or resource["Type"] in PARTS_OF_A_SERVICE
            properties = resource["Properties"]
            inner = properties.get("LaunchTemplateData", {})
            paths = [
                *filter(properties.get, properties),
                *(f"LaunchTemplateData.{k}" for k in inner),
            ]
            for field in paths:
                carried = field.rpartition(".")[2] in CARRIED_OVER.split()
                assert carried or f"{where}.Properties.{field}: " in said
            if "CreationPolicy" in resource:
                assert f"{where}.CreationPolicy: is ignored" in said


@each_file
def test_a_warning_points_at_the_line_that_it_is_about(path):
    lines = path.read_text().splitlines()
    for warning in read(path, NEEDED.get(path.stem)).warnings:
        line, field = re.match(rf"{path.name}:(\d+): (\S+): ", warning).groups()
        if key := re.search(r"\.(\w+)$", field):
            assert key[1] in lines[int(line) - 1], warning


@each_file
def test_a_template_is_applied_runs_and_is_deleted_whole(path, scene):
    scene.apply(d.machine_image(), *read(path, NEEDED.get(path.stem)).documents, wait=10)
    assert len(scene.pods) == sum(group.size.desired for group in scene.all("asg"))
    scene.delete("stack/s", wait=40)
    kinds = {each.kind for each in scene.world.resources.values()}
    assert kinds == {"Host", "Namespace", "MachineImage"}


@pytest.mark.timeout(240)
def test_a_real_template_scales_real_processes(reference, tmp_path):
    tidelog = Tidelog(tmp_path)
    template = TEMPLATES / "cfn-turbine-workerset.template"

    def pids(number):
        pods = tidelog.json("get", "pods")["items"]
        assert [pod["status"]["ready"] for pod in pods] == [True] * number
        return [pod["status"]["pid"] for pod in pods]

    tidelog.up("--one-process")
    try:
        tidelog.run("apply", "-f", template, "--stack", "flow", "-p", "MinGroupSize=1")
        wait_for(lambda: "MachineImage" in json.dumps(tidelog.json("get", "activities")))
        tidelog.run("apply", "-f", IMAGE)
        wait_for(lambda: pids(1))
        series = ("--metric-namespace", "Turbine", "-d", "StackName=flow")
        tidelog.run("publish", "ClusterLoad", "1", *series, "--time", time.time() - 60)
        running = wait_for(lambda: pids(2), timeout=100)  # The alarm is judged once a minute.
        assert all(map(is_alive, running))
        tidelog.run("delete", "stack", "flow")
        wait_for(lambda: not any(map(is_alive, running)))
    finally:
        tidelog.finish()
