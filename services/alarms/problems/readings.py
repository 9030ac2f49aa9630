"""The symptoms in what other services measure. No I/O. A missing measurement is inconclusive.

Readings are not in the world, so a problem keeps the message that it started with, however long it
lasts. Each message therefore gives its figures as those of the start.
"""

import shlex
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from tidelog.shared.config import ROUTER
from tidelog.shared.model.base import Ref, Uid
from tidelog.shared.model.common.formatting import count
from tidelog.shared.model.compute.host import Host
from tidelog.shared.model.network.service import Service
from tidelog.shared.model.problems.problem import Symptom, inconclusive
from tidelog.shared.model.scaling.autoscaler import Assessment, Scaler
from tidelog.shared.model.scaling.steps_and_reasons import Bounded, Unmeasured
from tidelog.shared.model.workloads.group import Workload
from tidelog.shared.model.world import World
from tidelog.shared.rules.problems.commands import command
from tidelog.shared.rules.problems.listing import subject_of

_FAILING_SHARE = 0.05
_MIN_FAILURES = 5
_MIN_FAILING_PERIODS = 3
_LOW_SHARE, _LOW_BYTES = 0.1, 20 * 2**30
_DISK_HYSTERESIS = 1.2

Periods = Sequence[Sequence[int]]
"""A Service's requests and failures in each ten seconds of the last minute, oldest first."""


def of_disk(host: Host, disk: Mapping[str, Any] | None) -> Symptom | None:
    if disk is None:
        return inconclusive("DiskFilling")
    free, size = disk["free"], disk["free"] + disk["used"]
    low = min(_LOW_SHARE * size, _LOW_BYTES)
    if free >= low:
        return inconclusive("DiskFilling") if free < low * _DISK_HYSTERESIS else None
    message = (
        f"The disk that holds {disk['path']} is nearly full. "
        f"When this began, it was at {1 - free / size:.0%}, with {free / 2**30:.1f} GiB left."
    )
    return Symptom(
        "DiskFilling", message, f"df -h {shlex.quote(disk['path'])}", f"host {host.name}"
    )


def of_requests(
    world: World, routers: Sequence[Mapping[str, Any]]
) -> Iterator[tuple[Ref, Symptom]]:
    """`routers` has the details of each router's health."""
    for details in routers:
        if (failures := details.get("failures")) is None:
            for problems in world.problems.values():
                if problem := problems.get("RequestsFailing"):
                    yield problem.resource, inconclusive("RequestsFailing")
            continue
        for uid, periods in failures.items():
            if (service := world.get(Service, uid)) and (
                found := _failing(world, service, periods)
            ):
                yield service.ref, found


def _failing(world: World, service: Service, periods: Periods) -> Symptom | None:
    requests, failed = map(sum, zip(*periods, strict=True))
    recent, recently_failed = map(sum, zip(*periods[-2:], strict=True))
    if recent >= 1 / _FAILING_SHARE and recently_failed < recent * _FAILING_SHARE / 2:
        return None
    lasting = sum(failures > 0 for _, failures in periods) >= _MIN_FAILING_PERIODS
    many = failed >= max(_MIN_FAILURES, requests * _FAILING_SHARE)
    is_explained = "NoReadyPods" in world.problems.get(service.uid, {})
    if is_explained or not (lasting and many and recently_failed):
        return inconclusive("RequestsFailing")
    message = f"When this began, {failed} of {count(requests, 'request')} failed within a minute."
    pod = next(iter(world.pods_behind(service)), None)
    # The problem may outlast the pod, so the command names its workload.
    workload = subject_of(world, pod) if pod else None
    suggestion = command("logs", workload) if workload else command("describe", service.ref)
    return Symptom("RequestsFailing", message, suggestion, ROUTER)


def of_scalers(
    world: World, scalers: Sequence[Scaler], assessments: Mapping[Uid, Assessment]
) -> Iterator[tuple[Ref, Symptom]]:
    for scaler in scalers:
        if not (target := world.find(Workload, scaler.namespace, scaler.spec.target)):
            continue
        if (assessment := assessments.get(scaler.uid)) is None:
            yield scaler.ref, inconclusive("MetricMissing")
            yield target.ref, inconclusive("AtMaximum")
            continue
        for step in assessment.steps:
            if isinstance(step, Unmeasured):
                yield scaler.ref, _unmeasured(world, scaler, target, step)
            elif isinstance(step, Bounded) and _is_capped(step, assessment, scaler):
                message = (
                    f"It is at its maximum. When this began, that was {count(step.size, 'pod')}, "
                    f"and {scaler.ref} asked for {assessment.recommendation}."
                )
                why = command("why", target.ref)
                yield target.ref, Symptom("AtMaximum", message, why, target.sized_by)


def _is_capped(step: Bounded, assessment: Assessment, scaler: Scaler) -> bool:
    wants_more = step.size == assessment.start < (assessment.recommendation or 0)
    return wants_more and not scaler.is_dry_run


def _unmeasured(world: World, scaler: Scaler, target: Workload, step: Unmeasured) -> Symptom:
    if step.metric.is_per_pod and not any(pod.ready for pod in world.pods_of(target)):
        return inconclusive("MetricMissing")  # It is the pods that are missing.
    message = f"{step.metric} cannot be measured. The reason, when this began: {step.problem}."
    return Symptom("MetricMissing", message, command("describe", scaler.ref), scaler.applied)
