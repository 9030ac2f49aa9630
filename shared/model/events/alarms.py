"""Events that the alarms service writes."""

from msgspec.structs import replace

from tidelog.shared.model.alarms.alarm import AlarmState, BaseAlarm, Evaluation, Evidence
from tidelog.shared.model.base import Ref, Stamp
from tidelog.shared.model.events.base import Event
from tidelog.shared.model.scaling.policy import Firing, Policy, Trigger
from tidelog.shared.model.world import World


class AlarmChanged(Event[BaseAlarm]):
    old: AlarmState
    new: AlarmState
    evaluation: Evidence

    def words(self) -> str:
        move = (
            f"Is in {self.new}" if self.old == self.new else f"Went from {self.old} to {self.new}"
        )
        return f"{move}: {self.evaluation}."

    def change(self, alarm: BaseAlarm, at: Stamp) -> BaseAlarm:
        return replace(
            alarm,
            state=self.new,
            evaluation=self.evaluation,
            changed_by=at.id,
            changed_at=at.time,
            because=at.id,
        )


class AlarmExplained(Event[BaseAlarm]):
    """The state is unchanged, but data is missing for a new reason, or is arriving again."""

    state: AlarmState
    evaluation: Evaluation

    def words(self) -> str:
        return f"Stays in {self.state}: {self.evaluation}."

    def change(self, alarm: BaseAlarm, at: Stamp) -> BaseAlarm:
        return replace(alarm, evaluation=self.evaluation, because=at.id)

    @property
    def is_warning(self) -> bool:
        return self.evaluation.near_miss is not None


class ActionFired(Event[BaseAlarm]):
    """The action is pending on its policy until an outcome event names this one as its cause."""

    policy: Ref

    def words(self) -> str:
        return f"Fired {self.policy}."

    def apply_side_effects(self, world: World, alarm: BaseAlarm, at: Stamp) -> None:
        policy = world.get(Policy, self.policy.uid)
        if policy and alarm.evaluation:
            firing = Firing(at.id, Trigger(alarm.ref, alarm.state, alarm.evaluation), at.time)
            world.put(replace(policy, pending=(*policy.pending, firing)))

    @property
    def related(self) -> tuple[Ref, ...]:
        return (self.policy,)


class ActionFailed(Event[BaseAlarm]):
    policy: str
    matches: int
    """How many policies have that name: none, or too many."""

    def words(self) -> str:
        problem = "several have that name" if self.matches else "there is none of that name"
        return f"Could not fire ScalingPolicy/{self.policy}: {problem}."

    @property
    def is_warning(self) -> bool:
        return True


Events = AlarmChanged | AlarmExplained | ActionFired | ActionFailed
