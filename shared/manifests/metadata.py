"""What every resource has: a name, labels and annotations, and a body."""

from dataclasses import replace
from typing import Any, Self

from tidelog.shared.manifests.diagnostics import Place, quote
from tidelog.shared.manifests.struct_reader import dropped, ignored, rules
from tidelog.shared.manifests.values import choice, map_of, matching, text
from tidelog.shared.model.base import Labels, Value
from tidelog.shared.model.common.selector import Requirement, Selector, check_label
from tidelog.shared.model.compute.pod_template import PodMetadata
from tidelog.shared.model.document import AnySpec
from tidelog.shared.model.network.service import MANAGED_BY_ANNOTATION
from tidelog.shared.model.workloads.group import check_annotation

_LABEL = r"[a-z0-9](?:[-a-z0-9]*[a-z0-9])?"
_ENDS = "with a letter or digit at each end"
dns_label = matching(
    rf"(?=.{{1,63}}\Z){_LABEL}", f"at most 63 lower-case letters, digits or '-', {_ENDS}"
)
dns_name = matching(
    rf"(?=.{{1,253}}\Z){_LABEL}(?:\.{_LABEL})*",
    f"at most 253 lower-case letters, digits, '-' or '.', {_ENDS}",
)
tidelog_name = matching(
    r"[A-Za-z0-9](?:[-.\w]{0,251}[A-Za-z0-9])?",
    f"at most 253 letters, digits, '-', '_' or '.', {_ENDS}",
)

# Set by kubectl or a server, and dropped. The first copies the resource, Secret values included.
_SERVER_ANNOTATIONS = {
    "kubectl.kubernetes.io/last-applied-configuration",
    MANAGED_BY_ANNOTATION,
    "autoscaling.alpha.kubernetes.io/conditions",
    "autoscaling.alpha.kubernetes.io/current-metrics",
    "rollout.argoproj.io/revision",
    "deployment.kubernetes.io/revision",
    "deployment.kubernetes.io/revision-history",
    "deployment.kubernetes.io/desired-replicas",
    "deployment.kubernetes.io/max-replicas",
}
_SECURITY_PROFILE_ANNOTATIONS = (
    "container.apparmor.security.beta.kubernetes.io/",
    "container.seccomp.security.alpha.kubernetes.io/",
    "seccomp.security.alpha.kubernetes.io/",
)
_DOCKERS_PROFILE_OR_LESS = {"unconfined", "runtime/default", "docker/default"}
_MAX_ANNOTATION_BYTES = 256 * 2**10
_SERVER_FIELDS = dropped(
    "uid resourceVersion generation creationTimestamp deletionTimestamp selfLink managedFields "
    "deletionGracePeriodSeconds ownerReferences generateName clusterName"
)


def _check_label(key: str, value: str = "") -> None:
    # Truncated to keep the error short. A truncated key or value is still over its limit.
    check_label(key[:320], value[:80])


def _label(key: str, at: Place) -> str:
    value = text(at) if at.given else ""
    _check_label(key, value)
    return value


def _annotation(key: str, at: Place) -> str:
    _check_label(key.lower())
    if key.startswith(_SECURITY_PROFILE_ANNOTATIONS) and at.text not in _DOCKERS_PROFILE_OR_LESS:
        raise ValueError("is not supported. Remove it only if the pod is safe without the profile")
    check_annotation(key, at.text)
    return text(at) if at.given else ""


labels = map_of(_label)


def _annotations(at: Place) -> Labels:
    given = map_of(_annotation)(at)
    kept = {key: value for key, value in given.items() if key not in _SERVER_ANNOTATIONS}
    if sum(len(key) + len(value.encode()) for key, value in kept.items()) > _MAX_ANNOTATION_BYTES:
        raise ValueError("are over the limit of 256 KiB. Move the large ones to a ConfigMap")
    return kept


def with_generated_name(at: Place) -> Place:
    """With no name, `generateName` gives one, with no suffix, so that an apply can be repeated."""
    prefix, fields = at["generateName"], at.node.value
    if at["name"].given or not prefix.text or not isinstance(fields, dict):
        return at
    name = prefix.with_value(prefix.text.rstrip("-."))
    prefix.warn(f"gets no random suffix, so the name is {quote(name.text)}. Write that as name")
    return replace(at, node=replace(at.node, value=fields | {"name": name.node}))


class Metadata(Value):
    name: str
    namespace: str = ""
    labels: Labels = {}
    annotations: Labels = {}


rules(
    Metadata,
    {"labels": labels, "annotations": _annotations},
    others=_SERVER_FIELDS | ignored("finalizers", "Tidelog has no finalizers"),
)
rules(
    PodMetadata,
    {"labels": labels, "annotations": _annotations},
    others=_SERVER_FIELDS
    | ignored("name namespace", "a pod takes these from its owner")
    | ignored("finalizers", "Tidelog has no finalizers"),
)


class Body(Value):
    """The base of each kind's manifest: every field but apiVersion, kind and metadata."""

    def to_spec(self) -> AnySpec:
        raise NotImplementedError

    @classmethod
    def from_spec(cls, spec: Any) -> Self:
        raise NotImplementedError

    def secret_values(self) -> dict[str, bytes] | None:
        """Values that go to the vault and must stay out of the log, if the kind has any."""
        return None


class SpecBody(Body):
    """The body of a kind whose `spec` is stored as it is written. A subclass gives its type."""

    spec: AnySpec

    def to_spec(self) -> AnySpec:
        return self.spec

    @classmethod
    def from_spec(cls, spec: AnySpec) -> Self:
        return cls(spec)


rules(Body, others=dropped("apiVersion kind metadata status"))


def _check_requirement(requirement: Requirement, at: Place) -> None:
    for value in requirement.values or ("",):
        _check_label(requirement.key, value)
    if requirement.operator in {"In", "NotIn"} and not requirement.values:
        at["values"].error(f"{requirement.operator} needs at least one value. Add one")
    if requirement.operator in {"Exists", "DoesNotExist"} and requirement.values:
        at["values"].error(f"{requirement.operator} takes no values. Remove them")


def _check_selector(selector: Selector, _: Place) -> None:
    if selector == Selector():
        raise ValueError("is empty, and would select every pod. Give it matchLabels")


rules(
    Requirement,
    {"operator": choice("In", "NotIn", "Exists", "DoesNotExist", unsupported=("Gt", "Lt"))},
    finish=_check_requirement,
)
rules(Selector, {"matchLabels": labels}, finish=_check_selector)
