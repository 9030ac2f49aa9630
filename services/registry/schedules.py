"""What can be wrong with a scheduled action, given the world and the time."""

from collections.abc import Iterator

from tidelog.services.registry.plan import Finding, Plan
from tidelog.shared.model.common.formatting import count, timestamp
from tidelog.shared.model.log.inputs import Document
from tidelog.shared.model.scaling.scheduled_action import ScheduleSpec

MOST_SCHEDULES = 125


def errors(plan: Plan, document: Document, spec: ScheduleSpec) -> Iterator[Finding]:
    old, siblings = plan.existing(document), plan.schedules(document.namespace, spec.target)
    if old and old.spec == spec:
        return  # A file can be applied again after its actions have run.
    if not spec.recurrence and spec.starts and spec.starts <= plan.now:
        past = f"{spec.start_time} is in the past (it is {timestamp(plan.now)})"
        yield "spec.startTime", f"{past}. Move it later, or remove the action"
    if len(siblings) > MOST_SCHEDULES:
        yield "spec.target", f"{spec.target} may have at most {MOST_SCHEDULES} scheduled actions"
    elif spec.starts and spec.starts > plan.now:
        for name, other in siblings.items():
            if name != document.name and other.start_time == spec.start_time:
                yield "spec.startTime", f"ScheduledAction/{name} starts then too. Merge the two"
                break
    limit = plan.settings.max_pods_per_group
    for field, size in (
        ("spec.desiredCapacity", spec.desired_capacity),
        ("spec.minSize", spec.min_size),
        ("spec.maxSize", spec.max_size),
    ):
        if size and size > limit:
            yield field, f"at most {count(limit, 'pod')} are allowed (the setting maxPodsPerGroup)"


def warnings(plan: Plan, spec: ScheduleSpec) -> Iterator[Finding]:
    if spec.ends and spec.ends <= plan.now:
        yield "spec.endTime", "has passed, so the action is removed at once. Take it from the file"
    elif spec.recurrence and next(spec.runs_after(plan.now), None) is None:
        yield "spec.endTime", "comes before the next run, so the action will not run. Move it later"
