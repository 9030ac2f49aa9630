"""The Pod, and the checks that span a pod's containers and volumes."""

from collections.abc import Iterator
from itertools import pairwise
from pathlib import PurePosixPath
from typing import Self

from msgspec.structs import replace

from tidelog.shared.manifests.diagnostics import Place, quote, suggest
from tidelog.shared.manifests.kinds.pod import containers, probes  # noqa: F401 (for their rules)
from tidelog.shared.manifests.kinds.pod.downward_api import (
    check_container_names,
    reads_account_name,
)
from tidelog.shared.manifests.kinds.pod.volumes import without_service_account_token
from tidelog.shared.manifests.metadata import Body, dns_label, labels
from tidelog.shared.manifests.struct_reader import (
    dropped,
    ignored,
    read_struct,
    refused,
    rules,
    write,
)
from tidelog.shared.manifests.values import (
    AlreadyReported,
    entries,
    list_of,
    or_empty,
    text,
    unique,
)
from tidelog.shared.model.compute.env_vars import NameRef
from tidelog.shared.model.compute.pod_template import (
    DOCKER_NETWORK,
    RESTART,
    USER,
    Container,
    PodSpec,
    PodTemplate,
    TemplateSpec,
)
from tidelog.shared.model.compute.probes import Hook, Probe
from tidelog.shared.model.compute.security_context import Identity
from tidelog.shared.model.compute.volumes import Volume

_NEEDS_DOCKER = "cannot be honoured for a process. Give the container an image, or remove this"


class Pod(Body):
    spec: PodSpec

    def to_spec(self) -> TemplateSpec:
        return TemplateSpec(PodTemplate(self.spec))

    @classmethod
    def from_spec(cls, spec: TemplateSpec) -> Self:
        return cls(spec.template.spec)


def _every_container(pod: PodSpec, at: Place) -> Iterator[tuple[Container, Place]]:
    for field, group in (("initContainers", pod.init_containers), ("containers", pod.containers)):
        for index, container in enumerate(group):
            yield container, at[field][index]


def _handlers(container: Container, at: Place) -> Iterator[tuple[Probe | Hook, Place]]:
    for handler, place in (
        (container.startup_probe, at["startupProbe"]),
        (container.readiness_probe, at["readinessProbe"]),
        (container.liveness_probe, at["livenessProbe"]),
        (container.lifecycle.pre_stop if container.lifecycle else None, at["lifecycle"]["preStop"]),
    ):
        if handler:
            yield handler, place


def _finish_pod(pod: PodSpec, at: Place) -> PodSpec:
    _check_pod(pod, at)
    check_container_names(pod, at)
    account = at["serviceAccountName"] if at["serviceAccountName"].given else at["serviceAccount"]
    if reads_account_name(pod):
        return replace(pod, service_account_name=account.text)
    if account.text not in {"", "default"}:
        account.warn("is ignored: there are no service accounts. Remove it to silence this")
    return replace(pod, service_account_name="")


def _check_pod(pod: PodSpec, at: Place) -> None:
    if not pod.containers:
        at["containers"].error("is empty. Add a container")
        raise AlreadyReported
    unique(at["volumes"], [volume.name for volume in pod.volumes], "name")
    by_name = {volume.name: volume for volume in pod.volumes}
    names = set()
    for container, place in _every_container(pod, at):
        if container.name in names:
            place["name"].error(f"{quote(container.name)} is used twice. Give each its own")
        names.add(container.name)
        if bool(container.image) != (pod.driver == "docker"):
            place["image"].error(
                "a pod runs in Docker or as processes. Give every container an image, or none"
            )
        _check_ports(container, place)
        _check_mounts(container, place, by_name)
        if container.image:
            _check_docker_container(container, place)
        elif container.command:
            _check_process(container, place, by_name)
    _check_sidecars(pod, at)
    if pod.driver == "process" and pod.containers[0].command:
        _check_process_security(pod.security_context, at["securityContext"])
        _check_shared_directory(pod, at)


