"""What pods use, as the samples that alarms and autoscalers read. No I/O."""

from collections import defaultdict
from collections.abc import Mapping

from tidelog.services.agent.driver import Usage
from tidelog.services.agent.store import Run
from tidelog.shared.messages.samples import (
    EC2_NAMESPACE,
    OWN_NAMESPACE,
    Sample,
    scoped,
    workload_dimensions,
)
from tidelog.shared.model.base import Instant, Labels, Uid
from tidelog.shared.model.compute.pod import Pod
from tidelog.shared.model.compute.pod_template import allowance
from tidelog.shared.model.workloads.group import Group
from tidelog.shared.model.world import World


def samples(world: World, usage: Mapping[Run, Usage], now: Instant) -> list[Sample]:
    by_pod: dict[Uid, list[Usage]] = defaultdict(list)
    for run, used in usage.items():
        by_pod[run.home.record.ref.uid].append(used)
    found = [
        sample
        for uid, parts in by_pod.items()
        if (pod := world.get(Pod, uid))
        for sample in pod_samples(
            world, pod, Usage(sum(p.cores for p in parts), sum(p.memory_bytes for p in parts)), now
        )
    ]
    for run, used in usage.items():
        pod = world.get(Pod, run.home.record.ref.uid)
        if pod and len(pod.template.spec.containers) > 1:
            found += _usage({"pod": pod.name, "container": run.container.name}, pod, used, now)
    return found


def _usage(dimensions: Labels, pod: Pod, used: Usage, now: Instant) -> list[Sample]:
    own = scoped(dimensions, pod.namespace)
    return [
        Sample("cpu", round(used.cores, 4), OWN_NAMESPACE, own, time=now),
        Sample("memory", used.memory_bytes, OWN_NAMESPACE, own, "Bytes", now),
    ]


def pod_samples(world: World, pod: Pod, used: Usage, now: Instant) -> list[Sample]:
    found = _usage({"pod": pod.name}, pod, used, now)
    if shared := workload_dimensions(world, pod):
        found += _usage(shared, pod, used, now)
    if pod.owner and pod.owner.kind == "AutoScalingGroup" and _counts(world, pod, now):
        group = scoped({"AutoScalingGroupName": pod.owner.name}, pod.namespace)
        percent = round(100 * used.cores / allowance(pod.template.spec.containers, "cpu"), 2)
        found.append(Sample("CPUUtilization", percent, EC2_NAMESPACE, group, "Percent", now))
        if shared and (whole := _memory_of(world, pod)):
            percent = round(100 * used.memory_bytes / whole, 2)
            found.append(
                Sample("memory_utilization", percent, OWN_NAMESPACE, shared, "Percent", now)
            )
    return found


def _memory_of(world: World, pod: Pod) -> float:
    """What counts as all of it: the limit, else the request, else what the host has."""
    own, host = allowance(pod.template.spec.containers, "memory"), world.host(pod.host or "")
    return own if own > 1 else host.spec.memory_bytes if host else 0


def _counts(world: World, pod: Pod, now: Instant) -> bool:
    """Toward its group's CPU. One in warm-up does not, unless there is no other to go by."""
    group = pod.owner and world.get(Group, pod.owner.uid)
    changes = group.changes if group else ()

    def is_warm(each: Pod) -> bool:
        warming = any(change.is_warming(each.created, now) for change in changes)
        return each.ready and each.active and not warming

    if not (pod.ready and pod.active):
        return False
    return is_warm(pod) or not (group and any(map(is_warm, world.pods_of(group))))


def disk_sample(host: str, free_bytes: int, now: Instant) -> Sample:
    return Sample("disk_free", free_bytes, OWN_NAMESPACE, {"host": host}, "Bytes", now)
