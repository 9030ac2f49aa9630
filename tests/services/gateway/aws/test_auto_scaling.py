from base64 import b64encode
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

import pytest

from tests.support.aws import refusal
from tests.support.waiting import wait_for

WEB = {"AutoScalingGroupName": "web"}
BY_FILE = """
apiVersion: tidelog/v1
kind: LaunchConfiguration
metadata: {name: web}
spec: {template: {spec: {containers: [{name: main, command: [sleep, "600"]}]}}}
---
apiVersion: tidelog/v1
kind: AutoScalingGroup
metadata: {name: web, labels: {team: shop}, annotations: {note: mine}}
spec:
  launchConfigurationName: web
  minSize: 0
  maxSize: 4
  desiredCapacity: 0
  defaultCooldown: 1500ms
  podLabels: {app: web}
  suspendedProcesses: [Launch]
---
apiVersion: tidelog/v1
kind: ScalingPolicy
metadata: {name: cpu, annotations: {tidelog.io/dry-run: "true"}}
spec:
  target: {kind: AutoScalingGroup, name: web}
  maxReplicas: 3
  targetTrackingConfiguration:
    targetValue: 50
    scaleInCooldown: 42
    predefinedMetricSpecification: {predefinedMetricType: ASGAverageCPUUtilization}
"""


def sizes(aws):
    group = aws.group()
    return group["MinSize"], group["DesiredCapacity"], group["MaxSize"]


def activities(aws, **given):
    return aws.scaling.describe_scaling_activities(**WEB, **given)["Activities"]


def test_a_launch_configuration_gives_back_what_tidelog_does_not_act_on(aws):
    given = {
        "LaunchConfigurationName": "web v2 <&>",
        "ImageId": "ami-1",
        "InstanceType": "t3.micro",
        "KeyName": "a\r\nb",
        "SecurityGroups": ["sg-1", "sg-2"],
        "ClassicLinkVPCSecurityGroups": [],
        "InstanceMonitoring": {"Enabled": False},
        "BlockDeviceMappings": [{"DeviceName": "/dev/sda", "Ebs": {"VolumeSize": 8}}],
    }
    create = aws.scaling.create_launch_configuration
    create(**given, UserData="#!/bin/sh\n")
    (found,) = aws.scaling.describe_launch_configurations()["LaunchConfigurations"]
    assert found.items() >= given.items()
    assert found["UserData"] == b64encode(b"#!/bin/sh\n").decode()
    assert aws.get("lc")[0]["spec"]["imageId"] == "ami-1"
    with pytest.raises(aws.scaling.exceptions.AlreadyExistsFault):
        create(**given)
    lasting = [{"DeviceName": "/dev/sda", "Ebs": {"DeleteOnTermination": False}}]
    assert "hostPath" in refusal(
        "ValidationError", create, **given | {"BlockDeviceMappings": lasting}
    )


def test_a_group_is_deleted_once_it_is_empty_and_then_its_launch_configuration(aws):
    aws.create_group(MinSize=1)
    aws.in_service(1)
    with pytest.raises(aws.scaling.exceptions.ResourceInUseFault, match="AutoScalingGroup/web"):
        aws.scaling.delete_launch_configuration(LaunchConfigurationName="web")
    with pytest.raises(aws.scaling.exceptions.ResourceInUseFault, match="1 instance"):
        aws.scaling.delete_auto_scaling_group(**WEB)
    aws.scaling.delete_auto_scaling_group(**WEB, ForceDelete=True)
    aws.scaling.delete_launch_configuration(LaunchConfigurationName="web")
    assert aws.get("asg", "lc") == activities(aws) == []
    assert "not found" in refusal("ValidationError", aws.scaling.delete_auto_scaling_group, **WEB)
    assert {a["AutoScalingGroupState"] for a in activities(aws, IncludeDeletedGroups=True)} == {
        "Deleted"
    }


def test_without_a_machine_image_the_activities_say_what_to_add(aws):
    aws.create_group(image=False, MinSize=1)
    (failed,) = wait_for(lambda: activities(aws))
    assert failed["StatusCode"] == "Failed"
    assert "MachineImage named ami-1 or default" in failed["StatusMessage"]