def _check_sidecars(pod: PodSpec, at: Place) -> None:
    for index, container in enumerate(pod.init_containers):
        for _, place in _handlers(container, at["initContainers"][index]):
            if not container.is_sidecar:
                place.error(
                    "is not for an init container, which just runs to its end. "
                    "Remove it, or make this a sidecar with restartPolicy: Always"
                )
    for index, container in enumerate(pod.containers):
        if container.restart_policy:
            at["containers"][index]["restartPolicy"].error(
                "is not supported here. Use the pod's, or move a sidecar to initContainers"
            )


def _check_ports(container: Container, at: Place) -> None:
    for handler, place in _handlers(container, at):
        action = handler.endpoint if isinstance(handler, Probe) else handler.http_get
        if action is None:
            continue
        field = next((name for name in ("httpGet", "grpc") if place[name].given), "tcpSocket")
        if isinstance(action.port, str):
            if all(port.name != action.port for port in container.ports):
                place[field]["port"].error(
                    f"the container has no port named {action.port}. Add it to its ports"
                )
        elif container.image or action.host:
            continue
        elif all(port.container_port != action.port for port in container.ports):
            place[field]["port"].error(
                f"{action.port} is not one of the container's ports. A process listens on a port "
                "that Tidelog picks for each containerPort, so add it there"
            )


def _check_mounts(container: Container, at: Place, by_name: dict[str, Volume]) -> None:
    for index, mount in enumerate(container.volume_mounts):
        if mount.name not in by_name:
            hint = suggest(mount.name, by_name, "Add it to the pod's volumes")
            at["volumeMounts"][index]["name"].error(
                f"there is no volume {quote(mount.name)}. {hint}"
            )


def _check_docker_container(container: Container, at: Place) -> None:
    if container.working_dir and not container.working_dir.startswith("/"):
        at["workingDir"].error("is relative. In Docker, write the whole path, from /")
    for index, mount in enumerate(container.volume_mounts):
        path = PurePosixPath(mount.mount_path)
        if not path.name:
            at["volumeMounts"][index]["mountPath"].error(
                f"{quote(mount.mount_path)} cannot be mounted in Docker. "
                "Write an absolute path, such as /data"
            )


def _check_process(container: Container, at: Place, by_name: dict[str, Volume]) -> None:
    for index, mount in enumerate(container.volume_mounts):
        place, path = at["volumeMounts"][index], PurePosixPath(mount.mount_path)
        if path.is_absolute() or not path.name:
            place["mountPath"].error(
                f"a process cannot have a mount at {quote(mount.mount_path)}. Write a relative "
                "path, such as data: it appears in the pod's own directory, $(POD_DIR)"
            )
        volume = by_name.get(mount.name)
        if mount.read_only and volume and (volume.host_path or volume.empty_dir):
            place["readOnly"].error(_NEEDS_DOCKER)
        claim = volume.persistent_volume_claim if volume else None
        if claim and (mount.read_only or claim.read_only):
            place.error(f"is a read-only claim, which {_NEEDS_DOCKER}")
    words = (*container.command, *container.args, *(variable.value for variable in container.env))
    elsewhere = container.working_dir.startswith("/") and container.volume_mounts
    if elsewhere and not any("POD_DIR" in word for word in words):
        at["workingDir"].warn("is not where the mounts appear. Reach them through $(POD_DIR)")
    if "cpu" in container.resources.limits:
        at["resources"]["limits"]["cpu"].warn(
            "is not enforced on a process. Give the container an image, or use requests"
        )
    _check_process_security(container.security_context, at["securityContext"])


def _check_shared_directory(pod: PodSpec, at: Place) -> None:
    """Refuse nested mounts. A process's mounts are symlinks, so one would write into the other."""
    mounts = [
        (
            PurePosixPath(mount.mount_path),
            (mount.name, mount.sub_path),
            place["volumeMounts"][index],
        )
        for container, place in _every_container(pod, at)
        for index, mount in enumerate(container.volume_mounts)
    ]
    mounts.sort(key=lambda mount: mount[0].parts)
    for (outer, source, first), (path, other_source, place) in pairwise(mounts):
        if outer.name and path.is_relative_to(outer) and (path, other_source) != (outer, source):
            place["mountPath"].error(
                f"overlaps the mount on line {first.node.line}, and a pod's processes share "
                "one directory. Give each volume a path of its own"
            )


