"""A composite alarm's state follows from those of other alarms."""

from tidelog.shared.model.alarms import composite_rule as alarm_rule
from tidelog.shared.model.alarms.alarm import SLOWEST_INTERVAL, BaseAlarm, BaseAlarmSpec
from tidelog.shared.model.base import Target

ALARM_KINDS = ("Alarm", "CompositeAlarm")
"""A rule names an alarm without its kind, so the two cannot share a name."""


class CompositeSpec(BaseAlarmSpec):
    alarm_rule: str

    @property
    def members(self) -> tuple[str, ...]:
        return alarm_rule.members(self.alarm_rule)

    @property
    def interval(self) -> int:
        """An upper bound, as it is evaluated whenever one of its members is."""
        return SLOWEST_INTERVAL


class Composite(BaseAlarm, kw_only=True):
    spec: CompositeSpec

    def uses(self) -> tuple[Target, ...]:
        members = (Target(kind, name) for name in self.spec.members for kind in ALARM_KINDS)
        return (*super().uses(), *members)
