"""The ways to move from one version to the next, in Kubernetes' and Argo's own field names."""

import math
from collections.abc import Iterator
from fractions import Fraction
from typing import NamedTuple

from tidelog.shared.model.analysis.run import AnalysisRequest
from tidelog.shared.model.base import Seconds, Value
from tidelog.shared.model.common.formatting import count, duration
from tidelog.shared.model.compute.pod_template import PodMetadata
from tidelog.shared.model.network.service import HeaderRoute

DEFAULT_SCALE_DOWN_DELAY = 30
"""The default scaleDownDelaySeconds: how long a version keeps its pods after losing traffic."""


class Limits(NamedTuple):
    replicas: int
    surge: int = 0
    unavailable: int = 0

    @property
    def most(self) -> int:
        return self.replicas + self.surge if self.replicas else 0

    @property
    def fewest_available(self) -> int:
        return self.replicas - self.unavailable


class Wait(Value):
    duration: Seconds | None = None
    """With none, it waits to be promoted."""


class CanaryScale(Value):
    replicas: int | None = None
    weight: int | None = None
    match_traffic_weight: bool = False


class Step(Value):
    """At most one of a weight, a pause and an analysis. A scale and a route go with any."""

    set_weight: int | None = None
    set_canary_scale: CanaryScale | None = None
    set_header_route: HeaderRoute | None = None
    """With no matches, it removes the route."""
    pause: Wait | None = None
    analysis: AnalysisRequest | None = None

    def words(self, out_of: int) -> str:
        return " and ".join(self._actions(out_of))

    def _actions(self, out_of: int) -> Iterator[str]:
        if self.set_weight is not None:
            yield f"give the new version {percent(self.set_weight, out_of)} of the traffic"
        if scale := self.set_canary_scale:
            if scale.match_traffic_weight:
                size = "its share of the traffic"
            elif scale.replicas is not None:
                size = count(scale.replicas, "pod")
            else:
                size = f"{percent(scale.weight or 0, out_of)} of the replicas"
            yield f"scale the new version to {size}"
        if route := self.set_header_route:
            yield f"{'set' if route.matches else 'remove'} the header route {route.name}"
        if self.pause:
            length = self.pause.duration
            yield "pause until promoted" if length is None else f"pause for {duration(length)}"
        if self.analysis:
            yield "run an analysis"


class Strategy(Value, tag=True, tag_field="type"):
    def limits(self, replicas: int) -> Limits:
        return Limits(replicas)

    @property
    def all_steps(self) -> tuple[Step, ...]:
        return ()

    @property
    def has_checks(self) -> bool:
        """Whether a new version has to pass steps or an analysis."""
        return bool(self.all_steps)

    @property
    def out_of(self) -> int:
        """The weight that stands for all the traffic."""
        return 100

    @property
    def services(self) -> dict[str, str]:
        """The Services that it controls, by the field that names each. The first is for users."""
        return {}

    @property
    def roles(self) -> tuple[PodMetadata, ...]:
        """The ephemeral metadata of each role, such as stable and canary."""
        return (PodMetadata(),)

    @property
    def splits_traffic(self) -> bool:
        """Whether the router decides each version's share, and not the number of its pods."""
        return False


class Recreate(Strategy):
    pass


class RollingUpdate(Strategy):
    """Each is a number of pods, or a percentage such as "25%"."""

    max_surge: int | str = "25%"
    max_unavailable: int | str = "25%"

    def limits(self, replicas: int) -> Limits:
        """Surge rounds up and unavailability down. If both are 0, one pod may be unavailable."""
        surge = math.ceil(_pods(self.max_surge, replicas))
        unavailable = math.floor(_pods(self.max_unavailable, replicas))
        if surge == 0 and unavailable == 0:
            unavailable = 1
        return Limits(replicas, surge, min(unavailable, replicas))


class ManagedRoute(Value):
    name: str


class TrafficRouting(Value):
    managed_routes: tuple[ManagedRoute, ...] = ()
    max_traffic_weight: int = 100
    root_service: str = ""
    """The Service that users call, if that is not the stableService."""


class Threshold(Value):
    """How many of a canary's pods must be available for a step to be done."""

    type: str
    value: int

    def of(self, size: int) -> int:
        return min(size, self.value if self.type == "Pods" else math.ceil(size * self.value / 100))


