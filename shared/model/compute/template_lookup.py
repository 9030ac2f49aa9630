"""Resolving a group's pod template, through its LaunchConfiguration and MachineImage."""

from typing import NamedTuple

from msgspec.structs import replace

from tidelog.shared.model.base import Resource, Target
from tidelog.shared.model.compute.machine_image import MachineImage, MachineSpec
from tidelog.shared.model.compute.pod_template import (
    MACHINE_IMAGE,
    Container,
    EnvVar,
    KeyToPath,
    PodSpec,
    PodTemplate,
    Port,
    Probe,
    SecretVolume,
    Volume,
    VolumeMount,
)
from tidelog.shared.model.workloads.group import Group, GroupSpec, LaunchConfiguration
from tidelog.shared.model.world import World

USER_DATA = "user-data"
_OWN_VOLUME = "tidelog-user-data"


class ResolvedTemplate(NamedTuple):
    source: Group | LaunchConfiguration | None
    """None if the group names a LaunchConfiguration that is not there."""
    template: PodTemplate | None = None
    image: MachineImage | None = None


def resolve_template(world: World, group: Group) -> ResolvedTemplate:
    if not (name := group.spec.launch_configuration):
        return ResolvedTemplate(group, group.spec.template)
    source = world.find(LaunchConfiguration, group.namespace, Target("LaunchConfiguration", name))
    if source is None:
        return ResolvedTemplate(None)
    _, template, image = resolve_launch_configuration(world, source)
    if template is not None:
        template = _with_group_settings(template, group.spec)
    return ResolvedTemplate(source, template, image)


def template_of(world: World, resource: Resource) -> PodTemplate | None:
    """What a workload, a LaunchConfiguration or a MachineImage runs."""
    if isinstance(resource, Group):
        return resolve_template(world, resource).template
    if isinstance(resource, LaunchConfiguration):
        return resolve_launch_configuration(world, resource).template
    template: PodTemplate | None = resource.spec.template
    return template


def resolve_launch_configuration(world: World, source: LaunchConfiguration) -> ResolvedTemplate:
    """What a LaunchConfiguration runs, before a group has added anything."""
    if not isinstance(machine := source.spec, MachineSpec):
        return ResolvedTemplate(source, machine.template)
    for target in machine.images:
        if image := world.find(MachineImage, source.namespace, target):
            return ResolvedTemplate(
                source, _with_machine_settings(image.spec.template, machine), image
            )
    return ResolvedTemplate(source)


def _with_machine_settings(template: PodTemplate, machine: MachineSpec) -> PodTemplate:
    annotations = template.metadata.annotations | {MACHINE_IMAGE: machine.image_id}
    pod = template.spec
    if name := machine.user_data_secret_name:
        secret = SecretVolume(name, (KeyToPath(USER_DATA, USER_DATA),))
        pod = _with_user_data(pod, Volume(_OWN_VOLUME, secret=secret))
    elif machine.user_data:
        pod = _with_user_data(pod, Volume(_OWN_VOLUME, files={USER_DATA: machine.user_data}))
    return PodTemplate(pod, replace(template.metadata, annotations=annotations))


def _with_user_data(pod: PodSpec, volume: Volume) -> PodSpec:
    """Mount the user data in each container, as the file $USER_DATA_FILE. It is not executed."""
    folder = f"/run/{volume.name}" if pod.driver == "docker" else volume.name
    start = "" if pod.driver == "docker" else "$(POD_DIR)/"
    variable = EnvVar("USER_DATA_FILE", f"{start}{folder}/{USER_DATA}")

    def with_mount(container: Container) -> Container:
        mounts = (*container.volume_mounts, VolumeMount(volume.name, folder))
        return replace(container, env=(variable, *container.env), volume_mounts=mounts)

    return replace(
        pod,
        containers=tuple(map(with_mount, pod.containers)),
        init_containers=tuple(map(with_mount, pod.init_containers)),
        volumes=(*pod.volumes, volume),
    )


def _with_group_settings(template: PodTemplate, group: GroupSpec) -> PodTemplate:
    if group.pod_labels:
        labels = template.metadata.labels | group.pod_labels
        template = replace(template, metadata=replace(template.metadata, labels=labels))
    pod = template.spec
    if group.readiness_probe and not any(each.readiness_probe for each in pod.containers):
        server = next((each for each in pod.containers if each.ports), pod.containers[0])
        probed = _with_readiness_probe(server, group.readiness_probe)
        containers = tuple(probed if each is server else each for each in pod.containers)
        template = replace(template, spec=replace(pod, containers=containers))
    return template


def _with_readiness_probe(container: Container, probe: Probe) -> Container:
    """The probe was written for a VM. If the container lacks its port, the first port is used."""
    field = "http_get" if probe.http_get else "grpc" if probe.grpc else "tcp_socket"
    declared = {key for port in container.ports for key in (port.container_port, port.name)}
    if (action := probe.endpoint) and not action.host and action.port not in declared:
        ports = container.ports or (Port(action.port if isinstance(action.port, int) else 80),)
        probe = replace(probe, **{field: replace(action, port=ports[0].container_port)})
        container = replace(container, ports=ports)
    return replace(container, readiness_probe=probe)
