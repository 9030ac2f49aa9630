"""Shared by all policies: when one is blocked, dry runs, and which outcomes are recorded."""

from tidelog.shared.model.base import Instant
from tidelog.shared.model.events.sizes import Held, ScaleRequested, WouldScale
from tidelog.shared.model.scaling.autoscaler import Scaler
from tidelog.shared.model.scaling.policy import Policy
from tidelog.shared.model.scaling.steps_and_reasons import AnyReason, Disabled, Managed, Suspended
from tidelog.shared.model.workloads.group import Group, Workload
from tidelog.shared.model.world import World

QUIET_SECONDS = 60
"""The least time between two recorded holds of a target, except for fired alarm actions."""

Outcome = ScaleRequested | WouldScale | Held


def blocked_reason(scaler: Scaler, target: Workload, *, by_hand: bool = False) -> AnyReason | None:
    if isinstance(scaler, Policy) and not scaler.spec.enabled:
        return Disabled()
    if target.owner:
        return Managed(target.owner)
    suspended = target.spec.suspended if isinstance(target, Group) else ()
    if "AlarmNotification" in suspended and not by_hand:
        return Suspended("AlarmNotification")
    return None


def apply_dry_run(scaler: Scaler, request: ScaleRequested) -> ScaleRequested | WouldScale:
    if not scaler.is_dry_run:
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


def should_record(
    world: World, outcome: Outcome, scaler: Scaler, target: Workload, now: Instant
) -> bool:
    """Whether an outcome that recurs every few seconds is worth an event this time."""
    if isinstance(outcome, ScaleRequested):
        return True
    if isinstance(outcome, WouldScale):
        is_quiet_over = scaler.dry_run_at is None or abs(now - scaler.dry_run_at) >= QUIET_SECONDS
        return scaler.dry_run_change != (outcome.old, outcome.new) and is_quiet_over
    # Dry-run policies and real ones are throttled separately, so neither hides the other.
    siblings = [s for s in world.referrers(Scaler, target) if not s.is_dry_run]
    return outcome.reason.kind != scaler.held_for and not any(
        sibling.held_at is not None and abs(now - sibling.held_at) < QUIET_SECONDS
        for sibling in ([scaler] if scaler.is_dry_run else siblings)
    )
