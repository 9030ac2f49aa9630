"""What a strategy returns, and the helpers that several strategies share."""

import math
from dataclasses import dataclass, field
from fractions import Fraction

from tidelog.shared.model.base import Instant
from tidelog.shared.model.compute.pod_template import PodMetadata
from tidelog.shared.model.network.service import Steering
from tidelog.shared.model.workloads.strategies import Canary, CanaryScale
from tidelog.shared.rules.rollout_state import RolloutState, Version

Sizes = dict[Version, int]

_MAX_OVERLOAD = 2
"""When traffic returns to the stable version, a pod gets at most this multiple of its share."""


@dataclass(frozen=True)
class NextState:
    sizes: Sizes
    """Each ReplicaSet's next size. One that is left out is scaled to zero."""
    reached: bool = False
    """Whether pods and traffic match the current step or, after the last, the finished rollout."""
    steering: dict[str, Steering] = field(default_factory=dict)
    """Where each Service, by name, sends its traffic. This is committed before the sizes."""
    roles: dict[Version, PodMetadata | None] = field(default_factory=dict)
    wake_at: tuple[Instant, ...] = ()


def pods_for(rollout: RolloutState, weight: int) -> int:
    """How many pods it takes to carry a share of the traffic."""
    return math.ceil(Fraction(rollout.replicas * weight, rollout.strategy.out_of))


def max_fallback_weight(rollout: RolloutState, stable: Version) -> int:
    """The most traffic that may return to the stable version, given its available pods.

    Some overload is allowed, so that one unready pod does not keep traffic on a bad version.
    It is limited, so that a last remaining pod does not get all the traffic.
    """
    out_of = rollout.strategy.out_of
    return min(out_of, _MAX_OVERLOAD * stable.available * out_of // max(rollout.replicas, 1))


def is_weight_frozen(rollout: RolloutState) -> bool:
    """Whether the rollout is paused with no current step, so the new version may gain no traffic.

    Either it is past its last step, or the spec's steps belong to a change that waits for `resume`.
    """
    return bool(rollout.spec.paused and rollout.candidate) and not (
        rollout.is_current and rollout.step
    )


def canary_scale(rollout: RolloutState) -> int | None:
    """The size set by the latest setCanaryScale step, or None if the size follows the weight."""
    scales = (step.set_canary_scale for step in rollout.steps_reached if step.set_canary_scale)
    scale = next(scales, CanaryScale(match_traffic_weight=True))
    if scale.match_traffic_weight:
        return None
    if scale.replicas is not None:
        return scale.replicas
    return pods_for(rollout, scale.weight or 0)


def has_enough_pods(rollout: RolloutState, strategy: Canary, version: Version, size: int) -> bool:
    threshold = strategy.replica_progress_threshold
    needed = threshold.of(size) if threshold and rollout.step else size
    return version.size == size and version.available >= needed


def point_services(rollout: RolloutState, **versions: Version) -> dict[str, Steering]:
    """Point each Service at one version. Keywords are strategy fields, such as activeService."""
    return {
        name: Steering(rollout.deployment.ref, versions[field].hash)
        for field, name in rollout.strategy.services.items()
        if field in versions
    }


def version_behind(rollout: RolloutState, service: str) -> Version | None:
    steering = rollout.steering(service)
    return rollout.version(steering.version) if steering else None
