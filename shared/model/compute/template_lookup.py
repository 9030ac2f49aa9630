"""Resolving a group's pod template, through what it launches and a MachineImage."""

from typing import NamedTuple

from msgspec.structs import replace

from tidelog.shared.model.base import EventId, Resource, Target
from tidelog.shared.model.compute.env_vars import EnvVar
from tidelog.shared.model.compute.launch_template import LaunchTemplate, LaunchTemplateRef
from tidelog.shared.model.compute.machine_image import MachineImage, MachineSpec
from tidelog.shared.model.compute.pod_template import (
    MACHINE_IMAGE,
    Container,
    PodSpec,
    PodTemplate,
    Port,
    TemplateSpec,
)
from tidelog.shared.model.compute.probes import Probe
from tidelog.shared.model.compute.volumes import KeyToPath, SecretVolume, Volume, VolumeMount
from tidelog.shared.model.workloads.group import Group, GroupSpec, LaunchConfiguration
from tidelog.shared.model.world import World

USER_DATA = "user-data"
_OWN_VOLUME = "tidelog-user-data"


class ResolvedTemplate(NamedTuple):
    source: Group | LaunchConfiguration | LaunchTemplate | None
    """None if the group names one that is not there."""
    template: PodTemplate | None = None
    image: MachineImage | None = None
    version: int | None = None
    """Of a LaunchTemplate."""
    missing: str = ""
    """Why there is no template."""

    def changed_by(self, group: Group) -> EventId:
        """The latest event that may have changed what the group launches."""
        changes = (each.applied for each in (self.source, self.image) if each)
        own = group.launch_changed_by
        return max([*changes, *([own] if own else [])], default=group.applied)


def resolve_template(world: World, group: Group) -> ResolvedTemplate:
    if wanted := group.launch_template:
        resolved = resolve_launch_template(world, group.namespace, wanted)
    elif name := group.spec.launch_configuration:
        target = Target("LaunchConfiguration", name)
        if (source := world.find(LaunchConfiguration, group.namespace, target)) is None:
            return ResolvedTemplate(None, missing=f"there is no {target}")
        resolved = resolve_launch_data(world, source, source.spec)
    else:
        return ResolvedTemplate(group, group.spec.template)
    if resolved.template is None:
        return resolved
    return resolved._replace(template=_with_group_settings(resolved.template, group.spec))


def template_of(world: World, resource: Resource) -> PodTemplate | None:
    """What a workload, a LaunchConfiguration, a LaunchTemplate or a MachineImage runs."""
    if isinstance(resource, Group):
        return resolve_template(world, resource).template
    if isinstance(resource, LaunchConfiguration | LaunchTemplate):
        return resolve_launch_data(world, resource, latest_data(resource)).template
    template: PodTemplate | None = resource.spec.template
    return template


def latest_data(source: LaunchConfiguration | LaunchTemplate) -> TemplateSpec | MachineSpec:
    return source.spec.latest.data if isinstance(source, LaunchTemplate) else source.spec


def resolve_launch_template(
    world: World, namespace: str, wanted: LaunchTemplateRef
) -> ResolvedTemplate:
    source = world.find(LaunchTemplate, namespace, wanted.target)
    if source is None or (version := source.spec.find(wanted.version)) is None:
        return ResolvedTemplate(None, missing=f"there is no {wanted if source else wanted.target}")
    return resolve_launch_data(world, source, version.data)._replace(version=version.number)


def resolve_launch_data(
    world: World, source: LaunchConfiguration | LaunchTemplate, data: TemplateSpec | MachineSpec
) -> ResolvedTemplate:
    """What `data`, which is in `source`, runs before a group has added anything."""
    if not isinstance(data, MachineSpec):
        return ResolvedTemplate(source, data.template)
    for target in data.images:
        if image := world.find(MachineImage, source.namespace, target):
            template = _with_machine_settings(image.spec.template, data)
            return ResolvedTemplate(source, template, image)
    return ResolvedTemplate(source, missing=data.missing_image_message)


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