def _check_process_security(context: Identity | None, at: Place) -> None:
    if context is None:
        return
    defaults = write(type(context)()) | {
        "seccompProfile": {"type": "Unconfined"},
        "capabilities": {},
    }
    for field, value in write(context).items():
        if field != "runAsNonRoot" and value != defaults.get(field):
            at[field].error(_NEEDS_DOCKER)


def _pull_secrets(at: Place) -> tuple[NameRef, ...]:
    """Charts leave an entry with no name where there is no secret, and Kubernetes skips it."""

    def reader(place: Place) -> NameRef | None:
        is_blank = set(entries(place)) <= {"name"} and not place["name"].node.value
        return None if is_blank else read_struct(NameRef, place)

    return tuple(each for each in list_of(reader)(at) if each)


def _check_runtime_class(at: Place) -> None:
    """Any name but those of the usual runtimes may stand for a sandbox."""
    if text(at) in {"crun", "nvidia", "runc"}:
        at.warn("is ignored: pods run in Docker's default runtime. Remove it to silence this")
    elif at.text:
        raise ValueError(
            "is not supported. Remove it only if the pod is safe in Docker's usual runtime"
        )


def _check_annotations(pod: Pod | PodTemplate, at: Place) -> None:
    annotations = at["metadata"]["annotations"]
    for key in (USER, RESTART):
        if annotations[key].given and isinstance(pod, Pod):
            annotations[key].error("is for the pod template of a workload. Remove it")
    if annotations[RESTART].given and annotations[RESTART].text not in {"no", "on-failure"}:
        annotations[RESTART].error('must be "no" or on-failure')
    if annotations[USER].given and pod.spec.driver == "process":
        annotations[USER].error(_NEEDS_DOCKER)
    network = annotations[DOCKER_NETWORK]
    if network.given and pod.spec.driver == "process":
        network.warn("is ignored: a process is on its host's network. Remove it to silence this")


rules(Pod, finish=_check_annotations)
rules(PodTemplate, finish=_check_annotations, internal=("pins",))
rules(
    PodSpec,
    {
        "nodeSelector": labels,
        "volumes": without_service_account_token(Volume),
        "imagePullSecrets": _pull_secrets,
        "hostname": or_empty(dns_label),
        "subdomain": or_empty(dns_label),
    },
    # No host has a taint, so every pod tolerates every host.
    others=dropped("tolerations")
    | {"runtimeClassName": _check_runtime_class}
    | refused("hostUsers", "Remove it only if the pod is safe with no user namespace", unless=True)
    | dropped("serviceAccount")  # The older name of serviceAccountName.
    | ignored("automountServiceAccountToken", "there are no service accounts", unless=False)
    | ignored(
        "affinity topologySpreadConstraints", "only nodeName and nodeSelector affect placement"
    )
    | ignored("schedulerName", "Tidelog places every pod", unless="default-scheduler")
    | ignored("schedulingGates workloadRef schedulingGroup", "a pod is placed at once")
    | ignored("priority priorityClassName", "pods have no priority", unless=0)
    | ignored("preemptionPolicy", "no pod is preempted", unless="PreemptLowerPriority")
    | ignored("overhead resources resourceClaims", "only containers' resources are counted")
    | ignored(
        "hostNetwork hostPID hostIPC shareProcessNamespace",
        "a container in Docker keeps its own namespaces",
        unless=False,
    )
    | ignored("dnsPolicy", "a Docker pod always resolves Services first", unless="ClusterFirst")
    | ignored("dnsConfig hostAliases", "names resolve as on the host, or in Docker")
    | ignored(
        "hostnameOverride setHostnameAsFQDN",
        "a pod's host name is its name, or its `hostname`",
        unless=False,
    )
    | dropped("enableServiceLinks")
    | ignored("activeDeadlineSeconds", "a pod runs until it ends or is stopped")
    | ignored("readinessGates", "only probes decide whether a pod is ready")
    | ignored("evictionResponders", "nothing is asked before a pod is stopped")
    | ignored("ephemeralContainers", "they are not run")
    | ignored("os", "a pod runs on any host that its nodeSelector allows"),
    finish=_finish_pod,
)
