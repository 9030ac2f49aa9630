"""ScheduledActions."""

from collections.abc import Iterator

from tidelog.services.registry.common_checks import (
    missing_reference,
    owned_target,
    pod_limit_errors,
)
from tidelog.services.registry.kinds.base import KindRules
from tidelog.services.registry.plan import Finding, Plan
from tidelog.shared.model.common.formatting import timestamp
from tidelog.shared.model.document import Document
from tidelog.shared.model.scaling.scheduled_action import Schedule, ScheduleSpec

MAX_SCHEDULED_ACTIONS = 125
"""For one target. This is AWS's limit."""


class ScheduledActionRules(KindRules[Schedule, ScheduleSpec]):
    def errors(self, plan: Plan, document: Document, spec: ScheduleSpec) -> Iterator[Finding]:
        old = plan.existing(document)
        # An unchanged manifest can be applied again, even after its start time has passed.
        if not old or old.spec != spec:
            yield from _schedule_errors(plan, document, spec)
            yield from _size_errors(plan, spec)
        yield from missing_reference(plan, "spec.target", document.namespace, spec.target)
        yield from owned_target(plan, "spec.target", document.namespace, spec.target)

    def warnings(self, plan: Plan, document: Document, spec: ScheduleSpec) -> Iterator[Finding]:
        if spec.ends and spec.ends <= plan.now:
            yield (
                "spec.endTime",
                "has passed, so the action is removed at once. Take it from the file",
            )
        elif spec.recurrence and next(spec.runs_after(plan.now), None) is None:
            yield (
                "spec.endTime",
                "comes before the next run, so the action will not run. Move it later",
            )


def _schedule_errors(plan: Plan, document: Document, spec: ScheduleSpec) -> Iterator[Finding]:
    if not spec.recurrence and spec.starts and spec.starts <= plan.now:
        past = f"{spec.start_time} is in the past (it is {timestamp(plan.now)})"
        yield "spec.startTime", f"{past}. Move it later, or remove the action"
    siblings = plan.schedules(document.namespace, spec.target)
    if len(siblings) > MAX_SCHEDULED_ACTIONS:
        yield (
            "spec.target",
            f"{spec.target} may have at most {MAX_SCHEDULED_ACTIONS} scheduled actions",
        )
    elif spec.starts and spec.starts > plan.now:
        for name, other in siblings.items():
            if name != document.name and other.start_time == spec.start_time:
                yield "spec.startTime", f"ScheduledAction/{name} starts then too. Merge the two"
                break


def _size_errors(plan: Plan, spec: ScheduleSpec) -> Iterator[Finding]:
    for field, size in (
        ("spec.desiredCapacity", spec.desired_capacity),
        ("spec.minSize", spec.min_size),
        ("spec.maxSize", spec.max_size),
    ):
        if size:
            yield from pod_limit_errors(plan, field, size)
