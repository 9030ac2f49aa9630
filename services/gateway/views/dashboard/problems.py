"""The problems that a page leads with, each with the workloads that it is about."""

from msgspec import Struct

from tidelog.shared.model.base import EventId, Ref
from tidelog.shared.model.common.formatting import timestamp
from tidelog.shared.model.network.service import Service
from tidelog.shared.model.problems.problem import Problem, Severity
from tidelog.shared.model.scaling.autoscaler import Scaler
from tidelog.shared.model.workloads.deployment import Deployment
from tidelog.shared.model.workloads.group import Group, Workload
from tidelog.shared.model.world import World
from tidelog.shared.rules.service_selection import selects


class ProblemRow(Struct, rename="camel"):
    ref: Ref
    reason: str
    severity: Severity
    since: str
    message: str
    command: str
    because: EventId | None
    workloads: list[Ref]


def problem_row(world: World, problem: Problem) -> ProblemRow:
    return ProblemRow(
        ref=problem.resource,
        reason=problem.reason,
        severity=problem.severity,
        since=timestamp(problem.since),
        message=problem.message,
        command=problem.command,
        because=problem.started_by,
        workloads=workloads_affected(world, problem.resource),
    )


def workloads_affected(world: World, subject: Ref) -> list[Ref]:
    """A workload suffers from its own problems, and those of its Services and its autoscalers."""
    match world.resources.get(subject.uid):
        case Group() | Deployment():
            return [subject]
        case Service() as service:
            top_level = (
                each
                for each in world.all(Workload)
                if not each.owner and each.namespace == service.namespace
            )
            return [each.ref for each in top_level if selects(world, service, each)]
        case Scaler() as scaler:
            target = world.find(Workload, scaler.namespace, scaler.spec.target)
            return [target.ref] if target else []
    return []
