"""A symptom is something that is wrong at one moment. One that lasts becomes a problem."""

from typing import Literal, NamedTuple

from tidelog.shared.model.base import Cause, EventId, Instant, Ref, Seconds, Value

Severity = Literal["critical", "warning"]


class Reason(NamedTuple):
    severity: Severity
    starts_after: Seconds
    """How long the symptom has to last, so that a blip is not a problem."""
    ends_after: Seconds
    """How long it has to be gone."""


REASONS = {
    "PartDown": Reason("critical", 30, 10),
    "NoReadyPods": Reason("critical", 20, 20),
    "RequestsFailing": Reason("critical", 15, 20),
    "HostLost": Reason("critical", 0, 10),
    "CrashLoop": Reason("critical", 15, 10),
    "ReleaseFailed": Reason("critical", 0, 0),
    "RolloutAborted": Reason("critical", 0, 0),
    "AlarmFiring": Reason("critical", 0, 0),
    "ImagePullFailed": Reason("warning", 20, 20),
    "CannotStart": Reason("warning", 30, 10),
    "Unschedulable": Reason("warning", 30, 10),
    "ReleaseStalled": Reason("warning", 0, 0),
    "RolloutStalled": Reason("warning", 0, 0),
    "DiskFilling": Reason("warning", 30, 30),
    "CertificateNotRenewed": Reason("warning", 60, 0),
    "NamesUnreachable": Reason("warning", 30, 10),
    "JobFailed": Reason("warning", 0, 0),
    "JobMissed": Reason("warning", 0, 0),
    "ReadinessFlapping": Reason("warning", 0, 0),
    "MetricMissing": Reason("warning", 60, 10),
    "AtMaximum": Reason("warning", 120, 60),
    "InternalError": Reason("warning", 30, 10),
}
"""Worst first."""

PART = "Tidelog"
NATS = "nats"


def part(name: str) -> Ref:
    """What a problem with NATS or a service is about, since those are not resources."""
    return Ref(PART, "", name, f"{PART}/{name}")


class Symptom(Value):
    reason: str
    message: str
    command: str
    """What to try next."""
    cause: Cause
    patience: Seconds = 0
    """How much longer than usual it has to last."""
    conclusive: bool = True
    """If not, it keeps a problem from ending, but starts none: there is no evidence either way,
    or another problem explains it."""

    @property
    def starts_after(self) -> Seconds:
        return REASONS[self.reason].starts_after + self.patience


def inconclusive(reason: str) -> Symptom:
    return Symptom(reason, "", "", "", conclusive=False)


class Problem(Value):
    resource: Ref
    reason: str
    message: str
    command: str
    since: Instant
    started_by: EventId | None = None
    """None if it is not in the log, as when NATS or the alarms service is down."""

    @property
    def severity(self) -> Severity:
        return REASONS[self.reason].severity