def test_an_update_touches_only_what_it_gives(aws):
    aws.create_group(
        image=False, DesiredCapacity=1, VPCZoneIdentifier="subnet-1", TargetGroupARNs=["t"]
    )
    update = aws.scaling.update_auto_scaling_group
    aws.scaling.set_desired_capacity(**WEB, DesiredCapacity=5)
    before = aws.group()
    update(**WEB, DefaultCooldown=7, VPCZoneIdentifier="subnet-2", DefaultInstanceWarmup=-1)
    assert aws.group() == before | {"DefaultCooldown": 7, "VPCZoneIdentifier": "subnet-2"}
    update(**WEB, MaxSize=3)
    assert sizes(aws) == (0, 3, 3)
    assert aws.get("asg/web")[0]["spec"]["maxSize"] == 3


def test_a_refused_update_changes_nothing(aws):
    aws.create_group()
    before, update = aws.group(), aws.scaling.update_auto_scaling_group
    for given, words in [
        ({"DefaultCooldown": 7, "DesiredCapacity": 11}, "outside its bounds"),
        ({"MaxSize": 3, "LaunchConfigurationName": "nope"}, "LaunchConfigurationName: there is no"),
        ({"MaxSize": 3, "HealthCheckType": "EBS"}, "HealthCheckType: EBS is not supported"),
        ({"MaxSize": 3, "LaunchTemplate": {"LaunchTemplateName": "abc"}}, "no launch template"),
        ({"MaxSize": 3, "DeletionProtection": "prevent-all-deletion"}, "DeletionProtection"),
    ]:
        message = refusal("ValidationError", update, **WEB, **given)
        assert words in message
        assert "--" not in message
    assert aws.group() == before


def test_what_only_a_manifest_can_set_outlasts_an_update(aws):
    aws.apply(BY_FILE)
    assert (aws.group()["DefaultCooldown"], aws.group()["Tags"][0]["Value"]) == (2, "shop")
    assert aws.scaling.describe_launch_configurations()["LaunchConfigurations"]
    group, policy = aws.get("asg", "policy")
    aws.scaling.update_auto_scaling_group(**WEB, HealthCheckGracePeriod=9)
    metric = {"PredefinedMetricSpecification": {"PredefinedMetricType": "ASGAverageCPUUtilization"}}
    tracking = {"TargetValue": 70.0, **metric}
    aws.put_policy("cpu", PolicyType="TargetTrackingScaling", TargetTrackingConfiguration=tracking)
    group["spec"]["healthCheckGracePeriod"] = 9
    policy["spec"]["targetTrackingConfiguration"]["targetValue"] = 70
    for before, after in zip((group, policy), aws.get("asg", "policy"), strict=True):
        assert after["spec"] == before["spec"]
        assert after["metadata"] == before["metadata"] | {"generation": 2}


def test_changes_that_are_made_at_once_are_all_kept(aws):
    aws.create_group()

    def tag(number):
        aws.scaling.create_or_update_tags(Tags=[{"ResourceId": "web", "Key": f"k{number}"}])

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(tag, range(8)))
    assert len(aws.group()["Tags"]) == 8


def test_tags_are_labels_where_a_label_can_hold_them(aws):
    tags = [
        {"Key": "team", "Value": "shop", "PropagateAtLaunch": False},
        {"Key": "Name", "Value": "My web"},
    ]
    aws.create_group(Tags=tags)
    aws.create_group("other")
    assert aws.get("asg/web")[0]["metadata"]["labels"] == {"team": "shop"}
    aws.api("label", b'{"labels": {"tier": "front"}}', resource="asg/web")

    def listed(*filters):
        found = aws.scaling.describe_tags(Filters=filters)["Tags"]
        return [(tag["Key"], tag["Value"], tag["PropagateAtLaunch"]) for tag in found]

    assert listed() == [("Name", "My web", True), ("team", "shop", False), ("tier", "front", False)]
    assert listed({"Name": "propagate-at-launch", "Values": ["true"]}) == listed()[:1]
    for name, value in [("tag:Name", "My web"), ("tag-key", "team"), ("tag-value", "front")]:
        found = aws.scaling.describe_auto_scaling_groups(
            Filters=[{"Name": name, "Values": [value]}]
        )
        assert [group["AutoScalingGroupName"] for group in found["AutoScalingGroups"]] == ["web"]
    gone = [{"Key": "Name"}, {"Key": "tier"}, {"Key": "team", "Value": "another"}]
    aws.scaling.delete_tags(Tags=[tag | {"ResourceId": "web"} for tag in gone])
    assert listed() == [("team", "shop", False)]
    many = [{"ResourceId": "web", "Key": f"k{number}"} for number in range(50)]
    with pytest.raises(aws.scaling.exceptions.LimitExceededFault):
        aws.scaling.create_or_update_tags(Tags=many)


