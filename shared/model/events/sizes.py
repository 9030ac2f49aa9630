"""Anyone may ask for a size. Only its owner sets it: the group manager or rollout controller."""

from msgspec.structs import replace

from tidelog.shared.model.base import Cause, Instant, Ref, Seconds, Stamp
from tidelog.shared.model.events.base import Event
from tidelog.shared.model.policies import AnyReason, Policy, Steps, Trigger
from tidelog.shared.model.text import count, timestamp
from tidelog.shared.model.workloads import Activity, Group, Request, Resize, Size, Workload
from tidelog.shared.model.world import World


class SizeApplied(Event[Workload]):
    """The registry asks for the count or the bounds that a file gives."""

    resize: Resize

    def words(self) -> str:
        return f"An applied file asks for {self.resize}."

    def change(self, workload: Workload, at: Stamp) -> Workload:
        return replace(workload, requests=(*workload.requests, Request(at.id, self.resize)))


class ScaleRequested(Event[Workload]):
    """A policy asks for a size."""

    policy: Ref
    old: int
    new: int
    steps: Steps
    cooldown: Seconds
    trigger: Trigger | None = None

    def words(self) -> str:
        working = ", and ".join(map(str, self.steps))
        words = f"{self.policy} asks for {count(self.new, 'pod')}: {working}."
        if self.trigger and self.trigger.repeat:
            alarm, state = self.trigger.alarm, self.trigger.state
            words += f" {alarm} is still in {state}: {self.trigger.evaluation}."
        return words

    def change(self, workload: Workload, at: Stamp) -> Workload:
        request = Request(at.id, Resize(desired=self.new), self.cooldown)
        return replace(workload, requests=(*workload.requests, request))

    def ripple(self, world: World, _: Workload, at: Stamp) -> None:
        if policy := world.get(Policy, self.policy.uid):
            acted_on = self.trigger.evaluation.time if self.trigger else policy.acted_on
            world.put(replace(_cited(policy, self.cause, at), acted_on=acted_on, held_for=""))

    @property
    def related(self) -> tuple[Ref, ...]:
        return (self.policy,)


class Held(Event[Workload]):
    """A policy was called on, and did not act."""

    policy: Ref
    reason: AnyReason
    trigger: Trigger

    def words(self) -> str:
        return f"{self.policy} did not scale it for {self.trigger.alarm}: {self.reason}."

    def fold(self, world: World, at: Stamp) -> None:
        if policy := world.get(Policy, self.policy.uid):
            reason = type(self.reason).__name__
            world.put(replace(_cited(policy, self.cause, at), held_for=reason, held_at=at.time))

    @property
    def related(self) -> tuple[Ref, ...]:
        return (self.policy,)


def _cited(policy: Policy, cause: Cause, at: Stamp) -> Policy:
    pending = tuple(firing for firing in policy.pending if firing.event != cause)
    return replace(policy, pending=pending, because=at.id)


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
        requests = tuple(request for request in workload.requests if request.event != self.cause)
        workload = replace(workload, size=self.new, requests=requests, because=at.id)
        if self.old.desired == self.new.desired:
            return workload
        if isinstance(workload, Group):
            workload = replace(workload, upset_by=at.id)
        # Scaling by hand must not cancel the cooldown of a policy's change that is under way.
        cooldown = max(self.cooldown, workload.activity.cooldown if workload.activity else 0)
        return replace(workload, sized_by=at.id, activity=Activity(at.id, at.time, cooldown))


class ScalingFinished(Event[Workload]):
    ready: int
    desired: int
    cooldown_ends: Instant | None = None

    def words(self) -> str:
        words = f"Finished scaling, with {self.ready} of {count(self.desired, 'pod')} ready."
        if self.cooldown_ends is not None:
            words += f" The cooldown lasts until {timestamp(self.cooldown_ends)}."
        return words

    def change(self, workload: Workload, _: Stamp) -> Workload:
        ends = max(workload.cooldown_ends, self.cooldown_ends or 0)
        return replace(workload, activity=None, cooldown_ends=ends)


Events = SizeApplied | ScaleRequested | Held | Scaled | ScalingFinished
