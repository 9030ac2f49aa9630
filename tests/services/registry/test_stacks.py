import json

import pytest
from msgspec.structs import replace

from tests.support import documents as d
from tests.support import manifests as m
from tests.support import templates as t
from tests.support.templates import ref
from tidelog.services.gateway.views.objects import as_object
from tidelog.shared.dialects.reader import ManifestFile, read_manifests
from tidelog.shared.model.base import Resource
from tidelog.shared.model.config.resources import SettingsSpec
from tidelog.shared.model.events.registry import Deleted
from tidelog.shared.model.log.inputs import Apply, Delete

SCALING = {"Up": t.policy(), "High": t.alarm(AlarmActions=[ref("Up")])}


@pytest.fixture(autouse=True)
def _image(scene):
    scene.apply(d.machine_image())


def stack(sections=None, name="s", **resources):
    return tuple(t.documents(t.template(sections, **resources), stack=name))


def names(scene):
    mine = (each for each in scene.world.all(Resource) if each.name.startswith("s-"))
    return {each.name.removeprefix("s-") for each in mine if not each.owner}


def commits_with(scene, kind):
    return [e for e in scene.entries if any(isinstance(each, kind) for each in e.commit.events)]


def test_a_stack_scales_and_keeps_its_size_when_it_is_applied_again(scene):
    scene.apply(*stack(**SCALING))
    scene.load(90, 5)
    answer = scene.apply(*stack(**SCALING))
    assert len(scene.pods) == 2
    assert {result.verb for result in answer.results} == {"unchanged"}


def test_what_left_the_template_goes_in_the_commit_that_applies_the_rest(scene):
    scene.apply(*stack(**SCALING))
    update = stack(Launch=None, New=t.launch(), Group=t.group(LaunchConfigurationName=ref("New")))
    dry = scene.apply(*update, dry_run=True)
    assert names(scene) == {"Launch", "Group", "Up", "High"}
    answer = scene.apply(*update)
    assert names(scene) == {"New", "Group"}
    assert [r.verb for r in answer.results] == [r.verb for r in dry.results]
    assert [entry.position for entry in commits_with(scene, Deleted)] == [answer.position]


def test_a_policy_can_move_to_a_new_group_with_its_alarm(scene):
    scene.apply(*stack(**SCALING))
    scene.apply(*stack(Group=t.group(AutoScalingGroupName="s-Other"), **SCALING))
    assert names(scene) == {"Launch", "Other", "Up", "High"}
    scene.load(90, 5)
    assert [pod.owner.name for pod in scene.pods] == ["s-Other"] * 2


def test_running_pods_follow_their_group_to_another_load_balancer(scene):
    listeners = [{"LoadBalancerPort": 80, "InstancePort": 80, "Protocol": "HTTP"}]
    balancer = t.aws("ElasticLoadBalancing::LoadBalancer", Listeners=listeners)
    scene.apply(*stack(A=balancer, B=balancer, Group=t.group(LoadBalancerNames=[ref("A")])), wait=5)
    [pod] = scene.pods
    joined = t.group(TrafficSources=[{"Identifier": ref("B"), "Type": "elb"}])
    scene.apply(*stack(A=balancer, B=balancer, Group=joined))
    behind = [scene.world.pods_behind(scene.get(f"svc/s-{name}")) for name in "ab"]
    assert [[each.uid for each in pods] for pods in behind] == [[], [pod.uid]]


def test_an_update_cannot_remove_what_is_still_used(scene):
    scene.apply(*stack())
    dangling = stack(Launch=None, Group=t.group(LaunchConfigurationName="s-Launch"))
    assert "there is no LaunchConfiguration/s-Launch" in scene.refusal(Apply, dangling)
    scene.apply(d.auto_scaling_group(launch_configuration="s-Launch"))
    assert "in use by AutoScalingGroup/asg" in scene.refusal(
        Apply, stack(Launch=None, Group=None, High=t.alarm()), stack="s"
    )
    assert "in use by AutoScalingGroup/asg" in scene.refusal(Delete, (scene.get("stack/s").ref,))


def test_a_stack_is_deleted_whole_in_one_commit_with_its_pods_running(scene):
    scene.apply(*stack(**SCALING))
    scene.delete("stack/s", wait=5)
    assert (names(scene), scene.pods, scene.all("stack")) == (set(), [], [])
    assert len(commits_with(scene, Deleted)) == 1
    assert scene.get("machineimage/default")


def test_a_retained_resource_outlives_its_stack_and_orphans_all_do(scene):
    kept = stack(Kept=t.alarm() | {"DeletionPolicy": "Retain"})
    scene.apply(*kept)
    scene.delete("stack/s")
    assert names(scene) == {"Kept"}
    [warning] = scene.apply(*kept).warnings
    assert warning.message == "Alarm/s-Kept exists, and now belongs to the stack s"
    scene.delete("stack/s", orphan=True)
    assert names(scene) == {"Launch", "Group", "Kept"}


def test_a_resource_or_an_export_belongs_to_one_stack(scene):
    outputs = {"Outputs": {"Out": {"Value": "v", "Export": {"Name": "shared"}}}}
    named = t.group(AutoScalingGroupName="web")
    scene.apply(*stack(outputs, Group=named))
    refusal = scene.refusal(Apply, stack(outputs, name="other", Group=named))
    assert "AutoScalingGroup/web belongs to Stack/s" in refusal
    assert "Stack/s already exports 'shared'" in refusal


def test_another_file_of_the_same_name_does_not_wipe_out_a_stack(scene):
    scene.apply(*stack())
    other = stack(Launch=None, Group=None, High=t.alarm())
    assert "would lose all of its own" in scene.refusal(Apply, other)
    scene.apply(*other, stack="s")
    assert names(scene) == {"High"}


def test_a_member_that_is_changed_or_deleted_by_hand_comes_back(scene):
    given = stack({"Outputs": {"Name": {"Value": ref("Group")}}}, High=t.alarm())
    scene.apply(*given)
    [warning] = scene.apply(replace(given[2], spec=replace(given[2].spec, threshold=1))).warnings
    assert "whose next apply resets it" in warning.message
    scene.delete("alarm/s-High")
    status = as_object(scene.world, scene.get("stack/s"), scene.now)["status"]
    assert status == {"outputs": {"Name": "s-Group"}, "missingResources": ["Alarm/s-High"]}
    scene.apply(*given)
    assert scene.get("alarm/s-High").spec.threshold == 80


def test_manifests_are_a_stack_if_one_is_named_but_not_beside_a_template(scene):
    def applied(*sources):
        files = [ManifestFile("f", json.dumps(each).encode()) for each in sources]
        manifests = read_manifests(files, namespace=None, settings=SettingsSpec(), stack="s")
        scene.apply(*manifests.documents, stack="s")
        return names(scene)

    a, b = (m.resource("ConfigMap", name) for name in ("s-a", "s-b"))
    assert applied(a, b) == {"a", "b"}
    assert applied(b) == {"b"}
    assert applied(a, t.template()) == {"a", "Launch", "Group"}
    assert applied(t.template()) == {"a", "Launch", "Group"}
