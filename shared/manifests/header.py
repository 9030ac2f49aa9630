"""Reads `apiVersion` and `kind`, and decides whether a resource is read, skipped or refused."""

from tidelog.shared.manifests.diagnostics import Place, nearest, quote
from tidelog.shared.manifests.kinds.table import BODIES, MANIFESTS
from tidelog.shared.manifests.skipped_kinds import consequence
from tidelog.shared.manifests.values import AlreadyReported, entries, read, text
from tidelog.shared.model.kinds import KINDS, Kind

# Kubernetes kinds that Tidelog skips. They must not be taken for misspellings of its own.
_OTHER_KINDS = """
    Binding ControllerRevision DaemonSet DeploymentConfig Endpoints Event
    Host LimitRange List Node PersistentVolume
    PodTemplate ReplicationController ResourceQuota
    ServiceAccount
"""
_OLD_INGRESS = ("extensions/v1beta1", "Ingress")


def read_kind(at: Place) -> Kind | None:
    """A resource's kind, or None for one that is skipped."""
    _check_header(at)
    name, version = read(at["kind"], text), read(at["apiVersion"], text)
    if (version, name, at["spec"]["type"].text) == ("v1", "Service", "ExternalName"):
        at["kind"].warn(
            "this ExternalName Service is skipped, so its name will not resolve. "
            "Give its clients the external name itself"
        )
        return None
    if manifest := MANIFESTS.get(name):
        field = manifest.target_field
        if field and is_skipped(target := at["spec"][field]):
            kind = quote(target["kind"].text)
            at["kind"].warn(f"this autoscaler is skipped: Tidelog has no {kind} for it to scale")
            return None
        if version in {KINDS[name].api_version, *manifest.older_versions}:
            if manifest.refusal:
                at["kind"].error(manifest.refusal)
                raise AlreadyReported
            return KINDS[name]
    if name in BODIES and not _is_third_party(version) and (version, name) != _OLD_INGRESS:
        right = KINDS[name].api_version
        at["apiVersion"].error(f"{quote(version)} has no {name} in Tidelog. Write {right}")
        raise AlreadyReported
    meant = _closest_kind(name)
    is_ours = not _is_third_party(version) or (
        meant in BODIES and KINDS[meant].api_version == version
    )
    if is_ours and meant not in {None, name}:
        at["kind"].error(f"{quote(name)} is not a known kind. Did you mean {meant}?")
        raise AlreadyReported
    has_pods = at["spec"]["template"]["spec"]["containers"].given
    lost = consequence(name, version, has_pod_template=has_pods)
    at["kind"].warn(
        f"{quote(name)} of {quote(version)} is skipped: Tidelog cannot apply that kind"
        + (f", so {lost}" if lost else ". Remove it to silence this")
    )
    return None


def _check_header(at: Place) -> None:
    keys = entries(at)
    missing = [field for field in ("apiVersion", "kind") if not at[field].given]
    if "resources" in keys and len(missing) == 2:
        raise ValueError(
            "this is not a manifest. If it is a Heat template, add heat_template_version. "
            "If it is Kustomize's, render it first"
        )
    for field in missing:
        if (near := nearest(field, keys, 0.75)) and near != field:
            at[near].error(f"unknown field. Did you mean {field}?")
        else:
            at[field].error(
                "is required. Every resource needs one, as in `apiVersion: v1`, `kind: Pod`"
            )
    if missing:
        raise AlreadyReported


def is_skipped(reference: Place) -> bool:
    kind, version = reference["kind"].text, reference["apiVersion"].text
    return kind in _OTHER_KINDS.split() or (
        _is_third_party(version) and _closest_kind(kind) not in BODIES
    )


def _is_third_party(version: str) -> bool:
    """Whether the API group is another project's, as for a custom resource of any name."""
    group = version.partition("/")[0]
    return "/" in version and "." in group and not group.startswith(("tidelog.", "apps.k8s."))


def _closest_kind(name: str) -> str | None:
    for kind in KINDS.values():
        if name.lower() in {kind.plural, *kind.short_names} and name != "Node":
            return kind.name
    return nearest(name, [*BODIES, *_OTHER_KINDS.split()], 0.65 if len(name) < 5 else 0.8)
