import pytest

from tests.support import documents as d
from tests.support import heat
from tests.support import templates as t
from tests.support.templates import aws, ref
from tidelog.shared.model.events.refreshes import RefreshStarted
from tidelog.shared.model.workloads.refresh import UpdatePolicy

ROLLING = "AutoScalingRollingUpdate"


@pytest.mark.parametrize(
    ("given", "policy"),
    [
        ({ROLLING: {}}, UpdatePolicy()),
        ({ROLLING: {"MinInstancesInService": "2", "PauseTime": "PT1M30S"}}, UpdatePolicy(2, 1, 90)),
        (
            {ROLLING: {"MaxBatchSize": 2, "PauseTime": "PT15M", "WaitOnResourceSignals": True}},
            UpdatePolicy(0, 2, 0),
        ),
        ({"AutoScalingReplacingUpdate": {"WillReplace": True}, ROLLING: {}}, UpdatePolicy(3)),
        ({"AutoScalingReplacingUpdate": {"WillReplace": False}}, None),
        ({ROLLING: ref("AWS::NoValue")}, None),
    ],
)
def test_cloudformations_update_policy(given, policy):
    specs = t.specs(t.template(Group=t.group() | {"UpdatePolicy": given}))
    assert specs["Group"].update_policy == policy


def test_heats_rolling_updates():
    rolling = {"min_in_service": 1, "max_batch_size": 2, "pause_time": 5}
    found = heat.read(heat.hot({"web": heat.group(rolling_updates=rolling)}))
    assert heat.spec_of(found, "AutoScalingGroup").update_policy == UpdatePolicy(1, 2, 5)


def test_a_stacks_update_adds_a_version_and_replaces_pods_only_if_they_differ(scene):
    def stack(image):
        latest = {"Fn::GetAtt": "Launch.LatestVersionNumber"}
        named = {"LaunchTemplateId": ref("Launch"), "Version": latest}
        group = t.group(LaunchConfigurationName=None, LaunchTemplate=named)
        launch = aws("EC2::LaunchTemplate", LaunchTemplateData={"ImageId": image})
        return t.documents(t.template(Launch=launch, Group=group | {"UpdatePolicy": {ROLLING: {}}}))

    # Release 0.1.0 stored a launch template as a LaunchConfiguration, with no update policy.
    stored = t.template(Launch=aws("AutoScaling::LaunchConfiguration", ImageId="ami-1"))
    scene.apply(d.machine_image(), d.machine_image("v2", "ami-2"), *t.documents(stored), wait=3)
    before = scene.pods
    scene.apply(*stack("ami-1"), wait=5)
    assert (scene.pods, scene.events(RefreshStarted)) == (before, [])
    scene.apply(*stack("ami-2"), wait=10)
    assert [(d.version_of(pod), pod.source.version) for pod in scene.pods] == [("v2", 2)]


def test_a_launch_template_of_another_stack_may_still_be_a_launch_configuration(scene):
    group = t.group(LaunchConfigurationName=None, LaunchTemplate={"LaunchTemplateName": "lc"})
    scene.apply(d.launch_configuration("v7"), *t.documents(t.template(Group=group)))
    assert [d.version_of(pod) for pod in scene.pods] == ["v7"]
