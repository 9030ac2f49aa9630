"""How a policy explains itself: the steps of its calculation, and its reasons not to scale."""

from typing import Literal

from msgspec import field

from tidelog.shared.model.base import Instant, Number, Ref, Seconds, Value
from tidelog.shared.model.common.formatting import count, duration, in_full, timestamp
from tidelog.shared.model.scaling.forecast import Forecast
from tidelog.shared.model.scaling.metric_targets import MetricTarget
from tidelog.shared.model.workloads.group import Process

AdjustmentType = Literal["ChangeInCapacity", "ExactCapacity", "PercentChangeInCapacity"]


class Step(Value, tag=True, tag_field="type"):
    """One line of a policy's arithmetic."""

    size: int
    """The size after this step."""


class Matched(Step):
    """Which of a step policy's ranges the metric is in."""

    value: Number
    threshold: float
    lower: float | None
    upper: float | None

    def __str__(self) -> str:
        if self.lower is None or self.upper is None:
            ends = f"up to {self.upper:g}" if self.lower is None else f"from {self.lower:g} up"
        else:
            ends = f"from {self.lower:g} to {self.upper:g}"
        return f"{_offset(self.value, self.threshold)}, in the step {ends}"


def _offset(value: float, threshold: float) -> str:
    side = "below" if value < threshold else "above"
    return (
        f"{value:.6g} is {abs(value - threshold):.6g} {side} the threshold of {in_full(threshold)}"
    )


class Adjusted(Step):
    by: AdjustmentType
    amount: int
    start: int

    def __str__(self) -> str:
        if self.by == "ExactCapacity":
            return f"exactly {self.size}"
        amount = abs(self.amount)
        if self.by == "ChangeInCapacity":
            return f"{self.start} {'-' if self.amount < 0 else '+'} {amount} is {self.size}"
        verb = "removing" if self.amount < 0 else "adding"
        change = f"{verb} {amount}% of {count(self.start, 'pod')}"
        if 0 < self.start * amount < 100:
            change += ", raised to the minimum of 1,"
        return f"{change} makes {self.size}"


class Widened(Step):
    magnitude: int

    def __str__(self) -> str:
        return f"a change of at least {self.magnitude} makes it {self.size}"


class Warming(Step):
    pods: int
    until: Instant

    def __str__(self) -> str:
        pods, until = count(self.pods, "pod"), timestamp(self.until)
        return f"leaving out {pods} in warm-up until {until} makes it {self.size}"


class Warmed(Step):
    until: Instant

    def __str__(self) -> str:
        return f"the warm-up keeps it at {self.size} until {timestamp(self.until)}"


class Tracked(Step):
    """One metric's recommendation. With several metrics, the largest is listed last and wins."""

    metric: MetricTarget = field(name="aim")
    value: Number
    """In the same unit as the metric's target."""
    pods: int
    """How many pods the value covers."""
    left_out: int = 0
    """The pods that are starting, or have no sample."""
    noise_margin: float = field(default=0, name="doubt")
    kept: Literal["", "tolerance", "noise", "left out", "surplus", "settling", "stale"] = ""
    """Why it recommends the current size, although the value is off target."""
    each: Number | None = None
    """For a utilization: what a pod uses, on average."""

    def __str__(self) -> str:
        metric = self.metric
        value, target = amount(metric, self.value), amount(metric, metric.target)
        if metric.basis == "AverageValue" and not metric.is_per_pod:
            value += " per pod"
        words = f"{metric} is {value} against a target of {target}"
        words += f" {'with' if metric.basis == 'Value' else 'on'} {count(self.pods, 'pod')}"
        if self.left_out:
            words += f" ({self.left_out} more not measured yet)"
        why = {
            "": "",
            "tolerance": "is within the tolerance and ",
            "noise": f"could be noise (±{self.noise_margin:.0%}) and ",
            "left out": "may not be true of the unmeasured pods and ",
            "surplus": "overloads no version of the rollout and ",
            "settling": f"has not had {duration(metric.period)} to show the last change and ",
            "stale": "was sampled before the last change and ",
        }[self.kept]
        return f"{words}, which {why}asks for {self.size}"


def amount(metric: MetricTarget, value: float) -> str:
    """A metric's value as kubectl would write it."""
    if metric.basis == "Utilization":
        return f"{value:g}%"
    if metric.is_resource:
        return resource_amount(metric.name, value)
    return f"{value:.0f}" if abs(value) >= 1000 else f"{value:.4g}"


