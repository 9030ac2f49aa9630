"""One container: its command, environment, resources and privileges."""

from pathlib import PurePosixPath

from msgspec.structs import replace

from tidelog.shared.analysis.arguments import PLACEHOLDER
from tidelog.shared.manifests.diagnostics import Place, quote, suggest
from tidelog.shared.manifests.kinds.config_map import data_key
from tidelog.shared.manifests.kinds.pod.downward_api import counted_resource, field_for_variable
from tidelog.shared.manifests.kinds.pod.probes import carried_ports
from tidelog.shared.manifests.kinds.pod.volumes import without_service_account_token
from tidelog.shared.manifests.metadata import dns_label, dns_name
from tidelog.shared.manifests.struct_reader import ignored, refused, rules
from tidelog.shared.manifests.values import (
    choice,
    list_of,
    map_of,
    matching,
    or_empty,
    text,
    unique,
)
from tidelog.shared.model.common.quantity import parse_quantity
from tidelog.shared.model.compute.env_vars import EnvFrom, EnvSource, EnvVar, KeyRef, NameRef
from tidelog.shared.model.compute.pod_template import IMAGE_PATTERN, Container, Resources
from tidelog.shared.model.compute.security_context import (
    Capabilities,
    Identity,
    PodSecurityContext,
    SeccompProfile,
    SecurityContext,
)
from tidelog.shared.model.compute.volumes import VolumeMount

_ENV_NAME = "printable ASCII, with no '='"
_ONLY_IF_SAFE = "Remove it only if the pod is safe without it"


def _check_one_of(at: Place, *sources: str) -> None:
    if sum(at[name].given for name in sources) != 1:
        at.error(f"needs exactly one source. Give it one of {', '.join(sources[:3])}")


def _check_variable(variable: EnvVar, at: Place) -> None:
    if variable.value and variable.value_from:
        at.error("has both value and valueFrom. Keep one")


rules(NameRef, {"name": dns_name})
rules(KeyRef, {"name": dns_name, "key": data_key})
rules(
    EnvSource,
    {"fieldRef": field_for_variable, "resourceFieldRef": counted_resource},
    others=ignored("fileKeyRef", "the variable will not be set"),
    finish=lambda _, at: _check_one_of(
        at, "configMapKeyRef", "secretKeyRef", "fieldRef", "resourceFieldRef", "fileKeyRef"
    ),
)
rules(EnvVar, {"name": matching(r"[ -<>-~]+", _ENV_NAME)}, finish=_check_variable)
rules(
    EnvFrom,
    {"prefix": matching(r"[ -<>-~]*", _ENV_NAME)},
    finish=lambda _, at: _check_one_of(at, "configMapRef", "secretRef"),
)


def _quantity(resource: str, at: Place) -> str:
    """The quantity as written, or "" for a resource that Tidelog does not count."""
    if not at.given:
        return ""
    if resource == "ephemeral-storage" or resource.startswith("hugepages-") or "/" in resource:
        at.warn("is ignored: only cpu and memory are counted. Remove it to silence this")
        return ""
    if resource not in {"cpu", "memory"}:
        hint = suggest(resource, ("cpu", "memory", "ephemeral-storage"), "Write cpu or memory", 0.6)
        raise ValueError(f"unknown resource. {hint}")
    # Truncated to keep the error short. No valid quantity is this long.
    if parse_quantity(text(at)[:80]) < 0:
        raise ValueError(f"{at.text} is negative. Write 0 or more")
    return at.text


def _quantities(at: Place) -> dict[str, str]:
    return {resource: amount for resource, amount in map_of(_quantity)(at).items() if amount}


def _check_resources(resources: Resources, at: Place) -> None:
    for resource, request in resources.requests.items():
        limit = resources.limits.get(resource)
        if limit and parse_quantity(request) > parse_quantity(limit):
            at["requests"][resource].error(f"{request} is above the limit of {limit}. Lower it")


rules(
    Resources,
    {"requests": _quantities, "limits": _quantities},
    others=ignored("claims", "Tidelog has no resource claims"),
    finish=_check_resources,
)


