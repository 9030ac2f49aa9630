"""The HorizontalPodAutoscaler, and the base classes that it shares with scaling policies."""

from typing import Self

from msgspec import field
from msgspec.structs import replace

from tidelog.shared.model.base import (
    EventId,
    Instant,
    Labels,
    Lookup,
    Resource,
    Seconds,
    Spec,
    Stamp,
    Target,
    Value,
)
from tidelog.shared.model.scaling.forecast import ForecastConfiguration
from tidelog.shared.model.scaling.metric_targets import (
    SYNC_PERIOD_SECONDS,
    Behavior,
    MetricTarget,
    Rate,
    ScalingRules,
)
from tidelog.shared.model.scaling.steps_and_reasons import AnyReason, Steps
from tidelog.shared.model.workloads.group import Resize, Size

DRY_RUN = "tidelog.io/dry-run"
SCALE_IN_WINDOW = 300


def is_dry_run(annotations: Labels) -> bool:
    """Any value but "false" means a dry run, so that a typo cannot cause real scaling."""
    return annotations.get(DRY_RUN, "false").lower() != "false"


class ScalerSpec(Spec):
    target: Target

    @property
    def metric_targets(self) -> tuple[MetricTarget, ...]:
        """The metrics that it tracks. A simple or step policy has none."""
        raise NotImplementedError

    @property
    def scaling_behavior(self) -> Behavior:
        raise NotImplementedError

    @property
    def forecast(self) -> ForecastConfiguration | None:
        return None


class Assessment(Value):
    """An autoscaler's calculation for one reading of its metrics."""

    start: int
    steps: Steps = ()
    recommendation: int | None = field(default=None, name="wish")
    """The size that the metrics recommend, before any limit. None if they were not evaluated."""
    blocked_by: AnyReason | None = field(default=None, name="barred")
    ages: tuple[Seconds, ...] = ()
    """For display: how old each metric's newest sample was."""

    @property
    def size(self) -> int:
        return self.steps[-1].size if self.steps and not self.blocked_by else self.start


class Scaler(Resource, kw_only=True):
    """The base class of ScalingPolicy and HorizontalPodAutoscaler."""

    spec: ScalerSpec
    scaled_at: Instant | None = None
    scaled_to_zero: bool = field(default=False, name="slept")
    """Whether the last size that it asked for was 0."""
    held_for: str = ""
    """The kind of reason last recorded for not acting, if it has not acted since."""
    held_at: Instant | None = None
    dry_run_change: tuple[int, int] | None = field(default=None, name="would")
    """For a dry run, the last change that it recorded, as (from, to)."""
    dry_run_at: Instant | None = field(default=None, name="wouldAt")
    live: Assessment | None = None
    """Not stored, as it changes every second. The gateway gets it from the policy service."""
    live_requested: bool = field(default=False, name="asked")
    """Whether the gateway tried to get `live`. It does not for a past moment."""

    @property
    def is_dry_run(self) -> bool:
        """Whether it only records what it would have done."""
        return is_dry_run(self.annotations)

    def uses(self) -> tuple[Target, ...]:
        return (self.spec.target,)


class Bounds(Value):
    minimum: int
    maximum: int

    @property
    def as_size(self) -> Size:
        return Size(self.minimum, self.minimum, self.maximum)

    @property
    def as_resize(self) -> Resize:
        return Resize(None, self.minimum, self.maximum)

    def resized(self, resize: Resize) -> "Bounds":
        return Bounds(
            self.minimum if resize.minimum is None else resize.minimum,
            self.maximum if resize.maximum is None else resize.maximum,
        )


DOUBLING = Rate("Percent", 100, SYNC_PERIOD_SECONDS)
DEFAULT_BEHAVIOR = Behavior(
    scale_up=ScalingRules(policies=(Rate("Pods", 4, SYNC_PERIOD_SECONDS), DOUBLING)),
    scale_down=ScalingRules(SCALE_IN_WINDOW, policies=(DOUBLING,)),
)
"""Kubernetes' defaults for the parts that a `behavior` leaves out."""
_NO_BEHAVIOR = Behavior(
    ScalingRules(policies=(DOUBLING,), always_allowed_size=4), ScalingRules(SCALE_IN_WINDOW)
)


class Activation(Value):
    """As in KEDA, the External metrics alone decide whether a workload sleeps."""

    thresholds: dict[str, float] = {}
    """By the metric's name. A metric is active while it is above this, by default 0."""
    min_replicas: int = 1
    """The least size while any is active."""


class AutoscalerSpec(ScalerSpec):
    bounds: Bounds
    """As the file gave them. The live ones are `Autoscaler.bounds`."""
    metrics: tuple[MetricTarget, ...]
    behavior: Behavior | None = None
    activation: Activation | None = None

    @property
    def metric_targets(self) -> tuple[MetricTarget, ...]:
        return self.metrics

    @property
    def scaling_behavior(self) -> Behavior:
        return self.behavior or _NO_BEHAVIOR


class Autoscaler(Scaler, kw_only=True):
    """A HorizontalPodAutoscaler."""

    spec: AutoscalerSpec
    moved_bounds: Bounds | None = None
    """Bounds set by a schedule or by `scale`, which override the spec's."""
    bounded_by: EventId | None = None

    @property
    def bounds(self) -> Bounds:
        return self.moved_bounds or self.spec.bounds

    def update(
        self, spec: AutoscalerSpec, changed: tuple[str, ...], at: Stamp, world: Lookup
    ) -> Self:
        """A bound that a schedule has moved is kept, unless the new spec changes that bound."""
        updated = super().update(spec, changed, at, world)
        if (live := self.moved_bounds) and self._has_schedule(world):
            edits = spec.bounds.as_resize.changed_bounds(self.spec.bounds.as_resize, live.as_size)
            return replace(updated, moved_bounds=live.resized(edits))
        if "bounds" in changed:
            return replace(updated, moved_bounds=None, bounded_by=None)
        return updated

    def _has_schedule(self, world: Lookup) -> bool:
        return any(
            user.kind == "ScheduledAction" and not is_dry_run(user.annotations)
            for user in world.referrers(Resource, self)
        )
