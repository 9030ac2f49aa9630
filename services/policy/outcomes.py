"""What all kinds of policy share: when one may not act, and what is worth recording."""

from tidelog.shared.model.base import Instant, Seconds
from tidelog.shared.model.events.sizes import Held, ScaleRequested, WouldScale
from tidelog.shared.model.scaling.autoscaler import Scaler
from tidelog.shared.model.scaling.policy import Policy
from tidelog.shared.model.scaling.steps_and_reasons import AnyReason, Disabled, Managed, Suspended
from tidelog.shared.model.workloads.group import Group, Workload
from tidelog.shared.model.world import World

QUIET_SECONDS = 60
"""After one hold is recorded for a target, only a fired action records another this soon."""

Outcome = ScaleRequested | WouldScale | Held


def barred(scaler: Scaler, target: Workload, *, by_hand: bool = False) -> AnyReason | None:
    if isinstance(scaler, Policy) and not scaler.spec.enabled:
        return Disabled()
    if target.owner:
        return Managed(target.owner)
    suspended = target.spec.suspended if isinstance(target, Group) else ()
    if "AlarmNotification" in suspended and not by_hand:
        return Suspended("AlarmNotification")
    return None


def warmup_of(scaler: Scaler, target: Workload) -> Seconds:
    """How long the pods that it adds take to count, once they are up."""
    if not isinstance(scaler, Policy):
        return 0
    own, usual = scaler.spec.estimated_instance_warmup, target.spec.default_warmup
    if scaler.spec.policy_type == "SimpleScaling":
        return usual or 0
    return next(time for time in (own, usual, target.spec.default_cooldown) if time is not None)


def shadowed(scaler: Scaler, request: ScaleRequested) -> ScaleRequested | WouldScale:
    if not scaler.is_shadow:
        return request
    return WouldScale(
        request.policy,
        request.old,
        request.new,
        request.steps,
        request.trigger,
        resource=request.resource,
        cause=request.cause,
    )


def is_news(world: World, outcome: Outcome, scaler: Scaler, target: Workload, now: Instant) -> bool:
    """Whether to record the outcome of something that will come again in a moment."""
    if isinstance(outcome, ScaleRequested):
        return True
    if isinstance(outcome, WouldScale):
        rested = scaler.would_at is None or abs(now - scaler.would_at) >= QUIET_SECONDS
        return scaler.would != (outcome.old, outcome.new) and rested
    # Trying a policy out must not crowd out the word of those that act, nor the reverse.
    siblings = [s for s in world.users(Scaler, target) if not s.is_shadow]
    return outcome.reason.kind != scaler.held_for and not any(
        sibling.held_at is not None and abs(now - sibling.held_at) < QUIET_SECONDS
        for sibling in ([scaler] if scaler.is_shadow else siblings)
    )
