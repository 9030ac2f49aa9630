"""What `simulate` and `what-if` answer. Every field is always in the JSON, if only as null."""

from msgspec import Struct, field
from msgspec.structs import asdict

from tidelog.shared.model.alarms.alarm import AlarmState
from tidelog.shared.model.base import Instant

Steps = list[tuple[Instant, int]]
"""Pairs of epoch seconds and a number of pods, which holds until the next pair or the end."""


class _Public(Struct, frozen=True, rename="camel"):
    pass


class Resizing(_Public, frozen=True):
    time: str
    target: str
    """Kind/name."""
    namespace: str
    old: int = field(name="from")
    new: int = field(name="to")
    reason: str


class AlarmChange(_Public, frozen=True):
    time: str
    name: str
    namespace: str
    state: AlarmState


class Summary(_Public, frozen=True):
    """The last four are SPEC's measures of elasticity, as fractions. They need a known demand."""

    pod_hours: float
    scaling_actions: int
    peak_pods: int
    under_timeshare: float | None = None
    """The share of the time with fewer pods ready than the demand."""
    over_timeshare: float | None = None
    under_accuracy: float | None = None
    """The pods that were missing, as a share of the demand, averaged over the whole time."""
    over_accuracy: float | None = None


class Course(_Public, frozen=True):
    """One workload's results."""

    target: str
    namespace: str
    summary: Summary
    desired: Steps
    ready: Steps
    demand: Steps
    """The pods that the load needed. Empty if a pod's capacity is not known."""
    demand_basis: str
    """In words, how load was turned into pods."""


class Outcome(_Public, frozen=True):
    start: str
    end: str
    summary: Summary
    activities: list[Resizing]
    alarms: list[AlarmChange]
    targets: list[Course]
    notes: list[str]
    """What was assumed or estimated, in sentences."""


class NamedOutcome(Outcome, frozen=True):
    """One of several proposals that are compared."""

    name: str

    @staticmethod
    def of(name: str, outcome: Outcome) -> "NamedOutcome":
        return NamedOutcome(**asdict(outcome), name=name)


class Comparison(_Public, frozen=True):
    """All sides have the same targets, in the same order."""

    actual: Outcome
    proposed: Outcome
    estimated: bool
    """Whether more than the change itself can make them differ. The proposal's notes say what."""
    resolution: int
    """Of the coarsest metric history that was used, in seconds."""
    warnings: list[str]
    """Warnings about the proposed files."""
    proposals: list[NamedOutcome]
    """If several were given, each of them. `proposed` is then the first."""


class Update(_Public, frozen=True, omit_defaults=True):
    """A line of a what-if's answer. It has one of these."""

    progress: float | None = None
    """The share that is done."""
    result: Comparison | None = None
