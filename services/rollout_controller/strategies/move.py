"""What a strategy answers, and the few rules that several share."""

import math
from dataclasses import dataclass, field
from fractions import Fraction

from tidelog.shared.model.base import Instant
from tidelog.shared.model.common.clock_skew import is_ahead
from tidelog.shared.model.compute.pod_template import PodMetadata
from tidelog.shared.model.network.service import Steering
from tidelog.shared.model.workloads.strategies import USUAL_DELAY, BlueGreen, Canary, CanaryScale
from tidelog.shared.rules.rollout_state import Family, Version

Sizes = dict[Version, int]

_MOST_OVERLOAD = 2
"""Traffic that goes back gives a pod at most this many times its usual share."""


@dataclass(frozen=True)
class Move:
    sizes: Sizes
    """Each set's next size. One that is left out gets no pods."""
    arrived: bool = False
    """The current step has its pods and its traffic or, past the last, the new version has all."""
    steering: dict[str, Steering] = field(default_factory=dict)
    """By the name of the Service. It is committed before any size."""
    roles: dict[Version, PodMetadata | None] = field(default_factory=dict)
    wake_at: tuple[Instant, ...] = ()


def pods_for(family: Family, weight: int) -> int:
    """How many pods it takes to carry a share of the traffic."""
    return math.ceil(Fraction(family.replicas * weight, family.strategy.out_of))


def can_take_back(family: Family, stable: Version) -> int:
    """The weight that the stable version's available pods can be given at a pinch.

    One unready pod must not leave requests with a bad version. Nor may a last one be sent them all.
    """
    out_of = family.strategy.out_of
    return min(out_of, _MOST_OVERLOAD * stable.available * out_of // max(family.replicas, 1))


def is_halted(family: Family) -> bool:
    """Whether a pause has left the candidate no step to go by, so that it must gain no traffic.

    It is past its last step, or the spec's steps are those of a change that waits for `resume`.
    """
    return bool(family.spec.paused and family.candidate) and not (family.is_current and family.step)


def fixed_size(family: Family) -> int | None:
    """The size that the latest setCanaryScale gave the candidate, whatever its traffic."""
    scales = (step.set_canary_scale for step in family.steps_reached if step.set_canary_scale)
    scale = next(scales, CanaryScale(match_traffic_weight=True))
    if scale.match_traffic_weight:
        return None
    return pods_for(family, scale.weight or 0) if scale.replicas is None else scale.replicas


def has_its_pods(family: Family, strategy: Canary, version: Version, size: int) -> bool:
    threshold = strategy.replica_progress_threshold
    needed = threshold.of(size) if threshold and family.step else size
    return version.size == size and version.available >= needed


def lingering(family: Family, strategy: Canary | BlueGreen) -> dict[Version, Instant]:
    """The versions that keep their pods for a while after losing their traffic, and until when."""
    usual = 0 if isinstance(strategy, Canary) and strategy.dynamic_stable_scale else USUAL_DELAY
    delay, abort_delay = strategy.scale_down_delay_seconds, strategy.abort_scale_down_delay_seconds
    retired = {v: time for v in family.versions if v.size and (time := v.revision.retired)}
    newest = sorted(retired, key=lambda version: -version.revision.number)
    ends = {
        version: retired[version] + (usual if delay is None else delay)
        for version in newest[: strategy.scale_down_delay_revision_limit]
        if not is_ahead(retired[version], family.now)
    }
    if family.aborted and family.latest:
        kept = usual if abort_delay is None else abort_delay or math.inf
        ends[family.latest] = family.progress.since + kept
    return {version: end for version, end in ends.items() if end > family.now}


def kept_sizes(family: Family, ends: dict[Version, Instant]) -> Sizes:
    return {version: version.size if family.replicas else 0 for version in ends}


def point(family: Family, **versions: Version) -> dict[str, Steering]:
    """Give each Service one version. The keywords are the fields that name them, if any does."""
    return {
        name: Steering(family.deployment.ref, versions[field].hash)
        for field, name in family.strategy.services.items()
        if field in versions
    }


def served_by(family: Family, service: str) -> Version | None:
    steering = family.steering(service)
    return family.version(steering.version) if steering else None