class Canary(Strategy):
    steps: tuple[Step, ...] = ()
    analysis: AnalysisRequest | None = None
    max_surge: int | str = "25%"
    max_unavailable: int | str = "25%"
    stable_service: str = ""
    canary_service: str = ""
    traffic_routing: TrafficRouting | None = None
    dynamic_stable_scale: bool = False
    min_pods_per_replica_set: int = 1
    replica_progress_threshold: Threshold | None = None
    scale_down_delay_seconds: int | None = None
    scale_down_delay_revision_limit: int | None = None
    abort_scale_down_delay_seconds: int | None = None
    stable_metadata: PodMetadata | None = None
    canary_metadata: PodMetadata | None = None

    def limits(self, replicas: int) -> Limits:
        return RollingUpdate(self.max_surge, self.max_unavailable).limits(replicas)

    @property
    def all_steps(self) -> tuple[Step, ...]:
        return self.steps

    @property
    def has_checks(self) -> bool:
        return bool(self.steps or self.analysis)

    @property
    def out_of(self) -> int:
        return self.traffic_routing.max_traffic_weight if self.traffic_routing else 100

    @property
    def services(self) -> dict[str, str]:
        named = {
            "rootService": self.traffic_routing.root_service if self.traffic_routing else "",
            "stableService": self.stable_service,
            "canaryService": self.canary_service,
        }
        return {field: name for field, name in named.items() if name}

    @property
    def split_services(self) -> tuple[str, ...]:
        """The Services whose requests the router splits between two versions."""
        routing = self.traffic_routing
        return tuple(filter(None, (routing.root_service, self.stable_service))) if routing else ()

    @property
    def roles(self) -> tuple[PodMetadata, ...]:
        return (self.stable_metadata or PodMetadata(), self.canary_metadata or PodMetadata())

    @property
    def splits_traffic(self) -> bool:
        return self.traffic_routing is not None


class BlueGreen(Strategy):
    active_service: str
    preview_service: str = ""
    preview_replica_count: int | None = None
    auto_promotion_enabled: bool = True
    auto_promotion_seconds: int = 0
    pre_promotion_analysis: AnalysisRequest | None = None
    post_promotion_analysis: AnalysisRequest | None = None
    max_unavailable: int | str = 0
    scale_down_delay_seconds: int | None = None
    scale_down_delay_revision_limit: int | None = None
    abort_scale_down_delay_seconds: int | None = None
    active_metadata: PodMetadata | None = None
    preview_metadata: PodMetadata | None = None

    def limits(self, replicas: int) -> Limits:
        return RollingUpdate("100%", self.max_unavailable).limits(replicas)

    @property
    def all_steps(self) -> tuple[Step, ...]:
        """Blue/green as a list of canary steps, so that both share pause, promote and abort."""
        full, few = Step(set_canary_scale=CanaryScale(weight=100)), self.preview_replica_count
        steps = [full if few is None else Step(set_canary_scale=CanaryScale(few))]
        if self.pre_promotion_analysis:
            steps.append(Step(analysis=self.pre_promotion_analysis))
        if not self.auto_promotion_enabled:
            steps.append(Step(pause=Wait()))
        elif self.auto_promotion_seconds:
            steps.append(Step(pause=Wait(self.auto_promotion_seconds)))
        if few is not None:
            steps.append(full)
        steps.append(Step(set_weight=100))
        if self.post_promotion_analysis:
            steps.append(Step(analysis=self.post_promotion_analysis))
        return tuple(steps)

    @property
    def services(self) -> dict[str, str]:
        named = {"activeService": self.active_service, "previewService": self.preview_service}
        return {field: name for field, name in named.items() if name}

    @property
    def roles(self) -> tuple[PodMetadata, ...]:
        return (self.active_metadata or PodMetadata(), self.preview_metadata or PodMetadata())

    @property
    def splits_traffic(self) -> bool:
        return True


AnyStrategy = RollingUpdate | Recreate | Canary | BlueGreen


def percent(weight: int, out_of: int) -> str:
    return f"{100 * weight / out_of:g}%"


def _pods(amount: int | str, replicas: int) -> Fraction:
    if isinstance(amount, int):
        return Fraction(amount)
    return Fraction(int(amount.removesuffix("%")) * replicas, 100)
