"""Turns pods' CPU and memory usage into metric samples for alarms and autoscalers. No I/O."""

from collections import defaultdict
from collections.abc import Mapping

from tidelog.services.agent.driver import Usage
from tidelog.services.agent.store import Attempt
from tidelog.shared.messages.samples import (
    EC2_NAMESPACE,
    OWN_NAMESPACE,
    Sample,
    with_namespace,
    workload_dimensions,
)
from tidelog.shared.model.base import Instant, Labels, Uid
from tidelog.shared.model.compute.pod import Pod
from tidelog.shared.model.compute.pod_template import allowance
from tidelog.shared.model.workloads.group import Group
from tidelog.shared.model.world import World


def samples(world: World, usage: Mapping[Attempt, Usage], now: Instant) -> list[Sample]:
    by_pod: dict[Uid, list[Usage]] = defaultdict(list)
    for attempt, used in usage.items():
        by_pod[attempt.pod_dir.record.ref.uid].append(used)
    found: list[Sample] = []
    for uid, parts in by_pod.items():
        if pod := world.get(Pod, uid):
            total = Usage(sum(p.cores for p in parts), sum(p.memory_bytes for p in parts))
            found += pod_samples(world, pod, total, now)
    for attempt, used in usage.items():
        pod = world.get(Pod, attempt.pod_dir.record.ref.uid)
        if pod and len(pod.template.spec.long_running) > 1:
            found += _usage({"pod": pod.name, "container": attempt.container.name}, pod, used, now)
    return found


def _usage(dimensions: Labels, pod: Pod, used: Usage, now: Instant) -> list[Sample]:
    own = with_namespace(dimensions, pod.namespace)
    return [
        Sample("cpu", round(used.cores, 4), OWN_NAMESPACE, own, time=now),
        Sample("memory", used.memory_bytes, OWN_NAMESPACE, own, "Bytes", now),
    ]


def pod_samples(world: World, pod: Pod, used: Usage, now: Instant) -> list[Sample]:
    found = _usage({"pod": pod.name}, pod, used, now)
    if shared := workload_dimensions(world, pod):
        found += _usage(shared, pod, used, now)
    if (
        pod.owner
        and pod.owner.kind == "AutoScalingGroup"
        and _counts_toward_group_cpu(world, pod, now)
    ):
        group = with_namespace({"AutoScalingGroupName": pod.owner.name}, pod.namespace)
        percent = round(100 * used.cores / allowance(pod.template.spec.long_running, "cpu"), 2)
        found.append(Sample("CPUUtilization", percent, EC2_NAMESPACE, group, "Percent", now))
        if shared and (capacity := _memory_capacity(world, pod)):
            percent = round(100 * used.memory_bytes / capacity, 2)
            found.append(
                Sample("memory_utilization", percent, OWN_NAMESPACE, shared, "Percent", now)
            )
    return found


def _memory_capacity(world: World, pod: Pod) -> float:
    """The memory that counts as 100%: the limit, else the request, else the host's total."""
    if (declared := allowance(pod.template.spec.long_running, "memory")) > 1:
        return declared
    host = world.host(pod.host or "")
    return host.spec.memory_bytes if host else 0


def _counts_toward_group_cpu(world: World, pod: Pod, now: Instant) -> bool:
    """Whether the pod counts toward its group's CPUUtilization.

    A pod in warm-up counts only if the group has no warm pod.
    """
    group = pod.owner and world.get(Group, pod.owner.uid)
    changes = group.changes if group else ()

    def is_warm(each: Pod) -> bool:
        warming = any(change.is_warming(each.created, now) for change in changes)
        return each.status.was_ready and each.active and not warming

    if not (pod.status.was_ready and pod.active):
        return False
    return is_warm(pod) or not (group and any(map(is_warm, world.pods_of(group))))


def disk_sample(host: str, free_bytes: int, now: Instant) -> Sample:
    return Sample("disk_free", free_bytes, OWN_NAMESPACE, {"host": host}, "Bytes", now)
