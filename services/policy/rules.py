"""Passes each input of the policy service to the rule that decides on it."""

from collections.abc import Iterable

from tidelog.services.policy import (
    bounds,
    cron_jobs,
    hpa_and_target_tracking,
    scale_to_zero,
    scheduled_actions,
    simple_and_step,
)
from tidelog.shared.model.base import Instant, Resource, Uid
from tidelog.shared.model.log.answers import Refused
from tidelog.shared.model.log.inputs import (
    Execute,
    Input,
    Reconcile,
    Repeats,
    Scale,
    ScalerReading,
    Wake,
)
from tidelog.shared.model.scaling.policy import Policy
from tidelog.shared.model.scaling.scheduled_action import Schedule
from tidelog.shared.model.workloads.cron_job import CronJob
from tidelog.shared.model.workloads.job import Job
from tidelog.shared.model.world import World
from tidelog.shared.rules.decision import Decision, Rules


def decide(world: World, given: Input, now: Instant) -> Decision:  # noqa: PLR0911
    match given:
        case Reconcile() if schedule := world.get(Schedule, given.uid):
            return scheduled_actions.look(world, schedule, now)
        case Reconcile() if cron_job := world.get(CronJob, given.uid):
            return cron_jobs.reconcile(world, cron_job, now)
        case Reconcile():
            return simple_and_step.on_firings(world, given.uid, now)
        case Repeats():
            return simple_and_step.on_repeats(world, given, now)
        case Execute():
            return simple_and_step.execute(world, given, now)
        case ScalerReading():
            return hpa_and_target_tracking.on_reading(world, given, now)
        case Wake():
            return scale_to_zero.wake(world, given, now)
        case Scale():
            return bounds.move_bounds(world, given)
    raise Refused(f"the policy service does not take {type(given).__name__}")


def to_reconcile(world: World, resource: Resource) -> Iterable[Uid]:
    if isinstance(resource, CronJob | Job):
        return cron_jobs.to_reconcile(world, resource)
    if isinstance(resource, Schedule):
        return (resource.uid,)
    return (resource.uid,) if isinstance(resource, Policy) and resource.pending else ()


RULES = Rules(decide, to_reconcile)