def test_a_suspended_launch_waits_until_it_is_resumed(aws):
    aws.create_group()
    aws.scaling.suspend_processes(**WEB)
    every = aws.scaling.describe_scaling_process_types()["Processes"]
    assert len(aws.group()["SuspendedProcesses"]) == len(every)
    aws.scaling.set_desired_capacity(**WEB, DesiredCapacity=1)
    assert "suspended" in wait_for(lambda: activities(aws))[0]["StatusMessage"]
    aws.scaling.resume_processes(**WEB, ScalingProcesses=["Launch"])
    aws.in_service(1)
    assert len(aws.get("asg/web")[0]["spec"]["suspendedProcesses"]) == len(every) - 1
    assert "Default" in aws.scaling.describe_termination_policy_types()["TerminationPolicyTypes"]


def test_instances_are_protected_marked_and_terminated_by_their_ids(aws):
    aws.create_group(DesiredCapacity=3, MinSize=1, AvailabilityZones=["a"])
    kept, sick, ended = aws.in_service(3)
    assert {f"i-0{pod['metadata']['uid']}" for pod in aws.get("pods")} == {kept, sick, ended}
    terminate = aws.scaling.terminate_instance_in_auto_scaling_group
    activity = terminate(InstanceId=ended, ShouldDecrementDesiredCapacity=True)["Activity"]
    assert activity["Description"] == f"Terminating EC2 instance: {ended}"
    assert aws.in_service(2) == {kept, sick}
    assert len(activities(aws)) == 4
    (done,) = activities(aws, ActivityIds=[activity["ActivityId"]])
    assert (done["StatusCode"], done["Progress"]) == ("Successful", 100)
    assert done["Cause"].startswith("By an AWS client at 127.0.0.1 (TerminateInstance")

    aws.scaling.set_instance_health(InstanceId=sick, HealthStatus="Unhealthy")
    wait_for(lambda: sick not in aws.in_service(2))
    aws.scaling.set_instance_protection(**WEB, InstanceIds=[kept], ProtectedFromScaleIn=True)
    aws.scaling.set_desired_capacity(**WEB, DesiredCapacity=1)
    assert aws.in_service(1) == {kept}
    (found,) = aws.scaling.describe_auto_scaling_instances(InstanceIds=[kept])[
        "AutoScalingInstances"
    ]
    assert (found["ProtectedFromScaleIn"], found["AvailabilityZone"]) == (True, "a")
    assert found["HealthStatus"] == "HEALTHY"

    shrink = {"InstanceId": kept, "ShouldDecrementDesiredCapacity": True}
    assert "minimum" in refusal("ValidationError", terminate, **shrink)
    terminate(InstanceId=kept, ShouldDecrementDesiredCapacity=False)
    wait_for(lambda: kept not in aws.in_service(1))
    assert "not found" in refusal("ValidationError", terminate, **shrink)


