"""A resource as a row of `get`. The CLI lines the rows up."""

from tidelog.services.gateway.views.kinds import (
    alarm,
    analysis,
    autoscaler,
    machine_image,
    metric_source,
    scheduled_action,
)
from tidelog.services.gateway.views.kinds import stack as stacks
from tidelog.services.gateway.views.kinds.pod import Json, explanation, is_ready, summary
from tidelog.services.gateway.views.kinds.rollout import rollout_cells
from tidelog.services.gateway.views.kinds.service import service_cells
from tidelog.services.gateway.views.kinds.workload import counts, updated
from tidelog.services.gateway.views.page import NONE
from tidelog.services.gateway.views.selection import labels_of
from tidelog.shared.model.alarms.alarm import BaseAlarm
from tidelog.shared.model.alarms.metric_source import MetricSource
from tidelog.shared.model.analysis.run import AnalysisRun, AnalysisTemplate
from tidelog.shared.model.base import Instant, Resource
from tidelog.shared.model.common.formatting import age
from tidelog.shared.model.compute.host import Host
from tidelog.shared.model.compute.machine_image import MachineImage
from tidelog.shared.model.compute.pod import Pod
from tidelog.shared.model.compute.pod_template import PodTemplate
from tidelog.shared.model.compute.template_lookup import template_of
from tidelog.shared.model.config.resources import ConfigMap, Namespace, Secret
from tidelog.shared.model.config.stack import Stack
from tidelog.shared.model.network.service import Service
from tidelog.shared.model.scaling.autoscaler import Scaler
from tidelog.shared.model.scaling.scheduled_action import Schedule
from tidelog.shared.model.workloads.deployment import Deployment
from tidelog.shared.model.workloads.group import Group, LaunchConfiguration
from tidelog.shared.model.world import World
from tidelog.shared.rules.rollout_state import Family

Cells = dict[str, object]


def as_row(world: World, resource: Resource, now: Instant) -> Json:
    """`cells` are its columns, in order, and `wide` those that `-o wide` adds."""
    cells, wide = _cells(world, resource, now)
    return {
        "kind": resource.kind,
        "namespace": resource.namespace,
        "name": resource.name,
        "uid": resource.uid,
        "labels": labels_of(resource),
        "cells": _as_text(cells | {"AGE": age(now - resource.created)}),
        "wide": _as_text(wide),
        "faults": list(map(str, resource.faults)),
    }


def _as_text(cells: Cells) -> dict[str, str]:
    return {title: NONE if cell in (None, "") else str(cell) for title, cell in cells.items()}


def _cells(world: World, resource: Resource, now: Instant) -> tuple[Cells, Cells]:
    match resource:
        case Pod():
            return _pod(world, resource, now)
        case Group() | Deployment():
            return _workload(world, resource, now)
        case BaseAlarm():
            return alarm.cells(resource)
        case Scaler():
            return autoscaler.cells(world, resource)
        case AnalysisRun() | AnalysisTemplate():
            return analysis.cells(resource)
        case Schedule():
            return scheduled_action.cells(resource, now)
        case MetricSource():
            return metric_source.cells(resource)
        case Stack():
            return stacks.cells(world, resource)
        case Host():
            return _host(world, resource)
        case Service():
            return service_cells(world, resource)
        case LaunchConfiguration() | MachineImage():
            users = ",".join(user.name for user in machine_image.users(world, resource))
            return {"USED-BY": users}, _containers(template_of(world, resource))
        case _:
            return _configuration(resource), {}


def _pod(world: World, pod: Pod, now: Instant) -> tuple[Cells, Cells]:
    total = len(pod.template.spec.containers)
    restarts = str(pod.restarts)
    exits = [c.last_exit.time for c in pod.status.containers.values() if c.restarts and c.last_exit]
    if exits:
        restarts += f" ({age(now - max(exits))} ago)"
    return {
        "READY": f"{total if is_ready(world, pod) else 0}/{total}",
        "STATUS": summary(world, pod),
        "RESTARTS": restarts,
    }, {
        "ADDRESS": pod.status.address,
        "NODE": pod.host,
        "ZONE": pod.zone,
        "MESSAGE": explanation(world, pod),
    }


def _workload(world: World, workload: Group | Deployment, now: Instant) -> tuple[Cells, Cells]:
    have, wide = counts(world, workload, now), _containers(template_of(world, workload))
    if isinstance(workload, Deployment):
        family = Family(world, workload, now)
        return {
            "READY": f"{have.ready}/{have.desired}",
            "UP-TO-DATE": updated(family),
            "AVAILABLE": have.available,
            **(rollout_cells(family) if workload.kind == "Rollout" else {}),
        }, wide | {"SELECTOR": workload.spec.selector}
    cells: Cells = {"DESIRED": have.desired, "CURRENT": have.current, "READY": have.ready}
    spec, size = workload.spec, workload.requested_size
    if workload.kind == "ReplicaSet":
        return cells, wide | {"SELECTOR": spec.selector}
    wide |= {"LAUNCH-CONFIGURATION": spec.launch_configuration, "ZONES": ",".join(spec.zones)}
    return cells | {"MIN": size.minimum, "MAX": size.maximum}, wide


def _containers(template: PodTemplate | None) -> Cells:
    containers = template.spec.containers if template else ()
    return {
        "CONTAINERS": ",".join(container.name for container in containers),
        "IMAGES": ",".join(container.image for container in containers if container.image),
    }


def _host(world: World, host: Host) -> tuple[Cells, Cells]:
    spec = host.spec
    return {
        "STATUS": host_state(host),
        "ZONE": spec.zone,
        "PODS": world.count_pods_on(host.name),
    }, {
        "ADDRESS": spec.address,
        "CPUS": f"{spec.cpus:g}",
        "MEMORY": memory(spec.memory_bytes),
        "DRIVERS": ",".join(spec.drivers),
    }


def _configuration(resource: Resource) -> Cells:
    match resource:
        case ConfigMap(spec=spec):
            return {"DATA": len(spec.data) + len(spec.binary_data)}
        case Secret():
            return {"TYPE": resource.spec.secret_type, "DATA": len(resource.spec.keys)}
        case Namespace():
            return {"STATUS": "Active"}
        case _:
            return {}


def host_state(host: Host) -> str:
    flags = {"SchedulingDisabled": host.cordoned, "Draining": host.draining}
    return ",".join(["NotReady" if host.lost else "Ready", *(f for f, on in flags.items() if on)])


def memory(size: float) -> str:
    return f"{size / 2**30:.1f}Gi" if size >= 2**30 else f"{size / 2**20:.0f}Mi"
