"""The cooldown, which makes a target's simple policies wait after it has scaled."""

from tidelog.shared.model.base import Instant, Seconds
from tidelog.shared.model.scaling.policy import Policy
from tidelog.shared.model.scaling.steps_and_reasons import (
    AnyReason,
    CoolingDown,
    Steps,
    StillScaling,
)
from tidelog.shared.model.workloads.group import Workload
from tidelog.shared.model.world import World


def cooldown_of(policy: Policy, target: Workload) -> Seconds:
    """The cooldown that starts when this policy scales. Only simple policies have one."""
    if policy.spec.policy_type != "SimpleScaling":
        return 0.0
    return target.spec.default_cooldown if policy.spec.cooldown is None else policy.spec.cooldown


def cooldown_reason(world: World, target: Workload, steps: Steps, now: Instant) -> AnyReason | None:
    """Why the target's simple policies must wait, if they must. It applies in both directions."""
    if ends := target.cooldown_until(now):
        return CoolingDown(ends, steps)
    replacing = any(pod.replaces and pod.launching for pod in world.pods_of(target))
    unfinished = any((change.finished or 0) > now for change in target.changes_until(now))
    is_scaling = target.requests or target.activity or unfinished or replacing
    return StillScaling(steps) if is_scaling else None
