"""`fieldRef` and `resourceFieldRef`, in a variable or in a volume's file."""

import re
from collections.abc import Iterator

from tidelog.shared.manifests.diagnostics import Place, quote, suggest
from tidelog.shared.manifests.metadata import dns_label
from tidelog.shared.manifests.struct_reader import dropped, read_struct, rules
from tidelog.shared.manifests.values import choice, items_if_list, or_empty, text
from tidelog.shared.model.compute.env_vars import FieldRef, ResourceFieldRef
from tidelog.shared.model.compute.pod_template import PodSpec

ACCOUNT_FIELD = "spec.serviceAccountName"
_ANYWHERE = (
    "metadata.name",
    "metadata.namespace",
    "metadata.uid",
    "metadata.labels['KEY']",
    "metadata.annotations['KEY']",
)
_ONLY_IN_FILES = ("metadata.labels", "metadata.annotations")
_ONLY_IN_VARIABLES = (
    "spec.nodeName",
    ACCOUNT_FIELD,
    "status.podIP",
    "status.podIPs",
    "status.hostIP",
    "status.hostIPs",
)
_RESOURCES = ("limits.cpu", "limits.memory", "requests.cpu", "requests.memory")
_MEMORY_DIVISORS = ("1", *(f"1{unit}" for unit in "kMGTPE"), *(f"1{unit}i" for unit in "KMGTPE"))


def _field_path(at: Place) -> str:
    if re.fullmatch(r"metadata\.(?:labels|annotations)\['[-./\w]+'\]", text(at), re.ASCII):
        return at.text
    return choice(*_ANYWHERE, *_ONLY_IN_VARIABLES, *_ONLY_IN_FILES)(at)


def field_for_variable(at: Place) -> FieldRef:
    ref = read_struct(FieldRef, at)
    if (path := ref.field_path) in _ONLY_IN_FILES:
        at["fieldPath"].error(f"is only for a downwardAPI volume. Name one key: {path}['KEY']")
    return ref


def field_for_file(at: Place) -> FieldRef:
    ref = read_struct(FieldRef, at)
    if ref.field_path in _ONLY_IN_VARIABLES:
        at["fieldPath"].error("cannot be a file, in Kubernetes either. Put it in env")
    return ref


def counted_resource(at: Place) -> ResourceFieldRef | None:
    """None for a resource that Kubernetes has and Tidelog does not count."""
    if re.fullmatch(
        r"(?:limits|requests)\.(?:ephemeral-storage|hugepages-.+)", at["resource"].text
    ):
        at.warn("is ignored: only cpu and memory are counted, so it will not be set")
        return None
    return read_struct(ResourceFieldRef, at)


def _check_divisor(ref: ResourceFieldRef, at: Place) -> None:
    allowed = ("1", "1m") if ref.resource.endswith("cpu") else _MEMORY_DIVISORS
    if ref.divisor not in {"0", *allowed}:  # A server writes 0 where none was given.
        at["divisor"].error(
            f"{quote(ref.divisor)} is not a unit. Write one of {', '.join(allowed)}"
        )


rules(FieldRef, {"fieldPath": _field_path}, others=dropped("apiVersion"))
rules(
    ResourceFieldRef,
    {"resource": choice(*_RESOURCES), "containerName": or_empty(dns_label)},
    finish=_check_divisor,
)


def check_container_names(pod: PodSpec, at: Place) -> None:
    names = [container.name for container in pod.all_containers]
    for place in _resource_refs(at):
        name = place["containerName"]
        if name.text and name.text not in names:
            hint = suggest(name.text, names, f"Write one of {', '.join(names)}")
            name.error(f"there is no container {quote(name.text)}. {hint}")


def _resource_refs(pod: Place) -> Iterator[Place]:
    for container in (*items_if_list(pod["initContainers"]), *items_if_list(pod["containers"])):
        yield from (
            each["valueFrom"]["resourceFieldRef"] for each in items_if_list(container["env"])
        )
    for volume in items_if_list(pod["volumes"]):
        for source in (volume, *items_if_list(volume["projected"]["sources"])):
            yield from (
                each["resourceFieldRef"] for each in items_if_list(source["downwardAPI"]["items"])
            )


def reads_account_name(pod: PodSpec) -> bool:
    return any(
        variable.value_from and variable.value_from.field_ref == FieldRef(ACCOUNT_FIELD)
        for container in pod.all_containers
        for variable in container.env
    )
