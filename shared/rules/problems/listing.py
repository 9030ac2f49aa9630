"""Lists what is wrong: the symptoms that the world shows, and the problems that the log holds.

A symptom belongs to a subject: the resource that a user applied, and not a pod or a ReplicaSet
that Tidelog made for it.
"""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

from msgspec.structs import replace

from tidelog.shared.model.alarms.alarm import Alarm
from tidelog.shared.model.alarms.composite import Composite
from tidelog.shared.model.base import Instant, Ref, Resource, Uid
from tidelog.shared.model.compute.host import Host
from tidelog.shared.model.compute.pod import Pod
from tidelog.shared.model.config.stack import Stack
from tidelog.shared.model.network.ingress import Ingress
from tidelog.shared.model.network.service import Service
from tidelog.shared.model.problems.problem import REASONS, Problem, Symptom, inconclusive
from tidelog.shared.model.workloads.cron_job import CronJob
from tidelog.shared.model.workloads.deployment import Deployment
from tidelog.shared.model.workloads.group import Group, Workload
from tidelog.shared.model.workloads.job import Job
from tidelog.shared.model.workloads.stateful_set import StatefulSet
from tidelog.shared.model.world import World
from tidelog.shared.rules.problems import alarms, network, releases, workloads
from tidelog.shared.rules.problems.commands import command
from tidelog.shared.rules.problems.pods import of_pods

_MESSAGE_LENGTH = 1000
_RANKS = {reason: rank for rank, reason in enumerate(REASONS)}


def subject_of(world: World, resource: Resource) -> Ref:
    while resource.owner and (owner := world.resources.get(resource.owner.uid)):
        resource = owner
    return resource.ref


def symptoms(
    world: World, uid: Uid, now: Instant, observed: Iterable[Symptom] = ()
) -> dict[str, Symptom]:
    """One subject's symptoms, by reason. `observed` adds those that the world cannot show."""
    subject = world.resources.get(uid)
    shown = _of_subject(world, subject, now) if subject and not subject.owner else ()
    found: dict[str, Symptom] = {}
    for symptom in (*shown, *observed):
        if symptom.reason not in found or not found[symptom.reason].conclusive:
            found[symptom.reason] = replace(symptom, message=symptom.message[:_MESSAGE_LENGTH])
    for reason, symptom in found.items():
        if (
            subject
            and symptom.conclusive
            and releases.is_covered_by_release(world, subject, symptom)
        ):
            found[reason] = inconclusive(reason)
    return found


def open_problems(world: World, now: Instant) -> list[Problem]:
    """Worst first, each explained as things stand if the world shows that."""
    problems = []
    for uid, by_reason in world.problems.items():
        current = symptoms(world, uid, now)
        for reason, problem in by_reason.items():
            if (symptom := current.get(reason)) and symptom.conclusive:
                problems.append(replace(problem, message=symptom.message, command=symptom.command))
            else:
                problems.append(problem)
    return sorted(problems, key=lambda each: (_RANKS[each.reason], each.since, str(each.resource)))


def _of_subject(world: World, subject: Resource, now: Instant) -> Iterator[Symptom]:
    family = _with_descendants(world, subject)
    yield from of_pods([each for each in family if isinstance(each, Pod) and not each.stop], now)
    if of_kind := _BY_CLASS.get(type(subject)):
        yield from of_kind(world, subject, now)
    if isinstance(subject, Workload):
        yield from alarms.of_scaling_alarms(world, subject)
    if broken := next((each for each in family if each.faults), None):
        message = f"{broken.ref} is not being managed: {broken.faults[0]}. That is Tidelog's bug."
        yield Symptom("InternalError", message, "tidelog status", broken.faults[0].writer)


def _with_descendants(world: World, resource: Resource) -> list[Resource]:
    family = [resource]
    for member in family:
        if not isinstance(member, Pod):
            family += world.children(Resource, member.uid)
    return family


def _of_host(host: Host) -> Iterator[Symptom]:
    describe = command("describe", host.ref)
    if host.lost:
        yield Symptom(
            "HostLost", "Its agent has stopped sending heartbeats.", describe, host.because
        )
    if host.name_problems:
        message = f"{'; '.join(map(str, host.name_problems))}."
        yield Symptom("NamesUnreachable", message, describe, host.because, conclusive=not host.lost)


_BY_CLASS: dict[type[Resource], Callable[[World, Any, Instant], Iterable[Symptom]]] = {
    Alarm: lambda world, alarm, _: alarms.of_alarm(world, alarm),
    Composite: lambda world, alarm, _: alarms.of_alarm(world, alarm),
    CronJob: workloads.of_cron_job,
    Deployment: workloads.of_deployment,
    Group: lambda world, group, _: workloads.of_group(world, group),
    Host: lambda _world, host, _now: _of_host(host),
    Ingress: lambda _, ingress, now: network.of_ingress(ingress, now),
    Job: lambda _world, job, _now: workloads.of_job(job),
    Service: lambda world, service, _: network.of_service(world, service),
    Stack: releases.of_stack,
    StatefulSet: workloads.of_stateful_set,
}
