"""The inputs of decisions: all that a rule may know besides the world.

Each commit stores its input, so that it can be replayed.
"""

from typing import Literal

from msgspec import field

from tidelog.shared.model.alarms.alarm import AlarmState, Datapoint
from tidelog.shared.model.analysis.measurements import Result
from tidelog.shared.model.base import EventId, Instant, Ref, RuleFault, Seconds, Uid, Value
from tidelog.shared.model.common.gaps import Gap
from tidelog.shared.model.common.series import NearMiss
from tidelog.shared.model.compute.launch_template import LaunchTemplateRef
from tidelog.shared.model.document import Document
from tidelog.shared.model.scaling.forecast import Forecast
from tidelog.shared.model.scaling.metric_targets import MetricValue
from tidelog.shared.model.scaling.policy import Trigger
from tidelog.shared.model.workloads.group import Resize
from tidelog.shared.model.workloads.refresh import RefreshPreferences


class Input(Value, tag=True, tag_field="type"):
    pass


class TakeOver(Input):
    writer: str
    instance: str


class Unreadable(Value):
    """A damaged record of the log that a user has chosen to skip."""

    position: int
    problem: str
    time: Instant
    """The time of the last commit before it."""
    who: str


class SetAside(Input):
    records: tuple[Unreadable, ...]


class FaultReport(Input):
    """A service's rule raised an exception for the resource `uid`. No fault means it recovered."""

    writer: str
    uid: Uid
    fault: RuleFault | None = None


class Reconcile(Input, tag="Look"):
    """Reconcile one resource with its desired state. It may have been deleted by now."""

    uid: Uid


class HeartbeatReport(Input, tag="RollCall"):
    """For each host, how long the group manager has received no heartbeat from it."""

    silence: dict[str, Seconds]
    heard: tuple[str, ...]
    """The hosts whose heartbeats are arriving."""


class WebhookReport(Input):
    """The result of delivering a webhook of the alarm `uid`."""

    uid: Uid
    fired: EventId
    delivered: bool
    attempts: int
    result: str


class Signal(Input, kw_only=True):
    """A periodic message, which may be lost.

    Only the newest on each topic is used, and only while it is fresh.
    """

    uid: Uid
    generation: int
    time: Instant

    @property
    def topic(self) -> str:
        return ""

    def is_fresh(self, interval: Seconds, now: Instant) -> bool:
        """It is fresh until the next one is overdue, with a margin for clock skew."""
        return now - self.time <= interval + 5


class AlarmReading(Signal):
    """An alarm's whole evaluation range, up to `time`: oldest first, empty periods left out."""

    datapoints: tuple[Datapoint, ...]
    near_miss: NearMiss | None = None
    lost: tuple[Instant, ...] = ()
    """The starts of the periods that lost samples. They have no datapoint."""
    gap: Gap | None = None
    """The latest gap in those periods."""


class AnalysisReading(Signal):
    """A result for one metric of the run `uid`. It is ignored unless `taken` is up to date."""

    metric: str
    taken: int
    """How many measurements the metric has had before."""
    result: Result

    @property
    def topic(self) -> str:
        return self.metric


class Repeat(Signal):
    """The alarm `uid` is still in the same state, and triggers a policy again."""

    policy: Uid
    trigger: Trigger
    since: EventId

    @property
    def topic(self) -> str:
        return self.policy


class Repeats(Signal):
    """The repeats that arrived together for the policies of the workload `uid`."""

    repeats: tuple[Repeat, ...]


class WindowLimit(Value):
    """The lowest or the highest recommendation within a stabilization window."""

    size: int
    until: Instant
    """When it leaves the window."""


class RecommendationHistory(Value):
    """An autoscaler's earlier recommendations, which the policy service keeps in memory."""

    lowest: WindowLimit | None = None
    highest: WindowLimit | None = None
    peers: dict[Uid, int] = {}
    """The highest recommendation of each other autoscaler that has the same target."""


class ScalerReading(Signal):
    """The current value of each of an autoscaler's metrics."""

    values: tuple[MetricValue, ...] = field(name="measures")
    least_busy: tuple[Uid, ...] = ()
    """The target's pods, the idlest first."""
    has_requests: bool | None = None
    """For scale to zero: whether its Services have requests. None if that is unknown."""
    history: RecommendationHistory = field(default=RecommendationHistory(), name="recall")
    """The policy service adds this."""
    forecast: Forecast | None = None
    """For ForecastScaling, while the load is known."""


