"""A resource as a page of `describe`."""

from collections import Counter
from collections.abc import Sequence
from email.utils import formatdate

from msgspec.structs import astuple

from tidelog.services.gateway.views import tables
from tidelog.services.gateway.views.kinds import (
    alarm,
    analysis,
    autoscaler,
    machine_image,
    metric_source,
    rollout,
    scheduled_action,
)
from tidelog.services.gateway.views.kinds import stack as stacks
from tidelog.services.gateway.views.kinds import workload as workloads
from tidelog.services.gateway.views.kinds.pod import Json, pod_status, summary
from tidelog.services.gateway.views.kinds.pod_template import (
    container_lines,
    placement_lines,
    template_lines,
)
from tidelog.services.gateway.views.kinds.service import service_lines
from tidelog.services.gateway.views.objects import annotations_of
from tidelog.services.gateway.views.page import Page, field, listed, optional, pairs, section, table
from tidelog.services.gateway.views.selection import labels_of
from tidelog.services.replay.activities import Activity
from tidelog.services.replay.records import Note
from tidelog.shared.model.alarms.alarm import BaseAlarm
from tidelog.shared.model.alarms.metric_source import MetricSource
from tidelog.shared.model.analysis.run import AnalysisRun, AnalysisTemplate
from tidelog.shared.model.base import Instant, Resource
from tidelog.shared.model.common.formatting import age, duration
from tidelog.shared.model.compute.host import Host
from tidelog.shared.model.compute.machine_image import MachineImage
from tidelog.shared.model.compute.pod import Pod
from tidelog.shared.model.compute.template_lookup import template_of
from tidelog.shared.model.config.resources import ConfigMap, Namespace, Secret, Settings
from tidelog.shared.model.config.stack import Stack
from tidelog.shared.model.network.service import Service
from tidelog.shared.model.scaling.autoscaler import Scaler
from tidelog.shared.model.scaling.scheduled_action import Schedule
from tidelog.shared.model.workloads.deployment import Deployment
from tidelog.shared.model.workloads.group import Group, LaunchConfiguration
from tidelog.shared.model.workloads.strategies import RollingUpdate
from tidelog.shared.model.world import World
from tidelog.shared.rules.rollout_state import Family


def as_page(world: World, resource: Resource, now: Instant) -> Page:
    return [
        field("Name", resource.name),
        *optional("Namespace", resource.namespace),
        field("CreationTimestamp", _date(resource.created)),
        *pairs("Labels", labels_of(resource)),
        *pairs("Annotations", annotations_of(resource), ": "),
        *optional("Controlled By", resource.owner),
        *(field("Fault", fault) for fault in resource.faults),
        *_body(world, resource, now),
    ]


def event_lines(resource: Resource, notes: Sequence[Note], now: Instant) -> Page:
    rows = (
        (
            "Warning" if note.warning else "Normal",
            note.type,
            age(now - note.time),
            note.service,
            note.message if note.resource == resource.ref else f"{note.resource}: {note.message}",
        )
        for note in notes
    )
    return table("Events", ("Type", "Reason", "Age", "From", "Message"), rows)


def activity_lines(activities: Sequence[Activity]) -> Page:
    lines: Page = []
    for activity in activities:
        what = f"{activity.action} {activity.pod}".strip()
        lines.append([f"{activity.time}  {what}: {activity.status}"])
        lines += ([f"  {sentence}"] for sentence in activity.cause)
    return section("Activities", lines)


def _date(time: Instant) -> str:
    return formatdate(time).replace("-0000", "+0000")


def _body(world: World, resource: Resource, now: Instant) -> Page:
    match resource:
        case Pod():
            return _pod(world, resource)
        case Group() | Deployment():
            return _workload(world, resource, now)
        case BaseAlarm():
            return alarm.page(world, resource)
        case Scaler():
            return autoscaler.page(world, resource, now)
        case AnalysisRun() | AnalysisTemplate():
            return analysis.page(resource, now)
        case Schedule():
            return scheduled_action.page(resource, now)
        case MetricSource():
            return metric_source.page(resource)
        case Stack():
            return stacks.page(world, resource)
        case Host():
            return _host(world, resource, now)
        case Service():
            return service_lines(world, resource)
        case LaunchConfiguration() | MachineImage():
            return machine_image.page(world, resource)
        case _:
            return _configuration(resource)


def _pod(world: World, pod: Pod) -> Page:
    status, spec = pod_status(world, pod), pod.template.spec
    containers = (*status.get("initContainerStatuses", ()), *status["containerStatuses"])
    state = "Terminating" if pod.stop else status["phase"]
    return [
        field("Node", pod.host),
        *optional("Zone", pod.zone),
        field("Status", state),
        *optional("Reason", status["reason"] != state and status["reason"]),
        *optional("Message", status.get("message")),
        *optional("Termination Grace Period", pod.stop and duration(pod.stop.grace)),
        field("Address", pod.status.address),
        *optional(
            "Draining From" if pod.stop else "Attached To", ", ".join(map(str, pod.attachments))
        ),
        *optional("Protected From Scale-In", pod.protected),
        *optional("Health", pod.unhealthy and "Marked unhealthy"),
        *container_lines(spec, {container["name"]: container for container in containers}),
        *_conditions(status),
        *placement_lines(spec),
    ]