def test_a_policy_is_found_by_the_names_in_its_arn_and_honors_a_cooldown_when_asked(aws):
    aws.create_group(image=False)
    arn = aws.put_policy()
    old = (
        "arn:aws:autoscaling:eu-west-1:803981987763:scalingPolicy:b0dcf5e8:" + arn.split(":", 7)[7]
    )
    aws.scaling.execute_policy(PolicyName=old, HonorCooldown=True)
    with pytest.raises(aws.scaling.exceptions.ScalingActivityInProgressFault):
        aws.scaling.execute_policy(**WEB, PolicyName="up", HonorCooldown=True)
    with pytest.raises(aws.scaling.exceptions.ScalingActivityInProgressFault):
        aws.scaling.set_desired_capacity(**WEB, DesiredCapacity=9, HonorCooldown=True)
    aws.scaling.execute_policy(**WEB, PolicyName="up")
    assert sizes(aws) == (0, 2, 10)
    assert (
        aws.scaling.describe_policies(PolicyNames=[old])["ScalingPolicies"][0]["PolicyARN"] == arn
    )
    aws.scaling.delete_policy(PolicyName=old)
    refusal("ValidationError", aws.scaling.execute_policy, PolicyName=old)


def test_a_retried_call_takes_effect_once(aws):
    aws.create_group(image=False)
    arn = aws.put_policy()
    # botocore sends it again, as it would if the first answer had been lost.
    retry = lambda attempts, **_: 0 if attempts < 3 else None  # noqa: E731
    aws.scaling.meta.events.register_first("needs-retry.auto-scaling.ExecutePolicy", retry)
    assert aws.scaling.execute_policy(PolicyName=arn)["ResponseMetadata"]["RetryAttempts"] == 2
    assert sizes(aws) == (0, 1, 10)


def test_each_type_of_policy_is_described_as_it_was_put(aws):
    aws.create_group(image=False)
    steps = [
        {"MetricIntervalLowerBound": 0.0, "MetricIntervalUpperBound": 10.5, "ScalingAdjustment": 1},
        {"MetricIntervalLowerBound": 10.5, "ScalingAdjustment": 4},
    ]
    own = {
        "MetricName": "Depth",
        "Namespace": "shop",
        "Statistic": "Sum",
        "Dimensions": [],
        "Period": 10,
    }
    metric = {"Namespace": "shop", "MetricName": "D", "Dimensions": [{"Name": "a", "Value": "b"}]}
    stat = {"Metric": metric, "Stat": "Sum", "Period": 10}
    query = {"Id": "m1", "Label": "Depth", "ReturnData": True, "MetricStat": stat}
    requests = {"PredefinedMetricType": "ALBRequestCountPerTarget", "ResourceLabel": "app/x"}
    percent = {"AdjustmentType": "PercentChangeInCapacity", "ScalingAdjustment": -30}

    def tracking(**metric):
        configuration = {"TargetValue": 0.5, "DisableScaleIn": True, **metric}
        return {"PolicyType": "TargetTrackingScaling", "TargetTrackingConfiguration": configuration}

    for given in (
        percent | {"Cooldown": 0, "MinAdjustmentStep": 2, "Enabled": False},
        tracking(CustomizedMetricSpecification={"Metrics": [query]}),
        tracking(CustomizedMetricSpecification=own),
        tracking(PredefinedMetricSpecification=requests),
        {
            "PolicyType": "StepScaling",
            "AdjustmentType": "ChangeInCapacity",
            "StepAdjustments": steps,
        },
    ):
        arn = aws.put_policy("scale: out", **given)
        (found,) = aws.scaling.describe_policies(**WEB)["ScalingPolicies"]
        assert found.items() >= (given | {"PolicyName": "scale: out", "PolicyARN": arn}).items()
    assert found.keys().isdisjoint({"Cooldown", "TargetTrackingConfiguration"})
    assert not aws.scaling.describe_policies(PolicyTypes=["SimpleScaling"])["ScalingPolicies"]
    aws.scaling.execute_policy(PolicyName=arn, MetricValue=70, BreachThreshold=50)
    assert sizes(aws) == (0, 4, 10)
    assert "MetricValue" in refusal("ValidationError", aws.scaling.execute_policy, PolicyName=arn)
    assert "overlaps" in refusal(
        "ValidationError", aws.put_policy, **given | {"StepAdjustments": steps * 2}
    )
    for wrong, words in (
        ({"Metrics": [query, query]}, "metric math"),
        ({"Metrics": [query, {"Id": "e", "Expression": "m1 / 2"}]}, "metric math"),
        ({"Metrics": [query], "Statistic": "Sum"}, "takes the place of Statistic"),
        ({"Namespace": "shop", "Statistic": "Sum"}, "MetricName"),
    ):
        given = tracking(CustomizedMetricSpecification=wrong)
        assert words in refusal("ValidationError", aws.put_policy, **given)
    assert len(aws.scaling.describe_adjustment_types()["AdjustmentTypes"]) == 3


