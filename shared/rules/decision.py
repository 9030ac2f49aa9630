"""A service's rules, which are pure functions, and the decisions that they return."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from tidelog.shared.model.base import Instant, Ref, Resource, Uid
from tidelog.shared.model.events import AnyEvent
from tidelog.shared.model.events.leadership import RuleFailed, RuleRecovered, TookOver
from tidelog.shared.model.log.answers import Answer, Refused, Result
from tidelog.shared.model.log.inputs import FaultReport, Input, Signal, TakeOver
from tidelog.shared.model.world import Holder, R, World

LONGEST_SLEEP = 60
"""Timers do not follow the wall clock when it jumps, or when the machine has been asleep."""


@dataclass(frozen=True)
class Decision:
    events: Sequence[AnyEvent] = ()
    wake_at: Instant | None = None
    """When to reconcile the same resource again, if it does not change before then."""
    answer: Answer | None = None
    signals: Sequence[tuple[str, Signal]] = ()
    """What to send to which service. Signals may be lost, and are not stored."""


@dataclass(frozen=True)
class Rules:
    decide: Callable[[World, Input, Instant], Decision]
    """No I/O, no clock and no randomness. It raises Refused to reject a command."""
    to_reconcile: Callable[[World, Resource], Iterable[Uid]] = lambda _world, _resource: ()
    """Which resources to reconcile after this one has changed or been deleted."""

    def run(self, world: World, given: Input, now: Instant) -> Decision:
        if isinstance(given, TakeOver):
            return _take_over(world, given)
        if isinstance(given, FaultReport):
            return _record_fault(world, given)
        return self.decide(world, given, now)


NO_RULES = Rules(decide=lambda _world, _input, _now: Decision())
"""For a service that decides nothing, but needs leader election."""


def _take_over(world: World, claim: TakeOver) -> Decision:
    epoch = world.holders.get(claim.writer, Holder()).epoch + 1
    writer = Ref("Writer", "", claim.writer, claim.writer)
    return Decision([TookOver(epoch, claim.instance, resource=writer, cause=claim.writer)])


def _record_fault(world: World, report: FaultReport) -> Decision:
    """Only the first failure is recorded, as the error's text may differ each time."""
    resource, writer = world.resources.get(report.uid), report.writer
    if resource is None:
        return Decision()
    was_failing = any(each.writer == writer for each in resource.faults)
    if was_failing == (report.fault is not None):
        return Decision()
    if report.fault:
        return Decision([RuleFailed(report.fault, resource=resource.ref, cause=writer)])
    return Decision([RuleRecovered(writer, resource=resource.ref, cause=writer)])


def subject(world: World, cls: type[R], ref: Ref) -> R:
    """The resource that a command is about."""
    resource = world.resources.get(ref.uid)
    if resource is None:
        raise Refused(f"{ref} no longer exists", gone=True)
    if not isinstance(resource, cls):
        raise Refused(f"that cannot be done to {ref}")
    return resource


def done(resource: Ref, verb: str, events: Sequence[AnyEvent], note: str = "") -> Decision:
    """The decision for a command that succeeded on one resource."""
    return Decision(events, answer=Answer(results=(Result(resource, verb, note),)))


def earliest(times: Iterable[Instant | None], after: Instant) -> Instant | None:
    """The next of these times that is still to come, for `wake_at`."""
    return min((time for time in times if time is not None and time > after), default=None)