def _check_app_armor(at: Place) -> None:
    """Docker gives every container its default profile, on a host that has AppArmor."""
    if at["type"].text == "Unconfined":
        at.warn("is ignored: Docker's default profile applies. Remove it to silence this")
    elif at.node.value and at["type"].text != "RuntimeDefault":
        raise ValueError(f"is not supported, except as RuntimeDefault. {_ONLY_IF_SAFE}")


_capabilities = list_of(matching(r"\w+", "a capability, such as NET_ADMIN or ALL"))
rules(Capabilities, {"add": _capabilities, "drop": _capabilities})
rules(
    SeccompProfile,
    {"type": choice("RuntimeDefault", "Unconfined", unsupported=("Localhost",))},
    others=refused("localhostProfile", "Use the type RuntimeDefault, if that is strict enough"),
)
rules(
    Identity,
    others=refused("seLinuxOptions", _ONLY_IF_SAFE)
    | {"appArmorProfile": _check_app_armor}
    | ignored("windowsOptions", "pods do not run on Windows"),
)
rules(SecurityContext, others=ignored("procMount", "/proc stays masked", unless="Default"))
rules(
    PodSecurityContext,
    others=refused("supplementalGroupsPolicy", _ONLY_IF_SAFE, unless="Merge")
    | ignored("sysctls", "kernel settings are left alone")
    | ignored("fsGroupChangePolicy seLinuxChangePolicy", "it is for persistent volumes"),
)


def _image(at: Place) -> str:
    """That of an analysis's job may have arguments, and is checked once they have values."""
    if ".provider.job." in at.path and PLACEHOLDER.search(text(at)):
        return at.text
    return or_empty(matching(IMAGE_PATTERN, "an image, such as nginx:1.27"))(at)


def _with_absolute_mounts(container: Container, at: Place) -> Container:
    """As in Kubernetes, a relative mountPath starts at the root."""
    mounts = list(container.volume_mounts)
    for index, mount in enumerate(mounts):
        if not mount.mount_path.startswith("/"):
            mounts[index] = replace(mount, mount_path=str(PurePosixPath("/", mount.mount_path)))
            at["volumeMounts"][index]["mountPath"].warn(
                f"is mounted at {quote(mounts[index].mount_path)}. Write that to silence this"
            )
    return replace(container, volume_mounts=tuple(mounts))


def _finish_container(container: Container, at: Place) -> Container:
    if not container.image and not container.command:
        at.error("has nothing to run. Give it an image for Docker, or a command for a process")
    if container.command and not container.command[0]:
        at["command"][0].error("is empty. Name a program")
    if container.image:
        container = _with_absolute_mounts(container, at)
    unique(at["ports"], [port.name for port in container.ports], "name")
    paths = [str(PurePosixPath(mount.mount_path)) for mount in container.volume_mounts]
    unique(at["volumeMounts"], paths, "mountPath")
    for name in ("startup", "liveness"):
        probe = getattr(container, f"{name}_probe")
        if probe and probe.success_threshold != 1:
            at[f"{name}Probe"]["successThreshold"].error(f"must be 1 in a {name} probe. Remove it")
    if container.readiness_probe and container.readiness_probe.termination_grace_period_seconds:
        at["readinessProbe"]["terminationGracePeriodSeconds"].warn(
            "is ignored: a readiness probe stops nothing. Remove it to silence this"
        )
        probe = replace(container.readiness_probe, termination_grace_period_seconds=None)
        container = replace(container, readiness_probe=probe)
    # A variable whose source is ignored is left unset, which is not the same as empty.
    return replace(container, env=tuple(v for v in container.env if v.value_from != EnvSource()))


rules(
    Container,
    {
        "name": dns_label,
        "restartPolicy": choice("Always", unsupported=("OnFailure", "Never")),
        "ports": carried_ports,
        "volumeMounts": without_service_account_token(VolumeMount),
        "image": _image,
    },
    others=refused("restartPolicyRules", "Use the pod's restartPolicy")
    | refused("volumeDevices", "Mount a hostPath instead")
    | ignored("stdin stdinOnce tty", "a container has no terminal or input", unless=False)
    | ignored("resizePolicy", "a running container is never resized")
    | ignored("terminationMessagePath", "no such file is read", unless="/dev/termination-log")
    | ignored("terminationMessagePolicy", "no such message is kept", unless="File"),
    finish=_finish_container,
)
