from tests.support import documents as d
from tests.support.documents import version_of
from tidelog.services.agent.downward_api import Addresses
from tidelog.services.agent.launch import plan
from tidelog.shared.model.base import Target
from tidelog.shared.model.compute.machine_image import MachineSpec
from tidelog.shared.model.compute.probes import HttpGet, Probe


def machine(image_id="ami-1", **spec):
    return d.document("LaunchConfiguration", "lc", MachineSpec(image_id, **spec))


def versions(scene):
    return [version_of(pod.template) for pod in scene.pods]


def test_a_group_with_no_machine_image_says_what_to_add_and_starts_once_it_is_there(scene):
    [warning] = scene.apply(machine(), d.auto_scaling_group()).warnings
    assert "Apply a MachineImage named ami-1 or default" in warning.message
    assert (scene.pods, scene.get("asg/asg").blocked) == ([], warning.message)
    scene.apply(d.machine_image())
    assert (versions(scene), scene.get("asg/asg").blocked) == (["v1"], "")


def test_an_image_of_its_own_name_comes_before_the_default_for_new_pods_only(scene):
    scene.apply(d.machine_image(), machine("/aws/service/al2023"), d.auto_scaling_group())
    scene.apply(d.machine_image("v2", name="aws-service-al2023"))
    scene.scale("asg/asg", 2)
    assert versions(scene) == ["v1", "v2"]


def test_user_data_is_a_file_that_cannot_be_run_and_changes_no_command(scene):
    image = d.machine_image()
    scene.apply(image, machine(user_data=b"#!/bin/sh\nreboot"), d.auto_scaling_group())
    [pod] = scene.pods
    launch = plan(pod, pod.template.spec.containers[0], {}, Addresses("", ""), {"POD_DIR": "/pod"})
    assert launch.files == {"tidelog-user-data": {"user-data": (b"#!/bin/sh\nreboot", 0o644)}}
    assert launch.env["USER_DATA_FILE"].endswith("/tidelog-user-data/user-data")
    assert launch.command == image.spec.template.spec.containers[0].command


def test_user_data_can_come_from_a_secret(scene):
    scene.apply(d.machine_image(), machine(user_data_secret_name="s"), d.auto_scaling_group())
    [pod] = scene.pods
    secrets = {Target("Secret", "s"): {"user-data": b"hunter2"}}
    launch = plan(pod, pod.template.spec.containers[0], secrets, Addresses("", ""), {})
    assert launch.files["tidelog-user-data"]["user-data"].data == b"hunter2"


def test_a_groups_labels_and_health_check_reach_its_pods(scene):
    probe = Probe(http_get=HttpGet(81, "/health"))
    group = d.auto_scaling_group(pod_labels={"behind": "web"}, readiness_probe=probe)
    scene.apply(d.machine_image(), machine(), group, wait=5)
    [pod] = scene.pods
    [container] = pod.template.spec.containers
    assert pod.labels["behind"] == "web"
    assert container.readiness_probe.http_get == HttpGet(
        container.ports[0].container_port, "/health"
    )
