"""A resource as `{apiVersion, kind, metadata, spec, status}`, in upstream's field names."""

from tidelog.services.gateway.views.kinds import alarm, analysis, autoscaler, scheduled_action
from tidelog.services.gateway.views.kinds import stack as stacks
from tidelog.services.gateway.views.kinds.pod import Json, condition, pod_status, without_blanks
from tidelog.services.gateway.views.kinds.service import service_annotations, service_status
from tidelog.services.gateway.views.kinds.workload import revision_annotations, workload_status
from tidelog.services.gateway.views.selection import labels_of
from tidelog.shared.manifests.kinds.table import to_manifest
from tidelog.shared.model.alarms.alarm import BaseAlarm
from tidelog.shared.model.analysis.run import AnalysisRun
from tidelog.shared.model.base import Instant, Labels, Resource
from tidelog.shared.model.common.formatting import timestamp
from tidelog.shared.model.compute.host import Host
from tidelog.shared.model.compute.pod import Pod
from tidelog.shared.model.config.resources import Namespace
from tidelog.shared.model.config.stack import Stack
from tidelog.shared.model.kinds import KINDS
from tidelog.shared.model.log import codec
from tidelog.shared.model.log.inputs import Document
from tidelog.shared.model.network.service import Service
from tidelog.shared.model.scaling.autoscaler import Autoscaler, Scaler
from tidelog.shared.model.scaling.policy import Policy
from tidelog.shared.model.scaling.scheduled_action import Schedule
from tidelog.shared.model.workloads.group import Workload
from tidelog.shared.model.world import World


def as_object(world: World, resource: Resource, now: Instant) -> Json:
    manifest = _manifest(resource)
    manifest["metadata"] = _metadata(resource)
    if live := _live_spec(resource):
        manifest["spec"] |= live
    manifest["status"] = _status(world, resource, now)
    if resource.faults:
        manifest["status"]["faults"] = codec.plain(resource.faults)
    return manifest


def annotations_of(resource: Resource) -> Labels:
    if isinstance(resource, Service):
        return resource.annotations | service_annotations(resource)
    kept = revision_annotations(resource) if isinstance(resource, Workload) else {}
    return resource.annotations | kept


def _manifest(resource: Resource) -> Json:
    if isinstance(resource, AnalysisRun):
        return analysis.manifest(resource)
    if isinstance(resource, Host):
        spec = {key: value for key, value in codec.plain(resource.spec).items() if key != "type"}
        version = KINDS[resource.kind].api_version
        return {"apiVersion": version, "kind": resource.kind, "metadata": {}, "spec": spec}
    return to_manifest(Document(resource.kind, resource.namespace, resource.name, resource.spec))


def _metadata(resource: Resource) -> Json:
    metadata = {
        "name": resource.name,
        "namespace": resource.namespace,
        "uid": resource.uid,
        "generation": resource.generation,
        "creationTimestamp": timestamp(resource.created),
        "labels": labels_of(resource),
        "annotations": annotations_of(resource),
    }
    if owner := resource.owner:
        reference = {"kind": owner.kind, "name": owner.name, "uid": owner.uid, "controller": True}
        metadata["ownerReferences"] = [{"apiVersion": KINDS[owner.kind].api_version, **reference}]
    if isinstance(resource, Pod) and (stop := resource.stop):
        metadata["deletionTimestamp"] = timestamp(stop.asked + stop.grace)
        metadata["deletionGracePeriodSeconds"] = int(stop.grace)
    return without_blanks(metadata)


def _live_spec(resource: Resource) -> Json:
    """What has been decided since the file was applied, where upstream keeps it in the spec."""
    match resource:
        case Workload(kind="AutoScalingGroup", requested_size=size):
            return {
                "desiredCapacity": size.desired,
                "minSize": size.minimum,
                "maxSize": size.maximum,
            }
        case Workload(requested_size=size):
            return {"replicas": size.desired}
        case Service():
            return without_blanks({"selector": resource.selector})
        case Policy():
            return {"policyType": resource.spec.policy_type}
        case Autoscaler(bounds=bounds):
            return {"minReplicas": bounds.minimum, "maxReplicas": bounds.maximum}
        case Pod(host=str(host)):
            return {"nodeName": host}
        case Host():
            return {"unschedulable": resource.cordoned}
        case _:
            return {}


def _status(world: World, resource: Resource, now: Instant) -> Json:
    match resource:
        case Pod():
            return pod_status(world, resource)
        case Workload():
            return workload_status(world, resource, now)
        case BaseAlarm():
            return alarm.status(resource)
        case Scaler():
            return autoscaler.status(world, resource, now)
        case Schedule():
            return scheduled_action.status(resource, now)
        case Host():
            return _host_status(world, resource)
        case AnalysisRun():
            return analysis.status(resource)
        case Service():
            return service_status(world, resource)
        case Stack():
            return stacks.status(world, resource)
        case Namespace():
            return {"phase": "Active"}
        case _:
            return {}


def _host_status(world: World, host: Host) -> Json:
    pods = world.pods_on(host.name)
    # Nobody can say when a pod on a lost host has stopped, so there is no waiting for that.
    leaving = (pod for pod in pods if (not host.lost if pod.stop else pod.active and pod.movable))
    return {
        "ready": not host.lost,
        "draining": host.draining,
        "pods": len(pods),
        "podsToMove": sorted(f"{pod.namespace}/{pod.name}" for pod in leaving if host.draining),
        "conditions": [condition("Ready", not host.lost, "HostLost" if host.lost else "")],
    }
