"""Looking up the workload that an autoscaler scales, and when it last scaled."""

from tidelog.shared.model.base import Instant, Seconds
from tidelog.shared.model.log.inputs import ScalerReading, Wake
from tidelog.shared.model.scaling.autoscaler import Scaler
from tidelog.shared.model.workloads.group import Workload
from tidelog.shared.model.world import World


def find_scaler_and_target(
    world: World, signal: ScalerReading | Wake, now: Instant
) -> tuple[Scaler, Workload] | None:
    """None if either is gone, or the signal is stale or was made for an older spec."""
    scaler = world.get(Scaler, signal.uid)
    target = scaler and world.find(Workload, scaler.namespace, scaler.spec.target)
    if scaler and target and scaler.generation == signal.generation and signal.is_fresh(1, now):
        return scaler, target
    return None


def seconds_since_scaling(target: Workload, now: Instant) -> Seconds:
    """Since its last change of size finished, or 0 while one is under way."""
    changes = target.changes_until(now)
    return now - (changes[-1].finished or now) if changes else float("inf")
