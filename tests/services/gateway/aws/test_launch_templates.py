from tests.services.gateway.aws.conftest import IMAGE
from tests.support.aws import refusal
from tests.support.waiting import wait_for

DATA = {
    "ImageId": "ami-1",
    "InstanceType": "t3.micro",
    "UserData": "aGk=",
    "EbsOptimized": True,
    "SecurityGroupIds": ["sg-1"],
    "NetworkInterfaces": [{"DeviceIndex": 0, "Groups": ["sg-2"]}],
    "LicenseSpecifications": [{"LicenseConfigurationArn": "a"}],
    "BlockDeviceMappings": [{"DeviceName": "/dev/sda", "Ebs": {"VolumeSize": 8}}],
    "TagSpecifications": [{"ResourceType": "instance", "Tags": [{"Key": "a", "Value": "<b>"}]}],
}
NAMED = {"LaunchTemplateName": "my(web)"}
GROUP = {"AutoScalingGroupName": "web"}


def with_two_versions(aws):
    ec2 = aws.client("ec2")
    made = ec2.create_launch_template(**NAMED, LaunchTemplateData=DATA)["LaunchTemplate"]
    for _ in range(2):
        ec2.create_launch_template_version(
            **NAMED, SourceVersion="1", LaunchTemplateData={"ImageId": "ami-2"}, ClientToken="again"
        )
    return ec2, made["LaunchTemplateId"]


def test_versions_keep_what_they_were_given_and_their_numbers(aws):
    ec2, _ = with_two_versions(aws)

    def versions(**given):
        found = ec2.describe_launch_template_versions(**NAMED, **given)["LaunchTemplateVersions"]
        return {each["VersionNumber"]: each["LaunchTemplateData"] for each in found}

    assert versions() == {2: DATA | {"ImageId": "ami-2"}, 1: DATA}
    assert [*versions(Versions=["$Default"]), *versions(Versions=["$Latest"])] == [1, 2]
    assert list(versions(Filters=[{"Name": "image-id", "Values": ["*-2"]}])) == [2]
    deleted = ec2.delete_launch_template_versions(**NAMED, Versions=["1", "2", "7"])
    kept = deleted["UnsuccessfullyDeletedLaunchTemplateVersions"]
    assert [each["VersionNumber"] for each in kept] == [1, 7]
    ec2.create_launch_template_version(**NAMED, LaunchTemplateData={"KeyName": "k"})
    ec2.modify_launch_template(**NAMED, DefaultVersion="3")
    assert versions(Versions=["$Default"]) == {3: {"KeyName": "k"}}


def test_a_launch_template_is_tagged_found_and_deleted(aws):
    ec2, its_id = with_two_versions(aws)
    ec2.create_tags(Resources=[its_id], Tags=[{"Key": key, "Value": "x y"} for key in "ab"])
    ec2.delete_tags(Resources=[its_id], Tags=[{"Key": "a"}, {"Key": "b", "Value": "other"}])
    found = ec2.describe_launch_templates(Filters=[{"Name": "tag:b", "Values": ["x*"]}])
    [template] = found["LaunchTemplates"]
    assert template["Tags"] == [{"Key": "b", "Value": "x y"}]
    assert (template["LaunchTemplateName"], template["LatestVersionNumber"]) == ("my(web)", 2)
    exists = "InvalidLaunchTemplateName.AlreadyExistsException"
    refusal(exists, ec2.create_launch_template, **NAMED, LaunchTemplateData=DATA)
    lasting = {"BlockDeviceMappings": [{"Ebs": {"DeleteOnTermination": False}}]}
    add = ec2.create_launch_template_version
    assert "hostPath" in refusal("InvalidParameterValue", add, **NAMED, LaunchTemplateData=lasting)
    ec2.delete_launch_template(LaunchTemplateId=its_id)
    gone = "InvalidLaunchTemplateId.NotFound"
    refusal(gone, ec2.describe_launch_templates, LaunchTemplateIds=[its_id])


def test_the_images_are_the_machine_images(aws):
    describe = aws.client("ec2").describe_images
    assert "MachineImage" in refusal("InvalidAMIID.NotFound", describe, ImageIds=["ami-1"])
    aws.apply(IMAGE)
    assert [each["ImageId"] for each in describe(Owners=["self"])["Images"]] == ["default"]
    [image] = describe(ImageIds=["ami-1"])["Images"]
    assert (image["ImageId"], image["Name"]) == ("ami-1", "default")
    unknown = [{"Name": "hypervisor", "Values": ["xen"]}]
    assert "hypervisor" in refusal("InvalidParameterValue", describe, Filters=unknown)


def test_a_group_is_refreshed_to_another_version(aws):
    (ec2, its_id), scaling = with_two_versions(aws), aws.scaling
    aws.create_group()
    first = {"LaunchTemplateId": its_id, "Version": "1"}
    scaling.update_auto_scaling_group(**GROUP, LaunchTemplate=first, MinSize=1)
    assert "LaunchConfigurationName" not in aws.group()
    refusal("DependencyViolation", ec2.delete_launch_template, **NAMED)
    aws.in_service(1)

    def start(to=None, **preferences):
        desired = {"DesiredConfiguration": {"LaunchTemplate": first | to}} if to else {}
        answer = scaling.start_instance_refresh(**GROUP, Preferences=preferences, **desired)
        return answer["InstanceRefreshId"]

    def ends(refresh_id, status):
        def ended():
            found = scaling.describe_instance_refreshes(**GROUP, InstanceRefreshIds=[refresh_id])
            assert found["InstanceRefreshes"][0]["Status"] == status
            return found["InstanceRefreshes"][0]

        return wait_for(ended)

    refusal("ActiveInstanceRefreshNotFound", scaling.cancel_instance_refresh, **GROUP)
    assert "Checkpoint" in refusal("ValidationError", start, CheckpointPercentages=[50, 100])
    slow = start(InstanceWarmup=600, CheckpointDelay=3600, StandbyInstances="Wait")
    refusal("InstanceRefreshInProgress", start)
    refusal("IrreversibleInstanceRefresh", scaling.rollback_instance_refresh, **GROUP)
    assert scaling.cancel_instance_refresh(**GROUP)["InstanceRefreshId"] == slow
    ends(slow, "Cancelled")

    turned = start({"Version": "2"}, InstanceWarmup=600)
    scaling.rollback_instance_refresh(**GROUP)
    assert "user" in ends(turned, "RollbackSuccessful")["RollbackDetails"]["RollbackReason"]

    assert ends(start({"Version": "2"}), "Successful")["PercentageComplete"] == 100
    group, second = aws.group(), first | NAMED | {"Version": "2"}
    assert [each["LaunchTemplate"] for each in (group, *group["Instances"])] == [second] * 2
