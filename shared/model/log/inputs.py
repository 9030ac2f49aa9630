"""All that a decision may know beyond the world. A commit stores the input that it came from."""

from typing import Literal

from tidelog.shared.model.alarms.alarm import AlarmState, Datapoint
from tidelog.shared.model.analysis.measurements import Result
from tidelog.shared.model.base import EventId, Instant, Labels, Ref, RuleFault, Seconds, Uid, Value
from tidelog.shared.model.common.series import NearMiss
from tidelog.shared.model.kinds import AnySpec
from tidelog.shared.model.scaling.metric_targets import Measure
from tidelog.shared.model.scaling.policy import Trigger
from tidelog.shared.model.workloads.group import Resize


class Input(Value, tag=True, tag_field="type"):
    pass


class TakeOver(Input):
    writer: str
    instance: str


class Unreadable(Value):
    """A record of the log that a user has chosen to go on without."""

    position: int
    problem: str
    time: Instant
    """That of the last commit before it."""
    who: str


class SetAside(Input):
    records: tuple[Unreadable, ...]


class FaultReport(Input):
    """A service's rule has raised for the resource `uid` or, with no fault, works again."""

    writer: str
    uid: Uid
    fault: RuleFault | None = None


class Look(Input):
    """Compare one resource with what it should be. It may be gone by now."""

    uid: Uid


class RollCall(Input):
    """For each host, how long the group manager has listened for it in vain."""

    silence: dict[str, Seconds]
    heard: tuple[str, ...]
    """The hosts whose heartbeats are arriving."""


class WebhookReport(Input):
    """What came of a delivery of the alarm `uid`."""

    uid: Uid
    fired: EventId
    delivered: bool
    attempts: int
    result: str


class Signal(Input, kw_only=True):
    """A message that is soon sent again, so only the newest on a topic counts, while fresh."""

    uid: Uid
    generation: int
    time: Instant

    @property
    def topic(self) -> str:
        return ""

    def is_fresh(self, interval: Seconds, now: Instant) -> bool:
        """Fresh until its successor is overdue, with slack for clocks that differ."""
        return now - self.time <= interval + 5


class AlarmReading(Signal):
    """An alarm's whole evaluation range, up to `time`: oldest first, empty periods left out."""

    datapoints: tuple[Datapoint, ...]
    near_miss: NearMiss | None = None


class AnalysisReading(Signal):
    """A result for one metric of the run `uid`. It counts only as that metric's next."""

    metric: str
    taken: int
    """How many measurements the metric has had before."""
    result: Result

    @property
    def topic(self) -> str:
        return self.metric


class Repeat(Signal):
    """The alarm `uid` still stands, and calls on a policy again."""

    policy: Uid
    trigger: Trigger
    since: EventId

    @property
    def topic(self) -> str:
        return self.policy


class Repeats(Signal):
    """The repeats that came together for the policies of the workload `uid`."""

    repeats: tuple[Repeat, ...]


class Extreme(Value):
    """The lowest or the highest size that an autoscaler has wished for within a window."""

    size: int
    until: Instant
    """When it leaves the window."""


class Recall(Value):
    """What the policy service remembers of earlier wishes."""

    lowest: Extreme | None = None
    highest: Extreme | None = None
    peers: dict[Uid, int] = {}
    """The highest of each other autoscaler of the same target."""


class ScalerReading(Signal):
    """A measure for each of an autoscaler's aims."""

    measures: tuple[Measure, ...]
    least_busy: tuple[Uid, ...] = ()
    """The target's pods, the idlest first."""
    has_requests: bool | None = None
    """For one that may sleep: whether its Services have any. None if that is not known."""
    recall: Recall = Recall()
    """The policy service adds this."""


class Wake(Signal):
    """A Service holds requests for the sleeping target of the autoscaler `uid`."""

    service: Ref

    @property
    def topic(self) -> str:
        return "wake"


class Command(Input, kw_only=True):
    id: str
    """A repeat of the id gets the first answer."""
    who: str
    after: int = 0
    """The log position that the sender had seen. The receiver catches up with it first."""


class Document(Value):
    """One resource of a manifest, translated."""

    kind: str
    namespace: str
    name: str
    spec: AnySpec
    labels: Labels = {}
    annotations: Labels = {}


class Apply(Command):
    documents: tuple[Document, ...]
    dry_run: bool = False
    only_create: bool = False
    stack: str = ""
    """The stack's name, if the user gave it. Otherwise it was taken from a file's."""
    amend: bool = False
    """The documents are edits of resources as they stood at `after`. One that has changed since is
    refused, so that neither change is lost. Sizes stay, and labels count as set by hand."""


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


Signals = AlarmReading | AnalysisReading | Repeat | Repeats | ScalerReading | Wake
_RolloutCommands = Promote | Abort | Retry | Pause | Undo | Restart | SetImage
Commands = (
    Apply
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
)
