"""Scaling to zero: when an autoscaler removes its last pod, and when it starts a first."""

from tidelog.services.policy.targets import find_scaler_and_target, seconds_since_scaling
from tidelog.shared.model.base import Instant
from tidelog.shared.model.events.sizes import ScaleRequested
from tidelog.shared.model.log.inputs import ScalerReading, Wake
from tidelog.shared.model.scaling.autoscaler import Autoscaler, Scaler
from tidelog.shared.model.scaling.steps_and_reasons import (
    Activated,
    Awake,
    Forecasted,
    Idle,
    Steps,
    Tracked,
    Unmeasured,
    Woken,
)
from tidelog.shared.model.workloads.group import Workload
from tidelog.shared.model.world import World
from tidelog.shared.rules.decision import Decision
from tidelog.shared.rules.scale_to_zero import can_wake
from tidelog.shared.rules.service_selection import services_of

SHORTEST_WAKE_SECONDS = 3
"""The least time that a woken target keeps its pod. By then, readings show the request."""


def decide_last_pod(
    world: World,
    scaler: Scaler,
    target: Workload,
    reading: ScalerReading,
    steps: Steps,
    now: Instant,
) -> Steps:
    """Choose between 0 and 1 pods. The ratio cannot, as even an idle pod uses some resources."""
    activated = _activate(scaler, reading, steps)
    if activated and activated[-1].size:
        return activated
    return activated + _keep_last_pod(world, scaler, target, reading, activated or steps, now)


def _activate(scaler: Scaler, reading: ScalerReading, steps: Steps) -> Steps:
    """Apply an HPA's `activation`. A metric that cannot be measured is never inactive."""
    if not isinstance(scaler, Autoscaler) or not (activation := scaler.spec.activation):
        return ()
    wanted = steps[-1].size if steps else 0
    external = [
        (metric.name, measure.value)
        for metric, measure in zip(scaler.spec.metrics, reading.values, strict=True)
        if not metric.is_per_pod
    ]
    for name, value in external:
        if value is not None and value > activation.thresholds.get(name, 0):
            least = activation.min_replicas
            return (Activated(least, name),) if wanted < least else ()
    is_measured = all(value is not None for _, value in external)
    return (Activated(0),) if wanted and is_measured else ()


def _keep_last_pod(
    world: World,
    scaler: Scaler,
    target: Workload,
    reading: ScalerReading,
    steps: Steps,
    now: Instant,
) -> Steps:
    wanted = steps[-1].size if steps else 0
    if not target.requested_size.desired:
        return (Awake(1, "requests"),) if reading.has_requests and not wanted else ()
    is_needed = (
        isinstance(step, Unmeasured)
        or (isinstance(step, Tracked | Forecasted) and step.size and not step.metric.is_per_pod)
        or (isinstance(step, Forecasted) and step.forecast.expects_load)
        for step in steps
    )
    if wanted > 1 or any(is_needed):
        return ()
    last: Idle | Awake = Idle(0)
    if not services_of(world, target):
        if all(metric.is_per_pod for metric in scaler.spec.metric_targets):
            last = Awake(1, "unwakeable")
    elif reading.has_requests is None:
        last = Awake(1, "unknown")
    elif reading.has_requests:
        last = Awake(1, "requests")
    elif seconds_since_scaling(target, now) < SHORTEST_WAKE_SECONDS:
        last = Awake(1, "scaling")
    return () if last.size == wanted else (last,)


def wake(world: World, signal: Wake, now: Instant) -> Decision:
    """Start the first pod at once, ignoring rate limits. Later readings ask for any more."""
    found = find_scaler_and_target(world, signal, now)
    if found is None:
        return Decision()
    scaler, target = found
    if target.requested_size.desired or not can_wake(scaler, target):
        return Decision()
    steps = (Woken(1, signal.service),)
    return Decision(
        [ScaleRequested(scaler.ref, 0, 1, steps, resource=target.ref, cause=scaler.applied)]
    )
