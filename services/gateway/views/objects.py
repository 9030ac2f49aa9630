"""A resource as `{apiVersion, kind, metadata, spec, status}`, in upstream's field names."""

from tidelog.services.gateway.views.kinds.table import view_of
from tidelog.services.gateway.views.outdated_config import outdated_pods
from tidelog.services.gateway.views.pins import pinned_status
from tidelog.services.gateway.views.view import Json, View, without_blanks
from tidelog.shared.model.base import Instant, Resource
from tidelog.shared.model.common.formatting import timestamp
from tidelog.shared.model.kinds import KINDS
from tidelog.shared.model.log import codec
from tidelog.shared.model.world import World


def as_object(world: World, resource: Resource, now: Instant) -> Json:
    view = view_of(world, resource, now)
    manifest = view.manifest()
    manifest["metadata"] = _metadata(view)
    if live := view.live_spec():
        manifest["spec"] |= live
    manifest["status"] = view.status() | pinned_status(resource)
    if outdated := outdated_pods(world, resource):
        manifest["status"]["outdatedPods"] = sorted(
            pod for pods in outdated.values() for pod in pods
        )
    if resource.faults:
        manifest["status"]["faults"] = codec.plain(resource.faults)
    return manifest


def _metadata(view: View[Resource]) -> Json:
    resource = view.resource
    metadata = {
        "name": resource.name,
        "namespace": resource.namespace,
        "uid": resource.uid,
        "generation": resource.generation,
        "creationTimestamp": timestamp(resource.created),
        "labels": view.labels(resource),
        "annotations": view.annotations(),
    }
    if owner := resource.owner:
        reference = {"kind": owner.kind, "name": owner.name, "uid": owner.uid, "controller": True}
        metadata["ownerReferences"] = [{"apiVersion": KINDS[owner.kind].api_version, **reference}]
    return without_blanks(metadata | view.extra_metadata())
