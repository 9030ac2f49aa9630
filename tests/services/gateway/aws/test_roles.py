"""A named token is its own secret access key, and has its role in the AWS API too."""

from datetime import UTC, datetime, timedelta

from tests.support.aws import CLOUDWATCH_PROTOCOLS, client, refusal

CONTAINER = """
apiVersion: tidelog/v1
kind: MachineImage
metadata: {name: default}
spec: {template: {spec: {containers: [{name: main, image: web}]}}}
"""
SAMPLE = {"Namespace": "roles", "MetricData": [{"MetricName": "load", "Value": 1}]}
GROUP = {"AutoScalingGroupName": "web"}


def clients(tidelog, aws, role):
    name, scope = f"{aws.namespace}-{role}", ("-n", aws.namespace) if role == "deploy" else ()
    token = tidelog.json("token", "create", name, "--role", role, *scope)["token"]
    return lambda service, key=aws.key_id, **more: client(service, aws.url, key, token, **more)


def test_read_and_metrics_have_their_roles_until_they_are_revoked(one_tidelog, aws):
    aws.create_group()
    read, metrics = (clients(one_tidelog, aws, role) for role in ("read", "metrics"))
    scaling = read("autoscaling")
    assert len(scaling.describe_auto_scaling_groups()["AutoScalingGroups"]) == 1
    refusal("AccessDenied", scaling.set_desired_capacity, DesiredCapacity=1, **GROUP)
    for protocol in CLOUDWATCH_PROTOCOLS:
        reader, publisher = (role("cloudwatch", protocol=protocol) for role in (read, metrics))
        publisher.put_metric_data(**SAMPLE)
        refusal("AccessDenied", publisher.list_metrics)
        assert reader.describe_alarms()["MetricAlarms"] == []
        refusal("AccessDenied", reader.put_metric_data, **SAMPLE)
        refusal("AccessDenied", reader.delete_alarms, AlarmNames=["busy"])
    one_tidelog.json("token", "revoke", f"{aws.namespace}-read")
    refusal("SignatureDoesNotMatch", scaling.describe_auto_scaling_groups)
    refusal("SignatureDoesNotMatch", reader.describe_alarms)


def test_deploy_keeps_to_its_namespace_and_to_containers(one_tidelog, aws):
    deploy = clients(one_tidelog, aws, "deploy")
    scaling = deploy("autoscaling")
    aws.create_group()  # Its image is a process.
    new = {"LaunchConfigurationName": "new", "ImageId": "ami-1"}
    assert "a process" in refusal("AccessDenied", scaling.create_launch_configuration, **new)
    refusal("AccessDenied", scaling.set_desired_capacity, DesiredCapacity=1, **GROUP)
    aws.apply(CONTAINER)
    scaling.create_launch_configuration(**new)
    assert aws.api("why", resource="lc/new")["chain"][-1]["cause"].startswith(
        f"token {aws.namespace}-deploy, for an AWS client"
    )
    elsewhere = deploy("autoscaling", "tidelog")
    assert aws.key_id in refusal("AccessDenied", elsewhere.describe_auto_scaling_groups)
    now = datetime.now(UTC)
    for protocol in CLOUDWATCH_PROTOCOLS:
        refusal("AccessDenied", deploy("cloudwatch", "tidelog", protocol=protocol).describe_alarms)
        refusal(
            "AccessDenied",
            deploy("cloudwatch", protocol=protocol).get_metric_statistics,
            Namespace="tidelog",
            MetricName="cpu",
            Dimensions=[{"Name": "namespace", "Value": "bank"}],
            StartTime=now - timedelta(minutes=5),
            EndTime=now,
            Period=60,
            Statistics=["Average"],
        )