def test_a_scheduled_action_is_listed_by_its_next_run(aws):
    aws.create_group()
    put, now = aws.scaling.put_scheduled_update_group_action, datetime.now(UTC)
    start = (now + timedelta(days=2)).replace(microsecond=0)
    put(**WEB, ScheduledActionName="once", StartTime=start, DesiredCapacity=0)
    put(
        **WEB, ScheduledActionName="daily", Recurrence="0 9 * * *", TimeZone="Asia/Tokyo", MinSize=0
    )
    daily, once = aws.scaling.describe_scheduled_actions(**WEB)["ScheduledUpdateGroupActions"]
    assert (daily["StartTime"].hour, daily["TimeZone"], daily["MinSize"]) == (0, "Asia/Tokyo", 0)
    assert (once["StartTime"], once["DesiredCapacity"]) == (start, 0)
    assert aws.scaling.describe_scheduled_actions(StartTime=start)[
        "ScheduledUpdateGroupActions"
    ] == [once]
    assert aws.get("schedule/daily")[0]["spec"]["recurrence"] == "0 9 * * *"
    with pytest.raises(aws.scaling.exceptions.AlreadyExistsFault):
        put(**WEB, ScheduledActionName="twin", StartTime=start, MaxSize=1)

    said = refusal("ValidationError", put, **WEB, ScheduledActionName="idle", MinSize=1)
    assert said.startswith("It never runs.")

    actions = [
        {"ScheduledActionName": "past", "StartTime": now - timedelta(days=1), "MaxSize": 1},
        {"ScheduledActionName": "once", "StartTime": start, "MaxSize": 1},
    ]
    answer = aws.scaling.batch_put_scheduled_update_group_action(
        **WEB, ScheduledUpdateGroupActions=actions
    )
    (failed,) = answer["FailedScheduledUpdateGroupActions"]
    assert "in the past" in failed["ErrorMessage"]
    assert "desiredCapacity" not in aws.get("schedule/once")[0]["spec"]
    aws.scaling.delete_scheduled_action(**WEB, ScheduledActionName="once")
    answer = aws.scaling.batch_delete_scheduled_action(
        **WEB, ScheduledActionNames=["once", "daily"]
    )
    assert [each["ScheduledActionName"] for each in answer["FailedScheduledActions"]] == ["once"]
    assert aws.get("schedules") == []


def test_a_page_takes_up_where_the_last_ended_whatever_was_deleted(aws):
    for name in "edcba":
        aws.scaling.create_launch_configuration(LaunchConfigurationName=name, ImageId="ami-1")
    paginator, seen = aws.scaling.get_paginator("describe_launch_configurations"), []
    for page in paginator.paginate(PaginationConfig={"PageSize": 2}):
        seen.append([each["LaunchConfigurationName"] for each in page["LaunchConfigurations"]])
        aws.scaling.delete_launch_configuration(LaunchConfigurationName=seen[-1][0])
    assert seen == [["a", "b"], ["c", "d"], ["e"]]
    token = aws.scaling.describe_launch_configurations(MaxRecords=1)["NextToken"]
    for wrong in (token, "junk", "é"):
        with pytest.raises(aws.scaling.exceptions.InvalidNextToken):
            aws.scaling.describe_policies(NextToken=wrong)


def test_a_long_message_is_cut_to_what_the_model_allows(aws):
    aws.scaling.create_launch_configuration(LaunchConfigurationName="web", ImageId="a" * 250)
    aws.scaling.create_auto_scaling_group(
        **WEB, LaunchConfigurationName="web", MinSize=1, MaxSize=1
    )
    (failed,) = wait_for(lambda: activities(aws))
    assert len(failed["StatusMessage"]) == 255 < len(failed["Description"])
