"""A pod template, or a pod's own containers, in `get` and `describe`."""

import shlex
from collections.abc import Iterator

from tidelog.services.gateway.views.page import Page, field, indent, optional, pairs, section
from tidelog.services.gateway.views.view import Cells, Json
from tidelog.shared.model.compute.env_vars import EnvVar
from tidelog.shared.model.compute.pod_template import Container, PodSpec, PodTemplate
from tidelog.shared.model.compute.probes import Probe
from tidelog.shared.model.compute.volumes import Projection, Volume


def container_cells(template: PodTemplate | None) -> Cells:
    containers = template.spec.containers if template else ()
    return {
        "CONTAINERS": ",".join(container.name for container in containers),
        "IMAGES": ",".join(container.image for container in containers if container.image),
    }


def images_or_commands(template: PodTemplate | None) -> list[str]:
    """What each container runs."""
    containers = template.spec.containers if template else ()
    return [each.image or " ".join(each.command + each.args) for each in containers]


def template_lines(template: PodTemplate) -> Page:
    metadata = template.metadata
    return section(
        "Pod Template",
        [
            *pairs("Labels", metadata.labels),
            *(pairs("Annotations", metadata.annotations, ": ") if metadata.annotations else ()),
            *container_lines(template.spec, {}),
            *placement_lines(template.spec),
        ],
    )


def container_lines(spec: PodSpec, statuses: dict[str, Json]) -> Page:
    lines: Page = []
    for title, containers in (
        ("Init Containers", spec.init_containers),
        ("Containers", spec.containers),
    ):
        if containers:
            lines.append([f"{title}:"])
        for container in containers:
            status = statuses.get(container.name)
            about = indent(_container(container, status), 2 if status else 1)
            lines += indent([[f"{container.name}:"], *about], 2 if status else 1)
    return lines


def placement_lines(spec: PodSpec) -> Page:
    volumes = [field(volume.name, _volume(volume)) for volume in spec.volumes]
    return [*section("Volumes", volumes), *pairs("Node-Selectors", spec.node_selector)]


def _container(container: Container, status: Json | None) -> Page:
    ports = ", ".join(f"{port.container_port}/{port.protocol}" for port in container.ports)
    lines = [
        *optional("Image", container.image),
        field("Ports" if len(container.ports) > 1 else "Port", ports),
        *optional("Command", shlex.join(container.command)),
        *optional("Args", shlex.join(container.args)),
        *optional("Working Dir", container.working_dir),
        *optional("Restart Policy", container.restart_policy),
        *(_status(status) if status else ()),
    ]
    resources = container.resources
    for title, amounts in (("Limits", resources.limits), ("Requests", resources.requests)):
        if amounts:
            lines += section(title, [field(*pair) for pair in sorted(amounts.items())])
    for title, probe in (
        ("Liveness", container.liveness_probe),
        ("Readiness", container.readiness_probe),
        ("Startup", container.startup_probe),
    ):
        lines += optional(title, probe and _probe(probe))
    mounts = [
        [f"{mount.mount_path} from {mount.name} ({'ro' if mount.read_only else 'rw'})"]
        for mount in container.volume_mounts
    ]
    environment = [field(*pair) for pair in _environment(container)]
    return [*lines, *section("Environment", environment), *section("Mounts", mounts)]


def _status(status: Json) -> Page:
    return [
        *optional("Container ID", status.get("containerID")),
        *optional("PID", status.get("pid")),
        *_state("State", status["state"]),
        *_state("Last State", status.get("lastState", {})),
        field("Ready", status["ready"]),
        field("Restart Count", status["restartCount"]),
    ]


def _state(title: str, state: Json) -> Page:
    titles = {
        "reason": "Reason",
        "message": "Message",
        "exitCode": "Exit Code",
        "signal": "Signal",
        "startedAt": "Started",
        "finishedAt": "Finished",
    }
    lines: Page = []
    for name, details in state.items():
        shown = [field(titles[key], value) for key, value in details.items() if value != ""]
        lines += [field(title, name.capitalize()), *indent(shown)]
    return lines


def _probe(probe: Probe) -> str:
    if get := probe.http_get:
        action = f"http-get {get.scheme.lower()}://{get.host}:{get.port}{get.path}"
    elif probe.tcp_socket:
        action = f"tcp-socket {probe.tcp_socket.host}:{probe.tcp_socket.port}"
    elif probe.grpc:
        action = f"grpc <pod>:{probe.grpc.port} {probe.grpc.service}".rstrip()
    else:
        action = f"exec [{shlex.join(probe.exec.command if probe.exec else ())}]"
    return (
        f"{action} delay={probe.initial_delay_seconds}s timeout={probe.timeout_seconds}s "
        f"period={probe.period_seconds}s #success={probe.success_threshold} "
        f"#failure={probe.failure_threshold}"
    )


def _environment(container: Container) -> Iterator[tuple[str, str]]:
    for source in container.env_from:
        for kind, ref in (("config map", source.config_map_ref), ("secret", source.secret_ref)):
            if ref:
                yield f"{source.prefix}*", f"<every key of {kind} '{ref.name}'>"
    for variable in container.env:
        yield variable.name, _value(variable)


def _value(variable: EnvVar) -> str:
    if not (source := variable.value_from):
        return variable.value or '""'
    if ref := source.secret_key_ref:
        return f"<set to the key '{ref.key}' in secret '{ref.name}'>"
    if ref := source.config_map_key_ref:
        return f"<set to the key '{ref.key}' of config map '{ref.name}'>"
    if amount := source.resource_field_ref:
        return f"({amount.resource})"
    return f"({source.field_ref.field_path})" if source.field_ref else ""


def _projection(source: Projection) -> str:
    if source.secret:
        return f"Secret {source.secret.name}"
    return f"ConfigMap {source.config_map.name}" if source.config_map else "DownwardAPI"


def _volume(volume: Volume) -> str:  # noqa: PLR0911
    if volume.host_path:
        return f"HostPath {volume.host_path.path}"
    if claim := volume.persistent_volume_claim:
        return f"PersistentVolumeClaim {claim.claim_name}"
    if volume.files:
        return f"Files {', '.join(volume.files)}"
    if volume.downward_api:
        return f"DownwardAPI {', '.join(file.path for file in volume.downward_api.items)}"
    if volume.projected:
        return f"Projected {', '.join(map(_projection, volume.projected.sources))}"
    if volume.secret:
        return f"Secret {volume.secret.secret_name}"
    return f"ConfigMap {volume.config_map.name}" if volume.config_map else "EmptyDir"
