"""Events about a workload's size.

Any service may request one, but only the group manager or the rollout controller, whichever owns
the size, sets it.
"""

from msgspec.structs import replace

from tidelog.shared.model.base import Cause, Instant, Ref, Seconds, Stamp, Uid
from tidelog.shared.model.common.formatting import count, timestamp
from tidelog.shared.model.events.base import Event
from tidelog.shared.model.scaling.autoscaler import Autoscaler, Bounds, Scaler
from tidelog.shared.model.scaling.policy import Policy, Trigger
from tidelog.shared.model.scaling.steps_and_reasons import AnyReason, Steps, in_words
from tidelog.shared.model.workloads.group import (
    LONGEST_RATE_PERIOD,
    Activity,
    Change,
    Group,
    Request,
    Resize,
    Size,
    Workload,
)
from tidelog.shared.model.world import World


class SizeApplied(Event[Workload]):
    """The registry requests the replicas or the bounds that an applied file gives."""

    resize: Resize

    def words(self) -> str:
        return f"An applied file asks for {self.resize}."

    def change(self, workload: Workload, at: Stamp) -> Workload:
        return replace(workload, requests=(*workload.requests, Request(at.id, self.resize)))


class ScaleRequested(Event[Workload]):
    """A policy or an autoscaler asks for a size."""

    policy: Ref
    old: int
    new: int
    steps: Steps
    cooldown: Seconds = 0
    trigger: Trigger | None = None
    warmup: Seconds = 0
    least_busy: tuple[Uid, ...] = ()
    """For a scale-in: the pods, the idlest first."""

    def words(self) -> str:
        asks = f"{self.policy} asks for {count(self.new, 'pod')}"
        return f"{asks}: {in_words(self.steps)}.{_repeat_note(self.trigger)}"

    def change(self, workload: Workload, at: Stamp) -> Workload:
        request = Request(
            at.id, Resize(self.new), self.cooldown, self.policy, self.warmup, self.least_busy
        )
        return replace(workload, requests=(*workload.requests, request))

    def apply_side_effects(self, world: World, _: Workload, at: Stamp) -> None:
        if scaler := world.get(Scaler, self.policy.uid):
            if isinstance(scaler, Policy) and self.trigger:
                scaler = replace(scaler, acted_on=self.trigger.evaluation.time)
            scaler = _with_outcome(scaler, self.cause, at)
            world.put(replace(scaler, scaled_at=at.time, scaled_to_zero=not self.new, held_for=""))

    @property
    def related(self) -> tuple[Ref, ...]:
        return (self.policy,)


class WouldScale(Event[Workload]):
    """Written in place of ScaleRequested by a policy that is a dry run."""

    policy: Ref
    old: int
    new: int
    steps: Steps
    trigger: Trigger | None = None

    def words(self) -> str:
        would = f"{self.policy} is a dry run, and would go from {self.old} to"
        return (
            f"{would} {count(self.new, 'pod')}: {in_words(self.steps)}.{_repeat_note(self.trigger)}"
        )

    def fold(self, world: World, at: Stamp) -> None:
        if scaler := world.get(Scaler, self.policy.uid):
            scaler = _with_outcome(scaler, self.cause, at)
            world.put(replace(scaler, dry_run_change=(self.old, self.new), dry_run_at=at.time))

    @property
    def related(self) -> tuple[Ref, ...]:
        return (self.policy,)


class Held(Event[Workload]):
    """A policy was triggered, but did not scale."""

    policy: Ref
    reason: AnyReason
    trigger: Trigger | None = None

    def words(self) -> str:
        called = f" for {self.trigger.alarm}" if self.trigger else ""
        return f"{self.policy} did not scale it{called}: {self.reason}.{_repeat_note(self.trigger)}"

    def fold(self, world: World, at: Stamp) -> None:
        if scaler := world.get(Scaler, self.policy.uid):
            scaler = _with_outcome(scaler, self.cause, at)
            world.put(
                replace(scaler, dry_run_change=None, held_for=self.reason.kind, held_at=at.time)
            )

    @property
    def related(self) -> tuple[Ref, ...]:
        return (self.policy,)


