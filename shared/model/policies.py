"""A policy turns an alarm's action into a size, and shows its working."""

from typing import Literal

from tidelog.shared.model.alarms import AlarmState, Evaluation
from tidelog.shared.model.base import EventId, Instant, Ref, Resource, Seconds, Spec, Target, Value
from tidelog.shared.model.text import timestamp
from tidelog.shared.model.workloads import Process

AdjustmentType = Literal["ChangeInCapacity", "ExactCapacity", "PercentChangeInCapacity"]


class PolicySpec(Spec):
    target: Target
    adjustment_type: AdjustmentType
    scaling_adjustment: int
    min_adjustment_magnitude: int | None = None
    cooldown: Seconds | None = None
    """With none, the target's default."""
    min_replicas: int | None = None
    max_replicas: int | None = None
    enabled: bool = True


class Trigger(Value):
    """An alarm's call on a policy."""

    alarm: Ref
    state: AlarmState
    evaluation: Evaluation
    repeat: bool = False


class Firing(Value):
    """A fired action that no outcome has cited yet."""

    event: EventId
    trigger: Trigger


class Policy(Resource, kw_only=True):
    spec: PolicySpec
    pending: tuple[Firing, ...] = ()
    acted_on: Instant = 0
    """The time of the latest evaluation that it scaled on, so that none is used twice."""
    held_for: str = ""
    """The type of reason last recorded for not acting, if it has not acted since."""
    held_at: Instant | None = None

    def uses(self) -> tuple[Target, ...]:
        return (self.spec.target,)


class Step(Value, tag=True, tag_field="type"):
    """One line of a policy's arithmetic."""

    size: int
    """The size after this step."""


class Adjusted(Step):
    by: AdjustmentType
    amount: int
    start: int

    def __str__(self) -> str:
        if self.by == "ExactCapacity":
            return f"exactly {self.size}"
        sign, unit = "-" if self.amount < 0 else "+", "%" * (self.by != "ChangeInCapacity")
        return f"{self.start} {sign} {abs(self.amount)}{unit} is {self.size}"


class Widened(Step):
    magnitude: int

    def __str__(self) -> str:
        return f"a change of at least {self.magnitude} makes it {self.size}"


class Bounded(Step):
    bound: Literal["minimum", "maximum", "limit on pods"]

    def __str__(self) -> str:
        return f"the {self.bound} makes it {self.size}"


Steps = tuple[Adjusted | Widened | Bounded, ...]


class Reason(Value, tag=True, tag_field="type"):
    """Why a policy did not act."""


class CoolingDown(Reason):
    until: Instant

    def __str__(self) -> str:
        return f"the cooldown lasts until {timestamp(self.until)}"


class StillScaling(Reason):
    def __str__(self) -> str:
        return "pods from an earlier change are still starting or stopping"


class NoChange(Reason):
    steps: Steps

    def __str__(self) -> str:
        return ", and ".join(map(str, self.steps))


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


class Outdated(Reason):
    def __str__(self) -> str:
        return "the alarm had moved on by the time that its action was taken up"


AnyReason = CoolingDown | StillScaling | NoChange | Suspended | Disabled | Managed | Outdated