def _conditions(status: Json) -> Page:
    conditions = status.get("conditions", ())
    rows = [(each["type"], each["status"], each.get("reason", "")) for each in conditions]
    return table("Conditions", ("Type", "Status", "Reason"), rows) if rows else []


def _workload(world: World, workload: Group | Deployment, now: Instant) -> Page:
    status = workloads.workload_status(world, workload, now)
    template = template_of(world, workload)
    policies = map(autoscaler.mention, world.users(Scaler, workload))
    if isinstance(workload, Group):
        size, sets = _group(world, workload, now), []
    else:
        size, sets = _deployment(world, workload, now), _sets(world, workload, now)
    return [
        *optional("Selector", workload.spec.selector),
        *size,
        *optional("Held Back", workloads.held_back(world, workload)),
        *optional("Scaling Policies", ", ".join(policies)),
        *scheduled_action.on(world, workload, now),
        *optional("Cooldown Ends", (ends := workload.cools_until(now)) and _date(ends)),
        *(template_lines(template) if template else ()),
        *_conditions(status),
        *sets,
    ]


def _group(world: World, group: Group, now: Instant) -> Page:
    have, pods = workloads.counts(world, group, now), world.pods_of(group)
    phases = Counter(pod.status.phase for pod in pods)
    lines = [
        field("Replicas", f"{have.current} current / {have.desired} desired"),
        field(
            "Pods Status",
            f"{phases['Running']} Running / {phases['Pending']} Waiting / "
            f"{phases['Succeeded']} Succeeded / {phases['Failed']} Failed",
        ),
    ]
    if group.kind == "ReplicaSet":
        return lines
    spec, size, check = group.spec, group.requested_size, group.spec.health_check
    judged = (
        check and f"{'readiness' if check.readiness else 'exit'}, after {duration(check.grace)}"
    )
    return [
        *lines,
        field("Min Size", size.minimum),
        field("Max Size", size.maximum),
        field("Launch Configuration", spec.launch_configuration),
        field("Availability Zones", ", ".join(spec.zones)),
        field("Default Cooldown", duration(spec.default_cooldown)),
        field("Health Check", judged),
        field("Termination Policies", ", ".join(spec.termination_policies)),
        field("Suspended Processes", ", ".join(spec.suspended)),
        field("Protects New Pods", spec.protects_new_pods),
    ]


def _deployment(world: World, deployment: Deployment, now: Instant) -> Page:
    have, family = workloads.counts(world, deployment, now), Family(world, deployment, now)
    rolling = family.strategy if isinstance(family.strategy, RollingUpdate) else None
    return [
        field(
            "Replicas",
            f"{have.desired} desired | {workloads.updated(family)} updated | "
            f"{have.current} total | {have.available} available | {have.unavailable} unavailable",
        ),
        field("StrategyType", rollout.strategy_name(family)),
        field("MinReadySeconds", deployment.spec.min_ready_seconds),
        *optional(
            "RollingUpdateStrategy",
            rolling and f"{rolling.max_unavailable} max unavailable, {rolling.max_surge} max surge",
        ),
        *rollout.rollout_lines(family),
    ]


def _sets(world: World, deployment: Deployment, now: Instant) -> Page:
    def words(group: Group) -> str:
        have = workloads.counts(world, group, now)
        return f"{group.name} ({have.current}/{have.desired} replicas created)"

    wanted = Family(world, deployment, now).wanted
    newest = wanted.group if wanted else None
    older = (group for group in world.children(Group, deployment.uid) if group is not newest)
    return [
        field("OldReplicaSets", ", ".join(map(words, older))),
        field("NewReplicaSet", newest and words(newest)),
    ]


def _host(world: World, host: Host, now: Instant) -> Page:
    spec, pods = host.spec, world.pods_on(host.name)
    running = [pod.template.spec for pod in pods if not pod.finished]
    cpus, memory = (float(sum(s.request(name) for s in running)) for name in ("cpu", "memory"))
    rows = ((p.namespace, p.name, summary(world, p), age(now - p.created)) for p in pods)
    return [
        field("Status", tables.host_state(host)),
        field("Address", spec.address),
        field("Zone", spec.zone),
        field("Drivers", ", ".join(spec.drivers)),
        field("CPU", f"{cpus:g} requested of {spec.cpus:g}"),
        field("Memory", f"{tables.memory(memory)} requested of {tables.memory(spec.memory_bytes)}"),
        *table("Pods", ("Namespace", "Name", "Status", "Age"), rows),
    ]


def _configuration(resource: Resource) -> Page:
    match resource:
        case ConfigMap(spec=spec):
            data: Page = []
            for key, text in sorted(spec.data.items()):
                data += listed(key, text.splitlines() or ['""'])
            data += (field(key, f"{len(raw)} bytes") for key, raw in spec.binary_data.items())
            return section("Data", data)
        case Secret():
            return [field("Type", resource.spec.secret_type), *listed("Keys", resource.spec.keys)]
        case Settings():
            names = zip(resource.spec.__struct_encode_fields__, astuple(resource.spec), strict=True)
            return section("Settings", [field(name, value) for name, value in names])
        case Namespace():
            return [field("Status", "Active")]
        case _:
            return []
