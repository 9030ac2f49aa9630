"""Pod, with Kubernetes' phases, reasons and conditions."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from tidelog.services.gateway.views.page import Page, condition_table, field, optional
from tidelog.services.gateway.views.pod_template import container_lines, placement_lines
from tidelog.services.gateway.views.view import (
    Cells,
    Finding,
    Json,
    View,
    condition,
    without_blanks,
)
from tidelog.services.replay.history import History
from tidelog.shared.model.base import Resource
from tidelog.shared.model.common.formatting import age, duration, timestamp
from tidelog.shared.model.compute.pod import ContainerStatus, Exit, Pod
from tidelog.shared.model.compute.pod_template import RESTART, Container
from tidelog.shared.model.world import World

_REASONS_SHOWN = 5


class PodView(View[Pod]):
    def extra_metadata(self) -> Json:
        if not (stop := self.resource.stop):
            return {}
        return {
            "deletionTimestamp": timestamp(stop.asked + stop.grace),
            "deletionGracePeriodSeconds": int(stop.grace),
        }

    def live_spec(self) -> Json:
        return without_blanks({"nodeName": self.resource.host})

    @staticmethod
    def dependents(world: World, pod: Pod, /) -> Sequence[Resource]:
        host = world.host(pod.host) if pod.host else None
        return [host] if host else []

    def status(self) -> Json:
        return pod_status(self.world, self.resource)

    def row(self) -> tuple[Cells, Cells]:
        world, pod, now = self.world, self.resource, self.now
        total = len(pod.template.spec.long_running)
        restarts = str(pod.restarts)
        exits = [
            c.last_exit.time for c in pod.status.containers.values() if c.restarts and c.last_exit
        ]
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

    def page(self) -> Page:
        world, pod = self.world, self.resource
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
            *condition_table(status),
            *placement_lines(spec),
        ]

    def why_not(self, history: History) -> Iterator[Finding]:
        return unready_pod_findings(self.world, self.resource, [self.resource])


def is_lost(world: World, pod: Pod) -> bool:
    host = world.host(pod.host) if pod.host else None
    return bool(host and host.lost)


def is_ready(world: World, pod: Pod) -> bool:
    """A pod on a lost host is not ready, whatever that host last reported."""
    return pod.ready and not is_lost(world, pod)


def status_of(pod: Pod, container: Container) -> ContainerStatus:
    return pod.status.containers.get(container.name) or ContainerStatus()


def unscheduled(pod: Pod) -> str:
    """Why the pod is not scheduled, or the empty string if it is."""
    if pod.host:
        return ""
    if pod.unplaced:
        return pod.unplaced
    if pod.owner:
        return "pods start in batches (a slow start), and it waits for the batch before it"
    return "it waits for the group manager to place it"


def explanation(world: World, pod: Pod) -> str:
    """The MESSAGE column: why it is not ready, if anything is wrong."""
    if is_lost(world, pod):
        return f"its host {pod.host} is lost"
    waits = (
        f"container {name} is waiting: {status.waiting.message}"
        for name, status in pod.status.containers.items()
        # For a crash loop, the exit status below is more useful than the back-off.
        if status.waiting and status.waiting.reason != "CrashLoopBackOff"
    )
    crashes = (
        f"{name} {status.last_exit}"
        for name, status in pod.status.containers.items()
        if status.last_exit and _failure_reason(status)
    )
    return unscheduled(pod) or next(waits, pod.status.unready) or next(crashes, "")


def pod_summaries(world: World, pods: Iterable[Pod]) -> list[Json]:
    return [
        {"name": p.name, "status": summary(world, p), "ready": is_ready(world, p)} for p in pods
    ]


def summary(world: World, pod: Pod) -> str:
    """The STATUS column."""
    if is_lost(world, pod):
        return "Unknown"
    if pod.stop:
        return "Terminating"
    if not pod.host:
        return "Pending"
    spec = pod.template.spec
    if (done := _completed_init_containers(pod)) < len(spec.init_containers):
        reason = _failure_reason(status_of(pod, spec.init_containers[done]))
        return f"Init:{reason}" if reason else f"Init:{done}/{len(spec.init_containers)}"
    for container in spec.containers if pod.finished else spec.long_running:
        if reason := _failure_reason(status_of(pod, container)):
            return reason
    is_idle = not any(status.running for status in pod.status.containers.values())
    completed = RESTART in pod.template.metadata.annotations and pod.ready and is_idle
    by_phase = {"Pending": _creating_reason(pod), "Succeeded": "Completed", "Failed": "Error"}
    return by_phase.get(pod.status.phase, "Completed" if completed else "Running")


def _creating_reason(pod: Pod) -> str:
    return "PodInitializing" if pod.template.spec.init_containers else "ContainerCreating"


def _completed_init_containers(pod: Pod) -> int:
    """How many init containers have completed. A sidecar counts once the next has had its turn."""
    spec = pod.template.spec
    containers = spec.init_containers
    for done, container in enumerate(containers):
        status = status_of(pod, container)
        if container.is_sidecar:
            later = (*containers[done + 1 :], *spec.containers)
            if not any(each.name in pod.status.containers for each in later):
                return done
        elif status.running or not status.last_exit or status.last_exit.reason != "Completed":
            return done
    return len(containers)


def _failure_reason(status: ContainerStatus) -> str:
    if status.running:
        return ""
    ended = status.last_exit.reason if status.last_exit else ""
    # Show these two instead of CrashLoopBackOff, because the pod's logs never mention them.
    hidden = ended in {"OOMKilled", "StartError"}
    if status.waiting and not (hidden and status.waiting.reason == "CrashLoopBackOff"):
        return status.waiting.reason
    return "" if ended == "Completed" else ended


def pod_status(world: World, pod: Pod) -> Json:
    spec, lost, ready = pod.template.spec, is_lost(world, pod), is_ready(world, pod)
    first = status_of(pod, spec.containers[0])
    unready = f"its host {pod.host} is lost" if lost else pod.status.unready
    unplaced = "Unschedulable" if pod.unplaced else ""
    return without_blanks(
        {
            "phase": "Unknown" if lost else pod.status.phase,
            "reason": summary(world, pod),
            "message": explanation(world, pod),
            "ready": ready,
            "address": pod.status.address,
            **_ips(world, pod),
            "ports": {str(inner): outer for inner, outer in pod.status.ports.items()},
            "pid": first.pid,
            "containerID": first.container_id,
            "startTime": pod.started and timestamp(pod.started),
            "zone": pod.zone,
            "protectedFromScaleIn": pod.protected,
            "healthStatus": "Unhealthy" if pod.unhealthy else "Healthy",
            "conditions": [
                condition("PodScheduled", bool(pod.host), unplaced, unscheduled(pod)),
                condition(
                    "Initialized", _completed_init_containers(pod) == len(spec.init_containers)
                ),
                condition("ContainersReady", ready),
                condition("Ready", ready, message=unready),
            ],
            "initContainerStatuses": [
                _container_status(
                    pod,
                    container,
                    ready=ready
                    if container.is_sidecar
                    else index < _completed_init_containers(pod),
                )
                for index, container in enumerate(spec.init_containers)
            ],
            "containerStatuses": [
                _container_status(pod, container, ready=ready) for container in spec.containers
            ],
        }
    )


def _ips(world: World, pod: Pod) -> Json:
    """The same as a `fieldRef` gives the pod. A process has its host's address."""
    if not (host := world.host(pod.host) if pod.host else None):
        return {}
    is_process = pod.template.spec.driver == "process"
    ips = without_blanks(
        {
            "hostIP": host.spec.address,
            "podIP": host.spec.address if is_process else pod.status.own_ip,
        }
    )
    return ips | {f"{name}s": [{"ip": ip}] for name, ip in ips.items()}


