"""Minimum and maximum sizes: clamping to them, and changing an autoscaler's own."""

from tidelog.shared.model.events.sizes import BoundsMoved
from tidelog.shared.model.log.answers import Refused
from tidelog.shared.model.log.inputs import Scale
from tidelog.shared.model.scaling.autoscaler import Autoscaler
from tidelog.shared.model.scaling.steps_and_reasons import (
    Bounded,
    Steps,
)
from tidelog.shared.model.workloads.group import Size
from tidelog.shared.model.world import World
from tidelog.shared.rules.decision import Decision, done, subject


def bound(wanted: int, lowest: int, highest: int | None, size: Size, limit: int) -> Steps:
    """Clamp a size to a policy's bounds, then the target's. No step if it is within both."""
    allowed = max(lowest, wanted if highest is None else min(wanted, highest))
    allowed = max(size.minimum, allowed if size.maximum is None else min(allowed, size.maximum))
    if allowed > max(limit, size.desired):
        return (Bounded(max(limit, size.desired), "limit on pods"),)
    if allowed == wanted:
        return ()
    return (Bounded(allowed, "minimum" if allowed > wanted else "maximum"),)


def move_bounds(world: World, command: Scale) -> Decision:
    autoscaler = subject(world, Autoscaler, command.resource)
    old, asked = autoscaler.bounds, command.resize
    if asked.desired is not None:
        raise Refused(
            f"{autoscaler.ref} has only bounds. Give --min or --max, "
            f"or scale {autoscaler.spec.target}"
        )
    new = old.resized(asked)
    if not 0 <= new.minimum <= new.maximum or new.maximum < 1:
        raise Refused(
            f"{autoscaler.ref} cannot have bounds of {new.minimum} to {new.maximum}. "
            "The maximum must be at least 1, and at least the minimum"
        )
    moved = BoundsMoved(old, new, resource=autoscaler.ref, cause=command.who)
    return done(autoscaler.ref, "scaled", [moved] if new != old else [])
