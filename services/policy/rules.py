from collections.abc import Iterable

from tidelog.services.policy import autoscaling, calls, schedules
from tidelog.shared.model.answers import Refused
from tidelog.shared.model.base import Instant, Resource, Uid
from tidelog.shared.model.inputs import Execute, Input, Look, Repeats, Scale, ScalerReading, Wake
from tidelog.shared.model.policies import Policy
from tidelog.shared.model.schedules import Schedule
from tidelog.shared.model.world import World
from tidelog.shared.rules import Decision, Rules


def decide(world: World, given: Input, now: Instant) -> Decision:  # noqa: PLR0911
    match given:
        case Look() if schedule := world.get(Schedule, given.uid):
            return schedules.look(world, schedule, now)
        case Look():
            return calls.take_up_firings(world, given.uid, now)
        case Repeats():
            return calls.take_up_repeats(world, given, now)
        case Execute():
            return calls.execute(world, given, now)
        case ScalerReading():
            return autoscaling.take_up_reading(world, given, now)
        case Wake():
            return autoscaling.wake(world, given, now)
        case Scale():
            return autoscaling.move_bounds(world, given)
    raise Refused(f"the policy service does not take {type(given).__name__}")


def wakes(_world: World, resource: Resource) -> Iterable[Uid]:
    if isinstance(resource, Schedule):
        return (resource.uid,)
    return (resource.uid,) if isinstance(resource, Policy) and resource.pending else ()


RULES = Rules(decide, wakes)
