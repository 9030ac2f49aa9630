"""CompositeAlarms: the alarms in the rule must exist, and must not form a cycle."""

from collections.abc import Iterator

from tidelog.services.registry.kinds.alarm import AlarmRules
from tidelog.services.registry.plan import Finding, Plan
from tidelog.shared.model.alarms.composite import ALARM_KINDS, CompositeSpec
from tidelog.shared.model.base import Target
from tidelog.shared.model.document import Document


class CompositeAlarmRules(AlarmRules[CompositeSpec]):
    def errors(self, plan: Plan, document: Document, spec: CompositeSpec) -> Iterator[Finding]:
        yield from super().errors(plan, document, spec)
        for name in spec.members:
            if not any(plan.has(document.namespace, Target(kind, name)) for kind in ALARM_KINDS):
                yield "spec.alarmRule", plan.not_found(document.namespace, Target("Alarm", name))
        if cycle := _find_cycle(plan, document):
            yield "spec.alarmRule", f"it depends on itself: {' -> '.join(cycle)}. Break the cycle"


def _find_cycle(plan: Plan, document: Document) -> tuple[str, ...] | None:
    """The shortest path from a composite back to itself, by breadth-first search."""
    paths: list[tuple[str, ...]] = [(document.name,)]
    seen = set()
    for path in paths:
        spec = next(plan.specs(document.namespace, Target("CompositeAlarm", path[-1])), None)
        if not isinstance(spec, CompositeSpec):
            continue
        for member in spec.members:
            if member == document.name:
                return (*path, member)
            if member not in seen:
                seen.add(member)
                paths.append((*path, member))
    return None
