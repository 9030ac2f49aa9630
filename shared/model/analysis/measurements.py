"""One metric of an analysis run: its measurements, its schedule and its outcome."""

from typing import Literal, NamedTuple

from tidelog.shared.model.analysis.providers import Provider
from tidelog.shared.model.base import EventId, Instant, Number, Seconds, Value
from tidelog.shared.model.common.formatting import count
from tidelog.shared.model.common.gaps import Gap

Verdict = Literal["Successful", "Inconclusive", "Error", "Failed"]
"""From best to worst."""

ERROR_RETRY_SECONDS = 10


class Estimate(Value):
    """A value, with its confidence interval."""

    low: Number
    value: Number
    high: Number


class Traffic(Value):
    """What the router saw of one version."""

    requests: int
    errors: int
    error_rate: Estimate
    latency: Estimate
    unfinished: int = 0
    """The canary's requests that may hang: those in flight, beyond the stable version's norm."""


class Outlook(Value):
    """What a comparison still needs for a verdict, at the rates seen so far."""

    requests: int
    seconds: Seconds | None = None
    """None if the canary has had no requests."""


class _Result(Value, tag=True, tag_field="type"):
    pass


class Scalar(_Result):
    value: Number


class Vector(_Result):
    values: tuple[Number, ...]


class Json(_Result):
    text: str


class Comparison(_Result):
    canary: Traffic
    stable: Traffic
    gap: Gap | None = None
    """Samples were lost, so only the requests since then are compared."""
    outlook: Outlook | None = None


class Fault(_Result):
    message: str


Result = Scalar | Vector | Json | Comparison | Fault


class Measurement(Value):
    verdict: Verdict
    time: Instant
    message: str
    """The figures, and how they were judged."""
    value: str = ""
    """The result that a condition was given, cut short."""
    comparison: Comparison | None = None


class Check(Value):
    """A metric with its arguments filled in."""

    name: str
    provider: Provider
    success_condition: str = ""
    failure_condition: str = ""
    initial_delay: Seconds = 0
    interval: Seconds = 0
    count: int | None = 1
    """None means no limit."""
    failure_limit: int | None = 0
    inconclusive_limit: int = 0
    consecutive_error_limit: int = 4
    consecutive_success_limit: int | None = None
    dry_run: bool = False
    keep: int = 10


class Outcome(NamedTuple):
    verdict: Verdict
    reason: str


class Waiting(Value):
    """The figures so far of a comparison that needs more requests."""

    time: Instant
    requests: int
    message: str


class Progress(Value):
    due: Instant
    """When the next measurement starts."""
    because: EventId
    successful: int = 0
    failed: int = 0
    inconclusive: int = 0
    errors: int = 0
    errors_in_a_row: int = 0
    successes_in_a_row: int = 0
    measurements: tuple[Measurement, ...] = ()
    """The latest few, oldest first."""
    waiting: Waiting | None = None

    @property
    def counted(self) -> int:
        """Errors do not use up a metric's count."""
        return self.successful + self.failed + self.inconclusive

    @property
    def taken(self) -> int:
        return self.counted + self.errors

    def after(self, measurement: Measurement, check: Check, event: EventId) -> "Progress":
        good, error = measurement.verdict == "Successful", measurement.verdict == "Error"
        return Progress(
            due=measurement.time + (ERROR_RETRY_SECONDS if error else check.interval),
            because=event,
            successful=self.successful + good,
            failed=self.failed + (measurement.verdict == "Failed"),
            inconclusive=self.inconclusive + (measurement.verdict == "Inconclusive"),
            errors=self.errors + error,
            errors_in_a_row=self.errors_in_a_row + 1 if error else 0,
            successes_in_a_row=self.successes_in_a_row + 1 if good else 0,
            measurements=(*self.measurements, measurement)[-check.keep :],
        )

    def outcome(self, check: Check) -> Outcome | None:
        """How the metric ended, if it has."""
        if tripped := self._limit_exceeded(check):
            return tripped
        streak = check.consecutive_success_limit
        if streak and self.successes_in_a_row >= streak:
            return Outcome("Successful", f"{streak} in a row passed")
        if check.count is None or self.counted < check.count:
            return None
        if streak:
            verdict: Verdict = "Failed" if check.failure_limit is None else "Inconclusive"
            return Outcome(verdict, f"never {streak} good in a row (consecutiveSuccessLimit)")
        # A metric with no successful measurement must not pass, however high its limits are.
        verdict = "Successful" if self.successful else "Inconclusive"
        return Outcome(verdict, f"{self.successful} of {count(self.counted, 'measurement')} passed")

    def _limit_exceeded(self, check: Check) -> Outcome | None:
        limits: tuple[tuple[Verdict, int, str, str, int | None], ...] = (
            ("Failed", self.failed, "failed", "failureLimit", check.failure_limit),
            (
                "Inconclusive",
                self.inconclusive,
                "could not tell",
                "inconclusiveLimit",
                check.inconclusive_limit,
            ),
            (
                "Error",
                self.errors_in_a_row,
                "in a row could not be taken",
                "consecutiveErrorLimit",
                check.consecutive_error_limit,
            ),
        )
        for verdict, number, what, name, limit in limits:
            if limit is not None and number > limit:
                return Outcome(verdict, f"{count(number, 'measurement')} {what}, {name} is {limit}")
        return None

    def words(self, check: Check) -> str:
        name = f"{check.name} (dry run)" if check.dry_run else check.name
        if self.waiting and not self.measurements:
            return f"{name}: {self.waiting.message}"
        if not self.measurements:
            return f"{name}: not measured yet"
        outcome = self.outcome(check)
        tally = outcome.reason if outcome else f"{self.successful} of {self.taken} passed so far"
        message = self.measurements[-1].message
        return (
            f"{name}: {message}" if outcome and self.taken == 1 else f"{name}: {message} ({tally})"
        )
