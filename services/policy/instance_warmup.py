"""Instance warm-up: pods that a policy has just added do not count as capacity yet."""

from typing import NamedTuple

from tidelog.shared.model.base import Instant, Seconds
from tidelog.shared.model.scaling.autoscaler import Scaler
from tidelog.shared.model.scaling.policy import Policy
from tidelog.shared.model.scaling.steps_and_reasons import Steps, Warmed, Warming
from tidelog.shared.model.workloads.group import Workload


class WarmUp(NamedTuple):
    """How many pods are warming up, and when the last of them will be warm."""

    pods: int = 0
    until: Instant = 0

    def leave_out(self, desired: int) -> Steps:
        return (Warming(max(0, desired - self.pods), *self),) if self.pods else ()

    def hold(self, wanted: int, desired: int) -> Steps:
        """No policy scales in during a warm-up."""
        return (Warmed(desired, self.until),) if self.pods and wanted < desired else ()


def warm_up(target: Workload, now: Instant) -> WarmUp:
    changes = target.changes_until(now)
    warming = [(change.pods, change.warm_at(now)) for change in changes if change.warmup]
    size = target.size
    for request in target.requests:
        old, size = size, request.resize.of(size)
        warming.append((max(0, size.desired - old.desired), now + request.warmup))
    warming = [(pods, until) for pods, until in warming if until > now]
    return WarmUp(sum(pods for pods, _ in warming), max((until for _, until in warming), default=0))


def warmup_of(scaler: Scaler, target: Workload) -> Seconds:
    """How long the pods that this policy adds take to count, once they are running."""
    if not isinstance(scaler, Policy) or scaler.spec.forecast:
        return 0
    own, usual = scaler.spec.estimated_instance_warmup, target.spec.default_warmup
    if scaler.spec.policy_type == "SimpleScaling":
        return usual or 0
    if own is not None:
        return own
    return target.spec.default_cooldown if usual is None else usual


def warmup_ends(target: Workload, now: Instant) -> list[Instant]:
    return [change.warm_at(now) for change in target.changes if change.warmup]