class Wake(Signal):
    """A Service is holding requests for the target of the autoscaler `uid`, which has no pods."""

    service: Ref

    @property
    def topic(self) -> str:
        return "wake"


class Command(Input, kw_only=True):
    id: str
    """For idempotency: a command with the same id gets the first one's answer."""
    who: str
    after: int = 0
    """The log position that the sender had seen. The receiver catches up with it first."""
    claimed: bool = False
    """Whether `who` is only what a holder of the home's token said. A named token is in `who`."""

    @property
    def author(self) -> str:
        """`who`, for text that is read without the command: a claimed name is marked as one."""
        return claimed_name(self.who) if self.claimed else self.who


def claimed_name(name: str) -> str:
    return f"the home's token, claiming to be {name}"


class Apply(Command):
    documents: tuple[Document, ...]
    dry_run: bool = False
    only_create: bool = False
    stack: str = ""
    """The stack's name, if the user gave it. Otherwise it was taken from a file's name."""
    amend: bool = False
    """The documents are edits of resources as they stood at `after`. One that has changed since is
    refused, so that neither change is lost. Sizes stay, and labels count as set by hand."""


class Deploy(Command):
    """Record a release. One of the documents is the Stack."""

    documents: tuple[Document, ...]
    dry_run: bool = False
    timeout: Seconds | None = None
    changed_keys: dict[str, tuple[str, ...]] = {}
    """For each Secret, the keys whose values have changed. No rule can read the values."""


class Rollback(Command):
    """Record a release that has the documents of an earlier one of the Stack `resource`."""

    resource: Ref
    to: int | None = None
    dry_run: bool = False
    timeout: Seconds | None = None
    changed_keys: dict[str, tuple[str, ...]] = {}


class Delete(Command):
    resources: tuple[Ref, ...]
    orphan: bool = False
    force: bool = False
    grace: Seconds | None = None


class Label(Command):
    """Set labels and annotations. None removes one."""

    resource: Ref
    labels: dict[str, str | None] = {}
    annotations: dict[str, str | None] = {}


class Scale(Command):
    resource: Ref
    resize: Resize


class Promote(Command):
    resource: Ref
    full: bool = False


class Abort(Command):
    resource: Ref


class Retry(Command):
    resource: Ref


class Pause(Command):
    resource: Ref
    paused: bool


class Undo(Command):
    resource: Ref
    to_revision: int | None = None


class Restart(Command):
    resource: Ref


class SetImage(Command):
    resource: Ref
    images: dict[str, str]
    """By the container's name, or `*` for all."""
    pins: dict[str, str] = {}
    """For a pinned workload, what each of those tags means."""


class Execute(Command):
    resource: Ref
    honor_cooldown: bool = False
    metric_value: float | None = None
    breach_threshold: float | None = None


class SetAlarmState(Command):
    resource: Ref
    state: AlarmState
    reason: str = ""
    data: str = ""


class Cordon(Command):
    resource: Ref
    mode: Literal["cordon", "drain", "uncordon"]


class Protect(Command):
    resource: Ref
    protected: bool


class Terminate(Command):
    """Stop a pod and lower its group's size in one step, so that no other pod comes or goes."""

    resource: Ref


class SetHealth(Command):
    resource: Ref
    healthy: bool
    respect_grace: bool = True


class StartRefresh(Command):
    resource: Ref
    preferences: RefreshPreferences | None = None
    """With None, those of `rollout restart`."""
    launch_template: LaunchTemplateRef | None = None


class CancelRefresh(Command):
    resource: Ref
    roll_back: bool = False


Signals = AlarmReading | AnalysisReading | Repeat | Repeats | ScalerReading | Wake
_RolloutCommands = Promote | Abort | Retry | Pause | Undo | Restart | SetImage
Commands = (
    Apply
    | Deploy
    | Rollback
    | Delete
    | Label
    | _RolloutCommands
    | Scale
    | Execute
    | SetAlarmState
    | Cordon
    | Protect
    | SetHealth
    | Terminate
    | StartRefresh
    | CancelRefresh
)