def resource_amount(resource: str, value: float) -> str:
    if resource == "memory":
        return f"{value / 2**20:.0f}Mi" if value >= 2**20 else f"{value:.0f}"
    millis = round(value * 1000)
    return f"{millis}m" if millis % 1000 else str(millis // 1000)


class Forecasted(Step):
    metric: MetricTarget
    forecast: Forecast
    objective: float

    def __str__(self) -> str:
        words = self.forecast.in_words(self.metric.name, self.objective)
        if self.size == self.forecast.needed:
            return f"{words}, which asks for {self.size}"
        if self.forecast.restoring:
            return f"{words}, but its history is still being read, which keeps it at {self.size}"
        return f"{words}, which with room for small changes asks for {self.size}"


class Unmeasured(Step):
    """A metric with no value lets the others scale out, but not in."""

    metric: MetricTarget = field(name="aim")
    problem: str

    def __str__(self) -> str:
        return f"{self.metric} cannot be measured ({self.problem}), which keeps it at {self.size}"


class Idle(Step):
    def __str__(self) -> str:
        return "having no requests makes it 0"


class Awake(Step):
    why: Literal["requests", "scaling", "unknown", "unwakeable"]

    def __str__(self) -> str:
        why = {
            "requests": "having requests",
            "scaling": "having only just scaled",
            "unknown": "having no data from the router",
            "unwakeable": "having no Service or external metric to wake it",
        }[self.why]
        return f"{why} calls for {self.size}"


class Activated(Step):
    metric: str = ""
    """One that is above its activation threshold, if any is."""

    def __str__(self) -> str:
        if self.metric:
            return f"{self.metric} being active calls for at least {self.size}"
        return "having no metric above its activation threshold makes it 0"


class Woken(Step):
    service: Ref

    def __str__(self) -> str:
        return f"{self.service} holds a request for it"


class Stabilized(Step):
    direction: Literal["up", "down"]
    window: Seconds
    until: Instant

    def __str__(self) -> str:
        extreme = "lowest" if self.direction == "up" else "highest"
        return (
            f"the {extreme} recommendation of the last {duration(self.window)} "
            f"keeps it at {self.size} until {timestamp(self.until)}"
        )


class RateLimited(Step):
    direction: Literal["up", "down"]
    until: Instant | None
    """None if it may not move that way at all."""

    def __str__(self) -> str:
        if self.until is None:
            return f"scaling {self.direction} being disabled keeps it at {self.size}"
        until = timestamp(self.until)
        return f"the limit on scaling {self.direction} makes it {self.size} until {until}"


class Agreed(Step):
    """A target's autoscalers scale in only as far as all of them would."""

    peer: Ref

    def __str__(self) -> str:
        return f"{self.peer} still needs {self.size}"


class Bounded(Step):
    bound: Literal["minimum", "maximum", "limit on pods"]

    def __str__(self) -> str:
        return f"the {self.bound} makes it {self.size}"


Steps = tuple[
    Matched
    | Adjusted
    | Widened
    | Warming
    | Warmed
    | Tracked
    | Forecasted
    | Unmeasured
    | Idle
    | Awake
    | Activated
    | Woken
    | Stabilized
    | RateLimited
    | Agreed
    | Bounded,
    ...,
]


def in_words(steps: Steps) -> str:
    return ", and ".join(map(str, steps))


class Reason(Value, tag=True, tag_field="type"):
    """Why a policy did not act."""

    @property
    def kind(self) -> str:
        """A Held event is written only if this differs from the previous one's."""
        return type(self).__name__


class CoolingDown(Reason):
    until: Instant
    steps: Steps = ()

    def __str__(self) -> str:
        return _but(self.steps, f"the cooldown lasts until {timestamp(self.until)}")


class StillScaling(Reason):
    steps: Steps = ()

    def __str__(self) -> str:
        return _but(self.steps, "pods from an earlier change are still starting or stopping")


def _but(steps: Steps, obstacle: str) -> str:
    """What a policy would have requested, and what prevented it."""
    return f"{in_words(steps)}, but {obstacle}" if steps else obstacle


class NoChange(Reason):
    steps: Steps

    @property
    def kind(self) -> str:
        return type(self.steps[-1]).__name__

    def __str__(self) -> str:
        return in_words(self.steps)


class NoStep(Reason):
    value: Number | None
    threshold: float = 0

    def __str__(self) -> str:
        if self.value is None:
            return "there is no datapoint to pick a step by"
        return f"{_offset(self.value, self.threshold)}, which no step covers"


class Outbid(Reason):
    steps: Steps
    winner: Ref
    size: int

    def __str__(self) -> str:
        return _but(self.steps, f"{self.winner} fired too, and asks for {self.size}")


class Suspended(Reason):
    process: Process

    def __str__(self) -> str:
        return f"the group's {self.process} process is suspended"


class Disabled(Reason):
    def __str__(self) -> str:
        return "the policy is disabled"


class Managed(Reason):
    owner: Ref

    def __str__(self) -> str:
        return f"{self.owner} sets its size"


class SwitchedOff(Reason):
    def __str__(self) -> str:
        return "it was set to 0 pods, which turns autoscaling off until it is scaled up"


class Outdated(Reason):
    def __str__(self) -> str:
        return "the alarm had changed state again before its action was handled"


AnyReason = (
    CoolingDown
    | StillScaling
    | NoChange
    | NoStep
    | Outbid
    | Suspended
    | Disabled
    | Managed
    | SwitchedOff
    | Outdated
)