def _container_status(pod: Pod, container: Container, *, ready: bool) -> Json:
    status = status_of(pod, container)
    last = {"terminated": _terminated(status.last_exit)} if status.last_exit else {}
    state: Json
    if status.running:
        state = {"running": {"startedAt": timestamp(status.started or pod.created)}}
    elif status.waiting:
        state = {"waiting": {"reason": status.waiting.reason, "message": status.waiting.message}}
    elif last:
        state, last = last, {}
    else:
        state = {"waiting": {"reason": _creating_reason(pod)}}
    return without_blanks(
        {
            "name": container.name,
            "image": container.image,
            "ready": ready,
            "started": status.running,
            "restartCount": status.restarts,
            "pid": status.pid,
            "containerID": status.container_id,
            "state": state,
            "lastState": last,
        }
    )


def _terminated(end: Exit) -> Json:
    return without_blanks(
        {
            "reason": end.reason,
            "message": end.message,
            "exitCode": 128 + end.signal if end.code is None and end.signal else end.code,
            "signal": end.signal,
            "finishedAt": timestamp(end.time),
        }
    )


def unready_pod_findings(world: World, owner: Resource, pods: Sequence[Pod]) -> Iterator[Finding]:
    """A finding for each reason why pods are not ready, the most common first."""
    by_reason = defaultdict(list)
    for pod in pods:
        if pod.active and not is_ready(world, pod):
            status = pod_status(world, pod)
            waits = (each.waiting for each in pod.status.containers.values() if each.waiting)
            detail = next((wait.message for wait in waits), "") or status.get("message", "")
            state = "NotReady" if status["reason"] == "Running" else status["reason"]
            by_reason[state, detail.removesuffix(".")].append(pod)
    commonest = sorted(by_reason.items(), key=lambda item: -len(item[1]))
    for (state, detail), (first, *others) in commonest[:_REASONS_SHOWN]:
        if first is owner:
            subject = "Is"
        elif others:
            subject = f"{first.ref} and {len(others)} more are"
        else:
            subject = f"{first.ref} is"
        message = f"{subject} {state}: {detail}." if detail else f"{subject} {state}."
        yield Finding(owner, "PodsNotReady" if first.host else "PodsPending", message)