def _repeat_note(trigger: Trigger | None) -> str:
    if trigger is None or not trigger.repeat:
        return ""
    return f" {trigger.alarm} is still in {trigger.state}: {trigger.evaluation}."


def _with_outcome(scaler: Scaler, cause: Cause, at: Stamp) -> Scaler:
    """The scaler once `cause` has an outcome, and so is no longer pending."""
    if isinstance(scaler, Policy):
        pending = tuple(firing for firing in scaler.pending if firing.event != cause)
        scaler = replace(scaler, pending=pending)
    return replace(scaler, because=at.id)


class BoundsMoved(Event[Autoscaler]):
    """The policy service moves an autoscaler's live bounds."""

    old: Bounds
    new: Bounds

    def words(self) -> str:
        return (
            f"Its bounds are now {self.new.minimum} to {self.new.maximum}, "
            f"and were {self.old.minimum} to {self.old.maximum}."
        )

    def change(self, autoscaler: Autoscaler, at: Stamp) -> Autoscaler:
        return replace(autoscaler, moved_bounds=self.new, bounded_by=at.id, because=at.id)


class Scaled(Event[Workload]):
    old: Size
    new: Size
    cooldown: Seconds = 0

    def words(self) -> str:
        old, new = self.old, self.new
        if old.desired == new.desired:
            words = f"Stays at {count(new.desired, 'pod')}"
        else:
            words = f"Scaled from {old.desired} to {count(new.desired, 'pod')}"
        if (old.minimum, old.maximum) != (new.minimum, new.maximum):
            words += f", with bounds of {new.minimum} to {new.maximum}"
        return f"{words}."

    def change(self, workload: Workload, at: Stamp) -> Workload:
        granted = next((each for each in workload.requests if each.event == self.cause), None)
        requests = tuple(each for each in workload.requests if each.event != self.cause)
        workload = replace(workload, size=self.new, requests=requests, because=at.id)
        if self.old.desired == self.new.desired:
            return workload
        if isinstance(workload, Group):
            workload = replace(workload, last_change_cause=at.id)
        # Scaling by hand must not cancel the cooldown of a policy's change that is under way.
        cooldown = max(self.cooldown, workload.activity.cooldown if workload.activity else 0)
        return replace(
            workload,
            sized_by=at.id,
            activity=Activity(at.id, at.time, cooldown),
            changes=self._changes(workload, granted, at.time),
            least_busy=granted.least_busy if granted else (),
        )

    def _changes(
        self, workload: Workload, granted: Request | None, now: Instant
    ) -> tuple[Change, ...]:
        pods = self.new.desired - self.old.desired
        # A scale-in ends every warm-up, as the pods that were warming may be the ones to go.
        changes = [
            change if pods > 0 else replace(change, warmup=0)
            for change in workload.changes_until(now)
            if now < max(change.time + LONGEST_RATE_PERIOD, change.warm_at(now))
        ]
        if granted and granted.policy:
            changes.append(Change(now, pods, granted.warmup if pods > 0 else 0))
        return tuple(changes)


class ScalingFinished(Event[Workload]):
    ready: int
    desired: int
    cooldown_ends: Instant | None = None

    def words(self) -> str:
        words = f"Finished scaling, with {self.ready} of {count(self.desired, 'pod')} ready."
        if self.cooldown_ends is not None:
            words += f" The cooldown lasts until {timestamp(self.cooldown_ends)}."
        return words

    def change(self, workload: Workload, at: Stamp) -> Workload:
        changes = tuple(c if c.finished else replace(c, finished=at.time) for c in workload.changes)
        if self.cooldown_ends and self.cooldown_ends > (workload.cooldown_until(at.time) or 0):
            workload = replace(workload, cooldown_began=at.time, cooldown_ends=self.cooldown_ends)
        return replace(workload, activity=None, changes=changes)


Events = SizeApplied | ScaleRequested | WouldScale | Held | BoundsMoved | Scaled | ScalingFinished
